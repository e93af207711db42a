"""A diagonal diffusion that is not one number, within a box: its sharp places, and the cells at its singular walls.

Where the density is like dᵞ at a wall, point values of the coefficients leave an error h^(1 + γ), and 1 + γ can be
tiny. So the links there are those of finite volumes whose cells hold the integrals of dᵞ, which leaves h^(2 + γ).
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.start import Start
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, enclosed
from fpsolve.model.diffusion import share_of, trial_law
from fpsolve.model.laws import Dirac
from fpsolve.model.positivity import ZERO_INSIDE, require_positive
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.blur import tabulate
from fpsolve.space.extent import lumps
from fpsolve.space.grid import SIDES, Domain, Grid, Measure, Points, hull, lengths, scattered
from fpsolve.space.poles import Pole, with_poles
from fpsolve.space.survey import Survey, survey
from fpsolve.tails.depth import along_rays
from fpsolve.tails.far_field import scaled_potential
from fpsolve.tails.sinks import sinks
from fpsolve.tails.walls import FLAT, LINES, STEADY, Wall, powers_at, quick_kappa, singular_walls

AT_WALL = 1e-3  # of the box: a feature that comes so near to a singular wall is that wall
CLEAR = 0.05  # of the box: from this distance on, the spacing has to show its functions
SAME_POWER = 1e-9
SMOOTH_POWER = 8.0  # a higher power of the spacing is beyond every extrapolation
NEAR = np.array([1e-7, 1e-8])  # of the box: the distances from a wall between which the power of a start is read
POLE = "a potential with a pole needs a diffusion that is one number; give minus its gradient as a drift"


class VaryingRegularity(DrivenRegularity):
    """Here m∞ is not like exp(−V/D). Its `potential` is −Σγ log d over the walls: the part that is not smooth."""

    def __init__(self, problem: Problem, domain: Domain, box: Array, views: Array) -> None:
        assert problem.diffusion_tensor
        self.entries = [f for k in range(len(box)) if (f := problem.diffusion_tensor.entry(k, k))]
        for f in dict.fromkeys(self.entries):
            if not f.means:
                require_positive(f, box, float(views[-1]))
        self.walls = singular_walls(problem, domain, box, views)
        super().__init__(problem, domain, box, views)
        for c, V in self.form.potentials:
            seen = with_poles(partial(_scaled, -c, V), self.seen[V], box, domain.is_free, zeros=True)
            if any(isinstance(f, Pole) for found in seen.features for f in found):
                raise InputError(POLE)
        self.error_powers = tuple(sorted({q for wall in self.walls for q in _error_powers(wall) if q < SMOOTH_POWER}))
        self.rough |= bool(self.error_powers)
        self._powers = [wall for wall in self.walls if wall.has_one_power and wall.low and not problem.timed]

    @cached_property
    def lumps(self) -> Array | None:
        if not self.domain.free or self.problem.timed:
            return None
        depth = partial(scaled_potential, along_rays(self.problem, self.domain), trial_law(self.domain))
        boxes = [lumps(depth, self.domain, self.box, None), sinks(self.problem, self.domain, self.box, depth)]
        return hull(*found) if (found := [box for box in boxes if box is not None]) else None

    def slowest_diffusion(self, box: Array) -> float:
        x = box[:, :1] + lengths(box)[:, None] * scattered(len(box), LINES**2)[:, 1:]
        mean = trial_law(self.domain).expect
        return max(min(float(f.at(t).given(mean)(*x).min()) for f in self.entries for t in self.views), 0.0)

    @np.errstate(divide="ignore")
    def potential(self, x: Points) -> Array:
        parts = (-wall.low * np.log(wall.distance(x[wall.axis])) for wall in self._powers)
        return sum(parts, self.at_walls(x))

    def rough_part(self, grid: Grid, potentials: Array) -> Array:
        total = np.zeros(grid.shape)
        for wall in self._powers:
            h = grid.spacing[wall.axis]
            cells = np.rint(wall.distance(grid.points[wall.axis]) / h - 0.5)
            total -= _log_integrals(cells, np.array(wall.low)) + wall.low * math.log(h)
        return total.ravel()

    def clearance(self, x: Array) -> Array:
        places = [(wall.axis, wall.place) for wall in self.walls if wall not in self._powers and _is_sharp(wall)]
        surveys = [self.seen[V] for _, V in self.form.potentials if not V.smooth]
        surveys += [
            seen for (f, _), seen in self._shapes.items() if f in self.entries and share_of(self.problem.convention)
        ]
        places += [
            (k, f.centre) for seen in surveys for k, found in enumerate(seen.features) for f in found if not f.radius
        ]
        distances = np.full(x.shape, np.inf)
        for axis, place in set(places):
            distances[axis] = np.minimum(distances[axis], abs(x[axis] - place))
        return distances

    @np.errstate(all="ignore")
    def power_table(self, f: Function, power: float, t: float, grid: Grid) -> Array:
        seen, frozen = self.settled.get(f) or self._shape(f, t)._replace(rough=True), f.at(t)
        if not seen.rough and (values := frozen(*grid.points)).min() > 0 and values.max() < np.inf:
            return np.ravel(values**power)
        walls = [wall for wall in self.walls if self.entries[wall.axis] is f]

        def wall_powers(*x: Array) -> Array:
            """Return dᵅ. It is kept out of the blur, since its powers need not be integrable."""
            return math.prod((wall.distance(x[wall.axis]) ** wall.alpha for wall in walls), start=np.ones(()))

        def rest(*x: Array) -> Array:
            if not ((values := frozen.finite(*x)) > 0).all():
                point = ", ".join(f"{s[values <= 0][0]:.6g}" for s in np.broadcast_arrays(*x))
                raise InputError(
                    f"{f.role} is {values[values <= 0][0]:g} at ({point}){f' at t = {t:g}' * f.timed}; {ZERO_INSIDE}"
                )
            return np.asarray((values / wall_powers(*x)) ** power)

        return np.ravel(tabulate(rest, grid, seen).reshape(grid.shape) * wall_powers(*grid.points) ** power)

    def wall_links(self, grid: Grid) -> Callable[[float], tuple[Array | float, Array | float]]:
        walls = [wall for wall in self.walls if not wall.feels_law and wall.low < np.inf]
        courses = [self._powers_in_time(wall, grid) for wall in walls]

        @np.errstate(all="ignore")
        def at(t: float) -> tuple[Array, Array]:
            logs, pushes = np.zeros((2, grid.dimension, *grid.shape))
            for wall, course in zip(walls, courses, strict=True):
                terms, inwards = _mended(grid.shape[wall.axis], *course(t)), -int(SIDES[wall.end])
                for rows, term, sign in zip((logs, pushes), terms, (1, inwards), strict=True):
                    lines = np.moveaxis(rows[wall.axis], wall.axis, 0)[:-1]
                    lines += sign * np.where(np.isfinite(term), term, 0.0)[::inwards].reshape(lines.shape)
            return np.exp(logs).reshape(grid.dimension, -1), pushes.reshape(grid.dimension, -1)

        return at

    def _powers_in_time(self, wall: Wall, grid: Grid) -> Callable[[float], tuple[Array, Array]]:
        """Return t ↦ sα and κ on each line of cells that meets a wall."""
        feet = np.array([x.take(0, wall.axis).ravel() for x in np.broadcast_arrays(*grid.points)])
        setting, share = (self._any_law, self.box, (wall.axis, wall.end), feet), share_of(self.problem.convention)

        def careful(t: float) -> tuple[Array, Array]:
            alpha, kappa, _ = powers_at(self.problem.at(t), *setting)
            return share * alpha, kappa

        def quick(t: float) -> tuple[Array, Array]:
            return first, quick_kappa(self.problem.at(t), *setting)

        if not self.problem.timed:
            return careful
        first = careful(0.0)[0]
        agree = all(np.allclose(quick(t), careful(t), rtol=0, atol=SAME_POWER) for t in self.views[::3])
        return quick if agree else careful

    @cached_property
    def _any_law(self) -> Measure:
        return Measure(tuple(self.centre[:, None]), np.ones(1), self.domain.periods)

    @np.errstate(all="ignore")
    def _shape(self, f: Function, t: float) -> Survey:
        """A diffusion is surveyed by its logarithm, since a narrow dip resists however small it is."""
        if (f, t) not in self._shapes:
            frozen = f.at(t).given(trial_law(self.domain).expect) if f.means else f.at(t)
            if f in self.entries and frozen.degree != 0:
                enclosure = enclosed([(1.0, frozen)], len(self.box), log=True)
                look = partial(survey, lambda *x: np.log(frozen(*x)), unit=1.0, enclosure=enclosure)
            else:
                look = partial(survey, frozen, unit=None)
            self._shapes[f, t] = self._off_the_walls(look)
        return self._shapes[f, t]

    def _off_the_walls(self, look: Callable[[Array, Array], Survey]) -> Survey:
        """Survey a function without the power that it has at a singular wall, which is no feature to be resolved."""
        seen = look(self.box, self.centre)
        if not self.walls:
            return seen
        inner, features = self.box.copy(), list(seen.features)
        for wall in self.walls:
            width = lengths(self.box)[wall.axis]
            inner[wall.axis, wall.end] -= SIDES[wall.end] * CLEAR * width
            features[wall.axis] = tuple(
                f for f in features[wall.axis] if abs(f.centre - wall.place) - f.radius > AT_WALL * width
            )
        inside = look(inner, self.centre)
        joined = tuple(tuple(own or more) for own, more in zip(features, inside.features, strict=True))
        return inside._replace(features=joined, rough=inside.rough or any(features))


@np.errstate(all="ignore")
def norms_at_walls(walls: tuple[Wall, ...], start: Start, has_field: bool, times: Array, p: Array) -> tuple[Mask, Mask]:
    """Return whether the walls leave log‖h‖_p certainly finite, and make it infinite, for pairs of a time and p.

    With a start like dᵟ the integrand is d^(pδ + (1 − p)γ). Only a natural wall remembers the start.
    """
    finite, infinite, first = np.ones(len(p), dtype=bool), np.zeros(len(p), dtype=bool), times == 0
    law, box = start.law, start.box
    for wall in walls:
        x = (box[:, :1] + lengths(box)[:, None] * scattered(len(box), LINES + 1)[:, 1:])[:, None]
        x = x.repeat(2, axis=1)
        x[wall.axis] = wall.place - SIDES[wall.end] * lengths(box)[wall.axis] * NEAR[:, None]
        far, near = np.full((2, 1), -np.inf) if isinstance(law, Dirac) else law.log_density(start.domain, *x)
        if (far == -np.inf).all():  # h₀ vanishes near the wall
            finite &= (p > 0) | ~(first | wall.is_natural)
            continue
        orders = np.nan_to_num((far - near) / math.log(NEAR[0] / NEAR[1]), nan=np.inf, posinf=np.inf)
        margins = np.array(
            [p * a + (1 - p) * b + 1 for a in (orders.min(), orders.max()) for b in (wall.low, wall.high)]
        )
        margins[:, p == 1] = 1 + orders.min() + min(wall.rise, 0.0)  # of ∫m₀ log m∞
        margins[:, (p > 0) & (p < 1)] = 1.0
        if wall.high == np.inf and orders.max() > 1 / FLAT:  # two zeros of infinite order
            margins[:, p > 1] = np.nan
        holds, fails = (margins > FLAT).all(axis=0), (margins < STEADY**0.5).all(axis=0)
        finite &= np.where(first, holds, (holds & (p > 0) & (not has_field)) | (not wall.is_natural))
        infinite |= first & fails
    return finite, infinite


def _scaled(c: float, V: Function, *x: Array) -> Array:
    return c * V(*x)


def _is_sharp(wall: Wall) -> bool:
    """Return whether the density may be other than smooth up to a wall."""
    return wall.low < np.inf and (wall.is_natural or bool(wall.low or wall.high))


def _error_powers(wall: Wall) -> list[float]:
    """Return the leading powers of the spacing: from the first moments of the cells, and from the resistance ∫d/a."""
    if wall.feels_law:
        return [1 + wall.low] * (wall.low > -1)
    if not wall.low > -1:
        return [2.0] * (wall.low > -np.inf)
    return [2 + wall.low] + [3 + wall.low - wall.alpha] * (wall.alpha < 2)


def _log_integrals(cells: Array, gamma: Array) -> Array:
    """Return log ∫dᵞ from i to i + 1, for each of the cells i."""
    with np.errstate(divide="ignore"):
        below = np.log1p(-1 / (cells + 1))
    return np.asarray((1 + gamma) * np.log1p(cells) + np.log(-np.expm1((1 + gamma) * below) / (1 + gamma)))


def _mended(count: int, share: Array, kappa: Array) -> tuple[Array, Array]:
    """Return what to add to the log rates and to z, from the wall inwards, on lines where aˢ = d^share.

    With the cells' integrals w of dᵞ, z is −Δlog w, and rate × B(z) w is a dᵞ/h² on the link. For the pure powers the
    plain links have z = Δlog aˢ − κ/d, and the same rule for the rate with point values of a⁻ˢ in place of w and dᵞ.
    """
    from scipy.special import exprel

    cells, gamma = np.arange(float(count))[:, None], kappa - share
    middles, centres = np.log(cells[1:]), np.log(cells + 0.5)

    def link(logs: Array, power: Array) -> tuple[Array, Array]:
        z = -np.diff(logs, axis=0)
        return power * middles - logs[:-1] + np.log(exprel(z)), z

    (rate, z), (plain_rate, plain_z) = link(_log_integrals(cells, gamma), gamma), link(-share * centres, -share)
    is_held = gamma > STEADY - 1
    return (rate - plain_rate) * is_held, (z - plain_z + kappa / cells[1:]) * is_held
