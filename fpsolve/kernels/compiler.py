"""How the kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

F = TypeVar("F", bound=Callable[..., Any])

# Of the fast-math flags only fused multiply-adds are allowed: the others break NaN tests and expm1.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
UNCOUNTED: dict[str, Any] = {"_nrt": False}  # as in the docstring of Numba's `register_jitable`
# Numba checks a signed index for counting from the end, which keeps a loop from vectorising.
unsigned = cast(Callable[[int], int], np.uint64)


def kernel(function: F, **options: Any) -> F:
    """Compile a function, and keep the machine code on disk if some folder is writable."""
    # Numba notices edits to a kernel's own file but not to those it calls, so their stamp goes in the name.
    twin = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    twin.__qualname__, twin.__doc__ = f"{function.__name__}_{_stamp(function.__module__):x}", function.__doc__
    options = OPTIONS | {"nogil": True, "_nrt": True, "no_cfunc_wrapper": True} | options
    try:
        return cast(F, numba.njit(twin, cache=True, **options))
    except RuntimeError:
        return cast(F, numba.njit(twin, **options))


def in_place(function: F) -> F:
    """Compile a function that makes no arrays. It counts no references, which is much of a small grid's work."""
    return kernel(function, **UNCOUNTED)


def reduction(function: F) -> F:
    """Compile a sum whose terms may be added in any order, so that it vectorises."""
    return kernel(function, fastmath={"contract", "reassoc"}, **UNCOUNTED)


def inlined(function: F) -> F:
    """Compile a function into the loops that call it, so that they vectorise."""
    return cast(F, numba.njit(function, forceinline=True, **OPTIONS))


def spliced(function: F) -> F:
    """Write a thin function out in its callers. Each layer of calls would optimise all that lies below it once more."""
    return kernel(function, inline="always", **UNCOUNTED)


def driver(function: F) -> F:
    """Leave a function as plain Python, but let kernels call it."""
    compile_as(function, function)
    return function


def compile_as(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    """Make kernels run `body` where they call `function`."""
    overload(function, strict=False, jit_options=OPTIONS | UNCOUNTED)(lambda *_: body)


@cache
def _stamp(name: str) -> int:
    """Return a checksum of a module and of the kernel modules that it imports from."""
    module = sys.modules[name]
    used = {str(getattr(item, "__module__", "")) for item in vars(module).values()} - {name}
    stamps = [_stamp(other) for other in sorted(used) if other.startswith(f"{__package__}.")]
    return zlib.crc32(Path(str(module.__file__)).read_bytes() + repr(stamps).encode())
