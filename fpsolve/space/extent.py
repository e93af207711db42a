"""Finding where a density exp(−f) lives, at any scale and offset."""

import itertools
import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.enclosure import Enclosure, Wells
from fpsolve.kernels.levels import AGAIN, FITTED, fit_box, last_low
from fpsolve.space.grid import SIDES, Domain, Grid, hull, lengths, open_mesh

PROBES = {1: 513, 2: 49, 3: 21}  # points per axis in one pass of the zoom
RADII_PER_DECADE = {1: 16, 2: 4, 3: 2}
FAINTEST, BULK = 50.0, 8.0  # how far below the peak a lump still counts, and how far down its flanks are held
BARRIER = (2.0, 6.0)  # that sets a lump apart: on a line, and where samples can straddle a ridge
CLOSER, CLOSEST = 8, 64  # times as many radii: where there is no enclosure, and where the first show nothing finite
# How many times the size of the bulk wells are looked for. Beyond a line, each octave of a slanted valley costs cells.
FARTHEST = {1: 1e15, 2: 1e6, 3: 1e4}
# Without an enclosure: lattices that reach so many sizes of the bulk beyond it, with so many points on an axis.
SURROUNDINGS, LATTICE = (1.5, 6.0), {2: 96, 3: 24}
TOGETHER = 0.15  # of the bulk: the cells about one minimum span less
POLE = 150.0  # an integrable pole lowers no sample of f by more: 3 log 10²⁰
OUTWARDS = 2.0 ** np.arange(0, 70, 0.25)  # steps from a well, from the size of its cell to any size
DECADES = 20  # lengths from 1e-20 to 1e20 are searched
RESTART = 1e-6  # of the reach: the box about the lowest sample from which a zoom that went astray starts again
FIRST_STEP = 1e-9  # from a peak, relative to its place: small, yet well above round-off
BETWEEN_RAYS = {1: 1, 2: 1.5, 3: 2}  # by how much a cube is widened for wells that reach farther between the rays
FEW_PROBES = 7  # points per axis beyond three dimensions
MOST_PASSES = 80  # of one zoom, which ends one that never settles


class Extent(NamedTuple):
    """A box of shape (d, 2), and the point where the density peaks."""

    box: Array
    mode: Array


@cache
def directions(dimension: int, reach: int = 1) -> Array:
    """Return unit vectors, as rows, through the integer points with entries of size at most `reach`."""
    lattice = np.array(list(itertools.product(range(-reach, reach + 1), repeat=dimension)))
    lattice = lattice[np.gcd.reduce(abs(lattice), axis=1) == 1]
    return lattice / np.linalg.norm(lattice, axis=1, keepdims=True)  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def locate(
    f: Callable[..., Array],
    domain: Domain,
    depth: float,
    hint: Array | None = None,
    enclosure: Enclosure | None = None,
) -> Extent | None:
    """Return the smallest box around {f ≤ min f + depth}, or None if that set is empty or unbounded.

    A hint is trusted to overlap the set. Without one, rays from the origin give a first box. The `enclosure` of f, or
    of some of its terms, then shows the wells that those samples have passed by.
    """
    extent = None
    if hint is not None or not domain.free:
        first = domain.clip(domain.box if hint is None else hint)
        extent = _zoom(f, domain, depth, first) or _about_peak(f, domain, depth, _lowest_on(f, first))
    elif seen := _scan(f, domain, depth, 1 if enclosure else CLOSER) or _scan(f, domain, depth, CLOSEST):
        reach, lowest, least = seen
        if reach < math.inf:
            cube = domain.clip(_origin(domain)[:, None] + reach * SIDES)
            extent = _zoom(f, domain, depth, cube) or _about_peak(f, domain, depth, lowest)
        if extent is None:
            return None
        if f(*extent.mode) > least + depth + POLE:  # from so far out, the samples have followed a narrow valley
            extent = _zoom(f, domain, depth, domain.clip(lowest[:, None] + RESTART * reach * SIDES)) or extent
    elif np.isfinite(domain.box).all():
        extent = _zoom(f, domain, depth, domain.box)
    searched = domain.dimension <= 3 and (enclosure or (hint is None and len(domain.free) > 1))
    return _with_wells(f, domain, depth, extent, enclosure) if searched else extent


def _lowest_on(f: Callable[..., Array], box: Array) -> Array:
    """Return the lowest of some points along the diagonal of a box."""
    x = box.mean(axis=1, keepdims=True) + lengths(box)[:, None] * _probes(1)
    return np.asarray(x[:, np.fmin(f(*x), np.inf).argmin()])


