"""Diffusions and mobilities that no flux between neighbouring cells can carry: full matrices, and singular ones."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.algebra import ZERO
from fpsolve.model.diffusion import TRIAL_POINTS
from fpsolve.model.problem import Problem
from fpsolve.model.tensor import Tensor
from fpsolve.space.grid import Domain, scattered
from fpsolve.terms.local import local_terms

MATRIX = "a diffusion or a mobility that is a full matrix, or zero on an axis,"
SINGULAR = 1e-13  # of the largest eigenvalue: a smaller one is the round-off of zero
STEP = 1e-3  # of a cell, for a derivative that a kink of the root in the next cell must not disturb
CENTRED = ((-2, 1 / 12), (-1, -2 / 3), (1, 2 / 3), (2, -1 / 12))


def matrix_of(problem: Problem) -> Tensor | None:
    """Return the diffusion or the mobility if it has entries off the diagonal, or a diffusion that lacks an axis."""
    tensor = problem.diffusion_tensor or problem.mobility
    if tensor is None or not tensor.is_diagonal:
        return tensor
    d = tensor.dimension or 0
    lacks_axis = any((f := tensor.entry(k, k)) is None or (not f.timed and f.node(d) == ZERO) for k in range(d))
    return tensor if lacks_axis and problem.diffusion_tensor else None


def require_solvable(problem: Problem, domain: Domain, among_others: bool) -> None:
    """Refuse what grids do not solve together with such a matrix."""
    if not (tensor := matrix_of(problem)):
        return
    if domain.has_walls:
        raise InputError(f"on grids {MATRIX} needs free or periodic axes, and no walls")
    others = {
        "growth": not problem.conserves_mass,
        "Populations": among_others,
        "a Local energy": local_terms(problem.energy.terms()),
    }
    for name in filter(others.get, others):
        raise InputError(f"on grids {MATRIX} cannot be combined with {name}")
    if problem.mobility:
        values = np.linalg.eigvalsh(tensor(*(domain.centre[:, None] + scattered(domain.dimension, TRIAL_POINTS))))
        if (values[:, 0] <= SINGULAR * values[:, -1]).any():
            raise InputError("a singular mobility keeps part of the start for ever; make it positive definite")


def diffusion_at(problem: Problem, *x: Array) -> Array:
    """Return the matrices A of the flux −A∇m, in shape (*points, axes, axes)."""
    tensor = problem.diffusion_tensor or problem.mobility
    if tensor is None:
        return np.broadcast_to(problem.diffusion * np.eye(len(x)), (*np.broadcast(*x).shape, len(x), len(x)))
    return tensor(*x) * (problem.diffusion if problem.mobility else 1.0)


def symmetric_root(matrices: Array) -> Array:
    """Return the symmetric square roots of semidefinite matrices."""
    values, vectors = np.linalg.eigh(matrices)
    roots = np.sqrt(values * (values > SINGULAR * values[..., -1:]))
    return np.asarray((vectors * roots[..., None, :]) @ vectors.mT)


def lost_drift(problem: Problem, x: list[Array], spacing: Array) -> Array | float:
    """Return s in the flux (b − s)m − D∇m, with the axis last: ∇·D for Itô, and σ∇·σ with σ = √D for Stratonovich."""
    tensor = problem.diffusion_tensor
    if tensor is None or not tensor.varies_in_space or problem.convention == "fick":
        return 0.0

    def factor(*x: Array) -> Array:
        return tensor(*x) if problem.convention == "ito" else symmetric_root(tensor(*x))

    divergence = sum(
        weight / (STEP * h) * factor(*x[:k], x[k] + offset * STEP * h, *x[k + 1 :])[..., k]
        for k, h in enumerate(spacing)
        for offset, weight in CENTRED
    )
    return np.asarray(divergence if problem.convention == "ito" else np.einsum("...ij,...j", factor(*x), divergence))
