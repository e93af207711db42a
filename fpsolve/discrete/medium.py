"""The coefficients of the equation for log m on one grid."""

import math
from functools import lru_cache

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.errors import InputError
from fpsolve.kernels.motions.logarithmic import GHOSTS, REACH, Logarithmic, Margins, Terms, extended, gradient
from fpsolve.model.matrices import CENTRED, diffusion_at, lost_drift, matrix_of
from fpsolve.model.problem import Problem
from fpsolve.space.grid import Grid
from fpsolve.terms.energy import form_of

FALL = 24.0  # the least fall of log m beyond the box, over the length of that. A level edge would feed in mass for ever
FADING = 4.0  # how fast what flows into the box forgets the start, in crossings of the box
NEGLIGIBLE = -32.0  # the log mass of a ghost cell that can do no harm
EMPTY = -300.0  # the log mass that stands for none, unless the start comes near it
NOTHING = np.empty(0)
SHORT = 1 / 64  # of a cell: the step of a difference of a coefficient, whose error is then far below the grid's
OFFSETS, SLOPE = np.array(CENTRED).T / [[1], [SHORT]]


class Medium:
    """The flux J = um − A∇m − mG∇w at one time, where w is the mean field over D. Lengths are in cells.

    `lowest` is the least log mass of the start. A law that `is_gaussian` keeps its parabola beyond the box.
    With ψ = log m and without w, ∂ₜm = −∇·J is ψ′ = A:(∇∇ψ + ∇ψ∇ψ) + (∇·A − u)·∇ψ − ∇·u.
    """

    def __init__(self, energy: DiscreteEnergy, t: float = 0.0, lowest: float = 0.0, is_gaussian: bool = False) -> None:
        self.energy, self.grid, self.is_gaussian = energy, energy.grid, is_gaussian
        self.margins = margins_of(energy.grid)._replace(
            empty=min(EMPTY, 2 * lowest), negligible=NEGLIGIBLE if is_gaussian else -np.inf
        )
        problem, h = energy.regularity.problem.at(t), np.array(self.grid.spacing)
        # Each coefficient is taken at the cells, and at the points of a short difference along each axis.
        x = np.array(np.broadcast_arrays(*self.grid.points)).reshape(len(h), 1, -1)
        x = x + np.hstack([np.zeros((len(h), 1)), np.kron(np.diag(SHORT * h), OFFSETS)])[..., None]
        spread, mobility, drift = _coefficients(problem, x, h)
        if not (all_finite(drift) and all_finite(spread)):
            raise InputError(f"the force or the diffusion is not finite near {self.grid}; make it finite there")
        area = np.outer(h, h)[..., None, None]
        spread, mobility, drift = spread / area, mobility / area, drift / h[:, None, None]
        self.spread, self._mobility, self.drift = spread[..., 0, :], mobility[..., 0, :], drift[:, 0]
        self._velocity, self._source = _divergence(spread) - self.drift, -_divergence(drift)
        self._lean = _divergence(mobility)
        if (tensor := matrix_of(problem)) and tensor.varies_in_space:
            tensor.checked(np.array(np.broadcast_arrays(*self.grid.points)).reshape(len(h), -1))
        elif tensor and t:
            tensor.checked(np.zeros((len(h), 1)))

    def plain(self, w: Array) -> Logarithmic:
        """Return the motion of log m, less that of the uniform density, whose mean field is w."""
        push = self._push(w)
        source = self._source + sum(self.gradient(row)[k] for k, row in enumerate(push) if self.energy.has_field)
        terms = self._terms(self._velocity + push, source, self._lean)
        mass, base = np.full(self.grid.size, 1 / self.grid.size), 0 * terms.source - math.log(self.grid.size)
        return Logarithmic(self.energy.about(mass), self.margins, terms, base, FALL / min(self.grid.shape))

    def about(self, log_mass: Array, w: Array) -> Logarithmic:
        """Return the motion of φ about a steady state with the mean field w. Each of its terms vanishes with φ."""
        slopes = self.gradient(log_mass)
        velocity = self._velocity + self._push(w) + 2 * (self.spread * slopes).sum(axis=1)
        terms = self._terms(velocity, np.zeros(1), self._lean + (self._mobility * slopes[:, None]).sum(axis=0))
        base = extended(self.margins, log_mass, NOTHING, 0.0)
        margins = (
            self.margins if self.is_gaussian else self.margins._replace(inlets=self._inlets(velocity), fading=FADING)
        )
        return Logarithmic(self.energy.about(np.exp(log_mass)), margins, terms, base, 0.0)

    def velocity(self, log_mass: Array, w: Array) -> Array:
        """Return J/m, in shape (axes, cells)."""
        return np.asarray(self.drift - (self.spread * self.gradient(log_mass)).sum(axis=1) - self._push(w))

    def gradient(self, values: Array) -> Array:
        """Return the differences of flat values, in shape (axes, cells)."""
        return gradient(self.margins, values)

    def _inlets(self, velocity: Array) -> Array:
        """Mark the cells at which changes of φ leave the box more slowly than they diffuse over a cell, or come in."""
        d, shape = self.grid.dimension, self.grid.shape
        outwards = np.sign(np.indices(shape).reshape(d, -1) - np.array(shape)[:, None] / 2 + 0.5)
        return 1 - self._table(-outwards * velocity > self.spread[range(d), range(d)])

    def _push(self, w: Array) -> Array:
        """Return G∇w."""
        if not self.energy.has_field:
            return np.zeros((self.grid.dimension, 1))
        return np.asarray((self._mobility * self.gradient(w + self.energy.moved)).sum(axis=1))

    def _terms(self, velocity: Array, source: Array, lean: Array) -> Terms:
        d, has_field = self.grid.dimension, self.energy.has_field
        felt = (self._table(one) if has_field else np.empty((*one.shape[:-1], 0)) for one in (self._mobility, lean))
        is_mixed = bool(self.spread[~np.eye(d, dtype=bool)].any())
        return Terms._make([*map(self._table, (self.spread, velocity, source)), *felt, is_mixed])

    def _table(self, values: Array) -> Array:
        table = np.zeros((*values.shape[:-1], self.margins.reaches.shape[1]))
        table[..., self.margins.places] = values
        return table


