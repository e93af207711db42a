"""The schemes and the solver for flows that lose mass or gain it. φ belongs to the normalised law."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.dense import Stencil
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run
from fpsolve.discrete.sinks import sinks_on
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.flux import Links, slope
from fpsolve.kernels.motions.leaking import MOST_CHANGE, Leaking
from fpsolve.kernels.stepper import Record
from fpsolve.model.laws import Dirac
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.exact import march_exactly
from fpsolve.schemes.march import Mirror, Stepping, links_of, march, system_of, tilt
from fpsolve.solvers.driven import PUSH, Driven
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.scheme import Course, unless_same
from fpsolve.solvers.timed import Changing, Timed
from fpsolve.space.grid import lengths
from fpsolve.steady.driven import relaxing, reversed_links, steady_state
from fpsolve.steady.havens import havens
from fpsolve.steady.limits import attracts, limit_from
from fpsolve.steady.quasi import QuasiStationary, loss_rate_of

CLEARANCE = 4.0  # cells between a narrow start and an absorbing wall, at which its blur no longer reaches the wall
NARROW = 8.0  # the extent of a start over the width that stands for it
NODES = 4  # of Gauss's rule in time, on each step
EXACT_NODES, EXACT_PANELS = 6, 4  # for each look of an exact march: no control run checks these, and they err by 1e-11
FOLDS, MOST_FOLDS = 1.0, 50.0  # e-folds of the mass on one panel of that rule, and after which no more panels are added


class Leaky(Driven):
    """The fluxes with exits and growth, about the quasi-stationary law or else the uniform density."""

    def havens(self, regularity: Regularity) -> Array | None:
        return havens(regularity, (0.0,))

    def steady(self, energy: DiscreteEnergy, guess: Array, stable: bool) -> Reference:
        reference = steady_state(energy, guess, QuasiStationary)
        if stable and energy.has_field and not attracts(reference):
            with suppress(NoEquilibriumError):
                return self._limit(energy, reference.log_mass + PUSH * tilt(energy.grid), ())
        return reference

    def first_limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        if reference.energy.has_field:
            return self._limit(reference.energy, phi + reference.log_mass, mirrors)
        return self.steady(reference.energy, np.zeros(len(phi)), False)

    def other_limit(self, flow: Course, runs: Sequence[Run]) -> Reference | None:
        reference = runs[-1].reference
        return unless_same(
            self._limit(reference.energy, runs[-1].last_phi + reference.log_mass, flow.mirrors), reference
        )

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        return reference, _marched(reference, phi, flow.times, stepping, flow.mirrors)

    def _limit(self, energy: DiscreteEnergy, log_mass: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        return limit_from(energy, log_mass, mirrors, _marched, QuasiStationary)


def _marched(reference: Reference, phi: Array, times: Array, stepping: Stepping, mirrors: tuple[Mirror, ...]) -> Record:
    energy, links, steady = reference.energy, links_of(reference), reference.is_steady
    if steady and not energy.has_field:  # h = e^(λt) m/m∞ follows the reversed chain, which has no loss
        return march(reference, system_of(reference, reversed_links(links), None, mirrors), phi, times, stepping)
    sinks, system = sinks_on(energy.regularity, energy.grid), system_of(reference, links, None, mirrors)
    if stepping.sweeps and not energy.has_field:
        return march_exactly(system, phi, times, stepping.tolerance, stepping.sweeps, -sinks.losses(links))
    change, answer = relaxing(reference)
    motion = Leaking(change, sinks.growth() + loss_rate_of(reference), sinks.faces(links), answer)
    if not steady:
        system, stepping = system._replace(smallest=1.0), _unfading(stepping)
    return march(reference, system, phi, times, stepping, motion)


def _unfading(stepping: Stepping) -> Stepping:
    """About the uniform density φ does not decay. Steps for e^(λt) φ would lose their order at the walls."""
    return stepping._replace(fading=0.0)


class Draining(Changing):
    """φ′ with the coefficients, the exits and the growth of each time."""

    def add_sources(self, links: Links, t: float, phi: Array, out: Array) -> None:
        out -= sinks_on(self.regularity, self.reference.grid).losses(links, self.moment(t))
        if not 1 / MOST_CHANGE < np.exp(phi).mean() < MOST_CHANGE:
            out[:] = np.nan  # which shortens the step


class TimedLeaky(Timed):
    """The same with the coefficients of each moment."""

    def havens(self, regularity: Regularity) -> Array | None:
        assert isinstance(regularity, DrivenRegularity)
        return havens(regularity, tuple(regularity.views.tolist())) if regularity.problem.growth else None

    def motion(self, reference: Reference, end: float) -> Changing:
        return Draining(reference, self.stops, end)

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        return super().march(flow, reference, links, phi, _unfading(stepping))


@dataclass(frozen=True, eq=False)
class LeakyRun(Run):
    """A run that also knows how much mass is left, and where the rest went."""

    solver: "LeakySolver" = field(kw_only=True)
    stepping: Stepping = field(kw_only=True)
    nudge: float = field(kw_only=True)
    log_masses: Array = field(
        kw_only=True
    )  # log ∫m + λt at the ends of the steps, where λ is the reference's loss rate

    def between(self, stencil: Stencil, **changes: Any) -> Self:
        return super().between(stencil, solver=replace(self.solver, times=stencil.times))

    @cached_property
    def survival(self) -> Array:
        """∫m at each time."""
        times, ends = self.solver.times, self.step_ends
        stencil = self.dense and self.dense.stencil
        logs = self.log_masses[ends.searchsorted(stencil.knots if stencil else times).clip(0, len(ends) - 1)]
        logs = stencil(logs) if stencil else logs
        return np.asarray(np.exp(logs - loss_rate_of(self.reference) * times))

    def kept_mass(self, times: Array) -> Array:
        return np.asarray(self.survival * self.totals)

    @cached_property
    def outflow(self) -> Array:
        """The rate of loss through each wall, in shape (times, axes, 2)."""
        sinks = sinks_on(self.reference.energy.regularity, self.grid)
        if self._changing is None:
            rates = sinks.through_walls(links_of(self.reference), self.masses)
        else:
            rates = np.concatenate([sinks.through_walls(self._links(k), m[None]) for k, m in enumerate(self.masses)])
        return np.asarray(rates * self.survival[:, None, None])

    def rises(self, rows: Indices) -> Array:
        """Return for some rows and each wall about how fast the outflow rises, as d log / d log t."""
        if self._changing is not None and len(rows) > 1:
            return np.concatenate([self.rises(row) for row in rows[:, None]])
        sinks, links = sinks_on(self.reference.energy.regularity, self.grid), self._links(rows[0])
        times, masses, plain = self.solver.times[rows], self.masses[rows], links._replace(imbalance=links.drift)
        speeds, shift = np.empty(masses.shape), np.zeros(self.grid.size)
        couplings, scratch = np.empty((0, *links.rate.shape)), np.empty((2, len(shift)))
        for logs, speed in zip(self.phi[rows] + self.reference.log_mass, speeds, strict=True):
            slope(plain, logs, shift, speed, couplings, scratch)
        change, size = (
            sinks.through_walls(links, m) for m in (masses * (speeds - sinks.losses(links, times[0])), masses)
        )
        return np.asarray(np.where(size > 0, times[:, None, None] * change / np.maximum(size, 1e-320), np.inf))

    @cached_property
    def integrals(self) -> tuple[Array, Array]:
        """∫ outflow dt and ∫ survival dt up to each time, by Gauss's rule on each step of this run."""
        times, ends = self.solver.times, np.append(0.0, self.step_ends)
        logs = np.append(0.0, self.log_masses) - loss_rate_of(self.reference) * ends
        folds = np.append(0.0, abs(np.diff(logs)).cumsum())
        most = np.interp(MOST_FOLDS, np.maximum.accumulate(np.maximum.accumulate(logs) - logs), folds)
        edges = np.unique([*ends, *times, *np.interp(np.arange(FOLDS, most, FOLDS), folds, ends)])
        if not self.is_stepped:  # then the flow is smooth in √t
            shares = np.linspace(0, 1, EXACT_PANELS * (len(ends) - len(times)), endpoint=False)
            edges = np.union1d(edges, times[-1] * shares**2)
        points, weights = np.polynomial.legendre.leggauss(count := NODES if self.is_stepped else EXACT_NODES)
        halves = np.diff(edges)[:, None] / 2
        nodes, rows = np.unique(np.append(edges[:-1, None] + halves * (1 + points), times[-1]), return_inverse=True)
        stepping = self.stepping._replace(schedule=nodes, budget=np.inf, sweeps=0.0 if self.is_stepped else np.inf)
        dense = replace(self.solver, times=nodes).run_about(self.reference, stepping, self.nudge)
        rows, last = rows[:-1].reshape(-1, count), edges.searchsorted(times) - 1

        def integral(values: Array) -> Array:
            return np.asarray(np.einsum("pn,pn...->p...", halves * weights, values[rows]).cumsum(axis=0)[last])

        return integral(dense.outflow), integral(dense.survival)

    @cached_property
    def _changing(self) -> Changing | None:
        scheme = self.solver.scheme
        if isinstance(scheme, Timed):
            return Changing(self.reference, scheme.stops, float(self.solver.times[-1]))
        return Changing(self.reference, np.empty(0), 0.0) if self.reference.energy.has_field else None

    def _links(self, row: int) -> Links:
        """Return the links at one of the times, just before any switch."""
        if (changing := self._changing) is None:
            return links_of(self.reference)
        return changing.links_at(self.solver.times[row] - 2 * changing.gap, self.phi[row] + self.reference.log_mass)


