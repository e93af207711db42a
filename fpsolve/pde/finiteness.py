"""Which norms and means are infinite, or zero: by the tails of the flow, and by zeros and poles."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.model.functions import Function
from fpsolve.model.grid import Domain, open_mesh
from fpsolve.model.laws import Density, Dirac, Gaussian, Gibbs
from fpsolve.pde.start import Start
from fpsolve.pde.survey import Survey
from fpsolve.pde.tails import Tails

UNDERFLOW = -650.0


def finite_norms(start: Start, tails: Tails | None, times: Array, moments: Indices, p: Array) -> tuple[Mask, Mask]:
    """Return whether log‖h‖_p is certainly finite, and certainly infinite, for pairs of a time and p."""
    finite, infinite = np.ones(len(p), dtype=bool), np.zeros(len(p), dtype=bool)
    if tails is not None:
        finite, infinite = tails.finite_norms(times, moments, p)
    if times[0] == 0:
        compact = tails is not None and bool((tails.a.power == np.inf).any())
        infinite = infinite | ((moments == 0) & (_diverges_locally(start, p) | (compact & (p <= 0))))
    return finite & ~infinite, infinite


@np.errstate(all="ignore")
def _diverges_locally(start: Start, p: Array) -> Mask:
    """Return whether a gap, a zero or a pole of m₀ makes log‖h₀‖_p infinite."""
    law, box, d = start.law, start.box, len(start.box)
    if isinstance(law, Dirac):
        return np.ones(len(p), dtype=bool)
    if isinstance(law, Gaussian):
        return np.zeros(len(p), dtype=bool)
    axes = []
    for (lo, hi), found in zip(box, start.seen.features, strict=True):
        cuts = np.unique([lo, hi, *(f.centre for f in found)])
        axes.append(np.append(lo + (hi - lo) * np.arange(0.382, 48) / 48, (cuts[1:] + cuts[:-1]) / 2))
    values = law.log_density(start.domain, *open_mesh(axes))
    symbolic = isinstance(law, Gibbs) or (isinstance(law, Density) and isinstance(law.function.source, str))
    gaps = np.isneginf(values).sum() > 1 or (d == 1 and np.isneginf(values).any())
    views = [start]
    if symbolic and (p < 0).any():  # a zero counts however far out it lies
        views.append(start.covering(start.domain.clip(box + 4 * np.diff(box) * (-1, 1))))
    log_density = partial(law.log_density, start.domain)
    sides = np.vstack([_approaches(log_density, start.domain, v.box, v.seen, start.extent.mode) for v in views])
    # A callable that fades below the range of floats only seems to end.
    gaps = gaps and (symbolic or not (np.isfinite(sides) & (sides < UNDERFLOW)).any())
    return np.asarray(_diverges(sides, p, d) | (gaps & (p <= 0)))


@np.errstate(all="ignore")
def has_strong_pole(f: Function, domain: Domain, box: Array, seen: Survey) -> bool:
    """Return whether |f| has a pole in the box that cannot be integrated."""
    if f.degree is not None:
        return False
    sides = _approaches(lambda *x: np.log(abs(f(*x))), domain, box, seen, box.mean(axis=1))
    return bool(_diverges(sides, np.ones(1), len(box))[0])


def _approaches(log_f: Callable[..., Array], domain: Domain, box: Array, seen: Survey, through: Array) -> Array:
    """Return log f at two distances, a hundredfold apart, on each side of every sharp feature and wall."""
    sides = [np.empty((0, 2))]
    for axis, found in enumerate(seen.features):
        walls = [] if axis in domain.free else box[axis].tolist()
        for centre in [*(f.centre for f in found if not f.radius), *walls]:
            near = centre + np.diff(box[axis]) * np.outer((-1, 1), (1e-5, 1e-7))
            near = near[(box[axis, 0] < near[:, 0]) & (near[:, 0] < box[axis, 1])]
            sides.append(log_f(*(near if k == axis else np.full_like(near, s) for k, s in enumerate(through))))
    return np.vstack(sides)


def _diverges(sides: Array, p: Array, dimension: int) -> Mask:
    """Return whether ∫fᵖ diverges at any of these approaches. Near |x|^γ that takes pγ ≤ −d."""
    powers = (sides[:, 0] - sides[:, 1]) / np.log(100)
    return np.asarray((np.outer(p, powers[np.isfinite(powers)]) < 1e-4 - dimension).any(axis=1))
