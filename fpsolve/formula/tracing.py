"""Writing a NumPy callable as a formula, by calling it with arguments that record what is done to them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from copy import copy
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fpsolve.formula.parser import MAX_LENGTH
from fpsolve.formula.spellings import DOUBTFUL, FUNCTIONS

MOST_PATHS = 64  # through the `if` statements of a callable; longer formulas would pass the limit on their length
SUM, PRODUCT, POWER, ATOM = range(4)  # how tightly a text binds


class Traced(NDArrayOperatorsMixin):
    """The text of a value that depends on the arguments. A `logical` one is 0 or 1.

    Python's `if` needs an answer, which `choices` gives: it maps the text of each condition to the branch taken.
    """

    ndim, shape, size, dtype = 0, (), 1, np.dtype(float)

    def __init__(self, text: str, choices: dict[str, bool], binding: int = ATOM, logical: bool = False) -> None:
        if len(text) > MAX_LENGTH:
            raise NotImplementedError
        self.text, self.choices, self.binding, self.logical = text, choices, binding, logical

    @property
    def spatial(self) -> bool:
        """Whether it stands for an array. What depends on the time alone is a plain number."""
        return bool(re.search(r"\b([xyz]|u\d+)\b", self.text))

    @property
    def real(self) -> Traced:
        return self

    def __bool__(self) -> bool:
        return self.choices.setdefault(_truth(self).text, True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        if method != "__call__" or options:
            return NotImplemented
        result = self._apply(ufunc.__name__, *inputs)
        if out is None or (isinstance(out, Traced) and not out.spatial):  # `t += 1` only binds t anew
            return result
        if isinstance(out, Traced):  # an array changes under all its names
            vars(out).update(vars(result))
        else:
            out[...] = result
        return out

    def __array_function__(self, function: Callable[..., Any], types: Any, arguments: Any, options: Any) -> Any:
        if function.__name__ in ("where", "clip", "sinc", "real") and not options:
            return self._apply(function.__name__, *arguments)
        return function(*map(_as_objects, arguments), **options)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """NumPy's loops over objects call a method with the name of the ufunc."""
        if name not in _RULES and name not in FUNCTIONS:
            raise AttributeError(name)
        return lambda *others: self._apply(name, self, *others)

    def __getitem__(self, index: Any) -> Any:
        """Let x[..., None] or x[:, None] broadcast against an array of parameters."""
        if not (isinstance(index, tuple) and index[-1] is None and index[:-1] in ((...,), (slice(None),))):
            raise NotImplementedError
        return _as_objects(self)[index] if index[0] is ... else _as_objects(self)[None, None]

    __iter__ = None

    def astype(self, dtype: Any) -> Traced:
        if np.dtype(dtype).kind != "f" and not self.logical:
            raise NotImplementedError
        return Traced(self.text, self.choices, self.binding)

    def _apply(self, name: str, *inputs: Any) -> Any:
        def one(*operands: Any) -> Traced:
            parts = [_as_traced(operand, self.choices) for operand in operands]
            return _RULES[name](*parts) if name in _RULES else _call(name, *parts)

        return np.frompyfunc(one, len(inputs), 1)(*map(_as_objects, inputs))


def formula_of(function: Callable[..., Any], names: Sequence[str]) -> str | None:
    """Return the text of a function of the variables `names`, or None if it does what no formula can.

    It is called once for each path through its conditions. The text is their sum, each switched on by its conditions.
    """
    paths: list[tuple[dict[str, bool], Traced]] = []
    pending: list[dict[str, bool]] = [{}]
    try:
        while pending and len(paths) < MOST_PATHS:
            choices = pending.pop()
            known = len(choices)
            result = function(*(Traced(name, choices) for name in names))
            paths.append((choices, _as_traced(_as_objects(result).item(), choices)))
            made = list(choices.items())
            pending += [dict([*made[:k], (made[k][0], False)]) for k in range(known, len(made))]
        return None if pending else reduce(_plus, (_on_its_path(*path) for path in paths)).text
    except Exception:  # whatever it is, the callable will meet it again on arrays, or not at all
        return None


def _on_its_path(choices: dict[str, bool], value: Traced) -> Traced:
    conditions = [Traced(text, choices, logical=True) for text in choices]
    taken = [condition if choices[condition.text] else _not(condition) for condition in conditions]
    return _switched(reduce(_and, taken), value) if taken else value


