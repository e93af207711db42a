"""Refusing an energy with a jump. Its force there is a Dirac mass, which no step of a particle feels.

A jump is told by values alone, on chords: through the particles, and across the singular places of a formula.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import TRIAL_TIMES, Function, enclosed
from fpsolve.model.diffusion import trial_law
from fpsolve.model.problem import Problem
from fpsolve.particles.coefficients import Coefficients
from fpsolve.space.grid import SIDES, lengths
from fpsolve.space.lines import SHIFT
from fpsolve.terms.energy import form_of

Terms = Sequence[tuple[float, Function]]

SMALLEST = 1e-4  # of the diffusion: a smaller jump moves a mean by less than the noise of any sample
REACH = 1e3  # how far a free axis is searched before there are particles
CHORDS, PIECES = 32, 64  # through the particles, and of each chord
PARTS, MOST_PIECES = 8, 4096  # into which a piece is cut, and the most that are followed, which bounds the cost
SHORTEST = 1e-14  # of the coordinates: a piece this short has few digits left
WIDTHS = np.array([1e-12, 3e-11, 1e-9])  # of the coordinates: a jump is the same across each, and a cusp or pole is not
ASIDE = 1e-9  # of the box: a chord passes this far from a singular point, which no particle meets
ALIKE = 0.1  # of a jump: the most by which it may differ across those widths


def require_continuous(
    problem: Problem, walls: Array, cloud: Array | None = None, times: Sequence[float] = TRIAL_TIMES
) -> None:
    """Refuse a potential, a feature or a kernel that jumps between the walls, or near a `cloud` of shape (d, n).

    The same holds for a diffusion or a mobility whose slope is in the drift. Jumps are measured against D.
    """
    form = form_of(problem.energy.terms())
    least = SMALLEST * (problem.diffusion if cloud is None else min(map(problem.diffusion_at, times)))
    potentials, kernels = form.potentials, form.kernels
    sums = [[(c, f.at(t)) for c, f in potentials] for t in (times if any(f.timed for _, f in potentials) else [0.0])]
    if (coefficients := Coefficients(problem)).has_slope and coefficients.tensor:
        scale, law = problem.diffusion if problem.mobility else 1.0, trial_law(problem.domain_in(len(walls)))
        entries = [f.at(t) for f in coefficients.tensor.functions for t in (times if f.timed else [0.0])]
        sums += [[(scale, f.given(law.expect))] for f in entries]
    sums += [[(1.0, f)] for f in form.features]
    for parts in [*sums, kernels]:
        if all(f.degree is not None or f.frequency < np.inf for _, f in parts):
            continue
        box, chords = _searched(walls, cloud, differences=parts is kernels)
        chords = np.concatenate([chords, *_singular_chords(parts, box, least)], axis=1)
        for point in _jumps(parts, chords, box, least).T:
            raise InputError(
                f"{parts[0][1].role} jumps at ({', '.join(f'{round(s, 6) + 0:.6g}' for s in point)}), "
                "which particles do not feel; smooth the jump, as with tanh, or use the grid"
            )


def _searched(walls: Array, cloud: Array | None, differences: bool) -> tuple[Array, Array]:
    """Return the box to search and chords in it, of shape (d, n, 2): for positions, or for their differences."""
    if cloud is None:
        box = np.where(np.isfinite(walls), walls, REACH * SIDES)
        return lengths(box)[:, None] * SIDES if differences else box, np.empty((len(box), 0, 2))
    hull = np.column_stack([cloud.min(axis=1), cloud.max(axis=1)])
    box = np.clip(hull + SHIFT * lengths(hull)[:, None] * SIDES, walls[:, :1], walls[:, 1:])
    some = cloud[:, np.linspace(0, cloud.shape[1] - 1, CHORDS).astype(int)]
    outermost = cloud[:, [*cloud.argmin(axis=1)[:CHORDS], *cloud.argmax(axis=1)[:CHORDS]]]
    points = np.hstack([some, outermost])
    gaps = np.roll(points, 1, axis=1) - points
    if differences:
        return lengths(hull)[:, None] * SIDES, np.stack([ASIDE * gaps, gaps], axis=-1)
    # Particles go further between the times at which they are seen.
    ends = np.stack([points - SHIFT * gaps, points + (1 + SHIFT) * gaps], axis=-1)
    return box, np.clip(ends, box[:, :1, None], box[:, 1:, None])


@np.errstate(all="ignore")
def _singular_chords(parts: Terms, box: Array, least: float) -> Iterator[Array]:
    """Yield short chords along the axes, across each singular place of the formulas in Σ cᵢfᵢ."""
    enclosure = None if all(f.smooth for _, f in parts) else enclosed(parts, len(box))
    if enclosure is None or not lengths(box).all():
        return
    aside = ASIDE * lengths(box)
    feet = [foot + aside for place in enclosure.sharp_places(box, least) if place.singular for foot in place.points.T]
    lines = {tuple(np.where(np.arange(len(box)) == k, np.inf, foot)): k for foot in feet for k in range(len(box))}
    for foot, axis in lines.items():
        line = np.column_stack([foot, foot])
        line[axis] = box[axis]
        for place in enclosure.sharp_places(line, least):
            if place.singular:
                chord = place.box.copy()
                chord[axis] += aside[axis] * np.array([-SHIFT, 1])
                yield np.clip(chord, box[:, :1], box[:, 1:])[:, None]


@np.errstate(all="ignore")
def _jumps(parts: Terms, chords: Array, box: Array, least: float) -> Array:
    """Return, as columns, points of the chords at which f = Σ cᵢfᵢ jumps by more than `least`.

    Each piece of a chord is cut into parts, and replaced by the part over which f rises most unlike the others,
    until f looks straight or no digits are left. There f(x + h) − f(x − h) must not depend on h.
    """

    def f(x: Array) -> Array:
        return np.asarray(sum(c * g(*x) for c, g in parts))

    scale = abs(box).max()
    spans = chords[..., 1] - chords[..., 0]
    starts = (chords[..., :1] + spans[..., None] * np.arange(PIECES) / PIECES).reshape(len(box), -1)
    spans = spans.repeat(PIECES, axis=1) / PIECES
    while abs(spans).max(initial=0.0) > SHORTEST * scale:
        x = starts[..., None] + spans[..., None] * np.arange(PARTS + 1) / PARTS
        values = f(x)
        # A formula may be 0/0 at its jump. The value before stands in.
        values[:, 1:] = np.where(np.isnan(values[:, 1:]), values[:, :-1], values[:, 1:])
        rises = np.diff(values)
        unlike = abs(rises - np.sort(rises)[:, PARTS // 2, None])
        unlike[~np.isfinite(unlike)] = 0.0
        kept = np.flatnonzero(unlike.max(axis=1) > least / 2)
        kept = kept[:: 1 + len(kept) // MOST_PIECES]
        starts = x[:, kept, unlike[kept].argmax(axis=1)]
        spans = spans[:, kept] / PARTS
    if not starts.size:
        return starts
    offsets = (scale * spans / abs(spans).max(axis=0))[..., None] * WIDTHS
    sides = starts[..., None, None] + offsets[..., None] * SIDES
    inside = ((box[:, 0] < sides.T) & (box[:, 1] > sides.T)).all(axis=(0, 1, 3))
    if not inside.any():
        return starts[:, inside]
    values = f(sides[:, inside])
    across = values[..., 1] - values[..., 0]
    size = abs(across[:, 0])
    return np.asarray(starts[:, inside][:, (size > least) & (np.ptp(across, axis=1) < ALIKE * size)])
