"""What every result can do: become a dataset, be saved, and show itself in a notebook.

A result is shown by its `repr`, its `_table()` if it has one, and its `plot`. A notebook must not wait for a solve,
so a result whose `plot` may start one has a `_sketch(ax)` that draws what is at hand, or None for no figure.
Likewise `_table(quick=True)` returns None rather than solve.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial, wraps
from html import escape
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Self, TypeVar

import numpy as np

from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Table
from fpsolve.model.snapshot import traced
from fpsolve.output.display import PRINT_DPI, SCREEN_DPI, Picture, picture_from, picture_of
from fpsolve.runtime import formats
from fpsolve.runtime.portable import Portable

if TYPE_CHECKING:
    from xarray import Dataset

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")
Shown = TypeVar("Shown", bound="Presentable")
PROBLEMS, LAWS = ("problem", "populations"), ("initial", "guess", "law", "around")  # names of arguments

FOR_EACH_POPULATION = ("solve", "equilibrium", "sample", "cross_validate")  # the calls that give one result for each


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
    _caption = ""  # of its figure in a report
    _sketch: Any
    _table: Any

    def to_xarray(self) -> Dataset:
        """Return the labelled dataset that `save` writes."""
        return formats.imported().dataset_of(self)  # type: ignore[no-any-return]

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file that `fpsolve.load` and xarray open. It replaces an earlier file only once whole."""
        formats.imported().save(self, path)

    def _repr_html_(self) -> str:
        return html_of(self)

    def _from(self, origin: Origin) -> Self:
        vars(self)["_origin"] = origin  # most results are frozen
        return self


def origin_of(result: Presentable) -> Origin:
    return result._origin


def with_origin(result: Shown, origin: Origin) -> Shown:
    """Return the result, which from now on remembers the origin."""
    return result._from(origin)


def population_of(result: Presentable) -> str:
    """Return the name of the population that a result shows, or nothing if its problem has only one law."""
    origin = result._origin
    is_one_of_several = origin.call in FOR_EACH_POPULATION and origin.part and isinstance(origin.part[0], int)
    return f"population {origin.part[0]}" if is_one_of_several else ""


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
    if isinstance(argument, list | tuple) and any(isinstance(one, Presentable) for one in argument):
        return list(map(_remembered, argument))
    return copy(argument) if isinstance(argument, list | np.ndarray) else argument


def caption_of(result: Presentable) -> str:
    """Return what the figure of a result shows."""
    name = population_of(result)
    return f"{name.capitalize()}. " * bool(name and result._caption) + result._caption


def html_of(result: Any, quick: bool = True, heading: str = "") -> str:
    """Return HTML for a result, figure, axes, `Estimate` or text, or for a list or dict of them.

    Under a `heading`, each figure gets a caption: its own, or else that heading.
    """
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    if isinstance(result, Axes | Figure):
        figure: Any = result.figure
        result = picture_from(figure, partial(figure.savefig, format="png", dpi=PRINT_DPI))
    if isinstance(result, Picture):
        return result._replace(caption=result.caption or heading)._repr_html_()
    if isinstance(result, Table):
        return result.to_html()
    if not hasattr(result, "plot"):
        return str(result._repr_html_()) if hasattr(result, "_repr_html_") else _plain(result, quick, heading)
    parts = [f"<pre>{escape(str(result))}</pre>"]
    if hasattr(result, "overview"):
        parts = [table.to_html() for table in result.overview()]
    if hasattr(result, "_table") and (table := result._table(quick=quick)):
        parts.append(table.to_html())
    if draw := getattr(result, "_sketch", result.plot) if quick else result.plot:
        picture = picture_of(draw, getattr(result, "panel_count", None), SCREEN_DPI if quick else PRINT_DPI)
        caption = heading and ((isinstance(result, Presentable) and caption_of(result)) or heading)
        parts.append(picture._replace(caption=caption)._repr_html_())
    return "<div>" + "\n".join(parts) + "</div>"


def _plain(item: Any, quick: bool, heading: str) -> str:
    if isinstance(item, Mapping):
        if all(isinstance(value, Estimate | str | int | float) for value in item.values()):
            return Table(["name", "value"], list(item.items())).to_html()
        parts = ((str(name), html_of(value, quick, heading and str(name))) for name, value in item.items())
        return "\n".join(f"<h3>{escape(name)}</h3>{part}" for name, part in parts)
    if isinstance(item, list | tuple) and not hasattr(item, "_fields"):
        return "\n".join(html_of(entry, quick, heading) for entry in item)
    return f"<pre>{escape(str(item))}</pre>"
