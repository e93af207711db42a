"""An energy on a grid: U[m]/D as a fixed part plus a mean field."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.discrete.increments import Increments
from fpsolve.discrete.regularity import Regularity, is_quadratic
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.kernels.field import Field, Matrices, apply_field
from fpsolve.space.convolution import as_stages, by_fft
from fpsolve.space.grid import Grid, Measure
from fpsolve.terms.energy import Energy, Interaction, Moments, Potential, own_potential
from fpsolve.terms.network import TwoLayerNetwork

NO_STAGES, NO_PROGRAM, NOTHING = np.empty((0, 3), dtype=np.int64), np.empty((0, 3)), np.empty(0)


class DiscreteEnergy:
    """U[m]/D = fixed + field(m), for masses m on the cells of a grid. All arrays are flat."""

    _increments: Increments | None = None

    def __init__(self, regularity: Regularity, grid: Grid) -> None:
        self.regularity, self.grid, self.diffusion = regularity, grid, regularity.problem.diffusion
        self.fixed = regularity.potential_table(grid)
        self.moved = np.zeros(grid.size)  # the share of `fixed` that comes from quadratic mean-field energies
        self._nonlinear: list[Callable[[Array], Array]] = []
        self._bent: list[tuple[float, Array]] = []  # the weights and the features of nonlinear moment energies
        self._values: list[Callable[[Array], float]] = []
        kernels: list[Array] = []
        shapes: list[Array] = []
        probes: list[Array] = []
        for weight, term in regularity.terms:
            if isinstance(term, Potential):
                continue
            if isinstance(term, Interaction) and (term.function.degree or 3) <= 2 and not any(grid.periods):
                self._add_springs(weight, term.function, shapes, probes)
            elif isinstance(term, Interaction):
                kernels.append(regularity.kernel(weight, term.function, grid))
            elif isinstance(term, Moments):
                self._add_moments(weight, term, shapes, probes)
            elif isinstance(term, TwoLayerNetwork):
                self._add_network(weight, term)
            else:
                self._add_own(weight, term)
        if shapes:
            self.fixed += self.moved
        self.has_field = bool(kernels or shapes or self._nonlinear)
        table = sum(kernels[1:], kernels[0]) if kernels else None
        self._pairs_alone = None if shapes or self._nonlinear else table
        self._linear = _linear_field(grid, table, shapes, probes)
        self.field: Field = self._compiled_field() or self._whole_field if self._nonlinear else self._linear

    @property
    def built_in(self) -> bool:
        """Whether the field can be found without calling any of the user's functions."""
        return not self._nonlinear or isinstance(self.field, Matrices)

    @property
    def convex(self) -> bool:
        """Whether the free energy is certainly convex, so that it has one equilibrium. It is asked of pairs alone.

        The entropy bends it by at least ‖δm‖₁², and the waves of W/D with a negative weight undo at most their sum.
        """
        if self._pairs_alone is None:
            return False
        weights = np.fft.fftn(np.fft.ifftshift(self._pairs_alone), norm="forward").real
        return bool(-weights[weights < 0].sum() < 0.5)

    def __call__(self, mass: Array) -> Array:
        """Return field(m)."""
        field = applied(self.field, mass)
        return self._whole_field(mass) if self._nonlinear and not all_finite(field) else field  # which names the cause

    def about(self, mass: Array) -> Field:
        """Return δ ↦ field(m + δ) − field(m), which keeps its relative accuracy however small δ is."""
        if not self._nonlinear:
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
        return float(quadratic + sum(value(mass) for value in self._values))

    def _compiled_field(self) -> Matrices | None:
        """Return the whole field as matrices, if all that is nonlinear in it is formulas of moments."""
        linear = self._linear
        if (
            len(self._bent) < len(self._nonlinear)
            or not isinstance(linear, Matrices)
            or self.regularity.program is None
        ):
            return None
        shapes = np.concatenate([linear.shapes, *(weight * features for weight, features in self._bent)])
        probes = np.concatenate([linear.probes, *(features for _, features in self._bent)])
        bent = len(probes) - len(linear.probes)
        return linear._replace(shapes=shapes, probes=probes, bent=bent, program=self.regularity.program)

    def _whole_field(self, mass: Array) -> Array:
        return applied(self._linear, mass) + self._nonlinear_field(mass)

    @property
    def is_quadratic(self) -> bool:
        """Whether the mean field is linear in the masses."""
        return not self._nonlinear

    def _nonlinear_field(self, mass: Array) -> Array:
        """Return the rest of the field, for one row of masses or several."""
        return reduce(np.add, [part(mass) for part in self._nonlinear])

    def _add_moments(self, weight: float, term: Moments, shapes: list[Array], probes: list[Array]) -> None:
        features = np.array([self.regularity.table(f, self.grid) for f in term.functions])
        if not is_quadratic(term):
            self._bent.append((weight, features))
            self._nonlinear.append(lambda mass: weight * term.slopes(features @ mass.T).T @ features)
            self._values.append(lambda mass: weight * float(term.outer.finite(*(features @ mass))))
            return
        # A quadratic outer function makes the field linear. Expand it about the middle, to keep digits.
        # The mean of the central cells leaves `fixed` with every symmetry of the energy.
        central = features.reshape(-1, *self.grid.shape)[:, *[slice((n - 1) // 2, n // 2 + 1) for n in self.grid.shape]]
        central = central.reshape(len(features), -1)
        middle, span = central.sum(axis=1) / central.shape[1], features.max(axis=1) - features.min(axis=1)
        span[span == 0] = 1.0
        slopes = weight * term.slopes(middle[:, None] + span[:, None] * np.eye(len(span), len(span) + 1, 1))
        features -= middle[:, None]
        self.moved += slopes[:, 0] @ features
        shapes += list((slopes[:, 1:] - slopes[:, :1]) / span @ features)
        probes += list(features)
        self._values.append(lambda _: weight * float(term.outer.finite(*middle)))

    def _add_springs(self, weight: float, W: Function, shapes: list[Array], probes: list[Array]) -> None:
        """Add W(x) = c + x·Hx/2, whose field x·Hx/2 − x·H∫y dm needs only the mean."""
        box, d = self.grid.box, self.grid.dimension
        x = np.array(np.broadcast_arrays(*self.grid.points)).reshape(d, -1) - box.mean(axis=1, keepdims=True)
        steps = np.diag(box[:, 1] - box[:, 0])
        forces = weight * np.subtract(W.gradient(*steps), W.gradient(*-steps)) / (2 * steps.diagonal()) @ x
        self.moved += (x * forces).sum(axis=0) / 2
        shapes += list(-forces)
        probes += list(x)
        self._values.append(lambda _: weight * float(W.finite(*np.zeros(d))) / 2)

    def _add_network(self, weight: float, term: TwoLayerNetwork) -> None:
        """Add a network. Its neuron ℓ(c) φ(az + b) is a product, so a table on the plane (a, b) is enough."""
        grid, phi = self.grid, term.activations(*self.grid.points[1:]).reshape(-1, len(term.labels))
        line = Grid(grid.box[:1], grid.shape[:1], grid.periods[:1])
        self.regularity.look(term.truncation, line.box, line.box.mean(axis=1), None)
        heights = self.regularity.table(term.truncation, line)

        def residuals(mass: Array) -> Array:
            return np.asarray(heights @ mass.reshape(*mass.shape[:-1], len(heights), -1) @ phi - term.labels)

        def potential(mass: Array) -> Array:
            plane = residuals(mass) @ phi.T * (weight / len(term.labels))
            return np.asarray(heights[:, None] * plane[..., None, :]).reshape(mass.shape)

        self._nonlinear.append(potential)
        self._values.append(lambda mass: weight * float(np.mean(residuals(mass) ** 2)) / 2)

    def _add_own(self, weight: float, term: Energy) -> None:
        def potential(mass: Array) -> Array:
            if mass.ndim > 1:
                return np.array([potential(row) for row in mass])
            return weight * own_field(term, self.grid.measure(mass), self.grid)

        self._nonlinear.append(potential)
        self._values.append(lambda mass: weight * term.value(self.grid.measure(mass)))


def applied(field: Field, mass: Array) -> Array:
    """Return the field that `mass` makes."""
    out = np.empty(len(mass))
    apply_field(field, mass, out)
    return out


def own_field(term: Energy, m: Measure, grid: Grid) -> Array:
    """Return the potential of a user's own energy on the cells."""
    values = own_potential(term, m, *grid.points).ravel()
    if not all_finite(values):
        raise InputError(f"{type(term).__name__}.potential is not finite on {grid}; make it so")
    return values


def _linear_field(grid: Grid, table: Array | None, shapes: list[Array], probes: list[Array]) -> Field:
    stages, none = None if table is None else as_stages(table, grid.periods), np.empty((0, grid.size))
    matrices = Matrices(
        np.array([(kind, *block.shape) for kind, block in stages]) if stages else NO_STAGES,
        np.concatenate([block.ravel() for _, block in stages]) if stages else NOTHING,
        np.array(shapes) if shapes else none,
        np.array(probes) if probes else none,
        0,
        NO_PROGRAM,
        NOTHING,
    )
    if table is None or stages is not None:
        return matrices
    convolve = by_fft(table, grid.periods)
    return (lambda mass: convolve(mass) + applied(matrices, mass)) if shapes else convolve
