"""Choosing a box and a spacing from cheap trial runs."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fpsolve.accuracy.grid_sequence import BUDGET, GridSequence, affordable_cells, multiple
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.trial import Needs, needs, pressed
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.errors import NoEquilibriumError
from fpsolve.schemes.march import Stepping, TooCostly
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import SIDES, Grid, lengths

TAIL_SHARE = 0.001  # of rtol: the share of an integrand that may lie outside the box, on each side
ROUNDS, RUNAWAY = 20, 6
FARTHEST = {1: 12.0, 2: 4.0, 3: 2.5}  # times the first box; cells grow like its square on each axis
# Cells to a width on the coarsest corrected grid, at rtol = 1e-6. On a line, more cells cost less than another grid.
DENSITY = {1: 1.8, 2: 1.2, 3: 1.1}
LAST_RESORT = 4.0  # the work limit of corrected grids where plain ones are too coarse, over the usual one


def stepping_for(rtol: float, exponents: Array, dimension: int, smooth_start: bool = False) -> Stepping:
    """Return steps whose error, as a rule, comes out well within rtol."""
    order, listed = 4 if rtol > 3e-3 else 5 if rtol > 2e-5 else 6, exponents.tolist()
    # A first step that is far longer than a layer in the start does not see its own error.
    share, opening = (1 / 2, 1 / 4) if smooth_start else (1 / 3, 1e-3)
    weights = tuple({1.0, min(listed), max(listed)})
    return Stepping(max(share * rtol, 3e-13), order, weights, budget=4 * BUDGET[dimension], opening=opening)


def sequences(
    solver: SteadySolver, box: Array, quantity: Quantity, entries: Indices, rtol: float, confined: bool
) -> Iterator[tuple[GridSequence, Indices]]:
    """Yield grid sequences, each with the entries whose integrands it holds. The box grows until all are served.

    Entries that would need a much larger box get their own, and those that no box holds are never yielded.
    Unless the equilibrium is known to be `confined`, one that runs away is looked out for.
    """
    d, waited, escapes = len(box), 0, 0
    grid = Grid(box, [solver.trial_cells[d]] * d, solver.regularity.domain.periods)
    if quantity.reach is not None:  # leave out at once what is beyond any grid
        entries = entries[~(lengths(quantity.reach[entries]) >= FARTHEST[d] * lengths(box)).any(axis=1)]
    for _ in range(ROUNDS if len(entries) else 0):
        grid = solver.first_grid(grid)
        solver = solver.targeted(grid)
        grid = solver.trial_grid(grid)
        stepping = stepping_for(rtol, quantity.exponents(entries), d, solver.smooth_start)
        try:
            trial = solver.run(grid, stepping._replace(tolerance=0.02, order=3, opening=0.25))
        except TooCostly:
            return
        # An equilibrium that stays pressed to the wall as the box grows is only the wall's doing.
        hurried = not confined and pressed(trial)
        if (escapes := escapes + hurried) > RUNAWAY:
            raise NoEquilibriumError("there is no equilibrium to end in: the mass runs to the wall of every box")
        need = needs(trial, quantity, entries, TAIL_SHARE * rtol)
        most = min(affordable_cells(d, 3 * len(trial.step_ends) * stepping.evaluations), quantity.most_cells)
        finest = 1.5 * grid.size > most / 2
        # A coarse trial blurs a narrow density, and misplaces an integrand that lies far out on a slope.
        served = ~need.spills.any(axis=(1, 2)) & ((_coarseness(grid, need) < 2.5) | finest)
        some, every = bool(served.any()), bool(served.all())
        waited += some
        if every or (some and waited > 2):
            yield _sequence(solver, trial, need.of(served), quantity, most, rtol, stepping), entries[served]
            if every:
                return
            entries, need, waited = entries[~served], need.of(~served), 0
        if finest and _coarseness(grid, need).min() > 4 and not hurried:
            if not some:
                return
            waited = 3
        grid = _next_grid(solver, trial, need, most / 2, finest, hurried)


def _coarseness(grid: Grid, need: Needs) -> Array:
    return np.asarray((grid.spacing / need.spacing).max(axis=1))


def _next_grid(solver: SteadySolver, trial: Run, need: Needs, most: float, finest: bool, hurried: bool) -> Grid:
    """Zoom in on what matters, with a margin, and grow where an integrand that is resolved meets the wall."""
    grid, coarseness = trial.grid, _coarseness(trial.grid, need)
    old, spacing = grid.box * SIDES, np.array(grid.spacing)
    inner = need.reach.max(axis=0)
    inner += (2 * spacing + 0.15 * inner.sum(axis=1))[:, None]
    reach = np.minimum(inner, old) if coarseness.max() > 2.5 else old
    reach = reach + 0.4 * reach.sum(axis=1)[:, None] * need.spills[(coarseness < 4) | finest | hurried].any(axis=0)
    box = _centred(reach * SIDES, grid.box, solver)
    if hurried:  # grow fast, and leave the resolution for later
        box = _centred((old + 2 * np.maximum(box * SIDES - old, 0)) * SIDES, grid.box, solver)
        return Grid(box, grid.shape, grid.periods)
    cells = lengths(box) / np.clip(need.spacing.min(axis=0), spacing / 8, lengths(box) / solver.trial_cells[len(box)])
    cells *= min(1.0, most / cells.prod()) ** (1 / len(cells))
    return Grid(box, [2 * max(math.ceil(n / 2), 4) for n in cells.tolist()], grid.periods)


def _centred(box: Array, old: Array, solver: SteadySolver) -> Array:
    """Give a box the domain's own ends, and the old centre on each free axis that a symmetry of the flow reverses."""
    box = solver.regularity.domain.clip(box)
    for axis in {k for mirror in (solver.mirrors if isinstance(solver, FlowSolver) else ()) for k in mirror}:
        if axis in solver.regularity.domain.free:
            centre = old[axis].mean()
            box[axis] = centre + abs(box[axis] - centre).max() * SIDES
    return box


