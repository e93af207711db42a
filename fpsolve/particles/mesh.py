"""Sums over pairs by particle-mesh: spread the particles, convolve by FFT, and interpolate back."""

import math
from functools import lru_cache

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.mesh import NODES, add_line_forces, gather, ranges, spread, stencils
from fpsolve.space.grid import Measure, open_mesh
from fpsolve.terms.energy import Energy

TOLERANCE = 1e-4  # of the force of one pair, relative to the strongest within the bulk of the cloud
LEAST_PARTICLES, LEAST_IN_A_LINE = 1024, 48  # for an FFT, and for a short mesh in 1D
LONGEST_LINE, MAX_NODES = 512, 1 << 23  # of a mesh that is convolved directly, and of any
PROBES = 1024
NEAREST_PROBE = 1e-7  # of the cloud's width: offsets are probed on every scale down to this
ROOM = 1.25  # the factor by which a cloud may grow before its mesh changes
BULK_SAMPLE = 128  # particles whose gaps give the size of the bulk
SOUND = 1e100  # a cloud wider than this, or narrower than its inverse, is summed directly
WIDEST_RANGE = 1e8  # of the kernel over its size in the bulk; beyond it the FFT's round-off would swamp the bulk
FIRST_INTERVALS = 8  # across the cloud, where the search for a spacing begins
SHAPE_STEP = 8  # nodes to which a mesh is rounded up, so that spectra are used again
FFT_CALL, FFT_NODE = 6e4, 8  # rough nanoseconds for the transforms of one step, and for each node of each


class Mesh:
    """The gradient of a sum of `Interaction`s at the particles, in O(N + M log M) for M nodes.

    The mesh depends on the positions alone, so that no result depends on what was computed before.
    """

    def __init__(self, energy: Energy, periods: tuple[float, ...]) -> None:
        self.energy, self.origin = energy, Measure(tuple(np.zeros((len(periods), 1))), np.ones(1), periods)
        self.spacing, self.spectrum = lru_cache(256)(self._spacing), lru_cache(4)(self._spectrum)
        self.line = lru_cache(16)(self._line)

    def gradient(self, x: Array, pair_cost: float) -> Array | None:
        """Return (1/N) Σⱼ ∇W(xᵢ − xⱼ), or None if a direct sum at `pair_cost` nanoseconds a pair is cheaper."""
        d, count = x.shape
        if d > 3 or count < LEAST_PARTICLES:
            return None
        h, low, widths = self._fit(x)
        if not h:
            return None
        result = np.zeros(x.shape)
        if d == 1 and widths[0] / h < LONGEST_LINE and add_line_forces(x, h, self._table(h, widths), result):
            return -result if np.isfinite(result).all() else None
        shape = tuple(SHAPE_STEP * math.ceil((width / h + NODES + 1) / SHAPE_STEP) for width in widths)
        nodes = 2**d * math.prod(shape)
        cost = FFT_CALL + (d + 1) * (FFT_NODE * nodes + count * NODES**d)
        if nodes > MAX_NODES or cost > pair_cost * count**2 / 2:
            return None
        from scipy import fft

        padded = tuple(fft.next_fast_len(2 * n, real=True) for n in shape)
        strides = np.array([math.prod(padded[k + 1 :]) for k in range(d)])
        places, mass = stencils(x, low, h, strides), np.zeros(padded)
        spread(*places, strides, mass.ravel())
        transform = fft.rfftn(mass) * (1 / count)
        for row, spectrum in zip(result, self.spectrum(h, padded), strict=True):
            gather(*places, strides, fft.irfftn(transform * spectrum, padded).ravel(), row)
        return result if np.isfinite(result).all() else None

    def table(self, x: Array) -> tuple[float, Array]:
        """Return a spacing, and −∇W at its multiples for `add_line_forces`. The spacing is 0 if none will do."""
        if len(x) == 1 and x.shape[1] >= LEAST_IN_A_LINE:
            h, _, widths = self._fit(x)
            if h and widths[0] / h <= x.shape[1]:
                return h, self._table(h, widths)
        return 0.0, np.empty(0)

    def _table(self, h: float, widths: list[float]) -> Array:
        return self.line(h, int(_round_up(ROOM * widths[0]) / h) + NODES)

    def _line(self, h: float, reach: int) -> Array:
        return np.asarray(-self._kernel(h * np.arange(-reach, reach + 1, dtype=np.float64))[0])

    def _fit(self, x: Array) -> tuple[float, Array, list[float]]:
        """Return the spacing for a cloud, with room to grow by a quarter, or 0; and the cloud's corner and widths."""
        (low, sides), gaps = ranges(x), abs(np.diff(x[:, :BULK_SAMPLE]))
        widths, bulk = sides.tolist(), 4 * float(gaps.sum()) / gaps.size
        sound = bulk > 1 / SOUND and max(widths) < SOUND and math.isfinite(x.sum())
        return self.spacing(_round_up(ROOM * max(widths)), _round_up(bulk)) if sound else 0.0, low, widths

    def _kernel(self, *offsets: Array) -> Array:
        return np.array(self.energy.gradient(self.origin, *offsets))

    def _spectrum(self, h: float, padded: tuple[int, ...]) -> list[Array]:
        from scipy import fft

        offsets = open_mesh([h * fft.fftfreq(n, 1 / n) for n in padded])
        return [fft.rfftn(part) for part in self._kernel(*offsets)]

    def _spacing(self, width: float, bulk: float) -> float:
        """Return the widest spacing that meets the tolerance at offsets up to `width`, or 0 if none does.

        Each interpolation errs by at most 5/1024 of the sixth difference, which is probed at offsets of every scale.
        """
        d, rng = len(self.origin.points), np.random.default_rng(0)
        scales = np.concatenate([np.ones(PROBES), np.geomspace(NEAREST_PROBE, 1, PROBES)])
        z = rng.uniform(-width, width, (d, 2 * PROBES)) * scales
        sizes = abs(self._kernel(*z)).max(axis=0)
        strongest = sizes[abs(z).max(axis=0) <= bulk].max(initial=0.0)
        if not sizes.max() <= WIDEST_RANGE * strongest < math.inf:
            return 0.0
        # The origin and the antipodes are where kinks lie, so they are always probed.
        z = np.hstack([z, np.zeros((d, 1)), np.diag(self.origin.periods) / 2])
        stencils = np.eye(d)[:, :, None, None] * np.arange(-3, 4)
        h = width / FIRST_INTERVALS
        while (width / h) ** d <= MAX_NODES:
            values = self._kernel(*(z[:, None, :, None] + h * stencils))
            error = 2 * 5 / 1024 * abs(np.diff(values, NODES)).sum(axis=1).max()
            if error <= TOLERANCE * strongest:
                return h
            h /= 2 if error > 2**NODES * TOLERANCE * strongest else 2**0.25
        return 0.0


def _round_up(length: float) -> float:
    return float(2.0 ** math.ceil(math.log2(length)))
