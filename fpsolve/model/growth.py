"""How fast a function grows far away, ray by ray."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices, Mask

OCTAVES = np.arange(-24, 21)  # rays are sampled at 2ᵏ times the size of the problem
STEEPEST = 12.0  # powers beyond this, and exponential growth, are not told apart
UNDERFLOW = 250.0  # a log density that ends this far down was cut off by the range of floats
HUGE = 1e100  # counts as infinite
FINE = 8  # samples in an octave, where a ray is cut short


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
def growth(f: Callable[[Array], Array], steps: Array) -> Growth:
    """Read the growth of f at `steps`, which have shape (rays, OCTAVES, coordinates)."""
    values = f(steps)
    tail, last = _last_finite(values, 5)
    found = _fitted(np.diff(tail), OCTAVES[last].astype(float), 1)
    rays, nowhere = np.arange(len(last)), ~(abs(values) < HUGE).any(axis=1)
    cut = ~(abs(values[:, -1]) < HUGE) & ~(values[rays, (last + 1) % len(OCTAVES)] < 0)
    early = cut & ~(tail[:, -1] - values[:, 0] > 4 * UNDERFLOW)
    if not (early | nowhere).any():
        return found
    # A callable density underflows a few octaves from its bulk, so only the last of them shows its tail.
    offsets = np.arange(-FINE, FINE + 1) / FINE
    tail, end = _last_finite(f(steps[rays, last, None] * 2 ** offsets[:, None]), 7)
    gains, octave = np.diff(tail[:, :-1]), OCTAVES[last] + offsets[end - 1]  # the very last value may be subnormal
    plain, unshifted = _fitted(gains, octave, FINE), _fitted_beyond_linear(gains, octave)
    close = _either((unshifted.doubt < plain.doubt) & (unshifted.power > 1.1), unshifted, plain)
    ended = nowhere | (early & ~(tail[:, -1] - values[:, 0] > UNDERFLOW))
    ones = np.ones(len(rays))
    endless = Growth(np.inf * ones, ones, np.inf * ones, found.octave)
    return _either(ended, endless, _either(early, close, found))


def _last_finite(values: Array, count: int) -> tuple[Array, Indices]:
    """Return in each row the `count` values that end with the last finite one, and the index of that."""
    last = np.maximum(values.shape[1] - 1 - (abs(values) < HUGE)[:, ::-1].argmax(axis=1), count - 1)
    return np.take_along_axis(values, last[:, None] + np.arange(1 - count, 1), axis=1), last


def _fitted(gains: Array, octave: Array, per_octave: int) -> Growth:
    """Fit a power to successive rises of f, of which `per_octave` make up an octave."""
    powers = np.clip(per_octave * np.log2(gains[:, 1:] / gains[:, :-1]), -STEEPEST, STEEPEST)
    doubt = 3 * per_octave * abs(powers - powers[:, -1:]).max(axis=1) + 2e-7
    # Rises and falls mean a bounded function if they are small, and anything at all if they are large.
    unclear, wild = ~(doubt < np.inf), per_octave * abs(gains).max(axis=1) > UNDERFLOW
    power, doubt = np.where(unclear, 0.0, powers[:, -1]), np.where(unclear, np.where(wild, np.inf, 1.0), doubt)
    whole = (2 ** -np.outer(power, np.arange(per_octave) / per_octave)).sum(axis=1)
    return Growth(power, doubt, gains[:, -1] * whole, octave)


def _fitted_beyond_linear(gains: Array, octave: Array) -> Growth:
    """Fit cRᵏ + bR, so that a shifted parabola shows the power 2. The rises of bR grow by 2^(1/FINE) each."""
    fit = _fitted(gains[:, 1:] - 2 ** (1 / FINE) * gains[:, :-1], octave, FINE)
    return fit._replace(gain=fit.gain / (1 - 2 ** ((1 - fit.power) / FINE)))


def _either(first: Mask, f: Growth, g: Growth) -> Growth:
    return Growth(*(np.where(first, a, b) for a, b in zip(f, g, strict=True)))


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
