"""Estimating on the flow's own box what needs no more, and the rest on a box that holds m∞ too."""

from copy import copy

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Foothold, Outcome
from fpsolve.accuracy.quantity import Quantity
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.solvers.steady import SteadySolver


class TwoBoxes(Estimator):
    """Asks an `inner` estimator first.

    Its own base grids are still those of the first estimate. That is put off until they are needed.
    """

    def __init__(self, solver: SteadySolver, box: Array, inner: Estimator) -> None:
        self.inner, self._is_first = inner, True
        self._put_off: tuple[Quantity, Indices, float] | None = None
        super().__init__(solver, box)

    @property
    def base(self) -> Foothold | None:
        if self._put_off is not None:
            (quantity, entries, rtol), self._put_off = self._put_off, None
            super().estimate(quantity, entries, rtol, Outcome.unknown(quantity))
        return self._base

    @base.setter
    def base(self, base: Foothold | None) -> None:
        self._base = base

    def estimate(self, quantity: Quantity, entries: Indices, rtol: float, outcome: Outcome) -> None:
        if not len(entries):
            return
        is_first, self._is_first = self._is_first, False
        if not (quantity.follows_mass(entries) and (is_first or self.inner.base)):
            return super().estimate(quantity, entries, rtol, outcome)
        light = copy(quantity)
        light.heavy = False
        self.inner.estimate(light, entries, rtol, outcome)
        value, error = (part[entries].reshape(len(entries), -1) for part in outcome[:2])
        unmet = np.array([bool(outcome.causes[k]) for k in entries.tolist()]) | np.isnan(value).any(axis=1)
        if quantity.logarithmic:  # what has decayed to the error of Z keeps its digits only about the whole of m∞
            unmet |= (error > rtol * abs(value)).any(axis=1)
        if not unmet.any():
            self._put_off = (quantity, entries, rtol) if is_first else self._put_off
            return
        whole = Outcome.unknown(quantity)
        super().estimate(quantity, entries if is_first else entries[unmet], rtol, whole)
        for k in entries[unmet].tolist():
            if whole.error[k].max() < outcome.error[k].max() or np.isnan(outcome.value[k]).any():
                outcome.adopt(k, whole, k)


def shown_run(estimator: Estimator) -> Run | None:
    """Return the finest run that holds the mass, though perhaps not all of m∞."""
    if isinstance(estimator, TwoBoxes) and estimator.inner.base:
        return estimator.inner.finest
    return estimator.base and estimator.finest
