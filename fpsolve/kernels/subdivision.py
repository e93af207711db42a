"""Subdividing a box until interval bounds show where a formula is sharp, and where it has wells."""

import math

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels import intervals as op
from fpsolve.kernels.compiler import in_place, inlined, kernel
from fpsolve.kernels.intervals import Enclosed, Interval, Tape, enclose, interval_at, magnitudes, room_for, scaled

RADIANS = 4.0  # of an argument across a cell that counts as resolved: too little to hold a whole wave or bump
LOW_DEGREE = 8  # a whole power up to this one makes no narrow feature
DOMINANT = 25.0  # the gap between two logarithms at which their sum is the larger, to 1e-11
# Unresolved cells at which a subdivision ends. Along one axis they count features; beyond, they follow a curve.
MOST_ON_A_LINE, MOST_ON_A_CURVE = 20_000, 512
NEIGHBOURS, ALIKE = 4.0, 3  # cells this many widths apart belong together, if as many halvings part their sizes at most
# How a cell ends. The last is added to one of the three before it, if the cell is left unresolved.
CLEAR, HALVED, SMOOTH, SINGULAR, SWITCH, UNFINISHED = -2, -1, 0, 1, 2, 4
UNDERFLOW = 1e-280  # a bound below this is only what is left of zero
FLAT = 0.5  # a cell over which a height varies by less lies within one well


@inlined
def _width(u: Interval) -> float:
    return u[1] - u[0]


@inlined
def _is_switch(operation: int) -> bool:
    return operation in (op.MIN, op.ABS, op.STEP, op.FLOOR)


@inlined
def _argument(tape: Tape, row: int, table: Array) -> Interval:
    """Return what decides the shape of an operation: its operand, or the difference of its two."""
    u, w = interval_at(table, tape.rows[row, 1]), interval_at(table, tape.rows[row, 2])
    return op.difference(u, w) if tape.rows[row, 0] in (op.MIN, op.LOGADDEXP) else u


@in_place
def _radians(operation: int, u: Interval, number: float) -> float:
    """Return the width of u in units over which an operation changes its shape, or ∞ if u may hold a singularity."""
    least, most = magnitudes(u)
    whole = operation == op.POWER and number >= 0 and number % 1 == 0
    if operation <= op.PRODUCT or u[0] == u[1] or (whole and number <= LOW_DEGREE):
        return 0.0
    if _is_switch(operation):
        return math.inf if (np.floor(u[1]) >= u[0] if operation == op.FLOOR else least == 0) else 0.0
    if operation in (op.POWER, op.LOG):
        if u[1] < 0 and (operation == op.LOG or number % 1 != 0):
            return 0.0  # it is undefined throughout
        radians = max(abs(number), 3.0) * math.log(most / least) if least else math.inf
        return radians if least == 0 and not whole else min(radians, op.LARGEST)
    if operation == op.ASIN:
        return 0.0 if least > 1 else math.inf if most >= 1 else RADIANS * _width(u) / (1 - most)
    if operation == op.LOGADDEXP and least > DOMINANT:
        return 0.0
    if operation in (op.ATAN, op.ASINH):
        return min(RADIANS * _width(u) / math.hypot(1.0, least), op.LARGEST)
    return min(_width(u) * (2.0 if operation in (op.TANH, op.ERF, op.ERFC) else 1.0), op.LARGEST)


@in_place
def _influence(tape: Tape, row: int, rows: Enclosed, weights: Array) -> float:
    """Bound how much the variation of one row moves the formula: sup|∂f/∂row| times its width."""
    for k in range(len(weights)):
        weights[k] = 0.0
    weights[-1] = 1.0
    for k in range(len(weights) - 1, row, -1):
        for side in range(2 * (tape.rows[k, 0] > op.NUMBER)):
            weights[tape.rows[k, 1 + side]] += scaled(weights[k], magnitudes(interval_at(rows.partial[k], side))[1])
    value = interval_at(rows.value, row)
    saturated = _width(value) < 1e-14 * magnitudes(value)[0] and not _is_switch(tape.rows[row, 0])
    return 0.0 if saturated or min(weights[row], _width(value)) < UNDERFLOW else weights[row] * _width(value)


@inlined
def _steepness(tape: Tape, row: int, rows: Enclosed, axis: int) -> float:
    """Bound the slope of the argument of a row along an axis."""
    slope = magnitudes(interval_at(rows.gradient[tape.rows[row, 1]], axis))[1]
    if tape.rows[row, 0] <= op.LOGADDEXP:
        slope += magnitudes(interval_at(rows.gradient[tape.rows[row, 2]], axis))[1]
    return slope


