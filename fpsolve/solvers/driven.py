"""The scheme for a drift that is constant in time."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.felt import felt_of
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.flux import Links
from fpsolve.kernels.stepper import Record
from fpsolve.schemes.march import ROUND_OFF, Mirror, Stepping, links_of, march, symmetries, system_of, tilt
from fpsolve.solvers.scheme import TRANSPORT_TRIAL_CELLS, Course, Scheme, unless_same
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import interpolate_within
from fpsolve.steady.driven import DrivenReference, driven_links, relaxing, reversed_links, steady_state, whole_field
from fpsolve.steady.limits import (
    FAMILY,
    attracts,
    attracts_firmly,
    is_neutral,
    limit_from,
    plainly,
    two_slowest,
    uniform_reference,
)
from fpsolve.tails.walls import require_followed

PUSH = 0.3  # of log m, away from an unstable steady state
LOOKS = 5  # snapshots under which the links are looked at
CREEPING, SLOW = 0.7, 0.1  # a rate that is all error falls to 0.4 over three levels, and is far below the next
BEYOND = 1e-30  # of the masses at the edge of a box


class Driven(Scheme):
    """The fluxes with z = (the jump of U − ∫b) / D, about a steady state that carries a current."""

    is_gradient = has_gibbs_states = False
    trial_cells = TRANSPORT_TRIAL_CELLS

    def links(self, energy: DiscreteEnergy, w: Array) -> Links:
        return driven_links(energy, w)

    def steady(self, energy: DiscreteEnergy, guess: Array, stable: bool) -> Reference:
        reference = steady_state(energy, guess)
        if stable and energy.has_field and not attracts(reference):
            with suppress(NoEquilibriumError):  # a flow that cycles leaves only the unstable state
                return limit_from(energy, reference.log_mass + PUSH * tilt(energy.grid))
            if energy.regularity.problem.feels_law and energy.regularity.domain.free and is_neutral(reference):
                raise NoEquilibriumError(f"{FAMILY}; give equilibrium a guess")
        return _followed(reference, reference.log_mass[None], True)

    def guess(self, energy: DiscreteEnergy, mass: Array) -> Array:
        return whole_field(energy, energy.mean_field(mass), mass)

    def carried(self, target: Reference, energy: DiscreteEnergy, stable: bool) -> Reference:
        if not energy.regularity.problem.feels_law:
            return super().carried(target, energy, stable)
        return self.steady(
            energy, whole_field(energy, target.carried_to(energy), _masses_on(target, energy.grid)), stable
        )

    def uniform(self, energy: DiscreteEnergy) -> Reference:
        return uniform_reference(energy)

    def symmetries(self, reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
        return tuple(mirror for mirror in symmetries(reference, phi, links) if _keeps_drift(reference.energy, mirror))

    def first_limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        energy = reference.energy
        if energy.has_field:
            return limit_from(energy, phi + reference.log_mass, mirrors)
        return steady_state(energy, np.zeros(len(phi)))

    def other_limit(self, flow: Course, runs: Sequence[Run]) -> Reference | None:
        reference, coarse = runs[-1].reference, runs[0].reference
        if flow.target is not None and attracts_firmly(flow.target):
            last = runs[0].last_phi + coarse.log_mass
            with suppress(NoEquilibriumError):  # on which the finest grid decides
                if limit_from(coarse.energy, last, flow.mirrors, stable=coarse) is coarse:
                    return None
        if reference.energy.regularity.problem.diffusion_tensor and not flow.mirrors and _creeps(runs):
            raise NoEquilibriumError(FAMILY)
        return unless_same(
            limit_from(reference.energy, runs[-1].last_phi + reference.log_mass, flow.mirrors), reference
        )

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        if not reference.is_steady:
            start = phi.copy()
            record = plainly(reference, phi, flow.times, stepping, flow.mirrors)
            _followed(reference, np.vstack([start, record.snapshots]) + reference.log_mass, False)
            return strained(reference, np.vstack([start, record.snapshots])), record
        motion = relaxing(reference) if reference.energy.has_field else None
        system = system_of(reference, links if motion else reversed_links(links), None, flow.mirrors)
        start, record = phi.copy(), march(reference, system, phi, flow.times, stepping, motion)
        return _followed(reference, np.vstack([start, record.snapshots]) + reference.log_mass, False), record


def _followed(reference: Reference, log_masses: Array, is_steady: bool) -> Reference:
    """Return the reference, once the singular walls are known to bear some laws on its grid."""
    regularity, grid = reference.energy.regularity, reference.grid
    for logs in log_masses[:: 1 + len(log_masses) // LOOKS] if any(w.feels_law for w in regularity.walls) else ():
        mass = np.exp(logs - logs.max())
        require_followed(regularity.walls, regularity.problem, grid.measure(mass / mass.sum()), grid.box, is_steady)
    return reference


def _creeps(runs: Sequence[Run]) -> bool:
    """Return whether the slowest rate falls with the spacing, so that only the grids single out the steady state."""
    coarse, fine = (np.sort(abs(two_slowest(run.reference))) for run in (runs[0], runs[-1]))
    return bool(fine[0] < CREEPING * coarse[0] and fine[0] < SLOW * fine[-1])


def strained(uniform: Reference, rows: Array) -> Reference:
    """Return the uniform reference with links that show the largest typical |z| under some rows of φ.

    The spacing is chosen from the links of a run, and those of this reference lack all that is felt.
    """
    energy = uniform.energy
    if not felt_of(energy).size:
        return uniform
    strain = np.zeros(energy.grid.dimension)
    for phi in rows[np.unique(np.linspace(0, len(rows) - 1, LOOKS).astype(int))]:
        mass = np.exp(phi - phi.max())
        mass /= mass.sum()
        z = driven_links(energy, whole_field(energy, energy(mass), mass)).drift
        strain = np.maximum(strain, np.expm1(np.log1p(abs(z)) @ mass))
    links = links_of(uniform)._replace(drift=2 * strain[:, None] * np.ones(energy.grid.size))
    return DrivenReference(energy, uniform.log_mass, links, 0.0, False)


def _masses_on(reference: Reference, grid: Grid) -> Array:
    """Return a reference on another grid, with next to nothing beyond its own box."""
    old = reference.grid
    axes = [x.clip(own[0], own[-1]) for x, own in zip(grid.axes, old.axes, strict=True)]
    mass = np.exp(np.minimum(interpolate_within(old, reference.log_mass, axes), 0.0)).reshape(grid.shape)
    for x, (lo, hi) in zip(grid.points, old.box, strict=True):
        mass *= np.where((lo <= x) & (x <= hi), 1.0, BEYOND)
    return np.ravel(mass / mass.sum())


def _keeps_drift(energy: DiscreteEnergy, mirror: Mirror) -> bool:
    """Return whether a reflection keeps the coefficients. A drift along a reversed axis changes sign."""
    assert isinstance(energy.regularity, DrivenRegularity)
    problem = energy.regularity.bare
    if felt_of(energy).size and (energy.regularity.jumps_in_time or not felt_of(energy).keeps(mirror)):
        return False
    signed = [(b, -1 if axis in mirror else 1) for axis, b in enumerate(problem.drift)]
    tables = ((f(*energy.grid.points), sign) for f, sign in signed + [(f, 1) for f in problem.coefficients])
    return all(abs(f - sign * np.flip(f, mirror)).max() <= ROUND_OFF * abs(f).max() for f, sign in tables)
