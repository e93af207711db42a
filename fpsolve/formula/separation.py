"""Formulas with means E[f], written as Σⱼ gⱼ(u) fⱼ(x) in finitely many plain moments u."""

from functools import reduce

from fpsolve.formula.algebra import ONE, ZERO, Node, rebuilt, symbol, total
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables

MOST_TERMS, HIGHEST_POWER = 40, 8
JUMPS, KINKS = ("step", "sign"), ("abs", "min", "max")
BOUNDED = (*JUMPS, "sin", "cos", "tanh", "atan", "erf", "erfc")

Terms = dict[Node, Node]  # gⱼ(u) for each fⱼ(x)


class InseparableError(Exception):
    """The position and a mean stand together inside a function, as in tanh(x − E[x])."""


class Separation:
    """Separates formulas in one dimension. `moments` has the symbol of each ∫fⱼ dm, and the E[f] that it came from.

    If only `sizes` matter, a bounded function of the position and a mean passes for a factor gⱼ.
    """

    def __init__(self, dimension: int, sizes: bool = False) -> None:
        self.sizes = sizes
        self.dimension, self.axes = dimension, frozenset(variables(dimension))
        self.moments: dict[Node, tuple[Node, Function]] = {}

    def terms(self, f: Function) -> Terms:
        """Return the terms of a formula. Nested means are multiplied out too, as in E[(x − E[x])²]."""
        node, means = (
            f.node(self.dimension),
            {name: name if self.sizes else self._mean(g) for name, g in f.mean_symbols.items()},
        )
        assert node
        return self._split(rebuilt(node, lambda part: means.get(part, part)))

    def _mean(self, f: Function) -> Node:
        parts = []
        for shape, factor in self.terms(f).items():
            u = ONE if shape == ONE else self.moments.setdefault(shape, (symbol(f"u{len(self.moments)}"), f))[0]
            parts.append(factor * u)
        return total(*parts)

    def _split(self, node: Node) -> Terms:
        if not node.symbols & self.axes:
            return {ONE: node}
        if node.symbols <= self.axes:
            return {node: ONE}
        if node.kind == "sum":
            return _collected([pair for part in node.args for pair in self._split(part).items()])
        if node.kind == "product":
            return reduce(_multiplied, map(self._split, node.args))
        if node.kind == "power" and node.args[1].exact in range(HIGHEST_POWER + 1):
            return reduce(_multiplied, [self._split(node.args[0])] * int(node.args[1].value))
        if self.sizes and node.kind in BOUNDED:
            return {ONE: symbol(f"bounded {hash(node)}")}
        raise InseparableError


def breaks(f: Function, dimension: int, kinds: tuple[str, ...]) -> set[tuple[bool, bool]]:
    """Return for the `JUMPS` or `KINKS` of a formula whether each depends on the position, and whether on a mean."""
    axes, means = frozenset(variables(dimension)), f.mean_symbols.keys()

    def within(node: Node) -> set[tuple[bool, bool]]:
        own = {(bool(node.symbols & axes), bool(means & node.symbols))} if node.kind in kinds else set()
        return own.union(*map(within, node.args))

    return within(f.node(dimension) or ZERO)


def _multiplied(one: Terms, other: Terms) -> Terms:
    return _collected([(f * e, g * h) for f, g in one.items() for e, h in other.items()])


def _collected(pairs: list[tuple[Node, Node]]) -> Terms:
    terms: Terms = {}
    for shape, factor in pairs:
        terms[shape] = terms.get(shape, ZERO) + factor
    if len(terms) > MOST_TERMS or any(factor.size > MOST_TERMS**2 for factor in terms.values()):
        raise InseparableError
    return terms
