"""The arrays to which terms reduce on a grid. All are flat, and act on the masses of the cells."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.functions import Function
from fpsolve.space.grid import Grid
from fpsolve.terms.surveys import Surveys


class FieldParts:
    """The mean field's share of U[m]/D: offset + Σ kernel * m + Σ shape (probe · m) + Σ nonlinear(m).

    Its share of F/D is m · (offset + half the linear parts) + Σ values(m). Steps run compiled while each of the
    nonlinear parts is also `bent`, a pair of a weight c and features φ that stands for c ∇g(φ · m) · φ.
    """

    def __init__(self, surveys: Surveys, grid: Grid) -> None:
        self.surveys, self.grid = surveys, grid
        self.offset = np.zeros(grid.size)
        self.kernels: list[Array] = []
        self.shapes: list[Array] = []
        self.probes: list[Array] = []
        self.nonlinear: list[Callable[[Array], Array]] = []
        self.bent: list[tuple[float, Array]] = []
        self.values: list[Callable[[Array], float]] = []

    def table(self, f: Function) -> Array:
        """Return a function on the cells. It must have been added to the surveys."""
        return self.surveys.table(f, self.grid)

    def add_product(self, shape: Array, probe: Array) -> None:
        """Add the field shape · ∫probe dm, whose energy is ½ ∫shape dm ∫probe dm."""
        self.shapes.append(shape)
        self.probes.append(probe)

    def add_nonlinear(self, potential: Callable[[Array], Array], value: Callable[[Array], float]) -> None:
        """Add any field, as a function of one row of masses or of several, and its energy."""
        self.nonlinear.append(potential)
        self.values.append(value)


class Coupling:
    """The field that one population feels from the law ν of population `of`, or for None from the mixture."""

    def __init__(self, surveys: Surveys, grid: Grid) -> None:
        self.surveys, self.grid = surveys, grid
        self.products: list[tuple[Array, Array, int | None]] = []  # shape · ∫probe dν
        self.kernels: list[tuple[float, Function, int | None]] = []  # weight · W * ν
