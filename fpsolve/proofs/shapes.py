"""What a tree shows of a function's symmetry: sums over the axes, dependence on one distance, and periods."""

import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import ZERO, Node, call, rebuilt, symbol, total
from fpsolve.formula.evaluation import value_of
from fpsolve.formula.parsed import variables
from fpsolve.formula.structure import parity, total_degree
from fpsolve.proofs.derivatives import entries
from fpsolve.proofs.extremes import ROUND_OFF, Range
from fpsolve.proofs.rewriting import (
    HIGHEST_POWER,
    coefficient,
    expanded,
    fraction,
    has_degree,
    merged,
    substituted,
    subtrees,
)
from fpsolve.proofs.singularities import differentiated

HARMONICS = 64  # a common period that holds more of the shortest waves is of no use
(LINE,) = variables(1)
_T = symbol("t")


def summands(node: Node) -> tuple[Node, ...]:
    """Return the terms of a sum, with quadratics in several coordinates multiplied out."""
    terms = node.parts("sum")
    return total(*(expanded(t) if len(t.symbols) > 1 and has_degree(t, 2) else t for t in terms)).parts("sum")


def separated(node: Node, dimension: int) -> tuple[list[Node], Node]:
    """Return for each axis the terms in it alone, as a function on a line, and the terms that couple the axes."""
    axes, groups = variables(dimension), defaultdict[frozenset[Node], list[Node]](list)
    for term in summands(node):
        groups[term.symbols or frozenset(axes[:1])].append(term)
    alone = [substituted(total(*groups.pop(frozenset([x]), [])), {x: LINE}) for x in axes]
    return alone, total(*(term for terms in groups.values() for term in terms))


def constant_derivatives(node: Node, order: int, dimension: int) -> Array | None:
    """Return the gradient or the Hessian of a polynomial whose degree is at most that order, or else None."""
    if not (has_degree(node, order) or (has_degree(node, HIGHEST_POWER) and has_degree(expanded(node), order))):
        return None
    return np.reshape([value_of(entry) for entry in entries(expanded(node), order, dimension)], (dimension,) * order)


def eigenvalue_range(matrix: Array) -> Range:
    values = np.linalg.eigvalsh(matrix)
    doubt = ROUND_OFF * abs(values).max()
    return float(values[0] - doubt), float(values[-1] + doubt)


def unfolded(node: Node) -> Node:
    """Write x for |x| in the terms of a function on a line that are even either way, such as atan(|x|)/|x|."""
    pairs = [(term, substituted(term, {call("abs", LINE): LINE})) for term in node.parts("sum")]
    return total(*(plain if parity(term) == parity(plain) == 1 else term for term, plain in pairs))


class Profile(NamedTuple):
    """f(x) = v(t), where t = k·(x − c) if `slope` is k, and otherwise t² = (x − c)ᵀA(x − c) with v even.

    With A = kkᵀ in the first case, ∇²f lies between A inf v″ and A sup v″: across the radius its eigenvalue is v′/t,
    which is an average of v″.
    """

    node: Node
    metric: Array
    centre: Array
    slope: Array | None

    def reach(self, box: Array) -> Array:
        """Return a box on the line that holds t for every x in the given one."""
        sides = box - self.centre[:, None]
        if self.slope is not None:
            ends = np.sort(sides * self.slope[:, None], axis=1)[self.slope != 0]
            return np.array([ends.sum(axis=0) + ROUND_OFF * abs(ends).sum(axis=0) * (-1, 1)])
        farthest = abs(sides).max(axis=1)
        square = np.where(self.metric != 0, abs(self.metric) * np.outer(farthest, farthest), 0.0).sum()
        radius = math.sqrt(square) * (1 + ROUND_OFF)
        return np.array([[-radius, radius]])

    @property
    def stretch(self) -> Range:
        """Bounds on the eigenvalues of A."""
        least, greatest = eigenvalue_range(self.metric)
        return max(least, 0.0), greatest


@lru_cache(256)
def profile(node: Node, dimension: int) -> Profile | None:
    """Return the function as one of a single linear form or distance, if its tree shows that it is one."""
    node = rebuilt(node, merged) if len({part for part in subtrees(node) if part.kind == "exp"}) > 1 else node
    for form, power, metric, centre, slope in _forms(node, dimension):
        line = _in_terms_of(node, form, power)
        if line.symbols <= {_T}:
            return Profile(unfolded(substituted(line, {_T: LINE})), metric, centre, slope)
    return None


