"""Pickling of results, problems and laws, which may hold lambdas and local functions."""

import io
import pickle
import sys
from collections.abc import Callable
from copy import copy
from functools import cache, lru_cache
from types import FunctionType
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

import cloudpickle

PROTOCOL = 5  # the first that keeps an array read-only
Item = TypeVar("Item")
_Cached = type(cache(print))


class Portable:
    """An object that plain `pickle` can write, since it hands over its contents as the bytes of cloudpickle."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # cloudpickle would make a second class of one in the user's script, so those are left to the caller's pickler.
        return _unpacked, _packed(self, _is_class_of_script)

    def __deepcopy__(self, memo: Any) -> Self:
        return copied(self)

    def __copy__(self) -> Self:
        return copy(Contents(self))  # type: ignore[return-value]


class Contents:
    """Stands for a `Portable` as Python would take it apart by itself."""

    def __init__(self, item: Portable) -> None:
        self.item = item

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__reduce_ex__(self.item, protocol)


def copied(item: Item) -> Item:
    """Return a deep copy, which shares only classes and functions with the item."""
    return _unpacked(*_packed(item, lambda part: isinstance(part, type | FunctionType)))  # type: ignore[no-any-return]


def pickled(item: Any) -> bytes:
    """Return a pickle that needs nothing of the user's script."""
    return _packed(item, lambda _: False)[0]


def _packed(item: Any, is_left_out: Callable[[Any], bool]) -> tuple[bytes, list[Any]]:
    """Return the pickle of an item, and the parts that it only points to."""
    stream = io.BytesIO()
    packer = _Packer(stream, is_left_out)
    packer.dump(item)
    return stream.getvalue(), packer.left_out


def _unpacked(data: bytes, left_out: list[Any]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return left_out[index]

    return Unpacker(io.BytesIO(data)).load()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Writes all that an item holds in one stream, so that what was shared stays shared."""

    def __init__(self, stream: io.BytesIO, is_left_out: Callable[[Any], bool]) -> None:
        super().__init__(stream, PROTOCOL)
        self.is_left_out = is_left_out
        self.left_out: list[Any] = []

    def persistent_id(self, item: Any) -> int | None:
        if not self.is_left_out(item):
            return None
        self.left_out.append(item)
        return len(self.left_out) - 1

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Portable):
            return Contents(item).__reduce_ex__(PROTOCOL)
        if type(item).__module__.startswith("scipy.stats") and hasattr(item, "reset_cache"):
            return object.__new__, (type(item),), vars(item)  # Normal.__new__ would make a standard normal law of it
        # Caches that pickle cannot write start empty.
        if isinstance(item, WeakValueDictionary):
            return WeakValueDictionary, ()
        if isinstance(item, _Cached) and (not _has_name(item) or item.__module__ == "__main__"):
            return _cached, (item.__wrapped__, item.cache_parameters())
        return super().reducer_override(item)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _has_name(item: Any) -> bool:
    """Return whether the item is what its name means at the top of its module."""
    return getattr(sys.modules.get(item.__module__), getattr(item, "__qualname__", ""), None) is item


def _is_class_of_script(item: Any) -> bool:
    return isinstance(item, type) and item.__module__ == "__main__" and _has_name(item)
