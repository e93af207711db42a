"""The fixed point mₖ ∝ exp(−Uₖ[m₀, m₁, …]/Dₖ) of several populations, and the flow about it.

The field is not symmetric, so no free energy falls. Only the flow itself shows which fixed point attracts it.
"""

from contextlib import suppress
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import ACCEPTABLE, ITERATIONS, NEUTRAL, TOLERANCE, Reference, responses
from fpsolve.discrete.species import SpeciesEnergy
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.anderson import anderson
from fpsolve.kernels.flux import Links, jumps
from fpsolve.kernels.motion import Motion
from fpsolve.kernels.motions.relaxing import Levers
from fpsolve.kernels.vectors import log_normalise
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.march import Stepping, TooCostly, links_of, links_on, march, system_of, tilt
from fpsolve.space.interpolation import interpolate
from fpsolve.steady.attractor import attractor, diffusion_time, same_limit
from fpsolve.steady.driven import DrivenReference, balanced, driven_links, levers_of, relaxing
from fpsolve.steady.homotopy import turned_on

PUSH, HOME = 1e-3, 1e-7  # a flow has a limit if, pushed by the first either way, it comes within the second of one
KRYLOV = 30  # vectors for the gains, beyond one for each population
FAMILY = "the populations are near a family of equilibria, and it is not known which member they end in"
PATIENCE = 1000  # steps
STRETCHES, LONGER, FIRST_SPAN = 60, 1.5, 1 / 200  # of time, each so much longer than the last, and the first in L²/D
STEPPING = Stepping(3e-3, 4, budget=1e7)
UNSETTLED = "the populations were not seen to settle in an equilibrium: they may cycle, run away or be very slow"
GOLDEN_ANGLE = 2.4  # its multiples never repeat, so no two populations are pushed alike
EXHAUSTED = 1e-9  # the share of a Krylov vector, beyond the earlier ones, that is round-off
NEARLY_NEUTRAL = 10 * NEUTRAL  # Arnoldi's gains are less sharp than those of a symmetric field
LEAST_LOG_MASS = -30  # of a start that is made from a guess
CLOSING = 0.8  # a flow whose distance from a fixed point falls so much in a stretch needs no other
AGREED = 100 * HOME  # the distance within which two flows have one limit


