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

Singles = NDArray[np.float32]

STORED = 1 << 20  # activations kept between the two passes, which is what a processor's cache holds
GROUP = 128  # neurons summed in single precision, so that round-off does not grow with their number
_ROUNDER = 1.5 * 2.0**23 + 127  # adding it rounds to a whole number, whose exponent bits land in the low bits
_LOG2_E = 1.4426950408889634
# 2^r on |r| ≤ ½, interpolated at Chebyshev points: the relative error is 1.1e-7.
_P0, _P1, _P2, _P3, _P4, _P5 = map(
    single, np.polynomial.Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5)).convert(kind=np.polynomial.Polynomial).coef
)


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(_: Any, rounded: Any) -> Any:
    """Return 2^k from the float k + _ROUNDER."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], context.get_value_type(types.int32))
        return builder.bitcast(builder.shl(bits, bits.type(23)), arguments[0].type)

    return types.float32(types.float32), emit


@inlined
def _logistic(t: Any) -> Any:
    """Return 1/(1 + 2^t). It saturates beyond |t| = 40, well before slow subnormal numbers arise."""
    t = single(-40) if t < single(-40) else t
    t = single(40) if t > single(40) else t
    rounded = t + single(_ROUNDER)
    r = t - (rounded - single(_ROUNDER))
    series = _P0 + r * (_P1 + r * (_P2 + r * (_P3 + r * (_P4 + r * _P5))))
    return single(1) / (single(1) + series * _power_of_two(rounded))


@inlined
def _forward(z: Singles, slopes: Singles, bias: Any, height: Any, s: Singles, output: Singles) -> None:
    """Set sₖ = 1/(1 + 2^(slopes·zₖ + bias)), and add height × sₖ to the output."""
    a0, a1 = slopes[0], slopes[1]
    if len(z) == 2:
        for k in range(len(s)):
            s[k] = a0 * z[0, k] + (a1 * z[1, k] + bias)
    else:
        s[:] = bias
        for j in range(0, len(z), 2):
            a0, a1 = slopes[j], slopes[j + 1]
            for k in range(len(s)):
                s[k] += a0 * z[j, k] + a1 * z[j + 1, k]
    for k in range(len(s)):
        s[k] = value = _logistic(s[k])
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
def loss_and_gradient(
    inputs: Array, labels: Array, gain: float, clip: float, neurons: Array, weights: Array
) -> tuple[float, Array]:
    """Return Σ rₖ²/2K and Σ rₖ∇Φ(θᵢ; zₖ)/K, where rₖ = Σ wᵢΦ(θᵢ; zₖ) − yₖ.

    Φ = ℓ(c) φ(a·z + b) and φ(t) = gσ(gt) + 1 − g, with the gain g. `inputs` is (d, K) and `neurons` (d + 2, N).
    """
    (d, size), count = inputs.shape, len(weights)
    even = d + d % 2
    # Inputs are taken about their middle, lest a·z and b cancel in single precision.
    middle = np.array([row.sum() / size for row in inputs])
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
    output, residual = np.zeros(tile, single), np.empty(tile)
    sums, total, squares = np.zeros((count, even + 2)), 0.0, 0.0
    for first in range(0, size, tile):
        used = min(tile, size - first)
        for k in range(used):
            residual[k] = offset - labels[first + k]
            for j in range(d):
                z[j, k] = inputs[j, first + k] - middle[j]
        for group in range(0, count, GROUP):
            for i in range(group, min(group + GROUP, count)):
                _forward(z, slopes[i], biases[i], heights[i], s[i], output)
            for k in range(tile):
                residual[k] += output[k]
                output[k] = 0
        residual[used:] = 0  # the last tile is padded
        for r in residual:
            total, squares = total + r, squares + r * r
        _backward(z, s, residual.astype(single), sums)

    gradient = np.empty((d + 2, count))
    for i in range(count):
        gradient[0, i] = (gain * sums[i, 0] + (1 - gain) * total) / size if abs(neurons[0, i]) < clip else 0.0
        factor = gain**2 * clipped[i] / size
        for j in range(d):
            gradient[j + 1, i] = factor * (sums[i, j + 1] + middle[j] * sums[i, -1])
        gradient[-1, i] = factor * sums[i, -1]
    return squares / (2 * size), gradient
