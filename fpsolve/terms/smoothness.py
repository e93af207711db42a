"""Whether a user's own potential is smooth in the law, from what it does with the masses.

It is called once with masses that are watched, as is all that it makes of them. If they pass only through smooth
functions, and never decide a branch or become plain numbers, then it takes the same smooth path for every law.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.space.grid import Measure

SMOOTH = {
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.square, np.reciprocal, np.matmul),
    *(np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.sinh, np.cosh, np.tanh, np.arctan, np.logaddexp),
    *(np.sum, np.mean, np.cumsum, np.dot, np.vdot, np.inner, np.outer, np.tensordot, np.einsum, np.convolve),
    *(np.ravel, np.reshape, np.transpose, np.roll, np.stack, np.concatenate, np.broadcast_to),
}
METHODS = ("sum", "mean", "cumsum", "dot", "ravel", "flatten", "reshape", "copy")


class _Unsure(BaseException):
    """The masses went where they cannot be followed. It passes the `except Exception` of a user."""


class _Watched(NDArrayOperatorsMixin):
    """Values that depend on the law."""

    def __init__(self, values: Any) -> None:
        self._values = values
        self.shape, self.ndim, self.size = np.shape(values), np.ndim(values), np.size(values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        is_whole_power = ufunc is np.power and isinstance(inputs[1], int | float) and not inputs[1] % 1
        if not (ufunc in SMOOTH or is_whole_power) or method == "at":
            raise _Unsure
        if not all(isinstance(one, _Watched) for one in options.pop("out", ())):
            raise _Unsure
        return _applied(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, kinds: Any, arguments: Any, options: Any) -> Any:
        if function not in SMOOTH or "out" in options:
            raise _Unsure
        return _applied(function, *arguments, **options)

    def __getitem__(self, index: Any) -> Any:
        return _Watched(self._values[index])

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> Any:
        if name not in METHODS:
            raise _Unsure
        return lambda *arguments, **options: _applied(getattr(self._values, name), *arguments, **options)

    def _escape(self, *_: Any, **__: Any) -> Any:
        raise _Unsure

    __array__ = __bool__ = __float__ = __int__ = __complex__ = __index__ = _escape


def _applied(function: Callable[..., Any], *arguments: Any, **options: Any) -> _Watched:
    def bare(one: Any) -> Any:
        if isinstance(one, list | tuple):
            return type(one)(map(bare, one))
        return one._values if isinstance(one, _Watched) else one

    return _Watched(function(*bare(arguments), **options))


@dataclass(frozen=True, eq=False)
class _WatchedMeasure(Measure):
    def expect(self, f: FunctionLike) -> Any:
        source: Any = f.source if isinstance(f, Function) else f
        is_plain = isinstance(f, Function) or not callable(source)
        return np.sum(self.weights * (Function(f)(*self.points) if is_plain else source(*self.points)))


@np.errstate(all="ignore")
def is_smooth(potential: Callable[..., Any], m: Measure) -> bool:
    """Return whether potential(m, *x) is certainly a smooth function of the masses, wherever it is finite."""
    weights: Any = _Watched(m.weights)
    try:
        values = potential(_WatchedMeasure(m.points, weights, m.periods, grid=m.grid), *m.points)
        plain = potential(m, *m.points)
    except (_Unsure, Exception):
        return False
    # A test of the type of a number could have led it another way.
    return isinstance(values, _Watched) and bool(np.allclose(values._values, plain))
