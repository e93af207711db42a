"""Drifts and dependence on time on the grid, against closed forms and particles."""

import numpy as np
import pytest
from scipy.integrate import dblquad

import fpsolve as fp
from tests.bars import assert_density_holds, assert_holds

NORMAL, CIRCLE = fp.Gaussian(0, 1), {"box": (0, 2 * np.pi), "boundary": "periodic"}
ROTATION = fp.Problem(None, drift=["-x - 2*y", "2*x - y"])
MOVING = fp.Problem(fp.Potential("(x - sin(t))^2/2"))


def test_a_moving_well_is_not_frozen():
    t = np.array([1.0, 3.0, 6.0])
    flow, mean = fp.solve(MOVING, NORMAL, t), (np.sin(t) - np.cos(t) + np.exp(-t)) / 2
    assert_holds(flow.expect("x"), mean, 1e-5)
    assert_density_holds(flow, np.exp(-((flow.grid[0] - mean[:, None]) ** 2) / 2) / np.sqrt(2 * np.pi), 1e-5)
    assert np.isnan(flow.log_norm(2).value).all() and "depends on time" in flow.log_norm(2).reason
    with pytest.raises(fp.NoEquilibriumError, match="depends on time"):
        fp.equilibrium(MOVING)


def test_the_box_follows_a_well_far_away():
    flow = fp.solve(fp.Problem(fp.Potential("(x - 8*t)^2/2")), NORMAL, [5.0], rtol=1e-4)
    assert_holds(flow.expect("x"), 8 * (4 + np.exp(-5)), 1e-5)


@pytest.mark.parametrize(
    ("drift", "mean"),
    [
        ("100*exp(-((t - 3.3)/0.002)^2)", 0.2 * np.sqrt(np.pi) * np.exp(-0.7 + 1e-6)),
        ("1000*(t > 3.3)*(t < 3.3002)", 1000 * np.exp(-0.7) * np.expm1(2e-4)),
        ("3*(t > 3.97)", 3 * (1 - np.exp(-0.03))),
    ],
)
def test_steps_miss_no_pulse_and_no_switch(drift, mean):
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2"), drift=drift), NORMAL, [4.0], rtol=1e-4)
    assert_holds(flow.expect("x"), mean, 2e-3)


def test_the_grid_suits_a_cold_spell_between_the_output_times():
    """The variance obeys s′ = 2D(t) − 2s, and falls to a ninth at t ≈ 3.6."""
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2"), diffusion="1.01 + cos(t)"), NORMAL, [2 * np.pi], rtol=1e-4)
    assert_holds(flow.expect("x^2"), 1.81 - 0.81 * np.exp(-4 * np.pi), 2e-4)


def test_a_mean_field_under_changing_drift_and_diffusion():
    """The mean obeys μ′ = cos t − μ, and the variance s′ = 2(1 + t) − 4s."""
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Interaction("x^2/2"), drift="cos(t)", diffusion="1 + t")
    mean, variance = (np.cos(2) + np.sin(2) - np.exp(-2)) / 2, 3 / 8 + 1 + 5 / 8 * np.exp(-8)
    assert_holds(fp.solve(problem, NORMAL, [2.0], rtol=1e-4).expect(["x", "x^2"]), [[mean, variance + mean**2]], 1e-3)


def test_a_force_round_a_circle_drives_a_current():
    """Stratonovich's formula: J = (1 − e^(−2π)) / ∫∫exp(U(x + s) − U(x)) ds dx, with U = −x − cos x."""
    total = dblquad(lambda s, x: np.exp(-s - np.cos(x + s) + np.cos(x)), 0, 2 * np.pi, 0, 2 * np.pi)[0]
    current = fp.equilibrium(fp.Problem(None, drift="1 - sin(x)", **CIRCLE)).current()
    assert_holds(current, -np.expm1(-2 * np.pi) / total, 1e-5, 1e-12)
    assert abs(current.value - 0.1233003) < 1e-7
    assert fp.equilibrium(fp.Problem(fp.Potential("cos(x)"), **CIRCLE)).current().value == 0


