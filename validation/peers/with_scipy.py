"""Three peers that give the Scharfetter-Gummel scheme to SciPy."""

from typing import Any

import numpy as np
from scipy.linalg import solve_banded
from scipy.sparse.linalg import splu

from validation.cases import Array, Case
from validation.peers.discrete import Cells, Discrete, shape_of
from validation.peers.gummel import Gummel
from validation.peers.stepping import adaptive_steps, fixed_steps


def scipy_euler(case: Case, n: Cells, steps: int, trim: float = 1.0) -> Array:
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

    return fixed_steps(grid, steps, banded_step if grid.tridiagonal else sparse_step, "euler")


def scipy_ivp(case: Case, n: Cells, tol: float, method: str = "BDF", trim: float = 1.0, floor: float = 0.0) -> Array:
    """The method of lines, with the frozen generator as the Jacobian.

    With a `floor` the unknown is m - m_inf, so that `tol` follows its decay down to floor * m_inf.
    """
    grid = Discrete(case, n, trim, tol * (floor or 1) / 100)
    gummel = Gummel(grid)
    lsoda = method in ("LSODA", "odeint")
    band = 1 if lsoda and grid.tridiagonal else None
    limit = grid.limit.ravel()
    origin = limit if floor else 0.0

    def shifted_rate(t: float, state: Array) -> Array:
        return gummel.rate_of_change(t, state + origin)

    def jacobian(_: float, state: Array) -> Any:
        if band:
            return gummel.bands(state + origin)
        matrix = gummel.matrix(state + origin)
        return matrix.toarray() if lsoda else matrix

    # Unless the absolute tolerance scales with m_inf, errors in the tails ruin the norms.
    start, atol = np.exp(grid.log_start).ravel() - origin, tol * (floor or 1) * limit
    rate = shifted_rate if floor else gummel.rate_of_change
    return grid.norms(origin + adaptive_steps(rate, start, case.times, method, tol, atol, jacobian, band))


def scipy_richardson(case: Case, n: Cells, **options: Any) -> Array:
    """`scipy_ivp` on n and 2n cells, combined as (4 fine - coarse) / 3."""
    coarse, fine = (scipy_ivp(case, [k * cells for cells in shape_of(case, n)], **options) for k in (1, 2))
    return (4 * fine - coarse) / 3
