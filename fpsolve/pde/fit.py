"""Choosing a box and a spacing from cheap trial runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.kernels.flux import jumps
from fpsolve.model.grid import Grid
from fpsolve.pde.march import Stepping, TooCostly, links_of
from fpsolve.pde.quantity import Quantity
from fpsolve.pde.run import Run
from fpsolve.pde.solvers import Flowing, Resting
from fpsolve.pde.tower import BUDGET, Tower, affordable_cells, multiple

TRIAL_CELLS = {1: 48, 2: 28, 3: 18}
TAIL_SHARE = 0.003  # of rtol: the share of an integrand that may lie outside the box, on each side
DRIFT, BEND = 1.3, 0.8  # typical jumps of log m, and roots of its second differences, on the coarsest grid
ROUNDS = 24


def stepping_for(rtol: float, exponents: Array, dimension: int) -> Stepping:
    """Return steps whose error, as a rule, comes out well within rtol."""
    order = 4 if rtol > 3e-5 else 5 if rtol > 3e-6 else 6
    weights = tuple({float(exponents.min()), float(exponents.max())})
    return Stepping(max(rtol, 1e-12), order, weights, budget=4 * BUDGET[dimension])


def towers(
    solver: Resting, box: Array, quantity: Quantity, entries: Indices, rtol: float
) -> Iterator[tuple[Tower, Indices]]:
    """Yield towers, each with the entries whose integrands it holds. The box grows until all are served.

    Entries that would need a much larger box get their own, and those that no box holds are never yielded.
    """
    domain, share = solver.terrain.domain, TAIL_SHARE * rtol
    d, free = domain.dimension, np.isin(np.arange(domain.dimension), domain.free)
    shape, waited = np.full(d, TRIAL_CELLS[d]), 0
    for _ in range(ROUNDS):
        stepping = stepping_for(rtol, quantity.exponents(entries), d)
        grid = Grid(box, shape, domain.periods)
        try:
            solver = solver.anchored(grid)
            trial = solver.run(grid, stepping._replace(tolerance=0.02, order=3))
        except TooCostly:
            return
        bounds = supports(trial, quantity, entries, share)
        spills = spilling(trial, quantity, entries, bounds, share) & free[:, None]
        held = ~spills.any(axis=(1, 2))
        # The last trial may be a poor guide to what it does not hold, so those entries choose the spacing last.
        wanted = _spacing(trial, quantity, entries[held] if held.any() else entries)
        evaluations = 3 * len(trial.step_ends) * stepping.evaluations
        most = affordable_cells(d, evaluations)
        inner = np.where(free[:, None], _hull(bounds[held] if held.any() else bounds), box)
        sharp = (np.array(grid.spacing) < 3 * wanted).all() or 1.5 * grid.size > most / 2
        if not sharp:
            # Zoom in on what matters, with a margin, since a coarse trial blurs it.
            margin = 2 * np.outer(grid.spacing, (-1, 1)) + 0.1 * np.diff(inner) * (-1, 1)
            box = _centred(
                np.clip(inner + margin, box[:, :1], box[:, 1:]) if held.all() else box, box, solver
            )
            spacing = np.maximum(1.5 * wanted, np.array(grid.spacing) / 8)
            shape = _within(np.maximum(np.diff(box)[:, 0] / spacing, TRIAL_CELLS[d]), most / 2)
            continue
        waited += bool(held.any())
        if held.all() or (held.any() and waited > 2):
            wanted = np.minimum(wanted, 2 * np.minimum(solver.spacing, quantity.spacing))
            yield _tower(solver, _centred(inner, box, solver), wanted, most, rtol, stepping), entries[held]
            entries, waited = entries[~held], 0
            if not len(entries):
                return
        if (
            np.array(grid.spacing) > 6 * _spacing(trial, quantity, entries)
        ).any() and 1.5 * grid.size > most / 2:
            waited = 3
            if not held.any():
                return
        grown = box + 0.4 * np.diff(box) * (-1, 1) * spills.any(axis=0)
        shape = _within(np.maximum(np.diff(grown)[:, 0] / np.maximum(grid.spacing, wanted), shape), most / 2)
        box = _centred(grown, box, solver)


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


def spilling(run: Run, quantity: Quantity, entries: Indices, bounds: Array, share: float) -> Mask:
    """Return, for each entry, axis and side, whether its support reaches the wall."""
    if quantity.heavy and share < 1e-3:
        bounds = supports(
            run, quantity, entries, 1e-3
        )  # no box holds such tails; the error says what is lost
    return np.asarray((bounds - run.grid.box) * (-1, 1) > -0.01 * np.array(run.grid.spacing)[:, None])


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


def _spacing(run: Run, quantity: Quantity, entries: Indices) -> Array:
    """Return the spacing on each axis at which the scheme begins to show its order where the entries live."""
    rest, rows, grid = run.rest, quantity.rows[entries], run.grid
    links = links_of(rest)
    on_cells = quantity.axes(run)[0].size == grid.shape[0]
    weights = quantity.integrands(run, entries) if on_cells else rest.mass[None]
    weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-300)
    own = np.array([jumps(links.layout, phi) for phi in run.phi]) * (on_cells and len(run.step_ends) > 0)
    own, powers = own[rows], quantity.exponents(entries)[:, None, None]
    drift = np.maximum(abs(links.drift), abs(own - links.drift))
    bend = np.maximum(abs(powers), 1) * _bends(own, grid) + _bends(links.drift, grid)
    typical = [
        np.sqrt(np.einsum("gn,gdn->gd", weights + 0 * powers[:, 0], x).max(axis=0)) for x in (drift**2, bend)
    ]
    # On its way the mass may meet stronger drifts. A geometric mean discounts brief slides down steep walls.
    path = np.exp(run.envelope)
    transit = np.expm1(np.log1p(abs(links.drift)) @ path / path.sum())
    coarseness = np.maximum(np.maximum(typical[0], transit) / DRIFT, typical[1] / BEND)
    return np.asarray(np.array(grid.spacing) / np.maximum(coarseness, 1e-9))


def _bends(slopes: Array, grid: Grid) -> Array:
    """Return |second differences| from the jumps along each axis, which are on the last but one axis."""
    table = slopes.reshape(*slopes.shape[:-1], *grid.shape)
    bends = np.zeros(table.shape)
    for k, n in enumerate(grid.shape):
        head, tail = (..., k, *[slice(None)] * k), [slice(None)] * (grid.dimension - 1 - k)
        inner = (*head, slice(1, n - 1), *tail)
        bends[inner] = abs(table[inner] - table[(*head, slice(0, n - 2), *tail)])
    return bends.reshape(slopes.shape)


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


def _tower(
    solver: Resting, box: Array, spacing: Array, most: float, rtol: float, stepping: Stepping
) -> Tower:
    d, top = len(box), 3 + (rtol < 3e-5) + (rtol < 1e-7)
    units = np.diff(box)[:, 0] / spacing / multiple(0)
    units *= min(1.0, most / (units.prod() * multiple(top + 1) ** d)) ** (1 / d)
    # Even counts put the kink of a nearest image on a cell centre.
    evens = [2 if period else 1 for period in solver.terrain.domain.periods]
    counts = tuple(
        even * math.ceil(max(unit - 0.2, 2) / even) for unit, even in zip(units, evens, strict=True)
    )
    tower = Tower(solver, box, counts, top, stepping)
    return replace(tower, solver=solver.prepared(tower.grid(0)))
