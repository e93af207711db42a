"""Where densities have zeros or poles, on points, curves or surfaces, and the orders that decide what is integrable.

If f is of order γ across a set of codimension k, ∫fᵖ converges there just when pγ + k > 0.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.space.extent import directions
from fpsolve.space.grid import open_mesh
from fpsolve.space.lines import SHIFT
from fpsolve.space.simplex import descend
from fpsolve.space.survey import Survey

SAMPLES = {1: 1024, 2: 96, 3: 32}  # on each axis
BEND = 0.01  # of log f between samples. A zero of order γ makes about γ or more, and a pole the opposite
SUSPECTS = 24  # sharpest bends that are followed
DISTANCES = np.geomspace(4.0**-3, 4.0**-19, 17)  # in sizes of the box, between which orders are measured
STEADY = 1e-7  # a change of the order from one distance to the next that is as good as none
LAWLESS = 0.02  # an order that always changes by more is not that of a power
FLAT = 2e-3  # a lower order is that of a function with a finite limit
FLOOR = 0.3  # an order that has fallen below this, and goes on falling, ends at such a limit
PROBE = 5  # the one of the DISTANCES at which the directions across a zero are counted
NULL = 1e-5  # of the largest eigenvalue: a smaller one belongs to a direction along the zero
GENERAL = np.array([0.8, 0.49, 0.35])  # a direction that is unlikely to be special
INSIDE = 0.538  # and such a share of an axis
SAME = 1e-3  # the relative difference of orders that count as equal
BRACKETING = DISTANCES[[4, 8]]  # between which the change of log f tells whether a crossing is worth following
NO_ORDER, LEAST_DOUBT = 1e-10, 1e-9  # the round-off in a measured order, and the doubt that covers it
OUTERMOST = 8  # orders from which an essential zero is read

Logarithm = Callable[..., Array]


class Singularity(NamedTuple):
    """The `orders` of some functions at one `place`, known to within `doubt`, and its `codimension`.

    A zero like that of x² + y⁴ counts with 1 + 2/4. One that is flatter than any power has an infinite order, and
    `essential` is then the power s of log f ≈ −c/distanceˢ.
    """

    place: Array
    orders: Array
    doubt: float
    codimension: float
    essential: float = 0.0


@np.errstate(all="ignore")
def singularities(logs: Sequence[Logarithm], which: int, side: int, box: Array, seen: Survey) -> list[Singularity]:
    """Return the zeros (`side` 1) or the poles (−1) in a box of one of several functions, given by their logarithms."""
    low, sizes = box[:, 0], box[:, 1] - box[:, 0]

    def in_shares(log_f: Logarithm) -> Callable[[Array], Array]:
        def values(shares: Array) -> Array:
            inside = ((shares >= 0) & (shares <= 1)).all(axis=-1)
            return np.where(inside, log_f(*np.moveaxis(low + sizes * shares.clip(0, 1), -1, 0)), np.nan)

        return values

    functions = [in_shares(log_f) for log_f in logs]
    known = [[(f.centre - low[k]) / sizes[k] for f in found] for k, found in enumerate(seen.features)]

    def depth(shares: Array) -> Array:
        return side * functions[which](shares)

    found: list[Singularity] = []
    for place in _lowest_near(depth, _suspects(depth, known), 1 / SAMPLES[len(box)]):
        order, doubt, essential = _order(depth, place, GENERAL[: len(box)])
        if not order > FLAT:
            continue
        orders = np.array([_order(f, place, GENERAL[: len(box)])[0] for f in functions])
        # One point of a curve or a surface stands for all that have its orders.
        if len(box) == 1 or not any(one.codimension == 1 and np.allclose(one.orders, orders, SAME) for one in found):
            found.append(Singularity(low + sizes * place, orders, doubt, _codimension(depth, place, order), essential))
    return found


def _suspects(depth: Callable[[Array], Array], known: Sequence[Sequence[float]]) -> Array:
    """Return the places where samples bend upwards most sharply, and those where known features and walls cross."""
    d, count = len(known), SAMPLES[len(known)]
    mesh = np.stack(np.broadcast_arrays(*open_mesh([np.arange(SHIFT, count) / count] * d)), axis=-1)
    values, bends = depth(mesh), np.zeros(mesh.shape[:-1])
    for axis in range(d):
        own = np.pad(np.diff(values, 2, axis), [(int(k == axis),) * 2 for k in range(d)])
        beside = np.fmax(np.roll(own, 1, axis), np.roll(own, -1, axis))
        # A smooth bend is much the same at the next samples but one.
        smooth = np.fmax(np.roll(own, 2, axis), np.roll(own, -2, axis))
        bends = np.fmax(bends, np.where((own >= beside) & (own < np.inf), own - smooth, 0.0))
    ranked = np.argsort(-bends, axis=None)[: np.count_nonzero(bends > BEND)]
    chosen = np.append(ranked[:SUSPECTS], ranked[SUSPECTS :: 1 + len(ranked) // SUSPECTS])
    marks = [[0.0, 1.0, INSIDE, *(s for s in found[: SUSPECTS // d**2] if 0 < s < 1)] for found in known]
    crossings = np.stack(np.meshgrid(*marks), axis=-1).reshape(-1, d)
    sharp = [abs(np.diff(_ray(depth, place, GENERAL[:d], BRACKETING))[0]) > BEND for place in crossings]
    return np.vstack([mesh.reshape(-1, d)[chosen], crossings[sharp]])


def _lowest_near(depth: Callable[[Array], Array], places: Array, step: float) -> Array:
    """Return the lowest point within two steps of each place, once the fall of the background is taken off."""
    axes = np.eye(places.shape[1])
    far_left, left, right, far_right = (depth(places[:, None] + n * step * axes) for n in (-6, -3, 3, 6))
    slopes, bends = (right - left) / (6 * step), (far_left + far_right - left - right) / (54 * step**2)
    slopes, bends = (np.where(np.isfinite(part), part, 0.0) for part in (slopes, np.minimum(bends, 0.0)))

    def height(points: Array, chosen: Indices) -> Array:
        moves = points - places[chosen, None]
        background = (moves * (slopes[chosen, None] + moves * bends[chosen, None])).sum(axis=2)
        return np.where(abs(moves).max(axis=2) <= 2 * step, depth(points) - background, np.nan)

    inwards = np.where(places < 0.5, step, -step)[:, None] / 2
    simplices = places[:, None] + np.vstack([0 * axes[0], axes]) * inwards
    return descend(height, simplices, lambda points: points.clip(0, 1))[0] if len(places) else places


def _ray(f: Callable[[Array], Array], place: Array, direction: Array, distances: Array) -> Array:
    """Return f at some distances from a place: the mean of both sides, or the one side on which it is finite."""
    direction = np.where(place == 0, abs(direction), np.where(place == 1, -abs(direction), direction))  # off the walls
    sides = f(place + np.array([1, -1])[:, None, None] * distances[:, None] * direction)
    counts = np.isfinite(sides).sum(axis=1)
    return np.asarray(sides[counts >= counts.max() - len(distances) // 4].mean(axis=0))


def _order(f: Callable[[Array], Array], place: Array, direction: Array) -> tuple[float, float, float]:
    """Return d f / d log(distance) as near to a place as that is steady, its doubt, and its power if it blows up."""
    powers = -np.diff(_ray(f, place, direction, DISTANCES)) / np.log(4)
    # A floor, as of x² + 1e-12, makes the powers die away smoothly. Round-off cuts them off at once.
    dying = (abs(powers[:-1]) < FLOOR) & (abs(powers[1:]) > NO_ORDER) & (powers[:-1] / powers[1:] > 3)
    if (dying[1:] & dying[:-1]).any():
        return 0.0, 0.0, 0.0
    changes = np.nan_to_num(abs(np.diff(powers)), nan=np.inf)
    changes = np.maximum(changes[1:], changes[:-1])  # rounded values can agree once by luck
    k = np.flatnonzero(changes <= max(STEADY, changes.min()))[-1]
    if changes[k] < LAWLESS:
        return float(powers[k + 1]), float(2 * changes[k] + LEAST_DOUBT), 0.0
    rates = np.log(powers[1:OUTERMOST] / powers[: OUTERMOST - 1]) / np.log(4)
    return (np.inf * np.sign(powers[0]), 0.0, float(rates[-1])) if (rates > LAWLESS).all() else (0.0, 0.0, 0.0)


def _codimension(depth: Callable[[Array], Array], place: Array, order: float) -> float:
    """Count the directions across a zero, by the rank of the quadratic form that fits f^(2/order) around it."""
    d = len(place)
    if d == 1 or order == np.inf:
        return float(d)
    units = directions(d, 2)
    logs = np.array([_ray(depth, place, unit, DISTANCES[[PROBE]])[0] for unit in units])
    units, logs = units[np.isfinite(logs)], logs[np.isfinite(logs)]
    if not len(logs):
        return float(d)
    products = (units[:, :, None] * units[:, None, :]).reshape(len(units), -1)
    form = np.linalg.lstsq(products, np.exp(2 * (logs - logs.max()) / order))[0].reshape(d, d)
    sizes, axes = np.linalg.eigh(form)
    count = 0.0
    for size, axis in zip(abs(sizes), axes.T, strict=True):
        if size > NULL * abs(sizes).max():
            count += 1
            continue
        step = 0.5 / SAMPLES[d]
        beside = place + 4 * step * axis * (1 if depth(place + 4 * step * axis) < np.inf else -1)
        if not _order(depth, _lowest_near(depth, beside[None], step)[0], GENERAL[:d])[0] > FLAT:  # it does not go on
            along = np.diff(_ray(depth, place, axis, DISTANCES[2:0:-1]))[0] / np.log(4)
            count += order / max(round(along, 1), order)
    return count