def _sequence(
    solver: SteadySolver, trial: Run, need: Needs, quantity: Quantity, most: float, rtol: float, stepping: Stepping
) -> GridSequence:
    """Return the grid sequence for some needs: a corrected one if the flow allows it, with the plain one behind it."""
    # A reach that ended exactly on the wall would count as spilling ever after.
    reach = need.reach.max(axis=0) + [[0.05 * h] for h in trial.grid.spacing]
    box = _centred(reach * SIDES, trial.grid.box, solver)
    d, sides = len(box), lengths(box)
    top = 3 + (rtol < 3e-5) + (rtol < 1e-7) + (d == 1 and len(trial.step_ends) > 0)
    fine = np.minimum(solver.spacing, quantity.spacing)
    units = (sides / np.minimum(need.spacing.min(axis=0), 2 * fine) / multiple(0)).tolist()
    shrink = min(1.0, most / (math.prod(units) * multiple(top + 1) ** d)) ** (1 / d)
    # Even counts put the kink of a nearest image on a cell centre.
    evens = [2 if period else 1 for period in trial.grid.periods]
    counts = tuple(
        even * math.ceil(max(shrink * unit - 0.2, 3) / even) for unit, even in zip(units, evens, strict=True)
    )
    plain = GridSequence(solver, box, counts, top, stepping)
    plain = replace(plain, solver=solver.prepared(plain.grid(0)))
    # Plain grids that the work limit has coarsened may never show their order. Corrected ones are then the only hope,
    # and they may resolve a start that the plain ones have to blur.
    starved = shrink < 1 and d > 1
    if quantity.heavy or not (replace(solver, blurred=False) if starved else plain.solver).correctable:
        return plain
    # The corrected scheme gains about a digit for each quarter more cells. The factors were tuned on random flows.
    density, steps = DENSITY[d] * (1e-6 / rtol) ** 0.09, len(trial.step_ends)
    cells = (sides * np.maximum(density / need.width.min(axis=0), 0.72 / fine)).tolist()
    share = 0.2 if solver.regularity.jumps_in_time else 2.5
    stepping = stepping._replace(
        # Errors add up over the steps of a long flow.
        tolerance=max(min(share * rtol, 2e-3) * min(1.0, 7 / steps) ** 1.5, 3e-13),
        deferred=True,
        patience=round((10 + 2 * steps) * max(1e-2 / rtol, 1.0) ** (1 / 9)),
    )
    if starved and solver.start is not None:
        cells = np.maximum(cells, sides / (1.8 * solver.start.seen.spacing)).tolist()  # or it would need a blur
    counts = tuple(math.ceil(max(n, 13 * density)) for n in cells)
    corrected = GridSequence(plain.solver, box, counts, 2, stepping, plain)
    if starved:
        stepping = stepping._replace(budget=LAST_RESORT * stepping.budget)
        corrected = GridSequence(solver.prepared(corrected.grid(0)), box, counts, 2, stepping, plain, LAST_RESORT)
    return corrected if corrected.solver.correctable and corrected.affords(2, 2 * steps) else plain
