"""Energies of the density at each point."""

import re
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.algebra import Node, symbol
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.formula.parsed import variables
from fpsolve.formula.parser import parse
from fpsolve.formula.tokens import substituted
from fpsolve.space.grid import Measure
from fpsolve.terms.energy import Energy
from fpsolve.terms.field import FieldParts
from fpsolve.terms.surveys import Surveys
from fpsolve.terms.tables import TermTable

ROLE = "the local energy"
NO_DENSITY = "a Local energy needs a density, which particles and points do not have; use solve or equilibrium"


class Local(Energy):
    """F = ∫g(m(x)) dx, so U = g′(m). `g` is a formula in m, or a callable that can be read as one."""

    problem_file_key = "local"
    runs_own_code = sees_other_populations = places_clusters = False

    def __init__(self, g: FunctionLike, /, **constants: float) -> None:
        if "m" in constants:
            raise InputError("m is the density in a Local energy; give the constant another name")
        text = g if isinstance(g, str) else None
        if isinstance(g, str):
            names = {name: symbol(name) for name in constants}
            parse(g, names | {"m": variables(1)[0]}, ROLE)  # so that a fault is named in the user's own letters
            g = substituted(g, {"m": "u1"})
        self.g = Function(g, constants, role=ROLE, moments=1).traced(1)
        if callable(self.g.source):
            raise InputError(
                f"{ROLE} needs two exact derivatives, but this callable cannot be read as a formula; "
                'write it with NumPy\'s functions, or as text such as "m^2"'
            )
        self.formula = text or re.sub(r"\bu1\b", "m", str(self.g.source))

    @property
    def node(self) -> Node:
        """The tree of g."""
        node = self.g.node(1)
        assert node is not None
        return node

    def value(self, m: Measure) -> float:
        if m.grid is None:
            raise InputError(NO_DENSITY)
        return float(self.g.finite(m.weights / m.grid.cell_volume).sum() * m.grid.cell_volume)

    def potential(self, m: Measure, *x: Array) -> Array:
        if m.grid is None or not all(map(np.array_equal, x, m.points)):
            raise InputError(NO_DENSITY)
        return self.g.gradient(m.weights / m.grid.cell_volume)[0]

    def potential_far_out(self, m: Measure, *x: Array) -> Array:
        """Return nothing: `model.crowding.dilute` counts what is left of the term far out as diffusion."""
        return np.zeros(np.broadcast(*x).shape)

    def is_smooth_in_law(self) -> bool:
        return True

    def add_to_surveys(self, weight: float, surveys: Surveys) -> None:
        """Add nothing, since it has no function of position."""

    def add_to_grid(self, weight: float, field: FieldParts) -> None:
        """Add nothing to the mean field. The grid takes all local terms together, as a `Crowding`."""

    def to_problem_file(self) -> dict[str, Any]:
        own = self.g.declared
        return {"formula": {"formula": self.formula, "constants": own} if own else self.formula}

    @classmethod
    def from_problem_file(cls, table: TermTable) -> Self:
        entries = table.entries(("formula",), ("constants",))
        if not isinstance(text := entries["formula"], str):
            raise InputError(f'{ROLE} must be a formula in m, such as "m^2", not {text!r:.60}')
        body = {"formula": substituted(text, {"m": "u1"}), "constants": entries.get("constants", {})}
        return cls(text, **table.function(body, ROLE, moments=1).declared)

    def __repr__(self) -> str:
        return f"Local({self.formula!r}{''.join(f', {k}={c:g}' for k, c in self.g.declared.items())})"


def local_terms(terms: Iterable[tuple[float, Energy]]) -> list[tuple[float, Local]]:
    """Return the local ones among the pairs (cᵢ, Fᵢ)."""
    return [(weight, term) for weight, term in terms if isinstance(term, Local)]
