"""The scheme for several species, whose φ lie one after the other in a flat array."""

import math

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import applied
from fpsolve.discrete.reference import Reference
from fpsolve.kernels.field import Field
from fpsolve.kernels.flux import Links, excess_mass, slope
from fpsolve.kernels.step import Scheme, System
from fpsolve.kernels.stepper import Record
from fpsolve.schemes.march import NO_MIRRORS, Stepping, march


class Together(Scheme):
    """The flux of each population, under the change of field that all of them make."""

    def __init__(self, references: list[Reference], links: Links, change: Field) -> None:
        self.references, self.links, self.change = references, links, change
        self.excess = np.empty((len(references), len(references[0].w)))
        self.gained: list[list[float]] = []

    def slope(self, t: float, phi: Array, out: Array, couplings: Array, scratch: Array) -> None:
        if math.isfinite(sum(self._surpluses(phi))):
            slope(self.links, phi, applied(self.change, self.excess.ravel()), out, couplings, scratch)
        else:  # a trial step has overflowed, and will be rejected
            out[:] = np.nan

    def tidy(self, phi: Array) -> None:
        surpluses = self._surpluses(phi)
        self.gained.append(surpluses)
        phi.reshape(self.excess.shape)[:] -= np.log1p(surpluses)[:, None]

    def _surpluses(self, phi: Array) -> list[float]:
        rows = zip(self.references, phi.reshape(self.excess.shape), self.excess, strict=True)
        return [excess_mass(reference.mass, reference.log_mass, own, excess) for reference, own, excess in rows]


def march_together(
    reference: Reference, motion: Together, phi: Array, times: Array, stepping: Stepping
) -> tuple[Record, Array]:
    """Step φ in place. Return the record, and the mass that each species gained in each step."""
    system = System(motion.links, reference.mass, reference.log_mass, np.empty((0, len(phi))), np.empty(0), NO_MIRRORS)
    record = march(reference, system, phi, times, stepping, motion)
    return record, np.transpose(motion.gained[-len(record.step_ends) :])  # a march may take two passes
