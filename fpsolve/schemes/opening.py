"""The first instants of a flow from a point or a narrow Gaussian, on cells that are far wider than it.

The corrected differences are exact for a parabola, however narrow. So with the heat kernel G(t) of the start,

    log m = log G(t) − U∞/2D + χ,

and χ is smooth in space and time. From a point it begins as −(U[m₀] − U∞)/2D. It is stepped until the cells
resolve m. Until then the mean field is made by Lagrange weights on the cells, which integrate as m does.
"""

import math

import numpy as np

from fpsolve.arrays import Array, flattened
from fpsolve.discrete.reference import Reference
from fpsolve.kernels.field import apply_field
from fpsolve.kernels.motion import Room, System, flux_slope
from fpsolve.kernels.stencils import interpolate_rows
from fpsolve.kernels.step import workspace
from fpsolve.kernels.vectors import log_normalise
from fpsolve.model.laws import Dirac, Gaussian, Law
from fpsolve.schemes.discretisation import CORRECTED
from fpsolve.schemes.march import Stepping, links_of, march, system_of

RESOLVED = 1.05  # cells to a standard deviation, from which they show through by 2 exp(−2π² RESOLVED²) = 7e-10
LATEST = 0.7  # of the first time: the end of an opening on cells that are too wide even then
EARLIEST = (
    1.0  # times the root of the tolerance: the share of the opening that a point skips, at the cost of its square
)
NODES = 0.8 * np.arange(-8.0, 9.0)  # in standard deviations: the trapezoidal rule for a Gaussian, to 1e-10
UPHILL = 4.0  # of U/D above the start: the scale on which the errors of steps cease to count
MOST_STEPS = 300  # it takes a dozen, or a hundred on a steep wall
TIGHTER = 0.1  # than the later steps, since no control run halves these


def has_opening(law: Law) -> bool:
    """Return whether a law is a point, or a Gaussian along the axes."""
    return isinstance(law, Dirac) or (isinstance(law, Gaussian) and np.count_nonzero(law.covariance) == law.dimension)


def variances_of(law: Law) -> Array:
    """Return the variance on each axis of such a law."""
    return law.covariance.diagonal() if isinstance(law, Gaussian) else np.zeros(law.dimension or 1)


def opened(
    reference: Reference, law: Law, phi: Array | None, first_time: float, stepping: Stepping
) -> tuple[float, Array]:
    """Return a time at which the cells resolve the flow from φ, or from a point if that is None, and φ then."""
    grid, diffusion, variances = reference.grid, reference.energy.diffusion, variances_of(law)
    assert isinstance(law, Dirac | Gaussian)
    end = min((np.square(grid.spacing) * RESOLVED**2 - variances).max() / (2 * diffusion), LATEST * first_time)
    if phi is not None and end <= 0:
        return 0.0, phi
    centre = law.point if isinstance(law, Dirac) else law.mean
    system = system_of(reference, links_of(reference), None, (), CORRECTED)
    offsets = np.array([flattened(x - c, grid.shape) for x, c in zip(grid.points, centre, strict=True)])
    motion = _Opening(reference, system, offsets, variances)
    tolerance = TIGHTER * min(stepping.tolerance, 1e-3)
    begin = EARLIEST * math.sqrt(tolerance) * end if phi is None else 0.0
    chi = -motion.first_shift / 2 if phi is None else phi - motion.known(0.0)[0]
    nearest = motion.squares.sum(axis=0).argmin()
    # The steps see χ as a φ about these weights, and so spend their effort where the mass is or goes.
    weights, logs = np.empty(grid.size), np.minimum(reference.log_mass - reference.log_mass[nearest], 0.0) / UPHILL
    log_normalise(logs, weights, np.inf)
    chi -= chi[nearest]
    own = Stepping(tolerance, stepping.order, (0.0,), budget=stepping.budget, patience=MOST_STEPS, fading=0.0)
    own = own._replace(begin=begin, opening=(begin or variances.min() / diffusion) / end)
    march(reference, system._replace(mass=weights, log_mass=logs, smallest=1.0), chi, np.array([end]), own, motion)
    logs = chi + motion.known(end)[0] + reference.log_mass
    log_normalise(logs, weights, np.inf)
    return end, logs - reference.log_mass


