"""Whether exp(−f) has a finite integral, from its mass on far shells.

The least f on a shell does not settle that: exp(−x²/2)/(1 + y²) falls only like R⁻², but in a valley of fixed width.
The shells are the surfaces of boxes, whose faces are integrated one axis at a time, on panels graded towards valleys.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.formula.growth import Bracket
from fpsolve.space.grid import SIDES
from fpsolve.tails.rays import ASPECT, Rays

SLOWEST = 0.003  # a rate of decay that the quadrature cannot tell from zero
APART = 16.0  # the ratio of successive shells, of which three are taken
NEARER = 256.0  # the factor by which they are brought in if round-off hides a valley, and the least over the bulk
VALLEYS = 3  # that are followed on each line
FLAT = 0.1  # the spread of f over an interval that resolves the floor of a valley
ROUND_OFF = 1e-12  # relative, in f and in a coordinate, with four digits to spare
MOST_ZOOMS = 100  # each shrinks an interval threefold
GRADING = 4.0  # the ratio of successive panels
NODES, WEIGHTS = np.polynomial.legendre.leggauss(4)
SAME_FLOOR = 0.05  # the gain in an octave by which the floors of one valley may differ between rays and shells
INNERMOST = np.array([1e-20, 1e-10])  # radii between which the order of a pole is read
UNKNOWN = Bracket(np.array(-np.inf), np.array(np.inf))

_CENTRAL = np.outer(SIDES, 8.0 ** -np.arange(1, 16)).ravel()  # a parabola meets a far face near its centre
_SAMPLES = np.sort(np.append(np.linspace(-1, 1, 16), _CENTRAL))
_ZOOM = np.linspace(0, 1, 7)
FOOT = 0.437  # a share of each side of the box that is unlikely to be special


@np.errstate(all="ignore")
def decay(f: Callable[..., Array], rays: Rays, box: Array) -> Bracket:
    """Return bounds on q, where exp(−f) has a mass of order R^(−q) between R and 2R. The integral is finite if q > 0.

    The rays have to follow the lowest valley of f. If the shells pass that by, nothing is known.
    """
    if (broad := _broad_decay(f, rays, box)) < -SLOWEST:
        return Bracket(np.array(-np.inf), np.array(broad))
    radius, nearest = rays.sizes.max() * 2.0**rays.last, NEARER * _bulk(f, rays)
    while radius / APART**2 >= nearest:
        depths, floors = zip(*(_shell(f, rays, box, radius / APART**k) for k in (2, 1, 0)), strict=True)
        resolved = ~np.isnan(depths).any(axis=0)
        totals = _added(np.array(depths)[:, resolved])
        rates = np.where(totals[1:] == np.inf, np.inf, np.diff(totals)) / math.log(APART)
        if rates.max() < SLOWEST or resolved.all():
            floor_gain = (floors[-1] - floors[-2]) / math.log2(APART)
            missed = floor_gain > rays.growth(f).gain.min() + SAME_FLOOR
            return Bracket(np.array(-np.inf) if missed or not resolved.all() else rates.min(), rates.max())
        radius /= NEARER
    return UNKNOWN


@np.errstate(all="ignore")
def sinks_at_foot(f: Callable[..., Array], rays: Rays) -> bool:
    """Return whether exp(−f) has a pole where the rays start, which is too strong to be integrated."""
    inner, outer = f(*rays.points(rays.units[:, None] * INNERMOST[:, None])).T
    return bool((outer - inner > len(rays.free) * math.log(INNERMOST[1] / INNERMOST[0])).any())


def _broad_decay(f: Callable[..., Array], rays: Rays, box: Array) -> float:
    """Return the least q on rays in general position, which lie in no valley and so stand for whole cones."""
    count = len(rays.free)
    units = (2 * np.indices((2,) * count).reshape(count, -1).T - 1) * ASPECT[:count] ** 0.5
    foot = box[:, 0] + FOOT * (box[:, 1] - box[:, 0])
    general = rays._replace(feet=np.tile(foot, (len(units), 1)), units=units).ending_at(rays.last)
    rise = general.growth(f)
    return float(np.where(rise.doubt < 1, rise.gain, np.inf).min() / math.log(2) - count)


def _bulk(f: Callable[..., Array], rays: Rays) -> float:
    """Return the largest distance that a straight ray needs for f to change by one."""
    steps = rays.steps[: len(rays.units)]
    changed = abs(f(*rays.points(steps)) - f(*rays.feet[:1].T)) > 1
    return float(rays.lengths(steps[np.arange(len(steps)), changed.argmax(axis=1)]).max())


def _shell(f: Callable[..., Array], rays: Rays, box: Array, radius: float) -> tuple[Array, float]:
    """Return −log(R ∫exp(−f)) over each face of a shell, or NaN where it is not resolved, and the least f seen."""
    ends, floor = box.copy(), math.inf
    ends[rays.free] = rays.feet[0, rays.free, None] + radius * np.outer(ASPECT[: len(rays.free)], SIDES)

    def height(*x: Array) -> Array:
        nonlocal floor
        values = np.fmin(f(*rays.domain.folded(x)), np.inf)
        floor = min(floor, values.min())
        return np.asarray(values)

    depths = [_marginal(height, ends, {axis: ends[axis]}) for axis in rays.free]
    return np.concatenate(depths) - math.log(radius), floor


def _marginal(f: Callable[..., Array], ends: Array, fixed: dict[int, Array]) -> Array:
    """Return −log ∫exp(−f) over the axes of a box that are not `fixed`, at the given coordinates on those that are."""
    others = [axis for axis in range(len(ends)) if axis not in fixed]
    if not others:
        return f(*(fixed[axis] for axis in range(len(ends))))
    shape = np.broadcast(*fixed.values()).shape

    def on_lines(t: Array) -> Array:
        return _marginal(f, ends, {axis: x[..., None] for axis, x in fixed.items()} | {others[0]: t})

    return _line_integrals(on_lines, shape, *ends[others[0]])


def _line_integrals(f: Callable[[Array], Array], shape: Sequence[int], lo: float, hi: float) -> Array:
    """Return −log ∫exp(−f) from lo to hi on an array of lines. f takes points with one more axis, along the lines."""
    samples = np.broadcast_to((lo + hi) / 2 + (hi - lo) / 2 * _SAMPLES, (*shape, len(_SAMPLES)))
    centres, widths = _valleys(f, samples)
    narrowest = np.nan_to_num(widths, nan=hi - lo)
    count = math.ceil(math.log((hi - lo) / narrowest.min(), GRADING)) + 1
    offsets = np.geomspace(narrowest, hi - lo, count, axis=-1)
    graded = centres[..., None] + np.concatenate([-offsets, offsets], axis=-1)
    edges = np.sort(graded.reshape(*shape, -1).clip(lo, hi))
    halves = np.diff(edges)[..., None] / 2
    points = (edges[..., :-1, None] + halves * (1 + NODES)).reshape(*shape, -1)
    depths = _added(f(points) - np.log(halves * WEIGHTS).reshape(points.shape))
    return np.where(np.isnan(widths).any(axis=-1), np.nan, depths)


def _valleys(f: Callable[[Array], Array], samples: Array) -> tuple[Array, Array]:
    """Return the lowest local minima on each line, and widths within which f is flat there, or NaN if none is found."""
    values = f(samples)
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(1, 1)], constant_values=np.inf)
    is_minimum = (values < padded[..., :-2]) & (values <= padded[..., 2:])
    lowest = np.where(is_minimum, values, np.inf).argsort(axis=-1)[..., :VALLEYS]
    lowest = np.where(np.take_along_axis(is_minimum, lowest, -1), lowest, lowest[..., :1])
    lo, hi = _neighbours(samples, lowest[..., : max(is_minimum.sum(axis=-1).max(), 1)])
    for _ in range(MOST_ZOOMS):
        points = lo[..., None] + (hi - lo)[..., None] * _ZOOM
        values = f(points.reshape(*lo.shape[:-1], -1)).reshape(points.shape)
        least = values.min(axis=-1)
        steep = values.max(axis=-1) - least > FLAT + ROUND_OFF**0.5 * abs(least)
        moving = steep & (hi - lo > ROUND_OFF * abs(lo))
        if not moving.any():
            break
        left, right = _neighbours(points, values.argmin(axis=-1, keepdims=True))
        lo, hi = np.where(moving, left[..., 0], lo), np.where(moving, right[..., 0], hi)
    return (lo + hi) / 2, np.where(steep, np.nan, hi - lo)


def _neighbours(points: Array, chosen: Indices) -> tuple[Array, Array]:
    left, right = (np.take_along_axis(points, (chosen + k).clip(0, points.shape[-1] - 1), -1) for k in (-1, 1))
    return left, right


def _added(depths: Array) -> Array:
    """Return −log Σ exp(−depths) over the last axis."""
    least = depths.min(axis=-1, initial=np.inf)
    total = np.exp(least[..., None] - depths).sum(axis=-1)
    return np.asarray(np.where(np.isinf(least), least, least - np.log(total)))
