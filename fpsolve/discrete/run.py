"""What one grid says: a reference density, and φ = log(m / m_ref) at some times."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.dense import Dense, Stencil
from fpsolve.discrete.energy import applied
from fpsolve.discrete.partition import Partition
from fpsolve.discrete.ratio import Ratio
from fpsolve.discrete.reference import NEUTRAL, Reference
from fpsolve.kernels.motions.linear import ExactRecord
from fpsolve.kernels.stepper import Record
from fpsolve.kernels.vectors import gibbs_weights
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.space.interpolation import interpolate

STEP_ROUND_OFF = 4e-15  # relative; that of many steps adds up at random
FIRST_STEPS = 4  # the round-off of the reference and the start counts as so many steps
CONVERGED = 1e-14  # a residual this small is round-off, and is not divided by the margin
OVERSHOOT = 3.0  # in log m: far more than a cell that the steps resolve can peak between two of them
AT_ONCE = 250_000  # numbers of φ, over all times, that are worth keeping; more are interpolated when they are read
AT_EQUILIBRIUM = 1e-11  # a smaller departure is the round-off of a start that is m∞ itself


class Frame(NamedTuple):
    """Points of a tensor product, the logarithm of m_ref's mass at each, and φ there, time first."""

    axes: Sequence[Array]
    log_mass: Array
    phi: Array


class Slices(NamedTuple):
    """The same at points that form no tensor product, with one array of coordinates for each axis."""

    points: Sequence[Array]
    log_mass: Array
    phi: Array

    def gathered(self, parts: Array, axes: Sequence[Array]) -> Array:
        """Return rows of values at these points, each added to a point of a tensor product next to it."""
        nearest = [np.searchsorted(x, s).clip(0, len(x) - 1) for x, s in zip(axes, self.points, strict=True)]
        shape = [len(x) for x in axes]
        cells = np.ravel_multi_index(nearest, shape)
        return np.array([np.bincount(cells, row, math.prod(shape)) for row in parts])


