"""The limit of values on growing boxes, where a power tail leaves an error A L⁻ᑫ in the size L of the box.

q can be tiny, so that no box holds most of what is missing. It is measured, and the error is extrapolated away.
"""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.convergence import best_limits

BOXES = 8  # each of two powers takes two, and four limits give a bound
LAST_FOUR = np.eye(4)[None]  # the rule that takes values as they are
UNSEEN = 50.0  # a scale, in allowed errors: changes below a thousandth of it need not show convergence
JITTER = 10.0  # the same in units of what was extrapolated, since that magnifies any unevenness
FLOORS = np.array([[4.0, 1.0, 0.0]])  # the multiples of the last three changes that a bound is at least


def beyond(sizes: Array, values: Array, noise: Array, allowed: Array, spare: int) -> tuple[Array, Array]:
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
    low, high = np.full(ratios.shape, np.log(1e-4)), np.full(ratios.shape, np.log(1e2))
    for _ in range(52):
        q = np.exp(middle := (low + high) / 2)
        too_slow = -np.expm1(-q * b) / np.expm1(q * a) > ratios
        low, high = np.where(too_slow, middle, low), np.where(too_slow, high, middle)
    left = np.where((ratios > 0) & (ratios < b / a), 1 / np.expm1(q * b), np.nan)  # in units of the last change
    return values[2:] + left * changes[1:], (1 + 2 * left[-1]) ** 2
