"""Expression trees, with only the simplifications that cannot overflow or take long.

Like terms and like factors are collected, and small whole powers are multiplied out of products. Functions and
inexact numbers stay as they are written: exp(850.5 − x) must not become exp(850.5) exp(−x).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from fpsolve.runtime.caching import cached_property

EXACT = 1000  # fractions whose numerator and denominator are no larger stay exact
MULTIPLIED_OUT = 8  # (x/a)^40 is left alone, since x^40 and a^40 can both underflow


@dataclass(frozen=True, order=True)
class Node:
    """A "sum", "product", "power" or function of `args`, or a leaf with a `value`.

    A leaf is a "fraction", a positive "double", or a "symbol" whose value is its name.
    """

    kind: str
    args: tuple[Node, ...] = ()
    value: Any = None

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, Any]:
        return {"kind": self.kind, "args": self.args, "value": self.value}  # a hash holds within one process only

    @cached_property
    def _hash(self) -> int:
        return hash((self.kind, self.args, self.value))

    @cached_property
    def symbols(self) -> frozenset[Node]:
        return frozenset([self] if self.kind == "symbol" else ()).union(*(part.symbols for part in self.args))

    @cached_property
    def size(self) -> int:
        """The number of nodes, with a shared part counted each time that it occurs."""
        return 1 + sum(part.size for part in self.args)

    @property
    def exact(self) -> Fraction | None:
        """The value, if this is a fraction."""
        return self.value if self.kind == "fraction" else None

    def parts(self, kind: str) -> tuple[Node, ...]:
        """Return the terms of a sum or the factors of a product. Anything else is its own only part."""
        return self.args if self.kind == kind else (self,)

    def __neg__(self) -> Node:
        return product(number(-1), self)

    def __add__(self, other: Node) -> Node:
        return total(self, other)

    def __sub__(self, other: Node) -> Node:
        return total(self, -other)

    def __mul__(self, other: Node) -> Node:
        return product(self, other)

    def __pow__(self, exponent: Node | float) -> Node:
        return power(self, exponent if isinstance(exponent, Node) else number(exponent))


def symbol(name: str) -> Node:
    return Node("symbol", value=name)


def call(name: str, *arguments: Node) -> Node:
    """Return the function `name` of `arguments`."""
    return Node(name, arguments)


def is_short(value: Fraction) -> bool:
    """Return whether a fraction may stay exact. Longer ones must be rounded before a power makes them huge."""
    return max(abs(value.numerator), value.denominator) <= EXACT


def number(value: float) -> Node:
    """Return a finite double as an expression, without rounding it."""
    if is_short(Fraction(value)):
        return _fraction(Fraction(value))
    return Node("double", value=value) if value > 0 else -Node("double", value=-value)


def _fraction(value: Fraction) -> Node:
    return Node("fraction", value=value)


ZERO, HALF, ONE = number(0), number(0.5), number(1)


def total(*terms: Node) -> Node:
    """Return a sum, with like terms collected."""
    counts: dict[Node, Fraction] = defaultdict(Fraction)
    for count, rest in (_split(part) for term in terms for part in term.parts("sum")):
        counts[_joined("product", rest, ONE)] += count
    return _joined("sum", [_scaled(count, term) for term, count in counts.items() if count], ZERO)


def product(*factors: Node) -> Node:
    """Return a product, with like factors collected. A fraction times a sum is multiplied out."""
    scale, exponents = Fraction(1), defaultdict[Node, Fraction](Fraction)
    for count, rest in map(_split, factors):
        scale *= count
        for part in rest:
            base, exponent = part.args if part.kind == "power" and part.args[1].exact else (part, ONE)
            exponents[base] += exponent.value
    powers = {base: power(base, _fraction(exponent)) for base, exponent in exponents.items() if exponent}
    kept = list(powers.values())
    if not all(part.kind != "product" and base in (part, *part.args[:1]) for base, part in powers.items()):
        return product(_fraction(scale), *kept)  # a power has turned into something else, which may combine again
    if len(kept) == 1 and kept[0].kind == "sum" and scale != 1:
        return total(*(product(_fraction(scale), term) for term in kept[0].args))
    return _scaled(scale, _joined("product", kept, ONE)) if scale else ZERO


def power(base: Node, exponent: Node) -> Node:
    """Return a power, simplified only in ways that hold wherever the base is real."""
    n = exponent.exact
    if n == 0 or base == ONE:
        return ONE
    if n == 1:
        return base
    whole = n is not None and n.denominator == 1
    if base.kind == "power" and (whole or -1 < (base.args[1].exact or 1) < 1):
        return power(base.args[0], base.args[1] * exponent)
    if base.kind == "abs" and n is not None and n % 2 == 0:
        return power(base.args[0], exponent)
    if whole and abs(exponent.value) <= MULTIPLIED_OUT:
        if base.exact:
            return _fraction(base.value**exponent.value)
        if base.kind == "product":
            return product(*(power(part, exponent) for part in base.args))
    return Node("power", (base, exponent))


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return the expression with `change` applied to every part of it, from the leaves up."""
    parts = tuple(rebuilt(part, change) for part in node.args)
    if parts != node.args:
        node = _BUILDERS[node.kind](*parts) if node.kind in _BUILDERS else call(node.kind, *parts)
    return change(node)


def _split(node: Node) -> tuple[Fraction, list[Node]]:
    """Return the exact factor of a product, and the others."""
    factors = node.parts("product")
    exact = [part.value for part in factors if part.exact is not None]
    return math.prod(exact, start=Fraction(1)), [part for part in factors if part.exact is None]


def _scaled(scale: Fraction, node: Node) -> Node:
    if node == ONE:
        return _fraction(scale)
    return node if scale == 1 else _joined("product", [_fraction(scale), *node.parts("product")], ONE)


def _joined(kind: str, parts: list[Node], empty: Node) -> Node:
    """Return a sum or a product, in an order that makes equal ones compare equal."""
    return Node(kind, tuple(sorted(parts))) if len(parts) > 1 else parts[0] if parts else empty


_BUILDERS: dict[str, Callable[..., Node]] = {"sum": total, "product": product, "power": power}
