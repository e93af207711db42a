"""Interval arithmetic: bounds on a formula and on its gradient over a box.

Bounds are rounded outwards, and hold wherever the formula is defined. At a kink the gradient is the hull of both sides,
and at a jump or a pole it is infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, inlined, kernel

OPERATIONS = (
    *("axis", "number", "sum", "product", "min", "logaddexp", "power", "abs", "step", "sin", "cos", "cosh"),
    *("exp", "log", "sinh", "tanh", "asin", "atan", "asinh", "erf", "erfc", "floor"),
)
AXIS, NUMBER, SUM, PRODUCT, MIN, LOGADDEXP, POWER, ABS, STEP, SIN, COS, COSH = range(12)
EXP, LOG, SINH, TANH, ASIN, ATAN, ASINH, ERF, ERFC, FLOOR = range(12, 22)
ROUNDING = 1e-15  # over four units in the last place, which the elementary functions keep
LARGEST = 1e308  # a lower bound stays below this, so that ∞ − ∞ cannot arise
TINY = 1e-300  # stands for whatever is smaller but not zero, since only a true zero outweighs infinity

Interval = tuple[float, float]
EVERYTHING, NIL, UNIT = (-math.inf, math.inf), (0.0, 0.0), (1.0, 1.0)


class Tape(NamedTuple):
    """A formula as rows, of which the last is its value."""

    rows: Indices  # an operation, and the earlier rows that it acts on, or the index of an axis
    numbers: Array  # a number, a constant exponent, or the value of a step at zero


class Enclosed(NamedTuple):
    """Bounds on each row of a tape over one box."""

    value: Array
    gradient: Array
    centre: Array  # the value at the centre of the box
    partial: Array  # the derivatives by its two operands


@kernel
def room_for(tape: Tape, dimension: int) -> Enclosed:
    n = len(tape.rows)
    return Enclosed(np.zeros((n, 2)), np.zeros((n, dimension, 2)), np.zeros((n, 2)), np.zeros((n, 2, 2)))


@inlined
def _outward(lo: float, hi: float) -> Interval:
    lo, hi = min(lo, LARGEST), max(hi, -LARGEST)
    lo, hi = 0.0 if 0 < lo <= TINY else lo, 0.0 if -TINY <= hi < 0 else hi
    lo, hi = lo - ROUNDING * abs(lo), hi + ROUNDING * abs(hi)
    return (lo, hi) if lo <= hi else EVERYTHING


@inlined
def _not_zero(a: float) -> float:
    """Return a result that is known not to be zero, though it may have underflowed."""
    return math.copysign(TINY, a) if abs(a) < TINY else a


@inlined
def _plus(u: Interval, w: Interval) -> Interval:
    return _outward(u[0] + w[0], u[1] + w[1])


@inlined
def scaled(a: float, b: float) -> float:
    """Return a product in which zero outweighs infinity."""
    return _not_zero(a * b) if a != 0 and b != 0 else 0.0


@inlined
def _times(u: Interval, w: Interval) -> Interval:
    if u == UNIT or w == NIL:  # as most factors of the chain rule are
        return w
    return u if w == UNIT else _product(u, w)


@in_place
def _product(u: Interval, w: Interval) -> Interval:
    a, b, c, d = scaled(u[0], w[0]), scaled(u[0], w[1]), scaled(u[1], w[0]), scaled(u[1], w[1])
    return _outward(min(min(a, b), min(c, d)), max(max(a, b), max(c, d)))


@inlined
def magnitudes(u: Interval) -> Interval:
    """Return the least and the greatest |u|."""
    return max(max(u[0], -u[1]), 0.0), max(-u[0], u[1])


@in_place
def _power(u: Interval, n: float) -> Interval:
    if n == 0 or n == 1:
        return u if n else UNIT
    whole = np.floor(n) == n
    if np.floor(n / 2) == n / 2:
        u = magnitudes(u)
    elif not whole:
        if u[1] < 0:
            return EVERYTHING
        u = (max(u[0], 0.0), u[1])
    elif n < 0 and u[0] < 0 <= u[1]:
        return EVERYTHING
    u = (u[0] + 0.0, u[1] + 0.0)  # no negative zeros
    if abs(n) <= 16 and whole:  # products are quicker, and each rounds once
        a, b = u[0] ** int(abs(n)), u[1] ** int(abs(n))
        if n < 0:
            a, b = 1 / a if a != 0 else math.copysign(math.inf, a), 1 / b if b != 0 else math.copysign(math.inf, b)
    else:
        a, b = u[0] ** n, u[1] ** n
    a, b = _not_zero(a) if u[0] != 0 else a, _not_zero(b) if u[1] != 0 else b
    a, b = _outward(min(a, b), max(a, b))
    return _outward(a, b)


@in_place
def _wave(u: Interval, a: float, b: float, crest: float) -> Interval:
    """Bound a sinusoid that is a and b at the ends of u, and has a crest at `crest` turns."""
    first, last = _outward(u[0] / (2 * math.pi), u[1] / (2 * math.pi))
    if not last - first < 1:
        return -1.0, 1.0
    lo, hi = _outward(min(a, b), max(a, b))
    has_crest = np.floor(last - crest) >= first - crest
    has_trough = np.floor(last - crest - 0.5) >= first - crest - 0.5
    return -1.0 if has_trough else max(lo, -1.0), 1.0 if has_crest else min(hi, 1.0)


@in_place
def _monotone(operation: int, u: float) -> float:
    if operation == EXP:
        return _not_zero(math.exp(u))
    if operation == LOG:
        return math.log(u) if u > 0 else -math.inf
    if operation == SINH:
        return math.sinh(u)
    if operation == TANH:
        return math.tanh(u)
    if operation == ASIN:
        return math.asin(min(max(u, -1.0), 1.0))
    if operation == ATAN:
        return math.atan(u)
    if operation == ASINH:
        return math.asinh(u)
    return math.erf(u) if operation == ERF else _not_zero(math.erfc(u))


@inlined
def _step(u: float, at_zero: float) -> float:
    return 1.0 if u > 0 else 0.0 if u < 0 else at_zero


@in_place
def _image(operation: int, u: Interval, w: Interval, number: float) -> Interval:
    """Bound the result of one operation."""
    if operation == SUM:
        return _plus(u, w)
    if operation == PRODUCT:
        return _times(u, w)
    if operation == POWER:
        return _power(u, number)
    if operation == MIN:
        return min(u[0], w[0]), min(u[1], w[1])
    if operation == LOGADDEXP:
        return _outward(np.logaddexp(u[0], w[0]) - ROUNDING, np.logaddexp(u[1], w[1]) + ROUNDING)
    if operation == ABS:
        return magnitudes(u)
    if operation == STEP:
        return _step(u[0], number), _step(u[1], number)
    if operation == FLOOR:
        return np.floor(u[0]), np.floor(u[1])
    if operation == SIN:
        return _wave(u, np.sin(u[0]), np.sin(u[1]), 0.25)
    if operation == COS:
        return _wave(u, np.cos(u[0]), np.cos(u[1]), 0.0)
    if operation == COSH:
        return _outward(math.cosh(magnitudes(u)[0]), math.cosh(magnitudes(u)[1]))
    if operation == LOG and u[1] < 0:
        return EVERYTHING
    a, b = _monotone(operation, u[0]), _monotone(operation, u[1])
    return _outward(min(a, b), max(a, b))


@inlined
def difference(u: Interval, w: Interval) -> Interval:
    return _plus(u, (-w[1], -w[0]))


@in_place
def _partials(operation: int, u: Interval, w: Interval, number: float, value: Interval) -> tuple[Interval, Interval]:
    """Bound the derivatives of one operation, whose result is `value`, by u and by w."""
    meets_zero = u[0] <= 0 <= u[1]
    if operation == SUM:
        return UNIT, UNIT
    if operation == PRODUCT:
        return w, u
    if operation == MIN:
        return (UNIT, NIL) if u[1] < w[0] else (NIL, UNIT) if w[1] < u[0] else ((0.0, 1.0), (0.0, 1.0))
    if operation == LOGADDEXP:
        by_u, by_w = _image(EXP, difference(w, u), NIL, 0.0), _image(EXP, difference(u, w), NIL, 0.0)
        return _power(_plus(UNIT, by_u), -1.0), _power(_plus(UNIT, by_w), -1.0)
    if operation == POWER:
        slope = EVERYTHING if number < 0 and meets_zero else _times((number, number), _power(u, number - 1))
    elif operation == ABS:
        slope = (1.0 if u[0] > 0 else -1.0, -1.0 if u[1] < 0 else 1.0)
    elif operation == STEP:
        slope = (0.0, math.inf) if meets_zero else NIL
    elif operation == FLOOR:
        slope = NIL if value[0] == value[1] < u[0] else (0.0, math.inf)
    elif operation == EXP:
        slope = value
    elif operation == LOG:
        slope = _power((max(u[0], 0.0), max(u[1], 0.0)), -1.0)
    elif operation in (SIN, SINH, COSH):
        slope = _image(COS if operation == SIN else COSH if operation == SINH else SINH, u, NIL, 0.0)
    elif operation == COS:
        slope = difference(NIL, _image(SIN, u, NIL, 0.0))
    elif operation == TANH:
        slope = _power(_image(COSH, u, NIL, 0.0), -2.0)
    elif operation == ASIN:
        slope = _power(difference(UNIT, _power(u, 2.0)), -0.5)
    elif operation in (ATAN, ASINH):
        slope = _power(_plus(UNIT, _power(u, 2.0)), -1.0 if operation == ATAN else -0.5)
    else:
        factor = (2.0 if operation == ERF else -2.0) / math.sqrt(math.pi)
        slope = _times((factor, factor), _image(EXP, difference(NIL, _power(u, 2.0)), NIL, 0.0))
    return slope, NIL


@inlined
def interval_at(table: Array, k: int) -> Interval:
    return table[k, 0], table[k, 1]


@inlined
def _store(table: Array, k: int, bounds: Interval) -> None:
    table[k, 0], table[k, 1] = bounds


@inlined
def middle(box: Array, axis: int) -> float:
    """Return the middle of a side, or its point nearest to zero if it is endless."""
    lo, hi = interval_at(box, axis)
    return lo / 2 + hi / 2 if hi - lo < math.inf else min(max(0.0, lo), hi)


@in_place
def enclose(tape: Tape, box: Array, rows: Enclosed) -> Interval:
    """Bound every row over a box, and return the bounds on the last.

    Each is what its operands allow, cut down to the mean value form f(c) + ∇f(box)·(box − c), whose excess falls
    with the square of the size of the box.
    """
    for k in range(len(tape.rows)):
        operation, a, b, number = tape.rows[k, 0], tape.rows[k, 1], tape.rows[k, 2], tape.numbers[k]
        if operation <= NUMBER:
            for axis in range(len(box)):
                _store(rows.gradient[k], axis, UNIT if operation == AXIS and axis == a else NIL)
            at_centre = middle(box, a) if operation == AXIS else number
            _store(rows.centre, k, (at_centre, at_centre))
            _store(rows.value, k, interval_at(box, a) if operation == AXIS else (number, number))
            continue
        u, w = interval_at(rows.value, a), interval_at(rows.value, b)
        value = _image(operation, u, w, number)
        by_u, by_w = _partials(operation, u, w, number, value)
        form = _image(operation, interval_at(rows.centre, a), interval_at(rows.centre, b), number)
        _store(rows.centre, k, form)
        _store(rows.partial[k], 0, by_u)
        _store(rows.partial[k], 1, by_w)
        for axis in range(len(box)):
            slope = _times(by_u, interval_at(rows.gradient[a], axis))
            if operation <= LOGADDEXP:
                slope = _plus(slope, _times(by_w, interval_at(rows.gradient[b], axis)))
            _store(rows.gradient[k], axis, slope)
            c = middle(box, axis)
            form = _plus(form, _times(slope, _outward(box[axis, 0] - c, box[axis, 1] - c)))
        lo, hi = max(value[0], form[0]), min(value[1], form[1])
        _store(rows.value, k, (lo, hi) if lo <= hi else value)  # they can part where f is undefined
    return interval_at(rows.value, len(tape.rows) - 1)


@kernel
def enclose_all(tape: Tape, boxes: Array) -> tuple[Array, Array]:
    """Return bounds on a formula and on its gradient over each of the boxes."""
    count, dimension = boxes.shape[0], boxes.shape[1]
    values, gradients, rows = np.empty((count, 2)), np.empty((count, dimension, 2)), room_for(tape, dimension)
    for i in range(count):
        _store(values, i, enclose(tape, boxes[i], rows))
        for axis in range(dimension):
            _store(gradients[i], axis, interval_at(rows.gradient[-1], axis))
    return values, gradients
