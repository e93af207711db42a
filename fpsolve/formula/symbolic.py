"""Formulas in SymPy's terms, for the theory. SymPy is slow to import, so the solvers do without this module."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

import sympy

from fpsolve.errors import InputError
from fpsolve.formula.algebra import Node, is_short, number, symbol
from fpsolve.formula.parsed import NOT_REAL, variable_names, variables
from fpsolve.formula.structure import total_degree

_OPERATIONS: dict[str, Callable[..., Any]] = {"sum": sympy.Add, "product": sympy.Mul, "power": sympy.Pow}
_NAMES = {"abs": "Abs", "min": "Min", "max": "Max", "step": "Heaviside"}  # the others are the same in SymPy


@cache
def coordinates(dimension: int) -> tuple[sympy.Symbol, ...]:
    """Return the real symbols x, y, z, x4, ... in which expressions are written."""
    return tuple(sympy.Symbol(name, real=True) for name in variable_names(dimension, moments=False))


def expression_of(node: Node, dimension: int) -> sympy.Expr:
    """Return the tree of a `Function` in `coordinates(dimension)`."""
    try:
        return _converted(node, dict(zip(variables(dimension), coordinates(dimension), strict=True)))
    except (ValueError, TypeError):  # SymPy refuses to compare what it can prove to be complex
        raise InputError(NOT_REAL) from None


def degree_of(expression: sympy.Expr) -> int | None:
    """Return the `total_degree` of a SymPy expression."""

    def shape(part: sympy.Expr) -> Node:
        if part.is_Symbol or part.is_number:
            return symbol("q") if part.is_Symbol else number(int(part) if part.is_Integer else 0.5)
        kind = next((name for name, operation in _OPERATIONS.items() if part.func is operation), "function")
        return Node(kind, tuple(map(shape, part.args)))

    return total_degree(shape(expression))


def _converted(node: Node, symbols: Mapping[Node, sympy.Expr]) -> sympy.Expr:
    """Convert a node without letting SymPy rewrite its functions, or spend hours on exact powers."""
    if not node.args:
        return symbols[node] if node.symbols else (sympy.Float if node.exact is None else sympy.Rational)(node.value)
    parts = [_converted(part, symbols) for part in node.args]
    constant = all(part.is_Number for part in parts)
    if node.kind not in _OPERATIONS:
        result = getattr(sympy, _NAMES.get(node.kind, node.kind))(*parts, evaluate=constant)
    elif node.kind == "power" and constant and not parts[1].is_Integer:
        result = parts[0].evalf() ** parts[1]
    else:
        result = _OPERATIONS[node.kind](*parts)
    if constant:
        result = result if result.is_Rational else result.evalf()
        if not (result.is_Number and math.isfinite(float(result))):
            raise InputError(NOT_REAL)
        if result.is_Float and float(result) == 0:
            return sympy.S.Zero
    long = [part for part in result.atoms(sympy.Rational) if not is_short(Fraction(part.p, part.q))]
    return result.xreplace({part: sympy.Float(part, precision=53) for part in long})
