"""The joint law of two or three particles on a grid, and its entropies relative to the mean-field law."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Solution, warn_if_short
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.model.joint import joint_problem, product_law
from fpsolve.model.laws import as_law
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.output.figures import TIME, plot_curves
from fpsolve.output.result import Origin, Presentable, recorded
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.pde.requests import grid_domain, tolerance
from fpsolve.pde.result import solution_of
from fpsolve.pde.solve import solve
from fpsolve.quantities.observables import entropy_integrands
from fpsolve.quantities.table import entropic_table
from fpsolve.runtime.caching import cached_property

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FINER = 30  # the mean-field law is cheap, so its tolerance is this much tighter
AMPLIFICATION = 3.0  # of errors in the readings, by extrapolation over grids

FINEST = 1e-8  # the tolerance of the mean field below which it is not tightened for the sake of the joint law


class CrossEntropies(Quantity):
    """−Σₖ wₖ log m(xₖ) on a line, for fixed points and one row of weights for each entry. Errors are absolute."""

    def __init__(self, rows: Indices, points: Array, weights: Array) -> None:
        self.rows, self.points, self.weights = rows, points, weights

    def read(self, run: Run, entries: Indices) -> Reading:
        # Points beyond the box are moved onto it. If they matter, the integrands ask for a wider one.
        logs = run.log_density([self.points.clip(*run.grid.box[0])])[self.rows[entries]]
        return Reading(-(self.weights[entries] * logs).sum(axis=1), np.ones(len(entries)))

    def integrands(self, run: Run, entries: Indices) -> Array:
        weights = np.array([np.interp(run.grid[0], self.points, w, 0.0, 0.0) for w in self.weights[entries]])
        return np.asarray(weights / weights.sum(axis=1, keepdims=True) + run.masses[self.rows[entries]])


class ProductEntropies(Quantity):
    """H(mᴺ|m^⊗N) = ∫mᴺ log mᴺ − Σᵢ∫log m(xᵢ) dmᴺ, with m at the given `moments` of a solution on the line.

    Errors are absolute. `doubt` gathers for each entry the largest error of the second term, which has its own grids.
    """

    def __init__(self, rows: Indices, line: Solution, moments: Indices) -> None:
        self.rows, self.line, self.moments, self.doubt = rows, line, moments, np.zeros(len(rows))

    def read(self, run: Run, entries: Indices) -> Reading:
        rows, grid, moments = self.rows[entries], run.grid, self.moments[entries]
        masses, logs = run.masses[rows], run.phi[rows] + (run.reference.log_mass - np.log(grid.cell_volume))
        values, doubt = (masses * np.where(masses > 0, logs, 0.0)).sum(axis=1), np.zeros(len(rows))
        table = masses.reshape(-1, *grid.shape)
        for axis, x in enumerate(grid.axes):
            marginals = np.moveaxis(table, axis + 1, 1).reshape(len(rows), len(x), -1).sum(axis=2)
            cross = self.line.estimate(CrossEntropies(self.line.rows(moments), x, marginals), moments)
            if np.isnan(cross.value).any():
                raise ConvergenceError("the mean-field law could not be settled where the particles go")
            values, doubt = values + cross.value, doubt + cross.error
        self.doubt[entries] = np.maximum(self.doubt[entries], doubt)
        return Reading(values, np.ones(len(rows)))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return entropy_integrands(run, self.rows[entries])


@dataclass(frozen=True, eq=False)
class JointFlow(Presentable):
    """The law mᴺ_t of N particles as a `flow` in N dimensions, beside the `mean_field` flow m_t."""

    particles: int
    flow: Flow
    mean_field: Flow

    @property
    def times(self) -> Array:
        return self.flow.times

    def free_energy(self) -> Estimate:
        """Return 𝓕ᴺ(mᴺ_t) = N∫F(μₓ) dmᴺ_t + D∫mᴺ_t log mᴺ_t."""
        return self.flow.free_energy()

    def entropy(self) -> Estimate:
        """Return H(mᴺ_t|m∞^⊗N)."""
        return self._entropy

    def chaos_entropy(self) -> Estimate:
        """Return H(mᴺ_t|m_t^⊗N)."""
        return self._chaos_entropy

    @cached_property
    def _entropy(self) -> Estimate:
        if reason := trajectory_of(self.mean_field).no_limit:
            return Estimate(np.nan * self.times, np.nan, reason)
        one = self.mean_field.entropy()[0]
        first = Estimate(self.particles * one.value, self.particles * one.error, one.reason)
        return self._relative_to(solution_of(self.mean_field.equilibrium), [0] * len(self.times), first)

    @cached_property
    def _chaos_entropy(self) -> Estimate:
        return self._relative_to(solution_of(self.mean_field), range(len(self.times)), Estimate(0.0, 0.0))

    def _relative_to(self, line: Solution, moments: Sequence[int], first: Estimate) -> Estimate:
        """Return the entropies relative to a product. At time zero mᴺ is a product too, which gives `first`."""
        table, solution, at_start = (
            entropic_table(trajectory_of(self.flow), False),
            solution_of(self.flow),
            self.times == 0,
        )
        quantity = ProductEntropies(solution.rows(table.moments), line, np.array(moments))
        outcome = solution.estimate(quantity, table.moments, table.open & ~at_start)
        warn_if_short(np.array(outcome.causes)[table.open & ~at_start].tolist(), solution.rtol)
        later = table.filled(outcome)[:, 0]
        return Estimate(
            np.where(at_start, first.value, np.maximum(later.value, 0.0)),
            np.where(at_start, first.error, later.error + AMPLIFICATION * quantity.doubt),
            np.where(at_start, first.reason, later.reasons),
        )

    def _from(self, origin: Origin) -> Self:
        self.flow._from(origin.then("flow"))
        self.mean_field._from(origin.then("mean_field"))
        return super()._from(origin)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw both relative entropies against time."""
        return plot_curves(self.times, self._entropies(), xlabel=TIME, ylabel="relative entropy", log=True, ax=ax)

    _caption = "The entropy of the joint law, relative to independent copies of m∞ and of m_t."

    def _sketch(self, ax: Axes) -> Axes:
        return self.flow._sketch(ax)

    def _entropies(self) -> dict[str, Estimate]:
        return {
            Math("to the equilibrium", r"$H(m^N_t \mid m_\infty^{\otimes N})$"): self.entropy(),
            Math("to the mean field", r"$H(m^N_t \mid m_t^{\otimes N})$"): self.chaos_entropy(),
        }

    def __repr__(self) -> str:
        return f"JointFlow({self.particles} particles, {len(self.times)} times up to {self.times[-1]:g})"


@recorded
def solve_joint(problem: Problem, initial: Any, times: ArrayLike, particles: int, rtol: float = 1e-4) -> JointFlow:
    """Solve ∂ₜmᴺ = DΔmᴺ + ∇·(mᴺ∇[N·F(μₓ)]) for two or three particles on a line, drawn independently from `initial`.

    Entropies are pure numbers, so `rtol` is their absolute error, and that of 𝓕ᴺ/D.
    """
    law, rtol = as_law(initial), tolerance(rtol)
    line = grid_domain(gradient_flow(problem, "solve_joint"), law)
    if line.dimension != 1 or not isinstance(particles, int | np.integer) or particles not in (2, 3):
        raise InputError(
            f"the grid holds 2 or 3 particles in 1D, not {particles!r:.40} in {line.dimension}D; for others use couple"
        )
    count = int(particles)
    # With p = 1 no norm has to be settled, which spares the grids the far tails.
    mean_field = solve(problem, law, times, max(rtol / FINER, min(rtol, FINEST)), p=1)
    flow = solve(joint_problem(problem, line, count), product_law(law, line, count), times, rtol, p=1)
    return JointFlow(count, flow, mean_field)