class _Opening:
    """The rate χ′, for a start that has its centre where the `offsets` vanish."""

    def __init__(self, reference: Reference, system: System, offsets: Array, variances: Array) -> None:
        self.reference, self.system, self.variances, self.squares = reference, system, variances, offsets**2 / 2
        # Half the jump of log G over a cell, times the variance, in the order of the correction.
        self.speeds = (
            np.take_along_axis(abs(offsets), system.correction.cells, 1) * np.c_[list(reference.grid.spacing)] / 2
        )
        self.field = reference.energy.about(reference.mass) if reference.energy.has_field else None
        self.first_shift = np.empty(reference.grid.size)
        self._set_shift(-self.squares.sum(axis=0), np.zeros(len(offsets)), self.first_shift)
        self.damped = np.array([self._damping(axis) for axis in range(len(offsets))])

    def _damping(self, axis: int) -> Array:
        """Return what the upwinding on an axis does to the potential in μ. Times 1/t it would force χ at the edges."""
        terms, phi = self.system.correction, -(self.reference.log_mass + self.first_shift) / 2
        rates, scratch = np.empty((2, len(phi))), workspace(self.system, 1).scratch[0]
        for share, out in enumerate(rates):
            fitting = share * self.speeds * (np.arange(len(self.speeds)) == axis)[:, None]
            system = self.system._replace(correction=terms._replace(fitting=fitting))
            flux_slope(system, phi, self.first_shift, out, np.empty((0, 0, 0)), scratch)
        return np.asarray(rates[1] - rates[0])

    def known(self, t: float) -> tuple[Array, Array]:
        """Return φ − χ and its rate, up to constants."""
        inverse = 1 / (self.variances + 2 * self.reference.energy.diffusion * t)
        rate = self.reference.energy.diffusion * (2 * inverse**2 @ self.squares - inverse.sum())
        return -inverse @ self.squares - self.reference.log_mass / 2, rate

    def rate(self, _: System, t: float, chi: Array, out: Array, couplings: Array, room: Room) -> None:
        (known, known_rate), system = self.known(t), self.system
        phi, spreads = chi + known, self.variances + 2 * self.reference.energy.diffusion * t
        self._set_shift(phi + system.log_mass, np.sqrt(spreads), room.shift)
        # G carries χ outwards far faster than any drift, and the differences are upwinded for that too.
        terms = system.correction._replace(fitting=system.correction.fitting + self.speeds / spreads[:, None])
        flux_slope(system._replace(correction=terms), phi, room.shift, out, couplings, room.scratch)
        out -= known_rate + (1 / spreads) @ self.damped

    def _set_shift(self, logs: Array, deviations: Array, shift: Array) -> None:
        if self.field is None:
            shift[:] = 0.0
        else:
            apply_field(self.field, self._weights(logs, deviations) - self.system.mass, shift)

    def _weights(self, logs: Array, deviations: Array) -> Array:
        """Return Pᵀ m, for the masses m at nodes about the peak, and the interpolation P to them."""
        grid, matrices = self.reference.grid, []
        table = logs.reshape(grid.shape)
        peak = [
            min(max(int(k), 1), n - 2)
            for k, n in zip(np.unravel_index(logs.argmax(), grid.shape), grid.shape, strict=True)
        ]
        for axis, (n, width) in enumerate(zip(grid.shape, deviations / grid.spacing, strict=True)):
            a, b, c = (table.item(*peak[:axis], peak[axis] + k, *peak[axis + 1 :]) for k in (-1, 0, 1))
            top = peak[axis] + (min(max((c - a) / (2 * (2 * b - a - c)), -1.0), 1.0) if 2 * b > a + c else 0.0)
            matrices.append(
                np.eye(n) if width > RESOLVED else interpolate_rows(np.eye(n), top + width * NODES, False).T
            )
        for P in matrices:
            table = table.reshape(len(P), -1).T @ P
        table = np.exp(table - table.max())
        for P in matrices:
            table = table.reshape(P.shape[1], -1).T @ P.T
        return np.asarray(table.ravel() / table.sum())
