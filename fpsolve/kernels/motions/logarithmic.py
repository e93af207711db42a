"""Any drift and any matrix of diffusion, by upwind-biased differences of log m. They are exact for Gaussians.

All lengths are in cells. Each axis is periodic or cut from a whole line. The cells lie in a flat table among ghost
cells, so that one long loop serves all rows. Differences that reach r cells to each side have the order 2r − 1.
"""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, inlined, kernel, unsigned
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import excess_mass
from fpsolve.kernels.motion import Room, System

GHOSTS, REACH = 3, 6  # the least and the greatest reach. Only the least goes beyond the box
# Long differences damp and carry short waves faster than three-point ones. If the couplings were not raised by as
# much, long steps would be unstable.
STIFFER, FASTER = 1.75, 1.5
KINK = 0.4  # the ripple of log m at which the long and the monotone differences have equal shares
CACHED = 256  # cells that are taken at a time

# Row r has the weights of φ(x + k) − φ(x − k) in ∂φ, and of φ(x + k) − 2φ(x) + φ(x − k) in ∂²φ and in the ripple.
_K = np.arange(1, REACH + 1)
_BINOMIALS = np.array([[-((-1) ** k) * math.comb(2 * r, r + k) / math.comb(2 * r, r) for k in _K] for r in (0, *_K)])
FIRST, SECOND, RIPPLE = _BINOMIALS / _K, 2 * _BINOMIALS / _K**2, _BINOMIALS / np.append(1, _K)[:, None]


class Margins(NamedTuple):
    """How the cells lie in the table."""

    layout: Indices  # for each axis: its cells, its stride, whether it is periodic, and the room at each end
    places: Indices  # of the cells
    reaches: Array  # of the differences: a table for each axis
    empty: float = -np.inf  # the log mass of ghost cells that ends a fall to where no mass ever comes
    negligible: float = -np.inf  # the log mass up to which the parabola may rise
    # A parabola is exact for Gaussians, but where φ flows in it makes up data, which grow. At those `inlets`, a table
    # for each axis if there are any, φ keeps its last value, less a share that fades over the length of the box.
    inlets: Array = np.empty((0, 0))
    fading: float = 0.0


class Terms(NamedTuple):
    """The coefficients of A:(∇∇φ + ∇φ∇φ) + v·∇φ + c + G:(∇∇w + ∇w∇φ) + g·∇w. Their last index is that of a table."""

    spread: Array  # A
    velocity: Array  # v
    source: Array  # c
    mobility: Array  # G, which has no cells if there is no mean field
    lean: Array  # g
    is_mixed: bool  # whether A has entries off the diagonal. G has no mixed derivatives without them


class Logarithmic(NamedTuple):
    """φ′ by the `terms`, for φ = log(m / m_ref) and the change w of the mean field."""

    change: Field  # of U/D, by a change of mass
    margins: Margins
    terms: Terms
    base: Array  # the table of log m_ref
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
    table = np.zeros(margins.reaches.shape[1])
    _extend(margins, values, base, fall, table)
    return table


@in_place
def _extend(margins: Margins, values: Array, base: Array, fall: float, table: Array) -> None:
    layout, places = margins.layout, margins.places
    for cell in range(len(values)):
        table[unsigned(places[cell])] = values[cell]
    for axis in range(len(layout)):
        n, stride, periodic, room = layout[axis, 0], layout[axis, 1], layout[axis, 2], layout[axis, 3]
        unused = (layout[0, 3] - (REACH if layout[0, 2] else GHOSTS)) * layout[0, 1] if axis else 0
        for block in range(unused, len(table) - unused, (n + 2 * room) * stride):
            for low in range(block + room * stride, block + (room + 1) * stride):
                for edge, step in ((low, -stride), (low + (n - 1) * stride, stride)):
                    if periodic:
                        for k in range(1, REACH + 1):
                            table[edge + k * step] = table[edge + (k - n) * step]
                    elif len(base) and len(margins.inlets) and margins.inlets[axis, edge]:
                        for k in range(1, GHOSTS + 1):
                            table[edge + k * step] = table[edge] * (1 - margins.fading * k / n)
                    else:
                        _continue(table, edge, step, base, fall, margins)


