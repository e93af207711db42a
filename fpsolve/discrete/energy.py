"""An energy on a grid: U[m]/D as a fixed part plus a mean field."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.discrete.increments import Increments
from fpsolve.discrete.regularity import Regularity
from fpsolve.kernels.field import Field, Matrices, apply_field
from fpsolve.model.crowding import Crowding
from fpsolve.space.convolution import Convolution, convolution
from fpsolve.space.grid import Grid
from fpsolve.terms.field import FieldParts

LEAST_MASS = 1e-300
NO_STAGES, NO_PROGRAM, NOTHING = np.empty((0, 3), dtype=np.int64), np.empty((0, 3)), np.empty(0)


class DiscreteEnergy:
    """U[m]/D = fixed + field(m), for masses m on the cells of a grid. All arrays are flat.

    The field is the `mean_field`, which smooths, plus the local terms of a `crowding`, which do not.
    """

    crowding: Crowding | None = None
    _increments: Increments | None = None
    _kernel: Array | None = None

    def __init__(self, regularity: Regularity, grid: Grid) -> None:
        self.regularity, self.grid, self.diffusion = regularity, grid, regularity.problem.diffusion
        self.fixed = regularity.potential_table(grid)
        self.parts = parts = FieldParts(regularity, grid)
        for weight, term in regularity.terms:
            term.add_to_grid(weight, parts)
        self.moved = parts.offset  # the share of `fixed` that comes from quadratic mean-field energies
        self.fixed += self.moved
        self.crowding = regularity.crowding
        self.has_mean_field = bool(parts.kernels or parts.shapes or parts.nonlinear)
        self.has_field = self.has_mean_field or self.crowding is not None or regularity.problem.feels_law
        self._kernel = reduce(np.add, parts.kernels) if parts.kernels else None
        self.convolutions = [] if self._kernel is None else [convolution(self._kernel, grid.periods)]
        self.assemble()

    def assemble(self) -> None:
        """Make the `field` from the `parts` and the `convolutions`."""
        self.is_quadratic = not self.parts.nonlinear  # so that the field is linear in the masses
        self._linear = linear_field(len(self.fixed), self.convolutions, self.parts.shapes, self.parts.probes)
        self.field: Field = self._linear if self.is_quadratic else self._compiled_field() or self._whole_field

    @property
    def built_in(self) -> bool:
        """Whether the field can be found without calling any of the user's functions."""
        return self.is_quadratic or isinstance(self.field, Matrices)

    @property
    def convex(self) -> bool:
        """Whether the free energy is certainly convex, so that it has one equilibrium. It is asked of pairs alone.

        The entropy bends it by at least ‖δm‖₁², and the waves of W/D with a negative weight undo at most their sum.
        """
        if self.crowding and not (self.has_mean_field and self.crowding.is_convex):
            return not self.has_mean_field
        if self._kernel is None or self.parts.shapes or not self.is_quadratic:
            return False
        weights = np.fft.fftn(np.fft.ifftshift(self._kernel), norm="forward").real
        return bool(-weights[weights < 0].sum() < 0.5)

    def __call__(self, mass: Array) -> Array:
        """Return field(m)."""
        field = self.mean_field(mass)
        return field + self.crowding.potential(self.local_logs(mass)) if self.crowding else field

    def log_density(self, log_mass: Array) -> Array:
        return np.asarray(log_mass - np.log(self.grid.cell_volume))

    def local_logs(self, mass: Array) -> Array:
        """Return the log densities at which the local terms are taken. They are finite even in an empty cell."""
        return self.log_density(np.log(np.maximum(mass, LEAST_MASS)))

    def susceptibility(self, mass: Array) -> Array:
        """Return m/(1 + s): the mass that a cell gains as its potential falls, once the local terms have answered."""
        return mass / (1 + self.crowding.stiffness(self.local_logs(mass))) if self.crowding else mass

    def mean_field(self, mass: Array) -> Array:
        """Return field(m) without the local terms."""
        field = applied(self.field, mass)
        if self.is_quadratic or all_finite(field):
            return field
        return self._whole_field(mass)  # which names the cause

    def about(self, mass: Array) -> Field:
        """Return δ ↦ field(m + δ) − field(m), which keeps its relative accuracy however small δ is."""
        change = self.mean_field_about(mass)
        return CrowdedChange(change, self.crowding, mass, self.local_logs(mass)) if self.crowding else change

    def mean_field_about(self, mass: Array) -> Field:
        """Return the same without the local terms."""
        if self.is_quadratic:
            return self._linear
        if isinstance(self.field, Matrices):
            return self.field._replace(base=self.field.probes[-self.field.bent :] @ mass)
        increments = self._increments  # read once, since another thread may replace it
        if increments is None or increments.mass is not mass:
            increments = self._increments = Increments(self._nonlinear_field, mass)
        return lambda delta: applied(self._linear, delta) + increments(delta)

    @property
    def doubt(self) -> float:
        """The relative error of the last change of field that `about` returned."""
        return self._increments.doubt if self._increments else 0.0

    def value(self, mass: Array) -> float:
        """Return F(m)/D."""
        quadratic = mass @ (self.fixed + applied(self._linear, mass) / 2)
        return float(quadratic + sum(value(mass) for value in self.parts.values)) + self.local_value(mass)

    def local_value(self, mass: Array) -> float:
        """Return the local terms' share of F(m)/D."""
        return (
            float(self.crowding.energy(self.local_logs(mass)).sum() * self.grid.cell_volume) if self.crowding else 0.0
        )

    def _compiled_field(self) -> Matrices | None:
        """Return the whole field as matrices, if all that is nonlinear in it is formulas of moments."""
        linear, bent = self._linear, self.parts.bent
        if len(bent) < len(self.parts.nonlinear) or not isinstance(linear, Matrices) or self.regularity.program is None:
            return None
        shapes = np.concatenate([linear.shapes, *(weight * features for weight, features in bent)])
        probes = np.concatenate([linear.probes, *(features for _, features in bent)])
        count = len(probes) - len(linear.probes)
        return linear._replace(shapes=shapes, probes=probes, bent=count, program=self.regularity.program)

    def _whole_field(self, mass: Array) -> Array:
        return applied(self._linear, mass) + self._nonlinear_field(mass)

    def _nonlinear_field(self, mass: Array) -> Array:
        """Return the rest of the field, for one row of masses or several."""
        return reduce(np.add, [part(mass) for part in self.parts.nonlinear])


