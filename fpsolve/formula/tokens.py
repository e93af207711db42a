"""The words of a formula, with typeset characters read as their plain forms."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
NAME = re.compile(rf"[^\W\d{_RAISED}¼-¾⅐-⅞][^\W{_RAISED}¼-¾⅐-⅞]*")
_MODULE = r"(np|numpy|jnp|math|sympy|((scipy|sp)\.)?special|sp)\."
_TOKEN = re.compile(
    r"(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?)"
    rf"|(?P<raised>[⁺⁻]?[{_RAISED}]+)|(?P<fraction>[¼-¾⅐-⅞])|(?P<name>({_MODULE})?{NAME.pattern})"
    r"|\*\*|//|&&|\.[*/^]|[<>=!~]=|\S"
)
# The arguments of an anonymous function, in Python or in MATLAB.
_HEAD = re.compile(r"\s*(?:lambda\s([\w\s,]*):|@\s*\(([\w\s,]*)\))")
# One character for one, so that messages point at the right place.
_PLAIN = str.maketrans("−–‐‑×·⋅∗÷∕⁄∣ˆ\u200b\u2060\ufeff", "----****///|^   ")
_OPERATORS = {"≤": "<=", "≥": ">=", "⩽": "<=", "⩾": ">=", "≠": "!="}
_OPERATORS |= {".*": "*", "./": "/", ".^": "^", "~=": "!=", "&&": "&"}  # MATLAB's


class Token(NamedTuple):
    kind: str | None  # "number", "raised", "fraction", "name", or None for an operator and for the end
    text: str
    start: int


def head(text: str) -> tuple[list[str], int]:
    """Return the arguments of a leading `lambda x, t:` or `@(x, t)`, if any, and the place where the formula starts."""
    match = _HEAD.match(text)
    return (NAME.findall(match[1] or match[2] or ""), match.end()) if match else ([], 0)


def tokens(text: str) -> list[Token]:
    """Split a formula into its words. A name keeps its module, so that np.e is never taken for a constant e."""
    found = _TOKEN.finditer(text.translate(_PLAIN), head(text)[1])
    return [Token(match.lastgroup, _OPERATORS.get(match[0], match[0]), match.start()) for match in found]


def plain(text: str) -> str:
    """Return a word in upright letters and ordinary digits: 𝑥 is x, and ⁻² is -2."""
    return unicodedata.normalize("NFKC", text).translate(_PLAIN)


def names_in(text: str) -> set[str]:
    """Return the names that a formula uses, as written and in their plain forms."""
    return {form for token in tokens(text) if token.kind == "name" for form in (token.text, plain(token.text))}


def means_in(text: str) -> list[str]:
    """Return the distinct means "E[f]" of a formula, as they are written, without those inside others."""
    found, depth, start = [], 0, 0
    for before, token in pairwise(tokens(text)):
        if depth:
            depth += (token.text == "[") - (token.text == "]")
            found += [] if depth else [f"E{text[start : token.start + 1]}"]
        elif token.text == "[" and plain(before.text) == "E":
            depth, start = 1, token.start
    return list(dict.fromkeys(found))


def variable_of(name: str) -> str:
    """Return x for X, and likewise for y, z and u1, u2, .... The capitals of r, v and t often name constants."""
    return name.lower() if re.fullmatch(r"[XYZ]|U[0-9]+", name) else name


def substituted(text: str, words: Mapping[str, str]) -> str:
    """Return a formula with other formulas, in brackets, in place of the names in `words`."""
    text = text[head(text)[1] :]
    for kind, name, start in reversed(tokens(text)):
        readings = [form for form in (name, plain(name), variable_of(plain(name))) if form in words]
        if kind == "name" and readings:
            text = f"{text[:start]}({words[readings[0]]}){text[start + len(name) :]}"
    return text
