"""Flows and equilibria of coupled populations, one result for each."""

from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.solution import Solution, arranged, warn_if_short
from fpsolve.arrays import Array, Indices, Mask, output_times
from fpsolve.discrete.species import Alike, SpeciesRegularity, is_built_in
from fpsolve.discrete.start import Start
from fpsolve.errors import ConvergenceError, InputError, NoEquilibriumError
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import Bracket
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import Law
from fpsolve.model.populations import CrossInteraction, Populations
from fpsolve.model.problem import Problem
from fpsolve.pde.equilibrium import Equilibrium, first_regularity
from fpsolve.pde.flow import Flow, as_exponents
from fpsolve.pde.requests import grid_domain, tolerance
from fpsolve.pde.trajectory import NEAR_THRESHOLD, Trajectory, first_solver
from fpsolve.quantities.species_rates import shared_rates
from fpsolve.quantities.spectrum import CONTINUOUS, habitat
from fpsolve.runtime.caching import cached_property
from fpsolve.solvers.coupled import FOREVER, SpeciesSolver
from fpsolve.space.grid import Domain, Grid, Measure, hull
from fpsolve.tails.far_field import UNCONFINED
from fpsolve.tails.tails import Tails
from fpsolve.terms.energy import Potential, Sum

MOVING_TAILS = "the mean field may change the tails, so the norm may be infinite; give a box with walls"
HEAVY = "populations with heavy tails are beyond the grid; give a box with walls, or use sample"


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise InputError("this needs the gradient flow of one energy; for populations use expect, density, norm or entropy")


class PopulationEquilibrium(Equilibrium):
    """One population's law at a fixed point of all."""

    free_energy = _refuse

    def __init__(self, solver: SpeciesSolver, box: Array, rtol: float) -> None:
        super().__init__(solver, box, rtol)
        self.problem = solver.arena.populations  # type: ignore[assignment]

    @cached_property
    def stable(self) -> bool:
        """Whether no small change of any population grows."""
        rate = self._rates(1)[0]
        if np.isnan(rate.value):
            raise ConvergenceError("the stability cannot be settled; give a box with walls")
        return bool(np.real(rate.value) + rate.error > -1e-9)

    def _rates(self, k: int) -> Estimate:
        """Return the rates of all populations together."""
        solution, solver = self._solution, coupled_solver(self._solution.estimators[0])
        outcome = shared_rates(solution, solver, self.grid.box, k)
        if solution.tails is not None:
            profile, boxes = solver.reference_on(self.grid), [self.grid.box]
            for j, m in enumerate(profile.stack.measures(profile.masses)):
                tails = _tails(solver.of(j), None)
                if not (tails.b.power - tails.b.doubt > 1.1).all():
                    return Estimate(np.full(k, np.nan, dtype=complex), np.nan, CONTINUOUS)
                # A slow mode can live in a far well that holds next to no mass.
                frozen = Potential(partial(tails.problem.energy.potential, m))
                slowest = np.array([np.nan_to_num(outcome.value.real).max()])
                boxes.append(
                    habitat(profile.references[j], solver.arena.populations.problem(frozen, tails.domain), slowest)[2]
                )
            if (hull(*boxes) != self.grid.box).any():
                outcome = shared_rates(solution, solver, hull(*boxes), k)
        warn_if_short([outcome.causes[j] for j in np.flatnonzero(~np.isnan(outcome.value))], solution.rtol, 4)
        return Estimate(*arranged(outcome, (k,)))

    def _see_tails(self, grid: Grid, mass: Array) -> Tails:
        tails = _tails(coupled_solver(self._solution.estimators[0]), None)
        self._solution = replace(self._solution, tails=tails)
        return tails


class PopulationFlow(Flow):
    """One population's flow. Its m∞ is its law in the equilibrium that all end in."""

    free_energy = free_energy_gap = gibbs_entropy = fisher = dissipation = lp_growth = _refuse
    hypercontractivity = decay_rate = rate_of = residual = _refuse

    @cached_property
    def equilibrium(self) -> Equilibrium:
        if self._path.no_limit:
            raise NoEquilibriumError(self._path.no_limit)
        estimator = self._solution.estimators[-1]
        limit = PopulationEquilibrium(coupled_solver(estimator).for_limit(), estimator.box, self._solution.rtol)
        return limit._from(self._origin.then("equilibrium"))


