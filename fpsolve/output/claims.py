"""Figures that set a measured side against a bound, and rows of panels."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.output.figures import FEW_POINTS, add_legend, curve_style, labelled_axes, write_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = 3
HEADROOM = 1e6  # a bound this far above all that was measured would flatten the curves
BENEATH = 0.45  # of the height of the curves: the room that is left under them for the legend


class Sides(NamedTuple):
    """The two sides of one claim, at the points x."""

    label: str
    x: Array
    measured: Estimate
    bound: Estimate


def plot_sides(claims: Sequence[Sides], *, xlabel: str, ylabel: str, is_identity: bool, ax: Axes | None) -> Axes:
    """Draw the size of each measured side as a line, its bound as dashes, and the room between them as a shade."""
    from matplotlib.lines import Line2D

    if all(len(claim.x) == 1 for claim in claims):
        return _plot_bars(claims, ylabel, ax)
    ax = labelled_axes(ax, xlabel, ylabel)
    sizes = abs(np.concatenate([claim.measured.value for claim in claims]))
    most = HEADROOM * (sizes.max(where=np.isfinite(sizes), initial=0.0) or 1.0)
    handles: list[Any] = []
    for k, (_, x, *sides) in enumerate(claims):
        order, colour = np.argsort(x), curve_style(k)["color"]
        x, few = x[order], len(x) <= FEW_POINTS
        measured, bound = (np.where(abs(side.value) <= most, abs(side.value), np.nan)[order] for side in sides)
        handles += ax.plot(x, measured, ls="" if is_identity and few else "-", marker="o" * few, ms=3.5, color=colour)
        ax.plot(x, bound, ls="--", marker="_" * few, color=colour, linewidth=1)
        ax.fill_between(x, measured, bound, color=colour, alpha=0.1, linewidth=0)
        for size, side in zip((measured, bound), sides, strict=True):
            ax.vlines(x, size - side.error[order], size + side.error[order], color=colour, alpha=0.4)
    drawn = np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines])
    drawn = drawn[np.isfinite(drawn) & (drawn > 0)]
    if len(drawn) and drawn.max() > 10 * drawn.min():
        ax.set_yscale("log")
        ax.minorticks_off()  # they would take half the time of the figure
        ax.set_ylim(drawn.min() * (drawn.min() / drawn.max()) ** BENEATH, drawn.max() * 2)
    else:
        ax.set_ylim(0, 1.2 * drawn.max(initial=0.0) or 1.0)
    key = "formula" if is_identity else "bound"
    key += ", partly off the scale" * any((abs(claim.bound.value) > most).any() for claim in claims)
    handles.append(Line2D([], [], ls="--", color="0.3", linewidth=1))
    add_legend(ax, handles, [*(claim.label for claim in claims), key], "x-small")
    return ax


def _plot_bars(claims: Sequence[Sides], label: str, ax: Axes | None) -> Axes:
    """Draw claims of one point each as pairs of bars."""
    ax, places, handles = labelled_axes(ax, label, ""), np.arange(len(claims)), []
    for shift, side, colour in ((-0.2, "measured", curve_style(0)["color"]), (0.2, "bound", "0.7")):
        values = np.array([np.ravel(getattr(claim, side).value)[0] for claim in claims])
        handles.append(ax.barh(places + shift, np.where(np.isfinite(values), abs(values), 0.0), 0.36, color=colour))
        ax.bar_label(handles[-1], [f"{value:.3g}" for value in values], padding=3, fontsize="small")
    ax.set_yticks(places, [""] * len(claims))
    for place, claim in zip(places.tolist(), claims, strict=True):
        write_label(ax.text(0.01, place - 0.45, "", transform=ax.get_yaxis_transform(), fontsize="small"), claim.label)
    ax.set_ylim(len(claims) + 0.1, -0.8)
    ax.margins(x=0.2)
    add_legend(ax, handles, ["measured", "bound"], "x-small")
    return ax


def plot_remark(remark: str, ax: Axes | None) -> Axes:
    """Write why there is nothing to draw."""
    ax = labelled_axes(ax, "", "")
    ax.set_axis_off()
    ax.text(0.5, 0.5, textwrap.fill(remark, 40), ha="center", transform=ax.transAxes, parse_math=False)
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
    columns = 2 if count == 4 else max(min(count, COLUMNS), 1)
    rows = max(-(-count // columns), 1)
    figure.set_size_inches(4.4 * columns, 3.4 * rows)
    return [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
