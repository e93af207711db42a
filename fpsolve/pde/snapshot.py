"""A law that was solved for, as a result that can be drawn and saved, and can serve as a start."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.laws import Law, Solved
from fpsolve.output.figures import plot_densities
from fpsolve.output.result import Presentable
from fpsolve.space.grid import Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Snapshot(Presentable, Solved):
    """A law, with its `density` and `density_error` on `grid`. Made by `Flow.at`.

    `law` is the law itself, or why a file could not state it. `letters` name the axes.
    """

    def __init__(
        self, law: Law | str, label: str, grid: Grid, density: Array, density_error: Array, letters: str = "xy"
    ) -> None:
        self.law, self.label, self.letters = law, label, letters
        self.grid, self.density, self.density_error = grid, density, density_error

    def as_law(self) -> Law:
        if isinstance(self.law, str):
            raise InputError(f"this law cannot serve as a start: {self.law}")
        return self.law

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the density."""
        return plot_densities(self.grid.axes, {self.label: self.density}, ax=ax, names=self.letters)

    def __repr__(self) -> str:
        return f"Snapshot({self.label}, on {self.grid})"
