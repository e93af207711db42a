"""The features of a formula along one axis: those of its sharp places at which its values are indeed not smooth."""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.enclosure import Enclosure, Place
from fpsolve.space.grid import lengths
from fpsolve.space.lines import BUMP_ORDER, MARGIN, NOISE, Feature, Lines, Stretch

NEGLIGIBLE = NOISE / 10  # in units of the function: an operation that moves it by less is not looked into
NARROW = 1 / 8  # of the box: a place that is wider is no feature of an axis, but a ripple or a slanted edge
POINT = 1e-6  # of the box: round-off spreads a double root over less
ALIASED = 2.0  # steps: a cell holds up to four radians, so samples do not resolve a smaller one
LAYER_CELLS = 2  # of a grid, in a cell of the bounds at the end of the box
CELLS_ACROSS = 8  # that resolve a narrow place


class Found(NamedTuple):
    """A feature, the stretch within which it lies for certain, and the spacing that resolves it."""

    feature: Feature
    stretch: Stretch
    spacing: float


class Finder(NamedTuple):
    """Looks at f / unit along one axis of a box, beside samples that are a `step` apart."""

    f: Callable[..., Array]
    axis: int
    unit: float | None
    box: Array
    step: float

    def features(self, places: Sequence[Place]) -> list[Found]:
        """Return the narrow places that the samples would not resolve, each kink once.

        A pole or a branch point on the edge of the box is returned as it is, since f may be undefined beyond.
        """
        (lo, hi), found = self.box[self.axis].tolist(), list[Found]()
        narrow = [place for place in places if not self._is_wide(place) and (place.singular or self._is_aliased(place))]
        centres = np.array([place.box[self.axis].mean() for place in narrow])
        for place in sorted(narrow, key=self._side):
            (a, b), side = place.box[self.axis].tolist(), self._side(place)
            if not (place.singular and place.finished and side < POINT * (hi - lo)):
                spacing = side / CELLS_ACROSS if place.singular else min(side / CELLS_ACROSS, 2 * self._cell(place))
                if self._shows(place, side / 3) or (not place.singular and self._shows_at_an_end(place)):
                    found.append(Found(Feature((a + b) / 2, side / 2), (a, b), spacing))
            elif not apart([(a, b)], [one for one in found if not one.feature.radius]):
                continue
            elif a <= lo or hi <= b:
                found += [] if place.switch else [Found(Feature(lo if a <= lo else hi, 0.0), (a, b), np.inf)]
            else:
                gaps = abs(centres - (a + b) / 2)  # a pulse shows only to samples that are closer than its two ends
                if self._shows(place, np.inf) or self._shows(place, gaps[gaps > 2 * side].min(initial=np.inf) / 4):
                    found.append(Found(Feature(roundest(a, b), 0.0), (a - side, b + side), np.inf))
        return found

    def ripples(self, places: Sequence[Place]) -> list[Found]:
        """Return the wide places that are smooth, but too fine for the samples."""
        found = []
        for place in places:
            followed = place.finished or len(self.box) == 1  # or else it is a slanted ridge
            if followed and not place.singular and self._is_aliased(place) and self._is_wide(place):
                a, b = place.box[self.axis].tolist()
                found.append(Found(Feature((a + b) / 2, (b - a) / 2), (a, b), self._cell(place) / 3))
        return found

    def spacings(self, places: Sequence[Place]) -> list[float]:
        """Return the spacing for each smooth place that the samples resolve."""
        return [self._cell(p) for p in places if p.finished and not (p.singular or self._is_aliased(p))]

    def layers(self, places: Sequence[Place]) -> list[float]:
        """Return the spacing for each narrow, smooth place at an end of the box, where long strides do not look."""
        return [
            self._cell(p) / LAYER_CELLS
            for p in places
            if p.finished and not (p.singular or self._is_aliased(p)) and self._is_layer(p)
        ]

    def _is_layer(self, place: Place) -> bool:
        length = self.box[self.axis, 1] - self.box[self.axis, 0]
        return bool(
            self._side(place) < length / 2
            and max(self._way_to_an_end(place)[0], 3 * self._cell(place)) < NARROW * length
        )

    def slanted_edges(self, places: Sequence[Place], enclosure: Enclosure) -> list[float]:
        """Return for each slanted or curved edge, strip or ridge the spacing at which quadrature sees it.

        That has four nodes to a cell. It is the largest on three lines, of which one may graze a curve or a corner.
        """
        spacings = []
        for place in places:
            if len(self.box) > 1 and not place.finished and (lengths(place.box) > NARROW * lengths(self.box)).all():
                crossings = (self.on_line(foot, enclosure) for foot in place.points.T[1:])
                needs = [4 * resolving_spacing(found) for found in crossings if found]
                spacings += [max(needs)] if needs else []
        return spacings

    def on_line(self, foot: Array, enclosure: Enclosure) -> list[Found]:
        """Return the features on the line through a point, ascending."""
        line = np.column_stack([foot, foot])
        line[self.axis] = self.box[self.axis]
        return sorted(self.features(enclosure.sharp_places(line, NEGLIGIBLE * (self.unit or 0.0))))

    def _shows(self, place: Place, step: float) -> bool:
        """Return whether f is irregular about a place, to samples at most a step apart that stay within the box."""
        (lo, hi), centre = self.box[self.axis].tolist(), float(place.box[self.axis].mean())
        step = min(step, self.step, (centre - lo) / MARGIN, (hi - centre) / MARGIN)
        return Lines(self.f, place.points, self.axis, self.unit).is_irregular(centre, step)

    def _shows_at_an_end(self, place: Place) -> bool:
        """Return whether f varies at a place too near an end of the box for samples on both sides."""
        gap, stretch = self._way_to_an_end(place)
        if gap >= MARGIN * self.step:
            return False
        _, table, noise = Lines(self.f, place.points, self.axis, self.unit).sample(*stretch, 2 * MARGIN)
        return bool(abs(np.diff(table, BUMP_ORDER)).max() > noise)

    def _way_to_an_end(self, place: Place) -> tuple[float, Stretch]:
        """Return the distance from a place to the nearer end of the box, and the way from that over a finest cell."""
        (lo, hi), (a, b), cells = self.box[self.axis].tolist(), place.box[self.axis].tolist(), place.cells[:, self.axis]
        return (a - lo, (lo, cells[:, 1].min())) if a - lo < hi - b else (hi - b, (cells[:, 0].max(), hi))

    def _is_wide(self, place: Place) -> bool:
        return bool(self._side(place) > NARROW * (self.box[self.axis, 1] - self.box[self.axis, 0]))

    def _is_aliased(self, place: Place) -> bool:
        return self._cell(place) < ALIASED * self.step

    def _side(self, place: Place) -> float:
        return float(place.box[self.axis, 1] - place.box[self.axis, 0])

    def _cell(self, place: Place) -> float:
        return float(place.cells[0, self.axis, 1] - place.cells[0, self.axis, 0])


def resolving_spacing(found: Sequence[Found]) -> float:
    """Return the spacing that resolves some ascending features, with four cells between those that lie apart."""
    gaps = [(b.feature.centre - a.feature.centre) / 4 for a, b in pairwise(found) if a.stretch[1] < b.stretch[0]]
    return min([np.inf, *gaps, *(one.spacing for one in found)])


def apart(stretches: list[Stretch], found: Sequence[Found]) -> list[Stretch]:
    """Return the stretches that meet none of the features."""
    return [(a, b) for a, b in stretches if not any(a <= one.stretch[1] and one.stretch[0] <= b for one in found)]


def roundest(lo: float, hi: float) -> float:
    """Return the number of fewest digits in an interval. That is where a user has put a kink or a pole."""
    if lo <= 0 <= hi:
        return 0.0
    middle, first = (lo + hi) / 2, -math.floor(math.log10(max(-lo, hi)))
    return next(
        (c for digits in range(first, first + sys.float_info.dig + 1) if lo <= (c := round(middle, digits)) <= hi),
        middle,
    )
