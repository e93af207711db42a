"""How fast a function grows far away, ray by ray."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.powers import FINE, FIRST_OCTAVE, bound_ratios, fit_far, fit_near, last_change

LAST_OCTAVE = 20  # rays are sampled at 2ᵏ times the size of the problem, as a rule up to this k
FAR_OCTAVES = np.arange(6, 151)  # where a formula is searched for a change of its law
SETTLING = 12  # octaves after such a change, in which the old law fades to a few millionths of the new
_FAR_RADII = 2.0 ** FAR_OCTAVES[:, None]


class Growth(NamedTuple):
    """For each ray, f ≈ c R^power ± doubt. It rises by `gain` in the octave that ends at R = 2^`octave`.

    A logarithm has power 0. A function that becomes infinite, where a density ends, has infinite power.
    """

    power: Array
    doubt: Array
    gain: Array
    octave: Array

    def at(self, rays: Indices) -> "Growth":
        return Growth(*(part[rays] for part in self))


class Bracket(NamedTuple):
    low: Array
    high: Array


@np.errstate(all="ignore")
def growth(f: Callable[[Array], Array], steps: Array) -> Growth:
    """Read the growth of f at `steps`, which have shape (rays, octaves, coordinates)."""
    values, found = np.ascontiguousarray(f(steps), np.float64), np.empty((4, len(steps)))
    if fit_far(values, found):
        # A callable density underflows a few octaves from its bulk, so only the last of them shows its tail.
        ends = steps[np.arange(len(steps)), found[3].astype(int) - FIRST_OCTAVE, None]
        closer = f(ends * 2 ** (np.arange(-FINE, FINE + 1)[:, None] / FINE))
        fit_near(values, np.ascontiguousarray(closer, np.float64), found)
    return Growth(found[0], found[1], found[2], found[3])


def ratio(f: Growth, g: Growth) -> Bracket:
    """Return bounds on the limit of f/g along each ray, for functions that grow."""
    bounds = Bracket(np.empty(len(f.power)), np.empty(len(f.power)))
    bound_ratios(tuple(f), tuple(g), *bounds)
    return bounds


@np.errstate(all="ignore")
def horizon(f: Callable[[Array], Array], units: Array) -> int:
    """Return the octave at which f has long taken on its last law, as min(x², 10⁹|x|) does only beyond 10⁹."""
    values = np.ascontiguousarray(f(units[:, None] * _FAR_RADII), np.float64)
    return min(max(LAST_OCTAVE, int(FAR_OCTAVES[last_change(values)]) + SETTLING), int(FAR_OCTAVES[-1]))
