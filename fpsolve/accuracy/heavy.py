"""The limit of values on growing boxes, where a power tail leaves an error A L⁻ᑫ in the size L of the box.

q can be tiny, so that no box holds most of what is missing. It is measured, and the error is extrapolated away.
"""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.grid_sequence import GridSequence, affordable_cells
from fpsolve.accuracy.quantity import Quantity
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.kernels.convergence import best_limits
from fpsolve.space.grid import lengths

BOXES = 8  # each of two powers takes two, and four limits give a bound
# By free axes: the growth of the box that is worth coarser cells, and the most. The least is for any work limit.
GROWTH, MOST_GROWTH, LEAST_GROWTH = {1: 16.0, 2: 4.0, 3: 2.0}, {1: 64.0, 2: 8.0, 3: 3.0}, 1.8
LEAST_STEPS = {1: 32, 2: 10, 3: 5}  # by dimension. Steps are chosen for the mass, and a drift moves far tails faster
WORK = 4  # the runs on all boxes cost about so many times that on the largest
SAFETY = 6.0  # the error of grid and steps in what lies beyond the box, over its change from the level below
ENOUGH = 1e-3  # of what lies beyond the box: an error that is not worth another round of runs
LAST_FOUR = np.eye(4)[None]  # the rule that takes values as they are
UNSEEN = 50.0  # a scale, in allowed errors: changes below a thousandth of it need not show convergence
JITTER = 10.0  # the same in units of what was extrapolated, since that magnifies any unevenness
SECOND_BOUND = 1.5  # the most by which the bound from the level below, which is rougher, raises that of a limit
NARROWER = 0.2  # a rise in (cell / width of a valley)² between boxes, which costs the far cells 1% of their mass
NECK = 10.0  # what lies further out along such a valley, at most, over what the cells show of it
EMPTY = 1e-9  # the mass along a side of the box below which no valley leaves there
POWERS, BISECTIONS = (1e-4, 1e2), 52  # the range in which q is sought, and the halvings that give all its bits
FLOORS = np.array([[4.0, 1.0, 0.0]])  # the multiples of the last three changes that a bound is at least


class Tail(NamedTuple):
    """What lies beyond a box, and its error: the part that a finer level would mend, and the rest."""

    value: Array
    grid_error: Array
    error: Array


def beyond_the_box(
    sequence: GridSequence, level: int, quantity: Quantity, entries: Indices, noise: Array, allowed: Array
) -> Tail:
    """Return what the box of a grid sequence misses of some entries, whose round-off and allowed error are given.

    It is taken on the finest level whose cells can be afforded on a box that has grown enough. The level below, with
    steps twice as long, shows the errors of grid and time in it.
    """
    free, steps = list(sequence.domain.free), len(sequence.run(level).step_ends)
    pieces = math.ceil(LEAST_STEPS[len(sequence.units)] / max(steps, 1))
    work = WORK * 2 * pieces * steps * sequence.stepping.evaluations
    most = min(affordable_cells(len(sequence.units), work), quantity.most_cells)
    rooms = [(most / math.prod(sequence.shape(k))) ** (1 / len(free)) for k in range(level + 1)]
    fine = max((k for k in range(1, level) if rooms[k] >= GROWTH[len(free)]), default=1)
    largest = min((GROWTH if steps else MOST_GROWTH)[len(free)], quantity.most_growth)
    growths = np.geomspace(1, np.clip(rooms[fine], LEAST_GROWTH, largest), BOXES)

    def missing(k: int, pieces: int) -> Array:
        runs = sequence.growing(k, growths, pieces)
        values = np.array([quantity.read(run, entries).values.ravel() for run in runs])
        sizes = np.array([run.grid.size for run in runs]) ** (1 / len(free))
        limit, bound = limits_in_size(sizes, values, noise.ravel(), allowed.ravel(), spare=2 if steps else 0)
        narrowed = (j for j, run in enumerate(runs[1:]) if _narrows(runs[0], run))
        if len(sequence.units) > 1 and (resolved := next(narrowed, None)) is not None:
            bound = bound + NECK * abs(limit - values[resolved])
        return np.reshape([np.nan_to_num(limit - values[0]), bound], (2, *allowed.shape))

    value, error = missing(fine, 2 * pieces)
    coarse, coarse_error = missing(fine - 1, pieces)
    from_grid = SAFETY * abs(value - coarse)
    if len(free) > 1:  # the boxes grow too little for the bound from one level to be trusted alone
        error = np.fmax(error, np.minimum(coarse_error, SECOND_BOUND * error))
    # A flow whose mass has diffused beyond the box follows the power only up to a front that no box may show.
    if lengths(sequence.box)[free].min() < sequence.solver.diffused < np.inf:
        error = error + abs(value)
    first, *_, last = sequence.growing(fine, growths, 2 * pieces)
    unseen = abs(quantity.read(first, entries).values + value) <= error + noise
    error = error + quantity.remainder(first, last, entries, unseen)
    if rooms[level] >= GROWTH[len(free)] and (from_grid > np.fmax(error, ENOUGH * abs(value))).any():
        return Tail(value, from_grid, error)
    return Tail(value, np.zeros(value.shape), error + from_grid)


