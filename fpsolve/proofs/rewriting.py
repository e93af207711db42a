"""Identities between trees, in exact fractions, so that what cancels in a formula cancels in its tree."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache

from fpsolve.formula.algebra import HALF, ONE, ZERO, Node, call, product, rebuilt, total
from fpsolve.formula.evaluation import value_of
from fpsolve.formula.structure import is_never_negative, total_degree

MOST_TERMS = 100  # a product that would have more is not multiplied out
HIGHEST_POWER = 12  # nor is a higher power of a sum


def fraction(value: float | Fraction) -> Node:
    return Node("fraction", value=Fraction(value))


def coefficient(term: Node) -> tuple[Fraction, Node]:
    """Return the number in a product, and the other factors."""
    factors = term.parts("product")
    scale = math.prod((part.value for part in factors if part.exact is not None), start=Fraction(1))
    return scale, product(*(part for part in factors if part.exact is None))


def as_power(factor: Node) -> tuple[Node, Fraction]:
    """Return the base and the constant exponent of a factor, which may be 1."""
    if factor.kind == "power" and factor.args[1].exact is not None:
        return factor.args[0], factor.args[1].value
    return factor, Fraction(1)


def subtrees(node: Node) -> Iterator[Node]:
    yield node
    for part in node.args:
        yield from subtrees(part)


def has_degree(node: Node, most: float) -> bool:
    """Return whether a tree is a polynomial of that degree at most."""
    degree = total_degree(node)
    return degree is not None and degree <= most


def substituted(node: Node, values: Mapping[Node, Node]) -> Node:
    """Return a tree with some of its parts replaced."""

    def replaced(part: Node) -> Node:
        if part in values:
            return values[part]
        return Node(part.kind, tuple(map(replaced, part.args))) if part.args else part

    return exact(replaced(node))


@lru_cache(4096)
def exact(node: Node) -> Node:
    """Return the same function with every number as a fraction, and with its structure in plain view."""
    if not node.args:
        return fraction(node.value) if node.kind == "double" else node
    parts = [exact(part) for part in node.args]
    if node.kind == "sum":
        return total(*parts)
    if node.kind == "product":
        return product(*parts)
    if all(part.exact is not None for part in parts):
        return _folded(parts[0] ** parts[1] if node.kind == "power" else call(node.kind, *parts))
    if node.kind == "power":
        return _power(*parts)
    if node.kind == "abs":
        scale, rest = coefficient(parts[0])
        return fraction(abs(scale)) * call("abs", rest)
    return _logarithm(parts[0]) if node.kind == "log" else call(node.kind, *parts)


def _folded(node: Node) -> Node:
    """Return a function of numbers as a number, unless it underflows or is a switch at its own threshold."""
    if node.exact is not None or (node.kind in ("step", "sign") and node.args[0] == ZERO):
        return node
    if node.kind in ("abs", "min", "max"):
        numbers = [part.value for part in node.args]
        return fraction(abs(numbers[0]) if node.kind == "abs" else {"min": min, "max": max}[node.kind](numbers))
    value = value_of(node)
    underflow = value == 0 and node.kind in ("exp", "erfc", "bell", "power") and node.args[0] != ZERO
    return fraction(value) if math.isfinite(value) and not underflow else node


def _power(base: Node, exponent: Node) -> Node:
    """Write cᵘ as exp(u log c), and (c u²)ᵃ as cᵃ |u|²ᵃ, which shows its kink."""
    if (base.exact or 0) > 0:
        return call("exp", exponent * _folded(call("log", base)))
    scale, rest = coefficient(base)
    root, n = as_power(rest)
    if exponent.exact is None or exponent.value.denominator == 1 or scale < 0 or n % 2:
        return base**exponent
    return _folded(fraction(scale) ** exponent) * call("abs", root) ** fraction(n * exponent.value)


def _logarithm(u: Node) -> Node:
    """Write log Σ cᵢ exp(pᵢ) as p₁ + log Σ cᵢ exp(pᵢ − p₁), which shows the quadratic in a mixture of Gaussians."""
    terms = [coefficient(merged(term)) for term in u.parts("sum")]
    if not all(rest.kind == "exp" and has_degree(rest.args[0], HIGHEST_POWER) for _, rest in terms):
        return call("log", u)
    first = terms[0][1].args[0]
    shares = (fraction(c) * exact(call("exp", expanded(rest.args[0] - first))) for c, rest in terms)
    return first + exact(call("log", total(*shares)))


def merged(term: Node) -> Node:
    """Return a product with its exponentials joined into one."""
    factors = [(part, *as_power(part)) for part in term.parts("product")]
    exponents = [fraction(n) * base.args[0] for _, base, n in factors if base.kind == "exp"]
    if not exponents:
        return term
    exponent = expanded(total(*exponents))
    others = [part for part, base, _ in factors if base.kind != "exp"]
    return product(*others, ONE if exponent == ZERO else call("exp", exponent))


@lru_cache(4096)
def expanded(node: Node) -> Node:
    """Return a tree with its products and whole powers of sums multiplied out, if that is not too long."""
    if node.kind == "sum":
        return total(*map(expanded, node.args))
    sums, others = [], []
    for factor in node.parts("product"):
        base, n = as_power(factor)
        if base.kind == "sum" and n.denominator == 1 and 0 < n <= HIGHEST_POWER:
            sums += [expanded(base).parts("sum")] * int(n)
        else:
            others.append(factor)
    result = ONE
    for terms in sums:
        if len(terms) * len(result.parts("sum")) > MOST_TERMS:
            return node
        result = total(*(merged(a * b) for a in result.parts("sum") for b in terms))
    return total(*(merged(product(term, *others)) for term in result.parts("sum")))


def together(node: Node) -> Node:
    """Return a tree whose like fractions are joined and multiplied out, with hyperbolic functions as exponentials.

    For (1 + x²)^(−1/2) − x²(1 + x²)^(−3/2) that is (1 + x²)^(−3/2), whose sign is plain.
    """
    alike = defaultdict[frozenset[Node], list[Node]](list)
    for term in expanded(rebuilt(node, _exponentials)).parts("sum"):
        alike[frozenset(_denominators(term))].append(term)
    if len(alike) == 2 and frozenset() in alike:
        return _joined([term for terms in alike.values() for term in terms])
    return total(*map(_joined, alike.values()))


def _denominators(term: Node) -> dict[Node, Fraction]:
    """Return the sums that a term is divided by, with their powers. A root must be defined everywhere."""
    powers = map(as_power, term.parts("product"))
    return {u: -n for u, n in powers if u.kind == "sum" and n < 0 and (n.denominator == 1 or is_never_negative(u))}


def _joined(terms: Sequence[Node]) -> Node:
    powers = sorted((item for term in terms for item in _denominators(term).items()), key=lambda item: item[1])
    denominator = product(*(u ** fraction(n) for u, n in dict(powers).items()))
    return total(*(expanded(term * denominator) for term in terms)) * denominator**-1


def _exponentials(node: Node) -> Node:
    if node.kind not in ("cosh", "sinh", "tanh"):
        return node
    up, down = call("exp", node.args[0]), call("exp", -node.args[0])
    return {"cosh": HALF * (up + down), "sinh": HALF * (up - down), "tanh": (up - down) * (up + down) ** -1}[node.kind]


def with_tame_logarithms(node: Node) -> Node:
    """Write uᵃ log u as max(uᵃ log u, −(2/a) u^(a/2)), which is the same but has a finite bound at u = 0."""

    def tamed(term: Node) -> Node:
        factors = term.parts("product")
        for u, a in map(as_power, factors):
            if a > 0 and call("log", u) in factors:
                pair = u ** fraction(a) * call("log", u)
                return term * pair**-1 * call("max", pair, fraction(-2 / a) * u ** fraction(a / 2))
        return term

    return rebuilt(node, tamed)
