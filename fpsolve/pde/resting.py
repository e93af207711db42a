"""The solver for an equilibrium on grid after grid, on which all other solvers build."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.model.grid import Grid
from fpsolve.model.laws import Dirac, Gaussian
from fpsolve.model.lines import Feature
from fpsolve.pde.clusters import LOST, bends
from fpsolve.pde.collapse import refuse_collapsed
from fpsolve.pde.landscape import Landscape
from fpsolve.pde.march import Stepping, links_of
from fpsolve.pde.narrow import closer, hidden_widths, showing
from fpsolve.pde.orders import singularities
from fpsolve.pde.poles import with_poles
from fpsolve.pde.rest import Rest, settle
from fpsolve.pde.richardson import SMOOTH_RULES, WALL_RULES, Rules
from fpsolve.pde.run import Run
from fpsolve.pde.soft import Branch, Lean, is_soft, leaning, sharpened
from fpsolve.pde.start import Start
from fpsolve.pde.support import is_sampled
from fpsolve.pde.terrain import Terrain

NO_STEPS = np.empty(0)
UNRESOLVED = "the equilibrium is too narrow for any grid within the work limit on a box this large; give a smaller box"


@dataclass(frozen=True, eq=False)
class Resting:
    """Solves for the equilibrium near `anchor`, or else near the field of `start`, or else any."""

    terrain: Terrain
    anchor: Rest | None = None
    start: Start | None = None
    stable: bool = False
    blurred: bool = False  # whether the start is
    lean: Lean | None = field(default=None, kw_only=True)  # how a twin moves a critical equilibrium
    trial_cells: ClassVar[dict[int, int]] = {1: 48, 2: 24, 3: 18}  # on each axis of a first trial, by dimension

    @property
    def rough(self) -> bool:
        """Whether errors may have other terms than even powers of the spacing."""
        return self.terrain.rough

    @property
    def tame(self) -> bool:
        """Whether the solution is smooth from the start, so that time errors are much the same on all grids."""
        return not (self.rough or self.blurred or "reflect" in self.terrain.domain.boundary)

    @property
    def rules(self) -> Rules:
        """How the values on plain grids are extrapolated, unless something is rough."""
        return WALL_RULES if "reflect" in self.terrain.domain.boundary else SMOOTH_RULES

    @property
    def correctable(self) -> bool:
        """Whether `run` can take the deferred correction, and is smooth enough to gain by it."""
        return False

    @property
    def spacing(self) -> Array:
        """A spacing on each axis that the finest grid must reach, lest all grids miss a feature alike."""
        return self.terrain.spacing

    @property
    def diffused(self) -> float:
        """How far the mass has diffused by the last time."""
        return np.inf

    @property
    def lumps(self) -> list[Array]:
        """Boxes that every grid must cover, lest all of them miss a lump of the start or a well alike."""
        return [box for box in (self.terrain.lumps, self.start and self.start.lumps) if box is not None]

    def covering(self, box: Array) -> Self:
        """Return the solver with surveys that take in the box."""
        terrain, start = self.terrain.covering(box), self.start and self._with_poles(self.start.covering(box))
        return self if terrain is self.terrain and start is self.start else replace(self, terrain=terrain, start=start)

    def first_grid(self, grid: Grid) -> Grid:
        """Return the grid, or a finer one if it would hide a state as narrow as the anchor, or else as the start."""
        if (centre := self._narrow_place(grid)) is None:
            return grid
        widths = hidden_widths(self.terrain, centre, np.array(grid.spacing))
        if np.isinf(widths).all():
            return grid
        return showing(grid, widths) or self._part_of(grid, centre, widths)

    def anchored(self, grid: Grid) -> Self:
        """Return a solver that has chosen its equilibrium on this grid, and keeps to it on all others."""
        return self.covering(grid.box)._anchored(grid)

    def trial_grid(self, grid: Grid) -> Grid:
        """Return the grid that `anchored` was given, or the finer one on its box that it took for a narrow cluster."""
        return self.anchor.grid if self.anchor is not None and self.anchor.grid.box is grid.box else grid

    def prepared(self, coarsest: Grid) -> Self:
        """Return the solver for a sequence of grids, which must all treat the start alike."""
        return self

    def run(self, grid: Grid, stepping: Stepping, nudge: float = 0.0) -> Run:
        """Solve on one grid. `nudge` perturbs the start, to show what round-off can grow into."""
        rest = refuse_collapsed(self.rest_on(grid))
        # The gains of a rough energy change with the grid. Those of a smooth one are the anchor's, and cost nothing.
        if self.anchor is not None and is_soft(rest if self.terrain.rough else self.anchor):
            rest = self._sharpened(rest)
        return self._run_about(rest, stepping, nudge)

    def reanchored(self, runs: Sequence[Run]) -> Self | None:
        """Return a better solver if the finest runs show that the anchor was the wrong equilibrium."""
        rest = runs[-1].rest
        if self.stable and rest.gains.margin < -1e-9:
            return replace(self, anchor=settle(rest.landscape, rest.w, stable=True), stable=False)
        return None

    def rest_on(self, grid: Grid, stable: bool = False) -> Rest:
        """Return the equilibrium on a grid."""
        if self.anchor is not None and self.anchor.grid is grid:
            return self.anchor
        if self.anchor is not None and not stable and (known := self.anchor.relatives.get(grid)):
            return known
        landscape = Landscape(self.terrain, grid)
        if self.anchor is not None:
            rest = self.anchor.relatives[grid] = settle(landscape, self.anchor.carried_to(landscape), stable)
            return rest
        guess = np.zeros(grid.size)
        if self.start is not None and landscape.has_field:
            links = links_of(Rest(landscape, guess))
            guess = landscape(np.exp(self.start.log_masses(grid, links, self.start.needs_blur(grid))))
        return settle(landscape, guess, stable)

    def _anchored(self, grid: Grid) -> Self:
        rest = self.rest_on(grid, self.stable)
        return replace(self, anchor=self._sharpened(rest) if is_soft(rest) else rest)

    def _narrow_place(self, grid: Grid) -> Array | None:
        """Return the peak of the anchor, or else of the start, if there is a mean field and the cells are too wide."""
        if not self.terrain.has_field:
            return None
        if (anchor := self.anchor) is None:
            return self.start.extent.mode if self.start is not None and self.start.needs_blur(grid) else None
        if (bends(anchor) * grid.spacing / anchor.grid.spacing).max() <= LOST:
            return None
        peak = np.unravel_index(anchor.mass.argmax(), anchor.grid.shape)
        return np.array([x[k] for x, k in zip(anchor.grid.axes, peak, strict=True)])

    def _part_of(self, grid: Grid, centre: Array, widths: Array) -> Grid:
        """Return a grid that shows a narrow state in a smaller box, where none does in the whole."""
        if (part := showing(closer(self.terrain, grid, centre, widths), widths)) is None:
            raise ConvergenceError(UNRESOLVED)
        return part

    def _with_poles(self, start: Start) -> Start:
        """Return the start with its poles marked for the quadrature, and at time zero its zeros: those of h⁻¹."""
        walls = "reflect" in start.domain.boundary  # at which samples show no pole
        if isinstance(start.law, Dirac | Gaussian) or not (start.seen.rough or walls or any(start.seen.features)):
            return start
        log_density, free = partial(start.law.log_density, start.domain), start.domain.free
        seen = start.seen
        if self.diffused == 0 and is_sampled(start.law) and len(start.box) == 1:  # round-off hides a zero from samples
            zeros = [Feature(float(zero.place[0]), 0.0) for zero in singularities([log_density], 0, 1, start.box, seen)]
            seen = seen._replace(features=((*zeros, *seen.features[0]),))
        seen = with_poles(log_density, seen, start.box, free, zeros=self.diffused == 0)
        return start._replace(seen=seen) if seen.rough else start

    def _sharpened(self, rest: Rest) -> Rest:
        return leaning(sharpened(rest, Branch.STABLE if self.stable else Branch.NEAREST), self.lean)

    def _run_about(self, rest: Rest, stepping: Stepping, nudge: float) -> Run:
        return Run(rest, np.zeros((1, rest.grid.size)), rest.log_mass, NO_STEPS)
