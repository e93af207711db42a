"""A problem's energy within a box: how fine a grid its functions need, and their tables on the cells."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.functions import Function, enclosed
from fpsolve.kernels.formulas import Tree
from fpsolve.kernels.outer import assemble, evaluate
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.blur import tabulate
from fpsolve.space.convolution import offsets
from fpsolve.space.cusps import pole_correction
from fpsolve.space.extent import FAINTEST, is_one_well, lumps
from fpsolve.space.grid import SIDES, Domain, Grid, Points, encloses, lengths
from fpsolve.space.lines import Feature
from fpsolve.space.poles import with_poles
from fpsolve.space.survey import Survey, survey
from fpsolve.terms.energy import Energy, Interaction, Moments, Potential, nearest_image, own_potential
from fpsolve.terms.network import TwoLayerNetwork


class Regularity:
    """A problem, with what a close look at its functions has shown within a box."""

    def __init__(self, problem: Problem, domain: Domain, box: Array) -> None:
        self.problem, self.domain, self.box = problem, domain, box
        self.terms = [(weight / problem.diffusion, term) for weight, term in problem.energy.terms()]
        self.has_field = not all(isinstance(term, Potential) for _, term in self.terms)
        self.jumps_in_time = not all(
            map(_is_smooth_in_m, (term for _, term in self.terms))
        )  # whether φ′ may jump in time
        self._surveys: dict[Function, Survey] = {}
        self.spacing = np.full(domain.dimension, np.inf)
        self.rough = problem.is_permeable  # the link across a wall brings odd powers of the spacing
        centre, offset_box = (box[:, 0] + box[:, 1]) / 2, lengths(box)[:, None] * SIDES
        for weight, term in self.terms:
            unit = 1 / abs(weight)
            if isinstance(term, Interaction):
                # Convolving with a smooth density smooths a kernel, so its narrow features need no cells.
                seen = self.look(term.function, offset_box, 0 * centre, unit)
                self._note(seen, seen.spacing)
            elif isinstance(term, Potential | Moments):
                for f in term.functions:
                    seen = self.look(f, box, centre, unit if isinstance(term, Potential) else None)
                    if isinstance(term, Potential) and not seen.rough and any(seen.features):
                        # Point values serve at a wall, unless the density has a pole there.
                        at_wall = with_poles(partial(_log_gibbs, weight, f), seen, box, domain.free).rough
                        seen = self._surveys[f] = seen._replace(rough=at_wall)
                    self._note(seen, seen.finest)
            else:
                sample = Grid(box, (3,) * domain.dimension, domain.periods)
                m = sample.measure(np.full(sample.size, 1 / sample.size))
                seen = survey(partial(own_potential, term, m), box, centre, unit)
                self._note(seen, seen.spacing)

    @cached_property
    def lumps(self) -> Array | None:
        """A box around the wells of the potentials, if a trial grid might miss one of them."""
        potentials = [(weight, term.function) for weight, term in self.terms if isinstance(term, Potential)]
        if not self.domain.free or all(V.degree is not None and V.degree <= 2 for _, V in potentials):
            return None
        enclosure = enclosed(potentials, self.domain.dimension)
        wells = enclosure.wells(self.box, self.domain.walls, self.box, FAINTEST) if enclosure else None
        if is_one_well(wells, self.box) and not any(callable(V.source) for _, V in potentials):
            return None
        return lumps(lambda *x: self.potential(x), self.domain, self.box, wells)

    def look(self, f: Function, box: Array, through: Array, unit: float | None) -> Survey:
        """Survey a function, and keep the survey for its tables."""
        self._surveys[f] = survey(f, box, through, unit)
        return self._surveys[f]

    def covering(self, box: Array) -> "Regularity":
        """Return a regularity whose survey takes in the box, and is not far coarser than it."""
        return self if self.surveyed(box) else type(self)(self.problem, self.domain, box)

    def surveyed(self, box: Array) -> bool:
        """Return whether the survey serves for a box."""
        return box is self.box or (encloses(self.box, box) and bool((4 * lengths(box) > lengths(self.box)).all()))

    def table(self, f: Function, grid: Grid) -> Array:
        """Return one of the energy's functions of position on the cells."""
        return tabulate(f.finite, grid, self._surveys[f])

    def potential_table(self, grid: Grid) -> Array:
        """Return the potentials' share of U/D on the cells."""
        table = np.zeros(grid.size)
        for weight, term in self.terms:
            if isinstance(term, Potential):
                table += weight * self.table(term.function, grid)
                if (seen := self._surveys[term.function]).rough:
                    table += pole_correction(partial(_log_gibbs, weight, term.function), grid, seen)
        return table

    def potential_features(self, zeros: bool = False) -> tuple[tuple[Feature, ...], ...]:
        """Return the potentials' features on each axis, with the poles of e^(−V/D) marked, and perhaps its zeros."""
        own = [self._surveys[term.function] for _, term in self.terms if isinstance(term, Potential)]
        features = tuple(tuple(f for seen in own for f in seen.features[k]) for k in range(len(self.box)))
        joined = Survey.plain(len(self.box))._replace(features=features)
        return with_poles(lambda *x: -self.potential(x), joined, self.box, self.domain.free, zeros).features

    def mean_table(self, f: Callable[..., Array], grid: Grid, seen: Survey) -> Array:
        """Return the values on the cells whose sum, weighted by the masses, is the mean of f."""
        return tabulate(f, grid, seen)

    def resolving(self) -> "Regularity":
        """Return the regularity whose grids resolve every feature, as rates need."""
        return self

    def kernel(self, weight: float, W: Function, grid: Grid) -> Array:
        """Return a multiple of the even part of W, at the nearest image, for all offsets between cells."""

        def wrapped(*x: Array) -> Array:
            return W.finite(*map(nearest_image, x, grid.periods))

        between = offsets(grid)
        table = tabulate(wrapped, between, self._surveys[W])
        return ((table + table[::-1]) * (weight / 2)).reshape(between.shape)

    def potential(self, x: Points) -> Array:
        """Return the potentials' share of U/D at any points."""
        parts = (weight * term.function(*x) for weight, term in self.terms if isinstance(term, Potential))
        return sum(parts, np.zeros(np.broadcast(*x).shape))

    @cached_property
    def program(self) -> Array | None:
        """The gradients of all outer functions that are not quadratic, if compiled steps can evaluate them."""
        trees: list[Tree] = []
        for _, term in self.terms:
            if isinstance(term, Moments) and not is_quadratic(term):
                if type(term) is not Moments or callable(term.outer.source):
                    return None
                moments = [("axis", len(trees) + k) for k in range(len(term.functions))]
                trees += term.outer.trees(moments, lambda constant: ("number", constant))[1:]
        program = assemble(trees)
        # A symmetric flow has moments that are exactly zero. Only Python fills in a 0/0 there.
        if program is None or np.isnan(evaluate(program, np.zeros(len(trees)), np.empty(len(program)))).any():
            return None
        return program

    def _note(self, seen: Survey, spacing: Array) -> None:
        self.spacing, self.rough = np.minimum(self.spacing, spacing), self.rough or seen.rough


def _log_gibbs(weight: float, V: Function, *x: Array) -> Array:
    return -weight * V(*x)


def _is_smooth_in_m(term: Energy) -> bool:
    if isinstance(term, Moments):
        return bool(term.outer.smooth)
    return isinstance(term, Potential | Interaction | TwoLayerNetwork)


def is_quadratic(term: Moments) -> bool:
    """Return whether the outer function has degree two at most, which makes the field linear."""
    return term.outer.degree is not None and term.outer.degree <= 2
