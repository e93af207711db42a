"""One point of a sweep, with its results as plain data."""

import re
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Future
from typing import Any, NamedTuple

import numpy as np

from fpsolve.arrays import any_masked
from fpsolve.errors import FpsolveError, InputError, collected_warnings
from fpsolve.inputs.tables import files_read
from fpsolve.measures.estimate import Estimate
from fpsolve.model.problem import Problem
from fpsolve.output.progress import progress
from fpsolve.pde.flow import Flow
from fpsolve.pde.result import kind_of
from fpsolve.runtime.deadline import watched
from fpsolve.space.grid import axis_names
from fpsolve.sweeps.names import unused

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
    files: tuple[tuple[str, str], ...] = ()  # the path and the digest of each that `read_csv` read


def evaluate(function: Callable[..., Any], constants: dict[str, float]) -> Point:
    """Return the point for some constants, whatever goes wrong."""
    with progress(None), collected_warnings() as warnings, files_read() as digests, watched() as cut_short:
        try:
            point = Point({name: _plain(item) for name, item in named(function(**constants)).items()})
        except (Exception, SystemExit) as error:
            point = Point({}, explained(error), final=not isinstance(error, PASSING))
    point = point._replace(final=point.final and not cut_short)
    return point._replace(warning="; ".join(warnings), files=tuple(digests.items()))


def delivered(future: Future[Point]) -> Point:
    """Return the point, or why its worker did not deliver it."""
    try:
        return future.result()
    except BrokenExecutor as error:
        how = re.search(r"exit codes of the workers are \{(.+?)\}", str(error))
        return Point(
            {}, f"a worker died{f' with {how[1]}' if how else ''}; it crashed or ran out of memory", final=False
        )
    except Exception as error:
        return Point({}, f"the worker did not finish: {explained(error)}", final=False)


def explained(error: BaseException) -> str:
    """Return an error as one line, which a netCDF file can hold."""
    text = str(error) if isinstance(error, FpsolveError) else f"{type(error).__name__}: {error}"
    return " ".join(text.replace("\0", " ").split())[:500].encode(errors="backslashreplace").decode()


def named(result: Any, name: str | None = None) -> dict[str, Labelled]:
    """Return the real quantities in what a function returned. Nested names are joined by underscores."""
    if isinstance(result, Labelled):
        return {str(name): result}
    if isinstance(result, Flow):
        result = summary(result)
    if isinstance(result, list | tuple) and result and all(isinstance(item, Estimate) for item in result):
        parts = (np.array([getattr(item, part) for item in result]) for part in ("value", "error", "reasons"))
        result = Estimate(next(parts), next(parts), next(parts), result[0].statistical)
    if isinstance(result, list | tuple) and any(isinstance(item, Estimate | Flow | Mapping) for item in result):
        result = dict(enumerate(result))
    labels = _labels(result)
    if any(index.dtype.kind not in "iuf" for index in labels):  # only numbers can be coordinates
        result = dict(result.items())
    if isinstance(result, Mapping) and result:
        found: dict[str, Labelled] = {}
        for key, part in result.items():
            for inner, item in named(part, str(key) if name is None else f"{name}_{key}").items():
                found[unused(inner, found)] = item
        return found
    name = "value" if name is None else name
    if not isinstance(result, Estimate):
        result = _filled(result)
        if np.asarray(result).dtype.kind not in "biufc":
            raise InputError(
                f"the function must return a Flow, an Estimate, numbers or a dict of these: {result!r:.60}"
            )
        result = Estimate(result, np.nan)
    axes = {f"{name}_index{k or ''}": index for k, index in enumerate(labels or map(range, result.shape))}
    sides = {name: np.real, f"{name}_imag": np.imag} if np.iscomplexobj(result.value) else {name: np.real}
    return {
        key: Labelled(Estimate(side(result.value), result.error, result.reasons, result.statistical), axes)
        for key, side in sides.items()
    }


def _labels(result: Any) -> list[Any]:
    """Return the index of each axis of a pandas Series or DataFrame, by which points are matched."""
    labels = list(result.axes) if hasattr(result, "iloc") else []
    if any(index.has_duplicates or index.to_flat_index().hasnans for index in labels):
        raise InputError("the function returned repeated or missing labels; return .to_numpy() to match by position")
    return labels


def _filled(result: Any) -> Any:
    """Return the result with NaN for its masked entries."""
    if not any_masked(result):
        return result
    if isinstance(result, list | tuple):
        return [_filled(item) for item in result]
    return np.where(result.mask, np.nan, result.data)


def summary(flow: Flow, q0: float | None = None) -> dict[str, Labelled]:
    """Return the norms and first moments of a flow, and q*(t) from `q0`. What does not exist is NaN with a reason."""

    def tried(axes: dict[str, Any], measure: Callable[[Any], Estimate], argument: Any) -> Labelled:
        try:
            return Labelled(measure(argument), axes)
        except FpsolveError as error:
            return Labelled(Estimate(np.full([*map(len, axes.values())], np.nan), np.nan, explained(error)), axes)

    times = {"time": flow.times}
    found = {"log_norm": tried(times | {"p": flow.p}, flow.log_norm, flow.p)}
    if isinstance(flow.problem, Problem) and not flow.problem.conserves_mass:
        found["survival"] = tried(times, Flow.survival, flow)
    if q0 is not None:
        found["hypercontractivity"] = tried(times, flow.hypercontractivity, q0)
    for axis in axis_names(flow.grid.dimension, kind_of(flow) == "kinetic"):
        found[f"mean_{axis}"] = tried(times, flow.expect, axis)
        found[f"mean_{axis}2"] = tried(times, flow.expect, f"{axis}^2")
    return found


def _plain(item: Labelled) -> dict[str, Any]:
    parts = {part: np.ravel(getattr(item.estimate, part)).tolist() for part in ("value", "error", "reasons")}
    axes = {name: np.asarray(values).tolist() for name, values in item.axes.items()}
    return parts | {"axes": axes, "statistical": item.estimate.statistical}
