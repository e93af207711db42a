"""Means of small and slow powers under Cauchy's law, where E|x|ᵃ = 1/cos(πa/2) for a < 1."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_holds

pytestmark = pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")


@pytest.fixture(scope="module")
def cauchy():
    return fp.equilibrium(fp.Problem(fp.Potential("log(1 + x^2)")), rtol=1e-4)


@pytest.mark.parametrize(("shift", "scale", "power"), [(0, 1, 0.1), (0, 1, 0.2), (10, 1, 0.3), (0, 1e-9, 0.5)])
def test_a_slow_power_has_a_finite_mean(cauchy, shift, scale, power):
    assert_holds(cauchy.expect(f"{shift} + {scale}*abs(x)^{power}"), shift + scale / np.cos(np.pi * power / 2), 1e-2)


@pytest.mark.parametrize("f", ["1e-12*x^2", "exp(abs(x)^0.3)"])
def test_a_small_factor_leaves_a_mean_infinite(cauchy, f):
    assert cauchy.expect(f).value == np.inf


def test_a_mean_is_not_called_infinite_for_a_growth_that_is_not_seen(cauchy):
    assert not np.isinf(cauchy.expect("(2 + abs(x)^0.1 + abs(x)^0.2)/1000").value)
