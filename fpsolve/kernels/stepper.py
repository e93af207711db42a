"""Choosing the steps, so that each keeps a tolerance."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import in_place
from fpsolve.kernels.flux import excess_mass
from fpsolve.kernels.motion import FADED, Motion, System, for_any_motion
from fpsolve.kernels.step import Workspace, step
from fpsolve.kernels.vectors import assign_multiple, exponentials, gibbs_weights, largest, weighted_dot

TAIL_TOLERANCE = 0.3  # the step error allowed in φ where no integrand has weight
SAFETY, MOST_GROWTH, LEAST_GROWTH = 0.85, 5.0, 0.1  # of the next step: the usual controller of an embedded method
NO_ERROR = 1e-30  # added to the error of a step, of which a negative power is taken
STRETCH = 0.05  # the share of a step by which the steps to a stop may be too long in all, to save one

# The time; the step to try next; the indices of the next stop and snapshot; the largest relative error of a step.
CLOCK = np.dtype(
    [("time", float), ("step", float), ("stop", np.int64), ("snapshot", np.int64), ("largest_error", float)]
)


class Plan(NamedTuple):
    """Where steps must end, and how accurate they must be."""

    stops: Array
    times: Array  # the stops at which φ is kept
    exponents: Array  # errors are weighted by hᵖm_ref for each of these p
    tolerance: float
    fading: float  # see `step`
    slack: float  # if not zero, each stop is tried in one step, which may exceed the tolerance by this factor


class Record(NamedTuple):
    """What a march leaves behind."""

    clock: np.void  # with the fields of CLOCK
    snapshots: Array
    envelope: Array  # the largest log m that each cell has had
    step_ends: Array
    surpluses: Array  # the mass that each species gained in each step, before it was renormalised
    moves: Array  # ‖Δm‖₁ in each step, unless this is empty


def new_record(
    time: float, first_step: float, log_mass: Array, snapshots: int, steps: int, species: int = 1, moves: bool = False
) -> Record:
    """Return the record of a march from m = exp(log_mass), with room for the steps of one call of `advance`."""
    clock = np.array([(time, first_step, 0, 0, 0.0)], CLOCK)[0]
    kept = np.empty((snapshots, len(log_mass)))
    return Record(clock, kept, log_mass, np.empty(steps), np.empty((steps, species)), np.empty(steps * moves))


def advance(motion: Motion, system: System, plan: Plan, phi: Array, record: Record, work: Workspace) -> int:
    """Step φ towards the last stop, for at most len(step_ends) attempts. Return the steps taken."""
    if len(work.rooms) == 1:
        return _advance_alone(motion, system, plan, phi, record, work)
    with np.errstate(all="ignore"):  # only the interpreter can start threads
        return _advance(motion, system, plan, phi, record, work)


def _advance(motion: Motion, system: System, plan: Plan, phi: Array, record: Record, work: Workspace) -> int:
    clock, order, taken = record.clock, len(work.changes), 0
    spare = work.first  # which is free between steps
    for _ in range(len(record.step_ends)):
        if clock["stop"] == len(plan.stops):
            break
        t, stop = clock["time"], plan.stops[clock["stop"]]
        # Equal steps to the stop leave no sliver at the end.
        pieces = max(1.0, np.ceil((stop - t) / clock["step"] - STRETCH))
        dt = (stop - t) / pieces
        step(motion, system, phi, t, dt, plan.fading, work)
        relative = _step_error(system, plan, work.new, work.defect, spare) if plan.tolerance < np.inf else 0.0
        error = max(relative / plan.tolerance, largest(work.defect) / TAIL_TOLERANCE) + NO_ERROR
        accepted = error <= (plan.slack if clock["step"] == np.inf else 1.0) or plan.tolerance == np.inf
        growth = SAFETY * error ** (-1 / order) if error < np.inf else 0.0
        growth = min(MOST_GROWTH, max(LEAST_GROWTH, growth))
        clock["step"] = max(dt * growth, clock["step"] if accepted and growth > 1 else 0.0)
        if not accepted:
            continue
        if len(record.moves):
            record.moves[taken] = _moved(system.log_mass, phi, work.new)
        _accept(system, work.new, phi, record.envelope, record.surpluses[taken], spare)
        clock["largest_error"] = max(clock["largest_error"], relative)
        clock["time"] = record.step_ends[taken] = t + dt if pieces > 1 else stop
        taken += 1
        if pieces == 1:
            if clock["snapshot"] < len(plan.times) and plan.times[clock["snapshot"]] == stop:
                assign_multiple(record.snapshots[clock["snapshot"]], 1.0, phi)
                clock["snapshot"] += 1
            clock["stop"] += 1
            if plan.slack:
                clock["step"] = np.inf
    return taken


_advance_alone = for_any_motion(_advance)


@in_place
def _step_error(system: System, plan: Plan, phi: Array, defect: Array, weights: Array) -> float:
    """Return the relative error of a step.

    It is the root mean square of the defect under hᵖm_ref, relative to that of φ while φ is small: the
    norms then keep their relative accuracy as they decay.
    """
    error = 0.0
    if not largest(defect) < np.inf:
        return np.inf
    for p in plan.exponents:
        gibbs_weights(system.log_mass, p, phi, weights)
        size, wrong = np.sqrt(weighted_dot(weights, phi, phi)), np.sqrt(weighted_dot(weights, defect, defect))
        error = max(error, wrong / max(min(size, 1.0 if p == 1 else np.sqrt(size)), system.smallest))
    return error


@in_place
def _moved(log_mass: Array, phi: Array, new: Array) -> float:
    total = 0.0
    for i in range(len(phi)):
        total += abs(exponentials(log_mass[i] + new[i])[0] - exponentials(log_mass[i] + phi[i])[0])
    return total


@in_place
def _accept(system: System, new: Array, phi: Array, envelope: Array, surpluses: Array, spare: Array) -> None:
    """Make `new` the state, with its symmetries and with mass one in each species. Set the `surpluses` removed."""
    for mirror in system.mirrors:
        for i in range(len(new)):
            spare[i] = (new[i] + new[mirror[i]]) / 2
        assign_multiple(new, 1.0, spare)
    cells, kept = len(new) // system.species, 0.0 if largest(new) < FADED else 1.0
    for k in range(system.species):
        own = slice(k * cells, (k + 1) * cells)
        surpluses[k] = excess_mass(system.mass[own], system.log_mass[own], new[own], spare[own])
        level, source, target = np.log1p(surpluses[k]), new[own], phi[own]
        for i in range(cells):
            target[i] = kept * (source[i] - level)
    for i in range(len(new)):
        envelope[i] = max(envelope[i], phi[i] + system.log_mass[i])
