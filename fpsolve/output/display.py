"""Results as HTML, for notebooks and reports.

A result is shown by its `repr`, its `_table()` if it has one, and its `plot`. A notebook must not wait for a solve,
so a result whose `plot` may start one has a `_sketch(ax)` that draws what is at hand, or None for no figure.
Likewise `_table(quick=True)` returns None rather than solve.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Table
from fpsolve.output.claims import panels
from fpsolve.output.figures import SIZE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCREEN_DPI, PRINT_DPI = 90, 150


class Picture(NamedTuple):
    """A figure as a PNG, with its description and its width on a screen."""

    png: bytes
    description: str
    width: float

    def _repr_html_(self) -> str:
        return image(self.png, "png", self.description, self.width)


def html_of(result: Any, quick: bool = True) -> str:
    """Return HTML for a result, figure, axes, `Estimate` or text, or for a list or dict of them."""
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    if isinstance(result, Axes | Figure):
        figure: Any = result.figure
        return _picture(figure, partial(figure.savefig, format="png", dpi=PRINT_DPI))._repr_html_()
    if isinstance(result, Table):
        return result.to_html()
    if not hasattr(result, "plot"):
        return str(result._repr_html_()) if hasattr(result, "_repr_html_") else _plain(result, quick)
    parts = [f"<pre>{escape(str(result))}</pre>"]
    if hasattr(result, "_table") and (table := result._table(quick=quick)):
        parts.append(table.to_html())
    if draw := getattr(result, "_sketch", result.plot) if quick else result.plot:
        count = len(result) if isinstance(result, Mapping | tuple) else None
        parts.append(picture_of(draw, count, SCREEN_DPI if quick else PRINT_DPI)._repr_html_())
    return "<div>" + "\n".join(parts) + "</div>"


def picture_of(draw: Callable[..., Any], count: int | None = None, dpi: int = PRINT_DPI) -> Picture:
    """Return what `draw(ax=...)` draws, or `draw(axes)` on `count` panels. It needs no display."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=SIZE, dpi=dpi, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    if count is None:
        draw(ax=figure.add_subplot())
    else:
        draw(panels(count, None, figure))
    return _picture(figure, canvas.print_png)  # `savefig` would draw everything twice


def image(data: bytes, kind: str, description: str, width: float) -> str:
    """Return an <img> that holds its own data."""
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{escape(description)}" width="{width:.0f}" style="max-width:100%" src="{source}">'


def _picture(figure: Figure, write: Callable[[io.BytesIO], object]) -> Picture:
    write(data := io.BytesIO())
    labels = [f"{ax.get_ylabel()} against {ax.get_xlabel()}" for ax in figure.axes if ax.get_xlabel()]
    return Picture(data.getvalue(), "; ".join(labels) or "figure", figure.get_figwidth() * SCREEN_DPI)


def _plain(item: Any, quick: bool) -> str:
    if isinstance(item, Mapping):
        if all(isinstance(value, Estimate | str | int | float) for value in item.values()):
            return Table(["name", "value"], list(item.items())).to_html()
        return "\n".join(f"<h3>{escape(str(name))}</h3>{html_of(value, quick)}" for name, value in item.items())
    if type(item) in (list, tuple):
        return "\n".join(html_of(entry, quick) for entry in item)
    return f"<pre>{escape(str(item))}</pre>"
