"""The energy of an external potential, which is linear in the law."""

from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.space.grid import Measure, Points
from fpsolve.space.poles import with_poles
from fpsolve.terms.energy import Energy, Form
from fpsolve.terms.field import FieldParts
from fpsolve.terms.force import ForceTrees, fixed_formulas
from fpsolve.terms.surveys import Surveys
from fpsolve.terms.tables import TermTable
from fpsolve.terms.texts import of_position, summed_text


class Potential(Energy):
    """F = ∫V dm, so U = V."""

    problem_file_key = "potential"
    runs_own_code = sees_other_populations = False
    has_cheap_force = True

    def __init__(self, V: FunctionLike, /, **constants: float) -> None:
        self.function = Function(V, constants, role="the potential", timed=True)
        self.functions = (self.function,)

    def value(self, m: Measure) -> float:
        return m.expect(self.function)

    def potential(self, m: Measure, *x: Array) -> Array:
        return self.function(*x)

    def gradient(self, m: Measure, *x: Array) -> Points:
        return self.function.gradient(*x)

    def frozen_in_time(self, t: float) -> Energy:
        return Potential(self.function.at(t))

    def add_to_form(self, weight: float, form: Form) -> None:
        form.potentials.append((weight, self.function))

    def force_on_point_mass(self, points: Array, periods: tuple[float, ...]) -> list[Array]:
        return [np.array(self.function.gradient(*points.T))]

    def is_smooth_in_law(self) -> bool:
        return True

    def add_to_surveys(self, weight: float, surveys: Surveys) -> None:
        V, box = self.function, surveys.box
        seen = surveys.look(V, box, surveys.centre, 1 / abs(weight))
        if not seen.rough and any(seen.features):
            # Point values serve at a wall, unless the density has a pole there.
            at_wall = with_poles(lambda *x: -weight * V(*x), seen, box, surveys.domain.is_free).rough
            seen = surveys.seen[V] = seen._replace(rough=at_wall)
        surveys.note(seen, seen.finest)

    def add_to_grid(self, weight: float, field: FieldParts) -> None:
        """Add nothing to the mean field."""

    def add_to_force(self, weight: float, force: ForceTrees) -> bool:
        if not fixed_formulas(self.functions):
            return False
        force.add_potential(weight, self.function)
        return True

    def lifted_to_phase_space(self) -> Energy:
        return Potential(of_position(self.function))

    def n_particle_formula(self, axes: str, period: float) -> str:
        return summed_text(self.function, axes)

    def n_particle_values(self, period: float, *x: Array) -> Array:
        return np.asarray(sum(map(self.function, x)))

    def to_problem_file(self) -> Function:
        return self.function

    @classmethod
    def from_problem_file(cls, table: TermTable) -> Self:
        return cls(table.as_function())

    def __repr__(self) -> str:
        return repr(self.function).replace("Function", "Potential", 1)
