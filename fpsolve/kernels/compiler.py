"""How the kernels are compiled and cached."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

from fpsolve.runtime.dispatcher import AllocatingKernel, Kernel
from fpsolve.runtime.kernel_cache import stamp
from fpsolve.runtime.linking import Pipeline

F = TypeVar("F", bound=Callable[..., Any])

# Of the fast-math flags only fused multiply-adds are allowed: the others break NaN tests and expm1.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
OPTIONS |= {"pipeline_class": Pipeline, "no_cfunc_wrapper": True, "forceinline": False}  # or it would be inherited
UNCOUNTED: dict[str, Any] = {"_nrt": False}  # as in the docstring of Numba's `register_jitable`
# Numba checks a signed index for counting from the end, which keeps a loop from vectorising.
unsigned = cast(Callable[[int], int], np.uint64)


def kernel(function: F, **options: Any) -> F:
    """Compile a function, and keep the machine code on disk if some folder is writable."""
    return _compiled(function, **{"_nrt": True} | options)


def _compiled(function: F, **options: Any) -> F:
    # Numba notices edits to a kernel's own file but not to what it imports, so a stamp of that goes in the name.
    twin = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    twin.__qualname__, twin.__doc__ = f"{function.__name__}_{stamp(function.__module__):x}", function.__doc__
    compiled = numba.njit(twin, **OPTIONS | {"nogil": True} | options)
    kind = AllocatingKernel if options.get("_nrt", True) else Kernel
    return cast(F, compiled if numba.config.DISABLE_JIT else kind.of(compiled))


def in_place(function: F) -> F:
    """Compile a function that makes no arrays. It counts no references, which is much of a small grid's work."""
    return kernel(function, **UNCOUNTED)


def reduction(function: F) -> F:
    """Compile a sum whose terms may be added in any order, so that it vectorises."""
    return kernel(function, fastmath={"contract", "reassoc"}, **UNCOUNTED)


def inlined(function: F) -> F:
    """Compile a function into the loops that call it, so that they vectorise."""
    return _compiled(function, forceinline=True)


def spliced(function: F) -> F:
    """Write a thin function out in its callers, which spares a call with many arguments."""
    return kernel(function, forceinline=True, **UNCOUNTED)


def driver(function: F) -> F:
    """Leave a function as plain Python, but let kernels call it."""
    compile_as(function, function)
    return function


def compile_as(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    """Make kernels run `body` where they call `function`."""
    overload(function, strict=False, jit_options=OPTIONS | UNCOUNTED)(lambda *_: body)
