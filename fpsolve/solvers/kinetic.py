"""The kinetic flow on an (x, v) grid, and the equilibrium that it ends in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import NEUTRAL, Reference
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError
from fpsolve.kernels.transport import Plane, Transport
from fpsolve.model.phase import PhaseProblem
from fpsolve.schemes.march import Stepping, links_of, march, symmetries, system_of, tilt
from fpsolve.schemes.richardson import SMOOTH_RULES, TRANSPORT_RULES, Rules
from fpsolve.solvers.flow import TRANSPORT_TRIAL_CELLS, FlowSolver
from fpsolve.space.derivatives import derivative
from fpsolve.space.grid import Grid
from fpsolve.steady.attractor import LOOSE, same_limit
from fpsolve.steady.limits import kinetic_limit, margin_within
from fpsolve.tails.kinetic import KineticTails
from fpsolve.tails.tails import Tails

HALF_TURN = (0, 1)  # (x, v) → (−x, −v): the only reflection that the transport respects
FADING = 4.0  # how fast what flows into the box forgets the start, in crossings of the box
STRICTER = 0.05  # time errors of transport differ from grid to grid, so extrapolation needs them smaller
SLACK = 2.0  # a step that a coarser grid chose can be unstable on a finer one
NUDGE = 0.01  # a change of log m that stands for the error of a coarse grid


class KineticReference(Reference):
    """A reference density about which φ moves by the kinetic equation."""

    def motion(self) -> Transport:
        energy, grid, problem = self.energy, self.grid, self.energy.regularity.problem
        assert isinstance(problem, PhaseProblem)
        (nx, nv), (dx, dv), v = grid.shape, grid.spacing, grid.axes[1]
        drags, diffusion = problem.friction * v / dv, problem.kinetic.diffusion / dv**2
        plane = Plane(v / dx, drags, diffusion, bool(grid.periods[0]), FADING * self.is_steady)
        potential = self.potential if self.is_steady else energy.fixed + energy(self.mass)
        offset = np.zeros(grid.size) if self.is_steady else potential + self.log_mass
        square = Grid(grid.box, (nx, nx), grid.periods)
        pull_of = -problem.diffusion / dv * derivative(square, np.eye(nx).ravel(), 0).reshape(nx, nx)
        pulls = pull_of @ potential[nv // 2 :: nv]
        return Transport(energy.about(self.mass), plane, offset, pulls, pull_of if energy.has_field else pull_of[:0])


class KineticSolver(FlowSolver):
    """Solves for the kinetic flow. The start is smooth, and the grids must resolve it, since nothing blurs x."""

    trial_cells = TRANSPORT_TRIAL_CELLS

    @property
    def spacing(self) -> Array:
        return np.asarray(np.minimum(self.regularity.spacing, 2 * self.origin.seen.spacing))

    @property
    def rules(self) -> Rules:
        return TRANSPORT_RULES if self.times[-1] else SMOOTH_RULES

    def prepared(self, coarsest: Grid) -> Self:
        if self.regularity.rough or self.origin.seen.rough:
            raise InputError("kinetic grids need a smooth energy and a smooth, positive start; use sample")
        return self

    def retargeted(self, runs: Sequence[Run]) -> Self | None:
        reference = runs[0].reference
        if not self.is_steady or _convex(reference):
            return None
        ends = [self._limit(reference, runs[0].phi[-1] + nudge * tilt(reference.grid)) for nudge in (NUDGE, -NUDGE)]
        limit = same_limit(ends[0], ends[1])
        return None if limit.distance(reference) < 1e-6 else replace(self, target=limit)

    def _targeted(self, grid: Grid) -> Self:
        reference = self.prepared(grid).reference_on(grid)
        links, phi = self.begin(reference)
        solver = replace(self, mirrors=(HALF_TURN,) * (HALF_TURN in symmetries(reference, phi, links)))
        if self.is_steady and margin_within(reference, solver.mirrors) < NEUTRAL:
            reference = solver._limit(reference, phi)
        return replace(solver, target=reference)

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        if self.times[-1] == 0:
            return super()._run_about(reference, stepping, nudge)
        phi = self.begin(reference)[1]
        departure = float(np.sqrt(reference.mass @ np.minimum(phi * phi, 1)))
        if stepping.tolerance < LOOSE.tolerance:  # trial runs stay cheap
            stepping = stepping._replace(tolerance=max(STRICTER * stepping.tolerance, 3e-13), slack=SLACK)
        return replace(
            self._marched(reference, phi + nudge * tilt(reference.grid), self.times, stepping), departure=departure
        )

    def _marched(self, reference: Reference, phi: Array, times: Array, stepping: Stepping) -> Run:
        moving = KineticReference(reference.energy, reference.w, reference.residual, reference.is_steady)
        record = march(moving, system_of(reference, links_of(reference), None, self.mirrors), phi, times, stepping)
        return Run.marched(reference, record.snapshots, record, 1.0)

    def _limit(self, reference: Reference, phi: Array) -> Reference:
        return kinetic_limit(reference, phi, self.mirrors, lambda *arguments: self._marched(*arguments).phi[-1])


def as_kinetic(solver: FlowSolver, tails: Tails | None) -> tuple[FlowSolver, Tails]:
    """Return the kinetic counterparts of the solver and the tails of a `PhaseProblem`."""
    assert tails is not None  # the velocity is free
    if tails.domain.has_walls:
        raise InputError("a kinetic flow is singular at a wall, so grids need x to be free or periodic; use sample")
    kinetic = KineticSolver(**vars(solver))
    kinetic.prepared(Grid(solver.regularity.box, (2, 2), tails.domain.periods))
    if tails.heavy:
        raise InputError("kinetic grids need a start and an equilibrium with light tails; use sample")
    return kinetic, KineticTails(
        tails.problem, tails.domain, solver.regularity.box, tails.origin, tails.measures, tails.law
    )


def _convex(reference: Reference) -> bool:
    """Return whether F is a convex quadratic form, so that there is only one equilibrium."""
    return reference.energy.about(reference.mass) is reference.energy.field and reference.gains.margin > 1 - 1e-9
