"""The drift K∗μ of a `PairForce` on the particles, by a mesh where that pays."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.particles.forces import NUMPY_PAIR
from fpsolve.particles.mesh import Mesh
from fpsolve.space.grid import Measure, Points
from fpsolve.terms.energy import Energy
from fpsolve.terms.pair_force import PairForce
from fpsolve.terms.pairs import sum_over_pairs

LEAST_POLE = 0.1  # a weaker one, such as a logarithm's, throws no particle far
CORE = 0.5  # of the cloud's spread, before the power of N


class PairDrift(Energy):
    """Has −K∗m for its gradient, which is all that a `Mesh` asks of an energy."""

    def __init__(self, force: PairForce, periods: tuple[float, ...]) -> None:
        self.force, self.pole = force, force.pole()
        self.mesh = Mesh(self, periods) if self.pole < LEAST_POLE else None

    def gradient(self, m: Measure, *x: Array) -> Points:
        return tuple(-self.force.velocity(m, *x))

    def meshed(self, x: Array) -> Array | None:
        """Return −K∗μ at the particles, if a mesh is accurate and cheaper than a direct sum."""
        return self.mesh.gradient(x, NUMPY_PAIR) if self.mesh else None

    def velocity(self, m: Measure) -> Array:
        """Return K∗μ at the particles of μ.

        A pole r⁻ᵖ would throw close pairs far apart. Within a core of radius ε it is levelled to ε⁻ᵖ·d/(d − p), which
        keeps its direction and its integral. That changes K∗m by O(ε^(d + 1 − p)), and ε is chosen to make it O(1/N).
        """
        x = np.array(m.points)
        if self.mesh:
            return self.force.velocity(m, *x) if (found := self.meshed(x)) is None else -found
        d, p = len(x), self.pole
        core = CORE * float(np.median(abs(x - np.median(x, axis=1)[:, None]))) * x.shape[1] ** (-1 / (d + 1 - p))

        def kernel(*offset: Array) -> Array:
            values, squares = np.array([K(*offset) for K in self.force.functions]), sum(s * s for s in offset)
            close = np.asarray(squares)[inside := np.asarray(squares <= core**2)]
            for row in values:
                row[inside] = np.where(close > 0, row[inside] * (close / core**2) ** (p / 2) * d / (d - p), 0.0)
            return values

        return sum_over_pairs(kernel, m, m.points)
