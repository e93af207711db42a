"""The change of a nonlinear field that is only known as a function, to a relative accuracy however small it is."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.vectors import absolute_total

NODES, BARYCENTRIC = np.array([-1, -0.5, 0.5, 1]), np.array([-1.0, 2.0, -2.0, 1.0])
SPANS = 2e-3 * 0.1 ** np.arange(5)  # changes of mass below a quarter of the span are interpolated
GOOD = 3e-11  # a doubt below which no shorter span is tried
PROBE = 1e-12  # the relative size of the change of mass on which the spans are compared
CHIRP = np.sqrt(40)  # radians of the probe across the cells, unevenly spread so that it has no symmetry


class Increments:
    """δ ↦ f(m + δ) − f(m). f takes rows of masses. `doubt` is the relative error for the smallest δ.

    A small difference would cancel. But the quotient (f(m + sδ) − f(m)) / s is smooth in s, and is interpolated at
    s = 1 from larger s. The span of those is shortened while that agrees better with a span a third as long.
    """

    def __init__(self, f: Callable[[Array], Array], mass: Array) -> None:
        self.f, self.mass, self.base = f, mass, f(mass)
        probe = PROBE * mass * np.cos(1 + CHIRP * np.sqrt(np.arange(len(mass)) / len(mass)))
        probe -= mass * (probe.sum() / mass.sum())
        self.doubt, self.span = np.inf, SPANS[0]
        for span in SPANS:
            long, short = self._within(span, probe), self._within(span / 3, probe)
            # A field far weaker than the entropy, whose own response is δ/m, needs no digits of its own.
            doubt = float(np.ptp(long - short) / (np.ptp(long) + PROBE))
            if doubt < self.doubt:
                self.doubt, self.span = doubt, span
            if doubt < GOOD:
                break

    def __call__(self, delta: Array) -> Array:
        return self._within(self.span, delta)

    def _within(self, span: float, delta: Array) -> Array:
        size = absolute_total(delta)
        if not 0 < size < np.inf:
            return 0 * delta
        if size > span / 4:
            return self.f(self.mass + delta) - self.base
        nodes = span * NODES
        weights = BARYCENTRIC / (size - nodes)
        changes = self.f(self.mass + nodes[:, None] * (delta / size)) - self.base
        return np.asarray((weights * size / (weights.sum() * nodes)).dot(changes))
