"""A law that a solve has found: log m on a grid, with its error, and what is known of its tails."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.model.laws import BEYOND_THE_SEAM, Law
from fpsolve.runtime.caching import cached_property
from fpsolve.space.extent import Extent
from fpsolve.space.grid import Domain, Grid, Points, Side
from fpsolve.space.interpolation import interpolate_at

Terms = tuple[tuple[float, Function], ...]  # a weighted sum of functions

UNBOUNDED = 1e300  # in place of an infinite factor, which a problem file cannot state
SLOWEST_POWER = 0.8  # of |x|: tails that are not heavy fall at least about so fast
BEYOND_SHARE = 0.5  # of the fall of log m beyond the grid: its error there, unless the law is a Gibbs state
SAME_PERIOD = 1e-12  # relative


@dataclass(frozen=True, eq=False, repr=False)
class Gridded(Law):
    """The law with log m = `values` − `potential`, where `values` is given at the cell centres, within `errors`.

    It ends with the grid on the axes that are not `free`, and at the `walls` of half-lines. Elsewhere −log m / `far`
    has its limits between the two `factors`.

    With a `tilt`, log m is moved by its error times one of the patterns of `_pattern`.
    """

    grid: Grid
    values: Array
    errors: Array
    free: tuple[int, ...]
    potential: Terms
    far: Terms
    factors: tuple[float, float]
    walls: tuple[Side, ...] = ()
    tilt: int | None = None
    dimension: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "dimension", self.grid.dimension)
        if not self.values.shape == self.errors.shape == (self.grid.size,):
            raise InputError(f"a law on {self.grid} needs one value and one error for each cell")

    @property
    def is_gibbs(self) -> bool:
        """Whether the potential alone gives the tails."""
        return self.factors == (1.0, 1.0)

    @property
    def rivals(self) -> tuple[Self, ...]:
        return tuple(replace(self, tilt=k) for k in range(self.dimension + 1))

    @property
    def bounds(self) -> tuple[Law, ...]:
        return () if self.is_gibbs or not self.free else tuple(_Bound(self, factor) for factor in self.factors)

    @cached_property
    def support(self) -> Array:
        """The box of the grid, with infinite ends where the law goes on."""
        box = self.grid.box.copy()
        box[list(self.free)] = -np.inf, np.inf
        for side in self.walls:
            box[side] = self.grid.box[side]
        return box

    def hint(self) -> Array:
        return self.grid.box.copy()

    def extent(self, domain: Domain, depth: float) -> Extent:
        points = self.grid.points
        for k in np.flatnonzero(domain.periods).tolist():
            beyond = (self.masses * ((points[k] < domain.box[k, 0]) | (points[k] > domain.box[k, 1]))).sum()
            if beyond > BEYOND_THE_SEAM and not self.wraps(domain, k):
                raise InputError(f"{self!r} reaches beyond the period of axis {k + 1}; solve for it on that circle")
        return super().extent(domain, depth)

    def wraps(self, domain: Domain, axis: int) -> bool:
        """Return whether the law has the same period as the domain on an axis."""
        return abs(domain.periods[axis] - self.grid.periods[axis]) < SAME_PERIOD * self.grid.periods[axis]

    @np.errstate(all="ignore")
    def log_density(self, domain: Domain, *x: Array) -> Array:
        points = self._in_period(domain, x)
        nearest = tuple(np.clip(s, lo, hi) for s, (lo, hi) in zip(points, self.grid.box, strict=True))
        logs = at_edge = self._on_grid(nearest)
        errors = 0.0 if self.tilt is None else self._error_at(nearest)
        if any((points[k] != nearest[k]).any() for k in self.free):
            logs = self._continued(points, nearest)
            errors = errors + (0.0 if self.is_gibbs else BEYOND_SHARE * np.nan_to_num(abs(logs - at_edge), posinf=0.0))
        if self.tilt is not None:
            logs = logs + errors * self._pattern(points)
        for s, (lo, hi) in zip(points, self.support.tolist(), strict=True):
            logs = np.where((lo <= s) & (s <= hi), logs, -np.inf)
        return np.asarray(logs)

    @cached_property
    def masses(self) -> Array:
        """The mass of each cell, in the shape of the grid."""
        logs = self._on_grid(self.grid.points)
        masses = np.exp(logs - logs.max())
        return np.asarray(masses / masses.sum())

    @cached_property
    def bulk(self) -> list[tuple[float, float]]:
        """The mean and the standard deviation on each axis."""
        means = [float((self.masses * x).sum()) for x in self.grid.points]
        squares = [
            float((self.masses * (x - mean) ** 2).sum()) for x, mean in zip(self.grid.points, means, strict=True)
        ]
        return [(mean, square**0.5) for mean, square in zip(means, squares, strict=True)]

    def squared_distance(self, x: Points) -> Array:
        """Return the squared distance from the mean along the free axes, in standard deviations."""
        offsets = [x[k] - self.bulk[k][0] for k in self.free]
        white = (sum(c * s for c, s in zip(row, offsets, strict=True)) for row in self._whitening)
        return sum((np.square(z) for z in white), np.zeros(np.broadcast(*x).shape))

    @cached_property
    def _whitening(self) -> Array:
        points = [np.broadcast_to(self.grid.points[k], self.grid.shape).ravel() for k in self.free]
        covariance = np.atleast_2d(np.cov(points, aweights=self.masses.ravel(), bias=True))
        return np.asarray(np.linalg.inv(np.linalg.cholesky(covariance)))

    def _in_period(self, domain: Domain, x: Points) -> Points:
        """Move the points by whole periods into the grid, where the domain has the same period."""
        points = [np.asarray(s, dtype=float) for s in x]
        for k, own in enumerate(self.grid.periods):
            if self.wraps(domain, k):
                points[k] = np.minimum(
                    self.grid.box[k, 0] + (points[k] - self.grid.box[k, 0]) % own, self.grid.box[k, 1]
                )
        return tuple(points)

    def _on_grid(self, x: Points) -> Array:
        return interpolate_at(self.grid, self.values, x) - total(self.potential, x)

    def _error_at(self, x: Points) -> Array:
        return np.exp(interpolate_at(self.grid, np.log(self.errors), x))

    def _continued(self, x: Points, nearest: Points) -> Array:
        """Return log m beyond the grid, where log m + a goes on as a straight line, for the far form a of −log m."""
        if self.is_gibbs:
            return interpolate_at(self.grid, self.values, nearest) - total(self.potential, x)

        def rest(points: Points) -> Array:
            return self._on_grid(points) + self._far_form(points)

        logs = at_edge = rest(nearest)
        for k in self.free:
            beyond, step = x[k] - nearest[k], self.grid.spacing[k]
            inner = (*nearest[:k], nearest[k] - step * np.sign(beyond), *nearest[k + 1 :])
            logs = logs + np.where(beyond == 0, 0.0, (at_edge - rest(inner)) * abs(beyond) / step)
        return np.where(np.isfinite(at_edge), logs, at_edge) - self._far_form(x)

    def _far_form(self, x: Points) -> Array:
        """Return what −log m is like far out.

        A Gaussian with the same covariance stands in if that is unknown, or is some quadratic form of several axes.
        """
        low, high = self.factors
        quadratic = len(self.free) > 1 and all(f.degree is not None and f.degree <= 2 for _, f in self.far)
        if low == 0 or high == UNBOUNDED or quadratic:
            return self.squared_distance(x) / 2
        return np.asarray(np.sqrt(low * high) * total(self.far, x))

    def _pattern(self, x: Points) -> Array:
        """Return a smooth function between −1 and 1 that moves the mean on one axis, or else the spread."""
        assert self.tilt is not None
        offsets = []
        for s, (mean, spread), period in zip(x, self.bulk, self.grid.periods, strict=True):
            scale = period / (2 * np.pi)
            offsets.append((scale * np.sin((s - mean) / scale) if period else s - mean) / spread)
        if self.tilt < self.dimension:
            return np.asarray(np.tanh(offsets[self.tilt]))
        return np.asarray(1 - 2 * np.exp(-sum(z**2 for z in offsets) / (2 * self.dimension)))

    def __repr__(self) -> str:
        return f"a solved law on {self.grid}"


class _Bound(Law):
    """A law that has the heaviest or the lightest tails that a gridded one can have. Only they mean anything."""

    def __init__(self, law: Gridded, factor: float) -> None:
        self.law, self.factor, self.dimension = law, factor, law.dimension

    def log_density(self, domain: Domain, *x: Array) -> Array:
        law = self.law
        if self.factor == 0:
            logs = -(law.squared_distance(x) ** (SLOWEST_POWER / 2))
        else:
            logs = -total(law.far, x) * (1.0 if self.factor == UNBOUNDED else self.factor)
        for k, (lo, hi) in enumerate(law.grid.box if self.factor == UNBOUNDED else law.support):
            if self.factor == UNBOUNDED or not domain.periods[k]:
                logs = np.where((lo <= x[k]) & (x[k] <= hi), logs, -np.inf)
        return np.asarray(logs)


def total(terms: Terms, x: Points) -> Array:
    """Return a weighted sum of functions at some points."""
    return sum((weight * f(*x) for weight, f in terms), np.zeros(np.broadcast(*x).shape))
