"""The force of terms on a particle, as trees of operations from which loops are compiled."""

from collections.abc import Sequence

from fpsolve.arrays import Array
from fpsolve.formula.functions import Function
from fpsolve.kernels.formulas import Tree


class ForceTrees:
    """The force at `x`: the sum of the `local` vectors, and the mean of the `pairs` over the `offset` to each particle.

    The first `moments` of the `values` are kept for the means of the `features`. The others are constants and weights,
    which stay variables so that a sweep compiles once.
    """

    def __init__(self, periods: tuple[float, ...], moments: int = 0) -> None:
        self.periods, self.values = periods, [0.0] * moments
        self.x: list[Tree] = [("axis", k) for k in range(len(periods))]
        self.offset = [self._nearest_image(s, L) if L else s for s, L in zip(self.x, periods, strict=True)]
        self.features: list[Tree] = []
        self.local: list[list[Tree]] = []
        self.pairs: list[list[Tree]] = []
        self.network: tuple[float, Array, Array, float, float] | None = None

    def variable(self, value: float) -> Tree:
        """Return a number that may change without a new compilation."""
        self.values.append(value)
        return ("value", len(self.values) - 1)

    def value(self, f: Function, point: Sequence[Tree]) -> Tree:
        """Return f at a point."""
        return f.trees(point, self.variable)[0]

    def gradient(self, f: Function, point: Sequence[Tree]) -> list[Tree]:
        """Return ∇f at a point."""
        return f.trees(point, self.variable)[1:]

    def mean(self, f: Function) -> Tree:
        """Return the mean of f over the particles."""
        self.features.append(self.value(f, self.x))
        return ("value", len(self.features) - 1)

    def add_potential(self, weight: float, f: Function, *factors: Tree) -> None:
        """Add −∇U for U = weight · f(x) times factors that do not depend on x."""
        factor = self.variable(-weight)
        for other in factors:
            factor = ("multiply", factor, other)
        self.local.append([("multiply", factor, part) for part in self.gradient(f, self.x)])

    def _nearest_image(self, offset: Tree, period: float) -> Tree:
        laps = ("rint", ("multiply", offset, self.variable(1 / period)))
        return ("add", offset, ("multiply", self.variable(-period), laps))


def fixed_formulas(functions: Sequence[Function]) -> bool:
    """Return whether all the functions are formulas that do not depend on time."""
    return not any(callable(f.source) or f.timed for f in functions)
