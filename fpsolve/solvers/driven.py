"""What is solved on grid after grid when there is a drift, or a dependence on time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.flux import Links, jumps, slope
from fpsolve.kernels.motion import Motion, Room, System
from fpsolve.kernels.relaxing import Relaxing
from fpsolve.model.stops import SHARP
from fpsolve.schemes.march import Mirror, Stepping, links_of, march, step_through, symmetries, system_of, tilt
from fpsolve.solvers.flow import TRANSPORT_TRIAL_CELLS, FlowSolver
from fpsolve.solvers.steady import NO_STEPS, SteadySolver
from fpsolve.space.grid import Grid
from fpsolve.steady.driven import DrivenReference, driven_links, reversed_links, steady_state
from fpsolve.steady.limits import attracts, limit_from, plain_system, uniform_reference


class Changing:
    """φ′ with the coefficients of each time. `strain` is the largest typical |z| that the mass has met on each axis."""

    def __init__(self, reference: Reference, stops: Array, end: float) -> None:
        assert isinstance(reference.energy.regularity, DrivenRegularity)
        self.reference, self.regularity, self.links = reference, reference.energy.regularity, links_of(reference)
        self.stops, self.gap = np.append(0.0, stops), SHARP * end
        self.strain = np.zeros(reference.grid.dimension)
        steady = not any(b.timed for b in self.regularity.problem.drift)
        self._moving = [(c, self.regularity.course(V, reference.grid)) for c, V in self.regularity.moving]
        self._work_at = self.regularity.work(reference.grid)
        self._work = self._work_at(0.0) if steady else None
        self._unshifted = np.zeros(reference.grid.size)

    def links_at(self, t: float, phi: Array) -> Links:
        """Return the links with z = (the jump of U_t[m] − ∫b_t) / D(t)."""
        energy, regularity = self.reference.energy, self.regularity
        # A step that starts on a switch belongs to what comes after it.
        t = max(t, self.stops[self.stops.searchsorted(t + self.gap) - 1] + self.gap) if self.gap else t
        potential, diffusion = energy.fixed, regularity.problem.diffusion_at(t)
        if energy.has_field:
            mass = np.exp(np.fmin(phi - phi.max(), 0.0))
            potential = potential + energy(mass / mass.sum())
        potential = sum((c * V(t) for c, V in self._moving), energy.diffusion * potential)
        z = jumps(self.links.layout, potential)
        if regularity.problem.drift:
            z -= self._work_at(t) if self._work is None else self._work
        z *= 1 / diffusion
        rate = self.links.rate
        if diffusion != energy.diffusion:
            rate = rate * (diffusion / energy.diffusion)
        return Links(self.links.layout, rate, z, z)

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        links = self.links_at(t, phi)
        slope(links, phi, self._unshifted, out, couplings, room.scratch)
        if len(couplings):  # a step begins, so φ is no trial value
            self.note(links, phi)

    def note(self, links: Links, phi: Array) -> None:
        """Raise the strain to that of some links, under the mass m ∝ e^φ."""
        mass = np.exp(phi - phi.max())
        self.strain = np.maximum(self.strain, np.expm1(np.log1p(abs(links.drift)) @ mass / mass.sum()))


@dataclass(frozen=True, eq=False)
class DrivenSteadySolver(SteadySolver):
    """Solves for the steady state near `target`, or else near the field of `start`, or else any."""

    def reference_on(self, grid: Grid, stable: bool = False) -> Reference:
        if self.target is not None and self.target.grid is grid:
            return self.target
        energy, w = DiscreteEnergy(self.regularity, grid), np.zeros(grid.size)
        if self.target is not None:
            w = self.target.carried_to(energy)
        elif energy.has_field and self.start is not None:
            blurred = self.start.needs_blur(grid)
            w = energy(np.exp(self.start.log_masses(grid, driven_links(energy, w), blurred)))
        reference = steady_state(energy, w)
        if stable and energy.has_field and not attracts(reference):
            with suppress(NoEquilibriumError):  # a flow that cycles leaves only the unstable state
                return limit_from(energy, reference.log_mass + 0.3 * tilt(grid))
        return reference

    def retargeted(self, runs: Sequence[Run]) -> Self | None:
        return None


@dataclass(frozen=True, eq=False)
class DrivenSolver(FlowSolver):
    """Solves for a driven flow. Steps end on the `stops`. If `is_steady`, the reference is the steady limit."""

    stops: Array = field(kw_only=True)
    trial_cells = TRANSPORT_TRIAL_CELLS

    @property
    def smooth_start(self) -> bool:
        return super().smooth_start and not self.regularity.problem.timed

    def reference_on(self, grid: Grid, stable: bool = False) -> Reference:
        if self.is_steady:
            return self.for_limit().reference_on(grid)
        return uniform_reference(DiscreteEnergy(self.regularity, grid))

    def for_limit(self) -> SteadySolver:
        return DrivenSteadySolver(self.regularity, self.target)

    def retargeted(self, runs: Sequence[Run]) -> Self | None:
        reference = runs[-1].reference
        if not (self.is_steady and reference.energy.has_field):
            return None
        limit = limit_from(reference.energy, runs[-1].phi[-1] + reference.log_mass, self.mirrors)
        return None if abs(limit.mass - reference.mass).sum() < 1e-6 else replace(self, target=limit)

    def begin(self, reference: Reference) -> tuple[Links, Array]:
        links = links_of(reference)
        if self.regularity.problem.timed:
            links = Changing(reference, NO_STEPS, 0.0).links_at(0.0, reference.log_mass)
        return links, self.origin.log_masses(reference.grid, links, self.blurred) - reference.log_mass

    def _targeted(self, grid: Grid) -> Self:
        solver = self.prepared(grid)
        if not self.is_steady:
            return replace(solver, mirrors=())
        reference = uniform_reference(DiscreteEnergy(self.regularity, grid))
        links, phi = solver.begin(reference)
        mirrors = tuple(
            mirror for mirror in symmetries(reference, phi, links) if _keeps_drift(reference.energy, mirror)
        )
        target = limit_from(reference.energy, phi + reference.log_mass, mirrors) if self.regularity.has_field else None
        return replace(solver, target=target, mirrors=mirrors)

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        phi, end = self.begin(reference)[1], float(self.times[-1])
        departure = float(np.sqrt(reference.mass @ np.minimum(phi * phi, 1)))
        if not end:
            return self._at_start(Run(reference, phi[None], phi + reference.log_mass, NO_STEPS, departure))
        compiled = not (self.is_steady or self.regularity.problem.timed)
        system = (
            plain_system(reference, phi, ())
            if compiled
            else system_of(reference, links_of(reference), None, self.mirrors)
        )
        motion: Motion = reference.motion()
        apart = abs(self.stops[:, None] - self.times).min(axis=1) > SHARP * end / 2
        stops = np.union1d(self.times, self.stops[apart & (self.stops < end)])
        if self.regularity.problem.timed:
            system, motion = system._replace(smallest=1.0), Changing(reference, self.stops, end)
        elif self.is_steady and self.regularity.has_field:
            motion = Relaxing(reference.energy.about(reference.mass), reversed_links(system.links), np.zeros(len(phi)))
        elif self.is_steady:
            system = system._replace(links=reversed_links(system.links))
        if stepping.schedule is not None and isinstance(motion, Changing):
            stepping = stepping._replace(schedule=np.union1d(stepping.schedule, stops))
        step = step_through if isinstance(motion, Changing) else march  # which may interpolate across a switch
        phi = phi + nudge * tilt(reference.grid)
        record = step(reference, system, phi, stops, stepping, motion)
        if isinstance(motion, Changing):
            motion.note(motion.links_at(end - 2 * motion.gap, phi), phi)
            # The spacing is chosen from the links of a run. Let them show the coldest or the fastest moment.
            links = system.links._replace(drift=2 * motion.strain[:, None] * np.ones(len(phi)))
            reference = DrivenReference(reference.energy, reference.log_mass, links, 0.0, False)
        snapshots = record.snapshots[stops.searchsorted(self.times)]
        return Run.marched(reference, snapshots, record, departure)


def _keeps_drift(energy: DiscreteEnergy, mirror: Mirror) -> bool:
    """Return whether a reflection leaves the drift unchanged: components along reversed axes change sign."""
    values = [b(*energy.grid.points) for b in energy.regularity.problem.drift]
    images = (np.flip(b, mirror) * (-1 if axis in mirror else 1) for axis, b in enumerate(values))
    return all(abs(b - image).max() <= 4e-15 * abs(b).max() for b, image in zip(values, images, strict=True))
