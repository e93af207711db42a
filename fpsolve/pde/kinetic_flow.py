"""The result of `solve` for a kinetic problem."""

from typing import Any, NoReturn

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.phase import PhaseProblem
from fpsolve.pde.flow import Flow
from fpsolve.quantities.functionals import Functional, field_change
from fpsolve.space.derivatives import derivative


class VelocityInformations(Functional):
    """∫|∂ᵥlog m + v/T|² dm."""

    def axes(self, run: Run) -> tuple[Array, ...]:
        return run.grid.axes

    def exponents(self, entries: Indices) -> Array:
        return np.ones(len(entries))

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        row = self.rows[entry]
        parts = run.masses[row] * derivative(run.grid, run.phi[row] + field_change(run, row), 1) ** 2
        return float(parts.sum()), parts


class KineticFlow(Flow):
    """The law of (X, V) at `times`. Free energies include E[V²]/2, and are taken at the temperature T = D/γ."""

    def __init__(self, problem: PhaseProblem, *arguments: Any) -> None:
        super().__init__(problem, *arguments)
        self._phase, self.problem = problem, problem.kinetic  # type: ignore[assignment]

    def dissipation(self) -> Estimate:
        """Return γ∫|v + T ∂ᵥlog m|² dm, which is −d𝓕/dt."""
        factor = self._phase.friction * self._phase.diffusion**2
        table = self._measures._information_table(np.ones(1), False, np.array([factor]))
        quantity = VelocityInformations(self._solution.rows(table.moments))
        return table.filled(self._estimate(quantity, table.moments, table.open), factor)[:, 0]

    def lp_growth(self, p: Any) -> NoReturn:
        _refuse("lp_growth", 'rate_of("log_norm", p)')

    def residual(self) -> NoReturn:
        _refuse("residual", 'dissipation() against rate_of("free_energy")')

    def decay_rate(self, p: Any) -> NoReturn:
        _refuse("decay_rate", "equilibrium.spectrum(k), since the norms oscillate as they decay")

    def hypercontractivity(self, q0: float) -> NoReturn:
        _refuse("hypercontractivity", "log_norm(p)")


def _refuse(name: str, remedy: str) -> NoReturn:
    raise InputError(f"{name} is for overdamped flows; for a kinetic one use {remedy}")
