"""Any drift and any matrix of diffusion, by differences of log m. They are of fifth order, and exact for Gaussians.

All lengths are in cells. Each axis is periodic or cut from a whole line, and has GHOSTS more cells at each end.
"""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, inlined, kernel, unsigned
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import excess_mass
from fpsolve.kernels.motion import Room, System

GHOSTS = 3
STIFFER = 1.5  # the couplings of diffusion are raised, since the wide stencil damps short waves so much faster
KINK = 25.0  # the sixth difference of log m at which the wide and the monotone stencil have equal shares
NEGLIGIBLE = -32.0  # the log mass of a ghost cell that can do no harm


class Margins(NamedTuple):
    """How the cells lie in a flat table that has ghost cells as well."""

    layout: Indices  # for each axis: its cells, its stride in the table, and whether it is periodic
    rows: Indices  # where in the table each row of cells along the last axis begins
    size: int
    empty: float = -np.inf  # the log mass of ghost cells that ends a fall to where no mass ever comes
    capped: bool = False  # whether φ may not rise beyond the box, which keeps its maximum principle
    flat: bool = False  # whether values keep their last beyond the box, in place of following a parabola


class Terms(NamedTuple):
    """The coefficients of A:(∇∇φ + ∇φ∇φ) + v·∇φ + c + G:(∇∇w + ∇w∇φ) + g·∇w. Cells are their last index."""

    spread: Array  # A
    velocity: Array  # v
    source: Array  # c
    mobility: Array  # G, which has no cells if there is no mean field
    lean: Array  # g


class Logarithmic(NamedTuple):
    """φ′ by the `terms`, for φ = log(m / m_ref) and the change w of the mean field."""

    change: Field  # of U/D, by a change of mass
    margins: Margins
    terms: Terms
    base: Array  # log m_ref, with its ghosts
    fall: float  # see `extended`

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        if self.terms.lean.size:
            excess_mass(system.mass, system.log_mass, phi, room.excess)
            apply_field(self.change, room.excess, room.shift)
        log_slope(self.margins, self.terms, self.base, self.fall, phi, room.shift, out, couplings)


@kernel
def extended(margins: Margins, values: Array, base: Array, fall: float) -> Array:
    """Return the table of some values, which beyond the box follow the parabola through the last three.

    With a `base` they are φ, and the parabola must not make mass: log m = base + φ is concave out there, and unless it
    is negligible it drops by `fall` in each cell.
    """
    table, width = np.zeros(margins.size), margins.layout[-1, 0]
    for row, start in enumerate(margins.rows):
        for j in range(width):
            table[start + j] = values[row * width + j]
    for axis in range(len(margins.layout)):
        n, stride, periodic = margins.layout[axis, 0], margins.layout[axis, 1], margins.layout[axis, 2]
        for block in range(0, margins.size, (n + 2 * GHOSTS) * stride):
            for low in range(block + GHOSTS * stride, block + (GHOSTS + 1) * stride):
                for edge, step in ((low, -stride), (low + (n - 1) * stride, stride)):
                    if periodic or margins.flat:
                        for k in range(1, GHOSTS + 1):
                            table[edge + k * step] = table[edge + periodic * (k - n) * step]
                    else:
                        _continue(table, edge, step, base, fall, margins)
    return table


@inlined
def _continue(table: Array, edge: int, step: int, base: Array, fall: float, margins: Margins) -> None:
    last, rise = table[edge], table[edge] - table[edge - step]
    bend = rise - (table[edge - step] - table[edge - 2 * step])
    if len(base):
        bend = min(bend, max(2 * base[edge - step] - base[edge] - base[edge - 2 * step], 0.0))
    for k in range(1, GHOSTS + 1):
        ghost, value = edge + k * step, last + k * rise + k * (k + 1) / 2 * bend
        if len(base):
            value = min(value, max(NEGLIGIBLE - base[ghost], last + max(base[edge] - base[ghost], 0.0) - k * fall))
            value = min(value, last) if margins.capped else value
            value = max(value, min(margins.empty - base[ghost], last))
        table[ghost] = value


