"""The functions whose means are compared between two laws: waves, moments and the distribution function."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.energies import nearest_image

LEVELS = (-1.6, -0.8, 0.0, 0.8, 1.6)  # where the distribution function is taken, in spreads from the middle
LIGHT_TAILS = 6  # moments are compared if no particle is more spreads out than this

_SHAPES: dict[str, Callable[[Array], Array]] = {
    "sin": np.sin,
    "cos": np.cos,
    "": lambda z: z / 2,
    "square": lambda z: z * z / 4,
    "below": lambda z: (1 - np.tanh(z)) / 2,  # a smooth step, which the grid integrates to its full order
}
_NAMES = {"": "({})/2", "square": "({})^2/4"}


@dataclass(frozen=True)
class Probe:
    """A smooth function of k·(x − c). All have about the same spread, so that their errors compare."""

    kind: str
    k: tuple[float, ...]
    centre: tuple[float, ...]

    @property
    def bounded(self) -> bool:
        return self.kind not in _NAMES

    def __call__(self, *x: Array) -> Array:
        phase = sum(k * (s - c) for k, s, c in zip(self.k, x, self.centre, strict=True) if k)
        return np.asarray(_SHAPES[self.kind](np.asarray(phase)))

    def __str__(self) -> str:
        return self.named("xyz")

    def named(self, axes: str) -> str:
        """Return the formula, with one letter for each axis."""
        terms = (f"{k:.3g}({s}{-c:+.3g})" for k, s, c in zip(self.k, axes, self.centre, strict=False) if k)
        return _NAMES.get(self.kind, self.kind + "({})").format(" + ".join(terms))


def probes_for(pilot: Array, periods: tuple[float, ...]) -> list[list[Probe]]:
    """Return the probes for each time of a pilot run.

    Waves of one and two radians a spread, on each axis and each pair of axes, sample the characteristic
    function. An axis that is not periodic also gets two moments and its distribution function.
    """
    axes = np.eye(len(periods))
    orders = [*axes, *(2 * axes), *(a + b for a, b in itertools.combinations(axes, 2))]
    probes: list[list[Probe]] = []
    centre, spread = np.full(len(periods), np.inf), np.ones(len(periods))
    for cloud in pilot[::-1]:  # backwards, so that a point start borrows the width of a later time
        middle, width = np.array([_place(x, period) for x, period in zip(cloud.T, periods, strict=True)]).T
        width = np.where(width > 0, width, spread)
        # A law that has hardly moved keeps its probes, which saves work on the grid.
        if (abs(middle - centre) > spread).any() or (abs(np.log2(width / spread)) > 0.7).any():
            centre, spread = middle, width
        units = [
            2 * math.pi / period * max(1, round(period / (2 * math.pi * s))) if period else 1 / s
            for s, period in zip(spread.tolist(), periods, strict=True)
        ]
        listed = [(kind, order * units, centre) for order in orders for kind in ("sin", "cos")]
        for axis, period, x, s in zip(axes, periods, (cloud - middle).T, width, strict=True):
            if period:
                listed += [(kind, n * axis * units, centre) for n in (3, 4) for kind in ("sin", "cos")]
                continue
            listed += [("below", 2 * axis * units, centre + level * axis * spread) for level in LEVELS]
            if abs(x).max() < LIGHT_TAILS * s:
                listed += [(kind, axis * units, centre) for kind in _NAMES]
        probes.append([Probe(kind, tuple(k.tolist()), tuple(c.tolist())) for kind, k, c in listed])
    return probes[::-1]


def means(probes: list[Probe], positions: Array) -> Array:
    """Return the mean of each probe in each replica, in shape (probes, replicas)."""
    x = np.ascontiguousarray(np.moveaxis(positions, -1, 0))
    return np.array([probe(*x).mean(axis=1) for probe in probes])


def _place(x: Array, period: float) -> tuple[float, float]:
    """Return the middle of the points, and the distance from it that holds 68% of them."""
    if period:
        anchor = np.angle(np.exp(2j * math.pi * x / period).mean()) * period / (2 * math.pi)
        x = anchor + nearest_image(x - anchor, period)
    middle = float(np.median(x))
    return middle, float(np.quantile(abs(x - middle), 0.68))
