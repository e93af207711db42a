"""The problems along an interval of a parameter, on a box that moves with their equilibria."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.model.equation import Need, equation_of
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.problem import Problem
from fpsolve.model.snapshot import traced
from fpsolve.pde.branches import SPAN, DiscreteEnergies, Point
from fpsolve.pde.dynamics import first_regularity
from fpsolve.solvers.search import newton, search, wall_mass
from fpsolve.space.grid import SIDES, Grid, hull, lengths
from fpsolve.steady.clusters import FINE, affordable, bends, is_resolved

SEARCHES = {1: 13, 2: 6, 3: 4}  # places in the interval, its ends among them
SEARCH_RTOL = 1e-6  # which sets the depth of the boxes that are searched
WIDE = 4.0  # the ratio of the ends beyond which places are spaced by their logarithm
TOUCHING = 1e-8  # the mass at a wall of the box for which the box is widened
FINER = {1: 4.0, 2: 2.0, 3: 1.5}  # times as many cells on each axis, if a critical value is not sharp
UNEVEN = 1.1  # the power that spaces the searches, since round values of the parameter are often critical
WORTHWHILE = 1.2  # the least gain in cells for which all branches are followed again
CELL_MULTIPLE = 8  # so that each number of quarters of the cells is even


class Path:
    """The equilibria `found` at some places from 0 to SPAN, and grids that serve them all.

    The number of `cells` is fixed and the box moves smoothly, so that a branch is a smooth curve of arrays.
    """

    def __init__(self, make_problem: Callable[[float], Problem | KineticProblem], lo: float, hi: float) -> None:
        self.make_problem, self.lo, self.hi = make_problem, lo, hi
        self.is_kinetic = isinstance(make_problem(lo), KineticProblem)
        self.problem = lru_cache(64)(self._problem)
        self.found: dict[float, list[Reference]] = {}
        self._search(0.0)
        self.domain = self.problem(0.0).domain()
        for place in SPAN * np.linspace(0, 1, SEARCHES[self.domain.dimension])[1:] ** UNEVEN:
            self._search(float(place))
        if not self.found:
            raise NoEquilibriumError("no equilibrium was found in the interval; add walls, or a confining potential")
        grids = [[reference.grid for reference in references] for references in self.found.values()]
        if any(grid.dimension != self.domain.dimension for some in grids for grid in some):
            raise InputError("the dimension changes along the interval; keep it fixed")
        # A branch can go on towards the next search, so each box holds its neighbours too.
        nearby = [[grid for some in grids[max(k - 1, 0) : k + 2] for grid in some] for k in range(len(grids))]
        boxes = np.array([hull(*(grid.box for grid in some)) for some in nearby])
        spacings = [np.min([grid.spacing for grid in some], axis=0) for some in grids]
        own = np.array([hull(*(grid.box for grid in some)) for some in grids])
        self._lay_out(boxes, np.max(lengths(np.where(self.domain.is_free, boxes, own)) / spacings, axis=0))

    def value(self, place: float) -> float:
        """Return the parameter at a place."""
        lo, hi, share = self.lo, self.hi, place / SPAN
        if place in (0, SPAN):
            return hi if place else lo
        if lo * hi > 0 and max(hi / lo, lo / hi) > WIDE:
            return float(lo * (hi / lo) ** share)
        return float(lo + (hi - lo) * share)

    def energies(self, quarters: int = 4, margin: float = 0.0) -> DiscreteEnergies:
        """Return the energies with so many quarters of the cells, and `margin` more of them on each free side."""
        cells, box_at = self.cells * quarters // 4, self._box_at
        more = np.ceil(margin * cells)[:, None] * self.domain.is_free

        @lru_cache(8)
        def energy(place: float) -> DiscreteEnergy:
            problem, box = self.problem(place), box_at(place)
            domain = problem.domain()
            box = domain.clip(box)
            box = box + lengths(box)[:, None] * more / cells[:, None] * SIDES
            return DiscreteEnergy(
                Regularity(problem, domain, box), Grid(box, (cells + more.sum(axis=1)).tolist(), domain.periods)
            )

        return energy

    def seeds(self) -> list[Point]:
        """Return the equilibria that were found, on the grids of the path."""
        energies, seeds = self.energies(), []
        for place, references in self.found.items():
            for reference in references:
                if moved := newton(energies(place), reference.carried_to(energies(place))):
                    seeds.append(Point(moved, place))
        return seeds

    def improve(self, points: Sequence[Point], sharp: bool) -> bool:
        """Widen the box where points touch it, or refine cells that gave no `sharp` result. Return if it did."""
        knots, boxes, cells = np.array(list(self.found)), self._boxes.copy(), self.cells.astype(float)
        touching = [point.place for point in points if wall_mass(point.reference) > TOUCHING]
        if touching:
            after = knots.searchsorted(touching)
            near = np.unique(np.clip([after - 1, after], 0, len(knots) - 1))
            boxes[near] += lengths(boxes[near])[..., None] / 2 * SIDES
            cells *= 1 + self.domain.is_unbounded
        elif not all(is_resolved(point.reference) for point in points):
            cells *= np.maximum(np.max([bends(point.reference) for point in points], axis=0) / FINE, 1)
        elif not sharp:
            cells *= FINER[len(cells)]
        if affordable(cells).prod() < WORTHWHILE * self.cells.prod():
            return False
        self._lay_out(boxes, cells)
        return True

    def _lay_out(self, boxes: Array, cells: Array) -> None:
        """Move the box through those at the places of the searches, by cubics that stay between their ends."""
        from scipy.interpolate import PchipInterpolator

        self._boxes, self.cells = boxes, CELL_MULTIPLE * np.ceil(affordable(cells) / CELL_MULTIPLE).astype(int)
        knots = [-SPAN, *self.found, 2 * SPAN]
        self._box_at = PchipInterpolator(knots, [boxes[0], *boxes, boxes[-1]])

    def _problem(self, place: float) -> Problem:
        equation = equation_of(traced(self.make_problem(self.value(place)))[0])
        equation.require([Need.FREE_ENERGY], "continuation")
        if isinstance(equation.problem, KineticProblem) != self.is_kinetic:
            raise InputError("the problem is kinetic in only a part of the interval; keep to one kind")
        # The equilibria of a kinetic problem are those of its positions, times a Maxwellian, and as stable as those.
        return equation.problem.spatial if isinstance(equation.problem, KineticProblem) else equation.species[0]

    def _search(self, place: float) -> None:
        problem = self.problem(place)
        with suppress(NoEquilibriumError):
            if states := search(first_regularity(problem, problem.domain(), None, SEARCH_RTOL)[0]):
                self.found[place] = states