@inlined
def _can_halve(cell: Array, box: Array, axis: int) -> bool:
    side = interval_at(cell, axis)
    return _width(side) > max(4e-15 * magnitudes(side)[1], 1e-16 * _width(interval_at(box, axis)))


@in_place
def _axis_to_halve(tape: Tape, row: int, rows: Enclosed, cell: Array, box: Array) -> int:
    """Return the axis along which the argument of a row varies most, or −1 if no digits are left."""
    best, most = -1, 0.0
    for axis in range(len(cell)):
        side = _width(interval_at(cell, axis))
        change = scaled(_steepness(tape, row, rows, axis), side)
        change = change if change < 1e200 else 1e250 * side / _width(interval_at(box, axis))
        if change > most and _can_halve(cell, box, axis):
            best, most = axis, change
    return best


@in_place
def _halve(cell: Array, axis: int, cut: float, halves: Array, first: int) -> None:
    for side in range(2):
        _store(cell, halves, first + side)
        halves[first + side, axis, 1 - side] = cut


@in_place
def _store(cell: Array, cells: Array, place: int) -> None:
    """Copy by a loop. To assign a slice, Numba would spend two seconds on compiling its error message."""
    for k in range(len(cell)):
        cells[place, k, 0], cells[place, k, 1] = cell[k, 0], cell[k, 1]


@kernel
def shaping_rows(tape: Tape) -> Indices:
    """Return the rows whose operation can make a feature narrower than its argument has."""
    shaping = np.empty(len(tape.rows), np.bool_)
    for row in range(len(tape.rows)):
        shaping[row] = _radians(tape.rows[row, 0], op.EVERYTHING, tape.numbers[row]) > 0
    return shaping.nonzero()[0]


@in_place
def _ending(tape: Tape, row: int, rows: Enclosed, negligible: float, coarse: bool, weights: Array) -> int:
    """Return how an operation stands on the cell that `rows` enclose: CLEAR, or how it would end there."""
    radians = _radians(tape.rows[row, 0], _argument(tape, row, rows.value), tape.numbers[row])
    # The influence of a kink shrinks with its cell, so past the first few halvings it is followed to the end.
    least = negligible if coarse or radians < math.inf else 0.0
    if radians <= RADIANS or _influence(tape, row, rows, weights) <= least:
        return CLEAR
    return SMOOTH if radians < math.inf else SWITCH if _is_switch(tape.rows[row, 0]) else SINGULAR


@kernel
def last_cells(tape: Tape, row: int, box: Array, negligible: float) -> tuple[Array, Indices, Indices]:
    """Halve cells until the operation of one row is resolved or negligible on each.

    Return the cells on which it was last unresolved, largest first, with their numbers of halvings and how they end.
    """
    d, rows, weights = len(box), room_for(tape, len(box)), np.empty(len(tape.rows))
    enclose(tape, box, rows)
    axes = 0
    for k in range(d):
        axes += _steepness(tape, row, rows, k) > 0 and box[k, 0] < box[k, 1]
    most = MOST_ON_A_LINE if axes < 2 else MOST_ON_A_CURVE
    # All cells in the order of their making, with their levels, their endings and their parents.
    cells, states = np.empty((64, d, 2)), np.zeros((64, 3), np.int64)
    _store(box, cells, 0)
    count, i, ended = 1, 0, False
    while i < count:
        level, parent = states[i, 0], states[i, 2]
        enclose(tape, cells[i], rows)
        states[i, 1] = ending = _ending(tape, row, rows, negligible, level <= 4 * d, weights)
        if ending != CLEAR:
            axis = _axis_to_halve(tape, row, rows, cells[i], box)
            # Round-off hides a multiple root within an interval that no halving resolves.
            rounding = 4 * _width(_argument(tape, row, rows.centre))
            if axis < 0 or _width(_argument(tape, row, rows.value)) <= rounding < 1e-12:
                states[i, 1] = max(ending, SINGULAR)
            elif ended := ended or (states[count - 1, 0] == level and count - i > 2 * most):
                states[i, 1] += UNFINISHED
            else:
                if count + 2 > len(cells):
                    cells, states = np.concatenate((cells, cells)), np.concatenate((states, states))
                _halve(cells[i], axis, op.middle(cells[i], axis), cells, count)
                for half in (count, count + 1):
                    states[half, 0], states[half, 2] = level + 1, i
                states[i, 1], count = HALVED, count + 2
        elif i and i % 2 == 0 and states[i - 1, 1] == CLEAR:
            states[parent, 1] = SMOOTH
        i += 1
    last = (states[:count, 1] >= SMOOTH).nonzero()[0]
    return cells[last], states[last, 0], states[last, 1]


