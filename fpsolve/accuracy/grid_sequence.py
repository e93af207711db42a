"""Runs on a sequence of grids over one box, and the control runs that measure the errors of time steps and box."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.run import Run
from fpsolve.schemes.march import Stepping, cut
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import Grid
from fpsolve.steady.near_critical import Lean

GROWTH = 1.2  # from one corrected grid to the next
LAST_CORRECTED = 7  # the level by which corrected grids have converged, if they do
WIDENING = (0.1, 0.07)  # of the box, on each free side: for plain grids, and for corrected ones, which see it better
HALVES = np.array([0.5, 1.0])
# A step does not notice if φ′ jumps before the first of its substeps ends, or after the last begins. These cuts do.
TOWARDS_THE_ENDS = np.array([*0.125 ** np.arange(4, 0, -1), 0.5, *(1 - 0.125 ** np.arange(1, 5)), 1.0])
NUDGE = 3e-15  # the size of round-off in a start
# Evaluations of φ′ in a cell that one run may take, by dimension. One costs some tens of nanoseconds.
BUDGET = {1: 3e7, 2: 4e7, 3: 6e7}
MAX_CELLS = {1: 60_000, 2: 600_000, 3: 1_200_000}


def multiple(level: int) -> int:
    """Return the cells of a level, in units: 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, …"""
    return round(4 * 2 ** (level / 3))


@dataclass(frozen=True, eq=False)
class GridSequence:
    """Level k has `units` × multiple(k) cells on each axis, or about `units` × 1.2ᵏ if the scheme is corrected.

    Refinement begins at level `top`. One level chooses the time steps and the others follow it, so that their time
    errors are alike and leave the comparison in space undisturbed. A corrected sequence can fall back on a `plain` one.
    """

    solver: SteadySolver
    box: Array
    units: tuple[int, ...]
    top: int
    stepping: Stepping
    plain: "GridSequence | None" = None
    effort: float = 1.0  # its work limit, over the usual one
    _runs: dict[tuple[str, int], Run] = field(default_factory=dict, init=False)

    @property
    def leader(self) -> int:
        """The level that chooses the steps. Finer plain grids can need more of them, and corrected ones need alike."""
        return self.top - 2 if self.stepping.deferred else self.top

    def shape(self, level: int) -> list[int]:
        factor = GROWTH**level if self.stepping.deferred else multiple(level)
        return [round(unit * factor) for unit in self.units]

    def grid(self, level: int) -> Grid:
        return Grid(self.box, self.shape(level), self.solver.regularity.domain.periods)

    def run(self, level: int) -> Run:
        if ("", level) not in self._runs:
            schedule = None if level == self.leader else self.run(self.leader).step_ends
            self._runs["", level] = self.solver.run(
                self.grid(level), self.stepping._replace(schedule=schedule), self._nudge(level)
            )
        return self._runs["", level]

    def halved(self, level: int) -> Run:
        """Return the run of a level with each time step cut in two."""
        if ("halved", level) not in self._runs:
            halves = cut(
                self.run(level).step_ends, TOWARDS_THE_ENDS if self.solver.regularity.jumps_in_time else HALVES
            )
            fading = self.stepping.fading / 2
            stepping = self.stepping._replace(schedule=halves, fading=fading, budget=np.inf)
            self._runs["halved", level] = self.solver.run(
                self.run(level).grid, stepping, self._nudge(level, control=True)
            )
        return self._runs["halved", level]

    def widened(self, level: int) -> Run:
        """Return the run of a level with more of the same cells on each free side."""
        if ("widened", level) not in self._runs:
            grid = self._wider(level, WIDENING[self.stepping.deferred])
            self._runs["widened", level] = self.solver.run(
                grid, self._following(self.run(level).step_ends), self._nudge(level)
            )
        return self._runs["widened", level]

    def leaning(self, level: int, lean: Lean) -> Run:
        """Return the run of a level about its critical equilibrium moved as far as that is in doubt."""
        if (name := f"leaning {lean}", level) not in self._runs:
            stepping = self._following(self.run(level).step_ends)
            self._runs[name, level] = replace(self.solver, lean=lean).run(
                self.grid(level), stepping, self._nudge(level)
            )
        return self._runs[name, level]

    def _wider(self, level: int, share: float) -> Grid:
        """Return the grid of a level with a share more of the same cells on each free side."""
        grid, free = self.grid(level), self.solver.regularity.domain.free
        more = [math.ceil(share * n) * (k in free) for k, n in enumerate(grid.shape)]
        box = self.box + [[-n * h, n * h] for n, h in zip(more, grid.spacing, strict=True)]
        return Grid(box, [n + 2 * m for n, m in zip(grid.shape, more, strict=True)], grid.periods)

    def growing(self, level: int, growths: Array, pieces: int) -> list[Run]:
        """Return runs with the cells of a level, on boxes so many times as large. Each step is cut into pieces."""
        stepping = self._following(cut(self.run(level).step_ends, np.arange(1, pieces + 1) / pieces))
        names = {(f"grown {growth} {pieces}", level): growth for growth in growths.tolist()}
        for name, growth in names.items():
            if name not in self._runs:
                self._runs[name] = self.solver.run(self._wider(level, (growth - 1) / 2), stepping)
        return [self._runs[name] for name in names]

    def _following(self, step_ends: Array) -> Stepping:
        return self.stepping._replace(schedule=step_ends, budget=4 * self.stepping.budget)

    def _nudge(self, level: int, control: bool = False) -> float:
        """Return the change of a start that shows what round-off can grow into.

        It goes to the halved control runs, or to every other corrected grid, whose control run may become the value.
        """
        return NUDGE * (level % 2 if self.stepping.deferred else control)

    def affords(self, level: int, steps: float) -> bool:
        """Return whether a run of so many steps on a level is within the budget."""
        if self.stepping.deferred and level > LAST_CORRECTED:
            return False
        work = steps * self.stepping.evaluations
        return math.prod(self.shape(level)) <= self.effort * affordable_cells(len(self.units), work)


def affordable_cells(dimension: int, evaluations: float) -> float:
    """Return the most cells of a run that evaluates φ′ so many times. Long flows get a larger budget."""
    return min(MAX_CELLS[dimension], BUDGET[dimension] / min(max(evaluations, 1), 2000 + evaluations / 8))
