"""A digest of what a function computes, which is the same from one run of Python to the next.

A pickle will not do. It names an importable function without its code, and for any other it holds the file name
and the line numbers, which change whenever a notebook restarts.
"""

import copyreg
import hashlib
import random
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fpsolve.runtime.portable import Contents, Portable, copied

LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)
LARGEST_SEED = 2**64  # NumPy draws 128 bits where no seed is given, and people type fewer


def fingerprint(item: Any) -> str:
    """Return a digest of data and of the user's code in it, with the values and functions which that code names."""
    return _digest(item, {})[:16]


def generators_in(item: Any) -> list[Any]:
    """Return the random generators that an item holds, or that the user's code in it names."""
    _digest(item, seen := dict[int, tuple[Any, str]]())
    return [part for part, _ in seen.values() if isinstance(part, GENERATORS)]


def _digest(item: Any, seen: dict[int, tuple[Any, str]]) -> str:
    if item is None or isinstance(item, str | bytes | int | float | complex):
        return hashlib.sha256(repr(item).encode()).hexdigest()
    if id(item) not in seen:
        seen[id(item)] = item, "cycle"  # holding the item keeps its id from being used again
        parts = [_digest(part, seen) for part in _parts(item)]
        ordered = sorted(parts) if isinstance(item, set | frozenset) else parts
        seen[id(item)] = item, _digest(" ".join([type(item).__name__, *ordered]), seen)
    return seen[id(item)][1]


def _parts(item: Any) -> Any:
    """Return what the item is made of."""
    if isinstance(item, list | tuple | set | frozenset):
        return item
    if isinstance(item, dict):
        return item.items()
    if isinstance(item, np.ndarray) and item.dtype.char in "gG":  # long doubles are padded with arbitrary bytes
        return item.shape, list(map(repr, item.flat))
    if isinstance(item, np.ndarray) and not item.dtype.hasobject:
        return item.dtype.str, item.shape, hashlib.sha256(item.tobytes()).digest()
    if isinstance(item, GENERATORS) and not _seeded(item):
        return []
    if isinstance(item, ModuleType):
        return [item.__name__]
    if isinstance(item, CodeType):
        return item.co_code, item.co_consts, item.co_names, item.co_varnames
    if isinstance(item, FunctionType):
        closure = list(map(_contents, item.__closure__ or ()))
        if _in_library(item.__globals__.get("__name__")):
            return item.__module__, item.__qualname__, closure
        names = sorted(set(_names(item.__code__)))
        used = [item.__globals__[name] for name in names if name in item.__globals__]
        for module in (reached := [*used, *closure]):  # the list grows meanwhile
            if isinstance(module, ModuleType) and not _in_library(module.__name__):
                members = [vars(module)[name] for name in names if name in vars(module)]
                reached += [member for member in members if not any(member is known for known in reached)]
        return item.__code__, item.__defaults__, item.__kwdefaults__, reached, *vars(item).items()
    if isinstance(item, type):
        if _in_library(item.__module__):
            return item.__module__, item.__qualname__
        own = vars(item).items()
        return item.__bases__, [(k, v) for k, v in own if callable(v) or not k.startswith(("__", "_abc_"))]
    for wrapped in ("py_func", "__wrapped__", "fget", *["func"] * isinstance(item, cached_property)):
        if isinstance(function := getattr(item, wrapped, None), FunctionType):  # Numba, caches and properties
            attributes = vars(item) if hasattr(item, "cache_info") else {}  # Numba's hold what it has compiled
            return function, getattr(item, "__self__", None), *attributes.items()
    if type(item).__module__.startswith("scipy.stats") and hasattr(item, "reset_cache"):  # such as `Normal`
        (item := copied(item)).reset_cache()
    try:
        reduce: Any = copyreg.dispatch_table.get(type(item))
        recipe = reduce(item) if reduce else (Contents(item) if isinstance(item, Portable) else item).__reduce_ex__(4)
    except Exception:  # an open file, a lock or a pointer, which holds no numbers
        return [type(item)]
    if isinstance(recipe, str):
        return [recipe]
    return [getattr(item, "__func__", None), *(_settled(part, type(item)) for part in recipe)]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # a variable that has no value yet
        return None


def _seeded(generator: Any) -> bool:
    """Return whether the state of a generator is the user's choice. Any other differs from one run to the next."""
    if isinstance(generator, random.Random) or generator is np.random.mtrand._rand:  # every SciPy law holds the last
        return False
    seeds = getattr(generator, "_bit_generator", generator).seed_seq
    entropy = getattr(seeds, "entropy", None)
    return not (isinstance(entropy, int) and entropy > LARGEST_SEED)


def _settled(part: Any, kind: type) -> Any:
    """Return a part of an object's state, without what the object merely remembers."""
    if isinstance(part, dict):
        return {k: v for k, v in part.items() if not isinstance(getattr(kind, str(k), None), cached_property)}
    return list(part) if isinstance(part, Iterator) else part


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _in_library(name: str | None) -> bool:
    if name is None or name == "__main__":
        return False
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.partition(".")[0] in ("fpsolve", *sys.builtin_module_names) or file.startswith(LIBRARIES)
