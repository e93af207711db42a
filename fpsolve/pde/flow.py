"""The result of `solve`."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.solution import Pinned, Solution
from fpsolve.accuracy.two_boxes import shown_run
from fpsolve.arrays import Array
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math, Table
from fpsolve.model.equation import Equation
from fpsolve.model.laws import Law
from fpsolve.output.figures import TIME, plot_curves, value_label, write_title
from fpsolve.output.result import population_of
from fpsolve.pde.equilibrium import Equilibrium
from fpsolve.pde.measures import FlowMeasures
from fpsolve.pde.requests import as_exponents
from fpsolve.pde.snapshot import Snapshot
from fpsolve.quantities import (
    decay,
)
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.runtime.caching import cached_property
from fpsolve.runtime.deadline import limited
from fpsolve.steady.attractor import LOOSE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fpsolve.output.animation import Animation

ANOTHER = 0.25  # the total variation beyond which two grids have not found the same equilibrium
LOST_LIMIT = "the grids within the work limit lose the equilibrium that the flow ends in; give a smaller box"
DENSITIES = "The density m_t at some of the times. In the plane the last is shaded, and earlier ones are contours."
NORMS = "The size of log ‖h‖_p for h = m_t/m∞, with its error bars. A straight line is an exponential decay."
LOG_NORM_SIZE = Math("|log ‖m_t/m∞‖_p|", r"$|\log\,\Vert m_t/m_\infty\Vert_p|$")


class Flow(FlowMeasures):
    """The law m_t at `times`. With h = m_t/m∞, methods return one entry for each time.

    Whatever the first grids do not settle is solved for again when it is asked for.
    """

    def __init__(
        self, equation: Equation, initial: Law, times: Array, p: Array, path: Callable[[], Trajectory]
    ) -> None:
        self._equation, self._kind, self._trace = equation, equation.kind, path
        self.problem: Any = equation.problem
        self.initial, self.p = initial, p
        self.times = self._times = times
        times.setflags(write=False)
        self._known = {}

    @cached_property
    def _path(self) -> Trajectory:  # type: ignore[override]
        return self._trace()

    @cached_property
    def _solution(self) -> Solution:  # type: ignore[override]
        return self._path.solution

    @cached_property
    def equilibrium(self) -> Equilibrium:
        """m∞, the limit of this flow."""
        if self._path.no_limit:
            raise NoEquilibriumError(self._path.no_limit)
        self._solution.require_unchanged()
        solver = self._path.solver.for_limit()
        pinned = self._pinned and Pinned([solver.covering(self.grid.box).run(self.grid, LOOSE)])
        with limited(self._solution.max_seconds):
            limit = Equilibrium(self._equation, solver, self._solution.estimators[-1].box, self._solution.rtol, pinned)
        if (
            self._equation.has_free_energy  # only then does the field fix the state, by which they are compared
            and solver.regularity.has_field
            and limit._solution.finest.reference.distance(self._solution.finest.reference) > ANOTHER
        ):
            raise NoEquilibriumError(LOST_LIMIT)
        return limit._from(self._origin.then("equilibrium"))

    @cached_property
    def density(self) -> Array:
        """m_t at the cell centres of `grid`, time first."""
        return self._own_densities()

    @cached_property
    def density_error(self) -> Array:
        """A bound on the error of `density`, in the same shape."""
        return self._own_density_errors()

    @property
    def mass(self) -> Array:
        """The mass that the scheme itself kept on `grid` up to each time, before any renormalising. It starts at 1."""
        mass, later = np.ones(len(self.times)), self.times > 0
        if later.any():
            mass[later] = self._run.kept_mass(self.times[later])
        return mass

    @property
    def mass_defect(self) -> float:
        """The sum, without signs, of what renormalising took from each step on `grid`."""
        return float(np.abs(self._run.surpluses).sum())

    @property
    def _run(self) -> Run:
        return self._pinned.runs[-1] if self._pinned else self._solution.shown

    def at(self, t: float) -> Snapshot:
        """Return the law at one of `times`. It can be drawn and saved, and serves as a start or a guess."""
        return self._snapshot(t)

    def decay_rate(self, p: ArrayLike) -> Estimate:
        """Return the limit of −(1/t) log|log‖h‖_p|: one number, or one for each p of a list.

        The flow is solved on for as long as that takes, whatever its `times`.
        """
        exponents = as_exponents(p)
        if (exponents == 1).any():
            raise InputError("p must not be 1, where every norm is 1; take any other exponent")
        return self._measured(decay.decay_rate, exponents, lambda k: self.equilibrium.spectrum(k), shape=np.shape(p))

    def plot(self, ax: Axes | None = None, p: ArrayLike | None = None) -> Axes:
        """Draw |log‖h‖_p| against time, by default for the exponents given to `solve`.

        A flow with no equilibrium has no norms, so its density is drawn.
        """
        if self._path.no_limit:
            return self.plot_density(ax)
        exponents = self.p if p is None else as_exponents(p)
        norms = self.log_norm(exponents)
        sizes = Estimate(abs(norms.value), norms.error)
        curves: dict[str, Estimate] = {value_label("p", q): sizes[:, k] for k, q in enumerate(exponents)}
        ax = plot_curves(self.times, curves, xlabel=TIME, ylabel=LOG_NORM_SIZE, log=True, ax=ax)
        return write_title(ax, population_of(self))

    @property
    def _caption(self) -> str:  # type: ignore[override]
        return DENSITIES if self._path.no_limit else NORMS

    def plot_density(self, ax: Axes | None = None) -> Axes:
        """Draw the density at some of the times, from the first to the last."""
        return self._plot_densities(self._drawn, ax)

    def animate(self, path: str | PathLike[str] | None = None, fps: float = 10) -> Animation:
        """Return the density as a GIF with a frame for each time, and save it if a path is given."""
        from fpsolve.output.animation import animate

        grid, densities = self._drawn(np.arange(len(self.times)))
        animation = animate(grid.axes, self.times, densities, fps, self._letters)
        if path is not None:
            animation.save(path)
        return animation

    def to_latex(self, p: ArrayLike | None = None) -> str:
        """Return a tabular of log‖h‖_p over time, by default for the exponents given to `solve`."""
        return self._norm_table(self.p if p is None else as_exponents(p)).to_latex()

    def _norm_table(self, p: Array) -> Table:
        return self.log_norm(p).tabulated(self.times, [value_label("p", q) for q in p], TIME, "log ‖m_t/m∞‖_p")

    def _table(self, quick: bool) -> Table | None:
        # The errors of a run on the user's own cells or steps need a free solution.
        return None if (quick and self._pinned) or self._path.no_limit else self._norm_table(self.p)

    def __repr__(self) -> str:
        place = f"on {self.grid}" if self._pinned or shown_run(self._solution.estimators[-1]) else "unresolved"
        return f"Flow({len(self.times)} times up to {self.times[-1]:g}, from {self.initial!r}, {place})"


def trajectory_of(flow: Flow) -> Trajectory:
    return flow._path
