"""Two flows on the same grids and steps, so that their errors largely cancel in the distance between them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fpsolve.accuracy.estimator import Estimator
from fpsolve.accuracy.quantity import Reading
from fpsolve.accuracy.solution import Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run, excess
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.distances import DistanceBounds, Distances, transport_costs
from fpsolve.quantities.table import HEAVY, Table, light_tails
from fpsolve.schemes.march import Stepping
from fpsolve.schemes.richardson import Rules
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import Grid, hull

SAME_EQUILIBRIUM = 1e-9  # in log m: two isolated equilibria of one problem that are this close are one
LOG_MASS = 30.0  # the size of log m_ref, whose round-off counts where φ is no difference from one shared reference


@dataclass(frozen=True, eq=False)
class PairRun(Run):
    """The run of the first flow, with the `other` flow's φ about the same reference."""

    other: Array = field(kw_only=True)
    apart: bool = False  # whether it had a reference of its own, whose round-off then counts


@dataclass(frozen=True, eq=False)
class Pair(SteadySolver):
    """Solves both `flows`, on grids that get at least as fine as `resolution`."""

    flows: tuple[FlowSolver, ...] = ()
    resolution: Array | float = np.inf

    @property
    def rough(self) -> bool:
        return any(flow.rough for flow in self.flows)

    @property
    def smooth_start(self) -> bool:
        return all(flow.smooth_start for flow in self.flows)

    @property
    def rules(self) -> Rules:
        return self.flows[0].rules

    @property
    def spacing(self) -> Array:
        return np.asarray(np.minimum(np.min([flow.spacing for flow in self.flows], axis=0), self.resolution))

    def covering(self, box: Array) -> Self:
        return replace(self, flows=tuple(flow.covering(box) for flow in self.flows))

    def first_grid(self, grid: Grid) -> Grid:
        for flow in self.flows:
            grid = flow.first_grid(grid)
        return grid

    def targeted(self, grid: Grid) -> Self:
        # A box that holds both flows need not keep the symmetry of either.
        return replace(self, flows=tuple(replace(flow.targeted(grid), mirrors=()) for flow in self.flows))

    def prepared(self, coarsest: Grid) -> Self:
        flows = tuple(flow.prepared(coarsest) for flow in self.flows)
        return replace(self, flows=flows, blurred=any(flow.blurred for flow in flows))

    def run(self, grid: Grid, stepping: Stepping, nudge: float = 0.0) -> Run:
        (first, second), stepping = self.flows, stepping._replace(sweeps=0.0)  # with the same steps their errors cancel
        a, b = first.run(grid, stepping, nudge), second.run(grid, stepping)
        ends = np.union1d(a.step_ends, b.step_ends)
        if stepping.schedule is None and len(ends):
            return self.run(grid, stepping._replace(schedule=ends), nudge)
        shift = b.reference.log_mass - a.reference.log_mass
        if (
            first.regularity.problem is second.regularity.problem
            and abs(shift).max() < SAME_EQUILIBRIUM
            and not first.in_family
        ):
            shift[:] = 0.0
        envelope = np.maximum(a.envelope, b.envelope)
        departure, error = max(a.departure, b.departure), max(a.step_error, b.step_error)
        other, apart = b.phi + shift, bool(shift.any())
        return PairRun(a.reference, a.phi, envelope, ends, departure, step_error=error, other=other, apart=apart)


class Separations(Distances):
    """W₁ or W₂ between the flows of a pair, in one dimension. The scale exceeds the value by its round-off."""

    def read(self, run: Run, entries: Indices) -> Reading:
        assert isinstance(run, PairRun)
        reference, own, other = run.reference, run.phi[self.rows[entries]], run.other[self.rows[entries]]
        pairs = zip(own, other, strict=True)
        values = np.array([self._measure(run, reference.log_mass + b, a - b) for a, b in pairs])
        # Each flow is known to a share of its distance from the reference, and the difference no better.
        sizes = (abs(excess(reference.log_mass, own)) + abs(excess(reference.log_mass, other))).sum(axis=1)
        if run.apart or run.starts_at_limit:
            sizes += LOG_MASS
        unseen = run.noise * np.ptp(run.grid.box, axis=1).max() * sizes
        return Reading(values, (values.T + unseen).T)

    def integrands(self, run: Run, entries: Indices) -> Array:
        assert isinstance(run, PairRun)
        own, other = run, replace(run, phi=run.other)
        if not run.reference.is_steady:  # the reference is then no law that the flows come near
            return np.asarray((own.masses + other.masses)[self.rows[entries]])
        return super().integrands(own, entries) + super().integrands(other, entries)

    def floor(self, run: Run, reading: Reading) -> Array:
        return np.asarray(super().floor(run, reading) + (reading.scale - reading.values))


class SeparationBounds(Separations, DistanceBounds):
    """The bounds on the same in several dimensions."""


def separation(first: Solution, second: Solution, order: int) -> Estimate:
    """Return the Wasserstein distance between two solutions on one domain, at each of their common times."""
    estimators = tuple(_paired(a, b) for a, b in zip(first.estimators, second.estimators, strict=True))
    tails = second.tails if second.tails and second.tails.heavy else first.tails
    solution = replace(first, rtol=min(first.rtol, second.rtol), estimators=estimators, tails=tails)
    table = Table(len(solution.times))
    for own in (first, second):
        table.close(~light_tails(own, lambda _, squares: squares ** (order / 2)), HEAVY)
    return transport_costs(solution, solution.estimate, table, order, (Separations, SeparationBounds))[:, 0]


def _paired(*estimators: Estimator) -> Estimator:
    flows = tuple(estimator.solver for estimator in estimators if isinstance(estimator.solver, FlowSolver))
    # The trial runs judge the spacing by the first flow alone, so each flow's own grids set a limit.
    spacings = [(base[0].fallback or base[0]).grid(2).spacing for estimator in estimators if (base := estimator.base)]
    pair = Pair(flows[0].regularity, flows=flows, resolution=np.min(spacings, axis=0) if spacings else np.inf)
    return Estimator(pair, hull(*(estimator.box for estimator in estimators)))
