"""The result of `solve`."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.solution import Pinned, Solution
from fpsolve.arrays import Array
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError, NoEquilibriumError, collected_warnings, warn_of_accuracy
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.formula.of_ratio import RatioFunction
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math, Table
from fpsolve.model.equation import Equation
from fpsolve.model.laws import Law
from fpsolve.optimal.constants import of_flow
from fpsolve.optimal.search import LOG_SOBOLEV
from fpsolve.output.figures import TIME, plot_curves, value_label
from fpsolve.pde.equilibrium import Equilibrium
from fpsolve.pde.requests import first_exponent, flat_numbers, one_time, transport_order
from fpsolve.pde.result import Result
from fpsolve.pde.snapshot import Snapshot
from fpsolve.quantities import (
    decay,
    distances,
    divergences,
    entry,
    exceedances,
    functionals,
    information,
    phi_entropies,
    residual,
    sharp,
    slopes,
    suprema,
)
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.runtime.caching import cached_property
from fpsolve.steady.attractor import LOOSE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fpsolve.output.animation import Animation

ANOTHER = 0.25  # the total variation beyond which two grids have not found the same equilibrium
LOST_LIMIT = "the grids within the work limit lose the equilibrium that the flow ends in; give a smaller box"
LOG_NORM_SIZE = Math("|log ‖m_t/m∞‖_p|", r"$|\log\,\Vert m_t/m_\infty\Vert_p|$")


class Flow(Result):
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
        self._known: dict[object, Estimate] = {}  # what several checks of one flow ask for

    @cached_property
    def _path(self) -> Trajectory:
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
        return self._pinned.runs[-1] if self._pinned else self._solution.finest

    def log_norm(self, p: ArrayLike) -> Estimate:
        """Return log‖h‖_p, in shape (times,), or (times, len(p)) for a list. At p = ±inf it is sup and inf of log h.

        It is +inf where the norm is infinite, and −inf where it is zero.
        """
        exponents = flat_numbers(p, "p", infinite=True)
        ends = np.isinf(exponents)
        if not ends.any():
            found = self._log_norms(exponents)
            return found if np.ndim(p) else found[:, 0]
        columns = {q: self._measured(suprema.extreme_log_ratio, np.sign(q)) for q in exponents[ends].tolist()}
        if not ends.all():
            found = self._log_norms(exponents[~ends])
            columns |= {q: found[:, k] for k, q in enumerate(exponents[~ends].tolist())}
        return side_by_side([columns[q] for q in exponents.tolist()], p)

    def _log_norms(self, exponents: Array) -> Estimate:
        ratios = self._path.norm_ratios(exponents, self._pinned)
        if not set(exponents.tolist()) <= {1.0, *self.p.tolist()}:  # for those, `solve` has warned
            self._warn_if_strict(ratios, 5)
        return divergences.log_norms(ratios, exponents, not self._path.no_limit)

    def norm(self, p: ArrayLike) -> Estimate:
        """Return ‖h‖_p = (∫hᵖ dm∞)^(1/p): exp ∫log h dm∞ for p = 0, and sup h and inf h for p = ±inf."""
        return divergences.norms(self.log_norm(p))

    def renyi(self, order: ArrayLike) -> Estimate:
        """Return log ∫hᵅ dm∞ / (α − 1): the entropy at order 1, −log m∞[h > 0] at 0, and sup log h at inf."""
        limits = {0.0: lambda: self._measured(divergences.order_zero), 1.0: self.entropy}
        orders = flat_numbers(order, "the order", infinite=True).tolist()
        columns = [limits[q]() if q in limits else divergences.renyi(self.log_norm(q), q) for q in orders]
        return side_by_side(columns, order)

    def total_variation(self) -> Estimate:
        """Return ½∫|m − m∞|."""
        return self._measured(phi_entropies.total_variation)

    def hellinger(self) -> Estimate:
        """Return (1 − ∫√(m m∞))^½."""
        return divergences.hellinger(self.log_norm(0.5))

    def phi_entropy(self, f: FunctionLike) -> Estimate:
        """Return ∫f(h) dm∞, for a formula in h or a callable."""
        return self._measured(phi_entropies.phi_entropy, RatioFunction(f), shape=self.times.shape)

    def density_at(self, points: ArrayLike) -> Estimate:
        """Return m_t at points of shape (n,) or (n, d), in shape (times, n)."""
        return self._density_at(points)

    def hypercontractivity(self, q0: float, t0: float = 0.0) -> Estimate:
        """Return the sharp exponent q*(t), which can be infinite. It is NaN before t₀, which may be any time.

        For q₀ > 1 it is the largest q with ‖h_t‖_q ≤ ‖h_t₀‖_q₀, and for q₀ < 1 the smallest with ‖h_t‖_q ≥ ‖h_t₀‖_q₀.
        """
        return self._measured(sharp.hypercontractivity, first_exponent(q0), one_time(t0, "t0"))

    def entry_time(self, p: ArrayLike) -> Estimate:
        """Return the time after which ‖h‖_p is finite and not zero: 0, a number or inf, or one for each p of a list."""
        return self._measured(entry.entry_time, as_exponents(p), shape=np.shape(p))

    def log_sobolev(self) -> Estimate:
        """Return the log-Sobolev constant of m̂ ∝ exp(−U[m_t]/D) at each time, as `Equilibrium.log_sobolev` does."""
        return self._measured(of_flow, LOG_SOBOLEV)

    def expect(self, f: Any) -> Estimate:
        """Return ∫f dm_t, in shape (times,), or (times, len(f)) for a list."""
        return self._expect(f, warn=True)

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

    def entropy(self) -> Estimate:
        """Return H(m|m∞) = ∫log h dm."""
        return self._measured(functionals.entropy)

    def free_energy(self) -> Estimate:
        """Return 𝓕(m) = F(m) + D∫m log m."""
        return self._measured(functionals.free_energy)

    def free_energy_gap(self) -> Estimate:
        """Return 𝓕(m) − 𝓕(m∞), which keeps its relative accuracy as it decays."""
        return self._measured(functionals.functional, functionals.Gaps)

    def gibbs_entropy(self) -> Estimate:
        """Return H(m|m̂), where m̂ ∝ exp(−U[m]/D)."""
        return self._measured(functionals.functional, functionals.GibbsEntropies)

    def measure(self, kind: type[functionals.Functional]) -> Estimate:
        """Return a measure of your own, which is a subclass of `quantities.functionals.Functional`."""
        if not (isinstance(kind, type) and issubclass(kind, functionals.Functional)):
            raise InputError(f"a measure must be a subclass of Functional, not {kind!r:.60}; for a mean use expect")
        return self._measured(functionals.functional, kind)

    def fisher(self) -> Estimate:
        """Return ∫|∇log h|² dm. For a kinetic flow the gradient is in both x and v."""
        return self._measured(information.fisher)

    def dissipation(self) -> Estimate:
        """Return −d𝓕/dt: ∫|∇U[m] + D∇log m|² dm, or for a kinetic flow γ∫|v + T ∂ᵥlog m|² dm at T = D/γ."""
        return self._measured(information.dissipation)

    def lp_growth(self, p: ArrayLike) -> Estimate:
        """Return (1 − p)∫hᵖ ∇log h·(D∇log h + ∇U[m] − ∇U[m∞]) dm∞ / ∫hᵖ dm∞, which is d/dt log‖h‖_p.

        For a kinetic flow the gradients of log h are in v, and those of U in x.
        """
        return self._measured(information.lp_growth, as_exponents(p), shape=self._by_time(p))

    def wasserstein(self, order: int) -> Estimate:
        """Return W₁ or W₂ from m to m∞. Beyond one dimension the bar spans a lower and an upper bound."""
        return self._measured(distances.wasserstein, transport_order(order))

    def tail(self, f: Any, r: ArrayLike) -> Estimate:
        """Return m[f − ∫f dm ≥ r], in shape (times,), or (times, len(r)) for a list."""
        function, levels = Function(f).traced(self.grid.dimension), flat_numbers(r, "r")
        return self._measured(exceedances.tail, function, levels, self._expect([f])[:, 0], shape=self._by_time(r))

    def rate_of(self, quantity: str, p: ArrayLike | None = None) -> Estimate:
        """Return d/dt of "free_energy", "entropy", or "log_norm" at p, from differences in time of solved states."""
        if quantity == "free_energy" and p is None:
            return self._measured(slopes.free_energy_rate)
        if quantity == "entropy" and p is None:
            return self._measured(slopes.entropy_rate)
        if quantity != "log_norm" or p is None:
            raise InputError('ask for rate_of("free_energy"), rate_of("entropy") or rate_of("log_norm", p)')
        return self._measured(slopes.log_norm_rate, as_exponents(p), shape=self._by_time(p))

    def residual(self) -> Estimate:
        """Return the residual of the equation over ∂ₜm, both in L²(1/m). Its bar holds zero if m is a solution."""
        return self._measured(residual.residual)

    def _measured(
        self, measure: Callable[..., Estimate], *arguments: Any, shape: tuple[int, ...] | None = None
    ) -> Estimate:
        """Return `measure(trajectory, estimate, *arguments)` in a shape. Without one it is kept, one entry a time."""
        if shape is None and (measure, arguments) in self._known:
            return self._known[measure, arguments]
        with collected_warnings() as messages:
            found = measure(self._path, self._measure, *arguments)
        for message in messages:
            warn_of_accuracy(message, 3)
        sizes = self.times.shape if shape is None else shape
        found = Estimate(np.reshape(found.value, sizes), np.reshape(found.error, sizes), found.reasons.reshape(sizes))
        if shape is None:
            self._known[measure, arguments] = found
        return found

    def _by_time(self, columns: ArrayLike) -> tuple[int, ...]:
        return (len(self.times), *np.shape(columns))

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
        return plot_curves(self.times, curves, xlabel=TIME, ylabel=LOG_NORM_SIZE, log=True, ax=ax)

    def plot_density(self, ax: Axes | None = None) -> Axes:
        """Draw the density at some of the times, from the first to the last."""
        return self._plot_densities(*self._drawn(), ax)

    def animate(self, path: str | PathLike[str] | None = None, fps: float = 10) -> Animation:
        """Return the density as a GIF with a frame for each time, and save it if a path is given."""
        from fpsolve.output.animation import animate

        grid, densities = self._drawn()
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
        return f"Flow({len(self.times)} times up to {self.times[-1]:g}, from {self.initial!r}, on {self.grid})"


def side_by_side(columns: list[Estimate], given: ArrayLike) -> Estimate:
    """Return one column for each entry of a list that was given, or the only column if that was one number."""
    parts = [(column.value, column.error, column.reasons) for column in columns]
    value, error, reasons = map(np.column_stack, zip(*parts, strict=True))
    return Estimate(value, error, reasons) if np.ndim(given) else columns[0]


def trajectory_of(flow: Flow) -> Trajectory:
    return flow._path


def as_exponents(p: Any) -> Array:
    """Return one exponent, or a list of them, as a flat array."""
    return flat_numbers(p, "p")
