"""Choosing the steps, so that each keeps a tolerance."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import compile_as, in_place
from fpsolve.kernels.field import Field, for_any_field
from fpsolve.kernels.flux import excess_mass
from fpsolve.kernels.step import FADED, Scheme, System, Workspace, step
from fpsolve.kernels.vectors import assign_multiple, gibbs_weights, largest, weighted_dot

TAIL_TOLERANCE = 0.3  # the step error allowed in φ where no integrand has weight
TIME, NEXT_STEP, NEXT_STOP, NEXT_SNAPSHOT, LARGEST_ERROR = range(5)  # the entries of a record's clock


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

    clock: Array  # its entries are named above
    snapshots: Array
    envelope: Array  # the largest log m that each cell has had
    step_ends: Array
    surpluses: Array  # the mass that each step gained, before it was renormalised


def new_record(time: float, first_step: float, log_mass: Array, snapshots: int, steps: int) -> Record:
    """Return the record of a march from m = exp(log_mass), with room for the steps of one call of `advance`."""
    clock = np.zeros(5)
    clock[TIME], clock[NEXT_STEP] = time, first_step
    return Record(clock, np.empty((snapshots, len(log_mass))), log_mass, np.empty(steps), np.empty(steps))


def advance(field: Field | Scheme, system: System, plan: Plan, phi: Array, record: Record, work: Workspace) -> int:
    """Step φ towards the last stop, for at most len(step_ends) attempts. Return the steps taken."""
    if len(work.own) == 1:
        return _advance_alone(field, system, plan, phi, record, work)
    with np.errstate(all="ignore"):  # only the interpreter can start threads
        return _advance(field, system, plan, phi, record, work)


def _advance(field: Field | Scheme, system: System, plan: Plan, phi: Array, record: Record, work: Workspace) -> int:
    clock, order, taken = record.clock, len(work.rows) - 3, 0
    new, defect, spare = work.rows[0], work.rows[1], work.rows[2]
    for _ in range(len(record.step_ends)):
        t, stop, kept = clock[TIME], int(clock[NEXT_STOP]), int(clock[NEXT_SNAPSHOT])
        if stop == len(plan.stops):
            break
        # Equal steps to the stop leave no sliver at the end.
        pieces = max(1.0, np.ceil((plan.stops[stop] - t) / clock[NEXT_STEP] - 0.05))
        dt = (plan.stops[stop] - t) / pieces
        step(field, system, phi, t, dt, plan.fading, work)
        relative = _step_error(system, plan, new, defect, spare) if plan.tolerance < np.inf else 0.0
        error = max(relative / plan.tolerance, largest(defect) / TAIL_TOLERANCE) + 1e-30
        accepted = error <= (plan.slack if clock[NEXT_STEP] == np.inf else 1.0) or plan.tolerance == np.inf
        growth = min(5.0, max(0.1, 0.85 * error ** (-1 / order))) if error < np.inf else 0.1
        clock[NEXT_STEP] = max(dt * growth, clock[NEXT_STEP] if accepted and growth > 1 else 0.0)
        if not accepted:
            continue
        _tidy(field, new)
        record.surpluses[taken] = _accept(system, new, phi, record.envelope, spare)
        clock[LARGEST_ERROR] = max(clock[LARGEST_ERROR], relative)
        clock[TIME] = record.step_ends[taken] = t + dt if pieces > 1 else plan.stops[stop]
        taken += 1
        if pieces == 1:
            if kept < len(plan.times) and plan.times[kept] == clock[TIME]:
                assign_multiple(record.snapshots[kept], 1.0, phi)
                clock[NEXT_SNAPSHOT] += 1
            clock[NEXT_STOP] += 1
            if plan.slack:
                clock[NEXT_STEP] = np.inf
    return taken


_advance_alone = for_any_field(_advance)


def _tidy(field: Field | Scheme, phi: Array) -> None:
    if isinstance(field, Scheme):
        field.tidy(phi)


# Compiled code only ever meets a plain mean field.
compile_as(_tidy, lambda field, phi: None)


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
def _accept(system: System, new: Array, phi: Array, envelope: Array, spare: Array) -> float:
    """Make `new` the state, with its symmetries and with mass one. Return the surplus of mass removed."""
    for mirror in system.mirrors:
        for i in range(len(new)):
            spare[i] = (new[i] + new[mirror[i]]) / 2
        assign_multiple(new, 1.0, spare)
    surplus = excess_mass(system.mass, system.log_mass, new, spare)
    level, kept = np.log1p(surplus), 0.0 if largest(new) < FADED else 1.0
    for i in range(len(new)):
        phi[i] = kept * (new[i] - level)
        envelope[i] = max(envelope[i], phi[i] + system.log_mass[i])
    return surplus
