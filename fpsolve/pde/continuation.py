"""Branches of equilibria along a parameter, and the values at which their stability changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.arrays import Array, Mask, finite_array
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.functions import Function
from fpsolve.model.grid import Grid
from fpsolve.model.problem import Problem
from fpsolve.output.diagram import plot_branches
from fpsolve.output.progress import progress
from fpsolve.output.result import Presentable, recorded
from fpsolve.pde.branches import PRESSED, SPAN, Landscapes, Point, corrected, crossing, followed
from fpsolve.pde.equilibrium import first_terrain
from fpsolve.pde.interpolation import interpolate
from fpsolve.pde.landscape import Landscape
from fpsolve.pde.rest import Rest
from fpsolve.pde.richardson import ROUGH_RULES, WALL_RULES, extrapolate
from fpsolve.pde.setting import hull
from fpsolve.pde.states import SEARCH_CELLS, alike, newton, search, states_on, wall_mass
from fpsolve.pde.terrain import Terrain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SEARCHES = 4  # places in the interval, its ends among them
REFINEMENTS = (4, 5, 6, 8, 10, 12)  # quarters of the cells that the branches were followed on


@dataclass(frozen=True, eq=False)
class Branch:
    """A curve of equilibria on one grid, without error bars: the parameter and the stability at each point."""

    parameter: Array
    stable: Mask
    _rests: Sequence[Rest] = field(repr=False)

    def expect(self, f: Any) -> Array:
        """Return ∫f dm∞ at each point."""
        function = Function(f)
        return np.array([rest.grid.measure(rest.mass).expect(function) for rest in self._rests])


@dataclass(frozen=True, eq=False)
class Continuation(Presentable):
    """The `branches` over an `interval`, and the `critical` values where stability changes, in ascending order."""

    interval: tuple[float, float]
    branches: list[Branch]
    critical: list[Estimate]

    def plot(self, f: Any = None, ax: Axes | None = None) -> Axes:
        """Draw ∫f dm∞ against the parameter. By default it is the mean, spread or Fourier mode that varies most."""
        if f is None:
            label, heights = _order_parameter(self.branches)
        else:
            label, heights = f"mean of {f if isinstance(f, str) else 'f'}", [b.expect(f) for b in self.branches]
        curves = [(b.parameter, height, b.stable) for b, height in zip(self.branches, heights, strict=True)]
        return plot_branches(curves, [float(value) for value in self.critical], ylabel=label, ax=ax)

    def __repr__(self) -> str:
        (lo, hi), count = self.interval, len(self.branches)
        changes = f"changes at {', '.join(map(str, self.critical))}" if self.critical else "does not change"
        return f"Continuation({count} branch{'es' * (count != 1)} on [{lo:g}, {hi:g}]; stability {changes})"


@recorded
@progress("continuation")
def continuation(make_problem: Callable[[float], Problem], interval: Any) -> Continuation:
    """Follow the equilibria of `make_problem(value)` over the values in `interval`, round folds and through forks."""
    ends = finite_array(interval, "the interval")
    if ends.shape != (2,) or ends[0] == ends[1]:
        raise InputError(f"the interval must be two different numbers (lo, hi), not {interval!r:.60}")
    if not callable(make_problem):
        raise InputError("make_problem must be a function that returns the Problem for a value of the parameter")
    path = _Path(make_problem, *sorted(ends.tolist()))
    landscapes = lru_cache(8)(partial(path.landscape, path.cells, 0.0))
    seeds = [Point(newton(landscapes(s), r.carried_to(landscapes(s))) or r, s) for s, r in path.found]
    seeds = [seed for seed in seeds if seed.rest.grid.shape == tuple(path.cells)]
    curves: list[list[Point]] = []
    critical: list[Estimate] = []
    for seed in seeds:  # the list grows meanwhile
        if wall_mass(seed.rest) > PRESSED or any(_passes(landscapes, curve, seed) for curve in curves):
            continue
        ahead = followed(landscapes, seed, 1.0)
        behind = [] if ahead and ahead[-1] is seed else followed(landscapes, seed, -1.0)
        curves.append(curve := [*behind[::-1], seed, *ahead])
        for pair in pairwise(curve.copy()):
            for point, value in _changes(path, landscapes, *pair):
                curve.insert(next(k for k, known in enumerate(curve) if known is pair[1]), point)
                if not any(abs(value.value - known.value) <= value.error + known.error for known in critical):
                    critical.append(value)
                    # Branches that fork here may end before the next search.
                    for near in pair:
                        seeds += [Point(rest, near.place) for rest in states_on(near.rest.landscape, [near.rest])]
    branches = [
        Branch(
            np.array([path.value(point.place) for point in curve]),
            np.array([not point.unstable for point in curve]),
            [point.rest for point in curve],
        )
        for curve in curves
    ]
    return Continuation((path.lo, path.hi), branches, sorted(critical, key=float))


class _Path:
    """The problems along the interval, the equilibria `found` at some places, and a grid that serves them all."""

    def __init__(self, make_problem: Callable[[float], Problem], lo: float, hi: float) -> None:
        self.make_problem, self.lo, self.hi = make_problem, lo, hi
        self.found: list[tuple[float, Rest]] = []
        # Uneven places, since round values of the parameter are often critical.
        for place in SPAN * np.linspace(0, 1, SEARCHES) ** 1.1:
            try:
                terrain = first_terrain(make_problem(self.value(place)), None, 1e-6)[0]
            except NoEquilibriumError:
                continue
            self.found += [(float(place), rest) for rest in search(terrain, terrain.box)]
        if not self.found:
            raise NoEquilibriumError("no equilibrium was found in the interval; add walls, or a confining potential")
        grids = [rest.grid for _, rest in self.found]
        if len({grid.dimension for grid in grids}) > 1:
            raise InputError("the dimension changes along the interval; keep it fixed")
        self.box = hull(*(grid.box for grid in grids))
        free = self.found[0][1].landscape.terrain.domain.is_free
        wanted = [grid.shape * np.where(free, np.diff(self.box) / np.diff(grid.box), 1)[:, 0] for grid in grids]
        self.cells = 8 * np.ceil(np.minimum(np.max(wanted, axis=0), SEARCH_CELLS[len(free)][1]) / 8).astype(int)

    def value(self, place: float) -> float:
        return float(np.interp(place, (0, SPAN), (self.lo, self.hi)))

    def landscape(self, cells: Array, margin: float, place: float) -> Landscape:
        """Return the landscape at a place, with `margin` more of the box, and of the cells, on each free side."""
        problem = self.make_problem(self.value(place))
        domain = problem.domain()
        more = np.ceil(margin * cells) * domain.is_free[:, 0]
        box = domain.clip(self.box + np.diff(self.box) * (more / cells)[:, None] * (-1, 1))
        return Landscape(Terrain(problem, domain, box), Grid(box, (cells + 2 * more).tolist(), domain.periods))


def _passes(landscapes: Landscapes, curve: list[Point], seed: Point) -> bool:
    """Return whether a curve runs through an equilibrium, or through its family."""
    for one, other in pairwise(curve):
        if (one.place - seed.place) * (other.place - seed.place) <= 0 and one.place != other.place:
            state = one.state + (seed.place - one.place) / (other.place - one.place) * (other.state - one.state)
            if (rest := newton(seed.rest.landscape, state[:-1])) and alike(rest, seed.rest):
                return True
    # Near its tip a fold bulges beyond the points on either side.
    for one, other in pairwise(curve):
        step = other.state - one.state
        share = one.dual(step) @ (seed.state - one.state) / (one.length(step) ** 2 + 1e-300)
        if 0 <= share <= 1 and one.length(one.state + share * step - seed.state) < 0.1 * one.length(step):
            point = corrected(landscapes, one.state + share * step, step, one.family)
            if point and seed.length(point.state - seed.state) < 1e-3:
                return True
    return False


def _changes(path: _Path, landscapes: Landscapes, one: Point, other: Point) -> list[tuple[Point, Estimate]]:
    """Return the points between two at which a curvature changes sign, with the limit of the parameter there."""
    changes: list[tuple[Point, Estimate]] = []
    step, (least, most) = other.state - one.state, sorted((one.unstable, other.unstable))
    family = min(one.family, other.family, key=len)
    for which in range(least, most):
        found = crossing(landscapes, one.state, step, which, family)
        if found is None:
            changes.append((one, _unsettled(path, one)))
        elif not any(abs(found[0].place - point.place) < 1e-8 for point, _ in changes):
            changes.append((found[0], _limit(path, found[0], 0.01 * step, which, family)))
    return changes


def _unsettled(path: _Path, point: Point) -> Estimate:
    return Estimate(np.nan, np.nan, f"stability changes near {path.value(point.place):.4g}, but the grids disagree")


def _limit(path: _Path, point: Point, step: Array, which: int, family: Array) -> Estimate:
    """Locate a crossing on finer grids and in a wider box, and extrapolate."""
    places, noise, grid = [], 0.0, point.rest.grid
    for quarters, margin in [*((quarters, 0.0) for quarters in REFINEMENTS), (4, 0.15)]:
        landscapes = lru_cache(4)(partial(path.landscape, path.cells * quarters // 4, margin))
        there = landscapes(point.place)
        state = np.append(point.rest.carried_to(there), point.place)
        carried = interpolate(grid, np.vstack([step[:-1], family]), there.grid.axes)
        found = crossing(landscapes, state, np.append(carried[0], step[-1]), which, carried[1:])
        if found is None:
            return _unsettled(path, point)
        places.append(found[0].place)
        noise = max(noise, found[1])
    rules = ROUGH_RULES if there.terrain.rough else WALL_RULES
    place, error = extrapolate(REFINEMENTS, np.array(places[:-1])[:, None], np.array([noise]), np.ones(1), rules, False)
    if not np.isfinite(error[0]):
        return _unsettled(path, point)
    unit = (path.hi - path.lo) / SPAN
    value = path.lo + unit * place[0]
    return Estimate(value, unit * (error[0] + 4 * abs(places[-1] - places[0])) + 1e-15 * abs(value))


def _order_parameter(branches: Sequence[Branch]) -> tuple[str, list[Array]]:
    """Return the name of the first plain statistic that varies along the branches, and its values."""
    tables = [[_statistics(rest) for rest in branch._rests] for branch in branches]
    names = list(tables[0][0])
    values = np.array([list(row.values()) for table in tables for row in table])
    ranges, noise = np.ptp(values, axis=0), 1e-9 * abs(values).max() + 1e-300
    name = names[int((ranges + 1e3 * noise >= 0.05 * ranges.max()).argmax())]
    # Round-off alone must not fill the frame.
    return name, [noise * np.round([row[name] / noise for row in table]) for table in tables]


def _statistics(rest: Rest) -> dict[str, float]:
    """Return means, or sizes of Fourier modes on periodic axes, and then spreads."""
    first: dict[str, float] = {}
    second: dict[str, float] = {}
    for name, x, period in zip("xyz", rest.grid.measure(rest.mass).flat_points(), rest.grid.periods, strict=False):
        if period:
            for k in range(1, 9):
                first[f"size of Fourier mode {k} in {name}"] = abs(
                    np.dot(rest.mass, np.exp(2j * np.pi * k * x / period))
                )
        else:
            first[f"mean of {name}"] = mean = float(rest.mass @ x)
            second[f"standard deviation of {name}"] = float(rest.mass @ (x - mean) ** 2) ** 0.5
    return first | second
