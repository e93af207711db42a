"""Choosing a box and a spacing from cheap trial runs."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fpsolve.accuracy.grid_sequence import BUDGET, GridSequence, affordable_cells
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.trial import BEND, STRAIGHT, Needs, needs, pressed
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.errors import NoEquilibriumError
from fpsolve.schemes.march import TIGHTEST, Stepping, TooCostly
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import SIDES, Grid, lengths
from fpsolve.steady.clusters import bends

RUNS_AWAY = "no equilibrium was found: the mass runs to the wall of every box; if one lies far off, give a guess"
TAIL_SHARE = 0.001  # of rtol: the share of an integrand that may lie outside the box, on each side
ROUNDS, RUNAWAY = 20, 6  # trials in all, and those that an equilibrium may stay pressed to a wall
FARTHEST = {1: 12.0, 2: 4.0, 3: 2.5}  # times the first box; cells grow like its square on each axis
REMOTE = 2.0  # times that: where the search for the integrand of a norm ends, as it must near the time of entry
LAST_RESORT = 4.0  # the work limit of a high order where plain grids are too coarse, over the usual one
ORDERS = ((3e-3, 4), (2e-5, 5), (0.0, 6))  # of the steps, for a tolerance above each bound
# The tolerance of a step over rtol, and the first step over the first time. A first step that is far longer than a
# layer in the start does not see its own error.
SMOOTH_SHARES, ROUGH_SHARES = (1 / 2, 1 / 4), (1 / 3, 1e-3)
RUN_BUDGET = 4  # times what the choice of a grid allows for, since a trial only estimates the steps
TRIAL_TOLERANCE, TRIAL_ORDER, TRIAL_OPENING = 0.02, 3, 0.25
MORE_STEPS = 3  # of a run, over those of its trial
NEXT_TRIAL = 1.5  # times the cells: the least that is worth another trial
RESOLVED, BLURRED = 2.5, 4.0  # a trial's spacing over that needed: up to which it is trusted, and from which on useless
WAITING = 2  # rounds for which entries that are served wait for the others, to share their grids
MARGIN, GROWTH, MOST_ZOOM = 0.15, 0.4, 8  # of the next trial: box beyond the reach; box added at a spill; finer cells
CAREFUL_GROWTH = 0.08  # at first, for differences of log m, whose steps shorten with the speed at the edge
OFF_THE_WALL = 0.05  # cells: a reach that ended exactly on the wall would count as spilling ever after
FIRST_LEVEL, STRICTER = 3, (3e-5, 1e-7)  # the level at which refinement begins, and tolerances that each need one more
FEWEST_UNITS, ROUNDING = 3, 0.2  # of the coarsest grid; so much of a unit is not worth another
UNBLURRED = 1.8  # the spacing up to which a start needs no blur, over that which shows it
TRIAL_WIDTHS = 1.5  # the spacing of a corrected trial, over the width of the equilibrium
FRONT_STEPS, MOST_TRIED = 100, 2000  # the steps that such a trial takes as a rule, and at most


def stepping_for(rtol: float, exponents: Array, dimension: int, smooth_start: bool = False) -> Stepping:
    """Return steps whose error, as a rule, comes out well within rtol."""
    order, listed = next(order for bound, order in ORDERS if rtol > bound), exponents.tolist()
    share, opening = SMOOTH_SHARES if smooth_start else ROUGH_SHARES
    weights = tuple({1.0, min(listed), max(listed)})
    return Stepping(max(share * rtol, TIGHTEST), order, weights, budget=RUN_BUDGET * BUDGET[dimension], opening=opening)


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
    for done in range(ROUNDS if len(entries) else 0):
        grid = _no_coarser(solver.first_grid(grid), solver.widest)
        solver = solver.targeted(grid)
        grid = solver.trial_grid(grid)
        stepping = stepping_for(rtol, quantity.exponents(entries), d, solver.smooth_start)
        crude = stepping._replace(tolerance=TRIAL_TOLERANCE, order=TRIAL_ORDER, opening=TRIAL_OPENING)
        try:
            trial = _corrected_trial(solver, grid, crude, done == 0) or solver.run(grid, crude)
        except TooCostly:
            return
        # An equilibrium that stays pressed to the wall as the box grows is only the wall's doing.
        hurried = not confined and pressed(trial)
        if (escapes := escapes + hurried) > RUNAWAY:
            raise NoEquilibriumError(RUNS_AWAY)
        need = needs(trial, quantity, entries, TAIL_SHARE * rtol)
        if solver.scheme.space:  # differences of log m do not mind how steep that is
            need = need._replace(spacing=BEND * need.width)
        most = min(affordable_cells(d, MORE_STEPS * len(trial.step_ends) * stepping.evaluations), quantity.most_cells)
        finest = NEXT_TRIAL * grid.size > most / 2
        # A coarse trial blurs a narrow density, and misplaces an integrand that lies far out on a slope.
        plain_need, need = need, need._replace(spacing=need.width) if solver.needs_high_order else need
        served = ~need.spills.any(axis=(1, 2)) & ((_coarseness(grid, need) < RESOLVED) | finest)
        some, every = bool(served.any()), bool(served.all())
        waited += some
        if every or (some and waited > WAITING):
            yield _sequence(solver, trial, plain_need.of(served), quantity, most, rtol, stepping), entries[served]
            if every:
                return
            entries, need, waited = entries[~served], need.of(~served), 0
        is_norm = not quantity.heavy and (quantity.exponents(entries) != 1).all()
        remote = is_norm and (lengths(grid.box) > REMOTE * FARTHEST[d] * lengths(box)).any()
        if (remote or (finest and _coarseness(grid, need).min() > BLURRED)) and not hurried:
            if not some:
                return
            waited = WAITING + 1
        growth = min(CAREFUL_GROWTH * 2**done, GROWTH) if solver.scheme.space and not hurried else GROWTH
        grid = _next_grid(solver, trial, need, most / 2, finest, hurried, growth)


def _no_coarser(grid: Grid, widest: Array | float) -> Grid:
    if np.isinf(widest).all() or (grid.spacing <= widest * np.ones(1)).all():
        return grid
    cells = np.maximum(grid.shape, 2 * np.ceil(lengths(grid.box) / widest / 2))
    return Grid(grid.box, cells.astype(int).tolist(), grid.periods)


def _corrected_trial(solver: SteadySolver, grid: Grid, crude: Stepping, first: bool) -> Run | None:
    """Return a trial by the corrected scheme, on cells that show the equilibrium, if one is needed and succeeds.

    Later trials have the margins of the first.
    """
    if not solver.needs_high_order:
        return None
    assert solver.target is not None and solver.high_order is not None
    box = solver.with_margins(grid.box) if first else grid.box
    widths = solver.target.grid.spacing / (bends(solver.target) + STRAIGHT)
    spacing = np.minimum(grid.spacing, TRIAL_WIDTHS * np.minimum(widths, solver.early_widths))
    spacing = np.minimum(spacing, _showing_start(solver))
    cells = [2 * math.ceil(n / 2) for n in (lengths(box) / spacing).tolist()]
    if math.prod(cells) > affordable_cells(len(box), FRONT_STEPS * crude.evaluations):
        return None
    try:
        return solver.run(Grid(box, cells, grid.periods), crude._replace(space=solver.high_order, patience=MOST_TRIED))
    except TooCostly:
        return None


def _showing_start(solver: SteadySolver) -> Array | float:
    """Return the spacing up to which the corrected scheme can take the start as it is."""
    return (
        np.inf
        if solver.start is None or (solver.blurred and solver.can_open)
        else UNBLURRED * solver.start.seen.spacing
    )


def _coarseness(grid: Grid, need: Needs) -> Array:
    return np.asarray((grid.spacing / need.spacing).max(axis=1))


def _next_grid(
    solver: SteadySolver, trial: Run, need: Needs, most: float, finest: bool, hurried: bool, growth: float
) -> Grid:
    """Zoom in on what matters, with a margin, and grow where an integrand that is resolved meets the wall."""
    grid, coarseness = trial.grid, _coarseness(trial.grid, need)
    old, spacing = grid.box * SIDES, np.array(grid.spacing)
    inner = need.reach.max(axis=0)
    inner += (2 * spacing + MARGIN * inner.sum(axis=1))[:, None]
    reach = np.minimum(inner, old) if coarseness.max() > RESOLVED else old
    spills = need.spills[(coarseness < BLURRED) | finest | hurried].any(axis=0)
    reach = reach + growth * reach.sum(axis=1)[:, None] * spills
    box = centred(reach * SIDES, grid.box, solver)
    if hurried:  # grow fast, and leave the resolution for later
        box = centred((old + 2 * np.maximum(box * SIDES - old, 0)) * SIDES, grid.box, solver)
        return Grid(box, grid.shape, grid.periods)
    coarsest = lengths(box) / solver.trial_cells[len(box)]
    cells = lengths(box) / np.clip(need.spacing.min(axis=0), spacing / MOST_ZOOM, coarsest)
    cells *= min(1.0, most / cells.prod()) ** (1 / len(cells))
    return Grid(box, [2 * max(math.ceil(n / 2), 4) for n in cells.tolist()], grid.periods)


def centred(box: Array, old: Array, solver: SteadySolver) -> Array:
    """Give a box the domain's own ends, and the old centre on each free axis that a symmetry of the flow reverses."""
    box = solver.regularity.domain.clip(box)
    for axis in {k for mirror in (solver.mirrors if isinstance(solver, FlowSolver) else ()) for k in mirror}:
        if axis in solver.regularity.domain.lines:
            centre = old[axis].mean()
            box[axis] = centre + abs(box[axis] - centre).max() * SIDES
    return box


