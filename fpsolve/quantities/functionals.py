"""Entropies and Fisher informations, written in φ = log h so that they keep their digits as they decay.

Throughout, c = (U[m] − U[m∞])/D, so that log(m/m̂) = φ + c up to a constant.
"""

from collections.abc import Sequence

import numpy as np

from fpsolve.accuracy.quantity import Reading
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import applied
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run, excess
from fpsolve.kernels.norms import divergences
from fpsolve.model.equation import Need
from fpsolve.quantities.observables import Discrepancy, Norms
from fpsolve.space.derivatives import LONG, SHORT, derivative, gradient
from fpsolve.space.interpolation import interpolate
from fpsolve.terms.energy import Interaction, Potential

NEAR = 0.05  # a change of mass below which a difference of energies would cancel
FIELD_NOISE = 1e-11  # the relative error of c, where a nonlinear field is interpolated


class Entropies(Norms):
    """H(m|m∞)."""

    def __init__(self, rows: Indices) -> None:
        super().__init__(rows, np.ones(len(rows)))


class Functional(Discrepancy):
    """A quantity that is measured on one row at a time."""

    def __init__(self, rows: Indices) -> None:
        self.rows = rows

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        """Return the value of an entry, and in proportion what each point adds to it."""
        raise NotImplementedError

    def read(self, run: Run, entries: Indices) -> Reading:
        values = np.array([self.measure(run, k)[0] for k in entries])
        return Reading(values, abs(values))

    def integrands(self, run: Run, entries: Indices) -> Array:
        parts = np.array([self.measure(run, k)[1] for k in entries])
        lost = (run.departure < 1e-11) | ~(parts.max(axis=1) > 1e-290)
        parts[lost] = run.reference.mass if parts.shape[1] == run.grid.size else np.exp(run.frame.log_mass)
        return parts

    def floor(self, run: Run, reading: Reading) -> Array:
        linear = all(isinstance(term, Potential | Interaction) for _, term in run.reference.energy.regularity.terms)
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
        c += np.log1p(excess(log_mass, -c).sum()) if abs(c).max() < 30 else np.logaddexp.reduce(log_mass - c)
        parts = np.empty(len(c))
        return divergences(log_mass - c, phi[row] + c, 1.0, parts), parts


class Informations(Functional):
    """∫∇(φ + ac)·∇(φ + bc) hᵖ dm∞ / ∫hᵖ dm∞, where `fields` is (a, b). A `smooth` φ allows long differences."""

    def __init__(self, rows: Indices, p: Array, fields: tuple[int, int], smooth: bool) -> None:
        self.rows, self.p, self.fields, self._side = rows, p, fields, LONG if smooth else SHORT
        self._products: dict[tuple[Run, int], tuple[Array, Array, Array]] = {}

    def axes(self, run: Run) -> Sequence[Array]:
        return run.frame.axes if run.ratio and run.ratio.smooth else run.grid.axes

    def exponents(self, entries: Indices) -> Array:
        return self.p[entries]

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        row = self.rows[entry]
        if (run, row) not in self._products:
            self._products[run, row] = self._tables(run, row)
        log_mass, phi, products = self._products[run, row]
        logs = log_mass + self.p[entry] * phi
        weights = np.exp(logs - logs.max())
        parts = weights * products / weights.sum()
        return float(parts.sum()), abs(parts)

    def _tables(self, run: Run, row: int) -> tuple[Array, Array, Array]:
        """Return the log masses of m∞, φ and the product of the two gradients, on `axes`."""
        ratio, c = run.ratio, run.field_change(row) if any(self.fields) else 0.0
        if ratio and ratio.smooth:
            log_mass, phi = run.frame.log_mass, run.frame.phi[row]
            slopes = {a: ratio.slopes(run.reference, a * c, run.frame.axes) for a in set(self.fields)}
        else:
            mismatch = ratio.mismatch(run.reference) if ratio and ratio.shared else 0.0
            log_mass, phi = run.reference.log_mass - mismatch, run.phi[row] + mismatch
            slopes = {a: gradient(run.grid, phi + a * c, reach=self._side) for a in set(self.fields)}
        return log_mass, phi, (slopes[self.fields[0]] * slopes[self.fields[1]]).sum(axis=0)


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
    nodes, weights = np.polynomial.legendre.leggauss(5)
    return float(weights @ [delta @ applied(change, (1 + s) / 2 * delta) for s in nodes]) / 2


class VelocityInformations(Functional):
    """∫|∂ᵥlog m + v/T|² dm."""

    def axes(self, run: Run) -> tuple[Array, ...]:
        return run.grid.axes

    def exponents(self, entries: Indices) -> Array:
        return np.ones(len(entries))

    def measure(self, run: Run, entry: int) -> tuple[float, Array]:
        row = self.rows[entry]
        parts = run.masses[row] * derivative(run.grid, run.phi[row] + run.field_change(row), 1) ** 2
        return float(parts.sum()), parts
