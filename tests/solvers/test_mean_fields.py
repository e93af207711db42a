"""Flows under E[...] and PairForce, against closed forms and other methods."""

import numpy as np
import pytest
from scipy.integrate import odeint

import fpsolve as fp
from fpsolve.discrete.conduction import middles
from fpsolve.discrete.pair_tables import PairKernel
from fpsolve.space.convolution import by_fft
from fpsolve.space.grid import Grid
from tests.bars import assert_holds
from validation.collocation import periodic_axis

START, TIMES = fp.Gaussian(1, 0.5), np.array([0.5, 2.0])
VORTEX = fp.PairForce(["-y/(2*pi*r^2)", "x/(2*pi*r^2)"])


@pytest.mark.parametrize("alpha", [-2, 0.5, 1, 1.5])
def test_the_mean_follows_its_exponential(alpha):
    flow = fp.solve(fp.Problem(None, drift=f"{alpha}*E[x] - x"), START, TIMES)
    assert_holds(flow.expect("x"), np.exp((alpha - 1) * TIMES), rtol=1e-6, atol=1e-6)
    if alpha >= 1:  # a family of steady states, or none that attracts
        assert np.isnan(flow.log_norm(2).value).all()
        with pytest.raises(fp.NoEquilibriumError):
            fp.equilibrium(flow.problem)


@pytest.mark.parametrize("drift", ["0.5*E[x] - x", fp.PairForce("-x/2") + "-x/2"])
def test_norms_keep_their_relative_accuracy_and_rates_feel_the_mean(drift):
    times = np.array([1.0, 60.0])
    flow = fp.solve(fp.Problem(None, drift=drift), fp.Gaussian(1, 1), times)
    assert_holds(flow.log_norm(2), np.exp(-times) / 2, rtol=1e-6)
    assert_holds(flow.equilibrium.spectrum(3), [0.5, 2, 3], rtol=1e-6)


def test_sakaguchi_oscillators_turn_for_ever():
    problem = fp.Problem(None, drift=fp.PairForce("-4*sin(x + 0.5)"), box=(0, 2 * np.pi), boundary="periodic")
    flow = fp.solve(problem, fp.Gibbs("-cos(x)"), [2.0])
    assert_holds(flow.expect("cos(x)"), -0.49490124, rtol=1e-6, uncertainty=5e-9)
    assert_holds(flow.expect("sin(x)"), -0.53254244, rtol=1e-6, uncertainty=5e-9)
    with pytest.raises(fp.NoEquilibriumError, match="cycle"):
        _ = flow.equilibrium


def test_vortices_spread_as_if_free():
    flow = fp.solve(fp.Problem(None, drift=5 * VORTEX), fp.Gaussian([0, 0], [[1, 0], [0, 0.4]]), [0.5])
    assert_holds(flow.expect("r^2"), 1.4 + 4 * 0.5, rtol=1e-6)


def test_the_velocity_of_a_gaussian_vortex_converges_at_high_order():
    problem, box, errors = fp.Problem(None, drift=VORTEX), np.array([[-8.0, 8.0], [-7.0, 7.0]]), []
    for cells in (30, 60):
        grid = Grid(box, (cells, cells), (0.0, 0.0))
        mass = np.exp(-(grid.points[0] ** 2 + grid.points[1] ** 2) / 2).ravel()
        table = PairKernel(VORTEX.functions[0], problem.domain(), box).table(grid, 0)
        x, y = middles(grid, 0).points
        oseen = y * np.expm1(-(x**2 + y**2) / 2) / (2 * np.pi * (x**2 + y**2))
        errors.append(abs(by_fft(table, grid.periods)(mass / mass.sum()).reshape(grid.shape)[:-1] - oseen).max())
    assert errors[1] < min(errors[0] / 2**6, 1e-6)


@pytest.mark.parametrize(("force", "kernel"), [("-sign(x)", "abs(x)"), ("-x/abs(x)^1.5", "2*abs(x)^0.5")])
def test_a_singular_gradient_agrees_with_its_energy(force, kernel):
    flow = fp.solve(fp.Problem(None, drift=fp.PairForce(force) + "-x"), START, TIMES)
    other = fp.solve(fp.Problem(fp.Potential("x^2/2") + fp.Interaction(kernel)), START, TIMES).expect("x^2")
    assert_holds(flow.expect("x^2"), other.value, rtol=1e-6, uncertainty=other.error)


def test_a_diffusion_follows_the_second_moment():
    flow = fp.solve(fp.Problem(None, drift="-x", diffusion="0.75 + 0.25*E[x^2]"), START, TIMES)
    assert_holds(flow.expect("x^2"), 1 + 0.5 * np.exp(-1.5 * TIMES), rtol=1e-6)
    assert_holds(flow.equilibrium.spectrum(2), [1, 1.5], rtol=1e-5)


def test_a_law_that_contracts_to_a_point_has_no_limit():
    flow = fp.solve(fp.Problem(None, drift="-x", diffusion="0.5*E[(x - E[x])^2]"), START, TIMES)
    assert_holds(flow.expect("x^2"), 0.5 * np.exp(-TIMES) + np.exp(-2 * TIMES), rtol=1e-5)
    assert np.isnan(flow.entropy().value).all()


def test_consensus_based_optimisation_agrees_with_collocation():
    best = "E[x*exp(-2*(x - 2)^2)]/E[exp(-2*(x - 2)^2)]"
    problem = fp.Problem(None, drift=f"{best} - x", diffusion=f"0.05*(x - {best})^2", convention="ito")
    axis = periodic_axis(-9, 10, 255)
    x, w, slope = axis.nodes, axis.weights, axis.first

    def rate(m, _):
        weights = m * np.exp(-2 * (x - 2) ** 2)
        gap = x - x @ weights / weights.sum()
        return slope @ (gap * m + slope @ (0.05 * gap**2 * m))

    m = odeint(rate, np.exp(-((x - 1) ** 2)) / np.sqrt(np.pi), [0, 0.3], rtol=1e-11, atol=1e-12)[-1]
    assert_holds(fp.solve(problem, START, [0.3]).expect("x"), (w * x) @ m, rtol=1e-6, uncertainty=1e-9)


def test_means_may_switch_in_time():
    flow = fp.solve(fp.Problem(None, drift="E[x]*(t > 1) - x"), START, TIMES)
    assert_holds(flow.expect("x"), np.exp([-0.5, -1]), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "start", "cause"),
    [
        ({"drift": "1", "diffusion": "2 - E[x]"}, START, "negative under the law at t = 1"),
        ({"drift": "sign(E[x] - x)"}, START, "jumps at a place that moves"),
        ({"drift": "E[x^2] - x"}, fp.Density("1/(1 + x^2)"), "may be infinite"),
        ({"drift": fp.PairForce("1/(x - 1)")}, START, "not integrable"),
    ],
)
def test_what_has_no_meaning_on_a_grid_is_refused(options, start, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.solve(fp.Problem(None, **options), start, TIMES)


def test_a_flow_is_saved_with_its_pair_force(tmp_path):
    flow = fp.solve(fp.Problem(None, drift=fp.PairForce("-x") + "-E[x]"), START, TIMES)
    flow.save(tmp_path / "flow.nc")
    again = fp.solve(fp.load(tmp_path / "flow.nc").problem, START, TIMES)
    assert_holds(again.expect("x^2"), 1 - 0.5 * np.exp(-2 * TIMES) + np.exp(-2 * TIMES), rtol=1e-6)
