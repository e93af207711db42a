"""Proved splits of a function V on a line into a part with curvature at least κ and a part of oscillation b.

The least b is the largest gap between g = V − κx²/2 and its convex envelope. Take the convex H that is the envelope of
g at the nodes of a grid. Bounds on V and V″ over each cell then bound g − H between the nodes too. Beyond a window in
which that is done, g is convex and steeper than H, so it serves as its own convex part.
"""

import math

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.formula.algebra import Node
from fpsolve.proofs.derivatives import bounder
from fpsolve.proofs.extremes import ROUND_OFF, charts, intersection
from fpsolve.proofs.shapes import within_periods

CURVATURES = 2.0 ** np.arange(-8, 10, 0.25)  # tried for κ, in units of 1/length²
SHARES = 2.0 ** -np.arange(0.5, 16, 0.5)  # of a negative least curvature, which are tried too
DISTANCES = 2.0 ** np.arange(3, 40)  # of the first nodes outside the bulk, in units of length
SHARPNESS = 1e-3  # what the cells may add to b, relative to 1 + b
PIECES, ROUNDS, MOST_CELLS = 4, 16, 4000  # into which a cell is cut; for one κ; after which none is cut
LARGEST_GAP = 700.0  # exp(−b) underflows beyond
HUGE = 1e150  # nodes with higher values are left out, so that slopes do not overflow


@np.errstate(all="ignore")
def envelope_splits(node: Node, box: Array, centre: float, length: float, lowest: float) -> list[tuple[float, float]]:
    """Return pairs (κ, b), given a bound `lowest` on the curvature, and the place and the size of the bulk."""
    # If V″ has a period, and g does not curve down on average, g touches its envelope in every period.
    # Each gap then recurs within any two periods.
    periods = within_periods(node, 2, box)
    cells = _Cells(node, periods, centre, length)
    if len(cells.x) < 2:
        return []
    ceiling = cells.outside if (periods == box).all() else _mean_curvature(node, periods)
    ladder = CURVATURES / length**2
    tried = [0.0, *(max(lowest, 0.0) + ladder), ceiling - SHARPNESS * abs(ceiling)]
    tried += list(SHARES * lowest if lowest > -math.inf else -ladder[::2])
    found = []
    for kappa in sorted(k for k in tried if lowest < k <= ceiling and math.isfinite(k)):
        if not (gap := cells.gap(kappa)) < LARGEST_GAP:
            break
        found.append((kappa, gap))
    return found


def _mean_curvature(node: Node, periods: Array) -> float:
    """Return a lower bound on the mean of a periodic V″: the second difference of V, whose waves cancel in it."""
    x = periods[0, 1] * np.array([0.0, 0.5, 1.0])
    lo, hi = bounder(node, 0, charts(periods)[0])(np.outer(x, (1 - 4 * ROUND_OFF, 1))[:, None]).T
    return float((lo[0] - 2 * hi[1] + lo[2]) / x[1] ** 2 * (1 - 4 * ROUND_OFF))


