"""What a flow and an equilibrium share: means, densities and their figures."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.two_boxes import shown_run
from fpsolve.arrays import Array, Indices, Mask, finite_array
from fpsolve.errors import InputError
from fpsolve.formula.functions import as_functions
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Equation
from fpsolve.model.gridded import Gridded
from fpsolve.model.laws import Dirac, Law
from fpsolve.output.figures import LIMIT, MOST_DRAWN, drawn_moments, plot_densities, time_label, write_title
from fpsolve.output.result import Presentable, population_of
from fpsolve.pde.requests import point_rows
from fpsolve.pde.snapshot import Snapshot
from fpsolve.quantities.edged_means import EdgedMeans, edges_of
from fpsolve.quantities.finiteness import has_strong_pole, meets_far_pole
from fpsolve.quantities.observables import Densities, Means
from fpsolve.quantities.point_values import density_at
from fpsolve.quantities.solved_laws import solved_law
from fpsolve.quantities.table import DEFAULT_RTOL, survey_box
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes
from fpsolve.accuracy.solution import Pinned, Solution, arranged, warn_if_short

SAME_TIME = 1e-12  # relative: 0.3 names the time that linspace gives as 0.30000000000000004
GLANCE_CELLS = 8  # on each axis, to see whether a function is undefined somewhere
FORMULA_ROUND_OFF = 1e-15  # of the value of a function at a point mass
DRAWN_RTOL, DRAWN_CELLS = 1e-3, {1: 400, 2: 120, 3: 32}  # what a figure can show; the cells are on each axis
MAY_DIVERGE = "the tails are too heavy to show that this mean is finite"
UNDEFINED = "the function is not defined everywhere that the law has mass"
POLE = "the function has a pole that cannot be integrated"


class Result(Presentable):
    """What a flow and an equilibrium share: means and densities at `_times`."""

    _times: Array
    _equation: Equation
    _kind: str  # of the dynamics, which a saved file knows even if it cannot state the equation
    _pinned: Pinned | None = None
    _solution: Solution

    @property
    def grid(self) -> Grid:
        """The grid that `density` is given on."""
        return (self._pinned.runs[-1] if self._pinned else self._solution.shown).grid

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
            self._warn_if_strict(outcome, 5)
        return outcome

    def _warn_if_strict(self, outcome: Outcome, stacklevel: int) -> None:
        # Measures of rough flows often miss the default rtol, so they warn only if less is asked for.
        if not self._pinned and (rtol := self._solution.rtol) < DEFAULT_RTOL:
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
        start = solution.estimators[0].solver.start
        at_point = self._times[0] == 0 and start is not None and isinstance(start.law, Dirac)
        finite[0] &= not at_point
        box = shown.grid.box if (shown := shown_run(solution.estimators[-1])) else solution.estimators[-1].box
        box = survey_box(solution, box)
        regularity = solution.estimators[-1].solver.regularity
        means = Means(solution.rows(moments), columns, functions, box, regularity)
        if start is not None and self._times[0] == 0:
            means.corners = [a + b for a, b in zip(means.corners, start.seen.corners, strict=True)]
        pairs = zip(functions, means.surveys, strict=True)
        poles = np.array([has_strong_pole(g, solution.domain, box, seen) for g, seen in pairs])
        poles = poles | np.column_stack([meets_far_pole(g, regularity, start, box, self._times) for g in functions])
        outcome = self._means(means, box, finite & ~poles)
        if warn and not self._pinned:
            warn_if_short([outcome.causes[k] for k in np.flatnonzero(~np.isnan(outcome.value))], solution.rtol, 4)
        value, error, reasons = arranged(outcome, shape)
        reasons[~finite], reasons[poles] = MAY_DIVERGE, POLE
        for k in np.flatnonzero(~finite.all(axis=0)):
            if np.isnan(functions[k](*Grid(box, (GLANCE_CELLS,) * len(box), solution.domain.periods).points)).any():
                reasons[~finite[:, k], k] = UNDEFINED
        if solution.tails and self._times[0] == np.inf:
            for k in np.flatnonzero(~finite[0] & ~poles[0]):
                if np.isinf(limit := solution.tails.infinite_limit_mean(functions[k])):
                    value[0, k], error[0, k], reasons[0, k] = limit, 0.0, "the mean is infinite"
        if start is not None and at_point:
            value[0], reasons[0] = [g.finite(*start.extent.mode) for g in functions], ""
            error[0] = FORMULA_ROUND_OFF * abs(value[0])
        estimate = Estimate(value, error, reasons)
        return estimate if listed else estimate[:, 0]

    def _means(self, means: Means, box: Array, wanted: Mask) -> Outcome:
        """Return the wanted means, by time and function. A function with edges may get a rule of its own."""
        solution, (moments, columns) = self._solution, np.indices(wanted.shape).reshape(2, -1)
        solver, times = solution.estimators[-1].solver, np.arange(len(wanted))
        smooth = np.full(len(times), not (solution.tails and solution.tails.heavy))
        smooth[self._times == 0] &= solver.start is None or not solver.start.seen.rough
        edged, rest, base = {}, wanted.copy(), solution.estimators[-1].base
        high_order = bool(base and base[0].space.high_order)
        for k, (f, seen) in enumerate(zip(means.functions, means.surveys, strict=True)):
            if (
                seen.rough
                and (own := wanted[:, k] & smooth).any()
                and (edges := edges_of(f, seen, box, solver.regularity, high_order))
            ):
                edged[k] = own, self._estimate(EdgedMeans(solution.rows(times), edges, solver.regularity), times, own)
                rest[:, k] &= ~own
        if edged:
            means.mind(np.asarray(rest.any(axis=0)))
        outcome = self._estimate(means, moments, rest.ravel())
        for k, (own, found) in edged.items():
            for moment, entry in zip(times[own], np.flatnonzero(columns == k)[own], strict=True):
                outcome.adopt(entry, found, moment)
        return outcome

    def _densities(self, grid: Grid, rtol: float | None = None, moments: Indices | None = None) -> tuple[Array, Array]:
        """Return m on a grid and its error, time first. A point mass fills its cell, with an infinite error."""
        solution, moments = self._solution, np.arange(len(self._times)) if moments is None else moments
        start = solution.estimators[0].solver.start
        at_point = (self._times[moments] == 0) & (start is not None and isinstance(start.law, Dirac))
        value, error, _ = solution.estimate(Densities(solution.rows(moments), grid), moments, ~at_point, rtol)
        if start is not None and at_point[0]:
            cell = tuple(abs(x - s).argmin() for x, s in zip(grid.axes, start.extent.mode, strict=True))
            value[0], error[0] = 0.0, 0.0
            value[0][cell], error[0][cell] = 1 / grid.cell_volume, np.inf
        return np.maximum(value, 0.0), error

    def _density_at(self, points: Any) -> Estimate:
        """Return m at some points, time first."""
        rows, shape = point_rows(points, self.grid.dimension)
        found = self._at_rows(rows)
        return found if shape else found[:, 0]

    def _at_rows(self, rows: Array) -> Estimate:
        return density_at(self._solution, self._measure, rows)

    def _law(self, moment: int) -> Law:
        """Return the law at one of the times, as a start. At time zero that is the start as it was given."""
        if moment not in self._laws:
            start = self._solution.estimators[0].solver.start
            at_start = self._times[moment] == 0
            self._laws[moment] = start.law if start and at_start else solved_law(self._solution, moment)
        return self._laws[moment]

    @cached_property
    def _laws(self) -> dict[int, Law]:
        return {}

    def _snapshot(self, t: Any) -> Snapshot:
        time = finite_array(t, "the time")
        moment = 0 if time.ndim else int(abs(self._times - time).argmin())
        if time.ndim or abs(self._times[moment] - time) > SAME_TIME * abs(time):
            raise InputError(f"{t!r:.60} is not one of the flow's times; give one of them, or solve for this one")
        law, label = self._law(moment), time_label(float(self._times[moment]))
        if isinstance(law, Gridded) and self._times[moment]:
            density = np.exp(law.log_density(self._solution.domain, *law.grid.points))
            shown = law.grid, density, density * np.expm1(law.errors.reshape(law.grid.shape))
        else:
            value, error = self._densities(self._canvas, moments=np.array([moment]))
            shown = self._canvas, value[0], error[0]
        return Snapshot(law, label, *shown, self._letters)._from(self._origin.then("at"))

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

    def _drawn(self, moments: Indices) -> tuple[Grid, Array]:
        """Return a grid fine enough for a figure, and some of the densities on it."""
        if self._pinned:
            return self.grid, self._own_densities()[moments]
        return self._canvas, self._densities(self._canvas, max(self._solution.rtol, DRAWN_RTOL), moments)[0]

    @property
    def _canvas(self) -> Grid:
        least = DRAWN_CELLS[self.grid.dimension]
        return Grid(self.grid.box, np.maximum(self.grid.shape, least).tolist(), self.grid.periods)

    @property
    def _letters(self) -> str:
        return "xv" if self._kind == "kinetic" else "xy"

    def _plot_densities(self, drawn: Callable[[Indices], tuple[Grid, Array]], ax: Axes | None, first: int = 0) -> Axes:
        """Draw the densities that a function gives for a few of the moments, from the `first` on."""
        chosen = first + np.array(drawn_moments(len(self._times) - first, MOST_DRAWN[self.grid.dimension > 1]))
        (grid, densities), times = drawn(chosen), self._times[chosen]
        named: dict[str, Array] = {
            time_label(t, times) if t < np.inf else LIMIT: m for t, m in zip(times, densities, strict=True)
        }
        return write_title(plot_densities(grid.axes, named, ax=ax, names=self._letters), population_of(self))

    def _sketch(self, ax: Axes) -> Axes:
        """Draw the finest run at hand, which needs no further solve."""
        if self._pinned:
            return self._plot_densities(self._drawn, ax)
        if (shown := shown_run(self._solution.estimators[-1])) is None:
            return ax
        canvas = self._canvas
        densities = np.exp(shown.log_density(canvas.axes)).reshape(-1, *canvas.shape)
        first = len(self._times) - len(densities)  # a run has the last of the times
        return self._plot_densities(lambda moments: (canvas, densities[moments - first]), ax, first)


# What the rest of the package reads of a result. These are functions so that users do not take them for its interface.


def solution_of(result: Result) -> Solution:
    return result._solution


def solved_equation(result: Result) -> Equation:
    return result._equation


def kind_of(result: Result) -> str:
    return result._kind


def drawn_densities(result: Result, moments: Indices) -> tuple[Grid, Array]:
    return result._drawn(moments)


def pin(result: Result, pinned: Pinned) -> None:
    """Make a result report the runs on the user's own cells or steps."""
    result._pinned = pinned