@inlined
def _continue(table: Array, edge: int, step: int, base: Array, fall: float, margins: Margins) -> None:
    here, inner, innermost = unsigned(edge), unsigned(edge - step), unsigned(edge - 2 * step)
    last, rise = table[here], table[here] - table[inner]
    bend = rise - (table[inner] - table[innermost])
    if len(base):
        bend = min(bend, max(2 * base[inner] - base[here] - base[innermost], 0.0))
    for k in range(1, GHOSTS + 1):
        ghost, value = unsigned(edge + k * step), last + k * rise + k * (k + 1) / 2 * bend
        if len(base):
            value = min(
                value, max(margins.negligible - base[ghost], last + max(base[here] - base[ghost], 0.0) - k * fall)
            )
            value = max(value, min(margins.empty - base[ghost], last))
        table[ghost] = value


@inlined
def _differences(table: Array, here: int, step: int, reach: int) -> tuple[float, float, float]:
    """Return ∂φ and ∂²φ to the order 2 × reach, and the ripple, which is a multiple of the difference of that order."""
    rise = bend = ripple = 0.0
    for k in range(reach):
        ahead, behind = table[here + unsigned(k + 1) * step], table[here - unsigned(k + 1) * step]
        even = (ahead + behind) - 2 * table[here]
        rise, bend = rise + FIRST[reach, k] * (ahead - behind), bend + SECOND[reach, k] * even
        ripple += RIPPLE[reach, k] * even
    return rise, bend, ripple


@kernel
def gradient(margins: Margins, values: Array) -> Array:
    """Return the differences of some values, in shape (axes, cells)."""
    table, out = extended(margins, values, values[:0], 0.0), np.empty((len(margins.layout), len(values)))
    for i in range(len(out)):
        for cell, here in enumerate(margins.places):
            reach = int(margins.reaches[i, here])
            out[i, cell] = _differences(table, unsigned(here), unsigned(margins.layout[i, 1]), reach)[0]
    return out


@in_place
def _along(table: Array, start: int, count: int, stride: int, reaches: Array, others: Array, out: Array) -> None:
    """Set the rows of `out` to ∂φ, ∂²φ, the damping for a unit speed, and the kink, for a stretch of a table.

    Each cell has the lesser of two reaches. Damping by the ripple turns the centred difference into the upwind-biased
    one. Where log m has a kink, as it has between two lumps of mass, all three pass over to those of Lax and
    Friedrichs, by a share that is of the order of the ripple squared.
    """
    rises, bends, dampings, kinks, step = out[0], out[1], out[2], out[3], unsigned(stride)
    for j in range(unsigned(count)):
        here = unsigned(start) + j
        reach, (across, near, _) = min(reaches[here], others[here]), _differences(table, here, step, 1)
        three, four = _differences(table, here, step, 3), _differences(table, here, step, 4)
        five, six = _differences(table, here, step, 5), _differences(table, here, step, 6)
        rise, bend, ripple = three if reach < 4 else four if reach < 5 else five if reach < 6 else six
        share = ripple * ripple / (ripple * ripple + KINK * KINK)
        rises[j], bends[j] = rise + share * (across - rise), bend + share * (near - bend)
        dampings[j], kinks[j] = ripple + share * (near / 2 - ripple), share * abs(near)


