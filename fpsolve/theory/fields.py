"""A function on a box, which may be infinite: its range, its slope, its curvature and its convex parts."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.functions import Function
from fpsolve.theory.extremes import FAR, HUGE, MARGIN, ROUND_OFF, cloud_maximum, line_maximum, quotient, quotients

RADII = np.geomspace(1e-4, FAR, 13 * 24 + 1)
CURVATURES = 2.0 ** np.arange(-8, 10, 0.25)  # tried for the convex part, in units of 1/length²
SHARES = 2.0 ** -np.arange(0.5, 16, 0.5)  # of a negative least curvature, which are tried too
MAX_MARKS = 12
Range = tuple[float, float]


@dataclass(frozen=True)
class Field:
    """f on a box. It is sampled densely within a few `length` of `centre`, and geometrically beyond.

    `sources` are the functions that f is made of. The numbers in their formulas are looked at closely.
    """

    f: Callable[..., Array]
    box: Array
    centre: Array
    length: Array
    sources: tuple[Function, ...] = ()

    def at(self, x: Array) -> Array:
        """Return f at points whose coordinates are on the last axis."""
        return self.f(*np.moveaxis(x, -1, 0))

    def along(self, axis: int) -> "Field":
        """Return f on the line through the centre."""

        def line(t: Array) -> Array:
            return self.f(*(t if k == axis else np.array(c) for k, c in enumerate(self.centre)))

        return Field(line, self.box[[axis]], self.centre[[axis]], self.length[[axis]], self.sources)

    @cached_property
    def _marks(self) -> list[float]:
        named = dict.fromkeys(abs(c) for source in self.sources for c in source.numbers or () if c)
        return [0.0, *(sign * c for c in list(named)[:MAX_MARKS] for sign in (1, -1))]

    @cached_property
    def _marked_points(self) -> Array:
        """Points whose coordinates are all zero or, up to sign, named by the formulas."""
        return np.array(list(itertools.islice(itertools.product(self._marks, repeat=len(self.box)), 1000)))

    @cached_property
    def points(self) -> Array:
        """The samples, as rows. On a line they ascend."""
        d, (lo, hi) = len(self.box), self.box.T
        if d == 1:
            both = np.concatenate([-RADII, [0.0], RADII]) * self.length
            near = both[abs(both) < self.length][::6]
            ends = self.box[np.isfinite(self.box)]
            core = self.centre + self.length * np.linspace(-8, 8, 1025)
            marks = np.add.outer([*self._marks, *ends], np.append(near, 0.0)).ravel()
            x = np.unique(np.clip(np.concatenate([core, self.centre + both, both[::3], marks]), lo, hi))
            return np.asarray(x[np.append(True, np.diff(x) > 1e-6 * self.length + 1e-13 * abs(x[1:])), None])
        cloud = _cloud(d) * self.length
        return np.asarray(np.clip(np.vstack([self.centre + cloud, cloud[::4], self._marked_points]), lo, hi))

    @cached_property
    def values(self) -> Array:
        return self.at(self.points)

    @cached_property
    def _distance(self) -> Array:
        return np.asarray(abs((self.points - self.centre) / self.length).max(axis=1))

    def _is_sum(self, *parts: Array) -> bool:
        """Return whether the parts add up to f at the samples, wherever none overflows."""
        size = abs(self.values) + sum(abs(part) for part in parts)
        close = abs(self.values - sum(parts)) <= 1e-12 * size + 1e-14 * np.median(size[self._distance < 2])
        return bool((close | (size > HUGE)).all())

    @cached_property
    def hessian(self) -> Array | None:
        """The constant Hessian of a polynomial of degree two at most, or else None."""
        if any(source.numbers is not None and source.degree is None for source in self.sources):
            return None
        # So far out, the lower terms vanish in round-off.
        axes = 2.0**100 * np.eye(len(self.box))
        hessian = (self.at(axes[:, None] + axes) + self.at(-axes[:, None] - axes)) / 2.0**200
        hessian = (hessian - (self.at(axes[:, None] - axes) + self.at(axes - axes[:, None])) / 2.0**200) / 4
        if not (abs(hessian) < HUGE).all():
            return None
        hessian[abs(hessian) * np.outer(self.length, self.length) < 1e-40] = 0.0
        half = (self.points - self.centre) / 2
        bend = np.einsum("ni,ij,nj->n", half, hessian, half)
        rounding = 1e-3 * abs(self.points) @ abs(hessian) * abs(half)  # cancels, but widens the tolerance
        parts = 2 * self.at(self.centre + half), -self.at(self.centre[None]) + 0 * bend, bend
        return hessian if self._is_sum(*parts, rounding.sum(axis=1), -rounding.sum(axis=1)) else None

    @cached_property
    def separable(self) -> bool:
        """Whether f is a sum of functions of one coordinate each."""
        d = len(self.box)
        slices = (self.along(k).f(self.points[:, k]) for k in range(d))
        return d == 1 or self._is_sum(*slices, (1 - d) * self.at(self.centre[None]) + np.zeros(len(self.points)))

    @cached_property
    def profile(self) -> "Field | None":
        """The function v on a line with f(x) = v(|x − c|), if there is one; in one dimension, f itself.

        The Hessian of f has the eigenvalues v″ and v′/r, and the second is an average of the first.
        """
        d = len(self.box)
        if d == 1:
            return self
        centres = self._marked_points
        trial = np.diag(np.full(d, 0.7 * self.length.min()))
        around = self.at(centres[:, None] + np.vstack([trial, -trial]))
        for centre in centres[np.ptp(around, axis=1) <= 1e-10 * abs(around).max(axis=1)][:4]:
            line = replace(self, centre=centre).along(0).f
            if self._is_sum(line(centre[0] + np.linalg.norm(self.points - centre, axis=1))):
                reach = np.linalg.norm(abs(self.box - centre[:, None]).max(axis=1))
                box = centre[0] + np.array([[-reach, reach]])
                return Field(line, box, centre[:1], self.length.max(keepdims=True), self.sources)
        return None

    def _maximum(self, sign: int, order: int) -> float:
        if self.profile is self:
            x = self.points[:, 0]
            return line_maximum(lambda t: sign * self.f(t), x, sign * self.values, self._distance, order)
        if self.profile:
            return self.profile._maximum(sign, order)
        # Scattered steps can miss a kink, so a formula that may have one gets no bound on its curvature.
        kinked = order == 2 and any(source.numbers is not None and not source.smooth for source in self.sources)
        if kinked or np.isnan(self.values).any():
            return math.inf
        random = np.random.default_rng(0)
        size = np.maximum(self._distance, 0.1) * 10 ** random.uniform(-2.5, -0.5, len(self.points))
        steps = random.normal(size=self.points.shape) * size[:, None] * self.length
        score = quotient(lambda x: sign * self.at(x), order)
        return cloud_maximum(score, self.points, steps, self._distance, self.box, order)

    @cached_property
    def range(self) -> Range:
        return -self._maximum(-1, 0), self._maximum(1, 0)

    @property
    def oscillation(self) -> float:
        return self.range[1] - self.range[0]

    @cached_property
    def gradient(self) -> Array | None:
        """The constant gradient of an affine function, or else None."""
        if self.hessian is None or self.hessian.any():
            return None
        axes = 2.0**100 * np.eye(len(self.box))
        return (self.at(axes) - self.at(-axes)) / 2.0**101

    @cached_property
    def slope(self) -> float:
        """A bound on |∇f|."""
        if self.gradient is not None:
            return float(np.linalg.norm(self.gradient))
        return max(self._maximum(1, 1), self._maximum(-1, 1))

    @cached_property
    def curvature(self) -> Range:
        """Bounds on the eigenvalues of ∇²f."""
        if self.hessian is None:
            return -self._maximum(-1, 2), self._maximum(1, 2)
        eigenvalues = np.linalg.eigvalsh(self.hessian)
        doubt = ROUND_OFF * abs(eigenvalues).max()
        return float(eigenvalues[0] - doubt), float(eigenvalues[-1] + doubt)

    def _has_pole(self) -> bool:
        """Return whether f is unbounded near the bulk, on a line. Samples would cut a pole to a finite height."""
        near = np.clip(self.centre[:, None] + 16 * self.length[:, None] * (-1, 1), *self.box[0])
        return not replace(self, box=near).oscillation < math.inf

    @cached_property
    def splits(self) -> Array:
        """Rows (κ, b) such that f is a function with ∇² ≥ κ plus one of oscillation b.

        On a line the least b is the largest gap between f − κx²/2 and its convex envelope.
        """
        lowest, line = self.curvature[0], self.profile
        found = [(lowest, 0.0)]
        if self.hessian is None or np.isfinite(self.box).all():
            found.append((0.0, self.oscillation))
            if line and (line.values > -HUGE).all() and (lowest > -math.inf or not line._has_pole()):
                ladder = CURVATURES / line.length[0] ** 2
                tried = [0.0, *(max(lowest, 0.0) + ladder), *(lowest * SHARES if lowest < 0 else ())]
                kept = line.values < HUGE
                found += _envelope_gaps(line.points[kept, 0], line.values[kept], line.centre[0], sorted(tried))
        table = np.array(found)
        return np.asarray(table[np.isfinite(table).all(axis=1)])


def total(like: Field, parts: Sequence[tuple[float, Callable[..., Array]]], sources: Sequence[Function]) -> Field:
    """Return Σ cᵢfᵢ on the samples of another field."""
    return replace(like, f=partial(_weighted_sum, parts), sources=tuple(sources))


def _weighted_sum(parts: Sequence[tuple[float, Callable[..., Array]]], *x: Array) -> Array:
    return sum((c * f(*x) for c, f in parts), np.zeros(np.broadcast(*x).shape))


def _envelope_gaps(x: Array, values: Array, centre: float, curvatures: Sequence[float]) -> list[tuple[float, float]]:
    """Return (κ, gap) for ascending κ. The slopes of the envelope are the isotonic regression of the slopes."""
    from scipy.optimize import isotonic_regression

    # Far out, crowded samples differ by round-off alone, which would pass for a dent.
    bends, noise = quotients(x, values, 2)
    crowded = np.minimum(np.diff(x)[1:], np.diff(x)[:-1]) < 1e-4 * abs(x[1:-1] - centre)
    kept = np.concatenate([[True], ~crowded | (abs(bends) > 4 * noise), [True]])
    x, values = x[kept], values[kept]
    widths, middles = np.diff(x), (x[1:] + x[:-1]) / 2 - centre
    slopes, found = np.diff(values) / widths, []
    for kappa in filter(math.isfinite, curvatures):
        tilted = slopes - kappa * middles
        excess = tilted - isotonic_regression(tilted, weights=widths).x
        gap = np.cumsum(np.where(abs(excess) > ROUND_OFF * abs(tilted), excess * widths, 0.0))
        between = abs(np.diff(gap, 2)).max() / 4  # what a peak can rise between samples
        found.append((kappa, float(np.ptp(np.append(gap, 0.0)) * (1 + MARGIN) + between + MARGIN)))
        if not found[-1][1] < 700:
            break
    return found


@cache
def _cloud(dimension: int) -> Array:
    """Return points around the origin: many near it, and some at every distance, on the axes as well."""
    random, axes = np.random.default_rng(0), np.eye(dimension)
    units = random.normal(size=(len(RADII), 4, dimension))
    rays = units / np.linalg.norm(units, axis=-1, keepdims=True) * RADII[:, None, None]
    straight = np.vstack([axes, -axes]) * RADII[::4, None, None]
    near = random.normal(size=(2000, dimension)) * random.uniform(0.5, 3, (2000, 1))
    return np.vstack([near, rays.reshape(-1, dimension), straight.reshape(-1, dimension)])
