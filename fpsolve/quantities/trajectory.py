"""The norms of a flow, and what else its tolerance applies to."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.solution import Pinned, Solution
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.support import UNDERFLOWS, edges, underflows_in_box
from fpsolve.model.laws import Dirac, Gaussian
from fpsolve.model.mobility import REMOTE, has_remote_wall
from fpsolve.quantities.finiteness import finite_norms
from fpsolve.quantities.observables import Bulk, Norms
from fpsolve.runtime.caching import cached_property
from fpsolve.solvers.flow import FlowSolver
from fpsolve.space.grid import Grid
from fpsolve.tails.box import depth_for
from fpsolve.tails.tails import NEAR_THRESHOLD

AT_A_WALL = "the density is not known well enough at a wall, or far out, to tell whether the norm is finite"
GLANCE_CELLS, HIGH_UP = 16, 20.0  # on each axis; and the height of V/D from which m∞ has no mass to speak of
START_GAIN = 10  # how much more finely the norms of the start are solved for
SHALLOWER = 8  # e-folds less than the depth of a box, to which the starting points of a norm are followed

T = TypeVar("T")


class Trajectory:
    """A `solution` at `times`. `no_limit` says why there is no m∞, if there is none."""

    def __init__(self, solution: Solution, no_limit: str = "") -> None:
        self.solution, self.no_limit = solution, no_limit
        self.causes: list[str] = []  # why the results that rtol applies to miss it
        self.is_put_off = False  # whether the norms that rtol applies to were left until they are asked for
        self.known_norms: dict[float, Outcome] = {}
        self._kept: dict[object, Any] = {}

    def kept(self, make: Callable[["Trajectory"], T]) -> T:
        """Return what several measures share, made on the first call."""
        if make not in self._kept:
            self._kept[make] = make(self)
        found: T = self._kept[make]
        return found

    @property
    def solver(self) -> FlowSolver:
        """The solver for the last stretch of times."""
        return flow_solver_of(self.solution.estimators[-1])

    @property
    def doubt(self) -> str:
        """Why the tails leave open whether a norm is finite."""
        if self.solver.regularity.walls:
            return AT_A_WALL
        if has_remote_wall(self.solver.regularity.problem, self.solution.domain, self.solver.regularity.box):
            return REMOTE
        return NEAR_THRESHOLD if self.solution.tails is None else self.solution.tails.doubt

    @cached_property
    def at_start(self) -> "Trajectory":
        """The same flow at time zero alone, more finely."""
        return self.finely_at(0.0)

    def finely_at(self, t: float) -> "Trajectory":
        """Return the same flow at one time alone, more finely: its norms are bounds that others are set against."""
        return self.at(np.array([t]), self.solution.rtol / START_GAIN)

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
        turning = solution.domain.dimension > 1 and not solution.equation.is_reversible
        return solution.tails.origins(solution.times[moments], p, depth_for(solution.rtol) - SHALLOWER, turning)

    @property
    def may_be_bumpy(self) -> bool:
        """Whether hᵖm∞ may peak again far out. From a Gaussian start or a point it has one peak."""
        return not isinstance(self.solver.origin.law, Gaussian | Dirac)

    def norm_ratios(self, p: Array, pinned: Pinned | None) -> Outcome:
        """Return log‖h‖_p / (p − 1) for every time and exponent, flattened."""
        count = len(self.solution.times)
        if new := [q for q in dict.fromkeys(p.tolist()) if q not in self.known_norms]:
            value, error, causes = self.norm_ratios_at(*self._pairs(np.array(new)))
            for k, q in enumerate(new):
                self.known_norms[q] = Outcome(value[k :: len(new)], error[k :: len(new)], causes[k :: len(new)])
        values, errors, reasons = zip(*(self.known_norms[q] for q in p.tolist()), strict=True)
        outcome = Outcome(
            np.array(values).ravel("F"), np.array(errors).ravel("F"), [row[k] for k in range(count) for row in reasons]
        )
        if pinned is None:
            return outcome
        moments, exponents = self._pairs(p)
        value, error, causes = pinned.compare(Norms(self.solution.rows(moments), exponents), moments, outcome)
        infinite = np.isinf(outcome.value)
        return Outcome(np.where(infinite, np.inf, value), np.where(infinite, 0.0, error), causes)

    def solved_to_rtol(self, p: Array) -> Self:
        """Solve for what rtol applies to: the norms of these exponents, and the bulk at times that have none.

        The default norm of a start that is wider than m∞ is dear, and may never be wanted, so it is put off.
        """
        known = np.zeros(len(self.solution.times), dtype=bool)
        self.is_put_off = p.tolist() == [2.0] and self.solution.times[-1] > 0 and self._is_fed_from_afar()
        if len(p) and not self.is_put_off:
            value, _, causes = self.norm_ratios(p, None)
            self.causes = self.shortfalls(causes)
            known[:] = np.isfinite(value).reshape(len(known), -1).any(axis=1)
        self.causes += self.bulk((~known).nonzero()[0])
        for estimator in self.solution.estimators[:-1]:
            estimator.wants_base = False  # or whatever is first asked about time zero would shape later answers
        return self

    def shortfalls(self, causes: list[str]) -> list[str]:
        """Return the causes of missed norms that deserve a warning. Tails that are known roughly leave most open."""
        tails = self.solution.tails
        rough = (tails is not None and not tails.exact) or bool(self.solver.regularity.walls)
        return [cause for cause in causes if not (rough and cause == self.doubt) and cause != REMOTE]

    @np.errstate(all="ignore")
    def _is_fed_from_afar(self) -> bool:
        """Return whether m₀² e^(V/D) peaks on the rim of the first box, high up the potential."""
        start, regularity = self.solver.origin, self.solver.regularity
        if isinstance(start.law, Dirac):
            return False
        grid = Grid(regularity.box, [GLANCE_CELLS] * len(regularity.box), regularity.domain.periods)
        heights = regularity.potential(grid.points)
        peak = np.unravel_index(np.argmax(2 * start.log_density(grid.points) + heights), grid.shape)
        return bool({0, GLANCE_CELLS - 1} & set(peak) and heights[peak] > heights.min() + HIGH_UP)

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
            if solution.times[-1] == 0 and isinstance(flow_solver_of(solution.estimators[0]).origin.law, Dirac)
            else causes
        )

    def _pairs(self, p: Array) -> tuple[Indices, Array]:
        count = len(self.solution.times)
        return np.arange(count).repeat(len(p)), np.concatenate([p] * count)

    def finite_at(self, moments: Indices, p: Array) -> tuple[Mask, Mask]:
        """Return whether log‖h‖_p is certainly finite, and certainly infinite, for pairs of a moment and p."""
        solution = self.solution
        first = flow_solver_of(solution.estimators[0])
        return finite_norms(first.origin, first.regularity, solution.tails, solution.times, moments, p)

    def norm_ratios_at(self, moments: Indices, p: Array, most_cells: float = np.inf) -> Outcome:
        """Return log‖h‖_p / (p − 1) for pairs of a moment and p."""
        solution = self.solution
        norms = Norms(solution.rows(moments), p)
        if self.no_limit:
            return Outcome.unknown(norms)._replace(causes=[self.no_limit] * len(p))
        finite, infinite = self.finite_at(moments, p)
        norms.reach, norms.most_cells = self.reach(moments, np.where(finite, p, 1.0)), most_cells
        # For p ≤ 0 the integrand is largest where the start is least, so no cell may have underflowed.
        start, faint = flow_solver_of(solution.estimators[0]).origin, finite & (p <= 0) & (solution.times[moments] == 0)
        faint &= faint.any() and edges(start).depth < np.inf
        hopeless = faint & (faint.any() and underflows_in_box(start))
        outcome = solution.estimate(norms, moments, finite & ~hopeless)
        outcome.value[infinite], outcome.error[infinite] = np.inf, 0.0
        for k in (faint & np.isnan(outcome.value)).nonzero()[0]:
            outcome.causes[k] = UNDERFLOWS
        for k in (~finite).nonzero()[0]:
            outcome.causes[k] = "" if infinite[k] else self.doubt
        return outcome


def flow_solver_of(estimator: Estimator) -> FlowSolver:
    """Return the solver of an estimator that follows a flow."""
    assert isinstance(estimator.solver, FlowSolver)
    return estimator.solver
