"""log Σᵢ exp(−|z − uᵢ|²/2) over many points uᵢ, to full relative accuracy however far off z is."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from fpsolve.arrays import Array

TERMS = 24  # of a series whose next term is below (v/2)²⁴ exp(−v²/2)/24! < 1e-19
DEPTH = 48.0  # below the largest term, from where even ten thousand others add less than round-off
AT_ONCE = 2**20  # pairs of a target and a point
UNDERFLOWING = 1e-280  # a sum that is losing its digits
FACTORIALS = np.array([math.factorial(k) for k in range(TERMS)], dtype=float)


class LineSum:
    """The sum on a line, by series about the integer g next to z = g + e.

    The points on the right of g lie at g + a + vᵢ, with v₀ = 0. They add up to

        exp(−(a − e)²/2) Σₖ eᵏ/k! Σᵢ vᵢᵏ exp(−a vᵢ − vᵢ²/2),

    and those on the left likewise. The inner sums are kept for each g.
    """

    def __init__(self, points: Array) -> None:
        self._sides = np.sort(points), np.sort(-points)
        self._known: dict[float, Array] = {}

    def __call__(self, z: Array) -> Array:
        nodes, which = np.unique(np.rint(z), return_inverse=True)
        series = np.array([self._about(g) for g in nodes.tolist()]).T
        e = (z - nodes[which]) * np.array([[1.0], [-1.0]])
        sums = reduce(lambda total, terms: total * e + terms[:, which], series[:0:-1], np.zeros(e.shape))
        return np.asarray(np.logaddexp(*(np.log(sums) - np.square(series[0][:, which] - e) / 2)))

    def _about(self, g: float) -> Array:
        """Return a and the coefficients, for each side."""
        if (series := self._known.get(g)) is None:
            series = np.zeros((2, TERMS + 1))
            for row, points, node, tie in zip(series, self._sides, (g, -g), ("left", "right"), strict=True):
                beyond = points[points.searchsorted(node, tie) :]  # type: ignore[call-overload]
                if not len(beyond):
                    row[:2] = np.inf, 1.0
                    continue
                a = row[0] = beyond[0] - node
                reach = 1 + 2 * DEPTH / (a + math.hypot(a, math.sqrt(2 * DEPTH))) if a < DEPTH else 2 * DEPTH / a
                v = beyond[: beyond.searchsorted(beyond[0] + reach, "right")] - beyond[0]
                row[1:] = np.exp(-v * (a + v / 2)) @ np.vander(v, TERMS, increasing=True) / FACTORIALS
            self._known[g] = series
        return series


def log_sums(factors: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Return log Σᵢ exp Σₖ Fₖ[…, i], for logarithms Fₖ that broadcast to the shape, with the points last.

    On a mesh the sum is a product of matrices. Where that underflows, and off a mesh, it is taken term by term.
    """
    logs, pending = np.empty(shape), np.ones(shape, dtype=bool)
    if factors[-1].size < math.prod(shape) * factors[-1].shape[-1]:
        peaks = [F.max(axis=-1, keepdims=True) for F in factors]
        *others, last = (np.exp(F - peak) for F, peak in zip(factors, peaks, strict=True))
        sums = np.einsum("...i,...i->...", reduce(np.multiply, others), last, optimize=True)
        logs, pending = np.log(sums) + sum(peaks)[..., 0], ~(sums > UNDERFLOWING)  # type: ignore[index]
    places, count = np.flatnonzero(pending), factors[0].shape[-1]
    whole, rows = [np.broadcast_to(F, (*shape, count)) for F in factors], max(AT_ONCE // count, 1)
    for first in range(0, len(places), rows):
        index = np.unravel_index(places[first : first + rows], shape)
        terms = reduce(np.add, (F[index] for F in whole))
        peak = np.maximum(terms.max(axis=1), -1e300)
        logs[index] = peak + np.log(np.exp(np.maximum(terms - peak[:, None], -DEPTH)).sum(axis=1))
    return logs
