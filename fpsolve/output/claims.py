"""Figures that set a measured side against a bound."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.output.figures import add_legend, curve_style, labelled_axes, write_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = 3
HEADROOM = 1e6  # a bound this far above all that was measured would flatten the curves


def plot_sides(
    sides: Mapping[str, tuple[Array, Estimate, Estimate]], *, title: str, xlabel: str, remark: str, ax: Axes | None
) -> Axes:
    """Draw the sizes of each named (x, measured, bound) as dots and as dashes, or else the remark."""
    ax = labelled_axes(ax, xlabel, "size: measured (dots), bound (dashes)")
    write_label(ax.set_title("", fontsize="medium", y=1.0), title)  # a fixed place spares the layout a search
    if not sides:
        ax.set_axis_off()
        ax.text(0.5, 0.5, textwrap.fill(remark, 40), ha="center", transform=ax.transAxes, parse_math=False)
        return ax
    sizes = abs(np.concatenate([measured.value for _, measured, _ in sides.values()]))
    largest = sizes.max(where=np.isfinite(sizes), initial=0.0)
    handles, labels = [], []
    for k, (name, (x, measured, bound)) in enumerate(sides.items()):
        colour, shown = curve_style(k)["color"], abs(bound.value) <= HEADROOM * (largest or 1.0)
        handles += ax.plot(x, abs(measured.value), "o", color=colour, ms=4)
        ax.plot(x[shown], abs(bound.value[shown]), "--", marker="_", ms=10, color=colour, linewidth=1)
        for side, seen in ((measured, np.isfinite(measured.value)), (bound, shown)):
            size, error = abs(side.value[seen]), side.error[seen]
            ax.vlines(x[seen], size - error, size + error, color=colour, alpha=0.4)
        labels.append(name if shown.all() else f"{name} (bound off the scale)")
    drawn = np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines])
    drawn = drawn[np.isfinite(drawn) & (drawn > 0)]
    if len(drawn) and drawn.max() > 10 * drawn.min():
        ax.set_yscale("log")
        ax.minorticks_off()  # they would take half the time of the figure
        ax.set_ylim(drawn.min() / 3, drawn.max() * 3)
    else:
        ax.set_ylim(0, 1.2 * drawn.max(initial=0.0) or 1.0)
    add_legend(ax, handles, labels)
    return ax


def panels(count: int, axes: Sequence[Axes] | None, figure: Figure | None = None) -> Sequence[Axes]:
    """Return `count` axes: the given ones, or new ones in rows on the figure, or on a new figure."""
    if axes is not None:
        given = np.ravel(np.array(axes, dtype=object)).tolist()
        if len(given) != count:
            raise InputError(f"give {count} axes, one for each panel, not {len(given)}")
        return list(given)
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(layout="constrained")
    rows, columns = max(-(-count // COLUMNS), 1), max(min(count, COLUMNS), 1)
    figure.set_size_inches(4.4 * columns, 3.4 * rows)
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
