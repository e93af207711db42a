"""A function of φ = log h where h is no float, from values in mpmath, whose exponents have no bound."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from fpsolve.arrays import Array
from fpsolve.formula.elementary import high_precision

Precise = Callable[[float], Any]  # of φ

DIGITS = 120  # 60 of them go into the exponent of the farthest h
REMOTE = (1e30, 1e60)  # the |φ| at which a limit is read: h^a has faded by the first for any a that 1 + a can hold
PHASES = np.linspace(1, 1.7, 6)  # times those, so that a function that oscillates shows it
SETTLED, ZERO = 1e-13, 1e-25  # a relative change, and a value like that of 1/φ, which count as none
GROWING = 1.5  # the least gain from the first place to the second of a function that has no bound
NODES = np.cos(np.linspace(0, np.pi, 19))  # with the ends, so that no kink lies outside them; enough for log φ
SMOOTH = 1e-14  # the last Chebyshev coefficients over the values, where a series serves


def limit(g: Precise, side: float) -> float:
    """Return the limit of g as φ tends to side × ∞. It is NaN if g oscillates or has not settled."""
    with high_precision().workdps(DIGITS):
        near, far = ([g(side * phi * phase) for phase in PHASES.tolist()] for phi in REMOTE)
        if max(map(abs, far)) < ZERO:
            return 0.0
        if all(abs(value - far[0]) <= SETTLED * abs(far[0]) for value in near + far):
            return float(far[0])
        if min(far) * max(far) > 0 and min(map(abs, far)) > GROWING * max(map(abs, near)):
            return np.inf if far[0] > 0 else -np.inf
    return np.nan


class Logarithms:
    """The sign of g and log|g| at many points: by a series on each stretch where one fits, and else one by one."""

    def __init__(self, g: Precise) -> None:
        self.g = g
        self._known: dict[float, tuple[float, float]] = {}

    def __call__(self, phi: Array) -> Array:
        """Return the signs and the logarithms as two rows."""
        found, octaves = np.empty((2, len(phi))), np.sign(phi) * 2.0 ** np.floor(np.log2(abs(phi)))
        for start in np.unique(octaves).tolist():
            found[:, octaves == start] = self._within(phi[octaves == start], 1.5 * start, abs(start) / 2)
        return found

    def _within(self, phi: Array, centre: float, radius: float) -> Array:
        if len(np.unique(phi)) <= len(NODES):
            return self._exact(phi)
        signs, logs = self._exact(centre + radius * NODES)
        if not signs.any():
            return np.array([0 * phi, np.full(len(phi), -np.inf)])
        if np.ptp(signs) == 0:
            series = chebyshev.chebfit(NODES, logs, len(NODES) - 1)
            if abs(series[-3:]).max() <= SMOOTH * (1 + abs(logs).max()):
                return np.array([np.full(len(phi), signs[0]), chebyshev.chebval((phi - centre) / radius, series)])
        found = np.empty((2, len(phi)))
        for half, side in ((phi < centre, -1), (phi >= centre, 1)):
            found[:, half] = self._within(phi[half], centre + side * radius / 2, radius / 2)
        return found

    def _exact(self, phi: Array) -> Array:
        mp = high_precision()
        with mp.workdps(DIGITS):
            for one in set(phi.tolist()) - self._known.keys():
                value = self.g(one)
                self._known[one] = float(mp.sign(value)), float(mp.log(abs(value)))
        return np.array([self._known[one] for one in phi.tolist()]).reshape(-1, 2).T
