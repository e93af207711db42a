"""Reading off a run where the integrands of a quantity lie, and what spacing they need.

Boxes are written here as reaches (−low, high), so that the hull of two is their maximum.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.quantity import Quantity
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run
from fpsolve.kernels.trial import reaches, typical_differences
from fpsolve.schemes.march import links_of
from fpsolve.space.grid import SIDES, Grid

DRIFT, BEND = 1.4, 0.65  # typical jumps of log m, and roots of its second differences, on the coarsest plain grid
HEAVY_SHARE = 0.02  # of an integrand with a power tail: as much in the last cell shows that it has yet to peak

STRAIGHT = 1e-9  # the bend of a flat integrand, which then needs no cells
PRESSED = 0.47  # of the box, from its middle: a peak in the last cell or two of a trial grid
CLEAR_OF_THE_WALL = 15.0  # the fall of log m∞ to the walls beyond which they do not hold it
TOUCHING = 0.01  # cells from a wall, within which a reach has met it


class Needs(NamedTuple):
    """What each entry needs, on each axis."""

    reach: Array
    spills: Mask  # whether it reaches a wall that cuts a free axis
    spacing: Array  # at which the plain scheme begins to show its order
    width: Array  # of the narrowest parts of its integrand

    def of(self, chosen: Mask) -> "Needs":
        return self if chosen.all() else Needs._make(part[chosen] for part in self)


def needs(run: Run, quantity: Quantity, entries: Indices, share: float) -> Needs:
    """Return the needs of some entries, if at most that share of an integrand may lie outside the box."""
    reference, links, spacing = run.reference, links_of(run.reference), np.array(run.grid.spacing)
    weights = quantity.integrands(run, entries)
    reach = _supports(run, quantity, entries, weights, share)
    spills = spilling(run, quantity, entries, share) if quantity.heavy else _at_walls(run, reach)
    window, rows = run.window(quantity.rows[entries])
    phi = window.phi
    if weights.shape[1] != run.grid.size:
        weights, phi = np.tile(reference.mass, (len(entries), 1)), 0 * phi
    slopes, bends = typical_differences(links, phi, rows, quantity.exponents(entries), weights)
    if len(run.step_ends):
        # On its way the mass may meet stronger drifts. A geometric mean discounts brief slides down steep walls.
        path = np.exp(run.envelope)
        slopes = np.maximum(slopes, np.expm1(np.log1p(abs(links.drift)) @ path / path.sum()))
    bends += STRAIGHT
    needed = np.maximum(spacing / np.maximum(slopes / DRIFT, bends / BEND), reference.energy.regularity.least_spacing)
    return Needs(reach, spills, needed, spacing / bends)


def spilling(run: Run, quantity: Quantity, entries: Indices, share: float) -> Mask:
    """Return, for each entry, axis and side, whether its support reaches a wall that cuts a free axis."""
    if not run.reference.energy.regularity.domain.free:
        return np.zeros((len(entries), run.grid.dimension, 2), dtype=bool)
    # No box holds heavy tails, so what lies beyond it is extrapolated.
    share = max(share, HEAVY_SHARE) if quantity.heavy else share
    return _at_walls(run, _supports(run, quantity, entries, quantity.integrands(run, entries), share))


def pressed(run: Run) -> bool:
    """Return whether the equilibrium peaks near a wall that cuts a free axis."""
    domain, shape = run.reference.energy.regularity.domain, run.grid.shape
    if not (domain.free and run.holds_limit):
        return False
    peak = np.unravel_index(run.reference.mass.argmax(), shape)
    # The box of a half-line reaches back to the wall, so a far well lies near its other end, though not on it.
    at_end = any(peak[k] == end % shape[k] for k, end in domain.free_ends if k in domain.half_lines)
    logs = run.reference.log_mass.reshape(shape)
    near = [k for k in domain.lines if abs((int(peak[k]) + 0.5) / shape[k] - 0.5) > PRESSED]
    # A box that has grown on one side, for a far integrand, also leaves the peak near its other wall.
    return at_end or any(logs.take([0, -1], k).max() > logs[peak] - CLEAR_OF_THE_WALL for k in near)


def _supports(run: Run, quantity: Quantity, entries: Indices, weights: Array, share: float) -> Array:
    """Return for each entry the reach beyond which its integrand, and the mass, have at most that share."""
    grid = run.grid
    if not run.reference.energy.regularity.domain.free:
        return np.array([grid.box * SIDES] * len(entries))
    densities = np.exp([run.envelope, run.reference.log_mass if run.holds_limit else run.envelope])
    mass = _reaches(densities, grid.axes, grid, share)
    reach = np.maximum(_reaches(weights, quantity.axes(run), grid, share), np.maximum(mass[0], mass[1]))
    return np.asarray(reach if quantity.reach is None else np.fmax(reach, quantity.reach[entries] * SIDES))


def _reaches(weights: Array, axes: Sequence[Array], grid: Grid, share: float) -> Array:
    shape = np.array([len(x) for x in axes])
    return reaches(np.ascontiguousarray(weights), shape, np.concatenate(axes), np.array(grid.spacing), share)


def _at_walls(run: Run, reach: Array) -> Mask:
    walls = run.grid.box * SIDES - [[TOUCHING * h] for h in run.grid.spacing]
    return np.asarray(run.reference.energy.regularity.domain.is_free & (reach > walls))
