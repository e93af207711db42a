"""Direct sums over pairs of points."""

import math
from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array, flattened
from fpsolve.space.grid import Measure, Points

PAIRS_AT_ONCE = 1 << 18  # bounds the memory of a direct sum over pairs


def nearest_image(offset: Array, period: float) -> Array:
    """Return the shortest offset that is the same modulo the period; a period of 0 means none."""
    return offset - period * np.rint(offset / period) if period else offset


def sum_over_pairs(kernel: Callable[..., Array], m: Measure, x: Points) -> Array:
    """Return Σⱼ wⱼ K(x − yⱼ), for a kernel whose components lie along the first axis."""
    shape, sources, weights = np.broadcast(*x).shape, m.flat_points(), m.weights.ravel()
    flat, rows = [flattened(t, shape)[:, None] for t in x], max(1, PAIRS_AT_ONCE // weights.size)
    sums = []
    for first in range(0, math.prod(shape), rows):
        pairs = zip(flat, sources, m.periods, strict=True)
        sums.append(kernel(*(nearest_image(t[first : first + rows] - y, L) for t, y, L in pairs)) @ weights)
    return np.concatenate(sums, axis=1).reshape(-1, *shape)