class SpeciesReference(Reference):
    """One density mₖ ∝ exp(−fixedₖ − wₖ) for each population. If `is_steady`, they are a fixed point.

    A population with a drift has the steady state under wₖ in its place.
    """

    energy: SpeciesEnergy

    def __init__(self, energy: SpeciesEnergy, w: Array, residual: float = 0.0, is_steady: bool = True) -> None:
        self.energy = energy
        self.grid, self.w, self.residual, self.is_steady = energy.grid, w, residual, is_steady
        self.references = list(map(self._member, energy.energies, energy.rows(w)))
        self.residual = max(reference.residual for reference in self.references)
        self.potential, self.mass = energy.fixed + w, np.concatenate([reference.mass for reference in self.references])
        self.log_mass = np.concatenate([reference.log_mass for reference in self.references])
        for k, (one, reference) in enumerate(zip(energy.energies, self.references, strict=True)):
            if one.regularity.problem.driven and not is_steady:  # its links need the field of all
                links = driven_links(one, energy.rows(energy(self.mass))[k])
                self.references[k] = DrivenReference(one, reference.log_mass, links, 0.0, False)

    def _member(self, energy: DiscreteEnergy, w: Array) -> Reference:
        if not (self.is_steady and energy.regularity.problem.driven and np.isfinite(w).all()):
            return Reference(energy, w, self.residual, self.is_steady)
        reference = balanced(energy, driven_links(energy, w))
        reference.w, reference.residual = w, reference.residual + self.residual
        return reference

    def motion(self) -> Motion:
        return relaxing(self) if any(isinstance(one, DrivenReference) for one in self.references) else super().motion()

    def links(self) -> Links:
        """Return the links of all populations. The layout lists the axes of space alone, so none joins two."""
        if self.is_steady:
            return _joined([links_of(reference) for reference in self.references])
        links = links_under(self.energy, self.energy(self.mass))
        return links._replace(imbalance=links.drift + jumps(links.layout, self.log_mass))

    def carried_to(self, energy: DiscreteEnergy) -> Array:
        whole = self.energy.rows(self.w + self.energy.moved)
        return np.ravel(interpolate(self.grid, whole, energy.grid.axes)) - energy.moved

    def distance(self, other: Reference) -> float:
        return self.apart(SpeciesReference(self.energy, other.carried_to(self.energy)).mass)

    def apart(self, masses: Array) -> float:
        """Return the largest total variation distance of a population from its place in `masses`."""
        return float(self.energy.rows(abs(self.mass - masses)).sum(axis=1).max() / 2)

    def normalised(self, phi: Array) -> Array:
        """Return φ, shifted so that each population has mass one."""
        logs = self.energy.rows(phi + self.log_mass)
        return np.ravel(self.energy.rows(phi) - np.logaddexp.reduce(logs, axis=1, keepdims=True))

    def tilted(self, phi: Array, size: float) -> Array:
        """Return φ with a change of some size that has no symmetry, in space or between populations."""
        factors = np.cos(GOLDEN_ANGLE * np.arange(self.energy.count))
        return self.normalised(phi + size * np.outer(factors, tilt(self.grid)).ravel())

    @cached_property
    def is_neutral(self) -> bool:
        """Whether a gain is near −1, as in a family of equilibria. Arnoldi's method finds the large gains."""
        rows = self.energy.rows
        basis, images = list[Array](), list[Array]()
        vector = np.random.default_rng(0).standard_normal(len(self.w))
        for _ in range(KRYLOV + self.energy.count):
            before = np.sqrt(self.mass @ vector**2)
            vector = np.ravel(rows(vector) - rows(vector * self.mass).sum(axis=1, keepdims=True))
            for earlier in basis * 2:
                vector = vector - (self.mass @ (earlier * vector)) * earlier
            if not (size := np.sqrt(self.mass @ vector**2)) > EXHAUSTED * before:
                break
            basis.append(vector / size)
            images.append(vector := responses(self.energy, self.mass, self.mass * basis[-1][None])[0])
        gains = np.linalg.eigvals(np.array(basis) * self.mass @ np.array(images).T)
        return bool(abs(1 + gains).min() < NEARLY_NEUTRAL)

    def at_wall(self) -> bool:
        """Return whether any population peaks at a wall that cuts a free axis."""
        peaks = np.unravel_index(self.energy.rows(self.mass).argmax(axis=1), self.grid.shape)
        return any((peaks[k] == end % self.grid.shape[k]).any() for k, end in self.energy.regularity.domain.free_ends)


@links_of.register
def _(reference: SpeciesReference) -> Links:
    return reference.links()


@levers_of.register
def _(reference: SpeciesReference) -> Levers:
    gain = np.hstack([levers_of(one).gain for one in reference.references])
    return Levers(gain, *[np.empty((len(gain), 0))] * 3)


def links_under(energy: SpeciesEnergy, w: Array) -> Links:
    """Return the links of all populations under a mean field."""
    pairs = zip(energy.energies, energy.rows(w), strict=True)
    return _joined(
        [driven_links(e, row) if e.regularity.problem.driven else links_on(e, e.fixed + row) for e, row in pairs]
    )


def _joined(links: list[Links]) -> Links:
    layouts, *parts = zip(*links, strict=True)
    return Links(layouts[0], *map(np.hstack, parts))


def fixed_point(energy: SpeciesEnergy, guess: Array) -> SpeciesReference:
    """Return a fixed point: the one near the guess for w, or else by turning the field on, or else by the flow."""
    if found := _accelerated(energy, guess) or turned_on(partial(_accelerated, energy), -energy.moved):
        return found
    uniform = SpeciesReference(energy, -energy.fixed, is_steady=False)
    return _follow(uniform, SpeciesReference(energy, guess).log_mass.clip(LEAST_LOG_MASS) - uniform.log_mass)


