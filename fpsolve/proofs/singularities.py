"""Where the derivative of a tree, taken term by term, is not the whole truth: jumps, kinks and poles."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

from fpsolve.formula.algebra import ONE, ZERO, Node, call, total
from fpsolve.formula.elementary import derivative
from fpsolve.formula.structure import is_smooth
from fpsolve.proofs.rewriting import as_power, coefficient, exact, fraction, substituted, subtrees

HIGHEST_POLE = 6  # the order up to which a removable singularity is looked for


class Singularity(NamedTuple):
    """Where `place` is zero, a derivative may hold a Dirac mass with the sign of `weight`, or with any if None."""

    place: Node
    weight: Node | None = None


@lru_cache(4096)
def differentiated(node: Node, *axes: Node) -> Node:
    """Return a derivative as it is off the singularities, where sign(u)² = 1."""
    for x in axes:
        node = exact(derivative(node, x))
        powers = {part: as_power(part) for part in subtrees(node) if part.kind == "power"}
        signs = {part: u ** fraction(n % 2) for part, (u, n) in powers.items() if u.kind == "sign"}
        node = substituted(node, signs) if signs else node
    return node


@lru_cache(256)
def singularities(node: Node, order: int, axes: tuple[Node, ...]) -> list[Singularity]:
    """Return all that the derivatives of a positive order can hold besides what `differentiated` gives."""
    places = {u for part in subtrees(node) for u in _poles(part, order) if not is_smooth(u**-1, outermost=False)}
    found = [Singularity(u) for u in places] + [Singularity(u) for u, _ in jumps([node])]
    if order == 2:
        # A jump J of the gradient across u = 0 lies along ∇u, and adds a curvature with the sign of J·∇u.
        for u, jump in jumps([exact(derivative(node, x)) for x in axes]):
            found.append(Singularity(u, total(*(j * differentiated(u, x) for j, x in zip(jump, axes, strict=True)))))
    elif order > 2:
        for lower in range(1, order):
            trees = [differentiated(node, *some) for some in combinations_with_replacement(axes, lower)]
            found += [Singularity(u) for u, _ in jumps(trees)]
    return found


def _poles(node: Node, order: int) -> Iterator[Node]:
    """Yield what is zero where the outermost operation, or a derivative of it below that order, may break off."""
    exponent = (node.args[1].exact or -1) if node.kind == "power" else math.inf
    if node.kind == "log" or exponent < 0 or (exponent < order - 1 and exponent % 1):
        yield node.args[0]
    elif node.kind == "tan":
        yield call("cos", node.args[0])
    elif node.kind == "floor":
        yield call("sin", fraction(math.pi) * node.args[0])
    elif node.kind in ("asin", "acos", "acosh", "atanh"):
        yield ONE - node.args[0] ** 2


def switches(nodes: Sequence[Node]) -> dict[Node, tuple[dict[Node, Node], dict[Node, Node]]]:
    """Return each u at whose zeros a step or a sign of the trees turns, with their values for u > 0 and for u < 0."""
    above, below = defaultdict[Node, dict[Node, Node]](dict), defaultdict[Node, dict[Node, Node]](dict)
    for switch in {part for node in nodes for part in subtrees(node) if part.kind in ("step", "sign") and part.symbols}:
        # Switches at multiples of the same u turn together.
        terms = [coefficient(term) for term in switch.args[0].parts("sum") if term.symbols]
        scale = min(terms, key=lambda term: term[1])[0]
        u, off = switch.args[0] * fraction(1 / scale), ZERO if switch.kind == "step" else -ONE
        above[u][switch], below[u][switch] = (ONE, off) if scale > 0 else (off, ONE)
    return {u: (above[u], below[u]) for u in above}


def jumps(nodes: Sequence[Node]) -> Iterator[tuple[Node, list[Node]]]:
    """Yield each u across whose zeros the trees may jump, and how much they rise as u does."""
    for u, (above, below) in switches(nodes).items():
        jump = [substituted(node, above) - substituted(node, below) for node in nodes]
        if not all(_vanishes(part, u) for part in jump):
            yield u, jump


def _vanishes(node: Node, u: Node) -> bool:
    """Return whether a tree is certainly zero wherever u is. It solves u = 0 for one of the terms of u."""
    for term in u.parts("sum"):
        scale, unknown = coefficient(term)
        root = (term - u) * fraction(1 / scale)
        solutions = [{unknown: root}]
        if unknown.kind == "abs":
            solutions = [{unknown: root, unknown.args[0]: side} for side in (root, -root)]
        if unknown.symbols and all(substituted(node, solution) == ZERO for solution in solutions):
            return True
    return False


@lru_cache(256)
def mean_value_form(node: Node, order: int, x: Node) -> Node | None:
    """Return h with f⁽ⁿ⁾(x) = h(ξ) for some ξ between 0 and x, if f has a removable singularity at 0.

    If f = g/xᵏ, and the smooth g has a zero of order k, then h = g⁽ⁿ⁺ᵏ⁾ n!/(n + k)! by Taylor's formula.
    """
    terms = node.parts("sum")
    k = -min((n for term in terms for u, n in map(as_power, term.parts("product")) if u == x), default=0)
    if k not in range(1, HIGHEST_POLE + 1):
        return None
    g = total(*(term * x ** fraction(k) for term in terms))
    if not is_smooth(g, outermost=False):
        return None
    for n in range(order + int(k)):
        if n < k and substituted(g, {x: ZERO}) != ZERO:
            return None
        g = differentiated(g, x)
    return g * fraction(math.perm(order + int(k), int(k))) ** -1
