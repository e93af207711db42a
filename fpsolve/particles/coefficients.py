"""The Itô equation dX = a dt + σ dW whose law solves a problem, whatever its convention or mobility."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.model.problem import Problem
from fpsolve.model.tensor import Tensor
from fpsolve.particles.dynamics import BLOW_UP

NULL = 1e-7  # of the largest root of an eigenvalue: a smaller one is round-off


class Coefficients(NamedTuple):
    """Those of a problem at one time and law. The diffusion matrix is Σ = σσᵀ/2, which is D, or D·A with a mobility.

    Matrices have shape (d, d, N). A diagonal one has shape (d, N), and a constant one has 1 for N.
    """

    problem: Problem

    @property
    def tensor(self) -> Tensor | None:
        return self.problem.diffusion_tensor or self.problem.mobility

    @property
    def is_additive(self) -> bool:
        """Whether the noise is the same at all places."""
        return not (self.tensor and self.tensor.varies_in_space)

    @property
    def is_diagonal(self) -> bool:
        return not self.tensor or self.tensor.is_diagonal

    def diffusion(self, x: Array) -> Array:
        """Return Σ at the columns of x."""
        tensor, d = self.tensor, len(x)
        if tensor is None:
            return np.full((d, 1), self.problem.diffusion)
        x = x[:, :1] if self.is_additive else x
        if tensor.is_diagonal:
            values = np.array([f(*x) for k in range(d if tensor.rank else 1) if (f := tensor.entry(k, k))])
            return np.broadcast_to(self._scale * values, x.shape)
        return self._scale * np.moveaxis(tensor(*x), 0, -1)

    def at(self, x: Array, pull: Array) -> tuple[Array, Array]:
        """Return a and σ = √(2Σ), where `pull` is −∇U.

        a is b − A∇U + D∇·A with a mobility. Otherwise it is b − ∇U in Itô's convention, ∇·D more in Fick's, and
        Σⱼₖ σⱼₖ ∂ⱼσᵢₖ/2 more in Stratonovich's.
        """
        problem, matrix = self.problem, self.diffusion(x)
        noise = self._root(matrix, x)
        drift = times(matrix, pull) / problem.diffusion if problem.mobility else pull.copy()
        for row, b in zip(drift, problem.drift, strict=False):
            row += b(*x)
        if not self.is_additive and problem.convention == "stratonovich" and not problem.mobility:
            drift += self._divergence(x) / 2 if self.is_diagonal else self._stratonovich(x, noise)
        elif self.has_slope:
            drift += self._divergence(x)
        return drift, noise

    @property
    def has_slope(self) -> bool:
        """Whether the derivatives of Σ are part of the drift."""
        return not self.is_additive and (bool(self.problem.mobility) or self.problem.convention != "ito")

    @property
    def _scale(self) -> float:
        return self.problem.diffusion if self.problem.mobility else 1.0

    def _slopes(self, x: Array) -> dict[tuple[int, int], tuple[Array, ...]]:
        """Return the gradient of each entry of the tensor that is not zero."""
        assert self.tensor
        entries = {(i, j): f for i, j in np.ndindex(len(x), len(x)) if (f := self.tensor.entry(i, j))}
        gradients = {f: f.gradient(*x) for f in set(entries.values())}
        return {place: gradients[f] for place, f in entries.items()}

    def _divergence(self, x: Array) -> Array:
        total = np.zeros(x.shape)
        for (i, j), gradient in self._slopes(x).items():
            total[i] += gradient[j]
        return self._scale * total

    def _stratonovich(self, x: Array, noise: Array) -> Array:
        """Return Σⱼₖ σⱼₖ ∂ⱼσᵢₖ/2. In the eigenvectors of σ, with eigenvalues s, (∂σ)ₐᵦ = 2(∂D)ₐᵦ/(sₐ + sᵦ)."""
        slopes = np.zeros((x.shape[1], *[len(x)] * 3))
        for (i, j), gradient in self._slopes(x).items():
            slopes[:, :, i, j] = np.transpose(gradient)
        roots, vectors = np.linalg.eigh(np.moveaxis(noise, -1, 0))
        sums, turn = roots[:, :, None] + roots[:, None, :], vectors[:, None]
        weights = np.where(sums > NULL * roots[:, -1:, None], 1 / sums, 0.0)
        halves = turn @ (weights[:, None] * (turn.mT @ slopes @ turn)) @ turn.mT
        return np.asarray(np.einsum("jkn,njik->in", noise, halves))

    def _root(self, matrix: Array, x: Array) -> Array:
        """Return the symmetric root of 2Σ, and refuse a Σ that has none."""
        if matrix.ndim == 2:
            noise = np.sqrt(2 * matrix)
            doubtful = ~np.isfinite(noise).all(axis=0)
        elif len(matrix) == 2:  # √M = (M + √(det M) I)/√(tr M + 2√(det M))
            trace, det = matrix[0, 0] + matrix[1, 1], matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]
            shift = np.sqrt(np.maximum(det, 0))
            noise = (matrix + shift * np.eye(2)[..., None]) * np.where(trace > 0, np.sqrt(2 / (trace + 2 * shift)), 0)
            doubtful = ~((trace >= 0) & (det >= -NULL * trace**2))
        else:
            values, vectors = np.linalg.eigh(np.nan_to_num(np.moveaxis(matrix, -1, 0)))
            noise = np.moveaxis((vectors * np.sqrt(2 * np.maximum(values, 0))[:, None]) @ vectors.mT, 0, -1)
            doubtful = (values[:, 0] < -NULL * values[:, -1]) | ~np.isfinite(matrix).all(axis=(0, 1))
        if doubtful.any():
            assert self.tensor
            if np.isinf(matrix).any():
                raise ConvergenceError(BLOW_UP)
            self.tensor.checked(x[:, np.flatnonzero(doubtful)])
            raise InputError(f"{self.tensor.role} is not positive semidefinite where the particles went")
        return noise


def times(matrix: Array, vectors: Array) -> Array:
    """Return the product of each particle's matrix and vector."""
    return np.asarray(matrix * vectors if matrix.ndim == 2 else (matrix * vectors).sum(axis=1))


def variances(noise: Array) -> Array:
    """Return the diagonal of σσᵀ."""
    return np.asarray(np.square(noise) if noise.ndim == 2 else np.square(noise).sum(axis=1))
