"""A new kind of term in one file: each particle is drawn towards the sign of a feature that the others have."""

import fpsolve as fp
from fpsolve.formula.functions import Function
from fpsolve.terms.force import fixed_formulas


class Alignment(fp.Energy):
    """F = −½(∫f dm)², so U = −f ∫f dm."""

    problem_file_key = "alignment"
    sees_other_populations = False

    def __init__(self, f, **constants):
        self.feature = Function(f, constants, role="the aligned feature")
        self.functions = (self.feature,)

    def value(self, m):
        return -(m.expect(self.feature) ** 2) / 2

    def potential(self, m, *x):
        return -m.expect(self.feature) * self.feature(*x)

    def periodic_features(self):
        return self.functions

    def is_smooth_in_law(self):
        return True

    def add_to_surveys(self, weight, surveys):
        surveys.add_feature(self.feature)

    def add_to_grid(self, weight, field):
        f = field.table(self.feature)
        field.add_product(-weight * f, f)

    def add_to_force(self, weight, force):
        if not fixed_formulas(self.functions):
            return False
        force.add_potential(-weight, self.feature, force.mean(self.feature))
        return True

    def to_problem_file(self):
        return self.feature

    @classmethod
    def from_problem_file(cls, table):
        return cls(table.as_function())
