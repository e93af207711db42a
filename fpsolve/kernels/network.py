"""The forward and backward pass of a two-layer network, in single precision.

The inner loops run over a tile of the data and take the inputs two at a time, so that they vectorise.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic
from numpy import float32 as single
from numpy.typing import NDArray

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import inlined, kernel, reduction
from fpsolve.kernels.vectors import dot, total

Singles = NDArray[np.float32]

STORED = 1 << 18  # activations kept between the two passes, which is what a processor's cache holds
GROUP = 128  # neurons summed in single precision, so that round-off does not grow with their number
_ROUNDER = 1.5 * 2.0**23 + 127  # adding it rounds to a whole number, whose exponent bits land in the low bits
_LOG2_E = 1.4426950408889634
# 2^r = (q + r)/(q − r) with q = r coth(½ r log 2). A line in r² through the Chebyshev points of |r| ≤ ½ stands for q.
_NODES = np.cos(np.array([0.1, 0.3]) * np.pi) / 2
_Q1, _Q0 = np.polyfit(_NODES**2, _NODES / np.tanh(_NODES / (2 * _LOG2_E)), 1).astype(single)


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(_: Any, rounded: Any) -> Any:
    """Return 2^k from the float k + _ROUNDER."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], context.get_value_type(types.int32))
        return builder.bitcast(builder.shl(bits, bits.type(23)), arguments[0].type)

    return types.float32(types.float32), emit


@inlined
def _bounded(t: Any) -> Any:
    """Return t within ±40, where the sigmoid has saturated and no slow subnormal numbers arise."""
    return min(max(t, single(-40)), single(40))


@inlined
def _logistic(t: Any) -> Any:
    """Return 1/(1 + 2^t) to 4e-7 for a bounded t, from 2^t = 2^k 2^r with |r| ≤ ½."""
    rounded = t + single(_ROUNDER)
    r = t - (rounded - single(_ROUNDER))
    q = _Q0 + _Q1 * (r * r)
    return (q - r) / ((q - r) + (q + r) * _power_of_two(rounded))


@kernel
def _forward(z: Singles, slopes: Singles, biases: Singles, heights: Singles, s: Singles, output: Singles) -> None:
    """Set sᵢₖ = 1/(1 + 2^(slopesᵢ·zₖ + biasesᵢ)), and add Σᵢ heightsᵢ sᵢₖ to the output."""
    for i in range(len(s)):
        a0, a1, bias, height = slopes[i, 0], slopes[i, 1], biases[i], heights[i]
        # Two short loops beat one long one, whose chain of operations would keep the processor waiting.
        if len(z) == 2:
            for k in range(len(output)):
                s[i, k] = _bounded(a0 * z[0, k] + (a1 * z[1, k] + bias))
        else:
            for k in range(len(output)):
                s[i, k] = a0 * z[0, k] + (a1 * z[1, k] + bias)
            for j in range(2, len(z), 2):
                a0, a1, last = slopes[i, j], slopes[i, j + 1], j + 2 == len(z)
                for k in range(len(output)):
                    t = a0 * z[j, k] + (a1 * z[j + 1, k] + s[i, k])
                    s[i, k] = _bounded(t) if last else t
        for k in range(len(output)):
            s[i, k] = value = _logistic(s[i, k])
            output[k] += height * value


@reduction
def _backward(z: Singles, s: Singles, residual: Singles, sums: Array) -> None:
    """Add Σₖ rₖsₖ, Σₖ rₖsₖ(1 − sₖ)zₖ and Σₖ rₖsₖ(1 − sₖ) to each neuron's row of sums."""
    for i in range(len(s)):
        for j in range(0, len(z), 2):
            for_c = for_a0 = for_a1 = for_b = single(0)
            for k in range(len(residual)):
                pull = residual[k] * s[i, k]
                slope = pull - pull * s[i, k]
                for_c += pull
                for_a0 += slope * z[j, k]
                for_a1 += slope * z[j + 1, k]
                for_b += slope
            sums[i, j + 1] += for_a0
            sums[i, j + 2] += for_a1
            if j == 0:
                sums[i, 0] += for_c
                sums[i, -1] += for_b


@kernel
def _shift(target: Any, source: Array, amount: float) -> None:
    """Copy source + amount to the start of the target."""
    for k in range(len(source)):
        target[k] = source[k] + amount


@kernel
def loss_and_gradient(
    inputs: Array, labels: Array, gain: float, clip: float, neurons: Array, weights: Array
) -> tuple[float, Array]:
    """Return Σ rₖ²/2K and Σ rₖ∇Φ(θᵢ; zₖ)/K, where rₖ = Σ wᵢΦ(θᵢ; zₖ) − yₖ.

    Φ = ℓ(c) φ(a·z + b) and φ(t) = gσ(gt) + 1 − g, with the gain g. `inputs` is (d, K) and `neurons` (d + 2, N).
    """
    (d, size), count = inputs.shape, len(weights)
    even = d + d % 2
    # Inputs are taken about their middle, lest a·z and b cancel in single precision.
    middle = np.array([total(row) / size for row in inputs])
    slopes, biases = np.zeros((count, even), single), np.empty(count, single)
    clipped, heights, offset = np.empty(count), np.empty(count, single), 0.0
    for i in range(count):
        bias = neurons[-1, i]
        for j in range(d):
            slopes[i, j] = -_LOG2_E * gain * neurons[j + 1, i]
            bias += middle[j] * neurons[j + 1, i]
        biases[i], clipped[i] = -_LOG2_E * gain * bias, min(max(neurons[0, i], -clip), clip)
        heights[i] = gain * weights[i] * clipped[i]
        offset += (1 - gain) * weights[i] * clipped[i]

    tile = min(max(STORED // count // 64, 2) * 64, 1024, -(-size // 32) * 32)
    z, s = np.zeros((even, tile), single), np.empty((count, tile), single)
    output, missing = np.zeros(tile, single), np.empty(tile)  # `missing` is −r
    sums, summed, squares = np.zeros((count, even + 2)), 0.0, 0.0
    for first in range(0, size, tile):
        used = min(tile, size - first)
        _shift(missing, labels[first : first + used], -offset)
        for j in range(d):
            _shift(z[j], inputs[j, first : first + used], -middle[j])
        for group in range(0, count, GROUP):
            rows = slice(group, group + GROUP)
            _forward(z, slopes[rows], biases[rows], heights[rows], s[rows], output)
            for k in range(tile):
                missing[k] -= output[k]
                output[k] = 0
        missing[used:] = 0  # the last tile is padded
        summed, squares = summed - total(missing), squares + dot(missing, missing)
        _backward(z, s, (-missing).astype(single), sums)

    gradient = np.empty((d + 2, count))
    for i in range(count):
        gradient[0, i] = (gain * sums[i, 0] + (1 - gain) * summed) / size if abs(neurons[0, i]) < clip else 0.0
        factor = gain**2 * clipped[i] / size
        for j in range(d):
            gradient[j + 1, i] = factor * (sums[i, j + 1] + middle[j] * sums[i, -1])
        gradient[-1, i] = factor * sums[i, -1]
    return squares / (2 * size), gradient
