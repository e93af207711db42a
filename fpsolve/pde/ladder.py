"""Refining grid, time steps and box until a quantity is known to a tolerance, and bounding its error."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.errors import NoEquilibriumError
from fpsolve.pde.fit import spilling, supports, towers
from fpsolve.pde.march import TooCostly
from fpsolve.pde.quantity import Quantity, Reading
from fpsolve.pde.richardson import WINDOW, extrapolate
from fpsolve.pde.run import Run
from fpsolve.pde.solvers import Resting
from fpsolve.pde.tower import Tower, multiple

TIME_SAFETY = 2.0
TIGHTEST = 3e-13  # the tolerance of a step below which round-off takes over
USELESS = 0.3  # beyond this relative error the grids are too coarse for their differences to bound anything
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
            run, free = self.finest, list(solver.terrain.domain.free)
            spills = spilling(run, quantity, entries, supports(run, quantity, entries, rtol), rtol)
            held = ~spills[:, free].any(axis=(1, 2))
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
    best, twin, stalls, widenings = None, rung - 2, 0, 0
    for _ in range(100):
        try:
            twin = twin if rung - twin < 5 else rung - 2
            now = _attempt(tower, rung, twin, quantity, entries, rtol)
        except TooCostly:
            break
        previous, best = best, _merged(best, now)
        unmet = ~(best.loads.sum(axis=0) <= 1)
        if not unmet.any():
            break
        grid, time, box = np.nan_to_num(now.loads[:, unmet], nan=1e300, posinf=1e300)
        if previous is not None:
            gained = best.loads.sum(axis=0) < 0.8 * previous.loads.sum(axis=0)
            # Close to round-off, errors that have stopped falling will not start again.
            stalls = 0 if gained.any() or (rtol * best.loads.sum(axis=0)).max() > 1e-7 else stalls + 1
            if stalls > 3:
                break
        steps, stepping = len(tower.run(rung).step_ends), tower.stepping
        # Twins on grids that are still far from the limit say little, so their errors wait their turn.
        urgent = np.maximum(0.25, 1e-3 * grid)
        if (box > urgent).any() and widenings < 5 and not quantity.heavy:
            wider = _widened(tower, rung)
            if wider.affords(wider.top, steps):
                tower, rung, twin, widenings = wider, wider.top, wider.top - 2, widenings + 1
                continue
        if (time > urgent).any() and stepping.tolerance > TIGHTEST:
            factor = float(np.clip(0.1 / time.max(), 1e-3, 0.25))
            if tower.affords(rung - 1, steps * factor ** (-1 / stepping.order)):
                exponents = quantity.exponents(entries[unmet])
                stepping = stepping._replace(
                    tolerance=max(stepping.tolerance * factor, TIGHTEST),
                    exponents=tuple({*stepping.exponents, float(exponents.min()), float(exponents.max())}),
                )
                tower = replace(tower, top=rung, stepping=stepping)
                continue
        # Where the other errors cannot be mended, a grid error below them is small enough.
        if (grid < np.where(time + box < 0.8, 0.0, time + box)).all() or not tower.affords(rung + 1, steps):
            break
        rung += 1
    return best


def _attempt(
    tower: Tower, rung: int, twin: int, quantity: Quantity, entries: Indices, rtol: float
) -> _Attempt:
    finest, solver = tower.run(rung), tower.solver
    rungs = range(max(0, rung - WINDOW - 2), rung + 1)
    readings = [quantity.read(tower.run(k), entries) for k in rungs]
    last: Reading = readings[-1]
    shape, scale = last.values.shape, last.scale + 0 * last.values
    noise = quantity.floor(finest, last)
    value, grid = extrapolate(
        tuple(map(multiple, rungs)),
        np.array([reading.values.ravel() for reading in readings]),
        noise.ravel(),
        scale.ravel(),
        solver.rough or quantity.rough,
        quantity.logarithmic,
    )
    value, errors = value.reshape(shape), np.zeros((3, *shape))
    errors[0] = (
        grid.reshape(shape)
        if (finest.grid.spacing <= np.minimum(solver.spacing, quantity.spacing)).all()
        else np.inf
    )

    def change(k: int, other: Run) -> Array:
        base = readings[k - rungs[0]].values
        with np.errstate(all="ignore"):
            difference = abs(quantity.read(other, entries).values - base)
            return (
                np.where(difference > 0, difference * abs(value / base), difference)
                if quantity.logarithmic
                else difference
            )

    if len(finest.step_ends):
        errors[1] = TIME_SAFETY * change(twin, tower.halved(twin))
    if solver.terrain.domain.free:
        errors[2] = quantity.box_safety * change(twin - 1, tower.widened(twin - 1))
    if quantity.logarithmic:
        scale = np.where(np.isfinite(value), abs(value), scale)
    errors = quantity.smoothed(np.nan_to_num(errors, nan=np.inf, posinf=np.inf))
    with np.errstate(all="ignore"):
        loads = (
            (errors / np.maximum(rtol * scale, 30 * noise + 1e-320)).reshape(3, len(entries), -1).max(axis=2)
        )
    worthwhile = USELESS * scale + 1e4 * noise + quantity.negligible(finest)
    return _Attempt(
        tower, rung, value, errors.sum(axis=0), worthwhile, np.nan_to_num(loads, nan=np.inf, posinf=np.inf)
    )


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


def _widened(tower: Tower, rung: int) -> Tower:
    """Return the tower with about a quarter more of the same cells on each free axis."""
    free = tower.solver.terrain.domain.free
    units = tuple(unit + (k in free) * max(1, round(unit / 4)) for k, unit in enumerate(tower.units))
    more = (np.array(units) / tower.units - 1) / 2
    box = tower.box + more[:, None] * np.diff(tower.box) * (-1, 1)
    return replace(tower, solver=tower.solver.covering(box), box=box, units=units, top=rung)
