"""The values of a parameter at which stability changes along a branch, in the limit of fine grids.

A curvature 1 + λ of the free energy is zero there. Where two branches cross and no symmetry makes them, the error
of a grid parts them: it shows two folds close together, or only a curvature that comes near zero.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.measures.estimate import Estimate
from fpsolve.pde.branches import ACROSS, PRESSED, SETTLED, SHORT, SPAN, UNSTABLE, DiscreteEnergies, Point, crossing
from fpsolve.pde.path import Path
from fpsolve.schemes.richardson import ROUGH_RULES, WALL_RULES, extrapolate
from fpsolve.solvers.search import newton, wall_mass
from fpsolve.space.interpolation import interpolate
from fpsolve.steady.modes import curvatures

REFINEMENTS = (4, 5, 6, 8, 10, 12)  # quarters of the cells that the branches were followed on
MARGIN = 0.15  # of the cells, that a wider box adds on each side
NEAR_ZERO = 0.25  # a curvature below which the error of a grid can decide its sign
LEAST_TILT, MOST_TILT = 1e-5, 0.02  # the range of the tilts that are fitted, and the most that a grid's error makes
NODES = np.cos(np.pi * np.arange(7) / 6)  # Chebyshev's, for that fit
LEBESGUE = 3.0  # the most by which that fit magnifies errors at the nodes
ROUND_OFF = 1e-12  # of a tilt

FIRST_RADIUS, FIRST_TILT = 0.02, 0.01  # from which the searches for a window and for a tilt start
CENTRED = 0.1  # of its radius: a last move of a window that leaves the extremum well inside
SLOPE_NOISE = 10.0  # the round-off in the slope of a fit, over that in its values and its radius
PREDICTED = 0.02  # of the change between two grids: the error of the limit that they predict
DOUBLED = 8  # quarters of the cells


class Change(NamedTuple):
    """A change, as of stability, at a `point`, `between` two of a curve. `place` is the limit of fine grids."""

    point: Point
    between: tuple[Point, Point]
    place: float
    error: float  # infinite if the grids disagree

    @property
    def settled(self) -> bool:
        return bool(np.isfinite(self.error))

    @property
    def radius(self) -> float:
        """The error, or else how far the grid's own step reaches."""
        one, other = self.between
        return self.error if self.settled else max(one.length(other.state - one.state), SHORT)

    def repeats(self, other: "Change") -> bool:
        return abs(self.place - other.place) <= self.radius + other.radius


def distinct(changes: Sequence[Change]) -> list[Change]:
    """Return the changes within the interval in ascending order, each once, by its sharpest estimate."""
    kept: list[Change] = []
    for change in sorted(changes, key=lambda change: change.error):
        within = -change.error <= change.place <= SPAN + change.error
        if within and not any(change.repeats(known) for known in kept):
            kept.append(change)
    return sorted(kept, key=lambda change: change.place)


def critical_values(path: Path, changes: Sequence[Change], event: str = "stability changes") -> list[Estimate]:
    """Return the values of the parameter at the changes."""
    values = []
    for change in changes:
        value = path.value(change.place)
        if change.settled:
            error = max(abs(path.value(change.place + way * change.error) - value) for way in (1, -1))
            values.append(Estimate(value, error + 1e-15 * abs(value)))
        else:
            values.append(Estimate(np.nan, np.nan, f"{event} near {value:.4g}, but the grids disagree"))
    return values


def changes_on(path: Path, energies: DiscreteEnergies, curve: list[Point], known: Sequence[Change]) -> Iterator[Change]:
    """Yield the changes along a curve: where a curvature changes sign or dips to zero, or would on finer grids."""
    curve = [point for point in curve if wall_mass(point.reference) <= PRESSED]
    for one, other in pairwise(curve):
        yield from _sign_changes(path, energies, one, other)
    for before, point, after in zip([*curve[:1], *curve], curve, [*curve[1:], *curve[-1:]], strict=False):
        if not (len(curve) > 1 and _nearest_zero(point) < NEAR_ZERO):
            continue
        between = (point, before if after is point else after)
        if point.place in (0, SPAN):
            if _differs_in_the_limit(path, point):
                yield Change(point, between, point.place, np.inf)
        elif _dips(before, point, after):
            # A branch that leaves a fork touches zero there, and the fork is known from the other branch.
            reach = max(point.length(near.state - point.state) for near in (before, after))
            if all(point.length(change.point.state - point.state) > reach for change in known):
                yield from (Change(point, between, *found) for found in _near_crossing(path, point) or [])


