"""Sharing work among cores, in such a way that no result depends on their number."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cache
from typing import Any

from numba import config


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it loads the BLAS that Numba calls, and only loaded libraries are found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _OwnThreads(ContextDecorator):
    """While anyone is inside, BLAS has one thread, and the cores that it was allowed are ours.

    A threaded BLAS adds up in an order that depends on its threads, and would compete with our own.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._allowed: list[int] = []

    @property
    def count(self) -> int:
        """The threads to use: at most what Numba and BLAS may, which follows their environment variables."""
        return min([config.NUMBA_NUM_THREADS, *self._allowed]) if self._inside else 1

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._allowed = [library.num_threads for library in _blas().lib_controllers]
                self._set([1] * len(self._allowed))
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._set(self._allowed)

    def _set(self, counts: list[int]) -> None:
        for library, allowed, count in zip(_blas().lib_controllers, self._allowed, counts, strict=True):
            if allowed > 1:
                library.set_num_threads(count)


own_threads = _OwnThreads()


def side_by_side(task: Callable[[int], None], count: int) -> None:
    """Run task(0), task(1), … at once. No thread outlives the call, so a later fork is safe."""
    if count == 1:
        return task(0)
    with ThreadPoolExecutor(count - 1) as pool:
        others = pool.map(task, range(1, count))
        task(0)
        list(others)
