"""The steady state of a drift on one grid. It has no formula, since it is out of detailed balance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, singledispatch
from typing import Any

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.conduction import conduction_on
from fpsolve.discrete.energy import DiscreteEnergy, applied
from fpsolve.discrete.felt import felt_of
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.reference import ACCEPTABLE, ITERATIONS, Gains, Reference, Unconverged
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.anderson import anderson
from fpsolve.kernels.flux import Links, jumps
from fpsolve.kernels.motions.relaxing import Answer, Levers, Relaxing
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.chain import both_ways, generator, neighbours, positive_factors
from fpsolve.schemes.march import links_of, links_on
from fpsolve.space.grid import lengths
from fpsolve.steady.attractor import deviation
from fpsolve.steady.homotopy import turned_on

TOLERANCE = 1e-14  # of the mean field, whose every image carries the round-off of a linear solve
MAGNIFIED = 30  # how far the mean field is taken to be from its fixed point, in residuals
EPSILON = 2e-16
WIDTHS = 10.0  # of a law, that its box is taken to hold
LEAK = 1e-11  # of the fastest rate: a loss from every cell that makes A regular, for a first look at the peak
RESCALINGS = 40  # each reaches masses that are smaller by RANGE
NOISIEST = 0.01  # the most round-off in log m that is of any use
LARGEST_EXPONENT = 700
NOT_FOUND = "no steady state was found: the iteration for its mean field fails; give a closer guess"
RANGE = 1e-280  # masses below this are solved for again, relative to those found so far


class TooDeep(Unconverged):
    """Wells that exchange less mass than round-off adds to them."""


class DrivenReference(Reference):
    """A density given by its logarithm, with the `links` of the dynamics about it. `w` is its mean field."""

    def __init__(self, energy: DiscreteEnergy, logs: Array, links: Links, residual: float, is_steady: bool) -> None:
        super().__init__(energy, -energy.fixed - logs, residual, is_steady)
        self.w = energy(self.mass)
        self.links = links._replace(imbalance=links.drift + jumps(links.layout, self.log_mass))

    @cached_property
    def gains(self) -> Gains:
        """None: they belong to a free energy."""
        return Gains(np.empty(0), np.empty((0, self.grid.size)))


@links_of.register
def _(reference: DrivenReference) -> Links:
    return reference.links


def driven_links(energy: DiscreteEnergy, w: Array) -> Links:
    """Return the links at t = 0 under a mean field: w on the cells, followed by what is `Felt` if that is known."""
    assert isinstance(energy.regularity, DrivenRegularity)
    conduction, size = conduction_on(energy.regularity, energy.grid), len(energy.fixed)
    links = conduction.applied(links_on(energy, energy.fixed + w[:size]))
    return felt_of(energy).applied(links, conduction, w[size:] / _units(energy))[0] if len(w) > size else links


def whole_field(energy: DiscreteEnergy, w: Array, mass: Array) -> Array:
    """Return w, followed by what is felt under some masses."""
    felt = felt_of(energy)
    return np.append(w, felt(mass) * _units(energy)) if felt.size else w


def _units(energy: DiscreteEnergy) -> Array:
    """Return the factors that make v and a/D alike in size to U/D."""
    grid = energy.grid
    units = np.append(lengths(grid.box) / (WIDTHS * energy.diffusion), np.ones(grid.dimension))
    return units.repeat(grid.size)[: felt_of(energy).size]


@singledispatch
def levers_of(reference: Reference) -> Levers:
    """Return how the links about a reference answer a change of the law."""
    energy, links = reference.energy, links_of(reference)
    if not isinstance(energy.regularity, DrivenRegularity):
        return Levers((links.rate > 0).astype(float), *[np.empty((len(links.rate), 0))] * 3)
    felt, conduction = felt_of(energy), conduction_on(energy.regularity, energy.grid)
    if not (felt.diffuses and reference.is_steady):
        return felt.levers(links, conduction)
    return felt.applied(driven_links(energy, reference.w), conduction, felt(reference.mass))[1]


def relaxing(reference: Reference) -> Relaxing:
    """Return the motion about a reference, under all that the law changes."""
    felt, links, mass = felt_of(reference.energy), links_of(reference), reference.mass
    field, back = (felt.about(mass), reversed_links(links)) if reference.is_steady else (felt.field, links)
    change = reference.energy.about(mass)
    if callable(field) and not callable(change):  # which keeps the steps in the interpreter
        change = partial(applied, change)
    return Relaxing(change, Answer(field, felt.size, levers_of(reference), back, 0 * mass, reference.is_steady))


def log_bernoulli(z: Array) -> Array:
    """Return log B(z), where B(z) = z / (eᶻ − 1)."""
    from scipy.special import exprel

    return np.asarray(-np.maximum(z, 0) - np.log(exprel(-abs(z))))


@dataclass(frozen=True)
class Chain:
    """The jumps of mass between cells, at the rates (D/Δx²) B(±z)."""

    links: Links

    @cached_property
    def targets(self) -> Indices:
        return neighbours(self.links)

    @cached_property
    @np.errstate(divide="ignore")
    def log_rates(self) -> Array:
        """To the next and to the previous cell, in shape (2, axes, cells)."""
        forward, back = (np.log(self.links.rate) + log_bernoulli(way * self.links.drift) for way in (1, -1))
        return both_ways(self.targets, forward, back)

    @cached_property
    def leaving(self) -> Array:
        return np.asarray(np.exp(self.log_rates).sum(axis=(0, 1)))

    def factors(self, log_scale: Array, diagonal: Array | float) -> Any:
        """Factorise A + diagonal, where u′ = −Au for u = m / scale."""
        scaled = np.exp(np.minimum(self.log_rates + log_scale - log_scale[self.targets], LARGEST_EXPONENT))
        return positive_factors(generator(self.targets, np.exp(self.log_rates), scaled, diagonal))

    def steady(self) -> tuple[Array, float]:
        """Return log m up to a constant, and its round-off, which is the same in the tails as in the bulk.

        Mass is fed in at the peak and drained there, which leaves the steady state as it is and A regular.
        """
        size = len(self.leaving)
        if len(self.links.layout) == 1:
            return self._steady_on_a_line(), EPSILON * (size + abs(self.links.drift).sum())
        logs, drain = np.zeros(size), np.zeros(size)
        peak = int(self.factors(logs, LEAK * self.leaving.max()).solve(np.ones(size)).argmax())
        drain[peak] = self.leaving[peak]
        for _ in range(RESCALINGS):
            factors = self.factors(logs, drain)
            u = factors.solve(drain)
            if not (u >= 0).all() or not np.isfinite(u).all():
                break
            logs = logs + np.log(np.maximum(u, RANGE))
            if u.min() > RANGE:  # rounding the diagonal moves u by at most εA⁻¹(diagonal × u)
                if (noise := EPSILON * float((factors.solve(self.leaving * u) / u).max())) > NOISIEST:
                    break
                return logs, noise
        raise TooDeep("the wells of the steady state are too deep for the digits of floats; raise D")

    def _steady_on_a_line(self) -> Array:
        """With ψ = Σz, return log of e^(−ψᵢ), times Σⱼ e^(ψⱼ)/(rateⱼ B(zⱼ)) over a lap from i on a circle."""
        (z,) = self.links.drift
        psi = np.cumsum(z) - z
        if not self.links.layout[0, 2]:
            return np.asarray(-psi)
        terms = psi - log_bernoulli(z) - np.log(self.links.rate[0])
        ahead, behind = np.logaddexp.accumulate(terms[::-1])[::-1], np.logaddexp.accumulate(terms)
        return np.asarray(np.logaddexp(ahead, np.append(-np.inf, behind[:-1]) + z.sum()) - psi)


def balanced(energy: DiscreteEnergy, links: Links) -> DrivenReference:
    """Return the steady state of some links."""
    logs, noise = Chain(links).steady()
    return DrivenReference(energy, logs, links, noise, True)


Balance = Callable[[DiscreteEnergy, Links], DrivenReference]


def steady_state(energy: DiscreteEnergy, guess: Array, balance: Balance = balanced) -> DrivenReference:
    """Return a steady state: the one near the guess for w, or else by turning the field on in place of the guess."""
    if len(guess) == len(energy.fixed) and isinstance(energy.regularity, DrivenRegularity) and felt_of(energy).size:
        guess = whole_field(energy, guess, energy.regularity.typical_masses(energy.grid))
    near = partial(near_steady_state, energy, balance=balance)
    found = near(guess) or turned_on(partial(near, base=guess), guess)
    if found is None:
        raise NoEquilibriumError(NOT_FOUND)
    return found


def near_steady_state(
    energy: DiscreteEnergy, guess: Array, strength: float = 1.0, base: Array | float = 0.0, balance: Balance = balanced
) -> DrivenReference | None:
    """Return what Anderson's method reaches for w = strength × field(steady(w)) + (1 − strength) × base."""
    w, size = guess.copy(), len(energy.fixed)

    def under_field() -> DrivenReference:
        reference = balance(energy, driven_links(energy, w))
        if crowding := energy.crowding:  # too stiff to iterate on, so they are balanced against the rest, frozen
            field = energy.mean_field(reference.mass)
            balanced = crowding.balanced(field - w[:size] - reference.log_mass, energy.grid.cell_volume)
            reference.w = field + crowding.potential(energy.log_density(balanced))
        reference.w = strength * whole_field(energy, reference.w, reference.mass) + (1 - strength) * base
        return reference

    # The iteration changes w in place. The Gibbs masses that it offers are of no use with a drift.
    if energy.has_field and anderson(lambda _: under_field().w, 0 * w, w, TOLERANCE, ITERATIONS) > ACCEPTABLE:
        return None
    reference = under_field()
    misfit, mass = (reference.w - w).reshape(-1, size), reference.mass
    reference.residual += MAGNIFIED * (deviation(misfit[0], mass) + np.sqrt(misfit[1:] ** 2 @ mass).sum())
    if strength == 1:  # until then, it is the next guess
        reference.w = reference.w[:size]
        if len(w) > size and not felt_of(energy).keeps_density(mass):
            return None
    return reference


def reversed_links(links: Links) -> Links:
    """Return the links of the time-reversed chain, in which φ′ᵢ = Σⱼ (flux from j to i) expm1(φⱼ − φᵢ) / mᵢ.

    About a steady state this is the same φ′, but it vanishes with φ, and so keeps its relative accuracy.
    """
    z = links.drift - 2 * links.imbalance
    rate = links.rate * np.exp(log_bernoulli(links.drift) + links.imbalance - log_bernoulli(z))
    return Links(links.layout, rate, z, 0 * z)
