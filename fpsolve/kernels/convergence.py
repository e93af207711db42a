"""Judging how far the last of four approximations is from their limit."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import inlined, kernel

SLOWEST = 0.3  # the order assumed of a sequence that shows less
TAIL_SAFETY = 3.0
REGULAR = 0.03  # ratios of successive slopes that agree to this are not those of round-off


@inlined
def _tail(a: float, b: float, c: float, d: float, steps: Array, floor: Array) -> tuple[float, float]:
    """Return a bound on |d − limit| and the observed order q, for values at spacings that fall by e^steps.

    The slopes against log h of an error C hᑫ fall like hᑫ, and the error is the last slope divided by q.
    A last slope that is smaller than the earlier two predict is taken for luck, and the bound is at least
    the `floor` multiples of the last three changes.
    """
    first, second, third = abs(b - a) / steps[0], abs(c - b) / steps[1], abs(d - c) / steps[2]
    first, second = first + 1e-320, second + 1e-320
    slope = max(third, second * min(1.0, second / first)) + 1e-320
    recent = 2 * np.log(second / slope) / (steps[1] + steps[2])
    overall = np.log(first / slope) / (steps[1] + (steps[0] + steps[2]) / 2)
    order = max(min(recent, overall), SLOWEST)
    least = steps[2] * max(floor[0] * slope, floor[1] * second, floor[2] * first)
    return max(least, slope * TAIL_SAFETY * np.exp(-order * steps[2] / 2) / order), overall


@inlined
def _regular(four: Array, steps: Array) -> bool:
    """Return whether the slopes against log h fall by one ratio. Then more is to come, however small they are."""
    first, second, third = (
        (four[1] - four[0]) / steps[0],
        (four[2] - four[1]) / steps[1],
        (four[3] - four[2]) / steps[2],
    )
    if first == 0 or second == 0:
        return False
    return bool(0 < third / second < 1 and abs(third / second - second / first) < REGULAR * third / second)


@kernel
def best_limits(values: Array, rules: Array, floors: Array, steps: Array, noise: Array, scale: Array) -> Array:
    """Return, as two rows, the limit with the tightest bound and that bound, for each column of values.

    Each rule turns the values on all grids into four successive approximations; rule 0 takes the last four
    as they are. The bound is infinite where these move noticeably and show no convergence.
    """
    result, four = np.empty((2, values.shape[1])), np.empty(4)
    for column in range(values.shape[1]):
        last = values[-1, column]
        result[0, column], result[1, column] = last, np.inf
        moved, expected = 0.0, True
        for k, rule in enumerate(rules):
            for row in range(4):
                four[row] = 0.0
                for grid in range(len(values)):
                    if rule[row, grid]:
                        four[row] += rule[row, grid] * (values[grid, column] - last)
            bound, order = _tail(four[0], four[1], four[2], four[3], steps, floors[k])
            change, rounding = max(abs(four[3] - four[2]), abs(four[2] - four[1])), 0.0
            for grid in range(len(values)):
                rounding += abs(rule[3, grid]) * noise[column]
            if k == 0:
                moved, expected = change, order > 1.5
                if not (order > 0.5 or change < 1e-3 * scale[column] + 4 * rounding):
                    break
            elif not (expected or change < 0.1 * moved):
                continue  # extrapolate only where the grids show the order that the rule removes
            bound = (change if change < 4 * rounding and not _regular(four, steps) else bound) + rounding
            if bound < result[1, column]:
                result[0, column], result[1, column] = last + four[3], bound
    return result


@kernel
def settled_bounds(values: Array, noise: Array) -> Array:
    """Return a bound on the error of the last of three values that converge fast, but not steadily, for each column.

    With changes a and b that shrink by r, it is b (2.5 + r/(1 − r)). Errors of high order change sign, so the last
    change can be small by luck, and the bound is at least half the one before.
    """
    bounds = np.empty(len(noise))
    for k in range(len(noise)):
        a, b = abs(values[1, k] - values[0, k]), abs(values[2, k] - values[1, k])
        shrink = min(b / (a + 1e-320), 0.8)
        bounds[k] = max(b * (2.5 + shrink / (1 - shrink)), a / 2) + noise[k] if a + b < np.inf else np.inf
    return bounds