@in_place
def _bending(
    margins: Margins, table: Array, first: int, matrix: Array, is_mixed: bool, parts: Array, out: Array
) -> None:
    """Add matrix:∇∇ of a table to a stretch, and leave the differences along each axis in `parts`.

    A mixed derivative is a quarter of the second derivative along one diagonal less that along the other.
    """
    strides, reaches = margins.layout[:, 1], margins.reaches
    for i in range(len(strides)):
        _along(table, first, len(out), strides[i], reaches[i], reaches[i], parts[i])
        _add_product(out, 1.0, matrix[i, i, first:], parts[i, 1])
        for k in range(i * is_mixed):
            for way in range(-1, 2, 2):
                _along(table, first, len(out), strides[k] + way * strides[i], reaches[i], reaches[k], parts[-1])
                _add_product(out, way / 2, matrix[i, k, first:], parts[-1, 1])


@inlined
def _add_product(out: Array, factor: float, one: Array, other: Array) -> None:
    for j in range(unsigned(len(out))):
        out[j] += factor * one[j] * other[j]


@inlined
def _copy(out: Array, values: Array) -> None:
    for j in range(unsigned(len(out))):
        out[j] = values[j]


@kernel
def log_slope(
    margins: Margins, terms: Terms, base: Array, fall: float, phi: Array, w: Array, out: Array, couplings: Array
) -> None:
    """Set φ′, and unless they are empty the couplings of three-point differences."""
    d, size = margins.reaches.shape
    tables, parts = np.zeros((2 + (terms.lean.size > 0), size)), np.empty((2, d + 1, 4, CACHED + 8))
    links = np.empty((len(couplings), d, size))
    _extend(margins, phi, base, fall, tables[0])
    if terms.lean.size:
        _extend(margins, w, base[:0], fall, tables[2])
    for first in range(margins.places[0], margins.places[-1] + 1, CACHED):
        _stretch(margins, terms, tables, first, min(CACHED, margins.places[-1] + 1 - first), parts, links)
    _gather(tables[1], margins.places, out)
    for side in range(len(couplings)):
        for i in range(d):
            _gather(links[side, i], margins.places, couplings[side, i])


@in_place
def _gather(table: Array, places: Indices, out: Array) -> None:
    for cell in range(len(out)):
        out[cell] = table[unsigned(places[cell])]


@in_place
def _stretch(margins: Margins, terms: Terms, tables: Array, first: int, count: int, room: Array, links: Array) -> None:
    """Set a stretch of the second table to φ′. The first holds φ, and the third w."""
    d, rate, parts, pulls = len(margins.layout), tables[1, first : first + count], room[0], room[1]
    velocity, spreading, pulling = parts[-1, 0, :count], parts[-1, 1, :count], 0
    _copy(rate, terms.source[first:])
    _bending(margins, tables[0], first, terms.spread, terms.is_mixed, parts, rate)
    if terms.lean.size:
        pulling = d
        _bending(margins, tables[2], first, terms.mobility, terms.is_mixed, pulls, rate)
    for k in range(pulling):
        _add_product(rate, 1.0, terms.lean[k, first:], pulls[k, 0])
    for i in range(d):
        own, rises, dampings, kinks = terms.spread[i, i, first:], parts[i, 0], parts[i, 2], parts[i, 3]
        _copy(velocity, terms.velocity[i, first:])
        for j in range(unsigned(count)):
            spreading[j] = own[j] * rises[j]
        for k in range(d * terms.is_mixed):
            _add_product(spreading, 1.0 * (k != i), terms.spread[i, k, first:], parts[k, 0])
        for k in range(pulling):
            _add_product(velocity, 1.0, terms.mobility[i, k, first:], pulls[k, 0])
        for j in range(unsigned(count)):
            speed = abs(velocity[j] + 2 * spreading[j]) + own[j] * kinks[j]
            rate[j] += (velocity[j] + spreading[j]) * rises[j] + speed * dampings[j]
        if len(links):
            upper, lower = links[0, i, first:], links[1, i, first:]
            for j in range(unsigned(count)):
                half = FASTER * (velocity[j] / 2 + spreading[j])
                even = max(STIFFER * own[j], abs(half) / 2) + own[j] * kinks[j]
                upper[j], lower[j] = even + half, even - half