@np.errstate(all="ignore")
def _narrows(first: Run, last: Run) -> bool:
    """Return whether a valley of m∞ that leaves the first box has narrowed on the last, whose cells lose mass."""

    def at_side(run: Run, axis: int, end: int) -> tuple[float, float]:
        """Return the mass on a side, and the largest second difference of its logarithm at the peak."""
        logs = np.moveaxis(run.reference.log_mass.reshape(run.grid.shape), axis, 0)[end]
        peak, bends = np.unravel_index(logs.argmax(), logs.shape), []
        for k in range(logs.ndim):
            line = logs[(*peak[:k], slice(None), *peak[k + 1 :])]
            bends.append(-np.diff(line, 2).take(peak[k] - 1, mode="clip"))
        return float(np.exp(logs).sum()), float(max(bends))

    sides = [
        (at_side(first, *side), at_side(last, *side)) for side in first.reference.energy.regularity.domain.free_ends
    ]
    return any(mass > EMPTY and far > near + NARROWER for (mass, near), (_, far) in sides)


def limits_in_size(sizes: Array, values: Array, noise: Array, allowed: Array, spare: int) -> tuple[Array, Array]:
    """Return the limit of each column of values on boxes of growing sizes, and a bound on its error.

    Up to `spare` of the largest boxes may be left out. Time steps do not mind the far tails, which can spoil those.
    """
    counts = range(len(sizes) - spare, len(sizes) + 1)
    limits, bounds = np.hstack([_levels(np.diff(np.log(sizes[:n])), values[:n], noise, allowed) for n in counts])
    best = np.where(np.isnan(bounds + limits), np.inf, bounds).argmin(axis=0), np.arange(len(noise))
    return limits[best], bounds[best]


def _levels(steps: Array, values: Array, noise: Array, allowed: Array) -> Array:
    """Return limits and bounds, each with one row for the values as they are and one for each power removed."""
    levels, small = [], UNSEEN * allowed
    while len(values) >= 4:
        limit, bound = best_limits(values[-4:].copy(), LAST_FOUR, FLOORS, steps[-3:], noise, small)
        values, gain = _power_limits(steps[1 - len(values) :], values)
        # A tail that falls faster than any power needs no extrapolation, but a slow one may hide beneath it.
        levels.append([limit, np.fmax(bound, 2 * abs(values[-1] - limit))])
        noise, small = noise * gain, np.fmax(small, JITTER * abs(values[-1] - limit))
    return np.stack(levels, axis=1)


def _power_limits(steps: Array, values: Array) -> tuple[Array, Array]:
    """Return the limit of v + A L⁻ᑫ through each three successive values, and what it multiplies round-off by.

    With steps a and b in log L, the ratio of the two changes is (1 − e⁻ᑫᵇ)/(eᑫᵃ − 1), which is solved by bisection.
    The limit is NaN where no positive q gives the ratio.
    """
    changes, a, b = np.diff(values, axis=0), steps[:-1, None], steps[1:, None]
    ratios = changes[1:] / changes[:-1]
    low, high = (np.full(ratios.shape, np.log(q)) for q in POWERS)
    for _ in range(BISECTIONS):
        q = np.exp(middle := (low + high) / 2)
        too_slow = -np.expm1(-q * b) / np.expm1(q * a) > ratios
        low, high = np.where(too_slow, middle, low), np.where(too_slow, high, middle)
    left = np.where((ratios > 0) & (ratios < b / a), 1 / np.expm1(q * b), np.nan)  # in units of the last change
    return values[2:] + left * changes[1:], (1 + 2 * left[-1]) ** 2
