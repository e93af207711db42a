"""Factors of a sparse matrix that couples each cell of a grid to those near it."""

from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.schemes.chain import positive_factors
from fpsolve.space.grid import Grid

MOST_ENTRIES = 1.5e7  # of a band. Long stencils fill it anyway, so up to this size LAPACK is faster than sparse factors


def band_factors(matrix: Any, diagonal: Array, grid: Grid) -> Any:
    """Factorise a COO matrix plus a diagonal. As SuperLU does, raise RuntimeError if that is singular."""
    from scipy.sparse import diags_array

    # The longest axis varies most slowly, and a circle is folded, so that its ends are neighbours.
    axes = np.argsort(grid.shape, kind="stable")[::-1]
    table = np.arange(grid.size).reshape(grid.shape).transpose(axes)
    if grid.periods[axes[0]]:
        table = table[np.argsort(abs(np.arange(len(table)) - len(table) / 2 + 0.25))]
    order = table.ravel()
    rank = np.argsort(order)
    rows, columns = rank[matrix.row], rank[matrix.col]
    width = int(abs(rows - columns).max(initial=0))
    if (height := 3 * width + 1) * grid.size > MOST_ENTRIES:
        return positive_factors(matrix + diags_array(diagonal))
    band = np.bincount(columns * height + (2 * width + rows - columns), matrix.data, height * grid.size)
    band = band.reshape(grid.size, height).T
    band[2 * width] += diagonal[order]
    return _Band(band, width, order, rank)


class _Band:
    def __init__(self, band: Any, width: int, order: Any, rank: Any) -> None:
        from scipy.linalg.lapack import dgbtrf, dgbtrs

        self.width, self.order, self.rank, self._substitute = width, order, rank, dgbtrs
        self.band, self.pivots, singular = dgbtrf(band, width, width, overwrite_ab=True)
        if singular:
            raise RuntimeError("the matrix is singular")

    def solve(self, right: Array, way: str = "N") -> Array:
        """Return the solution, or with the way "T" that for the transpose."""
        found = self._substitute(self.band, self.width, self.width, right[self.order], self.pivots, int(way == "T"))[0]
        return np.asarray(found[self.rank])
