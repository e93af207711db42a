"""The result of a sweep: one labelled dataset, with its table and its figure."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.output.figures import plot_curves
from fpsolve.output.result import Presentable
from fpsolve.runtime.atomic import write_file
from fpsolve.sweeps.names import PARTS, unused
from fpsolve.sweeps.points import Point
from fpsolve.sweeps.store import OUTPUTS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from xarray import Dataset

MOST_CURVES, MOST_PANELS = 7, 12
LABELS = {"log_norm": r"$\log\,\Vert m_t/m_\infty\Vert_p$", "hypercontractivity": "$q^*(t)$", "survival": r"$\int m_t$"}


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Presentable):
    """Quantities over the swept constants. `sweep[name]` is an Estimate, whose first axes are the constants."""

    dataset: Dataset

    @property
    def constants(self) -> dict[str, Array]:
        """The values of each swept constant."""
        return {str(name): self.dataset[name].values for name in self._failure.dims}

    @property
    def quantities(self) -> list[str]:
        return [str(name) for name, item in self.dataset.items() if "ancillary_variables" in item.attrs]

    @property
    def failures(self) -> list[tuple[dict[str, float], str]]:
        """The constants and the reason of each point that failed."""
        reasons, axes = self._failure.values, self.constants.items()
        return [
            ({name: axis[k].item() for (name, axis), k in zip(axes, index, strict=True)}, str(reasons[index]))
            for index in np.ndindex(reasons.shape)
            if reasons[index]
        ]

    @property
    def _failure(self) -> Any:
        return self.dataset[self.dataset.attrs["failures"]]

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.quantities:
            raise InputError(f"the sweep has no quantity {name!r:.60}; it has {', '.join(self.quantities) or 'none'}")
        value, error, reasons = (self.dataset[name + part] for part in PARTS)
        return Estimate(value.values, error.values, reasons.values, error.attrs["meaning"] == "standard error")

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write one row for each number, and one for each point that failed."""
        write_file(path, self._csv())

    def _csv(self) -> bytes:
        constants = list(self.constants)
        others = [str(name) for name in self.dataset.dims if name not in constants]
        table = csv.writer(content := io.StringIO())
        table.writerow([*map(_text, constants), "quantity", *map(_text, others), "value", "error", "reason"])
        for name in self.quantities:
            estimate, axes = self[name], {dim: self.dataset[dim].values for dim in self.dataset[name].dims}
            for index in np.ndindex(estimate.shape):
                at = {dim: axis[k] for (dim, axis), k in zip(axes.items(), index, strict=True)}
                place = [*(at[dim] for dim in constants), _text(name), *(at.get(dim, "") for dim in others)]
                reason = _text(str(estimate.reasons[index]))
                table.writerow([*place, estimate.value[index], estimate.error[index], reason])
        for setting, reason in () if self.quantities else self.failures:
            table.writerow([*setting.values(), "", np.nan, np.nan, _text(reason)])
        # The byte order mark tells spreadsheets that this is UTF-8.
        return content.getvalue().encode("utf-8-sig", "backslashreplace")

    def plot(self, name: str | None = None, ax: Axes | None = None, **at: float) -> Axes:
        """Draw a quantity against the constant with most values, with a curve for each value of the other axes.

        Keywords such as `time=2` fix an axis at its nearest value. Of many curves an even selection is drawn.
        """
        if not self.quantities:
            return plot_curves([], {}, xlabel=next(iter(self.constants)), ylabel="every point failed", ax=ax)
        name = self.quantities[0] if name is None else name
        estimate, array = self[name], self.dataset[name]
        axes = {str(dim): array[dim].values for dim in array.dims}
        free = [dim for dim in self.constants if dim not in at]
        if not free or not set(at) <= set(axes):
            raise InputError(f"fix only some of the axes {', '.join(axes)}, and leave one constant free")
        along = max(free, key=lambda dim: len(axes[dim]))
        order = np.argsort(axes[along])
        choices = {dim: [int(abs(x - at[dim]).argmin())] if dim in at else range(len(x)) for dim, x in axes.items()}
        choices[along] = [0]
        shape = [len(choice) for choice in choices.values()]
        count, curves = int(np.prod(shape)), {}
        for flat in np.linspace(0, count - 1, min(count, MOST_CURVES)).round().astype(int):
            place = {dim: choices[dim][k] for dim, k in zip(axes, np.unravel_index(flat, shape), strict=True)}
            label = ", ".join(
                f"{'t' if dim == 'time' else dim} = {axes[dim][k]:.12g}" for dim, k in place.items() if dim != along
            )
            curves[label or _label(name)] = estimate[tuple((place | {along: order}).values())]
        ax = plot_curves(axes[along][order], curves, xlabel=along, ylabel=_label(name), ax=ax)
        if count > MOST_CURVES:
            ax.set_title(f"{MOST_CURVES} of {count} curves", fontsize="small")
        return ax

    def figure(self) -> Figure:
        """Return a figure with a panel for each quantity."""
        from matplotlib.figure import Figure  # without pyplot, so no display is needed

        names = self.quantities[:MOST_PANELS]
        columns = 2 if len(names) > 1 else 1
        rows = max(-(-len(names) // columns), 1)
        figure = Figure(figsize=(7.6 * columns, 3.8 * rows), layout="constrained")
        for k, name in enumerate(names, 1):
            legend = self.plot(name, figure.add_subplot(rows, columns, k)).get_legend()
            assert legend is not None
            legend.set(loc="upper left", bbox_to_anchor=(1, 1), frame_on=False)  # seven long names would hide curves
        title = self.dataset.attrs.get("title", "") if names else "Every point failed"
        figure.suptitle(title, parse_math=False, usetex=False)
        return figure

    def write(self, folder: Path) -> None:
        """Write the dataset, the table and the figure."""
        dataset, table, picture = (folder / name for name in OUTPUTS)
        self.save(dataset)
        self.to_csv(table)
        self.figure().savefig(content := io.BytesIO(), format="png", dpi=150)
        write_file(picture, content.getvalue())

    def __repr__(self) -> str:
        grid = " x ".join(f"{len(axis)} of {name}" for name, axis in self.constants.items())
        failures = self.failures
        lines = [f"Sweep({grid}; {len(failures)} failed): {', '.join(self.quantities) or 'no results'}"]
        for setting, reason in failures[:5]:
            lines.append(f"  {', '.join(f'{name} = {value:g}' for name, value in setting.items())}: {reason}")
        return "\n".join(lines)


def _label(name: str) -> str:
    """Return the mathematical label of a quantity that `summary` gives. A user's own name stays as it is."""
    found = re.fullmatch(r"(?:(?:population)?(\d+)_)?(log_norm|hypercontractivity|survival|mean_([xyzv])(2?))", name)
    if not found:
        return name
    population, own, axis, square = found.groups()
    tex = rf"$\mathrm{{E}}\,{axis}{'^2' * bool(square)}$" if axis else LABELS[own]
    return Math(name, tex + f", population {population}" * bool(population))


def assembled(constants: Mapping[str, Array], points: Sequence[Point], attributes: Mapping[str, str]) -> Dataset:
    """Return the dataset of the points, which are listed with the last constant varying fastest."""
    import xarray

    taken = set(constants)

    def claimed(name: str, parts: Sequence[str] = ("",)) -> str:
        name = unused(name, taken, parts)
        taken.update(name + part for part in parts)
        return name

    failure, shape = claimed("failure"), [len(axis) for axis in constants.values()]
    coordinates: dict[str, Any] = dict(constants)
    variables: dict[str, Any] = {}
    dimensions: dict[tuple[str, tuple[float, ...]], str] = {}
    for key in dict.fromkeys(key for point in points for key in point.quantities):
        found = {k: point.quantities[key] for k, point in enumerate(points) if key in point.quantities}
        first = next(iter(found.values()))
        # Points may differ in their times or lengths, so an axis holds the values of them all.
        fitting = {k: item for k, item in found.items() if list(item["axes"]) == list(first["axes"])}
        axes = {dim: np.unique([x for item in fitting.values() for x in item["axes"][dim]]) for dim in first["axes"]}
        size = (len(points), *map(len, axes.values()))
        value, error, reasons = np.full(size, np.nan), np.full(size, np.nan), np.empty(size, object)
        for k, point in enumerate(points):
            reasons[k] = point.failure or "this point has no such entry"
        for k, item in fitting.items():
            place = (k, *np.ix_(*(axis.searchsorted(item["axes"][dim]) for dim, axis in axes.items())))
            for array, part in ((value, "value"), (error, "error"), (reasons, "reasons")):
                array[place] = np.array(item[part], array.dtype).reshape([*map(len, item["axes"].values())])[()]
        dims = list(constants)
        for dim, axis in axes.items():
            if (known := (dim, tuple(axis))) not in dimensions:
                dimensions[known] = claimed(dim)
            dims.append(dimensions[known])
            coordinates[dims[-1]] = axis
        name, full = claimed(key, PARTS), (*shape, *size[1:])
        meaning = "standard error" if first["statistical"] else "bound"
        variables[name] = dims, value.reshape(full), {"ancillary_variables": f"{name}_error {name}_reason"}
        variables[f"{name}_error"] = dims, error.reshape(full), {"meaning": meaning}
        variables[f"{name}_reason"] = dims, reasons.reshape(full)
    variables[failure] = list(constants), np.array([point.failure for point in points], object).reshape(shape)
    return xarray.Dataset(variables, coordinates, {**attributes, "failures": failure})


def _text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet could take for a formula, a number or a date."""
    return text if not text or text[0].isalpha() else f"'{text}"


def csv_of(result: Sweep) -> bytes:
    return result._csv()
