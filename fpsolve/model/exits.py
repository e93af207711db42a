"""What the grids need of a problem that does not conserve mass."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.laws import Dirac, Law
from fpsolve.model.problem import Problem
from fpsolve.space.grid import SIDES, Domain, Points, Side, lengths, scattered
from fpsolve.terms.energy import form_of

POINTS = 16  # on a wall
NEAR = np.array([1e-9, 1e-6])  # distances from it, in lengths of the box
STEP = 0.01  # of such a distance, for a difference
POLE = 3.0  # a factor between those two distances that no bounded function shows, unless it vanishes


def beside(domain: Domain, side: Side, box: Array, stretch: float = 1.0) -> Points:
    """Return points of a box at the two distances NEAR from a wall, in shape (2, points)."""
    axis, end = side
    x = box[:, :1] + lengths(box)[:, None] * scattered(domain.dimension, POINTS + 1)[:, 1:]
    across = domain.box[side] - SIDES[end] * lengths(domain.clip(box))[axis] * stretch * NEAR[:, None]
    return tuple(np.broadcast_arrays(*(across if k == axis else s[None] for k, s in enumerate(x))))


@np.errstate(all="ignore")
def require_plain_exits(problem: Problem, domain: Domain, laws: Sequence[Law]) -> None:
    """Refuse a start on an absorbing wall, and coefficients that are singular there."""
    tensor = problem.diffusion_tensor or problem.mobility
    if tensor and not tensor.is_diagonal:
        raise InputError("absorbing walls and growth need a diagonal diffusion on the grid; use sample")
    box, potentials = domain.completed(domain.centre[:, None] + SIDES), form_of(problem.energy.terms()).potentials
    for side in domain.absorbing:
        axis, place = side[0], f"the absorbing wall at {domain.box[side]:g} on axis {side[0] + 1}"
        if any(isinstance(law, Dirac) and law.point[axis % len(law.point)] == domain.box[side] for law in laws):
            raise InputError(f"the start lies on {place}, and is lost at once; move it inside")
        x, moved = beside(domain, side, box), beside(domain, side, box, 1 + STEP)
        force = problem.drift[axis](*x) if problem.drift and not problem.drift[axis].means else np.zeros(x[0].shape)
        for c, V in potentials:
            rise = c * (V(*moved) - V(*x))
            force = force - np.where(abs(rise) > 1e-14 * abs(c * V(*x)), rise, 0.0) / (moved[axis] - x[axis])
        near, far = abs(force).max(axis=1)
        if not near <= POLE * far:
            raise InputError(f"the force is unbounded at {place}; move the wall off the pole")
        if problem.mobility and (entry := problem.mobility.entry(axis, axis)):
            near, far = entry(*x)
            if not ((near < POLE * far) & (far < POLE * near)).all():
                raise InputError(f"the mobility vanishes or is unbounded at {place}; move the wall inwards")
