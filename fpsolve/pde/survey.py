"""The kinks, jumps and narrow bumps of a function in a box, and the spacing that shows the rest of it.

Interval bounds find every place where a formula may be sharp, and its values there tell whether it is. A callable that
could not be traced has only its samples.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.stencils import resolving_stride
from fpsolve.model.enclosure import Enclosure, Place
from fpsolve.model.functions import Function, enclosed
from fpsolve.model.grid import lengths, scattered
from fpsolve.pde.lines import MARGIN, NOISE, Feature, Lines, Stretch, spread_of, stretches_in

SAMPLES = {1: 2048, 2: 768, 3: 384}  # on each line
CLOSER = {1: 16, 2: 2, 3: 1}  # times as many without an enclosure
LINES = {1: 1, 2: 12, 3: 12}  # along each axis
MORE_LINES = {1: 1, 2: 16, 3: 24}  # times as many without an enclosure: some milliseconds of NumPy
MOST_STRETCHES = 96  # that are magnified. Further kinks leave uneven errors, which the grids then show
MOST_PLACES = 24  # that get lines of their own; the spacing follows the cells of the others
SLOW = 16.0  # radians across a box. The longest stride is 1/16 of it, and resolves a wave of one radian a sample
NARROW = 1 / 8  # of the box: a place that is wider is no feature of an axis, but a ripple or a slanted edge
POINT = 1e-6  # of the box: round-off spreads a double root over less


class Survey(NamedTuple):
    """The spacing on each axis that shows a function's shape, and the features that no grid would see."""

    spacing: Array
    features: tuple[tuple[Feature, ...], ...]
    rough: bool
    finest: Array  # the spacing that also resolves the features, and keeps neighbouring ones apart

    @staticmethod
    def plain(dimension: int, spacing: Array | float = np.inf) -> "Survey":
        """Return the survey of a function without features."""
        spacing = np.full(dimension, spacing)
        return Survey(spacing, ((),) * dimension, False, spacing)


class _Found(NamedTuple):
    """A feature, the stretch within which it lies for certain, and the spacing that resolves it."""

    feature: Feature
    stretch: Stretch
    spacing: float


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
        size = spread_of(f(*box[:, :1] + widths[:, None] * scattered(d, 65)[:, 1:])) if unit is None else unit
        places, unit = enclosure.sharp_places(box, NOISE / 10 * size), size or None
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
    axis, unit, (lo, hi) = lines.axis, lines.unit, box[lines.axis].tolist()
    found = _confirmed(lines.f, axis, unit, box, (hi - lo) / count, places)
    x, table, noise = lines.sample(lo, hi, count)
    stretches = stretches_in(x, table, noise)
    inside = [one for one in found if lo < one.feature.centre < hi]
    rough = bool(stretches or inside)

    # Samples measure the spacing closely, but not beside a kink, nor where they alias a ripple or have no line.
    spacing = np.inf if rough else (x[1] - x[0]) * resolving_stride(table, 100 * noise)
    slanted = False
    for k, place in enumerate(places):
        cell, wide = _cell(place, axis), _side(place, axis) > NARROW * (hi - lo)
        if enclosure and len(box) > 1 and not place.finished and wide:
            across = _across(lines.f, axis, unit, box, place, enclosure) if _is_slanted(place, box) else None
            if across is not None:
                spacing, slanted, rough = min(spacing, across), True, True
        elif not place.singular and cell < 2 * (x[1] - x[0]):
            if wide:
                spacing, rough = min(spacing, cell / 3), True
                stretches = _apart(stretches, [tuple(place.box[axis])])
        elif not place.singular and (rough or (k >= MOST_PLACES and len(box) > 1)):
            spacing = min(spacing, cell)

    # A curved or slanted edge meets each line elsewhere, so that no cut along the axis follows it. The first serves.
    if enclosure and slanted:
        crossings = _on_line(lines.f, axis, unit, box, lines.feet[:, 0], enclosure)
        found += [one for one in crossings if _apart([one.stretch], [known.stretch for known in found])]
        stretches = []
    stretches = _apart(stretches, [one.stretch for one in found])
    if len(box) > 1 and stretches:
        first = _apart(stretches_in(x, table[:1], noise), [one.stretch for one in found])
        if len(stretches) > 2 * len(first) + 2:
            lines.feet, stretches = lines.feet[:, :1], first
    for feature in lines.close_in(stretches[:MOST_STRETCHES], hi - lo):
        ends = feature.centre - feature.radius, feature.centre + feature.radius
        found.append(_Found(feature, ends, feature.radius / 4 or np.inf))
    found.sort()
    return spacing, tuple(one.feature for one in found), rough, min(spacing, _resolving(found))


