"""An equilibrium whose potential has a well, a ridge or a layer at a wall that is too narrow for any grid.

At rest m = G e^(−w), with the Gibbs weight G = e^(−V/D) and the mean field w. If w is smooth, the cells need only the
mass of G near each, which quadrature finds. A flow would also need the rates across the feature.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.regularity import Regularity
from fpsolve.model.problem import Problem
from fpsolve.space.blur import quadrature, spread
from fpsolve.space.grid import Domain, Grid, lengths, open_mesh
from fpsolve.space.lines import Feature
from fpsolve.space.survey import Survey

MOST_CELLS = {1: 10_000, 2: 100_000, 3: 200_000}  # to resolve the features; the grids that follow need six times more
USUAL_CELLS = 50  # on an axis that has no feature
LOOKS = 33  # points on each axis, among which the potential's least value on a wall is sought
LAYER_DEPTH = 50.0  # above the least of all, up to which a wall holds mass
LAYER_PANELS = (4, 12, 40)  # widths of a layer, each of which the quadrature cuts evenly
INSIDE = 1e-7  # of the box: the step by which the slope at a wall is read
DEEP = 600.0  # below the peak, where G is about to underflow


class AveragedRegularity(Regularity):
    """A regularity whose cells hold −log of the blurred Gibbs weight, in place of V/D."""

    def __init__(self, problem: Problem, domain: Domain, box: Array) -> None:
        super().__init__(problem, domain, box)
        self.spacing = np.min([seen.spacing for seen in self.seen.values()], axis=0)
        layers = wall_layers(self)
        self._features = [
            (*own, *(layer._replace(radius=depth * layer.radius) for layer in more for depth in LAYER_PANELS))
            for own, more in zip(self.potential_features(), layers, strict=True)
        ]
        self.rough = True
        self.least_spacing = lengths(box) / USUAL_CELLS * np.array([bool(own) for own in layers])

    @property
    def corners(self) -> list[list[float]]:
        """None, since means are taken under the Gibbs weight itself."""
        return [[] for _ in self.box]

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

    def bulk(self, grid: Grid, masses: Array) -> tuple[Array, Array]:
        plain, means, variances = Survey.plain(grid.dimension), [], []
        for k in range(grid.dimension):
            means.append(masses @ self.mean_table(partial(_power, k, 0.0, 1), grid, plain))
            variances.append(masses @ self.mean_table(partial(_power, k, means[k][0], 2), grid, plain))
        return np.transpose(means), np.sqrt(np.transpose(variances))

    def _blurred(self, grid: Grid, f: Callable[..., Array] | None, seen: Survey) -> tuple[Array, Array, float]:
        """Return e^c G and e^c fG, blurred onto the cells, and the least height c of V/D."""
        rule = quadrature(grid, [(*a, *b) for a, b in zip(self._features, seen.features, strict=True)])
        points = open_mesh(rule.nodes)
        heights = self.potential(points)
        floor = float(heights.min())
        gibbs = np.exp(floor - heights) / grid.cell_volume
        weights = spread(grid, rule, gibbs)
        return weights, weights if f is None else spread(grid, rule, gibbs * f(*points)), floor


def _power(axis: int, centre: float, power: int, *x: Array) -> Array:
    return (x[axis] - centre) ** power


@np.errstate(all="ignore")
def wall_layers(regularity: Regularity) -> list[list[Feature]]:
    """Return for each axis the walls that the potential presses mass against. The radius of a layer is D/|∂V|."""
    box, domain = regularity.box, regularity.domain
    layers: list[list[Feature]] = [[] for _ in box]
    if not domain.has_walls:
        return layers
    axes = [np.linspace(lo, hi, LOOKS) for lo, hi in box]
    least = np.fmin.reduce(regularity.potential(open_mesh(axes)), axis=None)
    for k, ends in enumerate(domain.boundaries):
        for wall, end, inward in zip(box[k].tolist(), ends, (1, -1), strict=True):
            step = INSIDE * lengths(box)[k]
            across = wall + inward * step * np.arange(3.0)
            heights = np.moveaxis(regularity.potential(open_mesh([*axes[:k], across, *axes[k + 1 :]])), k, 0)
            first, second, third = heights.reshape(3, -1)[:, heights[0].argmin()]
            # A pole or a root rises less over the second step than over the first.
            if end.is_wall and first <= least + LAYER_DEPTH and 0 < second - first < 1.1 * (third - second):
                layers[k].append(Feature(wall, float(max(step / (second - first), 4 * np.spacing(abs(wall))))))
    return layers


def at_rest(regularity: Regularity) -> Regularity:
    """Return the regularity on which to find an equilibrium: averaged, if that spares it cells that it cannot have."""
    widths = np.array([min((layer.radius for layer in own), default=np.inf) for own in wall_layers(regularity)])
    spacing = np.minimum(regularity.spacing if regularity.rough else np.inf, widths)
    cells = np.maximum(lengths(regularity.box) / spacing, USUAL_CELLS)
    if cells.prod() <= MOST_CELLS[len(cells)]:
        return regularity
    form = regularity.form
    if form.others:
        return regularity
    fields = [W for _, W in form.kernels] + form.features
    averaged = AveragedRegularity(regularity.problem, regularity.domain, regularity.box)
    return regularity if any(averaged.seen[f].rough for f in fields) else averaged
