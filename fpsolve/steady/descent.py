"""Where a gradient flow ends. A free energy that is not convex can have several equilibria to end in."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import NEUTRAL, SAME, Gains, Reference, accelerate
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.motion import System
from fpsolve.kernels.stepper import Plan, Record, advance, new_record
from fpsolve.schemes.crowded import with_crowding
from fpsolve.schemes.march import Mirror, Stepping, links_of, system_of, workspace_for
from fpsolve.steady.attractor import BASIN, LOOSE, UNSETTLED, attractor, departure, deviation, diffusion_time
from fpsolve.steady.clusters import is_resolved
from fpsolve.steady.near_critical import Branch, is_soft, sharpened

ROUNDS, STEPS = 3000, 4  # of the search, and in each round
# Rounds of loose steps far from a family. Clusters that trade mass take thousands, and no grid places the last one.
WANDERING = 80
COARSENING = "no limit is given: the flow lingers far from equilibrium, as clusters do that merge very slowly"
NEVER, TOO_LATE = 1e200, 1e190  # a time that steps aim for, and one by which any flow that moves has moved
AT_REST = 1e-100  # a flow this near an equilibrium started on it, and stays even if that is unstable
SADDLE = 0.1  # a flow this near an unstable equilibrium may have its side chosen by round-off
SLOWED = 0.03  # a residual this small, against the departure from the reference, hints at another equilibrium
ARRIVED = 1e-4  # a flow this near the reference has no use for another
PROGRESS = 3.0  # by how much the residual must fall before the next look for an equilibrium
RELAXATION = 1 / 40  # in L²/D: about 1/4π², the time of the slowest wave on a circle
STALLED = 1.5  # a residual that falls by less while the time doubles has stopped falling
HALTED = 1e-13  # a residual that is round-off
ASTRAY = 0.1  # this far along a family, long steps about the reference can stall; then it is renewed
CREEPING = 1e-6  # a flow with a smaller residual moves only along its soft modes
PINNING = 1e-3  # the residual with which a grid that does not resolve a cluster can draw it to a cell


class Limit(NamedTuple):
    """Where a flow ends, and whether it came near an unstable equilibrium, where round-off can decide."""

    reference: Reference
    met_saddle: bool


def follow(
    reference: Reference,
    phi: Array,
    time: float,
    mirrors: tuple[Mirror, ...],
    stepping: Stepping,
    gains: Gains | None = None,
) -> Limit:
    """Return the limit of the flow from m = m_ref e^φ at `time`.

    The `gains` of m_ref may be those on another grid, if none is stiff.
    """
    descent = _Descent(reference, gains or reference.gains, time, mirrors, stepping)
    return Limit(attractor(descent, reference, phi.copy()), descent.met_saddle)


class _Descent:
    """A gradient flow. It steps about the reference, so that the steps control the distance from that."""

    system: System | None
    wandered = 0.0
    looked_at: float  # the residual when an equilibrium was last looked for

    def __init__(
        self, reference: Reference, gains: Gains, time: float, mirrors: tuple[Mirror, ...], stepping: Stepping
    ) -> None:
        self.time, self.mirrors, self.stepping = time, mirrors, stepping
        self.record: Record | None = None
        self.rounds, self.met_saddle, self.astray = 0, False, False
        self.last_time, self.last_residual = 0.0, np.inf  # when a family was last looked at
        self._centre_on(reference, gains)

    def step(self, reference: Reference, phi: Array) -> Array:
        if self.rounds == ROUNDS or self.time > TOO_LATE:
            raise NoEquilibriumError(UNSETTLED)
        if self.gains.neutral and self.size > ASTRAY:
            self.wandered += min(self.stepping.tolerance / LOOSE.tolerance, 1.0) ** (1 / self.stepping.order)
            if self.wandered > WANDERING:
                raise NoEquilibriumError(COARSENING)
        if self.record is None:
            first_step = self.time / 2 or min(reference.grid.spacing) ** 2 / reference.energy.diffusion
            self.record = new_record(self.time, first_step, phi.copy(), 0, STEPS)
        self.system = self.system or system_of(reference, links_of(reference), self.gains, self.mirrors)
        motion, stepping = with_crowding(reference.motion(), reference, self.system), self.stepping
        plan = Plan(np.array([NEVER]), np.empty(0), np.array([0.0, 1.0]), stepping.tolerance, stepping.fading, 0.0)
        advance(motion, self.system, plan, phi, self.record, workspace_for(reference, motion, self.system, stepping))
        self.rounds, self.time = self.rounds + 1, float(self.record.clock["time"])
        return phi

    def nearby(self, reference: Reference, phi: Array) -> Reference | None:
        slowed = self.residual < min(SLOWED * self.size, self.looked_at / PROGRESS) and self.size > ARRIVED
        if not (self.astray if self.gains.neutral else slowed):
            return None
        self.looked_at, near = self.residual, accelerate(reference.energy, self.w)
        return near if near is not None and near.distance(reference) > SAME else None

    def limit(self, reference: Reference, phi: Array) -> Reference | None:
        if reference is not self.reference:
            self._centre_on(reference, reference.gains)
        mass, margin = np.exp(phi + reference.log_mass), self.gains.margin
        self.size = departure(reference, phi, mass)
        self.met_saddle |= margin < -NEUTRAL and self.size < SADDLE
        if self.size < (BASIN * margin if margin > NEUTRAL else AT_REST):
            return reference
        energy = reference.energy
        self.w, self.astray = energy.mean_field(mass), False
        if energy.crowding:  # from here on φ is the fall of w that gives m
            phi = phi + energy.crowding.change(energy.log_density(reference.log_mass), phi)
        self.residual = deviation(phi + self.w - reference.w, mass)
        return self._halt(reference, phi, mass) if self.gains.neutral else None

    def _halt(self, reference: Reference, phi: Array, mass: Array) -> Reference | None:
        """Return m if it has come to a halt, as it must by itself in a family, where nothing draws it back.

        A slow drift that goes on and on is the grid's own, which pins a family to its cells.
        """
        if self.time <= 2 * self.last_time + RELAXATION * diffusion_time(reference):
            return None
        residual = self.residual
        here = Reference(reference.energy, reference.w - phi + phi @ mass, residual)
        if residual < CREEPING and is_soft(here):
            return sharpened(here, Branch.DOWNHILL)
        stalled = residual > self.last_residual / STALLED
        if residual < HALTED or (stalled and residual < (CREEPING if is_resolved(reference) else PINNING)):
            return here
        self.astray = stalled and self.size > ASTRAY
        self.last_time, self.last_residual = self.time, residual
        return None

    def _centre_on(self, reference: Reference, gains: Gains) -> None:
        self.reference, self.gains, self.system, self.looked_at = reference, gains, None, np.inf
