"""The figure of a search for a counterexample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fpsolve.arrays import Array
from fpsolve.output.figures import add_legend, curve_style, labelled_axes, write_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARKERS = {"holds": "o", "violated": "x", "undecided": "s", "vacuous": "^", "not applicable": "v"}


def plot_search(
    tried: Mapping[str, Array],
    margins: Array,
    verdicts: Sequence[str],
    hardest: Mapping[str, float],
    *,
    title: str,
    ax: Axes | None,
) -> Axes:
    """Mark each point by its verdict, against its margin or a second parameter, and ring the hardest."""
    (xlabel, x), (ylabel, y) = [*tried.items(), ("margin", margins)][:2]
    ax, handles = labelled_axes(ax, xlabel, ylabel), {}
    write_title(ax, title)
    for k, (verdict, marker) in enumerate(MARKERS.items()):
        if (chosen := np.array(verdicts) == verdict).any():
            handles[verdict] = ax.plot(x[chosen], y[chosen], marker, ms=4, color=curve_style(k)["color"])[0]
    there = np.all([tried[name] == value for name, value in hardest.items()], axis=0)
    handles["hardest"] = ax.plot(x[there], y[there], "o", ms=12, color="black", fillstyle="none")[0]
    if len(tried) == 1:
        ax.axhline(0.0, color="0.5", linewidth=1)
    add_legend(ax, list(handles.values()), list(handles))
    return ax
