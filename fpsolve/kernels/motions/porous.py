"""φ′ of a gradient flow whose local terms are those of a porous medium: g′(m)/D = Σₖ cₖ m^(pₖ), with cₖ, pₖ > 0."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import LARGE, excess_mass
from fpsolve.kernels.motion import Room, System, flux_slope
from fpsolve.kernels.vectors import exponentials


class Porous(NamedTuple):
    """Each term a = c m_refᵖ shifts U/D by a expm1(pφ), which keeps its relative accuracy as φ decays."""

    change: Field  # the mean field without the local terms
    powers: Array
    terms: Array  # a, for each power and cell
    log_terms: Array
    neighbours: Indices

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        level = np.log1p(excess_mass(system.mass, system.log_mass, phi, room.excess))
        apply_field(self.change, room.excess, room.shift)
        for k in range(len(self.powers)):
            _add_change(self.powers[k], self.terms[k], self.log_terms[k], phi, level, room.shift)
        flux_slope(system, phi, room.shift, out, couplings, room.scratch)
        if len(couplings):
            _stiffen(self.powers, self.log_terms, self.neighbours, phi, couplings, room.scratch[0])


@in_place
def _add_change(power: float, term: Array, log_term: Array, phi: Array, level: float, shift: Array) -> None:
    for i in range(len(phi)):
        rise = power * (phi[i] - level)
        large = rise > LARGE  # where the term may have underflowed
        whole, gain = exponentials(rise + log_term[i] if large else rise)
        shift[i] += whole - term[i] if large else term[i] * gain


@in_place
def _stiffen(powers: Array, log_terms: Array, neighbours: Indices, phi: Array, couplings: Array, spare: Array) -> None:
    """Multiply the coupling to each neighbour by the 1 + s = 1 + Σ p c mᵖ of that cell."""
    for i in range(len(phi)):
        spare[i] = 1.0
        for k in range(len(powers)):
            spare[i] += powers[k] * np.exp(log_terms[k, i] + powers[k] * phi[i])
    for side in range(2):
        for axis in range(couplings.shape[1]):
            for i in range(len(phi)):
                couplings[side, axis, i] *= spare[neighbours[side, axis, i]]
