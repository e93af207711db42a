"""A function on a box, which may be infinite: its range, its slope, its curvature and its convex parts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import ZERO, Node, total
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables
from fpsolve.proofs.bounds import bound, groups, largest
from fpsolve.proofs.envelope import envelope_splits
from fpsolve.proofs.extremes import ROUND_OFF, UNKNOWN, Range
from fpsolve.proofs.rewriting import exact, fraction, substituted
from fpsolve.proofs.shapes import constant_derivatives, has_period, profile, separated, unfolded
from fpsolve.proofs.singularities import differentiated
from fpsolve.proofs.smoothness import grows, has_bounded_derivatives, has_jump, has_pole
from fpsolve.runtime.caching import cached_property

SEAM = 100 * ROUND_OFF  # a step at the seam of a periodic axis below this share of f's size is round-off
ALIKE = 2e-3  # oscillations b that differ by less than this share of 1 + b


def weighted_sum(parts: Sequence[tuple[float, Function]], dimension: int) -> Node | None:
    """Return the tree of Σ cᵢfᵢ, or None if a function has none."""
    trees = [(c, node) for c, f in parts if (node := f.node(dimension)) is not None]
    return total(*(fraction(c) * exact(node) for c, node in trees)) if len(trees) == len(parts) else None


@dataclass(frozen=True)
class Field:
    """A tree on a box with those `periods`. Without a tree nothing is known.

    `centre` and `length` say where the bulk lies. They decide what is tried, and nothing that is proved rests on them.
    """

    node: Node | None
    box: Array
    periods: tuple[float, ...]
    centre: Array
    length: Array

    def of(self, node: Node | None) -> "Field":
        """Return another function on the same box."""
        return replace(self, node=node)

    @cached_property
    def separated(self) -> tuple[list["Field"], "Field"]:
        """The terms in each coordinate alone, on their lines, and the terms that couple the axes."""
        d = len(self.box)
        alone, coupled = separated(self.node, d) if self.node else ([ZERO] * d, None)
        lines = [
            Field(node, self.box[[k]], self.periods[k : k + 1], self.centre[[k]], self.length[[k]])
            for k, node in enumerate(alone)
        ]
        return lines, self.of(coupled)

    def _constant(self, order: int) -> Array | None:
        if self.node is None or any(x in self.node.symbols for x, _ in self._seams):
            return None
        return constant_derivatives(self.node, order, len(self.box))

    @cached_property
    def gradient(self) -> Array | None:
        """The constant gradient of an affine function, or else None."""
        return self._constant(1)

    @cached_property
    def hessian(self) -> Array | None:
        """The constant Hessian of a polynomial of degree two at most, or else None."""
        return self._constant(2)

    def _bound(self, order: int) -> Range:
        if self.node is None or not all(self._joins(self.node, n) for n in range(order)):
            return UNKNOWN
        return bound(self.node, order, self.box)

    @property
    def _seams(self) -> list[tuple[Node, Array]]:
        axes = zip(variables(len(self.box)), self.box, self.periods, strict=True)
        return [(x, side) for x, side, period in axes if period]

    def _joins(self, node: Node, order: int) -> bool:
        """Return whether that derivative is continuous across the seam of each periodic axis, to round-off."""
        return all(largest(step) <= allowed < math.inf for step, allowed in self._steps(node, order))

    def _steps(self, node: Node, order: int) -> Iterator[tuple[Range, float]]:
        """Yield bounds on each step that this derivative may have across a seam, and what round-off explains."""
        for x, (lo, hi) in self._seams:
            open_ended = total(*(term for term in node.parts("sum") if not has_period(term, x, hi - lo)))
            left, right = (substituted(differentiated(open_ended, *[x] * order), {x: fraction(e)}) for e in (lo, hi))
            if largest(step := bound(right - left, 0, self.box)):
                yield step, SEAM * largest(self.range) / (hi - lo) ** order

    @cached_property
    def range(self) -> Range:
        return self._bound(0)

    @cached_property
    def oscillation(self) -> float:
        if len(self.box) > 1 and self.is_unbounded(0):  # which is quicker to show than the lower end of the range
            return math.inf
        return self.range[1] - self.range[0]

    @cached_property
    def slope(self) -> float:
        """A bound on |∇f|."""
        return largest(self._bound(1))

    @cached_property
    def curvature(self) -> Range:
        """Bounds on the eigenvalues of ∇²f."""
        return self._bound(2)

    def is_bounded(self, order: int) -> bool:
        """Return whether the derivatives of that order are proved to be continuous and bounded."""
        if self.node is None or not all(self._joins(self.node, n) for n in range(order + 1)):
            return False
        return has_bounded_derivatives(self.node, order, self.box)

    def is_unbounded(self, order: int) -> bool:
        """Return whether a derivative of that order is proved unbounded, far out or at a pole."""
        return self.node is not None and (grows(self.node, order, self.box) or has_pole(self.node, order, self.box))

    def has_jump(self, order: int) -> bool:
        """Return whether a derivative of that order is proved to jump, in the box or at a seam."""
        if self.node is None:
            return False
        at_seam = any(lo > allowed or hi < -allowed for (lo, hi), allowed in self._steps(self.node, order))
        return at_seam or has_jump(self.node, order, self.box)

    @cached_property
    def splits(self) -> Array:
        """Rows (κ, b) such that f is a function with ∇² ≥ κ plus one of oscillation b."""
        lowest = self.curvature[0]
        found = [(lowest, 0.0)]
        if self.node is not None and (self.hessian is None or np.isfinite(self.box).all()):
            found += [(0.0, self.oscillation), *self._envelope(self.node)]
            # Waves with no common period, or terms of different shapes, can still be split one by one.
            terms = groups(self.node)
            if len(terms) > 1 and not any(kappa > max(lowest, 0.0) for kappa, _ in found):
                found += reduce(add_splits, [self.of(term).splits for term in terms]).tolist()
        table = np.array(found)
        return np.asarray(table[np.isfinite(table).all(axis=1)])

    def _envelope(self, node: Node) -> list[tuple[float, float]]:
        """Return the splits of a function on a line, or of one that has a profile."""
        if len(self.box) == 1:
            return envelope_splits(unfolded(node), self.box, self.centre[0], self.length[0], self.curvature[0])
        line = profile(node, len(self.box))
        if line is None:
            return []
        reach, (least, greatest) = line.reach(self.box), line.stretch
        length = float(self.length.max() * math.sqrt(greatest))
        centre = 0.0 if line.slope is None else float(line.slope @ self.centre)
        found = envelope_splits(line.node, reach, centre, length, bound(line.node, 2, reach)[0])
        return [(kappa * (least if kappa > 0 else greatest), gap) for kappa, gap in found]


def add_splits(first: Array, second: Array) -> Array:
    """Return the splits of a sum, without those that another beats on both counts."""
    table = (first[:, None] + second).reshape(-1, 2)
    table = table[np.lexsort((table[:, 1], -table[:, 0]))]
    table = table[table[:, 1] <= np.minimum.accumulate(table[:, 1])]
    # Of those whose oscillations are alike the most convex one is kept, and so is the cheapest of all.
    kept = np.diff(np.floor(np.log1p(table[:, 1]) / ALIKE), prepend=np.inf) < 0
    kept[-1:] = True
    return np.asarray(table[kept])
