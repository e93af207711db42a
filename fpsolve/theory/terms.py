"""An energy sorted into its potential, its kernel and the rest, with bounds on each that hold for every m."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.energies import Bounds, Energy, Interaction, Moments, Potential, nearest_image
from fpsolve.model.extent import locate
from fpsolve.model.grid import Domain
from fpsolve.theory.fields import Field, Range, total


def product(a: Iterable[float], b: Iterable[float]) -> Range:
    """Return the range of a product, with 0 · ∞ = 0."""
    second = list(b)
    corners = [x * y if x and y else 0.0 for x in a for y in second]
    return min(corners), max(corners)


def largest(ends: Iterable[float]) -> float:
    return max(map(abs, ends))


class Terms:
    """The parts of F/D. Potentials are added up, and so are kernels, so that what cancels is seen to."""

    def __init__(self, energy: Energy, diffusion: float, domain: Domain) -> None:
        self.domain, self.all = domain, [(c / diffusion, term) for c, term in energy.terms()]
        self.potentials = [(c, term.function) for c, term in self.all if isinstance(term, Potential)]
        self.kernels = [(c, term.function) for c, term in self.all if isinstance(term, Interaction)]
        self.space = self._space()
        self.potential = total(self.space, self.potentials, [f for _, f in self.potentials])
        self.kernel = self._kernel()
        self.moments = [MomentTerm(c, term, self.space) for c, term in self.all if isinstance(term, Moments)]
        known = Potential | Interaction | Moments
        self.own = [(term, _stated(c, term, domain)) for c, term in self.all if not isinstance(term, known)]

    def _space(self) -> Field:
        """Return the zero function on the domain, sampled where the potential holds its mass."""
        d = self.domain.dimension
        box = self.domain.clip(np.tile([-np.inf, np.inf], (d, 1)))
        blank = Field(np.zeros_like, box, np.zeros(d), np.ones(d))
        held = self.domain.free and locate(total(blank, self.potentials or self.kernels, ()).f, self.domain, 8.0)
        bulk = self.domain.clip(held.box if held else np.tile([-4.0, 4.0], (d, 1)))
        return total(replace(blank, centre=bulk.mean(axis=1), length=np.ptp(bulk, axis=1) / 8), (), ())

    def _kernel(self) -> Field:
        """Return the even part of W on the offsets. A periodic axis reaches past its seam, where W may have a kink."""
        periods, summed = self.domain.periods, total(self.space, self.kernels, [f for _, f in self.kernels])

        def even(*x: Array) -> Array:
            near = [nearest_image(s, L) for s, L in zip(x, periods, strict=True)]
            return (summed.f(*near) + summed.f(*(-s for s in near))) / 2

        reach = np.ptp(self.space.box, axis=1) * np.where(periods, 0.75, 1.0)
        return replace(summed, f=even, box=np.outer(reach, (-1, 1)), centre=np.zeros(len(reach)))

    @cached_property
    def forms(self) -> list[Array]:
        """The matrices Q of the parts that are ½ x̄ᵀQx̄ in the mean x̄, plus something linear in m."""
        forms = [term.form for term in self.moments if term.form is not None]
        return [*forms, -self.kernel.hessian] if self.kernels and self.kernel.hessian is not None else forms

    @cached_property
    def kernel_bounds(self) -> Bounds:
        """U = W * m is an average of shifts of W, and ∇W is Lipschitz with the constant sup‖∇²W‖."""
        return Bounds(None, largest(self.kernel.curvature), self.kernel.oscillation, self.kernel.curvature)


class MomentTerm:
    """c·g(∫φ dm), whose U is Σ sₖφₖ with the slopes s = c∇g(u) and u within the ranges of the features."""

    def __init__(self, weight: float, energy: Moments, space: Field) -> None:
        self.weight, self.energy = weight, energy
        self.features = [replace(space, f=f, sources=(f,)) for f in energy.functions]
        box = np.array([feature.range for feature in self.features])
        constant = np.ptp(box, axis=1) < 1e-9 * abs(box).max(axis=1)
        box[constant] += 1e-3 * abs(box[constant]) * (-1, 1)  # leaves room for differences
        near = np.array([feature.at(space.centre + np.outer([-1, 0, 1], space.length)) for feature in self.features])
        length = np.where(np.isfinite(box).all(axis=1), np.ptp(box, axis=1) / 8, np.ptp(near, axis=1) / 2)
        centre = np.where(np.isfinite(box).all(axis=1), box.mean(axis=1), near[:, 1])
        like = Field(space.f, box, centre, np.where(length > 0, length, 1.0))
        self.outer = total(like, [(weight, energy.outer)], [energy.outer])

    def _slopes(self, k: int) -> Range:
        hessian = self.outer.hessian
        if hessian is None:
            return replace(self.outer, f=self._partial(k), sources=()).range
        middle = float(self._partial(k)(*self.outer.centre))
        reach = self.outer.box - self.outer.centre[:, None]
        lo, hi = np.sum([product([h], ends) for h, ends in zip(hessian[k], reach, strict=True)], axis=0)
        return middle + lo, middle + hi

    def _partial(self, k: int) -> Callable[..., Array]:
        return lambda *u: self.weight * self.energy.outer.gradient(*u)[k]

    @cached_property
    def parts(self) -> list[tuple[Field, Bounds]]:
        """Each feature φₖ, with bounds on sₖφₖ."""
        found = []
        for k, feature in enumerate(self.features):
            slopes = self._slopes(k)
            swing = largest(product(slopes, [feature.oscillation]))
            found.append((feature, Bounds(oscillation=swing, curvature=product(slopes, feature.curvature))))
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
            return product([largest(self.outer.curvature)], [float(slopes @ slopes)])[1]
        entries = np.where(self.outer.hessian != 0, abs(self.outer.hessian) * np.outer(slopes, slopes), 0.0)
        return float(entries.sum())


def _stated(weight: float, term: Energy, domain: Domain) -> Bounds:
    """Return the bounds that an energy states, scaled by its weight."""
    given = term.bounds(domain)
    if not isinstance(given, Bounds) or not (
        given.lipschitz >= 0 and given.oscillation >= 0 and given.curvature[0] <= given.curvature[1]
    ):
        raise InputError(
            f"{type(term).__name__}.bounds returned {given!r:.100}; return Bounds with lipschitz ≥ 0, "
            "oscillation ≥ 0 and curvature=(least, greatest)"
        )
    convex = True if given.lipschitz == 0 or (given.convex and weight > 0) else None
    size = abs(weight)
    return Bounds(convex, size * given.lipschitz, size * given.oscillation, product([weight], given.curvature))
