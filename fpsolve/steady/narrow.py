"""States that hold themselves together within a cell, so that a grid shows no sign of them.

A normal law of deviation s about y is about self-consistent if its own U/D has the second difference

    g(s) = U(y + s) − 2U(y) + U(y − s) = 1.

This needs no grid, and so tells how fine one must be.
"""

from functools import partial, reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.regularity import Regularity
from fpsolve.space.extent import locate
from fpsolve.space.grid import Grid, Measure, lengths, open_mesh
from fpsolve.steady.clusters import COARSE, LOST, affordable
from fpsolve.tails.far_field import scaled_potential

SHARES = 2 ** -np.arange(16, 0.5, -0.5)  # of a cell: the deviations that are tried, the narrowest first
HOLDING = 0.5  # the g that counts; it is less than one since a state is not quite normal
WEAKENED = 0.7  # the share of g below which a law that is spread over a cell makes another field
DEPTH = 32.0  # how far below its peak log m is followed for a box
NORMAL_RULE = np.sqrt(3) * np.array([-1.0, 0.0, 1.0]), np.array([1, 4, 1]) / 6
PAIR_RULE = np.array([-1.0, 1.0]), np.full(2, 0.5)  # it leaves no mass at the centre, for a narrow kernel to see


@np.errstate(all="ignore")
def hidden_widths(regularity: Regularity, centre: Array, spacing: Array) -> Array:
    """Return for each axis the width of a state about `centre` that cells of this spacing hide, or infinity."""
    widths, bend = np.full(len(centre), np.inf), partial(_second_differences, regularity, centre)
    if not (bend(_lump(regularity, centre, SHARES[0] * spacing), spacing) > HOLDING).any():
        return widths
    blurred = _lump(regularity, centre, spacing, PAIR_RULE)
    # What holds together even at the narrowest has no width: it collapses.
    pending = bend(_lump(regularity, centre, SHARES[0] * spacing), SHARES[0] * spacing) < HOLDING
    for share in SHARES[1:]:
        deviations = np.minimum(share * spacing, widths)
        m = _lump(regularity, centre, deviations)
        g = bend(m, deviations)
        if (holds := pending & (g >= HOLDING)).any():
            # A shallow dimple holds less mass than the rest of its cell.
            deep = bend(m, spacing) / 2 > -np.log(np.sqrt(2 * np.pi) * share)
            hidden = holds & deep & (bend(blurred, deviations) < WEAKENED * g)
            widths[hidden] = deviations[hidden]
            pending &= ~(holds & deep)
    return widths


def showing(grid: Grid, widths: Array) -> Grid | None:
    """Return a grid on the same box that shows a state of these widths, if one is within the work limit."""
    cells = affordable(np.maximum(grid.shape, lengths(grid.box) / (COARSE * widths)))
    return Grid(grid.box, cells.tolist(), grid.periods) if (lengths(grid.box) <= LOST * widths * cells).all() else None


@np.errstate(all="ignore")
def closer(regularity: Regularity, grid: Grid, centre: Array, widths: Array) -> Grid:
    """Return as many cells on the part of the box in which a state of these widths has mass, however little."""
    m = _lump(regularity, centre, np.minimum(widths, grid.spacing))
    extent = locate(partial(scaled_potential, regularity.problem, m), regularity.domain, DEPTH)
    return grid if extent is None else Grid(regularity.domain.clip(extent.box), grid.shape, grid.periods)


def _lump(regularity: Regularity, centre: Array, deviations: Array, rule: tuple[Array, Array] = NORMAL_RULE) -> Measure:
    """Return the points of a Gauss–Hermite rule for a normal law."""
    nodes, weights = rule
    points = open_mesh([y + s * nodes for y, s in zip(centre, deviations, strict=True)])
    return Measure(points, reduce(np.multiply.outer, [weights] * len(centre)), regularity.domain.periods)


def _second_differences(regularity: Regularity, centre: Array, m: Measure, steps: Array) -> Array:
    """Return those of U[m]/D along each axis, or NaN if the energy is not defined there."""
    points = centre[:, None, None] + np.diag(steps)[:, :, None] * [-1, 0, 1]
    try:
        heights = scaled_potential(regularity.problem, m, *points.reshape(len(centre), -1))
    except (ValueError, ArithmeticError, AttributeError, LookupError):  # it need not be defined off a grid
        return np.full(len(centre), np.nan)
    return np.asarray(heights.reshape(-1, 3) @ [1, -2, 1])
