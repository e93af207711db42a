"""The equilibrium m∞ ∝ exp(−U[m∞]/D)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.solution import Pinned, Solution, arranged, warn_if_short
from fpsolve.arrays import Array
from fpsolve.discrete.averaged import at_rest
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.start import Start, examine
from fpsolve.errors import ConvergenceError, InputError, NoEquilibriumError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Law, as_law
from fpsolve.model.phase import PhaseProblem
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem, gradient_flow, is_driven
from fpsolve.output.result import recorded
from fpsolve.pde.requests import cell_counts, grid_domain, tolerance
from fpsolve.pde.result import Result
from fpsolve.quantities.kinetic_spectrum import kinetic_rates
from fpsolve.quantities.observables import Bulk, FreeEnergies
from fpsolve.quantities.spectrum import Margin, Rates, decay_rates
from fpsolve.runtime.caching import cached_property
from fpsolve.solvers.search import NearestSolver
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import SIDES, Grid, Measure, hull
from fpsolve.steady.attractor import LOOSE
from fpsolve.steady.collapse import refuse_certain_collapse
from fpsolve.tails.box import centred, depth_for, outline, well, within_reach
from fpsolve.tails.tails import Tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_RATES = 100
ONLY = np.zeros(1, dtype=np.int64)


class Equilibrium(Result):
    """A fixed point of the Gibbs map. Made by `equilibrium`, or found as `Flow.equilibrium`."""

    _times = np.array([np.inf])

    def __init__(self, solver: SteadySolver, box: Array, rtol: float, pinned: Pinned | None = None) -> None:
        domain, self.problem, self._pinned = solver.regularity.domain, solver.regularity.problem, pinned
        self._solution = solution = Solution(domain, self._times, rtol, (Estimator(solver, box),), None)
        if domain.free:
            # Heavy tails change how the box is chosen, so look at them before the equilibrium is known.
            reference = solver.target or solver.reference_on(Grid(box, (16,) * domain.dimension, domain.periods))
            self._see_tails(reference.grid, reference.mass)
        self._bulk: Outcome = self._solution.estimate(Bulk(ONLY, domain.dimension), ONLY)
        if solution.estimators[0].base is None:
            raise NoEquilibriumError(
                "no equilibrium was found in any box: the mass runs away, or the grids within the work limit "
                "do not resolve it; give a guess to look for an unstable one"
            )
        if domain.free:
            self._see_tails(solution.finest.grid, solution.finest.reference.mass).require_confined()
        if isinstance(self.problem, PhaseProblem):
            self.problem = self.problem.kinetic  # type: ignore[assignment]

    @cached_property
    def density(self) -> Array:
        """m∞ at the cell centres of `grid`."""
        return np.asarray(self._own_densities()[0])

    @cached_property
    def density_error(self) -> Array:
        """A bound on the error of `density` in each cell."""
        return np.asarray(self._own_density_errors()[0])

    def expect(self, f: Any) -> Estimate:
        """Return ∫f dm∞, or one entry for each function in a list."""
        return self._expect(f, warn=True)[0]

    def free_energy(self) -> Estimate:
        """Return 𝓕 = F(m∞) + D∫m∞ log m∞."""
        return Estimate(*arranged(self._measure(FreeEnergies(ONLY), ONLY), (1,)))[0]

    def spectrum(self, k: int) -> Estimate:
        """Return the k slowest decay rates of the linearised flow, ascending, without the zero of the mass.

        A negative rate is a growth. A continuous family of equilibria has a zero rate along it.
        """
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 0 < k <= MOST_RATES:
            raise InputError(f"the number of rates must be a whole number from 1 to {MOST_RATES}, not {k!r:.60}")
        if k not in self._spectra:
            self._spectra[int(k)] = self._rates(int(k))
        return self._spectra[int(k)]

    def current(self) -> Estimate:
        """Return J = (b − ∇U)m∞ − D∇m∞: one number in one dimension, and beyond it one field on `grid` for each axis.

        It is zero unless there is a drift.
        """
        if isinstance(self.problem, KineticProblem):
            raise InputError("the current is that of an overdamped problem; for the mean velocity use expect('v')")
        return Estimate(np.zeros((self.grid.dimension, *self.grid.shape) if self.grid.dimension > 1 else ()), 0.0)

    @cached_property
    def _spectra(self) -> dict[int, Estimate]:
        return {}

    def _rates(self, k: int) -> Estimate:
        if isinstance(problem := self._solution.estimators[0].solver.regularity.problem, PhaseProblem):
            return kinetic_rates(problem, self._solution, int(k))
        outcome = decay_rates(self._solution, int(k))
        settled = ~np.isnan(outcome.value)
        warn_if_short([outcome.causes[j] for j in np.flatnonzero(settled)], self._solution.rtol)
        if self._pinned:
            rates = Rates(int(k), self.grid.dimension)
            outcome = self._pinned.compare(rates, rates.rows, outcome)
        return Estimate(*arranged(outcome, (int(k),)))

    @cached_property
    def stable(self) -> bool:
        """Whether no small change grows. A rate that is zero within its error, as in a family, counts as stable."""
        if abs(margin := self._solution.finest.reference.gains.margin) > 0.3:
            return margin > 0
        return is_stable(self._solution.estimate(Margin(), ONLY))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density."""
        return self._plot_densities(*self._drawn(), ax)

    def __repr__(self) -> str:
        mean, spread = Estimate(self._bulk.value[0], self._bulk.error[0])
        return f"Equilibrium(mean {mean}, standard deviation {spread}, on {self.grid})"

    def _tails(self, *details: Any) -> Tails:
        return Tails(*details)

    def _see_tails(self, grid: Grid, mass: Array) -> Tails:
        m = grid.measure(mass)
        peak = np.array([x[mass.argmax()] for x in m.flat_points()])
        tails = self._tails(self.problem, self._solution.domain, grid.box, peak, [m], None)
        self._solution = replace(self._solution, tails=tails)
        return tails


