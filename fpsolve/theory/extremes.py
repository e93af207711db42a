"""Proved bounds over a box, which may be infinite, by interval arithmetic and subdivision."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.algebra import Node
from fpsolve.model.enclosure import Enclosure
from fpsolve.model.parsed import variables
from fpsolve.theory.asymptotics import DISTANCE, FAR, far_form
from fpsolve.theory.rewriting import fraction, substituted

ROUND_OFF = 8 * float(np.finfo(float).eps)
SHARPNESS = (1e-4, 5e-3)  # the relative excess at which a bound is accepted: on a line, and in more dimensions
PIECES = (16, 4)  # into which a side is cut, likewise
HALVINGS = 48  # of a side, after which its ends are about as close as doubles can be
AT_ONCE = 64  # boxes that are cut in one round
ROUNDS = 40  # for one chart; the bound that stands then is safe, if less sharp
FIRST_CUTS = 4.0 ** np.arange(-4, 8)  # of the distance, which has no middle
INSIDE = 0.4871  # where a box is probed; its middle is too often a special point

Range = tuple[float, float]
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
    symbols = list(variables(len(chart.sides)))
    forms = [node]
    if chart.axis is not None:
        places = {symbols[k]: DISTANCE * symbols[k] for k in chart.endless}
        node = substituted(node, places | {symbols[chart.axis]: fraction(chart.sign) * DISTANCE})
        symbols[chart.axis], forms = DISTANCE, list({node, far_form(node)})
    enclosures = [Enclosure(form, symbols) for form in forms]
    return lambda boxes: intersection([enclosure.over(boxes)[0] for enclosure in enclosures])


def intersection(bounds: Sequence[Array]) -> Array:
    """Return the best of several bounds (n, 2). Where underflow has parted them, return the span between."""
    stack = np.array(bounds)
    return np.sort(np.column_stack([stack[..., 0].max(axis=0), stack[..., 1].min(axis=0)]), axis=1)


def extremes(bounder: Callable[[Chart], Bounder], box: Array) -> Range:
    """Return a lower and an upper bound over the whole box."""
    starts = [(bounder(chart), _first_boxes(chart)) for chart in charts(box)]
    seen = np.concatenate([bounds(_probes(boxes)) for bounds, boxes in starts])
    spread = float(np.nan_to_num(np.ptp(seen), nan=np.inf))
    ends = []
    for side in (0, 1):
        sign = 2 * side - 1
        highest = float((sign * seen[:, side]).max())
        for bounds, boxes in starts:
            highest = _supremum(lambda b: sign * bounds(b)[:, side], boxes, highest, spread)  # noqa: B023
        ends.append(sign * highest)
    return ends[0], ends[1]


def _supremum(upper: Callable[[Array], Array], boxes: Array, seen: float, spread: float) -> float:
    """Return an upper bound that is no less than `seen`. The boxes with the highest bounds are cut first.

    A box is left alone once its bound is close to a value that was seen, relative to that value and to the `spread`
    of all values. So a supremum of zero is sharpened for as long as the rounds last.
    """
    d = boxes.shape[1]
    pieces, sharpness = PIECES[d > 1], SHARPNESS[d > 1]
    bounds, depths = upper(boxes), np.zeros(len(boxes), int)
    for _ in range(ROUNDS * min(d, 2)):
        finest = (depths * math.log2(pieces) >= HALVINGS * d) | (boxes[..., 0] > FAR).any(axis=1)
        seen = max(seen, bounds[finest].max(initial=-np.inf))
        loose = np.flatnonzero(bounds > seen + sharpness * min(abs(seen), spread) + 10 * ROUND_OFF * abs(seen))
        if not len(loose):
            break
        chosen = loose[np.lexsort((-depths[loose], -bounds[loose]))[:AT_ONCE]]
        parts = _cut(boxes[chosen], depths[chosen] % d, pieces)
        seen = max(seen, upper(_probes(parts)).max())
        kept = np.delete(np.arange(len(boxes)), chosen)
        boxes = np.concatenate([boxes[kept], parts])
        bounds = np.concatenate([bounds[kept], np.minimum(upper(parts), bounds[chosen].repeat(pieces))])
        depths = np.concatenate([depths[kept], depths[chosen].repeat(pieces) + 1])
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


def _cut(boxes: Array, axes: Array, pieces: int) -> Array:
    """Cut each box across its own axis: evenly, or an endless side at growing distances."""
    lo, hi = boxes[np.arange(len(boxes)), axes].T[..., None]
    steps = np.arange(pieces)
    starts = np.where(np.isinf(hi), lo * 4.0**steps, lo + (hi - lo) * steps / pieces)
    sides = np.stack([starts, np.hstack([starts[:, 1:], hi])], axis=-1)
    parts = boxes.repeat(pieces, axis=0)
    parts[np.arange(len(parts)), axes.repeat(pieces)] = sides.reshape(-1, 2)
    return parts
