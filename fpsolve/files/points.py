"""One point of a sweep, with its results as plain data."""

import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from fpsolve.errors import AccuracyWarning, FpsolveError, InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.grid import axis_names
from fpsolve.output.progress import progress
from fpsolve.pde.flow import Flow
from fpsolve.pde.kinetic_flow import KineticFlow

PASSING = (MemoryError, OSError, ImportError)  # faults of the machine, which another try may not meet


class Labelled(NamedTuple):
    """An estimate, with the name and the coordinates of each axis."""

    estimate: Estimate
    axes: dict[str, Any]


class Point(NamedTuple):
    """Quantities by name, in JSON's types, or why there are none. A point that is not `final` is tried again."""

    quantities: dict[str, dict[str, Any]]
    failure: str = ""
    warning: str = ""
    final: bool = True


def evaluate(function: Callable[..., Any], constants: dict[str, float]) -> Point:
    """Return the point for some constants, whatever goes wrong."""
    alone = threading.current_thread() is threading.main_thread()  # threads cannot catch warnings apart
    with progress(None), warnings.catch_warnings(record=True) if alone else nullcontext() as caught:
        if alone:
            warnings.simplefilter("always", AccuracyWarning)
        try:
            point = Point({name: _plain(item) for name, item in named(function(**constants)).items()})
        except (Exception, SystemExit) as error:
            point = Point({}, explained(error), final=not isinstance(error, PASSING))
    short = [str(warning.message) for warning in caught or () if warning.category is AccuracyWarning]
    return point._replace(warning="; ".join(dict.fromkeys(short)))


def explained(error: BaseException) -> str:
    """Return an error as one line."""
    text = str(error) if isinstance(error, FpsolveError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:500]


def named(result: Any, name: str = "") -> dict[str, Labelled]:
    """Return the real quantities in what a function returned. Nested names are joined by underscores."""
    if isinstance(result, Labelled):
        return {name: result}
    if isinstance(result, Flow):
        result = summary(result)
    if isinstance(result, list | tuple) and result and all(isinstance(item, Estimate) for item in result):
        parts = (np.array([getattr(item, part) for item in result]) for part in ("value", "error", "reasons"))
        result = Estimate(next(parts), next(parts), next(parts), result[0].statistical)
    if isinstance(result, list | tuple) and any(isinstance(item, Estimate | Flow | Mapping) for item in result):
        result = dict(enumerate(result, 1))
    if isinstance(result, Mapping) and result:
        inner = (named(item, f"{name}_{key}" if name else str(key)) for key, item in result.items())
        return {key: item for part in inner for key, item in part.items()}
    name = name or "value"
    if not isinstance(result, Estimate):
        if np.asarray(result).dtype.kind not in "biufc":
            raise InputError(
                f"the function must return a Flow, an Estimate, numbers or a dict of these: {result!r:.60}"
            )
        result = Estimate(result, np.nan)
    axes = {f"{name}_index{k or ''}": range(size) for k, size in enumerate(result.shape)}
    sides = {name: np.real, f"{name}_imag": np.imag} if np.iscomplexobj(result.value) else {name: np.real}
    return {
        key: Labelled(Estimate(side(result.value), result.error, result.reasons, result.statistical), axes)
        for key, side in sides.items()
    }


def summary(flow: Flow, q0: float | None = None) -> dict[str, Labelled]:
    """Return the norms and first moments of a flow, and q*(t) from `q0`. What does not exist is NaN with a reason."""

    def tried(axes: dict[str, Any], measure: Callable[[Any], Estimate], argument: Any) -> Labelled:
        try:
            return Labelled(measure(argument), axes)
        except FpsolveError as error:
            return Labelled(Estimate(np.full([*map(len, axes.values())], np.nan), np.nan, explained(error)), axes)

    times = {"time": flow.times}
    found = {"log_norm": tried(times | {"p": flow.p}, flow.log_norm, flow.p)}
    if q0 is not None:
        found["hypercontractivity"] = tried(times, flow.hypercontractivity, q0)
    for axis in axis_names(flow.grid.dimension, isinstance(flow, KineticFlow)):
        found[f"mean_{axis}"] = tried(times, flow.expect, axis)
        found[f"mean_{axis}2"] = tried(times, flow.expect, f"{axis}^2")
    return found


def _plain(item: Labelled) -> dict[str, Any]:
    parts = {part: np.ravel(getattr(item.estimate, part)).tolist() for part in ("value", "error", "reasons")}
    axes = {name: np.asarray(values).tolist() for name, values in item.axes.items()}
    return parts | {"axes": axes, "statistical": item.estimate.statistical}
