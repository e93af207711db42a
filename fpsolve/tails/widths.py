"""How the tails of a flow relax. With m∞ ≈ exp(−b) and m_t ≈ exp(−b/w) far out, w is their relative width.

For Gaussians w is the ratio of the variances. It relaxes as w′ = 2κ(1 − w), where κ is the curvature of U at
infinity: at once in a well steeper than a parabola, and never in a shallower one.
"""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.growth import Bracket, Growth
from fpsolve.kernels.tails import relax
from fpsolve.tails.rays import Rays

FORGOTTEN = 1e12  # a time, in units of 1/|A|, that stands for every later one: expm cannot take infinity
PARABOLA_GAIN = 3 / 8  # R²/2 gains so much of R² in the octave up to R
POWER_DOUBT = 0.05  # the most with which a power near 2 counts as that of a parabola
SURE, USABLE = (
    1e-3,
    0.1,
)  # relative doubts in a quadratic form: one that is beyond question, and one that still bounds w


def relaxed(width: Bracket, kappa: Bracket, pull: Bracket, spans: Array) -> Bracket:
    """Bound w after each span of time under w′ = 2κ(1 − pull × w), in shape (spans, rays)."""
    shape = len(spans), len(width.low)
    bounds = Bracket(np.empty(shape), np.empty(shape))
    relax((*width,), (*kappa,), (*pull,), spans.astype(float), *bounds)
    return bounds


def pooled(kappa: Bracket) -> Bracket:
    """Widen each finite curvature to the range of all, for paths that bend from ray to ray.

    A valley that is shallower than any parabola stays apart: what falls into it leaves the tails of the others.
    """
    finite = (kappa.high > 0) & (kappa.high < np.inf)
    low, high = kappa.low[finite].min(initial=np.inf), kappa.high[finite].max(initial=0)
    return Bracket(np.where(finite, low, kappa.low), np.where(finite, high, kappa.high))


def covariance_flow(A: Array, start: Array, limit: Array, times: Array) -> Array:
    """Return for each time the eigenvalues of Σ∞⁻¹Σ_t, where Σ_t = Σ∞ + e^(−At)(Σ₀ − Σ∞)e^(−Aᵀt).

    This is the covariance under the linear force −Ax, from Σ₀ = `start` to Σ∞ = `limit`.
    """
    from scipy.linalg import expm

    decay = expm(-A * np.minimum(times, FORGOTTEN / abs(A).max())[:, None, None])
    whitened = np.linalg.solve(np.linalg.cholesky(limit), decay)
    w: Array = 1 + np.linalg.eigvalsh(whitened @ (start - limit) @ whitened.transpose(0, 2, 1))
    if not start.any():
        w[times == 0] = 0.0  # which round-off would blur
    return w


def gaussian_widths(rays: Rays, a: Growth, b: Growth, times: Array, pull: Callable[[Array], Array]) -> Bracket | None:
    """Bound w by the covariance flow, if b is a quadratic form x·Bx/2 far out, and a = −log m₀ is one or steeper.

    `pull` turns B into the matrix A of the far force −Ax.
    """
    precision, doubt = quadratic_form(rays, b)
    if precision is None:
        return None
    start: Array = np.zeros(precision.shape)
    if not is_steep(a):
        form, more = quadratic_form(rays, a)
        if form is None:
            return None
        start, doubt = np.asarray(np.linalg.inv(form)), doubt + more
    w = covariance_flow(pull(precision), start, np.asarray(np.linalg.inv(precision)), times)
    slack = 2 * doubt * (1 + abs(w - 1).max(axis=1, keepdims=True))
    return Bracket(np.maximum(w - slack, 0), np.where((times[:, None] == 0) & ~start.any(), 0, w + slack))


def is_steep(f: Growth) -> bool:
    """Return whether f grows faster than any quadratic form, on every ray."""
    return bool((f.power - f.doubt > 2).all())


def is_quadratic(rays: Rays, f: Growth) -> bool:
    """Return whether f is clearly a quadratic form of all the coordinates far out."""
    return len(rays.free) == rays.feet.shape[1] and quadratic_form(rays, f)[1] < SURE


def quadratic_form(rays: Rays, f: Growth) -> tuple[Array | None, float]:
    """Return the positive matrix B of f ≈ x·Bx/2 and its relative doubt, if there is one."""
    if not ((abs(f.power - 2) <= f.doubt) & (f.doubt < POWER_DOUBT)).all():
        return None, np.inf
    d, units = len(rays.free), rays.steps[:, -1] / 2.0**rays.last
    products = (units[:, :, None] * units[:, None, :]).reshape(len(units), -1)
    heights = f.gain / 4**f.octave / PARABOLA_GAIN
    form = np.linalg.lstsq(products, heights)[0]
    misfit, spectrum = abs(products @ form / heights - 1).max(), np.linalg.eigvalsh(form.reshape(d, d))
    doubt = (misfit + f.doubt.max()) * spectrum[-1] / spectrum[0]
    return (form.reshape(d, d) / np.outer(rays.sizes, rays.sizes), doubt) if 0 < doubt < USABLE else (None, np.inf)
