"""Energies that are a function of finitely many moments of the law."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.space.grid import Measure, Points
from fpsolve.terms.energy import Energy, Form, MomentPart
from fpsolve.terms.field import FieldParts
from fpsolve.terms.force import ForceTrees, fixed_formulas
from fpsolve.terms.surveys import Surveys
from fpsolve.terms.tables import TermTable
from fpsolve.terms.texts import filled_text, of_position, summed_text


class Moments(Energy):
    """F = g(u₁, u₂, …) with uₖ = ∫φₖ dm, so U = Σ ∂ₖg(u) φₖ."""

    problem_file_key = "moments"
    runs_own_code = sees_other_populations = False
    has_cheap_force = True

    def __init__(
        self, features: FunctionLike | Sequence[FunctionLike], outer: FunctionLike, **constants: float
    ) -> None:
        listed = features if isinstance(features, Sequence) and not isinstance(features, str) else [features]
        if not listed:
            raise InputError("Moments needs at least one feature")
        self.functions = tuple(Function(f, constants, role=f"feature {k + 1}") for k, f in enumerate(listed))
        self.outer = Function(outer, constants, role="the outer function", moments=len(listed))

    def slopes(self, means: Array) -> Array:
        """Return ∇g at the given moments, which run along the first axis."""
        slopes = np.array(self.outer.gradient(*means))
        if not np.isfinite(slopes).all():
            raise InputError(f"the outer function has no finite gradient at the moments {means.T.tolist()}")
        return slopes

    def value(self, m: Measure) -> float:
        return float(self.outer.finite(*self._means(m)))

    def potential(self, m: Measure, *x: Array) -> Array:
        return np.tensordot(self.slopes(self._means(m)), [f(*x) for f in self.functions], 1)

    def gradient(self, m: Measure, *x: Array) -> Points:
        return tuple(np.tensordot(self.slopes(self._means(m)), [f.gradient(*x) for f in self.functions], 1))

    def periodic_features(self) -> tuple[Function, ...]:
        return self.functions

    def add_to_form(self, weight: float, form: Form) -> None:
        form.moments.append(MomentPart(weight, self.functions, self.outer))

    def force_on_point_mass(self, points: Array, periods: tuple[float, ...]) -> list[Array]:
        slopes = self.outer.gradient(*(f(*points.T) for f in self.functions))
        return [slope * np.array(f.gradient(*points.T)) for slope, f in zip(slopes, self.functions, strict=True)]

    def is_smooth_in_law(self) -> bool:
        return bool(self.outer.smooth)

    def add_to_surveys(self, weight: float, surveys: Surveys) -> None:
        for f in self.functions:
            surveys.add_feature(f)

    def add_to_grid(self, weight: float, field: FieldParts) -> None:
        features = np.array([field.table(f) for f in self.functions])
        if MomentPart(weight, self.functions, self.outer).is_quadratic:
            self._add_products(weight, features, field)
            return
        field.bent.append((weight, features))
        field.add_nonlinear(
            lambda mass: weight * self.slopes(features @ mass.T).T @ features,
            lambda mass: weight * float(self.outer.finite(*(features @ mass))),
        )

    def _add_products(self, weight: float, features: Array, field: FieldParts) -> None:
        """Add the linear field of a quadratic g, expanded about the middle of the box to keep digits."""
        shape = field.grid.shape
        # The mean of the central cells leaves the offset with every symmetry of the energy.
        central = features.reshape(-1, *shape)[:, *[slice((n - 1) // 2, n // 2 + 1) for n in shape]]
        central = central.reshape(len(features), -1)
        middle, span = central.sum(axis=1) / central.shape[1], features.max(axis=1) - features.min(axis=1)
        span[span == 0] = 1.0
        slopes = weight * self.slopes(middle[:, None] + span[:, None] * np.eye(len(span), len(span) + 1, 1))
        features -= middle[:, None]
        field.offset += slopes[:, 0] @ features
        hessian = (slopes[:, 1:] - slopes[:, :1]) / span
        for response, feature in zip(hessian @ features, features, strict=True):
            field.add_product(response, feature)
        field.values.append(lambda _: weight * float(self.outer.finite(*middle)))

    def add_to_force(self, weight: float, force: ForceTrees) -> bool:
        if not fixed_formulas([*self.functions, self.outer]):
            return False
        slopes = force.gradient(self.outer, [force.mean(f) for f in self.functions])
        for f, slope in zip(self.functions, slopes, strict=True):
            force.add_potential(weight, f, slope)
        return True

    def lifted_to_phase_space(self) -> Energy:
        return Moments([of_position(f) for f in self.functions], self.outer)

    def n_particle_formula(self, axes: str, period: float) -> str:
        means = {f"u{k + 1}": f"({summed_text(f, axes)})/{len(axes)}" for k, f in enumerate(self.functions)}
        return f"{len(axes)}*{filled_text(self.outer, means)}"

    def n_particle_values(self, period: float, *x: Array) -> Array:
        return len(x) * self.outer(*(np.asarray(sum(map(f, x))) / len(x) for f in self.functions))

    def to_problem_file(self) -> dict[str, Any]:
        return {"features": list(self.functions), "outer": self.outer}

    @classmethod
    def from_problem_file(cls, table: TermTable) -> Self:
        entries = table.entries(("features", "outer"))
        features = entries["features"] if isinstance(entries["features"], list) else [entries["features"]]
        outer = table.function(entries["outer"], "the outer function", moments=len(features) or 1)
        return cls([table.function(f, "a feature") for f in features], outer)

    def _means(self, m: Measure) -> Array:
        return np.array([m.expect(f) for f in self.functions])

    def __repr__(self) -> str:
        return f"Moments({[f.source for f in self.functions]}, {self.outer.source!r})"
