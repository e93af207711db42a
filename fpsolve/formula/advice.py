"""What to tell the writer of a formula that cannot be read: each function gives a cause and its remedy."""

import difflib
import re
from collections.abc import Collection, Sequence

from fpsolve.formula.spellings import FUNCTIONS, UNMISTAKABLE
from fpsolve.formula.tokens import Token

Advice = tuple[str, str]

_LATEX = r"formulas are not LaTeX, so write x^2/2 for \frac{x^2}{2}, and tanh(x) for \tanh x"
# The traces of another language. Python turns the backslash of \frac, \beta or \tanh into a control character.
FOREIGN: dict[str, Advice] = {
    r"(\\|\.\.\.)(?=[ \t]*\n)": ("a mark of continuation", "remove it, since a formula may span lines"),
    r"\\|[\a\b\f\v](?=[a-z])|\t(?=anh?\b|au\b|heta|imes)|\n(?=u\b|abla)|\r(?=ho\b|ight)": ("a backslash", _LATEX),
    r"(?<![<>=!~])=(?!=)": ("an '='", "give the right-hand side alone, and a function's arguments by position"),
    r"\bif\b.*\belse\b|\?.*:": ("a conditional expression", "write where(condition, a, b)"),
    r"(?<![\w.])\d+\s*//\s*\d+(?![\d.])": ("a fraction of Julia, or a rounded quotient", "write a/b, or floor(a/b)"),
    r"(?<![\w.])(\d+\.?\d*|\.\d+)[dD][-+]?\d": ("an exponent of Fortran, or a product", "write 1.5e-1, or 1.5*D - 1"),
    r"[×·⋅]\s*10[-−–]\d": ("a power of ten that has lost its height", "write 2.5e-3, or put spaces round a minus"),
}

_MARKS = {
    ",": "write decimals with a point, as in 1.5, and no thousands separator",
    ".": "write plain names, without an object or a module other than np, math or scipy.special",
    "!": "there is no factorial; write ~(...) to negate a condition",
    "%": "write 0.05 for 5%, or mod(a, b)",
    **dict.fromkeys(';#$"“”‘`', "remove it, and give the formula alone"),
    **dict.fromkeys("'’′", "there is no derivative or transpose, so write the function out, without quotes"),
    **dict.fromkeys(")]}", "it matches no opening bracket, so remove it or add one"),
    "{": "write '*' for a product",
}


def unexpected(mark: str, expected: str, following: Sequence[Token]) -> Advice:
    """For a mark that stands where an operator, the closing bracket `expected` or the end ("") should."""
    if not mark:
        return "an unclosed bracket", f"add {expected!r}"
    if expected and mark in ")]}":
        return f"unexpected {mark!r}", f"close the open bracket with {expected!r}"
    if mark == "," and not (following and following[0].kind == "number"):
        return "a comma", "a formula has one value, so give a list of formulas for a vector"
    cause = "a comma" if mark == "," else f"unexpected {mark!r:.40}"
    return cause, _MARKS.get(mark, "the operators are + - * / ^ < <= > >= & | ~")


def is_index(following: Sequence[Token], letters: Collection[str] = ()) -> bool:
    """Return whether tokens start as [0], (1), [[1]], {1} or [:, 0] do. The `letters` count as whole numbers."""
    words = "".join(
        "0" if token.text.isdecimal() or token.text in letters else token.text[:1] + "?" * bool(token.kind)
        for token in following
    )
    return bool(re.match(r"[(\[{][-+]?0[)\]}]|\[\[-?0\]\]|[(\[{](0?:|\.\.\.|0,:)", words))


def index(names: Collection[str]) -> Advice:
    """For x[0] and its like."""
    variables = "the moments as u1, u2, ..." if "u1" in names else "the coordinates as x, y, z"
    return "an index", f"write {variables} and give each constant its own name, or write '*' for a product"


def unknown(name: str, names: Collection[str], called: bool) -> Advice:
    """For a name that is none of `names` and no function. It is `called` if a round bracket follows."""
    symbol, known = f"unknown symbol {name!r:.40}", [*names, "pi", "π"]
    last = name.rpartition(".")[2].lower()
    if last in ("inf", "infinity", "nan"):
        return f"the value {name!r}", "use finite numbers; a wall is given as a box, with boundary = 'reflect'"
    if name == "None":
        return "the word 'None'", "write max(u, lo) or min(u, hi) to clip on one side"
    if name == "not":
        return "the word 'not'", "write ~(...)"
    if name == "t":
        remedy = "only a potential, a drift and the diffusion may depend on time, so remove it or give it a value"
        return "the variable 't'", remedy
    if re.fullmatch(r"[xyzrvXYZ]|u\d+", name):
        variables = ", ".join(k for k in names if re.fullmatch(r"[xyzrv]|u\d+", k))
        return symbol, f"the variables here are {variables:.200}" if variables else "only constants have a place here"
    if re.fullmatch(r"[xyzvuXYZ]_\d*", name):
        return index(names)
    if stem := next((k for k in known if name.startswith(k) and name[len(k) :].isdecimal()), None):
        digits = name[len(stem) :][:20]
        remedy = f"write {stem}^{digits} or {stem}*{digits}" + "; the coordinates are x, y, z" * (stem == "x")
        return f"the ambiguous symbol {name!r:.40}", remedy
    letters = _factors(name, [*known, *UNMISTAKABLE]) if len(name) <= 20 else ""
    if letters and not (called and "(...)*" in letters):  # erfi(x) is a function of its own, and not erf(...)*i
        return symbol, f"give it a value, or write {letters}"
    if called:
        # A name that is close, as erf is to erfi, may be a typing error or quite another function.
        close = difflib.get_close_matches(last[:40], FUNCTIONS, 1, 0.75)
        symbol = f"unknown function {name!r:.40}" + (f" (not the same as {close[0]})" if close else "")
        return symbol, "write it in exp, log, sin and the like, pass a callable, or give it a value if it is a constant"
    if "." in name:
        return symbol, "the numbers of a module are pi and e"
    return symbol, f"use {', '.join([*names, 'pi']):.200}, or give it a value as a constant, {name:.40}=..."


def _factors(name: str, known: list[str]) -> str:
    """Return a name that is known ones run together, such as xy, as one would write it; otherwise ""."""
    words = re.findall("|".join(map(re.escape, sorted(known, key=len, reverse=True))), name)
    return "*".join(f"{w}(...)" if w in UNMISTAKABLE else w for w in words) if "".join(words) == name else ""
