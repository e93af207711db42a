"""Numerical values of parsed formulas. Expressions become nested closures, or trees for the compiler."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.arrays import Array, any_nan
from fpsolve.model.algebra import ONE, Node
from fpsolve.model.elementary import RULES

if TYPE_CHECKING:
    from fpsolve.kernels.formulas import Tree

Evaluator = Callable[[Sequence[Any]], Any]  # takes one value for each symbol

_PRODUCTS = 16  # whole powers up to this one are faster as products
_DIGITS = 500  # enough to cancel a pole of order seven at the nearer distance
_DISTANCES = (1e-30, 1e-60)
_DIRECTIONS = ((1.0, 0.61, 0.37), (0.43, -1.0, 0.79))
_PATIENCE = 32  # points without a limit after which the rest are left as they are


def evaluator(node: Node, symbols: Sequence[Node], precise: bool = False) -> Evaluator:
    """Return the function that evaluates `node` in NumPy, or in mpmath if `precise`."""

    def build(node: Node) -> Evaluator:
        if node.kind == "symbol":
            return operator.itemgetter(symbols.index(node))
        if not node.args:
            # NumPy takes an array without axes faster than it takes a scalar.
            value = _precise_number(*node.value.as_integer_ratio()) if precise else np.array(float(node.value))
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


def log_evaluator(node: Node, symbols: Sequence[Node]) -> Evaluator:
    """Return the function that gives (sign f, log|f|) for f = `node`, without forming f."""
    name = node.kind
    if name in _LOGARITHMS:
        logarithm = _LOGARITHMS[name]
        return _apply(lambda u: (1.0, logarithm(u)), evaluator(node.args[0], symbols))
    if name == "abs":
        return _apply(lambda u: (np.abs(u[0]), u[1]), log_evaluator(node.args[0], symbols))
    if node.kind == "power":
        return _apply(_log_power, log_evaluator(node.args[0], symbols), evaluator(node.args[1], symbols))
    if node.kind == "product":
        result = _fold(_log_product, [log_evaluator(part, symbols) for part in node.args])
        for part in node.args:
            if part.kind == "step":
                result = _apply(_log_switched, evaluator(part, symbols), result)
        return result
    if node.kind == "sum" and may_underflow(node):
        return _fold(_log_sum, [log_evaluator(part, symbols) for part in node.args])
    if name in ("min", "max"):
        parts = [log_evaluator(part, symbols) for part in node.args]
        return _apply(lambda u, w: _log_extreme(u, w, 1 if name == "max" else -1), *parts)
    return _apply(lambda u: (np.sign(u), np.log(np.abs(u))), evaluator(node, symbols))


class Compiled:
    """An expression in `variables` and `constants`, with its removable singularities filled in.

    With `balanced`, a value at the origin that has no limit is the mean of two opposite sides.
    """

    def __init__(
        self,
        node: Node,
        variables: Sequence[Node],
        constants: Sequence[Node],
        balanced: bool = False,
    ) -> None:
        self.node, self.symbols, self.balanced = node, (*variables, *constants), balanced
        self.used = [variable in node.symbols for variable in variables]
        self._double = evaluator(node, self.symbols)
        self._precise = lru_cache(1)(lambda: evaluator(node, self.symbols, precise=True))
        self._limit = lru_cache(1024)(self._find_limit)

    @np.errstate(all="ignore")
    def __call__(self, points: Sequence[Array], constants: Sequence[Array]) -> Any:
        """Return the values, broadcast over only those variables that the expression uses."""
        result = self._double((*points, *constants))
        if not any_nan(result):
            return result
        result = np.array(result)
        axes = [np.broadcast_to(x if used else 0.0, result.shape) for x, used in zip(points, self.used, strict=True)]
        failures = 0
        for index in np.flatnonzero(np.isnan(result)):
            limit = self._limit(tuple(float(x.flat[index]) for x in axes), tuple(map(float, constants)))
            result.flat[index] = limit
            failures += math.isnan(limit)
            if failures == _PATIENCE:
                break
        return result

    def _find_limit(self, point: tuple[float, ...], constants: tuple[float, ...]) -> float:
        """Return the value that is approached from every side on which there is one, or NaN."""
        import mpmath

        if not all(map(math.isfinite, point)):
            return math.nan
        with mpmath.workdps(_DIGITS):
            with suppress(ArithmeticError):  # the NaN may come from an overflow alone, as in x² exp(y) at x = 0
                return float(self._precise()([*map(mpmath.mpf, (*point, *constants))]))
            far, near = (self._around(point, constants, distance) for distance in _DISTANCES)
            if not far or len(far) != len(near):
                return math.nan
            if all(abs(a - near[0]) <= 1e-13 * abs(near[0]) for a in far + near):
                return float(near[0])
            if all(abs(b) <= 1e-3 * abs(a) for a, b in zip(far, near, strict=True)):
                return 0.0
            if self.balanced and not any(point) and len(near) == 2 * len(_DIRECTIONS):
                mean, coarse = (near[0] + near[1]) / 2, (far[0] + far[1]) / 2
                return float(mean) if abs(mean - coarse) <= 1e-13 * abs(mean) else 0.0
        return math.nan

    def _around(self, point: tuple[float, ...], constants: tuple[float, ...], distance: float) -> list[Any]:
        """Return the real values at `distance` from `point`, in pairs of opposite directions."""
        import mpmath

        found = []
        for direction in _DIRECTIONS:
            for step in (distance, -distance):
                moved = [mpmath.mpf(x) + step * direction[axis % 3] * (1 + axis // 3) for axis, x in enumerate(point)]
                try:
                    found.append(self._precise()([*moved, *map(mpmath.mpf, constants)]))
                except ArithmeticError:
                    continue
        return found


def _precise_number(numerator: int, denominator: int) -> Any:
    import mpmath

    with mpmath.workdps(_DIGITS):
        return mpmath.mpf(numerator) / denominator


def _bounded(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Keep an mpmath function real, and away from arguments so large that it would never finish."""
    import mpmath

    def apply(*arguments: Any) -> Any:
        if abs(arguments[-1]) > 1e150 and name not in ("log", "atan", "abs"):
            raise OverflowError
        result = function(*arguments)
        if isinstance(result, mpmath.mpc) or not mpmath.isfinite(result):
            raise ArithmeticError
        return mpmath.mpf(result)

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
    return node.kind in _LOGARITHMS or any(map(may_underflow, node.args))


