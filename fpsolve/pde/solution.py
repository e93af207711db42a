"""A solved problem, from which any quantity can be estimated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.caching import cached_property
from fpsolve.errors import ConvergenceError, warn_of_accuracy
from fpsolve.measures.estimate import Estimate
from fpsolve.model.functions import as_functions
from fpsolve.model.grid import Domain, Grid
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Dirac
from fpsolve.output.figures import MAX_DRAWN, plot_densities, time_label
from fpsolve.output.result import Presentable
from fpsolve.pde.finiteness import has_strong_pole, meets_far_pole
from fpsolve.pde.ladder import Ladder, Outcome
from fpsolve.pde.observables import Densities, Means
from fpsolve.pde.quantity import Quantity
from fpsolve.pde.run import Run
from fpsolve.pde.tails import Tails
from fpsolve.pde.unchanged import Witness

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STRICT = 1e-6  # the default rtol, which measures of rough flows often miss. If less is asked for, they warn too
MAY_DIVERGE = "the tails are too heavy to show that this mean is finite"
UNDEFINED = "the function is not defined everywhere that the law has mass"
POLE = "the function has a pole that cannot be integrated"


@dataclass(frozen=True, eq=False)
class Solution:
    """A ladder for each stretch of `times`: time zero, if asked for, is solved apart from the flow.

    An equilibrium counts as one time, at infinity. `tails` is None if no axis is free.
    """

    domain: Domain
    times: Array
    rtol: float
    ladders: tuple[Ladder, ...]
    tails: Tails | None
    _witnesses: list[Witness] = field(default_factory=list)  # one, which copies of the solution share

    def require_unchanged(self) -> None:
        """Refuse to go on if the user's own code no longer gives what it did at the first estimate."""
        if self._witnesses:
            return self._witnesses[0].require_unchanged()
        self._witnesses.append(Witness(self.ladders[-1].solver, self.ladders[-1].box, self.times))

    @property
    def finest(self) -> Run:
        """The finest run of the last stretch."""
        if self.ladders[-1].base is None:
            raise ConvergenceError("no grid within the work limit resolves this problem; give a box and cells")
        return self.ladders[-1].finest

    def rows(self, moments: Indices) -> Indices:
        """Return the row of its own run that holds each of these indices of `times`."""
        return np.maximum(moments - (len(self.ladders) - 1), 0)

    def estimate(
        self, quantity: Quantity, moments: Indices, wanted: Mask | None = None, rtol: float | None = None
    ) -> Outcome:
        """Return the wanted entries of a quantity, which belong to the given indices of `times`."""
        self.require_unchanged()
        quantity.heavy |= self.tails is not None and self.tails.heavy
        outcome, wanted = Outcome.unknown(quantity), np.ones(len(moments), bool) if wanted is None else wanted
        stretches = np.minimum(moments, len(self.ladders) - 1)
        for k in reversed(range(len(self.ladders))):
            entries = np.flatnonzero(wanted & (stretches == k))
            if k + 1 < len(self.ladders) and self.ladders[k].base is None:  # the start shares the flow's limit
                self.ladders[k].solver = replace(self.ladders[k].solver, anchor=self.ladders[-1].solver.anchor)
            self.ladders[k].estimate(quantity, entries, rtol or self.rtol, outcome)
        return outcome