@in_place
def _along(table: Array, start: int, step: int, out: Array) -> None:
    """Set the rows of `out` to ∂φ, ∂²φ, the damping for a unit speed, and the kink, for a row of cells.

    The damping δ⁶φ/60 turns the centred difference into the upwind-biased one. Where log m has a kink, as it has
    between two lumps of mass, all three pass over to those of Lax and Friedrichs, by a share of order Δx¹².
    """
    a, b, c = table[start - 3 * step :], table[start - 2 * step :], table[start - step :]
    here, d, e, f = table[start:], table[start + step :], table[start + 2 * step :], table[start + 3 * step :]
    rises, bends, dampings, kinks = out[0], out[1], out[2], out[3]
    for j in range(unsigned(len(rises))):
        twice = 2 * here[j]
        near, middle, far = c[j] + d[j] - twice, b[j] + e[j] - twice, a[j] + f[j] - twice
        ripple, across = 15 * near - 6 * middle + far, (d[j] - c[j]) / 2
        share = ripple * ripple / (ripple * ripple + KINK * KINK)
        rises[j] = across + (1 - share) * (across / 2 - 0.15 * (e[j] - b[j]) + (f[j] - a[j]) * (1 / 60))
        bends[j] = near + (1 - share) * (near / 2 - 0.15 * middle + far * (1 / 90))
        dampings[j] = (1 - share) * ripple * (1 / 60) + share * near / 2
        kinks[j] = share * abs(near)


@in_place
def _bending(margins: Margins, table: Array, row: int, matrix: Array, parts: Array, out: Array) -> None:
    """Add matrix:∇∇ of a table to a row, and leave the differences along each axis in `parts`.

    A mixed derivative is a quarter of the second derivative along one diagonal less that along the other.
    """
    start, strides, first = margins.rows[row], margins.layout[:, 1], row * len(out)
    for i in range(len(strides)):
        _along(table, start, strides[i], parts[i])
        _add_product(out, 1.0, matrix[i, i, first:], parts[i, 1])
        for k in range(i):
            entries = matrix[i, k, first : first + len(out)]
            for way in range(-1, 2 if _any(entries) else -1, 2):
                _along(table, start, strides[k] + way * strides[i], parts[-1])
                _add_product(out, way / 2, entries, parts[-1, 1])


@inlined
def _any(values: Array) -> bool:
    count = 0
    for j in range(len(values)):
        count += values[j] != 0
    return count > 0


@inlined
def _add_product(out: Array, factor: float, one: Array, other: Array) -> None:
    for j in range(unsigned(len(out))):
        out[j] += factor * one[j] * other[j]


@kernel
def log_slope(
    margins: Margins, terms: Terms, base: Array, fall: float, phi: Array, w: Array, out: Array, couplings: Array
) -> None:
    """Set φ′, and unless they are empty the couplings of first-order upwinding and three-point diffusion."""
    d, width, has_field = len(margins.layout), margins.layout[-1, 0], terms.lean.size > 0
    table = extended(margins, phi, base, fall)
    field = extended(margins, w, base[:0], fall) if has_field else table
    parts, pulls = np.empty((d + 1, 4, width)), np.empty((d + 1, 4, width))
    velocity, spreading = np.empty(width), np.empty(width)
    for row in range(len(margins.rows)):
        first = row * width
        rate = out[first : first + width]
        for j in range(width):
            rate[j] = terms.source[first + j]
        _bending(margins, table, row, terms.spread, parts, rate)
        if has_field:
            _bending(margins, field, row, terms.mobility, pulls, rate)
        for i in range(d):
            given, own = terms.velocity[i, first:], terms.spread[i, i, first:]
            for j in range(width):
                velocity[j], spreading[j] = given[j], 0.0
            for k in range(d):
                _add_product(spreading, 1.0, terms.spread[i, k, first:], parts[k, 0])
                if has_field:
                    _add_product(velocity, 1.0, terms.mobility[i, k, first:], pulls[k, 0])
            if has_field:
                _add_product(rate, 1.0, terms.lean[i, first:], pulls[i, 0])
            rises, dampings, kinks = parts[i, 0], parts[i, 2], parts[i, 3]
            for j in range(width):
                speed = abs(velocity[j] + 2 * spreading[j]) + own[j] * kinks[j]
                rate[j] += (velocity[j] + spreading[j]) * rises[j] + speed * dampings[j]
            for j in range(width if len(couplings) else 0):
                speed = velocity[j] + 2 * spreading[j]
                even = max(STIFFER * own[j], abs(speed) / 2) + own[j] * kinks[j]
                couplings[0, i, first + j], couplings[1, i, first + j] = even + speed / 2, even - speed / 2
