"""Absorbing walls and growth, against closed forms."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import erf

import fpsolve as fp
from tests.bars import assert_holds

WELL = fp.Potential("x^2/2")
HALF_LINE = {"box": (0, np.inf), "boundary": "absorb"}
UNIT = {"box": (0, 1), "boundary": "absorb"}


def decision(drift):
    return fp.Problem(None, (-1, 1), 0.5, "absorb", drift=str(drift))


def first_passage(drift, t):
    """Return the outflow at −1 and at +1 from 0, by images."""
    n = np.arange(-20, 21)[:, None]
    free = ((1 + 4 * n) * np.exp(-((1 + 4 * n) ** 2) / (2 * t))).sum(axis=0) / np.sqrt(2 * np.pi * t**3)
    return (free * np.exp(-(drift**2) * t / 2))[:, None] * np.exp([-drift, drift])


@pytest.mark.parametrize(("drift", "absorbed"), [(0.4, 0.62552113), (1, 0.84237887)])
def test_drift_diffusion(drift, absorbed):
    flow = fp.solve(decision(drift), fp.Dirac(0), [0, 0.3, 2])
    assert_holds(flow.absorbed()[2, 0, 1], absorbed, 2e-6, uncertainty=5e-9)
    assert_holds(flow.outflow()[1:, 0], first_passage(drift, flow.times[1:]), 1e-6)
    assert_holds(flow.absorbed()[2, 0, 0] + flow.absorbed()[2, 0, 1] + flow.survival()[2], 1, 2e-6)
    assert_holds(flow.equilibrium.loss_rate(), drift**2 / 2 + np.pi**2 / 8, 1e-6)
    assert_holds(flow.equilibrium.spectrum(2), np.array([3, 8]) * np.pi**2 / 8, 1e-6)
    assert_holds(fp.exit_time(decision(drift), fp.Dirac(0)), np.tanh(drift) / drift, 1e-6)
    assert np.allclose(flow.mass, flow.survival().value, rtol=1e-2)


def test_many_times_need_no_fine_grid():
    flow = fp.solve(decision(1), fp.Dirac(0), np.linspace(0, 2, 401)[1:], rtol=1e-4)
    assert_holds(flow.outflow()[:, 0], first_passage(1, flow.times), atol=1e-4)
    assert flow.grid.size < 500


def test_the_exits_are_of_second_order():
    problem = fp.Problem(fp.Potential("sin(2*x)"), (0, 1), 1.0, [("absorb", "reflect")])
    rates = [fp.equilibrium(problem, cells=n).loss_rate().value for n in (40, 80, 160)]
    assert (rates[0] - rates[1]) / (rates[1] - rates[2]) == pytest.approx(4, rel=0.01)


def test_absorbed_ornstein_uhlenbeck():
    problem, x = fp.Problem(WELL, **HALF_LINE), np.array([0, 0.01, 1, 3])
    state = fp.equilibrium(problem)
    assert_holds(state.loss_rate(), 1, 1e-6)
    assert_holds(state.density_at(x), x * np.exp(-(x**2) / 2), atol=1e-5)
    assert_holds(state.spectrum(2), [2, 4], 1e-6)
    assert_holds(fp.solve(problem, state, [2.0]).survival(), np.exp(-2), 1e-5)
    assert_holds(fp.solve(problem, fp.Dirac(1), [1.0]).survival(), erf(1 / np.sqrt(2 * np.expm1(2))), 1e-6)


@pytest.mark.parametrize("k", [0.3, 2])
def test_quadratic_killing(k):
    assert_holds(fp.equilibrium(fp.Problem(WELL, growth=f"-{k}*x^2")).loss_rate(), (np.sqrt(1 + 4 * k) - 1) / 2, 1e-6)


def test_rare_exits_keep_their_digits():
    problem = fp.Problem(WELL, (-1, 1), 1 / 80, "absorb")
    time = quad(lambda y: np.exp(40 * y * y) * np.sqrt(40 * np.pi) * erf(40**0.5 * y), 0, 1, epsrel=1e-13)[0]
    assert_holds(fp.exit_time(problem, fp.Dirac(0)), time, 1e-6)
    assert_holds(fp.equilibrium(problem).loss_rate(), 1 / time, 1e-6)
    assert_holds(fp.solve(problem, fp.Dirac(0), [50.0]).outflow(), 0.5 / time, 1e-6)


@pytest.mark.parametrize(
    "stated",
    [
        {"energy": WELL, "growth": "100*exp(-(x - 12)^2)"},
        {"energy": fp.Potential("5*x^2 - 500*exp(-(x - 15)^2)"), "box": (-0.2, np.inf), "boundary": "absorb"},
    ],
)
def test_a_far_place_that_outlasts_the_bulk(stated):
    ends = [(stated.get("boundary", "reflect"), "reflect")]
    walled = fp.Problem(**stated | {"box": (stated.get("box", [-8])[0], 20), "boundary": ends})
    truth = fp.equilibrium(walled, rtol=1e-4).loss_rate()
    assert_holds(fp.equilibrium(fp.Problem(**stated), rtol=1e-4).loss_rate(), truth.value, 1e-4, truth.error)


def test_a_square_and_a_cube():
    n = np.arange(1, 200, 2)
    centre = 1 / 8 - 4 / np.pi**3 * ((-1) ** (n // 2) / (n**3 * np.cosh(n * np.pi / 2))).sum()
    assert_holds(fp.exit_time(fp.Problem(None, dimension=2, **UNIT), fp.Dirac([0.5, 0.5])), centre, 1e-6)
    assert_holds(fp.equilibrium(fp.Problem(None, dimension=3, **UNIT), rtol=1e-3).loss_rate(), 3 * np.pi**2, 1e-3)


def test_a_start_that_does_not_vanish_at_the_wall():
    flow, n = fp.solve(fp.Problem(None, **UNIT), fp.Uniform((0, 1)), [0, 0.05]), np.pi * np.arange(1, 99, 2)
    assert_holds(flow.survival(), [1, (8 * np.exp(-0.05 * n**2) / n**2).sum()], 1e-6)
    assert_holds(flow.outflow()[:, 0, 0], [np.inf, 4 * np.exp(-0.05 * n**2).sum()], 1e-6)
    assert flow.log_norm(2).value[0] == np.inf > flow.log_norm(2).value[1]
    assert_holds(fp.exit_time(flow.problem, flow.initial), 1 / 12, 1e-6)


def test_a_start_next_to_the_wall():
    assert_holds(fp.exit_time(fp.Problem(None, **UNIT), fp.Dirac(0.002)), 0.002 * 0.998 / 2, 1e-6)


def test_without_a_quasi_stationary_law():
    flow = fp.solve(fp.Problem(None, **HALF_LINE), fp.Dirac(1), [0.5, 4])
    assert_holds(flow.survival(), erf(1 / np.sqrt(4 * flow.times)), 1e-6)
    with pytest.raises(fp.NoEquilibriumError, match="quasi-stationary"):
        _ = flow.equilibrium
    for drift, time in [("0", np.inf), ("0.5", np.inf), ("-0.5", 2)]:
        assert_holds(fp.exit_time(fp.Problem(None, drift=drift, **HALF_LINE), fp.Dirac(1)), time, 1e-6)


def test_coefficients_that_depend_on_time():
    problem = fp.Problem(None, diffusion="1 + t", growth="3*t^2", **UNIT)
    flow = fp.solve(problem, fp.Density("sin(pi*x)"), [0.5], rtol=1e-5)
    assert_holds(flow.survival(), np.exp(0.5**3 - np.pi**2 * 0.625), 1e-5)


def test_the_mean_field_is_that_of_the_normalised_law():
    # With U = (x − mean)²/2 + x²/2 and r = −x², the law is Gaussian with the precision a = 1 + √2.
    state, a = fp.equilibrium(fp.Problem(WELL + fp.Interaction("x^2/2"), growth="-x^2")), 1 + np.sqrt(2)
    assert_holds(state.loss_rate(), 1 / a, 1e-6)
    assert_holds(state.spectrum(1), 1 + 2 / a, 1e-6)


def test_wright_fisher():
    problem = fp.Problem(None, diffusion="x*(1 - x)/2", convention="ito", **UNIT)
    assert_holds(fp.equilibrium(problem).loss_rate(), 1, 1e-6)
    assert_holds(fp.exit_time(problem, fp.Dirac(0.3), rtol=1e-5), -2 * (0.3 * np.log(0.3) + 0.7 * np.log(0.7)), 1e-5)


def test_a_saved_flow_keeps_its_losses(tmp_path):
    flow = fp.solve(decision(1), fp.Dirac(0), [1.0], rtol=1e-4)
    flow.save(tmp_path / "flow.nc")
    assert_holds(fp.load(tmp_path / "flow.nc").outflow()[:, 0], first_passage(1, flow.times), 1e-4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fp.solve(decision(1), fp.Dirac(1), [1]), "lies on the absorbing wall"),
        (lambda: fp.solve(fp.Problem(WELL, growth="x^2"), fp.Dirac(0), [1]), "may become infinite"),
        (lambda: fp.exit_time(fp.Problem(None, growth="x", **UNIT), fp.Dirac(0.5)), "nowhere positive"),
        (lambda: fp.equilibrium(fp.Problem(fp.Potential("log(x)"), **UNIT)), "unbounded"),
        (lambda: fp.solve(decision(1), fp.Dirac(0), [1], rtol=1e-3).lp_growth(2), "keeps its mass"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(fp.InputError, match=cause):
        call()


@pytest.mark.parametrize(("a", "is_infinite"), [(0.5, True), (1.5, False), (3, False)])
def test_a_bessel_exit_time_is_infinite_only_under_a_weak_pull(a, is_infinite):
    problem = fp.Problem(None, (1, np.inf), 1, "absorb", drift=f"-{a}/x")  # T = (x² − 1)/(2a − 2) for a > 1
    assert np.isinf(fp.exit_time(problem, fp.Dirac(2)).value) == is_infinite


def test_a_killing_that_fades_slowly_leaves_no_finite_mean():
    problem = fp.Problem(fp.Potential("x^2/2"), growth="-1/(1 + (t/1000)^2)")  # e^(−500π) of the mass survives
    assert not np.isfinite(fp.exit_time(problem, fp.Gaussian(0, 1), rtol=1e-3).value)
