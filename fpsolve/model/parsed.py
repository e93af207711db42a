"""A parsed formula, and the evaluators and derivatives that are made from it once."""

from functools import cache, lru_cache

import sympy

from fpsolve.errors import InputError
from fpsolve.model.elementary import call, number, standard_form
from fpsolve.model.evaluation import Compiled, Evaluator, log_evaluator
from fpsolve.model.formula import parse
from fpsolve.model.structure import is_smooth, total_degree
from fpsolve.model.tokens import names_in, tokens

_RADIUS = sympy.Symbol("r")
_REAL_RADIUS = sympy.Symbol("r", nonnegative=True)


def variable_names(dimension: int, moments: bool) -> list[str]:
    if moments:
        return [f"u{k + 1}" for k in range(dimension)]
    return ["xyz"[k] if k < 3 else f"x{k + 1}" for k in range(dimension)]


@cache
def coordinates(dimension: int) -> tuple[sympy.Symbol, ...]:
    """Return the real symbols x, y, z, x4, ... in which `Function.expression` is written."""
    return tuple(sympy.Symbol(name, real=True) for name in variable_names(dimension, moments=False))


class Parsed:
    """A parsed text, and whatever has been derived from it. Constants stay symbols, so sweeps share it."""

    def __init__(self, text: str, constants: tuple[str, ...], moments: int | None, role: str) -> None:
        variables = variable_names(3 if moments is None else moments, moments is not None)
        names = dict(zip(variables, self.variables(len(variables)), strict=True))
        if moments is None:
            names |= {"r": _RADIUS, "v": names["y"]}  # a velocity is the second coordinate of (x, v)
        self.constants = sympy.symbols(f"c:{len(constants)}")
        self.node = parse(text, names | dict(zip(constants, self.constants, strict=True)), role)
        self.numbers = tuple(float(token.text) for token in tokens(text) if token.kind == "number")
        self.radial, self.kinetic = bool(self.node.has(_RADIUS)), "v" in names_in(text) - set(constants)
        named = [k + 1 for k, name in enumerate(variables) if self.node.has(names[name])]
        self.least_dimension = max(named, default=0)
        self.value, self.log, self.gradient = cache(self._value), cache(self._log), cache(self._gradient)
        self.standard, self.smooth = lru_cache(64)(self._standard), lru_cache(64)(self._smooth)
        self.degree, self.summands = lru_cache(64)(self._degree), cache(self._summands)
        self.even = lru_cache(64)(self._even)

    @staticmethod
    def variables(dimension: int) -> tuple[sympy.Symbol, ...]:
        return tuple(sympy.symbols(f"q:{dimension}"))

    def _cartesian(self, dimension: int) -> sympy.Expr:
        axes = self.variables(dimension)
        radius = call("abs", axes[0]) if dimension == 1 else sympy.sqrt(sum(x**2 for x in axes))
        return self.node.xreplace({_RADIUS: radius})

    def _value(self, dimension: int) -> Compiled:
        return Compiled(self._cartesian(dimension), self.variables(dimension), self.constants)

    def _summands(self, dimension: int) -> list[Compiled]:
        parts = sympy.Add.make_args(self._cartesian(dimension))
        return [Compiled(part, self.variables(dimension), self.constants) for part in parts]

    def _log(self, dimension: int) -> Evaluator:
        return log_evaluator(self._cartesian(dimension), (*self.variables(dimension), *self.constants))

    def _gradient(self, dimension: int) -> list[Compiled]:
        node, axes = self._cartesian(dimension), self.variables(dimension)
        return [Compiled(_derivative(node, x), axes, self.constants, balanced=self.radial) for x in axes]

    def _standard(self, values: tuple[float, ...], dimension: int | None = None) -> sympy.Expr:
        """Return the formula in SymPy's own terms; without a dimension, r stays a symbol."""
        axes = coordinates(dimension or self.least_dimension)
        symbols = dict(zip(self.variables(len(axes)), axes, strict=True))
        symbols |= dict(zip(self.constants, map(number, values), strict=True))
        radius = {} if dimension is None else {_REAL_RADIUS: sympy.sqrt(sum(x**2 for x in axes))}
        try:
            return standard_form(self.node, symbols | {_RADIUS: _REAL_RADIUS}).xreplace(radius)
        except (ValueError, TypeError):  # SymPy refuses to compare what it can prove to be complex
            raise InputError("a part of the formula is not a finite real number; check its constants") from None

    def _even(self, values: tuple[float, ...], dimension: int) -> bool:
        def unchanged(node: sympy.Expr, axes: tuple[sympy.Symbol, ...]) -> bool:
            return bool(node.xreplace({x: -x for x in axes}) == node)

        # The first test is quick, but only SymPy's own functions know their parity.
        as_written = unchanged(self.node, self.variables(dimension))
        return as_written or unchanged(self.standard(values, dimension), coordinates(dimension))

    def _smooth(self, values: tuple[float, ...]) -> bool | None:
        return is_smooth(self.standard(values), _REAL_RADIUS) or None

    def _degree(self, values: tuple[float, ...]) -> int | None:
        return total_degree(self.standard(values), _REAL_RADIUS)


parsed = lru_cache(512)(Parsed)


def _derivative(node: sympy.Expr, x: sympy.Expr) -> sympy.Expr:
    """Return d node / dx. SymPy's own rule for u^a is a u^a / u, which is 0/0 at u = 0."""
    if not node.has(x) or node == x:
        return sympy.Integer(node == x)
    inner = [_derivative(part, x) for part in node.args]
    if node.is_Add:
        return sympy.Add(*inner)
    if node.is_Mul:
        parts = node.args
        return sympy.Add(*(sympy.Mul(d, *parts[:k], *parts[k + 1 :]) for k, d in enumerate(inner) if d != 0))
    if node.is_Pow:
        base, exponent = node.args
        return exponent * base ** (exponent - 1) * inner[0] + node * call("log", base) * inner[1]
    return sympy.Add(*(node.fdiff(k + 1) * d for k, d in enumerate(inner)))
