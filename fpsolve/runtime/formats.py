"""How a result reaches the file formats. These know every solver, so the package's `__init__` hands them down."""

from collections.abc import Callable
from os import PathLike
from typing import Any, Protocol


class Formats(Protocol):
    def dataset_of(self, result: Any) -> Any: ...

    def save(self, result: Any, path: str | PathLike[str]) -> None: ...


imported: Callable[[], Formats]  # it imports them when first called
