"""Power laws fitted to a function along rays, and the limits of their ratios.

A growth has four rows: f ≈ c R^power ± doubt, which rises by `gain` in the octave that ends at R = 2^`octave`.
"""

import math
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import driver, inlined, kernel

FIRST_OCTAVE = -24
STEEPEST = 12.0  # powers beyond this, and exponential growth, are not told apart
UNDERFLOW = 250.0  # a log density that ends this far down was cut off by the range of floats
HUGE = 1e100  # counts as infinite
FINE = 8  # samples in an octave, where a ray is cut short
SAME_LAW, LASTING = 0.02, 8  # a law holds if the power stays within the first, over as many octaves as the second


@inlined
def _last_rises(f: Array, rises: Array, spare: int) -> int:
    """Fill in the rises of f that end `spare` samples before its last finite value, and return the index of that."""
    last = len(f) - 1
    for i in range(len(f)):
        if abs(f[i]) < HUGE:
            last = i
    last = max(last, len(rises) + spare)
    for k in range(len(rises)):
        i = last - spare - len(rises) + k
        rises[k] = f[i + 1] - f[i]
    return last


@kernel
def _fitted(rises: Array, per_octave: float) -> tuple[float, float, float]:
    """Return the power, doubt and gain of successive rises, of which `per_octave` make up an octave."""
    last = len(rises) - 1
    power, scatter, largest = 0.0, 0.0, abs(rises[0])
    for k in range(last, 0, -1):
        local = per_octave * np.log2(rises[k] / rises[k - 1])
        local = STEEPEST if local > STEEPEST else -STEEPEST if local < -STEEPEST else local
        power = local if k == last else power
        scatter, largest = np.maximum(scatter, abs(local - power)), np.maximum(largest, abs(rises[k]))
    doubt = 3 * per_octave * scatter + 2e-7
    if not doubt < math.inf:
        # Rises and falls mean a bounded function if they are small, and anything at all if they are large.
        power, doubt = 0.0, math.inf if per_octave * largest > UNDERFLOW else 1.0
    whole = 0.0
    for k in range(int(per_octave)):
        whole += 2.0 ** (-power * k / per_octave)
    return power, doubt, rises[last] * whole


@inlined
def _ends_early(f: Array, last: int) -> bool:
    """Return whether f becomes infinite after `last`, before it has risen far enough to show its tail."""
    return not (abs(f[-1]) < HUGE or f[(last + 1) % len(f)] < 0 or f[last] - f[0] > 4 * UNDERFLOW)


@inlined
def _explodes(f: Array, last: int, rises: Array) -> bool:
    """Return whether f outgrows every power and then overflows, as exp(x²) does.

    That takes it so few octaves that the earlier rises still show its wells, and say nothing of its tail.
    """
    earlier = max(abs(rises[0]), abs(rises[1]), abs(rises[2]))
    return bool(last + 1 < len(f) and not f[last + 1] < 0 and rises[3] > max(2.0**STEEPEST * earlier, UNDERFLOW))


@kernel
def fit_far(values: Array, growth: Array) -> bool:
    """Fit the last octaves of each row, and return whether some row ends early and needs `fit_near`."""
    rises, early = np.empty(4), False
    for ray in range(len(values)):
        f = values[ray]
        last = _last_rises(f, rises, 0)
        growth[0, ray], growth[1, ray], growth[2, ray] = _fitted(rises, 1.0)
        if _explodes(f, last, rises):
            growth[0, ray], growth[1, ray] = STEEPEST, min(growth[1, ray], 1.0)
        growth[3, ray] = FIRST_OCTAVE + last
        early |= _ends_early(f, last) or _is_nowhere_finite(f)
    return early


@inlined
def _is_nowhere_finite(f: Array) -> bool:
    finite = False
    for value in f:
        finite |= abs(value) < HUGE
    return not finite


@kernel
def fit_near(values: Array, closer: Array, growth: Array) -> None:
    """Fit again the rows that end early, from `closer` samples of the octaves on either side of their ends."""
    rises, bends = np.empty(5), np.empty(4)
    for ray in range(len(values)):
        f = values[ray]
        early = _ends_early(f, int(growth[3, ray]) - FIRST_OCTAVE)
        end = _last_rises(closer[ray], rises, 1)  # the very last value may be subnormal
        if _is_nowhere_finite(f) or (early and not closer[ray, end] - f[0] > UNDERFLOW):
            growth[0, ray], growth[1, ray], growth[2, ray] = math.inf, 1.0, math.inf
        elif early:
            # Also fit cRᵏ + bR, so that a shifted parabola shows the power 2. The rises of bR grow by 2^(1/FINE) each.
            for k in range(len(bends)):
                bends[k] = rises[k + 1] - 2.0 ** (1 / FINE) * rises[k]
            fit = _fitted(rises, float(FINE))
            power, doubt, gain = _fitted(bends, float(FINE))
            if doubt < fit[1] and power > 1.1:
                fit = power, doubt, gain / (1 - 2.0 ** ((1 - power) / FINE))
            growth[0, ray], growth[1, ray], growth[2, ray] = fit
            growth[3, ray] += (end - 1 - FINE) / FINE


@kernel
def last_change(values: Array) -> int:
    """Return the first octave from which every row keeps its final power. Rows that never settle do not count."""
    latest = 0
    for f in values:
        last = len(f) - 1
        while last > 2 and not abs(f[last]) < HUGE:
            last -= 1
        final, k = (f[last] - f[last - 1]) / (f[last - 1] - f[last - 2]), last
        while k >= 2 and abs((f[k] - f[k - 1]) / (f[k - 1] - f[k - 2]) / final - 1) < SAME_LAW * math.log(2):
            k -= 1
        if last - k >= LASTING:
            latest = max(latest, k)
    return latest


@driver
def carried(gain: Any, power: Any, octaves: Any) -> Any:
    """Return the gain some octaves further out."""
    return gain * 2.0 ** (np.minimum(power, STEEPEST) * octaves)


@kernel
def bound_ratios(f: tuple[Array, ...], g: tuple[Array, ...], low: Array, high: Array) -> None:
    """Bound the limit of f/g along each ray, for two growths."""
    (f_power, f_doubt, f_gain, f_octave), (g_power, g_doubt, g_gain, g_octave) = f, g
    for k in range(len(low)):
        gap, doubt, octave = f_power[k] - g_power[k], f_doubt[k] + g_doubt[k], min(f_octave[k], g_octave[k])
        middle = carried(f_gain[k], f_power[k], octave - f_octave[k])
        middle /= carried(g_gain[k], g_power[k], octave - g_octave[k])
        if abs(gap) > doubt:
            low[k] = high[k] = math.inf if gap > 0 else 0.0
        elif doubt < 0.5 and middle > 0:
            low[k], high[k] = middle * math.exp(-doubt), middle * math.exp(doubt)
        else:
            low[k], high[k] = 0.0, math.inf
