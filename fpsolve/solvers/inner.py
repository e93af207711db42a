"""A flow on a box of its own, where m∞ reaches much farther: along a curved valley, or with a power tail.

Without a mean field, the flow does not feel the part of m∞ that it has not reached. Its reference is then m∞ on the
box alone, which holds a share M of it, and log‖h‖_p/(p − 1) is that about the reference, less (log M)/p.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.partition import Partition
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.formula.functions import enclosed
from fpsolve.schemes.march import Stepping
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.scheme import GRADIENT
from fpsolve.space.features import NEGLIGIBLE
from fpsolve.space.grid import SIDES, Grid, hull, lengths
from fpsolve.tails.box import centred, depth_for
from fpsolve.tails.far_field import HEAVY
from fpsolve.tails.tails import Tails

SHALLOWER = 6.0  # e-folds less than the depth of a first box, to which the flow is followed
LOOKS = 128  # points on each axis, to see where the valley runs
THIN = 0.3  # the share of its box below which m∞ counts as a valley
FAR = 1e6  # times the box: how far out a heavy tail must be free of sharp places


@dataclass(frozen=True, eq=False)
class InnerSolver(FlowSolver):
    """Solves for a flow about the part of m∞ that lies in the box."""

    partition: Partition = field(kw_only=True)

    def covering(self, box: Array) -> Self:
        covered = super().covering(box)
        # A heavy tail is known to be smooth, and a survey of a far larger box would take the well for a narrow feature.
        return replace(covered, regularity=self.regularity) if self.partition.heavy else covered

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        return replace(super()._run_about(reference, stepping, nudge), partition=self.partition)


def inner_flow(solver: FlowSolver, box: Array, tails: Tails | None, rtol: float) -> tuple[InnerSolver, Array] | None:
    """Return a solver for the flow alone and a first box for it, if the box of m∞ would be a far worse one."""
    regularity, d = solver.regularity, len(box)
    if tails is None or solver.scheme is not GRADIENT or regularity.has_field or regularity.problem.mobility:
        return None
    if d == 1 and not tails.heavy:
        return None
    if d > 2 or len(regularity.domain.lines) < d or regularity.rough or not solver.correctable or not tails.formulas:
        return None
    if min(tails.a.power.tolist()) < HEAVY or (tails.heavy and _is_sharp_far_out(solver)):
        return None
    depth, start = depth_for(rtol) - SHALLOWER, solver.origin.extent.box
    reach = start + 2 * np.sqrt(depth) * solver.diffused * SIDES
    if not tails.heavy:
        if all(V.degree is not None and V.degree <= 2 for _, V in regularity.form.potentials):
            return None
        heights = regularity.potential(Grid(box, [LOOKS] * d, [0.0] * d).points)
        if np.mean(heights < heights.min() + depth) > THIN:
            return None
        reach = np.clip(reach, box[:, :1], box[:, 1:])
        reach = hull(start, _filled(solver, reach, depth))
    settings = {f.name: getattr(solver, f.name) for f in fields(solver)}
    inner = InnerSolver(**settings, partition=Partition(regularity, tails.heavy))
    return inner, centred(reach, regularity.domain, solver.origin.law)


def _filled(solver: FlowSolver, box: Array, depth: float) -> Array:
    """Return the part of a box in which the potential is within a depth of its least."""
    grid = Grid(box, [LOOKS] * len(box), [0.0] * len(box))
    heights = solver.regularity.potential(grid.points)
    low = np.nonzero(heights < heights.min() + depth)
    ends = [[x[k.min()] - h, x[k.max()] + h] for x, k, h in zip(grid.axes, low, grid.spacing, strict=True)]
    return np.array(ends)


def _is_sharp_far_out(solver: FlowSolver) -> bool:
    """Return whether the potential has a bump, a kink or a ripple beyond the box, which graded cells would miss."""
    box = solver.regularity.box
    enclosure = enclosed(solver.regularity.form.potentials, len(box))
    assert enclosure is not None
    places = enclosure.sharp_places(box + FAR * lengths(box)[:, None] * SIDES, NEGLIGIBLE)
    inside = ((box[:, :1] <= place.cells) & (place.cells <= box[:, 1:]) for place in places)
    return not all(place.finished for place in places) or not all(cells.all() for cells in inside)
