"""Theorem 2.5, at the r and the p at which it bites."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.errors import ConvergenceError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.pde.flow import Flow
from fpsolve.theory.norms import ABOVE_ONE, clearly_finite, log_norms, require_finite
from fpsolve.theory.report import Claim, tightest
from fpsolve.theory.statements import Given

# The tails of the last m_t that set r. Steep walls come closest to the bound early, and a Gaussian only far out.
TAILS = np.array([0.1, 0.02, 1e-3, 1e-4])  # the box of a rough flow holds none that is much smaller
LARGER = np.array([4.0, 8.0, 16.0, 32.0, 64.0])  # exponents that are tried besides those of ABOVE_ONE
# log‖h‖_p is about (p − 1)H, so the best p is (ρr²/H)^½. ρr² is of this size at the middle levels.
DEPTH = 6.0
MORE_CELLS = 2.0  # than the flow has, for those norms; where that is too few, the milder p serves
INSIDE = 0.9  # the share of the largest f − E f on the grid up to which r goes, so that the set keeps some width
RESOLVED = 0.5  # the relative bar beyond which a tail cannot be told from zero


def concentration(flow: Flow, given: Given) -> list[Claim]:
    """m_t[f − E f ≥ r] ≤ ‖h_t‖_p exp(−(1 − 1/p)ρ(r² − 2rW₁(m_t, m∞))), for f = ± each coordinate.

    Each time has the p of the least bound, and each f the r of the least margin.
    """
    moments, p, norms = given.once(_norms, flow)
    times, distance, claims = flow.times[moments], flow.wasserstein(1)[moments], []
    for name, levels, tails in given.once(_tails, flow):
        r = levels[:, None, None]
        logs = norms - (1 - 1 / p) * given.rho * r * (r - 2 * distance)
        best = np.fmin(logs.value + logs.error, np.inf).argmin(axis=1)
        candidates = []
        for k, level in enumerate(levels):
            bound, tail = _probability(logs[k, best[k], np.arange(len(times))]), tails[moments, k]
            claim = Claim(Math(f"f = {name}, r = {level:.3g}"), times, tail, "<=", bound, ceiling=1.0)
            candidates.append(claim.at_points(~(tail.error > RESOLVED * tail.value)))
        if seen := [claim for claim in candidates if len(claim.at)]:
            claims.append(tightest(seen))
    if not claims:
        raise ConvergenceError("no tail could be told from zero")
    return claims


def _probability(log: Estimate) -> Estimate:
    """Return the range of min(exp(log), 1). A bound above 1 says no more than 1, and might overflow."""
    low, high = (np.exp(np.minimum(log.value + side * log.error, 0.0)) for side in (-1, 1))
    return Estimate((high + low) / 2, (high - low) / 2, log.reasons)


def _norms(flow: Flow) -> tuple[Indices, Array, Estimate]:
    """Return the moments at which some norm is finite, and for each a mild and a large p, with log‖h‖_p."""
    require_finite(flow, ABOVE_ONE)
    finite = np.array([clearly_finite(flow, q) for q in ABOVE_ONE])
    moments = np.flatnonzero(finite.any(axis=0) & (flow.times > 0))
    if not len(moments):
        raise ConvergenceError("no norm with p > 1 is clearly finite yet; give later times")
    mild = np.array(ABOVE_ONE)[finite.argmax(axis=0)[moments]]
    useful = np.array([clearly_finite(flow, q) & (q**2 * flow.entropy().value <= DEPTH) for q in LARGER])
    p = np.array([mild, np.where(useful[:, moments], LARGER[:, None], mild).max(axis=0)])
    norms = log_norms(flow, moments, mild), log_norms(flow, moments, p[1], MORE_CELLS)
    return moments, p, Estimate([n.value for n in norms], [n.error for n in norms], [n.reasons for n in norms])


def _tails(flow: Flow) -> list[tuple[str, Array, Estimate]]:
    """Return for each f its name, the levels r, and m_t[f − E f ≥ r]."""
    found = []
    for axis, x, period in zip("xyz", flow.grid.axes, flow.grid.periods, strict=False):
        wave = 2 * np.pi / period if period else 0.0  # a coordinate jumps on a circle
        f, values = (f"sin({wave!r}*{axis})/{wave!r}", np.sin(wave * x) / wave) if period else (axis, x)
        marginal = np.moveaxis(flow.density[-1], "xyz".index(axis), 0).reshape(len(x), -1).sum(axis=1)
        for sign, factor in (("", 1), ("-", -1)):
            levels = _levels(factor * values, marginal / marginal.sum())
            found.append((f"{sign}{f'sine of {axis}' if period else axis}", levels, flow.tail(sign + f, levels)))
    return found


def _levels(f: Array, masses: Array) -> Array:
    """Return about the r at which m[f − E f ≥ r] is each of `TAILS`, from the masses of the cells."""
    order = np.argsort(-f)
    heights, above = (f - f @ masses)[order], np.cumsum(masses[order]) - masses[order] / 2
    levels = np.interp(np.log(TAILS), np.log(above + 1e-300), heights)
    levels = np.unique(np.minimum(levels, INSIDE * heights[0]))
    if not levels[-1] > 0:
        raise ConvergenceError("the spread of the last law could not be settled")
    return levels[levels > 0]
