"""The solver for one of several populations. It solves them all, and shows the estimator its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.dense import Stencil
from fpsolve.discrete.energy import DiscreteEnergy, applied
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run, excess
from fpsolve.discrete.species import SpeciesEnergy, SpeciesRegularity
from fpsolve.discrete.start import Start
from fpsolve.kernels.flux import Links, jumps
from fpsolve.schemes.march import Stepping, march, system_of
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.scheme import Scheme, unless_same
from fpsolve.solvers.steady import NO_STEPS
from fpsolve.space.grid import Grid
from fpsolve.steady.nash import SpeciesReference, downstream, fixed_point, links_under, species_limit

FOREVER = np.array([np.inf])  # the times of an equilibrium


class Species(Scheme):
    """The fluxes of each population, about a fixed point of all. A flow near a family is solved without a limit."""

    is_gradient = False

    def links(self, energy: DiscreteEnergy, w: Array) -> Links:
        return SpeciesReference(_of_all(energy), w).links()

    def first_links(self, reference: Reference) -> Links:
        return cast(SpeciesReference, reference).links()

    def steady(self, energy: DiscreteEnergy, guess: Array, stable: bool) -> Reference:
        return fixed_point(_of_all(energy), guess)

    def uniform(self, energy: DiscreteEnergy) -> Reference:
        return SpeciesReference(_of_all(energy), -energy.fixed, is_steady=False)


def _of_all(energy: DiscreteEnergy) -> SpeciesEnergy:
    assert isinstance(energy, SpeciesEnergy)
    return energy


@dataclass(frozen=True, eq=False)
class PopulationRun(Run):
    """One population's part of a run. All share their steps, so these must keep the mass of each."""

    everyone: list[Run] = field(kw_only=True)
    whole: SpeciesReference = field(kw_only=True)
    index: int = field(kw_only=True)

    @property
    def species(self) -> Sequence[Run]:
        return self.everyone

    def between(self, stencil: Stencil, **changes: Any) -> Self:
        return super().between(stencil, everyone=[run.between(stencil) for run in self.everyone])

    def window(self, rows: Indices) -> tuple[Run, Indices]:
        run, places = super().window(rows)
        return (run if run is self else replace(run, everyone=[one.window(rows)[0] for one in self.everyone])), places  # type: ignore[call-arg]

    def field_change(self, row: int) -> Array:
        """Return the change of this population's U/D that all of them make."""
        energy, phi = _of_all(self.whole.energy), np.concatenate([run.phi[row] for run in self.everyone])
        if self.whole.is_steady:
            change = applied(energy.about(self.whole.mass), excess(self.whole.log_mass, phi))
        else:
            change = energy.fixed + energy(np.exp(self.whole.log_mass + phi))
        return np.asarray(energy.rows(change)[self.index])

    @property
    def mass_error(self) -> float:
        return max(run.mass_error for run in self.everyone)


