"""The two solvers agree on one problem, and disagree on two."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

import fpsolve as fp
from fpsolve.pde.result import solution_of
from validation.particles.calibration import z_scores
from validation.particles.power import CASES, checked

WELL, RING, PUSH = "x^4/4 - x^2/2", "(r^2-2)^2/8 + 0.3*x*y", fp.Interaction("2*exp(-r^2/2)")
CIRCLE = fp.Potential("0.5*cos(2*x)") + fp.Interaction("-1.2*cos(x)")
FLOWS = {
    "well": (fp.Problem(fp.Potential(WELL) + PUSH), fp.Gibbs(f"{WELL} - 1.5*x")),
    "ring": (fp.Problem(fp.Potential(RING) + PUSH), fp.Gibbs(f"{RING} - x - 0.5*y")),
    "circle": (fp.Problem(CIRCLE, (0, 2 * np.pi), boundary="periodic"), fp.Gibbs("-2*cos(x-1)")),
    "walls": (fp.Problem(fp.Potential("x"), (0, 2), boundary="reflect"), fp.Uniform((0, 2))),
    "point": (fp.Problem(fp.Potential("x^4/4") + fp.Moments("x", "u1^2/2")), fp.Dirac(1)),
}
SPRING = fp.Problem(fp.Potential("x^2/2"))


@pytest.mark.parametrize(("problem", "start"), FLOWS.values(), ids=FLOWS)
def test_the_solvers_agree(problem, start):
    check = fp.cross_validate(problem, start, [0, 0.5, 1])
    assert check.agrees, check
    assert max(row.limit for row in check.comparisons) < 0.01  # wide limits would agree with anything


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("well", fp.Potential(WELL)),
        ("well", fp.Potential(f"{WELL} + 0.3*x") + PUSH),
        ("ring", fp.Potential("(r^2-2)^2/8 - 0.3*x*y") + PUSH),
    ],
    ids=["no interaction", "tilt", "correlation"],
)
def test_particles_with_another_energy_disagree(name, other):
    (problem, start), times = FLOWS[name], [0.5, 1]

    def check(energy):
        particles = fp.sample(fp.Problem(energy), start, times, 150, dt=0.025, replicas=32)
        return fp.cross_validate(problem, start, times, sample=particles)

    assert check(problem.energy).agrees
    wrong = check(other)
    assert not wrong.agrees
    assert "DISAGREE" in repr(wrong)


TURN = {"box": (0, 2 * np.pi), "boundary": "periodic"}
COLD = {  # an energy, its U[m∞], the space, and the probe that sees the temperature best
    "two wells": (fp.Potential("(x^2-1)^2"), "(x^2-1)^2", {}, "V"),
    "ring": (fp.Potential("(r^2-1)^2"), "(x^2+y^2-1)^2", {}, "V"),
    "feature": (fp.Moments("(r^2-1)^2", "u1"), "(x^2+y^2-1)^2", {}, "feature 1"),
    "clusters": (fp.Interaction("-cos(2*x)"), "-cos(2*x)", TURN, "bump"),
}


@pytest.mark.parametrize(("energy", "potential", "space", "probe"), COLD.values(), ids=COLD)
def test_a_sample_at_the_wrong_temperature_disagrees_however_narrow_the_wells(energy, potential, space, probe):
    start = fp.Gibbs(f"({potential})/0.02")

    def check(diffusion):
        particles = fp.sample(fp.Problem(energy, diffusion=diffusion, **space), start, [1], 500, dt=0.01)
        return fp.cross_validate(fp.Problem(energy, diffusion=0.02, **space), start, [1], sample=particles)

    assert check(0.02).agrees
    assert any(probe in row.function and not row.agrees for row in check(0.04).comparisons)


@pytest.mark.parametrize(
    ("law", "box", "boundary"),
    [
        (stats.vonmises(2, loc=0.5), (0, 2 * np.pi), "periodic"),
        (stats.vonmises(50, loc=4), (0, 4 * np.pi), "periodic"),
        (stats.vonmises(2, loc=0.5, scale=0.5 / np.pi), (0, 1), "periodic"),
        (stats.vonmises(2, loc=3), (2, 5), "reflect"),
        (stats.vonmises_line(2, loc=3), (-9, 9), "reflect"),
        (stats.wrapcauchy(0.5, loc=1), (0, 2 * np.pi), "reflect"),
        (stats.wrapcauchy(0.5, loc=-np.pi), (-np.pi, np.pi), "periodic"),
        (stats.truncnorm(-1, 2), (0, 2 * np.pi), "reflect"),
    ],
)
def test_particles_draw_the_density_that_the_grid_takes(law, box, boundary):
    ends, waves = np.clip(law.support(), *box), [np.sin, np.cos, lambda x: np.cos(x / 2)]
    *integrals, total = (quad(lambda x, f=f: f(x) * law.pdf(x), *ends, limit=200)[0] for f in [*waves, np.ones_like])
    x = fp.sample(fp.Problem(fp.Potential("0"), box, boundary=boundary), law, [0], 5000, 0.1).positions
    for f, integral in zip(waves, integrals, strict=True):
        assert abs(f(x).mean() - integral / total) < 4.5 * f(x).std() / np.sqrt(x.size)


def test_a_circular_law_has_no_finite_mass_on_a_line():
    with pytest.raises(fp.InputError, match="no finite, positive mass"):
        fp.sample(SPRING, stats.vonmises(2), [1], 10, 0.1)


def test_a_long_step_is_blamed_on_the_step():
    start = fp.Gaussian(0, 1)
    check = fp.cross_validate(SPRING, start, [3], sample=fp.sample(SPRING, start, [3], 40_000, dt=0.1))
    assert check.agrees
    # The grid stays at N(0, 1) and the particles go to N(0, 1/0.95), where cos(kx) has the mean e^(−k²v/2).
    row = check.comparisons[1]
    assert row.function.startswith("cos")
    mean = row.grid.value
    assert row.step_bias == pytest.approx(mean ** (1 / 0.95) - mean, rel=0.2)
    assert row.size_bias == 0
    assert check.dominant == "step bias"
    assert "step bias dominates" in repr(check)


def test_one_replica_and_some_of_its_times_will_do():
    start = fp.Gaussian(1, 0.5)
    particles = fp.sample(SPRING, start, [0.2, 0.5, 1], 20_000, dt=0.02, replicas=1)
    assert fp.cross_validate(SPRING, start, [0.5], sample=particles).agrees
    assert not fp.cross_validate(SPRING, fp.Gaussian(1.2, 0.5), [0.5], sample=particles).agrees


def test_the_seed_settles_the_result():
    runs = [fp.cross_validate(SPRING, fp.Gaussian(1, 1), [0.5], seed).sample.positions for seed in (1, 1, 2)]
    assert (runs[0] == runs[1]).all()
    assert (runs[0] != runs[2]).all()


def test_the_figure_shows_the_marginal_and_its_histogram():
    problem = fp.Problem(fp.Potential("r^2/2"))
    ax = fp.cross_validate(problem, fp.Gaussian([1, 0], 1), [1]).plot()
    heights, edges, _ = ax.patches[0].get_data()
    for x, density in (ax.lines[0].get_data(), ((edges[1:] + edges[:-1]) / 2, heights)):
        exact = np.exp(-((x - np.exp(-1)) ** 2) / 2) / np.sqrt(2 * np.pi)
        np.testing.assert_allclose(density, exact, atol=0.035)


def test_a_sample_that_does_not_fit_is_refused():
    start = fp.Gaussian(0, 1)
    plane = fp.sample(fp.Problem(fp.Potential("r^2")), fp.Dirac([0, 0]), [1], 4, 0.1)
    early = fp.sample(SPRING, start, [0.5], 4, 0.1)
    for given, message in ((plane, "dimensions disagree"), (early, "lacks t = 1"), ([1], "result of sample")):
        with pytest.raises(fp.InputError, match=message):
            fp.cross_validate(SPRING, start, [1], sample=given)


def test_a_wave_whose_far_values_look_like_growth_still_has_a_mean():
    problem = fp.Problem(fp.Potential("(r^2-2)^2/8") + fp.Interaction("2*exp(-r^2/2)"))
    assert fp.cross_validate(problem, fp.Gibbs("(r^2-2)^2/8-x-.5*y"), [0.2, 1]).agrees


@pytest.mark.parametrize(("name", "factor"), [("readme", 1.02), ("readme", 0.98), ("kink", 0.98)])
def test_a_diffusion_off_by_two_percent_is_caught(name, factor):
    assert not checked(name, 0, factor).agrees


def test_the_means_of_kuramoto_are_close_as_they_stand():
    check = checked("kuramoto", 0)
    assert check.agrees
    assert all(abs(row.particles.value - row.grid.value) < row.limit < 0.01 for row in check.comparisons)
    assert check.dominant == "sampling noise"


def test_a_correction_is_shown_beside_the_raw_difference():
    start = fp.Gaussian(0, 1)
    check = fp.cross_validate(SPRING, start, [3], sample=fp.sample(SPRING, start, [3], 20_000, dt=0.5, order=2))
    assert check.agrees
    # Heun's steps take the particles to N(0, v) with v = 2 dt (1 − dt/2)²/(1 − (1 − dt + dt²/2)²) = 12/13.
    row = check.comparisons[1]
    bias = row.grid.value ** (12 / 13) - row.grid.value
    assert row.raw_difference == pytest.approx(bias, rel=0.15)
    assert row.step_bias == pytest.approx(bias, rel=0.15)
    shown = repr(replace(check, comparisons=(row,)))
    numbers = (float(word) for word in shown.splitlines()[4].split()[-7:-1])
    grid, particles, difference, step_bias, _, corrected = numbers
    assert abs(difference) > 0.005
    assert [difference, corrected] == pytest.approx([particles - grid, difference - step_bias], abs=2e-4)


def test_a_mean_that_the_grid_cannot_give_is_no_disagreement():
    start = fp.Gaussian(0, 1)
    check = fp.cross_validate(SPRING, start, [0.1], sample=fp.sample(SPRING, start, [0.1], 50, dt=0.05))
    unknown = check.comparisons[0]._replace(grid=fp.Estimate(np.nan, np.nan, "no convergence"), limit=np.nan)
    check = replace(check, comparisons=(*check.comparisons, unknown))
    assert not check.agrees
    assert check.dominant == "grid error"
    assert "cannot be compared in full" in repr(check)
    assert "no convergence" in repr(check)


@pytest.mark.parametrize(("name", "dt"), [("walls", 0.1), ("kink", 0.25)])
def test_a_sample_with_steps_too_long_for_any_power_law_raises_no_false_alarm(name, dt):
    make, start, times = CASES[name]
    check = fp.cross_validate(make(1), start, times, sample=fp.sample(make(1), start, times, 50_000, dt))
    assert check.agrees
    assert check.dominant == "step bias"


def test_steps_resolve_a_steep_slope_that_few_particles_meet():
    assert fp.cross_validate(fp.Problem(fp.Potential("x^2/2 + tanh(30*x)")), fp.Gaussian(0, 1), [0.5]).agrees


def test_the_limit_allows_for_a_lower_order_at_a_kink(monkeypatch):
    problem, start = fp.Problem(fp.Potential("2*abs(x)")), fp.Gaussian(0, 1)
    run = fp.sample(problem, start, [0.5], 100, dt=0.02, order=2)
    rough = fp.cross_validate(problem, start, [0.5], sample=run)
    smooth_solution = solution_of(fp.solve(SPRING, start, [0.5]))
    monkeypatch.setattr("fpsolve.theory.cross_validation.solution_of", lambda _: smooth_solution)
    smooth = fp.cross_validate(problem, start, [0.5], sample=run)
    # Halving steps removes 3/4 of a bias of order two, but only 1/2 of one of order one.
    for wide, narrow in zip(rough.comparisons, smooth.comparisons, strict=True):
        assert wide.limit - narrow.limit > 0.5 * abs(wide.step_bias)


@pytest.mark.parametrize(("particles", "replicas", "cause"), [(4, 400, "finite-N bias"), (100, 8, "sampling noise")])
def test_the_dominant_error_is_named(particles, replicas, cause):
    problem, start = fp.Problem(fp.Potential("x^2/2") + fp.Interaction("x^2")), fp.Gaussian(0, 0.3)
    run = fp.sample(problem, start, [1], particles, 0.01, replicas)
    assert fp.cross_validate(problem, start, [1], sample=run).dominant == cause


def test_standard_errors_are_calibrated():
    assert 0.6 < np.sqrt(np.square(z_scores(20)).mean()) < 1.5  # three deviations for twenty seeds