class Pinned:
    """Values from runs that the user's own cells or steps fixed, one for each stretch of times.

    Their error is their distance from a free solution, plus the error of that.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs

    def compare(self, quantity: Quantity, moments: Indices, reference: Outcome) -> Outcome:
        value = np.full_like(reference.value, np.nan)
        settled = ~np.isnan(reference.value.reshape(len(moments), -1)).any(axis=1)
        for k, run in enumerate(self.runs):
            entries = np.flatnonzero(settled & (np.minimum(moments, len(self.runs) - 1) == k))
            if len(entries):
                value[entries] = quantity.read(run, entries).values
        with np.errstate(invalid="ignore"):
            return Outcome(value, abs(value - reference.value) + reference.error, reference.causes)


class Result(Presentable):
    """What a flow and an equilibrium share: means and densities at `_times`."""

    _times: Array
    _pinned: Pinned | None
    _solution: Solution

    @property
    def grid(self) -> Grid:
        """The grid that `density` is given on."""
        return (self._pinned.runs[-1] if self._pinned else self._solution.finest).grid

    def _estimate(
        self, quantity: Quantity, moments: Indices, wanted: Mask | None = None, rtol: float | None = None
    ) -> Outcome:
        outcome = self._solution.estimate(quantity, moments, wanted, rtol)
        return self._pinned.compare(quantity, moments, outcome) if self._pinned else outcome

    def _measure(
        self, quantity: Quantity, moments: Indices, wanted: Mask | None = None, rtol: float | None = None
    ) -> Outcome:
        """Return `_estimate`, and warn if it misses the tolerance. A measure with its own `rtol` never aims at that."""
        outcome = self._estimate(quantity, moments, wanted, rtol)
        if rtol is None:
            self._warn_if_strict(outcome, 6)
        return outcome

    def _warn_if_strict(self, outcome: Outcome, stacklevel: int) -> None:
        if not self._pinned and (rtol := self._solution.rtol) < STRICT:
            known = np.isfinite(outcome.value).reshape(len(outcome.causes), -1).all(axis=1)
            warn_if_short([outcome.causes[k] for k in np.flatnonzero(known)], rtol, stacklevel)

    def _expect(self, f: Any, warn: bool = False) -> Estimate:
        """Return ∫f dm in shape (times,), or (times, len(f)) for a list, and perhaps say why it misses rtol."""
        functions, listed = as_functions(f, self._solution.domain.dimension)
        solution, shape = self._solution, (len(self._times), len(functions))
        moments, columns = np.indices(shape).reshape(2, -1)
        finite = np.ones(shape, dtype=bool)
        if solution.tails:
            finite = np.column_stack([solution.tails.finite_mean(g, self._times) for g in functions])
        start = solution.ladders[0].solver.start
        at_point = self._times[0] == 0 and start is not None and isinstance(start.law, Dirac)
        finite[0] &= not at_point
        box = solution.ladders[-1].box if solution.ladders[-1].base is None else solution.finest.grid.box
        box = solution.domain.clip(box + np.diff(box) * (-0.3, 0.3))
        terrain = solution.ladders[-1].solver.terrain
        means = Means(solution.rows(moments), columns, functions, box, terrain)
        pairs = zip(functions, means.surveys, strict=True)
        poles = np.array([has_strong_pole(g, solution.domain, box, seen) for g, seen in pairs])
        poles = poles | np.column_stack([meets_far_pole(g, terrain, start, box, self._times) for g in functions])
        outcome = self._estimate(means, moments, (finite & ~poles).ravel())
        if warn and not self._pinned:
            warn_if_short([outcome.causes[k] for k in np.flatnonzero(~np.isnan(outcome.value))], solution.rtol, 4)
        value, error, reasons = arranged(outcome, shape)
        reasons[~finite], reasons[poles] = MAY_DIVERGE, POLE
        for k in np.flatnonzero(~finite.all(axis=0)):
            if np.isnan(functions[k](*Grid(box, (8,) * len(box), solution.domain.periods).points)).any():
                reasons[~finite[:, k], k] = UNDEFINED
        if solution.tails and self._times[0] == np.inf:
            for k in np.flatnonzero(~finite[0] & ~poles[0]):
                if np.isinf(limit := solution.tails.infinite_limit_mean(functions[k])):
                    value[0, k], error[0, k], reasons[0, k] = limit, 0.0, "the mean is infinite"
        if start is not None and at_point:
            value[0], reasons[0] = [g.finite(*start.extent.mode) for g in functions], ""
            error[0] = 1e-15 * abs(value[0])
        estimate = Estimate(value, error, reasons)
        return estimate if listed else estimate[:, 0]

    def _densities(self, grid: Grid, rtol: float | None = None) -> tuple[Array, Array]:
        """Return m on a grid and its error, time first. A point mass fills its cell, with an infinite error."""
        solution, moments = self._solution, np.arange(len(self._times))
        start = solution.ladders[0].solver.start
        at_point = (self._times == 0) & (start is not None and isinstance(start.law, Dirac))
        value, error, _ = solution.estimate(Densities(solution.rows(moments), grid), moments, ~at_point, rtol)
        if start is not None and at_point[0]:
            cell = tuple(abs(x - s).argmin() for x, s in zip(grid.axes, start.extent.mode, strict=True))
            value[0], error[0] = 0.0, 0.0
            value[0][cell], error[0][cell] = 1 / grid.cell_volume, np.inf
        return np.maximum(value, 0.0), error

    def _own_densities(self) -> Array:
        if not self._pinned:
            return self._free_densities[0]
        masses = np.concatenate([run.masses for run in self._pinned.runs])
        return masses.reshape(-1, *self.grid.shape) / self.grid.cell_volume

    def _own_density_errors(self) -> Array:
        value, error = self._free_densities
        return np.asarray(abs(self._own_densities() - value) + error)

    @cached_property
    def _free_densities(self) -> tuple[Array, Array]:
        return self._densities(self.grid)

    def _drawn(self) -> tuple[Grid, Array]:
        """Return a grid fine enough for a figure, and the densities on it."""
        if self._pinned:
            return self.grid, self._own_densities()
        return self._canvas, self._densities(self._canvas, max(self._solution.rtol, 1e-3))[0]

    @property
    def _canvas(self) -> Grid:
        least = {1: 400, 2: 120, 3: 32}[self.grid.dimension]
        return Grid(self.grid.box, np.maximum(self.grid.shape, least).tolist(), self.grid.periods)

    @property
    def _letters(self) -> str:
        return "xv" if isinstance(getattr(self, "problem", None), KineticProblem) else "xy"

    def _plot_densities(self, grid: Grid, densities: Array, ax: Axes | None) -> Axes:
        """Draw some of the densities, which belong to the last of the times."""
        times = self._times[-len(densities) :]
        chosen = np.unique(np.linspace(0, len(times) - 1, MAX_DRAWN if grid.dimension == 1 else 3).round()).astype(int)
        named = {time_label(float(times[k])) if times[k] < np.inf else "equilibrium": densities[k] for k in chosen}
        return plot_densities(grid.axes, named, ax=ax, names=self._letters)

    def _sketch(self, ax: Axes) -> Axes:
        """Draw the finest run at hand, which needs no further solve."""
        if self._pinned:
            return self._plot_densities(*self._drawn(), ax)
        densities = np.exp(self._solution.finest.log_density(self._canvas.axes))
        return self._plot_densities(self._canvas, densities.reshape(-1, *self._canvas.shape), ax)


def arranged(outcome: Outcome, shape: tuple[int, ...]) -> tuple[Array, Array, Any]:
    """Return values, errors, and reasons for the values that are NaN, in a shape."""
    reasons = np.where(np.isnan(outcome.value), np.array(outcome.causes, dtype=object), "")
    return outcome.value.reshape(shape), outcome.error.reshape(shape), reasons.reshape(shape)


def warn_if_short(causes: Sequence[str], rtol: float, stacklevel: int = 3) -> None:
    """Give the one warning that says why some results miss the tolerance."""
    if named := dict.fromkeys(filter(None, causes)):
        warn_of_accuracy(
            f"rtol = {rtol:g} is out of reach, and the error bars say what was reached: {'; '.join(named)}",
            stacklevel=stacklevel,
        )
