"""Coupled populations on one grid: their densities lie one after the other in a flat array."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.regularity import Regularity, gradient_program
from fpsolve.discrete.varying import VaryingRegularity
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.model.populations import Alike, Populations
from fpsolve.model.problem import Problem
from fpsolve.runtime.caching import cached_property
from fpsolve.space.convolution import between_species, convolution
from fpsolve.space.grid import Domain, Grid, Measure
from fpsolve.terms.energy import Energy, Sum, own_field
from fpsolve.terms.field import Coupling, FieldParts

MONOTONE = 0.8  # of the bending by the entropies, that the field may undo; the rest allows for other grids


class SpeciesRegularity(Regularity):
    """The `regularities` of the populations' solitary energies, and a close look at the terms that join them."""

    def __init__(self, populations: Populations, domain: Domain, box: Array) -> None:
        parts = [populations.split(k) for k in range(len(populations))]
        self.populations = populations
        self.regularities = [
            _regularity(populations.problem(solitary, domain, k), domain, box) for k, (solitary, _) in enumerate(parts)
        ]
        self.shared = [(k, c, term) for k, (_, shared) in enumerate(parts) for c, term in shared.terms()]
        own = [
            (c * populations.diffusion / populations.members[k].diffusion, Alike(term, populations, k))
            for k, c, term in self.shared
            if not term.is_linear_coupling
        ]
        super().__init__(populations.problem(Sum(own), domain), domain, box)
        for regularity in self.regularities:
            self.spacing, self.rough = np.minimum(self.spacing, regularity.spacing), self.rough or regularity.rough
        for regularity in self.regularities:  # a jump in time in one population reaches all
            regularity.jumps_in_time = self.jumps_in_time = self.jumps_in_time or any(
                other.jumps_in_time for other in self.regularities
            )
        for k, c, term in self.shared:
            if term.is_linear_coupling:
                term.add_to_surveys(c / populations.members[k].diffusion, self)

    def diffusivities(self, box: Array) -> Array:
        return np.array([min(np.median(one.diffusivities(box)) for one in self.regularities)])

    def covering(self, box: Array) -> "SpeciesRegularity":
        return self if self.surveyed(box) else SpeciesRegularity(self.populations, self.domain, box)

    @cached_property
    def program(self) -> Array | None:
        return gradient_program([part for regularity in self.regularities for part in regularity.form.moments])


