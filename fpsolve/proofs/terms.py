"""An energy sorted into its potential, its kernel and the rest, with bounds on each that hold for every m."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.algebra import HALF, Node, total
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables
from fpsolve.formula.structure import parity
from fpsolve.proofs.bounds import largest, times
from fpsolve.proofs.derivatives import entries
from fpsolve.proofs.extremes import Range
from fpsolve.proofs.fields import Field, weighted_sum
from fpsolve.proofs.rewriting import fraction, substituted
from fpsolve.proofs.singularities import differentiated
from fpsolve.proofs.smoothness import ASKEW
from fpsolve.runtime.caching import cached_property
from fpsolve.space.extent import BULK, locate
from fpsolve.space.grid import Domain
from fpsolve.terms.energy import Bounds, Energy, MomentPart, form_of

HALF_BULK = 4.0  # in units of length, as for a standard Gaussian; it also serves where nothing confines


def summed(parts: Sequence[tuple[float, Function]], *x: Array) -> Array:
    """Return the values of Σ cᵢfᵢ."""
    return sum((c * f(*x) for c, f in parts), np.zeros(np.broadcast(*x).shape))


class Terms:
    """The parts of F/D. Potentials are added up, and so are kernels, so that what cancels is seen to."""

    @np.errstate(all="ignore")
    def __init__(self, energy: Energy, diffusion: float, domain: Domain) -> None:
        self.domain, self.all = domain, [(c / diffusion, term) for c, term in energy.terms()]
        form = form_of(self.all)
        self.potentials, self.kernels = form.potentials, form.kernels
        self.potential = self._potential()
        self.kernel = self._kernel()
        self.moments = [MomentTerm(part, self.potential) for part in form.moments]
        self.own = [(term, _stated(c, term, domain)) for c, term in form.others]

    def _potential(self) -> Field:
        """Return the sum of the potentials, with the place and the size of the bulk of its Gibbs law."""
        domain = self.domain
        held = domain.free and locate(lambda *x: summed(self.potentials or self.kernels, *x), domain, BULK)
        bulk = domain.clip(held.box if held else np.tile([-HALF_BULK, HALF_BULK], (domain.dimension, 1)))
        node = weighted_sum(self.potentials, domain.dimension)
        return Field(node, domain.walls, domain.periods, bulk.mean(axis=1), np.ptp(bulk, axis=1) / (2 * HALF_BULK))

    def _kernel(self) -> Field:
        """Return the even part of W on the offsets, which on a periodic axis are those to the nearest image."""
        d, periods = self.domain.dimension, self.domain.periods
        node = weighted_sum(self.kernels, d)
        if node is not None and parity(node) != 1:
            node = HALF * (node + substituted(node, {x: -x for x in variables(d)}))
        reach = np.ptp(self.domain.walls, axis=1) * np.where(periods, 0.5, 1.0)
        return Field(node, np.outer(reach, (-1, 1)), periods, np.zeros(d), self.potential.length)

    @property
    def untraced(self) -> list[str]:
        """The roles of the functions that have no tree."""
        found = [(f, self.domain.dimension) for _, f in self.potentials + self.kernels]
        for term in self.moments:
            found += [(f, self.domain.dimension) for f in term.energy.functions]
            found.append((term.energy.outer, len(term.features)))
        return list(dict.fromkeys(f.role for f, count in found if f.node(count) is None))

    @cached_property
    def forms(self) -> list[Array]:
        """The matrices Q of the parts that are ½ x̄ᵀQx̄ in the mean x̄, plus something linear in m."""
        forms = [term.form for term in self.moments if term.form is not None]
        return [*forms, -self.kernel.hessian] if self.kernels and self.kernel.hessian is not None else forms

    def at_a_point_mass(self, order: int) -> tuple[Field, list[Field]]:
        """Return what V and the moments add to U[δ_y](x), as a function of x for one y.

        Return also its derivatives of that order at one x, as functions of y, up to constants.
        """
        space, d = self.potential, self.domain.dimension
        pairs = [pair for term in self.moments for pair in term.at_a_point_mass]
        if space.node is None or not all(term.at_a_point_mass for term in self.moments):
            return space.of(None), []
        point = dict(zip(variables(d), map(fraction, space.centre + ASKEW * space.length), strict=True))
        in_x = space.node + total(*(substituted(s, point) * feature for s, feature in pairs))
        parts = [[s * substituted(entry, point) for entry in entries(feature, order, d)] for s, feature in pairs]
        return space.of(in_x), [space.of(total(*column)) for column in zip(*parts, strict=True)]

    @cached_property
    def kernel_bounds(self) -> Bounds:
        """U = W * m is an average of shifts of W, and ∇W is Lipschitz with the constant sup‖∇²W‖."""
        return Bounds(None, largest(self.kernel.curvature), self.kernel.oscillation, self.kernel.curvature)


class MomentTerm:
    """c·g(∫φ dm), whose U is Σ sₖφₖ with the slopes s = c∇g(u) and u within the ranges of the features."""

    def __init__(self, energy: MomentPart, space: Field) -> None:
        self.energy, count = energy, len(energy.functions)
        self.features = [space.of(weighted_sum([(1.0, f)], len(space.box))) for f in energy.functions]
        box = np.array([feature.range for feature in self.features])
        node = weighted_sum([(energy.weight, energy.outer)], count)
        self.outer = Field(node, box, (0.0,) * count, np.zeros(count), np.ones(count))

    @cached_property
    def slopes(self) -> list[Range]:
        """The range of each sₖ."""
        node = self.outer.node
        return [self.outer.of(node and differentiated(node, u)).range for u in variables(len(self.features))]

    @cached_property
    def at_a_point_mass(self) -> list[tuple[Node, Node]]:
        """The trees of each sₖ, for m a point mass at x, and of φₖ. Without all the trees there are none."""
        features = [feature.node for feature in self.features if feature.node is not None]
        if self.outer.node is None or len(features) < len(self.features):
            return []
        means = dict(zip(variables(len(features)), features, strict=True))
        return [(substituted(differentiated(self.outer.node, u), means), feature) for u, feature in means.items()]

    @cached_property
    def parts(self) -> list[tuple[Field, Bounds]]:
        """Each feature φₖ, with bounds on sₖφₖ."""
        found = []
        for feature, slopes in zip(self.features, self.slopes, strict=True):
            swing = largest(times(slopes, [feature.oscillation]))
            slope = largest(times(slopes, [feature.slope]))
            found.append((feature, Bounds(oscillation=swing, curvature=times(slopes, feature.curvature), slope=slope)))
        return found

    @cached_property
    def form(self) -> Array | None:
        """The matrix Q = Jᵀ∇²g J, if the term is ½ x̄ᵀQx̄ in the mean x̄, plus something linear in m."""
        hessian = self.outer.hessian
        if hessian is None:
            return None
        used = np.count_nonzero(hessian, axis=1).tolist()
        rows = [f.gradient if bent else np.zeros(len(f.box)) for f, bent in zip(self.features, used, strict=True)]
        if any(row is None for row in rows):
            return None
        return np.asarray(np.array(rows).T @ hessian @ np.array(rows))

    @cached_property
    def lipschitz(self) -> float:
        """A bound on ‖J(x)ᵀ ∇²g(u) J(y)‖, where J is the Jacobian of the features."""
        slopes = np.array([feature.slope for feature in self.features])
        if self.outer.hessian is None:
            return times([largest(self.outer.curvature)], [float(slopes @ slopes)])[1]
        entries = np.where(self.outer.hessian != 0, abs(self.outer.hessian) * np.outer(slopes, slopes), 0.0)
        return float(entries.sum())


def _stated(weight: float, term: Energy, domain: Domain) -> Bounds:
    """Return the bounds that an energy states, scaled by its weight."""
    given = term.bounds(domain)
    if not isinstance(given, Bounds) or not (
        all(size >= 0 for size in (given.lipschitz, given.oscillation, given.slope))
        and given.curvature[0] <= given.curvature[1]
    ):
        raise InputError(
            f"{type(term).__name__}.bounds returned {given!r:.100}; return Bounds with lipschitz ≥ 0, "
            "oscillation ≥ 0, slope ≥ 0 and curvature=(least, greatest)"
        )
    convex = True if given.lipschitz == 0 or (given.convex and weight > 0) else None
    size = abs(weight)
    curvature = times([weight], given.curvature)
    return Bounds(convex, size * given.lipschitz, size * given.oscillation, curvature, size * given.slope)
