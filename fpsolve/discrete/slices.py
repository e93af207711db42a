"""Integrating across a slanted or curved line of zeros, which no product rule can follow.

The plane is cut into slices along one axis, and each slice gets a rule that is graded towards its own zeros.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Slices, log_density_at
from fpsolve.discrete.start import Start
from fpsolve.kernels.norms import VANISHED
from fpsolve.space.blur import Quadrature, quadrature
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.space.interpolation import interpolate
from fpsolve.space.poles import FLAT, Pole

SAMPLES = 512  # along a slice
PANELS = 32  # beyond this many cells the panels grow more slowly, but keep a node for each cell
BEND = 0.05  # of log m₀ between samples. A zero of order γ makes about γ or more
ZOOMS = 12  # each by four, down to the round-off of a double zero
INNER = 2e-6  # of the box: the distance from a zero within which the start is taken to follow its power
STEADY = 1e-3  # how far that power may change as the distance is halved

SLANTED = 8  # zeros to a place, at most, if their line crosses the slices at a slant
OFFSET = 0.618  # of a step: an irrational start keeps samples off zeros at round numbers
MOVES = np.arange(-6, 7)  # of a zoom, in quarters of the last step, which reach beyond both neighbours


class Crossings(NamedTuple):
    """The zeros on some slices: the number of the slice, the place along it, and the order."""

    slices: Indices
    places: Array
    orders: Array
    counts: Indices  # on each slice


@np.errstate(all="ignore")
def sliced(start: Start, reference: Reference) -> Slices | None:
    """Return the start on slices of a plane, if it has a slanted line of zeros that they cross without grazing."""
    # Where a slanted line meets a wall or a line of samples, it passes for a zero at one point.
    features = [[f for f in found if not isinstance(f, Pole) or any(f.powers)] for found in start.seen.features]
    grid, potential = reference.grid, reference.energy.regularity.potential
    panels = [min(n, max(n // 4, math.isqrt(PANELS * n))) for n in grid.shape]
    rule = quadrature(Grid(grid.box, panels, grid.periods), features)

    def log_start(axis: int, along: Array, across: Array) -> Array:
        return start.law.log_density(start.domain, *((along, across) if axis == 0 else (across, along)))

    across = [Quadrature(*([part[1 - axis]] for part in rule)).for_any_power() for axis in (0, 1)]
    zeros = [_crossings(partial(log_start, k), grid.box[k], grid.periods[k], across[k][0][0]) for k in (0, 1)]
    fit = [k for k in (0, 1) if _is_slanted(zeros[k], grid.spacing[k]) and not _grazes(zeros[k])]
    if not (fit and _is_slanted(zeros[1 - fit[0]], grid.spacing[1 - fit[0]])):
        return None
    axis = max(fit, key=lambda k: len(np.unique(zeros[k].slices)))  # the one that meets the line most squarely
    ((levels,), log_weights, additions), found = across[axis], zeros[axis]
    line, coarse = (Grid(grid.box[[axis]], [n[axis]], (grid.periods[axis],)) for n in (grid.shape, panels))
    parts, images = [], np.unique(line.periods[0] * np.array([-1, 0, 1]))
    mesh = (grid.axes[0], levels) if axis == 0 else (levels, grid.axes[1])
    smooth = log_density_at(reference, 0 * reference.w, mesh).reshape(len(mesh[0]), -1) + potential(open_mesh(mesh))
    for k, level in enumerate(levels):
        own = found.slices == k
        zeros_here = product(zip(found.places[own], found.orders[own], strict=True), images)
        poles = [_pole(INNER * np.ptp(line.box), place + image, order) for (place, order), image in zeros_here]
        (x,), weights, more = quadrature(coarse, [[*poles, *features[axis]]]).for_any_power()
        axes = (x, np.array([level])) if axis == 0 else (np.array([level]), x)
        weights = weights + log_weights[k]
        limit = interpolate(line, smooth[:, k] if axis == 0 else smooth[k], (x,)) - potential(axes) + weights
        own_mass = np.maximum(log_start(axis, x, level) + more + additions[k] + weights, VANISHED)
        parts.append([limit, own_mass, *np.broadcast_arrays(*axes)])
    log_mass, raw, *points = np.concatenate(parts, axis=1)
    log_mass, raw = (logs - np.logaddexp.reduce(logs) for logs in (log_mass, raw))
    return Slices(points, log_mass, (raw - log_mass)[None])


def _is_slanted(zeros: Crossings, spacing: float) -> bool:
    """Return whether the zeros lie elsewhere on most slices."""
    return bool(len(np.unique((zeros.places / spacing).round(4))) > len(zeros.places) / SLANTED > 1)


def _grazes(zeros: Crossings) -> bool:
    """Return whether two zeros appear together from one slice to the next, as at the top of a ring."""
    return bool((abs(np.diff(zeros.counts)) > 1).any())


def _pole(inner: float, place: float, order: float) -> Pole:
    pole = Pole(float(place), 0.0)
    pole.inner, pole.outer, pole.powers, pole.doubt = inner, inner, (order, order), 0.0
    return pole


def _crossings(log_f: Callable[[Array, Array], Array], ends: Array, period: float, levels: Array) -> Crossings:
    """Find the zeros of f along each slice, by magnifying the places where log f bends upwards most."""
    (lo, hi), step = ends, np.ptp(ends) / SAMPLES

    def inside(x: Array) -> Array:
        return lo + (x - lo) % period if period else x.clip(lo, hi)

    x = lo + step * np.arange(-OFFSET, SAMPLES + 1)
    table, x = np.diff(np.maximum(log_f(inside(x[None]), levels[:, None]), VANISHED), 2), x[1:-1]
    slices, nearest = np.nonzero((table > BEND) & (table >= np.roll(table, 1, 1)) & (table > np.roll(table, -1, 1)))
    places = x[nearest]
    for _ in range(ZOOMS if len(places) else 0):
        step /= 4
        values = log_f(inside(places[:, None] + step * MOVES), levels[slices, None])
        lowest = values == values.min(axis=1, keepdims=True)  # round-off can make a flat bottom
        places = places + step * (lowest @ MOVES) / np.maximum(lowest.sum(axis=1), 1)
    distances = INNER * (hi - lo) * np.array([[1, 2, 4], [-1, -2, -4]])[:, None]
    orders = np.diff(log_f(inside(places[:, None] + distances), levels[slices, None]).mean(axis=0)) / np.log(2)
    kept = (orders[:, 0] > FLAT) & (abs(orders[:, 1] - orders[:, 0]) < STEADY)
    return Crossings(slices[kept], places[kept], orders[kept, 0], np.bincount(slices[kept], minlength=len(levels)))