def test_rotation_keeps_the_gaussian_and_turns_its_modes():
    state = fp.equilibrium(ROTATION, rtol=1e-5)
    x, y = state.grid.points
    density = np.exp(-(x**2 + y**2) / 2) / (2 * np.pi)
    assert_density_holds(state, density, 1e-5)
    rates, current = state.spectrum(2), state.current()
    assert (abs(rates.value - [1 - 2j, 1 + 2j]) <= rates.error).all() and rates.error.max() < 2e-5
    assert (abs(current.value - [-2 * y * density, 2 * x * density]) <= current.error).all()
    assert current.error.max() < 1e-5 and state.stable


def test_the_slowest_rates_are_not_those_nearest_to_zero():
    """On a torus with drift (12, 0) the rates are j² + (2πk/5)² + 12ij."""
    problem = fp.Problem(None, [(0, 2 * np.pi), (0, 5)], boundary="periodic", drift=[12, 0])
    rates = fp.equilibrium(problem, rtol=1e-3).spectrum(2)
    assert (abs(rates.value - [1 - 12j, 1 + 12j]) <= rates.error).all() and rates.error.max() < 0.02


def test_a_slow_mode_in_an_empty_well_is_found():
    driven = fp.equilibrium(fp.Problem(None, drift="x - x^3 + 0.3", diffusion=0.01)).spectrum(1)
    plain = fp.equilibrium(fp.Problem(fp.Potential("x^4/4 - x^2/2 - 0.3*x"), diffusion=0.01)).spectrum(1)
    assert abs(driven.value - plain.value) <= driven.error + plain.error < 1e-7


def test_norms_under_a_linear_drift_follow_the_covariance():
    """With w the eigenvalues of Σ∞⁻¹Σ_t, log‖h‖₂ = −Σ log(w(2 − w))/4, which is infinite once some w > 2."""
    flow = fp.solve(fp.Problem(None, drift=["-x + 3*y", "-y"]), fp.Gaussian([0, 0], 2), [0, 0.5], rtol=1e-3)
    limit, decay = np.array([[5.5, 1.5], [1.5, 1]]), np.exp(-0.5) * np.array([[1, 1.5], [0, 1]])
    w = np.linalg.eigvals(np.linalg.solve(limit, limit + decay @ (2 * np.eye(2) - limit) @ decay.T))
    assert_holds(flow.log_norm(2), [np.inf, -np.log(w * (2 - w)).sum() / 4], 1e-3)


def test_norms_with_a_mean_field_keep_their_relative_accuracy():
    t = np.array([1.0, 20.0, 45.0])
    flow = fp.solve(fp.Problem(fp.Interaction("x^2/2"), drift="1 - x"), fp.Gaussian(0, 0.5), t, rtol=1e-4)
    assert_holds(flow.log_norm(2), np.exp(-2 * t), 1e-4)


def test_a_travelling_wave_has_no_limit_and_leaves_an_unstable_state():
    problem = fp.Problem(fp.Interaction("-4*cos(x)"), drift=2, **CIRCLE)
    assert "does not settle" in fp.solve(problem, fp.Density("exp(cos(x))"), [1.0], rtol=1e-3).log_norm(2).reason
    state = fp.equilibrium(problem)
    rates = state.spectrum(2)
    assert_holds(rates, [-1 - 2j, -1 + 2j], 1e-5)
    assert not state.stable


def test_without_a_steady_state_means_still_work():
    problem = fp.Problem(None, drift=5)
    flow = fp.solve(problem, NORMAL, [3.0], rtol=1e-4)
    assert_holds(flow.expect(["x", "x^2"]), [[15, 232]], 1e-4)
    for ask in (lambda: flow.equilibrium, lambda: fp.equilibrium(problem)):
        with pytest.raises(fp.NoEquilibriumError):
            ask()


