"""Solving a flow with nothing fixed: finding its limit, its tails and its first grids."""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.solution import Pinned, Solution
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.reference import Unconverged
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.start import examine
from fpsolve.discrete.support import UNDERFLOWS, edges, underflows_in_box
from fpsolve.errors import NoEquilibriumError
from fpsolve.model.laws import Dirac, Law
from fpsolve.model.phase import PhaseProblem
from fpsolve.model.problem import Problem
from fpsolve.quantities.finiteness import finite_norms
from fpsolve.quantities.observables import Bulk, Norms
from fpsolve.runtime.caching import cached_property
from fpsolve.solvers.flow import FlowSolver
from fpsolve.space.grid import Domain, hull
from fpsolve.steady.collapse import refuse_certain_collapse
from fpsolve.tails.box import centred, depth_for, outline, well, within_reach
from fpsolve.tails.far_field import HEAVY, UNCONFINED
from fpsolve.tails.tails import Tails

NEAR_THRESHOLD = "the tails are too near the threshold to tell whether the norm is finite"


class Trajectory:
    """A `solution` at `times`. `no_limit` says why there is no m∞, if there is none."""

    def __init__(self, solution: Solution, no_limit: str = "") -> None:
        self.solution, self.no_limit = solution, no_limit
        self.causes: list[str] = []  # why the results that rtol applies to miss it
        self._norms: dict[float, Outcome] = {}

    @property
    def solver(self) -> FlowSolver:
        """The solver for the last stretch of times."""
        return _flow_solver(self.solution.estimators[-1])

    @cached_property
    def at_start(self) -> "Trajectory":
        """The same flow at time zero alone, more finely: its norms are bounds that others are set against."""
        return self.at(np.zeros(1), self.solution.rtol / 10)

    def at(self, times: Array, rtol: float | None = None) -> "Trajectory":
        """Return the same flow at other times: all positive, or zero alone."""
        solution = self.solution
        estimator = Estimator(replace(self.solver, times=times), solution.estimators[-1].box)
        return Trajectory(
            replace(solution, times=times, estimators=(estimator,), rtol=rtol or solution.rtol), self.no_limit
        )

    def reach(self, moments: Indices, p: Array) -> Array | None:
        """Return for pairs of a time and p a box around the starting points that feed ∫hᵖ dm∞, if any matters."""
        solution = self.solution
        if solution.tails is None or not (p > 1).any():
            return None
        return solution.tails.origins(solution.times[moments], p, depth_for(solution.rtol) - 8)

    def norms(self, p: Array, pinned: Pinned | None) -> Outcome:
        """Return log‖h‖_p / (p − 1) for every time and exponent, flattened."""
        count = len(self.solution.times)
        if new := [q for q in dict.fromkeys(p.tolist()) if q not in self._norms]:
            value, error, causes = self.norms_at(*self._pairs(np.array(new)))
            for k, q in enumerate(new):
                self._norms[q] = Outcome(value[k :: len(new)], error[k :: len(new)], causes[k :: len(new)])
        values, errors, reasons = zip(*(self._norms[q] for q in p.tolist()), strict=True)
        outcome = Outcome(
            np.array(values).ravel("F"), np.array(errors).ravel("F"), [row[k] for k in range(count) for row in reasons]
        )
        if pinned is None:
            return outcome
        moments, exponents = self._pairs(p)
        value, error, causes = pinned.compare(Norms(self.solution.rows(moments), exponents), moments, outcome)
        infinite = np.isinf(outcome.value)
        return Outcome(np.where(infinite, np.inf, value), np.where(infinite, 0.0, error), causes)

    def settled(self, p: Array) -> Self:
        """Solve for what rtol applies to: the norms of these exponents, and the bulk at times that have none."""
        known = np.zeros(len(self.solution.times), dtype=bool)
        if len(p):
            value, _, self.causes = self.norms(p, None)
            known[:] = np.isfinite(value).reshape(len(known), -1).any(axis=1)
        self.causes += self.bulk((~known).nonzero()[0])
        for estimator in self.solution.estimators[:-1]:
            estimator.wants_base = False  # or whatever is first asked about time zero would shape later answers
        return self

    def bulk(self, moments: Indices) -> list[str]:
        """Settle the mean and the spread at some times, and return why any misses rtol."""
        solution = self.solution
        if solution.times[0] == 0 and len(solution.times) > 1:
            moments = moments[moments > 0]
        if not len(moments):
            return []
        causes = solution.estimate(Bulk(solution.rows(moments), solution.domain.dimension), moments).causes
        return (
            []
            if solution.times[-1] == 0 and isinstance(_flow_solver(solution.estimators[0]).origin.law, Dirac)
            else causes
        )

    def _pairs(self, p: Array) -> tuple[Indices, Array]:
        count = len(self.solution.times)
        return np.arange(count).repeat(len(p)), np.concatenate([p] * count)

    def finite_at(self, moments: Indices, p: Array) -> tuple[Mask, Mask]:
        """Return whether log‖h‖_p is certainly finite, and certainly infinite, for pairs of a moment and p."""
        solution = self.solution
        first = _flow_solver(solution.estimators[0])
        return finite_norms(first.origin, first.regularity, solution.tails, solution.times, moments, p)

    def norms_at(self, moments: Indices, p: Array, most_cells: float = np.inf) -> Outcome:
        """Return log‖h‖_p / (p − 1) for pairs of a moment and p."""
        solution = self.solution
        norms = Norms(solution.rows(moments), p)
        if self.no_limit:
            return Outcome.unknown(norms)._replace(causes=[self.no_limit] * len(p))
        finite, infinite = self.finite_at(moments, p)
        norms.reach, norms.most_cells = self.reach(moments, np.where(finite, p, 1.0)), most_cells
        # For p ≤ 0 the integrand is largest where the start is least, so no cell may have underflowed.
        start, faint = _flow_solver(solution.estimators[0]).origin, finite & (p <= 0) & (solution.times[moments] == 0)
        faint &= faint.any() and edges(start).depth < np.inf
        hopeless = faint & (faint.any() and underflows_in_box(start))
        outcome = solution.estimate(norms, moments, finite & ~hopeless)
        outcome.value[infinite], outcome.error[infinite] = np.inf, 0.0
        for k in (faint & np.isnan(outcome.value)).nonzero()[0]:
            outcome.causes[k] = UNDERFLOWS
        for k in (~finite).nonzero()[0]:
            outcome.causes[k] = "" if infinite[k] else getattr(solution.tails, "doubt", NEAR_THRESHOLD)
        return outcome


