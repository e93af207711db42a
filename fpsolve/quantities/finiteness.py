"""Which norms and means are infinite, or zero: by the tails of the flow, and by zeros and poles."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.start import Start
from fpsolve.discrete.support import edges, is_sampled
from fpsolve.discrete.varying import norms_at_walls
from fpsolve.formula.algebra import Node
from fpsolve.formula.evaluation import value_of
from fpsolve.formula.functions import Function, enclosed
from fpsolve.model.laws import Dirac, Gaussian, Gibbs
from fpsolve.model.mobility import has_remote_wall
from fpsolve.space.grid import SIDES, Domain, lengths, open_mesh
from fpsolve.space.orders import Logarithm, Singularity, singularities
from fpsolve.space.poles import VAGUE
from fpsolve.space.survey import Survey
from fpsolve.tails.tails import Tails

WIDER = (4.0, 100.0)  # boxes on each side, within which a formula is searched for zeros and poles, which count anywhere
GAP_SAMPLES = 48  # on each axis
OFFSET, BETWEEN = 0.382, 0.459  # of the distance between samples, and between features, so that none is a round number
SAME_PLACE = 1e-6  # of the box: round-off spreads a double zero over less
NEIGHBOUR = 1e-7  # of the box: the distance from a sample to the point that confirms a gap
ORDER_DOUBT = 0.01  # of the measured order of an essential zero


def finite_norms(
    start: Start, regularity: Regularity, tails: Tails | None, times: Array, moments: Indices, p: Array
) -> tuple[Mask, Mask]:
    """Return whether log‖h‖_p is certainly finite, and certainly infinite, for pairs of a time and p."""
    finite, infinite = np.ones(len(p), dtype=bool), np.zeros(len(p), dtype=bool)
    if tails is not None:
        finite, infinite = tails.finite_norms(times, moments, p)
    if regularity.walls:
        holds, fails = norms_at_walls(regularity.walls, start, regularity.has_field, times[moments], p)
        finite, infinite = finite & holds, infinite | fails
    if has_remote_wall(regularity.problem, start.domain, start.box):
        # Such a wall remembers the start. But without a mean field, a norm that is finite at first stays so.
        kept = (p > 1) & (not regularity.has_field) & ~_diverges_locally(start, regularity, p)
        finite &= (times[moments] == 0) | ((p > 0) & (p <= 1)) | kept
    if times[0] == 0 and (first := moments == 0).any():
        infinite[first] |= _diverges_locally(start, regularity, p[first])
    return finite & ~infinite, infinite


@np.errstate(all="ignore")
def _diverges_locally(start: Start, regularity: Regularity, p: Array) -> Mask:
    """Return whether a gap, a zero or a pole makes log‖h₀‖_p infinite. Its integrand is m₀ᵖ m∞^(1 − p)."""
    if isinstance(start.law, Dirac):
        return np.ones(len(p), dtype=bool)
    infinite = (p <= 0) & ((p <= 0).any() and has_gaps(start))
    for _, orders, doubt, codimension, essential in _singularities(start, regularity, p[~infinite]):
        # At the threshold itself the integral diverges like a logarithm.
        infinite |= p * orders[0] + (1 - p) * orders[1] + codimension <= doubt * (abs(p) + abs(1 - p))
        infinite |= (p == 0) & (essential > codimension - ORDER_DOUBT) & (orders[0] == np.inf)
    return np.asarray(infinite)


def _singularities(start: Start, regularity: Regularity, p: Array) -> Iterator[Singularity]:
    """Yield the zeros and poles of m₀ and of exp(−V/D) that matter to some of these exponents."""
    domain, box = start.domain, start.box
    logs: list[Logarithm] = [partial(start.law.log_density, domain), lambda *x: -regularity.potential(x)]
    walls = domain.has_walls
    if not _is_positive(start):
        if (p <= 0).any():
            for view in [box] if is_sampled(start.law) else [box, *_wider(domain, box)]:
                yield from singularities(logs, 0, 1, view, start.seen)
        if (p > 1).any() and (start.seen.rough or walls) and may_have_poles(start.law.functions or None, len(box)):
            yield from singularities(logs, 0, -1, box, start.seen)
    may_vanish = bool(domain.absorbing) or may_have_poles(regularity.problem.energy.functions, len(box))
    if (p > 1).any() and (regularity.rough or walls) and may_vanish:
        yield from singularities(logs, 1, 1, box, Survey.plain(len(box)))


def may_have_poles(functions: Sequence[Function] | None, dimension: int) -> bool:
    """Return False if the form of some formulas shows that they are bounded on every box."""

    def unbounded(node: Node | None) -> bool:
        if node is None or node.kind in ("log", "tan", "atanh"):
            return True
        if node.kind == "power" and node.args[0].symbols and (node.args[1].symbols or value_of(node.args[1]) < 0):
            return True
        return any(map(unbounded, node.args))

    return functions is None or any(unbounded(f.node(dimension)) for f in functions)


def _is_positive(start: Start) -> bool:
    """Return whether the form of the start shows that it has no zero and no pole."""
    law = start.law
    if isinstance(law, Gibbs):
        return law.function.degree is not None or law.function.frequency < np.inf
    return isinstance(law, Gaussian)


def has_gaps(start: Start) -> bool:
    """Return whether the start vanishes on a set with a volume, and does not merely underflow there."""
    if _is_positive(start):
        return False
    found = edges(start)
    if found.ends or found.depth < np.inf:
        return found.ends
    axes = []
    for (lo, hi), features in zip(start.box, start.seen.features, strict=True):
        cuts = np.unique([lo, hi, *(f.centre for f in features)])
        cuts = cuts[np.diff(cuts, prepend=-np.inf) > SAME_PLACE * (hi - lo)]
        even = lo + (hi - lo) * np.arange(OFFSET, GAP_SAMPLES) / GAP_SAMPLES
        axes.append(np.append(even, cuts[:-1] + BETWEEN * np.diff(cuts)))
    x = open_mesh(axes)
    # A zero along a diagonal can pass through samples, but not through their neighbours as well.
    moved = (x[0] + NEIGHBOUR * lengths(start.box)[0], *x[1:])
    gaps = np.isneginf(start.law.log_density(start.domain, *x)) & np.isneginf(
        start.law.log_density(start.domain, *moved)
    )
    return bool(gaps.any()) and not (start.law.functions and start.law.functions[0].smooth)


@np.errstate(all="ignore")
def has_strong_pole(f: Function, domain: Domain, box: Array, seen: Survey) -> bool:
    """Return whether |f| has a pole in the box that cannot be integrated."""
    if not ((seen.rough or domain.has_walls) and may_have_poles([f], len(box))):
        return False
    poles = singularities([partial(_log_abs, f)], 0, -1, box, seen)
    return any(pole.orders[0] + pole.codimension <= pole.doubt for pole in poles)


@np.errstate(all="ignore")
def meets_far_pole(f: Function, regularity: Regularity, start: Start | None, box: Array, times: Array) -> Mask:
    """Return for each time whether a formula has a pole beyond the box that m cannot integrate, however faint it is.

    At positive times m vanishes only where exp(−V/D) does.
    """
    domain, met = regularity.domain, np.zeros(len(times), dtype=bool)
    if not (domain.free and may_have_poles([f], len(box)) and (enclosure := enclosed([(1.0, f)], len(box)))):
        return met

    def diverges(log_m: Logarithm, view: Array) -> bool:
        poles = singularities([partial(_log_abs, f), log_m], 0, -1, view, Survey.plain(len(box)))
        return any(p.orders.sum() + p.codimension <= p.doubt and np.isfinite(log_m(*p.place + VAGUE)) for p in poles)

    for view in _wider(domain, box):
        if np.isfinite(enclosure.over(view[None])[0]).all():
            continue
        met[times > 0] |= diverges(lambda *x: -regularity.potential(x), view)
        if start is not None and times[0] == 0:
            met[0] |= diverges(partial(start.law.log_density, domain), view)
    return met


def _log_abs(f: Function, *x: Array) -> Array:
    return np.log(abs(f(*x)))


def _wider(domain: Domain, box: Array) -> list[Array]:
    return [domain.clip(box + n * lengths(box)[:, None] * SIDES) for n in WIDER if domain.free]
