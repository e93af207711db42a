"""The solver for one of several populations. It solves them all, and shows the estimator its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import applied
from fpsolve.discrete.run import Run, excess
from fpsolve.discrete.species import SpeciesEnergy, SpeciesRegularity
from fpsolve.discrete.start import Start
from fpsolve.kernels.flux import Links, jumps
from fpsolve.schemes.march import Stepping
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.steady import NO_STEPS
from fpsolve.space.grid import Grid
from fpsolve.steady.nash import SpeciesReference, downstream, fixed_point, species_limit

FOREVER = np.array([np.inf])  # the times of an equilibrium


@dataclass(frozen=True, eq=False)
class PopulationRun(Run):
    """One population's part of a run. All share their steps, so these must keep the mass of each."""

    everyone: list[Run] = field(kw_only=True)
    whole: SpeciesReference = field(kw_only=True)
    index: int = field(kw_only=True)

    @property
    def species(self) -> Sequence[Run]:
        return self.everyone

    def field_change(self, row: int) -> Array:
        """Return the change of this population's U/D that all of them make."""
        energy, phi = self.whole.stack, np.concatenate([run.phi[row] for run in self.everyone])
        if self.whole.is_steady:
            change = applied(energy.about(self.whole.masses), excess(self.whole.log_masses, phi))
        else:
            change = energy.fixed + energy(np.exp(self.whole.log_masses + phi))
        return np.asarray(energy.rows(change)[self.index])

    @property
    def mass_error(self) -> float:
        return max(run.mass_error for run in self.everyone)


