"""Finding where a density exp(−f) lives, at any scale and offset."""

import itertools
import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.levels import AGAIN, FITTED, fit_box, last_low
from fpsolve.model.grid import Domain, open_mesh

PROBES = {1: 513, 2: 49, 3: 21}  # points per axis in one pass of the zoom
RADII_PER_DECADE = {1: 16, 2: 4, 3: 2}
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
def locate(f: Callable[..., Array], domain: Domain, depth: float, hint: Array | None = None) -> Extent | None:
    """Return the smallest box around {f ≤ min f + depth}, or None if that set is empty or unbounded.

    A hint is trusted to overlap the set. Without one, rays from the origin give a first box.
    """
    if hint is not None or not domain.free:
        return _zoom(f, domain, depth, domain.clip(domain.box if hint is None else hint))
    for refinement in (1, 64):
        reach = _scan(f, domain, depth, refinement)
        if reach is not None:
            return _zoom(f, domain, depth, domain.clip(np.array([-reach, reach]))) if reach < math.inf else None
    return _zoom(f, domain, depth, domain.box) if np.isfinite(domain.box).all() else None


def _scan(f: Callable[..., Array], domain: Domain, depth: float, refinement: int) -> float | None:
    """Return the half width of a cube that holds all the wells seen along rays, or None if f is nowhere finite."""
    count = min(len(domain.free), 3)
    radii = _radii(RADII_PER_DECADE[count] * refinement)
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
