"""Sums over pairs by particle-mesh: spread the particles, convolve by FFT, and interpolate back."""

import math
from functools import lru_cache

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.mesh import NODES, gather, spread
from fpsolve.model.energies import Energy
from fpsolve.model.grid import Measure, open_mesh

TOLERANCE = 1e-4  # of the force of one pair, relative to the strongest within the bulk of the cloud
LEAST_PARTICLES, LEAST_IN_A_LINE = 1024, 48  # for an FFT, and for a short mesh in 1D
MAX_NODES = 1 << 23
PROBES = 1024


class Mesh:
    """The gradient of a sum of `Interaction`s at the particles, in O(N + M log M) for M nodes.

    The mesh depends on the positions alone, so that no result depends on what was computed before.
    """

    def __init__(self, energy: Energy, periods: tuple[float, ...]) -> None:
        self.energy, self.origin = energy, Measure(tuple(np.zeros((len(periods), 1))), np.ones(1), periods)
        self.spacing, self.spectrum = lru_cache(256)(self._spacing), lru_cache(4)(self._spectrum)

    def gradient(self, x: Array, pair_cost: float) -> Array | None:
        """Return (1/N) Σⱼ ∇W(xᵢ − xⱼ), or None if a direct sum at `pair_cost` nanoseconds a pair is cheaper."""
        d, count = x.shape
        if d > 3 or count < LEAST_PARTICLES:
            return None
        h, widths = self._fit(x)
        if not h:
            return None
        shape = tuple(8 * math.ceil((width / h + NODES + 1) / 8) for width in widths)
        nodes = 2**d * math.prod(shape)
        if nodes > MAX_NODES or 6e4 + (d + 1) * (8 * nodes + count * NODES**d) > pair_cost * count**2 / 2:
            return None
        from scipy import fft

        padded = tuple(fft.next_fast_len(2 * n, real=True) for n in shape)
        cells = (x - x.min(axis=1, keepdims=True)) * (1 / h)
        mass, result = np.zeros((1,) * (3 - d) + shape), np.empty(x.shape)
        spread(cells, mass)
        transform = fft.rfftn(mass.reshape(shape) / count, padded)
        for row, spectrum in zip(result, self.spectrum(h, padded), strict=True):
            gather(cells, fft.irfftn(transform * spectrum, padded).reshape((1,) * (3 - d) + padded), row)
        return result if np.isfinite(result).all() else None

    def table(self, x: Array) -> tuple[float, Array]:
        """Return a spacing, and −∇W at its multiples for `add_line_forces`. The spacing is 0 if none will do."""
        h, widths = self._fit(x) if len(x) == 1 and x.shape[1] >= LEAST_IN_A_LINE else (0.0, [])
        if not h or widths[0] / h > x.shape[1]:
            return 0.0, np.empty(0)
        reach = int(_round_up(1.25 * widths[0]) / h) + NODES
        return h, -self._kernel(h * np.arange(-reach, reach + 1, dtype=np.float64))[0]

    def _fit(self, x: Array) -> tuple[float, list[float]]:
        """Return the spacing for a cloud, with room to grow by a quarter, or 0; and the cloud's widths."""
        widths, bulk = np.ptp(x, axis=1).tolist(), 4 * float(abs(np.diff(x[:, :128])).mean())
        sound = bulk > 1e-100 and max(widths) < 1e100
        return self.spacing(_round_up(1.25 * max(widths)), _round_up(bulk)) if sound else 0.0, widths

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
        scales = np.concatenate([np.ones(PROBES), np.geomspace(1e-7, 1, PROBES)])
        z = rng.uniform(-width, width, (d, 2 * PROBES)) * scales
        sizes = abs(self._kernel(*z)).max(axis=0)
        strongest = sizes[abs(z).max(axis=0) <= bulk].max(initial=0.0)
        if not sizes.max() <= 1e8 * strongest < math.inf:  # the FFT's round-off would swamp the bulk
            return 0.0
        # The origin and the antipodes are where kinks lie, so they are always probed.
        z = np.hstack([z, np.zeros((d, 1)), np.diag(self.origin.periods) / 2])
        stencils = np.eye(d)[:, :, None, None] * np.arange(-3, 4)
        h = width / 8
        while (width / h) ** d <= MAX_NODES:
            values = self._kernel(*(z[:, None, :, None] + h * stencils))
            error = 2 * 5 / 1024 * abs(np.diff(values, NODES)).sum(axis=1).max()
            if error <= TOLERANCE * strongest:
                return h
            h /= 2 if error > 64 * TOLERANCE * strongest else 2**0.25
        return 0.0


def _round_up(length: float) -> float:
    return float(2.0 ** math.ceil(math.log2(length)))