@dataclass(frozen=True, eq=False)
class Run:
    """A solution on one grid."""

    reference: Reference
    phi: Array
    envelope: Array  # the largest log mass that each cell has had
    step_ends: Array
    departure: float = 1.0  # the size of φ at the start, up to one
    surpluses: Array | float = 0.0  # the mass that each step gained before it was renormalised, if any was
    step_error: float = 0.0  # the largest relative error that one step estimated for itself
    nodes: Frame | None = None  # finer points, for integrals of a rough start
    exact: Callable[[Sequence[Array]], Array] | None = None  # log m, where it needs no interpolation
    slices: Callable[[], Slices | None] | None = None  # finer points still, if a start has a slanted line of zeros
    ratio: Ratio | None = None  # of a rough start to m∞, for its gradient
    limit_error: float = 0.0  # the error of φ from the member of a family that the flow ends in, or a start at m∞
    is_stepped: bool = True  # if not, it is exact in time, and `step_ends` are the times at which it was looked at
    partition: Partition | None = None  # of m∞, if the reference is only the part of it within the box
    moves: Array | float = 0.0  # ‖Δm‖₁ in each step, if a mean field made that worth keeping

    @staticmethod
    def marched(reference: Reference, snapshots: Array, record: Record, departure: float) -> "Run":
        """Return the run that a march has left."""
        surpluses, error = record.surpluses[:, 0], float(record.clock["largest_error"])
        moves = record.moves if len(record.moves) else 0.0
        ends, is_stepped = record.step_ends, not isinstance(record, ExactRecord)
        return Run(
            reference,
            snapshots,
            record.envelope,
            ends,
            departure,
            surpluses,
            error,
            is_stepped=is_stepped,
            moves=moves,
        )

    def between(self, stencil: Stencil, **changes: Any) -> Self:
        """Return this run, whose rows are at the knots of a stencil, with rows at its times."""
        dense = Dense(stencil, self.phi, self.envelope + OVERSHOOT - self.reference.log_mass)
        return replace(self, phi=dense, **changes)  # type: ignore[arg-type]

    @property
    def dense(self) -> Dense | None:
        """What φ is interpolated from, if it is."""
        return rows if isinstance(rows := vars(self)["phi"], Dense) else None

    @property
    def is_long(self) -> bool:
        """Whether φ at all times is too large to keep, so that it is best read through a `window`."""
        return (dense := self.dense) is not None and len(dense.stencil.times) * self.grid.size > AT_ONCE

    def window(self, rows: Indices) -> tuple["Run", Indices]:
        """Return a run that has some rows of this one, and where they are in it."""
        if (dense := self.dense) is None or not self.is_long:
            return self, rows
        distinct, places = np.unique(rows, return_inverse=True)
        return replace(self, phi=dense.at(distinct)), places

    def windows(self) -> Iterator["Run"]:
        """Yield runs that have all rows of this one in turn."""
        if (dense := self.dense) is None or not self.is_long:
            yield self
            return
        count, most = len(dense.stencil.times), max(AT_ONCE // self.grid.size, 1)
        for first in range(0, count, most):
            yield replace(self, phi=dense.at(slice(first, first + most)))

    @property
    def last_phi(self) -> Array:
        """φ at the last time."""
        return np.asarray((self.dense.at_knots if self.dense else self.phi)[-1])

    @cached_property
    def totals(self) -> Array:
        """The mass of each row."""
        return np.concatenate([run.masses.sum(axis=1) for run in self.windows()])

    @cached_property
    def lags(self) -> Array:
        """∫ t ‖∂ₜm‖₁ dt up to the end of each step."""
        return np.asarray(np.cumsum((self.step_ends - np.diff(self.step_ends, prepend=0.0) / 2) * self.moves))

    @property
    def grid(self) -> Grid:
        return self.reference.grid

    @property
    def frame(self) -> Frame:
        """The points at which to integrate a nonlinear function of φ."""
        return self.nodes or Frame(self.grid.axes, self.reference.log_mass, self.phi)

    @cached_property
    def masses(self) -> Array:
        """The mass of each cell, time first."""
        return np.asarray(np.exp(self.phi + self.reference.log_mass))

    @property
    def holds_limit(self) -> bool:
        """Whether the reference stands for the whole of m∞."""
        return self.reference.is_steady and self.partition is None

    @property
    def starts_at_limit(self) -> bool:
        return self.departure < AT_EQUILIBRIUM

    @property
    def species(self) -> Sequence["Run"]:
        """The runs of all the species that were solved together, this one among them."""
        return [self]

    def field_change(self, row: int) -> Array:
        """Return c = (U[m] − U[m∞])/D. With no equilibrium the reference is uniform, and c is all of U[m]/D."""
        reference = self.reference
        energy, phi = reference.energy, self.phi[row]
        if not reference.is_steady:
            return energy.fixed + energy(self.masses[row])
        change = applied(energy.mean_field_about(reference.mass), excess(reference.log_mass, phi))
        return (
            change + energy.crowding.change(energy.log_density(reference.log_mass), phi) if energy.crowding else change
        )

    def kept_mass(self, times: Array) -> Array:
        """Return the mass that the rows, which are at `times`, would have if no step were renormalised.

        It is the mass of the row times Π (1 + surplus) over the steps so far, with a share of a step under way.
        """
        factors = np.cumprod(1 + self.surpluses * np.ones(len(self.step_ends)))
        return np.asarray(self.totals * np.interp(times, [0.0, *self.step_ends], [1.0, *factors]))

    @property
    def mass_error(self) -> float:
        """A bound on |kept_mass − 1| at all times, to first order. Rows between steps have an error of their own."""
        if not len(self.step_ends):
            return 0.0
        return float(abs(np.cumsum(self.surpluses)).max() + abs(self.totals - 1).max())

    @property
    def noise(self) -> float:
        """The relative error from round-off, from the residual of the fixed point, and from an interpolated field."""
        reference = self.reference
        margin = max(abs(reference.gains.margin), NEUTRAL) if reference.residual > CONVERGED else 1.0
        steps = FIRST_STEPS + len(self.step_ends)  # each makes a decay fall by an e-fold at most
        return STEP_ROUND_OFF * math.sqrt(steps) + reference.residual / margin + 2 * steps * reference.energy.doubt

    def log_density(self, axes: Sequence[Array]) -> Array:
        """Return log m on the tensor product of `axes`, flattened, time first."""
        return self.exact(axes) if self.exact else log_density_at(self.reference, self.phi, axes)


class _Rows:
    """`Run.phi`, which interpolates dense output when it is first read."""

    def __get__(self, run: Run | None, owner: type | None = None) -> Any:
        rows = self if run is None else vars(run)["phi"]
        return rows.whole if isinstance(rows, Dense) else rows

    def __set__(self, run: Run, rows: Array | Dense) -> None:
        vars(run)["phi"] = rows


Run.phi = _Rows()  # type: ignore[assignment]  # within the class it would count as a default


def log_density_at(reference: Reference, phi: Array, axes: Sequence[Array]) -> Array:
    """Interpolate log m + V/D, which is smooth even where the potential V is not."""
    smooth = interpolate(reference.grid, smooth_part(reference, phi), axes)
    return np.asarray(smooth - reference.energy.regularity.potential(open_mesh(axes)).ravel())


def start_nodes(reference: Reference, ratio: Ratio, grid: Grid) -> tuple[Sequence[Array], Array, Array, Array]:
    """Return points on a grid that resolve a rough start, and there log m_ref's masses, log weights and additions."""
    rule = ratio.start.rule(grid)
    axes, weights, additions = rule.for_any_power()
    log_mass = log_density_at(reference, 0 * reference.w, axes) + weights + rule.additions(ratio.gibbs_powers(rule))
    return axes, log_mass - log_sum(log_mass), weights, additions


def log_sum(log_masses: Array) -> float:
    return gibbs_weights(log_masses, 0.0, log_masses, np.empty(len(log_masses)))


def smooth_part(reference: Reference, phi: Array) -> Array:
    """Return log m + V/D on the cells."""
    energy = reference.energy
    if energy.regularity.domain.absorbing:
        phi = phi + energy.regularity.at_walls(reference.grid.points).ravel()
    rough = energy.regularity.rough_part(reference.grid, energy.fixed - energy.moved)
    return np.asarray(phi + (reference.log_mass + rough - np.log(reference.grid.cell_volume)))


def excess(log_mass: Array, phi: Array) -> Array:
    """Return m − m∞, with its relative accuracy."""
    near = np.exp(log_mass) * np.expm1(np.minimum(phi, 1.0))
    if phi.max() < 1:
        return np.asarray(near)
    return np.where(phi < 1, near, np.exp(log_mass + phi) - np.exp(log_mass))
