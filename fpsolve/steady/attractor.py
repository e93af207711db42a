"""Following a flow to its end. A free energy that is not convex can have several equilibria to end in."""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import NEUTRAL, Gains, Reference, accelerate
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.stepper import Plan, advance, new_record
from fpsolve.kernels.vectors import weighted_dot
from fpsolve.schemes.march import Mirror, Stepping, links_of, system_of, workspace_for
from fpsolve.steady.clusters import is_resolved
from fpsolve.steady.near_critical import Branch, is_soft, sharpened

LOOSE = Stepping(1e-2, 3)
BASIN = 0.15  # in units of the stability margin: a flow this near a stable equilibrium ends in it
ASTRAY = 0.1  # this far along a family, long steps about the reference can stall; then it is renewed
CREEPING = 1e-6  # a flow with a smaller residual moves only along its soft modes
PINNING = 1e-3  # the residual with which a grid that does not resolve a cluster can draw it to a cell
UNSETTLED = "the flow does not settle in an equilibrium"
ON_THE_EDGE = "the start lies too near the edge between two basins to tell which equilibrium the flow ends in"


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
    """Step on from m = m_ref e^φ, at `time`, until it is plain which equilibrium is the limit.

    Each equilibrium that comes near becomes the reference, so that steps control the distance from it.
    The `gains` of m_ref may be those on another grid, if none is stiff.
    """
    phi, met_saddle, system, checked_at = phi.copy(), False, None, np.inf
    plan = Plan(np.array([1e200]), np.empty(0), np.array([0.0, 1.0]), stepping.tolerance, stepping.fading, 0.0)
    record = new_record(
        time, time / 2 or min(reference.grid.spacing) ** 2 / reference.energy.diffusion, phi.copy(), 0, 4
    )
    before, then, gains = np.inf, 0.0, gains or reference.gains
    relaxation = sum((hi - lo) ** 2 for lo, hi in reference.grid.box.tolist()) / (40 * reference.energy.diffusion)
    for _ in range(3000):
        mass, margin = np.exp(phi + reference.log_mass), gains.margin
        size = max(_deviation(phi, mass), _deviation(phi, reference.mass))
        met_saddle |= margin < -NEUTRAL and size < 0.1
        if size < (BASIN * margin if margin > NEUTRAL else 1e-100):
            return Limit(reference, met_saddle)
        change = reference.motion()
        w = reference.energy(mass)
        unrest = _deviation(phi + w - reference.w, mass)
        if abs(margin) <= NEUTRAL and record.clock["time"] > 2 * then + relaxation:
            # In a family nothing draws the flow back, so it has to come to a halt by itself.
            # A slow drift that goes on and on is the grid's own, which pins a family to its cells.
            here = Reference(reference.energy, reference.w - phi + phi @ mass, unrest)
            if unrest < CREEPING and is_soft(here):
                return Limit(sharpened(here, Branch.DOWNHILL), met_saddle)
            stalled = unrest > before / 1.5
            if unrest < 1e-13 or (stalled and unrest < (CREEPING if is_resolved(reference) else PINNING)):
                return Limit(here, met_saddle)
            look = stalled and size > ASTRAY
            before, then = unrest, record.clock["time"]
        else:
            look = unrest < min(0.03 * size, checked_at / 3) and size > 1e-4 and abs(margin) > NEUTRAL
        if look:
            checked_at, near = unrest, accelerate(reference.energy, w)
            if near is not None and near.distance(reference) > 1e-6:
                moved = phi + reference.log_mass - near.log_mass
                if _deviation(moved, mass) < size / 2:
                    reference, gains, phi, system, checked_at = near, near.gains, moved, None, np.inf
                    continue
        system = system or system_of(reference, links_of(reference), gains, mirrors)
        advance(change, system, plan, phi, record, workspace_for(reference, change, system, stepping))
        if record.clock["time"] > 1e190:
            break
    raise NoEquilibriumError(UNSETTLED)


def _deviation(values: Array, mass: Array) -> float:
    centred = values - values.dot(mass)
    return math.sqrt(weighted_dot(mass, centred, centred))
