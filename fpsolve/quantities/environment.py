"""The free energy of populations that descend one together, as those of a random environment do.

If wₖUₖ = δF/δmₖ for one F, then 𝓕 = F + Σ wₖDₖ ∫mₖ log mₖ obeys d𝓕/dt = −Σ wₖ ∫|∇Uₖ + Dₖ∇log mₖ|² dmₖ. Cross terms
are linear in the laws, so they have an F just when they are symmetric, and it is half of Σ wₖ ∫Uₖ dmₖ.
"""

from typing import cast

import numpy as np

from fpsolve.accuracy.quantity import Reading
from fpsolve.arrays import Indices
from fpsolve.discrete.run import Run
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Need
from fpsolve.quantities.information import Dissipations, integrated
from fpsolve.quantities.observables import FreeEnergies
from fpsolve.quantities.slopes import NO_PAST, has_no_past, time_slopes
from fpsolve.quantities.table import entropic_table, open_table
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.solvers.coupled import PopulationRun

PROBES, ROUND_OFF = 3, 1e-11  # pairs of random laws on which the symmetry is tried; and what counts as none
NO_FREE_ENERGY = "these populations descend no common free energy: "
ASYMMETRIC = (
    "the cross terms are not symmetric, since what j does to k, times the weight of k, is not what k does to j, times "
    "the weight of j; a game may become so with other weights"
)


class Shares(FreeEnergies):
    """wₖ(F of its own terms + ½∫Uₖ dmₖ of its cross terms + Dₖ∫mₖ log mₖ), for the population that a run shows."""

    needs: tuple[Need, ...] = ()

    def members(self, run: PopulationRun) -> dict[int, Run]:
        """Return the runs whose shares are added up."""
        return {run.index: run}

    def read(self, run: Run, entries: Indices) -> Reading:
        assert isinstance(run, PopulationRun)
        energy = run.whole.energy
        masses = np.hstack([one.masses[self.rows[entries]] for one in run.species])
        pairs = np.array([energy.rows(mass * energy.cross_field(mass)).sum(axis=1) for mass in masses])
        values, scale = np.zeros((2, len(entries)))
        for k, member in self.members(run).items():
            own, weight = super().read(member, entries), energy.regularity.populations.weights[k]
            values += weight * (own.values + energy.energies[k].diffusion * pairs[:, k] / 2)
            scale += weight * own.scale
        return Reading(values, scale)


class Totals(Shares):
    """The sum of all shares, at positive times. They change far faster than it does, so it is differenced as one."""

    def members(self, run: PopulationRun) -> dict[int, Run]:
        return dict(enumerate(run.species))


class OwnDissipations(Dissipations):
    needs = (Need.SEALED_WALLS,)


def require_free_energy(path: Trajectory) -> None:
    """Refuse populations that have none, with the reason."""
    equation = path.solution.equation
    assert equation.populations is not None
    if departure := next(filter(None, (one.departure for one in equation.species)), None):
        raise InputError(NO_FREE_ENERGY + departure)
    energy = cast(PopulationRun, path.solution.finest).whole.energy
    if own := [term for _, _, term in energy.regularity.shared if not term.is_linear_coupling]:
        raise InputError(f"no free energy is known for {own[0]!r:.60}; join populations by the built-in cross terms")
    weights = np.multiply(equation.populations.weights, [one.diffusion for one in energy.energies])
    for laws in np.random.default_rng(0).exponential(size=(PROBES, 2, energy.count, energy.grid.size)) ** 4:
        one, other = (laws / laws.sum(axis=2, keepdims=True)).reshape(2, -1)
        pairs = ((one, other), (other, one))
        there, back = (weights[:, None] * energy.rows(a * energy.cross_field(b)) for a, b in pairs)
        if abs(there.sum() - back.sum()) > ROUND_OFF * (abs(there) + abs(back) + weights[:, None] / there.size).sum():
            raise InputError(NO_FREE_ENERGY + ASYMMETRIC)


def share(path: Trajectory) -> Estimate:
    """Return one population's share of the free energy."""
    table = entropic_table(path, limit=False)
    return table.filled(path.solution.estimate(Shares(path.solution.rows(table.moments)), table.moments, table.open))


def dissipation(path: Trajectory) -> Estimate:
    """Return ∫|∇Uₖ + Dₖ∇log mₖ|² dmₖ for one population, weighted by any mobility."""
    factor = np.full(1, path.solver.regularity.problem.diffusion**2)
    return integrated(path, path.solution.estimate, OwnDissipations, np.ones(1), factor)


def free_energy_rate(paths: list[Trajectory]) -> Estimate:
    """Return d𝓕/dt, from differences in time."""
    table = open_table(paths[0], lambda potential, squares: potential + potential**2 / squares, limit=False)
    if paths[0].solution.times[0] == 0 and any(map(has_no_past, paths)):
        table.close(table.moments == 0, NO_PAST)
    return table.filled(time_slopes(paths[0], table, Totals))
