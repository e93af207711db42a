"""Several populations on one space, each with an energy that may depend on all of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fpsolve.arrays import Array, finite_array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.model.laws import Law, as_law
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.runtime.portable import Portable
from fpsolve.space.grid import Domain, Measure, Points
from fpsolve.terms.energy import Energy, Interaction, Moments, Potential, Sum, own_potential, sum_over_pairs
from fpsolve.terms.network import TwoLayerNetwork

SOLITARY = (Potential, Interaction, Moments, TwoLayerNetwork)  # the energies that see their own population alone


class Cross(Energy):
    """A potential that is linear in ν, the law of population `of`, or for None the weighted mixture of all."""

    def __init__(self, of: int | None) -> None:
        if of is not None and (isinstance(of, bool) or not isinstance(of, int | np.integer) or of < 0):
            raise InputError(f"of must be a population's index from 0, or None for the mixture, not {of!r:.60}")
        self.of = of

    def sources(self, m: Measure) -> list[tuple[float, Measure]]:
        """Return the populations that make up ν, with their shares."""
        if not m.populations:
            raise InputError(f"{type(self).__name__} needs several populations; put the energy in Populations([...])")
        return list(zip(m.shares, m.populations, strict=True)) if self.of is None else [(1.0, m.populations[self.of])]


class CrossMoment(Cross):
    """U = V(x) ∫feature dν."""

    def __init__(self, V: FunctionLike, feature: FunctionLike, /, of: int | None = None, **constants: float) -> None:
        super().__init__(of)
        self.function = Function(V, constants, role="the cross potential")
        self.feature = Function(feature, constants, role="the feature")
        self.functions = (self.function, self.feature)

    def potential(self, m: Measure, *x: Array) -> Array:
        return self._moment(m) * self.function(*x)

    def gradient(self, m: Measure, *x: Array) -> Points:
        moment = self._moment(m)
        return tuple(moment * part for part in self.function.gradient(*x))

    def _moment(self, m: Measure) -> float:
        return sum(share * source.expect(self.feature) for share, source in self.sources(m))

    def __repr__(self) -> str:
        return f"CrossMoment({self.function.source!r}, {self.feature.source!r}, of={self.of})"


class CrossInteraction(Cross):
    """U = ∫W(x − y) ν(dy). All of W counts, its odd part too."""

    def __init__(self, W: FunctionLike, /, of: int | None = None, **constants: float) -> None:
        super().__init__(of)
        self.function = Function(W, constants, role="the cross interaction")
        self.functions = (self.function,)

    def potential(self, m: Measure, *x: Array) -> Array:
        parts = [c * sum_over_pairs(lambda *d: self.function(*d)[None], nu, x)[0] for c, nu in self.sources(m)]
        return np.asarray(sum(parts))

    def gradient(self, m: Measure, *x: Array) -> Points:
        def slopes(*d: Array) -> Array:
            found = np.array(self.function.gradient(*d))
            if np.isnan(found).any():  # a point exerts no force on itself
                found[:, ~np.any(d, axis=0)] = 0
            return found

        return tuple(np.sum([c * sum_over_pairs(slopes, nu, x) for c, nu in self.sources(m)], axis=0))

    def __repr__(self) -> str:
        return f"CrossInteraction({self.function.source!r}, of={self.of})"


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
        boundary: str | Sequence[str] = "free",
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
            if isinstance(term, Cross) and (term.of or 0) >= count:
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
            for _, term in energy.terms():
                if isinstance(term, CrossMoment):
                    self.problem(Moments(term.functions, "u1*u2"), domains[0])
        return domains[0]

    def problem(self, energy: Energy, domain: Domain) -> Problem:
        """Return the problem of one energy in the populations' space."""
        return Problem(energy, dimension=domain.dimension, **self._setting)

    def alone(self, k: int, domain: Domain) -> Problem:
        """Return the problem of population k, were its own law that of every population."""
        solitary, shared = self.split(k)
        return self.problem(solitary + Alike(shared, self, k) if shared.terms() else solitary, domain)

    def split(self, k: int) -> tuple[Energy, Energy]:
        """Return the part of an energy that sees population k alone, and the part that may see the others."""
        terms = self.energies[k].terms()
        return Sum([t for t in terms if type(t[1]) in SOLITARY]), Sum([t for t in terms if type(t[1]) not in SOLITARY])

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
