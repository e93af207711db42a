"""Bounds on a tree and its derivatives over a whole box, in as few dimensions as its shape allows."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, partial, reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.algebra import ZERO, Node, call, product, total
from fpsolve.model.parsed import variables
from fpsolve.model.structure import is_smooth
from fpsolve.theory.derivatives import bounder, combined, entries
from fpsolve.theory.extremes import ROUND_OFF, Range, extremes
from fpsolve.theory.rewriting import has_degree, substituted
from fpsolve.theory.shapes import (
    constant_derivatives,
    eigenvalue_range,
    profile,
    separated,
    unfolded,
    within_periods,
)

UNKNOWN = (-math.inf, math.inf)


def times(a: Iterable[float], b: Iterable[float]) -> Range:
    """Return the range of a product, with 0 · ∞ = 0."""
    second = list(b)
    corners = [x * y if x and y else 0.0 for x in a for y in second]
    return min(corners), max(corners)


def largest(ends: Iterable[float]) -> float:
    return max(map(abs, ends))


def groups(node: Node) -> list[Node]:
    """Return the polynomial part of a sum as one term, and each of the other terms."""
    terms = node.parts("sum")
    polynomial = total(*(term for term in terms if has_degree(term, math.inf)))
    return [term for term in terms if not has_degree(term, math.inf)] + [polynomial] * (polynomial != ZERO)


def bound(node: Node, order: int, box: Array) -> Range:
    """Return bounds on the derivatives of order 0, 1 or 2 along all unit vectors, everywhere in the box."""
    return _bound(node, order, tuple(map(tuple, box.tolist())))


@lru_cache(1024)
def _bound(node: Node, order: int, sides: tuple[Range, ...]) -> Range:
    box, d = np.array(sides), len(sides)
    if (constant := constant_derivatives(node, order, d)) is not None:
        if order == 2:
            return eigenvalue_range(constant)
        return times([float(np.linalg.norm(constant))], (-1, 1)) if order else (float(constant), float(constant))
    if d == 1:
        return _by_subdivision(unfolded(node), order, box)
    alone, coupled = separated(node, d)
    if coupled == ZERO:
        return _side_by_side([bound(part, order, box[[k]]) for k, part in enumerate(alone)], order)
    used = [k for k, x in enumerate(variables(d)) if x in node.symbols]
    if len(used) < d:
        fewer = substituted(node, {variables(d)[k]: x for k, x in zip(used, variables(len(used)), strict=True)})
        return _side_by_side([bound(fewer, order, box[used]), (0.0, 0.0)], order)
    if line := profile(node, d):
        ends = bound(line.node, order, line.reach(box))
        ends = times(ends, (-1, 1)) if order == 1 else ends
        return times(ends, [a ** (order / 2) for a in line.stretch])
    found = _tighter(_by_subdivision(node, order, box), _by_parts(node, order, box))
    if order and largest(found) == math.inf and is_smooth(node, outermost=False):
        ranges = np.array([[bound(entry, 0, box) for entry in entries(node, order, d)]])
        found = _tighter(found, combined(ranges, order)[0].tolist())
    return found


def _by_subdivision(node: Node, order: int, box: Array) -> Range:
    return extremes(partial(bounder, node, order), within_periods(node, order, box))


def _by_parts(node: Node, order: int, box: Array) -> Range:
    """Return what the terms of a sum allow, or the factors of a product, which subdivision may not separate far out."""
    terms = groups(node) if len(groups(node)) > 1 else node.parts("sum")
    if len(terms) > 1:
        return _added([bound(term, order, box) for term in terms])
    factors = defaultdict[frozenset[Node], list[Node]](list)
    for factor in node.parts("product"):
        for part in [call("exp", u) for u in factor.args[0].parts("sum")] if factor.kind == "exp" else [factor]:
            factors[part.symbols].append(part)
    if order or len(factors) == 1:
        return UNKNOWN
    return _added([reduce(times, [bound(product(*parts), 0, box) for parts in factors.values()])])


def _side_by_side(parts: list[Range], order: int) -> Range:
    """Return the bounds on a sum of functions of different coordinates."""
    if order == 2:
        return min(lo for lo, _ in parts), max(hi for _, hi in parts)
    return times([math.hypot(*map(largest, parts))], (-1, 1)) if order else _added(parts)


def _added(parts: list[Range]) -> Range:
    lo, hi = np.sum(parts, axis=0) + ROUND_OFF * abs(np.array(parts)).sum(axis=0) * (-1, 1)
    return float(lo), float(hi)


def _tighter(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])
