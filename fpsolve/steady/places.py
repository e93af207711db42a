"""The places at which a mean field can hold mass, however high the free energy is there."""

import itertools
from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.discrete.regularity import Regularity
from fpsolve.space.grid import SIDES, Measure, hull, lengths
from fpsolve.tails.box import centred
from fpsolve.tails.far_field import scaled_potential
from fpsolve.terms.energy import Energy, form_of

SHELLS, GROWTH = 8, 4.0  # boxes about the first, each so many times as wide as the one before
LATTICE = {1: 2047, 2: 127, 3: 23}  # cells on each axis of a shell; odd, so that no corner lies on a mirror
OWN_LATTICE = {1: 63, 2: 11, 3: 5}  # the same for a user's own energy, which is called for one point at a time
HALVINGS = 14  # of a cell in which the force turns round
MOST_CELLS = 48  # that are kept in one shell; a ring of wells, or a ridge, gives any number
CANCELLED = 1e-9  # a force that is this share of its parts is zero
WITHIN_REACH = 25.0  # how far above its lowest place U/D may lie at a place that gets mass
NEIGHBOURING = 8  # cells within which two zeros of the force are one


def places(regularity: Regularity) -> Array:
    """Return, as rows, the points where the force on a point mass vanishes, ∇U[δ_y](y) = 0, and mass can stay.

    The forces within a cluster cancel, so as D falls every cluster of an equilibrium closes in on such a point.
    One counts if it lies in the first box, or if U[δ_y] is low there for y itself or for another that counts.
    """
    terms = [(c, term) for c, term in regularity.terms if term.places_clusters]
    box, domain = regularity.box, regularity.domain
    if not terms:
        return np.empty((0, len(box)))
    with np.errstate(all="ignore"):
        found = np.vstack([_turning_points(regularity, terms, shell) for shell in range(SHELLS if domain.free else 1)])
        masses = (Measure(tuple(y[:, None]), np.ones(1), domain.periods) for y in found)
        heights = np.array([_heights(regularity, m, found) for m in masses]).reshape(len(found), len(found))
    low = heights <= heights.min(axis=1, keepdims=True, initial=np.inf) + WITHIN_REACH
    low &= np.isfinite(heights)
    kept = low.diagonal() | inside(found, box)
    return np.asarray(found[kept | low[kept].any(axis=0)])


def inside(points: Array, box: Array) -> Mask:
    """Return which rows lie in a box."""
    return np.asarray(((box[:, 0] <= points) & (points <= box[:, 1])).all(axis=1))


def _heights(regularity: Regularity, m: Measure, points: Array) -> Array:
    """Return U[m]/D at the rows, and infinity where it is no number."""
    try:
        return np.nan_to_num(scaled_potential(regularity.problem, m, *points.T), nan=np.inf, posinf=np.inf)
    except ValueError:  # an energy need not be defined for a point mass
        return np.full(len(points), np.inf)


def _turning_points(regularity: Regularity, terms: Sequence[tuple[float, Energy]], shell: int) -> Array:
    """Return the points of one shell at which the force turns round, by bisection of the cells that show it."""
    domain, d = regularity.domain, len(regularity.box)
    centre = regularity.box.mean(axis=1, keepdims=True)
    box, inner = (domain.clip(centre + (regularity.box - centre) * GROWTH**k) for k in (shell, shell - 1))
    built_in = not form_of(terms).others
    lows, sides = box[None, :, 0], lengths(box)
    for count in [(LATTICE if built_in else OWN_LATTICE)[d]] + [2] * HALVINGS:
        sides = sides / count
        corners = lows.reshape(-1, *[1] * d, d) + sides * np.moveaxis(np.indices((count + 1,) * d), 0, -1)
        signs = _signs(terms, corners.reshape(-1, d), domain.periods).reshape(corners.shape)
        shifts = itertools.product((slice(None, -1), slice(1, None)), repeat=d)
        around = np.array([signs[:, *shift] for shift in shifts])
        least, most = around.min(axis=0), around.max(axis=0)
        # Along a bounded axis the force may vanish throughout. Along a free one that leaves no place to prefer.
        turns = (least < most) | (~domain.is_unbounded & (least == 0))
        lows = corners[:, *[slice(None, -1)] * d][turns.all(axis=-1)]
        if shell and count > 2:
            lows = lows[~(inside(lows, inner) & inside(lows + sides, inner))]
        if not len(lows):
            break
        lows = _spread_out(lows)
    middles = lows + sides / 2
    # Neighbouring cells close in on the same point.
    apart = (abs(middles[:, None] - middles) > NEIGHBOURING * sides).any(axis=2)
    return np.asarray(middles[~np.tril(~apart, -1).any(axis=1)])


def _spread_out(points: Array) -> Array:
    """Return at most MOST_CELLS rows, each the farthest from those before, so that no lone one is lost."""
    if len(points) <= MOST_CELLS:
        return points
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < MOST_CELLS:
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(gaps.argmax()))
    return points[chosen]


def _signs(terms: Sequence[tuple[float, Energy]], points: Array, periods: tuple[float, ...]) -> Array:
    """Return the signs of ∇U[δ_y](y) for the rows y, or NaN where it is no number."""
    parts = np.array([c * part for c, term in terms for part in term.force_on_point_mass(points, periods)])
    total = parts.sum(axis=0)
    return np.asarray(np.sign(total) * (abs(total) > CANCELLED * abs(parts).sum(axis=0))).T


def box_around(regularity: Regularity, found: Array) -> Array:
    """Return a box that holds the first one, and a copy of it about each place that lies outside."""
    first = regularity.box
    copies = [y[:, None] + lengths(first)[:, None] / 2 * SIDES for y in found[~inside(found, first)]]
    return centred(hull(first, *copies), regularity.domain, None)
