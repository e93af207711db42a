"""The quotients of mass far out, under the Dirichlet form E[∇f·A∇f]. Distances are those of the metric 1/A."""

from copy import copy

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.mobility import on_axes, varies
from fpsolve.optimal.far import FarMeasure, Limit
from fpsolve.space.grid import SIDES

NODES = 48  # of Gauss's rule for the length of a window, in log r
ANGLES = np.linspace(0, 2 * np.pi, 129)  # at which the extremes of A on a circle are sought
FADING = 0.5  # a mobility that falls by this factor over the windows may undo a potential that overflows


class MobileMeasure(FarMeasure):
    """On a line each end has its own limit. In the plane a constant A is a change of scale.

    The least and the largest of any other on each circle bound the limit from below and from above.
    """

    end: int | None = None  # the one end of a line that is looked at
    extreme: np.ufunc = np.minimum  # of A, on a circle
    stretch: Array | None = None  # √A, by which circles are drawn out

    @np.errstate(all="ignore")
    def limit(self) -> Limit:
        if self.domain.dimension == 1:
            lows, highs = zip(*(self._limit(end=end) for _, end in self.domain.free_ends), strict=True)
            return Limit(min(lows), min(highs))
        if not varies(self.problem) and len(self.domain.free) == 2:
            return self._limit(stretch=np.sqrt(on_axes(self.problem, *self.origin[:, None])[:, 0]))
        return Limit(self._limit(extreme=np.minimum).low, self._limit(extreme=np.maximum).high)

    def _limit(self, **view: object) -> Limit:
        seen = copy(self)
        vars(seen).update(view)
        radii = seen.windows()
        if seen._lowest(radii)[1][-1] == np.inf and not seen.conductances(radii[-1]) > FADING * seen.conductances(
            radii[0]
        ):
            return Limit(0.0, np.inf)
        return FarMeasure.limit(seen)

    def conductances(self, radii: Array) -> Array:
        if self.stretch is not None:
            return super().conductances(radii)
        if self.end is not None:
            return np.asarray(on_axes(self.problem, self.origin[0] + SIDES[self.end] * radii)[0])
        angles = ANGLES.reshape(-1, *[1] * np.ndim(radii)) + 0 * radii
        values = on_axes(self.problem, *self._within(self._points(radii, angles)))[list(self.domain.free)]
        return np.asarray(self.extreme.reduce(values, axis=(0, 1)))

    def spans(self, radii: Array) -> Array:
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        halves = np.diff(np.log(radii))[:, None] / 2
        r = radii[:-1, None] * np.exp(halves * (1 + nodes))
        return np.asarray((halves * r / np.sqrt(self.conductances(r))) @ weights)

    def _valleys(self, radii: Array, zooms: int) -> tuple[Array, Array]:
        points, depths = super()._valleys(radii, zooms)
        return (points, depths) if self.end is None else (points[:, [self.end]], depths[[self.end]])

    def _points(self, radii: Array, angles: Array) -> Array:
        points = super()._points(radii, angles)
        if self.stretch is None:
            return points
        return np.asarray((self.origin + self.stretch * (points.T - self.origin)).T)

    def _outwards(self, points: Array) -> Array:
        if self.stretch is None:
            return super()._outwards(points)
        steps = points - self.origin[:, None]
        return np.asarray(steps / np.linalg.norm(steps / self.stretch[:, None], axis=0))
