"""A parsed formula, and the evaluators and derivatives that are made from it once."""

import math
from contextlib import suppress
from functools import cache, lru_cache

from fpsolve.errors import InputError
from fpsolve.formula.algebra import Node, call, number, product, rebuilt, symbol, total
from fpsolve.formula.compiled import Compiled
from fpsolve.formula.elementary import derivative
from fpsolve.formula.evaluation import Evaluator, evaluator
from fpsolve.formula.logarithms import without_overflow
from fpsolve.formula.parser import parse, settled
from fpsolve.formula.ranges import log_evaluator
from fpsolve.formula.structure import RADIUS, highest_frequency, is_smooth, parity, total_degree
from fpsolve.formula.tokens import names_in

NOT_REAL = "a part of the formula is not a finite real number; check its constants"


def variable_names(dimension: int, moments: bool) -> list[str]:
    if moments:
        return [f"u{k + 1}" for k in range(dimension)]
    return ["xyz"[k] if k < 3 else f"x{k + 1}" for k in range(dimension)]


@cache
def variables(dimension: int) -> tuple[Node, ...]:
    """Return the symbols that stand for the coordinates, or the moments, whatever their names."""
    return tuple(symbol(f"q{k}") for k in range(dimension))


def cartesian(node: Node, dimension: int) -> Node:
    """Return an expression with r written in the coordinates."""
    axes = variables(dimension)
    radius = call("abs", axes[0]) if dimension == 1 else total(*(x**2 for x in axes)) ** 0.5
    return rebuilt(node, lambda part: radius if part == RADIUS else part)


def staged(whole: Node, t: Node) -> tuple[Node, dict[Node, Node]]:
    """Return an expression with a symbol for each of its largest parts that lack t, and those symbols."""
    names = dict[Node, Node]()

    def within(node: Node) -> Node:
        if node == t or not node.symbols:
            return node
        if t not in node.symbols:
            return names.setdefault(node, symbol(f"part{len(names)}"))
        join = {"sum": total, "product": product}.get(node.kind)
        still = [part for part in node.args if join and t not in part.symbols]
        parts = [part for part in node.args if part not in still] + ([join(*still)] if join and still else [])
        return Node(node.kind, tuple(map(within, parts)))

    return within(whole), names


def is_linear(node: Node, t: Node) -> bool:
    """Return whether a `staged` expression is a sum of its parts, each times a function of t."""
    varying = [part for part in node.args if part.symbols - {t}]
    allowed = len(varying) if node.kind == "sum" else node.kind == "product"
    return len(varying) <= allowed and all(is_linear(part, t) for part in varying)


class Parsed:
    """A parsed text, and whatever has been derived from it. Constants stay symbols, so sweeps share it."""

    def __init__(self, text: str, constants: tuple[str, ...], moments: int | None, role: str) -> None:
        letters = variable_names(3 if moments is None else moments, moments is not None)
        names = dict(zip(letters, variables(len(letters)), strict=True))
        if moments is None:
            names |= {"r": RADIUS, "v": names["y"]}  # a velocity is the second coordinate of (x, v)
        self.constants = tuple(symbol(f"c{k}") for k in range(len(constants)))
        self.node = parse(text, names | dict(zip(constants, self.constants, strict=True)), role)
        self.radial, self.kinetic = RADIUS in self.node.symbols, "v" in names_in(text) - set(constants)
        named = [k + 1 for k, name in enumerate(letters) if names[name] in self.node.symbols]
        self.least_dimension = max(named, default=0)
        self.value, self.log, self.gradient = cache(self._value), cache(self._log), cache(self._gradient)
        self.staged = cache(self._staged)
        # These take the values of the constants.
        self.filled = lru_cache(64)(self._filled)
        self.tree = lru_cache(64)(lambda values, dimension: cartesian(self.filled(values), dimension))
        self.in_time = lru_cache(64)(self._in_time)
        self.smooth = lru_cache(64)(lambda values: is_smooth(self.filled(values)) or None)
        self.degree = lru_cache(64)(lambda values: total_degree(self.filled(values)))
        self.frequency = lru_cache(64)(lambda values: highest_frequency(self.filled(values)))
        self.even = lru_cache(64)(lambda values: parity(self.filled(values)) == 1)

    def _cartesian(self, dimension: int) -> Node:
        return rebuilt(cartesian(self.node, dimension), without_overflow)

    def _value(self, dimension: int) -> Compiled:
        return Compiled(self._cartesian(dimension), variables(dimension), self.constants)

    def _staged(self, dimension: int) -> tuple[list[Compiled], Evaluator]:
        """Return the largest parts that lack the last constant, and the formula in that constant and those parts."""
        node, names = staged(self._cartesian(dimension), self.constants[-1])
        outer = evaluator(node, [*names.values(), self.constants[-1]])
        return [Compiled(part, variables(dimension), self.constants) for part in names], outer

    def _in_time(self, values: tuple[float, ...], dimension: int) -> tuple[Node, dict[Node, Compiled]]:
        """Return the same as a tree, with all other constants filled in, and the parts by their symbols."""
        node, names = staged(rebuilt(self.tree(values, dimension), without_overflow), self.constants[-1])
        return node, {name: Compiled(part, variables(dimension), ()) for part, name in names.items()}

    def _log(self, dimension: int) -> Evaluator:
        return log_evaluator(self._cartesian(dimension), (*variables(dimension), *self.constants))

    def _gradient(self, dimension: int) -> list[Compiled]:
        node, axes = self._cartesian(dimension), variables(dimension)
        return [Compiled(derivative(node, x), axes, self.constants, balanced=self.radial) for x in axes]

    def _filled(self, values: tuple[float, ...]) -> Node:
        # A time that is left out stays, and so does a mean that is not known.
        numbers = {c: number(value) for c, value in zip(self.constants, values, strict=False) if not math.isnan(value)}

        def filled(node: Node) -> Node:
            return rebuilt(node, lambda part: numbers[part] if part in numbers else settled(part))

        def decided(part: Node) -> Node:
            """Return a comparison of constants as 0 or 1, so that it can switch off a factor that is undefined."""
            with suppress(ArithmeticError):
                return filled(part) if part.kind == "step" and part.symbols <= numbers.keys() else part
            return part

        try:
            return filled(rebuilt(self.node, decided) if numbers else self.node)
        except ArithmeticError:
            raise InputError(NOT_REAL) from None


parsed = lru_cache(512)(Parsed)
