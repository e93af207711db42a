"""Standard normal variates by Marsaglia and Tsang's ziggurat, on the bits of the SFC64 generator."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import inlined, kernel

Stream = NDArray[np.uint64]  # the generator's four words

_LAYERS, _TAIL = 1024, 4.038849846109504  # with this start of the tail, the top layer ends at x = 0


def _edges() -> Array:
    """Return the widths of layers of equal area under exp(−x²/2). The lowest one includes the tail."""
    height = math.exp(-(_TAIL**2) / 2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [area / height, _TAIL]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])


_EDGES = _edges()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


def stream_from(rng: np.random.Generator) -> Stream:
    """Return a new stream, seeded by `rng`."""
    return np.array(np.random.SFC64(rng.integers(1 << 63, size=4)).state["state"]["state"])


@inlined
def _next(state: Any) -> tuple[Any, Any]:
    """Return 64 random bits as a signed integer, and the next state."""
    a, b, c, counter = state
    bits, u = a + b + counter, np.uint64
    return np.int64(bits), (b ^ (b >> u(11)), c + (c << u(3)), ((c << u(24)) | (c >> u(40))) + bits, counter + u(1))


@inlined
def _uniform(state: Any) -> tuple[float, Any]:
    bits, state = _next(state)
    return ((bits >> 11) + 2**52 + 1) * 2.0**-53, state


@kernel
def fill_normal(stream: Stream, out: Array) -> None:
    """Fill a contiguous array with standard normal variates, and move the stream on."""
    state, flat = (stream[0], stream[1], stream[2], stream[3]), out.reshape(-1)
    for i in range(len(flat)):
        while True:
            bits, state = _next(state)
            layer = bits & (_LAYERS - 1)
            x = (bits >> 11) * 2.0**-52 * _EDGES[layer]
            if abs(x) < _EDGES[layer + 1]:
                break
            u, state = _uniform(state)
            if layer == 0:
                while True:
                    w, state = _uniform(state)
                    excess = -math.log(u) / _TAIL
                    if excess * excess < -2 * math.log(w):
                        break
                    u, state = _uniform(state)
                x = math.copysign(_TAIL + excess, x)
                break
            if _HEIGHTS[layer] + u * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < math.exp(-x * x / 2):
                break
        flat[i] = x
    stream[0], stream[1], stream[2], stream[3] = state
