"""Values of formulas as m·eᵏ, so that what lies beyond the range of floats on the way can come back into it.

Only k grows with an exponential, and m keeps its digits: eˣ/(1 + a·eˣ) is (1, x)·(1/a, −x) for large x.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fpsolve.formula.algebra import Node
from fpsolve.formula.elementary import RULES
from fpsolve.formula.evaluation import Evaluator, evaluator
from fpsolve.formula.structure import total_degree

LARGEST = 1e100  # of |m| and of 1/|m|, so that the product of two is a float
PLAIN_DEGREE = 6  # such a polynomial is a float out to 1e50, beyond the farthest point at which tails are read
FAR = 40.0  # beyond e⁴⁰, asinh u and acosh u are log 2u to the last digit
_LAST = np.finfo(float).max


class Scaled(NamedTuple):
    """The number m·eᵏ."""

    m: Any
    k: Any

    def value(self) -> Any:
        half = np.exp(self.k / 2)  # eᵏ alone may be out of range
        return self.m * half * half

    def log_size(self) -> Any:
        return np.log(np.abs(self.m)) + self.k


def wide_evaluator(node: Node, symbols: Sequence[Node]) -> Evaluator:
    """Return the function that evaluates `node` without overflow or underflow on the way."""
    if _is_plain(node):
        return evaluator(node, symbols)
    scaled = _scaled_evaluator(node, symbols)
    return lambda values: scaled(values).value()


def log_evaluator(node: Node, symbols: Sequence[Node]) -> Evaluator:
    """Return the function that gives (sign f, log|f|) for f = `node`, without forming f."""
    scaled = _scaled_evaluator(node, symbols)

    def signed(values: Sequence[Any]) -> tuple[Any, Any]:
        f = scaled(values)
        return np.sign(f.m), f.log_size()

    return signed


def may_return(node: Node) -> bool:
    """Return whether an exponential that has underflowed could be made large again, as in log(e⁻ˣ + a·e⁻²ˣ)."""
    count = sum(map(_has_exponential, node.args))
    raised = node.kind == "power" and (node.args[1].exact or 0) < 1 and _has_exponential(node.args[0])
    here = raised or (node.kind == "log" and count > 0) or (node.kind == "product" and count > 1)
    return here or any(map(may_return, node.args))


def _has_exponential(node: Node) -> bool:
    variable_power = node.kind == "power" and bool(node.args[1].symbols)
    return variable_power or node.kind in _EXPONENTIALS or any(map(_has_exponential, node.args))


def _is_plain(node: Node) -> bool:
    degree = total_degree(node)
    return not node.args or (bool(node.symbols) and degree is not None and degree <= PLAIN_DEGREE)


def _scaled_evaluator(node: Node, symbols: Sequence[Node]) -> Callable[[Sequence[Any]], Scaled]:
    if not node.args or (node.kind == "sum" and _is_plain(node)):
        plain = evaluator(node, symbols)
        return lambda values: _in_range(plain(values), 0.0)
    if node.kind in _EXPONENTIALS:
        exponential, argument = _EXPONENTIALS[node.kind], wide_evaluator(node.args[0], symbols)
        return lambda values: exponential(argument(values))
    parts = [_scaled_evaluator(part, symbols) for part in node.args]
    switches = [k for k, part in enumerate(node.args) if node.kind == "product" and part.kind == "step"]

    def evaluate(values: Sequence[Any]) -> Scaled:
        operands = [part(values) for part in parts]
        result = _combined(node.kind, operands)
        for k in switches:  # as in `evaluator`, an indicator switches off even what is undefined
            result = _chosen(operands[k].m == 0, Scaled(0.0, -np.inf), result)
        return result

    return evaluate


def _combined(kind: str, operands: list[Scaled]) -> Scaled:
    u, w = operands[0], operands[-1]
    if kind == "sum":
        return reduce(_plus, operands)
    if kind == "product":
        return reduce(lambda a, b: _in_range(a.m * b.m, a.k + b.k), operands)
    if kind == "power":
        return _power(u, w.value())
    if kind == "abs":
        return Scaled(np.abs(u.m), u.k)
    if kind in ("min", "max"):
        lead = _plus(u, Scaled(-w.m, w.k)).m
        undefined = np.isnan(u.m + u.k)  # a NaN in w is chosen anyway
        return _chosen(undefined | (lead > 0 if kind == "max" else lead < 0), u, w)
    if kind == "log":
        return _in_range(np.log(u.m) + u.k, 0.0)
    value = RULES[kind].double(*(part.value() for part in operands))
    if kind in ("asinh", "acosh"):
        value = np.where(u.log_size() > FAR, np.sign(value) * (u.log_size() + np.log(2)), value)
    return _in_range(value, 0.0)


def _chosen(condition: Any, u: Scaled, w: Scaled) -> Scaled:
    return Scaled(np.where(condition, u.m, w.m), np.where(condition, u.k, w.k))


def _in_range(m: Any, k: Any) -> Scaled:
    """Return m·eᵏ with the size of m moved into k if it is extreme. So zero has k = −∞, and 0·∞ is NaN."""
    size = np.abs(m)
    extreme = (size > LARGEST) | (size < 1 / LARGEST)
    if not np.count_nonzero(extreme):
        return Scaled(m, k)
    return _chosen(extreme, Scaled(np.sign(m), k + np.log(size)), Scaled(m, k))


def _plus(u: Scaled, w: Scaled) -> Scaled:
    top = np.minimum(np.maximum(np.maximum(u.k, w.k), -_LAST), _LAST)  # finite, so that ∞ − ∞ cannot arise
    return _in_range(u.m * np.exp(u.k - top) + w.m * np.exp(w.k - top), top)


def _power(u: Scaled, n: Any) -> Scaled:
    m = np.power(u.m, n)
    extreme = (u.m != 0) & ((np.abs(m) > LARGEST) | (np.abs(m) < 1 / LARGEST))
    if not np.count_nonzero(extreme):
        return _in_range(m, _times(n, u.k))
    moved = Scaled(np.power(np.sign(u.m), n), n * u.log_size())
    return _in_range(*_chosen(extreme, moved, Scaled(m, _times(n, u.k))))


def _times(n: Any, k: Any) -> Any:
    """Return n·k, in which zero outweighs infinity, since u⁰ and 1ⁿ are 1."""
    return np.where((n == 0) | (k == 0), 0.0, n * k)


def _erfc(u: Any) -> Scaled:
    from scipy.special import erfc, erfcx

    return _in_range(np.where(u > 0, erfcx(u), erfc(u)), -(np.maximum(u, 0) ** 2))


_EXPONENTIALS: dict[str, Callable[[Any], Scaled]] = {
    "exp": lambda u: Scaled(np.float64(1), u),
    "cosh": lambda u: Scaled((1 + np.exp(-2 * np.abs(u))) / 2, np.abs(u)),
    "sinh": lambda u: _in_range(-np.sign(u) * np.expm1(-2 * np.abs(u)) / 2, np.abs(u)),
    "bell": lambda u: Scaled(2 / np.sqrt(np.pi), -u * u),
    "erfc": _erfc,
}
