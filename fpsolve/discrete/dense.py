"""Dense output: φ at far more times than there are steps, from local polynomials through the ends of steps."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.runtime.caching import cached_property

MANY_TIMES = 40  # up to so many, a step ends on each
NODES = 8  # of a local polynomial, whose order then exceeds that of the steps
FEWEST_KNOTS = 20  # in a whole flow: its longest steps are too long to interpolate across
WORTHWHILE = 2  # times for each step, from which interpolation is cheaper than a step to each


def cut(ends: Array, shares: Array, begin: float = 0.0) -> Array:
    """Return the ends of steps that are each cut at some shares of their length, the last of which is one."""
    places = (np.arange(len(ends))[:, None] + shares).ravel()
    return np.asarray(np.interp(places, np.arange(len(ends) + 1.0), [begin, *ends.tolist()]))


def schedule_for(free: Array, times: Array, stops: Array) -> Array | None:
    """Return where steps should end, given the `free` ends of steps that heeded only the first and the last time.

    Each stretch between the `stops` gets enough knots for a polynomial, or if it has few times, those. If none needs
    a polynomial there is no schedule.
    """
    edges = _edges(free, times, stops)
    parts, dense = [free[free <= times[0]]], False
    for begin, end in pairwise(edges.tolist()):
        ends, wanted = (t[slice(*t.searchsorted([begin, end], "right"))] for t in (free, times))
        pieces = -(-max(NODES, FEWEST_KNOTS // (len(edges) - 1)) // len(ends))
        if len(wanted) > WORTHWHILE * pieces * len(ends):
            parts, dense = [*parts, cut(ends, np.arange(1, pieces + 1) / pieces, begin)], True
        else:
            parts.append(np.union1d(ends, wanted))
    return np.concatenate(parts) if dense else None


def _edges(ends: Array, times: Array, stops: Array) -> Array:
    """Return the first and the last time, and the ends of steps on which the stops between them fell."""
    inner = stops[(times[0] < stops) & (stops < times[-1])]
    after = ends.searchsorted(inner).clip(1, len(ends) - 1)
    nearest = np.where(inner - ends[after - 1] < ends[after] - inner, ends[after - 1], ends[after])
    return np.union1d(times[[0, -1]], nearest.clip(times[0], times[-1]))


class Stencil:
    """Takes values at the `knots` to the `times`: Σⱼ wⱼ yⱼ/Σⱼ wⱼ with wⱼ = 1/((t − tⱼ) Πₖ(tⱼ − tₖ)), over nearby knots.

    No polynomial reaches across one of the stops, where φ′ may jump.
    """

    def __init__(self, knots: Array, times: Array, stops: Array) -> None:
        self.knots, self.times = knots, times
        edges, after = knots.searchsorted(_edges(knots, times, stops)), knots.searchsorted(times)
        stretch = edges.searchsorted(after).clip(1)
        first = np.maximum(np.minimum(after - NODES // 2, edges[stretch] - NODES + 1), edges[stretch - 1])
        first = np.minimum(first, len(knots) - NODES)  # where a stretch is too short, its times are knots
        windows = np.lib.stride_tricks.sliding_window_view(knots, NODES)
        scaled = (windows - windows[:, :1]) / (windows[:, -1:] - windows[:, :1])
        spans = (scaled[:, :, None] - scaled[:, None, :] + np.eye(NODES)).prod(axis=2)
        gaps = times[:, None] - windows[first]
        on_knot = gaps == 0
        weights = np.where(on_knot.any(axis=1, keepdims=True), on_knot, 1 / (spans[first] * (gaps + on_knot)))
        self._columns, self._weights = first[:, None] + np.arange(NODES), weights / weights.sum(axis=1, keepdims=True)

    def __call__(self, values: Array, rows: Indices | slice = slice(None)) -> Array:
        """Return the values at some of the times, from those at the knots. Time comes first in both."""
        columns = self._columns[rows]
        low, high = columns.min(), columns.max() + 1
        matrix = np.zeros((len(columns), high - low))
        np.put_along_axis(matrix, columns - low, self._weights[rows], axis=1)
        return np.asarray(matrix @ values[low:high])


def stencil_for(schedule: Array, times: Array, stops: Array) -> Stencil | None:
    """Return the stencil from the ends of steps to the times, or None if a step ends on each."""
    return _stencil(schedule.tobytes(), times.tobytes(), stops.tobytes())


@lru_cache(4)  # the levels of a sequence share their steps
def _stencil(*arrays: bytes) -> Stencil | None:
    ends, times, stops = map(np.frombuffer, arrays)
    return None if np.isin(times, ends).all() else Stencil(ends[ends >= times[0]], times, stops)


class Dense:
    """φ at the knots of a stencil. Where it leaps in the far tails a polynomial can overshoot, so it has a ceiling."""

    def __init__(self, stencil: Stencil, at_knots: Array, ceiling: Array) -> None:
        self.stencil, self.at_knots, self.ceiling = stencil, at_knots, ceiling

    def at(self, rows: Indices | slice) -> Array:
        phi = self.stencil(self.at_knots, rows)
        return np.asarray(np.minimum(phi, self.ceiling, out=phi))

    @cached_property
    def whole(self) -> Array:
        return self.at(slice(None))
