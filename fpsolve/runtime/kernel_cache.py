"""Machine code on disk. Whatever is stale, damaged or cannot be written costs a compilation and nothing else."""

import pickle
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

from fpsolve.runtime.interrupts import uninterrupted

if sys.platform != "win32":
    import fcntl

PATIENCE = 60.0  # seconds, longer than any kernel takes to compile: the process that is waited for may be suspended
PAUSE = 0.02  # seconds between tries of its lock


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Numba's index and data files. Each entry also holds a checksum and its own key.

    Damaged machine code would crash or miscalculate. And the index is written first, so if the data then
    find no room, it names a file that may hold the code for other types of arguments.
    """

    def save(self, key: Any, data: Any) -> None:
        entry = dumps((key, data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            checksum, entry = super().load(key)
            if checksum == zlib.crc32(entry):
                own_key, data = pickle.loads(entry)
                return data if own_key == key else None
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}


class KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. Saving after a miss replaces the files that were damaged.

    Processes that miss take turns, so that one compiles and the others load what it saved.
    """

    _lock: BinaryIO | None = None

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file.__class__ = _CheckedFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        found = super().load_overload(signature, context)
        if found is None and sys.platform != "win32":
            with suppress(OSError):  # without a file or a lock, each process compiles for itself
                self._await_turn()
            found = super().load_overload(signature, context)
        return found

    def _await_turn(self) -> None:
        """Take a lock that ends with the process, and that a fork does not inherit."""
        self._lock = Path(self._cache_file._index_path).with_suffix(".lock").open("ab")
        for _ in range(round(PATIENCE / PAUSE)):
            with suppress(BlockingIOError, PermissionError):  # it is held
                fcntl.lockf(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            with uninterrupted():  # Ctrl-C is raised at the end of this block
                time.sleep(PAUSE)

    def end_turn(self) -> None:
        """Let the next process go on."""
        if self._lock:
            self._lock.close()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, ValueError):  # no room or no right to write; a damaged file name in the index
            super().save_overload(signature, compiled)


@cache
def stamp(name: str) -> int:
    """Return a checksum of a module's source, of the constants that it imports, and of the kernels that it does."""
    module = sys.modules[name]
    frozen = [_frozen(item, module) for key, item in vars(module).items() if not key.startswith("__")]
    return zlib.crc32(Path(str(module.__file__)).read_bytes() + "".join(frozen).encode())


def _frozen(item: Any, user: ModuleType) -> str:
    """Describe what the kernels of a module would compile in, were they to use one of its global names."""
    if isinstance(item, np.ndarray | np.generic):
        return f"{item.dtype} {item.shape} {zlib.crc32(item.tobytes())};"
    if isinstance(item, int | float | complex | str | bytes | None):
        return f"{item!r};"
    if isinstance(item, tuple):
        return f"{getattr(item, '_fields', '')}({''.join(_frozen(part, user) for part in item)});"
    home = item.__name__ if isinstance(item, ModuleType) else str(getattr(item, "__module__", ""))
    beside = "." in home and f"{user.__package__}.".startswith(home.rpartition(".")[0] + ".")  # or in a folder above
    return f"{stamp(home)};" if beside and home != user.__name__ else ""
