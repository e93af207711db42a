"""A diagonal mobility on the links of a grid."""

from functools import lru_cache, partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.conduction import middles
from fpsolve.discrete.regularity import Regularity
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.model.positivity import ZERO_INSIDE
from fpsolve.space.blur import tabulate
from fpsolve.space.grid import Grid


@lru_cache(8)
def on_links(regularity: Regularity, grid: Grid) -> Array:
    """Return the factor on each rate: A at the middle of the link. Where A is rough its resistance 1/A is blurred."""
    table = np.ones((grid.dimension, *grid.shape))
    for axis, (f, seen) in enumerate(regularity.mobilities):
        between = middles(grid, axis)
        resistance = tabulate(partial(_resistance, f), between, seen)
        table[axis][tuple(map(slice, between.shape))] = 1 / resistance.reshape(between.shape)
    return table.reshape(grid.dimension, -1)


def _resistance(f: Function, *x: Array) -> Array:
    if not ((values := f.finite(*x)) > 0).all():
        point = ", ".join(f"{s[values <= 0][0]:.6g}" for s in np.broadcast_arrays(*x))
        raise InputError(f"{f.role} is {values[values <= 0][0]:g} at ({point}); {ZERO_INSIDE}")
    return 1 / values
