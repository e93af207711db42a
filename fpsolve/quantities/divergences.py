"""The norms as users ask for them, and the divergences that are functions of a norm."""

from collections.abc import Sequence

import numpy as np

from fpsolve.accuracy.estimator import Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import arranged
from fpsolve.arrays import Array, Indices, all_finite
from fpsolve.discrete.run import Run
from fpsolve.discrete.support import UNDERFLOWS, edges
from fpsolve.kernels.norms import VANISHED
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.finiteness import has_gaps
from fpsolve.quantities.table import POINT, Estimating, Table, at_point
from fpsolve.quantities.trajectory import Trajectory

FLOATS = np.finfo(float)
EXP_ROUND_OFF = 2.3e-16  # relative: one unit in the last place, rounded up


def log_norms(ratios: Outcome, exponents: Array, has_limit: bool) -> Estimate:
    """Return log‖h‖_p in shape (times, exponents), from its flattened ratios to p − 1."""
    shape, factors = (len(ratios.value) // len(exponents), len(exponents)), exponents - 1
    if all_finite(ratios.value) and factors.all():
        return Estimate(ratios.value.reshape(shape) * factors, ratios.error.reshape(shape) * abs(factors))
    value, error, reasons = arranged(ratios, shape)
    infinite, trivial = np.isinf(value), (exponents == 1) & has_limit
    reasons[infinite & (exponents > 1)] = "the norm is infinite"
    reasons[infinite & (exponents < 1)] = "the norm is zero"
    value[:, trivial], error[:, trivial], reasons[:, trivial] = 0.0, 0.0, ""
    return Estimate(value * factors, error * abs(factors), reasons if reasons.any() else "")


@np.errstate(over="ignore", invalid="ignore")
def norms(log: Estimate) -> Estimate:
    """Return ‖h‖_p from its logarithm."""
    value = np.exp(log.value)
    error = value * (np.expm1(log.error) + EXP_ROUND_OFF) + FLOATS.smallest_subnormal
    error = np.where(np.isinf(log.value), 0.0, error)
    beyond = np.isfinite(log.value) & (abs(log.value) > -np.log(FLOATS.tiny))
    reasons = np.where(beyond, "the norm is beyond the range of floats; use log_norm", log.reasons)
    return Estimate(np.where(beyond, np.nan, value), np.where(beyond, np.nan, error), reasons)


def renyi(log_norm: Estimate, order: float) -> Estimate:
    """Return log ∫hᵅ dm∞ / (α − 1) = α log‖h‖_α / (α − 1), for an order α other than 0 and 1."""
    factor = 1.0 if np.isinf(order) else order / (order - 1)
    reasons = np.where(np.isinf(log_norm.value), "the divergence is infinite", log_norm.reasons)
    return Estimate(factor * log_norm.value, abs(factor) * log_norm.error, reasons)


def hellinger(log_norm: Estimate) -> Estimate:
    """Return (1 − ∫√h dm∞)^½ = (1 − exp(½ log‖h‖_½))^½, with the bar that the ends of that norm's bar give."""
    value, high, low = (
        np.sqrt(abs(np.expm1(np.minimum(log_norm.value + side * log_norm.error, 0.0) / 2))) for side in (0, -1, 1)
    )
    error = np.maximum(high - value, value - low) + 2 * EXP_ROUND_OFF * value
    return Estimate(value, error, np.where(np.isnan(value), log_norm.reasons, ""))


class Supports(Quantity):
    """−log m∞[h > 0], at time zero."""

    logarithmic = True

    def __init__(self, rows: Indices) -> None:
        self.rows = rows

    def read(self, run: Run, entries: Indices) -> Reading:
        _, log_mass, (phi,) = (run.slices and run.slices()) or run.frame
        outside = np.exp(log_mass[phi < VANISHED / 2]).sum()
        value = -np.log1p(-outside) if outside < 0.5 else -np.logaddexp.reduce(log_mass[phi >= VANISHED / 2])
        return Reading(np.array([value if value else np.nan]), np.array([value]))

    def integrands(self, run: Run, entries: Indices) -> Array:
        _, log_mass, (phi,) = run.frame
        sides = [np.where(part, log_mass, -np.inf) for part in (phi < VANISHED / 2, phi >= VANISHED / 2) if part.any()]
        return np.asarray(np.sum([np.exp(logs - np.logaddexp.reduce(logs)) for logs in sides], axis=0)[None])

    def axes(self, run: Run) -> Sequence[Array]:
        return run.frame.axes


def order_zero(path: Trajectory, estimate: Estimating) -> Estimate:
    """Return Rényi's divergence of order zero. At positive times h is positive everywhere, so that it vanishes."""
    table, start = Table(len(path.solution.times)), path.solver.origin
    table.close(bool(path.no_limit), path.no_limit)
    table.close(path.solution.times > 0, "", 0.0)
    table.close(at_point(path), POINT, np.inf)
    if table.open.any():
        table.close(not has_gaps(start), "", 0.0)
        table.close(edges(start).depth < np.inf, UNDERFLOWS)
    supports = Supports(0 * table.moments)
    if table.open.any():
        supports.cover(start.extent.box)
    return table.filled(estimate(supports, table.moments, table.open))
