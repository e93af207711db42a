"""The solver for an equilibrium on grid after grid, on which all other solvers build."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run
from fpsolve.discrete.start import Start
from fpsolve.discrete.support import is_sampled
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.flux import Links
from fpsolve.model.laws import Dirac, Gaussian
from fpsolve.schemes.discretisation import CORRECTED, Corrected
from fpsolve.schemes.march import Stepping
from fpsolve.schemes.richardson import SMOOTH_RULES, TRANSPORT_RULES, WALL_RULES, Rules
from fpsolve.solvers.scheme import GRADIENT, TRIAL_CELLS, Scheme
from fpsolve.space.grid import Grid
from fpsolve.space.lines import Feature
from fpsolve.space.orders import singularities
from fpsolve.space.poles import with_poles
from fpsolve.steady.clusters import LOST, bends
from fpsolve.steady.collapse import refuse_collapsed
from fpsolve.steady.narrow import closer, hidden_widths, showing
from fpsolve.steady.near_critical import Branch, Displacement, displaced, is_soft, sharpened

NO_STEPS = np.empty(0)
UNSTABLE = -1e-9  # a margin above this is the round-off of a family's zero
UNRESOLVED = "the equilibrium is too narrow for any grid within the work limit on a box this large; give a smaller box"


@dataclass(frozen=True, eq=False)
class SteadySolver:
    """Solves for the equilibrium near `target`, or else near the field of `start`, or else any."""

    regularity: Regularity
    target: Reference | None = None
    start: Start | None = None
    stable: bool = False
    blurred: bool = False  # whether the start is blurred onto the cells
    displacement: Displacement | None = field(default=None, kw_only=True)  # of a critical equilibrium, in a control run
    scheme: Scheme = field(default=GRADIENT, kw_only=True)
    index: int = field(default=0, kw_only=True)  # of the species that its runs show
    widest: Array | float = field(default=np.inf, kw_only=True)  # the spacing beyond which grids have lost the target

    @property
    def trial_cells(self) -> dict[int, int]:
        """The cells on each axis of a first trial, by dimension."""
        return TRIAL_CELLS

    @property
    def rough(self) -> bool:
        """Whether errors may have other terms than even powers of the spacing."""
        return self.regularity.rough

    @property
    def smooth_start(self) -> bool:
        """Whether the solution is smooth from the start, so that time errors are much the same on all grids."""
        return not (self.rough or self.blurred or self.regularity.domain.has_walls)

    @property
    def rules(self) -> Rules:
        """How the values on plain grids are extrapolated, unless something is rough."""
        if self.scheme.space:
            return TRANSPORT_RULES
        return WALL_RULES if self.regularity.domain.has_walls else SMOOTH_RULES

    @property
    def correctable(self) -> bool:
        """Whether `run` can take the deferred correction, and is smooth enough to gain by it."""
        return False

    @property
    def high_order(self) -> Corrected | None:
        """The discretisation to try before the plain one, if there is any."""
        if self.scheme.space:
            return self.scheme.space if self.smooth_start else None
        return CORRECTED if self.correctable else None

    @property
    def needs_high_order(self) -> bool:
        """Whether plain grids are so far from their limit that even the trials need the corrected scheme."""
        return False

    @property
    def early_widths(self) -> Array | float:
        """Widths on each axis that corrected grids must resolve, though a trial does not show them at its times."""
        return np.inf

    @property
    def can_open(self) -> bool:
        """Whether the corrected scheme can follow the start on cells that are wider than it."""
        return False

    def with_margins(self, box: Array) -> Array:
        """Return the box that corrected grids need, in order to hold all that lies in this one."""
        return box

    @property
    def fallback(self) -> Self | None:
        """The solver for what this one does not settle, if there is any."""
        return replace(self, scheme=self.scheme.fallback, blurred=False) if self.scheme.fallback else None

    @property
    def spacing(self) -> Array:
        """A spacing on each axis that the finest grid must reach, lest all grids miss a feature alike."""
        return np.asarray(np.minimum(self.regularity.spacing, self.widest / 2))  # the coarsest grid may have twice this

    @property
    def diffused(self) -> float:
        """How far the mass has diffused by the last time."""
        return np.inf

    @property
    def lumps(self) -> list[Array]:
        """Boxes that every grid must cover, lest all of them miss a lump of the start or a well alike."""
        boxes = self.regularity.lumps, self.start and self.start.lumps, self.scheme.havens(self.regularity)
        return [box for box in (*boxes, self.regularity.sinks if self.seeks_rest else None) if box is not None]

    @property
    def seeks_rest(self) -> bool:
        """Whether its runs hold a steady state, and not only the mass at finite times."""
        return True

    @property
    def rivals(self) -> list[Self]:
        """The solvers from starts that differ from this one's by its error. That of a guess does not matter."""
        return []

    def of(self, k: int) -> Self:
        """Return the solver that shows species k."""
        return self

    def covering(self, box: Array) -> Self:
        """Return the solver with surveys that take in the box."""
        regularity, start = self.regularity.covering(box), self.start and self._with_poles(self.start.covering(box))
        return (
            self
            if regularity is self.regularity and start is self.start
            else replace(self, regularity=regularity, start=start)
        )

    def first_grid(self, grid: Grid) -> Grid:
        """Return the grid, or a finer one if it would hide a state as narrow as the target, or else as the start."""
        if (centre := self._narrow_place(grid)) is None:
            return grid
        widths = hidden_widths(self.regularity, centre, np.array(grid.spacing))
        if np.isinf(widths).all():
            return grid
        return showing(grid, widths) or self._part_of(grid, centre, widths)

    def targeted(self, grid: Grid) -> Self:
        """Return a solver that has chosen its equilibrium on this grid, and keeps to it on all others."""
        return self.covering(grid.box)._targeted(grid)

    def trial_grid(self, grid: Grid) -> Grid:
        """Return the grid that `targeted` was given, or the finer one on its box that it took for a narrow cluster."""
        return self.target.grid if self.target is not None and self.target.grid.box is grid.box else grid

    def prepared(self, coarsest: Grid) -> Self:
        """Return the solver for a sequence of grids, which must all treat the start alike."""
        return self

    def run(self, grid: Grid, stepping: Stepping, nudge: float = 0.0) -> Run:
        """Solve on one grid. `nudge` perturbs the start, to show what round-off can grow into."""
        reference = refuse_collapsed(self.reference_on(grid))
        if reference.is_steady and (crowding := self.regularity.crowding):
            crowding.require_within(reference.energy.log_density(reference.log_mass), "the equilibrium")
        # The gains of a rough energy change with the grid. Those of a smooth one are the target's, and cost nothing.
        if self.target is not None and is_soft(reference if self.regularity.rough else self.target):
            reference = self._sharpened(reference)
        return self._run_about(reference, stepping, nudge)

    def retargeted(self, runs: Sequence[Run]) -> Self | None:
        """Return a better solver if the finest runs show that the target was the wrong equilibrium."""
        reference = runs[-1].reference
        if self.stable and reference.gains.margin < UNSTABLE:
            return replace(self, target=self.scheme.steady(reference.energy, reference.w, stable=True), stable=False)
        return None

    @property
    def may_change_branch(self) -> bool:
        """Whether a finer grid, which blurs the energy less, might choose another equilibrium."""
        is_chosen = self.seeks_rest and (self.stable or self.start is not None) and self.target is not None
        return is_chosen and self.regularity.rough and self.regularity.has_field

    def limit_on(self, grid: Grid) -> Reference:
        """Return the equilibrium that one grid would choose by itself."""
        target = (replace(self, target=None) if self.start else self)._targeted(grid).target
        assert target is not None
        return target

    def limit_of(self, run: Run) -> Reference:
        """Return the equilibrium of a run."""
        return run.reference

    def reference_on(self, grid: Grid, stable: bool = False) -> Reference:
        """Return the equilibrium on a grid."""
        if self.target is not None and self.target.grid is grid:
            return self.target
        if self.target is not None and not stable and (known := self.target.relatives.get(grid)):
            return known
        energy = self._energy_on(grid)
        if self.target is not None:
            reference = self.target.relatives[grid] = self.scheme.carried(self.target, energy, stable)
            return reference
        guess = np.zeros(len(energy.fixed))
        if self.start is not None and energy.has_field:
            guess = self.scheme.guess(energy, self._start_masses(energy))
        return self.scheme.steady(energy, guess, stable)

    def _energy_on(self, grid: Grid) -> DiscreteEnergy:
        return DiscreteEnergy(self.regularity, grid)

    def _start_masses(self, energy: DiscreteEnergy) -> Array:
        """Return the masses of the start on one grid alone, for a guess."""
        grid, links = energy.grid, self.scheme.links(energy, np.zeros(len(energy.fixed)))
        return np.exp(self._log_start(grid, links, self._needs_blur(grid)))

    def _log_start(self, grid: Grid, links: Links | None, blurred: bool) -> Array:
        assert self.start is not None
        return self.scheme.log_start(self.start, grid, links, blurred)

    def _needs_blur(self, grid: Grid) -> bool:
        return self.start is not None and self.start.needs_blur(grid)

    def _targeted(self, grid: Grid) -> Self:
        reference = self.reference_on(grid, self.stable)
        return replace(self, target=self._sharpened(reference) if is_soft(reference) else reference)

    def _narrow_place(self, grid: Grid) -> Array | None:
        """Return the peak of the target, or else of the start, if there is a mean field and the cells are too wide."""
        if not self.regularity.has_field:
            return None
        if (target := self.target) is None:
            return self.start.extent.mode if self.start is not None and self.start.needs_blur(grid) else None
        if (bends(target) * grid.spacing / target.grid.spacing).max() <= LOST:
            return None
        peak = np.unravel_index(target.mass.argmax(), target.grid.shape)
        return np.array([x[k] for x, k in zip(target.grid.axes, peak, strict=True)])

    def _part_of(self, grid: Grid, centre: Array, widths: Array) -> Grid:
        """Return a grid that shows a narrow state in a smaller box, where none does in the whole."""
        if (part := showing(closer(self.regularity, grid, centre, widths), widths)) is None:
            raise ConvergenceError(UNRESOLVED)
        return part

    def _with_poles(self, start: Start) -> Start:
        """Return the start with its poles marked for the quadrature, and at time zero its zeros: those of h⁻¹."""
        walls = start.domain.has_walls  # at which samples show no pole
        if isinstance(start.law, Dirac | Gaussian) or not (start.seen.rough or walls or any(start.seen.features)):
            return start
        log_density, free = partial(start.law.log_density, start.domain), start.domain.is_free
        seen = start.seen
        if self.diffused == 0 and is_sampled(start.law) and len(start.box) == 1:  # round-off hides a zero from samples
            zeros = [Feature(float(zero.place[0]), 0.0) for zero in singularities([log_density], 0, 1, start.box, seen)]
            seen = seen._replace(features=((*zeros, *seen.features[0]),))
        seen = with_poles(log_density, seen, start.box, free, zeros=self.diffused == 0)
        return start._replace(seen=seen) if seen.rough else start

    def _sharpened(self, reference: Reference) -> Reference:
        return displaced(sharpened(reference, Branch.STABLE if self.stable else Branch.NEAREST), self.displacement)

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        return Run(reference, np.zeros((1, reference.grid.size)), reference.log_mass, NO_STEPS)
