"""Several populations on one space, each with an energy that may depend on all of them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from fpsolve.arrays import Array, finite_array
from fpsolve.errors import InputError
from fpsolve.model.laws import Law, as_law
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.runtime.portable import Portable
from fpsolve.space.grid import Domain, Measure
from fpsolve.terms.energy import Energy, Sum, own_potential, with_overrides

ONE_NUMBER = "an Energy in Populations (a Problem may stand in its place)"


class Populations(Portable):
    """The equations ∂ₜmₖ = Dₖ Δmₖ + ∇·(mₖ ∇Uₖ[m₀, m₁, …]) − ∇·(bₖmₖ), on one space.

    Each of `energies` is a `Problem`, with its own diffusion, drift and mobility, or an `Energy`, which takes the
    `diffusion` given here. Either way `members[k]` is the `Problem` of population k. The other arguments are those of
    `Problem`, and must agree with those that members state.

    An energy finds all the laws in `m.populations`, their `weights` (scaled to add up to one) in `m.shares`, and
    its own place in `m.index`.
    """

    def __init__(
        self,
        energies: Sequence[Energy | Problem],
        weights: Any = None,
        box: Any = None,
        diffusion: Any = None,
        boundary: str | Sequence[str | Sequence[str]] | None = None,
        dimension: int | None = None,
    ) -> None:
        if not (isinstance(energies, Sequence) and energies and all(isinstance(e, Energy | Problem) for e in energies)):
            raise InputError(
                f"the energies must be a list with one Energy or Problem for each population, not {energies!r:.60}"
            )
        count, stated = len(energies), {k: one for k, one in enumerate(energies) if isinstance(one, Problem)}
        shares = np.ones(count) if weights is None else finite_array(weights, "the weights")
        if shares.shape != (count,) or (shares <= 0).any():
            raise InputError(f"the weights must be {count} positive numbers, one for each population")
        if diffusion is not None and len(stated) == count:
            raise InputError("each Problem has its own diffusion; give it there, and not to Populations")
        self.weights: tuple[float, ...] = tuple((shares / shares.sum()).tolist())
        space = _shared_space(stated, box, boundary, dimension)
        D = 1.0 if diffusion is None else diffusion
        self.members = tuple(
            one if isinstance(one, Problem) else gradient_flow(Problem(one, diffusion=D, **space), ONE_NUMBER)
            for one in energies
        )
        terms = [(c, term) for one in self.members for c, term in one.at(0.0).energy.terms()]
        self.pooled = Problem(Sum(terms), diffusion=self.members[0].diffusion, **space)  # settles the space
        if self.pooled.is_permeable:
            raise InputError("Populations needs walls that no mass crosses")
        self.diffusion, self.box = self.pooled.diffusion, self.pooled.box
        for _, term in terms:
            if any(k >= count for k in term.populations_felt()):
                raise InputError(f"{term!r} names no population; they are numbered from 0 to {count - 1}")

    def __len__(self) -> int:
        return len(self.members)

    @property
    def energies(self) -> tuple[Energy, ...]:
        return tuple(one.energy for one in self.members)

    @property
    def differ_in_energy_alone(self) -> bool:
        """Whether all are gradient flows with no mobility, and with the `diffusion`, which is that of the first."""
        return not any(
            one.driven or one.drift or one.mobility or one.diffusion != self.diffusion for one in self.members
        )

    def laws(self, initial: Any) -> list[Law]:
        """Return one law for each population, from a list of them or from one for all."""
        if not isinstance(initial, list | tuple):
            return [as_law(initial)] * len(self)
        if len(initial) != len(self):
            raise InputError(f"there are {len(self)} populations but {len(initial)} laws; give one law, or one each")
        return [as_law(law) for law in initial]

    def domain(self, laws: Sequence[Law] = ()) -> Domain:
        """Return the space that all populations share."""
        domains = [self.pooled.domain(law) for law in laws] or [self.pooled.domain()]
        if len({domain.dimension for domain in domains}) > 1:
            raise InputError("dimensions disagree: the populations share one space; give them starts of one dimension")
        for one in self.members:
            one.check_periodic(domains[0])
        return domains[0]

    def problem(self, energy: Energy, domain: Domain, k: int | None = None) -> Problem:
        """Return the problem of one energy in the populations' space, with the dynamics of population k if given."""
        problem = copy(self.pooled if k is None else self.members[k])
        problem.energy, problem.dimension, problem.box = with_overrides(energy), domain.dimension, self.box
        return problem

    def alone(self, k: int, domain: Domain) -> Problem:
        """Return the problem of population k, were its own law that of every population."""
        solitary, shared = self.split(k)
        return self.problem(solitary + Alike(shared, self, k) if shared.terms() else solitary, domain, k)

    def as_gradient_flow(self, domain: Domain) -> Problem | None:
        """Return the problem of a lone population, if its field is δF/δm for some energy F."""
        terms = [(c, term.for_lone_population(domain.dimension)) for c, term in self.energies[0].terms()]
        if len(self) > 1 or any(term.sees_other_populations for _, term in terms):
            return None
        return self.problem(Sum(terms), domain, 0)

    def split(self, k: int) -> tuple[Energy, Energy]:
        """Return the part of an energy that sees population k alone, and the part that may see the others."""
        terms = self.energies[k].terms()
        solitary = [(c, term) for c, term in terms if not term.sees_other_populations]
        return Sum(solitary), Sum([(c, term) for c, term in terms if term.sees_other_populations])

    def together(self, measures: Sequence[Measure]) -> list[Measure]:
        """Return the measures, each knowing all of them through one and the same tuple."""
        everyone = tuple(measures)
        return [replace(m, populations=everyone, shares=self.weights, index=k) for k, m in enumerate(everyone)]

    def __repr__(self) -> str:
        if not self.differ_in_energy_alone:
            return f"Populations({list(self.members)!r}, weights={list(self.weights)})"
        return f"Populations({list(self.energies)!r}, weights={list(self.weights)}, diffusion={self.diffusion:g})"