def _sequence(
    solver: SteadySolver, trial: Run, need: Needs, quantity: Quantity, most: float, rtol: float, stepping: Stepping
) -> GridSequence:
    """Return the grids for some needs: of a high order if the solver has one, with the plain ones to fall back on."""
    reach = need.reach.max(axis=0) + [[OFF_THE_WALL * h] for h in trial.grid.spacing]
    box, steps = centred(reach * SIDES, trial.grid.box, solver), len(trial.step_ends)
    d, sides = len(box), lengths(box)
    first_level = FIRST_LEVEL + sum(rtol < bound for bound in STRICTER) + (d == 1 and steps > 0)
    fine = np.minimum(solver.spacing, quantity.spacing)
    units = (sides / np.minimum(need.spacing.min(axis=0), 2 * fine) / stepping.space.cells(0)).tolist()
    shrink = min(1.0, most / (math.prod(units) * stepping.space.cells(first_level + 1) ** d)) ** (1 / d)
    evens = [2 if period else 1 for period in trial.grid.periods]  # put the kink of a nearest image on a cell centre
    units = [max(shrink * unit - ROUNDING, FEWEST_UNITS) for unit in units]
    counts = tuple(even * math.ceil(unit / even) for unit, even in zip(units, evens, strict=True))
    plain = GridSequence(solver, box, counts, first_level, stepping)
    plain = replace(plain, solver=solver.prepared(plain.grid(0)))

    # Plain grids that the work limit has coarsened may never show their order. A high order is then the only hope,
    # and it may resolve a start that the plain grids have to blur.
    starved = shrink < 1 and d > 1
    space = plain.solver.high_order or (replace(solver, blurred=False).high_order if starved else None)
    if quantity.heavy or space is None:
        return plain
    box = solver.with_margins(box)
    sides = lengths(box)
    cells = space.first_cells(sides, np.minimum(need.width.min(axis=0), plain.solver.early_widths), fine, rtol)
    if starved or solver.needs_high_order:
        cells = np.maximum(cells, sides / _showing_start(plain.solver))
    effort = LAST_RESORT if starved or solver.needs_high_order else 1.0
    stepping = stepping._replace(
        space=space,
        order=max(stepping.order, space.least_order),
        tolerance=max(space.step_tolerance(rtol, steps, plain.jumps_in_time), TIGHTEST),
        patience=space.most_steps(rtol, steps),
        budget=effort * stepping.budget,
    )
    counts = tuple(map(math.ceil, cells.tolist()))
    first = GridSequence(plain.solver, box, counts, space.lower_levels, stepping, plain, effort)
    if starved or solver.needs_high_order:
        first = replace(first, solver=solver.prepared(first.grid(0)))
    return first if first.solver.high_order and first.affords(first.first_level, 2 * steps) else plain
