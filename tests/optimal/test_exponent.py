"""The semigroup's exponent over all starts, and the start that attains it."""

import pickle

import numpy as np
import pytest
from scipy.optimize import brentq, minimize_scalar

from fpsolve import Gaussian, InputError, Interaction, KineticProblem, Potential, Problem, equilibrium, load, solve
from validation.semigroup import least_exponent

TILTED = "x^4/4 - x^2/2 + x/2"
RHO, GAP = 0.400446699, 0.853326220  # of the tilted double well


@pytest.fixture(scope="module")
def tilted():
    return equilibrium(Problem(Potential(TILTED)))


def assert_within(found, truth, rtol, doubt=0.0):
    assert np.all(abs(found.value - truth) <= found.error + doubt * truth)
    assert np.all(found.error <= rtol * truth)


@pytest.mark.parametrize(
    ("problem", "rate"),
    [
        (Problem(Potential("x^2/2")), 2),
        (Problem(Potential("3*x^2/2"), diffusion=0.2), 6),
        (Problem(Potential("x^2/2") + Interaction("x^2/4")), 3),
        (Problem(Potential("x^2/2 + abs(x)")), 2),  # convex, so only mass that escapes does so badly
        (Problem(Potential("0*x"), box=(0, 2 * np.pi), boundary="periodic", diffusion=2), 4),  # Weissler
        (Problem(Potential("abs(x)")), 0),
    ],
)
def test_nelsons_exponent(problem, rate):
    times = np.array([0, 2, 0.1])
    assert_within(equilibrium(problem).hypercontractivity(1.5, times), 1 + np.exp(rate * times) / 2, 2e-5)


def test_strictly_between_the_bounds_of_gross(tilted):
    times = np.array([0.3, 2, 30])
    q = tilted.hypercontractivity(2, times)
    assert (1 + np.exp(4 * RHO * times) < q.value - q.error).all()
    assert (q.value + q.error < 1 + np.exp(2 * GAP * times)).all()


@pytest.mark.parametrize(("q0", "t"), [(2, 1), (1.3, 2)])
def test_against_collocation(tilted, q0, t):
    truth = least_exponent(lambda x: x**4 / 4 - x**2 / 2 + x / 2, lambda x: x**3 - x + 0.5, (-3.8, 3.6), q0, t)
    assert_within(tilted.hypercontractivity(q0, t), truth, 1e-5, 1e-9)


def test_against_collocation_between_walls_with_another_diffusion():
    state = equilibrium(Problem(Potential("6*x"), box=(0, 1), boundary="reflect", diffusion=2))
    truth = least_exponent(lambda x: 3 * x, lambda x: 3 + 0 * x, (0, 1), 3, 0.1, points=30)
    assert_within(state.hypercontractivity(3, 0.05), truth, 1e-5, 1e-9)


@pytest.mark.parametrize(("q0", "t"), [(2, 0.5), (1.2, 12)])
def test_a_flow_from_the_extremal_start_attains_it(tilted, q0, t):
    start = tilted.extremal("hypercontractivity", q0=q0, t=t)
    reached, q = solve(tilted.problem, start, [t], p=q0).hypercontractivity(q0)[0], tilted.hypercontractivity(q0, t)
    assert abs(reached.value - q.value) <= reached.error + q.error < 1e-5 * q.value


def test_a_product_has_the_exponent_of_its_worse_factor():
    state = equilibrium(Problem(Potential("3*x + y"), box=[(0, 1), (0, 0.5)], boundary="reflect"), rtol=1e-4)
    truth = least_exponent(lambda x: 3 * x, lambda x: 3 + 0 * x, (0, 1), 2, 0.1, points=30)
    assert_within(state.hypercontractivity(2, 0.1), truth, 1e-3)


def test_a_cold_double_well_has_the_exponent_of_two_points():
    state = equilibrium(Problem(Potential("x^4/4 - x^2/2 + x/200"), diffusion=0.005))
    share, left = state.expect("x > 0.005").value, np.exp(-0.5)  # of the upper well, and of its mode at the time asked
    mass = np.array([1 - share, share])

    def exponent(log_ratio):
        h = np.exp([0, log_ratio])
        later = mass @ h + left * (h - mass @ h)
        return brentq(lambda q: np.log(mass @ later**q) / q - np.log(mass @ h**2) / 2, 2, 50, xtol=1e-13)

    truth = minimize_scalar(exponent, bounds=(0.1, 5)).fun
    assert_within(state.hypercontractivity(2, 0.5 / (0.005 * state.poincare().value)), truth, 1e-5, 1e-7)


def test_a_faint_dent_far_out_lowers_the_exponent():
    problem = Problem(Potential("x^2/2 - 4*exp(-4*(x - 12)^2)"))
    state = equilibrium(problem)
    q = state.hypercontractivity(2, 3)
    # A Gaussian whose (P h)^q lies in the dent already falls short of Nelson's exponent.
    shifted = solve(problem, Gaussian(12 * np.exp(3) / 380, 1), [3], rtol=1e-4).hypercontractivity(2)[0]
    assert q.value + q.error < shifted.value + shifted.error < 1 + np.exp(6) - 1
    assert q.error < 1e-4 * q.value


def test_what_no_grid_or_float_holds_is_unknown(tilted):
    assert "too large" in tilted.hypercontractivity(2, 1e4).reason
    # In any box the best start falls short of mass that escapes, but not on the whole line.
    late = equilibrium(Problem(Potential("x^2/2 + (x > 0.5)")), rtol=1e-3).hypercontractivity(2, 15)
    assert np.isnan(late.value) and "Gross" in late.reason


def test_saved_and_pickled(tilted, tmp_path):
    tilted.save(tmp_path / "state.nc")
    for copy in (load(tmp_path / "state.nc"), pickle.loads(pickle.dumps(tilted))):
        assert copy.hypercontractivity(2, 1).value == pytest.approx(tilted.hypercontractivity(2, 1).value, rel=1e-6)
    start = tilted.extremal("hypercontractivity", 2, 1)
    start.save(tmp_path / "start.nc")
    np.testing.assert_array_equal(load(tmp_path / "start.nc").density, start.density)


def test_bad_input(tilted):
    for q0, times, named in [
        (0.5, 1, "q0 > 1"),
        (1, 1, "q0"),
        (2, -1, "times"),
        (2, [], "times"),
        (2, np.inf, "times"),
    ]:
        with pytest.raises(InputError, match=named):
            tilted.hypercontractivity(q0, times)
    for arguments in [("hypercontractivity", 2), ("hypercontractivity", 2, 0), ("poincare", 2, 1)]:
        with pytest.raises(InputError, match=r"\bt\b"):
            tilted.extremal(*arguments)
    with pytest.raises(InputError):
        equilibrium(Problem(Potential("x^2/2"), drift="sin(x)")).hypercontractivity(2, 1)
    with pytest.raises(InputError, match="overdamped"):
        equilibrium(KineticProblem(Potential("x^2/2"), friction=1)).hypercontractivity(2, 1)
