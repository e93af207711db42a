"""The measures of driven, kinetic and coupled flows, against Gaussian laws and against Fourier collocation."""

from functools import cache

import numpy as np
import pytest
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.optimize import brentq

import fpsolve as fp
from tests.bars import assert_holds
from validation.closed_forms import GaussianPair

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
    rates = solved(name).decay_rate([0.5, 2])
    assert_holds(rates, rate, 2e-3)
