"""The coefficients of the equation for log m on one grid, where the diffusion is a matrix."""

import math

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.errors import InputError
from fpsolve.kernels.motions.logarithmic import GHOSTS, Logarithmic, Margins, Terms, extended
from fpsolve.model.matrices import diffusion_at, lost_drift, matrix_of
from fpsolve.space.derivatives import difference_weights
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.terms.energy import form_of

FALL = 24.0  # the least fall of log m beyond the box, over the length of that. A level edge would feed in mass for ever
EMPTY = -300.0  # the log mass that stands for none, unless the start comes near it
NOTHING = np.empty(0)
SLOPE = difference_weights(1, tuple(range(-GHOSTS, GHOSTS + 1)))


class Medium:
    """The flux J = um − A∇m − mG∇w at one time, where w is the mean field over D. Lengths are in cells.

    `lowest` is the least log mass of the start.
    With ψ = log m and without w, ∂ₜm = −∇·J is ψ′ = A:(∇∇ψ + ∇ψ∇ψ) + (∇·A − u)·∇ψ − ∇·u.
    """

    def __init__(self, energy: DiscreteEnergy, t: float = 0.0, lowest: float = 0.0) -> None:
        self.energy, self.grid = energy, energy.grid
        self.margins = margins_of(energy.grid)._replace(empty=min(EMPTY, 2 * lowest))
        problem, d, h = energy.regularity.problem.at(t), self.grid.dimension, np.array(self.grid.spacing)
        x = self._points(GHOSTS)
        spread = diffusion_at(problem, *x)
        mobility = energy.diffusion * (problem.mobility(*x) if problem.mobility else np.eye(d) + 0 * spread)
        drift = np.zeros(spread.shape[:-1]) - lost_drift(problem, x, h)
        for k, b in enumerate(problem.drift):
            drift[..., k] += b(*x)
        if potentials := form_of(problem.energy.terms()).potentials:
            wide = self._points(2 * GHOSTS)
            heights = sum((c * V(*wide) for c, V in potentials), np.zeros(np.broadcast(*wide).shape))
            pull = np.stack([_slope(heights, k, d) / h[k] for k in range(d)], axis=-1)
            drift -= np.einsum("...ij,...j", mobility, pull / energy.diffusion)
        if not (all_finite(drift) and all_finite(spread)):
            raise InputError(f"the force or the diffusion is not finite near {self.grid}; make it finite there")
        spread, mobility, drift = spread / np.outer(h, h), mobility / np.outer(h, h), drift / h
        self.spread, self.drift = self._inner(spread), self._inner(drift)
        self._velocity, self._source = self._divergence(spread) - self.drift, -self._divergence(drift)
        cells = slice(None if energy.has_field else 0)
        self._mobility, self._lean = (
            self._inner(mobility)[..., cells].copy(),
            self._divergence(mobility)[:, cells].copy(),
        )
        if (tensor := matrix_of(problem)) and tensor.varies_in_space:
            tensor.checked(np.array(np.broadcast_arrays(*self.grid.points)).reshape(d, -1))
        elif tensor and t:
            tensor.checked(np.zeros((d, 1)))

    def plain(self, w: Array) -> Logarithmic:
        """Return the motion of log m, less that of the uniform density, whose mean field is w."""
        velocity, source = self._velocity, self._source
        if self.energy.has_field:
            push = np.einsum("ijn,jn->in", self._mobility, self.gradient(w + self.energy.moved))
            velocity, source = velocity + push, source + sum(self.gradient(row)[k] for k, row in enumerate(push))
        terms = Terms(self.spread, velocity, source, self._mobility, self._lean)
        mass = np.full(self.grid.size, 1 / self.grid.size)
        base = np.full(self.margins.size, -math.log(self.grid.size))
        return Logarithmic(self.energy.about(mass), self.margins, terms, base, FALL / min(self.grid.shape))

    def about(self, log_mass: Array, w: Array) -> Logarithmic:
        """Return the motion of φ about a steady state with the mean field w. Each of its terms vanishes with φ."""
        slopes, lean = self.gradient(log_mass), self._lean
        velocity = self.plain(w).terms.velocity + 2 * np.einsum("ijn,jn->in", self.spread, slopes)
        if self.energy.has_field:
            lean = lean + np.einsum("ijn,jn->in", self._mobility, slopes)
        terms = Terms(
            self.spread, np.ascontiguousarray(velocity), 0 * self._source, self._mobility, np.ascontiguousarray(lean)
        )
        base = extended(self.margins, log_mass, NOTHING, 0.0)
        return Logarithmic(self.energy.about(np.exp(log_mass)), self.margins, terms, base, 0.0)

    def velocity(self, log_mass: Array, w: Array) -> Array:
        """Return J/m, in shape (axes, cells)."""
        velocity = self.drift - np.einsum("ijn,jn->in", self.spread, self.gradient(log_mass))
        return np.asarray(velocity + self._velocity - self.plain(w).terms.velocity)

    def gradient(self, values: Array) -> Array:
        """Return the differences of flat values, in shape (axes, cells)."""
        table = extended(self.margins, values, NOTHING, 0.0).reshape([n + 2 * GHOSTS for n in self.grid.shape])
        return np.array([_slope(table, k, table.ndim).ravel() for k in range(table.ndim)])

    def _points(self, more: int) -> list[Array]:
        """Return the centres of the cells, and of so many more at each end. Periodic axes are not wrapped."""
        ends = zip(self.grid.axes, self.grid.spacing, strict=True)
        return list(open_mesh([x[0] + h * np.arange(-more, len(x) + more) for x, h in ends]))

    def _inner(self, table: Array) -> Array:
        return self._cells_last(table[(slice(GHOSTS, -GHOSTS),) * self.grid.dimension])

    def _divergence(self, table: Array) -> Array:
        d = self.grid.dimension
        return self._cells_last(np.sum([_slope(table[..., k], k, d) for k in range(d)], axis=0))

    def _cells_last(self, table: Array) -> Array:
        return np.moveaxis(table.reshape(self.grid.size, *table.shape[self.grid.dimension :]), 0, -1).copy()


def margins_of(grid: Grid) -> Margins:
    """Return how the cells of a grid lie among their ghosts."""
    shape = [n + 2 * GHOSTS for n in grid.shape]
    layout = [(n, math.prod(shape[k + 1 :]), grid.periods[k] > 0) for k, n in enumerate(grid.shape)]
    places = np.arange(math.prod(shape)).reshape(shape)[(slice(GHOSTS, -GHOSTS),) * grid.dimension]
    return Margins(np.array(layout), places[..., 0].flatten(), math.prod(shape))


def _slope(table: Array, axis: int, d: int) -> Array:
    """Return the sixth-order difference along one of the first d axes, each of which loses GHOSTS cells at its ends."""
    inner, n = [slice(GHOSTS, -GHOSTS)] * d, table.shape[axis] - 2 * GHOSTS
    parts = (c * table[(*inner[:axis], slice(k, k + n), *inner[axis + 1 :])] for k, c in enumerate(SLOPE) if c)
    return np.asarray(sum(parts))