@inlined
def _are_neighbours(one: Array, other: Array) -> bool:
    for k in range(len(one)):
        reach = NEIGHBOURS * max(one[k, 1] - one[k, 0], other[k, 1] - other[k, 0])
        if one[k, 0] - other[k, 1] > reach or other[k, 0] - one[k, 1] > reach:
            return False
    return True


@kernel
def clusters(cells: Array, levels: Indices) -> Indices:
    """Label neighbouring cells of like size alike. One beside far smaller ones only leads to them, and gets −1."""
    if len(cells) > 2 * MOST_ON_A_LINE:  # too many to compare in pairs, or to follow one by one
        return np.zeros(len(cells), np.int64)
    labels, apart = np.full(len(cells), -2), ALIKE * cells.shape[1]
    for i in range(len(cells)):
        for j in range(len(cells) - 1, i, -1):  # the smallest come last
            if levels[j] - levels[i] <= apart:
                break
            if _are_neighbours(cells[i], cells[j]):
                labels[i] = -1
                break
    pending = np.empty(len(cells), np.int64)
    for first in range(len(cells)):
        if labels[first] != -2:
            continue
        labels[first], pending[0], count = first, first, 1
        while count:
            count -= 1
            i = pending[count]
            for j in range(first + 1, len(cells)):
                if labels[j] == -2 and _are_neighbours(cells[i], cells[j]):
                    labels[j], pending[count] = first, j
                    count += 1
    return labels


@inlined
def _may_hold_a_minimum(cell: Array, gradient: Array, walls: Array) -> bool:
    """Return False if f falls all across a cell along some axis, and not towards a wall that the cell touches."""
    for k in range(len(cell)):
        if (gradient[k, 0] > 0 and cell[k, 0] > walls[k, 0]) or (gradient[k, 1] < 0 and cell[k, 1] < walls[k, 1]):
            return False
    return True


@kernel
def wells(tape: Tape, box: Array, walls: Array, bulk: Array, depth: float, budget: int) -> tuple[Array, Array]:
    """Return small cells that hold all local minima of f within `depth` of the least, and f at their centres.

    This is branch and bound. Cells are halved in asinh of the distance from the `bulk`, in units of its size, so far
    ones stay large. After `budget` cells the search ends with those that it has. A pole is no well.
    """
    d, rows = len(box), room_for(tape, len(box))
    centre, size = (bulk[:, 0] + bulk[:, 1]) / 2, (bulk[:, 1] - bulk[:, 0]) / 2
    cells, heights, count, kept, best = np.empty((budget, d, 2)), np.empty(budget), 1, 0, math.inf
    _store(box, cells, 0)
    for i in range(budget):
        if i == count:
            break
        cell = cells[i]
        value = enclose(tape, cell, rows)
        if value[0] > min(best + depth, op.LARGEST / 2) or not _may_hold_a_minimum(cell, rows.gradient[-1], walls):
            continue
        if value[0] > -math.inf:  # beside a pole the height says nothing of the mass
            best = min(best, rows.centre[-1, 1])
        axis, most, cut = -1, 0.0, 0.0
        for k in range(d):
            lo, hi = math.asinh((cell[k, 0] - centre[k]) / size[k]), math.asinh((cell[k, 1] - centre[k]) / size[k])
            change = scaled(magnitudes(interval_at(rows.gradient[-1], k))[1], cell[k, 1] - cell[k, 0])
            change = change if change < 1e200 and (hi - lo < 1 or change == 0) else 1e250 * (hi - lo)
            if change > most and _can_halve(cell, bulk, k):
                axis, most = k, change
                cut = centre[k] + size[k] * math.sinh((lo + hi) / 2) if hi - lo > 1e-3 else op.middle(cell, k)
        if axis >= 0 and _width(value) > FLAT and count + 2 <= budget:
            _halve(cell, axis, cut, cells, count)
            count += 2
        else:
            # The centre of a cell on the edge of a support can lie outside it.
            _store(cell, cells, kept)
            heights[kept] = rows.centre[-1, 1] if rows.centre[-1, 1] < op.LARGEST / 2 else value[0]
            kept += value[0] > -math.inf
    low = heights[:kept] <= best + depth
    return cells[:kept][low], heights[:kept][low]
