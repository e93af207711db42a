"""What every peer needs and no peer's library supplies: the mean field, the equilibrium and the norms."""

import numpy as np
from numpy.typing import ArrayLike

from validation.cases import Array, Box, Case, formula, tabulate
from validation.peers import convolution
from validation.peers.moments import MomentField

Cells = int | list[int]  # for all axes, or for each

ANDERSON_MEMORY = 5
ANDERSON_DAMPING = 0.7


def log_normalise(log_mass: Array) -> Array:
    """Like scipy.special.log_softmax, whose overhead would count against the peers on small grids."""
    shifted = log_mass - log_mass.max()
    return shifted - np.log(np.exp(shifted).sum())


def shape_of(case: Case, n: Cells) -> tuple[int, ...]:
    return (n,) * len(case.box) if isinstance(n, int) else tuple(n)


def trimmed_box(case: Case, trim: float) -> Box:
    """Return the box with its free axes shrunk by the factor `trim`."""
    cuts = [(1 - trim) / 2 * (kind == "free") for kind in case.boundary]
    return tuple((a + cut * (b - a), b - cut * (b - a)) for (a, b), cut in zip(case.box, cuts, strict=True))


class Discrete:
    """A case on n nodes per axis. Arrays hold the mass of each node, not the density.

    The nodes are the cell centres of the box shrunk by `trim`, unless `axes` and the logarithms of their
    quadrature weights are given. `tol` is the tolerance of the equilibrium and of the kernel.
    """

    def __init__(
        self,
        case: Case,
        n: Cells,
        trim: float = 1.0,
        tol: float = 1e-12,
        axes: list[Array] | None = None,
        log_weight: Array | float = 0.0,
    ) -> None:
        self.case, self.diffusion, self.dimension = case, case.diffusion, len(case.box)
        self.periodic = [kind == "periodic" for kind in case.boundary]
        self.tridiagonal = self.periodic == [False]
        self.shape, self.box = shape_of(case, n), trimmed_box(case, trim)
        sides = list(zip(self.box, self.shape, strict=True))
        self.spacings = [(high - low) / cells for (low, high), cells in sides]
        self.axes = axes or [low + (high - low) / cells * (np.arange(cells) + 0.5) for (low, high), cells in sides]
        self.potential = tabulate(case.potential, self.axes)
        self.field = self._mean_field(axes is None, tol)
        self.log_start = log_normalise(log_weight - tabulate(case.gibbs, self.axes))
        self.log_limit = self._equilibrium(log_weight - self.potential / self.diffusion, max(tol, 1e-14))
        self.limit = np.exp(self.log_limit)

    def norms_of_logs(self, log_h: Array) -> Array:
        """Return the log norms from one row of log(m / m_inf) for each time. expm1 keeps the digits of small ones."""
        limit, p = self.limit.ravel(), np.array(self.case.p, dtype=float)
        log_h = log_h - np.log1p(np.expm1(log_h).dot(limit))[:, None]
        powers = np.log1p(np.expm1(p[:, None] * log_h[:, None]).dot(limit))
        return np.where(p == 0, log_h.dot(limit)[:, None], powers / (p + (p == 0)))

    def norms(self, masses: ArrayLike) -> Array:
        """Cells whose mass went negative count as being at equilibrium, to the peer's benefit."""
        h = np.reshape(masses, (len(self.case.times), -1)) / self.limit.ravel()
        return self.norms_of_logs(np.log(np.where(h > 0, h, 1)))

    def _mean_field(self, uniform: bool, tol: float) -> convolution.Field:
        if self.case.moments and self.case.interaction:
            raise ValueError("the peers take a pair interaction or a moment energy, not both")
        if self.case.moments:
            return MomentField(self.case.moments, self.axes)
        kernel = formula(self.case.interaction, self.case.coordinates)
        if uniform:
            return convolution.on_cells(kernel, self.axes, self.spacings, self.periodic, tol)
        return convolution.on_nodes(kernel, self.axes, tol)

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
