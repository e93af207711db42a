"""Sharing work among cores, in such a way that no result depends on their number."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from numba import config

from fpsolve.runtime.interrupts import uninterrupted


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (it loads the BLAS that Numba calls, and only loaded libraries are found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """Return the most threads that both Numba and BLAS may use. Their limits are the user's, and are only read."""
    return int(min([config.NUMBA_NUM_THREADS, *(library.num_threads for library in _blas().lib_controllers)]))


def side_by_side(task: Callable[[int], None], count: int) -> None:
    """Run task(0), task(1), … at once. No thread outlives the call, so a later fork is safe."""
    if count == 1:
        return task(0)
    with uninterrupted(), ThreadPoolExecutor(count - 1) as pool:
        others = pool.map(task, range(1, count))
        task(0)
        list(others)
