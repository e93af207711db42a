"""Figures as images inside HTML."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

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
    caption: str = ""

    def _repr_html_(self) -> str:
        shown = image(self.png, "png", self.description, self.width)
        return f"<figure>{shown}<figcaption>{escape(self.caption)}</figcaption></figure>" if self.caption else shown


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
    return picture_from(figure, canvas.print_png)  # `savefig` would draw everything twice


def image(data: bytes, kind: str, description: str, width: float) -> str:
    """Return an <img> that holds its own data."""
    source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return f'<img alt="{escape(description)}" width="{width:.0f}" style="max-width:100%" src="{source}">'


def picture_from(figure: Figure, write: Callable[[io.BytesIO], object]) -> Picture:
    write(data := io.BytesIO())
    labels = [f"{ax.get_ylabel()} against {ax.get_xlabel()}" for ax in figure.axes if ax.get_xlabel()]
    return Picture(data.getvalue(), "; ".join(labels) or "figure", figure.get_figwidth() * SCREEN_DPI)
