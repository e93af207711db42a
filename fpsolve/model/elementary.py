"""The functions and numbers that formulas are made of.

Both are opaque to SymPy, which would otherwise rewrite them: it turns exp(850.5 - x) into
exp(850.5) * exp(-x), which overflows, and it can spend hours on exact powers.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy
from sympy import S

from fpsolve.errors import InputError

EXACT = 1000  # fractions whose numerator and denominator are no larger stay exact


class Rule(NamedTuple):
    """One function in SymPy, in double and in high precision, and its partial derivatives."""

    symbolic: Callable[..., Any]
    double: Callable[..., Any]
    precise: Callable[..., Any]
    slopes: Callable[..., tuple[Any, ...]]


class Call(sympy.Function):  # type: ignore[misc]
    """A function of `RULES` applied to its arguments."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return S.One * RULES[name_of(self)].slopes(*self.args)[argindex - 1]


class Literal(sympy.Symbol):  # type: ignore[misc]
    """A positive double, named by its repr."""


def call(name: str, *arguments: Any) -> sympy.Expr:
    """Return the function `name` of `arguments`."""
    return _CALLS[name](*arguments)


def name_of(node: sympy.Expr) -> str:
    """Return the name of the function that `node` applies, or "" if it is no call."""
    return type(node).__name__ if isinstance(node, Call) else ""


def number(value: float) -> sympy.Expr:
    """Return a finite double as an expression, without rounding it."""
    top, bottom = value.as_integer_ratio()
    if max(abs(top), bottom) <= EXACT:
        return sympy.Rational(top, bottom)
    return Literal(repr(value)) if value > 0 else -Literal(repr(-value))


def long_fractions(node: sympy.Expr) -> list[sympy.Expr]:
    """Return the exact numbers in `node` that must be rounded before a power makes them huge."""
    return [part for part in node.atoms(sympy.Rational) if max(abs(part.p), part.q) > EXACT]


def standard_form(node: sympy.Expr, symbols: Mapping[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """Return `node` in SymPy's own functions and numbers, with `symbols` replaced."""
    if isinstance(node, Literal):
        return sympy.Float(float(node.name))
    if not node.args:
        return standard_form(symbols[node], {}) if node in symbols else node
    parts = [standard_form(part, symbols) for part in node.args]
    constant = all(part.is_Number for part in parts)
    if isinstance(node, Call):
        result = RULES[name_of(node)].symbolic(*parts, evaluate=constant)
    elif node.is_Pow and constant and not parts[1].is_Integer:
        result = parts[0].evalf() ** parts[1]
    else:
        result = node.func(*parts)
    if constant:
        result = result if result.is_Rational else result.evalf()
        if not (result.is_Number and math.isfinite(float(result))):
            raise InputError("a part of the formula is not a finite real number; check its constants")
        if result.is_Float and float(result) == 0:
            return S.Zero
    return result.xreplace({part: sympy.Float(part, precision=53) for part in long_fractions(result)})


def _special(name: str) -> Callable[..., Any]:
    def apply(u: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(u)

    return apply


def _usual(name: str, slope: Callable[[Any], Any], double: Callable[..., Any] | None = None) -> Rule:
    """Return the rule of a function that all three libraries know by the same name."""
    return Rule(getattr(sympy, name), double or getattr(np, name), getattr(mpmath, name), _one(slope))


def _one(slope: Callable[[Any], Any]) -> Callable[..., tuple[Any, ...]]:
    return lambda u: (slope(u),)


def _step(u: Any) -> sympy.Expr:
    return call("step", u, S.Half)


RULES: dict[str, Rule] = {
    "exp": _usual("exp", lambda u: call("exp", u)),
    "log": _usual("log", lambda u: 1 / u),
    "sin": _usual("sin", lambda u: call("cos", u)),
    "cos": _usual("cos", lambda u: -call("sin", u)),
    "tan": _usual("tan", lambda u: call("cos", u) ** -2),
    "sinh": _usual("sinh", lambda u: call("cosh", u)),
    "cosh": _usual("cosh", lambda u: call("sinh", u)),
    "tanh": _usual("tanh", lambda u: call("cosh", u) ** -2),
    "asin": _usual("asin", lambda u: (1 - u**2) ** -S.Half, np.arcsin),
    "acos": _usual("acos", lambda u: -((1 - u**2) ** -S.Half), np.arccos),
    "atan": _usual("atan", lambda u: 1 / (1 + u**2), np.arctan),
    "asinh": _usual("asinh", lambda u: (u**2 + 1) ** -S.Half, np.arcsinh),
    "acosh": _usual("acosh", lambda u: (u**2 - 1) ** -S.Half, np.arccosh),
    "atanh": _usual("atanh", lambda u: 1 / (1 - u**2), np.arctanh),
    "erf": _usual("erf", lambda u: call("bell", u), _special("erf")),
    "erfc": _usual("erfc", lambda u: -call("bell", u), _special("erfc")),
    "sign": _usual("sign", lambda u: 0),
    "abs": Rule(sympy.Abs, np.abs, abs, _one(lambda u: call("sign", u))),
    "min": Rule(sympy.Min, np.minimum, min, lambda u, w: (_step(w - u), _step(u - w))),
    "max": Rule(sympy.Max, np.maximum, max, lambda u, w: (_step(u - w), _step(w - u))),
    # The rest cannot be typed. step(u, w) is 0, w or 1 as u is below, at or above zero.
    "step": Rule(sympy.Heaviside, np.heaviside, lambda u, w: int(u > 0) if u else w, lambda u, w: (0, 0)),
    "brackets": Rule(lambda u, evaluate: u, np.positive, lambda u: u, lambda u: (1,)),
    "bell": Rule(
        lambda u, evaluate: 2 / sympy.sqrt(sympy.pi) * sympy.exp(-(u**2)),
        lambda u: 2 / math.sqrt(math.pi) * np.exp(-u * u),
        lambda u: 2 / mpmath.sqrt(mpmath.pi) * mpmath.exp(-u * u),
        lambda u: (-2 * u * call("bell", u),),
    ),
}
_CALLS = {name: type(name, (Call,), {}) for name in RULES}
