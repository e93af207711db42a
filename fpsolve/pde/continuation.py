"""Branches of equilibria along a parameter, and the values at which their stability changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.accuracy.estimator import CAUSES
from fpsolve.accuracy.solution import warn_if_short
from fpsolve.arrays import Array, Mask, finite_array
from fpsolve.discrete.reference import Reference
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.measures.estimate import Estimate
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.problem import Problem
from fpsolve.output.diagram import plot_branches
from fpsolve.output.progress import progress
from fpsolve.output.result import Presentable, recorded
from fpsolve.pde.branches import PRESSED, DiscreteEnergies, Point, corrected, followed
from fpsolve.pde.coexistence import exchanges
from fpsolve.pde.critical import Change, changes_on, critical_values, distinct
from fpsolve.pde.path import Path
from fpsolve.solvers.search import alike, newton, states_on, wall_mass
from fpsolve.space.grid import Measure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RTOL = 1e-6  # of a critical value, beyond which there is a warning
AIM = {1: RTOL, 2: 1e-4, 3: 1e-3}  # the relative error that is worth following all branches again on finer cells
APART = (0.01, 0.2)  # distances from a fork at which other branches are looked for
RETRIES = 3  # with a wider box or finer cells
SPEEDS = (np.arange(-500, 500) + 0.5) / 50  # in standard deviations: ten on each side, finely enough for a kink of f
BULGE = 0.1  # of a step: how far from its chord a curve may pass
SAME_POINT = 1e-3  # the distance within which two points of a curve are one
NOISE = 1e-9  # of the largest statistic: what is drawn is rounded to this
FLAT = 1e3  # times that noise: if no statistic varies by more, the first is drawn
VARYING = 0.05  # the share of the largest range that makes an earlier statistic worth drawing
FOURIER_MODES = 8  # that may serve as the order parameter


@dataclass(frozen=True, eq=False)
class Branch:
    """A curve of equilibria on one grid, without error bars: the parameter and the stability at each point.

    Those of a kinetic problem are laws of the position, times a Maxwellian whose variance is the `temperature`.
    """

    parameter: Array
    stable: Mask
    _references: Sequence[Reference] = field(repr=False)
    temperature: Array | None = field(default=None, repr=False)

    def expect(self, f: Any) -> Array:
        """Return ∫f dm∞ at each point. For a kinetic problem f is a function of x and v."""
        function, laws = Function(f), [reference.grid.measure(reference.mass) for reference in self._references]
        if self.temperature is not None:
            laws = list(map(_with_velocities, laws, self.temperature))
        elif function.kinetic:
            raise InputError("the velocity v belongs to a KineticProblem; give a function of the position")
        return np.array([law.expect(function) for law in laws])


def _with_velocities(positions: Measure, temperature: float) -> Measure:
    """Return the product of a law on a line and a Maxwellian."""
    weights = np.exp(-(SPEEDS**2) / 2)
    points = positions.points[0][:, None], np.sqrt(temperature) * SPEEDS[None]
    return Measure(points, np.outer(positions.weights, weights / weights.sum()), (*positions.periods, 0.0))


def references_of(branch: Branch) -> Sequence[Reference]:
    return branch._references


@dataclass(frozen=True, eq=False)
class Continuation(Presentable):
    """The `branches` over an `interval`, and the `critical` values where stability changes, in ascending order.

    At the values of `coexistence` the least free energy passes from one state to another that is apart from it.
    """

    interval: tuple[float, float]
    branches: list[Branch]
    critical: list[Estimate]
    coexistence: list[Estimate]

    def plot(self, f: Any = None, ax: Axes | None = None) -> Axes:
        """Draw ∫f dm∞ against the parameter. By default it is the mean, spread or Fourier mode that varies most."""
        if f is None:
            label, heights = _order_parameter(self.branches)
        else:
            label, heights = f"mean of {f if isinstance(f, str) else 'f'}", [b.expect(f) for b in self.branches]
        curves = [(b.parameter, height, b.stable) for b, height in zip(self.branches, heights, strict=True)]
        critical, coexistence = ([float(value) for value in values] for values in (self.critical, self.coexistence))
        return plot_branches(curves, critical, coexistence, ylabel=label, ax=ax)

    _caption = "The branches of equilibria: solid where they are stable, and dashed where not."

    def __repr__(self) -> str:
        (lo, hi), count = self.interval, len(self.branches)
        changes = f"changes at {', '.join(map(str, self.critical))}" if self.critical else "does not change"
        if known := [str(value) for value in self.coexistence]:
            changes += f"; coexistence at {', '.join(known)}"
        return f"Continuation({count} branch{'es' * (count != 1)} on [{lo:g}, {hi:g}]; stability {changes})"


@recorded
@progress("continuation")
def continuation(make_problem: Callable[[float], Problem | KineticProblem], interval: Any) -> Continuation:
    """Follow the equilibria of `make_problem(value)` over the values in `interval`, round folds and through forks.

    The problems have a free energy: they are gradient flows, or kinetic.
    """
    ends = finite_array(interval, "the interval")
    if ends.shape != (2,) or ends[0] == ends[1]:
        raise InputError(f"the interval must be two different numbers (lo, hi), not {interval!r:.60}")
    if not callable(make_problem):
        raise InputError("make_problem must be a function that returns the Problem for a value of the parameter")
    path = Path(make_problem, *sorted(ends.tolist()))
    for retries_left in range(RETRIES, -1, -1):
        curves, changes = _diagram(path)
        critical = critical_values(path, changes)
        coexistence = critical_values(path, exchanges(path, curves), "two states have the least free energy")
        sharp = all(_is_within(value, path, AIM[len(path.cells)]) for value in critical + coexistence)
        if not (retries_left and path.improve([point for curve in curves for point in curve], sharp)):
            break
    warn_if_short([CAUSES[0] for value in critical + coexistence if not _is_within(value, path, RTOL)], RTOL, 5)
    branches = [
        Branch(
            np.array([path.value(point.place) for point in curve]),
            np.array([not point.unstable for point in curve]),
            [point.reference for point in curve],
            np.array([path.problem(point.place).diffusion for point in curve]) if path.is_kinetic else None,
        )
        for curve in curves
    ]
    return Continuation((path.lo, path.hi), branches, critical, coexistence)


def _is_within(value: Estimate, path: Path, rtol: float) -> bool:
    """Return whether a value is known to rtol. One near zero counts against the nearer end of the interval."""
    return bool(value.error <= rtol * max(abs(float(value)), min(abs(path.lo), abs(path.hi))))


def _diagram(path: Path) -> tuple[list[list[Point]], list[Change]]:
    """Return the curves through all the equilibria that the path has found, and the changes of stability on them."""
    energies, seeds = path.energies(), path.seeds()
    curves: list[list[Point]] = []
    changes: list[Change] = []
    for seed in seeds:  # the list grows meanwhile
        if wall_mass(seed.reference) > PRESSED or any(_passes(energies, curve, seed) for curve in curves):
            continue
        ahead = followed(energies, seed, 1.0)
        behind = [] if ahead and ahead[-1] is seed else followed(energies, seed, -1.0)
        if not (ahead or behind) and curves:  # it lies on a fork
            continue
        curves.append(curve := [*behind[::-1], seed, *ahead])
        for change in changes_on(path, energies, curve.copy(), changes):
            if not any(change.point is point for point in curve):
                curve.insert(next(k for k, known in enumerate(curve) if known is change.between[1]), change.point)
            if not any(change.repeats(known) for known in changes):
                # Branches that fork here may end before the next search.
                for near in _beside(curve, change.point):
                    seeds += [
                        Point(reference, near.place) for reference in states_on(near.reference.energy, [near.reference])
                    ]
            changes.append(change)
    return curves, distinct(changes)


def _beside(curve: list[Point], point: Point) -> list[Point]:
    """Return points of a curve on each side of one, at which the branches that fork there have come apart."""
    index = next(k for k, known in enumerate(curve) if known is point)
    return [
        next((near for near in side if point.length(near.state - point.state) > distance), side[-1])
        for side in (curve[index::-1], curve[index:])
        for distance in APART
    ]


def _passes(energies: DiscreteEnergies, curve: list[Point], seed: Point) -> bool:
    """Return whether a curve runs through an equilibrium, or through its family."""
    for one, other in pairwise(curve):
        if (one.place - seed.place) * (other.place - seed.place) <= 0 and one.place != other.place:
            state = one.state + (seed.place - one.place) / (other.place - one.place) * (other.state - one.state)
            if (reference := newton(seed.reference.energy, state[:-1])) and alike(reference, seed.reference):
                return True
    # Near its tip a fold bulges beyond the points on either side.
    for one, other in pairwise(curve):
        step = other.state - one.state
        share = one.dual(step) @ (seed.state - one.state) / (one.length(step) ** 2 + 1e-300)
        if 0 <= share <= 1 and one.length(one.state + share * step - seed.state) < BULGE * one.length(step):
            point = corrected(energies, one.state + share * step, step, one.family)
            if point and seed.length(point.state - seed.state) < SAME_POINT:
                return True
    return False


def _order_parameter(branches: Sequence[Branch]) -> tuple[str, list[Array]]:
    """Return the name of the first plain statistic that varies along the branches, and its values."""
    tables = [[_statistics(reference) for reference in branch._references] for branch in branches]
    names = list(tables[0][0])
    values = np.array([list(row.values()) for table in tables for row in table])
    ranges, noise = np.ptp(values, axis=0), NOISE * abs(values).max() + 1e-300
    name = names[int((ranges + FLAT * noise >= VARYING * ranges.max()).argmax())]
    # Round-off alone must not fill the frame.
    return name, [noise * np.round([row[name] / noise for row in table]) for table in tables]


def _statistics(reference: Reference) -> dict[str, float]:
    """Return means, or sizes of Fourier modes on periodic axes, and then spreads."""
    first: dict[str, float] = {}
    second: dict[str, float] = {}
    for name, x, period in zip(
        "xyz", reference.grid.measure(reference.mass).flat_points(), reference.grid.periods, strict=False
    ):
        if period:
            for k in range(1, FOURIER_MODES + 1):
                first[f"size of Fourier mode {k} in {name}"] = abs(
                    np.dot(reference.mass, np.exp(2j * np.pi * k * x / period))
                )
        else:
            first[f"mean of {name}"] = mean = float(reference.mass @ x)
            second[f"standard deviation of {name}"] = float(reference.mass @ (x - mean) ** 2) ** 0.5
    return first | second
