"""A solved problem, from which any quantity can be estimated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Expired, Outcome
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.two_boxes import shown_run
from fpsolve.accuracy.unchanged import FirstValues
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run
from fpsolve.errors import ConvergenceError, warn_of_accuracy
from fpsolve.model.equation import Equation
from fpsolve.runtime.deadline import TIME_UP, limited, present_limit
from fpsolve.space.grid import Domain
from fpsolve.tails.tails import Tails

UNRESOLVED = "no grid within the work limit resolves this problem; give a box and cells"


@dataclass(frozen=True, eq=False)
class Solution:
    """An estimator for each stretch of `times`: time zero, if asked for, is solved apart from the flow.

    An equilibrium counts as one time, at infinity. `tails` is None if no axis is free.
    """

    equation: Equation
    times: Array
    rtol: float
    estimators: tuple[Estimator, ...]
    tails: Tails | None
    max_seconds: float | None = field(default_factory=present_limit)  # for each later question
    _first_values: list[FirstValues] = field(default_factory=list)  # one, which copies of the solution share

    @property
    def domain(self) -> Domain:
        return self.equation.domain

    def require_unchanged(self) -> None:
        """Refuse to go on if the user's own code no longer gives what it did at the first estimate."""
        if self._first_values:
            return self._first_values[0].require_unchanged()
        self._first_values.append(FirstValues(self.estimators[-1].solver, self.estimators[-1].box, self.times))

    @property
    def finest(self) -> Run:
        """The finest run of the last stretch."""
        if self.estimators[-1].base is None:
            raise ConvergenceError(TIME_UP if isinstance(self.estimators[-1], Expired) else UNRESOLVED)
        return self.estimators[-1].finest

    @property
    def shown(self) -> Run:
        """The same, or one that holds the mass and not all of m∞."""
        return shown_run(self.estimators[-1]) or self.finest

    def rows(self, moments: Indices) -> Indices:
        """Return the row of its own run that holds each of these indices of `times`."""
        return np.maximum(moments - (len(self.estimators) - 1), 0)

    def estimate(
        self, quantity: Quantity, moments: Indices, wanted: Mask | None = None, rtol: float | None = None
    ) -> Outcome:
        """Return the wanted entries of a quantity, which belong to the given indices of `times`."""
        self.equation.require(quantity.needs, quantity.name)
        self.require_unchanged()
        quantity.heavy |= self.tails is not None and self.tails.heavy
        outcome, wanted = Outcome.unknown(quantity), np.ones(len(moments), bool) if wanted is None else wanted
        stretches = np.minimum(moments, len(self.estimators) - 1)
        with limited(self.max_seconds):
            for k, estimator in reversed(list(enumerate(self.estimators))):
                if k + 1 < len(self.estimators) and estimator.base is None:  # the start shares the flow's limit
                    estimator.solver = replace(estimator.solver, target=self.estimators[-1].solver.target)
                estimator.estimate(quantity, np.flatnonzero(wanted & (stretches == k)), rtol or self.rtol, outcome)
        return outcome


class Pinned:
    """Values from runs that the user's own cells or steps fixed, one for each stretch of times.

    Their error is their distance from a free solution, plus the error of that.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs

    def compare(self, quantity: Quantity, moments: Indices, reference: Outcome) -> Outcome:
        value = np.full_like(reference.value, np.nan)
        settled = ~np.isnan(reference.value.reshape(len(moments), -1)).any(axis=1)
        for k, run in enumerate(self.runs):
            entries = np.flatnonzero(settled & (np.minimum(moments, len(self.runs) - 1) == k))
            if len(entries):
                value[entries] = quantity.read(run, entries).values
        with np.errstate(invalid="ignore"):
            return Outcome(value, abs(value - reference.value) + reference.error, reference.causes)


def arranged(outcome: Outcome, shape: tuple[int, ...]) -> tuple[Array, Array, Any]:
    """Return values, errors, and reasons for the values that are NaN, in a shape."""
    reasons = np.where(np.isnan(outcome.value), np.array(outcome.causes, dtype=object), "")
    return outcome.value.reshape(shape), outcome.error.reshape(shape), reasons.reshape(shape)


def warn_if_short(causes: Sequence[str], rtol: float, stacklevel: int = 3) -> None:
    """Give the one warning that says why some results miss the tolerance."""
    if named := dict.fromkeys(filter(None, causes)):
        warn_of_accuracy(
            f"rtol = {rtol:g} is out of reach, and the error bars say what was reached: {'; '.join(named)}",
            stacklevel=stacklevel,
        )
