"""Integrating a formula that jumps or kinks along curves in the plane, against a smooth density.

The curves are the zeros of its switches, such as x² + y² − 1 in `x^2 + y^2 < 1`. On each line x = const, Gauss's rule
is cut at those zeros. The integral along the line is smooth in x, except where the order of the zeros changes, as at
the side of a disc. There it has at worst a square root, which the substitution x = −cos θ removes.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss, legvander

from fpsolve.arrays import Array, Indices
from fpsolve.formula.algebra import Node, call, number
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.functions import Function, enclosed
from fpsolve.formula.parsed import variables
from fpsolve.space.blur import quadrature
from fpsolve.space.features import NARROW, NEGLIGIBLE
from fpsolve.space.grid import Grid, lengths
from fpsolve.space.lines import SHIFT, Feature, spread_of

SAMPLES, MORE_SAMPLES = 256, 17  # along each axis, and across each place where the formula is sharp
ZOOM = np.linspace(0, 1, 17)  # a bracket is cut into sixteen
ZERO_ZOOMS, PEAK_ZOOMS, TURN_ZOOMS = 10, 6, 9  # down to 1e-12 of a sample; a peak needs the root of that
MOST_SWITCHES, MOST_TURNS, MOST_PANELS = 24, 200, 200
PANELS = 3.5  # on an axis, over the root of its cells: they shrink with the cells, so the grids show their error too
GRADED = np.outer([-1, 1], 0.5 ** np.arange(4, 10)).ravel()  # of the box: cuts about a point such as the tip of a cone
NODES, WEIGHTS = leggauss(8)
TO_LAGRANGE = np.linalg.inv(legvander(NODES, len(NODES) - 1))


class Rule(NamedTuple):
    """Weights on the tensor product of `axes`, whose sums against a smooth m are ∫gm, for g = 1, f, |f| and f²."""

    axes: tuple[Array, ...]
    weights: Array


class Cuts(NamedTuple):
    """The edges of f on a line, where they are its `features`."""

    f: Function
    box: Array
    features: tuple[Feature, ...]
    tame: bool = True

    def on(self, box: Array) -> "Cuts":
        return self._replace(box=box)

    def rule(self, cells: tuple[int, ...]) -> Rule:
        (x,), (dx,), _ = quadrature(Grid(self.box, cells, (0.0,)), [self.features])
        return Rule((x,), _powers(self.f, x) * dx)


def _powers(f: Function, *x: Array) -> Array:
    values = f.finite(*x)
    return np.array([np.ones(values.shape), values, abs(values), values**2])


class Zeros(NamedTuple):
    """The zeros of the switches, ascending on one line after the other, and for each line a digest of their order."""

    lines: Indices
    places: Array
    patterns: Array


class Edges:
    """The curves of a formula within a box. `rule` can follow them only if they are `tame`."""

    def __init__(self, f: Function, box: Array) -> None:
        tree, enclosure = f.node(2), enclosed([(1.0, f)], 2)
        assert tree is not None and enclosure is not None
        self.f, self.box = f, box
        self.switches = [evaluator(u, variables(2)) for u in dict.fromkeys(switches(tree))]
        size = spread_of(f(*Grid(box, (MORE_SAMPLES,) * 2, (0.0, 0.0)).points))
        places = enclosure.sharp_places(box, NEGLIGIBLE * size)
        cusps = [place for place in places if place.singular and not place.switch]
        self.cusps = np.array([place.box.mean(axis=1) for place in cusps]).reshape(-1, 2)
        cells = [lengths(place.cells[0]) for place in places if not place.singular]
        self.fewest = lengths(box) / np.min([lengths(box), *cells], axis=0)
        shares = np.r_[0, np.arange(SHIFT, SAMPLES), SAMPLES] / SAMPLES
        narrow = [[p.box[k] for p in places if lengths(p.box)[k] < NARROW * lengths(box)[k]] for k in (0, 1)]
        self.samples = [
            np.unique(np.concatenate([lo + (hi - lo) * shares, *(np.linspace(a, b, MORE_SAMPLES) for a, b in own)]))
            for (lo, hi), own in zip(box, narrow, strict=True)
        ]
        self.tame = len(self.switches) <= MOST_SWITCHES and self.fewest.max() <= MOST_PANELS
        self.tame &= all((lengths(place.box) < lengths(box) / SAMPLES).all() for place in cusps)
        self.turns = self._turns() if self.tame else np.empty(0)
        self.tame &= len(self.turns) <= MOST_TURNS

    def on(self, box: Array) -> "Edges":
        return Edges(self.f, box)

    def rule(self, cells: tuple[int, ...]) -> Rule:
        """Return the rule for a density that so many cells resolve."""
        counts = [math.ceil(max(PANELS, n / PANELS**2) * math.sqrt(m)) for n, m in zip(self.fewest, cells, strict=True)]
        counts = np.maximum(counts, np.ceil(self.fewest)).astype(int).tolist()
        cuts = [(self.cusps[:, k, None] + lengths(self.box)[k] * GRADED).ravel().clip(*self.box[k]) for k in (0, 1)]
        x, dx = _between(np.unique([*self.box[0], *self.turns, *cuts[0]]), lengths(self.box)[0] / counts[0])
        ends = np.union1d(np.linspace(self.box[1, 0], self.box[1, 1], counts[1] + 1), cuts[1])
        y, dy = _gauss(ends[:-1], ends[1:])
        weights = _powers(self.f, x[:, None, None], y) * dy

        # On a panel that a curve cuts, each node gets the integral against its own Lagrange polynomial.
        lines, places, _ = self._zeros(x)
        panels = (ends.searchsorted(places) - 1).clip(0, len(y) - 1)
        follows = (np.diff(lines, prepend=-1) == 0) & (np.diff(panels, prepend=-1) == 0)
        is_last = ~np.roll(follows, -1)
        lows = np.r_[np.where(follows, np.roll(places, 1), ends[panels]), places[is_last]]
        s, ds = _gauss(lows, np.r_[places, ends[panels[is_last] + 1]])
        lines, panels = np.r_[lines, lines[is_last]], np.r_[panels, panels[is_last]]
        local = 2 * (s - ends[panels, None]) / np.diff(ends)[panels, None] - 1
        parts = np.einsum("gkq,kqn->gkn", _powers(self.f, x[lines, None], s) * ds, legvander(local, len(NODES) - 1))
        weights[:, lines, panels] = 0.0
        np.add.at(weights, (np.arange(len(weights))[:, None], lines, panels), parts @ TO_LAGRANGE)
        return Rule((x, y.ravel()), (weights * dx[:, None, None]).reshape(len(weights), -1))

    def _turns(self) -> Array:
        """Return the x at which the pattern of zeros on a line changes."""
        x = self.samples[0][None]
        for _ in range(TURN_ZOOMS + 1):
            rows, k = np.nonzero(np.diff(self._zeros(x.ravel()).patterns.reshape(x.shape)))
            lo, hi = x[rows, k], x[rows, k + 1]
            # Round-off makes the pattern flicker close to a turn.
            apart = np.diff(lo, prepend=-np.inf) > lengths(self.box)[0] * NEGLIGIBLE * SAMPLES
            lo, hi = lo[apart], hi[apart]
            if not 0 < len(lo) <= MOST_TURNS:
                break
            x = lo[:, None] + (hi - lo)[:, None] * ZOOM
        return np.asarray((lo + hi) / 2)

    @np.errstate(all="ignore")
    def _zeros(self, x: Array) -> Zeros:
        found, patterns = [], np.zeros(len(x))
        for k in range(len(self.switches)):
            lines, places, first = self._zeros_of(k, x)
            found.append([lines, places, np.full(len(lines), k)])
            patterns += first * math.sqrt(k + math.e)
        lines, places, kinds = np.concatenate(found, axis=1)
        # Switches can share a curve, as u > 0 and abs(u) do. Its zeros then keep the order of the switches.
        order = np.lexsort((places + kinds * NEGLIGIBLE * lengths(self.box)[1], lines))
        lines, ranks = lines[order].astype(np.int64), np.arange(len(order))
        patterns += np.bincount(
            lines, np.sqrt(kinds[order] + math.pi * (1 + ranks - lines.searchsorted(lines))), len(x)
        )
        return Zeros(lines, places[order], patterns)

    def _zeros_of(self, k: int, x: Array) -> tuple[Indices, Array, Array]:
        """Return the lines and the places at which a switch changes its sign, and that sign at the start of each."""

        def u(lines: Indices, y: Array) -> Array:
            return np.broadcast_to(self.switches[k]((x[lines, None], y)), (len(lines), y.shape[1]))

        y = self.samples[1]
        table = u(np.arange(len(x)), y[None])
        above, sizes = table > 0, abs(table)
        crossed = above[:, 1:] != above[:, :-1]
        lines, j = np.nonzero(crossed)

        # Two zeros can lie between samples, about a peak.
        dips = (sizes[:, 1:-1] < sizes[:, :-2]) & (sizes[:, 1:-1] <= sizes[:, 2:]) & ~(crossed[:, 1:] | crossed[:, :-1])
        near, i = np.nonzero(dips & (2 * sizes[:, 1:-1] < np.maximum(sizes[:, :-2], sizes[:, 2:])))
        peaks, steps, signs = y[i + 1], np.maximum(y[i + 2] - y[i + 1], y[i + 1] - y[i]), 2.0 * above[near, i] - 1
        for _ in range(PEAK_ZOOMS if len(near) else 0):
            s = (peaks[:, None] + steps[:, None] * (2 * ZOOM - 1)).clip(y[i, None], y[i + 2, None])
            peaks, steps = s[np.arange(len(s)), (signs[:, None] * u(near, s)).argmin(axis=1)], steps * 2 * ZOOM[1]
        twice = signs * u(near, peaks[:, None])[:, 0] < 0
        near, i, peaks = near[twice], i[twice], peaks[twice]

        lines, lo, hi = np.r_[lines, near, near], np.r_[y[j], y[i], peaks], np.r_[y[j + 1], peaks, y[i + 2]]
        for _ in range(ZERO_ZOOMS if len(lines) else 0):
            signs = u(lines, lo[:, None] + (hi - lo)[:, None] * ZOOM) > 0
            kept = (signs[:, 1:-1] == signs[:, :1]).cumprod(axis=1).sum(axis=1)
            lo, hi = lo + (hi - lo) * ZOOM[kept], lo + (hi - lo) * ZOOM[kept + 1]
        return lines, (lo + hi) / 2, above[:, 0].astype(np.float64)


def switches(node: Node) -> Iterator[Node]:
    """Yield the expressions at whose changes of sign a formula may jump or kink."""
    if not node.symbols:
        return
    if node.kind in ("step", "sign", "abs"):
        yield node.args[0]
    elif node.kind in ("min", "max"):
        yield node.args[0] - node.args[1]
    elif node.kind == "floor":
        yield call("sin", number(math.pi) * node.args[0])
    for part in node.args:
        yield from switches(part)


def _gauss(lows: Array, highs: Array) -> tuple[Array, Array]:
    halves = (highs - lows)[:, None] / 2
    return lows[:, None] + halves * (1 + NODES), halves * WEIGHTS


def _between(ends: Array, panel: float) -> tuple[Array, Array]:
    """Return nodes and weights that integrate square roots at the ends, on panels of about a given length."""
    parts = []
    for a, b in pairwise(ends.tolist()):
        cuts = np.linspace(0, math.pi, 2 + math.ceil((b - a) / panel))
        angles, weights = (part.ravel() for part in _gauss(cuts[:-1], cuts[1:]))
        parts.append([a + (b - a) * np.sin(angles / 2) ** 2, (b - a) / 2 * np.sin(angles) * weights])
    x, dx = np.concatenate(parts, axis=1)
    return x, dx
