"""Clusters that a mean field holds together: how narrow they are, and which differ only by a rotation."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference
from fpsolve.space.grid import Grid, lengths

# Spacings, in widths of a peak. A grid pins a peak to its cells by exp(−2π² / spacing²), times the gain.
FINE = 0.6  # that is aimed at: 1e-24
COARSE = 0.85  # that still serves: 1e-12
LOST = 1.6  # at which a grid's equilibria may be only its own
MOST_CELLS = {1: 16384, 2: 160**2, 3: 36**3}  # of a grid on which equilibria are looked for
BLOB = 0.06  # the width of a blob, as a share of the box
WORTHWHILE = 1.2  # a grid with fewer times the cells shows nothing new
FLAT = 1e-9  # gives a finite width to an axis along which U does not bend
INVARIANT = 1e-7  # a relative change of U under a rotation that is round-off
STRAYED = 0.05  # the total variation by which a state may move from one grid to another
ALIKE = 1e-4  # the L¹ distance below which two equilibria on one grid are the same
MOST_ALIASED = 0.05  # of a cluster's shortest wave, that is put down to the cells


def bends(reference: Reference) -> Array:
    """Return for each axis the spacing over the width of the peaks of m, which is √(h² ∫|∂²U/D| dm)."""
    mass, potential = reference.mass.reshape(reference.grid.shape), reference.potential.reshape(reference.grid.shape)
    squares = []
    for axis, period in enumerate(reference.grid.periods):
        ends = [(int(k == axis),) * 2 for k in range(mass.ndim)]
        if period:
            second = np.diff(np.pad(potential, ends, "wrap"), 2, axis)
        else:
            second = np.pad(np.diff(potential, 2, axis), ends)
        squares.append((mass * abs(second)).sum())
    return np.sqrt(squares)


def is_resolved(reference: Reference) -> bool:
    """Return whether the grid is fine enough not to pin the peaks of m to its cells."""
    return bool(bends(reference).max() <= COARSE)


def affordable(cells: Array) -> Array:
    """Return even numbers of cells, cut down in proportion if they are too many."""
    share = min(1.0, MOST_CELLS[len(cells)] / np.prod(cells, dtype=float)) ** (1 / len(cells))
    return np.asarray(2 * np.maximum(np.round(cells * share / 2), 4), dtype=int)


def resolving(grid: Grid, references: Sequence[Reference]) -> Grid:
    """Return the grid, or a finer one on its box if it would pin one of these states, which may lie on any grids."""
    widths = np.min([reference.grid.spacing / (bends(reference) + FLAT) for reference in references], axis=0)
    if (grid.spacing <= COARSE * widths).all():
        return grid
    cells = affordable(np.maximum(grid.shape, lengths(grid.box) / (FINE * widths)))
    worthwhile = cells.prod() > WORTHWHILE * grid.size
    return Grid(grid.box, cells.tolist(), grid.periods) if worthwhile else grid


def blob(grid: Grid, centre: Array, widths: Array) -> Array:
    """Return the masses of exp(−Σ ((x − centre) / width)²)."""
    squares = sum(((x - c) / width) ** 2 for x, c, width in zip(grid.points, centre, widths, strict=True))
    mass = np.exp(np.min(squares) - np.ravel(squares))
    return np.asarray(mass / mass.sum())


def gathered(energy: DiscreteEnergy) -> Reference:
    """Return about the narrowest cluster that the field can hold: a blob after a few rounds of the Gibbs map."""
    grid = energy.grid
    reference = Reference(energy, energy.mean_field(blob(grid, grid.box.mean(axis=1), BLOB * lengths(grid.box))))
    for _ in range(3):
        reference = Reference(energy, energy.mean_field(reference.mass))
    return reference


def turning_axes(reference: Reference) -> tuple[int, ...]:
    """Return the periodic axes along which U[m] turns with m, so that a turned equilibrium is one too."""
    energy, shape = reference.energy, reference.grid.shape
    potential, axes = reference.potential.reshape(shape), []
    for axis in (k for k, period in enumerate(reference.grid.periods) if period):
        turned = energy.fixed + energy(np.roll(reference.mass.reshape(shape), 1, axis).ravel())
        if np.ptp(turned - np.roll(potential, 1, axis).ravel()) < INVARIANT * (1 + np.ptp(potential)):
            axes.append(axis)
    return tuple(axes)


def is_same(one: Reference, other: Reference) -> bool:
    """Return whether two equilibria of one energy are the same, up to a rotation."""
    return bool(abs(one.mass - other.mass).sum() < ALIKE) or is_rotation(one, other)


def is_rotation(one: Reference, other: Reference) -> bool:
    """Return whether two equilibria on one grid differ only by a rotation, which keeps the size of each wave."""
    if len(one.mass) > one.grid.size or not (axes := turning_axes(one)):  # several populations are not turned
        return False
    first, second = (
        abs(np.fft.fftn(reference.mass.reshape(reference.grid.shape), axes=axes)) for reference in (one, other)
    )
    others = tuple(k for k in range(first.ndim) if k not in axes)
    # The shortest waves show how much the cells distort a cluster, and so how much its place matters.
    aliased = max(np.take(first.sum(others, keepdims=True), first.shape[k] // 2, k).max() for k in axes)
    return bool(abs(first - second).sum(others).max() < ALIKE + 2 * min(aliased, MOST_ALIASED))
