"""Numerical values of parsed formulas. Expressions become nested closures, or trees for the compiler."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import ONE, Node
from fpsolve.formula.elementary import RULES, high_precision

if TYPE_CHECKING:
    from fpsolve.kernels.formulas import Tree

Evaluator = Callable[[Sequence[Any]], Any]  # takes one value for each symbol

_PRODUCTS = 16  # whole powers up to this one are faster as products
_HUGE = 1e150  # an argument for which mpmath may never finish
_WAVES, _LEVELLING = ("sin", "cos", "tan"), ("tanh", "erf", "erfc", "bell")
_OF_HUGE = (*_WAVES, *_LEVELLING, "exp", "min", "max", "step", "sign", "asinh", "acosh")


def evaluator(node: Node, symbols: Sequence[Node], precise: bool = False, huge: bool = False) -> Evaluator:
    """Return the function that evaluates `node` in NumPy, or in mpmath if `precise`, and there of `huge` values too."""

    def build(node: Node) -> Evaluator:
        if node.kind == "symbol":
            return operator.itemgetter(symbols.index(node))
        if not node.args:
            # NumPy takes an array without axes faster than it takes a scalar.
            ratio = node.value.as_integer_ratio()
            value = high_precision().fdiv(*ratio) if precise else np.array(float(node.value))
            return lambda values: value
        if node.kind == "sum":
            return _fold(operator.add, [build(term) for term in sorted(node.args, key=_width)])
        if node.kind == "product":
            return product(sorted(node.args, key=_width))
        if node.kind == "power":
            return power(*node.args)
        if node.kind == "log" and node.args[0].kind == "sum" and ONE in node.args[0].args and not precise:
            return _apply(np.log1p, build(node.args[0] - ONE))  # 1 + u would round a small u away
        rule, parts = RULES[node.kind], map(build, node.args)
        if huge and node.kind in _OF_HUGE:
            return _apply(_extended(rule.precise, node.kind), *parts)
        return _apply(_bounded(rule.precise, node.kind) if precise else rule.double, *parts)

    def product(factors: list[Node]) -> Evaluator:
        above = [build(part) for part in factors if not _divides(part)] or [build(ONE)]
        below = [power(part.args[0], -part.args[1]) for part in factors if _divides(part)]
        result = _fold(operator.truediv, [_fold(operator.mul, above), *below])
        for part in factors:
            if part.kind == "step" and not precise:
                result = _apply(_switched, build(part), result)
        return result

    def power(base: Node, exponent: Node) -> Evaluator:
        if precise:
            return _apply(_bounded(operator.pow, "power"), build(base), build(exponent))
        if not _by_products(exponent):
            return _apply(np.power, build(base), build(exponent))
        if exponent.value < 0:
            return _apply(np.reciprocal, power(base, -exponent))
        root = build(base) if exponent.value.denominator == 1 else _apply(np.sqrt, build(base))
        return _whole_power(root, exponent.value.numerator)

    def _width(node: Node) -> int:
        # Constants come last among the symbols; combining them first saves passes over the arrays.
        return -min(map(symbols.index, node.symbols), default=len(symbols))

    return build(node)


@np.errstate(all="ignore")
def value_of(constant: Node) -> float:
    """Return the value of an expression without symbols."""
    return float(evaluator(constant, ())(()))


def tree_of(node: Node, leaves: Mapping[Node, Tree]) -> Tree:
    """Return `node` as a tree for `compile_loop`, with the operations that `evaluator` takes."""
    if not node.args:
        return leaves[node] if node.symbols else ("number", float(node.value))
    if _divides(node):
        return ("divide", ("number", 1.0), tree_of(node.args[0] ** -node.args[1], leaves))
    parts = [tree_of(part, leaves) for part in node.args]
    if node.kind == "sum":
        return ("add", *parts)
    if node.kind == "product":
        factors = list(zip(node.args, parts, strict=True))
        above = [tree for part, tree in factors if not _divides(part)]
        below = [tree[2] for part, tree in factors if _divides(part)]
        result: Tree = ("divide", ("multiply", ("number", 1.0), *above), *below)
        for part, tree in factors:
            result = ("switch", tree, result) if part.kind == "step" else result
        return result
    if node.kind == "power":
        if not _by_products(node.args[1]):
            return ("power", *parts)
        n = node.args[1].value
        return ("multiply", *[parts[0] if n.denominator == 1 else ("sqrt", parts[0])] * n.numerator)
    return (node.kind, *parts)


def _bounded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Keep an mpmath function real, and away from arguments so large that it would never finish."""
    mp = high_precision()

    def apply(*arguments: Any) -> Any:
        if abs(arguments[-1]) > _HUGE and name not in ("log", "atan", "abs"):
            raise OverflowError
        result = function(*arguments)
        if isinstance(result, mp.mpc) or not mp.isfinite(result):
            raise ArithmeticError
        return mp.mpf(result)

    return apply


def _extended(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Let an mpmath function take huge arguments. A wave then keeps its range, but has an arbitrary phase."""
    mp, usual = high_precision(), _bounded(function, name)

    def apply(u: Any, *others: Any) -> Any:
        if max(map(abs, (u, *others))) <= _HUGE or (name == "exp" and u > 0):
            return usual(u, *others)
        if name in _WAVES:
            return function(mp.log(abs(u)))
        if name == "exp" or name in _LEVELLING:
            return mp.mpf(float(RULES[name].double(float(u))))
        return mp.mpf(function(u, *others))

    return apply


def _apply(function: Callable[..., Any], first: Evaluator, second: Evaluator | None = None) -> Evaluator:
    if second is None:
        return lambda values: function(first(values))
    return lambda values: function(first(values), second(values))


def _fold(function: Callable[[Any, Any], Any], parts: list[Evaluator]) -> Evaluator:
    first, *others = parts
    if len(others) < 2:
        return _apply(function, first, *others) if others else first

    def folded(values: Sequence[Any]) -> Any:
        result = first(values)
        for part in others:
            result = function(result, part(values))
        return result

    return folded


def _whole_power(base: Evaluator, exponent: int) -> Evaluator:
    if exponent == 1:
        return base
    if exponent % 2 == 0:
        return _apply(np.square, _whole_power(base, exponent // 2))
    rest = _whole_power(lambda u: u, exponent - 1)
    return _apply(lambda u: u * rest(u), base)


def _divides(factor: Node) -> bool:
    return factor.kind == "power" and (factor.args[1].exact or 0) < 0


def _by_products(exponent: Node) -> bool:
    n = exponent.exact
    return n is not None and n.denominator <= 2 and abs(n.numerator) <= _PRODUCTS


def may_underflow(node: Node) -> bool:
    """Return whether an expression holds a function that soon leaves the range of floats."""
    return node.kind in ("exp", "cosh", "erfc") or any(map(may_underflow, node.args))


def _switched(indicator: Array, product: Array) -> Array:
    """Let an indicator switch a product off even where the rest is undefined, as in (x > 0) * log(x)."""
    return np.where(indicator == 0, 0.0, product)
