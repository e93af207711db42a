"""The schemes for a diffusion or a mobility that is a full matrix, or a singular one: differences of log m."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.medium import Medium
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run, log_sum
from fpsolve.discrete.start import Start
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.kernels.flux import Links
from fpsolve.kernels.motion import Motion, Room, System
from fpsolve.kernels.stepper import Record
from fpsolve.model.laws import Dirac, Gaussian
from fpsolve.model.matrices import MATRIX
from fpsolve.model.stops import SHARP
from fpsolve.schemes.discretisation import UPWIND, Corrected
from fpsolve.schemes.march import Mirror, Stepping, links_on
from fpsolve.schemes.richardson import BLURRED_TRANSPORT_RULES, TRANSPORT_RULES
from fpsolve.solvers.kinetic import SLACK, Kinetic
from fpsolve.solvers.scheme import Course
from fpsolve.solvers.timed import after_switch, through_stops
from fpsolve.space.grid import Grid, lengths
from fpsolve.steady.attractor import LOOSE
from fpsolve.steady.limits import DECAYING
from fpsolve.steady.logarithmic import FROZEN, LogLinearised, LogReference, steady_state
from fpsolve.steady.resolvent import slowest_rates
from fpsolve.tails.matrix import linear_force, steady_gaussian

POINTLIKE = 400.0  # the box over the spacing that shows a Gaussian start, beyond which it is blurred as a point is
BLUR = 0.5  # the variance that is added then, over Δx²
BLURRED_TOLERANCE = 1e-6  # the loosest of a step then: extrapolating the blur away magnifies its errors
IN_A_BOX = 12.0  # standard deviations of a first guess at a steady state
NO_LIMIT = f"with a mean field, {MATRIX} leaves open which steady state a flow ends in; try equilibrium(problem)"
TOO_FAINT = "parts of the steady state are too faint to measure a flow against; try equilibrium(problem)"
UNSTABLE = "the steady state that was found is unstable; give a guess near another, or near this one to keep it"


class Matrix(Kinetic):
    """A gradient flow with a full mobility, about a Gibbs state. A Gaussian start need not be resolved."""

    space: Corrected | None = UPWIND

    def __init__(self, regularity: Regularity, start: Start | None) -> None:
        is_point = start is not None and isinstance(start.law, Dirac)
        if regularity.rough or (start is not None and start.seen.rough and not is_point):
            raise InputError(f"on grids {MATRIX} needs smooth coefficients, and a point or a smooth, positive start")
        self.has_field = regularity.has_field
        self.is_blurred = is_point or (
            start is not None
            and isinstance(start.law, Gaussian)
            and bool((lengths(regularity.box) > POINTLIKE * start.seen.spacing).any())
        )
        is_gaussian = start is not None and isinstance(start.law, Dirac | Gaussian) and not self.has_field
        self.stays_gaussian = is_gaussian and linear_force(regularity.problem, regularity.domain) is not None
        self.rules = BLURRED_TRANSPORT_RULES if self.is_blurred else TRANSPORT_RULES

    def spacing(self, start: Start, diffusion: float, time: float) -> Array:
        is_exact = self.is_blurred or (isinstance(start.law, Gaussian) and not self.has_field)
        return np.full(len(start.box), np.inf) if is_exact and time else 2 * start.seen.spacing

    def blurs(self, regularity: Regularity, start: Start, coarsest: Grid) -> bool:
        return self.is_blurred

    def log_start(self, start: Start, grid: Grid, links: Links | None, blurred: bool) -> Array:
        if (law := self._gaussian(start, grid)) is None:
            return start.log_masses(grid, None, False)
        logs = law.log_density(start.domain, *grid.points).ravel()
        return np.asarray(logs - log_sum(logs))

    def symmetries(self, reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
        return ()

    def motion(self, reference: Reference, phi: Array) -> Motion:
        medium = Medium(reference.energy, 0.0, (phi + reference.log_mass).min(), self.stays_gaussian)
        w = reference.energy(reference.mass)
        return medium.about(reference.log_mass, w) if reference.is_steady else medium.plain(w)

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        stepping = stepping._replace(order=max(stepping.order, UPWIND.least_order), slack=SLACK)
        if self.is_blurred and stepping.tolerance < LOOSE.tolerance:
            stepping = stepping._replace(tolerance=min(stepping.tolerance, BLURRED_TOLERANCE))
        reference, record = super().march(flow, reference, links, phi, stepping)
        if (law := self._gaussian(flow.origin, reference.grid)) is None:
            return reference, record
        # Cells that are wider than a Gaussian do not add up to its mass, so the steps to the first time count as one.
        grid, early = reference.grid, record.surpluses[: record.step_ends.searchsorted(flow.times[0]) + 1]
        first = log_sum(law.log_density(flow.origin.domain, *grid.points).ravel()) + np.log(grid.cell_volume)
        first -= np.linalg.slogdet(2 * np.pi * law.covariance)[1] / 2
        early[:-1], early[-1] = 0.0, np.expm1(first + np.log1p(early).sum())
        return reference, record

    def _gaussian(self, start: Start, grid: Grid) -> Gaussian | None:
        """Return the start on a grid, if it is a Gaussian there."""
        law = start.law
        if not self.is_blurred:
            return law if isinstance(law, Gaussian) else None
        blur = BLUR * np.diag(np.square(grid.spacing))
        return (
            Gaussian(law.mean, law.covariance + blur)
            if isinstance(law, Gaussian)
            else Gaussian(start.extent.mode, blur)
        )


class DrivenMatrix(Matrix):
    """The same about a steady state that carries a current, or about the uniform density."""

    has_gibbs_states: ClassVar = False

    def links(self, energy: DiscreteEnergy, w: Array) -> Links:
        return links_on(energy, np.zeros(len(w)))

    def uniform(self, energy: DiscreteEnergy) -> Reference:
        return LogReference(energy, np.zeros(energy.grid.size), 0.0, False)

    def steady(self, energy: DiscreteEnergy, guess: Array, stable: bool) -> Reference:
        grid = energy.grid
        cuts = zip(grid.points, grid.box, grid.periods, strict=True)
        logs = sum(-((IN_A_BOX * (x - box.mean()) / np.ptp(box)) ** 2) / 2 * (not L) for x, box, L in cuts)
        return self._from(energy, np.ravel(logs), None, stable)

    def carried(self, target: Reference, energy: DiscreteEnergy, stable: bool) -> Reference:
        assert isinstance(target, LogReference)
        return self._from(energy, target.logs_on(energy.grid), target.carried_to(energy), stable)

    def _from(self, energy: DiscreteEnergy, logs: Array, w: Array | None, stable: bool) -> Reference:
        domain = energy.regularity.domain
        if law := steady_gaussian(energy.regularity.problem, domain):
            logs = law.log_density(domain, *energy.grid.points).ravel()
            if not energy.has_field:
                return LogReference(energy, logs, 0.0, True)
        reference = steady_state(energy, logs, w)
        if stable and energy.has_field:
            rates = slowest_rates(reference, 2, LogLinearised(reference, 2))[0]
            if rates.real.min() <= DECAYING * abs(rates).max():
                raise NoEquilibriumError(UNSTABLE)
        return reference

    def first_limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        if reference.energy.has_field:
            raise NoEquilibriumError(NO_LIMIT)
        limit = self.steady(reference.energy, np.zeros(len(phi)), False)
        if all(reference.grid.periods) and (np.ptp(limit.log_mass) > FROZEN / 2 or limit.residual >= 1):
            raise NoEquilibriumError(TOO_FAINT)
        return limit

    def other_limit(self, flow: Course, runs: Sequence[Run]) -> Reference | None:
        return None


class TimedMatrix(DrivenMatrix):
    """The same with the coefficients of each moment, which are evaluated in Python."""

    is_autonomous: ClassVar = False

    def __init__(self, regularity: Regularity, start: Start | None, stops: Array) -> None:
        super().__init__(regularity, start)
        self.stops = stops

    def marched(
        self, mirrors: tuple[Mirror, ...], reference: Reference, phi: Array, times: Array, stepping: Stepping
    ) -> Record:
        motion = _Changing(reference, phi, np.append(0.0, self.stops), SHARP * times[-1], self.stays_gaussian)
        return through_stops(reference, self.first_links(reference), phi, times, stepping, motion, self.stops)


class _Changing:
    """φ′ about the uniform density, with the medium of each time."""

    def __init__(self, reference: Reference, phi: Array, stops: Array, gap: float, is_gaussian: bool) -> None:
        self.is_gaussian = is_gaussian
        self.lowest = float((phi + reference.log_mass).min())
        self.energy, self.w, self.stops, self.gap = reference.energy, reference.w, stops, gap

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        motion = Medium(self.energy, after_switch(t, self.stops, self.gap), self.lowest, self.is_gaussian).plain(self.w)
        motion.rate(system, t, phi, out, couplings, room)
