"""What the shape of an expression proves about it. Its constants must have been filled in."""

import math

from fpsolve.formula.algebra import Node, product, symbol
from fpsolve.formula.elementary import derivative
from fpsolve.formula.evaluation import value_of

RADIUS = symbol("r")
_ANALYTIC = {"sum", "product", "exp", "sin", "cos", "atan", "sinh", "cosh", "tanh", "asinh", "erf", "erfc"}
_ODD = {"sin", "tan", "sinh", "tanh", "asin", "atan", "asinh", "atanh", "erf", "sign"}
_EVEN = {"cos", "cosh", "abs"}
_ANY_SIGN, _NOT_NEGATIVE, _POSITIVE = range(3)


def is_smooth(node: Node, outermost: bool = True) -> bool:
    """Return whether `node` is certainly infinitely differentiable wherever it is finite.

    A pole is harmless only in an `outermost` term. Further in it can be made finite, as in atan(1/x).
    """
    if not (node.args and node.symbols):
        return node != RADIUS
    if n := _whole_exponent(node):
        return (outermost or n > 0 or _sign(node.args[0]) == _POSITIVE) and is_smooth(_base(node), False)
    if node.kind == "power":
        regular = _sign(node.args[0]) == _POSITIVE
    elif node.kind == "log":
        regular = outermost or _sign(node.args[0]) == _POSITIVE
    else:
        regular = node.kind in _ANALYTIC or (outermost and node.kind in ("tan", "atanh"))
    linear = node.kind == "sum" or (node.kind == "product" and sum(bool(part.symbols) for part in node.args) == 1)
    return regular and all(is_smooth(part, outermost and linear) for part in node.args)


def total_degree(node: Node) -> int | None:
    """Return the degree of a polynomial as it is written, without expanding it, or else None."""
    if not (node.args and node.symbols):
        return None if node == RADIUS else len(node.symbols)
    if (n := _whole_exponent(node)) > 0:
        base = total_degree(_base(node))
        return None if base is None else base * n
    if node.kind not in ("sum", "product"):
        return None
    degrees = [degree for part in node.args if (degree := total_degree(part)) is not None]
    if len(degrees) < len(node.args):
        return None
    return max(degrees) if node.kind == "sum" else sum(degrees)


def highest_frequency(node: Node) -> float:
    """Return a bound on the angular frequencies, along any axis, of a trigonometric polynomial, or else infinity."""
    if not node.symbols:
        return 0.0
    if node.kind in ("sin", "cos") and total_degree(phase := node.args[0]) == 1:
        slopes = [derivative(phase, x) for x in phase.symbols]
        return max(math.inf if slope.symbols else abs(value_of(slope)) for slope in slopes)
    if (n := _whole_exponent(node)) > 0:
        return n * highest_frequency(node.args[0])
    if node.kind not in ("sum", "product"):
        return math.inf
    frequencies = [highest_frequency(part) for part in node.args]
    return max(frequencies) if node.kind == "sum" else sum(frequencies)


def parity(node: Node) -> int:
    """Return 1 if certainly f(−x) = f(x), −1 if certainly f(−x) = −f(x), and otherwise 0."""
    if not node.args:
        return -1 if node.symbols and node != RADIUS else 1
    parts = [parity(part) for part in node.args]
    if node.kind == "product":
        return math.prod(parts)
    if n := _whole_exponent(node):
        return parts[0] if n % 2 else abs(parts[0])
    if set(parts) == {-1}:
        return -1 if node.kind == "sum" or node.kind in _ODD else int(node.kind in _EVEN)
    return int(set(parts) == {1})


def is_never_negative(node: Node) -> bool:
    """Return whether the form of an expression shows that it is zero or more."""
    return _sign(node) != _ANY_SIGN


def _whole_exponent(node: Node) -> int:
    """Return the exponent of a whole power, and 0 for anything else."""
    n = node.args[1].exact if node.kind == "power" else None
    return int(n) if n is not None and n.denominator == 1 else 0


def _base(node: Node) -> Node:
    """Return the base of a whole power. Under an even one |u| is as good as u, and r as good as a coordinate."""
    if _whole_exponent(node) % 2:
        return node.args[0]
    factors = node.args[0].parts("product")
    return product(*(symbol("±r") if f == RADIUS else f.args[0] if f.kind == "abs" else f for f in factors))


def _sign(node: Node) -> int:
    if node.kind in ("fraction", "double"):
        return _POSITIVE if node.value > 0 else _ANY_SIGN
    if node.kind in ("exp", "cosh", "erfc"):
        return _POSITIVE
    if node == RADIUS or node.kind in ("abs", "step"):
        return _NOT_NEGATIVE
    if node.kind in ("min", "max"):
        return (min if node.kind == "min" else max)(map(_sign, node.args))
    if node.kind == "power":
        n = _whole_exponent(node)
        return max(_sign(node.args[0]), _NOT_NEGATIVE if n and n % 2 == 0 else _ANY_SIGN)
    if node.kind not in ("sum", "product"):
        return _ANY_SIGN
    signs = [_sign(part) for part in node.args]
    return max(signs) if node.kind == "sum" and _ANY_SIGN not in signs else min(signs)
