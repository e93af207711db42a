"""Runs on a sequence of grids over one box, and the twins that measure the errors of time steps and box."""

import math
from dataclasses import dataclass, field

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.grid import Grid
from fpsolve.pde.march import Stepping, cut
from fpsolve.pde.run import Run
from fpsolve.pde.solvers import Resting

WIDENING = 0.1  # of the box, on each free side
NUDGE = 3e-15  # the size of round-off in a start
# Evaluations of φ′ in a cell that one run may take, by dimension. One costs some tens of nanoseconds.
BUDGET = {1: 3e7, 2: 4e7, 3: 6e7}
MAX_CELLS = {1: 60_000, 2: 600_000, 3: 1_200_000}


def multiple(rung: int) -> int:
    """Return the cells of a rung, in units: 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, …"""
    return round(4 * 2 ** (rung / 3))


@dataclass(frozen=True, eq=False)
class Tower:
    """Rung k has `units` × multiple(k) cells on each axis.

    Rung `top` chooses the time steps and the others follow it, so that their time errors are alike and
    leave the extrapolation in space undisturbed.
    """

    solver: Resting
    box: Array
    units: tuple[int, ...]
    top: int
    stepping: Stepping
    _runs: dict[tuple[str, int], Run] = field(default_factory=dict, init=False)

    def grid(self, rung: int) -> Grid:
        return Grid(self.box, [unit * multiple(rung) for unit in self.units], self.solver.terrain.domain.periods)

    def run(self, rung: int) -> Run:
        if ("", rung) not in self._runs:
            schedule = None if rung == self.top else self.run(self.top).step_ends
            self._runs["", rung] = self.solver.run(self.grid(rung), self.stepping._replace(schedule=schedule))
        return self._runs["", rung]

    def halved(self, rung: int) -> Run:
        """Return the run of a rung with each time step cut in two, and its start nudged."""
        if ("halved", rung) not in self._runs:
            halves, tolerance = cut(self.run(rung).step_ends, 2), self.stepping.tolerance / 2
            stepping = self.stepping._replace(schedule=halves, tolerance=tolerance, budget=np.inf)
            self._runs["halved", rung] = self.solver.run(self.grid(rung), stepping, NUDGE)
        return self._runs["halved", rung]

    def widened(self, rung: int) -> Run:
        """Return the run of a rung with more of the same cells on each free side."""
        if ("widened", rung) not in self._runs:
            run, free = self.run(rung), self.solver.terrain.domain.free
            more = np.array([math.ceil(WIDENING * n) * (k in free) for k, n in enumerate(run.grid.shape)])
            box = self.box + np.outer(more * run.grid.spacing, (-1, 1))
            grid = Grid(box, run.grid.shape + 2 * more, run.grid.periods)
            stepping = self.stepping._replace(schedule=run.step_ends, budget=4 * self.stepping.budget)
            self._runs["widened", rung] = self.solver.run(grid, stepping)
        return self._runs["widened", rung]

    def twins(self, kind: str) -> list[int]:
        """Return the rungs whose "halved" or "widened" twin has been run."""
        return [rung for name, rung in self._runs if name == kind]

    def affords(self, rung: int, steps: float) -> bool:
        """Return whether a run of so many steps on a rung is within the budget."""
        cells = math.prod(unit * multiple(rung) for unit in self.units)
        return cells <= affordable_cells(len(self.units), steps * self.stepping.evaluations)


def affordable_cells(dimension: int, evaluations: float) -> float:
    """Return the most cells of a run that evaluates φ′ so many times. Long flows get a larger budget."""
    return min(MAX_CELLS[dimension], BUDGET[dimension] / min(max(evaluations, 1), 2000 + evaluations / 8))
