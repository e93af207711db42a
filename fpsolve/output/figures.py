"""Figures of labelled arrays. Each function draws on the given `Axes`, or on new ones, and returns them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, finite_array
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math, typeset

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

# The palette of Okabe and Ito, without its yellow, which is faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")
FEW_POINTS = 15  # up to here errors are bars; beyond, a band
MOST_DRAWN = len(_COLOURS), 3  # densities in one figure: as curves, and in the plane
SIZE = (6.4, 4.2)  # inches
TIME, LIMIT = Math("t"), Math("equilibrium", r"$m_\infty$")


def plot_curves(
    x: ArrayLike,
    curves: Mapping[str, Estimate],
    *,
    xlabel: str,
    ylabel: str,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw each named curve over `x` with its errors.

    An entry that is not finite, or not positive on a `log` axis, leaves a gap. It is marked on the edge
    of the frame (a triangle for one that is off the scale, a cross for NaN) and counted in the legend.
    """
    x = np.atleast_1d(finite_array(x, "the abscissae"))
    for name, curve in curves.items():
        if np.atleast_1d(curve.value).shape != x.shape or x.ndim != 1 or np.iscomplexobj(curve.value):
            raise InputError(f"the curve {name!r} must have one real value for each of {x.size} abscissae")
    ax = labelled_axes(ax, xlabel, ylabel)
    handles, labels = [], []
    for k, (name, curve) in enumerate(curves.items()):
        value, error = np.atleast_1d(curve.value, curve.error)
        shown = np.isfinite(value) & ((value > 0) | (not log))
        bounded = shown & np.isfinite(error)
        y, error = np.where(shown, value, np.nan), np.where(bounded, error, np.nan)
        style = curve_style(k)
        few = x.size <= FEW_POINTS
        # A point between two gaps has no line, so it needs a marker and a bar even among many.
        alone = shown & (few | ~np.convolve(shown, [True, False, True])[1:-1])
        handles += ax.plot(x, y, marker="o" if alone.any() else "", markevery=list(alone), ms=4, **style)
        ax.vlines(x[alone], (y - error)[alone], (y + error)[alone], color=style["color"])
        if not few:
            ax.fill_between(x, y - error, y + error, color=style["color"], alpha=0.25, linewidth=0)
        _mark_gaps(ax, x[~shown], value[~shown], style["color"])
        counts = {"off the scale or unknown": (~shown).sum(), "without an error": (shown & ~bounded).sum()}
        notes = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
        noted = f"{name} ({notes})"
        noted = Math(noted, f"{name.tex} ({notes})") if isinstance(name, Math) else noted
        labels.append(noted if notes else name)
    if log:
        if not any(np.isfinite(line.get_ydata()).any() for line in handles):
            ax.set_ylim(0.1, 10)  # Matplotlib cannot choose a logarithmic range without data
        ax.set_yscale("log")
    add_legend(ax, handles, labels)
    return ax


def plot_densities(
    axes: Sequence[Array], densities: Mapping[str, Array], *, ax: Axes | None = None, names: str = "xy"
) -> Axes:
    """Draw densities given at the cell centres `axes`, whose letters are `names`.

    In 1D each is a line. In 2D the last is a filled map and the others are contours at 20%, 50% and 80%
    of their own peaks. In 3D the same is drawn of the (x, y) marginals.
    """
    shape = tuple(len(axis) for axis in axes)
    if not densities or not shape or min(shape) < 2:
        raise InputError("give at least one density, on a grid with two or more cells on each axis")
    for name, density in densities.items():
        if np.shape(density) != shape:
            raise InputError(f"the density {name!r} has shape {np.shape(density)}; give it shape {shape}")
    if len(axes) == 1:
        ax = labelled_axes(ax, Math(names[0]), "density")
        lines = [ax.plot(axes[0], m, **curve_style(k))[0] for k, m in enumerate(densities.values())]
        add_legend(ax, lines, list(densities))
        return ax

    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    ax = labelled_axes(ax, Math(names[0]), Math(names[1]))
    *others, last = (drawn_marginal(axes, density) for density in densities.values())
    # Grey leaves every colour free for the contours.
    image = ax.pcolormesh(axes[0], axes[1], last.T, cmap="Greys", vmin=0, shading="nearest", rasterized=True)
    ax.figure.colorbar(image, ax=ax, label="density" if len(axes) == 2 else "marginal density of $(x, y)$")
    for k, density in enumerate(others):
        style = curve_style(k)
        levels = np.array([0.2, 0.5, 0.8]) * np.max(density, where=np.isfinite(density), initial=0.0)
        if levels[0] > 0:
            ax.contour(*axes[:2], density.T, levels, colors=style["color"], linestyles=style["linestyle"])
    contours = [Line2D([], [], **curve_style(k)) for k in range(len(others))]
    add_legend(ax, [*contours, Patch(color="0.4")], list(densities))
    return ax


