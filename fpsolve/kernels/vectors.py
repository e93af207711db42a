"""Exponentials and sums that vectorise. Numba's own exp calls the C library once per number."""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import in_place, inlined, reduction

ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which lands in the low bits
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10


@intrinsic  # type: ignore[untyped-decorator]
def power_of_two(_: Any, rounded: Any) -> Any:
    """Return 2^k from the float k + ROUNDER."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], context.get_value_type(types.int64))
        exponent = builder.shl(builder.add(bits, bits.type(1023)), bits.type(52))
        return builder.bitcast(exponent, arguments[0].type)

    return types.float64(types.float64), emit


@inlined
def bounded_exponentials(x: float) -> tuple[float, float]:
    """Return e^x and e^x − 1 for |x| ≤ 700, from e^x = 2^k e^r with |r| ≤ ½ log 2."""
    rounded = x * 1.4426950408889634 + ROUNDER
    k = rounded - ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    # The Taylor series of (e^r − 1 − r) / r², in three parts that do not wait for each other.
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600 + r * (1 / 6227020800))
    series = r + r2 * (low + r4 * (middle + r4 * high))
    scale = power_of_two(rounded)
    return scale * series + scale, scale * series + (scale - 1.0)


@inlined
def exponentials(x: float) -> tuple[float, float]:
    """Return e^x and e^x − 1. The power is zero below x = −700, and saturates above 700."""
    power, power_m1 = bounded_exponentials(-700.0 if x < -700.0 else (700.0 if x > 700.0 else x))
    return 0.0 if x < -700.0 else power, power_m1


@reduction
def dot(a: Array, b: Array) -> float:
    """Return Σ aᵢbᵢ."""
    result = 0.0
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@reduction
def total(a: Array) -> float:
    """Return Σ aᵢ."""
    result = 0.0
    for i in range(len(a)):
        result += a[i]
    return result


@reduction
def absolute_total(a: Array) -> float:
    """Return Σ |aᵢ|."""
    result = 0.0
    for i in range(len(a)):
        result += abs(a[i])
    return result


@reduction
def weighted_dot(weights: Array, a: Array, b: Array) -> float:
    """Return Σ wᵢaᵢbᵢ."""
    result = 0.0
    for i in range(len(a)):
        result += weights[i] * a[i] * b[i]
    return result


@in_place
def largest(a: Array) -> float:
    """Return max |aᵢ|, or NaN if there is one."""
    # Without its sign bit a float sorts like an integer, NaN last, and an integer maximum vectorises.
    bits, best = a.view(np.int64), 0
    for i in range(len(a)):
        best = max(best, bits[i] & 0x7FFFFFFFFFFFFFFF)
    return np.int64(best).view(np.float64)


@in_place
def add_multiple(target: Array, factor: float, source: Array) -> None:
    """Add factor × source to the target."""
    for i in range(len(target)):
        target[i] += factor * source[i]


@in_place
def assign_multiple(target: Array, factor: float, source: Array) -> None:
    """Set the target to factor × source."""
    for i in range(len(target)):
        target[i] = factor * source[i]


@in_place
def gibbs_weights(base: Array, factor: float, tilt: Array, out: Array) -> float:
    """Set `out` ∝ exp(base + factor × tilt) with sum one, and return the logarithm of the divisor."""
    peak = -np.inf
    for i in range(len(out)):
        out[i] = base[i] + factor * tilt[i]
        peak = out[i] if out[i] > peak else peak
    for i in range(len(out)):
        out[i] = exponentials(out[i] - peak)[0]
    mass = total(out)
    for i in range(len(out)):
        out[i] *= 1 / mass
    return float(peak + np.log(mass))


@in_place
def remove_mean(a: Array) -> None:
    """Subtract the mean of the entries from each."""
    mean = total(a) / len(a)
    for i in range(len(a)):
        a[i] -= mean


@in_place
def log_normalise(logs: Array, masses: Array, floor: float) -> float:
    """Shift log masses so that the masses, which are set too, add up to one. Return their largest before, or NaN.

    None stays more than `floor` below the largest.
    """
    peak = -np.inf
    for i in range(len(logs)):
        peak = logs[i] if logs[i] > peak or np.isnan(logs[i]) else peak
    for i in range(len(logs)):
        logs[i] = max(logs[i] - peak, -floor)
    level = gibbs_weights(logs, 0.0, logs, masses)
    for i in range(len(logs)):
        logs[i] -= level
    return peak


@reduction
def saturated_size(weights: Array, a: Array) -> float:
    """Return √(Σ wᵢ min(aᵢ², 1))."""
    result = 0.0
    for i in range(len(a)):
        result += weights[i] * min(a[i] * a[i], 1.0)
    return float(np.sqrt(result))
