"""The forces of terms that are given by formulas, as compiled loops."""

from collections.abc import Sequence

import numpy as np

from fpsolve.formula.functions import Function
from fpsolve.kernels.formulas import Tree, compile_loop
from fpsolve.kernels.particles import Network, Program
from fpsolve.terms.energy import Energy
from fpsolve.terms.force import ForceTrees


def fusable(terms: Sequence[tuple[float, Energy]], periods: tuple[float, ...]) -> list[bool]:
    """Return which of the terms can be compiled together."""
    force = ForceTrees(periods)
    return [term.add_to_force(weight, force) for weight, term in terms]


def fuse(terms: Sequence[tuple[float, Energy]], periods: tuple[float, ...], drift: Sequence[Function] = ()) -> Program:
    """Compile b − ∇U of fusable terms."""
    moments = len(_trees(terms, ForceTrees(periods)).features)  # their places come first among the values
    force = ForceTrees(periods, moments)
    if drift:
        force.local.append([force.value(b, force.x) for b in drift])
    _trees(terms, force)
    return Program(
        compile_loop(tuple(force.features), False).address if moments else 0,
        compile_loop(_sum(force.local or [[("number", 0.0)] * len(periods)]), False).address,
        compile_loop(_sum(force.pairs), True).address if force.pairs else 0,
        moments,
        np.array(force.values),
        force.network and Network(*force.network),
    )


def _trees(terms: Sequence[tuple[float, Energy]], force: ForceTrees) -> ForceTrees:
    for weight, term in terms:
        term.add_to_force(weight, force)
    return force


def _sum(vectors: list[list[Tree]]) -> tuple[Tree, ...]:
    return tuple(("add", *parts) for parts in zip(*vectors, strict=True))
