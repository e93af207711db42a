"""The values of a parameter at which the least free energy passes from one stable state to another.

The branches are cut into phases, which are their stable stretches. Two phases coexist at a zero of the difference of
their free energies, in the limit of fine grids, unless a third lies lower there.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, groupby, pairwise

import numpy as np

from fpsolve.arrays import Array
from fpsolve.pde.branches import PRESSED, SPAN, DiscreteEnergies, Point
from fpsolve.pde.critical import Change, distinct, grid_limit
from fpsolve.pde.path import Path
from fpsolve.solvers.search import free_energy, newton, wall_mass
from fpsolve.steady.clusters import is_same

PLACES = np.linspace(0, SPAN, 21)  # at which the phases are compared: as close as the longest steps along a branch
ROUND_OFF = 1e-13  # of a free energy, relative
EQUAL = 1e4  # times that: a difference that stays below it is one between mirror images
BEYOND = 0.1  # of a step: how far outside it a zero on the first grid may lie, and its limit still inside
SECANT_STEPS = 12
SURE = 10.0  # times their errors: a change of the difference that gives its slope to a tenth


class Phase:
    """A stable stretch of a branch. It has no fold inside, so the place runs one way along it."""

    def __init__(self, energies: DiscreteEnergies, points: Sequence[Point]) -> None:
        self.energies, self.points = energies, sorted(points, key=lambda point: point.place)
        self.places = np.array([point.place for point in self.points])
        self.known: dict[float, Point | None] = {point.place: point for point in points}

    def at(self, place: float) -> Point | None:
        """Return the equilibrium at a place, or None if the phase does not reach it."""
        if place not in self.known and self.places[0] < place < self.places[-1]:
            before, after = self.around(place)
            share = (place - before.place) / (after.place - before.place)
            reference = newton(self.energies(place), (1 - share) * before.reference.w + share * after.reference.w)
            self.known[place] = None if reference is None else Point(reference, place)
        return self.known.get(place)

    def around(self, place: float) -> tuple[Point, Point]:
        after = int(np.clip(self.places.searchsorted(place), 1, len(self.points) - 1))
        return self.points[after - 1], self.points[after]


def exchanges(path: Path, curves: Sequence[Sequence[Point]]) -> list[Change]:
    """Return the places at which two phases have the least free energy, in ascending order."""
    energies, found = path.energies(), []
    stretches = (list(points) for curve in curves for stable, points in groupby(curve, _is_stable) if stable)
    phases = [Phase(energies, points) for points in stretches if len(points) > 1]
    for one, other in combinations(phases, 2):
        for ends in _brackets(one, other):
            change, thirds = _exchange(path, one, other, ends), [p for p in phases if p not in (one, other)]
            if change and not any(_is_lower(path, third, one, change.place) for third in thirds):
                found.append(change)
    return distinct(found)


def _is_stable(point: Point) -> bool:
    return not point.unstable and wall_mass(point.reference) <= PRESSED


def _brackets(one: Phase, other: Phase) -> Iterator[tuple[float, float]]:
    """Yield the steps in or near which the difference of the free energies is zero on the first grid."""
    low, high = max(one.places[0], other.places[0]), min(one.places[-1], other.places[-1])
    differences = {}
    for place in np.unique(np.clip(PLACES, low, high)).tolist() if low < high else []:
        a, b = one.at(place), other.at(place)
        if a and b and not is_same(a.reference, b.reference):
            differences[place] = _difference(a, b)
    for (left, (first, noise)), (right, (last, _)) in pairwise(differences.items()):
        if abs(last - first) > EQUAL * noise and -BEYOND <= first / (first - last) <= 1 + BEYOND:
            yield left, right


def _difference(one: Point, other: Point) -> tuple[float, float]:
    """Return the difference of the free energies on their own grid, and its round-off."""
    a, b = free_energy(one.reference), free_energy(other.reference)
    return a - b, ROUND_OFF * (1 + abs(a) + abs(b))


def _difference_in_the_limit(path: Path, one: Phase, other: Phase, place: float) -> tuple[float, float] | None:
    """Return the limit of that difference on fine grids, and its error."""
    a, b = one.at(place), other.at(place)
    if a is None or b is None:
        return None

    def measure(energies: DiscreteEnergies) -> tuple[Array, Array] | None:
        first, second = (newton(energies(place), p.reference.carried_to(energies(place))) for p in (a, b))
        if first is None or second is None or is_same(first, second):
            return None
        difference, noise = _difference(Point(first, place), Point(second, place))
        return np.array([difference]), np.array([noise])

    limit = grid_limit(path, a, measure)
    return limit and (float(limit[0][0]), float(limit[1][0]))


def _exchange(path: Path, one: Phase, other: Phase, ends: tuple[float, float]) -> Change | None:
    """Return the zero of the difference in the limit, by the secant method, or None if there is none near the step."""
    low, high = max(one.places[0], other.places[0]), min(one.places[-1], other.places[-1])
    left, right = ends
    # A phase may end at the step, and on finer grids a little sooner. So the first two places lie well inside.
    before, place, slope = (2 * left + right) / 3, (left + 2 * right) / 3, 0.0
    between = one.around(place)
    if old := _difference_in_the_limit(path, one, other, before):
        for _ in range(SECANT_STEPS):
            if (new := _difference_in_the_limit(path, one, other, place)) is None:
                break
            if abs(new[0] - old[0]) > SURE * (new[1] + old[1]):
                slope = (new[0] - old[0]) / (place - before)
            elif not slope and abs(new[0]) <= new[1]:
                return None  # mirror images, which only the grid tells apart
            elif not slope:
                break
            if abs(new[0]) <= 2 * new[1]:
                return Change(between[0], between, place, 2 * (abs(new[0]) + new[1]) / abs(slope))
            before, old, place = place, new, float(np.clip(place - new[0] / slope, low, high))
            if place == before:
                return None  # the zero lies beyond the interval, or beyond the end of a phase
    return Change(between[0], between, (left + right) / 2, np.inf)


def _is_lower(path: Path, third: Phase, one: Phase, place: float) -> bool:
    """Return whether a third phase has less free energy than one at a place."""
    a, b = third.at(place), one.at(place)
    if a is None or b is None:
        return False
    difference, error = _difference_in_the_limit(path, third, one, place) or _difference(a, b)
    return difference < -error
