"""The time at which an attraction with a pole gathers the mass into a point, after which there is no density.

A grid sees the lump once it is a few cells wide. Its width falls like √(T − t), so that time is T − O(Δx²).
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fpsolve.errors import InputError
from fpsolve.schemes.march import Stepping, TooCostly
from fpsolve.solvers.flow import FlowSolver
from fpsolve.space.grid import Grid, lengths
from fpsolve.steady.collapse import is_collapsed, may_collapse

CELLS = {1: (128, 256), 2: (40, 80)}  # on each axis of the two grids
STEPS = Stepping(1e-2, 3, patience=300)  # from one look to the next
LATER = 1.04  # each look is so much later than the last
ESCAPED = 1e-3  # a share of the mass in the outer tenths of a free axis, from which the box is too small to tell
AGREED = 0.3  # the relative difference of the two times, up to which they are believed


def refuse_times_past_collapse(solver: FlowSolver) -> None:
    """Raise if the flow collapses clearly before its last time, and say when it does."""
    d = solver.regularity.domain.dimension
    if d not in CELLS or not (solver.scheme.is_gradient and may_collapse(solver.regularity)):
        return
    coarse, fine = (_collapse_time(solver, cells) for cells in CELLS[d])
    doubt = abs(fine - coarse) + (LATER - 1) * fine
    if fine + doubt < solver.times[-1] and doubt < AGREED * fine:
        raise InputError(
            f"the mass collapses into a point at about t = {fine + (fine - coarse) / 3:.2g}, since the attraction at "
            "short range overcomes the diffusion; ask for earlier times, or smooth the pole of the interaction"
        )


def _collapse_time(solver: FlowSolver, cells: int) -> float:
    """Return the first look at which the mass on a grid around the start has collapsed, or NaN."""
    domain = solver.regularity.domain
    box = domain.clip(solver.origin.extent.box)
    if not lengths(box).all():  # a point
        return np.nan
    grid = Grid(box, [cells] * len(box), domain.periods)
    solver = replace(solver, is_steady=False, target=None, mirrors=()).prepared(grid)
    reference = solver.reference_on(grid)
    (links, phi), outer = solver.begin(reference), np.zeros(grid.shape, dtype=bool)
    for axis, end in domain.free_ends:
        outer |= abs(grid.points[axis] - box[axis, end]) < lengths(box)[axis] / 10
    now, then = 0.0, max(grid.spacing) ** 2 / solver.regularity.problem.diffusion
    with suppress(TooCostly):
        while now < solver.times[-1]:
            solver.scheme.march(replace(solver, times=np.array([then - now])), reference, links, phi, STEPS)
            mass, now, then = np.exp(phi + reference.log_mass), then, LATER * then
            if mass @ outer.ravel() > ESCAPED:
                break
            if is_collapsed(solver.regularity, grid, mass):
                return now
    return np.nan
