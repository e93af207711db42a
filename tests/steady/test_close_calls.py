"""Transitions and states that lie close together, and starts whose peak is tiny beside their tail."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import fpsolve as fp
from tests.bars import assert_holds

OU = fp.Problem(fp.Potential("x^2/2"))


def kuramoto(K):
    return fp.Problem(fp.Interaction("-K*cos(x)", K=K), box=(0, 2 * np.pi), boundary="periodic")


@pytest.mark.parametrize(("excess", "reach"), [(0.003, 3), (0.001, 1)])
def test_a_short_window_of_instability_is_found(excess, reach):
    critical = fp.continuation(lambda a: kuramoto(2 + excess - (a - 0.25) ** 2), (-reach, reach)).critical
    assert len(critical) == 2
    for found, sign in zip(critical, (-1, 1), strict=True):
        assert_holds(found, 0.25 + sign * math.sqrt(excess), 1e-5)


def test_both_states_just_past_a_pitchfork_are_listed():
    D, x = 0.456945, np.linspace(-6, 6, 2401)

    def mean(m):
        return np.average(x, weights=np.exp(-(x**4 / 4 - m * x) / D))

    m = optimize.brentq(lambda m: mean(m) - m, 1e-3, 1, xtol=1e-14)
    found = fp.equilibria(fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("x^2/2"), diffusion=D))
    means = sorted((state.expect("x") for state in found), key=float)
    for estimate, truth in zip(means, (-m, 0, m), strict=True):
        assert abs(estimate.value - truth) <= estimate.error < 1e-4


def test_a_ring_of_states_just_past_its_fork_is_listed():
    K = 2.00001
    s = optimize.brentq(lambda s: special.i1(K * s) / special.i0(K * s) - s, 1e-3, 1, xtol=1e-14)
    orders = [math.hypot(*state.expect(["cos(x)", "sin(x)"]).value) for state in fp.equilibria(kuramoto(K), 1e-3)]
    assert sorted(orders) == pytest.approx([0, s], abs=1e-5)


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
@pytest.mark.parametrize(
    ("start", "law"),
    [
        (stats.halfcauchy(), stats.halfcauchy()),
        (stats.pareto(2), stats.pareto(2)),
        (fp.Density("(x > 0)/(1 + x^2)"), stats.halfcauchy()),
    ],
)
def test_a_power_tail_on_one_side_is_a_start(start, law):
    truth = integrate.quad(lambda x: math.exp(-(x**2) / 8) * law.pdf(x), law.support()[0], 40)[0]
    assert_holds(fp.solve(OU, start, [0], 1e-2).expect("exp(-x^2/8)"), truth, 0.1)


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="this SciPy has only the frozen laws")
def test_the_pdf_of_a_random_variable_is_a_density():
    assert_holds(fp.solve(OU, fp.Density(stats.Normal(mu=1, sigma=1).pdf), [1], 1e-4).expect("x"), 1 / math.e, 1e-3)
