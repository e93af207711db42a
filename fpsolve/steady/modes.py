"""The slowest modes of the linearised flow φ′ = −LHφ on one grid, where H = 1 + K and K is the mean field."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference, mean_responses
from fpsolve.kernels.flux import jumps
from fpsolve.kernels.jacobi import graded_eigh
from fpsolve.schemes.march import links_of
from fpsolve.steady.driven import DrivenReference, log_bernoulli
from fpsolve.steady.generator import Generator

CONVERGED = 1e-13  # the least squared residuals, and so relative errors of the rates, that are worth asking for
WHOLE = 80  # cells up to which one step in the whole space costs less than an iteration
SPARE = 2  # modes beyond those wanted, which speed the last ones up
ITERATIONS, RESTART = 300, 8  # the most of Davidson's method, and the blocks that its space may grow to
NEGLIGIBLE = 1e-3  # of the tolerance: a part of the field beyond the space that is not worth adding
SAFETY = 10  # the error of a rate, over its estimate from the residual
ROUND_OFF, EPSILON = 1e-12, 1e-15  # of a rate: relative to itself, and to the largest where no grading protects it
KRYLOV_STEPS, EXHAUSTED = 5, 1e-8  # for the gains, and the norm of a new direction that moves them by round-off
DEPENDENT = 1e-13  # a squared singular value, relative to the largest, that is round-off
PASSES = (1e-20, 0.1)  # the least that are kept: any in the first pass, and in the second only what was orthonormal


class Modes(NamedTuple):
    """Ascending rates, what each would be without the mean field, their round-off, and where each lives."""

    rates: Array
    bare: Array
    noise: Array
    weights: Array


def slowest_modes(reference: Reference, count: int, tolerance: float = CONVERGED) -> Modes:
    """Solve Lμ = φ, Hφ = λμ by a block Davidson method, with φ and μ in one growing space.

    There L = RᵀR, and the rates are the eigenvalues of the symmetric R H Rᵀ, whatever the signs of H. The space
    always holds the committors, so the tiny rows of R that belong to crossings between wells are exact.
    """
    generator = Generator(_with_local_terms(reference))
    root, wells, block = generator.root, len(generator.pins), count + SPARE
    fixed = np.linalg.qr(generator.committors.T)[0].T
    basis, fields, stiffness = fixed, _field(reference, root, fixed), np.empty((0, 0))
    new = _first_rows(generator, reference, fixed, block + 2)
    for _ in range(ITERATIONS):
        new = _orthonormal(basis, new)
        basis, fields = np.vstack([basis, new]), np.vstack([fields, _field(reference, root, new)])
        crossings = generator.crossings @ basis[:, generator.pins].T
        old, stiffness = stiffness, np.zeros((len(basis) - wells,) * 2)
        stiffness[: len(old), : len(old)] = old
        stiffness[len(old) :] = generator(new) @ basis[wells:].T
        inner = np.linalg.cholesky(stiffness - crossings[:, wells:].T @ crossings[:, wells:]).T
        factor = np.vstack([crossings, np.pad(inner, ((0, 0), (wells, 0)))])
        coupling = basis @ fields.T if reference.energy.has_field else np.zeros((len(basis),) * 2)
        reduced = factor @ (np.eye(len(basis)) + coupling) @ factor.T
        rates, vectors = (graded_eigh if wells > 1 else np.linalg.eigh)((reduced + reduced.T) / 2)
        largest, rates, vectors = abs(rates).max(), rates[:block], vectors[:, :block]
        shares, drives = vectors.T @ factor, np.linalg.solve(inner, vectors[wells - 1 :]).T
        phi, bare = shares @ basis, (shares**2).sum(axis=1)
        residuals = generator(generator.inner(drives @ basis[wells:])) - phi
        new = generator.relax(residuals)
        errors = abs(np.einsum("kn,kn->k", new, residuals))
        if reference.energy.has_field:
            missed = _beyond(basis, shares @ fields)
            errors += (missed**2).sum(axis=1) / np.maximum(bare, abs(rates))
            new = np.vstack([new[errors > tolerance], missed[(missed**2).sum(axis=1) > NEGLIGIBLE * tolerance * bare]])
        else:
            new = new[errors > tolerance]
        if errors[:count].max() <= tolerance or len(basis) == len(root):
            break
        if len(basis) > wells + RESTART * block + len(reference.gains.values):
            turn = np.linalg.qr(np.vstack([shares[:, wells:], drives]).T)[0].T
            stiffness = turn @ (np.tril(stiffness) + np.tril(stiffness, -1).T) @ turn.T
            basis, fields = (np.vstack([rows[:wells], turn @ rows[wells:]]) for rows in (basis, fields))
    round_off = (SAFETY * errors + ROUND_OFF) * np.maximum(bare, abs(rates)) + 1e-300
    if wells == 1:
        round_off += EPSILON * largest
    weights = phi**2 / bare[:, None] + generator.paths()
    chosen = np.minimum(np.arange(count), len(rates) - 1)  # a very coarse grid has too few modes
    return Modes(rates[chosen], bare[chosen], round_off[chosen], weights[chosen])


def curvatures(reference: Reference) -> Array:
    """Return the least eigenvalues 1 + λ of H, ascending: the gains, sharpened by block Krylov steps.

    With local terms they are relative to the curvature 1 + s of those and the entropy, which leaves their signs alone.
    """
    root = np.sqrt(reference.weights)
    basis, fields, new = root[None], 0 * root[None], reference.gains.modes * root
    for _ in range(KRYLOV_STEPS):
        new = _field(reference, root, added := _orthonormal(basis, new))
        basis, fields = np.vstack([basis, added]), np.vstack([fields, new])
        new = _beyond(basis, new)
        new = new[np.linalg.norm(new, axis=1) > EXHAUSTED]
    return np.sort(np.append(1 + np.linalg.eigvalsh(basis[1:] @ fields[1:].T), 1.0))


def _with_local_terms(reference: Reference) -> Reference:
    """Return a state whose L includes the local terms, which leaves in K only what smooths.

    They multiply the rate of each jump by 1 + s where it begins, so that the chain is reversible for m/(1 + s).
    """
    energy = reference.energy
    if not energy.crowding:
        return reference
    links, speed = links_of(reference), np.log1p(energy.crowding.stiffness(energy.log_density(reference.log_mass)))
    z = links.drift + jumps(links.layout, speed)
    rate = links.rate * np.exp(speed + log_bernoulli(links.drift) - log_bernoulli(z))
    return DrivenReference(energy, reference.log_mass - speed, links._replace(rate=rate, drift=z), 0.0, True)


def _first_rows(generator: Generator, reference: Reference, fixed: Array, count: int) -> Array:
    """Return what the search starts from: smoothed noise and the modes of the field, or on a small grid everything."""
    root = generator.root
    if len(root) <= WHOLE and len(fixed) == 1:
        return np.delete(np.eye(len(root)), generator.pins, axis=0)
    noise = np.random.default_rng(0).standard_normal((count, len(root)))
    return np.vstack([generator.relax(_beyond(fixed, generator.relax(noise))), reference.gains.modes * root])


def _field(reference: Reference, root: Array, rows: Array) -> Array:
    """Return Kψ for each row."""
    if not (reference.energy.has_field and len(rows)):
        return np.zeros(rows.shape)
    energy, mass = reference.energy, reference.mass
    changes = energy.susceptibility(mass).sum() * root * _beyond(root[None], rows)
    return np.asarray(root * mean_responses(energy, mass, changes, reference.weights))


def _beyond(basis: Array, rows: Array) -> Array:
    return np.asarray(rows - rows @ basis.T @ basis)


def _orthonormal(basis: Array, rows: Array) -> Array:
    """Return orthonormal rows for what these add to an orthonormal basis."""
    rows = rows / (abs(rows).max(axis=1, keepdims=True) + 1e-300)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300
    for least in PASSES:
        rows = _beyond(basis, rows)
        squares, turn = np.linalg.eigh(rows @ rows.T)
        kept = squares > max(least, DEPENDENT * squares.max(initial=0.0))
        rows = (turn[:, kept] / np.sqrt(squares[kept])).T @ rows
    return np.asarray(rows)
