"""What mass far from the bulk makes of a quotient, for the measure exp(−b).

On the floor of a valley at distance r, a bump has the Poincaré quotient b′²/4 = (d/dr b/2)², and the log-Sobolev
quotient b′²/4b = (d/dr √b)², with b counted from the peak. Both are squared slopes of a `height`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.mobility import on_axes
from fpsolve.space.grid import Domain, Measure
from fpsolve.tails.far_field import scaled_potential
from fpsolve.tails.tails import Tails
from fpsolve.terms.energy import form_of

Height = Callable[[Array], Array]

SECTORS, SAMPLES = 14, 9  # of a circle, and the points in each; with these no sector ends on an axis or a diagonal
TURN = 0.1  # radians, to the first sector
NEAR_ZOOMS, FAR_ZOOMS = 8, 26  # each narrows a sector fourfold; the second number reaches round-off
STRIDE, WINDOWS = 3, 4  # octaves in a window over which a slope is taken, and the windows that show its trend
LINE_OCTAVE = 80  # to which a formula on a line is read, where no valley loses digits; lower powers have faded by then
LOCAL = 48  # radii in the last octave, at which the slope of b may differ from that over a window
STEADY = 1e-10  # a relative change of a slope that is round-off
SETTLING, POWER_LAW = 0.6, 0.99  # of a change of log slope to the one before: it dies out, or it does not
TREND = 1e-3  # the least change of log slope in a window that is a power law
NEAREST, OCTAVES = -5, 10  # the radii that are searched for dips, in octaves from the size of the box
PER_OCTAVE = {1: 256, 2: 12}


class Limit(NamedTuple):
    """Bounds on the least quotient of mass that escapes to infinity."""

    low: float
    high: float


class Floors(NamedTuple):
    """Points on the floors of valleys, as columns, their distance, the slope of b, and the quotient of a bump."""

    points: Array
    radii: Array
    slopes: Array
    quotients: Array


class FarMeasure:
    """The Gibbs map of a measure m, seen from the `origin`, where b is about least."""

    def __init__(self, tails: Tails, m: Measure, origin: Array, height: Height) -> None:
        self.problem, self.m, self.origin, self.height = tails.problem, m, origin, height
        self.domain: Domain = tails.domain
        self.size, self.last = float(tails.rays.sizes.max()), tails.rays.last
        if tails.rays.on_a_line and tails.formulas and form_of(self.problem.energy.terms()).is_linear:
            self.last = max(self.last, LINE_OCTAVE)
        self.potential = partial(scaled_potential, self.problem, m)

    @np.errstate(all="ignore")
    def limit(self) -> Limit:
        """Return the limit at infinity. The mean slope bounds it from above, and the least slope from below."""
        depths = self._lowest(radii := self.windows())[1]
        if depths[-1] == np.inf:
            return Limit(np.inf, np.inf)
        slopes = np.diff(self.height(depths)) / self.spans(radii)
        if not (slopes > 0).all():
            return Limit(0.0, np.inf)
        changes = np.diff(np.log(slopes**2))
        before, last = abs(changes[:-1]).max(), abs(changes[-1])
        if last > TREND and (changes[1:] / changes[:-1] > POWER_LAW).all() and changes[-1] < 0:
            return Limit(0.0, 0.0)
        mean, least = slopes[-1] ** 2, self._least_local(radii[-1])
        if last < STEADY or last < SETTLING * abs(changes[-2]) < SETTLING**2 * before or before < STEADY**0.5:
            doubt = STEADY + 2 * max(last, abs(changes[-2]) / 2**STRIDE)
            return Limit(min(mean, least) * np.exp(-doubt), mean * np.exp(doubt))
        return Limit(min(mean, least), np.inf) if (changes > 0).all() else Limit(0.0, np.inf)

    def windows(self) -> Array:
        """Return the radii between which slopes are taken."""
        return self.size * 2.0 ** (self.last - STRIDE * np.arange(WINDOWS, -1, -1))

    def spans(self, radii: Array) -> Array:
        """Return the distances between some radii, in the metric of the Dirichlet form."""
        return np.diff(radii)

    def conductances(self, radii: Array) -> Array:
        """Return the weight of the Dirichlet form at some radii."""
        return np.ones(np.shape(radii))

    def least_mobility(self, points: Array) -> Array:
        """Return the least weight of the Dirichlet form, in any direction, at some points."""
        return np.asarray(on_axes(self.problem, *points).min(axis=0))

    @np.errstate(all="ignore")
    def floors(self) -> Floors:
        """Return the floors of all valleys, from within the bulk to far beyond any grid."""
        count = PER_OCTAVE[self.domain.dimension]
        radii = self.size * 2.0 ** (np.arange(NEAREST * count, OCTAVES * count) / count)
        points, depths = self._valleys(radii, NEAR_ZOOMS)
        slopes, quotients = np.diff(depths) / np.diff(radii), (np.diff(self.height(depths)) / np.diff(radii)) ** 2
        slopes[np.isinf(slopes)] = np.nan
        turns = np.diff(np.sign(slopes), prepend=1.0) ** 2 == 4  # a well or a barrier lies between two radii
        slopes, quotients = np.where(turns, 0 * slopes, abs(slopes)), np.where(turns, 0.0, quotients)
        seen, quotients = np.isfinite(slopes), quotients * self.least_mobility(points[:, :, 1:])
        radii = np.broadcast_to(radii[1:], seen.shape)
        return Floors(points[:, :, 1:][:, seen], radii[seen], slopes[seen], quotients[seen])

    def depths(self, points: Array) -> Array:
        """Return b at some points, counted from the origin."""
        return np.asarray(self._heights(points) - self.potential(*self.origin[:, None])[0])

    def _lowest(self, radii: Array) -> tuple[Array, Array]:
        """Return the lowest point at each distance, and b there. The outline of m is enough only to find it."""
        points, depths = self._valleys(radii, FAR_ZOOMS)
        points = points[:, depths.argmin(axis=0), np.arange(len(radii))]
        b = self.problem.energy.potential(self.m, *np.column_stack([self.origin, points])) / self.problem.diffusion
        return points, np.where(np.isnan(b), np.inf, b)[1:] - b[0]

    def _least_local(self, radius: float) -> float:
        """Return the least quotient in the octave up to a radius, from the gradient of b."""
        points, depths = self._lowest(radii := radius * 2.0 ** -np.linspace(0, 1, LOCAL))
        gradient = np.zeros(points.shape)
        for weight, term in self.problem.energy.terms():
            gradient += weight * np.array(np.broadcast_arrays(*term.gradient(self.m, *points)))
        slopes = (gradient * self._outwards(points)).sum(axis=0) / self.problem.diffusion
        heights = self.height(depths)
        gains = np.log2(self.height(2 * depths) / heights) * heights / depths  # the derivative of a power
        return float(np.fmin.reduce(np.maximum(slopes * gains, 0.0) ** 2 * self.conductances(radii), initial=np.inf))

    def _outwards(self, points: Array) -> Array:
        """Return the change of each point with its radius."""
        steps = (points - self.origin[:, None]) * self.domain.is_unbounded[:, None]
        return np.asarray(steps / np.linalg.norm(steps, axis=0))

    def _valleys(self, radii: Array, zooms: int) -> tuple[Array, Array]:
        """Return the local minima of b at each distance from the origin, and b there, in shape (sectors, radii).

        A sector that holds none has an infinite b.
        """
        floor = float(self.potential(*self.origin[:, None])[0])
        if self.domain.dimension == 1:
            points = self.origin[0] + np.outer([-1.0, 1.0], radii)[None]
            return self._within(points), self._heights(points) - floor
        width = 2 * np.pi / SECTORS
        middles = TURN + width * np.arange(SECTORS)[:, None] + 0 * radii
        angles, offsets = middles, np.linspace(-0.5, 0.5, SAMPLES)[:, None, None]
        for zoom in range(zooms):
            trials = angles + offsets * width * (2 / (SAMPLES - 1)) ** zoom
            heights = self._heights(self._points(radii, trials))
            angles = np.take_along_axis(trials, heights.argmin(axis=0)[None], axis=0)[0]
        depths = heights.min(axis=0) - floor
        inside = (abs(angles - middles) <= width / 2) | (depths == depths.min(axis=0))
        return self._within(self._points(radii, angles)), np.where(inside, depths, np.inf)

    def _points(self, radii: Array, angles: Array) -> Array:
        """Return the points at some distances: on circles, or on the two cuts across a strip."""
        if len(self.domain.free) == 2:
            return np.array([self.origin[0] + radii * np.cos(angles), self.origin[1] + radii * np.sin(angles)])
        free = self.domain.free[0]
        (lo, hi), share = self.domain.box[1 - free], angles / np.pi % 2
        along = self.origin[free] + radii * np.where(share < 1, 1.0, -1.0)
        across = lo + (hi - lo) * np.minimum(share, 2 - share)
        return np.array([along, across] if free == 0 else [across, along])

    def _heights(self, points: Array) -> Array:
        """Return b, which is infinite beyond the wall of a half-line, and where a callable overflows."""
        within = self._within(points)
        b = self.potential(*within)
        return np.where(np.isnan(b) | (within != points).any(axis=0), np.inf, b)

    def _within(self, points: Array) -> Array:
        return np.array(self.domain.folded(list(points)))
