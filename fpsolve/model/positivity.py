"""A search by interval bounds for a point inside a box at which a diffusion is negative or zero."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, enclosed
from fpsolve.space.grid import SIDES, lengths

INSIDE = 1e-7  # of the box: so near to a wall the diffusion may be zero to round-off
POINT = 1e-13  # of the box: a cell that is halved no further
MOST_CELLS = 256  # those with the least values are followed
VANISHING = 1e-3  # of its value a millionth of the box away: a function that is less at such a point is zero there
AWAY = 1e-6
ZERO_INSIDE = "it must be positive inside the domain; put a wall where it vanishes, as in box=(0, np.inf)"


@np.errstate(all="ignore")
def require_positive(f: Function, box: Array, end: float) -> None:
    """Refuse a formula that is not positive in a box up to the time `end`. A cell is halved until its bound is."""
    timed = f.timed and end > 0
    enclosure = f.history(len(box)) if timed else enclosed([(1.0, f)], len(box))
    if enclosure is None:
        return
    whole = np.vstack([[0.0, end], box]) if timed else box
    cells, sides = (whole - INSIDE * lengths(whole)[:, None] * SIDES)[None], lengths(whole)

    def values(points: Array) -> Array:
        return enclosure.over(points[..., None].repeat(2, axis=-1))[0][:, 1]

    def refuse(point: Array, fault: str, remedy: str) -> None:
        place = ", ".join(f"{s:.6g}" for s in (point[1:] if timed else point).round(12) + 0.0)
        raise InputError(f"{f.role} is {fault} at ({place}){f' at t = {point[0]:.6g}' * timed}; {remedy}")

    while len(cells):
        bounds, slopes = enclosure.over(cells)
        cells, slopes = cells[is_open := ~(bounds[:, 0] > 0)], slopes[is_open]
        if not len(cells):
            return
        centres, shares = cells.mean(axis=2), lengths(cells) / sides
        if (heights := values(centres))[lowest := np.nan_to_num(heights, nan=np.inf).argmin()] < 0:
            refuse(centres[lowest], "negative", "make it positive everywhere inside the domain")
        changes = np.nan_to_num(abs(slopes).max(axis=2) * sides, nan=1e300, posinf=1e300) * shares * (shares > POINT)
        if (done := ~changes.any(axis=1)).any():
            moved = centres[done] + AWAY * (whole.mean(axis=1) + sides / 7 - centres[done])
            # One that vanishes everywhere at a moment only halts the flow.
            across = np.where(np.arange(len(whole)) < timed, centres[done], moved)
            beside = values(across)
            if (zero := (heights[done] <= VANISHING * beside) & ((beside > 0) | (not timed))).any():
                refuse(centres[done][zero.argmax()], "zero", ZERO_INSIDE)
        kept = np.flatnonzero(~done)[np.argsort(heights[~done])[:MOST_CELLS]]
        rows, axes = np.arange(len(kept)), changes[kept].argmax(axis=1)
        left, right = cells[kept], cells[kept]
        left[rows, axes, 1] = right[rows, axes, 0] = centres[kept, axes]
        cells = np.concatenate([left, right])
