"""The orders of the scheme, on one fixed grid and with fixed steps."""

import numpy as np
import pytest
from scipy.linalg import expm

import fpsolve as fp
from fpsolve.accuracy.fit import stepping_for


def observed_orders(errors):
    return -np.diff(np.log2(errors))


def test_space_is_second_order():
    problem = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "u1^2/4"), (-8, 9))
    flows = (fp.solve(problem, fp.Gaussian(1, 1), [1], cells=n) for n in (64, 128, 256))
    errors = [abs(float(flow.log_norm(2)) / (np.exp(-3) / 2) - 1) for flow in flows]
    assert observed_orders(errors) == pytest.approx(2, abs=0.05)
    assert errors[-1] < 3e-3


def time_errors(steps, **settings):
    """Return distances from the exact solution of the same finite volumes, which are linear here."""
    cells, problem = 12, fp.Problem(fp.Potential("x/2"), (0, 12), boundary="reflect")
    down, up = 0.5 / -np.expm1(-0.5), 0.5 / np.expm1(0.5)
    generator = up * np.eye(cells, k=-1) + down * np.eye(cells, k=1)
    generator -= np.diag(generator.sum(axis=0))
    start = np.exp(-((np.arange(cells) + 0.5 - 3) ** 2) / 8)
    exact = expm(generator) @ start / start.sum()
    flows = (fp.solve(problem, fp.Gaussian(3, 4), [1], cells=cells, dt=1 / n, **settings) for n in steps)
    return [abs(flow.density[0] - exact).max() for flow in flows]


def test_euler_is_first_order():
    errors = time_errors([20, 40, 80], method="euler")
    assert observed_orders(errors) == pytest.approx(1, abs=0.05)
    assert errors[-1] < 1e-3


@pytest.mark.parametrize(("rtol", "order"), [(1e-2, 4), (1e-4, 5), (1e-6, 6)])
def test_adaptive_steps_have_their_design_order(rtol, order):
    assert stepping_for(rtol, np.array([2.0]), 1).order == order
    errors = time_errors([16, 32], rtol=rtol)
    assert observed_orders(errors) == pytest.approx(order, abs=0.4)
    assert errors[-1] < 10.0 ** (-4 - order)