@dataclass(frozen=True, eq=False, kw_only=True)
class SpeciesSolver(FlowSolver):
    """Solves for population `index` at `times`, or for its equilibrium if those are FOREVER.

    The target is a profile of all populations. Solvers that are copied from one another share their runs.
    """

    arena: SpeciesRegularity
    starts: tuple[Start, ...]
    index: int = 0
    widths: Array | float = np.inf  # of the narrowest population, on each axis
    limit_known: bool = False  # whether the flow has been followed to the target already
    runs: dict[Any, list[Run]] = field(default_factory=dict)

    @property
    def rough(self) -> bool:
        return self.arena.rough or super().rough

    @property
    def spacing(self) -> Array:
        return np.asarray(np.minimum(self.arena.spacing, self.widths / 2))

    @property
    def profile(self) -> SpeciesReference:
        assert isinstance(self.target, SpeciesReference)
        return self.target

    def of(self, k: int) -> Self:
        """Return the solver for population k."""
        return replace(
            self, index=k, regularity=self.arena.regularities[k], start=self.starts[k] if self.starts else None
        )

    def covering(self, box: Array) -> Self:
        starts = tuple(start.covering(box) for start in self.starts)
        return replace(self, arena=self.arena.covering(box), starts=starts).of(self.index)

    def first_grid(self, grid: Grid) -> Grid:
        return grid  # the field of one population alone says nothing of its width

    def prepared(self, coarsest: Grid) -> Self:
        return replace(self, blurred=not self._resting and self._needs_blur(coarsest))

    def for_limit(self) -> Self:
        return replace(self, times=FOREVER, blurred=False)

    def reference_on(self, grid: Grid, stable: bool = False) -> SpeciesReference:
        if self.is_steady and self.target is not None and self.target.grid is grid:
            return self.profile
        stack = SpeciesEnergy(self.arena, grid)
        uniform = SpeciesReference(stack, -stack.fixed, is_steady=False)
        if not self.is_steady:
            return uniform
        if self.target is not None:
            return fixed_point(stack, self.target.carried_to(stack))
        if self.starts:
            return fixed_point(stack, stack(np.exp(self._log_start(uniform, self._needs_blur(grid)))))
        return fixed_point(stack, np.zeros(len(stack.fixed)))

    def run(self, grid: Grid, stepping: Stepping, nudge: float = 0.0) -> Run:
        arrays = (grid.box, self.times, stepping.schedule)
        key = (
            *(None if array is None else array.tobytes() for array in arrays),
            *(grid.shape, stepping._replace(schedule=None), nudge, self.target, self.is_steady, self.blurred),
        )
        if key not in self.runs:
            self.runs[key] = self._run_all(self.reference_on(grid), stepping, nudge)
        run = self.runs[key][self.index]
        return self._at_start(run) if self.times[-1] == 0 else run

    def retargeted(self, runs: Sequence[Run]) -> Self | None:
        if not self.is_steady or self.limit_known or (self._resting and not self.stable):
            return None
        profile = self.reference_on(runs[0].grid)
        if self._resting:
            limit = downstream(profile)
        else:
            limit = species_limit(profile, self._log_start(profile, self.blurred) - profile.log_masses)
        return None if limit.apart(profile.masses) < 1e-6 else replace(self, target=limit, stable=False)

    @property
    def in_family(self) -> bool:
        return False  # such a flow is solved without a limit

    @property
    def _resting(self) -> bool:
        return bool(self.times[-1] == np.inf)

    def _needs_blur(self, grid: Grid) -> bool:
        return any(start.needs_blur(grid) for start in self.starts)

    def _targeted(self, grid: Grid) -> Self:
        profile = self.reference_on(grid)
        masses = profile.masses if self.is_steady else np.exp(self._log_start(profile, self._needs_blur(grid)))
        # The curvature of U/D gives a width even on a grid that is too coarse to show it.
        links, rows = profile.links(), profile.stack.rows
        slopes, widths = jumps(links.layout, profile.stack.fixed + profile.stack(masses)), []
        for axis, h in enumerate(grid.spacing):
            inside = links.rate[axis] > 0
            bends = abs(jumps(links.layout, slopes[axis])[axis]) * inside * np.roll(inside, -links.layout[axis, 1])
            widths.append(h / np.sqrt(rows(bends * masses).sum(axis=1).max() + 1e-300))
        return replace(self.prepared(grid), target=profile, widths=np.array(widths))

    def _log_start(self, profile: SpeciesReference, blurred: bool) -> Array:
        layout, *parts = profile.links()
        blocks = zip(self.starts, *(np.split(part, len(self.starts), axis=1) for part in parts), strict=True)
        return np.concatenate([start.log_masses(profile.grid, Links(layout, *own), blurred) for start, *own in blocks])

    def _run_all(self, profile: SpeciesReference, stepping: Stepping, nudge: float) -> list[Run]:
        """Return each population's run. One envelope covers all, so that no box cuts off a population that matters."""
        stack, envelope = profile.stack, profile.log_masses
        snapshots, ends, error = np.zeros((1, len(envelope))), NO_STEPS, 0.0
        departures, surpluses = np.ones(stack.count), np.empty((stack.count, 0))
        if not self._resting:
            envelope = self._log_start(profile, self.blurred)
            snapshots = first = (envelope - profile.log_masses)[None]
            if self.times[-1] > 0:
                phi = profile.tilted(first[0], nudge) if nudge else first[0].copy()
                record, surpluses = profile.march(phi, self.times, stepping)
                snapshots, ends, error = record.snapshots, record.step_ends, float(record.clock["largest_error"])
                envelope = record.envelope
            # A population that starts at rest can be driven away by the others.
            squares = np.minimum(np.vstack([first, snapshots]) ** 2, 1) * profile.masses
            departures = np.sqrt(squares.reshape(len(squares), stack.count, -1).sum(axis=2).max(axis=0))
        envelope = stack.rows(np.maximum(envelope, profile.log_masses) if self.is_steady else envelope).max(axis=0)
        blocks = map(np.ascontiguousarray, np.split(snapshots, stack.count, axis=1))
        parts = zip(profile.references, blocks, departures.tolist(), surpluses, strict=True)
        own = [
            (reference, phi, envelope, ends, departure, gained, error) for reference, phi, departure, gained in parts
        ]
        everyone = [Run(*one) for one in own]
        return [PopulationRun(*one, everyone=everyone, whole=profile, index=k) for k, one in enumerate(own)]
