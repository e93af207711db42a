"""A potential and a start that are given by data."""

import math
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from fpsolve.arrays import Array, finite_array, positive_number
from fpsolve.errors import InputError
from fpsolve.model.distributions import KERNEL_REACH
from fpsolve.model.headings import require_axes_in_order
from fpsolve.model.laws import Gaussian, Law
from fpsolve.space.gauss_sums import LineSum, log_sums
from fpsolve.space.grid import Domain
from fpsolve.terms.pairs import nearest_image

LEAST_ROWS = 4  # of a table: they fix one cubic
MAX_SAMPLES = 10_000  # every value of the density is a sum over all of them
MOST_FACTORS = 2**22  # pairs of a coordinate and a point that are held at once
MOST_IMAGES = 150  # of a kernel on each side of a period


class Tabulated:
    """The not-a-knot cubic spline S through `values` at the points `x`, as a function of one coordinate.

    Past an end a it is S(a) + S′(a)(x − a) + max(S″(a), 0)(x − a)²/2, since a cubic would soon turn down.
    """

    def __init__(self, x: Any, values: Any) -> None:
        from scipy.interpolate import CubicSpline

        x, values = finite_array(x, "the points of a table"), finite_array(values, "the values of a table")
        if x.ndim != 1 or x.shape != values.shape or len(x) < LEAST_ROWS:
            raise InputError(f"a table needs one value for each x, and at least {LEAST_ROWS} of them")
        order = np.argsort(x)
        self.x, self.values = x[order], values[order]
        if (repeated := self.x[1:] == self.x[:-1]).any():
            raise InputError(f"the table lists x = {self.x[1:][repeated][0]:g} twice; keep one such row, or one block")
        try:
            with np.errstate(all="raise", under="ignore"):
                self._spline = _continued(CubicSpline(self.x, self.values))
        except (ValueError, FloatingPointError):
            raise InputError("the slopes of the table overflow; rescale it") from None

    def __call__(self, x: Array) -> Array:
        return np.asarray(self._spline(x))

    def exact_slope(self, x: Array) -> Array:
        """Return the derivative, which spares particles a numerical one."""
        return np.asarray(self._spline(x, 1))

    def __repr__(self) -> str:
        return f"Tabulated({len(self.x)} values on [{self.x[0]:g}, {self.x[-1]:g}])"


def _continued(S: Any) -> Any:
    """Return the spline with a parabola as a further piece at each end."""
    from scipy.interpolate import PPoly

    def parabola(end: float, shift: float) -> list[float]:  # in powers of x − (end + shift)
        slope, bend = S(end, 1), np.maximum(S(end, 2), 0)
        return [0, bend / 2, slope + bend * shift, S(end) + shift * (slope + bend * shift / 2)]

    lo, hi, step = S.x[0], S.x[-1], S.x[1] - S.x[0]
    pieces = np.column_stack([parabola(lo, (lo - step) - lo), S.c, parabola(hi, 0)])
    return PPoly(pieces, [lo - step, *S.x, hi + (hi - lo)])


class Samples(Law):
    """The mean of the laws N(xᵢ, bandwidth²) over `points` xᵢ of shape (N,) or (N, d).

    The default bandwidth on each axis is Scott's: the points' standard deviation times N^(−1/(d + 4)).
    """

    smooth = True

    def __init__(self, points: Any, bandwidth: float | None = None) -> None:
        array = finite_array(points, "the samples")
        if array.ndim not in (1, 2) or not array.size:
            raise InputError(f"the samples must have shape (N,) or (N, d), not {array.shape}")
        self.points = array.reshape(len(array), -1)
        count, d = self.points.shape
        if count > MAX_SAMPLES or d > 100:
            raise InputError(f"samples of shape {array.shape} are too many; keep {MAX_SAMPLES:,} rows and 100 columns")
        headings = [str(name) for name in getattr(points, "columns", ())]  # of a data frame
        require_axes_in_order([headings], d, "put the axes in their order, or pass an array")
        self.dimension, self.bandwidth = d, None if bandwidth is None else positive_number(bandwidth, "the bandwidth")
        with np.errstate(all="ignore"):
            scott = self.points.std(axis=0, ddof=min(1, count - 1)) * count ** (-1 / (d + 4))
            variance = np.square(self.bandwidth or scott)
        if not np.all(variance > 0):
            raise InputError("the samples have no spread on some axis; give a larger bandwidth")
        self._kernel = Gaussian(np.zeros(d), variance)

    @property
    def widths(self) -> Array:
        """The standard deviation of a kernel on each axis."""
        return np.asarray(self._kernel.factor.diagonal(), dtype=float)

    @np.errstate(all="ignore")
    def log_density(self, domain: Domain, *x: Array) -> Array:
        shape = np.broadcast(*x).shape
        if not math.prod(shape):
            return np.empty(shape)
        if len(x) == 1:
            z = nearest_image(np.ravel(x[0]) - self.points[0, 0], domain.periods[0]) / self.widths[0]
            finite = np.isfinite(z)
            return np.where(finite, _line_sum(self, domain.periods[0])(np.where(finite, z, 0)), -abs(z)).reshape(shape)
        targets = [np.array(s, dtype=float, ndmin=max(len(shape), 1)) for s in x]
        return self._by_factors(domain, targets).reshape(shape)

    def _by_factors(self, domain: Domain, x: list[Array]) -> Array:
        """Return the logarithm from those of the kernel's factors, with the targets in halves if they are too many."""
        shape, longest = np.broadcast(*x).shape, max(x, key=np.size)
        products = math.prod(np.broadcast(*x[:-1]).shape)
        if max(longest.size, products, 1) * len(self.points) > MOST_FACTORS:
            axis = int(np.argmax(longest.shape if longest.size > products else np.broadcast(*x[:-1]).shape))
            halves = zip(*(np.array_split(s, 2, axis) if s.shape[axis] > 1 else (s, s) for s in x), strict=True)
            return np.concatenate([self._by_factors(domain, list(half)) for half in halves], axis)
        factors = []
        for s, u, width, period in zip(x, self.points.T, self.widths, domain.periods, strict=True):
            z = nearest_image(s[..., None] - u, period) / width
            factors.append(reduce(np.logaddexp, (-0.5 * np.square(z + shift) for shift in _images(period / width))))
        return log_sums(factors, shape)

    def hint(self) -> Array:
        return np.asarray(np.quantile(self.points, [0, 1], axis=0).T + self._kernel.hint())

    def __repr__(self) -> str:
        widths = ", ".join(f"{s:.3g}" for s in self.widths)
        return f"Samples({len(self.points)} points, bandwidth {widths})"


def _images(period: float) -> Array:
    """Return the shifts of the images of a kernel that count, in its widths."""
    if period and KERNEL_REACH / period > MOST_IMAGES:
        raise InputError("the bandwidth is far wider than the period; use Uniform")
    reach = math.ceil(KERNEL_REACH / period) if period else 0
    return period * np.arange(-reach, reach + 1.0)


@lru_cache(4)
def _line_sum(law: Samples, period: float) -> LineSum:
    """Return the sum over the points and their images, in widths from the first point."""
    width = float(law.widths[0])
    points = nearest_image(law.points[:, 0] - law.points[0, 0], period) / width
    return LineSum(np.add.outer(_images(period / width), points).ravel())
