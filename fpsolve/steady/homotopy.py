"""Reaching a steady state with a poor guess and no free energy to descend: the mean field is turned on by degrees."""

from collections.abc import Callable

from fpsolve.arrays import Array
from fpsolve.steady.attractor import R

FIRST_STRIDE, LEAST_STRIDE = 0.25, 1e-3  # in the strength of the field
ON_SUCCESS, ON_FAILURE = 1.5, 0.25  # the factors for the next stride


def turned_on(solved: Callable[[Array, float], R | None], w: Array) -> R | None:
    """Return the state at strength one, from w at zero. `solved` finds one from a guess and a strength, if it can."""
    strength, stride = 0.0, FIRST_STRIDE
    while stride > LEAST_STRIDE:
        found = solved(w, trial := min(strength + stride, 1.0))
        if found is None:
            stride *= ON_FAILURE
        elif trial == 1:
            return found
        else:
            w, strength, stride = found.w, trial, ON_SUCCESS * stride
    return None
