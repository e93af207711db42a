"""The standard units in which the learners take their data."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError

WIDEST = 1e100  # of a range, and of its inverse: squares of the data must be floats


def standard_unit(data: Array, name: str) -> Array:
    """Return the standard deviation of each column, or one where it is constant."""
    halves = np.ptp(data / 2, axis=0)
    if (halves > WIDEST / 2).any() or ((halves > 0) & (halves < 1 / WIDEST / 2)).any():
        raise InputError(f"the range of {name} must lie between {1 / WIDEST:g} and {WIDEST:g}; use other units")
    return np.where(halves > 0, data.std(axis=0), 1.0)
