"""Noticing that code which could not be traced has changed since a solve, as it does when a loop moves a variable on.

A result solves more when it is asked, and would then mix two problems.
"""

from collections.abc import Iterator

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import Measure, lengths, scattered
from fpsolve.terms.energy import Energy, form_of, own_potential

POINTS = 16
CHANGED = "{} has changed since the solve, and cannot be read as a formula; solve again, or bind its variables"

ROUND_OFF = 1e-12  # relative: a sum over threads may differ by this from call to call
MOMENTS = (0.3, 1.0)  # shares of the last time, at which a function of time is looked at


class FirstValues:
    """The values that the user's own code has at a few points of a box, when it is first looked at."""

    def __init__(self, solver: SteadySolver, box: Array, times: Array) -> None:
        regularity, law = solver.regularity, solver.start and solver.start.law
        terms = regularity.problem.energy.terms()
        schedule = [D] if isinstance(D := regularity.problem.schedule, Function) else []
        functions = [*regularity.problem.functions, *schedule, *(law.functions if law else ())]
        self._functions = [f for f in functions if callable(f.source)]
        self._moments = [part for part in form_of(terms).moments if callable(part.outer.source)]
        self._energies: list[Energy] = [term for _, term in terms if term.runs_own_code]
        self._box, self._periods, self._time = box, regularity.domain.periods, float(np.nan_to_num(times[-1], posinf=0))
        self._first = list(self._values())

    def require_unchanged(self) -> None:
        for (name, now), (_, first) in zip(self._values(), self._first, strict=True):
            if not np.allclose(now, first, rtol=ROUND_OFF, atol=0, equal_nan=True):
                raise InputError(CHANGED.format(name))

    def _values(self) -> Iterator[tuple[str, Array]]:
        if not (self._functions or self._moments or self._energies):
            return
        x = self._box[:, :1] + lengths(self._box)[:, None] * scattered(len(self._box), POINTS + 1)[:, 1:]
        m = Measure(tuple(x), np.full(POINTS, 1 / POINTS), self._periods)
        for f in self._functions:
            yield f.role, np.array([f.at(share * self._time)(*x[: f.dimension]) for share in MOMENTS])
        for term in self._moments:
            yield term.outer.role, term.outer(*(np.array(np.mean(f(*x))) for f in term.functions))
        for energy in self._energies:
            yield type(energy).__name__, own_potential(energy, m, *x)
