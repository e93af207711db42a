"""Results as HTML, for notebooks and reports.

A result is shown by its `repr`, its `_table()` if it has one, and its `plot`. A notebook must not wait for a solve,
so a result whose `plot` may start one has a `_sketch(ax)` that draws what is at hand, or None for no figure.
Likewise `_table(quick=True)` returns None rather than solve.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Table
from fpsolve.output.claims import panels
from fpsolve.output.figures import SIZE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCREEN_DPI = 90


def html_of(result: Any, quick: bool = True) -> str:
    """Return HTML for a result, figure, axes, `Estimate` or text, or for a list or dict of them."""
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    if isinstance(result, Axes | Figure):
        return _picture(result.figure, 150)
    if isinstance(result, Table):
        return result.to_html()
    if not hasattr(result, "plot"):
        return str(result._repr_html_()) if hasattr(result, "_repr_html_") else _plain(result, quick)
    parts = [f"<pre>{escape(str(result))}</pre>"]
    if hasattr(result, "_table") and (table := result._table(quick=quick)):
        parts.append(table.to_html())
    if draw := getattr(result, "_sketch", result.plot) if quick else result.plot:
        figure = figure_of(draw, len(result) if isinstance(result, Mapping | tuple) else None)
        parts.append(_picture(figure, SCREEN_DPI if quick else 150))
    return "<div>" + "\n".join(parts) + "</div>"


def figure_of(draw: Callable[..., Any], count: int | None = None) -> Figure:
    """Return a figure drawn by `draw(ax=...)`, or by `draw(axes)` on `count` panels. It needs no display."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=SIZE, layout="constrained")
    if count is None:
        draw(ax=figure.add_subplot())
    else:
        draw(panels(count, None, figure))
    return figure


def image(data: bytes, kind: str, description: str, width: float) -> str:
    """Return an <img> that holds its own data."""
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{escape(description)}" width="{width:.0f}" style="max-width:100%" src="{source}">'


def _picture(figure: Any, dpi: int) -> str:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=dpi)
    labels = [f"{ax.get_ylabel()} against {ax.get_xlabel()}" for ax in figure.axes if ax.get_xlabel()]
    return image(data.getvalue(), "png", "; ".join(labels) or "figure", figure.get_figwidth() * SCREEN_DPI)


def _plain(item: Any, quick: bool) -> str:
    if isinstance(item, Mapping):
        if all(isinstance(value, Estimate | str | int | float) for value in item.values()):
            return Table(["name", "value"], list(item.items())).to_html()
        return "\n".join(f"<h3>{escape(str(name))}</h3>{html_of(value, quick)}" for name, value in item.items())
    if type(item) in (list, tuple):
        return "\n".join(html_of(entry, quick) for entry in item)
    return f"<pre>{escape(str(item))}</pre>"
