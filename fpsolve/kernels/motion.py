"""The rate φ′ of any dynamics, as the steps ask for it.

What moves φ is a mean field, which acts through the fluxes of a `System`, or else an object with a `rate` of its own.
If that object is a named tuple of arrays, Numba compiles its method into the loop of steps.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numba.extending import overload

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import OPTIONS, UNCOUNTED, F, in_place, spliced
from fpsolve.kernels.deferred import PLAIN, Correction, corrected_slope
from fpsolve.kernels.field import Field, Matrices, apply_field
from fpsolve.kernels.flux import Links, excess_mass, slope
from fpsolve.runtime.kernel_cache import stamp

FADED = 1e-155  # below this φ² underflows, and φ is set to zero


class System(NamedTuple):
    """The scheme on one grid, about a reference density m_ref."""

    links: Links
    mass: Array
    log_mass: Array
    modes: Array  # the part Σ gainₖ modeₖ modeₖᵀ of the mean field is taken implicitly
    gains: Array
    mirrors: Indices  # permutations of the cells that leave the flow unchanged
    correction: Correction = PLAIN
    smallest: float = FADED  # the size of φ below which steps need not keep its relative accuracy
    species: int = 1  # they lie one after the other in every array, and each has mass one


class Room(NamedTuple):
    """The arrays that one thread works in. A rate may overwrite the last three."""

    point: Array  # φ within a step
    slope: Array  # φ′ there
    excess: Array  # m − m_ref
    shift: Array  # (U[m] − U[m_ref]) / D
    scratch: Array


class OwnRate(Protocol):
    """A dynamics whose φ′ is more than the fluxes under a mean field. A named tuple keeps its field as `change`."""

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        """Set φ′, and the couplings of a tridiagonal approximation to its Jacobian, as `flux.slope` does."""


Motion = Field | OwnRate


def rate(motion: Motion, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
    """Set φ′, and its couplings unless they are empty."""
    _rate_of(type(motion))(motion, system, t, phi, out, couplings, room)


def _rate_of(kind: type) -> Callable[..., None]:
    return getattr(kind, "rate", _gradient_rate)


@overload(rate, strict=False, jit_options=OPTIONS | UNCOUNTED | {"forceinline": True})  # type: ignore[untyped-decorator]
def _compiled_rate(motion: Any, *_: Any) -> Callable[..., None]:
    """Pick the rate by the type of the motion. It is inlined, since its arguments are long to pass."""
    return _rate_of(motion.instance_class)


def _gradient_rate(
    change: Field, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room
) -> None:
    if system.species == 1:  # on a small grid, cutting the arrays into rows would take a noticeable time
        excess_mass(system.mass, system.log_mass, phi, room.excess)
    else:
        _excess_of_each(system.species, system.mass, system.log_mass, phi, room.excess)
    apply_field(change, room.excess, room.shift)
    flux_slope(system, phi, room.shift, out, couplings, room.scratch)


@in_place
def _excess_of_each(species: int, mass: Array, log_mass: Array, phi: Array, out: Array) -> None:
    cells = len(phi) // species
    for k in range(species):
        own = slice(k * cells, (k + 1) * cells)
        excess_mass(mass[own], log_mass[own], phi[own], out[own])


@spliced
def flux_slope(system: System, phi: Array, shift: Array, out: Array, couplings: Array, scratch: Array) -> None:
    """Set φ′ from the fluxes of the system, with its correction if it has one."""
    if len(system.correction.cells):
        corrected_slope(system.links.layout, system.links.rate, system.correction, phi, shift, out, couplings, scratch)
    else:
        slope(system.links, phi, shift, out, couplings, scratch)


def for_any_motion(function: F) -> F:
    """Run a function, whose first argument is the motion, compiled if that is all arrays."""
    # Trial steps may overflow; they are rejected afterwards, as in compiled code.
    interpreted = np.errstate(all="ignore")(function)

    @cache
    def compiled(kind: type) -> Callable[..., Any]:
        # Each kind has its own files in the cache: no flow loads another's, and an edit of its rate renews them.
        name = f"{function.__name__}_{kind.__name__}_{stamp(kind.__module__):x}"
        return in_place(FunctionType(function.__code__, function.__globals__, name, function.__defaults__))

    def run(motion: Any, *arguments: Any) -> Any:
        arrays = isinstance(getattr(motion, "change", motion), Matrices)
        return (compiled(motion.__class__) if arrays else interpreted)(motion, *arguments)

    return cast(F, run)
