"""What every result can do: become a dataset, be saved, and show itself in a notebook."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from copy import copy
from functools import singledispatch, wraps
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from fpsolve.model.snapshot import traced
from fpsolve.runtime.portable import Portable

if TYPE_CHECKING:
    from xarray import Dataset

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")
# The file formats know every solver, so they lie in a higher layer. They register themselves here when imported.
FORMATS = ("fpsolve.files.saving", "fpsolve.files.report")
PROBLEMS, LAWS = ("problem", "populations"), ("initial", "guess", "law", "around")  # names of arguments


class Origin(NamedTuple):
    """The call that made a result, and the indices and attributes that lead to it from what the call returned."""

    call: str
    arguments: dict[str, Any]
    part: tuple[int | str, ...] = ()

    def then(self, step: int | str) -> Origin:
        return self._replace(part=(*self.part, step))


class Presentable(Portable):
    """The base of every result."""

    _origin = Origin("", {})

    def to_xarray(self) -> Dataset:
        """Return the labelled dataset that `save` writes."""
        return dataset_of(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file that `fpsolve.load` and xarray open. It replaces an earlier file only once whole."""
        save(self, path)

    def _repr_html_(self) -> str:
        from fpsolve.output.display import html_of

        return html_of(self)

    def _from(self, origin: Origin) -> Self:
        vars(self)["_origin"] = origin  # most results are frozen
        return self


def recorded(function: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """Make the results of a function remember the call, so that their files can state it.

    The callables of its problem and its law are traced first. So the result, which solves more when it is asked,
    keeps to the problem as it was.
    """
    signature = inspect.signature(function)
    defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    problem = next((name for name in defaults if name in PROBLEMS), None)
    law = next((name for name in defaults if name in LAWS), "")

    @wraps(function)
    def call(*arguments: Arguments.args, **options: Arguments.kwargs) -> Made:
        bound = signature.bind(*arguments, **options)
        if problem:
            bound.arguments[problem], start = traced(bound.arguments[problem], bound.arguments.get(law))
            if start is not None:
                bound.arguments[law] = start
        made = function(*bound.args, **bound.kwargs)
        given = defaults | bound.arguments
        kept = {name: _remembered(argument) for name, argument in given.items()}
        kept.pop("executor", None)  # no result depends on it
        origin = Origin(function.__name__, kept)
        if isinstance(made, Presentable):
            made._from(origin)
        for k, one in enumerate(made if isinstance(made, tuple | list) else ()):
            one._from(origin.then(k))
        return made

    return call


def _remembered(argument: Any) -> Any:
    """Return an argument as an origin keeps it. Of a result, which may be large, that is only its own origin."""
    if isinstance(argument, Presentable):
        return Presentable()._from(argument._origin)
    return copy(argument) if isinstance(argument, list | np.ndarray) else argument


@singledispatch
def dataset_of(result: object) -> Dataset:
    return _late_registered(dataset_of, result)(result)  # type: ignore[no-any-return]


@singledispatch
def save(result: object, path: str | PathLike[str]) -> None:
    _late_registered(save, result)(result, path)


def _late_registered(hook: Any, result: object) -> Any:
    """Import the formats, and return what they register with the hook for this kind of result."""
    for module in FORMATS:
        import_module(module)
    if (found := hook.dispatch(type(result))) is hook.dispatch(object):
        raise TypeError(f"a {type(result).__name__} is not a result")
    return found
