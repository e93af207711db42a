"""A potential and a start that are given by data."""

from typing import Any

import numpy as np

from fpsolve.arrays import Array, finite_array, positive_number
from fpsolve.errors import InputError
from fpsolve.model.headings import require_axes_in_order
from fpsolve.model.laws import Gaussian, Law
from fpsolve.space.grid import Domain
from fpsolve.terms.pairs import PAIRS_AT_ONCE

LEAST_ROWS = 4  # of a table: they fix one cubic
MAX_SAMPLES = 10_000  # every value of the density is a sum over all of them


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

    def log_density(self, domain: Domain, *x: Array) -> Array:
        from scipy.special import logsumexp

        targets, rows = np.broadcast_arrays(*x), max(1, PAIRS_AT_ONCE // len(self.points))
        flat, result = [t.reshape(-1, 1) for t in targets], np.empty(targets[0].size)
        for first in range(0, result.size, rows):
            offsets = (t[first : first + rows] - y for t, y in zip(flat, self.points.T, strict=True))
            result[first : first + rows] = logsumexp(self._kernel.log_density(domain, *offsets), axis=1)
        return result.reshape(targets[0].shape)

    def hint(self) -> Array:
        return np.asarray(np.quantile(self.points, [0, 1], axis=0).T + self._kernel.hint())

    def __repr__(self) -> str:
        widths = ", ".join(f"{s:.3g}" for s in self._kernel.factor.diagonal())
        return f"Samples({len(self.points)} points, bandwidth {widths})"
