"""Names that netCDF allows, in place of those that a user chose, and the way back."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xarray import Dataset

PARTS = ("", "_error", "_reason")  # the variables of one quantity
LONGEST = 240  # bytes; netCDF allows 256, and this leaves room for the endings
FORBIDDEN = re.compile(r"[/\x00-\x1f\x7f\ud800-\udfff]| $")
FIRST = re.compile(r"\w|[^\x00-\x7f]")


def unused(name: str, taken: Container[str], parts: Sequence[str] = ("",)) -> str:
    """Return the name with as many underscores after it as make it free, with each of the endings `parts`."""
    while any(name + part in taken for part in parts):
        name += "_"
    return name


def allowed(name: str) -> str:
    """Return the name if netCDF allows it, and otherwise one like it."""
    name = unicodedata.normalize("NFC", FORBIDDEN.sub("_", name))
    if not FIRST.match(name):
        name = "var_" + name
    return name.encode()[:LONGEST].decode(errors="ignore").rstrip(" ")


def with_netcdf_names(data: Dataset) -> Dataset:
    """Return a copy with names that netCDF allows. Its attribute `names` maps the new ones to the old."""
    taken = set(map(str, data.variables))
    quantities = [str(name) for name, item in data.items() if "ancillary_variables" in item.attrs]
    new: dict[str, str] = {}
    for name in [*map(str, data.coords), *quantities]:
        if allowed(name) != name:
            parts = PARTS if name in quantities else ("",)
            stem = unused(allowed(name), taken, parts)
            new |= {name + part: stem + part for part in parts}
            taken.update(new.values())
    data = _renamed(data, new)
    return data.assign_attrs(names=json.dumps({to: old for old, to in new.items()})) if new else data


def with_given_names(data: Dataset) -> Dataset:
    """Undo `with_netcdf_names`."""
    data = data.copy()
    return _renamed(data, json.loads(data.attrs.pop("names", "{}")))


def _renamed(data: Dataset, new: Mapping[str, str]) -> Dataset:
    data = data.rename(new).copy(deep=True)
    for name, item in data.variables.items():
        if "ancillary_variables" in item.attrs:
            item.attrs["ancillary_variables"] = f"{name}_error {name}_reason"
    return data
