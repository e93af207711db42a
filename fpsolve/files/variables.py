"""How estimates, grids and results within results are laid out in a dataset."""

from typing import Any

import numpy as np
from xarray import Dataset

from fpsolve.measures.estimate import Estimate
from fpsolve.space.grid import Grid

Variables = dict[str, Any]
INSIDE = "__"  # joins the name of a part to the names of its variables


def text(dimensions: Any, strings: Any) -> tuple[Any, Any]:
    return dimensions, np.array(strings, dtype=str)


def estimate_variables(name: str, dimensions: Any, estimate: Estimate, meaning: str) -> Variables:
    kind = "standard error" if estimate.statistical else "error bound"
    return {
        name: (dimensions, np.array(estimate.value), {"long_name": meaning}),
        f"{name}_error": (dimensions, np.array(estimate.error), {"long_name": kind}),
        f"{name}_reason": text(dimensions, estimate.reasons),
    }


def estimate_in(data: Dataset, name: str) -> Estimate:
    error = data[f"{name}_error"]
    statistical = error.attrs["long_name"] == "standard error"
    return Estimate(data[name].values, error.values, data[f"{name}_reason"].values, statistical)


def listed_variables(name: str, dimension: str, estimates: list[Estimate], meaning: str) -> Variables:
    """Lay out scalar estimates, of which some may be statistical, along one dimension."""
    joined = Estimate([e.value for e in estimates], [e.error for e in estimates], [e.reason for e in estimates])
    variables = estimate_variables(name, dimension, joined, meaning)
    variables[f"{name}_error"][2]["long_name"] = "standard error where statistical, else error bound"
    return variables | {f"{name}_statistical": (dimension, np.array([e.statistical for e in estimates], dtype=bool))}


def listed_in(data: Dataset, name: str) -> list[Estimate]:
    columns = (data[name + suffix].values.tolist() for suffix in ("", "_error", "_reason", "_statistical"))
    return [Estimate(*row) for row in zip(*columns, strict=True)]


def bulk_variables(mean: Estimate, spread: Estimate) -> Variables:
    means = estimate_variables("mean", "axis", mean, "mean")
    return means | estimate_variables("standard_deviation", "axis", spread, "standard deviation")


def grid_variables(grid: Grid, names: list[str]) -> Variables:
    return {
        **{name: (name, x.copy(), {"long_name": "cell centre"}) for name, x in zip(names, grid.axes, strict=True)},
        "axis": text("axis", names),
        "box": (("axis", "end"), np.array(grid.box), {"long_name": "ends of the grid"}),
        "period": ("axis", np.array(grid.periods, dtype=float), {"long_name": "period, or 0 if there is none"}),
    }


def grid_in(data: Dataset) -> Grid:
    shape = [data.sizes[name] for name in data["axis"].values.tolist()]
    return Grid(data["box"].values, shape, data["period"].values.tolist())


def with_parts(data: Dataset, parts: dict[str, Dataset]) -> Dataset:
    """Return a dataset that also holds others, each with its name before all its variables and attributes."""
    for name, part in parts.items():
        prefix = name + INSIDE
        data = data.merge(part.rename({old: f"{prefix}{old}" for old in {*part.variables, *part.dims}}))
        data.attrs.update({prefix + key: value for key, value in part.attrs.items()})
    return data


def part_in(data: Dataset, name: str) -> Dataset:
    prefix = name + INSIDE
    part = data[[key for key in data.variables if str(key).startswith(prefix)]]
    part = part.rename({old: str(old).removeprefix(prefix) for old in {*part.variables, *part.dims}})
    part.attrs = {key.removeprefix(prefix): value for key, value in data.attrs.items() if key.startswith(prefix)}
    return part
