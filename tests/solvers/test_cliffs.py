"""Everyday problems with a layer, a collapse, fast transport or a wide start, against closed forms and quadrature."""

import re

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import norm

import fpsolve as fp
from fpsolve.space.grid import Measure
from fpsolve.terms.smoothness import is_smooth
from tests.bars import assert_density_holds, assert_holds
from validation.everyday.asking import Ask, fault_of
from validation.everyday.drawn import draw


@pytest.mark.parametrize("diffusion", [1e-4, 1e-9, 1e-13, 1e-23])
def test_a_layer_at_a_wall(diffusion):
    state = fp.equilibrium(fp.Problem(fp.Potential("-x"), (-5, 5), diffusion, "reflect"))
    assert_holds(state.expect(["x", "x^2"]), [5 - diffusion, (5 - diffusion) ** 2 + diffusion**2], 1e-12)


def test_a_layer_along_one_wall_of_a_plane():
    state = fp.equilibrium(fp.Problem(fp.Potential("x + y^2/2000"), [(0, 5), (-3, 3)], 1e-4, "reflect"))
    assert_holds(state.expect(["x", "y^2"]), [1e-4, 0.1], 1e-6)


def test_the_time_of_a_collapse_scales_with_the_start_and_precedes_the_virial_bound():
    """The variance would fall at the rate χ − 2D, and so reach zero at t = its first value."""
    times = []
    for variance in (1, 9):
        with pytest.raises(fp.InputError, match="collapses") as error:
            fp.solve(fp.Problem(fp.Interaction("3*log(abs(x))")), fp.Gaussian(0, variance), [50])
        times.append(float(re.search(r"t = ([\d.]+)", str(error.value))[1]) / variance)
    assert 0.3 < times[0] < 1 and times[1] == pytest.approx(times[0], rel=0.05)


def test_a_blob_in_a_rotation():
    t = np.array([0.5, 2])
    flow = fp.solve(fp.Problem(None, drift=["-y", "x"], diffusion=0.01), fp.Gaussian([1, 0], 0.02), t)
    (x, y), t = flow.grid.points, t[:, None, None]
    variance = 0.02 + 0.02 * t
    truth = np.exp(-((x - np.cos(t)) ** 2 + (y - np.sin(t)) ** 2) / (2 * variance)) / (2 * np.pi * variance)
    assert_density_holds(flow, truth, 1.1e-6)


def test_a_rotation_that_shears_keeps_the_radius():
    problem = fp.Problem(None, drift=["-y*(1 + r^2/10)", "x*(1 + r^2/10)"], diffusion=0.01)
    flow = fp.solve(problem, fp.Gaussian([1, 0], 0.02), [1], rtol=1e-4)
    assert_holds(flow.expect("x^2 + y^2"), 1.04 + 4 * 0.01, 1e-4)


def test_a_pendulum_is_not_followed_to_its_far_sinks():
    problem, start = fp.Problem(None, drift=["y", "-sin(x) - y/5"], diffusion=0.02), fp.Gaussian([1, 0], 0.03)
    cloud = fp.sample(problem, start, [1], particles=4000, dt=0.02, order=2).expect("x")
    assert_holds(fp.solve(problem, start, [1], rtol=1e-4).expect("x"), cloud.value, 1e-4, 4.5 * cloud.error)


def test_the_norm_of_a_wide_start_is_solved_for_when_it_is_asked():
    """Between walls that the mass never reaches, the flow is that of the whole line."""
    problem, times = fp.Problem(fp.Potential("x^2/2"), (-12, 12), boundary="reflect"), np.array([1.0, 2.0])
    flow = fp.solve(problem, fp.Gaussian(0, 2.5), times)
    assert not flow._path.known_norms
    assert_holds(flow.log_norm(2), -np.log1p(-((1.5 * np.exp(-2 * times)) ** 2)) / 4, 1e-6, 1e-11)
    near_infinite = fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Gaussian(0, 3), [np.log(2) / 2 + 1e-5])
    with pytest.warns(fp.AccuracyWarning):
        near_infinite.log_norm(2)


