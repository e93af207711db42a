"""Diffusions that are full or singular matrices, and full mobilities."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm, solve_continuous_lyapunov

import fpsolve as fp
from validation.survey.dice import Dice
from validation.survey.matrices import torus_matrix
from validation.survey.questions import GOOD

FULL = [[1.0, 0.6], [0.6, 0.7]]
OSCILLATOR, SPIRAL = [[0, -1], [1, 1]], [[1, -2], [1, 0.5]]
MOMENTS = ["x", "y", "x^2", "x*y", "y^2"]


def linear(B, D):
    return fp.Problem(None, drift=[f"-({a})*x - ({b})*y" for a, b in B], diffusion=D)


def gaussian_at(B, D, mean, covariance, t):
    """Solve C′ = 2D − BC − CBᵀ by Van Loan's exponential."""
    B = np.array(B, float)
    decay, block = expm(-B * t), expm(np.block([[B, 2 * np.array(D)], [0 * B, -B.T]]) * t)
    return decay @ mean, decay @ (covariance @ decay.T + block[:2, 2:])


def moments(mean, covariance):
    return [*mean, *(covariance + np.outer(mean, mean))[np.triu_indices(2)]]


def log_norm(mean, covariance, limit):
    """Return log‖h‖₂ of N(mean, covariance) against N(0, limit)."""
    other = 2 * limit - covariance
    sizes = np.linalg.det(limit) / np.sqrt(np.linalg.det(covariance) * np.linalg.det(other))
    return (np.log(sizes) + mean @ np.linalg.solve(other, mean)) / 2


def assert_holds(estimate, truth, widest=3e-6):
    assert (abs(estimate.value - truth) <= estimate.error + 1e-13).all()
    assert (estimate.error < widest * np.maximum(np.abs(truth), 1)).all()


@pytest.mark.parametrize("B, D", [(OSCILLATOR, [[0, 0], [0, 1]]), (SPIRAL, FULL), (SPIRAL, [[1, 1], [1, 1]])])
def test_a_linear_drift_keeps_a_gaussian(B, D):
    limit, times = solve_continuous_lyapunov(np.array(B, float), 2 * np.array(D)), [0.5, 2]
    flow = fp.solve(linear(B, D), fp.Gaussian([1, 0], limit / 2), times)
    laws = [gaussian_at(B, D, [1, 0], limit / 2, t) for t in times]
    assert_holds(flow.expect(MOMENTS), np.array([moments(*law) for law in laws]))
    assert_holds(flow.log_norm(2), np.array([log_norm(*law, limit) for law in laws]))
    assert_holds(fp.equilibrium(linear(B, D)).expect(MOMENTS), np.array(moments([0, 0], limit)))


def test_the_rates_and_the_current_of_an_oscillator():
    state = fp.equilibrium(linear(OSCILLATOR, [0, 1]))
    assert_holds(state.spectrum(2), 0.5 + np.sqrt(0.75) * np.array([-1j, 1j]))
    x, y = np.broadcast_arrays(*state.grid.points)
    assert_holds(state.current(), np.array([y, -x]) * np.exp(-(x**2 + y**2) / 2) / (2 * np.pi))


def test_kolmogorovs_equation_from_a_point():
    flow = fp.solve(linear([[0, -1], [0, 0]], [0, 1]), fp.Dirac([0, 0]), [1], rtol=1e-4)
    assert_holds(flow.expect(MOMENTS), np.array([[0, 0, 2 / 3, 1, 2]]), 3e-4)


def test_duffings_oscillator_rests_in_its_gibbs_state():
    state = fp.equilibrium(fp.Problem(None, drift=["y", "x - x^3 - y"], diffusion=[0, 0.5]))
    mass, square = (quad(lambda x, k=k: x**k * np.exp(x**2 - x**4 / 2), -6, 6, epsrel=1e-12)[0] for k in (0, 2))
    assert_holds(state.expect(["x^2", "y^2"]), np.array([square / mass, 0.5]))


def test_a_mobility_changes_the_flow_and_not_its_limit():
    H = np.diag([1.0, 2.0])
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2 + y^2"), mobility=FULL), fp.Gaussian([1, 0], 0.4), [1])
    law = gaussian_at(FULL @ H, FULL, [1, 0], 0.4 * np.eye(2), 1)
    assert_holds(flow.log_norm(2), np.array([log_norm(*law, np.linalg.inv(H))]))
    gap = H - np.linalg.inv(law[1])
    squares = gap @ law[1] @ gap + np.outer(H @ law[0], H @ law[0])
    assert_holds(flow.fisher(), np.trace(FULL @ squares)[None])
    assert_holds(flow.equilibrium.spectrum(1), np.linalg.eigvals(FULL @ H).min(keepdims=True))


def test_a_mean_field_moves_the_mean_through_the_mobility():
    energy = fp.Potential("(x^2 + y^2)/2") + fp.Moments("x", "u1^2/4")
    flow = fp.solve(fp.Problem(energy, mobility=FULL), fp.Gaussian([1, 0], 0.7), [1])
    assert_holds(flow.expect(["x", "y"]), (expm(-np.array(FULL) @ np.diag([1.5, 1])) @ [1, 0])[None])


def test_a_matrix_that_depends_on_time():
    problem = fp.Problem(None, diffusion=[[1, "sin(t)/2"], ["sin(t)/2", 1]])
    flow = fp.solve(problem, fp.Gaussian([0, 0], 1), [1], rtol=1e-4)
    assert_holds(flow.expect("x*y"), np.array([1 - np.cos(1)]), 3e-4)


@pytest.mark.parametrize("kind", ["ito", "stratonovich", "fick", "mobility="])
def test_a_varying_matrix_agrees_with_fourier_collocation(kind):
    exercises = (torus_matrix(Dice(seed), 1e-5) for seed in range(50))
    exercise, names = next(one for one in exercises if kind in one.preamble), {}
    exec(exercise.preamble, names)
    (question,) = exercise.questions
    assert {entry.grade for entry in question.graded(eval(question.code, names), 1e-5)} == {GOOD}


@pytest.mark.parametrize(
    "options, start, message",
    [
        ({"diffusion": FULL, "box": (-1, 1), "boundary": "reflect"}, None, "no walls"),
        ({"diffusion": FULL, "growth": "-x^2"}, None, "growth"),
        ({"mobility": [[1, 1], [1, 1]]}, None, "singular mobility"),
        ({"diffusion": FULL, "drift": ["-sign(x)", 0]}, None, "smooth coefficients"),
        ({"diffusion": FULL}, fp.Density("max(1 - x^2 - y^2, 0)"), "positive start"),
        ({"diffusion": [["1 + x^2", 0.5], [0.5, 1]], "convention": "ito"}, None, "light tails"),
    ],
)
def test_what_is_not_solved_is_refused(options, start, message):
    with pytest.raises(fp.InputError, match=message):
        fp.solve(fp.Problem(fp.Potential("(x^2 + y^2)/2"), **options), start or fp.Gaussian([0, 0], 0.1), [1])


def test_sharp_constants_do_not_take_the_diagonal_for_the_mobility():
    state = fp.equilibrium(fp.Problem(fp.Potential("x^2/2 + y^2"), mobility=FULL))
    for constant in (state.poincare, state.log_sobolev, lambda: state.hypercontractivity(2, 1)):
        with pytest.raises(fp.InputError, match="full matrix"):
            constant()
