"""Estimating quantities, each on sequences of grids that suit it."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpsolve.accuracy.agreeing import confirmed
from fpsolve.accuracy.fit import sequences
from fpsolve.accuracy.grid_sequence import GridSequence
from fpsolve.accuracy.growing import grown
from fpsolve.accuracy.inexact import start_error
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.refinement import Attempt, best_attempt
from fpsolve.accuracy.trial import spilling
from fpsolve.accuracy.underflow import underflowed
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.dense import MANY_TIMES
from fpsolve.discrete.reference import Unconverged
from fpsolve.discrete.run import AT_ONCE, Run
from fpsolve.discrete.support import UNDERFLOWS
from fpsolve.errors import NoEquilibriumError
from fpsolve.runtime.deadline import TIME_UP, OutOfTime, has_passed
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import SIDES, hull, lengths

CAUSES = (
    "finer grids would pass the work limit or gain nothing",
    "shorter time steps would pass the work limit or gain nothing",
    "the tails reach beyond any box within the work limit",
    "the equilibrium is critical, and round-off leaves it in doubt",
)
INEXACT = "the start was solved for, and is not known well enough where this needs it"
SLIGHT = 1e-6  # an error from such a start that is reported even if it exceeds the value
ROUND_OFF = "round-off leaves a larger error"
NO_BOX = "no box within the work limit holds the integrand"
NO_CONVERGENCE = "the grids within the work limit show no convergence"
LUMP_MARGIN, NEW_MARGIN = 0.1, 0.2  # of a box: around the lumps, and around the base grid for what spills from it
HELD_SHARE = 0.1  # of rtol: an integrand with less than this at the walls is held by the base grid
DEAR_SHARE = 10.0  # the same where new grids are so dear that a control run on a wider box had better decide
PILOTS = 24  # times that stand for very many while the base grids are chosen: half evenly spread, half early
TO_A_TRIAL = 8  # the cells of a usual grid, over those of a first trial
MOST_TARGETS = 3  # changes of the equilibrium aimed at

Foothold = tuple[GridSequence, int]  # and the level at which refinement goes on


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

    def adopt(self, entry: int, other: "Outcome", source: int) -> None:
        """Replace an entry by one of another outcome."""
        self.value[entry], self.error[entry] = other.value[source], other.error[source]
        self.causes[entry] = other.causes[source]


class Estimator:
    """Estimates quantities of one solution.

    The first estimate fixes a base grid sequence. Every later one starts from that, and not from what other estimates
    have refined, so no result depends on what was asked for in between.
    """

    def __init__(self, solver: SteadySolver, box: Array) -> None:
        self.solver, self.box, self.changes = solver, box, 0
        self.base: Foothold | None = None
        self.wants_base = True

    @property
    def finest(self) -> Run:
        """The finest run of the base grid sequence."""
        assert self.base is not None
        return self.base[0].run(self.base[1])

    def estimate(self, quantity: Quantity, entries: Indices, rtol: float, outcome: Outcome) -> None:
        """Fill in those entries of the outcome that can be settled."""
        with suppress(OutOfTime):
            self._with_fallback(quantity, entries, rtol, outcome)
        for entry in entries.tolist() if has_passed() else ():
            outcome.causes[entry] = outcome.causes[entry] and TIME_UP

    def _with_fallback(self, quantity: Quantity, entries: Indices, rtol: float, outcome: Outcome) -> None:
        """Ask the solver, and its fallback for what that leaves unsettled."""
        if (fallback := self.solver.fallback) is None or not len(entries):
            return self._in_blocks(quantity, entries, rtol, outcome)
        with suppress(Unconverged, NoEquilibriumError):
            self._in_blocks(quantity, entries, rtol, outcome)
        if self.base is None and self.wants_base:
            self.solver, self.changes = fallback, 0
            return self._in_blocks(quantity, entries, rtol, outcome)
        unmet = np.array([k for k in entries if outcome.causes[k] not in ("", ROUND_OFF)], int)
        other = Outcome.unknown(quantity)
        with suppress(Unconverged, NoEquilibriumError):
            Estimator(fallback, self.box).estimate(quantity, unmet, rtol, other)
        for k in unmet:
            if other.error[k].max() < np.nan_to_num(outcome.error[k].max(), nan=np.inf):
                outcome.adopt(k, other, k)

    def _in_blocks(self, quantity: Quantity, entries: Indices, rtol: float, outcome: Outcome) -> None:
        """Take very many times in blocks, from the last to the first. Each begins on the grids of the one before."""
        if self.base is None and len(blocks := self._blocks(quantity, entries)) > 1:
            self._settle(quantity, _pilots(quantity, entries), rtol, outcome, None)
            if self.base is None:
                for entry in entries.tolist():
                    outcome.causes[entry] = outcome.causes[blocks[0][-1]]
                return
            outcome.value[entries] = outcome.error[entries] = np.nan
        foothold = self.base
        for block in self._blocks(quantity, entries):
            foothold = self._settle(quantity, block, rtol, outcome, foothold)

    def _blocks(self, quantity: Quantity, entries: Indices) -> list[Indices]:
        if not quantity.windowed or len(entries) <= MANY_TIMES:
            return [entries]
        d, (rows, places) = len(self.box), np.unique(quantity.rows[entries], return_inverse=True)
        cells = self.finest.grid.size if self.base else TO_A_TRIAL * self.solver.trial_cells[d] ** d
        count = math.ceil(len(rows) / max(AT_ONCE // max(cells, math.prod(quantity.shape)), MANY_TIMES))
        return [entries[places * count // len(rows) == k] for k in reversed(range(count))]

    def _settle(
        self, quantity: Quantity, entries: Indices, rtol: float, outcome: Outcome, foothold: Foothold | None
    ) -> Foothold | None:
        """Settle some entries, on the grids of a foothold as far as these hold them. Return the last grids used."""
        solver, box = self.solver, self.box
        if not quantity.heavy and (lumps := solver.lumps):
            quantity.cover(held := hull(*lumps))
            margin = LUMP_MARGIN * lengths(hull(box, held))[:, None]
            box = solver.regularity.domain.clip(hull(box, held + margin * SIDES))
        if foothold is not None and len(entries):
            run = foothold[0].run(foothold[1])
            share = DEAR_SHARE if foothold[0].space.is_last else HELD_SHARE
            kept = ~spilling(run, quantity, entries, share * rtol).any(axis=(1, 2))
            if kept.any():
                attempt = best_attempt(*foothold, quantity, entries[kept], rtol)
                foothold = attempt[:2] if attempt else foothold
                _record(outcome, quantity, entries[kept], attempt, rtol)
            entries = entries[~kept]
            if quantity.searched and len(entries) and self.base and self.base[0].space.high_order:
                found, entries = grown(self.base[0], quantity, entries, rtol)
                for sequence, served in found:
                    _record(
                        outcome,
                        quantity,
                        served,
                        best_attempt(sequence, sequence.first_level, quantity, served, rtol),
                        rtol,
                    )
            box = solver.regularity.domain.clip(run.grid.box + NEW_MARGIN * np.diff(run.grid.box) * SIDES)
        if len(entries):
            for sequence, served in sequences(solver, box, quantity, entries, rtol, self.base is not None):
                attempt = best_attempt(sequence, sequence.first_level, quantity, served, rtol)
                if self.base is None and self.wants_base and attempt is not None:
                    if self._retarget(attempt):
                        return self._settle(quantity, entries, rtol, outcome, None)
                    self.base, self.solver = (attempt.sequence, attempt.level), attempt.sequence.solver
                foothold = attempt[:2] if attempt else foothold
                _record(outcome, quantity, served, attempt, rtol)
        return foothold

    def _retarget(self, attempt: Attempt) -> bool:
        """Change the solver, and say so, if the finest grids show that it aimed at the wrong equilibrium."""
        solver, runs = attempt.sequence.solver, [attempt.sequence.run(attempt.level - k) for k in (2, 0)]
        better = solver.retargeted(runs)
        if better and (solver.regularity.rough or self.changes):  # coarser grids may lack the new target
            better = replace(better, widest=np.minimum(better.widest, runs[-1].grid.spacing))
        better = better or confirmed(solver, runs[-1])
        if better is None:
            return False
        self.solver, self.changes = better, self.changes + 1
        if self.changes > MOST_TARGETS:
            raise NoEquilibriumError("the grids disagree on which equilibrium the flow ends in")
        return True


class Expired(Estimator):
    """Stands for a flow whose time was up before any grids had shown where it goes. It settles nothing."""

    def estimate(self, quantity: Quantity, entries: Indices, rtol: float, outcome: Outcome) -> None:
        for entry in entries.tolist():
            outcome.causes[entry] = TIME_UP


def _pilots(quantity: Quantity, entries: Indices) -> Indices:
    rows = np.unique(quantity.rows[entries])
    places = np.r_[np.linspace(1, len(rows), PILOTS // 2), np.geomspace(1, len(rows), PILOTS // 2)]
    return np.asarray(entries[np.isin(quantity.rows[entries], rows[places.round().astype(int) - 1])])


def _record(outcome: Outcome, quantity: Quantity, entries: Indices, attempt: Attempt | None, rtol: float) -> None:
    causes = [NO_CONVERGENCE] * len(entries)
    if attempt is not None:
        good = (attempt.error <= attempt.worthwhile).reshape(len(entries), -1).all(axis=1)
        lost = underflowed(attempt.sequence.solver.start, attempt.sequence.run(attempt.level), quantity, entries, rtol)
        good &= ~lost
        outcome.value[entries[good]], outcome.error[entries[good]] = attempt.value[good], attempt.error[good]
        largest = attempt.loads.argmax(axis=0)
        shared = (largest > 1) & np.isfinite(attempt.loads[0])  # then the grids are not to blame
        missed = (attempt.error > attempt.asked).reshape(len(entries), -1).any(axis=1)
        named = np.where(attempt.loads.sum(axis=0) > 1, np.array(CAUSES)[largest], np.where(missed, ROUND_OFF, ""))
        causes = np.where(lost, UNDERFLOWS, np.where(good | shared, named, NO_CONVERGENCE)).tolist()
    for entry, cause in zip(entries.tolist(), causes, strict=True):
        outcome.causes[entry] = cause
    if attempt is not None and (inherited := start_error(attempt, quantity, entries)) is not None:
        _inherit(outcome, entries, attempt, inherited)


def _inherit(outcome: Outcome, entries: Indices, attempt: Attempt, inherited: Array) -> None:
    """Add the error from a start that was solved for. A large one is no longer linear in that of the start."""
    known = ~np.isnan(outcome.value[entries]).reshape(len(entries), -1).any(axis=1)
    lost = known & (inherited > attempt.worthwhile + SLIGHT).reshape(len(entries), -1).any(axis=1)
    blamed = known & (inherited > np.maximum(attempt.asked, attempt.error)).reshape(len(entries), -1).any(axis=1)
    outcome.error[entries] += inherited
    outcome.value[entries[lost]] = outcome.error[entries[lost]] = np.nan
    for entry in entries[lost | blamed].tolist():
        outcome.causes[entry] = INEXACT
