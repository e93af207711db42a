"""The bifurcation diagram."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.output.figures import add_legend, curve_style, labelled_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_branches(
    curves: Sequence[tuple[Array, Array, Mask]],
    critical: Sequence[float],
    coexistence: Sequence[float],
    *,
    ylabel: str,
    ax: Axes | None = None,
) -> Axes:
    """Draw curves (x, y, stable), solid between stable points and dashed elsewhere, and mark the special x."""
    ax, handles = labelled_axes(ax, "parameter", ylabel), {}
    for x, y, stable in curves:
        solid = stable[1:] & stable[:-1]
        for links in filter(len, np.split(np.arange(len(solid)), np.flatnonzero(np.diff(solid)) + 1)):
            name, points = "stable" if solid[links[0]] else "unstable", slice(links[0], links[-1] + 2)
            handles[name] = ax.plot(x[points], y[points], color=curve_style(name != "stable")["color"])[0]
            handles[name].set_linestyle("-" if name == "stable" else "--")
    for value in filter(np.isfinite, critical):
        handles["critical"] = ax.axvline(value, color="0.5", linestyle=":", linewidth=1)
    for value in filter(np.isfinite, coexistence):
        handles["coexistence"] = ax.axvline(value, color="0.2", linestyle="-.", linewidth=1)
    add_legend(ax, list(handles.values()), list(handles))
    return ax