class SpeciesEnergy(DiscreteEnergy):
    """Uₖ/Dₖ = fixedₖ + fieldₖ(m₀, m₁, …) for all k at once. Each population has mass one."""

    regularity: SpeciesRegularity

    def __init__(self, regularity: SpeciesRegularity, grid: Grid) -> None:
        self.regularity = regularity
        self.grid, self.diffusion, self.count = grid, regularity.problem.diffusion, len(regularity.regularities)
        self.energies = [DiscreteEnergy(one, grid) for one in regularity.regularities]
        self.fixed = np.concatenate([one.fixed for one in self.energies])
        self.moved = np.concatenate([one.moved for one in self.energies])
        self.has_field, self.parts, self.convolutions = True, FieldParts(regularity, grid), []
        self._kernels: list[tuple[Array, Array]] = []  # each table, and its factor from each population on each
        self._units, self._measure = np.eye(self.count), self.regularity.measuring(grid)
        for k, one in enumerate(self.energies):
            self._add_solitary(k, one)
        self._add_couplings()
        if own := [
            (k, c / self.energies[k].diffusion, term) for k, c, term in regularity.shared if not term.is_linear_coupling
        ]:
            self.parts.nonlinear.append(partial(self._own_terms, own))
        self.assemble()

    def rows(self, values: Array) -> Array:
        """Return a view with one row for each population."""
        return values.reshape(self.count, -1)

    def measures(self, mass: Array) -> list[Measure]:
        """Return the populations' measures, each knowing the others."""
        return self.regularity.populations.together([self._measure(row) for row in self.rows(mass)])

    def cross_field(self, mass: Array) -> Array:
        """Return the part of the field that the terms which join the populations make."""
        return np.asarray(
            self(mass) - np.concatenate([one(m) for one, m in zip(self.energies, self.rows(mass), strict=True)])
        )

    @cached_property
    def is_monotone(self) -> bool:
        """Whether Σ cₖ δmₖ·δμₖ > 0 for any two states, where μₖ = log mₖ + Uₖ/Dₖ, and cₖ is Dₖ or Dₖ times the share.

        There is then one fixed point at most, and it is stable. A skew coupling adds nothing to that sum.
        """
        if not self.is_quadratic or any(one.regularity.problem.driven or one.crowding for one in self.energies):
            return False
        D = np.array([one.diffusion for one in self.energies])
        return any(self._unbending(c) < MONOTONE for c in (D, D * self.regularity.populations.weights))

    def _unbending(self, c: Array) -> float:
        """Bound −Σ cₖ δmₖ·fieldₖ(δm) in units of Σ cₖ‖δmₖ‖₁², which is the least that the entropies add."""
        root, total = np.sqrt(c), 0.0
        if self._kernels:  # each wave of the masses is coupled to itself alone
            waves = np.add.reduce([np.multiply.outer(_waves(table), pairs) for table, pairs in self._kernels])
            waves *= np.outer(root, 1 / root)
            values = np.linalg.eigvalsh(waves + np.conj(waves).mT)[1:, 0] / 2  # the first would change the mass
            total -= values[values < 0].sum()
        if count := len(self.parts.shapes):
            scale = np.repeat(root, self.grid.size)
            rows = np.vstack([self.parts.shapes * scale, self.parts.probes / scale]).reshape(2 * count, self.count, -1)
            basis, R = np.linalg.qr((rows - rows.mean(axis=2, keepdims=True)).reshape(2 * count, -1).T)
            values, vectors = np.linalg.eigh((half := R[:, :count] @ R[:, count:].T / 2) + half.T)
            spans = np.ptp((basis @ vectors).reshape(self.count, self.grid.size, -1), axis=1) / 2
            total -= np.minimum(values, 0) @ (spans**2).sum(axis=0)
        return float(total)

    def _add_solitary(self, k: int, energy: DiscreteEnergy) -> None:
        """Add the field that population k makes for itself."""
        unit, parts = self._units[k], energy.parts
        self.convolutions += [between_species(way, unit, unit) for way in energy.convolutions]
        self._kernels += [(table, np.outer(unit, unit)) for table in parts.kernels]
        for shape, probe in zip(parts.shapes, parts.probes, strict=True):
            self.parts.add_product(np.outer(unit, shape).ravel(), np.outer(unit, probe).ravel())
        self.parts.bent += [(weight, np.kron(unit, features)) for weight, features in parts.bent]
        self.parts.nonlinear += [partial(_in_block, part, k, self.grid.size) for part in parts.nonlinear]

    def _add_couplings(self) -> None:
        """Add the cross terms. A kernel that several populations feel from one source is convolved once."""
        regularity, grid = self.regularity, self.grid
        couplings = [Coupling(regularity, grid) for _ in self._units]
        for k, c, term in regularity.shared:
            if term.is_linear_coupling:
                term.add_to_coupling(c / self.energies[k].diffusion, couplings[k])
        felt: dict[tuple[Function, int | None], Array] = {}
        for unit, coupling in zip(self._units, couplings, strict=True):
            for shape, probe, of in coupling.products:
                self.parts.add_product(np.outer(unit, shape).ravel(), np.outer(self._shares(of), probe).ravel())
            for weight, W, of in coupling.kernels:
                felt[W, of] = felt.get((W, of), 0.0) + weight * unit
        for (W, of), factors in felt.items():
            table = regularity.kernel_table(W, grid, share_ties=True)
            self.convolutions.append(between_species(convolution(table, grid.periods), self._shares(of), factors))
            self._kernels.append((table, np.outer(factors, self._shares(of))))

    def _shares(self, of: int | None) -> Array:
        """Return the weights of the populations in the law of one of them, or in the mixture."""
        return np.array(self.regularity.populations.weights if of is None else self._units[of])

    def _own_terms(self, terms: list[tuple[int, float, Energy]], mass: Array) -> Array:
        if mass.ndim > 1:
            return np.array([self._own_terms(terms, row) for row in mass])
        field, measures = self.rows(np.zeros(len(mass))), self.measures(mass)
        for k, weight, term in terms:
            field[k] += weight * own_field(term, measures[k], self.grid)
        return field.ravel()


def _regularity(problem: Problem, domain: Domain, box: Array) -> Regularity:
    """Return the regularity of one population, which looks at its drift and its diffusion too."""
    if not problem.driven:
        return Regularity(problem, domain, box)
    regularity = (VaryingRegularity if problem.diffusion_tensor else DrivenRegularity)(
        problem, domain, box, np.zeros(1)
    )
    if regularity.walls:
        raise InputError("on grids the diffusion of a population must be positive, and its drift finite, at the walls")
    return regularity


def _waves(table: Array) -> NDArray[np.complex128]:
    return np.fft.fftn(np.fft.ifftshift(table), norm="forward").ravel()


def _in_block(part: Callable[[Array], Array], k: int, size: int, mass: Array) -> Array:
    """Return the field that acts from population k on itself alone, for one row of masses or several."""
    field, block = np.zeros(mass.shape), slice(k * size, (k + 1) * size)
    field[..., block] = part(mass[..., block])
    return field
