"""What no grid sees of a mean: a feature of f within a cell of a wall, or of a kink of the law.

There the cells give m its value at the corner c. So all grids alike miss ∫(f − f(c + δ)) (x − c) ∂m dx over the strip
from c to c + δ that holds the feature.
"""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.functions import Function
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.space.survey import Survey

SHARES = np.geomspace(1e-5, 1, 400)  # of a strip: nodes that follow a layer of any width in it
WEIGHTS = np.gradient(SHARES)
BEYOND = 1.25  # the width of a strip, over the distance to the far end of its features
SAFETY = 2.0  # since the slope is that of blurred cells
NEIGHBOURS = 4  # cells on each side of a corner, among which the slope is largest


def strip_error(f: Function, seen: Survey, corners: list[list[float]], grid: Grid, masses: Array) -> Array:
    """Bound that integral for each row of masses, over the corners on each axis."""
    error = np.zeros(len(masses))
    for axis, (features, places, h) in enumerate(zip(seen.features, corners, grid.spacing, strict=True)):
        for corner, side in ((c, side) for c in places for side in (-1, 1)):
            ends = [gap + one.radius for one in features if 0 < (gap := side * (one.centre - corner)) < h + one.radius]
            x = corner + side * (width := BEYOND * max(ends, default=0.0)) * SHARES
            if not (width and grid.box[axis, 0] <= x[-1] <= grid.box[axis, 1]):
                continue
            values = np.moveaxis(f.finite(*open_mesh([*grid.axes[:axis], x, *grid.axes[axis + 1 :]])), axis, -1)
            parts = abs(values - values[..., -1:]) * (width * WEIGHTS)
            moments = parts @ (width * SHARES)
            moments *= moments < h * parts.sum(axis=-1)  # the grids feel a feature whose centroid is a cell away
            near = np.flatnonzero(abs(grid.axes[axis] - corner) < NEIGHBOURS * h)
            cells = np.moveaxis(masses.reshape(-1, *grid.shape), 1 + axis, -1)[..., near]
            error += (abs(np.diff(cells)).max(axis=-1) / h**2 * moments).reshape(len(masses), -1).sum(axis=1)
    return SAFETY * error
