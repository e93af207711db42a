"""Potentials with a logarithmic pole, at which the density has a pole or a zero."""

import numpy as np
import pytest
from scipy.special import gammainc

import fpsolve as fp
from tests.bars import assert_holds


@pytest.mark.parametrize("a", [0.5, 0.9, -0.5])
def test_a_bessel_process_in_a_parabola(a):
    """Itô's formula gives d/dt E x² = 2(1 − a) − 2 E x²."""
    problem = fp.Problem(fp.Potential(f"x^2/2 + {a}*log(abs(x))"))
    assert_holds(fp.equilibrium(problem).expect("x^2"), 1 - a, 2e-6)
    flow = fp.solve(problem, fp.Gaussian(0, 1), [0.5], p=[0.5], rtol=1e-4)
    assert_holds(flow.expect("x^2"), [1 - a + a / np.e], 2e-4)


def test_a_pole_of_the_density_at_a_wall():
    problem = fp.Problem(fp.Potential("x + 0.7*log(x)"), box=(0, 5), boundary="reflect")
    assert_holds(fp.equilibrium(problem, rtol=1e-4).expect("x"), 0.3 * gammainc(1.3, 5) / gammainc(0.3, 5), 1e-4)
