"""Entropies and free energies, written in φ = log h so that they keep their digits as they decay.

Throughout, c = (U[m] − U[m∞])/D, so that log(m/m̂) = φ + c up to a constant.
"""

import numpy as np

from fpsolve.accuracy.quantity import Reading
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import applied
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run, excess
from fpsolve.kernels.norms import divergences
from fpsolve.measures.estimate import Estimate
from fpsolve.model.equation import Need
from fpsolve.quantities.observables import Discrepancy, FreeEnergies, Norms, shapeless
from fpsolve.quantities.table import Estimating, Table, entropic_table
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.space.interpolation import interpolate

NEAR = 0.05  # a change of mass below which a difference of energies would cancel
FIELD_NOISE = 1e-11  # the relative error of c, where a nonlinear field is interpolated
MILD_FIELD = 30.0  # up to this size of c, the constant of m̂ is summed from e^(−c) − 1, which keeps its digits
GAUSS_POINTS = 5  # along a change of mass that is NEAR at most


class Functional(Discrepancy):
    """A quantity that is measured on one row at a time."""

    def __init__(self, rows: Indices) -> None:
        self.rows = rows

    @staticmethod
    def entries(path: Trajectory) -> Table:
        """Return a table that is open where the value is finite: by default, where the entropy relative to m∞ is."""
        return entropic_table(path)

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        """Return the value of an entry, and in proportion what each point adds to it."""
        raise NotImplementedError

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([self.measure(run, k)[0] for k in entries])
        return Reading(values, abs(values))

    def integrands(self, run: Run, entries: Indices) -> Array:
        parts = np.array([self.measure(run, k)[1] for k in entries])
        lost = shapeless(run, parts)
        parts[lost] = run.reference.mass if parts.shape[1] == run.grid.size else np.exp(run.frame.log_mass)
        return parts

    def floor(self, run: Run, reading: Reading) -> Array:
        linear = run.reference.energy.regularity.form.is_pairwise
        return super().floor(run, reading) + (0.0 if linear else FIELD_NOISE) * abs(reading.values)


class Gaps(Functional):
    """𝓕(m) − 𝓕(m∞) = D H(m|m∞) + D∫₀¹∫c[m∞ + sδ] dδ ds, where δ = m − m∞."""

    name, needs = "free_energy_gap", (Need.FREE_ENERGY,)

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        row, frame, parts = self.rows[entry], run.frame, np.empty(len(run.frame.log_mass))
        entropy = divergences(frame.log_mass, frame.phi[row], 1.0, parts)
        remainder = _remainder(run.reference, excess(run.reference.log_mass, run.phi[row]))
        return run.reference.energy.diffusion * (entropy + remainder), parts


class GibbsEntropies(Functional):
    """H(m|m̂), where m̂ = m∞ e^(−c)/Z."""

    name, needs = "gibbs_entropy", (Need.FREE_ENERGY,)

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        row, (axes, log_mass, phi) = self.rows[entry], run.frame
        c = run.field_change(row)
        if len(log_mass) != len(c):
            c = interpolate(run.grid, c, axes)
        c = c - np.exp(log_mass) @ c
        c += np.log1p(excess(log_mass, -c).sum()) if abs(c).max() < MILD_FIELD else np.logaddexp.reduce(log_mass - c)
        parts = np.empty(len(c))
        return divergences(log_mass - c, phi[row] + c, 1.0, parts), parts


def functional(path: Trajectory, estimate: Estimating, kind: type[Functional]) -> Estimate:
    table = kind.entries(path)
    return table.filled(estimate(kind(path.solution.rows(table.moments)), table.moments, table.open))


def entropy(path: Trajectory, estimate: Estimating) -> Estimate:
    table = entropic_table(path)
    entropies = Norms(path.solution.rows(table.moments), np.ones(len(table.moments)))
    return table.filled(estimate(entropies, table.moments, table.open))


def free_energy(path: Trajectory, estimate: Estimating) -> Estimate:
    table = entropic_table(path, limit=False)
    return table.filled(estimate(FreeEnergies(path.solution.rows(table.moments)), table.moments, table.open))


def _remainder(reference: Reference, delta: Array) -> float:
    """Return what F(m∞ + δ)/D has beyond its tangent at m∞."""
    energy = reference.energy
    if not energy.has_field:
        return 0.0
    change = energy.about(reference.mass)
    if change is energy.field:  # it is linear
        return float(delta @ applied(change, delta)) / 2
    if abs(delta).sum() > NEAR:
        return energy.value(reference.mass + delta) - energy.value(reference.mass) - float(reference.potential @ delta)
    nodes, weights = np.polynomial.legendre.leggauss(GAUSS_POINTS)
    return float(weights @ [delta @ applied(change, (1 + s) / 2 * delta) for s in nodes]) / 2