def _confirmed(
    f: Callable[..., Array], axis: int, unit: float | None, box: Array, step: float, places: Sequence[Place]
) -> list[_Found]:
    """Return the narrow places that samples a `step` apart would not resolve, and at which f is indeed not smooth.

    A pole or a branch point on the edge of the box is returned as it is, since f may be undefined beyond.
    """
    (lo, hi), found = box[axis].tolist(), list[_Found]()
    narrow = [p for p in places if _side(p, axis) <= NARROW * (hi - lo) and (p.singular or _cell(p, axis) < 2 * step)]
    centres = np.array([place.box[axis].mean() for place in narrow])
    for place in sorted(narrow, key=lambda place: _side(place, axis)):
        (a, b), side = place.box[axis].tolist(), _side(place, axis)
        if place.singular and side < POINT * (hi - lo) and place.finished:
            if any(a <= one.stretch[1] and one.stretch[0] <= b for one in found if not one.feature.radius):
                continue
            if a <= lo or hi <= b:
                found += [] if place.switch else [_Found(Feature(lo if a <= lo else hi, 0.0), (a, b), np.inf)]
                continue
            one = _Found(Feature(roundest(a, b), 0.0), (a - side, b + side), np.inf)
            gaps = abs(centres - (a + b) / 2)
            steps = {step, min(step, gaps[gaps > 2 * side].min(initial=np.inf) / 4)}  # the second shows a narrow pulse
        else:
            spacing = side / 8 if place.singular else min(side / 8, 2 * _cell(place, axis))
            one, steps = _Found(Feature((a + b) / 2, side / 2), (a, b), spacing), {min(step, side / 3)}
        room, lines = min((a + b) / 2 - lo, hi - (a + b) / 2) / MARGIN, Lines(f, place.points, axis, unit)
        if any(lines.is_irregular((a + b) / 2, min(h, room)) for h in steps):
            found.append(one)
    return found


def _across(
    f: Callable[..., Array], axis: int, unit: float | None, box: Array, place: Place, enclosure: Enclosure
) -> float | None:
    """Return the spacing that resolves a slanted strip or ridge along an axis, or None if f is smooth there.

    It is the largest on three lines, of which one may graze a curve or pass a corner.
    """
    crossings = (_on_line(f, axis, unit, box, foot, enclosure) for foot in place.points.T[1:])
    return max((4 * _resolving(found) for found in crossings if found), default=None)  # a cell has four nodes


def _on_line(
    f: Callable[..., Array], axis: int, unit: float | None, box: Array, foot: Array, enclosure: Enclosure
) -> list[_Found]:
    """Return the features on one line along an axis, ascending."""
    line = np.column_stack([foot, foot])
    line[axis] = box[axis]
    places = enclosure.sharp_places(line, NOISE / 10 * (unit or 0.0))
    return sorted(_confirmed(f, axis, unit, line, lengths(box)[axis] / SAMPLES[len(box)], places))


def _resolving(found: Sequence[_Found]) -> float:
    """Return the spacing that resolves some ascending features, with four cells between those that lie apart."""
    pairs = zip(found, found[1:], strict=False)
    gaps = [(b.feature.centre - a.feature.centre) / 4 for a, b in pairs if a.stretch[1] < b.stretch[0]]
    return min([np.inf, *gaps, *(one.spacing for one in found)])


def roundest(lo: float, hi: float) -> float:
    """Return the number of fewest digits in an interval. That is where a user has put a kink or a pole."""
    if lo <= 0 <= hi:
        return 0.0
    middle, first = (lo + hi) / 2, -math.floor(math.log10(max(-lo, hi)))
    return next((c for digits in range(first, first + 16) if lo <= (c := round(middle, digits)) <= hi), middle)


def _apart(stretches: list[Stretch], others: Sequence[tuple[float, ...]]) -> list[Stretch]:
    return [(a, b) for a, b in stretches if not any(a <= hi and lo <= b for lo, hi in others)]


def _is_slanted(place: Place, box: Array) -> bool:
    """Return whether a place is narrow along no axis."""
    return bool((lengths(place.box) > NARROW * lengths(box)).all())


def _side(place: Place, axis: int) -> float:
    return float(place.box[axis, 1] - place.box[axis, 0])


def _cell(place: Place, axis: int) -> float:
    return float(place.cells[0, axis, 1] - place.cells[0, axis, 0])