class LeakySolver(FlowSolver):
    """Solves for the normalised law, and keeps what each renormalising took as the change of the mass."""

    @property
    def spacing(self) -> Array:
        return np.minimum(super().spacing, self.clearance)

    @property
    def rough(self) -> bool:
        return super().rough or self.times[-1] == 0  # where h₀ has a pole at a wall

    @property
    def clearance(self) -> Array:
        """The spacing that tells a narrow start from the walls. On coarser grids it loses too little, all alike."""
        extent, domain = self.origin.extent, self.regularity.domain
        spacing = np.full(domain.dimension, np.inf)
        for axis, end in domain.absorbing if self.times[-1] else ():
            distance = max(abs(extent.mode[axis] - domain.box[axis, end]), lengths(extent.box)[axis] / NARROW)
            spacing[axis] = min(spacing[axis], distance / CLEARANCE)
        return spacing

    def begin(self, reference: Reference) -> tuple[Links, Array]:
        """On a line, a point is blurred as the drift would carry it. From midway it then excites no odd mode."""
        links, phi = super().begin(reference)
        if isinstance(self.origin.law, Dirac) and len(links.layout) == 1 and not links.layout[0, 2]:
            (z,) = links.drift
            phi = phi - (np.cumsum(z) - z) / 2
            phi -= np.logaddexp.reduce(phi + reference.log_mass)
        return links, phi

    def run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> LeakyRun:
        run = super()._run_about(reference, stepping, nudge)
        parts: dict[str, Any] = {f.name: getattr(run, f.name) for f in fields(run)} | {"surpluses": 0.0}
        return LeakyRun(
            **parts, solver=self, stepping=stepping, nudge=nudge, log_masses=np.log1p(run.surpluses).cumsum()
        )

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        return self.run_about(reference, stepping, nudge)
