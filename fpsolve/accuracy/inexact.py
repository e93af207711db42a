"""The error that a flow has from a start that was itself solved for."""

import numpy as np

from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.refinement import Attempt
from fpsolve.arrays import Array, Indices
from fpsolve.errors import FpsolveError
from fpsolve.schemes.march import TooCostly

SAFETY = 3.0  # the patterns of the rivals are about half as large as the error, and need not be the worst


def start_error(attempt: Attempt, quantity: Quantity, entries: Indices) -> Array | None:
    """Return the sum of the changes that the rivals of the starts make, or None if all starts are exact."""
    sequence, level = attempt.sequence, max(attempt.level - 1, 0)
    if not sequence.solver.rivals:
        return None
    if sequence.fallback is not None:  # the rivals have kinks far out, which a high order does not bear
        level, sequence = sequence.fallback.first_level, sequence.fallback
    try:
        runs = sequence.rivals(level)
    except (TooCostly, FpsolveError):
        return np.full(attempt.value.shape, np.inf)
    with np.errstate(all="ignore"):
        values = quantity.read(sequence.run(level), entries).values
        change = sum(abs(quantity.read(run, entries).values - values) for run in runs)
    return quantity.smoothed(np.fmin(SAFETY * change, np.inf))
