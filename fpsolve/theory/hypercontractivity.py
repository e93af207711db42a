"""Proposition 2.3, at the ε and the q₀ that test it hardest."""

from typing import Literal, NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.theory.norms import ABOVE_ONE, BELOW_ONE, clearly_finite, first_finite, log_norms
from fpsolve.theory.report import Claim, tightest
from fpsolve.theory.statements import Given

SHOWN, BETWEEN = (0.01, 0.1, 0.5, 1.0), (0.03, 0.25, 0.75)  # values of ε: the first are reported whatever they show
# Further q₀ on each side of 1. One near it tests the bulk of the law, and one far from it the tails.
FURTHER = {1: (1.05, 4.0), -1: (0.95, -1.0)}
LARGEST_GROWTH = 700.0  # of log|q − 1| within the range of floats
# The search for the critical ρ may lead q to where its norm turns infinite, and no grid serves. It stops short of that
# by a factor in q − 1, and uses at most so many times the cells of the flow. Both err towards a smaller ρ.
NEARLY, MORE_CELLS = 1.25, 8.0


class Curve(NamedTuple):
    """q = 1 + (q₀ − 1)exp(growth·(t − t₀)), at the first few `times` after t₀."""

    q0: float
    growth: float
    times: int


def hypercontractivity(flow: Flow, given: Given, side: int = 1) -> list[Claim]:
    """log‖h_t‖_q(t) ≤ log‖h_t₀‖_q₀ + ∫δ for q₀ > 1 (`side` 1), and ≥ for q₀ < 1 (`side` −1).

    q̇ = 4(1 − ε)ρD(q − 1), and δ = D(q − 1)M²W₁²(m_t, m∞)/4ε. The claims are those of the first q₀ at a few ε, and the
    tightest of all the other pairs if it is tighter still.
    """
    if given.horizon > LARGEST_GROWTH:
        raise ConvergenceError("q(t) grows beyond the range of floats; give earlier times")
    chosen = tuple(q for q in given.q0 if side * (q - 1) > 0)
    first, starts = given.once(_starts, flow, side, chosen)
    t, elapsed = flow.times[first + 1 :], flow.times[first:] - flow.times[first]
    epsilons = np.array(SHOWN + BETWEEN if given.lipschitz else (0.0,))
    curves = []
    for q0 in starts:
        horizon = given.horizon - (0.0 if chosen else np.log(abs(q0 - 1)))
        # If q would pass the horizon before the first time, a larger ε takes the place of each.
        growths = (1 - epsilons) * min(given.rate, horizon / elapsed[1])
        curves += [Curve(q0, g, max(1, int((g * elapsed[1:] <= horizon).sum()))) for g in growths.tolist()]
    norms = given.once(_norms_along, flow, first, tuple(curves), given.searching, given.searching and not chosen)
    relation: Literal["<=", ">="] = "<=" if side > 0 else ">="
    claims = []
    for (q0, growth, count), measured in zip(curves, norms, strict=True):
        epsilon = 1 - growth / given.rate
        defect = Estimate(np.zeros(count), 0.0)
        if given.lipschitz:
            factor = given.diffusion * (q0 - 1) * given.lipschitz**2 / (4 * epsilon)
            defect = _integral_of_square(flow.wasserstein(1)[first:], elapsed[: count + 1], factor, growth)
        t0 = flow.times[first]
        tex = rf"$q_0 = {q0:g}$, $\varepsilon = {epsilon:.3g}$" + f", $t_0 = {t0:.3g}$" * bool(t0)
        label = Math(f"q0 = {q0:g} from t = {t0:.3g}, eps = {epsilon:.3g}", tex)
        claims.append(Claim(label, t[:count], measured, relation, starts[q0] + defect))
    shown = claims[: min(len(SHOWN), len(epsilons))]
    hardest = tightest(claims)
    return shown if hardest in shown else [*shown, hardest.settled()]


def _starts(flow: Flow, side: int, chosen: tuple[float, ...]) -> tuple[int, dict[float, Estimate]]:
    """Return the moment t₀, and log‖h_t₀‖_q₀ for each q₀. If the user has chosen one, it is the only one."""
    first, q0, norm = first_finite(flow, chosen or (ABOVE_ONE if side > 0 else BELOW_ONE))
    further = [q for q in FURTHER[side] if not chosen and q != q0 and clearly_finite(flow, q)[first]]
    norms = log_norms(flow, np.full(len(further), first), np.array(further)) if further else ()
    return first, {q0: norm} | {q: one for q, one in zip(further, norms, strict=True) if np.isfinite(one.value)}


def _norms_along(flow: Flow, first: int, curves: tuple[Curve, ...], limited: bool, wary: bool) -> list[Estimate]:
    """Return log‖h_t‖_q along each curve: on `limited` grids, and if `wary`, as infinite where it nearly is."""
    counts = [curve.times for curve in curves]
    moments = first + 1 + np.concatenate([np.arange(count) for count in counts])
    q0, growth, _ = np.repeat(np.array(curves), counts, axis=0).T
    q = 1 + (q0 - 1) * np.exp(growth * (flow.times[moments] - flow.times[first]))
    if wary:
        beyond = 1 + NEARLY * (q - 1)
        q = np.where(trajectory_of(flow).finite_at(moments, beyond)[1], beyond, q)
    norms = log_norms(flow, moments, q, MORE_CELLS if limited else np.inf)
    return [norms[end - count : end] for end, count in zip(np.cumsum(counts), counts, strict=True)]


def _integral_of_square(w: Estimate, t: Array, factor: float, growth: float) -> Estimate:
    """Bracket factor × ∫₀ᵗ exp(growth·s) w(s)² ds, for a w that lies between its values at neighbouring times."""
    weights = factor * np.diff(np.expm1(growth * t) / growth if growth else t)
    low, high = np.maximum(w.value - w.error, 0)[: len(t)], (w.value + w.error)[: len(t)]
    least = np.cumsum(weights * np.minimum(low[1:], low[:-1]) ** 2)
    most = np.cumsum(weights * np.maximum(high[1:], high[:-1]) ** 2)
    unknown = np.isnan(most)
    return Estimate((least + most) / 2, abs(most - least) / 2, np.where(unknown, w.reason, "") if unknown.any() else "")
