"""An equilibrium whose potential has a well or a ridge that is too narrow for any grid.

At rest m = G e^(−w), with the Gibbs weight G = e^(−V/D) and the mean field w. If w is smooth, the cells need only the
mass of G near each, which quadrature finds. A flow would also need the rates across the feature.
"""

import math
from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.regularity import Regularity
from fpsolve.model.problem import Problem
from fpsolve.space.blur import quadrature, spread
from fpsolve.space.grid import Domain, Grid, lengths, open_mesh
from fpsolve.space.survey import Survey

MOST_CELLS = {1: 10_000, 2: 100_000, 3: 200_000}  # to resolve the features; the grids that follow need six times more
USUAL_CELLS = 50  # on an axis that has no feature
DEEP = 600.0  # below the peak, where G is about to underflow


class AveragedRegularity(Regularity):
    """A regularity whose cells hold −log of the blurred Gibbs weight, in place of V/D."""

    def __init__(self, problem: Problem, domain: Domain, box: Array) -> None:
        super().__init__(problem, domain, box)
        self.spacing = np.min([seen.spacing for seen in self.seen.values()], axis=0)
        self._features = self.potential_features()

    def resolving(self) -> Regularity:
        return Regularity(self.problem, self.domain, self.box)

    def potential_table(self, grid: Grid) -> Array:
        weights, _, floor = self._blurred(grid, None, Survey.plain(grid.dimension))
        far = np.maximum(self.potential(grid.points).ravel(), floor + DEEP)
        return np.where(weights > math.exp(-DEEP), floor - np.log(weights + 1e-320), far)

    def mean_table(self, f: Callable[..., Array], grid: Grid, seen: Survey) -> Array:
        """Return the mean of f under the part of G that each cell holds."""
        weights, weighted, _ = self._blurred(grid, f, seen)
        return weighted / (weights + 1e-320)

    def _blurred(self, grid: Grid, f: Callable[..., Array] | None, seen: Survey) -> tuple[Array, Array, float]:
        """Return e^c G and e^c fG, blurred onto the cells, and the least height c of V/D."""
        rule = quadrature(grid, [(*a, *b) for a, b in zip(self._features, seen.features, strict=True)])
        points = open_mesh(rule.nodes)
        heights = self.potential(points)
        floor = float(heights.min())
        gibbs = np.exp(floor - heights) / grid.cell_volume
        weights = spread(grid, rule, gibbs)
        return weights, weights if f is None else spread(grid, rule, gibbs * f(*points)), floor


def at_rest(regularity: Regularity) -> Regularity:
    """Return the regularity on which to find an equilibrium: averaged, if that spares it cells that it cannot have."""
    if not regularity.rough:
        return regularity
    cells = np.maximum(lengths(regularity.box) / regularity.spacing, USUAL_CELLS)
    if cells.prod() <= MOST_CELLS[len(cells)]:
        return regularity
    form = regularity.form
    if form.others:
        return regularity
    fields = [W for _, W in form.kernels] + form.features
    averaged = AveragedRegularity(regularity.problem, regularity.domain, regularity.box)
    return regularity if any(averaged.seen[f].rough for f in fields) else averaged
