"""The Dirichlet form E|∇f|² of a Gibbs measure on one grid, with the mean field frozen."""

from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError
from fpsolve.runtime.caching import cached_property
from fpsolve.steady.generator import STEEPEST, Generator

FAINT = 1e-14  # the square of an entry of an eigenvector below which Lanczos's method leaves no digit


class DirichletForm(Generator):
    """E|∇f|² = ψ·`matrix` ψ for ψ = `root` f, where `root` is √m. The matrix is the generator over D.

    It is the sum over neighbouring cells of √(mᵢmⱼ) (fᵢ − fⱼ)²/Δx², times the mobility if there is one.
    """

    def __init__(self, reference: Reference) -> None:
        super().__init__(reference)
        self.grid, self.log_mass = reference.grid, reference.log_mass
        self._pivots = self.crossings.argmax(axis=1)  # in their order the crossings are triangular
        self._triangle = self.crossings[:, self._pivots]

    def __reduce__(self) -> tuple[Any, ...]:
        return DirichletForm, (self.reference,)  # sparse factors cannot be pickled

    def jump_rates(self, rate: Array, jump: Array) -> Array:
        """Return the weight of each link over the mass that it leaves.

        Scharfetter and Gummel's weights are too light on a steep slope, so that a coarse grid would have false minima
        of a quotient in its tails. The geometric mean errs the other way.
        """
        return np.asarray(rate / self.reference.energy.diffusion * np.exp(-jump / 2))

    @cached_property
    def on_functions(self) -> Any:
        """The same matrix acting on f itself. Its rows add up to zero."""
        from scipy.sparse import diags_array

        joins = (diags_array(self.matrix.diagonal()) - self.matrix).tocoo()
        joins.data *= np.exp(np.minimum((self.log_mass[joins.col] - self.log_mass[joins.row]) / 2, STEEPEST / 2))
        return diags_array(joins.sum(axis=1)) - joins

    def centred(self, psi: Array) -> Array:
        """Return √m (f − E f)."""
        return np.asarray(psi - (psi @ self.root) * self.root)

    def inverse(self, source: Array) -> Array:
        """Return the centred ψ with `matrix` ψ = source, for a centred source. Slow crossings keep their digits."""
        psi = self.relax(source[None])[0]
        if len(self._pivots):
            committors = self.committors[self._pivots]
            half = solve_triangular(self._triangle, committors @ source, trans="T", check_finite=False)
            psi += solve_triangular(self._triangle, half, check_finite=False) @ committors
        return self.centred(psi)

    def values_of(self, source: Array) -> Array:
        """Return g itself on the cells, for √m g ∝ L⁻¹ source of norm one.

        Where both the source and √m are round-off, the source is faded out, so that g levels off there.
        """
        weights = self.root**2 + (source / abs(source).max()) ** 2
        psi = self.inverse(self.centred(source / abs(source).max() * weights / (weights + FAINT)))
        return np.asarray(psi / abs(psi).max() / np.linalg.norm(psi / abs(psi).max()) / np.maximum(self.root, 1e-300))


def gibbs_map(run: Run, row: int) -> Reference:
    """Return m̂ ∝ exp(−U[m]/D) for one row of a run. That of an equilibrium is the equilibrium."""
    energy = run.reference.energy
    if not energy.has_field:
        return Reference(energy, np.zeros(run.grid.size))
    return gibbs_map_of(energy, run.masses[row], at_rest=not run.phi[row].any())


def gibbs_map_of(energy: DiscreteEnergy, mass: Array, at_rest: bool) -> Reference:
    """Return m̂ for some masses. If they are `at_rest`, the local terms are solved for, which keeps their tails."""
    if energy.crowding and not at_rest and energy.regularity.domain.free and energy.crowding.dilute_stiffness:
        raise InputError("under a local energy like m log m the tails of the Gibbs map are unknown; give walls")
    return Reference(energy, energy.mean_field(mass)) if at_rest else Reference(energy, energy(mass), frozen=True)
