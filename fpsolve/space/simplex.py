"""The search of Nelder and Mead, from many starts at once.

It needs no derivatives and no scale, so it finds a valley however narrow that is, and a zero as well as a minimum.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from fpsolve.arrays import Array, Indices

STEPS = {1: 80, 2: 300, 3: 500}  # by the dimension of the simplex: enough to shrink it to round-off
SETTLED = 1e-11  # the spread of the values on a simplex at which it has arrived
MOVES = (1.0, 2.0, 0.5, -0.5)  # of the worst vertex through the others: reflection, expansion and two contractions


@np.errstate(all="ignore")
def descend(
    f: Callable[[Array, Indices], Array], simplices: Array, retract: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return a local minimiser of f and its value for each of the simplices, of shape (starts, vertices, coordinates).

    f takes points in that shape, and the numbers of their starts. `retract` puts points back on the set that is
    searched. NaN counts as infinite.
    """
    simplices, active = retract(simplices), np.arange(len(simplices))
    values, size = np.fmin(f(simplices, active), np.inf), simplices.shape[1]
    combinations, successors = _rules(size)
    for _ in range(STEPS[size - 1]):
        order = values[active].argsort(axis=1)
        heights = values[active[:, None], order]
        moving = heights[:, -1] - heights[:, 0] > SETTLED
        if not moving.any():
            break
        active, order, heights = active[moving], order[moving], heights[moving]
        vertices = simplices[active[:, None], order]
        trials = retract(combinations @ vertices)
        found = np.fmin(f(trials, active), np.inf)
        kept, rows = successors[_choices(heights, found)], np.arange(len(active))[:, None]
        simplices[active] = np.concatenate([vertices, trials], axis=1)[rows, kept]
        values[active] = np.concatenate([heights, found], axis=1)[rows, kept]
    return simplices[np.arange(len(values)), values.argmin(axis=1)], values.min(axis=1)


def _choices(heights: Array, found: Array) -> Indices:
    """Return which of the MOVES each simplex takes, or 4 if it shrinks. Its `heights` are in ascending order."""
    reflected, expanded, outer, inner = found.T[:4]
    contraction = np.where(reflected < heights[:, -1], 2 + 2 * (outer > reflected), 3 + (inner >= heights[:, -1]))
    expands = (reflected < heights[:, 0]) & (expanded < reflected)
    return np.asarray(np.where(reflected < heights[:, -2], expands, contraction))


@cache
def _rules(size: int) -> tuple[Array, Indices]:
    """Return the trial points as combinations of the vertices, and for each choice the points that are kept."""
    vertices = np.eye(size)
    centre = vertices[:-1].mean(axis=0)
    moved = [centre + move * (centre - vertices[-1]) for move in MOVES]
    successors = [[*range(size - 1), size + k] for k in range(len(MOVES))]
    successors.append([0, *range(size + len(MOVES), 2 * size + len(MOVES) - 1)])
    return np.vstack([moved, (vertices[0] + vertices[1:]) / 2]), np.array(successors)
