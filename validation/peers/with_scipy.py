"""Three peers that give the Scharfetter-Gummel scheme to SciPy."""

from typing import Any

import numpy as np
from scipy.linalg import solve_banded
from scipy.sparse.linalg import splu

from validation.cases import Array, Case
from validation.peers.discrete import Discrete
from validation.peers.gummel import Gummel
from validation.peers.stepping import adaptive_steps, fixed_steps


def scipy_euler(case: Case, n: int, steps: int, trim: float = 1.0) -> Array:
    """Backward Euler with the mean field lagged, and one factorisation per step."""
    grid = Discrete(case, n, trim)
    gummel = Gummel(grid)

    def banded_step(old: Array, guess: Array, dt: float) -> Array:
        bands = -dt * gummel.bands(guess)
        bands[1] += 1
        return solve_banded((1, 1), bands, old, overwrite_ab=True, check_finite=False)

    def sparse_step(old: Array, guess: Array, dt: float) -> Array:
        # The matrix is diagonally dominant with a symmetric pattern, so SuperLU need not pivot.
        matrix, options = gummel.matrix(guess, 1, -dt), {"SymmetricMode": True}
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=2, panel_size=2, options=options)
        return factors.solve(old)

    return fixed_steps(grid, steps, banded_step if gummel.tridiagonal else sparse_step, "euler")


def scipy_ivp(case: Case, n: int, tol: float, method: str = "BDF", trim: float = 1.0) -> Array:
    """The method of lines, with the frozen generator as the Jacobian."""
    grid = Discrete(case, n, trim, tol / 100)
    gummel = Gummel(grid)
    lsoda = method in ("LSODA", "odeint")
    band = 1 if lsoda and gummel.tridiagonal else None

    def jacobian(_: float, mass: Array) -> Any:
        if band:
            return gummel.bands(mass)
        return gummel.matrix(mass).toarray() if lsoda else gummel.matrix(mass)

    # Unless the absolute tolerance scales with m_inf, errors in the tails ruin the norms.
    start, atol = np.exp(grid.log_start).ravel(), tol * grid.limit.ravel()
    return grid.norms(adaptive_steps(gummel.rate_of_change, start, case.times, method, tol, atol, jacobian, band))


def scipy_richardson(case: Case, n: int, tol: float, method: str = "BDF", trim: float = 1.0) -> Array:
    """`scipy_ivp` on n and 2n cells, combined as (4 fine - coarse) / 3."""
    coarse, fine = (scipy_ivp(case, cells, tol, method, trim) for cells in (n, 2 * n))
    return (4 * fine - coarse) / 3