def _as_objects(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(part, Traced) for part in value):
        return np.array(value, dtype=object)
    return np.array(value, dtype=object) if isinstance(value, Traced | float | bool | np.generic) else np.asarray(value)


def _as_traced(value: Any, choices: dict[str, bool]) -> Traced:
    if isinstance(value, Traced):
        return value
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        raise NotImplementedError
    text = repr(float(value)).removesuffix(".0")
    return Traced(text, choices, SUM if text[0] == "-" else ATOM, isinstance(value, bool | np.bool_))


def _bound(u: Traced, binding: int) -> str:
    return u.text if u.binding >= binding else f"({u.text})"


def _infix(sign: str, binding: int) -> Callable[[Traced, Traced], Traced]:
    left, right = (ATOM, ATOM) if binding == POWER else (binding, binding + 1)
    return lambda u, w: Traced(f"{_bound(u, left)}{sign}{_bound(w, right)}", u.choices, binding)


_plus, _minus, _times = _infix(" + ", SUM), _infix(" - ", SUM), _infix("*", PRODUCT)
_over, _power = _infix("/", PRODUCT), _infix("^", POWER)


def _written(template: str, logical: bool = False) -> Callable[..., Traced]:
    """Return the rule that puts its operands into a text, which must stand as one factor."""
    return lambda *parts: Traced(template.format(*(_bound(u, POWER) for u in parts)), parts[0].choices, ATOM, logical)


def _call(name: str, *parts: Traced) -> Traced:
    if name not in FUNCTIONS:
        raise NotImplementedError
    name = f"np.{name}" if name in DOUBTFUL else name
    return Traced(f"{name}({', '.join(u.text for u in parts)})", parts[0].choices)


def _truth(u: Traced) -> Traced:
    return u if u.logical else _written("(abs({}) > 0)", True)(u)


def _not(u: Traced) -> Traced:
    return _written("({} < 0.5)", True)(_truth(u))


def _and(u: Traced, w: Traced) -> Traced:
    return _written("({}*{})", True)(_truth(u), _truth(w))


def _or(u: Traced, w: Traced) -> Traced:
    return _written("({} + {} > 0.5)", True)(_truth(u), _truth(w))


def _switched(condition: Traced, value: Traced) -> Traced:
    """Return a value where a condition holds, and zero elsewhere. No formula names ∞, but log 0 is −∞."""
    if value.text in ("inf", "-inf"):
        return _written("log({})" if value.text == "-inf" else "(-log({}))")(_not(condition))
    return _times(condition, value)


def _sum(u: Traced, w: Traced) -> Traced:
    if u.logical and w.logical and (u.spatial or w.spatial):
        return _or(u, w)  # as NumPy adds arrays of booleans
    return _plus(u, w)


def _bitwise(rule: Callable[..., Traced]) -> Callable[..., Traced]:
    """Return a rule for truth values alone, since no formula has the bits of a whole number."""

    def checked(*parts: Traced) -> Traced:
        if not all(u.logical for u in parts):
            raise NotImplementedError
        return rule(*parts)

    return checked


_RULES: dict[str, Callable[..., Traced]] = {
    "add": _sum,
    "subtract": _minus,
    "multiply": lambda u, w: _and(u, w) if u.logical and w.logical else _times(u, w),
    "divide": _over,
    **dict.fromkeys(("power", "float_power"), _power),
    **dict.fromkeys(("positive", "conjugate", "real"), copy),
    "logical_and": _and,
    "logical_or": _or,
    "logical_not": _not,
    "bitwise_and": _bitwise(_and),
    "bitwise_or": _bitwise(_or),
    "invert": _bitwise(_not),
    "where": lambda c, u, w: _plus(_switched(_truth(c), u), _switched(_not(c), w)),
    "less": _written("({} < {})", True),
    "less_equal": _written("({} <= {})", True),
    "greater": _written("({} > {})", True),
    "greater_equal": _written("({} >= {})", True),
    "equal": _written("(abs({} - {}) <= 0)", True),
    "not_equal": _written("(abs({} - {}) > 0)", True),
    "negative": _written("(-{})"),
}
