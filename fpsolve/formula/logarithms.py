"""Logarithms of formulas, written so that they stay within the range of floats."""

import math
from functools import reduce

from fpsolve.formula.algebra import Node, call, number, total
from fpsolve.formula.evaluation import may_underflow
from fpsolve.formula.structure import is_never_negative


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


def without_overflow(node: Node) -> Node:
    """Return a logarithm such as log(eᵃ + eᵇ) or log cosh u term by term, and anything else as it is."""
    u = node.args[0] if node.kind == "log" else None
    return logarithm(u) if u and may_underflow(u) and is_never_negative(u) and not _is_switched(u) else node


def _is_switched(node: Node) -> bool:
    """Return whether an indicator may switch off a factor that is undefined, which no sum of logarithms would."""
    return node.kind == "step" or any(map(_is_switched, node.args))
