"""What every result can do: become a dataset, be saved, and show itself in a notebook."""

from __future__ import annotations

from functools import singledispatch
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xarray import Dataset


class Presentable:
    """The base of every result."""

    def to_xarray(self) -> Dataset:
        """Return the labelled dataset that `save` writes."""
        return dataset_of(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a netCDF file that `fpsolve.load` and xarray open. It replaces an earlier file only once whole."""
        save(self, path)

    def _repr_html_(self) -> str:
        from fpsolve.output.display import html_of

        return html_of(self)


# The file format knows every solver, so it lies in a higher layer, fpsolve.files, which registers itself here.
@singledispatch
def dataset_of(result: object) -> Dataset:
    raise TypeError(f"a {type(result).__name__} is not a result")


@singledispatch
def save(result: object, path: str | PathLike[str]) -> None:
    raise TypeError(f"a {type(result).__name__} is not a result")
