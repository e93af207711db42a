"""Finding where a density exp(−f) lives, at any scale and offset."""

import itertools
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.model.grid import Domain, Points, open_mesh

PROBES = {1: 513, 2: 49, 3: 21}  # points per axis in one pass of the zoom
RADII_PER_DECADE = {1: 16, 2: 4, 3: 2}
DECADES = 20  # lengths from 1e-20 to 1e20 are searched
WELLS = 8  # local minima that are followed although they look too high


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


def rays(domain: Domain, origin: Array, units: Array, radii: Array) -> Points:
    """Return origin + R θ, in shape (directions, radii). The unit vectors θ span the free axes."""
    steps = np.zeros((len(units), domain.dimension))
    steps[:, domain.free] = units
    return tuple(centre + step[:, None] * radii for centre, step in zip(origin, steps.T, strict=True))


@np.errstate(all="ignore")
def locate(f: Callable[..., Array], domain: Domain, depth: float, hint: Array | None = None) -> Extent | None:
    """Return the smallest box around {f ≤ min f + depth}, or None if that set is empty or unbounded.

    A hint is trusted to overlap the set. Without one, rays from the origin give a first box.
    """
    if hint is not None or not domain.free:
        return _zoom(f, domain, depth, domain.clip(domain.box if hint is None else hint))
    for refinement in (1, 64):
        box = _scan(f, domain, depth, refinement)
        if box is not None:
            return _zoom(f, domain, depth, box) if np.isfinite(box).all() else None
    return _zoom(f, domain, depth, domain.box) if np.isfinite(domain.box).all() else None


def _heights(f: Callable[..., Array], points: Points) -> Array:
    """Return f with NaN, and the poles of a density, counted as no mass."""
    values = f(*points)
    return np.where(np.isfinite(values), values, np.inf)


def _scan(f: Callable[..., Array], domain: Domain, depth: float, refinement: int) -> Array | None:
    """Return a cube that holds all the wells seen along rays, or None if f is nowhere finite."""
    count = min(len(domain.free), 3)
    radii = _radii(RADII_PER_DECADE[count] * refinement)
    origin = domain.clip(np.zeros_like(domain.box)).mean(axis=1)
    heights = _heights(f, rays(domain, origin, directions(len(domain.free)), radii))
    if heights.min() == np.inf:
        return None
    last = np.nonzero(_may_be_low(heights, heights.min() + depth))[1].max()
    reach = radii[last + 1] * (1, 1.5, 2)[count - 1] if last + 1 < len(radii) else np.inf
    return domain.clip(np.tile([-reach, reach], (domain.dimension, 1)))


@cache
def _radii(per_decade: int) -> Array:
    return np.logspace(-DECADES, DECADES, 2 * DECADES * per_decade + 1)


def _may_be_low(heights: Array, ceiling: float) -> Mask:
    """Mark samples under the ceiling, and the lowest dips that could reach it between samples."""
    low = heights <= ceiling
    left, middle, right = heights[..., :-2], heights[..., 1:-1], heights[..., 2:]
    dips = (middle < left) & (middle <= right) & (middle > ceiling)
    if dips.any():
        dips &= 2 * middle - (left + right) / 2 <= ceiling
        if dips.sum() > WELLS:
            dips &= middle <= np.partition(middle[dips], WELLS)[WELLS]
        low[..., 1:-1] |= dips
    return low


def _zoom(f: Callable[..., Array], domain: Domain, depth: float, box: Array) -> Extent | None:
    """Sample f on the box and fit the box to what is low, until the samples resolve it."""
    d, count = domain.dimension, PROBES.get(domain.dimension, 7)
    walls = domain.clip(np.tile([-np.inf, np.inf], (d, 1)))
    unit = np.arange(1 - count, count, 2) / (count - 1) / 2
    for _ in range(80):
        axes = [(lo + hi) / 2 + (hi - lo) * unit for lo, hi in box.tolist()]
        heights = _heights(f, open_mesh(axes))
        ceiling = heights.min() + depth
        if ceiling == np.inf:
            return None
        fitted, around = np.empty((d, 2)), np.empty((d, 2))
        for k, x in enumerate(axes):
            profile = heights.min(axis=tuple(j for j in range(d) if j != k)) if d > 1 else heights
            low = _may_be_low(profile, ceiling)
            fitted[k, 0], around[k, 0] = _lower_end(x, profile, low, ceiling)
            fitted[k, 1], around[k, 1] = _lower_end(x[::-1], profile[::-1], low[::-1], ceiling)
        around = np.clip(around, walls[:, :1], walls[:, 1:])
        widths = box[:, 1] - box[:, 0]
        spills = abs(around - box.mean(axis=1, keepdims=True)) > 0.501 * widths[:, None]
        resolved = (around[:, 1] - around[:, 0] > (0.1 if d == 1 else 0.35) * widths) | (
            widths < 1e-12 * abs(box).max(axis=1)
        )
        if resolved.all() and not spills.any():
            peak = np.unravel_index(heights.argmin(), heights.shape)
            mode = np.array([x[i] for x, i in zip(axes, peak, strict=True)])
            return Extent(np.clip(fitted, walls[:, :1], walls[:, 1:]), mode)
        if abs(around).max() > 10.0**DECADES:
            return None
        box = around
    return None


def _lower_end(x: Array, profile: Array, low: Mask, ceiling: float) -> tuple[float, float]:
    """Return where the profile first falls under the ceiling, and a point safely before that."""
    first = int(low.argmax())
    if first == 0:
        return (2 * x[0] - x[-1],) * 2
    outside, inside = profile[first - 1], profile[first]
    share = (outside - ceiling) / (outside - inside) if inside <= ceiling and outside < np.inf else 0.0
    return x[first - 1] + share * (x[first] - x[first - 1]), x[max(first - 2, 0)]
