"""The two quotients, and the search on one grid for the local minima that may be least."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.optimal.form import DirichletForm
from fpsolve.optimal.quotients import Minimum, descend, eigenfunctions, slide
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import interpolate

RIVAL = 1.03  # a quotient within this factor of the least may overtake it on finer grids
LATTICE = {1: 12, 2: 5}  # point sources on each axis
MOST_FLATS = 24  # places where the density is flatter than around, that get a source of their own
MODE_ANGLE, POINT_ANGLE = 0.5, 1.2  # at which descents start: near the constants, and with little left of them
GLANCE = 1e-7  # the relative fall at which a descent of the search ends
FIRST_STEPS, SECOND_STEPS = 8, 40  # of every descent, and then of those within this factor of the best:
PROMISING = 1.15
SETTLED = 2e-6  # the error of a descent that is good enough for the search
ENDED = 1e-9  # and of one that is finished
APART = 0.5  # a function with a smaller cosine to the constants is a bump apart from the bulk
SAME_SHAPE, SAME_FUNCTION = 0.7, 0.9  # cosines beyond which two descents lead to one minimum
DEPLETED = 0.9  # the largest share of the mass at a place that a law made of an eigenfunction lacks
BULK = 25.0  # the fall of log m within which that law is exact
SMALL_ANGLE = 1e-3  # its square is the relative excess of the quotient over λ/2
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
    rival: ClassVar[float] = RIVAL

    def height(self, b: Array) -> Array:
        """Return the function of b = −log m whose squared slope is the quotient of a far bump."""
        raise NotImplementedError

    def minima(self, form: DirichletForm) -> list[Minimum]:
        """Return local minima, in ascending order."""
        raise NotImplementedError

    def follow(self, form: DirichletForm, branch: Branch) -> Minimum:
        """Return the same local minimum on another grid."""
        raise NotImplementedError

    def log_ratio(self, form: DirichletForm, minimum: Minimum) -> Array:
        """Return log h on the cells, for the law h m that stands for a minimiser."""
        raise NotImplementedError

    def branches(self, form: DirichletForm) -> list[Branch]:
        """Return the least minimum and its rivals."""
        minima = self.minima(form)
        return [
            Branch(form.grid, one, k) for k, one in enumerate(minima) if one.quotient <= self.rival * minima[0].quotient
        ]


class Poincare(Inequality):
    """λ Var f ≤ E|∇f|²."""

    name = "the Poincaré constant"

    def height(self, b: Array) -> Array:
        return b / 2

    def minima(self, form: DirichletForm) -> list[Minimum]:
        return eigenfunctions(form, form.grid.dimension + 1)

    def follow(self, form: DirichletForm, branch: Branch) -> Minimum:
        modes = eigenfunctions(form, branch.rank + 1)
        return modes[-1] if modes else Minimum(np.nan, form.root, form.root)

    def log_ratio(self, form: DirichletForm, minimum: Minimum) -> Array:
        """Return log(1 + εg) for the eigenfunction g, with the sign that allows the larger ε. Far out it levels off."""
        g = form.values_of(minimum.source)
        bulk = g[form.log_mass > form.log_mass.max() - BULK]
        sign = 1.0 if bulk.max() >= -bulk.min() else -1.0
        size = DEPLETED / max(-(sign * bulk).min(), DEPLETED)
        return np.log1p(np.maximum(sign * size * g, -DEPLETED))


class LogSobolev(Inequality):
    """ρ Ent f² ≤ E|∇f|²."""

    name = "the log-Sobolev constant"

    def height(self, b: Array) -> Array:
        return np.sqrt(np.maximum(b, 0.0))

    def minima(self, form: DirichletForm) -> list[Minimum]:
        """Descend from each slow mode, both ways, and from the potential of a point source in each part of the box.

        In one dimension the best of those potentials is within a fixed factor of the infimum (Bobkov and Götze).
        """
        size, modes = form.grid.size, eigenfunctions(form, form.grid.dimension + 1)
        if not modes:
            return []
        starts = [(mode.source, side * MODE_ANGLE) for mode in modes for side in (1, -1)]
        starts += [(1.0 * (np.arange(size) == cell), POINT_ANGLE) for cell in _source_cells(form)]
        glimpses = distinct([descend(form, *start, GLANCE, FIRST_STEPS) for start in starts])
        found = [descend(form, modes[0].source, 0.0, GLANCE, FIRST_STEPS)]
        for k, one in enumerate(glimpses):
            promising = one.quotient < PROMISING * glimpses[0].quotient
            if promising and not any(_overlap(form, one, other) for other in glimpses[:k]):
                two = descend(form, one.source, one.angle, GLANCE, SECOND_STEPS)
                found.append(slide(form, two) if _is_sliding(two, SETTLED) else two)
        # Where the quotient is nearly flat, as a Gaussian's is, descents pause on the way to one and the same minimum.
        minima: list[Minimum] = []
        for one in distinct(found):
            if minima and one.quotient < RIVAL * minima[0].quotient and not any(_overlap(form, one, m) for m in minima):
                one = _finished(form, one.source, one.angle)
            if not any(_overlap(form, one, other) for other in minima):
                minima.append(one)
        return distinct(minima)

    def follow(self, form: DirichletForm, branch: Branch) -> Minimum:
        return _finished(form, carried(branch.grid, branch.minimum.source, form.grid), branch.minimum.angle)

    def log_ratio(self, form: DirichletForm, minimum: Minimum) -> Array:
        """Return log f². Where the infimum is approached at the constants, f is one that is near them."""
        best = _finished(form, minimum.source, minimum.angle)
        angle = np.arctan(np.tan(best.angle))
        angle = np.copysign(max(abs(angle), SMALL_ANGLE), angle)
        return np.asarray(2 * np.log(abs(np.cos(angle) + np.sin(angle) * form.values_of(best.source)) + 1e-300))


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


def squared_slopes(values: Array, grid: Grid) -> Array:
    """Return |∇f|² from values in the shape of a grid."""
    return sum((np.gradient(values, h, axis=k) ** 2 for k, h in enumerate(grid.spacing)), 0 * values)


def _finished(form: DirichletForm, source: Array, angle: float) -> Minimum:
    """Descend to round-off, by whichever method suits the function."""
    found = descend(form, source, angle, steps=SECOND_STEPS)
    if _is_sliding(found, ENDED):
        found = slide(form, found)
    return found if found.noise < ENDED else descend(form, found.source, found.angle)


def _is_sliding(minimum: Minimum, noise: float) -> bool:
    return bool(minimum.noise > noise and abs(np.cos(minimum.angle)) < APART)


def _overlap(form: DirichletForm, one: Minimum, other: Minimum) -> bool:
    functions = one.function(form.root) @ other.function(form.root)
    return bool(abs(one.shape @ other.shape) > SAME_SHAPE and abs(functions) > SAME_FUNCTION)


def _source_cells(form: DirichletForm) -> list[int]:
    """Return a lattice of cells, the deep wells, and the local minima of |∇b|²/b, for b = −log m from its peak on."""
    from scipy.ndimage import minimum_filter

    grid, b = form.grid, 1 + form.log_mass.max() - form.log_mass.reshape(form.grid.shape)
    lattice = np.ix_(*(np.linspace(0, n - 1, LATTICE[grid.dimension]).astype(int) for n in grid.shape))
    quotients = squared_slopes(b, grid) / b
    flats = np.flatnonzero(minimum_filter(quotients, 3) == quotients)
    flats = flats[quotients.ravel()[flats].argsort()[:MOST_FLATS]]
    return sorted({*np.ravel_multi_index(lattice, grid.shape).ravel().tolist(), *flats.tolist(), *form.pins.tolist()})


POINCARE, LOG_SOBOLEV = Poincare(), LogSobolev()
