"""Means of formulas that jump or kink, at points of a line or along curves in the plane, under a smooth law."""

from collections.abc import Sequence

import numpy as np

from fpsolve.accuracy.quantity import Reading
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run, log_density_at
from fpsolve.formula.functions import Function
from fpsolve.quantities.observables import Means
from fpsolve.space.edges import Cuts, Edges, Rule, switches
from fpsolve.space.grid import Grid, lengths
from fpsolve.space.interpolation import ceiling
from fpsolve.space.poles import Pole
from fpsolve.space.survey import Survey

ROWS_AT_ONCE = 8  # that are interpolated together
FEW_WAVES = 16  # across the box: the rule on the coarsest cells follows so many of f
QUADRATURE = 1e-12  # of the spread of f: what the places of the curves leave open


class EdgedMeans(Means):
    """∫f dm for one such f, by a rule that follows its curves, on the interpolant of log m.

    The cells then have to resolve m alone, and no blur lowers their order.
    """

    def __init__(self, rows: Indices, edges: Edges | Cuts, regularity: Regularity) -> None:
        super().__init__(rows, 0 * rows, [edges.f], edges.box, regularity)
        self.rough, self.spacing = False, np.inf
        self._edges = {edges.box.tobytes(): edges}
        self._rules: dict[tuple[bytes, tuple[int, ...]], Rule | None] = {}

    def read(self, run: Run, entries: Indices) -> Reading:
        run, rows = run.window(self.rows[entries])
        if (rule := self._rule(run.grid)) is None:
            return Reading(np.full(len(rows), np.nan), np.ones(len(rows)))
        blocks = np.split(rows, range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
        sums = np.vstack([np.exp(_log_density(run, block, rule.axes)) @ rule.weights.T for block in blocks]).T
        means, sizes, squares = sums[1:] * (run.masses[rows].sum(axis=1) / sums[0])
        return Reading(means, np.minimum(sizes, np.maximum(squares - means**2, QUADRATURE * abs(squares)) ** 0.5))

    def floor(self, run: Run, reading: Reading) -> Array:
        return super().floor(run, reading) + QUADRATURE * reading.scale

    def is_washed_out(self, coarser: Run, finest: Run, entries: Indices) -> Mask | bool:
        return False

    def smoothed(self, errors: Array) -> Array:
        return 2 * errors  # those of the interpolant and of the rule change sign from grid to grid

    def _rule(self, grid: Grid) -> Rule | None:
        if (key := (box := grid.box.tobytes(), grid.shape)) not in self._rules:
            if box not in self._edges:
                self._edges[box] = next(iter(self._edges.values())).on(grid.box)
            self._rules[key] = self._edges[box].rule(grid.shape) if self._edges[box].tame else None
        return self._rules[key]


def edges_of(f: Function, seen: Survey, box: Array, regularity: Regularity, high_order: bool) -> Edges | Cuts | None:
    """Return the edges of f, if they are all that is not smooth in f or in the law, and if a blur would do worse.

    In the plane it would if some follow no axis, and on a line if the law was solved at a high order.
    """
    if len(box) > 2 or not seen.rough or regularity.rough or regularity.walls or (tree := f.node(len(box))) is None:
        return None
    if any(isinstance(feature, Pole) and min(feature.powers) <= 0 for own in seen.features for feature in own):
        return None
    if len(box) == 1:
        return Cuts(f, box, seen.features[0]) if high_order and seen.spacing[0] > lengths(box)[0] / FEW_WAVES else None
    if not any(len(u.symbols) == 2 for u in switches(tree)):
        return None
    return edges if (edges := Edges(f, box)).tame else None


def _log_density(run: Run, rows: Indices, axes: Sequence[Array]) -> Array:
    """Return log m on a tensor product. Next to a steep front in the far tails the interpolant can overshoot wildly."""
    if run.exact:
        return run.exact(axes)[rows]
    grid = run.grid
    cells = [
        ((x - lo) // h).astype(int).clip(0, n - 1)
        for x, (lo, _), h, n in zip(axes, grid.box, grid.spacing, grid.shape, strict=True)
    ]
    logs = run.phi[rows] + (run.reference.log_mass - np.log(grid.cell_volume))
    highest = ceiling(grid, logs, (1,) * len(axes))[:, np.ravel_multi_index(np.ix_(*cells), grid.shape).ravel()]
    return np.minimum(log_density_at(run.reference, run.phi[rows], axes), highest)
