"""Which means and norms are finite where m∞ ≈ exp(−b) falls like a power along a valley, whose width then counts."""

import math
from functools import partial

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.formula.functions import Function
from fpsolve.tails.rays import Rays, log1p_size
from fpsolve.tails.shells import SLOWEST, decay
from fpsolve.tails.spheres import Height


def has_mean(f: Function, b: Height, rays: Rays, box: Array) -> bool:
    """Return whether ∫|f| exp(−b) is certainly finite."""
    return _verdict(partial(_mean_height, f, b, 0), rays, box) > 0


def infinite_mean(f: Function, b: Height, rays: Rays, box: Array) -> float:
    """Return ±∞ if the part of f with that sign has an infinite mean and the other a finite one, and otherwise NaN."""
    positive, negative = (_verdict(partial(_mean_height, f, b, sign), rays, box) for sign in (1, -1))
    return negative * math.inf if positive * negative < 0 else math.nan


def judge_again(
    a: Height, b: Height, rays: Rays, box: Array, times: Array, p: Array, finite: Mask, infinite: Mask
) -> None:
    """Correct the verdicts of the rays on ∫exp(−pa − (1 − p)b). After time zero the shells only withdraw one."""

    def height(exponent: float, *x: Array) -> Array:
        return exponent * a(*x) + (1 - exponent) * b(*x)

    for exponent in np.unique(p[~finite & ((p < 0) | (p > 1))]).tolist():
        chosen, verdict = ~finite & (p == exponent), _verdict(partial(height, exponent), rays, box)
        infinite[chosen] = (verdict < 0) & (infinite | (times == 0))[chosen]
        finite[chosen] = (verdict > 0) & (times[chosen] == 0)


def _mean_height(f: Function, b: Height, sign: int, *x: Array) -> Array:
    """Return b − log(1 + |f|), where f counts as zero if it has the opposite of `sign`."""
    return b(*x) - np.where(sign * f(*x) < 0, 0.0, log1p_size(f, *x))


def _verdict(height: Height, rays: Rays, box: Array) -> int:
    """Return 1 if ∫exp(−height) is certainly finite, −1 if it is certainly infinite, and otherwise 0."""
    low, high = decay(height, rays, box)
    margin = SLOWEST + 2 * (high - low if np.isfinite(high - low) else 0.0)  # rates scatter if a function oscillates
    return int(low > margin) - int(high < -margin)
