"""The functions that formulas are made of, and the derivative of a formula."""

import math
import operator
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from fpsolve.formula.algebra import HALF, ONE, ZERO, Node, call, number, product, total

DIGITS = 500  # enough to cancel a pole of order seven at a distance of 1e-60
_THREAD = threading.local()


class Rule(NamedTuple):
    """One function in double and in high precision, and its partial derivatives."""

    double: Callable[..., Any]
    precise: Callable[..., Any]
    slopes: Callable[..., tuple[Node, ...]]


def derivative(node: Node, x: Node) -> Node:
    """Return d node / dx."""
    if x not in node.symbols or node == x:
        return ONE if node == x else ZERO
    parts, inner = node.args, [derivative(part, x) for part in node.args]
    if node.kind == "sum":
        return total(*inner)
    if node.kind == "product":
        return total(*(product(d, *parts[:k], *parts[k + 1 :]) for k, d in enumerate(inner) if d != ZERO))
    if node.kind == "power":
        base, exponent = parts
        slopes: tuple[Node, ...] = exponent * base ** (exponent - ONE), node * call("log", base)
    else:
        slopes = RULES[node.kind].slopes(*parts)
    return total(*map(operator.mul, slopes, inner))


def high_precision() -> Any:
    """Return this thread's own mpmath context. The global one is the user's, and functions raise a context's digits."""
    if not hasattr(_THREAD, "context"):
        import mpmath

        context = mpmath.MPContext()
        context.dps = DIGITS
        _THREAD.context = context
    return _THREAD.context


def _late(module: str, name: str) -> Callable[..., Any]:
    """Return a library's function, without importing the library until it is called."""
    return lambda u: getattr(import_module(module), name)(u)


def _usual(name: str, slope: Callable[[Node], Node], double: Callable[..., Any] | None = None) -> Rule:
    """Return the rule of a function that NumPy and mpmath know by the same name."""
    return Rule(double or getattr(np, name), lambda u: getattr(high_precision(), name)(u), lambda u: (slope(u),))


def _step(u: Node) -> Node:
    return call("step", u, HALF)


def _logistic(u: Node) -> Node:
    return (ONE + call("exp", -u)) ** -1


def _precise_logaddexp(u: Any, w: Any) -> Any:
    mp = high_precision()
    return mp.log(mp.exp(u) + mp.exp(w))


def _precise_bell(u: Any) -> Any:
    mp = high_precision()
    return 2 / mp.sqrt(mp.pi) * mp.exp(-u * u)


RULES: dict[str, Rule] = {
    "exp": _usual("exp", lambda u: call("exp", u)),
    "log": _usual("log", lambda u: u**-1),
    "sin": _usual("sin", lambda u: call("cos", u)),
    "cos": _usual("cos", lambda u: -call("sin", u)),
    "tan": _usual("tan", lambda u: call("cos", u) ** -2),
    "sinh": _usual("sinh", lambda u: call("cosh", u)),
    "cosh": _usual("cosh", lambda u: call("sinh", u)),
    "tanh": _usual("tanh", lambda u: call("cosh", u) ** -2),
    "asin": _usual("asin", lambda u: (ONE - u**2) ** -0.5, np.arcsin),
    "acos": _usual("acos", lambda u: -((ONE - u**2) ** -0.5), np.arccos),
    "atan": _usual("atan", lambda u: (ONE + u**2) ** -1, np.arctan),
    "asinh": _usual("asinh", lambda u: (u**2 + ONE) ** -0.5, np.arcsinh),
    "acosh": _usual("acosh", lambda u: (u**2 - ONE) ** -0.5, np.arccosh),
    "atanh": _usual("atanh", lambda u: (ONE - u**2) ** -1, np.arctanh),
    "erf": _usual("erf", lambda u: call("bell", u), _late("scipy.special", "erf")),
    "erfc": _usual("erfc", lambda u: -call("bell", u), _late("scipy.special", "erfc")),
    "sign": _usual("sign", lambda u: ZERO),
    "floor": _usual("floor", lambda u: ZERO),
    "abs": Rule(np.abs, abs, lambda u: (call("sign", u),)),
    "min": Rule(np.minimum, min, lambda u, w: (_step(w - u), _step(u - w))),
    "max": Rule(np.maximum, max, lambda u, w: (_step(u - w), _step(w - u))),
    # The rest cannot be typed. step(u, w) is 0, w or 1 as u is below, at or above zero.
    "step": Rule(np.heaviside, lambda u, w: int(u > 0) if u else w, lambda u, w: (ZERO, ZERO)),
    "logaddexp": Rule(np.logaddexp, _precise_logaddexp, lambda u, w: (_logistic(u - w), _logistic(w - u))),
    "bell": Rule(
        lambda u: 2 / math.sqrt(math.pi) * np.exp(-u * u),
        _precise_bell,
        lambda u: (product(number(-2), u, call("bell", u)),),
    ),
}
