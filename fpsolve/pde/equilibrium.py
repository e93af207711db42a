"""The equilibrium m∞ ∝ exp(−U[m∞]/D)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.quantity import ONLY
from fpsolve.accuracy.solution import Pinned, Solution, arranged, warn_if_short
from fpsolve.arrays import Array, positive_number
from fpsolve.discrete.reference import Reference
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Equation, Need, equation_of
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Law, Solved
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.optimal.constants import Infimum, of_equilibrium
from fpsolve.optimal.exponent import Hypercontractivity, exponents
from fpsolve.optimal.extremal import reweighted
from fpsolve.optimal.search import LOG_SOBOLEV, POINCARE, Inequality
from fpsolve.output.result import recorded
from fpsolve.pde.dynamics import glance_grid, steady_solver, steady_tails
from fpsolve.pde.requests import cell_counts, durations, forward_exponent, laws_of, refuse_fixed_grids, tolerance
from fpsolve.pde.result import Result
from fpsolve.pde.snapshot import Snapshot
from fpsolve.pde.stability import is_stable, slowest_rates
from fpsolve.quantities.currents import Currents
from fpsolve.quantities.observables import Bulk, FreeEnergies
from fpsolve.runtime.caching import cached_property
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import Grid
from fpsolve.steady.adrift import ADRIFT, is_adrift
from fpsolve.steady.attractor import LOOSE
from fpsolve.tails.tails import Tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_RATES = 100
EXTREMALS = ("poincare", "log_sobolev", "hypercontractivity")


class Equilibrium(Result, Solved):
    """A steady state, or one population's part of it. Made by `equilibrium`, or found as `Flow.equilibrium`."""

    _times = np.array([np.inf])
    _caption = "The density of the equilibrium m∞."

    def __init__(
        self, equation: Equation, solver: SteadySolver, box: Array, rtol: float, pinned: Pinned | None = None
    ) -> None:
        self._equation, self._kind, self._pinned, domain = equation, equation.kind, pinned, equation.domain
        self.problem: Any = equation.problem
        self._solution = solution = Solution(equation, self._times, rtol, (Estimator(solver, box),), None)
        if domain.free:
            # Heavy tails change how the box is chosen, so look at them before the equilibrium is known.
            self._see_tails(solver.target or solver.reference_on(glance_grid(box, domain)))
        self._bulk: Outcome = self._solution.estimate(Bulk(ONLY, domain.dimension), ONLY)
        if solution.estimators[0].base is None:
            raise NoEquilibriumError(
                "no equilibrium was found in any box: the mass runs away, or the grids within the work limit "
                "do not resolve it; give a guess to look for an unstable one"
            )
        if domain.free:
            self._see_tails(solution.finest.reference).require_confined()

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

    def density_at(self, points: Any) -> Estimate:
        """Return m∞ at points of shape (n,) or (n, d)."""
        return self._density_at(points)[0]

    def as_law(self) -> Law:
        """Return m∞ as a start. `solve` and the others call this for you."""
        return self._law(0)

    def free_energy(self) -> Estimate:
        """Return 𝓕 = F(m∞) + D∫m∞ log m∞."""
        return Estimate(*arranged(self._measure(FreeEnergies(ONLY), ONLY), (1,)))[0]

    def loss_rate(self) -> Estimate:
        """Return the limit of −d/dt log ∫m_t. It is zero if mass is conserved, and negative if births prevail."""
        from fpsolve.quantities.losses import loss_rate

        return loss_rate(self._solution, self._estimate)

    def spectrum(self, k: int) -> Estimate:
        """Return the k slowest decay rates of the linearised flow, ascending, without the zero of the mass.

        A negative rate is a growth. A continuous family of equilibria has a zero rate along it.
        """
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 0 < k <= MOST_RATES:
            raise InputError(f"the number of rates must be a whole number from 1 to {MOST_RATES}, not {k!r:.60}")
        if k not in self._spectra:
            self._spectra[int(k)] = slowest_rates(self._solution, int(k), self._pinned)
        return self._spectra[int(k)]

    def poincare(self) -> Estimate:
        """Return λ = inf E|∇f|²/Var f under m∞, with the mean field frozen. The standard Gaussian has 1.

        With a mobility A, here and in `log_sobolev`, |∇f|² is ∇f·A∇f.
        """
        return self._infimum(POINCARE).estimate

    def log_sobolev(self) -> Estimate:
        """Return ρ = inf E|∇f|²/Ent f² under m∞. The standard Gaussian has ½, and tails heavier than Gaussian 0.

        The upper end of the bar is attained by a function, or by mass far out. The lower end rests on a search.
        """
        return self._infimum(LOG_SOBOLEV).estimate

    def hypercontractivity(self, q0: float, times: ArrayLike) -> Estimate:
        """Return for each time the largest q with ‖h_t‖_q ≤ ‖h₀‖_q₀ from every start, with the mean field frozen.

        The upper end of the bar is attained by a start, or in a limit. The lower end rests on a search.
        """
        q0, times = forward_exponent(q0), durations(times)
        self._require_overdamped()
        found = exponents(q0, times.ravel(), self._infimum)
        return found if times.ndim else found[0]

    def extremal(self, kind: str, q0: float | None = None, t: float | None = None) -> Snapshot:
        """Return the law h m∞ that attains a sharp constant, or where none does the best that was found.

        For "log_sobolev" h is f². For "poincare" it is 1 + εf, with an ε that keeps it positive. For
        "hypercontractivity" it is the start whose exponent from `q0` at the time `t` is least.
        """
        if not isinstance(kind, str) or kind not in EXTREMALS:
            raise InputError(f"the kind must be one of {EXTREMALS}, not {kind!r:.60}")
        if kind != "hypercontractivity":
            if q0 is not None or t is not None:
                raise InputError('q0 and t belong to the kind "hypercontractivity"; leave them out')
            return self._extremal(POINCARE if kind == "poincare" else LOG_SOBOLEV)
        if q0 is None or t is None:
            raise InputError('the extremal start needs q0 and t, as in extremal("hypercontractivity", q0=2, t=1)')
        self._require_overdamped()
        return self._extremal(Hypercontractivity(forward_exponent(q0), positive_number(t, "t")))

    def _require_overdamped(self) -> None:
        if self._kind == "kinetic":  # whose Gibbs state has constants, though its flow is not their semigroup
            raise InputError("the exponent over all starts needs an overdamped problem; a kinetic flow has its own")

    def _extremal(self, inequality: Inequality) -> Snapshot:
        found = self._infimum(inequality)
        if found.form is None or found.minimum is None:
            raise InputError(f"{inequality.name} has no extremal here: {found.estimate.reason}")
        grid, domain = found.form.grid, self._solution.domain
        law = reweighted(self.as_law(), domain, grid, inequality.log_ratio(found.form, found.minimum))
        density = law.masses / grid.cell_volume
        return Snapshot(law, "extremal", grid, density, 0 * density, self._letters)._from(self._origin.then("extremal"))

    def _infimum(self, inequality: Inequality) -> Infimum:
        if inequality not in self._infima:
            self._infima[inequality] = of_equilibrium(self._solution, inequality)
        return self._infima[inequality]

    @cached_property
    def _infima(self) -> dict[Inequality, Infimum]:
        return {}

    def current(self) -> Estimate:
        """Return J = (b − ∇U)m∞ − D∇m∞: one number in one dimension, and beyond it one field on `grid` for each axis.

        It is zero unless there is a drift.
        """
        if self._equation.friction is not None:
            raise InputError("the current is that of an overdamped problem; for the mean velocity use expect('v')")
        self._equation.require([Need.CONSERVATION], "current")
        currents, grid = Currents(self.grid), self.grid
        if not self._equation.is_driven or (grid.dimension == 1 and not grid.periods[0]):
            return Estimate(np.zeros(currents.shape), 0.0)
        value, error, causes = self._estimate(currents, ONLY)
        reason = causes[0] if np.isnan(value).any() else ""
        warn_if_short([] if reason else causes, self._solution.rtol)
        return Estimate(value[0], error[0], reason)

    @cached_property
    def _spectra(self) -> dict[int, Estimate]:
        return {}

    @cached_property
    def stable(self) -> bool:
        """Whether no small change grows. A rate that is zero within its error, as in a family, counts as stable."""
        return is_stable(self._solution)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density."""
        return self._plot_densities(self._drawn, ax)

    def __repr__(self) -> str:
        mean, spread = Estimate(self._bulk.value[0], self._bulk.error[0])
        return f"Equilibrium(mean {mean}, standard deviation {spread}, on {self.grid})"

    def _see_tails(self, reference: Reference) -> Tails:
        tails = steady_tails(self._equation, self._solution.estimators[0].solver, reference.grid, reference.mass)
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
    guesses = [] if guess is None else laws_of(problem, guess)
    equation, rtol = equation_of(problem, guesses), tolerance(rtol)
    if cells is not None:
        refuse_fixed_grids(equation)
    first = Equilibrium(equation, *steady_solver(equation, guesses, rtol, may_average=cells is None), rtol)
    results, solver, domain = [first], first._solution.estimators[0].solver, equation.domain
    if equation.has_free_energy and is_adrift(first._solution.finest.reference):
        raise NoEquilibriumError(ADRIFT)
    if equation.populations is not None:  # the others keep to the fixed point that the first has found
        others = (replace(solver, stable=False).of(k) for k in range(1, len(equation.species)))
        results += [Equilibrium(equation, other, first.grid.box, rtol) for other in others]
    if cells is None:
        warn_if_short([cause for result in results for cause in result._bulk.causes], rtol, 4)
    else:
        grid = Grid(domain.completed(first.grid.box), cell_counts(cells, domain), domain.periods)
        first._pinned = Pinned([solver.covering(grid.box).run(grid, LOOSE)])
    return tuple(results) if isinstance(problem, Populations) else first


def bulk_of(state: Equilibrium) -> Outcome:
    """Return the mean and the spread, to which `rtol` applies."""
    return state._bulk
