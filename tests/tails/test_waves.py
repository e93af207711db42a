"""Periodic drifts on the free line, whose sinks go on without end."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_holds

SPRINGS = fp.Interaction("x^2/2")


@pytest.mark.parametrize(
    ("energy", "drift", "U"),
    [
        (SPRINGS, "-sin(x)", lambda x: x**2 / 2 - np.cos(x)),
        (SPRINGS, "-tanh(sin(x))*cos(x)", lambda x: x**2 / 2 + np.log(np.cosh(np.sin(x)))),
        (None, "-sin(x) - 0.5*tanh(x)", lambda x: np.log(np.cosh(x)) / 2 - np.cos(x)),
        (None, "sin(x)^2 - 0.2*x", lambda x: 0.1 * x**2 - x / 2 + np.sin(2 * x) / 4),
    ],
)
def test_the_steady_state_is_the_gibbs_law_of_the_work(energy, drift, U):
    x = np.linspace(-60, 60, 12001)
    limit = fp.equilibrium(fp.Problem(energy, drift=drift, diffusion=0.5), fp.Gaussian(0, 0.1), rtol=1e-4)
    assert_holds(limit.expect("x^2"), np.average(x**2, weights=np.exp(-2 * U(x))), 1e-3)
