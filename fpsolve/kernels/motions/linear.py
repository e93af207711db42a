"""The exact solution in time of a linear flow, by Jensen's uniformisation.

Without a mean field h = e^φ solves h′ = Ah, where (Ah)ᵢ = Σⱼ cᵢⱼ (hⱼ − hᵢ) + sᵢhᵢ and cᵢⱼ ≥ 0. For a large enough Λ
the matrix P = I + A/Λ has no negative entry, and

    h(t) = e^(−Λt) Σₖ (Λt)ᵏ/k! Pᵏ h(0)

is a sum of positive terms. So each cell keeps its relative accuracy, however little mass it has. A product with P is a
*sweep*, and a time t takes a little over Λt of them.
"""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, kernel, reduction, unsigned
from fpsolve.kernels.stepper import Record

FLOOR = 1e-280  # of h, which keeps the terms from underflowing
NEAR_ONE = 0.2  # the least h from which on h − 1 is followed in its place, for the relative accuracy of a small φ
BETWEEN_LOOKS = 4  # sweeps, after which the series is tested for its end


class ExactRecord(Record):
    """The record of a march that has no error of time steps."""


class Walk(NamedTuple):
    """The entries of P."""

    strides: Indices  # of the axes
    shares: Array  # cᵢⱼ/Λ for the next and the previous cell j along each axis, and zero at the ends of lines
    own: Array  # 1 + sᵢ/Λ
    seams: Indices  # the pairs i, j of the links that wrap around
    seam_shares: Array
    has_sources: bool


@kernel
def propagate(
    walk: Walk, mass: Array, mirrors: Indices, phi: Array, spans: Array, rows: Indices, cutoff: float, kept: Array
) -> tuple[Array, Array, Array, float]:
    """Take h = e^φ through some spans of Λt, and put it after each in that row of `kept` which `rows` names, if any.

    Return the factor by which each span changed Σ mass h; the largest h of each cell; for each span whether it left
    h − 1 in place of h; and the least size of φ that was held as h.
    """
    size, margin, h = len(phi), walk.strides[0], np.exp(phi)
    terms, across = np.zeros((2, size + 2 * margin)), np.zeros(size)
    gains, highest, offsets, offset, least = np.empty(len(spans)), h.copy(), np.zeros(len(spans)), 0.0, 1.0
    for n in range(len(spans)):
        if not (offset or walk.has_sources):
            offset = 1.0 if _none_below(h, NEAR_ONE) else 0.0
            least = min(least, _distance(mass, h)) if n or not offset else 1.0
            for i in range(size if offset else 0):
                h[i] = h[i] - 1 if n else np.expm1(phi[i])
        for i in range(size):
            terms[0, margin + i] = h[i] = h[i] if offset else max(h[i], FLOOR)
        sweeps = 0
        while sweeps < spans[n] or not _is_negligible(terms[0, margin:], cutoff * (1.0 if offset else least), h):
            for _ in range(BETWEEN_LOOKS):
                sweeps += 1
                _sweep(walk, terms[1 - sweeps % 2], spans[n] / sweeps, terms[sweeps % 2], h, across)
        for mirror in mirrors:
            for i in range(size):
                if mirror[i] > i:
                    h[i] = h[mirror[i]] = (h[i] + h[mirror[i]]) / 2
        fade = np.exp(-spans[n])
        mean = _mean(mass, h) * fade
        gains[n], offsets[n] = offset + mean, offset
        level, factor = offset * mean, 1 / gains[n]
        for i in range(size):
            h[i] = (h[i] * fade - level) * factor
            highest[i] = max(highest[i], h[i] + offset)
        for i in range(size if rows[n] >= 0 else 0):
            kept[rows[n], i] = h[i]
    return gains, highest, offsets, least


@in_place
def _sweep(walk: Walk, old: Array, factor: float, new: Array, total: Array, across: Array) -> None:
    """Set `new` to a multiple of P `old`, and add it to the total. Both have a margin of one stride at each end."""
    margin, last, size = walk.strides[0], len(walk.strides) - 1, unsigned(len(total))
    here, out, own = old[margin:], new[margin:], walk.own
    for axis in range(last + 1):
        ahead, behind = old[margin + walk.strides[axis] :], old[margin - walk.strides[axis] :]
        up, down = walk.shares[0, axis], walk.shares[1, axis]
        if last == 0:
            for i in range(size):
                term = factor * (own[i] * here[i] + up[i] * (ahead[i] - here[i]) + down[i] * (behind[i] - here[i]))
                out[i], total[i] = term, total[i] + term
        elif axis == 0:
            for i in range(size):
                across[i] = own[i] * here[i] + up[i] * (ahead[i] - here[i]) + down[i] * (behind[i] - here[i])
        elif axis < last:
            for i in range(size):
                across[i] += up[i] * (ahead[i] - here[i]) + down[i] * (behind[i] - here[i])
        else:
            for i in range(size):
                term = factor * (across[i] + up[i] * (ahead[i] - here[i]) + down[i] * (behind[i] - here[i]))
                out[i], total[i] = term, total[i] + term
    for k in range(len(walk.seams)):
        i, j = walk.seams[k, 0], walk.seams[k, 1]
        term = factor * walk.seam_shares[k] * (here[j] - here[i])
        out[i], total[i] = out[i] + term, total[i] + term


@in_place
def _is_negligible(term: Array, share: float, total: Array) -> bool:
    large = 0
    for i in range(len(total)):
        large += abs(term[i]) > share * abs(total[i])
    return large == 0


@in_place
def _none_below(h: Array, bound: float) -> bool:
    below = 0
    for i in range(len(h)):
        below += h[i] < bound
    return below == 0


@reduction
def _mean(mass: Array, h: Array) -> float:
    mean = 0.0
    for i in range(len(h)):
        mean += mass[i] * h[i]
    return mean


@reduction
def _distance(mass: Array, h: Array) -> float:
    """Return Σ mass |h − 1|."""
    distance = 0.0
    for i in range(len(h)):
        distance += mass[i] * abs(h[i] - 1)
    return distance
