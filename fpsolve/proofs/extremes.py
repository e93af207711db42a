"""Proved bounds over a box, which may be infinite, by interval arithmetic and subdivision."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.formula.algebra import Node
from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.parsed import variables
from fpsolve.proofs.asymptotics import DISTANCE, FAR, far_form
from fpsolve.proofs.rewriting import fraction, substituted, with_tame_logarithms

ROUND_OFF = 8 * float(np.finfo(float).eps)
SHARPNESS = (1e-4, 5e-3)  # the relative excess at which a bound is accepted: on a line, and in more dimensions
PIECES = (16, 4)  # into which a side is cut, likewise
HALVINGS = 48  # of a side, after which its ends are about as close as doubles can be
AT_ONCE, PROBED = 256, 32  # new boxes in one round, and the highest of them in which a value is looked at
ROUNDS = 40  # for one chart; the bound that stands then is safe, if less sharp
FIRST_CUTS = 4.0 ** np.arange(-4, 8)  # of the distance, which has no middle
STRIDE = 2.0**32  # by which the pieces of an endless side reach further, together
INSIDE = 0.4871  # where a box is probed; its middle is too often a special point

Range = tuple[float, float]
UNKNOWN = (-math.inf, math.inf)
Bounder = Callable[[Array], Array]  # from boxes (n, d, 2) to a lower and an upper bound on each, (n, 2)


class Chart(NamedTuple):
    """A part of a box, in coordinates of which at most one is endless.

    That one is the distance s = sign · x along `axis`. Each other endless coordinate is s times a number in [−1, 1].
    A finite box is its own chart, with no axis.
    """

    sides: tuple[Range, ...]
    axis: int | None = None
    sign: int = 1
    endless: tuple[int, ...] = ()


def charts(box: Array) -> list[Chart]:
    """Return charts that cover a box."""
    sides = [(lo, hi) for lo, hi in box.tolist()]
    endless = tuple(k for k, (lo, hi) in enumerate(sides) if hi - lo == math.inf)
    shares = [(-float(lo < 0), float(hi > 0)) if k in endless else (lo, hi) for k, (lo, hi) in enumerate(sides)]
    found = []
    for axis in endless:
        for sign in (1, -1):
            near, far = sorted(sign * end for end in sides[axis])
            if far > 0:
                found.append(Chart((*shares[:axis], (max(near, 0.0), far), *shares[axis + 1 :]), axis, sign, endless))
    return found or [Chart(tuple(sides))]


@lru_cache(1024)
def enclosed(node: Node, chart: Chart) -> Bounder:
    """Return bounds on a tree in `variables` over boxes of a chart: the better of its own and its far form's."""
    symbols, axis = list(variables(len(chart.sides))), chart.axis
    if axis is None:
        whole = Enclosure(with_tame_logarithms(node), symbols)
        return lambda boxes: whole.over(boxes)[0]
    places = {symbols[k]: DISTANCE * symbols[k] for k in chart.endless}
    node = substituted(node, places | {symbols[axis]: fraction(chart.sign) * DISTANCE})
    symbols[axis] = DISTANCE
    near, far = Enclosure(with_tame_logarithms(node), symbols), Enclosure(far_form(node), symbols)

    def bounds(boxes: Array) -> Array:
        found, positive = near.over(boxes)[0], boxes[:, axis, 1] > 0
        found[positive] = intersection([found[positive], far.over(boxes[positive])[0]])
        return found

    return bounds


def intersection(bounds: Sequence[Array]) -> Array:
    """Return the best of several bounds (n, 2). Where round-off has parted them, return the span between."""
    stack = np.array(bounds)
    return np.sort(np.column_stack([stack[..., 0].max(axis=0), stack[..., 1].min(axis=0)]), axis=1)


