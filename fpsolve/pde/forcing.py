"""Drifts and coefficients that change with time, on the links of a grid."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.model.energies import Potential
from fpsolve.model.functions import Function
from fpsolve.model.grid import Domain, Grid
from fpsolve.model.problem import Problem
from fpsolve.pde.blur import tabulate
from fpsolve.pde.survey import Survey, survey
from fpsolve.pde.terrain import Terrain

SAMPLES, PROBES, VIEWS = 2048, 24, 8  # times of the close look; places looked at; times at which space is surveyed
DEGREE, MISFIT = 10, 1e-7  # between two stops, every coefficient is a polynomial in t to within this
SHARP = 1e-11  # of the whole time: how well a switch is located


class DrivenTerrain(Terrain):
    """A terrain that also surveys the drift, and whatever changes with time, at each of the times `views`.

    `terms` keeps only what is constant in time. The other potentials are `moving`, with their plain weights.
    """

    def __init__(self, problem: Problem, domain: Domain, box: Array, views: Array) -> None:
        super().__init__(problem, domain, box)
        self.views = views
        self.moving = [(c, V.function) for c, V in problem.energy.terms() if _moves(V) and isinstance(V, Potential)]
        self.terms = [(weight, term) for weight, term in self.terms if not _moves(term)]
        self._shapes: dict[tuple[Function, float], Survey] = {}
        self._settled: dict[Function, Survey] = {}  # the surveys that hold at all times
        for t in views:
            problem.at(t).check_periodic(domain)
        for f in [*problem.drift, *(V for _, V in self.moving)]:
            seen = [self._shape(f, t) for t in (views if f.timed else views[:1])]
            for one in seen:
                self._note(one, one.finest)
            if all(_alike(one, seen[0]) for one in seen):
                self._settled[f] = seen[0]

    def covering(self, box: Array) -> "DrivenTerrain":
        return self if self.surveyed(box) else DrivenTerrain(self.problem, self.domain, box, self.views)

    def course(self, f: Function, grid: Grid) -> Callable[[float], Array]:
        """Return the map from a time to a drift or a moving potential on the cells of a grid."""
        seen, pointwise = self._settled.get(f), f.course(*grid.points)

        def table(t: float) -> Array:
            if seen and not seen.rough and all_finite(values := pointwise(t)):
                return values.ravel()
            return tabulate(f.at(t).finite, grid, seen or self._shape(f, t)._replace(rough=True))

        return table if f.timed else partial(lambda values, _: values, table(0.0))

    def work(self, grid: Grid) -> Callable[[float], Array]:
        """Return t ↦ ∫b along each link, by the midpoint rule, whose error has only even powers of the spacing."""
        middles = [_middles(grid, axis) for axis in range(len(self.problem.drift))]
        drifts = list(map(self.course, self.problem.drift, middles))

        def at(t: float) -> Array:
            result = np.zeros((grid.dimension, *grid.shape))
            for row, h, b, links in zip(result, grid.spacing, drifts, middles, strict=False):
                row[tuple(map(slice, links.shape))] = h * b(t).reshape(links.shape)
            return result.reshape(grid.dimension, -1)

        return at

    def _shape(self, f: Function, t: float) -> Survey:
        if (f, t) not in self._shapes:
            frozen, box = f.at(t), self.box
            plain = frozen.degree is not None
            self._shapes[f, t] = Survey.plain(len(box)) if plain else survey(frozen, box, box.mean(1), None, [frozen])
        return self._shapes[f, t]


def stops_for(problem: Problem, box: Array, end: float) -> Array:
    """Return times in (0, end) on which steps must end, so that none spans a switch or passes over a pulse.

    A step sees the coefficients at a few times only. So they are surveyed in time as potentials are in space.
    """
    if not (problem.timed and end):
        return np.empty(0)
    shares = np.outer(np.sqrt(np.arange(len(box) + 1) + 1.5) * np.e, np.arange(1, PROBES + 1)) % 1
    places, weights = box[:, :1] + np.diff(box) * shares[1:], shares[0] + 0.5

    def probed(f: Function, times: Array) -> Array:
        return np.asarray(f.course(*places)(times) @ weights)

    histories: list[tuple[Callable[[Array], Array], list[Function]]]
    histories = [(partial(probed, f), [f]) for f in problem.functions if f.timed]
    if not isinstance(schedule := problem.schedule, float):
        histories.append((partial(_diffusions, problem), [schedule] if isinstance(schedule, Function) else []))
    found = np.unique([t for history, parts in histories for t in _stops(history, parts, end)])
    found = found[np.diff(found, prepend=0.0) > SHARP * end]
    return np.asarray(found[found < end * (1 - SHARP)])


def views_for(stops: Array, end: float) -> Array:
    """Return a few times that show the coefficients: spread over the whole time, and between the stops."""
    ends = np.concatenate([[0.0], stops, [end]])
    middles = (ends[:-1] + 0.618 * np.diff(ends))[:: 1 + len(stops) // (4 * VIEWS)]
    return np.unique(np.concatenate([[0.0, end], end * np.arange(0.382, VIEWS) / VIEWS, middles]))


def _diffusions(problem: Problem, times: Array) -> Array:
    if isinstance(D := problem.schedule, Function):
        values = D.course(np.zeros(()))(times)
        if all_finite(values) and (values > 0).all():
            return values
    return np.asarray(np.vectorize(problem.diffusion_at, otypes=[float])(times))  # which names a bad value


def _stops(history: Callable[[Array], Array], parts: list[Function], end: float) -> list[float]:
    def sampled(times: Array) -> Array:
        return history(np.clip(times, 0.0, end))

    features = survey(sampled, np.array([[0.0, end]]), np.zeros(1), None, parts).features[0]
    cuts = [t for centre, radius in features for t in centre + radius * np.linspace(-1, 1, 17 if radius else 1)]
    # A pulse that falls between all samples has, as a rule, its ends named in the formula.
    named = sorted({c for f in parts for c in f.numbers or () if 0 < c < end})
    cuts += [c for a, b in pairwise(named) if b - a < 4 * end / SAMPLES for c in (a, b)]
    times = end * np.arange(0.382, SAMPLES) / SAMPLES
    values = np.nan_to_num(sampled(times), posinf=0.0, neginf=0.0)
    allowed = MISFIT * np.ptp(values) + 1e-13 * abs(values).max()
    pieces = np.split(np.arange(SAMPLES), times.searchsorted(np.sort(cuts)))
    while pieces:
        if len(piece := pieces.pop()) > 2 * DEGREE:
            fit = np.polynomial.Chebyshev.fit(times[piece], values[piece], DEGREE)
            if abs(fit(times[piece]) - values[piece]).max() > allowed:
                pieces += np.array_split(piece, 2)
                cuts.append(times[pieces[-1][0]])
    return [t for t in cuts if t > 0]


def _middles(grid: Grid, axis: int) -> Grid:
    """Return the grid whose cell centres are the middles of the open links along an axis."""
    box, shape, h, walled = grid.box.copy(), list(grid.shape), grid.spacing[axis], not grid.periods[axis]
    box[axis] += (h / 2, -h / 2 if walled else h / 2)
    shape[axis] -= walled
    return Grid(box, shape, grid.periods)


def _moves(term: object) -> bool:
    return isinstance(term, Potential) and term.function.timed


def _alike(one: Survey, other: Survey) -> bool:
    pairs = zip(one.features, other.features, strict=True)
    return one.rough == other.rough and all(len(a) == len(b) and np.allclose(a, b, 0, 1e-10) for a, b in pairs)