def plot_values(values: Mapping[str, float | None], *, title: str, ax: Axes | None = None) -> Axes:
    """Draw a few named numbers as bars, each with its value. None is "not known"."""
    ax = labelled_axes(ax, "value", "")
    lengths = [value if value is not None and np.isfinite(value) else 0.0 for value in values.values()]
    bars = ax.barh(range(len(values)), lengths, height=0.5, color=_COLOURS[0])
    ax.bar_label(bars, ["not known" if value is None else f"{value:.3g}" for value in values.values()], padding=4)
    ax.set_yticks(range(len(values)), [getattr(name, "tex", name) for name in values])
    ax.set_ylim(len(values), -1)
    ax.margins(x=0.2)
    return write_title(ax, title)


def value_label(symbol: str, value: float) -> Math:
    """Return the label "symbol = value"."""
    return Math(f"{symbol} = {value:g}", f"${symbol} = {typeset(f'{value:g}')}$")


def time_label(t: float, among: Iterable[float] = ()) -> Math:
    """Return the label "t = value". Among other times it is rounded to three digits, if those tell them apart."""
    rounded = [f"{one:.3g}" for one in among]
    return value_label("t", float(f"{t:.3g}") if 0 < len(rounded) == len(set(rounded)) and t < 1000 else t)


def drawn_moments(count: int, most: int) -> list[int]:
    """Return the indices of the times that a figure has room for, from the first to the last."""
    return sorted({round(k) for k in np.linspace(0, count - 1, most).tolist()})


def drawn_marginal(axes: Sequence[Array], density: Array) -> Array:
    """Integrate over all axes but the first two, by the midpoint rule."""
    for axis in reversed(axes[2:]):
        density = density @ np.gradient(axis)
    return np.asarray(density)


def _mark_gaps(ax: Axes, x: Array, value: Array, colour: str) -> None:
    for marker, height, chosen in (("^", 1, value > 0), ("v", 0, value <= 0), ("x", 0, np.isnan(value))):
        if chosen.any():
            edge = np.full(chosen.sum(), height)
            ax.plot(x[chosen], edge, marker, color=colour, transform=ax.get_xaxis_transform(), clip_on=False)


def curve_style(k: int) -> dict[str, Any]:
    rounds, colour = divmod(k, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[rounds % len(_DASHES)]}


def labelled_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=SIZE, layout="constrained")
    write_label(ax.set_xlabel(""), xlabel)
    write_label(ax.set_ylabel(""), ylabel)
    return ax


def add_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], size: str = "small") -> None:
    if not handles:
        return
    # The names go in afterwards: some versions of Matplotlib drop those that start with "_".
    legend = ax.legend(handles, [""] * len(handles), loc="best", fontsize=size)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        write_label(text, label)


def write_title(ax: Axes, title: str) -> Axes:
    """Set a title, if there is one. Its fixed place spares the layout a search."""
    if title:
        write_label(ax.set_title("", fontsize="medium", y=1.0), title)
    return ax


def write_label(place: Text, label: str) -> None:
    """Typeset `Math`, and show anything else letter for letter."""
    if isinstance(label, Math):
        place.set(text=label.tex, parse_math=True)
    else:
        # The setting outlives the text. Left on where it is harmless, it lets the user relabel with mathematics.
        place.set(text=label, parse_math="$" not in label, usetex=False)
