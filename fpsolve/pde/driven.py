"""Flows with a drift, or with coefficients that depend on time."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.start import examine
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.model.stops import stops_for, views_for
from fpsolve.pde.driven_equilibrium import TIMED, SteadyState
from fpsolve.pde.flow import Flow
from fpsolve.pde.trajectory import NEAR_THRESHOLD, Trajectory, solution_of
from fpsolve.runtime.caching import cached_property
from fpsolve.solvers.driven import DrivenSolver
from fpsolve.space.grid import SIDES, Domain, Measure, encloses, hull, lengths
from fpsolve.steady.driven import TooDeep
from fpsolve.tails.box import centred, depth_for, outline, well, within_reach
from fpsolve.tails.driven import DrivenTails, force, stand_in
from fpsolve.tails.far_field import UNCONFINED

UNSHOWN = "no steady state is certain, since the force does not pull inwards on all sides; try equilibrium(problem)"
UNKNOWN_TAILS = "the tails under this drift are not known well enough to tell whether the norm is finite"
FASTEST = 1e100  # a speed whose square, and whose differences over tiny steps, do not overflow


class DrivenFlow(Flow):
    """A flow that descends no free energy. What rests on one is refused."""

    _limit_kind = SteadyState

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(
            "this measure needs the gradient flow of one energy, with no drift and no dependence on time; "
            "use expect, density, the norms, entropy, wasserstein or equilibrium.spectrum"
        )

    free_energy = free_energy_gap = gibbs_entropy = fisher = dissipation = _refuse
    lp_growth = rate_of = residual = hypercontractivity = decay_rate = _refuse


class DrivenTrajectory(Trajectory):
    @cached_property
    def _doubt(self) -> str:
        tails = self.solution.tails
        return NEAR_THRESHOLD if isinstance(tails, DrivenTails) and tails.exact else UNKNOWN_TAILS

    def norms_at(self, moments: Indices, p: Array, most_cells: float = np.inf) -> Outcome:
        outcome = super().norms_at(moments, p, most_cells)
        return outcome._replace(causes=[self._doubt if cause == NEAR_THRESHOLD else cause for cause in outcome.causes])


def trace_driven(problem: Problem, domain: Domain, law: Law, times: Array, rtol: float, p: Array) -> Trajectory:
    """Solve for the norms where they are certainly finite, and elsewhere for the mean and the spread."""
    solver, box, tails = first_driven(problem, domain, law, times, rtol)
    p = p[p != 1]
    no_limit = TIMED if problem.timed else UNCONFINED if tails is None or tails.exact else UNSHOWN
    if solver.is_steady:
        try:
            path = DrivenTrajectory(solution_of(solver, box, times, rtol, tails)).settled(p)
            path.causes = [cause for cause in path.causes if cause != UNKNOWN_TAILS]
            return path
        except (NoEquilibriumError, TooDeep) as error:
            no_limit = str(error)
    path = DrivenTrajectory(solution_of(replace(solver, is_steady=False), box, times, rtol, tails), no_limit)
    return path.settled(p[:0])


def first_driven(
    problem: Problem, domain: Domain, law: Law, times: Array, rtol: float
) -> tuple[DrivenSolver, Array, DrivenTails | None]:
    """Return a solver for the positive times, a box that holds the flow all along, and the tails."""
    depth, box, end, tails = depth_for(rtol), domain.box, float(times[-1]), None
    extent, is_steady = law.extent(domain, depth - 6), not problem.timed
    near = domain.clip(extent.box + (lengths(extent.box)[:, None] + np.sqrt(problem.diffusion * end)) * SIDES)
    stops = stops_for(problem, near, times)
    if domain.free:
        m, views = outline(law, domain, extent), views_for(stops, end)
        heat = np.trapezoid([problem.diffusion_at(t) for t in views], views)
        shifts = _travels(problem, domain, extent.mode, stops, end)
        swept = extent.box + shifts
        reach = swept + 2 * np.sqrt(depth * (heat or 1e-12 * problem.diffusion)) * np.array([-1, 1])
        moments = views[:: 1 + len(views) // 6] if problem.timed else [0.0]
        wells = [well(stand_in(problem.at(t), domain), domain, depth, m) for t in moments]
        box = hull(swept, *(found[0].box if found else reach for found in wells))
        tails = DrivenTails(problem, domain, domain.clip(box), extent.mode, [wells[0][1] if wells[0] else m], law)
        is_steady = is_steady and wells[0] is not None and tails.confined
        if not is_steady:  # a well that the mass has no time to fill needs no cells
            box = np.clip(box, reach[:, :1], reach[:, 1:])
        if tails.heavy:
            core = law.extent(domain, 4.0)
            box = within_reach(box, core.box + shifts + 4 * np.sqrt(heat + 1e-12) * np.array([-1, 1]))
            extent = core._replace(box=np.clip(extent.box, box[:, :1], box[:, 1:]))
        box = centred(box, domain, law)
        if not encloses(near, box):  # the coefficients may change only where the mass goes
            stops = stops_for(problem, hull(near, box), times)
    regularity = DrivenRegularity(problem, domain, box, views_for(stops, end) if problem.timed else np.zeros(1))
    start, later = examine(law, domain, extent, box), times[times > 0] if end else times
    return DrivenSolver(regularity, start=start, times=later.copy(), is_steady=is_steady, stops=stops), box, tails


@np.errstate(all="ignore")
def _travels(problem: Problem, domain: Domain, origin: Array, stops: Array, end: float) -> Array:
    """Return the least and the greatest shift, on each axis, of a point mass that follows the force without noise."""
    from scipy.integrate import BDF  # LSODA is quicker, but before SciPy 1.17 all threads share its state

    def velocity(t: float, x: Array) -> Array:
        x = np.where(domain.is_free, x[:, None], origin[:, None])
        pull = force(problem.at(t), Measure(tuple(x), np.ones(1), domain.periods), x)
        return np.asarray(np.nan_to_num(pull * domain.is_free, posinf=0.0, neginf=0.0)[:, 0]).clip(-FASTEST, FASTEST)

    path = [origin]
    for a, b in pairwise(np.unique([0.0, *stops, end])):
        stepper = BDF(velocity, a + 1e-3 * (b - a), path[-1].copy(), b - 1e-3 * (b - a), rtol=1e-3, atol=1e-3)
        for _ in range(300):
            if stepper.status != "running":
                break
            stepper.step()
            path.append(stepper.y.copy())
    shifts = np.nan_to_num(np.array(path) - origin).clip(-1e6, 1e6)
    return np.column_stack([shifts.min(axis=0), shifts.max(axis=0)])
