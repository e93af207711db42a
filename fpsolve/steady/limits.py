"""Where driven and kinetic flows end."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import NEUTRAL, Reference, accelerate, gains_at
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.motion import System
from fpsolve.model.phase import PhaseProblem
from fpsolve.schemes.march import Mirror, Stepping, links_of, march, system_of
from fpsolve.steady import attractor
from fpsolve.steady.driven import DrivenReference, driven_links, steady_state
from fpsolve.steady.resolvent import slowest_rates

UNSETTLED = "the flow does not settle in a stable steady state: it may cycle, travel, or rest on an unstable one"


def limit_from(energy: DiscreteEnergy, log_mass: Array, mirrors: tuple[Mirror, ...] = ()) -> Reference:
    """Step on, for ever longer times, until the flow is next to a steady state that attracts it."""
    reference = uniform_reference(energy)
    phi = log_mass - reference.log_mass
    span = float(np.sum(np.diff(reference.grid.box) ** 2)) / (400 * energy.diffusion)
    for doubling in range(12):
        system = plain_system(reference, phi, mirrors)
        steps = march(reference, system, phi, np.array([span * 2**doubling]), Stepping(1e-4, 4)).step_ends
        mass = np.exp(phi + reference.log_mass)
        with suppress(NoEquilibriumError):
            near = steady_state(energy, energy(mass))
            change = energy(mass) - near.w
            if np.sqrt(mass @ (change - change @ mass) ** 2) + abs(near.mass - mass).sum() < 0.02 and attracts(near):
                return near
        if len(steps) > 400:
            break
    raise NoEquilibriumError(UNSETTLED)


def plain_system(reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> System:
    """Return the scheme about the uniform density, for coefficients that are constant in time."""
    gains = gains_at(reference.energy, np.exp(phi + reference.log_mass))
    return system_of(reference, links_of(reference), gains, mirrors)._replace(smallest=1.0)


def attracts(reference: Reference) -> bool:
    rates = slowest_rates(reference, 2)[0]
    return bool(rates.real.min() > 1e-6 * abs(rates).max())


def uniform_reference(energy: DiscreteEnergy) -> Reference:
    size = energy.grid.size
    return DrivenReference(energy, np.zeros(size), driven_links(energy, energy(np.full(size, 1 / size))), 0.0, False)


def margin_within(reference: Reference, mirrors: tuple[Mirror, ...]) -> float:
    """Return the least second variation of 𝓕/T among the changes that the symmetry of the flow allows."""
    values, modes = reference.gains
    allowed = (modes * modes[:, ::-1]) @ reference.mass > -0.99 if mirrors else slice(None)
    return 1 + float(values[allowed].min(initial=0.0))


def kinetic_limit(
    reference: Reference,
    phi: Array,
    mirrors: tuple[Mirror, ...],
    marched: Callable[[Reference, Array, Array, Stepping], Array],
) -> Reference:
    """Step on until m is so near a local minimum of 𝓕, which only falls, that it has to end there."""
    problem = reference.energy.regularity.problem
    assert isinstance(problem, PhaseProblem)
    phi, span = phi.copy(), 1 / problem.friction
    for stretch in range(40):
        mass = np.exp(phi + reference.log_mass)
        for near in filter(None, [reference, accelerate(reference.energy, reference.energy(mass / mass.sum()))]):
            moved, margin = phi + reference.log_mass - near.log_mass, margin_within(near, mirrors)
            if abs(margin) <= NEUTRAL:
                raise NoEquilibriumError("the equilibria form a family, and kinetic grids cannot pick the limit")
            if max(np.cov(moved, aweights=m, ddof=0) for m in (mass, near.mass)) ** 0.5 < attractor.BASIN * margin:
                return near
        times = np.array([span * 1.25**stretch])
        phi = marched(reference, phi, times, attractor.LOOSE._replace(tolerance=1e-3, budget=2e8))
    raise NoEquilibriumError(attractor.UNSETTLED)
