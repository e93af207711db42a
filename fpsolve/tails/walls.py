"""Walls at which the diffusion vanishes or grows without bound, and what the density does there.

At the distance d from such a wall a ≈ dᵅ, and the inward force v has v/a ≈ κ/d. With the convention's share s the
density is then like dᵞ, where γ = κ − sα. A force that is stronger than that makes κ and γ infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.model.diffusion import share_of
from fpsolve.model.problem import Problem
from fpsolve.space.grid import SIDES, Domain, Measure, Side, lengths, scattered
from fpsolve.tails.driven import force
from fpsolve.terms.energy import form_of

DISTANCES = np.exp2(-np.arange(8.0, 50.0))  # from the wall, in widths of the box
QUICK = DISTANCES[8:11]
STEADY, SAME = 1e-6, 1e-4  # changes with the distance: that show a limit, and that keep a value near to it
FLAT = 0.01  # a smaller power of d is none
LINES = 9  # across a wall, on which it is looked at
LAWS = np.array([0.02, 0.3, 0.7, 0.98])  # shares of the box: point masses that show what a mean field can do
LEAST_UNKNOWN = -0.5  # a γ that the links cannot allow for leaves errors h^(1 + γ), and below this no grid bounds them

STICKY = (
    "the mass reaches the wall at {:g} on axis {} and stays on it, where it has no density{}; "
    'make that wall "absorb", or strengthen the inward drift there'
)
FIELD_AT_WALL = (
    "the mean field may give the density so strong a pole at the wall at {:g} on axis {} that no grid follows it; "
    "strengthen the inward drift there"
)
SINGULAR_EXIT = (
    "the diffusion is singular at the absorbing wall at {:g} on axis {}. That is solved only for an Itô diffusion that "
    "is constant in time, and vanishes there like the distance, as does the force; move the wall inwards"
)
GATHERS = "there is no equilibrium: the mass gathers at a wall where the diffusion vanishes"


class Powers(NamedTuple):
    """α and κ on each line across a wall, and the power of d in dv/a, which is zero if κ is finite and not zero."""

    alpha: Array
    kappa: Array
    rise: Array


class Wall(NamedTuple):
    """The extremes of the powers at one wall, over its lines, the times and the laws."""

    axis: int
    end: int
    place: float
    alpha: float  # the largest
    low: float  # of γ
    high: float
    rise: float
    is_natural: bool  # no mass gets there or away in a finite time, so the flow does not smooth the start
    feels_law: bool

    @property
    def has_one_power(self) -> bool:
        """Whether m/dᵞ has a limit at the wall at all positive times, with one γ."""
        return bool(self.low > -1 and self.low + STEADY > self.high and not self.is_natural)

    def distance(self, x: Array) -> Array:
        return np.asarray(abs(x - self.place))


def singular_walls(problem: Problem, domain: Domain, box: Array, views: Array) -> tuple[Wall, ...]:
    """Return the walls at which α or κ is not zero at one of the times. Refuse one that would hold an atom."""
    tensor = problem.diffusion_tensor
    if not (tensor and tensor.is_diagonal and tensor.varies_in_space and domain.has_walls):
        return ()
    laws = [Measure(tuple(box[:, :1] + share * lengths(box)[:, None]), np.ones(1), domain.periods) for share in LAWS]
    laws = laws if problem.feels_law or not form_of(problem.energy.terms()).is_linear else laws[:1]
    feet, walls = box[:, :1] + lengths(box)[:, None] * scattered(len(box), LINES + 1)[:, 1:], []
    for axis, end in np.ndindex(box.shape):
        if not (boundary := domain.boundaries[axis][end]).is_wall:
            continue
        seen = [[powers_at(problem.at(t), m, box, (axis, end), feet) for t in views] for m in laws]
        alpha, kappa, rise = np.moveaxis(np.array(seen), 2, 0)
        if not (alpha.any() or kappa.any()) or np.isnan(alpha).all():  # there may be no diffusion along this axis
            continue
        gamma, place = kappa - share_of(problem.convention) * alpha, float(domain.box[axis, end])
        if boundary.absorbs:
            if (
                problem.convention != "ito"
                or tensor.timed
                or any(f.means for f in tensor.functions)
                or (alpha != 1).any()
                or kappa.any()
            ):
                raise InputError(SINGULAR_EXIT.format(place, axis + 1))
            gamma = 0 * gamma  # am vanishes like d
        natural = (alpha > 2 - FLAT) & (rise + alpha > 2 - FLAT)
        feels_law = not np.allclose(gamma, gamma[0], rtol=0, atol=STEADY)
        # Which laws occur is seen on the grids, by `require_followed`. Where that does not look, all count.
        judged = gamma.max(axis=0) if problem.conserves_mass and not problem.timed else gamma
        if not boundary.absorbs and (~(judged > STEADY - 1) & ~natural).any():
            raise InputError(STICKY.format(place, axis + 1, " under some laws" * feels_law))
        if feels_law and ((judged < LEAST_UNKNOWN) & ~natural).any():
            raise InputError(FIELD_AT_WALL.format(place, axis + 1))
        extremes = float(alpha.max()), float(gamma.min()), float(gamma.max()), float(rise.min())
        walls.append(Wall(axis, end, place, *extremes, bool(natural.any()), feels_law))
    return tuple(walls)


def require_followed(walls: tuple[Wall, ...], problem: Problem, m: Measure, box: Array, is_steady: bool) -> None:
    """Refuse a law whose mean field gives the density too strong a pole at a wall."""
    feet = box[:, :1] + lengths(box)[:, None] * scattered(len(box), LINES + 1)[:, 1:]
    for wall in (wall for wall in walls if wall.feels_law and (is_steady or not wall.is_natural)):
        alpha, kappa, _ = powers_at(problem, m, box, (wall.axis, wall.end), feet)
        if (kappa - share_of(problem.convention) * alpha < LEAST_UNKNOWN).any():
            raise (NoEquilibriumError if is_steady else InputError)(FIELD_AT_WALL.format(wall.place, wall.axis + 1))


def gathers(walls: tuple[Wall, ...]) -> bool:
    """Return whether dᵞ cannot be integrated at a wall that the mass nears for ever."""
    return any(wall.is_natural and not (wall.high if wall.feels_law else wall.low) > STEADY - 1 for wall in walls)


@np.errstate(all="ignore")
def profile(problem: Problem, m: Measure, box: Array, side: Side, feet: Array, shares: Array) -> tuple[Array, ...]:
    """Return d, a and dv/a at some distances on the lines through the columns of `feet`, frozen under the law m."""
    problem, x, (axis, end) = problem.given(m), feet[:, None].repeat(len(shares), axis=1), side
    entry = problem.diffusion_tensor and problem.diffusion_tensor.entry(axis, axis)
    assert entry
    x[axis] = box[side] - SIDES[end] * 2 ** math.floor(math.log2(box[axis, 1] - box[axis, 0])) * shares[:, None]
    d, a = abs(x[axis] - box[side]), entry(*x)
    return d, a, -SIDES[end] * force(problem, m, x.reshape(len(x), -1))[axis].reshape(d.shape) * d / a


def quick_kappa(problem: Problem, m: Measure, box: Array, side: Side, feet: Array) -> Array:
    """Return κ from three distances, which is right if dv/a is smooth up to the wall."""
    return np.asarray(np.array([1 / 3, -2, 8 / 3]) @ profile(problem, m, box, side, feet, QUICK)[2])


@np.errstate(all="ignore")
def powers_at(problem: Problem, m: Measure, box: Array, side: Side, feet: Array) -> Powers:
    """Return the powers on the lines through the columns of `feet`."""
    d, a, pulls = profile(problem, m, box, side, feet, DISTANCES)

    def power(f: Array) -> Array:
        return _limit(np.diff(np.log(abs(f)), axis=0) / np.diff(np.log(d), axis=0))

    alpha, rise = power(a), np.nan_to_num(power(pulls), nan=np.inf)
    signs = np.sign(np.nan_to_num(pulls[len(pulls) // 2]))
    kappa = np.where(rise > FLAT, 0.0, np.where(rise < -FLAT, signs * np.inf, _limit(pulls)))
    whole = np.round(2 * alpha) / 2
    return Powers(np.where(abs(alpha - whole) < STEADY, whole, alpha), kappa, rise)


def _limit(values: Array) -> Array:
    """Return the limit of each column, whose rows are at distances that halve, until round-off takes over."""
    values = 2 * values[1:] - values[:-1]
    values = (4 * values[1:] - values[:-1]) / 3
    changes = np.nan_to_num(abs(np.diff(values, axis=0)) / (1 + abs(values[1:])), nan=np.inf)
    changes = np.lib.stride_tricks.sliding_window_view(changes, 3, axis=0).max(axis=-1)
    values, columns = values[2:-1], np.arange(values.shape[1])
    # A thin layer at the wall has a power of its own, so the last steady value decides.
    last = values[-1 - (changes <= np.maximum(changes.min(axis=0), STEADY))[::-1].argmax(axis=0), columns]
    best = np.where(abs(values - last) <= SAME * (1 + abs(last)), changes, np.inf).argmin(axis=0)
    return np.where(np.isfinite(changes[best, columns]), values[best, columns], np.nan)
