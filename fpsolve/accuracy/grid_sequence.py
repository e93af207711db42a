"""Runs on a sequence of grids over one box, and the control runs that measure the errors of time steps and box."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.dense import cut
from fpsolve.discrete.run import Run
from fpsolve.schemes.discretisation import Discretisation
from fpsolve.schemes.march import Stepping
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import SIDES, Domain, Grid
from fpsolve.steady.near_critical import Displacement

HALVES = np.array([0.5, 1.0])
# A step does not notice if φ′ jumps before the first of its substeps ends, or after the last begins. These cuts do.
TOWARDS_THE_ENDS = np.array([*0.125 ** np.arange(4, 0, -1), 0.5, *(1 - 0.125 ** np.arange(1, 5)), 1.0])
NUDGE = 3e-15  # the size of round-off in a start
# Evaluations of φ′ in a cell that one run may take, by dimension. One costs some tens of nanoseconds.
BUDGET = {1: 3e7, 2: 4e7, 3: 6e7}
MAX_CELLS = {1: 60_000, 2: 600_000, 3: 1_200_000}
LONG, BEYOND_LONG = 2000, 8  # a long flow's evaluations beyond the first so many count one in so many
FOLLOWING_BUDGET = 4  # times the usual one, for a control run, which is of no use unless it ends
# The sweeps of an exact march that cost as much as steps would: for each evaluation in a step, and each output time.
SWEEPS, SWEEPS_A_TIME = {1: 700, 2: 280, 3: 280}, 20
BLURRED_SWEEPS = {1: 3, 2: 1.5, 3: 1.5}  # times as many from a blurred start, which takes dearer control runs
FOLLOWING_SWEEPS = 4  # times as many on the other levels, since it pays to treat all alike


@dataclass(frozen=True, eq=False)
class GridSequence:
    """Level k has `units` times as many cells on each axis as the discretisation in `stepping` gives it.

    Refinement begins at `first_level`. One level chooses the time steps and the others follow it, so that their time
    errors are alike and leave the comparison in space undisturbed. Where it falls short, a `fallback` takes over.
    """

    solver: SteadySolver
    box: Array
    units: tuple[int, ...]
    first_level: int
    stepping: Stepping
    fallback: "GridSequence | None" = None
    effort: float = 1.0  # its work limit, over the usual one
    _runs: dict[tuple[str, int], Run] = field(default_factory=dict, init=False)

    @property
    def space(self) -> Discretisation:
        return self.stepping.space

    @property
    def domain(self) -> Domain:
        return self.solver.regularity.domain

    @property
    def jumps_in_time(self) -> bool:
        return self.solver.regularity.jumps_in_time

    @property
    def leader(self) -> int:
        """The level that chooses the steps: the first, or if all levels need alike, the coarsest."""
        return self.first_level - self.space.lower_levels if self.space.high_order else self.first_level

    def shape(self, level: int) -> list[int]:
        factor = self.space.cells(level)
        return [round(unit * factor) for unit in self.units]

    def grid(self, level: int) -> Grid:
        return Grid(self.box, self.shape(level), self.domain.periods)

    def run(self, level: int) -> Run:
        if ("", level) not in self._runs:
            if level == self.leader:
                stepping = self.stepping._replace(sweeps=self._sweeps)
            else:
                stepping = self.stepping._replace(schedule=self.run(self.leader).step_ends, sweeps=self._more_sweeps)
            self._runs["", level] = self.solver.run(self.grid(level), stepping, self._nudge(level))
        return self._runs["", level]

    def halved(self, level: int) -> Run:
        """Return the run of a level with each time step cut in two. One that is exact in time is only nudged."""
        if ("halved", level) not in self._runs:
            run = self.run(level)
            stepping = self._halving(run.step_ends)._replace(sweeps=0.0 if run.is_stepped else np.inf)
            self._runs["halved", level] = self.solver.run(run.grid, stepping, self._nudge(level, halved=True))
        return self._runs["halved", level]

    def widened(self, level: int) -> Run:
        """Return the run of a level with more of the same cells on each free side."""
        if ("widened", level) not in self._runs:
            grid, stepping = self._wider(level, self.space.widening), self._following(self.run(level).step_ends)
            self._runs["widened", level] = self.solver.run(grid, stepping, self._nudge(level))
        return self._runs["widened", level]

    def bettered(self, level: int) -> Run:
        """Return a run of a level in a wider box and with better steps, which shows both errors at once.

        The steps have one order more, which gains about as much as halving them, for two thirds of the work. They are
        halved where outputs are interpolated, since only that shows the error of the interpolation.
        """
        if ("bettered", level) not in self._runs:
            leader = self.run(self.leader)
            ends, order = leader.step_ends, self.stepping.order + 1
            stepping = self._halving(ends) if leader.dense else self._following(ends)._replace(order=order)
            grid = self._wider(level, self.space.widening)
            self._runs["bettered", level] = self.solver.run(grid, stepping, self._nudge(level))
        return self._runs["bettered", level]

    def displaced(self, level: int, displacement: Displacement) -> Run:
        """Return the run of a level about its critical equilibrium moved as far as that is in doubt."""
        if (name := f"displaced {displacement}", level) not in self._runs:
            solver, stepping = (
                replace(self.solver, displacement=displacement),
                self._following(self.run(level).step_ends),
            )
            self._runs[name, level] = solver.run(self.grid(level), stepping, self._nudge(level))
        return self._runs[name, level]

    def rivals(self, level: int) -> list[Run]:
        """Return the runs of a level from starts that are moved by their own errors."""
        stepping, solvers = self._following(self.run(level).step_ends), self.solver.rivals
        for k, solver in enumerate(solvers):
            if (f"rival {k}", level) not in self._runs:
                self._runs[f"rival {k}", level] = solver.run(self.grid(level), stepping, self._nudge(level))
        return [self._runs[f"rival {k}", level] for k in range(len(solvers))]

    def _wider(self, level: int, share: float) -> Grid:
        """Return the grid of a level with a share more of the same cells on each free side, or twice that on one."""
        grid, halves = self.grid(level), self.domain.half_lines
        more = self.domain.is_free * [[math.ceil(share * n * (1 + (k in halves)))] for k, n in enumerate(grid.shape)]
        box = self.box + more * np.outer(grid.spacing, SIDES)
        return Grid(box, (more.sum(axis=1) + grid.shape).tolist(), grid.periods)

    def growing(self, level: int, growths: Array, pieces: int) -> list[Run]:
        """Return runs with the cells of a level, on boxes so many times as large. Each step is cut into pieces."""
        stepping = self._following(cut(self.run(level).step_ends, np.arange(1, pieces + 1) / pieces))
        names = {(f"grown {growth} {pieces}", level): growth for growth in growths.tolist()}
        for name, growth in names.items():
            if name not in self._runs:
                self._runs[name] = self.solver.run(self._wider(level, (growth - 1) / 2), stepping)
        return [self._runs[name] for name in names]

    def _halving(self, step_ends: Array) -> Stepping:
        halves = cut(step_ends, TOWARDS_THE_ENDS if self.jumps_in_time else HALVES)
        return self.stepping._replace(schedule=halves, fading=self.stepping.fading / 2, budget=np.inf)

    def _following(self, step_ends: Array) -> Stepping:
        budget = FOLLOWING_BUDGET * self.stepping.budget
        return self.stepping._replace(schedule=step_ends, budget=budget, sweeps=self._more_sweeps)

    @property
    def _sweeps(self) -> float:
        """The sweeps up to which the leader is marched exactly, if its flow is linear."""
        times = len(self.solver.times) if isinstance(self.solver, FlowSolver) else 0
        d = len(self.units)
        return SWEEPS[d] * self.stepping.evaluations * BLURRED_SWEEPS[d] ** self.solver.blurred + SWEEPS_A_TIME * times

    @property
    def _more_sweeps(self) -> float:
        return 0.0 if self.run(self.leader).is_stepped else FOLLOWING_SWEEPS * self._sweeps

    def _nudge(self, level: int, halved: bool = False) -> float:
        """Return the change of a start that shows what round-off can grow into.

        It goes to the halved runs. At a high order one of those may become the value, so it goes to every other level.
        """
        return NUDGE * (level % 2 if self.space.high_order else halved)

    def affords(self, level: int, steps: float) -> bool:
        """Return whether a run of so many steps on a level is within the budget."""
        if level > self.space.last_level:
            return False
        work = steps * self.stepping.evaluations
        return math.prod(self.shape(level)) <= self.effort * affordable_cells(len(self.units), work)


def affordable_cells(dimension: int, evaluations: float) -> float:
    """Return the most cells of a run that evaluates φ′ so many times. Long flows get a larger budget."""
    return min(MAX_CELLS[dimension], BUDGET[dimension] / min(max(evaluations, 1), LONG + evaluations / BEYOND_LONG))