def _about_peak(f: Callable[..., Array], domain: Domain, depth: float, peak: Array) -> Extent | None:
    """Return the extent on a line by steps outwards. Even samples of a power tail pass the peak by, and run away."""
    if domain.dimension > 1 or not np.isfinite(level := float(f(*peak))):
        return None
    box = _around(f, domain, peak[:, None] + FIRST_STEP * (1 + abs(peak[:, None])) * SIDES, level + depth)
    at_wall = (box == domain.walls) & bool(domain.half_lines)
    return None if ((f(*box) <= level + depth) & ~at_wall).any() else Extent(box, peak)


def search_space(domain: Domain, bulk: Array) -> Array:
    """Return the box in which wells are looked for."""
    return domain.clip(bulk + FARTHEST[domain.dimension] * lengths(bulk)[:, None] * SIDES)


def _sampled_wells(f: Callable[..., Array], domain: Domain, bulk: Array, depth: float) -> Wells:
    """Return the cells about the low samples of lattices around the bulk, which see between the rays."""
    found = []
    for times in SURROUNDINGS:
        box = domain.clip(bulk + times * lengths(bulk)[:, None] * SIDES)
        grid = Grid(box, [LATTICE[len(box)]] * len(box), domain.periods)
        points = np.stack(np.broadcast_arrays(*grid.points), axis=-1).reshape(-1, len(box), 1)
        found.append(Wells(points + np.outer(grid.spacing, SIDES) / 2, np.ravel(f(*grid.points))))
    cells, heights = map(np.concatenate, zip(*found, strict=True))
    low = np.isfinite(heights) & (heights <= heights.min(where=np.isfinite(heights), initial=np.inf) + depth)
    return Wells(cells[low], heights[low])


def _with_wells(
    f: Callable[..., Array], domain: Domain, depth: float, extent: Extent | None, enclosure: Enclosure | None
) -> Extent | None:
    """Return an extent that also holds the wells beyond it, or that holds them alone if they are far deeper."""
    bulk = domain.clip(np.array([-1.0, 1.0])) if extent is None else extent.box
    if not lengths(bulk).all():
        return extent
    if enclosure is None:
        cells, heights = _sampled_wells(f, domain, bulk, depth)
    else:
        cells, heights = enclosure.wells(search_space(domain, bulk), domain.walls, bulk, depth)
    level = math.inf if extent is None else float(f(*extent.mode))
    if extent is not None:
        beyond = ((cells[..., 1] < bulk[:, 0]) | (bulk[:, 1] < cells[..., 0])).any(axis=1)
        if not beyond.any() and not heights.min(initial=np.inf) < level - depth:
            return extent
    centres = cells.mean(axis=2)
    # The enclosure may lack terms of f. A centre can also lie just outside the support, which the cell still meets.
    values = f(*centres.T)
    heights = np.where(np.isfinite(values), values, heights)
    if not len(heights):
        return extent
    ceiling = min(heights.min(), level) + depth
    low = np.flatnonzero(heights <= ceiling)
    outermost = {*low[centres[low].argmin(axis=0)], *low[centres[low].argmax(axis=0)]} if len(low) else set()
    boxes = [_around(f, domain, cells[k], ceiling) for k in outermost]
    if extent is not None and level <= ceiling:
        return Extent(hull(extent.box, *boxes), extent.mode if level <= heights.min() else centres[heights.argmin()])
    return Extent(hull(*boxes), centres[heights.argmin()])


def is_one_well(wells: Wells | None, bulk: Array) -> bool:
    """Return whether all the minima of a formula lie together, so that every grid on the bulk holds them alike."""
    if wells is None or not len(wells.heights):
        return False
    return bool((np.ptp(wells.centres, axis=0) < TOGETHER * lengths(bulk)).all())


def _around(f: Callable[..., Array], domain: Domain, cell: Array, ceiling: float) -> Array:
    """Return the box about a cell at whose sides f first passes the ceiling, along each axis from its centre."""
    box, centre = cell.copy(), cell.mean(axis=1)
    for axis, (lo, hi) in enumerate(domain.walls.tolist()):
        x = np.clip(centre[axis] + lengths(cell)[axis] / 2 * np.outer(SIDES, OUTWARDS), lo, hi)
        outside = ~(f(*(x if k == axis else s for k, s in enumerate(centre))) <= ceiling) | (x == lo) | (x == hi)
        box[axis] = x[(0, 1), outside.argmax(axis=1)]
    return box


