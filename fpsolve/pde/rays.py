"""Rays that run to infinity along the free axes, and how functions grow on them."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.powers import UNDERFLOW
from fpsolve.model.extent import directions
from fpsolve.model.grid import Domain, Points
from fpsolve.model.growth import OCTAVES, Growth, growth, valley

FEET = np.array([0.001, 0.191, 0.382, 0.618, 0.809, 0.999])  # shares of a bounded axis at which rays start
RADII = 2.0 ** OCTAVES[:, None]


class Rays(NamedTuple):
    """Rays from their `feet`, in units of the `sizes` of a box. All are straight but those along valleys."""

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
        sizes = np.array([box[k, 1] - box[k, 0] for k in free])
        return Rays(free, sizes, places.repeat(len(star), axis=0), units, units[:, None] * RADII)

    @property
    def on_a_line(self) -> bool:
        """Whether there is one ray each way, so that no path leads from one to another."""
        return len(self.steps) == 2

    def points(self, steps: Array, feet: Array | None = None) -> Points:
        """Return the points at steps of shape (rays, samples, free axes), by default on the first rays."""
        feet = self.feet[: len(steps)] if feet is None else feet
        moves = {axis: steps[..., k] * self.sizes[k] for k, axis in enumerate(self.free)}
        return tuple(
            [(moves[k] if k in moves else np.zeros(steps.shape[:2])) + feet[:, k, None] for k in range(feet.shape[1])]
        )

    def lengths(self, steps: Array) -> Array:
        """Return the lengths of steps of shape (rays, free axes)."""
        return np.asarray(np.hypot.reduce(steps * self.sizes, axis=1, initial=0.0))

    def growth(self, f: Callable[..., Array]) -> Growth:
        return growth(lambda steps: f(*self.points(steps)), self.steps)

    def magnitude(self, f: Callable[..., Array]) -> Growth:
        """Return the growth of log(1 + |f|), by its running maximum, since f may oscillate."""
        return self.growth(lambda *x: np.fmax.accumulate(np.log1p(abs(f(*x))), axis=1))

    def with_valley(self, f: Callable[..., Array]) -> Self:
        """Return the rays with one more, on which f is least."""
        floor = valley(lambda steps: f(*self.points(steps, self.feet[:1])), self.units, np.exp2(OCTAVES))
        return self._replace(feet=np.vstack([self.feet, self.feet[0]]), steps=np.vstack([self.steps, floor[None]]))