def trace(
    problem: Problem, domain: Domain, law: Law, times: Array, rtol: float, p: Array, plain: bool = False
) -> Trajectory:
    """Solve for the norms of the listed exponents, or for the mean and the spread where there are none."""
    solver, box, tails = first_solver(problem, domain, law, times, rtol)
    solver, no_limit = replace(solver, plain=plain), ""
    try:
        refuse_certain_collapse(solver.regularity)
        if solver.is_steady:
            return _with_limit(solution_of(solver, box, times, rtol, tails), p[p != 1])
    except (NoEquilibriumError, Unconverged) as error:
        no_limit = str(error)
    no_limit = no_limit or (tails.refusal if tails else UNCONFINED)
    return Trajectory(solution_of(replace(solver, is_steady=False), box, times, rtol, tails), no_limit).settled(p[:0])


def first_solver(
    problem: Problem, domain: Domain, law: Law, times: Array, rtol: float
) -> tuple[FlowSolver, Array, Tails | None]:
    """Return a solver for the positive times, a generous box, and the tails as far as they are known yet."""
    depth, box, tails, is_steady = depth_for(rtol), domain.box, None, True
    extent = law.extent(domain, depth - 6)
    if domain.free:
        m = outline(law, domain, extent)
        found = well(problem, domain, depth, m)
        spread = np.array([-2.0, 2.0]) * math.sqrt(problem.diffusion * depth * (times[-1] or 1e-12))
        box = hull(extent.box, found[0].box) if found else extent.box + spread
        tails = Tails(problem, domain, box, extent.mode, [found[1] if found else m], law)
        is_steady = found is not None and (tails.confined or tails.may_vary)
        if tails.heavy:
            core = law.extent(domain, 4.0)
            inner = well(problem, domain, 4.0 if (tails.b.power < HEAVY).any() else depth, m)
            box = within_reach(box, hull(core.box, inner[0].box) if inner else core.box + spread)
            extent = core._replace(box=np.clip(extent.box, box[:, :1], box[:, 1:]))
            tails = Tails(problem, domain, box, extent.mode, tails.measures, law)
        box = centred(box, domain, law)
    start, later = examine(law, domain, extent, box), times[times > 0] if times[-1] else times
    solver = FlowSolver(Regularity(problem, domain, box), start=start, times=later.copy(), is_steady=is_steady)
    if isinstance(problem, PhaseProblem):
        from fpsolve.solvers.kinetic import as_kinetic

        solver, tails = as_kinetic(solver, tails)
    return solver, box, tails


def solution_of(solver: FlowSolver, box: Array, times: Array, rtol: float, tails: Tails | None) -> Solution:
    solvers = [replace(solver, times=np.zeros(1))] * bool(times[0] == 0 < times[-1]) + [solver]
    return Solution(solver.regularity.domain, times, rtol, tuple(Estimator(one, box) for one in solvers), tails)


def _with_limit(solution: Solution, p: Array) -> Trajectory:
    path, times, tails = Trajectory(solution), solution.times, solution.tails
    moments = np.arange(len(times))
    if tails is not None and tails.may_vary:
        path.bulk(moments)
        run = solution.finest
        masses = [
            np.exp(_flow_solver(solution.estimators[-1]).begin(run.reference)[1] + run.reference.log_mass),
            *run.masses,
        ]
        measures = [run.grid.measure(mass) for mass in [masses[0]] * int(times[0] == 0) + masses + [run.reference.mass]]
        tails = type(tails)(tails.problem, tails.domain, run.grid.box, tails.origin, measures, tails.law)
        tails.require_confined()
        path = Trajectory(replace(solution, tails=tails))
    return path.settled(p)


def _flow_solver(estimator: Estimator) -> FlowSolver:
    assert isinstance(estimator.solver, FlowSolver)
    return estimator.solver
