"""Where a start ends, and whether it truly does: a density that underflows only seems to."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.start import Start
from fpsolve.model.laws import Dirac, Frozen, Gaussian, Gibbs, Law, Pixels, Uniform
from fpsolve.model.vanishing import has_an_end, is_analytic
from fpsolve.space.extent import directions
from fpsolve.space.grid import open_mesh

UNDERFLOWS = "the start underflows where this integrand still matters; give it as a formula, or its logarithm by Gibbs"
RADII = 2.0 ** np.arange(-8, 40, 0.125)  # in sizes of the bulk
INSIDE = 1e-6  # of the distance to an edge: how far before it the density is read
FAINT = 70.0  # a log density this far below its peak there has faded, even in single precision. One that ends has not
MARGIN = 25.0  # a log mass this far above all that was lost is unaffected

CALLABLE_REACH = 2.0**20  # the largest of the radii at which a callable is asked; it may fail farther out
BISECTIONS = 30  # which place an edge well within INSIDE
BEYOND = 1e-3  # of the distance to an edge: how far behind it the domain must go on
UNDERFLOWN = 700.0  # a depth at which doubles give out
WELL_INSIDE = 0.7  # of the way from the peak to the corners of the first box


class Edges(NamedTuple):
    """Whether a start truly `ends` somewhere, and the `depth` below its peak at which it first underflows."""

    ends: bool
    depth: float


def is_sampled(law: Law) -> bool:
    """Return whether the logarithm of a law may be taken of a density that has underflowed."""
    return isinstance(law, Frozen) or any(callable(f.source) for f in law.functions)


@np.errstate(all="ignore")
def edges(start: Start) -> Edges:
    """Follow rays from the peak of the start to the first point at which its density is zero."""
    law, domain, mode = start.law, start.domain, start.extent.mode
    if isinstance(law, Dirac | Gaussian):
        return Edges(isinstance(law, Dirac), np.inf)
    units = directions(len(mode), 2) * np.diff(start.extent.box)[:, 0]
    ends = domain.clip(np.tile([-np.inf, np.inf], (len(mode), 1)))

    def log_density(radii: Array) -> Array:
        return law.log_density(domain, *(mode + radii[..., None] * units[:, None]).clip(*ends.T).transpose(2, 0, 1))

    radii = RADII[RADII < CALLABLE_REACH] if is_sampled(law) else RADII
    peak, zero = np.nanmax(logs := log_density(radii[None]), initial=-np.inf, where=logs < np.inf), np.isneginf(logs)
    zero[:, :-1] &= zero[:, 1:]  # a ray may just cross a zero
    first = zero.argmax(axis=1, keepdims=True)
    inner, outer = np.where(first, radii[first - 1], 0.0), radii[first]
    for _ in range(BISECTIONS * bool(zero.any())):
        middle = (inner + outer) / 2
        gone = np.isneginf(log_density(middle))
        inner, outer = np.where(gone, inner, middle), np.where(gone, middle, outer)
    # A ray that stops at a wall has not shown that the density vanishes beyond a point.
    beyond = mode + outer * (1 + BEYOND) * units
    met = zero.any(axis=1) & ((ends[:, 0] < beyond) & (beyond < ends[:, 1])).all(axis=1)
    depths = (peak - log_density(inner * (1 - INSIDE)))[met, 0]
    faded = (depths > FAINT) | is_analytic(law)
    if _is_exact(law) or has_an_end(law):
        return Edges(bool(met.any()), depths[faded & (depths > UNDERFLOWN) & is_sampled(law)].min(initial=np.inf))
    return Edges(not faded.all(), float(depths[faded].min(initial=np.inf)))


def underflows_in_box(start: Start) -> bool:
    """Return whether a start that fades has underflowed well inside its first box, where no grid would be trimmed."""
    corners = open_mesh(list(WELL_INSIDE * start.box + (1 - WELL_INSIDE) * start.extent.mode[:, None]))
    return bool(np.isneginf(start.law.log_density(start.domain, *corners)).any())


def _is_exact(law: Law) -> bool:
    """Return whether a law is zero only where it says so: a formula's logarithm is taken term by term."""
    return isinstance(law, Uniform | Pixels) or not (isinstance(law, Gibbs) or is_sampled(law) or is_analytic(law))
