"""The grammar of formulas. Text is parsed by hand and never executed.

comparison = sum {("<" | "<=" | ">" | ">=") sum}
sum        = product {("+" | "-") product}
product    = signed {["*" | "/"] signed}
signed     = ("+" | "-") signed | atom [("^" | "**") signed | superscript]
atom       = number | name | name "(" comparison {"," comparison} ")" | "(" comparison ")" | "|" sum "|" | "√" atom

A product may leave out its "*" only where there is one way to read it.
"""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import reduce

from fpsolve.errors import InputError
from fpsolve.model.algebra import HALF, ZERO, Node, call, is_short, number, product, rebuilt, total
from fpsolve.model.elementary import RULES
from fpsolve.model.evaluation import value_of
from fpsolve.model.tokens import Token, names_in, plain, tokens, variable_of

MAX_LENGTH = 2000
MAX_DEPTH = 20
MAX_POWER = 1000

_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_NUMBERS = {"pi": math.pi, "π": math.pi, "e": math.e}
_ALIASES = {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")} | {
    "ln": "log",
    "sgn": "sign",
}
FUNCTIONS = {*RULES, *_ALIASES, "sqrt", "heaviside"} - {"step", "bell", "logaddexp"}


def parse(text: str, names: Mapping[str, Node], role: str = "the formula") -> Node:
    """Return the expression that `text` describes, with `names` as its variables and constants."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{role} has {len(text)} characters; shorten it to {MAX_LENGTH} or pass a callable")
    parser = _Parser(text, names, role)
    result = parser.comparison()
    parser.close("")
    return result


def constant_value(text: str, constants: Mapping[str, float], role: str) -> float:
    """Return the value of a formula that has no variables."""
    return value_of(parse(text, {name: number(constants[name]) for name in names_in(text) if name in constants}, role))


def settled(node: Node) -> Node:
    """Round a constant, or the long fractions in an expression, to doubles, so that exact numbers cannot grow.

    It raises ArithmeticError for what is no finite real number.
    """
    if node.symbols or node.exact is not None:
        return rebuilt(
            node, lambda part: number(float(part.value)) if part.exact and not is_short(part.value) else part
        )
    if not math.isfinite(value := value_of(node)):
        raise ArithmeticError
    return number(value)


class _Parser:
    """Recursive descent, with one method for each rule of the grammar."""

    def __init__(self, text: str, names: Mapping[str, Node], role: str) -> None:
        self.text, self.names, self.role = text, names, role
        self.ahead = [Token(None, "", len(text)), *reversed(tokens(text))]
        self.depth = 0
        self.barred = False  # directly inside |...|, where the next bar closes
        self.open_ended = ""  # what the last factor ends with, if a factor after it could belong to it

    def take(self, *operators: str) -> Token | None:
        return self.ahead.pop() if self.ahead[-1].text in operators else None

    def comparison(self) -> Node:
        left, indicators = self.sum(), []
        while token := self.take("<", "<=", ">", ">="):
            right = self.sum()
            gap = left - right if ">" in token.text else right - left
            indicators.append(self.settle(call("step", gap, number("=" in token.text)), token))
            left = right
        return product(*indicators) if indicators else left

    def sum(self) -> Node:
        first, terms = self.ahead[-1], [self.product()]
        while token := self.take("+", "-"):
            terms.append(self.product() if token.text == "+" else -self.product())
        return self.settle(total(*terms), first)

    def product(self) -> Node:
        first, factors, divided = self.ahead[-1], [self.signed()], False
        while (token := self.take("*", "/")) or self.juxtaposed(divided):
            if token and token.text == "/" and self.open_ended == "e^-":
                raise self.error(token, "an ambiguous exponent", "write e^(-a/b) or e^(-a)/b")
            factor, divided = self.signed(), token is not None and token.text == "/"
            if token and divided and factor == ZERO:
                raise self.error(token, "division by zero", "change the divisor")
            factors.append(factor**-1 if divided else factor)
        return self.settle(product(*factors), first)

    def juxtaposed(self, divided: bool) -> bool:
        """Return whether another factor follows without a '*'."""
        token = self.ahead[-1]
        if token.kind in ("number", "fraction"):
            raise self.error(token, "a missing operator", "write '*' for a product or '^' for a power")
        if not (token.kind == "name" or token.text in ("(", "[", "√") or (token.text == "|" and not self.barred)):
            return False
        if divided:
            raise self.error(token, "an ambiguous product after '/'", "write a/(b*c) or (a/b)*c")
        if self.may_nest():
            raise self.error(token, "bars that may be nested", "write abs(...), or '*' for a product")
        touching = not self.text[token.start - 1].isspace()
        if self.open_ended == "√" or (self.open_ended and (touching or self.open_ended != "^")):
            sign = "√" if self.open_ended == "√" else "^"
            raise self.error(token, f"an ambiguous product after {sign!r}", f"write {sign}(b*c) or {sign}(b)*c")
        return True

    def may_nest(self) -> bool:
        """Return whether the next factor could lie between nested bars, as in |2|x| - 1| or |2|-x|-1|."""
        before = tokens(self.text[: self.ahead[-1].start])
        if self.ahead[-1].text == "|":
            return self.ahead[-2].text in ("+", "-") and any(token.text == "|" for token in before)
        return before[-1].text == "|" and any(token.text == "|" for token in self.ahead)

    def signed(self) -> Node:
        self.descend()
        if token := self.take("+", "-"):
            result = self.signed() if token.text == "+" else -self.signed()
        else:
            first, result, ending = self.ahead[-1], self.atom(), ""
            euler = plain(first.text) in ("e", "E") and not names_in(first.text) & self.names.keys()
            if first.text == "√":
                ending = self.open_ended
            if token := self.take("^", "**"):
                sign, exponent = "-" * (self.ahead[-1].text == "-"), self.signed()
                result = self.settle(call("exp", exponent), token) if euler else self.power(result, exponent, token)
                closed = self.text[: self.ahead[-1].start].rstrip()[-1] in _BRACKETS.values()
                ending = "" if closed else f"e^{sign}" if euler else "^"
            elif self.ahead[-1].kind == "raised":
                token = self.ahead.pop()
                result = self.power(result, self.finite(float(plain(token.text)), token), token)
            self.open_ended = ending
        self.depth -= 1
        return result

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.error(self.ahead[-1], f"more than {MAX_DEPTH} levels of nesting", "flatten it")

    def power(self, base: Node, exponent: Node, token: Token) -> Node:
        if not exponent.symbols and abs(value_of(exponent)) > MAX_POWER:
            raise self.error(token, f"a power above {MAX_POWER}", "use a smaller one")
        return self.settle(base**exponent, token)

    def atom(self) -> Node:
        token = self.ahead.pop()
        if token.kind == "number":
            after = self.ahead[-1]
            if after.text in ("e", "E") and after.text not in self.names and self.ahead[-2].text not in ("^", "**"):
                raise self.error(after, "an unfinished number", "write 2e-3 without spaces, or 2*e for a product")
            return self.finite(float(token.text), token)
        if token.kind == "fraction":
            return self.finite(unicodedata.numeric(token.text), token)
        if token.kind == "name":
            return self.named(token)
        if token.text == "√":
            self.descend()
            ending, root = "" if self.ahead[-1].text in _BRACKETS else "√", self.atom() ** HALF
            if self.ahead[-1].kind == "raised" or self.ahead[-1].text in ("^", "**"):
                raise self.error(self.ahead[-1], "an ambiguous power of a root", "write sqrt(a^b) or sqrt(a)^b")
            self.depth, self.open_ended = self.depth - 1, ending
            return self.settle(root, token)
        if token.text == "|":
            if self.barred:
                raise self.error(token, "bars inside bars", "write abs(...) for the inner ones")
            return self.settle(call("abs", self.enclosed("|")[0]), token)
        if token.text not in _BRACKETS:
            found = f"unexpected {token.text!r:.40}" if token.text else "a missing value"
            raise self.error(token, found, "put a number, a name or '(' there")
        return self.enclosed(_BRACKETS[token.text])[0]

    def enclosed(self, closing: str, several: bool = False) -> list[Node]:
        """Return what stands before the closing bracket."""
        outer, self.barred = self.barred, closing == "|"
        parts = [self.comparison()]
        while several and self.take(","):
            parts.append(self.comparison())
        self.close(closing)
        self.barred = outer
        return parts

    def named(self, token: Token) -> Node:
        """Read a name as declared, then as a built-in one in either case."""
        name = token.text if token.text in self.names else plain(token.text)
        lower, following = name.lower(), self.ahead[-1].text
        if name in self.names:
            if name in FUNCTIONS and following == "(":
                raise self.error(token, f"{name} as a constant and a function", "rename the constant, or write '*'")
            return self.names[name]
        if name in ("T", "R", "V") or (name == "E" and following not in ("^", "**")):
            remedy = f"give it a value if it is a constant, or write {lower}"
            raise self.error(token, f"the ambiguous symbol {name!r}", remedy)
        if variable_of(name) in self.names:
            return self.names[lower]
        if lower in _NUMBERS and lower not in self.names:
            return number(_NUMBERS[lower])
        if lower in FUNCTIONS:
            return self.settle(self.function(token, _ALIASES.get(lower, lower)), token)
        if name == "t":
            remedy = "only a potential, a drift and the diffusion may depend on time, so remove it or give it a value"
            raise self.error(token, f"the variable {name!r}", remedy)
        known = [*self.names, "pi", "π"]
        if stem := next((k for k in known if name.startswith(k) and name[len(k) :].isdecimal()), None):
            digits = name[len(stem) :][:20]
            raise self.error(token, f"the ambiguous symbol {name!r:.40}", f"write {stem}^{digits} or {stem}*{digits}")
        if len(name) <= 20 and (letters := _factors(name, [*known, *FUNCTIONS])):
            raise self.error(token, f"unknown symbol {name!r}", f"give it a value, or write {letters}")
        if following == "(":
            functions = ", ".join(sorted(FUNCTIONS - set(_ALIASES)))
            raise self.error(token, f"unknown function {name!r:.40}", f"use one of {functions}")
        remedy = f"use {', '.join([*self.names, 'pi']):.200}, or give it a value as a constant, {name:.40}=..."
        raise self.error(token, f"unknown symbol {name!r:.40}", remedy)

    def function(self, token: Token, name: str) -> Node:
        if self.ahead[-1].text == "|":  # ln|x|
            arguments = [self.atom()]
        elif opening := self.take(*_BRACKETS):
            arguments = self.enclosed(_BRACKETS[opening.text], several=True)
        else:
            raise self.error(token, f"{token.text} without brackets", f"write {name}(...), and any power after it")
        if name in ("min", "max"):
            if not 2 <= len(arguments) <= MAX_DEPTH:
                raise self.error(token, f"{name} of {len(arguments)}", f"give it 2 to {MAX_DEPTH} arguments")
            while len(arguments) > 1:  # in pairs, which keeps the tree shallow
                pairs = [arguments[i : i + 2] for i in range(0, len(arguments), 2)]
                arguments = [reduce(lambda u, w: call(name, u, w), pair) for pair in pairs]
            return arguments[0]
        if len(arguments) != 1:
            raise self.error(
                token, f"{token.text} of {len(arguments)} arguments", "give it one, with a decimal point as in 1.5"
            )
        if name == "sqrt":
            return arguments[0] ** HALF
        return call("step", arguments[0], HALF) if name == "heaviside" else call(name, arguments[0])

    def close(self, expected: str) -> None:
        """Consume a closing bracket, or the end of the text."""
        token = self.ahead.pop()
        if token.text == expected:
            return
        if not token.text:
            raise self.error(token, "an unclosed bracket", f"add {expected!r}")
        if token.text == ",":
            raise self.error(token, "a comma", "write decimals with a point, as in 1.5, and no thousands separator")
        raise self.error(token, f"unexpected {token.text!r:.40}", "the operators are + - * / ^ < <= > >=")

    def settle(self, node: Node, token: Token) -> Node:
        try:
            return settled(node)
        except ArithmeticError:
            return self.finite(math.nan, token)

    def finite(self, value: float, token: Token) -> Node:
        if not math.isfinite(value):
            raise self.error(token, "a value that is not a finite real number", "change or rescale it")
        return number(value)

    def error(self, token: Token, cause: str, remedy: str) -> InputError:
        spot = token.start
        before = ("..." if spot > 30 else "") + self.text[max(spot - 30, 0) : spot]
        after = self.text[spot : spot + 30] + ("..." if len(self.text) > spot + 30 else "")
        marked = f"{before}>>>{after}"
        return InputError(f"{self.role} has {cause} at character {spot + 1}, {marked!r}; {remedy}")


def _factors(name: str, known: list[str]) -> str:
    """Return a name that is known ones run together, such as xy, as one would write it; otherwise ""."""
    words = re.findall("|".join(map(re.escape, sorted(known, key=len, reverse=True))), name)
    return "*".join(f"{w}(...)" if w in FUNCTIONS else w for w in words) if "".join(words) == name else ""
