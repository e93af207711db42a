"""A generous first box for a flow or an equilibrium, and the tails as far as they are known before a solve."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.model.crowding import crowding_of, dilute
from fpsolve.model.laws import Law
from fpsolve.model.matrices import matrix_of
from fpsolve.model.mobility import on_axes
from fpsolve.model.problem import Problem
from fpsolve.model.stops import stops_for, views_for
from fpsolve.space.extent import Extent
from fpsolve.space.grid import SIDES, Domain, Measure, encloses, hull, lengths
from fpsolve.tails.box import centred, depth_for, filled, outline, well, within_reach
from fpsolve.tails.depth import is_diagonal
from fpsolve.tails.driven import DrivenTails, force, stand_in
from fpsolve.tails.far_field import HEAVY
from fpsolve.tails.felt import (
    Cloud,
    frozen_at,
    is_tame,
    loses_diffusion,
    shifted,
    typical_law,
    weighted_places,
    with_mean_diffusion,
)
from fpsolve.tails.leaking import LeakyTails, with_killing
from fpsolve.tails.matrix import MatrixTails, MobilityTails, is_gaussian, linear_force, matrix_stand_in
from fpsolve.tails.mobile import DrivenMobileTails, MobileTails
from fpsolve.tails.tails import Tails
from fpsolve.tails.varying import VaryingTails
from fpsolve.terms.energy import form_of

# Depths below the peak, in log m.
START_MARGIN = 6.0  # a start is followed this much less deep than m∞, since a flow soon forgets its far tails
GUESS_DEPTH = 12.0  # a guess only picks the equilibrium
BULK_DEPTH = 4.0  # the part of a heavy tail that a box must hold
WELLS_IN_TIME = 6  # moments at which the well of a problem that depends on time is located
SHORTEST = 1e-12  # a time that stands for zero, so that a point mass gets a box
CAUTIOUS = 1 / 8  # of the spread by diffusion, for differences of log m: they are stiff far out, and a box can grow
NO_WELL = 6.0  # half the box of a steady state that no well shows, over √D
# The path of a point mass, which only has to place a box.
INSIDE, ROUGHLY, MOST_STEPS = 1e-3, 1e-3, 300  # the share of a stretch kept from its switches; tolerance; steps in it
FARTHEST = 1e6  # a shift that no grid could follow
DEGENERATE = "no steady density is certain: the diffusion vanishes at a place that the law sets, where mass may gather"
SLIDING = "no limit is given: the forces are the same after a shift, so any steady state is one of a family"
ESCAPING = "no steady state is certain: the drift carries the law off without bound"
FOREVER = 1e7  # the time after which a cloud has come to rest, if it ever does
FASTEST = 1e100  # a speed whose square, and whose differences over tiny steps, do not overflow

Well = tuple[Extent, Measure] | None


class FirstBox(NamedTuple):
    """A box, where the law lies, the tails if an axis is free, and whether a steady state is to be looked for."""

    box: Array
    extent: Extent | None
    tails: Tails | None
    settles: bool
    stops: Array  # the times on which steps must end


class _Course(NamedTuple):
    """How far a flow may carry its start: `shifts` by the force, and `spread` by diffusion, on each side."""

    shifts: Array | float
    spread: Array
    moments: Sequence[float]  # at which the problem is frozen, to find its wells

    def holding(self, start: Array, wells: Sequence[Well]) -> Array:
        """Return a box around a start on its way, and around each well, or as far as it spreads if there is none."""
        swept = start + self.shifts
        return hull(swept, *(found[0].box if found else swept + self.spread for found in wells))


def tails_kind(problem: Problem) -> type[Tails]:
    if not problem.conserves_mass:
        return LeakyTails
    if matrix_of(problem):
        return MatrixTails if problem.driven else MobilityTails
    if is_diagonal(problem):
        return MatrixTails if is_gaussian(problem) else VaryingTails
    if problem.mobility:
        return DrivenMobileTails if problem.driven else MobileTails
    return DrivenTails if problem.driven else Tails


def first_box(problem: Problem, domain: Domain, law: Law | None, times: Array | None, rtol: float) -> FirstBox:
    """Return a box for the flow from a law up to the last of `times`, or without times for the equilibrium near it."""
    crowding, problem = crowding_of(problem, domain), dilute(problem, domain)
    if problem.feels_law:
        return _felt_box(problem, domain, law, times, rtol)
    depth, stops = depth_for(rtol), np.empty(0)
    extent = law.extent(domain, GUESS_DEPTH if times is None else depth - START_MARGIN) if law else None
    start, near = (None, None) if times is None else (extent, domain.box)
    if start and times is not None and problem.timed:
        near = domain.clip(start.box + (lengths(start.box)[:, None] + np.sqrt(problem.diffusion * times[-1])) * SIDES)
        stops = stops_for(problem, near, times)
    if not domain.free:
        return FirstBox(domain.box, extent, None, not problem.timed, stops)

    course = _course(problem, domain, start, stops, 0.0 if times is None else float(times[-1]), depth)
    if matrix_of(problem) and linear_force(problem, domain) is None:
        course = course._replace(spread=CAUTIOUS * course.spread)
    stand_in_for = matrix_stand_in if matrix_of(problem) or is_gaussian(problem) else stand_in
    frozen = [stand_in_for(with_killing(problem.at(t), domain), domain) for t in course.moments]
    m = outline(law, domain, extent) if law and extent else None
    wells = [well(one, domain, depth, m) for one in frozen]
    if crowding:
        wells = [
            found and filled(one, domain, depth, found, crowding) for one, found in zip(frozen, wells, strict=True)
        ]
    if (matrix := matrix_of(problem)) and matrix.is_diagonal and linear_force(problem, domain) is None:
        wells = [None]  # the stand-in spreads far along an axis that has no noise
    if start and m:
        if problem.driven and times is not None and not _is_held(problem, start, m, course, wells, stops, times[-1]):
            course = course._replace(shifts=_travels(problem, domain, start.mode, stops, float(times[-1])))
        box, origin = course.holding(start.box, wells), start.mode
    elif wells[0]:
        box, origin = wells[0][0].box, wells[0][0].mode
    else:
        box, origin = domain.centre[:, None] + NO_WELL * np.sqrt(problem.diffusion) * SIDES, domain.centre
        box = domain.completed(box)
    m = wells[0][1] if wells[0] else m or Measure(tuple(origin[:, None]), np.ones(1), domain.periods)

    def tails_in(box: Array) -> Tails:
        return tails_kind(problem)(problem, domain, domain.clip(box), origin, [m], law if start else None)

    tails = tails_in(box)
    settles = not problem.timed and wells[0] is not None and tails.may_settle
    if start and problem.driven and not settles:  # a well that the mass has no time to fill needs no cells
        reach = course.holding(start.box, [None])
        if problem.drift and not (problem.timed or problem.coefficients) and times is not None and times[-1]:
            reach = _tube(problem, domain, start, course.spread, float(times[-1]))
        box = np.clip(box, reach[:, :1], reach[:, 1:])
    if tails.heavy and (start or wells[0]):
        heavy_limit = not start or (tails.b.power < HEAVY).any()
        inner = None if problem.timed else well(frozen[0], domain, BULK_DEPTH if heavy_limit else depth, m)
        if start and law:
            core = law.extent(domain, BULK_DEPTH)
            box = within_reach(box, course.holding(core.box, [inner]))
            extent, origin = core._replace(box=np.clip(start.box, box[:, :1], box[:, 1:])), core.mode
            tails = tails_in(box)
        elif inner:
            box = within_reach(box, inner[0].box)
    box = centred(hull(box, extent.box) if extent and not start else box, domain, law)
    if problem.timed and times is not None and near is not None and not encloses(near, box):
        stops = stops_for(problem, hull(near, box), times)  # the coefficients may change only where the mass goes
    return FirstBox(box, extent, tails, settles, stops)


def with_typical_law(problem: Problem, domain: Domain, law: Law | None) -> Problem:
    """Return the problem with a law like its start, at which to look at all that it feels."""
    if not problem.feels_law:
        return problem
    problem = copy(problem)
    problem.typical = typical_law(domain, law, law.extent(domain, GUESS_DEPTH) if law else None)
    return problem


def tails_of(problem: Problem, domain: Domain, box: Array, origin: Array, m: Measure, law: Law | None) -> Tails:
    """Return the tails under the mean field of m. Little is claimed of those that may change with the law."""
    frozen = frozen_at(problem, m)
    if not problem.feels_law or is_tame(problem, domain, m, partial(force, frozen, m)):
        return tails_kind(frozen)(frozen, domain, box, origin, [m], law)
    kind = VaryingTails if problem.diffusion_tensor and problem.conserves_mass else tails_kind(problem)
    tails = kind(frozen, domain, box, origin, [m], law)
    tails.exact, tails.follows_law = False, True
    return tails


def _felt_box(problem: Problem, domain: Domain, law: Law | None, times: Array | None, rtol: float) -> FirstBox:
    """Return a box that serves the problem frozen at the start, and frozen at where a rigid cloud comes to rest."""
    m = problem.typical or with_typical_law(problem, domain, law).typical
    assert m is not None
    frozen, tensor = frozen_at(problem, m), problem.diffusion_tensor
    diffuses = bool(tensor and tensor.depends_on_law)
    first = first_box(with_mean_diffusion(frozen, m) if diffuses else frozen, domain, law, times, rtol)
    box, tails, settles = first.box, first.tails, first.settles
    if is_degenerate := diffuses and loses_diffusion(frozen, box):
        if times is None:
            raise NoEquilibriumError(DEGENERATE)
        settles = False
    no_limit = DEGENERATE * is_degenerate
    if tails is not None:
        cloud = Cloud(dilute(problem, domain), domain, m)
        if times is not None and not problem.timed and cloud.slides():
            settles, no_limit = False, no_limit or SLIDING
        if times is not None and first.extent:
            path = cloud.path(float(times[-1]))[0]
            spread = 2 * np.sqrt(depth_for(rtol) * problem.diffusion * times[-1]) * SIDES * (not settles)
            box = hull(box, first.extent.box + np.column_stack([path.min(axis=0), path.max(axis=0)]) + spread)
        if not (problem.timed or no_limit) and (times is not None or law is None):
            path, escapes = cloud.path(FOREVER)
            if escapes:
                settles, no_limit = settles and times is None, ESCAPING
            else:
                m = shifted(m, path[-1], domain)
                last = first_box(frozen_at(problem, m), domain, None, None, rtol)
                box, settles = hull(box, last.box) if last.settles else box, last.settles
        box = centred(hull(box, weighted_places(problem, domain, m)), domain, law)
        tails = tails_of(dilute(problem, domain), domain, box, tails.origin, m, tails.law)
        tails.no_limit = "" if settles else no_limit
        for f in problem.features if times is not None else ():
            if not tails.finite_mean(f.at(0.0).given(m.expect), np.zeros(1))[0]:
                raise InputError(f"{f.role} may be infinite at the start; give lighter tails, or a box with walls")
    stops = stops_for(problem, box, times) if problem.timed and times is not None else first.stops
    return FirstBox(box, first.extent, tails, settles, np.union1d(stops, first.stops))


def _course(problem: Problem, domain: Domain, start: Extent | None, stops: Array, end: float, depth: float) -> _Course:
    """Return the course up to the time `end`. Over it, the heat kernel falls by the depth at 2√(depth ∫D dt)."""
    heat, moments = problem.diffusion * end, [0.0]
    if problem.timed:
        views = views_for(stops, end)
        heat = float(np.trapezoid([problem.diffusion_at(t) for t in views], views))
        moments = views[:: 1 + len(views) // WELLS_IN_TIME].tolist()
    if problem.mobility and start:
        heat *= float(on_axes(problem, *np.column_stack([start.mode, start.box.mean(axis=1)])).max()) or 1.0
    return _Course(0.0, 2 * np.sqrt(depth * (heat or SHORTEST * problem.diffusion)) * SIDES, moments)


@np.errstate(all="ignore")
def _is_held(
    problem: Problem, start: Extent, m: Measure, course: _Course, wells: Sequence[Well], stops: Array, end: float
) -> bool:
    """Return whether moving potentials always pull inwards at the sides of the wells, so that no path is needed."""
    box = course.holding(start.box, wells)
    if problem.drift or problem.coefficients or not (all(wells) and encloses(start.box + course.spread, box)):
        return False
    axes, ends = np.eye(len(box)), np.concatenate([[0.0], stops, [end]])
    times = np.concatenate([views_for(stops, end), (ends[:-1] + ends[1:]) / 2])
    outward = np.hstack([-axes, axes])
    x = np.where(outward, box.T.ravel(), start.mode[:, None])
    step, pull = INSIDE * lengths(box).min(), (force(problem, m, x) * outward).sum(axis=0)
    for c, V in form_of(problem.energy.terms()).potentials:
        rises = V.course(*x)(times) - V.course(*(x - step * outward))(times)
        pull = pull - c * (rises - rises[0]) / step
    return bool((pull[..., (outward * np.equal(m.periods, 0)[:, None]).any(axis=0)] < 0).all())


@np.errstate(all="ignore")
def _path(problem: Problem, domain: Domain, origin: Array, stops: Array, end: float) -> tuple[Array, Array]:
    """Return some times, and the shifts by then of a point mass that follows the force without noise."""
    from scipy.integrate import BDF  # LSODA is quicker, but before SciPy 1.17 all threads share its state

    def velocity(t: float, x: Array) -> Array:
        x = np.where(domain.is_unbounded, x.clip(*domain.walls.T), origin)[:, None]
        pull = force(problem.at(t), Measure(tuple(x), np.ones(1), domain.periods), x)
        return np.asarray(np.nan_to_num(pull[:, 0] * domain.is_unbounded, posinf=0.0, neginf=0.0)).clip(
            -FASTEST, FASTEST
        )

    times, path = [0.0], [origin]
    for a, b in pairwise(np.unique([0.0, *stops, end])):
        stepper = BDF(velocity, a + INSIDE * (b - a), path[-1].copy(), b - INSIDE * (b - a), rtol=ROUGHLY, atol=ROUGHLY)
        for _ in range(MOST_STEPS):
            if stepper.status != "running":
                break
            stepper.step()
            times.append(stepper.t)
            path.append(stepper.y.copy())
    return np.array(times), np.nan_to_num(np.array(path) - origin).clip(-FARTHEST, FARTHEST)


def _travels(problem: Problem, domain: Domain, origin: Array, stops: Array, end: float) -> Array:
    """Return the least and the greatest shift of that point mass, on each axis."""
    shifts = _path(problem, domain, origin, stops, end)[1]
    return np.column_stack([shifts.min(axis=0), shifts.max(axis=0)])


def _tube(problem: Problem, domain: Domain, start: Extent, spread: Array, end: float) -> Array:
    """Return a box around a start that spreads while it is carried. It keeps clear of poles that the mass has left."""
    times, shifts = _path(problem, domain, start.mode, np.empty(0), end)
    times, shifts = np.append(times, end), np.vstack([shifts, shifts[-1]])
    widths = np.hypot(start.box - start.mode[:, None], spread * np.sqrt(times / end)[:, None, None])
    return hull(*((start.mode + shifts)[..., None] + widths * SIDES))
