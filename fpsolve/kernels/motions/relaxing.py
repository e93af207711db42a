"""φ′ about a steady state that carries a current, under a mean field."""

from typing import NamedTuple

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import in_place
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import Links, excess_mass, slope
from fpsolve.kernels.motion import Room, System
from fpsolve.kernels.vectors import add_multiple, assign_multiple, largest

FAINT = 1e-4  # a change of U/D below which round-off in the plain fluxes would show
PROBE = 1e-3  # the change of U/D in a central difference
LEAST = 1e-290  # a change that is smaller is not scaled up, lest the factor overflow


class Relaxing(NamedTuple):
    """The plain fluxes cancel at the steady state only to round-off. Near it, φ′ is therefore the sum of two parts
    that keep their relative accuracy: that of the time-reversed chain, and the linear response to the mean field.
    """

    change: Field  # of U/D, by a change of mass
    reversed: Links
    no_shift: Array

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        excess_mass(system.mass, system.log_mass, phi, room.excess)
        apply_field(self.change, room.excess, room.shift)
        if largest(room.shift) < FAINT:
            slope(self.reversed, phi, self.no_shift, out, couplings, room.scratch)
            add_response(system.links, phi, room.shift, out, room.excess, couplings[:0], room.scratch)
        else:
            slope(system.links, phi, room.shift, out, couplings, room.scratch)


@in_place
def add_response(
    links: Links, phi: Array, shift: Array, out: Array, spare: Array, no_couplings: Array, scratch: Array
) -> None:
    """Add the change of φ′ that is linear in a shift s of U/D: (φ′(cs) − φ′(−cs)) / 2c. The shift is overwritten."""
    scale = PROBE / max(largest(shift), LEAST)
    for factor, weight in ((scale, 0.5 / scale), (-1.0, -0.5 / scale)):
        assign_multiple(shift, factor, shift)
        slope(links, phi, shift, spare, no_couplings, scratch)
        add_multiple(out, weight, spare)
