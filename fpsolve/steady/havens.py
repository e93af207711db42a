"""Far places where mass is lost more slowly than in the bulk. However little gets there, it outlasts the rest.

A mode with the loss rate λ lives where W = |F|²/4D + ½∇·F − r < λ, for the force F.
"""

from functools import lru_cache

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.regularity import Regularity
from fpsolve.errors import ConvergenceError
from fpsolve.model.problem import Problem
from fpsolve.space.grid import SIDES, Grid, Measure, lengths, scattered
from fpsolve.steady.driven import driven_links
from fpsolve.steady.quasi import QuasiStationary
from fpsolve.tails.driven import force

SCALES, SAMPLES = (0.5, 2.0, 8.0, 32.0), 4000  # reaches from the middle, in boxes, and the points in each
RIM = 0.8  # of the farthest reach: a region that passes it is taken to have no end
CELLS = {1: 96, 2: 24, 3: 10}  # on each axis, for a rough loss rate
STEP = 1e-5  # of the box, for ∇·F
TIED = 0.02  # of its advantage over the middle: a nearer place that is this close to the best one serves for it
MOMENTS = 8  # at which a growth that depends on time is looked at


@lru_cache(4)
@np.errstate(all="ignore")
def havens(regularity: Regularity, views: tuple[float, ...]) -> Array | None:
    """Return a box around where W < λ, or if that has no end, around the place where W is least."""
    problem, domain, box = regularity.problem, regularity.domain, regularity.box
    others = [f for f in problem.functions if f not in problem.drift]
    simple = all(
        f.degree is not None and f.degree <= most for fs, most in ((others, 2), (problem.drift, 1)) for f in fs
    )
    if not domain.free or simple:  # then W is a parabola
        return None
    middle, sides = box.mean(axis=1, keepdims=True), lengths(box)[:, None]
    boxes = [domain.clip(middle + scale * sides * SIDES) for scale in SCALES]
    shares = scattered(len(box), SAMPLES + 1)[:, 1:]
    x = np.hstack([middle, *(one[:, :1] + lengths(one)[:, None] * shares for one in boxes)])
    reach, m = (abs(x - middle) / sides).max(axis=0), Measure(tuple(middle), np.ones(1), domain.periods)
    found = []
    for t in views[:: 1 + len(views) // MOMENTS]:
        heights = _heights(problem.at(t).given(m), m, x, STEP * sides)
        low = heights < (-np.inf if problem.timed else _rough_rate(regularity))
        if low.any() and reach[low].max() < RIM * SCALES[-1]:
            found.append(x[:, low])
        elif problem.growth and reach[heights.argmin()] < RIM * SCALES[-1] and np.isfinite(heights.min()):
            best = heights <= heights.min() + TIED * np.nan_to_num(heights[0] - heights.min(), posinf=0.0)
            found.append(x[:, [np.where(best, reach, np.inf).argmin()]])
    if not found:
        return None
    x = np.hstack(found)
    return np.where(domain.is_free, np.column_stack([x.min(axis=1), x.max(axis=1)]), np.nan)


def _heights(problem: Problem, m: Measure, x: Array, steps: Array) -> Array:
    pull = force(problem, m, x)
    heights = (pull**2).sum(axis=0) / (4 * problem.diffusion) - (problem.growth(*x) if problem.growth else 0.0)
    for axis, step in enumerate(np.diagflat(steps)):
        heights += (force(problem, m, x + step[:, None])[axis] - pull[axis]) / (2 * step[axis])
    return np.asarray(np.nan_to_num(heights, nan=np.inf, posinf=np.inf))


def _rough_rate(regularity: Regularity) -> float:
    """Return the loss rate of the box, in the mean field of the uniform law."""
    box = regularity.box
    energy = DiscreteEnergy(regularity, Grid(box, [CELLS[len(box)]] * len(box), regularity.domain.periods))
    try:
        w = energy(np.full(energy.grid.size, 1 / energy.grid.size))
        return QuasiStationary(energy, driven_links(energy, w)).loss_rate
    except ConvergenceError:  # the wells are too deep, so next to nothing is lost
        return 0.0