def _forms(node: Node, d: int) -> Iterator[tuple[Node, int, Array, Array, Array | None]]:
    """Yield the t or t² that a tree may depend on: |x|², and its linear and definite quadratic parts."""
    axes = variables(d)
    parts = [total(*(term for term in part.parts("sum") if has_degree(term, 2))) for part in subtrees(node)]
    for part in dict.fromkeys([total(*(x**2 for x in node.symbols)), *parts]):
        hessian = constant_derivatives(part, 2, d)
        if hessian is None or part.symbols != node.symbols:
            continue
        if (slope := constant_derivatives(part, 1, d)) is not None:
            if slope.any():
                linear = expanded(part - substituted(part, dict.fromkeys(axes, ZERO)))
                yield linear, 1, np.outer(slope, slope), np.zeros(d), slope
            continue
        used = [x in part.symbols for x in axes]
        least, greatest = eigenvalue_range(hessian[np.ix_(used, used)])
        if least > 0 or greatest < 0:
            centre, scale = _stationary_point(part), abs(hessian).max() * np.sign(greatest) / 2
            square = expanded((part - substituted(part, centre)) * fraction(scale) ** -1)
            yield square, 2, hessian / 2 / scale, np.array([value_of(centre.get(x, ZERO)) for x in axes]), None


def _stationary_point(quadratic: Node) -> dict[Node, Node]:
    """Solve ∇q = 0 for a definite q, by elimination in exact fractions."""
    point: dict[Node, Node] = {}
    for x in sorted(quadratic.symbols):
        slope = expanded(differentiated(quadratic, x))
        root = {x: x - slope * differentiated(slope, x) ** -1}
        quadratic = substituted(quadratic, root)
        point = {y: substituted(value, root) for y, value in point.items()} | root
    return point


def _in_terms_of(node: Node, form: Node, power: int) -> Node:
    """Return the tree with each polynomial in `form` written as one in t, where t^power = form."""
    polynomial = total(*(term for term in node.parts("sum") if has_degree(term, HIGHEST_POWER)))
    others = [term for term in node.parts("sum") if not has_degree(term, HIGHEST_POWER)]
    rest, found, x = expanded(polynomial), [], min(form.symbols)
    for n in range((total_degree(rest) or 0) // power, 0, -1):
        whole, top = expanded(form ** fraction(n)), x ** fraction(n * power)
        ours, theirs = ({u: c for c, u in map(coefficient, p.parts("sum"))}.get(top, 0) for p in (rest, whole))
        share = fraction(ours / theirs) if theirs else ZERO
        rest -= share * whole
        found.append(share * _T ** fraction(n * power))
    inner = (Node(term.kind, tuple(_in_terms_of(part, form, power) for part in term.args)) for term in others)
    return total(rest, *found, *inner)


def base_frequency(node: Node, x: Node) -> float | None:
    """Return ω if the tree depends on x only through waves whose frequencies are multiples of ω; 0 without x."""
    found = frequencies(node, x)
    if not found:
        return None if found is None else 0.0
    common = Fraction(math.gcd(*(k.numerator for k in found)), math.lcm(*(k.denominator for k in found)))
    return float(common) if max(found) <= HARMONICS * common else None


def frequencies(node: Node, x: Node) -> set[Fraction] | None:
    """Return the k of all sin(kx + …), cos(kx + …) and tan(kx + …), or None if x occurs elsewhere too."""
    if x not in node.symbols or node == x:
        return None if node == x else set()
    if node.kind in ("sin", "cos", "tan") and has_degree(node.args[0], 1):
        k = differentiated(node.args[0], x).exact
        return {abs(k)} if k else None
    found = [frequencies(part, x) for part in node.args]
    return None if None in found else {k for part in found for k in part or ()}


def has_period(node: Node, x: Node, period: float) -> bool:
    """Return whether the tree's waves in x all fit the period, to round-off, since no double is a multiple of π."""
    found = frequencies(node, x)
    turns = [float(k) * period / (2 * math.pi) for k in found or ()]
    return found is not None and all(abs(n - round(n)) <= ROUND_OFF * n for n in turns)


def within_periods(node: Node, order: int, box: Array) -> Array:
    """Return the box with two periods in place of each endless side along which that derivative is periodic."""
    varying, box = total(*(term for term in node.parts("sum") if not has_degree(term, order))), box.copy()
    for side, x in zip(box, variables(len(box)), strict=True):
        if np.isinf(side).any() and (k := base_frequency(varying, x)) is not None:
            side[:] = 0.0, 4 * math.pi / k * (1 + ROUND_OFF) if k else 0.0
    return box
