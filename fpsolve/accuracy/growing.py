"""Growing a box around integrands that a crude trial would misplace, since their place depends on the value sought."""

import math
from dataclasses import replace

import numpy as np

from fpsolve.accuracy.fit import FARTHEST, centred
from fpsolve.accuracy.grid_sequence import GridSequence
from fpsolve.accuracy.quantity import Quantity
from fpsolve.accuracy.trial import needs
from fpsolve.arrays import Array, Indices
from fpsolve.schemes.march import TIGHTEST, TooCostly
from fpsolve.space.grid import SIDES, lengths

GROWTH = 0.25  # of the box, on each side that spills
LAST_TRIAL = {1: 6e5, 2: 2e7, 3: 3e7}  # evaluations of φ′ in a cell, beyond which no larger box is tried
TAIL_SHARE = 0.01  # of rtol: the share of an integrand that may lie outside the box
MARGIN = 3  # cells beyond the integrands, where the wall of the box disturbs φ
# Cells to the width of an integrand on the coarsest grid. The trapezoid rule errs by 2 exp(−2π²n²), which the large
# exponent of a narrow integrand divides.
TO_A_WIDTH = 0.75
PATIENCE = 10  # times the steps of the base grids
WELL_CONDITIONED = 4.0  # the condition number that the usual steps have room for


def grown(
    base: GridSequence, quantity: Quantity, entries: Indices, rtol: float
) -> tuple[list[tuple[GridSequence, Indices]], Indices]:
    """Return sequences of high order on ever larger boxes, each with the entries that it is the first to hold.

    The second result has the entries on whose boxes that order fails. Those that no box holds are in neither.
    """
    found: list[tuple[GridSequence, Indices]] = []
    box, solver, spacing = base.box, base.solver, np.array(base.grid(0).spacing)
    stepping, held = base.stepping._replace(patience=PATIENCE * base.stepping.patience), base.box * SIDES
    condition, exponents = WELL_CONDITIONED, {*stepping.exponents}
    while (lengths(box) < FARTHEST[len(box)] * lengths(base.box)).all():
        trial = replace(base, solver=solver, box=box, units=_units(box, spacing), stepping=stepping, fallback=None)
        try:
            run = solver.run(trial.grid(base.space.lower_levels), stepping)
        except TooCostly:
            return found, entries
        need = needs(run, quantity, entries, TAIL_SHARE * rtol)
        spills = need.spills.copy()
        if (inside := ~spills.any(axis=(1, 2))).any():
            spills[inside] = quantity.unexplored(entries[inside], box)
        if (served := ~spills.any(axis=(1, 2))).any():
            spacing = np.minimum(spacing, need.width[served].min(axis=0) / TO_A_WIDTH)
            held = np.maximum(held, need.reach[served].max(axis=0) + MARGIN * spacing[:, None] * (box != base.box))
            condition = max(condition, quantity.conditions(entries[served]).max())
            exponents |= {*quantity.exponents(entries[served]).tolist()}
            own = stepping._replace(
                tolerance=max(stepping.tolerance * WELL_CONDITIONED / condition, TIGHTEST),
                exponents=tuple({1.0, min(exponents), max(exponents)}),
            )
            inner = centred(held * SIDES, base.box, solver)
            sequence = replace(trial, box=inner, units=_units(inner, spacing), stepping=own)
            if not sequence.affords(sequence.first_level, len(run.step_ends)):
                break
            found.append((replace(sequence, first_level=base.space.lower_levels), entries[served]))
        work = run.grid.size * len(run.step_ends) * stepping.evaluations
        if not len(entries := entries[~served]) or work > LAST_TRIAL[len(box)]:
            break
        box = centred(box + GROWTH * lengths(box)[:, None] * spills.any(axis=0) * SIDES, base.box, solver)
        solver, sought = solver.covering(box), quantity.exponents(entries)
        stepping = stepping._replace(exponents=tuple({1.0, float(sought.min()), float(sought.max())}))
    return found, entries[:0]


def _units(box: Array, spacing: Array) -> tuple[int, ...]:
    return tuple(map(math.ceil, (lengths(box) / spacing).round(6).tolist()))
