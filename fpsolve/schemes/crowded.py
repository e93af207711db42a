"""Any motion under local terms. They are as stiff as the diffusion, so the steps take them implicitly with it."""

from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import CrowdedChange, applied
from fpsolve.discrete.reference import Reference
from fpsolve.kernels.flux import excess_mass
from fpsolve.kernels.motion import Motion, Room, System, rate
from fpsolve.kernels.motions.porous import Porous
from fpsolve.model.crowding import Crowding
from fpsolve.schemes.chain import neighbours


class Crowded:
    """A change δφ moves μ by (1 + s) δφ, so the coupling to each neighbour gains the factor 1 + s of that cell."""

    def __init__(self, motion: Any, reference: Reference, crowding: Crowding, system: System) -> None:
        self.motion, self.crowding, self.targets = motion, crowding, neighbours(system.links)
        self.mean_field = reference.energy.mean_field_about(reference.mass)
        self.logs = reference.energy.log_density(reference.log_mass)
        self.local = crowding.about(self.logs)

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        if len(couplings):  # past a barrier the stiffness would stall the steps, so the state is reflected in it
            phi -= 2 * self.crowding.overshoot(self.logs + phi)
        level = np.log1p(excess_mass(system.mass, system.log_mass, phi, room.excess))

        def change(excess: Array) -> Array:  # from φ, since m − m_ref has lost m where that is far the less
            return applied(self.mean_field, excess) + self.local(phi - level)

        motion = self.motion
        if isinstance(motion, CrowdedChange):
            motion = change
        elif isinstance(getattr(motion, "change", None), CrowdedChange):
            motion = motion._replace(change=change)
        rate(motion, system, t, phi, out, couplings, room)
        if len(couplings):  # a step begins, so φ is no trial value
            self.crowding.require_within(self.logs + phi, "the flow", moving=True)
            couplings[:2] *= 1 + np.take(self.crowding.stiffness(self.logs + phi), self.targets)


def with_crowding(motion: Motion, reference: Reference, system: System) -> Motion:
    """Return the motion that the steps take."""
    energy, crowding = reference.energy, reference.energy.crowding
    if not crowding:
        return motion
    if crowding.monomials is None or not isinstance(motion, CrowdedChange):
        return Crowded(motion, reference, crowding, system)
    factors, powers = crowding.monomials  # whose steps can be compiled
    logs = np.log(factors)[:, None] + np.outer(powers, energy.log_density(reference.log_mass))
    return Porous(energy.mean_field_about(reference.mass), powers, np.exp(logs), logs, neighbours(system.links))