def _coefficients(problem: Problem, x: Array, h: Array) -> tuple[Array, Array, Array]:
    """Return A, G and u at the points x, with their axes first. A matrix that is constant has one point."""
    identity = np.eye(len(x))[..., None, None]
    tensor, drift = problem.diffusion_tensor or problem.mobility, np.zeros(x.shape)
    points = x if tensor and tensor.varies_in_space else x[:, :1, :1]
    spread = np.moveaxis(diffusion_at(problem, *points), (2, 3), (0, 1))
    mobility = spread if problem.mobility else problem.diffusion * identity
    for c, V in form_of(problem.energy.terms()).potentials:
        drift -= c / problem.diffusion * (mobility * np.array(V.gradient(*x))).sum(axis=1)
    for k, b in enumerate(problem.drift):
        drift[k] += b(*x)
    if np.ndim(lost := lost_drift(problem, list(x), h)):
        drift -= np.moveaxis(np.asarray(lost), -1, 0)
    return spread, mobility, drift


def _divergence(table: Array) -> Array:
    """Return the divergence over the last of the leading axes, from values at the points of the short differences."""
    d, count = table.shape[-3], len(OFFSETS)
    if table.shape[-2] == 1:
        return np.zeros((*table.shape[:-3], 1))
    return np.asarray(sum(SLOPE @ table[..., k, 1 + k * count : 1 + (k + 1) * count, :] for k in range(d)))


@lru_cache(16)
def _margins(cells: tuple[int, ...], periodic: tuple[bool, ...]) -> Margins:
    # Every cell reads the greatest reach, even along a diagonal, so the first axis has room for that.
    rooms = [REACH + 2] + [REACH if ring else GHOSTS for ring in periodic[1:]]
    shape = [n + 2 * room for n, room in zip(cells, rooms, strict=True)]
    layout = [(n, math.prod(shape[k + 1 :]), periodic[k], rooms[k]) for k, n in enumerate(cells)]
    indices, reaches = np.indices(cells).reshape(len(cells), -1), np.zeros((len(cells), math.prod(shape)))
    places = np.ravel_multi_index(tuple(indices + np.array(rooms)[:, None]), shape)
    for k, i in enumerate(indices):
        reaches[k, places] = REACH if periodic[k] else np.minimum(i, cells[k] - 1 - i).clip(GHOSTS, REACH)
    return Margins(np.array(layout), places, reaches)


def margins_of(grid: Grid) -> Margins:
    """Return how the cells of a grid lie among their ghosts."""
    return _margins(tuple(grid.shape), tuple(period > 0 for period in grid.periods))