@dataclass(frozen=True, eq=False, kw_only=True)
class SpeciesSolver(FlowSolver):
    """Solves for population `index` at `times`, or for its equilibrium if those are FOREVER.

    The target is a reference of all populations. Solvers that are copied from one another share their runs.
    """

    shared: SpeciesRegularity
    starts: tuple[Start, ...]
    scheme: Scheme = field(default_factory=Species)
    widths: Array | float = np.inf  # of the narrowest population, on each axis
    limit_known: bool = False  # whether the flow has been followed to the target already
    runs: dict[Any, Sequence[Run]] = field(default_factory=dict)

    @property
    def rough(self) -> bool:
        return self.shared.rough or super().rough

    @property
    def spacing(self) -> Array:
        return np.asarray(np.minimum(self.shared.spacing, np.minimum(self.widths, self.widest) / 2))

    def of(self, k: int) -> Self:
        start = self.starts[k] if self.starts else None
        return replace(self, index=k, regularity=self.shared.regularities[k], start=start)

    @property
    def rivals(self) -> list[Self]:
        moved = [(k, start._replace(law=law)) for k, start in enumerate(self.starts) for law in start.law.rivals]
        return [replace(self, starts=(*self.starts[:k], new, *self.starts[k + 1 :])).of(self.index) for k, new in moved]

    def covering(self, box: Array) -> Self:
        starts = tuple(start.covering(box) for start in self.starts)
        return replace(self, shared=self.shared.covering(box), starts=starts).of(self.index)

    def first_grid(self, grid: Grid) -> Grid:
        return grid  # the field of one population alone says nothing of its width

    def prepared(self, coarsest: Grid) -> Self:
        return replace(self, blurred=not self._for_equilibrium and self._needs_blur(coarsest))

    def for_limit(self) -> Self:
        return replace(self, times=FOREVER, blurred=False)

    def reference_on(self, grid: Grid, stable: bool = False) -> SpeciesReference:
        return cast(SpeciesReference, super().reference_on(grid))

    def _stepped(self, grid: Grid, stepping: Stepping, nudge: float) -> Run:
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
        if not self.is_steady or self.limit_known or (self._for_equilibrium and not self.stable):
            return None
        reference = cast(PopulationRun, runs[0]).whole
        if reference.energy.is_monotone and not reference.at_wall():
            return None
        limit = downstream(reference) if self._for_equilibrium else species_limit(reference, self.begin(reference)[1])
        return replace(self, target=limit, stable=False) if unless_same(limit, reference) else None

    @property
    def may_change_branch(self) -> bool:
        return self.is_steady and self.shared.rough and (self.stable or bool(self.starts)) and not self.index

    def limit_on(self, grid: Grid) -> Reference:
        if self._for_equilibrium and self.starts:
            return replace(self, target=None).reference_on(grid)
        return super().limit_on(grid)

    def limit_of(self, run: Run) -> Reference:
        return cast(PopulationRun, run).whole

    @property
    def _for_equilibrium(self) -> bool:
        return bool(self.times[-1] == np.inf)

    def _energy_on(self, grid: Grid) -> SpeciesEnergy:
        return SpeciesEnergy(self.shared, grid)

    def _needs_blur(self, grid: Grid) -> bool:
        return any(start.needs_blur(grid) for start in self.starts)

    def _log_start(self, grid: Grid, links: Links | None, blurred: bool) -> Array:
        assert links is not None
        layout, *parts = links
        blocks = zip(self.starts, *(np.split(part, len(self.starts), axis=1) for part in parts), strict=True)
        return np.concatenate([start.log_masses(grid, Links(layout, *own), blurred) for start, *own in blocks])

    def _targeted(self, grid: Grid) -> Self:
        reference = self.reference_on(grid)
        energy, links = _of_all(reference.energy), reference.links()
        masses = reference.mass if self.is_steady else self._start_masses(energy)
        # The curvature of U/D gives a width even on a grid that is too coarse to show it.
        slopes, widths = links_under(energy, energy(masses)).drift, []
        for axis, h in enumerate(grid.spacing):
            inside = links.rate[axis] > 0
            bends = abs(jumps(links.layout, slopes[axis])[axis]) * inside * np.roll(inside, -links.layout[axis, 1])
            largest = float(energy.rows(bends * masses).sum(axis=1).max())
            widths.append(h / math.sqrt(largest) if largest else np.inf)
        return replace(self.prepared(grid), target=reference, widths=np.array(widths))

    def _run_all(self, whole: SpeciesReference, stepping: Stepping, nudge: float) -> Sequence[Run]:
        """Return each population's run. One envelope covers all, so that no box cuts off a population that matters."""
        energy, envelope = _of_all(whole.energy), whole.log_mass
        snapshots, ends, error = np.zeros((1, len(envelope))), NO_STEPS, 0.0
        departures, surpluses = np.ones(energy.count), np.empty((energy.count, 0))
        moves: Array | float = 0.0
        if not self._for_equilibrium:
            links, first = self.begin(whole)
            snapshots, envelope = first[None], first + whole.log_mass
            if self.times[-1] > 0:
                phi = whole.tilted(first, nudge) if nudge else first.copy()
                record = march(whole, system_of(whole, links, None, ()), phi, self.times, stepping)
                snapshots, ends, envelope = record.snapshots, record.step_ends, record.envelope
                moves = record.moves if len(record.moves) else 0.0
                surpluses, error = record.surpluses.T, float(record.clock["largest_error"])
            # A population that starts in equilibrium can be driven away by the others.
            squares = np.minimum(np.vstack([first, snapshots]) ** 2, 1) * whole.mass
            departures = np.sqrt(squares.reshape(len(squares), energy.count, -1).sum(axis=2).max(axis=0))
        envelope = energy.rows(np.maximum(envelope, whole.log_mass) if self.is_steady else envelope).max(axis=0)
        blocks = map(np.ascontiguousarray, np.split(snapshots, energy.count, axis=1))
        parts = zip(whole.references, blocks, departures.tolist(), surpluses, strict=True)
        own = [(reference, phi, envelope, ends, size, gained, error) for reference, phi, size, gained in parts]
        everyone = [Run(*one) for one in own]
        return [PopulationRun(*one, moves=moves, everyone=everyone, whole=whole, index=k) for k, one in enumerate(own)]