@pytest.mark.parametrize(
    ("potential", "smooth"),
    [
        (lambda m, x: x * np.tanh(m.expect("x")), True),
        (lambda m, x: np.exp(-((x[:, None] - m.points[0]) ** 2)) @ m.weights, True),
        (lambda m, x: x * abs(m.expect("x")), False),
        (lambda m, x: x * (1 if m.expect("x") > 0 else -1), False),
        (lambda m, x: x * max(float(m.expect("x")), 0), False),
    ],
)
def test_a_potential_counts_as_smooth_only_if_it_is_seen_to_be(potential, smooth):
    assert is_smooth(potential, Measure((np.array([-1.0, 0.5, 2.0]),), np.full(3, 1 / 3), (0.0,))) == smooth


def test_an_everyday_answer_is_judged_by_its_bar():
    ask = Ask("", 1, "", "flow.entropy()", 1.0)
    answers = (1, 1e-7), (1, 1e-5), (1.1, 1e-7), (np.nan, np.nan)
    assert [fault_of(ask, fp.Estimate(*answer), [])[:3] for answer in answers] == ["", "mis", "OUT", "NaN"]


def test_everyday_problems_are_valid_input():
    for index in range(150):
        problem, start = re.match(r"flow = fp.solve\((.*\)), (fp\.\w+\(.*\)), np.lin", draw(0, index).setup).groups()
        assert isinstance(eval(problem), fp.Problem | fp.KineticProblem | fp.Populations) and eval(start)


def test_the_chance_of_one_well_is_given_for_a_wide_start_in_a_cold_double_well():
    def backward(cells):
        """Return 1 − ∫u′F₀, where u_t = Du″ − V′u′ from a step, and F₀ is the start's distribution function."""
        x, h = np.linspace(-1, 1, cells + 1, retstep=True)
        drift, spread = 4 * x[1:-1] * (1 - x[1:-1] ** 2) / (2 * h), 0.05 / h**2

        def rate(_, u):
            return np.r_[0, spread * np.diff(u, 2) + drift * (u[2:] - u[:-2]), 0]

        u = solve_ivp(rate, (0, 0.3), np.heaviside(x.round(9), 0.5), rtol=1e-9, atol=1e-11).y[:, -1]
        return 1 - np.diff(u) @ norm.cdf(x[1:] - h / 2, 1, 2**0.5)

    flow = fp.solve(fp.Problem(fp.Potential("(x^2 - 1)^2"), diffusion=0.05), fp.Gaussian(1, 2), [0.3])
    assert_holds(flow.expect("x > 0"), (4 * backward(800) - backward(400)) / 3, 1e-6, uncertainty=1e-8)


def test_a_wider_box_that_changes_nothing_by_luck_is_not_believed():
    well = fp.Potential("0.545*x^2 + 0.301*sin(1.83*x) + 0.464*y^4 - 0.355*y^2 + 0.263*y")
    problem, p = fp.Problem(well, [(-0.879, 2.16), (-4, 4)], 0.302, ["reflect", "free"]), [-2.9, -2, 0, 3]
    flow = fp.solve(problem, fp.Gibbs("1.46*x + (y + 0.417)^2/0.814"), [0.349, 0.774, 0.881], 2.65e-4, p)
    truth = [-0.0168905657, -0.0144055861, -0.0065727650]  # from the survey's independent solver for products
    assert_holds(flow.log_norm(p)[1, :3], truth, 2.65e-4, uncertainty=4e-10)


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
@pytest.mark.parametrize("as_drift", [False, True])
def test_a_norm_whose_integrand_is_out_of_reach_leaves_the_others_alone(as_drift):
    t, energy = np.array([0.3, np.log(2.002) / 2]), fp.Potential("x^2/2") + fp.Moments("x", "-u1^2/4")
    problem = fp.Problem(None, drift="E[x]/2 - x") if as_drift else fp.Problem(energy)
    flow = fp.solve(problem, fp.Gaussian(-2, 3), t, 1e-4, p=[0, 2])  # ‖h‖₂ is finite from log(2)/2 on
    mean, variance = -2 * np.exp(-t / 2), 1 + 2 * np.exp(-2 * t)
    assert_holds(flow.log_norm(0), (1 - np.log(variance) - (1 + mean**2) / variance) / 2, 1e-4)
