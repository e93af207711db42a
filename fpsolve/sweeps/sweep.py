"""Solving at every combination of the values of some named constants."""

import inspect
import itertools
import math
import os
import re
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, finite_array, whole_number
from fpsolve.errors import InputError, warn_of_accuracy
from fpsolve.inputs.description import describe
from fpsolve.inputs.job import Sheets, parse_job, read_job
from fpsolve.output.folder import Folder
from fpsolve.output.progress import progress
from fpsolve.output.result import Origin, with_origin
from fpsolve.pde.solve import solve
from fpsolve.runtime.atomic import as_path
from fpsolve.runtime.executors import as_executor, sendable
from fpsolve.runtime.version import version
from fpsolve.sweeps.fingerprint import fingerprint
from fpsolve.sweeps.points import Point, delivered, evaluate, summary
from fpsolve.sweeps.result import Sweep, assembled, csv_of
from fpsolve.sweeps.resuming import confirm
from fpsolve.sweeps.store import OUTPUTS, Store
from fpsolve.sweeps.workers import on_cores, on_executor

MAX_POINTS = 100_000


class UnwrittenSweepError(InputError):
    """The outputs of a finished sweep could not be written. `result` is the sweep."""

    result: Sweep


def sweep(
    source: str | os.PathLike[str] | Callable[..., Any],
    values: Mapping[str, ArrayLike],
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Any = None,
) -> Sweep:
    """Solve a problem file or example, or call a function, at every combination of the `values` of its constants.

    The function takes the constants as keywords, and returns a Flow, an Estimate, numbers, or a dict of these.
    The folder `out` keeps each finished point, so that the same call resumes, and gets the dataset, table and figure.
    Points run in `workers` processes, one per core by default, or on an `executor` or a Dask client.
    """
    axes = _axes(values)
    run = _runner(workers, executor)
    function, identity, attributes = _function(source, axes) if callable(source) else _file(source, axes)
    task = sendable(partial(evaluate, function), executor)
    settings = [dict(zip(axes, row, strict=True)) for row in itertools.product(*(a.tolist() for a in axes.values()))]
    store = None if out is None else Store(as_path(out), fingerprint([identity, axes, version()]))
    points = store.read(len(settings)) if store else {}
    remaining = {index: setting for index, setting in enumerate(settings) if index not in points}
    digests: dict[str, str] = {}
    with progress("sweep", len(settings), len(points)) as advance:

        def receive(index: int, future: Future[Point]) -> None:
            points[index] = point = delivered(future)
            for path, digest in point.files:
                if digests.setdefault(path, digest) != digest:
                    raise InputError(f"'{path}' changed during the sweep; read it once, outside the function")
            if store and point.final:
                store.keep(index, point._replace(files=()))  # a folder that is shared names no private path
            advance()

        if points:
            confirm(points, settings, function, run, executor, f"'{out}'")
        run(task, remaining, receive)
    ordered = [points[index] for index in range(len(settings))]
    result = with_origin(Sweep(assembled(axes, ordered, attributes)), Origin("sweep", {}))
    if store:
        _write(result, store)
    if short := [(setting, point.warning) for setting, point in zip(settings, ordered, strict=True) if point.warning]:
        message = f"{len(short)} of {len(settings)} points missed the tolerance; at {short[0][0]}: {short[0][1]}"
        warn_of_accuracy(message, stacklevel=2)
    return result


def _write(result: Sweep, store: Store) -> None:
    """Write the outputs beside the points, and replace none that the user has edited."""
    try:
        folder = Folder(store.folder.parent, store.folder.name, kind="sweep")
        dataset, table, picture = (folder.path / name for name in OUTPUTS)
        # Without a manifest, only the table can show that the outputs are those of this result.
        unlisted = not folder.manifest.exists() and all(file.is_file() for file in (dataset, table, picture))
        if not (unlisted and table.read_bytes() == csv_of(result)):
            folder.fill(result.write)
    except InputError as cause:
        error = UnwrittenSweepError(f"{cause}. Every finished point is kept")
        error.result = result
        raise error from None


def _axes(values: Mapping[str, ArrayLike]) -> dict[str, Array]:
    if not isinstance(values, Mapping) or not values:
        raise InputError(f"give the values of each constant by name, such as {{'a': [1, 2, 3]}}, not {values!r:.60}")
    axes: dict[str, Any] = {}
    for name, given in values.items():
        if not isinstance(name, str):
            raise InputError(f"{name!r:.60} is not the name of a constant; give it as text")
        if isinstance(given, range) and given[MAX_POINTS:]:
            given = given[: MAX_POINTS + 1]  # enough to be refused below
        axis = np.atleast_1d(finite_array(given, f"the values of {name}"))
        if axis.ndim != 1 or not 0 < len(np.unique(axis)) == len(axis):
            raise InputError(f"the values of {name} must be a list of one or more different numbers")
        whole = np.asarray(given).dtype.kind in "iu"  # counts and seeds stay integers
        axes[name] = np.atleast_1d(given).astype(np.int64) if whole else axis
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        raise InputError(f"a sweep has at most {MAX_POINTS:,} points; give fewer values")
    return axes


def _runner(workers: int | None, executor: Any) -> Callable[..., Any]:
    if executor is None:
        return partial(on_cores, count=None if workers is None else whole_number(workers, "workers", 1))
    if workers is not None:
        raise InputError("an executor has its own workers; give one of the two")
    return partial(on_executor, executor=as_executor(executor, "submit"))


def _function(function: Callable[..., Any], axes: Mapping[str, Array]) -> tuple[Any, Any, dict[str, str]]:
    """Return the function, what tells it from others, and the attributes of its dataset."""
    try:
        inspect.signature(function).bind(**axes)
    except TypeError as error:
        raise InputError(f"the function must take the constants {', '.join(axes)} by name: {error}") from None
    return function, function, {}


def _file(source: Any, axes: Mapping[str, Array]) -> tuple[Any, Any, dict[str, str]]:
    sheets: Sheets = {}
    job = read_job(source, sheets=sheets)
    if unknown := [name for name in axes if name not in job.constants]:
        known = f"its constants are {', '.join(job.constants)}" if job.constants else "name one under [constants]"
        raise InputError(f"the problem has no constant {unknown[0]}; {known}")
    read_job(source, {name: job.constants[name] for name in axes}, sheets)  # each must count when all are set
    # The descriptions hold the data of any CSV files, which the text only names.
    # A larger time limit only finishes more of the same points.
    identity = [re.sub(r"(?m)^[ \t]*max_seconds\s*=.*\n", "", job.text), describe(job.problem), describe(job.initial)]
    solved = partial(_solved, job.text, Path(source).absolute(), sheets)
    return solved, identity, {"title": job.title, "problem_file": job.text}


def _solved(text: str, path: Path, sheets: Sheets, /, **constants: float) -> Any:
    job = parse_job(text, path, constants, sheets)
    flows: Any = solve(job.problem, job.initial, job.times, rtol=job.rtol, p=job.p, max_seconds=job.max_seconds)
    if isinstance(flows, tuple):
        return {f"population{k}": summary(flow, job.q0) for k, flow in enumerate(flows)}
    return summary(flows, job.q0)
