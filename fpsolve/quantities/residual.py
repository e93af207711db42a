"""How well a flow satisfies its equation, by differences that share nothing with the solver."""

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Need
from fpsolve.model.matrices import matrix_of
from fpsolve.model.mobility import on_axes
from fpsolve.model.problem import Problem
from fpsolve.model.stops import SHARP
from fpsolve.quantities.slopes import STRIDE, Stencils, stencils
from fpsolve.quantities.table import Estimating, Table
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.derivatives import independent_derivatives
from fpsolve.space.grid import Grid

RESIDUAL_RTOL = 1e-4  # the tolerance below which finer grids gain nothing
FELT = "the differences that test the equation leave out E[...] and PairForce; use cross_validate"
ROUGH = "the force is not smooth, so differences cannot test the equation"
TENSOR = "the differences that test the equation need a diffusion that is one number"
AGREEING = 1e-4  # how near a fine and a crude difference in time must be, for their gap to bound the error
CUSP = "the coefficients are not smooth at this time, so differences cannot test the equation"


class Residuals(Quantity):
    """‖∂ₜφ − what the equation gives for it‖ / ‖∂ₜφ‖ in L²(m). That is the equation, divided by m."""

    name, needs = "residual", (Need.CONSERVATION,)

    def __init__(self, around: Stencils) -> None:
        self.around, self.rows, self.equation = around, around.rows[:, around.own], around.solution.equation
        self._doubts = np.zeros(1)  # of the differences in time, in the last reading
        self.at_cusp = np.zeros(len(self.rows), dtype=bool)

    def read(self, run: Run, entries: Indices) -> Reading:
        values, self._doubts = np.array([self._measure(run, k) for k in entries]).T
        self.at_cusp[entries] = (not self.equation.is_autonomous) & (self._doubts > AGREEING) & (values > self._doubts)
        return Reading(values, np.ones(len(values)))

    def floor(self, run: Run, reading: Reading) -> Array:
        departure = max(run.departure, run.noise) if run.reference.is_steady else 1.0
        return self._doubts + run.noise / STRIDE / departure

    @np.errstate(all="ignore")
    def _measure(self, run: Run, entry: int) -> tuple[float, float]:
        """Return the residual, and how much of it the difference in time may have made."""
        row, weights = self.rows[entry], self.around.weights[entry]
        speed, crude = weights @ (run.phi[self.around.rows[entry]] - run.phi[row])
        doubt = abs(speed - crude)
        if not run.reference.is_steady:  # φ stays large when the flow comes to rest
            doubt += run.noise * abs(weights[0]).sum() * (1 + abs(run.phi[row]))
        parts = np.array([speed - self._speed(run, row), doubt, speed]) / abs(speed).max()
        misfit, unsure, size = np.sqrt(parts**2 @ run.masses[row])
        return misfit / size, unsure / size

    def _speed(self, run: Run, row: int) -> Array:
        """Return ∂ₜφ by the equation, with the coefficients of just before that time."""
        solution = self.around.solution
        problem, times = self.equation.species[solution.estimators[-1].solver.index], solution.times
        if problem.timed:
            problem = problem.at(max(times[row] - 2 * SHARP * times[-1], times[row - 1]))
            energy = DiscreteEnergy(Regularity(problem, self.equation.domain, run.grid.box), run.grid)
            mu = run.phi[row] + energy.fixed + energy(run.masses[row])
        else:
            mu = run.phi[row] + run.field_change(row)
        log_m = run.phi[row] + run.reference.log_mass
        if self.equation.friction is not None:
            return _kinetic(run.grid, log_m, mu, problem.diffusion, self.equation.friction)
        spreading = _spreading(run.grid, log_m, mu)
        if problem.mobility:  # ∂(Am ∂μ)/m has A times that, and ∂A ∂μ
            A = _mobility(run.grid, problem)
            slopes = np.array([independent_derivatives(run.grid, row, 1)[k] for k, row in enumerate(A)])
            spreading = A * spreading + slopes * independent_derivatives(run.grid, mu, 1)
        speed = problem.diffusion * spreading.sum(axis=0)
        return np.asarray(speed + _carried(run, row, problem) if problem.drift else speed)


def residual(path: Trajectory, _: Estimating) -> Estimate:
    solution, around = path.solution, path.kept(stencils)
    table = Table(len(solution.times))
    table.close(solution.times == 0, "the equation holds at positive times")
    table.close(not path.no_limit and solution.finest.starts_at_limit, "the start is the equilibrium")
    table.close(
        bool(path.solver.regularity.problem.diffusion_tensor or matrix_of(solution.equation.species[0])), TENSOR
    )
    table.close(solution.equation.species[0].feels_law, FELT)
    table.close(_has_rough_force(path), ROUGH)
    rtol = max(solution.rtol, RESIDUAL_RTOL)
    residuals = Residuals(around)
    value, error, causes = around.solution.estimate(residuals, table.moments, table.open, rtol)
    table.close(residuals.at_cusp, CUSP)
    return table.filled(Outcome(np.maximum(value, 0.0), error, causes))


def _has_rough_force(path: Trajectory) -> bool:
    """Return whether the force has a jump or a kink. A rough kernel gives it none, since m smooths that."""
    regularity, form = path.solver.regularity, path.solver.regularity.form
    functions = [V for _, V in form.potentials] + form.features
    only_kernels = form.kernels and not form.others and all(f.smooth for f in functions)
    return regularity.rough and (regularity.problem.driven or bool(regularity.mobilities) or not only_kernels)


def _mobility(grid: Grid, problem: Problem) -> Array:
    return on_axes(problem, *grid.points).reshape(grid.dimension, -1)


def _spreading(grid: Grid, log_m: Array, mu: Array) -> Array:
    """Return ∂(m ∂μ)/m along each axis, where μ = log m + U[m]/D, less its value at m∞."""
    slopes = independent_derivatives(grid, log_m, 1) * independent_derivatives(grid, mu, 1)
    return np.asarray(independent_derivatives(grid, mu, 2) + slopes)


def _carried(run: Run, row: int, problem: Problem) -> Array:
    """Return the share of the drift b: −∇·(bm)/m, or about a steady state −u·∇φ.

    There u = b − ∇U[m∞] − D∇log m∞ is the velocity of the steady current, which has no divergence.
    """
    grid, reference = run.grid, run.reference
    drift = np.array([np.broadcast_to(b(*grid.points), grid.shape).ravel() for b in problem.drift])
    slopes = independent_derivatives(grid, run.phi[row], 1)
    if not reference.is_steady:
        divergence = sum(independent_derivatives(grid, b, 1)[axis] for axis, b in enumerate(drift))
        return np.asarray(-divergence - (drift * slopes).sum(axis=0))
    mu = reference.log_mass + reference.energy.fixed + reference.w
    velocity = drift - problem.diffusion * _mobility(grid, problem) * independent_derivatives(grid, mu, 1)
    return np.asarray(-(velocity * slopes).sum(axis=0))


def _kinetic(grid: Grid, log_m: Array, mu: Array, temperature: float, friction: float) -> Array:
    """Return −v ∂ₓμ + U′ ∂ᵥμ + γT ∂ᵥ(m ∂ᵥμ)/m, where μ = log m + (U[m] + v²/2)/T."""
    v = np.broadcast_to(grid.points[1], grid.shape).ravel()
    mu_x, mu_v = independent_derivatives(grid, mu, 1)
    pull = temperature * (mu_x - independent_derivatives(grid, log_m, 1)[0])
    return np.asarray(-v * mu_x + pull * mu_v + friction * temperature * _spreading(grid, log_m, mu)[1])
