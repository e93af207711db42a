"""Integrals that diverge because of a pole, or the end of a start, far from where the mass is."""

import numpy as np
import pytest
import scipy.stats
from scipy.integrate import quad

import fpsolve as fp

WELL = fp.Problem(fp.Potential("(x - 12)^2/2"))


@pytest.mark.parametrize("f", ["1/x^2", "1/(x - 500)^2", "tan(x/20)"])
def test_a_far_pole_is_refused(f):
    mean = fp.equilibrium(WELL).expect(f)
    assert np.isnan(mean.value)
    assert "pole" in str(mean.reasons)


def test_a_far_pole_that_the_equilibrium_cancels():
    # With m∞ ∝ x⁴ N(12, 1), the mean of x⁻² is the ratio of two Gaussian moments.
    mean = fp.equilibrium(fp.Problem(fp.Potential("(x - 12)^2/2 - 4*log(abs(x))"))).expect("1/x^2")
    assert abs(mean.value - (12**2 + 1) / (12**4 + 6 * 12**2 + 3)) <= mean.error < 1e-8


def test_a_far_pole_that_can_be_integrated():
    exact = quad(lambda x: scipy.stats.norm.pdf(x, 12) / np.sqrt(x), 2, 22, epsabs=1e-14)[0]
    mean = fp.equilibrium(WELL).expect("1/sqrt(abs(x))")
    assert abs(mean.value - exact) <= mean.error < 1e-6


def test_a_far_pole_is_met_once_the_start_has_spread():
    mean = fp.solve(WELL, fp.Uniform((11, 13)), [0, 0.1]).expect("1/x^2")
    assert abs(mean.value[0] - 1 / 143) <= mean.error[0] < 1e-8
    assert np.isnan(mean.value[1])


@pytest.mark.parametrize(
    "start", [fp.Density("(abs(x) < 40)*exp(-(x - 1)^2/2)"), scipy.stats.truncnorm(-400, 400, loc=1)]
)
def test_a_start_that_ends_far_down_has_the_tails_of_a_point_mass(start):
    # Their variance is 1 − e^(−2t), and ∫h⁻¹ dm∞ is finite once that exceeds a half.
    norm = fp.solve(fp.Problem(fp.Potential("x^2/2")), start, [0.1, 1]).log_norm(-1)
    assert norm.value[0] == -np.inf
    assert abs(norm.value[1] + np.exp(-2)) <= norm.error[1] < 1e-6
