"""The covariance flow that gradient, driven and kinetic tails share."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import eigvalsh, solve_continuous_lyapunov

from fpsolve.tails.widths import covariance_flow


@pytest.mark.parametrize("start", [[[0.0, 0.0], [0.0, 0.0]], [[3.0, 0.4], [0.4, 0.2]]])
@pytest.mark.parametrize(
    ("A", "noise"),
    [([[2.0, 0.5], [0.5, 1.0]], [1, 1]), ([[1.0, 3.0], [-1.0, 2.0]], [1, 1]), ([[0.0, -1.0], [1.0, 2.0]], [0, 1])],
    ids=["gradient", "rotating", "critically damped"],
)
def test_it_solves_the_equation_of_the_covariance(A, noise, start):
    A, start, source, times = np.array(A), np.array(start), 2.0 * np.diag(noise), [0.0, 0.3, 2.0]
    limit = solve_continuous_lyapunov(A, source)

    def slope(_, flat):
        return (source - A @ flat.reshape(2, 2) - flat.reshape(2, 2) @ A.T).ravel()

    path = solve_ivp(slope, (0, 2), start.ravel(), t_eval=times, rtol=1e-11, atol=1e-13).y.T
    expected = [*(eigvalsh(flat.reshape(2, 2), limit) for flat in path), [1, 1]]
    np.testing.assert_allclose(covariance_flow(A, start, limit, np.array([*times, np.inf])), expected, atol=1e-9)
