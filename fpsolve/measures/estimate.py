"""A number, or an array of numbers, with its error."""

import math
from collections.abc import Iterator, Sequence
from decimal import ROUND_CEILING, Context, Decimal, localcontext
from html import escape
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fpsolve.errors import InputError
from fpsolve.measures.arithmetic import OPERATIONS, Bar, propagated
from fpsolve.measures.table import Table, typeset

MOST_TABULATED = 2000  # entries in a notebook's table; more are summarised as NumPy does
STANDARD_ERRORS = 5  # that count as a bound: chance exceeds them once in two million times


class Estimate(NDArrayOperatorsMixin):
    """A value with its absolute error: a bound, or one standard error if `statistical`.

    `value` and `error` are floats for a scalar and read-only arrays otherwise. `reasons` says for each
    entry why it is not finite. Arithmetic carries the bar along. `<` and its like compare the values alone.
    """

    __slots__ = ("_reasons", "error", "statistical", "value")
    value: Any
    error: Any
    statistical: bool
    _reasons: Any

    def __init__(self, value: ArrayLike, error: ArrayLike, reasons: ArrayLike = "", statistical: bool = False) -> None:
        values = np.array(value)
        values = values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)
        errors = np.empty(values.shape)
        try:
            errors[...] = error
            if not isinstance(reasons, str):
                reasons = np.broadcast_to(np.array(reasons, dtype=str), values.shape)
        except ValueError:
            raise InputError(f"errors and reasons must fit the shape {values.shape} of the values") from None
        for name, array in (("value", values), ("error", errors)):
            array.setflags(write=False)
            object.__setattr__(self, name, array if array.ndim else array.item())
        object.__setattr__(self, "_reasons", reasons)
        object.__setattr__(self, "statistical", statistical)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `value`."""
        return np.asarray(self.value).shape

    @property
    def reasons(self) -> NDArray[np.str_]:
        """One reason for each entry, empty where there is none."""
        return np.broadcast_to(np.asarray(self._reasons, dtype=str), self.shape)

    @property
    def reason(self) -> str:
        """The distinct reasons in one line, or ""."""
        return "; ".join(dict.fromkeys(filter(None, self.reasons.ravel().tolist())))

    def __setattr__(self, name: str, value: Any = None) -> None:
        raise AttributeError("an Estimate cannot be changed")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimate, (self.value, self.error, self._reasons, self.statistical)

    def __float__(self) -> float:
        if np.size(self.value) != 1:
            raise TypeError(f"an Estimate of shape {self.shape} is not one number; index it first")
        return float(np.asarray(self.value).item())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.value, dtype=dtype, copy=copy if self.shape else True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(target, Estimate) for target in options.get("out", ())):  # as in `a += b`, which rebinds a
            del options["out"]
        if ufunc in OPERATIONS and method == "__call__" and not options:
            return _applied(ufunc, *inputs)
        return getattr(ufunc, method)(*(x.value if isinstance(x, Estimate) else x for x in inputs), **options)

    # Two estimates are equal only if they are one object, so that they can stand in sets and be found in lists.
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def __bool__(self) -> bool:
        return True  # otherwise Python asks for the length, which a scalar lacks

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar Estimate has no length")
        return self.shape[0]

    def __getitem__(self, index: Any) -> "Estimate":
        value, error = np.asarray(self.value)[index], np.asarray(self.error)[index]
        reasons = self._reasons if isinstance(self._reasons, str) else self._reasons[index]
        return Estimate(value, error, reasons, self.statistical)

    def __iter__(self) -> Iterator["Estimate"]:
        return (self[k] for k in range(len(self)))

    def __format__(self, spec: str) -> str:
        """Pad the printed form for a spec such as ">24"; apply a numeric one such as ".3f" to the value."""
        numeric = spec.endswith(tuple("eEfFgG%"))
        return format(self.value if numeric else str(self), spec)

    def to_latex(self, rows: Any = None, columns: Any = None, corner: str = "") -> str:
        """Return the digits that the error supports: a formula for a scalar, and a tabular for one or two axes.

        `rows` and `columns` label the entries, by default with their indices, and `corner` heads the row labels.
        """
        if self.shape:
            return self.tabulated(rows, columns, corner).to_latex()
        return f"${typeset(_entry(self.value, self.error, ''))}$"

    def tabulated(self, rows: Any = None, columns: Any = None, corner: str = "", caption: str = "") -> Table:
        if len(self.shape) > 2:
            raise InputError(f"a table has one or two axes, not the shape {self.shape}; index the Estimate first")
        if len(self.shape) == 1:
            return self[:, None].tabulated(rows, ["value"] if columns is None else columns, corner, caption)
        labels = [_labels(given, count) for given, count in zip((rows, columns), self.shape, strict=True)]
        cells = Estimate(self.value, self.error, self._reasons)  # the caption says "standard error" once for all
        caption = "; ".join(filter(None, [caption, "± one standard error" * self.statistical]))
        return Table([corner, *labels[1]], [[name, *row] for name, row in zip(labels[0], cells, strict=True)], caption)

    def _repr_html_(self) -> str:
        if len(self.shape) in (1, 2) and np.size(self.value) <= MOST_TABULATED:
            return self.tabulated().to_html()
        return f"<pre>{escape(repr(self))}</pre>"

    def __repr__(self) -> str:
        values, errors, reasons = np.ravel(self.value), np.ravel(self.error), self.reasons.ravel()
        text = np.array2string(
            np.arange(values.size).reshape(self.shape),
            separator=", ",
            max_line_width=100,
            formatter={"int": lambda k: _entry(values[k].item(), float(errors[k]), reasons[k])},
        )
        return f"{text} (standard error)" if self.statistical else text


def as_estimate(given: Any) -> Estimate:
    """Return an `Estimate`, exact numbers, or a list of either, as one `Estimate`."""
    if isinstance(given, Estimate):
        return given
    if isinstance(given, list | tuple):
        parts = [as_estimate(one) for one in given]
        if len({one.shape for one in parts}) != 1:
            raise InputError(f"a list must hold some entries, all of one shape, not {given!r:.60}")
        values, errors, reasons = zip(*((one.value, one.error, one.reasons) for one in parts), strict=True)
        return Estimate(values, errors, reasons, any(one.statistical for one in parts))
    if np.asarray(given).dtype.kind not in "biufc":
        raise InputError(f"expected an Estimate, a number or an array of numbers, not {given!r:.60}")
    return Estimate(given, 0.0)


def _applied(f: np.ufunc, *arguments: Any) -> Estimate:
    """Return f of the arguments, with a bar that holds its range over theirs."""
    estimates = [as_estimate(argument) for argument in arguments]
    value, error, reasons = propagated(f, [Bar(np.asarray(one.value), np.asarray(one.error)) for one in estimates])
    for one in reversed(estimates):
        reasons = np.where(~np.isfinite(value) & (one.reasons != ""), one.reasons, reasons)
    return Estimate(value, error, reasons, any(one.statistical for one in estimates))


def _labels(given: Any, count: int) -> Sequence[Any]:
    labels = list(range(count) if given is None else [given] if isinstance(given, str) else given)
    if len(labels) != count:
        raise InputError(f"give one label for each of the {count} rows or columns, not {len(labels)}")
    return labels


def _entry(value: complex, error: float, reason: str) -> str:
    if not np.isfinite(value):
        text = str(value)
    elif error == 0 or not math.isfinite(error):
        text = f"{value} ± 0" if error == 0 else f"{value:.3g} ± {error}"
    else:
        text = _rounded([value.real, value.imag] if isinstance(value, complex) else [value], abs(error))
    return f"{text} ({reason})" if reason else text


def _rounded(parts: list[float], error: float) -> str:
    """Round to the second digit of the error, and widen the error by as much as the value moves."""
    with localcontext(Context(prec=1500)):  # sums of doubles are then exact
        exact, width = [Decimal(part) for part in parts], Decimal(error)
        largest = max(*map(abs, exact), width)
        place = max(width.adjusted() - 1, largest.adjusted() - 16)
        while True:
            unit = Decimal(1).scaleb(place)
            shown = [part.quantize(unit) + 0 for part in exact]  # adding zero clears the sign of -0
            moved = sum(abs(a - b) for a, b in zip(shown, exact, strict=True))
            # Doubles such as 0.1 lie a hair above their decimals, which should not cost a whole digit.
            bound = ((width + moved) * (1 - Decimal("1e-13"))).quantize(unit, ROUND_CEILING)
            if bound < 100 * unit:
                break
            place += 1
        power = 0 if place <= 0 and -4 <= largest.adjusted() < 6 else max(*map(abs, shown), bound).adjusted()
        value = f"{shown[0].quantize(unit).scaleb(-power):f}"
        if len(shown) == 2:
            value += f"{shown[1].quantize(unit).scaleb(-power):+f}j"
        text = f"{value} ± {bound.scaleb(-power):f}"
    return f"({text})e{power:+03d}" if power else text
