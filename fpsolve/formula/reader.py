"""The parser's place in a formula: what lies ahead of it, and errors that point at the spot."""

from __future__ import annotations

import re
from collections.abc import Mapping

from fpsolve.errors import InputError
from fpsolve.formula import advice
from fpsolve.formula.algebra import Node
from fpsolve.formula.conditions import COMPARISONS
from fpsolve.formula.tokens import Token, head, tokens, variable_of

BRACKETS = {"(": ")", "[": "]", "{": "}"}
_COORDINATES = ("x", "y", "z", "v", "r")


class Reader:
    """The tokens of `text` that are still `ahead`, with the next one last. `role` names the formula in errors."""

    origin: tuple[Reader, Token] | None = None  # the call of the function whose definition the text is

    def __init__(self, text: str, names: Mapping[str, Node], role: str) -> None:
        self.text, self.names, self.role = text, names, role
        self.ahead = [Token(None, "", len(text)), *reversed(tokens(text))]

    def take(self, *operators: str) -> Token | None:
        return self.ahead.pop() if self.ahead[-1].text in operators else None

    def next_few(self) -> list[Token]:
        """Return enough of the next tokens to hold an index such as [[-1]]."""
        return self.ahead[:-7:-1]

    def refuse_other_languages(self) -> None:
        """Refuse LaTeX and statements, and an anonymous function whose arguments are not the variables in order."""
        for pattern, (cause, remedy) in advice.FOREIGN.items():
            if match := re.search(pattern, self.text):
                raise self.error(Token(None, match[0], match.start()), cause, remedy)
        arguments = [variable_of(name) for name in head(self.text)[0] if name != "t"]
        moments = [name for name in self.names if re.fullmatch(r"u\d+", name)]
        while len(arguments) > 1 and arguments[-1] in self.names.keys() - {*_COORDINATES, *moments}:
            arguments.pop()  # a constant
        if not any(arguments == order[: len(arguments)] for order in (["x", "y", "z"], ["x", "v"], moments)):
            remedy = f"call them {'u1, u2, ...' if moments else 'x, y, z'} in this order, and give constants a value"
            raise self.error(Token(None, "", 0), f"the arguments {', '.join(arguments):.60}", remedy)

    def refuse_index(self, token: Token, name: str) -> None:
        """Refuse x[0], x(1), x[k] and x(t), which would otherwise be products."""
        following, letters = self.next_few(), set[str]()
        if variable_of(name) in _COORDINATES:
            letters = {"t"} if following[0].text == "(" else {t.text for t in following if t.kind == "name"}
        called = name not in self.names and len(name) > 1 and following[0].text == "("  # as gamma(2) or pi(2)
        if not called and name != "π" and advice.is_index(following, letters - set(_COORDINATES)):
            raise self.error(token, *advice.index(self.names))

    def bar_means_or(self, after_condition: bool) -> bool:
        """Return whether the next bar joins conditions, as in (x < 0) | (x > 1), rather than opens |...|.

        It does if it is doubled, or if a comparison comes before the bar that would close it.
        """
        if self.ahead[-2].text == "|":
            return any(token.text in COMPARISONS for token in tokens(self.text)) or self.origin is not None
        depth = 0
        for token in self.ahead[-2::-1]:
            depth += (token.text in BRACKETS) - (token.text in BRACKETS.values())
            if depth < 0 or (depth == 0 and token.text in ("|", ",")):
                break
            if token.text in COMPARISONS and (depth == 0 or after_condition):
                return True
        return after_condition and token.text != "|"

    def may_nest(self) -> bool:
        """Return whether the next factor could lie between nested bars, as in |2|x| - 1| or |2|-x|-1|."""
        before = tokens(self.text[: self.ahead[-1].start])
        if self.ahead[-1].text == "|":
            return self.ahead[-2].text in ("+", "-") and any(token.text == "|" for token in before)
        return before[-1].text == "|" and any(token.text == "|" for token in self.ahead)

    def is_matlabs(self, power: Token) -> bool:
        """Return whether the sign of a power is written .^, even if the dot was read as the end of a number."""
        return power.text == "^" and "." in self.text[power.start - 1 : power.start + 1]

    def error(self, token: Token, cause: str, remedy: str) -> InputError:
        if self.origin:
            reader, call = self.origin
            return reader.error(call, cause.replace(repr(token.text), repr(call.text)), remedy)
        spot = token.start
        before = ("..." if spot > 30 else "") + self.text[max(spot - 30, 0) : spot]
        after = self.text[spot : spot + 30] + ("..." if len(self.text) > spot + 30 else "")
        marked = f"{before}>>>{after}"
        return InputError(f"{self.role} has {cause} at character {spot + 1}, {marked!r}; {remedy}")
