"""New formulas from the text of a function of one coordinate: on phase space, or summed over particles."""

from collections.abc import Sequence

from fpsolve.formula.functions import Function
from fpsolve.formula.tokens import substituted


class NoFormulaError(Exception):
    """Some part is known only as a callable."""


def of_position(f: Function) -> Function:
    """Return f(x) as a function of (x, v), where r would otherwise take in v."""
    if callable(f.source):
        return Function(lambda x, _: f(x), role=f.role)
    if not f.radial:
        return f
    text = substituted(str(f.source), {"r": "abs(x)"})
    return Function(text, f.constants, role=f.role)


def summed_text(f: Function, points: Sequence[str]) -> str:
    """Return the text of the sum of f over the points."""
    return " + ".join(filled_text(f, {"x": x, "r": f"abs({x})"}) for x in points)


def filled_text(f: Function, variables: dict[str, str]) -> str:
    """Return the text of f, with texts in place of its variables and numbers in place of its constants."""
    if callable(f.source):
        raise NoFormulaError
    words = variables | {name: repr(value) for name, value in f.declared.items()}
    return f"({substituted(str(f.source), words)})"
