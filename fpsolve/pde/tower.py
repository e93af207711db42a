"""Runs on a sequence of grids over one box, and the twins that measure the errors of time steps and box."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.grid import Grid
from fpsolve.pde.march import Stepping, cut
from fpsolve.pde.resting import Resting
from fpsolve.pde.run import Run
from fpsolve.pde.soft import Lean

GROWTH = 1.2  # from one corrected grid to the next
LAST_CORRECTED = 7  # the rung by which corrected grids have converged, if they do
WIDENING = (0.1, 0.07)  # of the box, on each free side: for plain grids, and for corrected ones, which see it better
HALVES = np.array([0.5, 1.0])
# A step does not notice if φ′ jumps before the first of its substeps ends, or after the last begins. These cuts do.
TOWARDS_THE_ENDS = np.array([*0.125 ** np.arange(4, 0, -1), 0.5, *(1 - 0.125 ** np.arange(1, 5)), 1.0])
NUDGE = 3e-15  # the size of round-off in a start
# Evaluations of φ′ in a cell that one run may take, by dimension. One costs some tens of nanoseconds.
BUDGET = {1: 3e7, 2: 4e7, 3: 6e7}
MAX_CELLS = {1: 60_000, 2: 600_000, 3: 1_200_000}


def multiple(rung: int) -> int:
    """Return the cells of a rung, in units: 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, …"""
    return round(4 * 2 ** (rung / 3))


@dataclass(frozen=True, eq=False)
class Tower:
    """Rung k has `units` × multiple(k) cells on each axis, or about `units` × 1.2ᵏ if the scheme is corrected.

    Climbs begin at rung `top`. One rung chooses the time steps and the others follow it, so that their time errors
    are alike and leave the comparison in space undisturbed. A corrected tower has a `plain` one to fall back on.
    """

    solver: Resting
    box: Array
    units: tuple[int, ...]
    top: int
    stepping: Stepping
    plain: "Tower | None" = None
    effort: float = 1.0  # its work limit, over the usual one
    _runs: dict[tuple[str, int], Run] = field(default_factory=dict, init=False)

    @property
    def leader(self) -> int:
        """The rung that chooses the steps. Finer plain grids can need more of them, and corrected ones need alike."""
        return self.top - 2 if self.stepping.deferred else self.top

    def shape(self, rung: int) -> list[int]:
        factor = GROWTH**rung if self.stepping.deferred else multiple(rung)
        return [round(unit * factor) for unit in self.units]

    def grid(self, rung: int) -> Grid:
        return Grid(self.box, self.shape(rung), self.solver.terrain.domain.periods)

    def run(self, rung: int) -> Run:
        if ("", rung) not in self._runs:
            schedule = None if rung == self.leader else self.run(self.leader).step_ends
            self._runs["", rung] = self.solver.run(
                self.grid(rung), self.stepping._replace(schedule=schedule), self._nudge(rung)
            )
        return self._runs["", rung]

    def halved(self, rung: int) -> Run:
        """Return the run of a rung with each time step cut in two."""
        if ("halved", rung) not in self._runs:
            halves = cut(self.run(rung).step_ends, TOWARDS_THE_ENDS if self.solver.terrain.jolts else HALVES)
            fading = self.stepping.fading / 2
            stepping = self.stepping._replace(schedule=halves, fading=fading, budget=np.inf)
            self._runs["halved", rung] = self.solver.run(self.run(rung).grid, stepping, self._nudge(rung, twin=True))
        return self._runs["halved", rung]

    def widened(self, rung: int) -> Run:
        """Return the run of a rung with more of the same cells on each free side."""
        if ("widened", rung) not in self._runs:
            grid = self._wider(rung, WIDENING[self.stepping.deferred])
            self._runs["widened", rung] = self.solver.run(
                grid, self._following(self.run(rung).step_ends), self._nudge(rung)
            )
        return self._runs["widened", rung]

    def leaning(self, rung: int, lean: Lean) -> Run:
        """Return the run of a rung about its critical equilibrium moved as far as that is in doubt."""
        if (name := f"leaning {lean}", rung) not in self._runs:
            stepping = self._following(self.run(rung).step_ends)
            self._runs[name, rung] = replace(self.solver, lean=lean).run(self.grid(rung), stepping, self._nudge(rung))
        return self._runs[name, rung]

    def _wider(self, rung: int, share: float) -> Grid:
        """Return the grid of a rung with a share more of the same cells on each free side."""
        grid, free = self.grid(rung), self.solver.terrain.domain.free
        more = [math.ceil(share * n) * (k in free) for k, n in enumerate(grid.shape)]
        box = self.box + [[-n * h, n * h] for n, h in zip(more, grid.spacing, strict=True)]
        return Grid(box, [n + 2 * m for n, m in zip(grid.shape, more, strict=True)], grid.periods)

    def growing(self, rung: int, growths: Array, pieces: int) -> list[Run]:
        """Return runs with the cells of a rung, on boxes so many times as large. Each step is cut into pieces."""
        stepping = self._following(cut(self.run(rung).step_ends, np.arange(1, pieces + 1) / pieces))
        names = {(f"grown {growth} {pieces}", rung): growth for growth in growths.tolist()}
        for name, growth in names.items():
            if name not in self._runs:
                self._runs[name] = self.solver.run(self._wider(rung, (growth - 1) / 2), stepping)
        return [self._runs[name] for name in names]

    def _following(self, step_ends: Array) -> Stepping:
        return self.stepping._replace(schedule=step_ends, budget=4 * self.stepping.budget)

    def _nudge(self, rung: int, twin: bool = False) -> float:
        """Return the change of a start that shows what round-off can grow into.

        It goes to the halved twins, or to every other corrected grid, since a twin of those may become the value.
        """
        return NUDGE * (rung % 2 if self.stepping.deferred else twin)

    def affords(self, rung: int, steps: float) -> bool:
        """Return whether a run of so many steps on a rung is within the budget."""
        if self.stepping.deferred and rung > LAST_CORRECTED:
            return False
        work = steps * self.stepping.evaluations
        return math.prod(self.shape(rung)) <= self.effort * affordable_cells(len(self.units), work)


def affordable_cells(dimension: int, evaluations: float) -> float:
    """Return the most cells of a run that evaluates φ′ so many times. Long flows get a larger budget."""
    return min(MAX_CELLS[dimension], BUDGET[dimension] / min(max(evaluations, 1), 2000 + evaluations / 8))
