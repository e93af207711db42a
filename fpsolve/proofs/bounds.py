"""Bounds on a tree and its derivatives over a whole box, in as few dimensions as its shape allows."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, partial, reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import ZERO, Node, call, product, total
from fpsolve.formula.parsed import variables
from fpsolve.proofs.derivatives import bounder, entries
from fpsolve.proofs.extremes import ROUND_OFF, UNKNOWN, Range, extremes
from fpsolve.proofs.rewriting import has_degree, substituted
from fpsolve.proofs.shapes import (
    constant_derivatives,
    eigenvalue_range,
    profile,
    separated,
    unfolded,
    within_periods,
)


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


@np.errstate(all="ignore")
def bound(node: Node, order: int, box: Array) -> Range:
    """Return bounds on the derivatives of order 0, 1 or 2 along all unit vectors, everywhere in the box."""
    return _bound(node, order, tuple(map(tuple, box.tolist())))


@lru_cache(1024)
def _bound(node: Node, order: int, sides: tuple[Range, ...]) -> Range:
    box, d = np.array(sides), len(sides)
    if d == 1 and not has_degree(node, order):
        return extremes(partial(bounder, unfolded(node), order), within_periods(node, order, box))
    if found := _by_shape(node, order, box):
        return found
    terms = groups(node) if len(groups(node)) > 1 else node.parts("sum")
    known = _added([bound(term, order, box) for term in terms]) if len(terms) > 1 else UNKNOWN
    # Far out, subdivision cannot tell a coordinate that stays small from one that grows slowly. Factors can.
    ranges = {entry: by_factors(entry, box) for entry in entries(node, order, d)}
    return extremes(partial(bounder, node, order, known=ranges), within_periods(node, order, box), known)


def _by_shape(node: Node, order: int, box: Array) -> Range | None:
    """Return the bounds if they are constants, or follow from those in fewer dimensions."""
    d = len(box)
    if (constant := constant_derivatives(node, order, d)) is not None:
        if order == 2:
            return eigenvalue_range(constant)
        return times([float(np.linalg.norm(constant))], (-1, 1)) if order else (float(constant), float(constant))
    alone, coupled = separated(node, d)
    if coupled == ZERO:
        return _side_by_side([bound(part, order, box[[k]]) for k, part in enumerate(alone)], order)
    used = [k for k, x in enumerate(variables(d)) if x in node.symbols]
    if len(used) < d:
        fewer = substituted(node, {variables(d)[k]: x for k, x in zip(used, variables(len(used)), strict=True)})
        return _side_by_side([bound(fewer, order, box[used]), (0.0, 0.0)], order)
    if line := profile(node, d):
        ends = bound(line.node, order, line.reach(box))
        return times(times(ends, (-1, 1)) if order == 1 else ends, [a ** (order / 2) for a in line.stretch])
    return None


def by_factors(node: Node, box: Array) -> Range:
    """Return the range that follows from the shapes of the factors of each term, grouped by their coordinates."""
    ranges = []
    for term in node.parts("sum"):
        factors = defaultdict[frozenset[Node], list[Node]](list)
        for factor in term.parts("product"):
            for part in [call("exp", u) for u in factor.args[0].parts("sum")] if factor.kind == "exp" else [factor]:
                factors[part.symbols].append(part)
        ranges.append(reduce(times, [_by_shape(product(*parts), 0, box) or UNKNOWN for parts in factors.values()]))
    return _added(ranges)


def _side_by_side(parts: list[Range], order: int) -> Range:
    """Return the bounds on a sum of functions of different coordinates."""
    if order == 2:
        return min(lo for lo, _ in parts), max(hi for _, hi in parts)
    return times([math.hypot(*map(largest, parts))], (-1, 1)) if order else _added(parts)


def _added(parts: list[Range]) -> Range:
    lo, hi = np.sum(parts, axis=0) + ROUND_OFF * abs(np.array(parts)).sum(axis=0) * (-1, 1)
    return float(lo), float(hi)
