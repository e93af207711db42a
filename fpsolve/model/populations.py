"""Several populations on one space, each with an energy that may depend on all of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fpsolve.arrays import Array, finite_array
from fpsolve.errors import InputError
from fpsolve.model.laws import Law, as_law
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.runtime.portable import Portable
from fpsolve.space.grid import Domain, Measure
from fpsolve.terms.energy import Energy, Sum, own_potential


class Populations(Portable):
    """The equations ∂ₜmₖ = D Δmₖ + ∇·(mₖ ∇Uₖ[m₀, m₁, …]), with one energy for each population.

    An energy finds all the laws in `m.populations`, their `weights` (scaled to add up to one) in `m.shares`, and
    its own place in `m.index`. The other arguments are those of `Problem`.
    """

    def __init__(
        self,
        energies: Sequence[Energy],
        weights: Any = None,
        box: Any = None,
        diffusion: Any = 1.0,
        boundary: str | Sequence[str | Sequence[str]] = "free",
        dimension: int | None = None,
    ) -> None:
        if not (isinstance(energies, Sequence) and energies and all(isinstance(e, Energy) for e in energies)):
            raise InputError(f"the energies must be a list with one Energy for each population, not {energies!r:.60}")
        self.energies, count = tuple(energies), len(energies)
        shares = np.ones(count) if weights is None else finite_array(weights, "the weights")
        if shares.shape != (count,) or (shares <= 0).any():
            raise InputError(f"the weights must be {count} positive numbers, one for each population")
        self.weights: tuple[float, ...] = tuple((shares / shares.sum()).tolist())
        self._setting: dict[str, Any] = {"box": box, "diffusion": diffusion, "boundary": boundary}
        terms = [pair for energy in energies for pair in energy.terms()]
        self.pooled = gradient_flow(Problem(Sum(terms), dimension=dimension, **self._setting), "Populations")
        self.diffusion, self.box = self.pooled.diffusion, self.pooled.box
        for _, term in terms:
            if any(k >= count for k in term.populations_felt()):
                raise InputError(f"{term!r} names no population; they are numbered from 0 to {count - 1}")

    def __len__(self) -> int:
        return len(self.energies)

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
        for energy in self.energies if any(domains[0].periods) else ():
            self.problem(energy, domains[0])  # refuses what is not periodic
        return domains[0]

    def problem(self, energy: Energy, domain: Domain) -> Problem:
        """Return the problem of one energy in the populations' space."""
        return Problem(energy, dimension=domain.dimension, **self._setting)

    def alone(self, k: int, domain: Domain) -> Problem:
        """Return the problem of population k, were its own law that of every population."""
        solitary, shared = self.split(k)
        return self.problem(solitary + Alike(shared, self, k) if shared.terms() else solitary, domain)

    def as_gradient_flow(self, domain: Domain) -> Problem | None:
        """Return the problem of a lone population, if its field is δF/δm for some energy F."""
        terms = [(c, term.for_lone_population(domain.dimension)) for c, term in self.energies[0].terms()]
        if len(self) > 1 or any(term.sees_other_populations for _, term in terms):
            return None
        return self.problem(Sum(terms), domain)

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
        return f"Populations({list(self.energies)!r}, weights={list(self.weights)}, diffusion={self.diffusion:g})"


class Alike(Energy):
    """An energy of population k that also takes a lone measure, as the law of every population."""

    def __init__(self, energy: Energy, populations: Populations, k: int) -> None:
        self.energy, self.populations, self.k = energy, populations, k

    def potential(self, m: Measure, *x: Array) -> Array:
        m = m if m.populations else self.populations.together([m] * len(self.populations))[self.k]
        return own_potential(self.energy, m, *x)