def extremes(bounder: Callable[[Chart], Bounder], box: Array, known: Range = UNKNOWN) -> Range:
    """Return a lower and an upper bound over the whole box, which are no worse than those already `known`."""
    starts = [(bounder(chart), _first_boxes(chart)) for chart in charts(box)]
    seen = np.concatenate([bounds(_probes(boxes)) for bounds, boxes in starts]).clip(*known)
    spread = float(np.nan_to_num(np.ptp(seen), nan=np.inf))
    ends = []
    for side, sign in enumerate((-1, 1)):
        highest = float((sign * seen[:, side]).max())
        for bounds, boxes in starts:
            highest = _supremum(partial(_one_side, bounds, side, known), boxes, highest, spread)
        ends.append(sign * highest)
    return ends[0], ends[1]


def _one_side(bounds: Bounder, side: int, known: Range, boxes: Array) -> Array:
    """Return the upper bounds on f if `side` is 1, and those on −f if it is 0."""
    return np.asarray((2 * side - 1) * bounds(boxes)[:, side].clip(*known))


def _supremum(upper: Callable[[Array], Array], boxes: Array, seen: float, spread: float) -> float:
    """Return an upper bound that is no less than `seen`. The boxes with the highest bounds are cut first.

    A box is left alone once its bound is close to a value that was seen, relative to that value and to the `spread`
    of all values. So a supremum of zero is sharpened for as long as the rounds last.
    """
    d = boxes.shape[1]
    pieces, sharpness = PIECES[d > 1], SHARPNESS[d > 1]
    bounds, depths = upper(boxes), np.zeros(len(boxes), int)
    for _ in range(ROUNDS):
        finest = (depths * math.log2(pieces) >= HALVINGS * d) | (boxes[..., 0] > FAR).any(axis=1)
        seen = max(seen, bounds[finest].max(initial=-np.inf))
        loose = np.flatnonzero(bounds > seen + sharpness * min(abs(seen), spread) + 10 * ROUND_OFF * abs(seen))
        if not len(loose):
            break
        chosen = loose[np.lexsort((-depths[loose], -bounds[loose]))[: AT_ONCE // pieces]]
        parts = _cut(boxes[chosen], depths[chosen] % d, pieces)
        finer = np.minimum(upper(parts), bounds[chosen].repeat(pieces))
        seen = max(seen, upper(_probes(parts[np.argsort(-finer)[:PROBED]])).max())
        boxes = np.concatenate([np.delete(boxes, chosen, axis=0), parts])
        bounds = np.concatenate([np.delete(bounds, chosen), finer])
        depths = np.concatenate([np.delete(depths, chosen), depths[chosen].repeat(pieces) + 1])
    return float(max(seen, bounds.max()))


def _first_boxes(chart: Chart) -> Array:
    if chart.axis is None:
        return np.array([chart.sides])
    near, far = chart.sides[chart.axis]
    cuts = np.array([near, *FIRST_CUTS[(near < FIRST_CUTS) & (far > FIRST_CUTS)], far])
    boxes = np.tile(chart.sides, (len(cuts) - 1, 1, 1))
    boxes[:, chart.axis] = np.column_stack([cuts[:-1], cuts[1:]])
    return boxes


def _probes(boxes: Array) -> Array:
    """Return one point of each box, as a box."""
    lo, hi = boxes[..., :1], boxes[..., 1:]
    return np.where(np.isinf(hi), lo, lo + INSIDE * (hi - lo)).repeat(2, axis=-1)


def _cut(boxes: Array, axes: Indices, pieces: int) -> Array:
    """Cut each box across its own axis: evenly, or an endless side at growing distances."""
    lo, hi = boxes[np.arange(len(boxes)), axes].T[..., None]
    steps = np.arange(pieces)
    starts = np.where(np.isinf(hi), lo * STRIDE ** (steps / pieces), lo + (hi - lo) * steps / pieces)
    sides = np.stack([starts, np.hstack([starts[:, 1:], hi])], axis=-1)
    parts = boxes.repeat(pieces, axis=0)
    parts[np.arange(len(parts)), axes.repeat(pieces)] = sides.reshape(-1, 2)
    return parts