def _dips(before: Point, point: Point, after: Point) -> bool:
    """Return whether a curvature is nearer to zero at a point than on either side, and keeps its sign."""
    same_signs = before.unstable == point.unstable == after.unstable
    return same_signs and _nearest_zero(point) <= min(_nearest_zero(before), _nearest_zero(after))


def _sign_changes(path: Path, energies: DiscreteEnergies, one: Point, other: Point) -> Iterator[Change]:
    """Yield the points between two at which a curvature changes sign."""
    step, (least, most) = other.state - one.state, sorted((one.unstable, other.unstable))
    regular = min(one, other, key=lambda point: len(point.family))  # on a crossing its mode would pass for a family's
    family, done = regular.family, -np.inf
    for which in range(least, most):
        found = crossing(energies, one.state, step, which, family)
        point = found[0] if found else one
        if abs(point.place - done) < SETTLED:  # a symmetry makes several cross at once
            continue
        done = point.place
        limits = [_crossing_limit(path, point, step, which, family) if found else (done, np.inf)]
        if most - least == 1:
            near = _near_crossing(path, regular, folded=True)
            if near is not None and np.isfinite(near).all():
                limits = near
        yield from (Change(point, (one, other), *limit) for limit in limits)


def _crossing_limit(path: Path, point: Point, step: Array, which: int, family: Array) -> tuple[float, float]:
    """Return the place at which curvature number `which` is zero, and its error."""

    def locate(energies: DiscreteEnergies) -> tuple[Array, Array] | None:
        there = energies(point.place)
        state = np.append(point.reference.carried_to(there), point.place)
        carried = interpolate(point.reference.grid, np.vstack([step[:-1], family]), there.grid.axes)
        found = crossing(energies, state, np.append(carried[0], step[-1]), which, carried[1:])
        return found and (np.array([found[0].place]), np.array([found[1]]))

    limit = grid_limit(path, point, locate)
    return (point.place, np.inf) if limit is None else (float(limit[0][0]), float(limit[1][0]))


def grid_limit(
    path: Path, point: Point, measure: Callable[[DiscreteEnergies], tuple[Array, Array] | None]
) -> tuple[Array, Array] | None:
    """Measure some values, and their round-off, on finer grids and in a wider box. Return limits and errors."""
    readings = []
    for quarters, margin in [*((quarters, 0.0) for quarters in REFINEMENTS), (4, MARGIN)]:
        if (reading := measure(path.energies(quarters, margin))) is None:
            return None
        readings.append(reading)
    values, noise = np.moveaxis(np.array(readings), 1, 0)
    rules = ROUGH_RULES if point.reference.energy.regularity.rough else WALL_RULES
    grids = np.ascontiguousarray(values[:-1])
    limit, error = extrapolate(REFINEMENTS, grids, noise.max(axis=0), np.ones(values.shape[1]), rules, False)
    return (limit, error + 4 * abs(values[-1] - values[0])) if np.isfinite(error).all() else None


def _near_crossing(path: Path, point: Point, folded: bool = False) -> list[tuple[float, float]] | None:
    """Return the place, with its error, at which two branches cross near a point, or the folds if they just fail to.

    Let g(p) be the tilt g·e of U/D, along the softest mode e, that puts a fold at the place p. The folds of the
    problem itself are the zeros of g. Branches cross where g has an extremum that is zero in the limit.
    Return None if g has no extremum near zero, or if the grid is `folded` at the point for another reason.
    """
    values, modes = point.reference.gains
    softest = abs(1 + values).argsort()[len(point.family) :]
    if not len(softest) or (window := _window(path, point, mode := modes[softest[0]])) is None:
        return None
    centre, radius, least, bend = window
    if folded and abs(point.place - centre) > 2 * np.sqrt(2 * abs(least / bend)) + 2 * ACROSS:
        return None
    nodes = np.clip(centre, radius, SPAN - radius) + radius * NODES

    def measure(energies: DiscreteEnergies) -> tuple[Array, Array] | None:
        if (tilts := _tilts(energies, point, mode, nodes)) is None:
            return None
        # What a fit of lower degree changes bounds the error of the fit.
        full, lower = (_extremum(Polynomial.fit(nodes, tilts, len(nodes) - k), centre) for k in (1, 2))
        noise = abs(full - lower) + ROUND_OFF * np.array([SLOPE_NOISE / abs(bend * radius), 1])
        return np.append(full, tilts), np.append(noise, np.full(len(nodes), noise[1]))

    if (limit := grid_limit(path, point, measure)) is None:
        return None
    (place, tilt, *tilts), (error, doubt, *doubts) = limit
    if abs(tilt) <= doubt:
        return [(place, error)]
    if tilt * bend > 0:
        return []
    g = Polynomial.fit(nodes, tilts, len(nodes) - 1)
    folds = [z.real for z in np.asarray(g.roots(), dtype=complex) if not z.imag and nodes[-1] <= z.real <= nodes[0]]
    if len(folds) < 2:
        return [(point.place, np.inf)]
    return [(fold, LEBESGUE * max(doubts) / abs(float(g.deriv()(fold)))) for fold in folds]


