"""The two quotients, and the search on one grid for the local minima that may be least."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.optimal.form import DirichletForm
from fpsolve.optimal.quotients import Minimum, descend, eigenfunctions
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import interpolate

RIVAL = 1.03  # a quotient within this factor of the least may overtake it on finer grids
MODES = 3  # eigenfunctions that may be rivals, or that lead to one
LATTICE = {1: 12, 2: 5}  # point sources on each axis
MOST_PEAKS = 24  # of the density, that get a source of their own
MODE_ANGLE, POINT_ANGLE = 0.5, 1.2  # at which descents start: near the constants, and with little left of them
GLANCE = 1e-7  # the relative fall at which a descent of the search ends
ALIKE = 1e-5  # quotients this close are taken for one minimum, or its mirror image


class Branch(NamedTuple):
    """A local minimum on the grid of the search, and its place among the others."""

    grid: Grid
    minimum: Minimum
    rank: int


@dataclass(frozen=True)
class Inequality:
    """What sets one quotient apart."""

    name: ClassVar[str]

    def height(self, b: Array) -> Array:
        """Return the function of b = −log m whose squared slope is the quotient of a far bump."""
        raise NotImplementedError

    def minima(self, form: DirichletForm) -> list[Minimum]:
        """Return local minima, in ascending order."""
        raise NotImplementedError

    def follow(self, form: DirichletForm, branch: Branch) -> Minimum:
        """Return the same local minimum on another grid."""
        raise NotImplementedError

    def branches(self, form: DirichletForm) -> list[Branch]:
        """Return the least minimum and its rivals."""
        minima = self.minima(form)
        return [Branch(form.grid, one, k) for k, one in enumerate(minima) if one.quotient <= RIVAL * minima[0].quotient]


class Poincare(Inequality):
    """λ Var f ≤ E|∇f|²."""

    name = "the Poincaré constant"

    def height(self, b: Array) -> Array:
        return b / 2

    def minima(self, form: DirichletForm) -> list[Minimum]:
        return eigenfunctions(form, MODES)

    def follow(self, form: DirichletForm, branch: Branch) -> Minimum:
        return eigenfunctions(form, branch.rank + 1)[-1]


class LogSobolev(Inequality):
    """ρ Ent f² ≤ E|∇f|²."""

    name = "the log-Sobolev constant"

    def height(self, b: Array) -> Array:
        return np.sqrt(np.maximum(b, 0.0))

    def minima(self, form: DirichletForm) -> list[Minimum]:
        """Descend from each slow mode, both ways, and from the potential of a point source in each part of the box.

        In one dimension the best of those potentials is within a fixed factor of the infimum (Bobkov and Götze).
        """
        modes = eigenfunctions(form, form.grid.dimension + 1)
        found = [descend(form, mode.source, side * MODE_ANGLE, GLANCE) for mode in modes for side in (1, -1)]
        for cell in _source_cells(form):
            found.append(descend(form, 1.0 * (np.arange(form.grid.size) == cell), POINT_ANGLE, GLANCE))
        return distinct(found)

    def follow(self, form: DirichletForm, branch: Branch) -> Minimum:
        return descend(form, carried(branch.grid, branch.minimum.source, form.grid), branch.minimum.angle)


def distinct(found: list[Minimum]) -> list[Minimum]:
    """Return the minima in ascending order, each once."""
    found = sorted((one for one in found if one.quotient > 0), key=lambda one: one.quotient)
    return [one for k, one in enumerate(found) if not k or one.quotient > (1 + ALIKE) * found[k - 1].quotient]


def carried(old: Grid, values: Array, new: Grid) -> Array:
    """Return flat values on another grid, with zero beyond the box of the old one."""
    inside = np.True_
    for x, (lo, hi) in zip(new.points, old.box, strict=True):
        inside = inside & (lo <= x) & (x <= hi)
    return np.where(inside.ravel(), interpolate(old, values, new.axes), 0.0)


def _source_cells(form: DirichletForm) -> list[int]:
    """Return a lattice of cells, and the peaks of the density: the pinned ones, and the faintest of the rest."""
    from scipy.ndimage import maximum_filter

    shape, heights = form.grid.shape, form.log_mass
    lattice = np.ix_(*(np.linspace(0, n - 1, LATTICE[len(shape)]).astype(int) for n in shape))
    peaks = np.flatnonzero(maximum_filter(heights.reshape(shape), 3).ravel() == heights)
    faintest = peaks[heights[peaks].argsort()[:MOST_PEAKS]]
    return np.unique([*np.ravel_multi_index(lattice, shape).ravel(), *faintest, *form.pins]).tolist()  # type: ignore[no-any-return]


POINCARE, LOG_SOBOLEV = Poincare(), LogSobolev()
