"""Waves under power tails, and sets and steps that lie beyond every box."""

import numpy as np
import pytest
from scipy import special, stats

import fpsolve as fp

pytestmark = pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
OU = fp.Problem(fp.Potential("x^2/2"))


def is_right_or_refused(estimate, exact):
    refused = np.isnan(estimate.value) & (estimate.reasons != "")
    return (refused | (abs(estimate.value - exact) <= estimate.error) & (estimate.error < 0.1)).all()


@pytest.mark.parametrize(
    ("law", "t", "r"), [(stats.t(2), 1, 500), (stats.t(2), 1, 300), (stats.t(3), 1, 200), (stats.lognorm(1), 0.1, 300)]
)
def test_a_set_beyond_the_box_is_not_taken_for_empty(law, t, r):
    exact = law.sf(r * np.exp(t) + law.mean())  # the noise changes this by less than a thousandth
    assert is_right_or_refused(fp.solve(OU, law, [t]).tail("x", r), exact)


def test_a_set_that_the_heavy_tail_misses_stays_empty():
    flow = fp.solve(OU, stats.lognorm(1), [0.1])
    for tail in flow.tail("-x", 300), flow.tail("tanh(x)", 3):
        assert tail.value <= tail.error < 1e-12


@pytest.mark.parametrize("nu", [1, 2, 3])
def test_waves_have_the_means_of_the_characteristic_function(nu):
    times = np.array([0, 0.5, 1, 2])
    flow, shrink = fp.solve(OU, stats.t(nu), times), np.exp(-times)
    for k in (0.01, 0.03, 0.1, 0.3, 1):
        z = np.sqrt(nu) * k * shrink
        start = 2 * special.kv(nu / 2, z) * (z / 2) ** (nu / 2) / special.gamma(nu / 2)
        mean = flow.expect(f"cos({k}*x)")
        assert is_right_or_refused(mean, start * np.exp(-(k**2) * (1 - shrink**2) / 2))
        assert k < 0.1 or np.isfinite(mean.value[:3]).all()


def test_a_wave_in_a_moving_well():
    flow = fp.solve(fp.Problem(fp.Potential("(x - sin(t))^2/2")), fp.Density("1/(1 + x^2)"), [1])
    centre = (np.sin(1) - np.cos(1) + np.exp(-1)) / 2
    mean, exact = flow.expect("cos(x)"), np.cos(centre) * np.exp(-np.exp(-1) - (1 - np.exp(-2)) / 2)
    assert abs(mean.value - exact) <= mean.error < 1e-3


@pytest.mark.parametrize(
    ("far", "share"), [("(x > 1e5)", 1e-5 / np.pi), ("exp(-((x - 1e5)/1e4)^2)", 1.016e-6 / np.sqrt(np.pi))]
)
def test_a_far_feature_counts_beside_a_near_one(far, share):
    mean = fp.equilibrium(fp.Problem(fp.Potential("log(1 + x^2)"))).expect(f"exp(-x^2) + {far}")
    assert abs(mean.value - np.e * special.erfc(1) - share) <= mean.error < 1e-4
