"""Whether the derivatives of a tree are bounded on a box: proofs that they are, and proofs that they are not."""

import math
from collections.abc import Iterator

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import Node
from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.parsed import variables
from fpsolve.formula.structure import is_smooth
from fpsolve.proofs.asymptotics import DISTANCE, is_unbounded
from fpsolve.proofs.bounds import by_factors, groups, largest
from fpsolve.proofs.derivatives import bounder, entries
from fpsolve.proofs.extremes import UNKNOWN, Bounder, Chart, extremes
from fpsolve.proofs.rewriting import fraction, has_degree, substituted
from fpsolve.proofs.shapes import LINE, profile, unfolded, within_periods
from fpsolve.proofs.singularities import differentiated, jumps, switches

ASKEW = 0.61  # a share of a side, or a slope, that is unlikely to be special to a formula
PLACES = np.sinh(np.linspace(-14, 14.1, 400))  # between which a switch is looked for on a line, out to 6e5
NEAR = 1e-9  # the relative half-width about a switch, and the least relative jump there: both far above round-off


def has_bounded_derivatives(node: Node, order: int, box: Array) -> bool:
    """Return whether the derivatives of that order are proved to be continuous and bounded."""
    d, terms = len(box), groups(node)
    if has_degree(node, order):
        return True
    if len(terms) > 1 and all(has_bounded_derivatives(term, order, box) for term in terms):
        return True
    box = within_periods(node, order, box)
    if is_smooth(node, outermost=False) and np.isfinite(box).all():
        return True
    if d > 1 and (line := profile(node, d)):
        # The k-th derivatives of v(|x|) are sums of v⁽ʲ⁾/|x|ᵏ⁻ʲ, which v⁽ᵏ⁾ bounds if v is even.
        return has_bounded_derivatives(line.node, order, line.reach(box))
    node = unfolded(node) if d == 1 else node
    derivatives = entries(node, order, d)
    if any(jumps(derivatives)):
        return False
    known = {entry: by_factors(entry, box) for entry in set(derivatives)} if d > 1 else {}

    def infinite(chart: Chart) -> Bounder:
        """Return 0 for any finite bound, so that subdivision stops there."""
        bounds = bounder(node, order, chart, known)
        return lambda boxes: np.where(np.isfinite(bounds(boxes)), 0.0, UNKNOWN)

    return largest(extremes(infinite, box)) < math.inf


def grows(node: Node, order: int, box: Array) -> bool:
    """Return whether a derivative of that order is proved unbounded far out, along an axis or a slanted ray."""
    ways = _ways(len(box))
    endless = np.isinf(np.where(ways > 0, box[:, 1], box[:, 0]))
    rays = [_along(_inner_point(box), way, DISTANCE) for way in ways * endless]
    return any(is_unbounded(substituted(entry, ray)) for ray in rays for entry in entries(node, order, len(box)))


def has_pole(node: Node, order: int, box: Array) -> bool:
    """Return whether a derivative of that order is proved unbounded towards the origin, or towards a wall on a line."""
    d, (lo, hi) = len(box), box.T
    if is_smooth(node, outermost=False):
        return False
    for point in [np.zeros(d), *(end for end in (lo, hi) if d == 1 and np.isfinite(end).all())]:
        for way in _ways(d):
            inward = ((lo < point) | ((lo == point) & (way >= 0))) & ((point < hi) | ((point == hi) & (way <= 0)))
            ray = _along(point, way, DISTANCE**-1)
            if inward.all() and any(is_unbounded(substituted(entry, ray)) for entry in entries(node, order, d)):
                return True
    return False


def has_jump(node: Node, order: int, box: Array) -> bool:
    """Return whether a derivative of that order is proved to jump, on a line along one of the axes."""
    if is_smooth(node, outermost=False):
        return False
    for axis, way in enumerate(np.eye(len(box))):
        line = substituted(node, _along(_inner_point(box) * (1 - way), way, LINE))
        derivative = differentiated(line, *[LINE] * order)
        for u, sides in switches([derivative]).items():
            for interval in _about_zeros(u, *box[axis]):
                (a, b), (c, d) = (_enclosed(substituted(derivative, side), interval) for side in sides)
                if max(c - b, a - d) > NEAR * largest((a, b, c, d)):
                    return True
    return False


def _about_zeros(u: Node, lo: float, hi: float) -> Iterator[Array]:
    """Yield narrow intervals inside (lo, hi) in which an analytic u is proved to change its sign."""
    from scipy.optimize import brentq

    if not is_smooth(u, outermost=False):
        return
    x = PLACES[(lo < PLACES) & (hi > PLACES)] if hi - lo == math.inf else np.linspace(lo, hi, len(PLACES))
    f = evaluator(u, [LINE])
    values = f([x])
    for k in np.flatnonzero(np.diff(values > 0) & np.isfinite(np.diff(values))):
        zero = brentq(lambda s: f([np.float64(s)]), x[k], x[k + 1], xtol=np.finfo(float).eps * (x[k + 1] - x[k]))
        interval = zero + NEAR * max(abs(zero), x[k + 1] - x[k]) * np.array([-1, 1])
        left, right = (_enclosed(u, np.full(2, end)) for end in interval)
        if lo < interval[0] and interval[1] < hi and (left[1] < 0 < right[0] or right[1] < 0 < left[0]):
            yield interval


def _enclosed(node: Node, interval: Array) -> Array:
    return np.asarray(Enclosure(node, [LINE]).over(interval[None, None])[0][0])


def _inner_point(box: Array) -> Array:
    """Return the origin along whole lines, and along the other axes a point off the walls."""

    def inner(lo: float, hi: float) -> float:
        return lo + ASKEW * (hi - lo) if hi - lo < math.inf else min(max(0.0, lo + ASKEW), hi - ASKEW)

    return np.array([inner(lo, hi) for lo, hi in box.tolist()])


def _ways(d: int) -> Array:
    """Return a slanted direction and those of the axes, with both signs."""
    forward = np.unique(np.vstack([ASKEW ** np.arange(d), np.eye(d)]), axis=0)
    return np.vstack([forward, -forward])


def _along(point: Array, way: Array, distance: Node) -> dict[Node, Node]:
    return {x: fraction(a) + fraction(v) * distance for x, a, v in zip(variables(len(point)), point, way, strict=True)}
