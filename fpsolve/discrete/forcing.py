"""Drifts and coefficients that change with time, on the links of a grid."""

from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.discrete.pair_tables import PairKernel
from fpsolve.discrete.regularity import Regularity
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.formula.separation import JUMPS, KINKS, breaks
from fpsolve.model.diffusion import trial_law
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.blur import tabulate
from fpsolve.space.grid import Domain, Grid, Points, hull
from fpsolve.space.lines import Feature
from fpsolve.space.survey import Survey, survey
from fpsolve.tails.felt import weighted_places
from fpsolve.tails.sinks import sinks
from fpsolve.terms.energy import form_of
from fpsolve.terms.surveys import TIE

SAME_PLACE = 1e-10  # features that two surveys put this close have not moved


class DrivenRegularity(Regularity):
    """A regularity that also surveys the drift, and whatever changes with time, at each of the times `views`.

    `terms` keeps only what is constant in time. The other potentials are `moving`, with their plain weights.
    """

    def __init__(self, problem: Problem, domain: Domain, box: Array, views: Array) -> None:
        super().__init__(problem, domain, box)
        self.views, self.bare, self.law = views, problem.without_means(), problem.typical or trial_law(domain)
        self.moving = [(c, V) for c, V in form_of(problem.energy.terms()).potentials if V.timed]
        self.terms = [pair for pair in self.terms if not any(V.timed for _, V in form_of([pair]).potentials)]
        self.form = form_of(self.terms)
        self._shapes: dict[tuple[Function, float], Survey] = {}
        self.settled: dict[Function, Survey] = {}  # the surveys that hold at all times
        for t in views:
            problem.at(t).check_periodic(domain)
        self.has_seam = any(problem.at(t).jumps_at_seam(domain) for t in views)
        self.rough |= self.has_seam
        for f in [
            *problem.drift,
            *self.bare.drift,
            *problem.coefficients,
            *problem.features,
            *(V for _, V in self.moving),
        ]:
            seen = [self._shape(f, t) for t in (views if f.timed else views[:1])]
            for one in seen:
                self.note(one, one.finest)
            if all(_alike(one, seen[0]) for one in seen):
                self.settled[f] = seen[0]
            if f.means:
                self._note_breaks(f)
        self.kernels = [[PairKernel(K, domain, box) for K in force.functions] for force in problem.pair_forces]
        for kernel in chain(*self.kernels):
            self.note(kernel.seen, kernel.seen.spacing)
            self.rough |= kernel.has_seam or (kernel.is_cut and domain.has_walls)
        self.has_field |= problem.feels_law

    def _note_breaks(self, f: Function) -> None:
        """Note the jumps and kinks of a function with means, which one law need not show."""
        jumps, kinks = (breaks(f, len(self.box), kinds) for kinds in (JUMPS, KINKS))
        if (True, True) in jumps:
            raise InputError(f"{f.role} jumps at a place that moves with E[...]; on grids smooth it, as with tanh")
        self.jumps_in_time |= any(of_law for _, of_law in jumps | kinks)
        if any(of_place for of_place, _ in jumps | kinks):
            self.rough = True
            if f in self.settled:
                self.settled[f] = self.settled[f]._replace(rough=True)

    def seen_at(self, f: Function, t: float) -> Survey:
        """Return the survey by which a function is put on the cells at a time."""
        return self.settled.get(f) or self._shape(f, t)._replace(rough=True)

    def typical_masses(self, grid: Grid) -> Array:
        """Return masses that have no symmetry, and lie about where the typical law does."""
        logs, weights = np.zeros(grid.shape), self.law.weights.ravel()
        for x, own, h in zip(grid.points, self.law.flat_points(), grid.spacing, strict=True):
            width = np.sqrt(np.cov(own, aweights=weights, ddof=0)) + h
            s = (x - own @ weights) / width
            logs = logs - s**2 / 2 + np.sin(s + 1) / 4
        mass = np.exp(logs - logs.max()).ravel()
        return np.asarray(mass / mass.sum())

    def frozen(self, f: Function, t: float) -> Function:
        """Return a function at a time, and at the typical law."""
        return f.at(t).given(self.law.expect)

    def covering(self, box: Array) -> "DrivenRegularity":
        return self if self.surveyed(box) else type(self)(self.problem, self.domain, box, self.views)

    @cached_property
    def lumps(self) -> Array | None:
        boxes = [super().lumps]
        if self.problem.features and not np.isnan(places := weighted_places(self.problem, self.domain, self.law)).all():
            boxes.append(places)
        found = [box for box in boxes if box is not None]
        return hull(*found) if found else None

    @cached_property
    def sinks(self) -> Array | None:
        return None if self.problem.timed else sinks(self.problem.given(self.law), self.domain, self.box)

    def course(self, f: Function, grid: Grid) -> Callable[[float], Array]:
        """Return the map from a time to a drift or a moving potential on the cells of a grid."""
        seen, sides = self.settled.get(f), [f.course(*grid.points)]
        if self.has_seam:  # a link across it lies half on each side
            sides = [f.course(*self._wrapped(grid.points, tie)) for tie in (TIE, -TIE)]

        def pointwise(t: float) -> Array:
            return (sides[0](t) + sides[1](t)) / 2 if self.has_seam else sides[0](t)

        def table(t: float) -> Array:
            if seen and not seen.rough and all_finite(values := pointwise(t)):
                return values.ravel()
            shape = seen or self._shape(f, t)._replace(rough=True)
            if not self.has_seam:
                return tabulate(f.at(t).finite, grid, shape)
            ends = zip(shape.features, self.domain.box[:, 1].tolist(), grid.periods, strict=True)
            cuts = tuple(
                (*own, Feature(hi, 0.0), *(one._replace(centre=one.centre + L) for one in own)) if L else own
                for own, hi, L in ends
            )
            return tabulate(lambda *x: f.at(t).finite(*self._wrapped(x, 0.0)), grid, shape._replace(features=cuts))

        return table if f.timed else partial(lambda values, _: values, table(0.0))

    def power_table(self, f: Function, power: float, t: float, grid: Grid) -> Array:
        """Return a power of a diffusion or a mobility on the cells. It is the power that is blurred, if f is rough."""
        seen, frozen = self.settled.get(f) or self._shape(f, t)._replace(rough=True), f.at(t)
        return tabulate(lambda *x: frozen.finite(*x) ** power, grid, seen)

    def wall_links(self, grid: Grid) -> Callable[[float], tuple[Array | float, Array | float]]:
        """Return what singular walls bring to the links at a time: a factor on the rates, and a part of z."""
        return lambda _: (1.0, 0.0)

    def _wrapped(self, x: Points, tie: float) -> Points:
        """Return the points within the box. The sign of `tie` sends one on a seam to its low or its high end."""
        axes = zip(x, self.domain.box[:, 0].tolist(), self.domain.periods, strict=True)
        return tuple(s - L * np.floor((s - lo) / L + tie) if L else s for s, lo, L in axes)

    def _shape(self, f: Function, t: float) -> Survey:
        if (f, t) not in self._shapes:
            self._shapes[f, t] = survey(self.frozen(f, t), self.box, self.box.mean(axis=1), None)
        return self._shapes[f, t]


def _alike(one: Survey, other: Survey) -> bool:
    pairs = zip(one.features, other.features, strict=True)
    return one.rough == other.rough and all(len(a) == len(b) and np.allclose(a, b, 0, SAME_PLACE) for a, b in pairs)
