"""The current of mass in a steady state."""

import numpy as np

from fpsolve.accuracy.quantity import ONLY, Quantity, Reading
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.medium import Medium
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.model.matrices import matrix_of
from fpsolve.quantities.observables import largest_nearby
from fpsolve.schemes.march import links_of
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import interpolate
from fpsolve.steady.driven import Chain
from fpsolve.steady.logarithmic import LogReference

LARGEST_EXPONENT = 700.0  # whose exponential is still a float
BALANCED = 1e-6  # a net flux below this share of the flux one way is measured against that share
DIFFUSIVE = 0.1  # the share of the diffusive flux against which a weaker current is measured


class Currents(Quantity):
    """J = (b − ∇U)m − D∇m: one number on a circle, and beyond one dimension its components on a given grid."""

    rows = ONLY

    def __init__(self, grid: Grid) -> None:
        self.grid, self.shape = grid, (grid.dimension, *grid.shape) if grid.dimension > 1 else ()

    def read(self, run: Run, entries: Indices) -> Reading:
        if isinstance(run.reference, LogReference) or matrix_of(run.reference.energy.regularity.problem):
            return self._field(run.grid, *_under_matrix(run.reference))
        reference, grid, chain = run.reference, run.grid, Chain(links_of(run.reference))
        area = grid.cell_volume / np.array(grid.spacing)[:, None]
        forward, imbalance = np.exp(chain.log_rates[0] + reference.log_mass) / area, chain.links.imbalance
        flux = -forward * np.expm1(np.minimum(imbalance, LARGEST_EXPONENT))
        if grid.dimension == 1:  # at the bottleneck the two ways cancel least
            link = abs(imbalance[0]).argmax()
            return Reading(flux[0, [link]], np.maximum(abs(flux[0, [link]]), BALANCED * forward[0, link]))
        centred = (flux + np.take_along_axis(flux, chain.targets[1], axis=1)) / 2
        return self._field(grid, centred, abs(flux).max(), abs(forward * chain.links.drift).max())

    def _field(self, grid: Grid, centred: Array, largest: float, diffusive: float) -> Reading:
        values = interpolate(grid, centred, self.grid.axes).reshape(1, *self.shape)
        for x, (lo, hi) in zip(self.grid.points, grid.box, strict=True):
            values *= (lo <= x) & (x <= hi)
        # Where next to nothing flows, the measure is what diffusion alone would carry.
        return Reading(values, np.full((1,) * values.ndim, max(largest, DIFFUSIVE * diffusive)))

    def floor(self, run: Run, reading: Reading) -> Array:
        links = links_of(run.reference)
        gain = 1 / max(abs(links.imbalance).max(), BALANCED) if run.grid.dimension == 1 else max(run.grid.shape)
        return np.asarray(run.noise * (1 + gain) * reading.scale * np.ones(reading.values.shape))

    def smoothed(self, errors: Array) -> Array:
        return largest_nearby(errors, self.shape[1:]) if self.shape else errors


def _under_matrix(reference: Reference) -> tuple[Array, float, float]:
    """Return J at the cell centres, its largest size, and that of the flux of the drift."""
    medium, grid = Medium(reference.energy), reference.grid
    density = reference.mass * np.array(grid.spacing)[:, None] / grid.cell_volume
    flux = density * medium.velocity(reference.log_mass, reference.w)
    return flux, abs(flux).max(), abs(density * medium.drift).max()
