"""The grammar of formulas. Text is parsed by hand and never executed.

either     = both {("|" | "||" | "or") both}
both       = comparison {("&" | "and") comparison}
comparison = sum {("<" | "<=" | ">" | ">=" | "==" | "!=") sum}
sum        = product {("+" | "-") product}
product    = signed {["*" | "/" | "//" | "%"] signed}
signed     = ("+" | "-" | "~") signed | atom [("^" | "**") signed | superscript]
atom       = number | name | name "(" either {"," either} ")" | "(" either ")" | "|" sum "|" | "√" atom
             | "E[" either "]"

A product may leave out its "*" only where there is one way to read it.
"""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import reduce

from fpsolve.errors import InputError
from fpsolve.formula import advice
from fpsolve.formula.algebra import HALF, ONE, ZERO, Node, call, is_short, number, product, rebuilt, total
from fpsolve.formula.conditions import COMPARISONS, compared, either, is_condition, negated
from fpsolve.formula.evaluation import value_of
from fpsolve.formula.reader import BRACKETS, Reader
from fpsolve.formula.spellings import ALIASES, DEFINITIONS, DOUBTFUL, FUNCTIONS, UNMISTAKABLE, parameters_of
from fpsolve.formula.tokens import Token, means_in, names_in, plain, variable_of

MAX_LENGTH = 2000
MAX_DEPTH = 20
MAX_POWER = 1000
MAX_SIZE = 20_000  # nodes: a definition may repeat its arguments, so nested ones grow geometrically

_NUMBERS = {"pi": math.pi, "π": math.pi, "e": math.e}


