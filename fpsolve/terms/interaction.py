"""The energy of pairs, with an even kernel."""

import itertools
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, FunctionLike, enclosed
from fpsolve.space.grid import SIDES, Domain, Measure, Points, lengths, scattered
from fpsolve.terms.energy import Energy, Form
from fpsolve.terms.field import FieldParts
from fpsolve.terms.force import ForceTrees, fixed_formulas
from fpsolve.terms.pairs import nearest_image, sum_over_pairs
from fpsolve.terms.surveys import Surveys
from fpsolve.terms.tables import TermTable
from fpsolve.terms.texts import NoFormulaError, of_position, summed_text

FARTHEST_OFFSET = 1e3  # at which a kernel is tested for an odd part
OFFSETS, NEAREST_OFFSET = 1024, 1e-5  # that are tested, on every scale down to this share of the farthest
ODD_SHARE, TINY = 1e-9, 1e-200  # a smaller odd part, relative or absolute, is round-off or underflow


class Interaction(Energy):
    """F = ½∬W(x − y) dm dm, so U = W * m. W must be even."""

    problem_file_key = "interaction"
    runs_own_code = sees_other_populations = False
    places_clusters = False  # pairs exert no force on a point mass
    has_mesh_force = True

    def __init__(self, W: FunctionLike, /, **constants: float) -> None:
        self.function = Function(W, constants, role="the interaction")
        self.functions = (self.function,)

    def value(self, m: Measure) -> float:
        return float(np.vdot(m.weights, self.potential(m, *m.points))) / 2

    def potential(self, m: Measure, *x: Array) -> Array:
        def even_part(*d: Array) -> Array:
            if self.function.even(len(d)):
                return self.function(*d)[None]
            return (self.function(*d) + self.function(*(-s for s in d)))[None] / 2

        return sum_over_pairs(even_part, m, x)[0]  # type: ignore[no-any-return]

    def gradient(self, m: Measure, *x: Array) -> Points:
        def odd_part(*d: Array) -> Array:
            odd = np.subtract(self.function.gradient(*d), self.function.gradient(*(-s for s in d))) / 2
            if np.isnan(odd).any():  # a point exerts no force on itself, even at a pole of W
                odd[:, ~np.any(d, axis=0)] = 0
            return odd

        return tuple(sum_over_pairs(odd_part, m, x))

    @np.errstate(all="ignore")
    def require_defined_on(self, domain: Domain) -> None:
        """Refuse a kernel with an odd part at the offsets that the domain has. That part would add nothing to F."""
        W, d = self.function, domain.dimension
        if W.even(d):
            return
        reach = np.minimum(lengths(domain.walls) / np.where(domain.periods, 2, 1), FARTHEST_OFFSET)[:, None]
        x = reach * (2 * scattered(d, OFFSETS + 1)[:, 1:] - 1) * np.geomspace(NEAREST_OFFSET, 1, OFFSETS)
        if d <= 3 and (enclosure := enclosed([(1.0, W.traced(d))], d)):  # a narrow bump lies between any samples
            places = enclosure.sharp_places(reach * SIDES, 0.0)
            x = np.hstack([x, *(place.points for place in places if not place.singular)])
        there, back = W(*x), W(*-x)
        size = abs(there) + abs(back)
        if (odd := abs(there - back) > ODD_SHARE * (size + np.median(np.nan_to_num(size))) + TINY).any():
            raise InputError(
                f"{W.role} is not even: it differs between ±({', '.join(f'{s:.3g}' for s in x[:, odd.argmax()])}). "
                "For an energy give its even part, (W(x) + W(-x))/2; "
                "for the force of all of W use Populations([... + CrossInteraction(W)])"
            )

    def add_to_form(self, weight: float, form: Form) -> None:
        form.kernels.append((weight, self.function))

    def potential_far_out(self, m: Measure, *x: Array) -> Array:
        return self.potential(m.lumped, *x)  # from afar, pairs see only the outline of m

    def is_smooth_in_law(self) -> bool:
        return True

    def add_to_surveys(self, weight: float, surveys: Surveys) -> None:
        surveys.add_kernel(weight, self.function)

    def add_to_grid(self, weight: float, field: FieldParts) -> None:
        if self.function.degree in (1, 2) and not any(field.grid.periods):
            self._add_springs(weight, field)
        else:
            table = field.surveys.kernel_table(self.function, field.grid)
            field.kernels.append((table + np.flip(table)) * (weight / 2))

    def _add_springs(self, weight: float, field: FieldParts) -> None:
        """Add W(x) = c + x·Hx/2, whose field x·Hx/2 − x·H∫y dm needs only the mean."""
        W, box, d = self.function, field.grid.box, field.grid.dimension
        x = np.array(np.broadcast_arrays(*field.grid.points)).reshape(d, -1) - box.mean(axis=1, keepdims=True)
        steps = np.diag(box[:, 1] - box[:, 0])
        forces = weight * np.subtract(W.gradient(*steps), W.gradient(*-steps)) / (2 * steps.diagonal()) @ x
        field.offset += (x * forces).sum(axis=0) / 2
        for force, coordinate in zip(forces, x, strict=True):
            field.add_product(-force, coordinate)
        field.values.append(lambda _: weight * float(W.finite(*np.zeros(d))) / 2)

    def add_to_force(self, weight: float, force: ForceTrees) -> bool:
        if not fixed_formulas(self.functions):
            return False
        sides = [1] if self.function.even(len(force.x)) else [1, -1]
        for side in sides:
            point = [("multiply", ("number", float(side)), s) for s in force.offset]
            factor = force.variable(-weight * side / len(sides))
            force.pairs.append([("multiply", factor, part) for part in force.gradient(self.function, point)])
        return True

    def lifted_to_phase_space(self) -> Energy:
        return Interaction(of_position(self.function))

    def n_particle_formula(self, axes: str, period: float) -> str:
        if period:
            raise NoFormulaError
        offsets = [f"{a}-{b}" if a != b else "0" for a in axes for b in axes]
        return f"({summed_text(self.function, offsets)})/{2 * len(axes)}"

    def n_particle_values(self, period: float, *x: Array) -> Array:
        offsets = (nearest_image(a - b, period) for a, b in itertools.product(x, x))
        return np.asarray(sum(map(self.function, offsets)) / (2 * len(x)))

    def to_problem_file(self) -> Function:
        return self.function

    @classmethod
    def from_problem_file(cls, table: TermTable) -> Self:
        return cls(table.as_function())

    def __repr__(self) -> str:
        return repr(self.function).replace("Function", "Interaction", 1)
