"""The far tail of a start that lies high up a steep wall, bent down so that nothing flows into the box.

Changes of φ travel outwards with the speed U′ − 2Dφ′. Where the start is far wider than m∞, φ′ ≈ U′/D, so they come in
from beyond the edge, where differences know nothing. A wall there would send in a kink that no grid resolves. So log m₀
is lowered by a convex g, with g′ = A erfc(distance to the edge / w) and an A that turns the speed outwards. The taper
moves with the edge, so the control run on a wider box measures what it takes away.
"""

import math

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.space.grid import SIDES, Domain, Grid, lengths

HIGH = 150.0  # of U/D above its least value: up to there, φ can be continued beyond an edge where mass flows in
STIFFENING = 0.3  # U‴/U″ times the distance from the peak, which is k − 2 for U = xᵏ. In a parabola φ is one too
LEFT = 0.3  # φ′ over U′/D at a tapered edge; below ½ nothing flows in
FRONT = 1.5  # the width of a peak that needs the same cells as the front, over √(D/U″)
WIDTH, MARGIN = 0.045, 0.13  # w, as a share of the box; and the share added to a box, beyond which g < 1 as a rule


def is_high(potential: Array) -> bool:
    """Return whether a potential U/D rises so far that a side may be steep."""
    return bool(potential.max() - potential.min() > HIGH)


def steep_sides(domain: Domain, grid: Grid, potential: Array, phi: Array) -> Mask:
    """Return, in shape (d, 2), the free ends at which mass slides in down a wall that is steeper than a parabola."""
    steep = np.zeros(domain.is_free.shape, dtype=bool)
    lowest = potential.min()
    peak = np.unravel_index(potential.argmin(), grid.shape)
    for axis, end in domain.free_ends:
        u, own = (_from_edge(values, grid, axis, end) for values in (potential, phi))
        # The line of cells that is lowest at this edge: a corner is high even where the sides are not.
        line = u[0].argmin()
        u, own, cells = u[:4, line], own[:2, line], abs(end % grid.shape[axis] - int(peak[axis]))
        bends = np.diff(u, 2)
        flows_in = 2 * (own[0] - own[1]) > u[0] - u[1] > 0
        steep[axis, end] = flows_in and u[0] - lowest > HIGH and (bends[0] - bends[1]) * cells > STIFFENING * bends[1]
    return steep


def front_widths(grid: Grid, potential: Array, phi: Array, steep: Mask) -> Array:
    """Return on each steep axis the width of the front that the start slides into, from its mean of (U″/D)²."""
    logs, widths = phi - potential, np.full(grid.dimension, np.inf)
    for axis in np.flatnonzero(steep.any(axis=1)).tolist():
        bends, masses = np.diff(_from_edge(potential, grid, axis, 0), 2, 0), _from_edge(logs, grid, axis, 0)[1:-1]
        widths[axis] = FRONT * grid.spacing[axis] / np.average(bends**2, weights=np.exp(masses - masses.max())) ** 0.25
    return widths


def with_margins(box: Array, steep: Mask) -> Array:
    """Return the box with room for the taper on its steep sides."""
    return np.asarray(box + MARGIN * lengths(box)[:, None] * SIDES * steep)


def tapered(grid: Grid, potential: Array, phi: Array, steep: Mask) -> Array:
    """Return φ − g, with one g for each steep side."""
    table = phi.reshape(grid.shape)
    for axis, side in np.argwhere(steep).tolist():
        u, own, n = _from_edge(potential, grid, axis, -side), _from_edge(phi, grid, axis, -side), grid.shape[axis]
        slope = max(((own[0] - own[1]) - LEFT * (u[0] - u[1])).max(), 0.0)
        s = (np.arange(n) + 0.5) / (WIDTH * n)
        g = slope * WIDTH * n * (np.exp(-s * s) / math.sqrt(math.pi) - s * [*map(math.erfc, s.tolist())])
        table = table - g[:: 1 - 2 * side].reshape(grid.points[axis].shape)
    return table.ravel()


def _from_edge(values: Array, grid: Grid, axis: int, end: int) -> Array:
    """Return the layers of cells along an axis as rows, from one of its ends inwards."""
    layers = np.moveaxis(values.reshape(grid.shape), axis, 0).reshape(grid.shape[axis], -1)
    return layers[::-1] if end else layers
