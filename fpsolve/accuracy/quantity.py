"""What the estimator needs to know of a quantity, in order to choose grids for it and bound its error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run
from fpsolve.model.equation import Need
from fpsolve.space.grid import hull


class Reading(NamedTuple):
    """Values on one grid, in shape (entries, ...), and the sizes that their errors are relative to."""

    values: Array
    scale: Array


class Quantity:
    """Some entries, each measured on the row of a run that `rows` names. Methods take the entries wanted."""

    rows: Indices
    name = "this measure"  # what a refusal calls it
    needs: tuple[Need, ...] = ()  # what the equation must have, for it to mean anything
    shape: tuple[int, ...] = ()  # of one entry
    logarithmic = False  # whether it decays exponentially in time
    rough = False  # whether it brings other errors than even powers of the spacing
    pointwise = True  # whether reading it adds no error of low order, so that the corrected scheme is of use
    heavy = False  # whether its error falls only like a power of the size of the box
    windowed = False  # whether it reads a run through `Run.window`, so that many entries are best taken in blocks
    searched = False  # whether the place of its integrand depends on its value
    most_growth = np.inf  # of the box, for the runs from which such an error is extrapolated
    spacing: Array | float = np.inf  # what the finest grid must reach
    most_cells = np.inf  # a limit of its own, if reading it costs more than a run
    reach: Array | None = None  # for each entry, a box that must be covered, or NaN

    @property
    def box_safety(self) -> float:
        """The error of a box, over the change that a wider one makes."""
        return 2.0

    def cover(self, box: Array) -> None:
        """Add a box to the reach of every entry."""
        boxes = np.tile(box, (len(self.rows), 1, 1))
        self.reach = boxes if self.reach is None else hull(self.reach, boxes)

    def read(self, run: Run, entries: Indices) -> Reading:
        raise NotImplementedError

    def integrands(self, run: Run, entries: Indices) -> Array:
        """Return, for each entry, in proportion, how much each point of `self.axes(run)` matters."""
        run, rows = run.window(self.rows[entries])
        return run.masses[rows]

    def axes(self, run: Run) -> Sequence[Array]:
        return run.grid.axes

    def follows_mass(self, entries: Indices) -> bool:
        """Return whether some entries can be read from a run whose box leaves out a part of m∞."""
        return False

    def exponents(self, entries: Indices) -> Array:
        """Return for each entry the p for which its integrand is like hᵖm∞."""
        return np.ones(len(entries))

    def unexplored(self, entries: Indices, box: Array) -> Mask:
        """Return for each entry, axis and side whether its integrand, as last read, may peak again beyond a box."""
        return np.zeros((len(entries), *box.shape), dtype=bool)

    def conditions(self, entries: Indices) -> Array:
        """Return by how much each entry magnifies a relative error of φ, as far as earlier readings show."""
        return np.ones(len(entries))

    def floor(self, run: Run, reading: Reading) -> Array:
        """Return the round-off in the values."""
        return run.noise * np.maximum(abs(reading.values), reading.scale)

    def remainder(self, first: Run, last: Run, entries: Indices, unseen: Mask) -> Array | float:
        """Bound what a heavy tail adds that follows no power of the size of the box, from runs on two boxes.

        The entries that are `unseen` have a limit that cannot be told from zero.
        """
        return 0.0

    def unresolved(self, run: Run, entries: Indices) -> Array | float:
        """Bound an error that all grids up to this one share, and that a finer one may remove."""
        return 0.0

    def is_washed_out(self, coarser: Run, finest: Run, entries: Indices) -> Mask | bool:
        """Return for each entry whether the grids smear the law so much that none of them can show it."""
        return False

    def negligible(self, run: Run) -> float:
        """Return an error that is worth reporting even if it exceeds the value."""
        return 0.0

    def smoothed(self, errors: Array) -> Array:
        """Return the errors, raised where neighbouring values show that one is small by luck."""
        return errors


ONLY = np.zeros(1, dtype=np.int64)