def test_what_rests_on_a_free_energy_is_refused():
    problem = fp.Problem(None, drift="1 - x")
    flow = fp.solve(problem, NORMAL, [1.0], rtol=1e-3)
    asks = [flow.free_energy, flow.dissipation, lambda: flow.rate_of("free_energy"), flow.equilibrium.free_energy]
    asks += [lambda: fp.equilibria(problem), lambda: fp.solve(problem, NORMAL, [1.0], method="euler")]
    asks += [lambda: fp.solve(fp.Problem(fp.Potential("t*x"), **CIRCLE), NORMAL, [1.0])]
    for ask in asks:
        with pytest.raises(fp.InputError):
            ask()


@pytest.mark.parametrize("alpha", [0.5, 1.0, 1.5])
def test_the_three_regimes_of_a_linear_mean_field(alpha):
    """dX = (αE[X] − X)dt + dW."""
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "-a*u1^2/2", a=alpha), diffusion=0.5)
    flow = fp.solve(problem, fp.Gaussian(1, 0.5), [1.0, 4.0])
    assert_holds(flow.expect("x"), np.exp((alpha - 1) * flow.times), 1e-5)
    (state,) = fp.equilibria(problem)
    assert_holds(state.spectrum(1), [1 - alpha])
    assert state.stable == (alpha <= 1)
    if alpha > 1:
        assert "equilibrium" in flow.log_norm(2).reason
    else:
        assert_holds(flow.equilibrium.expect("x"), float(alpha == 1))


@pytest.mark.parametrize(("diffusion", "low", "high"), [("0.05 + 0.95*exp(-t/20)", 0.8, 1), (0.05, 0, 0.01)])
def test_slow_cooling_finds_the_deeper_well_and_a_quench_does_not(diffusion, low, high):
    problem, start = fp.Problem(fp.Potential("(x^2 - 1)^2 + 0.3*x"), diffusion=diffusion), fp.Gaussian(1, 0.05)
    grid = fp.solve(problem, start, [60.0], rtol=1e-3).expect("x < 0")
    cloud = fp.sample(problem, start, [60.0], particles=2000, dt=0.01, replicas=2).expect("x < 0")
    assert low < grid.value < high and grid.error < 1e-3
    # The errors of 4000 independent particles follow from the mass itself, even if none has crossed.
    assert abs(cloud.value - grid.value) < grid.error + 4 * np.sqrt(grid.value * (1 - grid.value) / 4000)


def test_round_off_breaks_no_symmetry():
    flow = fp.solve(fp.Problem(None, drift="-x"), fp.Gaussian(0, 0.5), [45.0], rtol=1e-4)
    assert_holds(flow.log_norm(2), np.exp(-180) / 16, 1e-4)


def test_a_drift_that_barely_confines_has_a_steady_state():
    """It is (1 + x²)⁻³, whose sixth moment is infinite."""
    moments = fp.equilibrium(fp.Problem(None, drift="-6*x/(1 + x^2)"), rtol=1e-2).expect(["x^2", "x^6"])
    assert_holds(moments[0], 1 / 3, 0.02)
    assert np.isnan(moments.value[1])


def test_a_strong_mean_field_is_turned_on_by_degrees():
    # The drift is a gradient, so the Gibbs state of the potential that includes it is an independent answer.
    repulsion, circle = 17.5 * fp.Interaction("cos(x)"), {"box": [(0, 2 * np.pi)], "boundary": "periodic"}
    driven = fp.Problem(fp.Potential("cos(x)") + repulsion, drift="cos(x)", diffusion=0.1, **circle)
    gradient = fp.Problem(fp.Potential("cos(x) - sin(x)") + repulsion, diffusion=0.1, **circle)
    found, exact = (fp.equilibrium(problem, rtol=1e-5).expect("sin(x)") for problem in (driven, gradient))
    assert abs(found.value - exact.value) <= found.error + exact.error < 1e-4
