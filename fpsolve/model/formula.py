"""The grammar of formulas. Text is parsed by hand and never executed.

comparison = sum {("<" | "<=" | ">" | ">=") sum}
sum        = product {("+" | "-") product}
product    = signed {("*" | "/") signed}
signed     = ("+" | "-") signed | atom [("^" | "**") signed]
atom       = number | name | name "(" comparison {"," comparison} ")" | "(" comparison ")"
"""

import math
import re
from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
import sympy
from sympy import S

from fpsolve.errors import InputError
from fpsolve.model.elementary import RULES, Literal, call, long_fractions, number
from fpsolve.model.evaluation import evaluator

MAX_LENGTH = 2000
MAX_DEPTH = 20
MAX_POWER = 1000

NAME = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(rf"(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)|(?P<name>{NAME.pattern})|\*\*|[<>]=|\S")
_ALIASES = {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_FUNCTIONS = {*RULES, *_ALIASES, "sqrt", "heaviside"} - {"step", "brackets", "bell"}


class _Token(NamedTuple):
    kind: str | None  # "number", "name", or None for an operator and for the end
    text: str
    start: int


def parse(text: str, names: Mapping[str, sympy.Expr], role: str = "the formula") -> sympy.Expr:
    """Return the expression that `text` describes, with `names` as its variables and constants.

    Its functions and inexact numbers are the opaque ones of `elementary`; see `standard_form` there.
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"{role} has {len(text)} characters; shorten it to {MAX_LENGTH} or pass a callable")
    parser = _Parser(text, names, role)
    result = parser.comparison()
    parser.close("")
    return result


class _Parser:
    """Recursive descent, with one method for each rule of the grammar."""

    def __init__(self, text: str, names: Mapping[str, sympy.Expr], role: str) -> None:
        self.text, self.names, self.role = text, names, role
        found = [_Token(match.lastgroup, match[0], match.start()) for match in _TOKEN.finditer(text)]
        self.ahead = [_Token(None, "", len(text)), *reversed(found)]
        self.depth = 0

    def take(self, *operators: str) -> _Token | None:
        return self.ahead.pop() if self.ahead[-1].text in operators else None

    def comparison(self) -> sympy.Expr:
        left, indicators = self.sum(), []
        while token := self.take("<", "<=", ">", ">="):
            right = self.sum()
            gap = left - right if ">" in token.text else right - left
            indicators.append(self.settle(call("step", gap, int("=" in token.text)), token))
            left = right
        return sympy.Mul(*indicators) if indicators else left

    def sum(self) -> sympy.Expr:
        first, terms = self.ahead[-1], [self.product()]
        while token := self.take("+", "-"):
            terms.append(self.product() if token.text == "+" else -self.product())
        return self.settle(sympy.Add(*terms), first)

    def product(self) -> sympy.Expr:
        first, factors = self.ahead[-1], [self.signed()]
        while token := self.take("*", "/"):
            factor = self.signed()
            if token.text == "/" and factor == 0:
                raise self.error(token, "division by zero", "change the divisor")
            factors.append(factor if token.text == "*" else 1 / factor)
        return self.settle(sympy.Mul(*factors), first)

    def signed(self) -> sympy.Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(self.ahead[-1], f"more than {MAX_DEPTH} levels of nesting", "flatten it")
        if token := self.take("+", "-"):
            result = self.signed() if token.text == "+" else -self.signed()
        else:
            result = self.atom()
            if token := self.take("^", "**"):
                result = self.power(result, self.signed(), token)
        self.depth -= 1
        return result

    def power(self, base: sympy.Expr, exponent: sympy.Expr, token: _Token) -> sympy.Expr:
        size = abs(_value(exponent)) if _is_constant(exponent) else 0
        if size > MAX_POWER:
            raise self.error(token, f"a power above {MAX_POWER}", "use a smaller one")
        if (base.is_Mul or base.is_Rational) and size > 8:
            # SymPy would write (x/a)^40 as x^40 / a^40, and both can underflow.
            base = call("brackets", base)
        return self.settle(base**exponent, token)

    def atom(self) -> sympy.Expr:
        token = self.ahead.pop()
        if token.kind == "number":
            return self.finite(float(token.text), token)
        if token.kind == "name":
            return self.named(token)
        if token.text != "(":
            found = f"unexpected {token.text!r}" if token.text else "a missing value"
            raise self.error(token, found, "put a number, a name or '(' there")
        inside = self.comparison()
        self.close(")")
        return inside

    def named(self, token: _Token) -> sympy.Expr:
        name = token.text
        if name in self.names:
            return self.names[name]
        if name == "pi":
            return number(math.pi)
        if name in _FUNCTIONS:
            return self.settle(self.function(token), token)
        if name == "t":
            remedy = "only a potential, a drift and the diffusion may depend on time, so remove it or give it a value"
            raise self.error(token, f"the variable {name!r}", remedy)
        if self.ahead[-1].text == "(":
            known = ", ".join(sorted(_FUNCTIONS - set(_ALIASES)))
            raise self.error(token, f"unknown function {name!r:.40}", f"use one of {known}")
        remedy = f"use {', '.join(self.names)} or pi, or give it a value with the keyword {name:.40}=..."
        raise self.error(token, f"unknown symbol {name!r:.40}", remedy)

    def function(self, token: _Token) -> sympy.Expr:
        name = _ALIASES.get(token.text, token.text)
        if not self.take("("):
            raise self.error(token, f"{token.text} without brackets", f"write {token.text}(...)")
        arguments = [self.comparison()]
        while self.take(","):
            arguments.append(self.comparison())
        self.close(")")
        if name in ("min", "max"):
            if not 2 <= len(arguments) <= MAX_DEPTH:
                raise self.error(token, f"{name} of {len(arguments)}", f"give it 2 to {MAX_DEPTH} arguments")
            while len(arguments) > 1:  # in pairs, which keeps the tree shallow
                pairs = [arguments[i : i + 2] for i in range(0, len(arguments), 2)]
                arguments = [reduce(lambda u, w: call(name, u, w), pair) for pair in pairs]
            return arguments[0]
        if len(arguments) != 1:
            raise self.error(token, f"{token.text} of {len(arguments)} arguments", "give it one")
        if name == "sqrt":
            return arguments[0] ** S.Half
        return call("step", arguments[0], S.Half) if name == "heaviside" else call(name, arguments[0])

    def close(self, expected: str) -> None:
        """Consume a closing bracket, or the end of the text."""
        token = self.ahead.pop()
        if token.text == expected:
            return
        if not token.text:
            raise self.error(token, "an unclosed bracket", "add ')'")
        if token.kind or token.text == "(":
            raise self.error(token, "a missing operator", "write products with '*'")
        raise self.error(token, f"unexpected {token.text!r}", "the operators are + - * / ^ < <= > >=")

    def settle(self, node: sympy.Expr, token: _Token) -> sympy.Expr:
        """Round constants and long fractions to doubles, so that exact numbers cannot grow."""
        if node.has(S.ComplexInfinity, S.NaN, S.ImaginaryUnit, S.Infinity, S.NegativeInfinity):
            return self.finite(math.nan, token)
        if _is_constant(node) and not node.is_Rational:
            return self.finite(_value(node), token)
        return node.xreplace({part: self.finite(float(part), token) for part in long_fractions(node)})

    def finite(self, value: float, token: _Token) -> sympy.Expr:
        if not math.isfinite(value):
            raise self.error(token, "a value that is not a finite real number", "change or rescale it")
        return number(value)

    def error(self, token: _Token, cause: str, remedy: str) -> InputError:
        spot = token.start
        before = ("..." if spot > 30 else "") + self.text[max(spot - 30, 0) : spot]
        after = self.text[spot : spot + 30] + ("..." if len(self.text) > spot + 30 else "")
        marked = f"{before}>>>{after}"
        return InputError(f"{self.role} has {cause} at character {spot + 1}, {marked!r}; {remedy}")


def _is_constant(node: sympy.Expr) -> bool:
    return all(isinstance(symbol, Literal) for symbol in node.free_symbols)


def _value(node: sympy.Expr) -> float:
    with np.errstate(all="ignore"):
        return float(evaluator(node, ())(()))
