"""Looking at a function much more closely than a grid does, for kinks, jumps and narrow bumps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.stencils import irregular, resolving_stride

SAMPLES = {1: 2048, 2: 768, 3: 384}  # on each line
LINES = 12  # along each axis, beyond one dimension
MARGIN = 12  # samples kept on each side of a feature, since differences need neighbours
MAX_FEATURES = 12
NOISE = 1e-9
NOTHING = 1e4  # stands in for a value that is not finite


class Feature(NamedTuple):
    """A stretch of an axis where a function changes abruptly. A kink or a jump has radius zero."""

    centre: float
    radius: float


class Survey(NamedTuple):
    """The spacing on each axis that shows a function's shape, and the features that no grid would see."""

    spacing: Array
    features: tuple[tuple[Feature, ...], ...]
    rough: bool

    @staticmethod
    def plain(dimension: int) -> "Survey":
        """Return the survey of a polynomial."""
        return Survey(np.full(dimension, np.inf), ((),) * dimension, False)

    @property
    def finest(self) -> Array:
        """The spacing that also resolves the narrow features, and keeps neighbouring ones apart."""
        needs = [
            [*(f.radius / 4 for f in found if f.radius), *np.diff(sorted(f.centre for f in found)) / 4]
            for found in self.features
        ]
        return np.array([min([h, *more]) for h, more in zip(self.spacing, needs, strict=True)])


def survey(f: Callable[..., Array], box: Array, through: Array, unit: float | None = 1.0) -> Survey:
    """Sample f / unit on lines across the box, the first of them through a given point.

    Without a unit, the range of f serves as one.
    """
    d = len(box)
    spacing, features, rough = np.full(d, np.inf), [], False
    # Irrational strides spread the lines through the box, and keep samples off round numbers.
    shares = np.outer(np.sqrt(np.arange(d) + 1.5) * np.e, np.arange(LINES if d > 1 else 1)) % 1
    feet = box[:, :1] + (box[:, 1:] - box[:, :1]) * shares
    feet[:, 0] = through
    for axis, (lo, hi) in enumerate(box.tolist()):
        lines = _Lines(f, feet, axis, unit)
        x, table, noise = lines.sample(lo, hi, SAMPLES.get(d, 384))
        stretches = _stretches(x, table, noise)
        if not stretches:
            spacing[axis] = (x[1] - x[0]) * resolving_stride(table, 100 * noise)
        rough |= bool(stretches)
        if len(stretches) > MAX_FEATURES and d > 1:  # a curved edge, which each line meets elsewhere
            lines.feet, stretches = feet[:, :1], _stretches(x, table[:1], noise)
        features.append(lines.close_in(stretches[: 8 * MAX_FEATURES], hi - lo))
    return Survey(spacing, tuple(features), rough)


class _Lines:
    """Parallel lines along one axis, through the columns of `feet`."""

    def __init__(self, f: Callable[..., Array], feet: Array, axis: int, unit: float | None) -> None:
        self.f, self.feet, self.axis, self.unit = f, feet, axis, unit

    @np.errstate(all="ignore")
    def sample(self, lo: float, hi: float, count: int) -> tuple[Array, Array, float]:
        """Return places, the values there, and the size below which differences mean nothing."""
        step = (hi - lo) / count
        x = lo + step * np.arange(0.382, count)
        table = self.f(*(x[None] if k == self.axis else foot[:, None] for k, foot in enumerate(self.feet)))
        finite = np.isfinite(table)
        if self.unit is None:
            self.unit = (float(np.ptp(table[finite])) if finite.any() else 0.0) or 1.0
        table = table / self.unit
        if not finite.all():
            table[~finite] = abs(table[finite]).max(initial=0.0) + NOTHING
        # Far from the origin the places themselves are rounded.
        slope = abs(table[0, count // 4] - table[0, count // 4 + 1]) / step if finite.all() else 0.0
        return x, table, NOISE + min(1e-13 * max(abs(lo), abs(hi)) * slope, 1e-4)

    def close_in(self, stretches: list[tuple[float, float]], width: float) -> tuple[Feature, ...]:
        """Magnify each stretch until the function looks smooth, or until no digits are left."""
        found: list[Feature] = []
        for _ in range(200 * MAX_FEATURES):
            if not stretches:
                break
            lo, hi = stretches.pop()
            if hi - lo < 1e-12 * max(abs(lo), abs(hi), width / 10):
                found.append(Feature((lo + hi) / 2, 0.0))
                continue
            x, table, noise = self.sample(lo, hi, 384)
            inner = _stretches(x, table, noise)
            if 0 < len(inner) <= MAX_FEATURES and all(b - a < 0.8 * (hi - lo) for a, b in inner):
                stretches += inner
                continue
            # A kink fades as it is magnified, while a bump keeps its height.
            bump = abs(np.diff(table[:, ::16], 6)).max() > 1e3 * noise and hi - lo > 1e-9 * width
            found.append(Feature((lo + hi) / 2, (hi - lo) / 2 if bump else 0.0))
        return tuple(sorted(found))


def _stretches(x: Array, table: Array, noise: float) -> list[tuple[float, float]]:
    """Return intervals around the runs of irregular samples."""
    marked = np.flatnonzero(irregular(table, noise))
    if not marked.size:
        return []
    runs = np.split(marked, np.flatnonzero(np.diff(marked) > 2 * MARGIN) + 1)
    return [(x[max(run[0] - MARGIN, 0)], x[min(run[-1] + MARGIN, len(x) - 1)]) for run in runs]
