"""Looking at a function much more closely than a grid does, for kinks, jumps and narrow bumps."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.kernels.stencils import irregular, resolving_stride
from fpsolve.model.functions import Function
from fpsolve.model.grid import scattered

SAMPLES = {1: 2048, 2: 768, 3: 384}  # on each line
CLOSER = {1: 16, 2: 2, 3: 1}  # times as many for a callable
LINES = 12  # along each axis, beyond one dimension
MARGIN = 12  # samples kept on each side of a feature, since differences need neighbours
MAX_FEATURES = 12
SLOW = 16.0  # radians across a box. The longest stride is 1/16 of it, and resolves a wave of one radian a sample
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
        if not any(self.features):
            return self.spacing
        needs = [
            [*(f.radius / 4 for f in found if f.radius), *np.diff(sorted(f.centre for f in found)) / 4]
            for found in self.features
        ]
        return np.array([min([h, *more]) for h, more in zip(self.spacing, needs, strict=True)])


@np.errstate(all="ignore")
def survey(
    f: Callable[..., Array], box: Array, through: Array, unit: float | None = 1.0, parts: Sequence[Function] = ()
) -> Survey:
    """Sample f / unit on lines across the box, the first of them through a given point.

    Without a unit, the range of f serves as one. `parts` are the functions that f is made of. A spike in a formula
    lies, as a rule, at a number that the formula names. A callable names none, so it is sampled more finely.
    """
    d, widths = len(box), box[:, 1] - box[:, 0]
    if isinstance(f, Function) and f.frequency * max(widths.tolist()) <= SLOW:
        return Survey(widths, ((),) * d, False)  # a few long waves can hide nothing
    named = [part.numbers for part in parts]
    count = SAMPLES[d] * (1 if named and None not in named else CLOSER[d])
    landmarks = [0.0, *{sign * c for numbers in named for c in numbers or () for sign in (1, -1)}]
    spacing, features, rough = [np.inf] * d, [], False
    feet = box[:, :1] + widths[:, None] * scattered(d, LINES) if d > 1 else np.empty((1, 1))
    feet[:, 0] = through
    for axis, (lo, hi) in enumerate(box.tolist()):
        lines = _Lines(f, feet, axis, unit)
        x, table, noise = lines.sample(lo, hi, count)
        stretches = _stretches(x, table, noise)
        unseen = [c for c in landmarks if lo < c < hi and not any(a < c < b for a, b in stretches)]
        spikes = lines.spikes(np.array(unseen), x[1] - x[0], noise) if unseen else []
        if not stretches:
            spacing[axis] = (x[1] - x[0]) * resolving_stride(table, 100 * noise)
        rough |= bool(stretches + spikes)
        # A curved or slanted edge meets each line elsewhere, so that no cut along the axis follows it.
        if d > 1 and len(stretches) > 2 * len(first := _stretches(x, table[:1], noise)) + 2:
            lines.feet, stretches = feet[:, :1], first
        features.append(lines.close_in(stretches[: 8 * MAX_FEATURES] + spikes, hi - lo))
    return Survey(np.array(spacing), tuple(features), rough)


@cache
def _places(count: int) -> Array:
    """Return whole numbers with a shift that keeps samples off round numbers."""
    return np.arange(0.382, count)


class _Lines:
    """Parallel lines along one axis, through the columns of `feet`."""

    def __init__(self, f: Callable[..., Array], feet: Array, axis: int, unit: float | None) -> None:
        self.f, self.feet, self.axis, self.unit = f, feet, axis, unit

    def sample(self, lo: float, hi: float, count: int) -> tuple[Array, Array, float]:
        """Return places, the values there, and the size below which differences mean nothing."""
        step = (hi - lo) / count
        x = lo + step * _places(count)
        table = self._values(x)
        # Far from the origin the places themselves are rounded.
        slope = abs(table[0, count // 4] - table[0, count // 4 + 1]) / step
        return x, table, NOISE + min(1e-13 * max(abs(lo), abs(hi)) * slope, 1e-4)

    def spikes(self, centres: Array, step: float, noise: float) -> list[tuple[float, float]]:
        """Return a stretch around each centre that stands out from its neighbours, just wide enough to show why."""
        found: dict[float, tuple[float, float]] = {}
        stencil = np.arange(-MARGIN, MARGIN + 1.0)
        for _ in range(8):
            marks = irregular(self._values((centres[:, None] + step * stencil).ravel()), noise)
            centres = centres[marks[MARGIN :: len(stencil)]]
            if not len(centres):
                break
            found |= {c: (c - MARGIN * step, c + MARGIN * step) for c in centres.tolist()}
            step /= 8
        return list(found.values())

    def _values(self, x: Array) -> Array:
        table = self.f(*[x[None] if k == self.axis else self.feet[k, :, None] for k in range(len(self.feet))])
        if self.unit is None:
            values = table[np.isfinite(table)]
            self.unit = (float(np.ptp(values)) if values.size else 0.0) or 1.0
        if all_finite(table):
            return table / self.unit
        finite, table = np.isfinite(table), table / self.unit
        table[~finite] = abs(table[finite]).max(initial=0.0) + NOTHING
        return table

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
    marked = irregular(table, noise).nonzero()[0]
    if not marked.size:
        return []
    runs = np.split(marked, np.flatnonzero(np.diff(marked) > 2 * MARGIN) + 1)
    return [(x[max(run[0] - MARGIN, 0)], x[min(run[-1] + MARGIN, len(x) - 1)]) for run in runs]
