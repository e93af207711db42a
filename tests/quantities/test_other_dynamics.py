"""The measures of driven, kinetic and coupled flows, against Gaussian laws and against Fourier collocation."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.optimize import brentq

import fpsolve as fp
from fpsolve.pde.flow import trajectory_of
from fpsolve.quantities.decay import envelope_rate
from fpsolve.quantities.sharp import unbounded_exponents
from tests.bars import assert_holds
from validation.closed_forms import GaussianPair
from validation.survey.circle import CircleFlow

TIMES = [0, 0.4, 1.1]
CIRCLE = {"box": (0, 2 * np.pi), "boundary": "periodic"}
SPRING = fp.Potential("x^2/2")
GAME = fp.Populations([SPRING + 2 * fp.CrossMoment("x", "x", of=1), 1.5 * SPRING - fp.CrossMoment("x", "x", of=0)])
ROTATION = fp.Problem(None, drift=["-x - 2*y", "x - 1.5*y"], diffusion=0.8)
ON_THE_MEAN = fp.Moments("x", "u1^2/4")

# A problem, the matrices of dX = (AX + B E[X]) dt + √(2D) dW, the mean and the variances at first, and the axes shown.
LINEAR = {
    "rotation": (ROTATION, [[-1, -2], [1, -1.5]], 0, [0.8, 0.8], [0.6, -0.3], [0.7, 0.5], slice(2)),
    "kinetic": (
        fp.KineticProblem(SPRING + ON_THE_MEAN, friction=1.5, diffusion=1.2),
        *([[0, 1], [-1, -1.5]], [[0, 0], [-0.5, 0]], [0, 1.2], [0.6, -0.3], [0.9, 0.7], slice(2)),
    ),
    "game": (GAME, [[-1, 0], [0, -1.5]], [[0, -2], [1, 0]], [1, 1], [0.6, -0.3], [1.2, 0.5], slice(1)),
}


@cache
def solved(name):
    problem, *_, mean, variances, _ = LINEAR[name]
    if name == "game":
        return fp.solve(problem, list(map(fp.Gaussian, mean, variances)), TIMES, rtol=1e-3)[0]
    return fp.solve(problem, fp.Gaussian(mean, np.diag(variances)), TIMES, rtol=1e-3)


def law(name, t):
    _, force, on_mean, diffusion, mean, variances, shown = LINEAR[name]
    limit, decay = solve_continuous_lyapunov(force, -2 * np.diag(diffusion)), expm(t * np.array(force))
    excess = decay @ (np.diag(variances) - limit) @ decay.T
    return GaussianPair((expm(t * np.add(force, on_mean)) @ mean)[shown], excess[shown, shown], limit[shown, shown])


@pytest.mark.parametrize("name", LINEAR)
def test_fisher_information_of_gaussians(name):
    def information(pair):
        inverse = np.linalg.inv(pair.limit)
        gap = inverse - np.linalg.inv(pair.covariance)
        return np.trace(gap @ pair.covariance @ gap) + np.sum((inverse @ pair.mean) ** 2)

    assert_holds(solved(name).fisher(), [information(law(name, t)) for t in TIMES], 2e-3)


@pytest.mark.parametrize("name", LINEAR)
def test_growth_of_the_norms_of_gaussians(name):
    flow, p, step = solved(name), [0.5, 2], 1e-5
    rates = [
        [(law(name, t + step).log_norm(q) - law(name, t - step).log_norm(q)) / (2 * step) for q in p] for t in TIMES
    ]
    assert_holds(flow.lp_growth(p), rates, 3e-3, uncertainty=1e-9)
    assert_holds(flow.rate_of("log_norm", p), rates, 1e-2, uncertainty=1e-9)


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize("q0", [0.5, 2])
def test_sharp_exponent_of_gaussians(name, q0):
    def exponent(t):
        pair, bound = law(name, t), abs(law(name, 0).log_norm(q0))
        return brentq(lambda q: min(abs(pair.log_norm(q)), 1e9) - bound, 1, 1 + 200 * (q0 - 1), xtol=1e-12)

    assert_holds(solved(name).hypercontractivity(q0), [q0, *map(exponent, TIMES[1:])], atol=3e-3, rtol=3e-3)


@pytest.mark.parametrize("name", LINEAR)
def test_linear_flows_have_no_residual(name):
    assert_holds(solved(name).residual()[1:], 0, atol=3e-3)


@pytest.mark.parametrize(("name", "rate"), [("rotation", 2.5), ("kinetic", 1.5), ("game", 2.5)])
def test_decay_rate_of_flows_that_oscillate(name, rate):
    assert_holds(solved(name).decay_rate(0.5), rate, 2e-3)


def springs(stiffness, pushes, means):
    """The means obey μ′ = −[[1, pushes₀], [pushes₁, stiffness]] μ."""
    first, second = (push * fp.CrossMoment("x", "x", of=1 - k) for k, push in enumerate(pushes))
    game = fp.Populations([SPRING + first, stiffness * SPRING + second])
    return fp.solve(game, list(map(fp.Gaussian, means, [1.3, 0.5])), [1], rtol=1e-3)


@pytest.mark.parametrize(
    ("friction", "mean", "rate"), [(2, 1, 2), (2.5, 1, 1), (1, 0, 2)], ids=["critical", "overdamped", "symmetric"]
)
def test_decay_rate_in_a_parabolic_well(friction, mean, rate):
    """It is Re(γ − √(γ² − 4)), and twice that if the mean is zero."""
    problem = fp.KineticProblem(SPRING, friction=friction, diffusion=friction)
    flow = fp.solve(problem, fp.Gaussian([mean, 0], np.diag([1 if mean else 0.6, 1])), [1], rtol=1e-3, p=0.5)
    assert_holds(flow.decay_rate(0.5), rate, 1e-3)


def test_decay_rate_where_a_symmetry_hides_the_slowest_mode():
    soft, stiff = (flow.decay_rate(2) for flow in springs(1.5, [2, -1], [0, 0]))
    assert_holds(soft, 4, 2e-3)
    # The symmetry would let the variance of the soft one drive the stiff one, so the bar must span 4 and 6.
    assert 3.5 < stiff.value - stiff.error <= 4
    assert 6 <= stiff.value + stiff.error < 6.5
    turning = fp.solve(fp.Problem(None, drift="3", **CIRCLE), fp.Gibbs("sin(2*x)"), [1], rtol=1e-3)
    assert_holds(turning.decay_rate(2), 8, 2e-3)


def test_a_faint_slow_mode_is_not_taken_for_absent():
    rate = springs(1, [0.3, -0.3], [1e-9, 0])[0].decay_rate(2)
    assert rate.value - rate.error <= 2 <= rate.value + rate.error < 5
    assert "hidden" in rate.reason


@pytest.mark.parametrize("frequency", [1e-3, 0.03, 0.1, 0.3, 2 * np.pi / 2.5, 7])
@pytest.mark.parametrize("power", [2, 4])
def test_the_envelope_holds_the_rate_whatever_the_wave(frequency, power):
    times = np.linspace(10, 40, 13)
    for phase in np.linspace(0, 3, 16):
        norms = np.exp(-times) * (np.sin(frequency * times + phase) ** power + 1e-30)
        low, high, _ = envelope_rate(times, norms, 0 * norms)
        assert low <= 1 <= high < 2  # so the rates one and two are told apart


@pytest.mark.parametrize("coupled", [False, True])
def test_flows_on_a_circle_against_collocation(coupled):
    if coupled:
        potentials, kernels, drift = ["cos(x)", "sin(2*x)/2"], [["0", "cos(x - 1)/2"], ["-cos(x)", "0"]], "0"
        energies = [fp.Potential(potentials[k]) + fp.CrossInteraction(kernels[k][1 - k], of=1 - k) for k in range(2)]
        starts = ["sin(x)", "cos(x)"]
        flow = fp.solve(fp.Populations(energies, **CIRCLE), list(map(fp.Gibbs, starts)), TIMES[1:], rtol=1e-4)[0]
    else:
        potentials, kernels, drift, starts = ["cos(x)"], [["cos(x)/2"]], "2 + sin(2*x)", ["sin(x)"]
        problem = fp.Problem(fp.Potential("cos(x)") + fp.Interaction("cos(x)/2"), drift=drift, **CIRCLE)
        flow = fp.solve(problem, fp.Gibbs("sin(x)"), TIMES[1:], rtol=1e-4)
    other = CircleFlow(potentials, kernels, 1.0, drift, 1)
    path = other.path(other.gibbs(starts), TIMES[1:])
    limit = other.steady(path[-1])
    assert_holds(flow.fisher(), other.fisher(path, limit)[:, 0], 1e-4, 1e-10)
    assert_holds(flow.lp_growth(3), other.growth(path, limit, 3)[:, 0], 1e-4, 1e-10)
    assert_holds(flow.rate_of("log_norm", 3), other.growth(path, limit, 3)[:, 0], 1e-3, 1e-10)
    assert_holds(flow.decay_rate(2), 2 * other.spectrum(limit, 1)[0].real, 1e-3, 1e-10)
    assert_holds(flow.residual(), 0, atol=1e-3)

    def size(m, q):
        return np.log(np.sum((m[0] / limit[0]) ** q * limit[0]) / limit[0].sum()) / q

    bound = size(other.gibbs(starts), 1.5)
    assert_holds(flow.hypercontractivity(1.5)[0], brentq(lambda q: size(path[0], q) - bound, 1, 50), 1e-3, 1e-10)


def test_a_kinetic_norm_in_a_quartic_well_falls_at_its_rate():
    problem = fp.KineticProblem(fp.Potential("x^4/4"))
    flow = fp.solve(problem, fp.Gaussian([0.5, 0], np.diag([0.3, 1])), [0, 0.5], rtol=1e-3, p=0.5)
    growth, rate = flow.lp_growth(0.5), flow.rate_of("log_norm", 0.5)
    assert_holds(growth[0], 0, atol=1e-5)  # the velocities are Maxwellian
    assert_holds(growth[1], rate.value[1], 1e-3, rate.error[1])
    assert_holds(flow.residual()[1], 0, atol=3e-3)
    assert "may be infinite" in flow.lp_growth(2).reasons[1]


def test_a_turning_flow_is_bounded_only_if_all_its_tails_are_narrow():
    problem = fp.Problem(None, drift=["-x - 2*y", "2*x - y"])
    narrow = fp.solve(problem, fp.Gaussian([0.3, 0], 0.5), [1.5], rtol=1e-2)
    assert narrow.hypercontractivity(2).value == np.inf
    # Here log h is below the bound on the whole grid, yet it grows like y² beyond.
    wide = fp.solve(problem, fp.Gaussian([0, 0], np.diag([0.2, 1.02])), [1.5], rtol=1e-2)
    assert not unbounded_exponents(trajectory_of(wide), np.array([0]), 0.25, 1.0)


@pytest.mark.parametrize(
    "problem",
    [
        fp.Problem(fp.Potential("(x - sin(t))^2/2") + fp.Interaction("exp(-x^2)"), diffusion="1 + sin(3*t)/2"),
        fp.Problem(fp.Potential("(x - sign(t - 1))^2/2")),
        fp.Problem(SPRING, diffusion="1.5 + sign(t - 1.5)"),
        fp.Problem(SPRING, drift="sign(t - 1) * sin(x)"),
        fp.Problem(None, drift="1"),
    ],
)
def test_flows_without_a_limit_have_a_residual_even_at_a_switch(problem):
    flow = fp.solve(problem, fp.Gaussian(1, 0.5), [0.9999, 1, 1.0001, 1.5], rtol=1e-4)
    assert_holds(flow.residual(), 0, atol=1e-3)
    for measure in (flow.fisher(), flow.lp_growth(2), flow.hypercontractivity(2), flow.decay_rate(2)):
        assert np.isnan(measure.value).all()
        assert measure.reason == flow.entropy().reason


@pytest.mark.parametrize("problem", [fp.Problem(SPRING, drift="-sign(x)"), fp.Problem(SPRING + fp.Potential("abs(x)"))])
def test_a_rough_force_has_no_residual(problem):
    assert "not smooth" in fp.solve(problem, fp.Gaussian(1, 0.5), [3], rtol=1e-3).residual().reason


@pytest.mark.filterwarnings("ignore:rtol")
@pytest.mark.parametrize("power", [0.2, 0.5])
def test_a_cusp_in_time_has_no_residual(power):
    problem = fp.Problem(fp.Potential(f"(x - abs(t - 1)^{power})^2/2"))
    residual = fp.solve(problem, fp.Gaussian(1, 0.5), [1, 1.3], rtol=1e-4).residual()
    assert "not smooth" in residual[0].reason
    assert_holds(residual[1], 0, atol=1e-3)


def test_a_population_has_measures_beside_a_rough_one():
    """The second mean is −½e^(−t) sin t, and its variance stays one."""
    game = fp.Populations([SPRING - fp.CrossMoment("x", "x", of=1), SPRING + fp.CrossMoment("x", "x", of=0)])
    flow = fp.solve(game, [fp.Uniform((0, 1)), fp.Gaussian(0, 1)], TIMES[1:], rtol=1e-3)[1]
    t = flow.times
    assert_holds(flow.rate_of("log_norm", 2), np.exp(-2 * t) * np.sin(t) * (np.cos(t) - np.sin(t)) / 4, 1e-2)