@overload
def equilibrium(problem: Populations, guess: Any = ..., rtol: float = ...) -> tuple[Equilibrium, ...]: ...
@overload
def equilibrium(
    problem: Problem | KineticProblem, guess: Any = ..., rtol: float = ..., cells: Any = ...
) -> Equilibrium: ...
@recorded
def equilibrium(
    problem: Problem | KineticProblem | Populations, guess: Any = None, rtol: float = 1e-6, cells: Any = None
) -> Equilibrium | tuple[Equilibrium, ...]:
    """Return the equilibrium near the law `guess`, or without one a stable equilibrium.

    `rtol` applies to the mean and the spread, relative to the spread. `cells` fixes one grid on the box.
    `Populations` give one equilibrium each.
    """
    if isinstance(problem, Populations):
        from fpsolve.pde.populations import nash_equilibrium  # it builds on this module

        return nash_equilibrium(problem, guess, rtol, cells is not None)
    law = None if guess is None else as_law(guess)
    rtol = tolerance(rtol)
    if isinstance(problem, KineticProblem):
        problem = PhaseProblem(problem, law)
    if is_driven(problem):
        from fpsolve.pde.driven_equilibrium import steady_state_of  # which builds on this module

        result: Equilibrium = steady_state_of(problem, law, rtol)
    else:
        regularity, start = first_regularity(problem, law, rtol)
        regularity = at_rest(regularity) if cells is None else regularity
        solver = SteadySolver(regularity, stable=True) if start is None else NearestSolver(regularity, start=start)
        result = Equilibrium(solver, regularity.box, rtol)
    domain = result._solution.domain
    if cells is None:
        warn_if_short(result._bulk.causes, rtol, 4)
        return result
    grid = Grid(result.grid.box if problem.box is None else domain.box, cell_counts(cells, domain), domain.periods)
    result._pinned = Pinned([result._solution.estimators[0].solver.covering(grid.box).run(grid, LOOSE)])
    return result


def first_regularity(problem: Problem, law: Law | None, rtol: float) -> tuple[Regularity, Start | None]:
    """Return the problem on a generous first box that also holds the law, and the law as a start."""
    domain = grid_domain(gradient_flow(problem, "the search for equilibria"), law)
    box, depth = domain.box, depth_for(rtol)
    extent = None if law is None else law.extent(domain, 12.0)
    if domain.free:
        found = well(problem, domain, depth, outline(law, domain, extent) if law and extent else None)
        if found is None:
            box = np.where(domain.is_free, SIDES, box)
            refuse_certain_collapse(Regularity(problem, domain, box))
            point = Measure(tuple(domain.centre[:, None]), np.ones(1), domain.periods)
            Tails(problem, domain, box, domain.centre, [point], None).refuse()
        box = found[0].box
        if (tails := Tails(problem, domain, box, found[0].mode, [found[1]], None)).heavy:
            box = within_reach(box, (well(problem, domain, 4.0, found[1]) or found)[0].box)
        if not tails.may_vary:
            tails.require_confined()
        box = centred(hull(box, extent.box) if extent else box, domain, law)
    start = examine(law, domain, extent, box) if law and extent else None
    if start is not None:
        start.log_density(Grid(box, (16,) * domain.dimension, domain.periods).points)  # refuses one that is no number
    regularity = Regularity(problem, domain, box)
    refuse_certain_collapse(regularity)
    return regularity, start


def is_stable(slowest: Outcome) -> bool:
    """Return whether the first entry, a rate or a margin of stability, is not negative beyond its error."""
    if np.isnan(slowest.value[0]):
        raise ConvergenceError(f"the stability cannot be settled: {slowest.causes[0]}; give a box with walls")
    return bool(slowest.value[0].real + slowest.error[0] > -1e-9)
