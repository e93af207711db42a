"""Checking the arguments of a call of the grid solver."""

from typing import Any

import numpy as np

from fpsolve.arrays import finite_array, positive_number
from fpsolve.errors import InputError
from fpsolve.model.laws import Law
from fpsolve.model.problem import gradient_flow, is_driven
from fpsolve.space.grid import Domain, within_memory


def grid_domain(problem: Any, law: Law | None) -> Domain:
    """Return the domain of a problem that grids can solve."""
    domain: Domain = (problem if is_driven(problem) else gradient_flow(problem, "the grid")).domain(law)
    if domain.dimension > 3:
        raise InputError(f"grids go up to three dimensions, not {domain.dimension}; use sample")
    return domain


def tolerance(rtol: Any) -> float:
    """Return a relative tolerance, held to where error bounds still mean something."""
    return min(positive_number(rtol, "rtol"), 0.03)


def cell_counts(cells: Any, domain: Domain) -> list[int]:
    """Return one number of cells for each axis."""
    counts = np.atleast_1d(finite_array(cells, "cells"))
    if counts.shape not in ((1,), (domain.dimension,)) or (counts < 2).any() or (counts % 1).any():
        raise InputError(
            f"cells must be a whole number of at least 2, or one for each of the {domain.dimension} axes, "
            f"not {cells!r:.60}"
        )
    return list(within_memory(np.broadcast_to(counts, domain.dimension)))


def transport_order(order: int) -> int:
    """Return the order of a Wasserstein distance."""
    if np.ndim(order) or order not in (1, 2):
        raise InputError(f"the order must be 1 or 2, not {order!r:.60}")
    return int(order)