def _window(path: Path, point: Point, mode: Array) -> tuple[float, float, float, float] | None:
    """Return where g′ = 0, by Newton's method, a radius to fit g in, and g and g″ there. None if g is not small."""
    centre, radius = point.place, FIRST_RADIUS
    for _ in range(4):
        centre = float(np.clip(centre, radius, SPAN - radius))
        if (tilts := _tilts(path.energies(), point, mode, centre + radius * np.array([-1, 0, 1]))) is None:
            return None
        left, middle, right = tilts.tolist()
        slope, bend = (right - left) / (2 * radius), (left - 2 * middle + right) / radius**2
        if not slope**2 < 2 * MOST_TILT * abs(bend):
            return None
        centre, radius = centre - slope / bend, min(np.sqrt(2 * LEAST_TILT / abs(bend)), SPAN / 4)
        if abs(slope / bend) < CENTRED * radius:
            break
    least = middle - slope**2 / (2 * bend)
    return (centre, radius, least, bend) if 0 <= centre <= SPAN and abs(least) < MOST_TILT else None


def _extremum(g: Polynomial, near: float) -> Array:
    """Return the nearest place at which g′ = 0, and g there."""
    roots = np.asarray(g.deriv().roots(), dtype=complex)
    place = roots[abs(roots - near).argmin()].real
    return np.array([place, g(place)])


def _tilts(energies: DiscreteEnergies, point: Point, mode: Array, places: Array) -> Array | None:
    """Return for each place the multiple of the mode that, added to U/D, puts a fold there near the point."""
    grid, tilts = point.reference.grid, []
    there = energies(point.place)
    state = np.append(point.reference.carried_to(there), SPAN / 2)
    carried = interpolate(grid, np.vstack([mode, point.family]), there.grid.axes)
    which = int((np.sort(1 + point.reference.gains.values) < -_nearest_zero(point) + UNSTABLE).sum())
    for place in places:
        tilted = _tilted(energies(float(np.clip(place, 0, SPAN))), carried[0])
        if (found := crossing(tilted, state, np.append(FIRST_TILT * carried[0], 0.0), which, carried[1:])) is None:
            return None
        tilts.append(found[0].place - SPAN / 2)
    return np.array(tilts)


def _tilted(energy: DiscreteEnergy, mode: Array) -> DiscreteEnergies:
    """Return the energies with a multiple of the mode added, which is zero in the middle of the interval."""

    def tilted(place: float) -> DiscreteEnergy:
        other = copy(energy)
        other.fixed = energy.fixed + (place - SPAN / 2) * mode
        return other

    return tilted


def _nearest_zero(point: Point) -> float:
    """Return the least size of a curvature, other than those of a family."""
    sizes = abs(1 + point.reference.gains.values)
    return float(sizes[sizes > -UNSTABLE].min(initial=1.0))


def _differs_in_the_limit(path: Path, point: Point) -> bool:
    """Return whether a curvature has the other sign in the limit, as the grid with twice the cells predicts it."""
    finer = path.energies(DOUBLED)(point.place)
    if (reference := newton(finer, point.reference.carried_to(finer))) is None:
        return True
    coarse, fine = curvatures(point.reference), curvatures(reference)
    coarse, fine = coarse[: len(fine)], fine[: len(coarse)]
    limit = fine + (fine - coarse) / 3
    clear = (abs(limit) > PREDICTED * abs(fine - coarse) - UNSTABLE) & (abs(coarse) > -UNSTABLE)
    return bool((clear & (limit * coarse < 0)).any())
