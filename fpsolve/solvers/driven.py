"""The scheme for a drift that is constant in time."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.flux import Links
from fpsolve.kernels.motions.relaxing import Relaxing
from fpsolve.kernels.stepper import Record
from fpsolve.schemes.march import ROUND_OFF, Mirror, Stepping, march, symmetries, system_of, tilt
from fpsolve.solvers.scheme import TRANSPORT_TRIAL_CELLS, Course, Scheme, unless_same
from fpsolve.steady.driven import driven_links, reversed_links, steady_state
from fpsolve.steady.limits import attracts, limit_from, plain_system, uniform_reference

PUSH = 0.3  # of log m, away from an unstable steady state


class Driven(Scheme):
    """The fluxes with z = (the jump of U − ∫b) / D, about a steady state that carries a current."""

    is_gradient = has_gibbs_states = False
    trial_cells = TRANSPORT_TRIAL_CELLS

    def links(self, energy: DiscreteEnergy, w: Array) -> Links:
        return driven_links(energy, w)

    def steady(self, energy: DiscreteEnergy, guess: Array, stable: bool) -> Reference:
        reference = steady_state(energy, guess)
        if stable and energy.has_field and not attracts(reference):
            with suppress(NoEquilibriumError):  # a flow that cycles leaves only the unstable state
                return limit_from(energy, reference.log_mass + PUSH * tilt(energy.grid))
        return reference

    def uniform(self, energy: DiscreteEnergy) -> Reference:
        return uniform_reference(energy)

    def symmetries(self, reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
        return tuple(mirror for mirror in symmetries(reference, phi, links) if _keeps_drift(reference.energy, mirror))

    def first_limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        energy = reference.energy
        if energy.has_field:
            return limit_from(energy, phi + reference.log_mass, mirrors)
        return steady_state(energy, np.zeros(len(phi)))

    def other_limit(self, flow: Course, runs: Sequence[Run]) -> Reference | None:
        reference = runs[-1].reference
        return unless_same(limit_from(reference.energy, runs[-1].phi[-1] + reference.log_mass, flow.mirrors), reference)

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        energy, motion = reference.energy, None
        if not reference.is_steady:
            system = plain_system(reference, phi, flow.mirrors)
        elif energy.has_field:
            system = system_of(reference, links, None, flow.mirrors)
            motion = Relaxing(energy.about(reference.mass), reversed_links(links), np.zeros(len(phi)))
        else:
            system = system_of(reference, reversed_links(links), None, flow.mirrors)
        return reference, march(reference, system, phi, flow.times, stepping, motion)


def _keeps_drift(energy: DiscreteEnergy, mirror: Mirror) -> bool:
    """Return whether a reflection keeps the coefficients. A drift along a reversed axis changes sign."""
    problem = energy.regularity.problem
    signed = [(b, -1 if axis in mirror else 1) for axis, b in enumerate(problem.drift)]
    tables = ((f(*energy.grid.points), sign) for f, sign in signed + [(f, 1) for f in problem.coefficients])
    return all(abs(f - sign * np.flip(f, mirror)).max() <= ROUND_OFF * abs(f).max() for f, sign in tables)
