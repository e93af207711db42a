"""The steady state of a problem with a drift."""

from dataclasses import replace
from typing import Any

import numpy as np

from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import arranged, warn_if_short
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.run import Run
from fpsolve.discrete.start import examine
from fpsolve.errors import ConvergenceError, InputError, NoEquilibriumError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.pde.equilibrium import ONLY, Equilibrium, first_regularity, is_stable
from fpsolve.pde.requests import grid_domain
from fpsolve.quantities.complex_rates import complex_rates
from fpsolve.quantities.spectrum import CONTINUOUS
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.march import links_of
from fpsolve.solvers.driven import DrivenSteadySolver
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import interpolate
from fpsolve.steady.driven import Chain
from fpsolve.tails.driven import DrivenTails, stand_in
from fpsolve.tails.tails import Tails

TIMED = "there is no equilibrium: the problem depends on time; freeze it with problem.at(t)"


class Currents(Quantity):
    """J = (b − ∇U)m − D∇m: one number on a circle, and beyond one dimension its components on a given grid."""

    rows = ONLY

    def __init__(self, grid: Grid) -> None:
        self.grid, self.shape = grid, (grid.dimension, *grid.shape) if grid.dimension > 1 else ()

    def read(self, run: Run, entries: Indices) -> Reading:
        reference, grid, chain = run.reference, run.grid, Chain(links_of(run.reference))
        area = grid.cell_volume / np.array(grid.spacing)[:, None]
        forward, imbalance = np.exp(chain.log_rates[0] + reference.log_mass) / area, chain.links.imbalance
        flux = -forward * np.expm1(np.minimum(imbalance, 700))
        if grid.dimension == 1:  # at the bottleneck the two ways cancel least
            link = abs(imbalance[0]).argmax()
            return Reading(flux[0, [link]], np.maximum(abs(flux[0, [link]]), 1e-6 * forward[0, link]))
        centred = (flux + np.take_along_axis(flux, chain.targets[1], axis=1)) / 2
        values = interpolate(grid, centred, self.grid.axes).reshape(1, *self.shape)
        for x, (lo, hi) in zip(self.grid.points, grid.box, strict=True):
            values *= (lo <= x) & (x <= hi)
        # Where next to nothing flows, the measure is what diffusion alone would carry.
        diffusive = abs(forward * chain.links.drift).max()
        return Reading(values, np.full((1,) * values.ndim, max(abs(flux).max(), 0.1 * diffusive)))

    def floor(self, run: Run, reading: Reading) -> Array:
        links = links_of(run.reference)
        gain = 1 / max(abs(links.imbalance).max(), 1e-6) if run.grid.dimension == 1 else max(run.grid.shape)
        return np.asarray(run.noise * (1 + gain) * reading.scale * np.ones(reading.values.shape))

    def smoothed(self, errors: Array) -> Array:
        from scipy.ndimage import maximum_filter

        window = (1, 1, *[max(5, n // 8) for n in self.shape[1:]])
        return np.asarray(maximum_filter(errors, window, mode="nearest")) if self.shape else errors


class SteadyState(Equilibrium):
    """A state that a drift holds steady. Mass may circulate in it, and its rates may be complex."""

    def free_energy(self) -> Estimate:
        raise InputError(
            "a problem with a drift has no free energy; if the drift is a gradient, give it as a Potential"
        )

    def current(self) -> Estimate:
        if self.grid.dimension == 1 and not self.grid.periods[0]:
            return super().current()
        currents = Currents(self.grid)
        value, error, causes = self._estimate(currents, ONLY)
        reason = causes[0] if np.isnan(value).any() else ""
        warn_if_short([] if reason else causes, self._solution.rtol)
        return Estimate(value[0], error[0], reason)

    def _rates(self, k: int) -> Estimate:
        tails = self._solution.tails
        if tails is not None and not (tails.confined and (tails.b.power - tails.b.doubt > 1.1).all()):
            return Estimate(np.full(k, np.nan, dtype=complex), np.nan, CONTINUOUS)
        outcome = complex_rates(self._solution, k, self._pinned)
        warn_if_short([outcome.causes[j] for j in np.flatnonzero(~np.isnan(outcome.value))], self._solution.rtol)
        return Estimate(*arranged(outcome, (k,)))

    @cached_property
    def stable(self) -> bool:
        """Whether no small change grows. Without a mean field none can."""
        if not self._solution.finest.reference.energy.has_field:
            return True
        return is_stable(complex_rates(replace(self._solution, rtol=max(self._solution.rtol, 1e-4)), 1))

    def _tails(self, *details: Any) -> Tails:
        return DrivenTails(*details)


def steady_state_of(problem: Problem, law: Law | None, rtol: float) -> SteadyState:
    """Return the steady state near a law, or without one a stable steady state if one is found."""
    if problem.timed:
        raise NoEquilibriumError(TIMED)
    domain = grid_domain(problem, law)
    plain = stand_in(problem, domain)
    plain.dimension = domain.dimension
    try:
        regularity, start = first_regularity(plain, law, rtol)
        box = regularity.box
    except (NoEquilibriumError, ConvergenceError):
        # A force can confine without pointing inwards everywhere, as that of a damped oscillator does.
        box = np.where(np.isnan(domain.box), 6 * np.sqrt(problem.diffusion) * np.array([-1, 1]), domain.box)
        m = Grid(box, (2,) * domain.dimension, domain.periods).measure(np.full(2**domain.dimension, 0.5 ** len(box)))
        DrivenTails(problem, domain, box, box.mean(axis=1), [m], None).require_confined()
        start = None if law is None else examine(law, domain, law.extent(domain, 12.0), box)
    solver = DrivenSteadySolver(DrivenRegularity(problem, domain, box, np.zeros(1)), start=start, stable=law is None)
    return SteadyState(solver, box, rtol)
