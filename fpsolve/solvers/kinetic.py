"""The scheme for a kinetic flow on an (x, v) grid."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import NEUTRAL, Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run
from fpsolve.discrete.start import Start
from fpsolve.errors import InputError
from fpsolve.kernels.flux import Links
from fpsolve.kernels.motion import Motion
from fpsolve.kernels.motions.transport import Plane, Transport
from fpsolve.kernels.stepper import Record
from fpsolve.model.phase import PhaseProblem
from fpsolve.schemes.march import TIGHTEST, Mirror, Stepping, links_of, march, symmetries, system_of, tilt
from fpsolve.schemes.richardson import TRANSPORT_RULES, Rules
from fpsolve.solvers.scheme import TRANSPORT_TRIAL_CELLS, Course, Scheme, unless_same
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
NO_GAIN = 1e-9  # a gain that is negative by less is round-off


class Kinetic(Scheme):
    """Upwind-biased differences about a Gibbs state. Nothing blurs x, so the grids must resolve the start itself."""

    is_gradient = False
    trial_cells = TRANSPORT_TRIAL_CELLS
    rules: Rules | None = TRANSPORT_RULES

    def spacing(self, start: Start, diffusion: float, time: float) -> Array:
        return 2 * start.seen.spacing

    def blurs(self, regularity: Regularity, start: Start, coarsest: Grid) -> bool:
        _require_smooth(regularity, start)
        return False

    def symmetries(self, reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
        return (HALF_TURN,) if HALF_TURN in symmetries(reference, phi, links) else ()

    def first_limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        return self._limit(reference, phi, mirrors) if margin_within(reference, mirrors) < NEUTRAL else reference

    def other_limit(self, flow: Course, runs: Sequence[Run]) -> Reference | None:
        reference, phi = runs[0].reference, runs[0].phi[-1]
        energy = reference.energy
        if energy.about(reference.mass) is energy.field and reference.gains.margin > 1 - NO_GAIN:
            return None  # F is a convex quadratic form, so there is only one equilibrium
        one, other = (
            self._limit(reference, phi + nudge * tilt(reference.grid), flow.mirrors) for nudge in (NUDGE, -NUDGE)
        )
        return unless_same(same_limit(one, other), reference)

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        if stepping.tolerance < LOOSE.tolerance and not stepping.space.high_order:  # trial runs stay cheap
            stepping = stepping._replace(tolerance=max(STRICTER * stepping.tolerance, TIGHTEST), slack=SLACK)
        return reference, self.marched(flow.mirrors, reference, phi, flow.times, stepping)

    def motion(self, reference: Reference, phi: Array) -> Motion:
        """Return what moves φ about a reference, from its first value."""
        return transport(reference)

    def marched(
        self, mirrors: tuple[Mirror, ...], reference: Reference, phi: Array, times: Array, stepping: Stepping
    ) -> Record:
        """Step φ in place through some times."""
        system = system_of(reference, links_of(reference), None, mirrors)
        return march(reference, system, phi, times, stepping, self.motion(reference, phi))

    def _limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        return kinetic_limit(reference, phi, mirrors, lambda *given: self.marched(mirrors, *given).snapshots[-1])


def transport(reference: Reference) -> Transport:
    """Return the coefficients of the kinetic equation about a reference density."""
    energy, grid, problem = reference.energy, reference.grid, reference.energy.regularity.problem
    assert isinstance(problem, PhaseProblem)
    (nx, nv), (dx, dv), v = grid.shape, grid.spacing, grid.axes[1]
    drags, diffusion = problem.friction * v / dv, problem.kinetic.diffusion / dv**2
    plane = Plane(v / dx, drags, diffusion, bool(grid.periods[0]), FADING * reference.is_steady)
    potential = reference.potential if reference.is_steady else energy.fixed + energy(reference.mass)
    offset = np.zeros(grid.size) if reference.is_steady else potential + reference.log_mass
    square = Grid(grid.box, (nx, nx), grid.periods)
    pull_of = -problem.diffusion / dv * derivative(square, np.eye(nx).ravel(), 0).reshape(nx, nx)
    pulls = pull_of @ potential[nv // 2 :: nv]
    return Transport(energy.about(reference.mass), plane, offset, pulls, pull_of if energy.has_field else pull_of[:0])


def kinetic_tails(regularity: Regularity, start: Start, tails: Tails | None) -> Tails:
    """Return the tails of a kinetic flow from those of its `PhaseProblem`, or refuse one that grids cannot solve."""
    assert tails is not None  # the velocity is free
    if tails.domain.has_walls:
        raise InputError("a kinetic flow is singular at a wall, so grids need x to be free or periodic; use sample")
    _require_smooth(regularity, start)
    if tails.heavy:
        raise InputError("kinetic grids need a start and an equilibrium with light tails; use sample")
    return KineticTails(tails.problem, tails.domain, regularity.box, tails.origin, tails.measures, tails.law)


def _require_smooth(regularity: Regularity, start: Start) -> None:
    if regularity.rough or start.seen.rough:
        raise InputError("kinetic grids need a smooth energy and a smooth, positive start; use sample")