class _Cells:
    """A grid that is refined as needed, with bounds on V at its nodes and on V and V″ over its cells."""

    def __init__(self, node: Node, box: Array, centre: float, length: float) -> None:
        self.charts = [(chart, [bounder(node, order, chart) for order in (0, 2)]) for chart in charts(box)]
        self.centre, (lo, hi) = centre, box[0]
        around = centre + length * np.concatenate([-DISTANCES, np.linspace(-4, 4, 129), DISTANCES])
        x = np.unique(np.clip([*around, 0.0, *box[np.isfinite(box)]], lo, hi))
        self._set(x[abs(self._bounds(x, x)[0]).max(axis=1) < HUGE])
        ends = np.array([(lo, self.x.min(initial=hi)), (self.x.max(initial=lo), hi)])
        self.walled = ends[:, 0] == ends[:, 1]
        self.outside = float(self._bounds(*ends[~self.walled].T)[1][:, 0].min(initial=np.inf))  # the least V″ there

    def _bounds(self, lo: Array, hi: Array) -> Array:
        """Return bounds on V and on V″ over intervals. One that lies in no single chart gets none."""
        found = np.tile([-np.inf, np.inf], (2, len(lo), 1))
        for chart, bounders in self.charts:
            sides = np.sort(chart.sign * np.column_stack([lo, hi]), axis=1)
            inside = sides[:, 0] >= chart.sides[0][0]
            found[:, inside] = [bounds(sides[inside, None]) for bounds in bounders]
        return found

    def _set(self, x: Array) -> None:
        self.x, self.nodes, self.cells = x, self._bounds(x, x)[0], self._bounds(x[:-1], x[1:])

    def _cut(self, chosen: Indices) -> None:
        cuts = self.x[chosen, None] + np.diff(self.x)[chosen, None] * np.arange(1, PIECES) / PIECES
        x, order = np.unique(np.append(self.x, cuts), return_index=True)
        old = order < len(self.x)
        kept = old[:-1] & old[1:]
        nodes, cells = np.empty((len(x), 2)), np.empty((2, len(x) - 1, 2))
        nodes[old], nodes[~old] = self.nodes, self._bounds(x[~old], x[~old])[0]
        cells[:, kept], cells[:, ~kept] = self.cells[:, order[:-1][kept]], self._bounds(x[:-1][~kept], x[1:][~kept])
        self.x, self.nodes, self.cells = x, nodes, cells

    def gap(self, kappa: float) -> float:
        """Return b for one κ, which must not exceed `outside`."""
        for _ in range(ROUNDS):
            gap, coarse = self._measured(kappa)
            if not 0 < len(coarse) < (MOST_CELLS - len(self.x)) / PIECES:
                break
            self._cut(coarse)
        return gap

    def _measured(self, kappa: float) -> tuple[float, Indices]:
        """Return b on the present grid, and the cells that add too much to it."""
        from scipy.optimize import isotonic_regression

        widths, values, doubts = np.diff(self.x), self.nodes.mean(axis=1), np.ptp(self.nodes, axis=1)
        bends = self.cells[1] - kappa
        dented = np.flatnonzero(bends[:, 0] < 0)
        if not (len(dented) and np.isfinite(doubts).all()):
            return math.inf if len(dented) else 0.0, dented[:0]
        tilt = kappa * (self.x[:-1] - self.centre + widths / 2)
        slopes = np.diff(values) / widths - tilt
        noise = (doubts[:-1] + doubts[1:]) / widths + ROUND_OFF * (abs(slopes) + abs(tilt))
        # The slopes of the envelope are the isotonic regression of the slopes.
        convex = np.maximum.accumulate(isotonic_regression(slopes, weights=widths).x)
        # At the ends of a convex cell, g′ differs from the cell's slope by at least this.
        turn = bends[:, 0] * widths / 2 - noise
        starts = np.flatnonzero((slopes - turn <= convex)[: dented[0]])
        stops = np.flatnonzero((slopes + turn >= convex)[dented[-1] + 1 :]) + dented[-1] + 2
        if not ((len(starts) or self.walled[0]) and (len(stops) or self.walled[1])):
            return math.inf, dented
        window = np.arange(starts.max(initial=0), stops.min(initial=len(widths)))

        gaps = np.append(0.0, np.cumsum(((slopes - convex) * widths)[window]))
        lo, hi = self._between_nodes(window, gaps, kappa).T
        rounding = ROUND_OFF * len(window) * ((abs(slopes) + abs(tilt) + abs(convex)) * widths)[window].sum()
        allowed = SHARPNESS * (1 + np.ptp(gaps)) / 2
        coarse = window[(hi > gaps.max() + allowed) | (lo < gaps.min() - allowed)]
        # A cell that only seems dented widens the window for nothing, so those are cut first.
        doubtful = coarse[bends[coarse, 0] < 0]
        return float(hi.max() - lo.min() + rounding), doubtful if len(doubtful) else coarse

    def _between_nodes(self, window: Indices, gaps: Array, kappa: float) -> Array:
        """Bound g − H over cells, given its values at their nodes.

        A function leaves its chord by at most w²/8 times its curvature. That is used for g − H, and for H + κx²/2,
        which is set against the range of V and so serves at kinks and jumps too.
        """
        sag = np.diff(self.x)[window, None] ** 2 / 8
        nodes = self.nodes[window[0] : window[-1] + 2]
        values = nodes.mean(axis=1)
        at_nodes, model = nodes - values[:, None] + gaps[:, None], values - gaps
        chords = np.column_stack(
            [np.minimum(at_nodes[:-1, 0], at_nodes[1:, 0]), np.maximum(at_nodes[:-1, 1], at_nodes[1:, 1])]
        )
        by_curvature = chords + sag * (kappa - self.cells[1, window, ::-1]).clip((-np.inf, 0.0), (0.0, np.inf))
        models = np.column_stack([np.maximum(model[:-1], model[1:]), np.minimum(model[:-1], model[1:])])
        by_range = self.cells[0, window] - models + sag * (min(kappa, 0.0), max(kappa, 0.0))
        return intersection([by_curvature, by_range])
