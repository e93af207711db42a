"""Rays that run to infinity along the free axes, and how functions grow on them."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import LAST_OCTAVE, Growth, growth, horizon
from fpsolve.formula.parsed import variables
from fpsolve.formula.ranges import log_evaluator
from fpsolve.kernels.powers import FIRST_OCTAVE, STEEPEST, UNDERFLOW
from fpsolve.space.extent import directions
from fpsolve.space.grid import Domain, Points

FEET = np.array([0.001, 0.191, 0.382, 0.618, 0.809, 0.999])  # shares of a bounded axis at which rays start
ASPECT = np.array([1.0, 0.61, 0.37])  # stretches of the axes that turn directions off every diagonal
SLOPE_STEP = 1e-9  # of the radius: well inside the flank of a curved valley
STEADY = 1e-4  # the doubt in a power below which a function is taken to follow it for ever


class Rays(NamedTuple):
    """Rays from their `feet`, in units of the `sizes` of a box. The straight ones come first, then the curves.

    A ray that meets the wall of a half-line is mirrored there. So it shows the even extension of a function, whose
    integrals are finite just when those on the domain are.
    """

    domain: Domain
    free: list[int]
    sizes: Array
    feet: Array  # rays, axes
    units: Array  # straight rays, free axes
    steps: Array  # rays, octaves, free axes

    @staticmethod
    def around(origin: Array, domain: Domain, box: Array, depth: Callable[..., Array] | None) -> "Rays":
        """Return rays in all directions from the origin, and from across each bounded axis, where tails can differ.

        `depth` is minus the log density of a start. Feet where that has all but underflowed would show no tail.
        """
        free, places = list(domain.free), origin[None]
        units = star = directions(len(free), 2 if len(free) == 2 else 1)
        for axis in set(range(domain.dimension)) - set(free):
            places = np.vstack([places, np.tile(origin, (len(FEET), 1))])
            places[-len(FEET) :, axis] = box[axis, 0] + (box[axis, 1] - box[axis, 0]) * FEET
        if len(places) > 1:
            if depth is not None:
                depths = depth(*places.T)
                places = places[~(depths > depths[0] + UNDERFLOW)]
            units = np.tile(star, (len(places), 1))
        sizes = np.array([(box[k, 1] - box[k, 0]) * (1 + (k in domain.half_lines)) for k in free])
        return Rays(domain, free, sizes, places.repeat(len(star), axis=0), units, units[:, None] * _radii(LAST_OCTAVE))

    @property
    def last(self) -> int:
        """The octave at which the rays end."""
        return FIRST_OCTAVE + len(self.steps[0]) - 1

    def ending_at(self, last: int) -> Self:
        """Return the straight rays, up to another octave."""
        return self._replace(feet=self.feet[: len(self.units)], steps=self.units[:, None] * _radii(last))

    def horizon(self, f: Callable[..., Array]) -> int:
        """Return the octave up to which f has to be read."""
        return horizon(lambda steps: f(*self.points(steps, self.feet[:1])), _unaligned(len(self.free)))

    @property
    def on_a_line(self) -> bool:
        """Whether there is one ray each way, so that no path leads from one to another."""
        return len(self.steps) == 2

    def points(self, steps: Array, feet: Array | None = None) -> Points:
        """Return the points at steps of shape (rays, samples, free axes), by default on the first rays."""
        feet = self.feet[: len(steps)] if feet is None else feet
        moves = {axis: steps[..., k] * self.sizes[k] for k, axis in enumerate(self.free)}
        return self.domain.folded(
            [(moves[k] if k in moves else np.zeros(steps.shape[:2])) + feet[:, k, None] for k in range(feet.shape[1])]
        )

    def lengths(self, steps: Array) -> Array:
        """Return the lengths of steps of shape (rays, free axes)."""
        return np.asarray(np.hypot.reduce(steps * self.sizes, axis=1, initial=0.0))

    def growth(self, f: Callable[..., Array]) -> Growth:
        return growth(lambda steps: f(*self.points(steps)), self.steps)

    def magnitude(self, f: Function) -> Growth:
        """Return the growth of log(1 + |f|), by its running maximum, since f may oscillate.

        That of a small or a slow power c Rᵃ is not yet a log R at the end of the rays, so a is read from |f| itself.
        """
        logs = self.growth(lambda *x: np.fmax.accumulate(log1p_size(f, *x), axis=1))
        if not (unsettled := logs.power > logs.doubt).any():
            return logs
        own = self.growth(lambda *x: np.fmax.accumulate(abs(f(*x)), axis=1))
        is_power = unsettled & (own.doubt < np.minimum(own.power, STEADY)) & (own.power < STEEPEST)
        settled = 0 * own.power, own.doubt, own.power * np.log(2), own.octave
        return Growth(*np.where(is_power, settled, logs))

    def squared_slopes(self, f: Callable[..., Array]) -> Array:
        """Return |∇f|² at the end of each ray."""
        ends = np.array(self.points(self.steps[:, -1:]))
        step = SLOPE_STEP * self.lengths(self.steps[:, -1])[:, None]
        moves = np.eye(len(ends))[:, None] * step
        ahead, behind = (f(*self.domain.folded(list(x))) for x in (ends + moves, ends - moves))
        return np.asarray((((ahead - behind) / (2 * step)) ** 2).sum(axis=1))

    def with_curve(self, foot: Array, units: Array) -> Self:
        """Return the rays with one more, which has these directions in its last octaves and is straight before."""
        bent = np.vstack([np.tile(units[0], (self.steps.shape[1] - len(units), 1)), units]) * _radii(self.last)
        return self._replace(feet=np.vstack([self.feet, foot]), steps=np.vstack([self.steps, bent[None]]))


@np.errstate(all="ignore")
def log1p_size(f: Function, *x: Array) -> Array:
    """Return log(1 + |f|). That of a formula is taken term by term where f overflows."""
    sizes = np.log1p(abs(f(*x)))
    if not all_finite(sizes) and (tree := f.node(len(x))) is not None:
        logs = log_evaluator(tree, variables(len(x)))(x)[1]
        sizes = np.where(np.isfinite(sizes) | np.isnan(logs), sizes, np.logaddexp(0.0, logs))
    return np.asarray(sizes)


@cache
def _radii(last: int) -> Array:
    return np.asarray(2.0 ** np.arange(FIRST_OCTAVE, last + 1)[:, None], float)


@cache
def _unaligned(dimension: int) -> Array:
    """Return the axes, and directions that follow no diagonal: along one, round-off makes (x − y)⁴ seem to grow."""
    star = directions(dimension) * ASPECT[:dimension]
    return np.asarray(star / np.linalg.norm(star, axis=1, keepdims=True))
