"""A problem's energy within a box: how fine a grid its functions need, and their tables on the cells."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.functions import Function, enclosed
from fpsolve.kernels.formulas import Tree
from fpsolve.kernels.outer import assemble, evaluate
from fpsolve.model.crowding import crowding_of
from fpsolve.model.mobility import on_axes, powers_at_walls, varies, wall_powers
from fpsolve.model.positivity import require_positive
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.blur import tabulate
from fpsolve.space.cusps import pole_correction
from fpsolve.space.extent import FAINTEST, is_one_well, lumps
from fpsolve.space.grid import SIDES, Domain, Grid, Points, encloses, lengths, scattered
from fpsolve.space.lines import Feature
from fpsolve.space.poles import with_poles
from fpsolve.space.survey import Survey, survey
from fpsolve.tails.walls import Wall
from fpsolve.terms.energy import MomentPart, form_of
from fpsolve.terms.surveys import Surveys

OFF_THE_WALL = 0.03  # of the box: where a mobility has a power at a wall, it is surveyed from this distance on
SMOOTH_POWER = 6.0  # a density that vanishes faster at a wall brings no error that extrapolation sees
POINTS = 64  # at which its size is looked at


class Regularity(Surveys):
    """A problem, with what a close look at its functions has shown within a box."""

    walls: tuple[Wall, ...] = ()  # at which a diffusion vanishes or has no bound
    error_powers: tuple[float, ...] = ()  # of the spacing, which those bring
    least_spacing: Array | float = 0.0  # that a trial asks for, however steep the density is

    def __init__(self, problem: Problem, domain: Domain, box: Array) -> None:
        super().__init__(domain, box)
        self.problem = problem
        self.terms = [(weight / problem.diffusion, term) for weight, term in problem.energy.terms()]
        self.form = form_of(self.terms)
        self.crowding = crowding_of(problem, domain)
        self.has_field = not self.form.is_linear
        self.jumps_in_time = not all(term.is_seen_smooth(self) for _, term in self.terms)  # whether φ′ may
        self.rough = problem.is_permeable  # the link across a wall brings odd powers of the spacing
        if self.crowding and any(end.absorbs for ends in domain.boundaries for end in ends):
            self.rough = True  # m vanishes there, and g′(m) like any power of it
        for weight, term in self.terms:
            term.add_to_surveys(weight, self)
        self.mobilities = self._survey_mobility()

    def _survey_mobility(self) -> list[tuple[Function, Survey]]:
        """Return the entry of a diagonal mobility on each axis, with its survey. A zero inside would trap mass."""
        tensor, box = self.problem.mobility, self.box
        if tensor is None or not tensor.is_diagonal:
            return []
        powers = wall_powers(self.problem, self.domain, box)
        self.rough |= bool((powers % 1).any() or powers.min() < 0)
        if powers.any():  # where m∞ is like dᵞ the cells err by h^(1 + γ), and by the next power
            gammas = powers_at_walls(lambda *x: -self.potential(x)[None], self.domain, box, corners=False)
            gammas = np.unique(gammas[(gammas > -1) & (gammas < SMOOTH_POWER) & (gammas % 1 > 0)].round(4))[:2]
            self.error_powers = tuple(sorted({round(k + float(gamma), 4) for gamma in gammas for k in (1, 2)}))
            self.rough |= bool(self.error_powers)
        entries, surveys = [f for k in range(len(box)) if (f := tensor.entry(k, k))], {}
        for f in dict.fromkeys(entries):
            surveys[f] = Survey.plain(len(box))
            if varies(self.problem):
                require_positive(f, box, 0.0)
                # By its logarithm, since a narrow dip resists however small it is; but not the power at a wall.
                is_cut = powers.any() & ~self.domain.is_free & ~np.array(self.domain.periods, dtype=bool)[:, None]
                inner = box - OFF_THE_WALL * lengths(box)[:, None] * SIDES * is_cut
                enclosure = enclosed([(1.0, f)], len(box), log=True)
                surveys[f] = seen = survey(partial(_log, f), inner, self.centre, 1.0, enclosure)
                self.note(seen, seen.finest)
        return [(f, surveys[f]) for f in entries]

    def diffusivities(self, box: Array) -> Array:
        """Return AD on the axes, at points scattered in a box."""
        if not self.problem.mobility:
            return np.full(1, self.problem.diffusion)
        x = box[:, :1] + lengths(box)[:, None] * scattered(len(box), POINTS + 1)[:, 1:]
        return self.problem.diffusion * on_axes(self.problem, *x)

    @cached_property
    def lumps(self) -> Array | None:
        """A box around the wells of the potentials, if a trial grid might miss one of them."""
        potentials = self.form.potentials
        if not self.domain.free or all(V.degree is not None and V.degree <= 2 for _, V in potentials):
            return None
        enclosure = enclosed(potentials, self.domain.dimension)
        wells = enclosure.wells(self.box, self.domain.walls, self.box, FAINTEST) if enclosure else None
        if is_one_well(wells, self.box) and not any(callable(V.source) for _, V in potentials):
            return None
        return lumps(
            lambda *x: sum((c * V(*x) for c, V in potentials), np.zeros(np.broadcast(*x).shape)),
            self.domain,
            self.box,
            wells,
        )

    @cached_property
    def sinks(self) -> Array | None:
        """A box around the places at which a drift comes to rest, which a steady state may fill."""
        return None

    def covering(self, box: Array) -> "Regularity":
        """Return a regularity whose survey takes in the box, and is not far coarser than it."""
        return self if self.surveyed(box) else type(self)(self.problem, self.domain, box)

    def surveyed(self, box: Array) -> bool:
        """Return whether the survey serves for a box."""
        return box is self.box or (encloses(self.box, box) and bool((4 * lengths(box) > lengths(self.box)).all()))

    def potential_table(self, grid: Grid) -> Array:
        """Return the potentials' share of U/D on the cells."""
        table = np.zeros(grid.size)
        for weight, V in self.form.potentials:
            table += weight * self.table(V, grid)
            if self.seen[V].rough:
                table += pole_correction(partial(_log_gibbs, weight, V), grid, self.seen[V])
        return table

    def potential_features(self, zeros: bool = False) -> tuple[tuple[Feature, ...], ...]:
        """Return the potentials' features on each axis, with the poles of e^(−V/D) marked, and perhaps its zeros."""
        own = [self.seen[V] for _, V in self.form.potentials]
        features = tuple(tuple(f for seen in own for f in seen.features[k]) for k in range(len(self.box)))
        joined = Survey.plain(len(self.box))._replace(features=features)
        return with_poles(lambda *x: -self.potential(x), joined, self.box, self.domain.is_free, zeros).features

    def rough_part(self, grid: Grid, potentials: Array) -> Array:
        """Return `potential` as the cells have it, given the table of the potentials."""
        return potentials

    def clearance(self, x: Array) -> Array:
        """Return how far the columns of x lie, on each axis, from where log m + `potential` is not continuous."""
        return np.full(x.shape, np.inf)

    def slowest_diffusion(self, box: Array) -> float:
        """Return the least diffusion in a box."""
        return float(self.diffusivities(box).min())

    @property
    def corners(self) -> list[list[float]]:
        """The places on each axis at which the cells round a law off: walls, kinks and jumps."""
        own = [seen.corners for seen in self.seen.values() if len(seen.features) == len(self.box)]
        return [
            [wall for wall, end in zip(self.box[k].tolist(), ends, strict=True) if end.is_wall]
            + [place for corners in own for place in corners[k]]
            for k, ends in enumerate(self.domain.boundaries)
        ]

    def mean_table(self, f: Callable[..., Array], grid: Grid, seen: Survey) -> Array:
        """Return the values on the cells whose sum, weighted by the masses, is the mean of f."""
        return tabulate(f, grid, seen)

    def bulk(self, grid: Grid, masses: Array) -> tuple[Array, Array]:
        """Return for each row of masses the mean and the standard deviation on each axis."""
        x = np.array(np.broadcast_arrays(*grid.points)).reshape(grid.dimension, -1)
        means = masses @ x.T
        return means, np.sqrt(np.einsum("gn,gdn->gd", masses, (x - means[:, :, None]) ** 2))

    def resolving(self) -> "Regularity":
        """Return the regularity whose grids resolve every feature, as rates need."""
        return self

    def potential(self, x: Points) -> Array:
        """Return the potentials' share of U/D at any points, with that which stands for absorbing walls."""
        parts = (weight * V(*x) for weight, V in self.form.potentials)
        return sum(parts, self.at_walls(x))

    def at_walls(self, x: Points) -> Array:
        """Return −log of the distances to the absorbing walls, which stands for them as a potential would."""
        total = np.zeros(np.broadcast(*x).shape)
        for weight, V in self.wall_terms:
            total += weight * V(*x)
        return total

    @cached_property
    def wall_terms(self) -> tuple[tuple[float, Function], ...]:
        singular = {(wall.axis, -wall.end) for wall in self.walls}  # there it is Dm that vanishes, and not m
        places = ((k, float(self.domain.box[k, end])) for k, end in self.domain.absorbing if (k, end) not in singular)
        return tuple((-1.0, Function(f"log(abs({'xyz'[axis]} - ({place!r})))")) for axis, place in places)

    @cached_property
    def program(self) -> Array | None:
        """The gradients of all outer functions that are not quadratic, if compiled steps can evaluate them."""
        return gradient_program(self.form.moments)


def gradient_program(moments: list[MomentPart]) -> Array | None:
    """Return the gradients of the outer functions that are not quadratic, one after the other, or None."""
    trees: list[Tree] = []
    for part in moments:
        if part.is_quadratic:
            continue
        if callable(part.outer.source):
            return None
        means = [("axis", len(trees) + k) for k in range(len(part.functions))]
        trees += part.outer.trees(means, lambda constant: ("number", constant))[1:]
    program = assemble(trees)
    # A symmetric flow has moments that are exactly zero. Only Python fills in a 0/0 there.
    if program is None or np.isnan(evaluate(program, np.zeros(len(trees)), np.empty(len(program)))).any():
        return None
    return program


def _log(f: Function, *x: Array) -> Array:
    return np.log(f(*x))


def _log_gibbs(weight: float, V: Function, *x: Array) -> Array:
    return -weight * V(*x)
