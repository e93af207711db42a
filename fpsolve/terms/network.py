"""The loss of a two-layer network, as an energy on the law of its neurons."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, finite_array, positive_number
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.kernels.network import loss_and_gradient
from fpsolve.space.grid import Domain, Grid, Measure, Points
from fpsolve.terms.energy import Bounds, Energy
from fpsolve.terms.field import FieldParts
from fpsolve.terms.force import ForceTrees
from fpsolve.terms.pairs import PAIRS_AT_ONCE
from fpsolve.terms.tables import TermTable

GAINS = {"sigmoid": 1.0, "tanh": 2.0}  # both are φ(t) = gσ(gt) + 1 − g, with σ(t) = 1/(1 + e^(−t))


class TwoLayerNetwork(Energy):
    """F = Σₖ (∫Φ(θ; zₖ) dm − yₖ)² / 2K, with Φ(θ; z) = ℓ(c) φ(a·z + b) for a neuron θ = (c, a₁…a_d, b).

    `inputs` z has shape (K, d), or (K,) if d = 1. φ is "sigmoid" or "tanh", and ℓ clips c to ±`clip`.
    Weight decay is a separate term, Potential("lam*r^2/2", lam=...).
    """

    problem_file_key = "network"
    runs_own_code = sees_other_populations = False
    places_clusters = False  # it is convex, so it has only the equilibrium in the first box

    def __init__(self, inputs: ArrayLike, labels: ArrayLike, activation: str = "sigmoid", clip: float = 100) -> None:
        self.inputs, self.labels = _as_rows(inputs), finite_array(labels, "the labels")
        if self.labels.shape != (len(self.inputs),):
            raise InputError(
                f"inputs of shape {self.inputs.shape} and labels of shape {self.labels.shape} disagree; "
                "give one number for each row of the inputs"
            )
        if not isinstance(activation, str) or activation not in GAINS:
            raise InputError(f"the activation must be one of {tuple(GAINS)}, not {activation!r:.60}")
        self.activation, self.clip = activation, positive_number(clip, "clip")
        self.dimension = self.inputs.shape[1] + 2
        self.truncation = Function("min(max(x, -L), L)", {"L": self.clip}, role="the network's clip")
        self._gain, self._columns = GAINS[activation], np.ascontiguousarray(self.inputs.T)

    @property
    def kernel_arguments(self) -> tuple[Array, Array, float, float]:
        """The inputs as columns, the labels, the gain and the clip, as the compiled passes take them."""
        return self._columns, self.labels, self._gain, self.clip

    def predict(self, neurons: Measure | ArrayLike, inputs: ArrayLike | None = None) -> Array:
        """Return ∫Φ(θ; z) dm at `inputs`, by default the training ones. `neurons` is m, or an (N, d + 2) array."""
        m, z = self._as_measure(neurons), self.inputs if inputs is None else _as_rows(inputs)
        if z.shape[1] != self.inputs.shape[1]:
            raise InputError(f"the inputs have shape {z.shape}; give {self.inputs.shape[1]} columns, as in training")
        c, *inner = (np.array(x, ndmin=m.weights.ndim) for x in self._neurons(m))
        # On a grid φ does not vary along c, which is therefore summed first.
        flat = tuple(axis for axis, n in enumerate(np.broadcast(*inner).shape) if n == 1)
        heights = (m.weights * self._clipped(c)).sum(axis=flat).ravel()
        return np.concatenate([heights @ phi.reshape(len(heights), -1) for _, phi in self._batches(z, inner)])

    def loss(self, neurons: Measure | ArrayLike) -> float:
        """Return half the mean squared error, for a measure or an (N, d + 2) array of neurons."""
        return float(np.mean(np.square(self.predict(neurons) - self.labels))) / 2

    def noise_bound(self, neurons: Measure | ArrayLike, noise: ArrayLike) -> float:
        """Return σ√(2F) + σ²/2, the most that the loss F changes when errors εₖ are added to the labels.

        `noise` is the εₖ, or their root mean square σ. The change is mean(ε² − 2εr)/2 for the residuals r, and
        mean(r²) = 2F, so errors along −r attain the bound. Remark 3.7 prints it without the factor √2.
        """
        errors = finite_array(noise, "the noise")
        if errors.shape not in ((), self.labels.shape):
            raise InputError(f"the noise has shape {errors.shape}; give one number, or one for each of the labels")
        square = float(np.mean(np.square(errors)))
        return float(np.sqrt(2 * square * self.loss(neurons))) + square / 2

    def value(self, m: Measure) -> float:
        return self.loss(m)

    def potential(self, m: Measure, *x: Array) -> Array:
        """Return U = Σₖ rₖΦ(x; zₖ)/K, with the residuals rₖ = ∫Φ(θ; zₖ) dm − yₖ."""
        (c, *inner), shares = self._checked(x), self._shares(m)
        return np.asarray(self._clipped(c) * sum(phi @ shares[k] for k, phi in self._batches(self.inputs, inner)))

    def gradient(self, m: Measure, *x: Array) -> Points:
        """Return ∇U: in single precision at the particles that make up m, and in double precision elsewhere."""
        pairs = zip(self._checked(x), self._neurons(m), strict=True)
        if m.weights.ndim == 1 and all(a is b or np.array_equal(a, b) for a, b in pairs):
            return tuple(self.backpropagate(m)[1])
        (c, *inner), shares, g = np.broadcast_arrays(*x), self._shares(m), self._gain
        pulls = shares[:, None] * np.column_stack([self.inputs, np.ones(len(shares))])
        outer_sum, inner_sums = np.zeros(c.shape), np.zeros((*c.shape, len(inner)))
        for k, phi in self._batches(self.inputs, inner):
            outer_sum += phi @ shares[k]
            inner_sums += ((phi + g - 1) * (1 - phi)) @ pulls[k]  # φ′ in terms of φ
        return ((abs(c) < self.clip) * outer_sum, *(self._clipped(c) * np.moveaxis(inner_sums, -1, 0)))

    def backpropagate(self, m: Measure) -> tuple[float, Array]:
        """Return F(m), and ∇U[m] at the particles of m in shape (d + 2, N), from one pass in single precision."""
        neurons = np.array(self._neurons(m), dtype=float)
        if neurons.shape[1:] != (m.weights.size,):
            raise InputError("backpropagate needs a flat list of particles; on a grid, use gradient")
        return loss_and_gradient(*self.kernel_arguments, neurons, m.weights.ravel())

    def bounds(self, domain: Domain) -> Bounds:
        """Return the constants of Example 4, with |φ| ≤ 1, |φ′| ≤ g²/4 and L = clip.

        |U| ≤ L(mean|y| + L), and M = 1 + L²(g²/4)²(1 + mean|z|²) bounds the mean of |∇Φ|².
        The kinks of ℓ leave the curvature unbounded.
        """
        steepest, moment = self.clip * self._gain**2 / 4, float(np.square(self.inputs).sum(axis=1).mean())
        oscillation = 2 * self.clip * (float(abs(self.labels).mean()) + self.clip)
        return Bounds(True, 1 + steepest * steepest * (1 + moment), oscillation)

    def activations(self, *inner: Array) -> Array:
        """Return φ(a·zₖ + b) at the points (a, b), with k on the last axis."""
        return np.concatenate([phi for _, phi in self._batches(self.inputs, list(inner))], axis=-1)

    def is_smooth_in_law(self) -> bool:
        return True

    def add_to_grid(self, weight: float, field: FieldParts) -> None:
        """Add the network. Its neuron ℓ(c) φ(az + b) is a product, so a table on the plane (a, b) is enough."""
        grid, labels = field.grid, self.labels
        phi = self.activations(*grid.points[1:]).reshape(-1, len(labels))
        line = Grid(grid.box[:1], grid.shape[:1], grid.periods[:1])
        field.surveys.look(self.truncation, line.box, line.box.mean(axis=1), None)
        heights = field.surveys.table(self.truncation, line)

        def residuals(mass: Array) -> Array:
            return np.asarray(heights @ mass.reshape(*mass.shape[:-1], len(heights), -1) @ phi - labels)

        def potential(mass: Array) -> Array:
            plane = residuals(mass) @ phi.T * (weight / len(labels))
            return np.asarray(heights[:, None] * plane[..., None, :]).reshape(mass.shape)

        field.add_nonlinear(potential, lambda mass: weight * float(np.mean(residuals(mass) ** 2)) / 2)

    def add_to_force(self, weight: float, force: ForceTrees) -> bool:
        if force.network is not None or any(force.periods):  # the compiled loop has room for one
            return False
        force.network = (float(weight), *self.kernel_arguments)
        return True

    def to_problem_file(self) -> dict[str, Any]:
        data = {"inputs": self.inputs.tolist(), "labels": self.labels.tolist()}
        return data | {"activation": self.activation, "clip": self.clip}

    @classmethod
    def from_problem_file(cls, table: TermTable) -> Self:
        inputs, labels = table.labelled_data("activation", "clip")
        return cls(inputs, labels, table.get("activation", "sigmoid"), **table.numbers("clip"))

    def _batches(self, z: Array, inner: list[Array]) -> Iterator[tuple[slice, Array]]:
        """Yield slices of the data, and φ(a·zₖ + b) with k on the last axis."""
        points, g = np.stack(np.broadcast_arrays(*inner), axis=-1), self._gain
        rows = max(1, PAIRS_AT_ONCE // max(1, points[..., 0].size))
        for first in range(0, len(z), rows):
            k = slice(first, first + rows)
            yield k, g / 2 * np.tanh(g / 2 * (points[..., :-1] @ z[k].T + points[..., -1:])) + (1 - g / 2)

    def _shares(self, m: Measure) -> Array:
        return (self.predict(m) - self.labels) / len(self.labels)

    def _clipped(self, c: Array) -> Array:
        return np.clip(c, -self.clip, self.clip)

    def _checked(self, x: Points) -> Points:
        if len(x) != self.dimension:
            raise InputError(f"a neuron (c, a, b) of this network has {self.dimension} coordinates, not {len(x)}")
        return x

    def _neurons(self, m: Measure) -> Points:
        if any(m.periods):
            raise InputError('a network is not periodic in its weights; use the boundary "free" or "reflect"')
        return self._checked(m.points)

    def _as_measure(self, neurons: Measure | ArrayLike) -> Measure:
        if isinstance(neurons, Measure):
            return neurons
        array = finite_array(neurons, "the neurons")
        if array.ndim != 2 or not array.size:
            raise InputError(f"the neurons must have shape (N, {self.dimension}), not {array.shape}")
        return Measure(tuple(array.T), np.full(len(array), 1 / len(array)), (0.0,) * array.shape[1])

    def __repr__(self) -> str:
        size, d = self.inputs.shape
        return f"TwoLayerNetwork({size} inputs in {d}D, activation={self.activation!r}, clip={self.clip:g})"


def _as_rows(inputs: Any) -> Array:
    array = finite_array(inputs, "the inputs")
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"the inputs must have shape (K, d) with at least one entry, not {array.shape}")
    return array.reshape(len(array), -1)