@dataclass(frozen=True)
class CrowdedChange:
    """δ ↦ field(m + δ) − field(m) where there are local terms, about the masses m with the log densities `logs`."""

    mean_field: Field
    crowding: Crowding
    mass: Array
    logs: Array

    def __call__(self, delta: Array) -> Array:
        share = np.maximum(delta / np.maximum(self.mass, LEAST_MASS), np.nextafter(-1, 0))
        return applied(self.mean_field, delta) + self.crowding.change(self.logs, np.log1p(share))


def applied(field: Field, mass: Array, size: int | None = None) -> Array:
    """Return the field that `mass` makes, which has a value for each cell unless another size is given."""
    out = np.empty(size or len(mass))
    apply_field(field, mass, out)
    return out


def linear_field(size: int, convolutions: list[Convolution], shapes: list[Array], probes: list[Array]) -> Field:
    """Return the sum of the convolutions and the products: as matrices, unless some convolution is a function."""
    stages = [stage for way in convolutions if not callable(way) for stage in way]
    functions, none = [way for way in convolutions if callable(way)], np.empty((0, size))
    matrices = Matrices(
        np.array([(kind, *block.shape) for kind, block in stages]) if stages else NO_STAGES,
        np.concatenate([block.ravel() for _, block in stages]) if stages else NOTHING,
        np.array(shapes) if shapes else none,
        np.array(probes) if probes else none,
        0,
        NO_PROGRAM,
        NOTHING,
    )
    if not functions:
        return matrices
    if stages or shapes:
        functions.append(partial(applied, matrices))
    return lambda mass: reduce(np.add, [f(mass) for f in functions])
