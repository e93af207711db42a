"""Potentials that one population feels from the others."""

from typing import Any, Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.space.grid import Measure, Points
from fpsolve.terms.energy import Energy
from fpsolve.terms.field import Coupling
from fpsolve.terms.interaction import Interaction
from fpsolve.terms.moments import Moments
from fpsolve.terms.pairs import sum_over_pairs
from fpsolve.terms.surveys import Surveys
from fpsolve.terms.tables import TermTable


class Cross(Energy):
    """A potential that is linear in ν, the law of population `of`, or for None the weighted mixture of all."""

    runs_own_code = False

    def __init__(self, of: int | None) -> None:
        if of is not None and (isinstance(of, bool) or not isinstance(of, int | np.integer) or of < 0):
            raise InputError(f"of must be a population's index from 0, or None for the mixture, not {of!r:.60}")
        self.of = of

    def sources(self, m: Measure) -> list[tuple[float, Measure]]:
        """Return the populations that make up ν, with their shares."""
        if not m.populations:
            raise InputError(f"{type(self).__name__} needs several populations; put the energy in Populations([...])")
        return list(zip(m.shares, m.populations, strict=True)) if self.of is None else [(1.0, m.populations[self.of])]

    def populations_felt(self) -> tuple[int, ...]:
        return () if self.of is None else (self.of,)

    def _with_source(self, table: dict[str, Any]) -> dict[str, Any]:
        return table if self.of is None else table | {"of": int(self.of)}


class CrossMoment(Cross):
    """U = V(x) ∫feature dν."""

    problem_file_key = "cross_moment"
    is_linear_coupling = has_cheap_force = True

    def __init__(self, V: FunctionLike, feature: FunctionLike, /, of: int | None = None, **constants: float) -> None:
        super().__init__(of)
        self.function = Function(V, constants, role="the cross potential")
        self.feature = Function(feature, constants, role="the feature")
        self.functions = (self.function, self.feature)

    def potential(self, m: Measure, *x: Array) -> Array:
        return self._moment(m) * self.function(*x)

    def gradient(self, m: Measure, *x: Array) -> Points:
        moment = self._moment(m)
        return tuple(moment * part for part in self.function.gradient(*x))

    def periodic_features(self) -> tuple[Function, ...]:
        return self.functions

    def add_to_surveys(self, weight: float, surveys: Surveys) -> None:
        for f in self.functions:
            surveys.add_feature(f)

    def add_to_coupling(self, weight: float, coupling: Coupling) -> None:
        V, feature = (coupling.surveys.table(f, coupling.grid) for f in self.functions)
        coupling.products.append((weight * V, feature, self.of))

    def coupling_growth(self) -> tuple[Function, int]:
        return self.function, 0

    def for_lone_population(self, dimension: int) -> Energy:
        V, feature = self.functions
        same = V.source == feature.source and V.constants == feature.constants
        return Moments(V, "u1^2/2") if same else self

    def to_problem_file(self) -> dict[str, Any]:
        return self._with_source({"potential": self.function, "feature": self.feature})

    @classmethod
    def from_problem_file(cls, table: TermTable) -> Self:
        entries = table.entries(("potential", "feature"), ("of",))
        V, feature = (table.function(entries[part], f"the {part}") for part in ("potential", "feature"))
        return cls(V, feature, table.get("of"))

    def _moment(self, m: Measure) -> float:
        return sum(share * source.expect(self.feature) for share, source in self.sources(m))

    def __repr__(self) -> str:
        return f"CrossMoment({self.function.source!r}, {self.feature.source!r}, of={self.of})"


class CrossInteraction(Cross):
    """U = ∫W(x − y) ν(dy). All of W counts, its odd part too."""

    problem_file_key = "cross_interaction"
    is_linear_coupling = True

    def __init__(self, W: FunctionLike, /, of: int | None = None, **constants: float) -> None:
        super().__init__(of)
        self.function = Function(W, constants, role="the cross interaction")
        self.functions = (self.function,)

    def potential(self, m: Measure, *x: Array) -> Array:
        parts = [c * sum_over_pairs(lambda *d: self.function(*d)[None], nu, x)[0] for c, nu in self.sources(m)]
        return np.asarray(sum(parts))

    def gradient(self, m: Measure, *x: Array) -> Points:
        def slopes(*d: Array) -> Array:
            found = np.array(self.function.gradient(*d))
            if np.isnan(found).any():  # a point exerts no force on itself
                found[:, ~np.any(d, axis=0)] = 0
            return found

        return tuple(np.sum([c * sum_over_pairs(slopes, nu, x) for c, nu in self.sources(m)], axis=0))

    def add_to_surveys(self, weight: float, surveys: Surveys) -> None:
        surveys.add_kernel(weight, self.function)

    def add_to_coupling(self, weight: float, coupling: Coupling) -> None:
        coupling.kernels.append((weight, self.function, self.of))

    def coupling_growth(self) -> tuple[Function, int]:
        return self.function, 1  # the leading part of W * ν is that of W

    def for_lone_population(self, dimension: int) -> Energy:
        return Interaction(self.function) if self.function.even(dimension) else self

    def to_problem_file(self) -> dict[str, Any]:
        return self._with_source({"formula": self.function})

    @classmethod
    def from_problem_file(cls, table: TermTable) -> Self:
        return cls(table.as_function("of"), table.get("of"))

    def __repr__(self) -> str:
        return f"CrossInteraction({self.function.source!r}, of={self.of})"
