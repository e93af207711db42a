"""Refining grid, time steps and box until a quantity is known to a tolerance, and bounding its error."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.errors import NoEquilibriumError
from fpsolve.pde.extrapolation import Extrapolation
from fpsolve.pde.fit import spilling, towers
from fpsolve.pde.march import TooCostly
from fpsolve.pde.quantity import Quantity
from fpsolve.pde.run import Run
from fpsolve.pde.solvers import Resting
from fpsolve.pde.tower import Tower

TIGHTEST = 3e-13  # the tolerance of a step below which round-off takes over
CAUSES = (
    "finer grids would pass the work limit or gain nothing",
    "shorter time steps would pass the work limit or gain nothing",
    "the tails reach beyond any box within the work limit",
)
NO_BOX = "no box within the work limit holds the integrand"
NO_CONVERGENCE = "the grids within the work limit show no convergence"


class Outcome(NamedTuple):
    """Values and error bounds, in shape (entries, ...). `causes` says why an entry misses rtol, if it does."""

    value: Array
    error: Array
    causes: list[str]

    @staticmethod
    def unknown(quantity: Quantity) -> "Outcome":
        """Return an outcome in which nothing is settled yet."""
        shape = (len(quantity.rows), *quantity.shape)
        return Outcome(np.full(shape, np.nan), np.full(shape, np.nan), [NO_BOX] * shape[0])


class _Attempt(NamedTuple):
    """What one rung of a tower gives. `loads` has the errors of grid, time and box over the error allowed."""

    tower: Tower
    rung: int
    value: Array
    error: Array
    worthwhile: Array  # the largest error that still means something
    loads: Array


class Ladder:
    """Estimates quantities of one solution.

    The first estimate fixes a base tower. Every later one starts from that, and not from what other estimates
    have refined, so no result depends on what was asked for in between.
    """

    def __init__(self, solver: Resting, box: Array) -> None:
        self.solver, self.box, self.corrections = solver, box, 0
        self.base: tuple[Tower, int] | None = None

    @property
    def finest(self) -> Run:
        """The finest run of the base tower."""
        assert self.base is not None
        return self.base[0].run(self.base[1])

    def estimate(self, quantity: Quantity, entries: Indices, rtol: float, outcome: Outcome) -> None:
        """Fill in those entries of the outcome that can be settled."""
        solver, box = self.solver, self.box
        if self.base is not None and len(entries):
            run = self.finest
            held = ~spilling(run, quantity, entries, rtol / 10).any(axis=(1, 2))
            if held.any():
                _record(outcome, entries[held], _climb(*self.base, quantity, entries[held], rtol))
            entries = entries[~held]
            box = solver.terrain.domain.clip(run.grid.box + 0.2 * np.diff(run.grid.box) * (-1, 1))
        if len(entries):
            for tower, served in towers(solver, box, quantity, entries, rtol):
                attempt = _climb(tower, tower.top, quantity, served, rtol)
                if self.base is None and attempt is not None:
                    if self._correct(attempt):
                        return self.estimate(quantity, entries, rtol, outcome)
                    self.base, self.solver = (attempt.tower, attempt.rung), attempt.tower.solver
                _record(outcome, served, attempt)

    def _correct(self, attempt: _Attempt) -> bool:
        """Change the solver, and say so, if the finest grids show that it aimed at the wrong equilibrium."""
        tower = attempt.tower
        better = tower.solver.corrected([tower.run(k) for k in range(attempt.rung - 2, attempt.rung + 1)])
        if better is None:
            return False
        self.solver, self.corrections = better, self.corrections + 1
        if self.corrections > 3:
            raise NoEquilibriumError("the grids disagree on which equilibrium the flow ends in")
        return True


def _record(outcome: Outcome, entries: Indices, attempt: _Attempt | None) -> None:
    for k, entry in enumerate(entries):
        if attempt is None or not (attempt.error[k] <= attempt.worthwhile[k]).all():
            outcome.causes[entry] = NO_CONVERGENCE
            continue
        outcome.value[entry], outcome.error[entry] = attempt.value[k], attempt.error[k]
        loads = attempt.loads[:, k]
        outcome.causes[entry] = CAUSES[loads.argmax()] if loads.sum() > 1 else ""


def _climb(tower: Tower, rung: int, quantity: Quantity, entries: Indices, rtol: float) -> _Attempt | None:
    """Mend the largest error that can be mended, until the sum is within rtol or nothing more helps."""
    best, checked, stalls, widenings, hopeless = None, rung, 0, 0, False
    for _ in range(100):
        try:
            limit = Extrapolation(tower, rung, quantity, entries, rtol)
            steps, stepping = len(tower.run(rung).step_ends), tower.stepping
            can_climb = tower.affords(rung + 1 + 4 * hopeless, steps)
            unmet = limit.loads(limit.grid_error) > 0.6
            may_widen = widenings < 8 and not quantity.heavy
            # The trial runs were coarser, and may have misplaced an integrand.
            if unmet.any() and may_widen and rung > tower.top:
                spills = spilling(tower.run(rung), quantity, entries[unmet], 30 * rtol)
                if spills.any() and (wider := _widened(tower, rung - 1, spills)).affords(rung, steps):
                    tower, rung, widenings = wider, rung - 1, widenings + 1
                    continue
            # Twins cost more than a rung, so they wait until the grids agree, or have long failed to.
            if unmet.any() and rung < checked + 3 and can_climb:
                rung += 1
                continue
            now, checked = _attempt(limit), rung
        except TooCostly:
            break
        previous, best = best, _merged(best, now)
        totals = best.loads.sum(axis=0)
        if (totals <= 1).all():
            break
        # Slow gains that are far from enough deserve only a part of the budget.
        if previous is not None and previous.tower is tower:
            hopeless = bool((totals[totals > 1] > np.maximum(300, previous.loads.sum(axis=0)[totals > 1] / 5)).all())
        # Close to round-off, errors that have stopped falling will not start again.
        if previous is not None and rtol * totals.max() < 1e-7:
            stalls = 0 if (totals < 0.7 * previous.loads.sum(axis=0)).any() else stalls + 1
        if stalls > 1:
            break
        grid, time, box = np.minimum(now.loads[:, totals > 1], 1e300)
        if not may_widen and (grid + time < box).all():
            break
        if (box > np.maximum(0.2, np.maximum(grid, time))).any() and may_widen:
            wider = _widened(tower, rung, spilling(tower.run(rung), quantity, entries[totals > 1], rtol))
            if wider.affords(rung, steps):
                tower, widenings = wider, widenings + 1
                continue
        # Extrapolation magnifies uneven time errors, so these count even when the grid's error is larger.
        if (urgent := time > np.maximum(0.4, 0.02 * grid)).any() and stepping.tolerance > TIGHTEST:
            factor = float(np.clip(0.1 / time[urgent].max(), 1e-3, 0.25))
            if tower.affords(rung - 1, steps * factor ** (-1 / stepping.order)):
                exponents = quantity.exponents(entries[totals > 1])
                stepping = stepping._replace(
                    tolerance=max(stepping.tolerance * factor, TIGHTEST),
                    exponents=tuple({*stepping.exponents, float(exponents.min()), float(exponents.max())}),
                )
                tower = replace(tower, top=rung, stepping=stepping)
                continue
        # Where the other errors cannot be mended, a grid error below them is small enough.
        if (grid < np.where(time + box < 0.8, 0.0, time + box)).all() or not can_climb:
            break
        rung += 1
    return best


def _attempt(limit: Extrapolation) -> _Attempt:
    errors = np.array([limit.grid_error, limit.time_error(), limit.box_error()])
    loads = np.array([limit.loads(error) for error in errors])
    return _Attempt(limit.tower, limit.rung, limit.value, errors.sum(axis=0), limit.worthwhile, loads)


def _merged(old: _Attempt | None, new: _Attempt) -> _Attempt:
    """Return the new attempt, with those entries of the old one that were clearly better."""
    if old is None:
        return new
    # An old entry that the new one contradicts was wrong, however small its bound.
    with np.errstate(invalid="ignore"):
        agrees = ~(abs(old.value - new.value) > old.error + new.error).reshape(len(new.value), -1).any(axis=1)
    before, after = old.loads.sum(axis=0), new.loads.sum(axis=0)
    kept = agrees & (after > 1) & (before < after) & (before * 30 > after)
    wide = kept.reshape(-1, *[1] * (new.value.ndim - 1))
    value, error, worthwhile = (np.where(wide, a, b) for a, b in zip(old[2:5], new[2:5], strict=True))
    return _Attempt(new.tower, new.rung, value, error, worthwhile, np.where(kept, old.loads, new.loads))


def _widened(tower: Tower, rung: int, spills: Mask) -> Tower:
    """Return the tower with more of the same cells: a third more on each spilling side, or a seventh on all."""
    shares = spills.any(axis=0) / 3 if spills.any() else tower.solver.terrain.domain.is_free * np.full(2, 1 / 7)
    units = np.ceil(tower.units * (1 + shares.sum(axis=1)))
    shares = shares * ((units / tower.units - 1) / np.maximum(shares.sum(axis=1), 1e-9))[:, None]
    box = tower.box + shares * np.diff(tower.box) * (-1, 1)
    return replace(tower, solver=tower.solver.covering(box), box=box, units=tuple(map(int, units)), top=rung)
