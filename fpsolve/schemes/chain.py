"""The Markov chain of jumps between neighbouring cells, as a sparse matrix."""

from typing import Any

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.flux import Links


def neighbours(links: Links) -> Indices:
    """Return the flat index of the next and of the previous cell, cyclically, in shape (2, axes, cells)."""
    axes, size = links.rate.shape
    cells = np.arange(size).reshape(-1, *links.layout[:, 0])  # the first axis counts the species
    return np.array([[np.roll(cells, way, 1 + k).ravel() for k in range(axes)] for way in (-1, 1)])


def both_ways(targets: Indices, forward: Array, back: Array) -> Array:
    """Return the rates of jumps from each cell to its `targets`, given those over each link, forward and back."""
    return np.array([forward, np.take_along_axis(back, targets[1], axis=1)])


def generator(targets: Indices, rates: Array, scaled: Array | None = None, diagonal: Array | float = 0.0) -> Any:
    """Return A + diagonal, where m′ = −Am when mass jumps from each cell to its `targets` at the `rates`.

    For u = m/s, give the rates `scaled` by s(cell)/s(target) as well. They take the places off the diagonal.
    """
    from scipy.sparse import csc_array, diags_array

    size, moves = targets.shape[-1], rates if scaled is None else scaled
    sources = np.broadcast_to(np.arange(size), targets.shape)
    arrivals = csc_array((moves.ravel(), (targets.ravel(), sources.ravel())), (size, size))
    return csc_array(diags_array(rates.sum(axis=(0, 1)) + diagonal) - arrivals)


def positive_factors(matrix: Any) -> Any:
    """Factorise a sparse M-matrix with pivots on the diagonal, so that substitution only adds positive numbers."""
    from scipy.sparse.linalg import splu

    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
