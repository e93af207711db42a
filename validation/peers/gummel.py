"""The Scharfetter-Gummel generator, in the forms that SciPy's solvers take."""

import numpy as np
from scipy import sparse
from scipy.special import exprel

from validation.cases import Array
from validation.peers.discrete import Discrete


class Gummel:
    """Mass jumps to a neighbour at the rate (D / dx^2) z / (e^z - 1), where z is the rise of U / D."""

    def __init__(self, grid: Discrete) -> None:
        self.grid, self.size = grid, grid.limit.size
        cells = np.arange(self.size).reshape(grid.shape)
        faces = list(enumerate(slice(None if wraps else -1) for wraps in grid.periodic))
        lower = [cells.swapaxes(0, a)[kept].ravel() for a, kept in faces]
        upper = [np.roll(cells, -1, a).swapaxes(0, a)[kept].ravel() for a, kept in faces]
        self.lower, self.upper = np.concatenate(lower), np.concatenate(upper)
        self.axis_rates = [grid.diffusion / dx**2 for dx in grid.spacings]
        self.face_rates = np.repeat(self.axis_rates, [len(side) for side in lower])

    def rate_of_change(self, _: float, flat: Array) -> Array:
        """Return dm/dt. Slices are much faster here than the index arrays that the matrices need."""
        grid = self.grid
        mass, change = flat.reshape(grid.shape), np.zeros(grid.shape)
        energy = self._energy(mass)
        for a, rate in enumerate(self.axis_rates):
            u, m, out = energy.swapaxes(0, a), mass.swapaxes(0, a), change.swapaxes(0, a)
            if grid.periodic[a]:
                u, m = np.concatenate([u, u[:1]]), np.concatenate([m, m[:1]])
            rise = u[1:] - u[:-1] + 1e-300  # keeps z / expm1(z) finite where U is flat
            flux = rate * rise * ((m[:-1] - m[1:]) / np.expm1(rise) - m[1:])
            out[: len(flux)] -= flux
            out[1:] += flux[: len(out) - 1]
            if grid.periodic[a]:
                out[0] += flux[-1]
        return change.ravel()

    def bands(self, mass: Array) -> Array:
        """Return the tridiagonal generator, with the mean field frozen, in LAPACK's band storage."""
        bands = np.zeros((3, self.size))
        bands[2, :-1], bands[0, 1:] = self._jump_rates(mass)
        bands[1] = -bands[0] - bands[2]
        return bands

    def matrix(self, mass: Array, shift: float = 0.0, factor: float = 1.0) -> sparse.csc_matrix:
        """Return shift * identity + factor * generator, with the mean field frozen."""
        (up, down), cells = self._jump_rates(mass), np.arange(self.size)
        leaving = np.bincount(self.lower, up, self.size) + np.bincount(self.upper, down, self.size)
        values = np.concatenate([factor * up, factor * down, shift - factor * leaving])
        rows = np.concatenate([self.upper, self.lower, cells])
        columns = np.concatenate([self.lower, self.upper, cells])
        return sparse.csc_matrix((values, (rows, columns)))

    def _energy(self, mass: Array) -> Array:
        return (self.grid.potential + self.grid.field(mass)) / self.grid.diffusion

    def _jump_rates(self, mass: Array) -> tuple[Array, Array]:
        energy = self._energy(mass.reshape(self.grid.shape)).ravel()
        rise = energy[1:] - energy[:-1] if self.grid.tridiagonal else energy[self.upper] - energy[self.lower]
        up = self.face_rates / exprel(rise)
        return up, up + self.face_rates * rise
