"""Faults on which all grids agree, so that comparing their values does not show them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import SIDES, Grid, lengths
from fpsolve.steady.clusters import STRAYED, is_same

# Cells in all, by dimension, of the grid that confirms a limit. On a line a blur then moves a fold by about 1e-4.
CONFIRMING_CELLS = {1: 1024, 2: 128**2}
ROOM = 0.2  # of the box, added on each free side, since it was fitted to the state that is in doubt
WORTH_A_LOOK = 1.5  # the least ratio of the spacings
# The lag of a flow changes over two levels by this share if it crawls past a saddle, and by far more past a fold.
# The change of an ordinary one falls to 0.4 from one pair of levels to the next.
LAGGING, SHRINKING = 0.02, 0.6
LASTING = 0.5  # of a change, two levels on: more is left only at an order below 1.5


def confirmed(solver: SteadySolver, run: Run) -> SteadySolver | None:
    """Return a better solver if a much finer grid ends in another equilibrium than a run does.

    The blur of a kink changes the energy, so coarse grids may all lack a branch, or all have one too many.
    """
    grid, d = run.grid, run.grid.dimension
    ratio = (CONFIRMING_CELLS.get(d, 0) / grid.size) ** (1 / d)
    if ratio < WORTH_A_LOOK or not solver.may_change_branch:
        return None
    box = grid.box + ROOM * solver.regularity.domain.is_free * lengths(grid.box)[:, None] * SIDES
    solver = solver.covering(box)

    def finer(times: float) -> Grid:
        cells = 2 * np.ceil(times * lengths(box) / grid.spacing / 2)
        return Grid(box, cells.astype(int).tolist(), grid.periods)

    limit = solver.limit_on(finer(ratio))
    if _leads_to(solver, solver.limit_of(run), limit):
        return None
    better, enough = replace(solver, target=limit), 2.0
    while enough < ratio and not _leads_to(solver, better.limit_on(finer(enough)), limit):
        enough *= 2
    return replace(better, widest=np.array(grid.spacing) / min(enough, ratio))


def _leads_to(solver: SteadySolver, coarse: Reference, fine: Reference) -> bool:
    """Return whether the equilibria of two grids are one. In a family each grid has a member of its own."""
    carried = solver.scheme.carried(coarse, fine.energy, False)
    apart = float(abs(carried.mass - fine.mass).sum() / 2)
    return is_same(carried, fine) or (apart < STRAYED and fine.gains.neutral)


def lagging(runs: Sequence[Run], times: Array) -> Mask:
    """Return for each time whether three runs, two levels apart, disagree more and more on when the mass has moved.

    Near a fold or a saddle each finer grid lingers longer, and the flow itself may never leave. Yet at a late time
    all have arrived. The lag ∫ t ‖∂ₜm‖₁ dt shows it.
    """
    coarse, middle, fine = (np.interp(times, run.step_ends, run.lags) for run in runs)
    return np.asarray(abs(fine - middle) > np.maximum(LAGGING * fine, SHRINKING * abs(middle - coarse)))


def hidden_layers(values: Array, cells: Sequence[float], run: Run, times: Array) -> Array:
    """Return factors for the errors of values on four grids of so many cells. Their next axis belongs to the times.

    A layer of width ℓ < Δx, at a wall or a kink, adds a part in 1/Δx that grows until Δx ≈ ℓ. So changes that last are
    multiplied by Δx/ℓ, where ℓ = √(D Δt) is as far as the mass has diffused in the last step.
    """
    ends = np.append(0.0, run.step_ends)
    steps = np.diff(ends)[(ends.searchsorted(times) - 1).clip(0, len(ends) - 2)]
    ratios = max(run.grid.spacing) / np.sqrt(run.reference.energy.diffusion * steps)
    if ratios.max() <= 1:
        return np.ones(1)
    first, second, third = (np.diff(values, axis=0).T / np.diff(np.log(cells))).T
    lasting = (second / first > 0) & (third / first > LASTING)
    return np.asarray(np.where(lasting.T, np.maximum(ratios, 1.0), 1.0).T)
