"""Choosing a box and a spacing from cheap trial runs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.flux import typical_differences
from fpsolve.model.grid import Grid
from fpsolve.pde.march import Stepping, TooCostly, links_of
from fpsolve.pde.quantity import Quantity
from fpsolve.pde.run import Run
from fpsolve.pde.solvers import Flowing, Resting
from fpsolve.pde.tower import BUDGET, Tower, affordable_cells, multiple

TRIAL_CELLS = {1: 48, 2: 28, 3: 18}
TAIL_SHARE = 0.001  # of rtol: the share of an integrand that may lie outside the box, on each side
DRIFT, BEND = 1.4, 0.65  # typical jumps of log m, and roots of its second differences, on the coarsest grid
ROUNDS, RUNAWAY = 20, 6
FARTHEST = {1: 12.0, 2: 4.0, 3: 2.5}  # times the first box; cells grow like its square on each axis


def stepping_for(rtol: float, exponents: Array, dimension: int, tame: bool = False) -> Stepping:
    """Return steps whose error, as a rule, comes out well within rtol."""
    order = 4 if rtol > 3e-4 else 5 if rtol > 2e-5 else 6
    weights = tuple({1.0, float(exponents.min()), float(exponents.max())})
    return Stepping(
        max(rtol / (2.5 if tame and order == 6 else 5), 3e-13), order, weights, budget=4 * BUDGET[dimension]
    )


def towers(
    solver: Resting, box: Array, quantity: Quantity, entries: Indices, rtol: float
) -> Iterator[tuple[Tower, Indices]]:
    """Yield towers, each with the entries whose integrands it holds. The box grows until all are served.

    Entries that would need a much larger box get their own, and those that no box holds are never yielded.
    """
    domain, share = solver.terrain.domain, TAIL_SHARE * rtol
    d = domain.dimension
    shape, waited, escapes = np.full(d, TRIAL_CELLS[d]), 0, 0
    if quantity.reach is not None:  # leave out at once what is beyond any grid
        lengths = np.nan_to_num(np.diff(quantity.reach[entries])[..., 0] / np.diff(box)[:, 0])
        entries = entries[lengths.max(axis=1) < FARTHEST[d]]
    for _ in range(ROUNDS if len(entries) else 0):
        grid = Grid(box, shape.tolist(), domain.periods)
        try:
            solver = solver.anchored(grid)
            stepping = stepping_for(rtol, quantity.exponents(entries), d, solver.tame)
            trial = solver.run(grid, stepping._replace(tolerance=0.02, order=3))
        except TooCostly:
            return
        # An equilibrium that stays pressed to the wall as the box grows is only the wall's doing.
        pressed = trial.rest.balanced and _at_wall(trial)
        if (escapes := escapes + pressed) > RUNAWAY:
            raise NoEquilibriumError("there is no equilibrium to end in: the mass runs to the wall of every box")
        bounds = supports(trial, quantity, entries, share)
        spills = spilling(trial, quantity, entries, share, bounds)
        held, wanted = ~spills.any(axis=(1, 2)), _spacings(trial, quantity, entries)
        most = min(affordable_cells(d, 3 * len(trial.step_ends) * stepping.evaluations), quantity.most_cells)
        finest = 1.5 * grid.size > most / 2
        # A coarse trial blurs a narrow density, and misplaces an integrand that lies far out on a slope.
        coarseness = (grid.spacing / wanted).max(axis=1)
        served = held & ((coarseness < 2.5) | finest)
        waited += bool(served.any())
        if served.all() or (served.any() and waited > 2):
            # A reach that ended exactly on the wall would count as spilling ever after.
            inner = _hull(bounds[served]) + 0.05 * np.outer(grid.spacing, (-1, 1))
            inner = _centred(domain.clip(inner), box, solver)
            spacing = np.minimum(wanted[served].min(axis=0), 2 * np.minimum(solver.spacing, quantity.spacing))
            yield _tower(solver, inner, spacing, most, rtol, stepping), entries[served]
            if served.all():
                return
            entries, waited = entries[~served], 0
            bounds, spills, wanted, coarseness = (part[~served] for part in (bounds, spills, wanted, coarseness))
        if finest and coarseness.min() > 4 and not pressed:
            waited = 3
            if not served.any():
                return
        # Zoom in on what matters, with a margin, and grow where an integrand that is resolved meets the wall.
        inner = _hull(bounds)
        inner += (2 * np.array(grid.spacing)[:, None] + 0.15 * np.diff(inner)) * (-1, 1)
        fitted = np.clip(inner, box[:, :1], box[:, 1:]) if coarseness.max() > 2.5 else box
        fitted = fitted + 0.4 * np.diff(fitted) * (-1, 1) * spills[(coarseness < 4) | finest | pressed].any(axis=0)
        box = _centred(domain.clip(fitted), box, solver)
        if pressed:  # grow fast, and leave the resolution for later
            box = _centred(grid.box + 2 * (np.maximum((box - grid.box) * (-1, 1), 0) * (-1, 1)), grid.box, solver)
            continue
        spacing = np.clip(wanted.min(axis=0), np.array(grid.spacing) / 8, np.diff(box)[:, 0] / TRIAL_CELLS[d])
        shape = _within(np.diff(box)[:, 0] / spacing, most / 2)


def supports(run: Run, quantity: Quantity, entries: Indices, share: float) -> Array:
    """Return for each entry a box outside which its integrand, and the mass, have at most that share."""
    axes = quantity.axes(run)
    bounds = _quantiles(quantity.integrands(run, entries), axes, run.grid, share)
    densities = [run.envelope, run.rest.log_mass] if run.rest.balanced else [run.envelope]
    mass = _quantiles(np.exp(densities), run.grid.axes, run.grid, share)
    others = [_hull(mass)] if quantity.reach is None else [_hull(mass), quantity.reach[entries]]
    for other in others:
        bounds[..., 0] = np.fmin(bounds[..., 0], other[..., 0])
        bounds[..., 1] = np.fmax(bounds[..., 1], other[..., 1])
    return bounds


def spilling(run: Run, quantity: Quantity, entries: Indices, share: float, bounds: Array | None = None) -> Mask:
    """Return, for each entry, axis and side, whether its support reaches a wall that cuts a free axis."""
    grid, free = run.grid, run.rest.landscape.terrain.domain.is_free
    if not free.any():
        return np.zeros((len(entries), grid.dimension, 2), dtype=bool)
    if quantity.heavy:  # no box holds such tails, and the error says what is lost
        bounds = supports(run, quantity, entries, max(share, 1e-3))
    elif bounds is None:
        bounds = supports(run, quantity, entries, share)
    return np.asarray(free & ((bounds - grid.box) * (-1, 1) > -0.01 * np.array(grid.spacing)[:, None]))


def _at_wall(run: Run) -> bool:
    """Return whether the reference density peaks near a wall that cuts a free axis."""
    peak, shape = np.unravel_index(run.rest.mass.argmax(), run.grid.shape), run.grid.shape
    return any(abs((peak[k] + 0.5) / shape[k] - 0.5) > 0.47 for k in run.rest.landscape.terrain.domain.free)


def _quantiles(weights: Array, axes: Sequence[Array], grid: Grid, share: float) -> Array:
    """Return, for each row of weights, the cell faces on each axis beyond which at most that share lies."""
    table, bounds = weights.reshape(-1, *map(len, axes)), np.empty((len(weights), len(axes), 2))
    for k, x in enumerate(axes):
        others = tuple(j + 1 for j in range(len(axes)) if j != k)
        marginal = table.sum(axis=others) if others else table
        limit = share * marginal.sum(axis=1, keepdims=True)
        for side, way in enumerate((1, -1)):
            first = x[::way][(marginal[:, ::way].cumsum(axis=1) > limit).argmax(axis=1)]
            bounds[:, k, side] = first - way * grid.spacing[k] / 2
    return bounds


def _hull(boxes: Array) -> Array:
    return np.column_stack([np.fmin.reduce(boxes[..., 0]), np.fmax.reduce(boxes[..., 1])])


def _spacings(run: Run, quantity: Quantity, entries: Indices) -> Array:
    """Return for each entry and axis the spacing at which the scheme begins to show its order."""
    rest, links = run.rest, links_of(run.rest)
    on_cells = quantity.axes(run)[0].size == run.grid.shape[0]
    weights = quantity.integrands(run, entries) if on_cells else np.tile(rest.mass, (len(entries), 1))
    phi = run.phi if on_cells else 0 * run.phi
    slopes, bends = typical_differences(links, phi, quantity.rows[entries], quantity.exponents(entries), weights)
    # On its way the mass may meet stronger drifts. A geometric mean discounts brief slides down steep walls.
    path = np.exp(run.envelope)
    transit = np.expm1(np.log1p(abs(links.drift)) @ path / path.sum()) * (len(run.step_ends) > 0)
    coarseness = np.maximum(np.maximum(slopes, transit) / DRIFT, bends / BEND)
    return np.asarray(run.grid.spacing / np.maximum(coarseness, 1e-9))


def _centred(box: Array, old: Array, solver: Resting) -> Array:
    """Widen the box so that it keeps the old centre on each axis that a symmetry of the flow reverses."""
    box = box.copy()
    for axis in {k for mirror in (solver.mirrors if isinstance(solver, Flowing) else ()) for k in mirror}:
        if axis in solver.terrain.domain.free:
            centre = old[axis].mean()
            box[axis] = centre + abs(box[axis] - centre).max() * np.array([-1, 1])
    return box


def _within(cells: Array, most: float) -> Indices:
    """Return even cell counts, scaled down alike if their product is over the limit."""
    cells = cells * min(1.0, most / cells.prod()) ** (1 / len(cells))
    return np.asarray(2 * np.maximum(np.ceil(cells / 2), 4).astype(int))


def _tower(solver: Resting, box: Array, spacing: Array, most: float, rtol: float, stepping: Stepping) -> Tower:
    d, top = len(box), 3 + (rtol < 3e-5) + (rtol < 1e-7)
    units = np.diff(box)[:, 0] / spacing / multiple(0)
    units *= min(1.0, most / (units.prod() * multiple(top + 1) ** d)) ** (1 / d)
    # Even counts put the kink of a nearest image on a cell centre.
    evens = [2 if period else 1 for period in solver.terrain.domain.periods]
    counts = tuple(even * math.ceil(max(unit - 0.2, 2) / even) for unit, even in zip(units, evens, strict=True))
    coarsest = Tower(solver, box, counts, top, stepping).grid(0)
    return Tower(solver.prepared(coarsest), box, counts, top, stepping)