class Alike(Energy):
    """An energy of population k that also takes a lone measure, as the law of every population."""

    def __init__(self, energy: Energy, populations: Populations, k: int) -> None:
        self.energy, self.populations, self.k = energy, populations, k

    def potential(self, m: Measure, *x: Array) -> Array:
        m = m if m.populations else self.populations.together([m] * len(self.populations))[self.k]
        return own_potential(self.energy, m, *x)


def _shared_space(stated: dict[int, Problem], box: Any, boundary: Any, dimension: int | None) -> dict[str, Any]:
    """Return the box, the boundary and the dimension on which the members and the arguments of `Populations` agree."""
    spaces = {f"population {k}": one for k, one in stated.items()}
    first = max(stated.values(), key=lambda one: one.box is not None, default=Problem(None))
    box = first.box if box is None else box
    box = box[0] if box is first.box and box is not None and len(box) == 1 else box
    if boundary is None:
        boundary = (
            first.boundary[0] if len(first.boundary) == 1 and isinstance(first.boundary[0], str) else first.boundary
        )
    spaces["Populations"] = shared = Problem(None, box, boundary=boundary, dimension=dimension)
    least = max((f.least_dimension for one in stated.values() for f in one.drift + one.coefficients), default=0)
    claims = {who: one.dimension for who, one in spaces.items() if one.dimension}
    if len(set(claims.values())) > 1:
        listed = ", ".join(f"{who} has {d}" for who, d in claims.items())
        raise InputError(f"dimensions disagree: {listed}; the populations share one space, so make them the same")
    d = max(claims.values(), default=None)
    if least and not d:  # the energies alone might settle on fewer axes
        d = max(f.least_dimension for one in stated.values() for f in one.functions)
    for who, one in spaces.items():
        own, common = one.domain_in(d or 1), shared.domain_in(d or 1)
        if own.names != common.names or not (one.box is None or np.array_equal(own.box, common.box, equal_nan=True)):
            raise InputError(
                f"the populations share one space, but {who} has another box or boundary; make them the same"
            )
    return {"box": box, "boundary": boundary, "dimension": d}