def species_limit(reference: SpeciesReference, phi: Array) -> SpeciesReference:
    """Return the fixed point that the flows from around m = m_ref e^φ end in."""
    one, other = (_follow(reference, reference.tilted(phi, push)) for push in (PUSH, -PUSH))
    return same_limit(one, other, AGREED)


def downstream(reference: SpeciesReference) -> SpeciesReference:
    """Return the fixed point that a push from this one leads to, or this one if the flow finds none."""
    with suppress(NoEquilibriumError):
        return _follow(reference, reference.tilted(np.zeros(len(reference.w)), PUSH))
    return reference


def _follow(reference: SpeciesReference, phi: Array) -> SpeciesReference:
    return attractor(_Game(), reference, reference.normalised(phi))


class _Game:
    """The flow of several populations. A fixed point counts as attracting once the flow has all but reached it."""

    stretches = steps = 0
    distance = np.inf  # from the reference, at the last look

    def step(self, reference: SpeciesReference, phi: Array) -> Array:
        if self.stretches < STRETCHES and self.steps <= PATIENCE:
            times = np.array([FIRST_SPAN * diffusion_time(reference) * LONGER**self.stretches])
            self.stretches += 1
            with suppress(TooCostly):
                system = system_of(reference, reference.links(), None, ())
                self.steps += len(march(reference, system, phi, times, STEPPING).step_ends)
                return phi
        raise NoEquilibriumError(UNSETTLED)

    def nearby(self, reference: SpeciesReference, phi: Array) -> SpeciesReference | None:
        energy, mass = reference.energy, np.exp(phi + reference.log_mass)
        before, self.distance = self.distance, reference.apart(mass)
        if not self.stretches or (reference.is_steady and self.distance < CLOSING * min(before, 1.0)):
            return None
        return _accelerated(energy, energy(mass))

    def limit(self, reference: SpeciesReference, phi: Array) -> SpeciesReference | None:
        if not (reference.is_steady and self.stretches):
            return None
        distance = reference.apart(np.exp(phi + reference.log_mass))
        if distance < PUSH and reference.is_neutral:
            raise NoEquilibriumError(FAMILY)
        if distance < HOME and reference.at_wall():
            raise NoEquilibriumError(UNSETTLED)
        return reference if distance < HOME else None


def _accelerated(energy: SpeciesEnergy, guess: Array, strength: float = 1.0) -> SpeciesReference | None:
    """Return what Anderson's method reaches from the guess, with the mean field scaled by `strength`."""
    w, is_driven = (
        _levelled(energy, guess),
        any(one.regularity.problem.driven or one.crowding for one in energy.energies),
    )

    def image(_: Array) -> Array:
        # The masses on offer are normalised all together, so make each population's from the iterate itself.
        masses = SpeciesReference(energy, w).mass if is_driven else _gibbs_masses(energy, w)
        if not np.isfinite(masses).all():
            return np.full(len(w), np.nan)
        return _levelled(energy, strength * energy(masses) + (strength - 1) * energy.moved)

    residual = anderson(image, np.zeros(len(w)), w, TOLERANCE, ITERATIONS)
    return SpeciesReference(energy, w, residual) if residual <= ACCEPTABLE else None


def _gibbs_masses(energy: SpeciesEnergy, w: Array) -> Array:
    logs, masses = -energy.fixed - w, np.empty(len(w))
    for own, out in zip(energy.rows(logs), energy.rows(masses), strict=True):
        log_normalise(own, out, np.inf)
    return masses


def _levelled(energy: SpeciesEnergy, w: Array) -> Array:
    return np.ravel(energy.rows(w) - energy.rows(w).mean(axis=1, keepdims=True))
