"""Arithmetic on values with error bars: the bar of a result holds its value for all arguments within their bars.

Errors add up as if they conspired, so nothing is assumed about how two of them are related.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array

FLOATS = np.finfo(float)
ROUND_OFF = 4 * FLOATS.eps  # relative: NumPy's vectorised functions are within four units in the last place
SINGULAR = "the bar of an argument reaches a value at which the result is infinite or undefined"
UNDEFINED = "the result is undefined, or beyond the range of floats"

# Real functions that are monotone in each argument on each side of zero.
OPERATIONS = frozenset(
    {np.add, np.subtract, np.multiply, np.divide, np.power, np.negative, np.positive, np.absolute}
    | {np.exp, np.expm1, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.square, np.maximum, np.minimum, np.tanh}
)


class Bar(NamedTuple):
    """An interval, or for a complex value a disc."""

    value: NDArray[Any]
    error: Array


@np.errstate(all="ignore")
def propagated(f: np.ufunc, arguments: Sequence[Bar]) -> tuple[NDArray[Any], Array, NDArray[np.str_]]:
    """Return f of the values, the most by which f moves within the bars, and why an entry is NaN.

    f is one of `OPERATIONS`.
    """
    in_the_plane = any(np.iscomplexobj(a.value) for a in arguments)
    value, error = _on_discs(f, *arguments) if in_the_plane else _on_intervals(f, arguments)

    # An argument of 0 or ±inf can give a true 0 or ±inf. From any others these are an underflow or an overflow.
    extreme = sum((np.isinf(a.value) | ((a.value == 0) & (a.error == 0))) for a in arguments) > 0
    undefined = np.isnan(value) | (np.isinf(value) & ~extreme)
    if f is np.divide:
        undefined |= arguments[1].value == 0
    error = error + np.where(np.isinf(value), 0.0, ROUND_OFF * (abs(value) + error))
    error = error + np.where((abs(value) < FLOATS.tiny) & ~extreme, 2 * FLOATS.smallest_subnormal, 0.0)

    reasons = np.select([undefined, ~np.isfinite(error)], [UNDEFINED, SINGULAR], "")
    return np.where(reasons == "", value, np.nan), np.where(reasons == "", error, np.nan), reasons


def _on_intervals(f: np.ufunc, arguments: Sequence[Bar]) -> Bar:
    """Take the extremes of f over the ends of each interval, and over zero where an interval holds it."""
    values, points = [a.value for a in arguments], [_critical_points(a) for a in arguments]
    if f is np.sqrt or f is np.power:
        # A root is asked of a number that is not negative, though its bar may reach below zero.
        root = True if f is np.sqrt else (values[1] % 1 != 0) & (values[1] > 0)
        floor = np.where(root & (points[0][-1] >= 0), 0.0, -np.inf)
        values[0], points[0] = np.maximum(values[0], floor), [np.maximum(x, floor) for x in points[0]]
    value = np.asarray(f(*values))
    corners = np.array([np.broadcast_to(f(*corner), value.shape) for corner in itertools.product(*points)])
    moves = np.where(corners == value, 0.0, abs(corners - value))
    return Bar(value, moves.max(axis=0))


def _critical_points(bar: Bar) -> list[Array]:
    """Return the lower end, the point nearest to zero and the upper end, with the ends rounded outwards."""
    exact = (bar.error == 0) | np.isinf(bar.value)
    low = np.where(exact, bar.value, np.nextafter(bar.value - bar.error, -np.inf))
    high = np.where(exact, bar.value, np.nextafter(bar.value + bar.error, np.inf))
    return [low, np.clip(0.0, low, high), high]


def _on_discs(f: np.ufunc, *arguments: Bar) -> Bar:
    """Bound f on the discs |z − a| ≤ r and |w − b| ≤ s by the sum of the sizes of its Taylor terms."""
    (a, r), (b, s) = arguments[0], arguments[-1]
    value = np.asarray(f(*(one.value for one in arguments)))
    if f in (np.negative, np.positive, np.absolute):
        return Bar(value, r)
    if f in (np.add, np.subtract):
        return Bar(value, r + s)
    if f in (np.multiply, np.square):
        return Bar(value, abs(a) * s + abs(b) * r + r * s)
    if f is np.divide:
        return Bar(value, (r + abs(value) * s) / np.maximum(abs(b) - s, 0.0))
    if f is np.exp:
        return Bar(value, abs(value) * np.expm1(r))
    if f is np.sqrt:
        b, s = np.array(0.5), np.array(0.0)
    elif f not in (np.log, np.power):
        return Bar(value, np.full(value.shape, np.inf))

    # The logarithm jumps on the negative axis, which only a whole power does not feel.
    whole = (f is np.power) & (s == 0) & (b == np.round(b.real))
    on_cut = (a.real < 0) & (abs(a.imag) <= r) & (r > 0) & ~whole
    log = np.log(a + 0j)
    spread = np.where(on_cut, np.inf, -np.log1p(-r / abs(a))) + ROUND_OFF * (1 + abs(log))
    if f is np.log:
        return Bar(value, spread)
    return Bar(value, abs(value) * np.expm1(abs(b) * spread + abs(log) * s + spread * s))