class _MovingTails(Tails):
    """Tails of unknown width: no norm is finite for their sake, and no mean of what grows faster than a power."""

    def widths(self, times: Array) -> Bracket:
        low, high = super().widths(times)
        later = (times > 0)[:, None]
        return Bracket(np.where(later, 0.0, low), np.where(later, np.inf, high))

    @np.errstate(all="ignore")
    def finite_mean(self, f: Function, times: Array) -> Mask:
        power = self.rays.magnitude(f).power
        return np.asarray(super().finite_mean(f, times) & ((times == 0) | (not (power > 0.5).any())))


class _Path(Trajectory):
    def norms_at(self, moments: Indices, p: Array, most_cells: float = np.inf) -> Outcome:
        outcome = super().norms_at(moments, p, most_cells)
        if not isinstance(self.solution.tails, _MovingTails):
            return outcome
        return outcome._replace(causes=[MOVING_TAILS if c == NEAR_THRESHOLD else c for c in outcome.causes])


def solve_populations(
    populations: Populations, initial: Any, times: ArrayLike, rtol: float, p: ArrayLike, fixed: bool
) -> tuple[Flow, ...]:
    """Return the flow of each population. `fixed` says whether the caller has fixed the cells or the steps."""
    laws, rtol, times, p = populations.laws(initial), tolerance(rtol), output_times(times), as_exponents(p)
    domain = _domain(populations, laws, fixed)
    problems = [_stand_in(populations, k, domain) for k in range(len(populations))]
    solvers, boxes, tails = zip(
        *(first_solver(problem, domain, law, times, rtol) for problem, law in zip(problems, laws, strict=True)),
        strict=True,
    )
    if any(one is not None and one.heavy for one in tails):
        raise InputError(HEAVY)
    arena = SpeciesRegularity(populations, domain, hull(*boxes))
    starts = tuple(one.origin.covering(arena.box) for one in solvers)
    solver = SpeciesSolver(arena, times=solvers[0].times, arena=arena, starts=starts).of(0)
    paths, no_limit = None, UNCONFINED
    if all(one.is_steady for one in solvers):
        try:
            paths = _paths(solver, times, rtol, p[p != 1], "")
        except NoEquilibriumError as error:
            no_limit = str(error)
    paths = paths or _paths(replace(solver, is_steady=False), times, rtol, p[:0], no_limit)
    warn_if_short([cause for path in paths for cause in path.causes if cause != MOVING_TAILS], rtol, 5)
    return tuple(
        PopulationFlow(populations, law, times, p, partial(paths.__getitem__, k), None)  # type: ignore[arg-type]
        for k, law in enumerate(laws)
    )


def nash_equilibrium(populations: Populations, guess: Any, rtol: float, fixed: bool) -> tuple[Equilibrium, ...]:
    """Return each population's law at the fixed point near the guess, or else at one that attracts, if any is found."""
    laws, rtol = [] if guess is None else populations.laws(guess), tolerance(rtol)
    arena, starts = first_arena(populations, laws, rtol, fixed)
    solver = SpeciesSolver(arena, stable=not laws, times=FOREVER, arena=arena, starts=starts).of(0)
    solver = solver.targeted(Grid(arena.box, [(48, 28, 18)[len(arena.box) - 1]] * len(arena.box), arena.domain.periods))
    results = [PopulationEquilibrium(solver, arena.box, rtol)]
    solver = replace(coupled_solver(results[0]._solution.estimators[0]), stable=False)
    results += [PopulationEquilibrium(solver.of(k), results[0].grid.box, rtol) for k in range(1, len(populations))]
    warn_if_short([cause for result in results for cause in result._bulk.causes], rtol, 5)
    return tuple(results)


def first_arena(
    populations: Populations, laws: list[Law], rtol: float, fixed: bool
) -> tuple[SpeciesRegularity, tuple[Start, ...]]:
    """Return the populations on a generous first box, and the laws as starts."""
    domain = _domain(populations, laws, fixed)
    problems = (_stand_in(populations, k, domain) for k in range(len(populations)))
    found = [first_regularity(problem, laws[k] if laws else None, rtol) for k, problem in enumerate(problems)]
    arena = SpeciesRegularity(populations, domain, hull(*(regularity.box for regularity, _ in found)))
    return arena, tuple(start.covering(arena.box) for _, start in found if start)