def _switched(indicator: Array, product: Array) -> Array:
    """Let an indicator switch a product off even where the rest is undefined, as in (x > 0) * log(x)."""
    return np.where(indicator == 0, 0.0, product)


Signed = tuple[Any, Any]  # sign f and log|f|


def _log_switched(indicator: Array, product: Signed) -> Signed:
    return _switched(indicator, product[0]), np.where(indicator == 0, -np.inf, product[1])


def _log_product(u: Signed, w: Signed) -> Signed:
    return u[0] * w[0], u[1] + w[1]


def _log_power(base: Signed, exponent: Array) -> Signed:
    sign = np.power(np.where(base[0] == 0, 1.0, base[0]), exponent)
    return sign, exponent * base[1] + 0 * sign  # a root of a negative number is NaN in both parts


def _log_sum(u: Signed, w: Signed) -> Signed:
    top = np.maximum(u[1], w[1])
    top = np.where(np.isfinite(top), top, 0.0)
    total = u[0] * np.exp(u[1] - top) + w[0] * np.exp(w[1] - top)
    return np.sign(total), top + np.log(np.abs(total))


def _log_extreme(u: Signed, w: Signed, side: int) -> Signed:
    lead = side * _log_sum(u, (-w[0], w[1]))[0]
    return np.where(lead > 0, u[0], w[0]), np.where(lead > 0, u[1], w[1]) + 0 * lead


def _log_cosh(u: Array) -> Any:
    return np.logaddexp(u, -u) - math.log(2)


def _log_erfc(u: Array) -> Any:
    from scipy.special import log_ndtr

    return log_ndtr(-math.sqrt(2) * u) + math.log(2)


_LOGARITHMS: dict[str, Callable[[Array], Any]] = {"exp": np.asarray, "cosh": _log_cosh, "erfc": _log_erfc}
