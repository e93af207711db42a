"""The kinks, jumps and narrow bumps of a function in a box, and the spacing that shows the rest of it.

Interval bounds find every place where a formula may be sharp, and its values there tell whether it is. A callable that
could not be traced has only its samples.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.enclosure import Enclosure, Place
from fpsolve.formula.functions import Function, enclosed
from fpsolve.kernels.stencils import resolving_stride
from fpsolve.space.features import NEGLIGIBLE, Finder, Found, apart, resolving_spacing
from fpsolve.space.grid import lengths, scattered
from fpsolve.space.lines import Feature, Lines, spread_of, stretches_in

SAMPLES = {1: 2048, 2: 768, 3: 384}  # on each line
CLOSER = {1: 16, 2: 2, 3: 1}  # times as many without an enclosure
LINES = {1: 1, 2: 12, 3: 12}  # along each axis
MORE_LINES = {1: 1, 2: 16, 3: 24}  # times as many without an enclosure: some milliseconds of NumPy
MOST_STRETCHES = 96  # that are magnified. Further kinks leave uneven errors, which the grids then show
MOST_PLACES = 24  # that get lines of their own; the spacing follows the cells of the others
SLOW = 16.0  # radians across a box. The longest stride is 1/16 of it, and resolves a wave of one radian a sample
SIZING = 64  # scattered points whose values give the size of a function
UNFELT = 100  # times the noise: a ripple below this sets no spacing


class Survey(NamedTuple):
    """The spacing on each axis that shows a function's shape, and the features that no grid would see."""

    spacing: Array
    features: tuple[tuple[Feature, ...], ...]
    rough: bool
    finest: Array  # the spacing that also resolves the features, and keeps neighbouring ones apart

    @property
    def corners(self) -> list[list[float]]:
        """The kinks and jumps on each axis."""
        return [[one.centre for one in own if not one.radius] for own in self.features]

    @staticmethod
    def plain(dimension: int, spacing: Array | float = np.inf) -> "Survey":
        """Return the survey of a function without features."""
        spacing = np.full(dimension, spacing)
        return Survey(spacing, ((),) * dimension, False, spacing)


@np.errstate(all="ignore")
def survey(
    f: Callable[..., Array], box: Array, through: Array, unit: float | None = 1.0, enclosure: Enclosure | None = None
) -> Survey:
    """Survey f / unit on lines across the box, the first of them through a given point.

    Without a unit, the range of f serves as one. A formula is its own `enclosure`; that of −f serves as well.
    """
    d, widths = len(box), lengths(box)
    if isinstance(f, Function):
        if f.degree is not None:
            return Survey.plain(d)
        if f.frequency * max(widths.tolist()) <= SLOW:
            return Survey.plain(d, widths)  # a few long waves can hide nothing
        enclosure = enclosed([(1.0, f)], d)
    feet = box[:, :1] + widths[:, None] * scattered(d, LINES[d] * (1 if enclosure else MORE_LINES[d]))
    feet[:, 0] = through
    places: list[Place] = []
    if enclosure:
        size = spread_of(f(*box[:, :1] + widths[:, None] * scattered(d, SIZING + 1)[:, 1:])) if unit is None else unit
        places, unit = enclosure.sharp_places(box, NEGLIGIBLE * size), size or None
        if d > 1:  # so that no place lies between the lines
            feet = np.hstack([feet, *(place.points[:, :2] for place in places[:MOST_PLACES])])
    count = SAMPLES[d] * (1 if enclosure else CLOSER[d])
    axes = [_along(Lines(f, feet, axis, unit), box, count, places, enclosure) for axis in range(d)]
    spacing, features, rough, finest = zip(*axes, strict=True)
    return Survey(np.array(spacing), features, any(rough), np.array(finest))


def _along(
    lines: Lines, box: Array, count: int, places: list[Place], enclosure: Enclosure | None
) -> tuple[float, tuple[Feature, ...], bool, float]:
    """Return the entries of a survey for the axis of the lines."""
    (lo, hi), step = box[lines.axis].tolist(), lengths(box)[lines.axis] / count
    finder = Finder(lines.f, lines.axis, lines.unit, box, step)
    found, ripples = finder.features(places), finder.ripples(places)
    edges = finder.slanted_edges(places, enclosure) if enclosure else []
    x, table, noise = lines.sample(lo, hi, count)
    stretches = stretches_in(x, table, noise)
    rough = bool(stretches or ripples or edges) or any(lo < one.feature.centre < hi for one in found)

    # Samples measure the spacing closely, but not beside a kink, nor for a place that has no line.
    unmeasured = places if rough else places[MOST_PLACES:] if len(box) > 1 else []
    measured = np.inf if rough else step * resolving_stride(table, UNFELT * noise)
    others = *edges, *(ripple.spacing for ripple in ripples), *finder.spacings(unmeasured), *finder.layers(places)
    spacing = min([measured, *others])

    # A curved or slanted edge meets each line elsewhere, so that no cut along the axis follows it. The first serves.
    if enclosure and edges:
        crossings, stretches = finder.on_line(lines.feet[:, 0], enclosure), []
        found += [one for one in crossings if apart([one.stretch], found)]
    stretches = apart(stretches, found + ripples)
    if len(box) > 1 and stretches:
        first = apart(stretches_in(x, table[:1], noise), found + ripples)
        if len(stretches) > 2 * len(first) + 2:
            lines.feet, stretches = lines.feet[:, :1], first
    for centre, radius in lines.close_in(stretches[:MOST_STRETCHES], hi - lo):
        found.append(Found(Feature(centre, radius), (centre - radius, centre + radius), radius / 4 or np.inf))
    found.sort()
    return spacing, tuple(one.feature for one in found), rough, min(spacing, resolving_spacing(found))
