"""φ′ where the law changes the z, and perhaps the rate, of each link. No detailed balance is needed."""

from typing import NamedTuple

import numpy as np
from numba.extending import overload

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import OPTIONS, F, kernel
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import STEEPEST, Links, excess_mass, from_next, slope
from fpsolve.kernels.motion import Room, System
from fpsolve.kernels.vectors import add_multiple, gibbs_weights, largest

FAINT = 4e-4  # a change of z, times the cells of an axis, below which round-off in the plain fluxes would show
PROBE = 1e-4  # the change of z, or the relative one of a rate, in a central difference
LEAST = 1e-290  # a change that is smaller is not scaled up, lest the factor overflow
SLOWEST = 1e-12  # of its former rate: the least that a link is left with
NEGATIVE = -1e-9  # a diffusion below this share of its typical size is no round-off


class Levers(NamedTuple):
    """How links answer a shift s of U/D, and changes δv of the velocity and δa of the diffusion on them.

    With ρ = share + inverse δa, the rate becomes ρ rate, and z becomes (z + gain Δs − lever δv)/ρ. The changes come as
    one flat array `felt`: empty, or δv on each axis, or those and then δa/D on each axis.
    """

    gain: Array  # D/a
    lever: Array  # Δx/a
    share: Array  # one, unless a link has more than the true diffusion to keep its z finite
    inverse: Array  # D/a


class Answer(NamedTuple):
    """How the links about one reference answer the law.

    Unless the reference `is_steady`, `felt` acts on the mass itself, and the links are those that lack it.
    """

    felt: Field  # the change of the velocity and the diffusion, by a change of mass
    size: int  # of that
    levers: Levers
    reversed: Links
    no_shift: Array
    is_steady: bool


class Relaxing(NamedTuple):
    """The plain fluxes cancel at the steady state only to round-off. Near it, φ′ is therefore the sum of two parts
    that keep their relative accuracy: that of the time-reversed chain, and the linear response to the mean field.
    """

    change: Field  # of U/D, by a change of mass
    answer: Answer

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        excess_mass(system.mass, system.log_mass, phi, room.excess)
        apply_field(self.change, room.excess, room.shift)
        _rate(self.answer, system.links, system.log_mass, phi, out, couplings, room)


def allocating(function: F) -> F:
    """Leave a function as plain Python, but let a rate call it, though it makes arrays."""
    overload(function, strict=False, jit_options=OPTIONS | {"_nrt": True})(lambda *_: function)
    return function


@allocating
def _rate(answer: Answer, links: Links, log_mass: Array, phi: Array, out: Array, couplings: Array, room: Room) -> None:
    set_fluxes(answer, links, changes_at(answer, links, log_mass, phi, room), phi, out, couplings, room.scratch)


@allocating
def changes_at(answer: Answer, links: Links, log_mass: Array, phi: Array, room: Room) -> Array:
    """Return the `link_changes` under m = m_ref e^φ, whose excess and shift are in the room."""
    felt, mass = np.empty(answer.size), room.excess
    if answer.size:
        if not answer.is_steady:
            mass = np.empty(len(phi))
            gibbs_weights(log_mass, 1.0, phi, mass)
        apply_field(answer.felt, mass, felt)
    return link_changes(links, answer.levers, room.shift, felt)


@allocating
def set_fluxes(
    answer: Answer, links: Links, changes: Array, phi: Array, out: Array, couplings: Array, scratch: Array
) -> bool:
    """Set φ′ under the changes, and return whether they are so faint that it is linear in them."""
    if answer.is_steady and strength(changes) * links.layout[:, 0].max() < FAINT:
        slope(answer.reversed, phi, answer.no_shift, out, couplings, scratch)
        add_response(links, answer.levers.share, changes, phi, out)
        return True
    slope(moved(links, answer.levers.share, changes, 1.0), phi, answer.no_shift, out, couplings, scratch)
    return False


@kernel
def link_changes(links: Links, levers: Levers, shift: Array, felt: Array) -> Array:
    """Return the push gain Δs − lever δv on each link, and if the diffusion changes, inverse δa after it."""
    axes, size = links.rate.shape
    changes = np.empty((2 if len(felt) > axes * size else 1, axes, size))
    for axis in range(axes):
        push, gain, lever = changes[0, axis], levers.gain[axis], levers.lever[axis]
        from_next(shift, links.layout[axis, 0], links.layout[axis, 1], push)
        for i in range(size):
            push[i] = gain[i] * (push[i] - shift[i])
        velocity = felt[axis * size : (axis + 1) * size]
        for i in range(len(velocity)):
            push[i] -= lever[i] * velocity[i]
        diffusion = felt[(axes + axis) * size : (axes + axis + 1) * size]
        for i in range(len(diffusion)):
            is_negative = levers.share[axis, i] < (NEGATIVE - diffusion[i]) * levers.inverse[axis, i]
            changes[1, axis, i] = np.nan if is_negative else levers.inverse[axis, i] * diffusion[i]
    return changes


@kernel
def moved(links: Links, share: Array, changes: Array, scale: float) -> Links:
    """Return the links after a multiple of some changes. Where the diffusion vanishes they go over into upwinding."""
    axes, size = links.rate.shape
    rates, drifts, imbalances = np.empty((axes, size)), np.empty((axes, size)), np.empty((axes, size))
    for axis in range(axes):
        rate, drift, imbalance, push = links.rate[axis], links.drift[axis], links.imbalance[axis], changes[0, axis]
        if len(changes) == 1:
            for i in range(size):
                rates[axis, i] = rate[i]
                drifts[axis, i], imbalances[axis, i] = drift[i] + scale * push[i], imbalance[i] + scale * push[i]
            continue
        for i in range(size):
            z, ratio = drift[i] + scale * push[i], share[axis, i] + scale * changes[1, axis, i]
            least = max(abs(z) / STEEPEST, SLOWEST)
            ratio = least if ratio < least else ratio
            rates[axis, i], drifts[axis, i] = rate[i] * ratio, z / ratio
            imbalances[axis, i] = imbalance[i] + (z / ratio - drift[i])
    return Links(links.layout, rates, drifts, imbalances)


@kernel
def strength(changes: Array) -> float:
    """Return the largest of the changes, but no less than can be scaled up."""
    size = largest(changes.ravel())
    return LEAST if size < LEAST else size


@kernel
def add_response(links: Links, share: Array, changes: Array, phi: Array, out: Array) -> None:
    """Add the change of φ′ that is linear in some changes c of the links: (φ′(sc) − φ′(−sc)) / 2s."""
    scale, size = PROBE / strength(changes), len(phi)
    spare, no_shift, no_couplings, scratch = np.empty(size), np.zeros(size), np.empty((0, 1, 1)), np.empty((2, size))
    response = np.zeros(size)
    for way in (1.0, -1.0):
        slope(moved(links, share, changes, way * scale), phi, no_shift, spare, no_couplings, scratch)
        add_multiple(response, way, spare)
    add_multiple(out, 0.5 / scale, response)
