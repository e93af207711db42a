"""A formula's tree as a tape for interval arithmetic."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.intervals import OPERATIONS, Tape, enclose_all
from fpsolve.model.algebra import HALF, ONE, Node, call, number, total
from fpsolve.model.evaluation import may_underflow
from fpsolve.model.structure import is_never_negative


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


def logarithm(node: Node) -> Node:
    """Return log|f| for f = `node`, term by term, so that it neither overflows nor underflows."""
    if node.kind == "exp":
        return node.args[0]
    if node.kind == "abs":
        return logarithm(node.args[0])
    if node.kind == "cosh":
        return call("logaddexp", node.args[0], -node.args[0]) - number(math.log(2))
    if node.kind == "power":
        return node.args[1] * logarithm(node.args[0])
    if node.kind == "product":
        return total(*map(logarithm, node.args))
    if node.kind in ("sum", "min", "max") and may_underflow(node) and all(map(is_never_negative, node.args)):
        kind = "logaddexp" if node.kind == "sum" else node.kind
        return reduce(lambda u, w: call(kind, u, w), map(logarithm, node.args))
    return call("log", node if is_never_negative(node) else call("abs", node))


def _constant(node: Node) -> float:
    """Return a number, which the algebra holds as a leaf or as a product of leaves."""
    return math.prod(float(part.value) for part in node.parts("product"))


def _in_plainer_terms(node: Node) -> Node:
    """Return the same function by operations that the tape has."""
    u, w = node.args[0], node.args[-1]
    if node.kind == "log" and may_underflow(u) and is_never_negative(u):
        return logarithm(u)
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
    return node
