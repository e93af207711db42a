"""Refusing an energy with a jump. Its force there is a Dirac mass, which no step of a particle feels."""

from collections.abc import Iterator, Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.energies import Energy, Interaction, Moments, Potential
from fpsolve.model.functions import TRIAL_TIMES, Function, enclosed
from fpsolve.model.grid import SIDES, lengths

Terms = Sequence[tuple[float, Function]]

SMALLEST = 1e-4  # a smaller jump moves a mean by less than the noise of any sample
REACH = 1e3  # how far a free axis is searched


def require_continuous(energy: Energy, walls: Array) -> None:
    """Refuse a formula for a potential, a feature or a kernel that jumps between the walls."""
    terms = energy.terms()
    box = np.where(np.isfinite(walls), walls, REACH * SIDES)
    potentials = [(c, term.function) for c, term in terms if isinstance(term, Potential)]
    times = TRIAL_TIMES if any(f.timed for _, f in potentials) else TRIAL_TIMES[:1]
    sums = [([(c, f.at(t)) for c, f in potentials], box) for t in times]
    sums += [([(1.0, f)], box) for _, term in terms if isinstance(term, Moments) for f in term.functions]
    kernels = [(c, term.function) for c, term in terms if isinstance(term, Interaction)]
    sums.append((kernels, lengths(box)[:, None] * SIDES))
    for parts, own in sums:
        for point in _jumps(parts, own):
            raise InputError(
                f"{parts[0][1].role} jumps at ({', '.join(f'{round(s, 9) + 0:.3g}' for s in point)}), "
                "which particles do not feel; smooth the jump, as with tanh, or use the grid"
            )


@np.errstate(all="ignore")
def _jumps(parts: Terms, box: Array) -> Iterator[Array]:
    """Yield points at which Σ cᵢfᵢ jumps, on lines through each of its switches."""
    enclosure = None if all(f.smooth for _, f in parts) else enclosed(parts, len(box))
    if enclosure is None:
        return
    feet = [foot for place in enclosure.sharp_places(box, SMALLEST) if place.switch for foot in place.points.T]
    lines = {tuple(np.where(np.arange(len(box)) == k, np.inf, foot)): k for foot in feet for k in range(len(box))}
    for foot, axis in lines.items():
        line = np.column_stack([foot, foot])
        line[axis] = box[axis]
        for place in enclosure.sharp_places(line, SMALLEST):
            sides = place.box + lengths(place.box)[:, None] * SIDES
            if place.switch and place.finished and box[axis, 0] < sides[axis, 0] and sides[axis, 1] < box[axis, 1]:
                before, after = np.sum([c * f(*sides) for c, f in parts], axis=0)
                if abs(after - before) > SMALLEST:
                    yield sides.mean(axis=1)
