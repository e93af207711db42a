"""A function sampled on parallel lines: where its sixth differences show that the samples do not resolve it."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.kernels.stencils import irregular

MARGIN = 12  # samples kept on each side of a feature, since differences need neighbours
MAGNIFIED = 384  # samples across a stretch that is looked at closely
MOST_PARTS = 12  # into which a stretch may fall before it counts as one ripple
NOISE = 1e-9  # in units of the function: differences below this mean nothing
NOTHING = 1e4  # stands in for a value that is not finite
SHIFT = 0.382  # of a step, which keeps samples off round numbers
ROUND_OFF = 1e-13  # relative, in a place or a value, with some hundred units of the last digit to spare
MOST_NOISE = 1e-4  # in units of the function: a larger difference counts, however steep the function is
POINT = 1e-12  # relative to its place: a shorter stretch has no digits left to magnify
MOST_LOOKS = 200  # for each stretch and its parts; about ten magnifications reach round-off
SHRUNK = 0.8  # the share of a stretch below which a part of it is worth magnifying
# A bump is wider than this share of the axis, and its differences of this order and stride are so far above the noise.
BUMP_WIDTH, BUMP_ORDER, BUMP_STRIDE, BUMP_HEIGHT = 1e-9, 6, 16, 1e3

Stretch = tuple[float, float]


class Feature(NamedTuple):
    """A stretch of an axis where a function changes abruptly. A kink or a jump has radius zero."""

    centre: float
    radius: float


class Lines:
    """The values of f / unit on lines along one axis, through the columns of `feet`.

    Without a unit, the range of the first samples serves as one.
    """

    def __init__(self, f: Callable[..., Array], feet: Array, axis: int, unit: float | None) -> None:
        self.f, self.feet, self.axis, self.unit = f, feet, axis, unit

    def sample(self, lo: float, hi: float, count: int) -> tuple[Array, Array, float]:
        """Return places, the values there, and the size below which differences mean nothing."""
        step = (hi - lo) / count
        x = lo + step * _places(count)
        table = self._values(x)
        # Far from the origin the places themselves are rounded.
        slope = abs(table[0, count // 4] - table[0, count // 4 + 1]) / step
        return x, table, NOISE + min(ROUND_OFF * max(abs(lo), abs(hi)) * slope, MOST_NOISE)

    def is_irregular(self, centre: float, step: float) -> bool:
        """Return whether samples a step apart fail to resolve the function about a point."""
        _, table, noise = self.sample(centre - MARGIN * step, centre + MARGIN * step, 2 * MARGIN)
        return bool(irregular(table, noise).any())

    def close_in(self, stretches: list[Stretch], width: float) -> list[Feature]:
        """Magnify each stretch until the function looks smooth, or until no digits are left."""
        found, stretches = list[Feature](), stretches.copy()
        for _ in range(MOST_LOOKS * len(stretches)):
            if not stretches:
                break
            lo, hi = stretches.pop()
            if hi - lo < POINT * max(abs(lo), abs(hi), width / 10):
                found.append(Feature((lo + hi) / 2, 0.0))
                continue
            x, table, noise = self.sample(lo, hi, MAGNIFIED)
            inner = stretches_in(x, table, noise)
            if 0 < len(inner) <= MOST_PARTS and all(b - a < SHRUNK * (hi - lo) for a, b in inner):
                stretches += inner
                continue
            # A kink fades as it is magnified, while a bump keeps its height.
            height = abs(np.diff(table[:, ::BUMP_STRIDE], BUMP_ORDER)).max()
            bump = height > BUMP_HEIGHT * noise and hi - lo > BUMP_WIDTH * width
            found.append(Feature((lo + hi) / 2, (hi - lo) / 2 if bump else 0.0))
        return found

    def _values(self, x: Array) -> Array:
        table = self.f(*[x[None] if k == self.axis else self.feet[k, :, None] for k in range(len(self.feet))])
        if self.unit is None:
            self.unit = spread_of(table) or 1.0
        if all_finite(table):
            return table / self.unit
        finite, table = np.isfinite(table), table / self.unit
        table[~finite] = abs(table[finite]).max(initial=0.0) + NOTHING
        return table


def spread_of(values: Array) -> float:
    """Return the range of the finite values."""
    finite = values[np.isfinite(values)]
    return float(np.ptp(finite)) if finite.size else 0.0


def stretches_in(x: Array, table: Array, noise: float) -> list[Stretch]:
    """Return intervals around the runs of irregular samples."""
    marked = irregular(table, noise).nonzero()[0]
    if not marked.size:
        return []
    runs = np.split(marked, np.flatnonzero(np.diff(marked) > 2 * MARGIN) + 1)
    return [(x[max(run[0] - MARGIN, 0)], x[min(run[-1] + MARGIN, len(x) - 1)]) for run in runs]


@cache
def _places(count: int) -> Array:
    return np.arange(SHIFT, count)
