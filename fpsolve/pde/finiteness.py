"""Which norms are infinite, or zero: by the tails of the flow, and by the zeros and poles of its start."""

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.model.grid import open_mesh
from fpsolve.model.laws import Density, Dirac, Gaussian, Gibbs
from fpsolve.pde.start import Start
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
    """Return whether a gap, a zero or a pole of m₀ makes log‖h₀‖_p infinite. Near |x|^γ that takes pγ ≤ −d."""
    law, box, d = start.law, start.box, len(start.box)
    if isinstance(law, Dirac):
        return np.ones(len(p), dtype=bool)
    diverges = np.zeros(len(p), dtype=bool)
    if isinstance(law, Gaussian):
        return diverges
    axes = []
    for (lo, hi), found in zip(box, start.seen.features, strict=True):
        cuts = np.unique([lo, hi, *(f.centre for f in found)])
        axes.append(np.append(lo + (hi - lo) * np.arange(0.382, 48) / 48, (cuts[1:] + cuts[:-1]) / 2))
    values = law.log_density(start.domain, *open_mesh(axes))
    symbolic = isinstance(law, Gibbs) or (isinstance(law, Density) and isinstance(law.function.source, str))
    gaps = np.isneginf(values).sum() > 1 or (d == 1 and np.isneginf(values).any())
    for axis, found in enumerate(start.seen.features):
        walls = [] if axis in start.domain.free else box[axis].tolist()
        for centre in [*(f.centre for f in found if not f.radius), *walls]:
            near = centre + np.diff(box[axis]) * np.outer((-1, 1), (1e-5, 1e-7))
            near = near[(box[axis, 0] < near[:, 0]) & (near[:, 0] < box[axis, 1])]
            x = [near if k == axis else np.full_like(near, s) for k, s in enumerate(start.extent.mode)]
            sides = law.log_density(start.domain, *x)
            # A callable that fades below the range of floats only seems to end.
            gaps = gaps and (symbolic or not (np.isfinite(sides) & (sides < UNDERFLOW)).any())
            powers = (sides[:, 0] - sides[:, 1]) / np.log(100)
            diverges |= (np.outer(p, powers[np.isfinite(powers)]) < 1e-4 - d).any(axis=1)
    return diverges | (gaps & (p <= 0))
