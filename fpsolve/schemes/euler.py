"""The textbook scheme: backward Euler for the masses, on the same Scharfetter–Gummel rates."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import applied
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.kernels.flux import Links, slope
from fpsolve.schemes.chain import generator, neighbours, positive_factors

SAME_STEP = 1e-9  # steps that differ by less differ by round-off, and share their factors
LONG_STEP = 1e7  # jumps in a step, beyond which the residual is taken a second time
LEAST_MASS = 1e-320  # near the least float, so that the logarithm is finite


def jump_rates(links: Links, shift: Array) -> Array:
    """Return the rates (D/Δx²) B(±z) of jumps to the next and to the previous cell, in shape (2, axes, cells)."""
    rates, size = np.empty((2, *links.rate.shape)), len(shift)
    slope(
        links._replace(imbalance=0 * links.imbalance),
        -shift,
        shift,
        np.empty(size),
        rates,
        np.empty((3, size)),
    )
    return rates


def march_euler(reference: Reference, links: Links, phi: Array, times: Array, step_ends: Array) -> Run:
    """Solve (I − dt L[m_old]) m_new = m_old at each step. Nothing is renormalised.

    The matrix is an M-matrix whose columns add up to one, so masses stay positive and their sum is kept.
    """
    mass, change = np.exp(phi + reference.log_mass), reference.energy.about(reference.mass)
    targets, snapshots, envelope = neighbours(links), [], mass
    factorised_for = 0.0
    for end, dt in zip(step_ends, np.diff(step_ends, prepend=0.0), strict=True):
        if reference.energy.has_field or abs(dt - factorised_for) > SAME_STEP * dt:
            moves, factorised_for = dt * jump_rates(links, applied(change, mass - reference.mass)), dt
            factors = positive_factors(generator(targets, moves, diagonal=1.0))
        new = factors.solve(mass)
        for _ in range(1 + int(moves.max() > LONG_STEP)):
            # Long steps round the diagonal's 1 away. A residual taken flux by flux telescopes, and restores it.
            flux = moves[0] * new - np.take_along_axis(moves[1] * new, targets[0], axis=1)
            inflow = (np.take_along_axis(flux, targets[1], axis=1) - flux).sum(axis=0)
            new = np.maximum(new + factors.solve(mass - new + inflow), 0.0)
        mass, envelope = new, np.maximum(envelope, new)
        if end in times:
            snapshots.append(mass)
    logs = np.log(np.maximum([*snapshots, envelope], LEAST_MASS))
    return Run(reference, logs[:-1] - reference.log_mass, logs[-1], step_ends)
