"""The measures of a flow. Each method checks its arguments, and hands them to a function of `quantities`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.accuracy.solution import warn_if_short
from fpsolve.arrays import Array
from fpsolve.errors import InputError, collected_warnings, warn_of_accuracy
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.formula.of_ratio import RatioFunction
from fpsolve.measures.estimate import Estimate
from fpsolve.optimal.constants import of_flow
from fpsolve.optimal.search import LOG_SOBOLEV
from fpsolve.pde.requests import as_exponents, first_exponent, flat_numbers, one_time, transport_order
from fpsolve.pde.result import Result
from fpsolve.quantities import (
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
from fpsolve.runtime.deadline import limited


class FlowMeasures(Result):
    """The base of `Flow`. With h = m_t/m∞, methods return one entry for each time."""

    times: Array
    p: Array
    _path: Trajectory
    _known: dict[object, Estimate]  # what several checks of one flow ask for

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
        if self._path.is_put_off and not self._pinned and 2.0 in exponents:
            warn_if_short(self._path.shortfalls(self._path.known_norms[2.0].causes), self._solution.rtol, 4)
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

    def survival(self) -> Estimate:
        """Return ∫m_t, which starts at 1. All other measures but `outflow` and `absorbed` refer to m_t/∫m_t."""
        from fpsolve.quantities import losses

        return self._measured(losses.survival)

    def outflow(self) -> Estimate:
        """Return the rate of loss through each wall, in shape (times, axes, 2): the density of the exit time."""
        from fpsolve.quantities import losses

        return self._measured(losses.outflow, shape=(len(self.times), self.grid.dimension, 2))

    def absorbed(self) -> Estimate:
        """Return the mass that has left through each wall by each time, in shape (times, axes, 2)."""
        from fpsolve.quantities import losses

        return self._measured(losses.absorbed, shape=(len(self.times), self.grid.dimension, 2))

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
        """Return ∫|∇log h|² dm, weighted by any mobility. For a kinetic flow the gradient is in both x and v."""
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
        with collected_warnings() as messages, limited(self._solution.max_seconds):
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


def side_by_side(columns: list[Estimate], given: ArrayLike) -> Estimate:
    """Return one column for each entry of a list that was given, or the only column if that was one number."""
    parts = [(column.value, column.error, column.reasons) for column in columns]
    value, error, reasons = map(np.column_stack, zip(*parts, strict=True))
    return Estimate(value, error, reasons) if np.ndim(given) else columns[0]
