"""Reading a formula by interval arithmetic: its bounds, the places where it is sharp, and its wells."""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import HALF, ONE, Node, call, number, total
from fpsolve.formula.logarithms import logarithm, without_overflow
from fpsolve.kernels.intervals import OPERATIONS, Tape, enclose_all
from fpsolve.kernels.subdivision import SINGULAR, SMOOTH, SWITCH, UNFINISHED, clusters, last_cells, shaping_rows, wells

SEARCHED_CELLS = 8000  # for wells: a few milliseconds, and several times what a ring-shaped valley takes


class Place(NamedTuple):
    """A `box` in which some operation of a formula changes its shape across cells as small as its `cells`."""

    box: Array
    cells: Array
    singular: bool  # whether no cell is small enough: it is a kink, a jump, a pole or a branch point
    switch: bool  # whether it is singular, and smooth up to the singularity from both sides
    finished: bool  # if not, it has too many parts to follow, as a curve has, and may need smaller cells

    @property
    def points(self) -> Array:
        """As columns, its centre and a point in each of three of its cells."""
        cells = self.cells[len(self.cells) * np.array([3, 1, 5]) // 7]
        return np.column_stack([self.box.mean(axis=1), *(0.55 * cells[..., 0] + 0.45 * cells[..., 1])])


class Wells(NamedTuple):
    """Cells, of shape (n, d, 2), that hold the local minima of a function, and its heights in them."""

    cells: Array
    heights: Array

    @property
    def centres(self) -> Array:
        return (self.cells[..., 0] + self.cells[..., 1]) / 2


class Enclosure:
    """Bounds on a tree in `symbols`, whose constants have been filled in."""

    def __init__(self, node: Node, symbols: Sequence[Node]) -> None:
        self.dimension, self._axes = len(symbols), list(symbols)
        self._rows: dict[tuple[int, int, int, float], int] = {}
        self._known: dict[Node, int] = {}
        result = self._row_of(node)
        if result + 1 < len(self._rows):
            self._row("sum", result, self._row("number"))
        self.tape = Tape(np.array([row[:3] for row in self._rows]), np.array([row[3] for row in self._rows]))

    def over(self, boxes: Array) -> tuple[Array, Array]:
        """Return bounds on the values, (n, 2), and on the gradients, (n, d, 2), over boxes of shape (n, d, 2).

        Their ends may be infinite.
        """
        return enclose_all(self.tape, np.ascontiguousarray(boxes, np.float64))

    def sharp_places(self, box: Array, negligible: float) -> list[Place]:
        """Return every kink, jump, pole, bump and ripple in a box that moves f by more than a `negligible` amount.

        Terms can cancel, so f itself may be smooth at a place.
        """
        places = []
        for row in shaping_rows(self.tape).tolist():
            cells, levels, endings = last_cells(self.tape, row, np.array(box, np.float64), float(negligible))
            labels = clusters(cells, levels)
            for label in sorted(set(labels.tolist()) - {-1}):
                own = np.flatnonzero(labels == label)
                ending = int(np.bitwise_or.reduce(endings[own]))
                own = own[endings[own] > SMOOTH] if ending else own  # the others only lead to a singularity
                smallest = own[levels[own] == levels[own[-1]]]
                hull = np.column_stack([cells[own, :, 0].min(axis=0), cells[own, :, 1].max(axis=0)])
                singular, switch = bool(ending & (SINGULAR | SWITCH)), bool(ending & SWITCH)
                places.append(Place(hull, cells[smallest], singular, switch, not ending & UNFINISHED))
        return places

    def wells(self, box: Array, walls: Array, bulk: Array, depth: float) -> Wells:
        """Return the local minima in a box that lie within `depth` of the least. `bulk` is where most are expected."""
        return Wells(*wells(self.tape, box, walls, bulk, float(depth), SEARCHED_CELLS))

    def _row(self, operation: str, first: int = 0, second: int = 0, value: float = 0.0) -> int:
        return self._rows.setdefault((OPERATIONS.index(operation), first, second, value), len(self._rows))

    def _row_of(self, node: Node) -> int:
        if node not in self._known:
            self._known[node] = self._new_row(node)
        return self._known[node]

    def _new_row(self, node: Node) -> int:
        if node.kind == "symbol":
            return self._row("axis", self._axes.index(node))
        if not node.args:
            return self._row("number", value=float(node.value))
        if (plainer := _in_plainer_terms(node)) != node:
            return self._row_of(plainer)
        if node.kind in ("power", "step"):
            return self._row(node.kind, self._row_of(node.args[0]), value=_constant(node.args[1]))
        operands = [self._row_of(part) for part in node.args]
        if len(operands) == 1:
            return self._row(node.kind, operands[0])
        return reduce(lambda u, w: self._row(node.kind, u, w), operands)


@lru_cache(256)
def enclosure_of(terms: tuple[tuple[float, Node], ...], symbols: tuple[Node, ...], log: bool = False) -> Enclosure:
    """Return the enclosure of Σ cᵢfᵢ, or with `log` of Σ cᵢ log fᵢ."""
    return Enclosure(total(*(number(c) * (logarithm(f) if log else f) for c, f in terms)), symbols)


def _constant(node: Node) -> float:
    """Return a number, which the algebra holds as a leaf or as a product of leaves."""
    return math.prod(float(part.value) for part in node.parts("product"))


def _in_plainer_terms(node: Node) -> Node:
    """Return the same function by operations that the tape has."""
    u, w = node.args[0], node.args[-1]
    if node.kind == "power" and any(part.args or part.symbols for part in w.parts("product")):
        return call("exp", w * call("log", u))
    if node.kind == "max":
        return -call("min", -u, -w)
    if node.kind == "sign":
        return number(2) * call("step", u, HALF) - ONE
    if node.kind == "tan":
        return call("sin", u) * call("cos", u) ** -1
    if node.kind == "acos":
        return number(math.pi / 2) - call("asin", u)
    if node.kind == "acosh":
        return call("log", u + (u**2 - ONE) ** HALF)
    if node.kind == "atanh":
        return HALF * (call("log", ONE + u) - call("log", ONE - u))
    if node.kind == "bell":
        return number(2 / math.sqrt(math.pi)) * call("exp", -(u**2))
    return without_overflow(node)