@np.errstate(all="ignore")
def lumps(f: Callable[..., Array], domain: Domain, box: Array, wells: Wells | None) -> Array | None:
    """Return a box around all the lumps of exp(−f) within a box, with NaN on an axis that shows only one; or None.

    A box that is cut where the mass has become small would lose a lump beyond, and no wider one would show that.
    The `wells` of a formula may lie between the samples.
    """
    axes, found = [(lo + hi) / 2 + (hi - lo) * _probes(len(box)) for lo, hi in box.tolist()], np.full(box.shape, np.nan)
    values = np.fmin(f(*open_mesh(axes)), 1e300)
    if wells is not None:
        inside = ((box[:, 0] <= wells.centres) & (wells.centres <= box[:, 1])).all(axis=1)
        centres, lows = wells.centres[inside], wells.heights[inside]
        nearest = np.rint((centres - box[:, 0]) / lengths(box) * (len(axes[0]) - 1)).astype(int)
        np.fmin.at(values, tuple(nearest.T), np.where(np.isfinite(exact := f(*centres.T)), exact, lows))
    for axis in domain.free:
        heights = values.min(axis=tuple(k for k in range(len(box)) if k != axis))
        lowest = int(heights.argmin())
        passed = np.concatenate(
            [np.maximum.accumulate(heights[lowest::-1])[:0:-1], np.maximum.accumulate(heights[lowest:])]
        )
        behind = heights < np.minimum(passed - BARRIER[len(box) > 1], heights[lowest] + FAINTEST)
        if behind.any():
            level = min(heights[behind].min() + BULK, heights[lowest] + FAINTEST)
            first, *_, last = np.flatnonzero(behind | (heights <= level)).tolist()
            found[axis] = axes[axis][max(first - 1, 0)], axes[axis][min(last + 1, len(heights) - 1)]
    return None if np.isnan(found).all() else found


def _origin(domain: Domain) -> Array:
    """Return where rays start: as near to zero as may be on a free axis, and in the middle of any other."""
    middles = [min(max(0.0, lo), hi) if math.isinf(hi - lo) else (lo + hi) / 2 for lo, hi in domain.walls.tolist()]
    return np.array(middles)


def _scan(f: Callable[..., Array], domain: Domain, depth: float, refinement: int) -> tuple[float, Array, float] | None:
    """Return the half width of a cube that holds all the wells seen along rays, the lowest sample, and f there.

    It is None if f is nowhere finite.
    """
    count = min(len(domain.free), 3)
    radii = _radii(RADII_PER_DECADE[count] * refinement)
    rays = directions(len(domain.free)).T[:, :, None] * radii
    moves = dict(zip(domain.free, rays, strict=True))
    points = domain.folded([moves.get(k, np.zeros(rays.shape[1:])) + s for k, s in enumerate(_origin(domain).tolist())])
    values = np.ascontiguousarray(f(*points), np.float64)
    if (last := last_low(values, float(depth))) < 0:
        return None
    reach = float(radii[last + 1]) * BETWEEN_RAYS[count] if last + 1 < len(radii) else math.inf
    lowest = np.where(np.isfinite(values), values, np.inf).argmin()
    return reach, np.array([x.flat[lowest] for x in points]), float(values.flat[lowest])


@cache
def _radii(per_decade: int) -> Array:
    return np.logspace(-DECADES, DECADES, 2 * DECADES * per_decade + 1)


@cache
def _probes(dimension: int) -> Array:
    """Return equally spaced places from −½ to ½."""
    count = PROBES.get(dimension, FEW_PROBES)
    return np.arange(1 - count, count, 2) / (count - 1) / 2


def _zoom(f: Callable[..., Array], domain: Domain, depth: float, box: Array) -> Extent | None:
    """Sample f on the box and fit the box to what is low, until the samples resolve it."""
    d, ends = domain.dimension, box.tolist()
    found = Extent(np.empty((d, 2)), np.empty(d))
    for _ in range(MOST_PASSES):
        axes = [(lo + hi) / 2 + (hi - lo) * _probes(d) for lo, hi in ends]
        values = np.asarray(f(*open_mesh(axes)), np.float64).ravel()
        verdict = fit_box(values, np.array(axes), domain.walls, float(depth), *found)
        if verdict == FITTED:
            return found
        ends = found.box.tolist()
        if verdict != AGAIN or max(max(-lo, hi) for lo, hi in ends) > 10.0**DECADES:
            return None
    return None
