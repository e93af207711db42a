"""The integral Z = ∫exp(−V/D) over all space, for a flow whose grids hold only a part of m∞.

The trapezoidal rule converges exponentially on a smooth integrand that decays. Cells cost far less here than in a flow,
and need not be equal: under a power tail, x = c + L sinh(sinh s) makes the decay doubly exponential in s.
"""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import lengths, open_mesh

MARGIN = 0.08  # of the box around a light tail, on each side
FARTHEST = 5.6  # in s, which is 1e58 L
CORE = 1 / 8  # of the box around a heavy tail: L
STRETCH = 10.0  # dx/ds at the ends of that box, over L
OFFSET = 0.382  # of a step: on symmetric points, the even ones would agree with the odd ones by symmetry
POINTS = {1: (2**9, 2**11, 2**13, 2**15), 2: (2**14, 2**16, 2**18, 2**20, 2**22)}  # in all, as they are tried
ASPECTS = {1: ((1.0,),), 2: ((1.0, 1.0), (4.0, 0.25), (0.25, 4.0))}  # it is enough to resolve a valley on one axis
DEAR, ENOUGH = 2**18, 1e-10  # from so many points on, no smaller error is sought
ROUND_OFF = 4e-15  # of log Z, for each unit of its size
BEYOND = 10.0  # the mass beyond the ends, at most, over that on the outermost points


class Integral(NamedTuple):
    """A bound on the error of log Z, and log Z."""

    error: float
    value: float


class Partition:
    """Z for the potentials of a problem. The box of its regularity holds m∞, or if that is `heavy`, its bulk."""

    def __init__(self, regularity: Regularity, heavy: bool) -> None:
        self.regularity, self.heavy = regularity, heavy

    @cached_property
    def integral(self) -> Integral:
        best, d = Integral(math.inf, math.nan), len(self.regularity.box)
        for points in POINTS[d]:
            for aspect in ASPECTS[d]:
                best = min(best, self._trapezoidal([round(a * points ** (1 / d)) for a in aspect]))
                if best.error < (ENOUGH if points >= DEAR else 2 * ROUND_OFF * (1 + abs(best.value))):
                    return best
        return best

    def log_share(self, reference: Reference) -> float:
        """Return the logarithm of the mass that m∞ has on the cells of a reference."""
        grid, peak = reference.grid, int(reference.mass.argmax())
        place = tuple(x[[k]] for x, k in zip(grid.axes, np.unravel_index(peak, grid.shape), strict=True))
        inside = math.log(grid.cell_volume) - self.regularity.potential(place)[0] - reference.log_mass[peak]
        return float(inside - self.integral.value)

    @np.errstate(all="ignore")
    def _trapezoidal(self, counts: list[int]) -> Integral:
        """Return the rule on so many points. Its error is that of the worst rule on every second one."""
        axes, weights = zip(*(self._axis(k, count) for k, count in enumerate(counts)), strict=True)
        logs = sum(open_mesh([np.log(w) for w in weights]), -self.regularity.potential(open_mesh(axes)))
        masses = np.exp(logs - (top := logs.max()))
        d, total = len(counts), masses.sum()
        halves = [masses[tuple(slice(k, None, 2) for k in first)].sum() for first in np.ndindex((2,) * d)]
        rim = sum(masses.take([0, -1], axis).sum() for axis in range(d))
        value = top + np.log(total)
        error = (abs(2**d * np.array(halves) - total).max() + BEYOND * rim) / total + ROUND_OFF * (1 + abs(value))
        stretch = STRETCH if self.heavy else 1.0
        shown = (stretch * np.array([w.min() for w in weights]) <= self.regularity.spacing).all()
        return Integral(float(error), float(value)) if shown and error < 1 else Integral(math.inf, math.nan)

    def _axis(self, axis: int, count: int) -> tuple[Array, Array]:
        box = self.regularity.box[axis]
        s, length = (np.arange(count) + OFFSET) * (2 / count) - 1, float(lengths(box))
        if not self.heavy:
            half = (0.5 + MARGIN) * length
            return box.mean() + half * s, np.full(count, 2 * half / count)
        s, scale = FARTHEST * s, CORE * length
        slopes = scale * np.cosh(np.sinh(s)) * np.cosh(s)
        return box.mean() + scale * np.sinh(np.sinh(s)), slopes * (2 * FARTHEST / count)
