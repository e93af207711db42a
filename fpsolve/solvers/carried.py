"""The scheme for a smooth drift off the line: differences of log m, with the plain fluxes to fall back on."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference, Unconverged
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run
from fpsolve.discrete.start import Start
from fpsolve.kernels.flux import Links
from fpsolve.model.laws import Gaussian
from fpsolve.schemes.march import Mirror
from fpsolve.solvers.driven import Driven
from fpsolve.solvers.matrix import DrivenMatrix
from fpsolve.solvers.scheme import Course, unless_same
from fpsolve.space.grid import Grid, lengths
from fpsolve.steady.limits import CAPTURED
from fpsolve.steady.logarithmic import NOT_FOUND, LogReference, near_state
from fpsolve.tails.matrix import linear_force, steady_gaussian

LOOKS, WIDTHS = 24, 14  # points on each axis of the box of a start; and its standard deviations across that box
LEAST_PECLET = 5.0  # speed × width / D, from which the plain fluxes smear a start


class Carried(DrivenMatrix):
    """The plain fluxes choose the steady state, and Newton's method sharpens it, out to the corners of the box."""

    fallback = Driven()

    def symmetries(self, reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
        return self.fallback.symmetries(reference, phi, links)

    def steady(self, energy: DiscreteEnergy, guess: Array, stable: bool) -> Reference:
        return _gaussian(energy) or _sharpened(self.fallback.steady(energy, guess, stable))

    def carried(self, target: Reference, energy: DiscreteEnergy, stable: bool) -> Reference:
        assert isinstance(target, LogReference)
        if found := _gaussian(energy):
            return found
        if not stable:
            found = near_state(energy, target.logs_on(energy.grid), target.carried_to(energy), np.inf)
        return found or _sharpened(self.fallback.carried(target, energy, stable))

    def first_limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        return _gaussian(reference.energy) or _sharpened(self.fallback.first_limit(reference, phi, mirrors))

    def other_limit(self, flow: Course, runs: Sequence[Run]) -> Reference | None:
        run = runs[0]
        if abs(np.exp(run.last_phi) - 1) @ run.reference.mass < CAPTURED:
            return None
        limit = self.first_limit(run.reference, run.last_phi, flow.mirrors)
        return unless_same(limit, run.reference)


def _gaussian(energy: DiscreteEnergy) -> Reference | None:
    domain = energy.regularity.domain
    if energy.has_field or (law := steady_gaussian(energy.regularity.problem, domain)) is None:
        return None
    return LogReference(energy, law.log_density(domain, *energy.grid.points).ravel(), 0.0, True)


def _sharpened(plain: Reference) -> Reference:
    if (found := near_state(plain.energy, plain.log_mass, plain.w.copy(), np.inf)) is None:
        raise Unconverged(NOT_FOUND)
    return found


def suits(regularity: Regularity, start: Start | None) -> bool:
    """Return whether a problem with a drift is smooth enough for differences of log m, and gains by them.

    It does if the law is Gaussian, for which they are exact, or if the drift carries the start far before it spreads.
    """
    problem, domain = regularity.problem, regularity.domain
    if problem.feels_law or problem.diffusion_tensor or problem.mobility or regularity.crowding:
        return False
    if domain.dimension != 2 or domain.has_walls or regularity.rough or (start and start.seen.rough):
        return False
    is_linear = not regularity.has_field and linear_force(problem, domain) is not None
    if start is None or (is_linear and isinstance(start.law, Gaussian)):
        return is_linear
    grid = Grid(start.extent.box, (LOOKS, LOOKS), domain.periods)
    logs = start.log_density(grid.points)
    masses = np.exp(logs - logs.max())
    speeds = [np.vdot(masses, abs(b(*grid.points))) / masses.sum() for b in problem.drift]
    return bool(np.dot(speeds, lengths(grid.box)) / WIDTHS > LEAST_PECLET * problem.diffusion)
