"""Drifts and coefficients that change with time, on the links of a grid."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.discrete.regularity import Regularity
from fpsolve.formula.functions import Function
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.blur import tabulate
from fpsolve.space.grid import Domain, Grid, hull
from fpsolve.space.survey import Survey, survey
from fpsolve.tails.sinks import sinks
from fpsolve.terms.energy import form_of

SAME_PLACE = 1e-10  # features that two surveys put this close have not moved


class DrivenRegularity(Regularity):
    """A regularity that also surveys the drift, and whatever changes with time, at each of the times `views`.

    `terms` keeps only what is constant in time. The other potentials are `moving`, with their plain weights.
    """

    def __init__(self, problem: Problem, domain: Domain, box: Array, views: Array) -> None:
        super().__init__(problem, domain, box)
        self.views = views
        self.moving = [(c, V) for c, V in form_of(problem.energy.terms()).potentials if V.timed]
        self.terms = [pair for pair in self.terms if not any(V.timed for _, V in form_of([pair]).potentials)]
        self.form = form_of(self.terms)
        self._shapes: dict[tuple[Function, float], Survey] = {}
        self._settled: dict[Function, Survey] = {}  # the surveys that hold at all times
        for t in views:
            problem.at(t).check_periodic(domain)
        for f in [*problem.drift, *problem.coefficients, *(V for _, V in self.moving)]:
            seen = [self._shape(f, t) for t in (views if f.timed else views[:1])]
            for one in seen:
                self.note(one, one.finest)
            if all(_alike(one, seen[0]) for one in seen):
                self._settled[f] = seen[0]

    def covering(self, box: Array) -> "DrivenRegularity":
        return self if self.surveyed(box) else type(self)(self.problem, self.domain, box, self.views)

    @cached_property
    def lumps(self) -> Array | None:
        boxes = [super().lumps, None if self.problem.timed else sinks(self.problem, self.domain, self.box)]
        found = [box for box in boxes if box is not None]
        return hull(*found) if found else None

    def course(self, f: Function, grid: Grid) -> Callable[[float], Array]:
        """Return the map from a time to a drift or a moving potential on the cells of a grid."""
        seen, pointwise = self._settled.get(f), f.course(*grid.points)

        def table(t: float) -> Array:
            if seen and not seen.rough and all_finite(values := pointwise(t)):
                return values.ravel()
            return tabulate(f.at(t).finite, grid, seen or self._shape(f, t)._replace(rough=True))

        return table if f.timed else partial(lambda values, _: values, table(0.0))

    def power_table(self, f: Function, power: float, t: float, grid: Grid) -> Array:
        """Return a power of a diffusion or a mobility on the cells. It is the power that is blurred, if f is rough."""
        seen, frozen = self._settled.get(f) or self._shape(f, t)._replace(rough=True), f.at(t)
        return tabulate(lambda *x: frozen.finite(*x) ** power, grid, seen)

    def wall_links(self, grid: Grid, t: float) -> tuple[Array | float, Array | float]:
        """Return what singular walls bring to the links: a factor on the rates, and a part of z."""
        return 1.0, 0.0

    def _shape(self, f: Function, t: float) -> Survey:
        if (f, t) not in self._shapes:
            self._shapes[f, t] = survey(f.at(t), self.box, self.box.mean(axis=1), None)
        return self._shapes[f, t]


def _alike(one: Survey, other: Survey) -> bool:
    pairs = zip(one.features, other.features, strict=True)
    return one.rough == other.rough and all(len(a) == len(b) and np.allclose(a, b, 0, SAME_PLACE) for a, b in pairs)