def parse(text: str, names: Mapping[str, Node], role: str = "the formula") -> Node:
    """Return the expression that `text` describes, with `names` as its variables and constants."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{role} has {len(text)} characters; shorten it to {MAX_LENGTH} or pass a callable")
    parser = _Parser(text, names, role)
    parser.refuse_other_languages()
    return parser.enclosed("")[0]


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


class _Parser(Reader):
    """Recursive descent, with one method for each rule of the grammar."""

    depth = 0
    barred = False  # directly inside |...|, where the next bar closes
    open_ended = ""  # what the last factor ends with, if a factor after it could belong to it

    def either(self) -> Node:
        result = self.both()
        while not self.barred and (token := self.take("|", "or")):
            self.take("|")
            result = self.settle(either(self.condition(result, token), self.condition(self.both(), token)), token)
        return result

    def both(self) -> Node:
        result = self.comparison()
        while token := self.take("&", "and"):
            result = self.condition(result, token) * self.condition(self.comparison(), token)
        return result

    def condition(self, node: Node, token: Token) -> Node:
        if not is_condition(node):
            remedy = "give it comparisons, with brackets round the whole as in 2*((x > 0) & (x < 1))"
            raise self.error(token, f"{token.text!r} of a number that is no condition", remedy)
        return node

    def comparison(self) -> Node:
        left, indicators = self.sum(), []
        while token := self.take(*COMPARISONS):
            right = self.sum()
            indicators.append(self.settle(compared(left, token.text, right), token))
            left = right
        return product(*indicators) if indicators else left

    def sum(self) -> Node:
        first, terms = self.ahead[-1], [self.product()]
        while token := self.take("+", "-"):
            terms.append(self.product() if token.text == "+" else -self.product())
        return self.settle(total(*terms), first)

    def product(self) -> Node:
        first, factors, divided = self.ahead[-1], [self.signed()], False
        while (token := self.take("*", "/", "//", "%")) or self.juxtaposed(divided, factors[-1]):
            if token and token.text == "/" and self.open_ended == "e^-":
                raise self.error(token, "an ambiguous exponent", "write e^(-a/b) or e^(-a)/b")
            if token and token.text == "%" and self.ahead[-1].text in ("+", "-", "*", "/", ")", ""):
                raise self.error(token, *advice.unexpected("%", "", []))
            factor, divided = self.signed(), token is not None and token.text != "*"
            if token and divided and factor == ZERO:
                raise self.error(token, "division by zero", "change the divisor")
            if token and token.text in ("//", "%"):
                factors = [
                    self.defined(token, "mod" if token.text == "%" else "floor_divide", product(*factors), factor)
                ]
            else:
                factors.append(factor**-1 if divided else factor)
        return self.settle(product(*factors), first)

    def juxtaposed(self, divided: bool, last: Node) -> bool:
        """Return whether another factor follows the `last` without a '*'."""
        token = self.ahead[-1]
        if token.text in ("and", "or") and token.text not in self.names:
            return False
        if token.text == "|" and not self.barred and self.bar_means_or(bool(last.symbols) and is_condition(last)):
            return False
        if token.text == "[" and advice.is_index(self.next_few()):
            raise self.error(token, *advice.index(self.names))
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

    def signed(self, above: Token | None = None) -> Node:
        """`above` is the sign of the power whose exponent this is."""
        self.descend()
        if token := self.take("+", "-"):
            result = self.signed(above) if token.text == "+" else -self.signed(above)
        elif token := self.take("~"):
            result = self.settle(negated(self.condition(self.signed(above), token)), token)
        else:
            is_mean = [plain(token.text) for token in self.ahead[-2:]] == ["[", "E"]
            first, result, ending = self.ahead[-1], self.atom(), ""
            euler = plain(first.text).rpartition(".")[2] in ("e", "E") and not names_in(first.text) & self.names.keys()
            euler &= not is_mean
            if first.text == "√":
                ending = self.open_ended
            if token := self.take("^", "**"):
                if above and (self.is_matlabs(above) or self.is_matlabs(token)):
                    remedy = "MATLAB reads it from the left, so write (a.^b).^c or a.^(b.^c)"
                    raise self.error(token, "an ambiguous power of a power", remedy)
                sign, exponent = "-" * (self.ahead[-1].text == "-"), self.signed(token)
                result = self.settle(call("exp", exponent), token) if euler else self.power(result, exponent, token)
                closed = self.text[: self.ahead[-1].start].rstrip()[-1] in BRACKETS.values()
                ending = "" if closed else f"e^{sign}" if euler and "." not in first.text else "^"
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
            ending, root = "" if self.ahead[-1].text in BRACKETS else "√", self.atom() ** HALF
            if self.ahead[-1].kind == "raised" or self.ahead[-1].text in ("^", "**"):
                raise self.error(self.ahead[-1], "an ambiguous power of a root", "write sqrt(a^b) or sqrt(a)^b")
            self.depth, self.open_ended = self.depth - 1, ending
            return self.settle(root, token)
        if token.text == "|":
            if self.barred:
                raise self.error(token, "bars inside bars", "write abs(...) for the inner ones")
            return self.settle(call("abs", self.enclosed("|")[0]), token)
        if token.text not in BRACKETS:
            found = f"unexpected {token.text!r:.40}" if token.text else "a missing value"
            raise self.error(token, found, "put a number, a name or '(' there")
        return self.enclosed(BRACKETS[token.text])[0]

    def enclosed(self, closing: str, several: bool = False) -> list[Node]:
        """Return what stands before the closing bracket."""
        outer, self.barred = self.barred, closing == "|"
        parts = [self.either()]
        while several and self.take(","):
            parts.append(self.either())
        if (token := self.ahead.pop()).text != closing:
            raise self.error(token, *advice.unexpected(token.text, closing, self.ahead[-1:]))
        self.barred = outer
        return parts

    def named(self, token: Token) -> Node:
        """Read a name as declared, then as a built-in one in either case."""
        name = token.text if token.text in self.names else plain(token.text)
        lower, following = name.lower().rpartition(".")[2], self.ahead[-1].text
        if name == "E" and following == "[":
            return self.mean(token)
        if lower not in FUNCTIONS or name in self.names:
            self.refuse_index(token, name)
        if name in self.names:
            if name in UNMISTAKABLE and following == "(":
                raise self.error(token, f"{name} as a constant and a function", "rename the constant, or write '*'")
            return self.names[name]
        if name in ("T", "R", "V") or (name == "E" and following not in ("^", "**")):
            remedy = f"give it a value if it is a constant, or write {lower}"
            raise self.error(token, f"the ambiguous symbol {name!r}", remedy)
        if variable_of(name) in self.names:
            return self.names[lower]
        if lower in _NUMBERS and (lower not in self.names or "." in name):
            return number(_NUMBERS[lower])
        if following in BRACKETS and (remedy := DOUBTFUL.get(name) or DOUBTFUL.get(name.lower(), "")):
            raise self.error(token, f"the ambiguous function {name!r}", remedy)
        if lower in FUNCTIONS and (lower in UNMISTAKABLE or following in (*BRACKETS, "|", "^") or "." in name):
            return self.settle(self.function(token, ALIASES.get(lower, lower)), token)
        raise self.error(token, *advice.unknown(name, self.names, following == "("))

    def mean(self, token: Token) -> Node:
        """Read E[f], which is one of the `names` wherever it has a meaning."""
        if "E" in self.names:
            raise self.error(token, "E[...], which is ambiguous beside a constant E", "rename that, or write E*(...)")
        if not (means := means_in(self.text[token.start :])):
            raise self.error(token, *advice.unexpected("", "]", []))
        if means[0] not in self.names:
            remedy = "it has a place only in a drift and a diffusion; in an energy use Moments"
            raise self.error(token, "a mean E[...]", remedy)
        end = self.ahead[-1].start + len(means[0]) - 1
        while self.ahead[-1].start < end:
            self.ahead.pop()
        return self.names[means[0]]

    def function(self, token: Token, name: str) -> Node:
        if self.ahead[-1].text == "|":  # ln|x|
            arguments = [self.atom()]
        elif opening := self.take(*BRACKETS):
            arguments = self.enclosed(BRACKETS[opening.text], several=True)
        else:
            raise self.error(token, f"{token.text} without brackets", f"write {name}(...), and any power after it")
        if name in ("min", "max"):
            if not 2 <= len(arguments) <= MAX_DEPTH:
                raise self.error(token, f"{name} of {len(arguments)}", f"give it 2 to {MAX_DEPTH} arguments")
            while len(arguments) > 1:  # in pairs, which keeps the tree shallow
                pairs = [arguments[i : i + 2] for i in range(0, len(arguments), 2)]
                arguments = [reduce(lambda u, w: call(name, u, w), pair) for pair in pairs]
            return arguments[0]
        decimal_comma = re.search(r"\d,\d", self.text[token.start : self.ahead[-1].start])
        if name == "heaviside" and len(arguments) == 2 and ("." in token.text or not decimal_comma):
            u, at_zero = arguments
            if at_zero in (ZERO, HALF, ONE):
                return call("step", u, at_zero)
            return compared(u, ">", ZERO) + at_zero * compared(u, "==", ZERO)
        count = len(parameters_of(name)) if name in DEFINITIONS else 1
        if len(arguments) != count:
            remedy = f"give it {count}" if count > 1 else "give it one, with a decimal point as in 1.5"
            remedy += ", or write log(u)/log(base)" * (name == "log")
            raise self.error(token, f"{token.text} of {len(arguments)} argument(s)", remedy)
        if name in DEFINITIONS:
            return self.defined(token, name, *arguments)
        return call("step", arguments[0], HALF) if name == "heaviside" else call(name, arguments[0])

    def defined(self, token: Token, name: str, *arguments: Node) -> Node:
        """Return one of the `DEFINITIONS`, written out. Its faults are reported at the `token`."""
        inner = _Parser(DEFINITIONS[name], dict(zip(parameters_of(name), arguments, strict=True)), self.role)
        inner.origin = self, token
        return inner.enclosed("")[0]

    def settle(self, node: Node, token: Token) -> Node:
        if node.size > MAX_SIZE:
            raise self.error(token, f"more than {MAX_SIZE:,} operations when it is written out", "flatten it")
        try:
            return settled(node)
        except ArithmeticError:
            return self.finite(math.nan, token)

    def finite(self, value: float, token: Token) -> Node:
        if not math.isfinite(value):
            raise self.error(token, "a value that is not a finite real number", "change or rescale it")
        return number(value)
