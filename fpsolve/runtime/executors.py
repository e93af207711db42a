"""A user's executor, and tasks in a form that its workers can receive."""

import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from fpsolve.errors import InputError
from fpsolve.runtime.portable import pickled


def as_executor(executor: Any, method: str) -> Any:
    """Return an executor that has the method, "submit" or "map". A Dask client gives its own."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if isinstance(executor, type) or not hasattr(executor, method):
        raise InputError(f"the executor must be a concurrent.futures.Executor or a Dask client, not {executor!r:.60}")
    return executor


def sendable(task: Callable[[Any], Any], executor: Any) -> Callable[[Any], Any]:
    """Return the task in a form that any process can receive, even if it holds a lambda."""
    if isinstance(executor, ThreadPoolExecutor):
        return task
    try:
        return partial(_unpack_and_run, pickled(task))
    except Exception as error:
        raise InputError(
            f"the function cannot be sent to a worker ({type(error).__name__}: {error}); "
            "make that object inside the function"
        ) from None


def _unpack_and_run(task: bytes, argument: Any) -> Any:
    return pickle.loads(task)(argument)  # a fresh copy, so that no call sees what another left behind
