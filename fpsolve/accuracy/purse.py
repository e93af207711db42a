"""The work that one estimate may take in all. It is reckoned from cells and steps, and never by the clock."""

import math

from fpsolve.accuracy.grid_sequence import GridSequence

# Evaluations of φ′ in a cell, by dimension. One costs some tens of nanoseconds.
WORK = {1: 1.5e8, 2: 2.2e8, 3: 8e8}
USUAL_RTOL, STRICT = 1e-6, 5.0  # whoever asks for less than this will wait so many times as long
SET_UP, BLURRED_SET_UP = 30, 400  # evaluations that a run costs before its first step; a blur takes a quadrature
WITH_CONTROLS = 1.7  # a further level, with its share of the control runs, over that level alone
WHOLE_SEQUENCE = {1: 6.0, 2: 3.5, 3: 3.0}  # all levels and control runs, over the finest level alone


class Purse:
    """Runs that an earlier estimate has left count as well, so that no result depends on what was asked before."""

    def __init__(self, dimension: int, rtol: float, effort: float = 1.0) -> None:
        self.left = WORK[dimension] * effort * (STRICT if rtol < USUAL_RTOL else 1.0)
        self._paid: set[GridSequence] = set()

    def charge(self, sequence: GridSequence, level: int, steps: float) -> None:
        """Pay for the levels and the control runs of a sequence, unless that has been done."""
        if sequence not in self._paid:
            self._paid.add(sequence)
            self.left -= WHOLE_SEQUENCE[len(sequence.units)] * _work(sequence, level, steps)

    def buys_sequence(self, sequence: GridSequence, level: int, steps: float) -> bool:
        """Pay for a new sequence if enough is left, and say so."""
        if enough := WHOLE_SEQUENCE[len(sequence.units)] * _work(sequence, level, steps) <= self.left:
            self.charge(sequence, level, steps)
        return enough

    def buys_level(self, sequence: GridSequence, level: int, steps: float) -> bool:
        """Pay for one more level if enough is left, and say so."""
        if enough := (work := WITH_CONTROLS * _work(sequence, level, steps)) <= self.left:
            self.left -= work
        return enough


def _work(sequence: GridSequence, level: int, steps: float) -> float:
    set_up = BLURRED_SET_UP if sequence.solver.blurred else SET_UP
    return math.prod(sequence.shape(level)) * (steps * sequence.stepping.evaluations + set_up)
