"""The forces of potentials, moments and pairs that are given by formulas, as compiled loops."""

from collections.abc import Sequence

import numpy as np

from fpsolve.formula.functions import Function
from fpsolve.kernels.formulas import Tree, compile_loop
from fpsolve.kernels.particles import Network, Program
from fpsolve.terms.energy import Energy, Interaction, Moments, Potential
from fpsolve.terms.network import TwoLayerNetwork


def fusable(term: Energy) -> bool:
    """Return whether a term is built from fixed formulas alone. A subclass may have a gradient of its own."""
    functions = (*term.functions, term.outer) if isinstance(term, Moments) else term.functions
    return type(term) in (Potential, Moments, Interaction) and fixed_formulas(functions)


def fixed_formulas(functions: Sequence[Function]) -> bool:
    """Return whether all the functions are formulas that do not depend on time."""
    return not any(callable(f.source) or f.timed for f in functions)


def fuse(terms: Sequence[tuple[float, Energy]], periods: tuple[float, ...], drift: Sequence[Function] = ()) -> Program:
    """Compile b − ∇U of fusable terms, and of at most one network.

    Constants and weights stay variables, so that a sweep compiles once.
    """
    moments = sum(len(term.functions) for _, term in terms if isinstance(term, Moments))
    values = [0.0] * moments

    def variable(value: float) -> Tree:
        values.append(value)
        return ("value", len(values) - 1)

    def trees(f: Function, point: Sequence[Tree]) -> list[Tree]:
        return f.trees(point, variable)

    x: list[Tree] = [("axis", k) for k in range(len(periods))]
    offset = [
        ("add", s, ("multiply", variable(-period), ("rint", ("multiply", s, variable(1 / period))))) if period else s
        for s, period in zip(x, periods, strict=True)
    ]
    features: list[Tree] = []
    local: list[list[Tree]] = [[trees(b, x)[0] for b in drift]] if drift else []
    pairs: list[list[Tree]] = []
    network = None
    for weight, term in terms:
        if isinstance(term, TwoLayerNetwork):
            network = Network(float(weight), *term.kernel_arguments)
        elif isinstance(term, Interaction):
            sides = [1] if term.function.even(len(x)) else [1, -1]
            for side in sides:
                point = [("multiply", ("number", float(side)), s) for s in offset]
                pairs.append(_times(variable(-weight * side / len(sides)), trees(term.function, point)[1:]))
        elif isinstance(term, Moments):
            means = [("value", len(features) + k) for k in range(len(term.functions))]
            for f, slope in zip(term.functions, _times(variable(-weight), trees(term.outer, means)[1:]), strict=True):
                feature, *gradient = trees(f, x)
                features.append(feature)
                local.append(_times(slope, gradient))
        else:
            local.append(_times(variable(-weight), trees(term.functions[0], x)[1:]))
    return Program(
        compile_loop(tuple(features), False).address if features else 0,
        compile_loop(_sum(local or [[("number", 0.0)] * len(x)]), False).address,
        compile_loop(_sum(pairs), True).address if pairs else 0,
        moments,
        np.array(values),
        network,
    )


def _times(factor: Tree, vector: list[Tree]) -> list[Tree]:
    return [("multiply", factor, part) for part in vector]


def _sum(vectors: list[list[Tree]]) -> tuple[Tree, ...]:
    return tuple(("add", *parts) for parts in zip(*vectors, strict=True))
