"""Finding where a density exp(−f) lives, at any scale and offset."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.levels import AGAIN, FITTED, fit_box, last_low
from fpsolve.model.grid import Domain, open_mesh

PROBES = {1: 513, 2: 49, 3: 21}  # points per axis in one pass of the zoom
RADII_PER_DECADE = {1: 16, 2: 4, 3: 2}
FAINTEST, BULK = 50.0, 8.0  # how far below the peak a lump still counts, and how far down its flanks are held
BARRIER = (2.0, 6.0)  # that sets a lump apart: on a line, and where samples can straddle a ridge
NAMED = 16  # numbers at which lumps are looked for
DECADES = 20  # lengths from 1e-20 to 1e20 are searched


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
    f: Callable[..., Array], domain: Domain, depth: float, hint: Array | None = None, numbers: Sequence[float] = ()
) -> Extent | None:
    """Return the smallest box around {f ≤ min f + depth}, or None if that set is empty or unbounded.

    A hint is trusted to overlap the set. Without one, rays from the origin give a first box. They are also
    sampled at the given `numbers`.
    """
    if hint is not None or not domain.free:
        return _zoom(f, domain, depth, domain.clip(domain.box if hint is None else hint))
    for refinement in (1, 64):
        reach = _scan(f, domain, depth, refinement, numbers)
        if reach is not None:
            return _zoom(f, domain, depth, domain.clip(np.array([-reach, reach]))) if reach < math.inf else None
    return _zoom(f, domain, depth, domain.box) if np.isfinite(domain.box).all() else None


@np.errstate(all="ignore")
def lumps(f: Callable[..., Array], domain: Domain, box: Array, numbers: Sequence[float]) -> Array | None:
    """Return a box around all the lumps of exp(−f) within a box, with NaN on an axis that shows only one; or None.

    A box that is cut where the mass has become small would lose a lump beyond, and no wider one would show that.
    """
    if not domain.free:
        return None
    named, axes = [sign * c for c in numbers[:NAMED] for sign in (-1, 1)], []
    for lo, hi in box.tolist():
        axes.append(np.concatenate([(lo + hi) / 2 + (hi - lo) * _probes(len(box)), [c for c in named if lo < c < hi]]))
        axes[-1].sort()
    values, found = np.fmin(f(*open_mesh(axes)), 1e300), np.full(box.shape, np.nan)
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


def _scan(
    f: Callable[..., Array], domain: Domain, depth: float, refinement: int, numbers: Sequence[float]
) -> float | None:
    """Return the half width of a cube that holds all the wells seen along rays, or None if f is nowhere finite."""
    count = min(len(domain.free), 3)
    radii = _radii(RADII_PER_DECADE[count] * refinement)
    if len(numbers):
        radii = np.concatenate([radii, [r for r in numbers if r < radii[-1]]])
        radii.sort()
    rays = directions(len(domain.free)).T[:, :, None] * radii
    points = [
        rays[domain.free.index(k)] if k in domain.free else np.full(rays.shape[1:], (lo + hi) / 2)
        for k, (lo, hi) in enumerate(domain.box.tolist())
    ]
    last = last_low(np.ascontiguousarray(f(*points), np.float64), float(depth))
    if last < 0:
        return None
    return float(radii[last + 1]) * (1, 1.5, 2)[count - 1] if last + 1 < len(radii) else math.inf


@cache
def _radii(per_decade: int) -> Array:
    return np.logspace(-DECADES, DECADES, 2 * DECADES * per_decade + 1)


@cache
def _probes(dimension: int) -> Array:
    """Return equally spaced places from −½ to ½."""
    count = PROBES.get(dimension, 7)
    return np.arange(1 - count, count, 2) / (count - 1) / 2


def _zoom(f: Callable[..., Array], domain: Domain, depth: float, box: Array) -> Extent | None:
    """Sample f on the box and fit the box to what is low, until the samples resolve it."""
    d, ends = domain.dimension, box.tolist()
    found = Extent(np.empty((d, 2)), np.empty(d))
    for _ in range(80):
        axes = [(lo + hi) / 2 + (hi - lo) * _probes(d) for lo, hi in ends]
        values = np.asarray(f(*open_mesh(axes)), np.float64).ravel()
        verdict = fit_box(values, np.array(axes), domain.walls, float(depth), *found)
        if verdict == FITTED:
            return found
        ends = found.box.tolist()
        if verdict != AGAIN or max(max(-lo, hi) for lo, hi in ends) > 10.0**DECADES:
            return None
    return None
