"""How fast a function grows far away, ray by ray."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices

OCTAVES = np.arange(-24, 21)  # rays are sampled at 2ᵏ times the size of the problem
STEEPEST = 12.0  # powers beyond this, and exponential growth, are not told apart
UNDERFLOW = 500.0  # a log density that ends this far down was cut off by the range of floats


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

    def gain_at(self, octave: Array) -> Array:
        """Return the gain carried to another octave."""
        return np.asarray(self.gain * 2 ** (np.minimum(self.power, STEEPEST) * (octave - self.octave)))


class Bracket(NamedTuple):
    low: Array
    high: Array


@np.errstate(all="ignore")
def growth(values: Array) -> Growth:
    """Read the growth from values at the OCTAVES, one ray in each row."""
    finite = abs(values) < 1e100
    last = np.maximum(values.shape[1] - 1 - finite[:, ::-1].argmax(axis=1), 4)
    tail = np.take_along_axis(values, last[:, None] + np.arange(-4, 1), axis=1)
    gains = tail[:, 1:] - tail[:, :-1]
    powers = np.clip(np.log2(gains[:, 1:] / gains[:, :-1]), -STEEPEST, STEEPEST)
    power, gain = powers[:, -1], gains[:, -1]
    doubt = 3 * abs(powers - power[:, None]).max(axis=1) + 2e-7
    unclear = ~(doubt < np.inf)
    power, doubt = np.where(unclear, 0.0, power), np.where(unclear, 1.0, doubt)
    cut = ~finite[:, -1] & ~(values[np.arange(len(last)), (last + 1) % values.shape[1]] < 0)
    ended = cut & ~(gain * 2 ** np.maximum(power, 1) > UNDERFLOW / 4)
    ended |= ~finite.any(axis=1)
    return Growth(np.where(ended, np.inf, power), doubt, np.where(ended, np.inf, gain), OCTAVES[last] + 0.0)


@np.errstate(all="ignore")
def ratio(f: Growth, g: Growth) -> Bracket:
    """Return bounds on the limit of f/g along each ray, for functions that grow."""
    gap, doubt = f.power - g.power, f.doubt + g.doubt
    octave = np.minimum(f.octave, g.octave)
    middle = f.gain_at(octave) / g.gain_at(octave)
    unknown = ~(doubt < 0.5) | ~(middle > 0)
    low, high = (
        np.where(unknown, 0.0, middle * np.exp(-doubt)),
        np.where(unknown, np.inf, middle * np.exp(doubt)),
    )
    apart, limit = abs(gap) > doubt, np.where(gap > 0, np.inf, 0.0)
    return Bracket(np.where(apart, limit, low), np.where(apart, limit, high))


@np.errstate(all="ignore")
def valley(f: Callable[[Array], Array], units: Array, radii: Array) -> Array:
    """Return for each radius the point of that sphere where f is least, by a pattern search among `units`.

    Points have their coordinates on the last axis. A valley can be far too narrow for fixed rays to meet.
    """
    best, every = np.zeros((len(radii), units.shape[1])), np.arange(len(radii))
    moves = np.vstack([best[:1], units])
    for step in 0.55 ** np.arange(48):
        trials = best[:, None] + step * moves
        trials /= np.linalg.norm(trials, axis=-1, keepdims=True)
        heights = f(trials * radii[:, None, None])
        best = trials[every, np.where(np.isnan(heights + trials[..., 0]), np.inf, heights).argmin(axis=1)]
    return np.asarray(best * radii[:, None])
