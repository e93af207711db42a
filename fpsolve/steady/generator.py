"""The generator L of the diffusion in a frozen potential, on one grid, acting on rows ψ = √m φ."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.reference import Reference
from fpsolve.schemes.chain import both_ways, generator, neighbours, positive_factors
from fpsolve.schemes.march import links_of

DEEP = 5.0  # the barrier, over D, behind which a well is pinned
STEEPEST = 600  # exponents are held below this, so that they do not overflow
DIRECT = 1500  # cells of a 3D grid beyond which sparse factors cost more than they save
LEAST_ROOT = 1e-150  # of a mass: its square does not underflow


class Generator:
    """L as a symmetric sparse matrix, split at one cell in each deep well: the `pins`.

    The `committors` are one at their own pin, zero at the others, and harmonic elsewhere. The Dirichlet form is
    |`crossings` ψ[pins]|² on their span, to which the functions that vanish at the pins are L-orthogonal.
    No metastability is left among those, and the crossings are found without a subtraction.
    """

    def __init__(self, reference: Reference) -> None:
        from scipy.sparse import diags_array

        links, size = links_of(reference), reference.grid.size
        self.reference, self.root = reference, np.exp(reference.log_mass / 2)
        targets, jump = neighbours(links), np.clip(links.drift, -STEEPEST, STEEPEST)
        forward, back = self.jump_rates(links.rate, jump), self.jump_rates(links.rate, -jump)
        couplings = np.sqrt(forward) * np.sqrt(back)  # by detailed balance, the rates scaled by √m
        self.matrix = generator(targets, both_ways(targets, forward, back), both_ways(targets, couplings, couplings)).T
        leaving = self.matrix.diagonal()
        self._joins = -(self.matrix - diags_array(leaving))
        self.pins = self._wells()
        separable = reference.grid.dimension == 3 and size > DIRECT and len(self.pins) == 1
        self.relax = self._separable_inverse(leaving) if separable else self._pinned_inverse()
        self.committors = self.root[None] / self.root[self.pins[0]]
        if len(self.pins) > 1:
            self.committors = self.relax(self._joins[self.pins].toarray())
            self.committors[:, self.pins] = np.eye(len(self.pins))
        self.crossings = _eliminated(self._joins[self.pins] @ self.committors.T, reference.log_mass[self.pins])

    def jump_rates(self, rate: Array, jump: Array) -> Array:
        """Return the rates over links of `rate` D/Δx² on which U/D rises by `jump`: Scharfetter and Gummel's."""
        from scipy.special import exprel

        return np.asarray(rate / exprel(jump))

    def __call__(self, rows: Array) -> Array:
        return np.asarray((self.matrix @ rows.T).T)

    def inner(self, rows: Array) -> Array:
        """Return the part that vanishes at the pins."""
        return np.asarray(rows - rows[:, self.pins] @ self.committors)

    def paths(self) -> Array:
        """Return weights that lie along the routes between the wells, which decide the slow rates."""
        total = np.zeros(len(self.root))
        for k, own in enumerate(self.committors):
            both = own * np.delete(self.committors, k, axis=0).sum(axis=0)
            total += both / max(both.sum(), 1e-305)
        return total / len(self.pins)

    def _wells(self) -> Indices:
        """Return the peaks of m from which no higher one is reached without a deep descent."""
        from scipy.sparse.csgraph import connected_components

        heights, (here, there) = self.reference.log_mass, self._joins.nonzero()
        is_peak = np.ones(len(heights), dtype=bool)
        is_peak[here[heights[there] > heights[here]]] = False
        pins: list[int] = []
        if is_peak.sum() == 1:
            return np.flatnonzero(is_peak)
        while is_peak.any():
            peak = int(np.where(is_peak, heights, -np.inf).argmax())
            high = np.flatnonzero(heights >= heights[peak] - DEEP)
            labels = connected_components(self._joins[high][:, high], directed=False)[1]
            basin = high[labels == labels[high.searchsorted(peak)]]
            if heights[basin].max() <= heights[peak]:
                pins.append(peak)
            is_peak[basin] = False
        return np.array(pins)

    def _pinned_inverse(self) -> Callable[[Array], Array]:
        """Return the solver of Lψ = f away from the pins, with ψ = 0 at them."""
        free = np.delete(np.arange(len(self.root)), self.pins)
        factors = positive_factors(self.matrix[free][:, free])  # so tiny entries of a committor keep their digits

        def solve(rows: Array) -> Array:
            result = np.zeros(rows.shape)
            result[:, free] = factors.solve(rows[:, free].T).T
            return result

        return solve

    def _separable_inverse(self, leaving: Array) -> Callable[[Array], Array]:
        """Return an approximate inverse: that of L averaged to a sum over the three axes, which diagonalises."""
        from scipy.sparse import csr_array

        shape, size = self.reference.grid.shape, len(self.root)
        turns, rates, diagonal = [], np.zeros(()), np.zeros(())
        for place, n in zip(np.indices(shape).reshape(3, -1), shape, strict=True):
            weights = self.root + LEAST_ROOT
            weights = weights / np.sqrt(np.bincount(place, weights**2))[place]
            slabs = csr_array((weights, (place, np.arange(size))), (n, size))
            line = (slabs @ self.matrix @ slabs.T).toarray()
            values, turn = np.linalg.eigh(line)
            turns.append(turn)
            rates, diagonal = np.add.outer(rates, values), np.add.outer(diagonal, line.diagonal())
        rates[0, 0, 0] = np.inf
        scaling = np.sqrt(np.minimum(diagonal.ravel() / leaving, 1.0))

        def turned(rows: Array, x: Array, y: Array, z: Array) -> Array:
            cubes = y.T @ (rows.reshape(-1, *shape) @ z)
            return np.asarray(x.T @ cubes.reshape(len(rows), shape[0], -1)).reshape(len(rows), -1)

        return lambda rows: scaling * turned(turned(scaling * rows, *turns) / rates.ravel(), *(t.T for t in turns))


def _eliminated(couplings: Array, log_mass: Array) -> Array:
    """Return R with RᵀR = S, where S has the off-diagonal entries −`couplings` and S√m = 0.

    Each pivot is taken from that identity, as a sum of positive terms (Grassmann, Taksar and Heyman).
    """
    size = len(log_mass)
    ratios = np.exp(np.minimum((log_mass - log_mass[:, None]) / 2, STEEPEST))
    couplings, factor = abs(couplings + couplings.T) / 2, np.zeros((size - 1, size))
    left = np.ones(size, dtype=bool)
    for row in factor:
        np.fill_diagonal(couplings, 0.0)
        pivots = np.where(left, (couplings * ratios).sum(axis=1), -1.0)
        k = pivots.argmax()
        root, left[k] = np.sqrt(max(pivots[k], 1e-305)), False
        row[:] = -couplings[k] / root
        couplings = (couplings + np.outer(row, row)) * np.outer(left, left)
        row[k] = root
    return factor
