"""Where a sampled function lies below a level. Values that are not finite count as infinitely high."""

import math

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.kernels.compiler import inlined, kernel

WELLS = 8  # local minima that are followed although they look too high
EMPTY, FITTED, AGAIN = range(3)


@inlined
def _height(value: float) -> float:
    return value if abs(value) < math.inf else math.inf


@inlined
def _lowest(values: Array) -> int:
    """Return the index of the first of the lowest values."""
    best, least = 0, math.inf
    for i in range(len(values)):
        if -math.inf < values[i] < least:
            best, least = i, values[i]
    return best


@inlined
def _is_dip(f: Array, i: int, ceiling: float) -> bool:
    """Return whether a local minimum above the ceiling could reach it between samples."""
    left, middle, right = _height(f[i - 1]), _height(f[i]), _height(f[i + 1])
    return ceiling < middle < left and middle <= right and 2 * middle - (left + right) / 2 <= ceiling


@kernel
def _may_be_low(lines: Array, ceiling: float) -> Mask:
    """Mark the columns where some row is under the ceiling, or has one of the lowest dips."""
    count = lines.shape[1]
    low, dips = np.empty(count, np.bool_), np.empty(WELLS + 1)  # the lowest dips, in order
    for k in range(len(dips)):
        dips[k] = math.inf
    for row in range(len(lines)):
        for i in range(1, count - 1):
            if _is_dip(lines[row], i, ceiling):
                moving = lines[row, i]
                for k in range(len(dips)):
                    if moving < dips[k]:
                        dips[k], moving = moving, dips[k]
    for i in range(count):
        low[i] = False
        for row in range(len(lines)):
            height = _height(lines[row, i])
            dip = dips[0] <= height <= dips[WELLS] and 0 < i < count - 1 and _is_dip(lines[row], i, ceiling)
            low[i] |= dip or height <= ceiling
    return low


@kernel
def last_low(lines: Array, depth: float) -> int:
    """Return the last column where some row may be within `depth` of the minimum, or −1 if nothing is finite."""
    least = math.inf
    for row in range(len(lines)):
        least = min(least, _height(lines[row, _lowest(lines[row])]))
    if least == math.inf:
        return -1
    low, last = _may_be_low(lines, least + depth), lines.shape[1] - 1
    while not low[last]:
        last -= 1
    return last  # type: ignore[no-any-return]


@inlined
def _profile(values: Array, count: int, stride: int) -> Array:
    """Return, as one row, the minimum over all axes but the one that has this stride in the flat values."""
    profile = np.empty((1, count))
    for i in range(count):
        least = math.inf
        for block in range(i * stride, len(values), count * stride):
            for j in range(block, block + stride):
                if -math.inf < values[j] < least:
                    least = values[j]
        profile[0, i] = least
    return profile


@inlined
def _end(x: Array, profile: Array, low: Mask, ceiling: float, side: int) -> tuple[float, float]:
    """Return where the profile first falls under the ceiling, coming from one side, and a point safely before that."""
    last = len(x) - 1
    start, step = side * last, 1 - 2 * side
    i = start
    while not low[i]:
        i += step
    if i == start:
        return 2 * x[i] - x[last - i], 2 * x[i] - x[last - i]
    outside, inside = profile[i - step], profile[i]
    share = (outside - ceiling) / (outside - inside) if inside <= ceiling and outside < math.inf else 0.0
    return x[i - step] + share * (x[i] - x[i - step]), x[min(max(i - 2 * step, 0), last)]


@kernel
def fit_box(values: Array, axes: Array, walls: Array, depth: float, box: Array, peak: Array) -> int:
    """Fit a box to where the flat `values` on the product of `axes` are within `depth` of their minimum, at `peak`.

    If the samples do not resolve that set, or it spills over their ends, `box` is where to sample AGAIN.
    """
    d, count = axes.shape
    lowest = _lowest(values)
    ceiling = _height(values[lowest]) + depth
    if ceiling == math.inf:
        return EMPTY
    fitted, stride, done = np.empty((d, 2)), len(values), True
    for k in range(d):
        stride //= count
        x, profile = axes[k], _profile(values, count, stride)
        low, width = _may_be_low(profile, ceiling), x[-1] - x[0]
        peak[k] = x[lowest // stride % count]
        for side in range(2):
            end, safe = _end(x, profile[0], low, ceiling, side)
            fitted[k, side] = min(max(end, walls[k, 0]), walls[k, 1])
            box[k, side] = min(max(safe, walls[k, 0]), walls[k, 1])
            done &= abs(box[k, side] - (x[0] + x[-1]) / 2) <= 0.501 * width
        resolved = box[k, 1] - box[k, 0] > (0.1 if d == 1 else 0.35) * width
        done &= resolved or width < 1e-12 * max(abs(x[0]), abs(x[-1]))
    if not done:
        return AGAIN
    for k in range(d):
        box[k, 0], box[k, 1] = fitted[k, 0], fitted[k, 1]
    return FITTED
