"""Following a branch of equilibria on one grid by pseudo-arclength steps, and locating a change of stability."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import NEUTRAL, Reference, imbalance
from fpsolve.errors import ConvergenceError
from fpsolve.output.progress import pulse
from fpsolve.solvers.search import FLAT, wall_mass
from fpsolve.steady.attractor import deviation
from fpsolve.steady.modes import curvatures

SPAN = 6.0  # the length of the interval, in the units in which a change of w has its spread
LONGEST, SHORT = 0.3, 0.01  # steps; a branch begins with a short one
ACROSS = 2e-3  # the longest step over a change of stability, lest it leap the gap of a fork that is slightly broken
CLOSE = 1e-4  # a step so short that it keeps to its branch, whichever way it was aimed
MOST_POINTS = 4000  # on one branch
PRESSED = 1e-5  # the mass at a wall of the box at which a branch is left
UNSTABLE = -1e-6  # a second variation below this is negative, and not the zero of a family

SHORTEST = 1e-6  # a step below which a branch is stuck; also that of the difference in the parameter
ASTRAY, ON_COURSE = 0.15, 0.05  # the miss of a prediction, over its step, that halves the step, and that doubles it
LEAST_LOOP = 8  # points before a branch may have closed on itself
# Newton's method: its iterations; a step that is small enough, and for a crossing; the residual that may be left.
NEWTON_STEPS, SETTLED, SHARP, SOLVED = 30, 1e-8, 1e-12, 1e-6
SECANT_STEPS, ZERO = 25, 1e-11  # for a crossing, and a curvature that is zero but for round-off
WATCHED, LEAP = 8, 0.05  # the least curvatures that are compared, and a change of a small one that may hide two zeros
OVERSHOOT = 1.5  # times the way to the zero of a straight curvature
DiscreteEnergies = Callable[[float], DiscreteEnergy]  # of the place in the interval, from 0 to SPAN


class Point(NamedTuple):
    """An equilibrium at a place in the interval. Steps between points are arrays: w, and then the place."""

    reference: Reference
    place: float

    @property
    def state(self) -> Array:
        return np.append(self.reference.w, self.place)

    @property
    def unstable(self) -> int:
        """The number of unstable directions."""
        return int((1 + self.reference.gains.values < UNSTABLE).sum())

    @property
    def family(self) -> Array:
        """The changes of w that lead along a continuous family, as rows."""
        return self.reference.gains.modes[abs(1 + self.reference.gains.values) <= -UNSTABLE]

    def dual(self, step: Array) -> Array:
        """Return the row that takes the inner product with a step."""
        return np.append(self.reference.mass * (step[:-1] - self.reference.mass @ step[:-1]), step[-1])

    def towards(self, other: "Point") -> Array:
        """Return the step of length one that points at another point."""
        return (other.state - self.state) / other.length(other.state - self.state)

    def length(self, step: Array) -> float:
        return float(np.hypot(deviation(step[:-1], self.reference.mass), step[-1]))


def corrected(
    energies: DiscreteEnergies, state: Array, direction: Array, family: Array, tolerance: float = SETTLED
) -> Point | None:
    """Solve w = field(m) by Newton steps at right angles to `direction` and to the `family`.

    The first keeps the steps regular at a fold, and the second keeps them from sliding along the family.
    """
    slope, last = None, np.inf
    for count in range(NEWTON_STEPS):
        place = float(np.clip(state[-1], 0, SPAN))
        point = Point(Reference(energies(place), state[:-1]), place)
        reference, residual = point.reference, imbalance(point.reference)
        if slope is None or count % 4 == 3:
            shift = SHORTEST if place < SPAN / 2 else -SHORTEST
            slope = (imbalance(Reference(energies(place + shift), reference.w)) - residual) / shift
            (values, modes), mass = reference.gains, reference.weights
            rows = np.array([point.dual(row) for row in (direction, *np.pad(family, ((0, 0), (0, 1))))])
        # Along the modes the Jacobian is 1 + λ, and across them it is one.
        along = modes @ (mass * np.array([residual, slope])).T
        across = np.array([residual, slope]) - along.T @ modes
        border = rows[:, -1:] + rows[:, :-1] @ across[1:].T
        matrix = np.block([[np.diag(1 + values), -along[:, 1:]], [rows[:, :-1] @ modes.T, border]])
        scales = np.append(np.maximum(abs(1 + values), 1), np.ones(len(rows)))
        target = np.append(along[:, 0], -rows[:, :-1] @ across[0])
        shares = np.linalg.lstsq(matrix / scales[:, None], target / scales, rcond=FLAT)[0]
        step = np.append(shares[:-1] @ modes + across[0] + shares[-1] * across[1], shares[-1])
        size = point.length(step)
        if size < tolerance or last / 2 < size < SETTLED:
            return point if abs(target / scales).max() < SOLVED else None
        if not size < min(1.0, 2 * last):
            return None
        state, last = point.state + step, size
    return None


def followed(energies: DiscreteEnergies, start: Point, way: float) -> list[Point]:
    """Return the points after `start`, up to an end of the interval, the first one at a wall or the start again."""
    points, sideways = [start], np.append(0 * start.reference.w, 1.0)
    direction, step = way * sideways, SHORT
    while len(points) < MOST_POINTS:
        pulse()
        here = points[-1]
        if (here.place == SPAN and direction[-1] > 0) or (here.place == 0 and direction[-1] < 0):
            return points[1:]
        aim = here.state + step * direction
        if beyond := not 0 <= aim[-1] <= SPAN:
            end = float(np.clip(aim[-1], 0, SPAN))
            aim = here.state + (end - here.place) / direction[-1] * direction
        new = corrected(energies, aim, sideways if beyond else direction, here.family)
        miss = np.inf if new is None else here.length(new.state - aim) / step * (len(points) > 1)
        # Short steps keep to their own branch, and part changes of stability that lie close together.
        if new is None or miss > ASTRAY or _hides_a_change(here, new, step):
            trusted = miss < 1 or step < CLOSE
            if new and trusted and len(points) > 1 and 4 * step < here.length(here.state - points[-2].state):
                direction = here.towards(new)  # the last chord is too long to stand for the tangent
            if (step := step / 2) > SHORTEST:
                continue
            # Stuck on a fork, the branch ends there. Those that leave the fork are found from the one it met.
            if _nearly_flat(here) > len(start.family):
                regular = [k for k, point in enumerate(points) if _nearly_flat(point) <= len(start.family)]
                return points[1 : max(regular, default=0) + 1]
            break
        if wall_mass(new.reference) > PRESSED:
            return [*points[1:], new]
        new = new._replace(place=end) if beyond else new
        points.append(new)
        direction = here.towards(new)
        if len(points) > LEAST_LOOP and new.length(start.state - new.state) < step and way * direction[-1] > 0:
            return [*points[1:], start]
        step = min(step * (2.0 if miss < ON_COURSE else 1.0), LONGEST, max(_room(here, new), ACROSS))
    raise ConvergenceError("a branch of equilibria could not be followed; make the problem smooth in the parameter")


def crossing(
    energies: DiscreteEnergies, state: Array, step: Array, which: int, family: Array
) -> tuple[Point, float] | None:
    """Return where curvature number `which` is zero, near `state` + s `step`, and the error of that place.

    The secant method starts from s = 0 and 1. The zero curvatures along the `family` are left out.
    """
    tried: list[tuple[float, float, Point]] = []
    s = 0.0
    for _ in range(SECANT_STEPS):
        if (point := corrected(energies, state + s * step, step / abs(step).max(), family, SHARP)) is None:
            return None
        values = curvatures(point.reference)
        tried.append((s, float(np.delete(values, abs(values).argsort()[: len(family)])[which]), point))
        if len(tried) == 1:
            s = 1.0
            continue
        (before, old, _), (_, new, _) = tried[-2:]
        if new == old:
            return None
        if abs(new) < ZERO:
            slope = abs(tried[1][2].place - tried[0][2].place) / abs(tried[1][1] - tried[0][1])
            return point, 2 * slope * (abs(new) + SHARP) + ZERO
        s -= new * (s - before) / (new - old)
    return None


def _nearly_flat(point: Point) -> int:
    return int((abs(1 + point.reference.gains.values) < NEUTRAL).sum())


def _hides_a_change(here: Point, new: Point, step: float) -> bool:
    """Return whether a step may have leapt to another branch, or taken a small curvature across zero twice."""
    if step <= SHORT or new.unstable != here.unstable:
        return step > ACROSS and new.unstable != here.unstable
    old, now = _least_curvatures(here), _least_curvatures(new)
    return bool((abs(now - old) > LEAP + 0.5 * np.minimum(abs(old), abs(now))).any())


def _room(here: Point, new: Point) -> float:
    """Return a next step that passes the zero of a straight curvature, but not the vertex of one that dips to zero."""
    old, now = _least_curvatures(here), _least_curvatures(new)
    falling = (abs(now) < abs(old)) & (old * now > 0) & (abs(now) > -UNSTABLE)
    steps_to_zero = float((now[falling] / (old - now)[falling]).min(initial=np.inf))
    return OVERSHOOT * here.length(new.state - here.state) * steps_to_zero


def _least_curvatures(point: Point) -> Array:
    return np.sort(np.append(1 + point.reference.gains.values, np.ones(WATCHED)))[:WATCHED]
