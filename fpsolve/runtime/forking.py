"""Making a fork safe while another thread is inside fpsolve.

A child has only the thread that forked, so a lock that another held is never released there. fpsolve has no locks of
its own, but it imports and compiles on first use, under those of Python and libraries. A fork waits for them.
It also waits for BLAS: OpenBLAS stops its threads at a fork, and the parent hangs if they are at work.
"""

import _imp
import concurrent.futures.thread  # noqa: F401  (these two lock at a fork, and must do so after we have waited)
import dis
import importlib._bootstrap
import logging  # noqa: F401
import os
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from operator import attrgetter
from types import FrameType
from typing import Any

# What fpsolve imports late. The import of a user's module may last as long as the program, and is not waited for.
PACKAGES = {"fpsolve", "findiff", "h5netcdf", "h5py", "matplotlib", "mpmath", "numba", "numpy", "pandas", "scipy"}
PACKAGES |= {"cloudpickle", "loky", "sympy", "threadpoolctl", "tqdm", "xarray"}
# Each may be held while a later one is taken.
LOCKS = {
    "scipy.sparse.linalg._eigen.arpack.arpack": "_ARPACK_LOCK._rlock",  # up to SciPy 1.16
    "numba.core.compiler_lock": "global_compiler_lock._lock",
    "llvmlite.binding.ffi": "lib._lock._lock",
    "tqdm.std": "TqdmDefaultWriteLock.th_lock",
}
# The modules, the functions and the instruction that call BLAS.
ALGEBRA = ("numpy.linalg", "numpy._core.numeric", "scipy.linalg", "scipy.sparse.linalg")
PRODUCTS = {"dot", "vdot", "matmul", "dsyev"}
MATMUL = next(bytes([op.opcode, op.arg or 0]) for op in dis.get_instructions(lambda a: a @ a) if op.argrepr == "@")
PAUSE = 0.005  # seconds between looks at the other threads, which is as long as Python lets one thread run

_held = threading.local()


def _others_import() -> bool:
    """Return whether another thread is importing one of the packages."""
    locks: dict[str, Any] = importlib._bootstrap._module_locks  # type: ignore[attr-defined]
    owners = {getattr(lock(), "owner", None) for name, lock in locks.copy().items() if name.split(".")[0] in PACKAGES}
    return bool(owners - {None, threading.get_ident()})


def _others_use_blas() -> bool:
    """Return whether another thread may be within a call of BLAS that fpsolve made."""
    frames = sys._current_frames()
    return any(_may_be_in_blas(frame) for thread, frame in frames.items() if thread != threading.get_ident())


def _may_be_in_blas(frame: FrameType) -> bool:
    modules = [str(caller.f_globals.get("__name__")) for caller, _ in traceback.walk_stack(frame)]
    if modules[0].startswith("fpsolve."):
        code = frame.f_code
        return code.co_code.startswith(MATMUL, frame.f_lasti) or not PRODUCTS.isdisjoint(code.co_names)
    return modules[0].startswith(ALGEBRA) and any(module.startswith("fpsolve.") for module in modules)


def _library_locks() -> list[Any]:
    """Return those of the locks that exist by now, in these versions of the libraries."""
    found = []
    for module, path in LOCKS.items():
        with suppress(KeyError, AttributeError):
            found.append(attrgetter(path)(sys.modules[module]))
    return found


def _hold() -> None:
    """Take the locks, and that which starts an import, at a moment when no import or BLAS is under way."""
    while True:
        with ExitStack() as stack:
            locks = _library_locks()
            for lock in locks:
                stack.enter_context(lock)
            _imp.acquire_lock()
            stack.callback(_imp.release_lock)
            if locks == _library_locks() and not _others_import() and not _others_use_blas():
                _held.locks = stack.pop_all()
                return
        time.sleep(PAUSE)


def _release() -> None:
    getattr(_held, "locks", ExitStack()).close()


def guard_forks() -> None:
    """Have each later fork wait for other threads' imports, compilations and calls of BLAS."""
    if hasattr(os, "register_at_fork"):  # Windows cannot fork
        os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_release)
