"""W * m by the cheapest of a dense matrix, a short sum of separated kernels and the FFT.

W is even in each coordinate, and periodic along a periodic axis.
"""

from collections.abc import Callable

import numpy as np
from scipy.fft import irfftn, next_fast_len, rfftn

from validation.cases import Array

Field = Callable[[Array], Array]
Kernel = Callable[..., Array]

DENSE_NODES = 256  # up to this size a matrix product beats the FFT in one dimension
SEPARATED_WORK = 400  # and up to this many terms times nodes per axis in two
SAMPLES = np.linspace(0, 1, 24) ** 1.5  # fractions of the box at which a kernel is searched for pivots


def on_nodes(kernel: Kernel, axes: list[Array], tol: float) -> Field:
    """Return mass -> W * m on any tensor grid, with an error of `tol` in W."""
    if len(axes) == 1:
        return kernel(axes[0][:, None] - axes[0]).dot
    return _separated(kernel, axes, *_pivots(kernel, axes, tol))


def on_cells(kernel: Kernel, axes: list[Array], spacings: list[float], periodic: list[bool], tol: float) -> Field:
    """Return mass -> W * m on a uniform grid."""
    shape = [len(axis) for axis in axes]
    if len(shape) == 1 and shape[0] <= DENSE_NODES:
        return on_nodes(kernel, axes, tol)
    if len(shape) == 2:
        x, y = _pivots(kernel, axes, tol)
        if len(x) == 1 or len(x) * max(shape) <= SEPARATED_WORK:
            return _separated(kernel, axes, x, y)
    padded = [n if wraps else next_fast_len(2 * n - 1, real=True) for n, wraps in zip(shape, periodic, strict=True)]
    offsets = [dx * np.fft.fftfreq(n, 1 / n) for dx, n in zip(spacings, padded, strict=True)]
    spectrum, valid = rfftn(kernel(*np.ix_(*offsets))), tuple(map(slice, shape))
    return lambda mass: irfftn(spectrum * rfftn(mass, padded), padded)[valid]


def _pivots(kernel: Kernel, axes: list[Array], tol: float) -> tuple[Array, Array]:
    """Return the points (x_k, y_k) that Gaussian elimination picks on a sample of W, until `tol` is left."""
    x, y = ((axis[-1] - axis[0]) * SAMPLES for axis in axes)
    rest, rows, columns = kernel(x[:, None], y), [], []
    while True:
        i, j = divmod(np.abs(rest).argmax(), len(y))
        if rows and abs(rest[i, j]) < max(tol, 1e-13):
            return x[rows], y[columns]
        rest = rest - rest[:, j, None] * (rest[i] / rest[i, j])
        rows.append(i)
        columns.append(j)


def _separated(kernel: Kernel, axes: list[Array], x: Array, y: Array) -> Field:
    """Apply W(s, t) = sum_kl W(s, y_k) C_kl W(x_l, t), where C is the inverse of the matrix W(x_l, y_k)."""
    s, t = (axis[:, None] - axis for axis in axes)
    across = kernel(s[:, None, :], y[:, None]).reshape(-1, len(s))
    along = np.linalg.solve(kernel(x[:, None], y), kernel(x[:, None], t.ravel())).reshape(-1, len(t))
    return lambda mass: across.dot(mass).reshape(len(s), -1).dot(along)