def _domain(populations: Populations, laws: list[Law], fixed: bool) -> Domain:
    if fixed:
        raise InputError("populations choose their own cells and steps; leave out cells, dt and method='euler'")
    return grid_domain(populations.problem(Sum(()), populations.domain(laws)), None)


def _stand_in(populations: Populations, k: int, domain: Domain) -> Problem:
    """Return the problem of population k alone, for a first look at its well and its tails."""
    solitary, shared = populations.split(k)
    return populations.problem(solitary + Alike(shared, populations, k) if shared.terms() else solitary, domain)


def _paths(solver: SpeciesSolver, times: Array, rtol: float, p: Array, no_limit: str) -> list[Trajectory]:
    """Settle the first population's mean and spread, which fixes the limit, and then each one's norms."""
    domain, paths = solver.arena.domain, list[Trajectory]()
    estimator = Estimator(solver, solver.arena.box)
    positive = times[times > 0] if times[-1] else times
    Trajectory(Solution(domain, positive, rtol, (estimator,), None)).bulk(np.arange(len(positive)))
    if estimator.base is None:
        if solver.is_steady:
            raise NoEquilibriumError("no equilibrium was found in any box within the work limit")
        raise ConvergenceError("no grid within the work limit resolves these populations; ask for earlier times")
    for k, start in enumerate(solver.starts):
        estimators = [estimator_of(k, estimator)]
        own = coupled_solver(estimators[0])
        if times[0] == 0 < times[-1]:
            estimators.insert(0, Estimator(replace(own, times=np.zeros(1), limit_known=True), estimator.box))
        tails = _tails(own, start.law) if domain.free else None
        if tails is not None and solver.is_steady:
            tails.require_confined()
        paths.append(_Path(Solution(domain, times, rtol, tuple(estimators), tails), no_limit).settled(p))
    return paths


def _tails(solver: SpeciesSolver, law: Law | None) -> Tails:
    """Return the tails of a population, taken at the target. Those of a flow move if its far field may."""
    profile, k, arena = solver.profile, solver.index, solver.arena
    m: Measure = profile.stack.measures(profile.masses)[k]
    peak = np.array([x[m.weights.argmax()] for x in m.flat_points()])
    setting = arena.domain, profile.grid.box, solver.origin.extent.mode if law else peak, [m], law
    problem = _stand_in(arena.populations, k, arena.domain)
    tails = Tails(problem, *setting)
    if tails.heavy:
        raise InputError(HEAVY)
    steady = law is None or (not Tails(solver.regularity.problem, *setting).may_vary and _leave_alone(arena, k, tails))
    return tails if steady else _MovingTails(problem, *setting)


@np.errstate(all="ignore")
def _leave_alone(arena: SpeciesRegularity, k: int, tails: Tails) -> bool:
    """Return whether all that the laws can change in the cross terms grows with a lower power than U does."""
    far, middle = (tails.rays.points(tails.rays.steps[:, [j]]) for j in (-1, -11))  # ten octaves apart
    highest = min(float(tails.b.power.min()), 20.0) - 0.5

    def is_lower(term: Any) -> bool:
        f = term.function
        if f.degree is not None:  # the leading part of W * m is that of W
            return bool(f.degree - isinstance(term, CrossInteraction) < highest)
        return bool(abs(f(*far)).max() <= 2 ** (10 * highest) * abs(f(*middle)).max() < np.inf)

    return all(is_built_in(term) and is_lower(term) for owner, _, term in arena.shared if owner == k)


def coupled_solver(estimator: Estimator) -> SpeciesSolver:
    """Return the solver of a population's estimator."""
    assert isinstance(estimator.solver, SpeciesSolver)
    return estimator.solver


def estimator_of(k: int, first: Estimator) -> Estimator:
    """Return an estimator for population k that starts on the grids of another's, whose runs are there already."""
    estimator = Estimator(coupled_solver(first).of(k), first.box)
    if first.base is not None:
        estimator.base = replace(first.base[0], solver=estimator.solver), first.base[1]
    return estimator
