"""Where a start ends, and whether it truly does: a density that underflows only seems to."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.model.algebra import Node
from fpsolve.model.evaluation import evaluator, may_underflow
from fpsolve.model.extent import directions
from fpsolve.model.grid import Points, open_mesh
from fpsolve.model.laws import Density, Dirac, Frozen, Gaussian, Gibbs, Law, Uniform
from fpsolve.model.parsed import variables
from fpsolve.pde.quantity import Quantity
from fpsolve.pde.run import Run
from fpsolve.pde.start import Start

UNDERFLOWS = "the start underflows where this integrand still matters; give it as a formula, or its logarithm by Gibbs"
RADII = 2.0 ** np.arange(-8, 40, 0.125)  # in sizes of the bulk
INSIDE = 1e-6  # of the distance to an edge: how far before it the density is read
FAINT = 70.0  # a log density this far below its peak there has faded, even in single precision. One that ends has not
MARGIN = 25.0  # a log mass this far above all that was lost is unaffected
SHIFT, SHARE = 3.0, 1e-3  # a change of the log masses below that, and the share of rtol by which it may move a value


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

    radii = RADII[RADII < 2.0**20] if is_sampled(law) else RADII
    peak, zero = np.nanmax(logs := log_density(radii[None]), initial=-np.inf, where=logs < np.inf), np.isneginf(logs)
    zero[:, :-1] &= zero[:, 1:]  # a ray may just cross a zero
    first = zero.argmax(axis=1, keepdims=True)
    inner, outer = np.where(first, radii[first - 1], 0.0), radii[first]
    for _ in range(30 * bool(zero.any())):
        middle = (inner + outer) / 2
        gone = np.isneginf(log_density(middle))
        inner, outer = np.where(gone, inner, middle), np.where(gone, middle, outer)
    # A ray that stops at a wall has not shown that the density vanishes beyond a point.
    beyond = mode + outer * (1 + 1e3 * INSIDE) * units
    met = zero.any(axis=1) & ((ends[:, 0] < beyond) & (beyond < ends[:, 1])).all(axis=1)
    depths = (peak - log_density(inner * (1 - INSIDE)))[met, 0]
    faded = (depths > FAINT) | _is_analytic(law)
    if _is_exact(law) or _has_an_end(law):
        return Edges(bool(met.any()), depths[faded & (depths > 10 * FAINT) & is_sampled(law)].min(initial=np.inf))
    return Edges(not faded.all(), float(depths[faded].min(initial=np.inf)))


def underflows_in_box(start: Start) -> bool:
    """Return whether a start that fades has underflowed well inside its first box, where no grid would be trimmed."""
    corners = open_mesh(list(0.7 * start.box + 0.3 * start.extent.mode[:, None]))
    return bool(np.isneginf(start.law.log_density(start.domain, *corners)).any())


def underflowed(start: Start | None, run: Run, quantity: Quantity, entries: Indices, rtol: float) -> Mask:
    """Mark the entries whose values depend on what the start has lost to underflow.

    A start that is cut at a depth lacks a mass of e^−depth, which shows only where the flow has about as little.
    """
    lost = np.zeros(len(entries), dtype=bool)
    if start is None or not is_sampled(start.law) or (run.exact is None and not len(run.step_ends)):
        return lost
    if (run.frame.phi + run.frame.log_mass).min() > MARGIN - FAINT or (depth := edges(start).depth) == np.inf:
        return lost

    def lowered(phi: Array, log_mass: Array) -> Array:
        return np.asarray(phi - SHIFT * (phi + log_mass < MARGIN - depth))

    nodes = run.nodes and run.nodes._replace(phi=lowered(run.nodes.phi, run.nodes.log_mass))
    other = replace(run, phi=lowered(run.phi, run.rest.log_mass), nodes=nodes)
    (values, scale), changed = quantity.read(run, entries), quantity.read(other, entries).values
    return np.asarray((abs(changed - values) > SHARE * rtol * scale).reshape(len(entries), -1).any(axis=1))


@np.errstate(all="ignore")
def is_cut_off(law: Law, x: Points) -> Mask:
    """Mark the points at which the form of a law shows that it is zero, however faint it was before it ended."""
    shape, symbols = np.broadcast(*x).shape, variables(len(x))

    def vanishes(node: Node) -> Mask:
        if not may_underflow(node):
            return np.broadcast_to(evaluator(node, symbols)(x) == 0, shape)
        if node.kind in ("product", "sum"):
            return np.asarray((np.any if node.kind == "product" else np.all)(list(map(vanishes, node.args)), axis=0))
        return np.zeros(shape, dtype=bool)

    if isinstance(law, Frozen) and _has_an_end(law):
        lo, hi = law.law.support()
        return np.asarray((x[0] < lo) | (x[0] > hi))
    node = law.function.node(len(x)) if type(law) is Density and not _is_analytic(law) else None
    return np.zeros(shape, dtype=bool) if node is None else vanishes(node)


def _is_analytic(law: Law) -> bool:
    return bool(law.functions) and all(f.smooth for f in law.functions)


def _is_exact(law: Law) -> bool:
    """Return whether a law is zero only where it says so: a formula's logarithm is taken term by term."""
    return isinstance(law, Uniform) or not (isinstance(law, Gibbs) or is_sampled(law) or _is_analytic(law))


def _has_an_end(law: Law) -> bool:
    """Return whether a law from SciPy declares an end."""
    support = getattr(law.law, "support", None) if isinstance(law, Frozen) else None
    return support is not None and bool(np.isfinite(support()).any())
