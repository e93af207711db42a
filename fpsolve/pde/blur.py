"""Putting rough functions on a grid.

Point values of a kink or a jump have errors that depend on where in a cell it falls, which no extrapolation
removes. Convolved with a Gaussian about one cell wide, it leaves errors that are plain powers of the spacing.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.grid import Grid, open_mesh
from fpsolve.pde.survey import Feature, Survey

WIDTH = 1.1  # in cells; the grid then shows through by exp(−2π² WIDTH²) = 4e-11
REACH = 10  # cells on each side
NODES = {1: 8, 2: 4}  # of Gauss's rule on a panel; 3 in more dimensions


class Quadrature(NamedTuple):
    """A product rule on the box of a grid: nodes and weights for each axis."""

    nodes: Sequence[Array]
    weights: Sequence[Array]

    @property
    def log_weights(self) -> Array:
        """The logarithms of the product weights, flattened."""
        return np.ravel(reduce(np.add, open_mesh([np.log(w) for w in self.weights])))


def quadrature(grid: Grid, features: Sequence[Sequence[Feature]]) -> Quadrature:
    """Return Gauss's rule on the cells, cut at kinks and jumps and refined on narrow features."""
    points, shares = _gauss(NODES.get(grid.dimension, 3))
    nodes, weights = [], []
    for (lo, hi), n, h, found in zip(grid.box, grid.shape, grid.spacing, features, strict=True):
        cuts = [np.linspace(lo, hi, n + 1)]
        # All panels shrink with the cells, so that comparing grids shows the error of this rule too.
        graded = h * 0.5 ** np.arange(-1, 32)
        for centre, radius in found:
            cuts.append(centre + radius * np.linspace(-1, 1, max(n // 2, 16) if radius else 1))
            if radius or grid.dimension == 1:
                steps = graded[graded > max(radius, 1e-11 * abs(centre))]
                cuts += [centre - steps, centre + steps]
        edges = np.unique(np.clip(np.concatenate(cuts), lo, hi))
        lengths = np.diff(edges)[:, None]
        nodes.append((edges[:-1, None] + lengths * points).ravel())
        weights.append((lengths * shares).ravel())
    return Quadrature(nodes, weights)


def spread(grid: Grid, rule: Quadrature, values: Array) -> Array:
    """Share the weighted values at the nodes among nearby cells, by a Gaussian folded back at the walls."""
    for axis, (x, w) in enumerate(zip(*rule, strict=True)):
        shared = _sharing(grid, axis, x, w) @ values.reshape(len(x), -1)
        values = shared.T  # the next axis comes to the front
    return np.ravel(values)


def tabulate(f: Callable[..., Array], grid: Grid, seen: Survey) -> Array:
    """Return f on the cells, flattened: its point values if it is smooth, and blurred if not."""
    if not seen.rough:
        return f(*grid.points).ravel()
    rule = quadrature(grid, seen.features)
    return spread(grid, rule, f(*open_mesh(rule.nodes))) / grid.cell_volume


def _sharing(grid: Grid, axis: int, x: Array, weights: Array) -> Any:
    from scipy.sparse import csc_array

    n, place = grid.shape[axis], (x - grid.axes[axis][0]) / grid.spacing[axis]
    cells = np.rint(place).astype(int)[:, None] + np.arange(-REACH, REACH + 1)
    shares = np.exp(-0.5 * ((cells - place[:, None]) / WIDTH) ** 2)
    shares *= (weights / shares.sum(axis=1))[:, None]
    folded = cells % n if grid.periods[axis] else np.minimum(cells % (2 * n), (-1 - cells) % (2 * n))
    return csc_array((shares.ravel(), folded.ravel(), np.arange(len(x) + 1) * cells.shape[1]), (n, len(x)))


@cache
def _gauss(count: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
