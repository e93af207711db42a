"""The kinetic equation for log m on an (x, v) grid, by fifth-order upwind-biased differences."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import in_place, inlined, kernel
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import excess_mass
from fpsolve.kernels.motion import Room, System
from fpsolve.kernels.vectors import add_multiple, assign_multiple, dot

GHOSTS = 3
STIFFER = 1.3  # the couplings of diffusion are raised, since the wide stencil damps short waves 1.5 times as fast


class Plane(NamedTuple):
    """The coefficients, in cells."""

    speeds: Array  # v/Δx
    drags: Array  # γv/Δv
    diffusion: float  # D/Δv²
    periodic: bool
    fading: float  # the share of μ that what flows in loses, per length of the box


class Transport(NamedTuple):
    """φ′ = −v ∂ₓμ + U′[m] ∂ᵥμ + D ∂ᵥ(m ∂ᵥμ)/m, where μ = log m + (U[m] + v²/2)/T and T = D/γ.

    Only differences of μ appear, so the Gibbs state, where μ is constant, is exact.
    """

    change: Field  # of U/T, by a change of mass
    plane: Plane
    offset: Array  # μ of the reference, which is zero at an equilibrium
    pulls: Array  # −U′/Δv of the reference, at each x
    pull_of: Array  # the matrix that takes U/T to −U′/Δv; it has no rows if there is no mean field

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        mu, pulls = room.shift, self.pulls
        if len(self.pull_of):
            excess_mass(system.mass, system.log_mass, phi, room.excess)
            apply_field(self.change, room.excess, room.shift)
            pulls = room.excess[: len(pulls)]
            _shifted_pulls(self.pulls, self.pull_of, room.shift, room.scratch[0], pulls)
            add_multiple(mu, 1.0, phi)
        else:
            assign_multiple(mu, 1.0, phi)
        add_multiple(mu, 1.0, self.offset)
        kinetic_slope(self.plane, mu, pulls, out, couplings)


@in_place
def _shifted_pulls(pulls: Array, pull_of: Array, shift: Array, line: Array, out: Array) -> None:
    """Set −U′/Δv under a shift of U/T, which is read where the velocity is least."""
    nx, nv = len(pulls), len(shift) // len(pulls)
    for i in range(nx):
        line[i] = shift[i * nv + nv // 2]
    for i in range(nx):
        out[i] = pulls[i] + dot(pull_of[i], line[:nx])


@inlined
def _differences(a: float, b: float, c: float, here: float, d: float, e: float, f: float) -> tuple[float, float, float]:
    """Return Δ∂μ and Δ²∂²μ to sixth order, and δ⁶μ/60, from seven values in a row."""
    near, middle, far = (c - here) + (d - here), (b - here) + (e - here), (a - here) + (f - here)
    first = (45 * (d - c) - 9 * (e - b) + (f - a)) * (1 / 60)
    return first, 1.5 * near - 0.15 * middle + far * (1 / 90), (15 * near - 6 * middle + far) * (1 / 60)


@inlined
def _row(table: Array, rims: Array, i: int) -> Array:
    """Return a row of the table, or of the ghost rows beyond it."""
    row: Array = rims[-1 - i] if i < 0 else table[i] if i < len(table) else rims[GHOSTS + i - len(table)]
    return row


@kernel
def kinetic_slope(plane: Plane, mu: Array, pulls: Array, out: Array, couplings: Array) -> None:
    """Set `out` to −v ∂ₓμ + (U′ − γv + D∂ᵥμ) ∂ᵥμ + D∂ᵥ²μ, where `pulls` is −U′/Δv.

    Adding |speed| δ⁶μ/60 turns a centred difference into the upwind-biased one. Beyond the box μ keeps its last
    value, except that what flows in fades: otherwise the edge would feed in the start for ever. The couplings are
    those of first-order upwinding and three-point diffusion.
    """
    speeds, drags, diffusion = plane.speeds, plane.drags, plane.diffusion
    nx, nv = len(pulls), len(speeds)
    table, line, rims = mu.reshape(nx, nv), np.empty(nv + 2 * GHOSTS), np.empty((2 * GHOSTS, nv))
    drifts = np.empty(nv)
    for k in range(GHOSTS):
        fade = plane.fading * (k + 1) / nx
        for j in range(nv):
            below, above = table[0, j] * (1 - fade * (speeds[j] > 0)), table[-1, j] * (1 - fade * (speeds[j] < 0))
            rims[k, j] = table[(-1 - k) % nx, j] if plane.periodic else below
            rims[GHOSTS + k, j] = table[k % nx, j] if plane.periodic else above
    for i in range(nx):
        a, b, c, here = _row(table, rims, i - 3), _row(table, rims, i - 2), _row(table, rims, i - 1), table[i]
        d, e, f = _row(table, rims, i + 1), _row(table, rims, i + 2), _row(table, rims, i + 3)
        first, last, pull = i * nv, (i + 1) * nv, pulls[i]
        rate = out[first:last]
        for j in range(nv):
            rise, _, ripple = _differences(a[j], b[j], c[j], here[j], d[j], e[j], f[j])
            rate[j] = abs(speeds[j]) * ripple - speeds[j] * rise
        for j in range(nv):
            line[j + GHOSTS] = here[j]
        for k in range(GHOSTS):
            fade = plane.fading * (k + 1) / nv
            line[GHOSTS - 1 - k] = here[0] * (1 - fade * (pull + drags[0] > 0))
            line[GHOSTS + nv + k] = here[-1] * (1 - fade * (pull + drags[-1] < 0))
        for j in range(nv):
            rise, bend, ripple = _differences(
                line[j], line[j + 1], line[j + 2], line[j + 3], line[j + 4], line[j + 5], line[j + 6]
            )
            speed = drifts[j] = pull + drags[j] - 2 * diffusion * rise
            rate[j] += abs(speed) * ripple - (pull + drags[j] - diffusion * rise) * rise + diffusion * bend
        for j in range(nv if len(couplings) else 0):
            upper = max(STIFFER * diffusion - drifts[j] / 2, max(-drifts[j], 0.0))
            couplings[0, 0, first + j], couplings[1, 0, first + j] = max(-speeds[j], 0.0), max(speeds[j], 0.0)
            couplings[0, 1, first + j], couplings[1, 1, first + j] = upper, upper + drifts[j]
