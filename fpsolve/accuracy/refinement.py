"""Refining grid, time steps and box, until some entries of a quantity are known to a tolerance."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.extrapolation import Agreement, Extrapolation, Glance, Readings
from fpsolve.accuracy.grid_sequence import GridSequence
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.trial import spilling
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.output.progress import progress, pulse
from fpsolve.runtime.deadline import OutOfTime, has_passed, sparing
from fpsolve.schemes.march import TIGHTEST, TooCostly
from fpsolve.space.grid import SIDES

MOST_ROUNDS, WIDENINGS = 100, 8
# A load is an error over the error allowed, so those of grid, steps, box and equilibrium add up to one at most.
GRID_SHARE = 0.6  # the load up to which the grids are left alone, since steps and box mostly fit in the rest
CROWDING = 0.85  # a load of steps and box that leaves the grids too little
NEARLY_ALL = 0.9  # and one that no grid can make up for
TIME_SHARE = 0.4  # a load below which tighter steps gain nothing
MAGNIFIED, FAR_FROM_MET = 0.1, 3.0  # extrapolation can turn a tenth of a grid's load this large into one of time
NEAR_LIMIT = 0.02  # the relative error of the grids below which a control run on them is believed
SEVERAL_LEVELS = 100.0  # a load that takes several levels to mend
UNCHECKED_LEVELS = 3  # that may pass without control runs
SPILL, MOST_SPILL = 30.0, 0.01  # of rtol, and at most: a share of an integrand at a wall that the trials misplaced
HOPELESS, HOPELESS_LEVELS = 300.0, 3  # such a load that does not halve with each level must afford so many more
NEAR_ROUND_OFF, LEAST_GAIN = 1e-7, 0.7  # a relative error that small which falls by less has stopped falling
AIMED_LOAD, MOST_TIGHTER, LEAST_TIGHTER = 0.2, 1e-3, 0.3  # for tighter steps, and the bounds of the factor
SPILLING_SIDE, EVERY_SIDE = 1 / 3, 1 / 7  # of the box: what is added where it spills, or else everywhere
CONTRADICTING = 30.0  # an old bound that much smaller than the new one was luck
EXACT_STEPS = 40  # that cost as much as the dearest march that is exact in time
LARGE = 1e300  # in place of an infinite load, so that sums can be compared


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
        self._unchecked: Extrapolation | None = None  # the last limit, if it has had no control runs yet

    @progress("refine")
    def run(self) -> Attempt | None:
        """Return the best that was reached, or None if no run was within the budget."""
        with suppress(TooCostly, OutOfTime), np.errstate(all="ignore"):
            try:
                with sparing():
                    self._rounds()
            except OutOfTime:
                if self._unchecked is not None:
                    self._check(self._unchecked)
        return self.best

    def _rounds(self) -> None:
        known: Readings = {}
        judge = Agreement if self.sequence.space.high_order else Extrapolation
        for _ in range(MOST_ROUNDS):
            pulse()
            if self._settle_at_a_glance(known):
                return
            estimate = judge(self.sequence, self.level, self.quantity, self.entries, self.rtol, known)
            loads = estimate.loads(estimate.grid_error)
            if not self.sequence.space.can_converge(self.level, loads.max()):
                return
            self._unchecked = estimate
            if not (self._mend_grid(loads) or self._mend_any(estimate)):
                return

    def _settle_at_a_glance(self, known: Readings) -> bool:
        """Try the cheapest bound of a smooth flow, until separate control runs have been needed."""
        sequence = self.sequence
        if self.best or not (sequence.space.high_order and sequence.solver.smooth_start) or sequence.jumps_in_time:
            return False
        glance = Glance(sequence, self.level, self.quantity, self.entries, self.rtol, known)
        if self._mass_load(glance) or (error := glance.error()) is None:
            return False
        loads = np.outer([1.0, 0.0, 0.0, 0.0], glance.loads(error))
        self.best = Attempt(sequence, self.level, glance.value, error, glance.worthwhile, glance.asked, loads)
        return True

    def _mend_grid(self, loads: Array) -> bool:
        """Go on without control runs, which cost more than a level, until the grids agree or have long failed to."""
        unmet = self.entries[loads > GRID_SHARE]
        if not len(unmet):
            return False
        if self.level > self.sequence.first_level and self._widenings:
            # The trial runs were coarser, and may have misplaced an integrand.
            spills = spilling(self.sequence.run(self.level), self.quantity, unmet, min(SPILL * self.rtol, MOST_SPILL))
            if spills.any() and self._widen(spills, self.level - 1):
                return True
        # Where levels are dear and several are still to come, a fault of steps or box is best found early.
        dear = len(self.sequence.units) > 1 and SEVERAL_LEVELS < loads.max() < NEAR_LIMIT / self.rtol
        check_is_due = (dear and self.best is None) or self.level >= self._checked + UNCHECKED_LEVELS
        return (self.sequence.space.high_order or not check_is_due) and self._refine()

    def _check(self, estimate: Extrapolation) -> tuple[Attempt, Array]:
        """Take the control runs of a limit. Return the best attempt so far, and the loads of this one."""
        others = estimate.time_error(), estimate.box_error(), estimate.critical_error()
        loads = np.array([estimate.loads(error) for error in (estimate.grid_error, *others)])
        loads[1] = np.maximum(loads[1], self._mass_load(estimate))
        error, sequence, level = sum(others, estimate.grid_error), estimate.sequence, estimate.level
        now = Attempt(sequence, level, estimate.value, error, estimate.worthwhile, estimate.asked, loads)
        self.best, self._checked, self._unchecked = _merged(self.best, now), level, None
        return self.best, loads

    def _mend_any(self, estimate: Extrapolation) -> bool:
        previous, (best, loads) = self.best, self._check(estimate)
        unmet = best.loads.sum(axis=0) > 1
        if not unmet.any() or (previous is not None and self._stalled(previous, best, unmet)):
            return False
        grid, time, box, critical = np.minimum(loads[:, unmet], LARGE)
        if (grid + time + box < critical).all() or (not self._widenings and (grid + time < box).all()):
            return False
        # A control run on grids that are far from their limit says little.
        believed = (time + box > CROWDING) & (grid < np.maximum(NEAR_LIMIT / self.rtol, np.maximum(time, box)))
        if (believed & (box > time)).any():
            spills = spilling(self.sequence.run(self.level), self.quantity, self.entries[unmet], self.rtol)
            if self._widen(spills, self.level):
                return True
        magnified = (time > MAGNIFIED * grid) & (grid > FAR_FROM_MET)
        urgent = (time > TIME_SHARE) & (believed | magnified)
        if urgent.any() and self._tighten(time[urgent].max(), self.entries[unmet]):
            return True
        # Where the other errors cannot be mended, a grid error below them is small enough.
        small_enough = (time + box >= NEARLY_ALL) & (grid < time + box)
        return not small_enough.all() and self._refine()

    def _mass_load(self, estimate: Extrapolation) -> float:
        """Return the error of the mass over rtol if it is above one, or else zero. It counts against the steps."""
        if self.sequence.solver.scheme.space:  # there it is the grid's, and is extrapolated away
            return 0.0
        run = estimate.sequence.run(estimate.level)
        load = run.mass_error / max(self.rtol, run.noise)
        return load if load > 1 else 0.0

    def _stalled(self, old: Attempt, new: Attempt, unmet: Mask) -> bool:
        before, after = old.loads.sum(axis=0)[unmet], new.loads.sum(axis=0)[unmet]
        if old.sequence is new.sequence:
            self._hopeless = bool((after > np.maximum(HOPELESS, before / 2 ** (new.level - old.level))).all())
        # Close to round-off, errors that have stopped falling will not start again.
        if self.rtol * after.max() < NEAR_ROUND_OFF:
            self._stalls = 0 if (after < LEAST_GAIN * before).any() else self._stalls + 1
        return self._stalls > 1

    @property
    def _steps(self) -> int:
        run = self.sequence.run(self.level)
        return len(run.step_ends) if run.is_stepped else min(len(run.step_ends), EXACT_STEPS)

    def _refine(self) -> bool:
        # Slow gains that are far from enough deserve only a part of the budget.
        affordable = self.sequence.affords(self.level + (HOPELESS_LEVELS if self._hopeless else 1), self._steps)
        affordable = affordable and math.prod(self.sequence.shape(self.level + 1)) <= self.quantity.most_cells
        self.level += affordable
        return affordable

    def _tighten(self, load: float, entries: Indices) -> bool:
        stepping, factor = self.sequence.stepping, float(np.clip(AIMED_LOAD / load, MOST_TIGHTER, LEAST_TIGHTER))
        steps = self._steps * factor ** (-1 / stepping.order)
        if stepping.tolerance <= TIGHTEST or not self.sequence.affords(self.level - 1, steps):
            return False
        exponents = self.quantity.exponents(entries)
        stepping = stepping._replace(
            tolerance=max(stepping.tolerance * factor, TIGHTEST),
            exponents=tuple({*stepping.exponents, float(exponents.min()), float(exponents.max())}),
        )
        self.sequence = replace(self.sequence, first_level=self.level, stepping=stepping)
        return True

    def _widen(self, spills: Mask, level: int) -> bool:
        """Add more of the same cells on each spilling side, or else on all free ones."""
        sequence, free = self.sequence, self.sequence.domain.is_free
        shares = spills.any(axis=0) * SPILLING_SIDE if spills.any() else free * np.full(2, EVERY_SIDE)
        units = np.ceil(sequence.units * (1 + shares.sum(axis=1)))
        shares = shares * ((units / sequence.units - 1) / (shares.sum(axis=1) + 1e-300))[:, None]  # in whole cells
        box = sequence.box + shares * np.diff(sequence.box) * SIDES
        wider = replace(sequence, box=box, units=tuple(map(int, units)), first_level=level)
        if not (self._widenings and wider.affords(self.level - 1, self._steps)):
            return False
        self.sequence, self.level = replace(wider, solver=sequence.solver.covering(box)), level
        self._widenings -= 1
        return True


def best_attempt(
    sequence: GridSequence, level: int, quantity: Quantity, entries: Indices, rtol: float
) -> Attempt | None:
    """Refine a grid sequence from a level. Where it falls short, or does not suit the quantity, its fallback does."""
    first, fallback = None, sequence.fallback
    if fallback is None or (quantity.pointwise and not quantity.rough):
        first = Refinement(sequence, level, quantity, entries, rtol).run()
    if fallback is None or (first is not None and (sequence.space.is_last or first.loads.sum(axis=0).max() <= 1)):
        return first
    second = Refinement(fallback, fallback.first_level, quantity, entries, rtol).run()
    return _merged(first, second) if second else first if has_passed() else None


def _merged(old: Attempt | None, new: Attempt) -> Attempt:
    """Return the new attempt, with those entries of the old one that were clearly better."""
    if old is None:
        return new
    # An old entry that the new one contradicts was wrong, however small its bound.
    with np.errstate(invalid="ignore"):
        agrees = ~(abs(old.value - new.value) > old.error + new.error).reshape(len(new.value), -1).any(axis=1)
    before, after = old.loads.sum(axis=0), new.loads.sum(axis=0)
    kept = agrees & (after > 1) & (before < after) & (before * CONTRADICTING > after)
    wide = kept.reshape(-1, *[1] * (new.value.ndim - 1))
    return new._replace(
        value=np.where(wide, old.value, new.value),
        error=np.where(wide, old.error, new.error),
        worthwhile=np.where(wide, old.worthwhile, new.worthwhile),
        asked=np.where(wide, old.asked, new.asked),
        loads=np.where(kept, old.loads, new.loads),
    )
