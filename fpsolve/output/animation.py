"""A density that moves, as a GIF."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fpsolve.arrays import Array, positive_number
from fpsolve.errors import InputError
from fpsolve.output.display import SCREEN_DPI, image
from fpsolve.output.figures import SIZE, drawn_marginal, plot_densities, time_label
from fpsolve.runtime.atomic import as_path, write_file

SHORTEST, LONGEST = 20, 600_000  # milliseconds for a frame: browsers slow down shorter ones, and GIF holds no longer


@dataclass(frozen=True, repr=False)
class Animation:
    """The bytes of a `gif`, which a notebook plays."""

    gif: bytes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the GIF."""
        if as_path(path).suffix.lower() != ".gif":
            raise InputError(f"an animation is saved as a GIF; end the name {path} in .gif")
        write_file(path, self.gif)

    def _repr_html_(self) -> str:
        return image(self.gif, "gif", "the density over time", SIZE[0] * SCREEN_DPI)

    def __repr__(self) -> str:
        return f"Animation(a GIF of {len(self.gif) / 1000:.0f} kB)"


def animate(axes: Sequence[Array], times: Array, densities: Array, fps: float, names: str = "xy") -> Animation:
    """Draw one frame for each time, all on one scale. A point mass at time zero does not set that scale."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure
    from PIL import Image

    duration = float(np.clip(1000 / positive_number(fps, "fps"), SHORTEST, LONGEST))
    figure = Figure(figsize=SIZE, dpi=SCREEN_DPI, layout="constrained")
    canvas, ax = FigureCanvasAgg(figure), figure.add_subplot()
    plot_densities(axes, {"": densities[0]}, ax=ax, names=names)
    if legend := ax.get_legend():
        legend.remove()
    shown = np.array([drawn_marginal(axes, density) for density in densities])
    spread_out = np.count_nonzero(shown.reshape(len(times), -1), axis=1) > 1
    top = np.max(shown[spread_out], where=np.isfinite(shown[spread_out]), initial=0.0) or 1.0
    frames = []
    for t, density in zip(times, shown, strict=True):
        if len(axes) == 1:
            ax.lines[0].set_ydata(density)
            ax.set_ylim(0, 1.05 * top)
        else:
            ax.collections[0].set(array=density.T, clim=(0, top), cmap="viridis")
        ax.set_title(time_label(t).tex)
        canvas.draw()  # type: ignore[no-untyped-call]
        figure.set_layout_engine("none")  # later frames keep the first one's layout
        frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))  # type: ignore[no-untyped-call]
    data = io.BytesIO()
    frames[0].save(data, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0)
    return Animation(data.getvalue())
