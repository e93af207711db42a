"""What every peer needs and no peer's library supplies: the mean field, the equilibrium and the norms."""

import numpy as np
from numpy.typing import ArrayLike

from validation.cases import Array, Case, formula, moment_field, tabulate
from validation.peers import convolution

ANDERSON_MEMORY = 5
ANDERSON_DAMPING = 0.7


def log_normalise(log_mass: Array) -> Array:
    """Like scipy.special.log_softmax, whose overhead would count against the peers on small grids."""
    shifted = log_mass - log_mass.max()
    return shifted - np.log(np.exp(shifted).sum())


class Discrete:
    """A case on n nodes per axis. Arrays hold the mass of each node, not the density.

    The nodes are the cell centres of the box shrunk by `trim`, unless `axes` and the logarithms of their
    quadrature weights are given. `tol` is the tolerance of the equilibrium.
    """

    def __init__(
        self,
        case: Case,
        n: int,
        trim: float = 1.0,
        tol: float = 1e-10,
        axes: list[Array] | None = None,
        log_weight: Array | float = 0.0,
    ) -> None:
        self.case, self.diffusion = case, case.diffusion
        self.dimension, self.periodic = len(case.box), case.boundary[0] == "periodic"
        self.shape = (n,) * self.dimension
        self.box = tuple(((a + b - trim * (b - a)) / 2, (a + b + trim * (b - a)) / 2) for a, b in case.box)
        self.spacings = [(high - low) / n for low, high in self.box]
        self.axes = axes or [low + (high - low) / n * (np.arange(n) + 0.5) for low, high in self.box]
        self.potential = tabulate(case.potential, self.axes)
        self.field = self._mean_field(uniform=axes is None)
        self.log_start = log_normalise(log_weight - tabulate(case.gibbs, self.axes))
        self.log_limit = self._equilibrium(log_weight - self.potential / self.diffusion, tol)
        self.limit = np.exp(self.log_limit)

    def norms_of_logs(self, log_masses: ArrayLike) -> Array:
        """Return the log norms. Cells whose mass went negative are left out, to the peer's benefit."""
        rows = []
        for log_mass in np.reshape(log_masses, (len(self.case.times), -1)):
            kept = np.isfinite(log_mass)
            log_limit = self.log_limit.ravel()[kept]
            log_h = log_normalise(log_mass[kept]) - log_limit
            rows.append(
                [
                    np.log(np.exp(p * log_h + log_limit).sum()) / p if p else np.exp(log_limit).dot(log_h)
                    for p in self.case.p
                ]
            )
        return np.array(rows)

    def norms(self, masses: ArrayLike) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.norms_of_logs(np.log(masses))

    def _mean_field(self, uniform: bool) -> convolution.Field:
        if self.case.moments and self.case.interaction:
            raise ValueError("the peers take a pair interaction or a moment energy, not both")
        if self.case.moments:
            return moment_field(self.case.moments, self.axes)
        kernel = formula(self.case.interaction, self.case.coordinates)
        if uniform:
            return convolution.on_cells(kernel, self.axes, self.spacings, self.periodic)
        return convolution.on_nodes(kernel, self.axes)

    def _equilibrium(self, log_base: Array, tol: float) -> Array:
        """Return log m_inf by Anderson's acceleration of the Gibbs map, acting on the mean field."""
        field = self.field(np.exp(log_normalise(log_base)))
        iterates: list[Array] = []
        residuals: list[Array] = []
        for _ in range(500):
            log_mass = log_normalise(log_base - field / self.diffusion)
            residual = (self.field(np.exp(log_mass)) - field).ravel()
            if np.abs(residual).max() < tol:
                return log_mass
            iterate = mixed = field.ravel() + ANDERSON_DAMPING * residual
            if iterates:
                changes = np.array(residuals[-ANDERSON_MEMORY:]) - residual
                gram = changes.dot(changes.T)
                gram.flat[:: len(gram) + 1] *= 1 + 1e-10
                shares = np.linalg.solve(gram, changes.dot(residual))
                mixed = iterate - shares.dot(np.array(iterates[-ANDERSON_MEMORY:]) - iterate)
            iterates.append(iterate)
            residuals.append(residual)
            field = mixed.reshape(self.shape)
        raise RuntimeError("the Gibbs map did not converge")
