"""Refining grid, time steps and box, until some entries of a quantity are known to a tolerance."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.extrapolation import Agreement, Extrapolation, Readings
from fpsolve.accuracy.grid_sequence import LAST_CORRECTED, GridSequence
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.trial import spilling
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.output.progress import progress, pulse
from fpsolve.schemes.march import TooCostly

TIGHTEST = 3e-13  # the tolerance of a step below which round-off takes over
WIDENINGS = 8


class Attempt(NamedTuple):
    """What one level gives. `loads` has the errors of grid, time, box and equilibrium over the error allowed."""

    sequence: GridSequence
    level: int
    value: Array
    error: Array
    worthwhile: Array  # the largest error that still means something
    asked: Array  # the error that rtol asks for, even if round-off allows none so small
    loads: Array


class Refinement:
    """Mends the largest error that can be mended, until their sum is within rtol or nothing more helps."""

    def __init__(self, sequence: GridSequence, level: int, quantity: Quantity, entries: Indices, rtol: float) -> None:
        self.sequence, self.level, self.quantity, self.entries, self.rtol = sequence, level, quantity, entries, rtol
        self.best: Attempt | None = None
        self._widenings = 0 if quantity.heavy else WIDENINGS
        self._checked = level  # where the control runs were last run
        self._stalls, self._hopeless = 0, False

    @progress("refine")
    def run(self) -> Attempt | None:
        """Return the best that was reached, or None if no run was within the budget."""
        known: Readings = {}
        judge = Agreement if self.sequence.stepping.deferred else Extrapolation
        with suppress(TooCostly), np.errstate(all="ignore"):
            for _ in range(100):
                pulse()
                limit = judge(self.sequence, self.level, self.quantity, self.entries, self.rtol, known)
                loads = limit.loads(limit.grid_error)
                # Corrected grids that would not converge in time, even at a digit for each level, are given up.
                if self.sequence.stepping.deferred and loads.max() > 10.0 ** (LAST_CORRECTED - self.level):
                    break
                if not (self._mend_grid(loads) or self._mend_any(limit)):
                    break
        return self.best

    def _mend_grid(self, loads: Array) -> bool:
        """Go on without control runs, which cost more than a level, until the grids agree or have long failed to."""
        unmet = self.entries[loads > 0.6]
        if not len(unmet):
            return False
        if self.level > self.sequence.top and self._widenings:
            # The trial runs were coarser, and may have misplaced an integrand.
            spills = spilling(self.sequence.run(self.level), self.quantity, unmet, min(30 * self.rtol, 0.01))
            if spills.any() and self._widen(spills, self.level - 1):
                return True
        # Where levels are dear and several are still to come, a fault of steps or box is best found early.
        early = self.best is None and len(self.sequence.units) > 1 and 100 < loads.max() < 0.02 / self.rtol
        return (self.sequence.stepping.deferred or (not early and self.level < self._checked + 3)) and self._refine()

    def _mend_any(self, limit: Extrapolation) -> bool:
        others = limit.time_error(), limit.box_error(), limit.critical_error()
        loads = np.array([limit.loads(error) for error in (limit.grid_error, *others)])
        loads[1] = np.maximum(loads[1], self._mass_load())
        previous, self._checked = self.best, self.level
        error = sum(others, limit.grid_error)
        now = Attempt(self.sequence, self.level, limit.value, error, limit.worthwhile, limit.asked, loads)
        self.best = _merged(previous, now)
        unmet = self.best.loads.sum(axis=0) > 1
        if not unmet.any() or (previous is not None and self._stalled(previous, self.best, unmet)):
            return False
        grid, time, box, reference = np.minimum(loads[:, unmet], 1e300)
        if (grid + time + box < reference).all() or (not self._widenings and (grid + time < box).all()):
            return False
        # A control run on grids that are far from their limit says little, and extrapolation magnifies time errors.
        believed = (time + box > 0.85) & (grid < np.maximum(0.02 / self.rtol, np.maximum(time, box)))
        if (believed & (box > time)).any():
            spills = spilling(self.sequence.run(self.level), self.quantity, self.entries[unmet], self.rtol)
            if self._widen(spills, self.level):
                return True
        urgent = (time > 0.4) & (believed | ((time > 0.1 * grid) & (grid > 3)))
        if urgent.any() and self._tighten(time[urgent].max(), self.entries[unmet]):
            return True
        # Where the other errors cannot be mended, a grid error below them is small enough.
        return not (grid < np.where(time + box < 0.9, 0.0, time + box)).all() and self._refine()

    def _mass_load(self) -> float:
        """Return the error of the mass over rtol if it is above one, or else zero. It counts against the steps."""
        run = self.sequence.run(self.level)
        load = run.mass_error / max(self.rtol, run.noise)
        return load if load > 1 else 0.0

    def _stalled(self, old: Attempt, new: Attempt, unmet: Mask) -> bool:
        before, after = old.loads.sum(axis=0)[unmet], new.loads.sum(axis=0)[unmet]
        if old.sequence is new.sequence:
            self._hopeless = bool((after > np.maximum(300, before / 2 ** (new.level - old.level))).all())
        # Close to round-off, errors that have stopped falling will not start again.
        if self.rtol * after.max() < 1e-7:
            self._stalls = 0 if (after < 0.7 * before).any() else self._stalls + 1
        return self._stalls > 1

    @property
    def _steps(self) -> int:
        return len(self.sequence.run(self.level).step_ends)

    def _refine(self) -> bool:
        # Slow gains that are far from enough deserve only a part of the budget.
        affordable = self.sequence.affords(self.level + (3 if self._hopeless else 1), self._steps)
        affordable = affordable and math.prod(self.sequence.shape(self.level + 1)) <= self.quantity.most_cells
        self.level += affordable
        return affordable

    def _tighten(self, load: float, entries: Indices) -> bool:
        stepping, factor = self.sequence.stepping, float(np.clip(0.2 / load, 1e-3, 0.3))
        steps = self._steps * factor ** (-1 / stepping.order)
        if stepping.tolerance <= TIGHTEST or not self.sequence.affords(self.level - 1, steps):
            return False
        exponents = self.quantity.exponents(entries)
        stepping = stepping._replace(
            tolerance=max(stepping.tolerance * factor, TIGHTEST),
            exponents=tuple({*stepping.exponents, float(exponents.min()), float(exponents.max())}),
        )
        self.sequence = replace(self.sequence, top=self.level, stepping=stepping)
        return True

    def _widen(self, spills: Mask, level: int) -> bool:
        """Add more of the same cells: a third more on each spilling side, or else a seventh on all."""
        sequence = self.sequence
        shares = (
            spills.any(axis=0) / 3 if spills.any() else sequence.solver.regularity.domain.is_free * np.full(2, 1 / 7)
        )
        units = np.ceil(sequence.units * (1 + shares.sum(axis=1)))
        shares = shares * ((units / sequence.units - 1) / np.maximum(shares.sum(axis=1), 1e-9))[:, None]
        box = sequence.box + shares * np.diff(sequence.box) * (-1, 1)
        wider = replace(sequence, box=box, units=tuple(map(int, units)), top=level)
        if not (self._widenings and wider.affords(self.level - 1, self._steps)):
            return False
        self.sequence, self.level = replace(wider, solver=sequence.solver.covering(box)), level
        self._widenings -= 1
        return True


def best_attempt(
    sequence: GridSequence, level: int, quantity: Quantity, entries: Indices, rtol: float
) -> Attempt | None:
    """Refine a grid sequence from a level. Where a corrected one falls short, the plain one behind it takes over."""
    if sequence.plain is None:
        return Refinement(sequence, level, quantity, entries, rtol).run()
    first = (
        Refinement(sequence, level, quantity, entries, rtol).run()
        if quantity.pointwise and not quantity.rough
        else None
    )
    if first is not None and first.loads.sum(axis=0).max() <= 1:
        return first
    second = Refinement(sequence.plain, sequence.plain.top, quantity, entries, rtol).run()
    return second and _merged(first, second)


def _merged(old: Attempt | None, new: Attempt) -> Attempt:
    """Return the new attempt, with those entries of the old one that were clearly better."""
    if old is None:
        return new
    # An old entry that the new one contradicts was wrong, however small its bound.
    with np.errstate(invalid="ignore"):
        agrees = ~(abs(old.value - new.value) > old.error + new.error).reshape(len(new.value), -1).any(axis=1)
    before, after = old.loads.sum(axis=0), new.loads.sum(axis=0)
    kept = agrees & (after > 1) & (before < after) & (before * 30 > after)
    wide = kept.reshape(-1, *[1] * (new.value.ndim - 1))
    value, error, worthwhile, asked = (np.where(wide, a, b) for a, b in zip(old[2:6], new[2:6], strict=True))
    return Attempt(new.sequence, new.level, value, error, worthwhile, asked, np.where(kept, old.loads, new.loads))
