"""A search for two measures m and m′ with F((m + m′)/2) above (F(m) + F(m′))/2, which prove that F is not convex."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.proofs.terms import Terms, summed
from fpsolve.space.grid import Measure, open_mesh
from fpsolve.terms.energy import form_of
from fpsolve.terms.pairs import nearest_image

SCALES = (4, 1, 16, 0.25, 64, 1 / 16, 1e3)  # half widths of the lattices, in units of the bulk's length
SITES = {1: 40, 2: 8, 3: 4}  # on each axis, where the worst weights are an eigenvector
WAVE_SITES = {1: 2048, 2: 96, 3: 20}  # on each axis, where they are a wave
BEYOND_ROUND_OFF = 1e-11  # the least excess that counts, relative to the size of the terms of F

Trial = tuple[list[Array], Array]  # the axes of an even lattice, and weights on it that are a multiple of m − m′


def witness(terms: Terms) -> tuple[int, float] | None:
    """Return the number of points that the measures lie on, and the excess; or None if none is found."""
    for trials in (_worst_weights, _point_masses, _waves):
        for axes, weights in trials(terms):
            if weights.min() < 0 < weights.max() and (excess := _excess(terms, axes, weights)):
                return int(np.count_nonzero(weights)), excess
    return None


def _lattices(terms: Terms, count: int) -> Iterator[list[Array]]:
    """Yield the axes of lattices of many sizes within the domain."""
    space = terms.potential
    for scale in SCALES:
        sides = np.clip(space.centre[:, None] + scale * np.outer(space.length, (-1, 1)), *space.box.T[..., None])
        yield [lo + (hi - lo) * (np.arange(count) + 0.5) / count for lo, hi in sides]


def _kernel(terms: Terms, offsets: tuple[Array, ...]) -> Array:
    """Return the even part of the kernel."""
    near = [nearest_image(s, period) for s, period in zip(offsets, terms.domain.periods, strict=True)]
    return (summed(terms.kernels, *near) + summed(terms.kernels, *(-s for s in near))) / 2


def _worst_weights(terms: Terms) -> Iterator[Trial]:
    """Yield the lowest eigenvector of the quadratic part of F."""
    for axes in _lattices(terms, SITES.get(terms.domain.dimension, 2)):
        mesh = np.meshgrid(*axes, indexing="ij")
        points = [x.ravel() for x in mesh]
        form = _kernel(terms, tuple(x[:, None] - x for x in points))
        for term in terms.moments:
            if term.outer.hessian is not None:
                features = np.array([f(*points) for f in term.energy.functions])
                form += features.T @ term.outer.hessian @ features
        if np.isfinite(form).all() and form.any():
            centring = np.eye(len(form)) - 1 / len(form)
            yield axes, (centring @ np.linalg.eigh(centring @ form @ centring)[1][:, 0]).reshape(mesh[0].shape)


def _point_masses(terms: Terms) -> Iterator[Trial]:
    """Yield pairs of point masses on a diagonal, for the parts of F that are not quadratic."""
    d = terms.domain.dimension
    if terms.own or any(term.outer.hessian is None for term in terms.moments):
        for axes in _lattices(terms, 5):
            for pair in ([0, 4], [1, 3], [0, 2], [2, 4], [0, 1], [3, 4]):
                weights = np.zeros((2,) * d)
                weights.flat[[0, -1]] = 1.0, -1.0
                yield [x[pair] for x in axes], weights


def _waves(terms: Terms) -> Iterator[Trial]:
    """Yield the wave on which the kernel's transform is least, under a window that keeps its spectrum narrow."""
    count = WAVE_SITES.get(terms.domain.dimension)
    for axes in _lattices(terms, count) if count and terms.kernels else ():
        n, steps = len(axes[0]), np.arange(len(axes[0]))
        whole = [abs(n * (x[1] - x[0]) - L) <= 1e-9 * L for x, L in zip(axes, terms.domain.periods, strict=True)]
        window = reduce(np.multiply.outer, [np.ones(n) if w else np.sin(np.pi * (steps + 0.5) / n) ** 4 for w in whole])
        # The energy of the window times a wave is the transform of the kernel times the window's autocorrelation.
        energies = np.fft.fftn(_on_offsets(terms, axes) * _autocorrelation(window)).real
        energies.flat[0] = np.inf
        turns = np.unravel_index(np.argmin(energies), energies.shape)
        phase = reduce(np.add.outer, [np.pi * k * (steps - n / 2) / n for k in turns])
        for wave in (np.sin(phase), np.cos(phase)):
            yield axes, window * (wave - np.average(wave, weights=window))


def _on_offsets(terms: Terms, axes: list[Array]) -> Array:
    """Return the kernel at the offsets between the sites of a lattice, ordered for a transform of twice its size."""
    steps = [np.fft.ifftshift(np.arange(-len(x), len(x))).clip(1 - len(x)) for x in axes]
    return _kernel(terms, open_mesh([k * (x[1] - x[0]) for k, x in zip(steps, axes, strict=True)]))


def _autocorrelation(weights: Array) -> Array:
    shape, axes = [2 * n for n in weights.shape], range(weights.ndim)
    return np.fft.irfftn(abs(np.fft.rfftn(weights, shape, axes)) ** 2, shape, axes)


def _excess(terms: Terms, axes: list[Array], weights: Array) -> float:
    """Return F((m + m′)/2) − (F(m) + F(m′))/2 if it is positive beyond round-off, or else 0.

    m and m′ are the two signs of the weights. The kernel's share is −⅛∬W d(m − m′) d(m − m′).
    """
    first, second = (part / part.sum() for part in (np.maximum(weights, 0), np.maximum(-weights, 0)))
    kernel = _on_offsets(terms, axes)
    excess, size = -np.vdot(kernel, _autocorrelation(first - second)) / 8, abs(kernel).max()
    measures = [Measure(open_mesh(axes), w, terms.domain.periods) for w in (first, second, (first + second) / 2)]
    for c, F in terms.all:
        if not form_of([(c, F)]).is_pairwise:
            try:
                values = c * np.array([F.value(m) for m in measures])
            except InputError:  # F has no value, or none at these measures
                return 0.0
            excess, size = excess + values @ [-0.5, -0.5, 1.0], size + abs(values).sum()
    return float(excess) if excess > BEYOND_ROUND_OFF * size else 0.0
