"""The statements of Chen, Ren and Wang about one flow, each as claims on what the flow measures.

The paper has D = 1. Here ρ and M are those of F/D, and its time is D·t (Remark 2.3).
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fpsolve.arrays import Array
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math, typeset
from fpsolve.model.problem import Problem
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.quantities.decay import decay_rates
from fpsolve.terms.energy import form_of
from fpsolve.theory.norms import (
    ABOVE_ONE,
    BELOW_ONE,
    clearly_finite,
    first_finite,
    log_norms,
    require_finite,
    with_entropy,
)
from fpsolve.theory.report import Claim, through

RATE_SHARES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])  # ρ′/ρ
DECAY_EXPONENTS = (-1.0, 0.5, 2.0)
LOOSER = 10.0  # norms that are this much less accurate than the flow still give a rate that is as accurate
BY_DIFFERENCES = Math("d/dt free energy", "by differences in time")
ENTROPY, GIBBS, GAP = r"H(m|m_\infty)", r"H(m|\hat m)", r"(\mathcal{F} - \mathcal{F}_\infty)/D"  # in labels

T = TypeVar("T")


@dataclass(frozen=True)
class Given:
    """ρ, M and D, the spectral gap, the user's first exponents, and how far log|q − 1| is followed.

    The search for the critical ρ calls a statement again with other values of `rho`. A flow keeps the measures that
    take no list, and `once` keeps any other.
    """

    rho: float
    lipschitz: float
    diffusion: float
    gap: Estimate
    q0: tuple[float, ...]
    horizon: float
    p: tuple[float, ...] = DECAY_EXPONENTS
    searching: bool = False  # for the critical ρ
    known: dict[object, Any] = field(default_factory=dict, repr=False)

    def once(self, measure: Callable[..., T], *arguments: Hashable) -> T:
        """Return `measure(*arguments)`, which does not depend on ρ, and keep it."""
        if (measure, arguments) not in self.known:
            self.known[measure, arguments] = measure(*arguments)
        found: T = self.known[measure, arguments]
        return found

    @property
    def rate(self) -> float:
        return 4 * self.rho * self.diffusion

    @property
    @np.errstate(over="ignore")
    def sandwich(self) -> float:
        """1 + M/ρ + M²/2ρ²."""
        ratio = np.float64(self.lipschitz) / self.rho
        return float(1 + ratio + ratio**2 / 2)


def is_linear(problem: Problem) -> bool:
    """Return whether there is no mean field. Then D·H(m|m∞) is the gap, and m̂ is m∞."""
    return form_of(problem.energy.terms()).is_linear


def energy_decay(flow: Flow, given: Given) -> list[Claim]:
    """D·H(m_t|m∞) ≤ 𝓕(m_t) − 𝓕(m∞) ≤ (𝓕(m_t₀) − 𝓕(m∞)) exp(−4ρD(t − t₀))."""
    t, gap, known = flow.times, flow.free_energy_gap(), with_entropy(flow, 2)
    first, later = known[0], known[1:]
    bound = gap[first] * np.exp(-given.rate * (t[later] - t[first]))
    label = Math(f"gap <= decay from t = {t[first]:.3g}", rf"against $e^{{-4\rho D(t - t_0)}}$, $t_0 = {t[first]:.3g}$")
    decay = Claim(label, t[later], gap[later], "<=", bound)
    if is_linear(flow.problem):
        return [decay]
    entropy = given.diffusion * flow.entropy()
    return [
        decay,
        Claim(Math("D H <= gap", r"$D\,H(m_t|m_\infty)$, against the gap"), t[known], entropy[known], "<=", gap[known]),
    ]


def l2_decay(flow: Flow, given: Given) -> list[Claim]:
    """‖h_t − 1‖₂² ≤ C exp(−4ρ′D(t − t₀))."""
    first, _, start = given.once(first_finite, flow, (2.0,))
    later = np.arange(first + 1, len(flow.times))
    bound = partial(l2_bound, given, flow.times[later] - flow.times[first])
    square = given.once(_squares, flow, first)
    label = Math(f"||h - 1||^2 from t = {flow.times[first]:.3g}", f"from $t_0 = {flow.times[first]:.3g}$")
    return [Claim(label, flow.times[later], square, "<=", through(bound, start))]


def l2_bound(given: Given, elapsed: Array, log_norm: float) -> Array:
    """Return C exp(−4ρ′D(t − t₀)) for log‖h_t₀‖₂ = `log_norm`, with the best ρ′ at each time.

    C = exp(δ/4ρ)(‖h_t₀ − 1‖₂² + δ/4(ρ − ρ′)), and δ = M²(1 + M/ρ + M²/2ρ²) log‖h_t₀‖₂ / (ρ − ρ′).
    """
    if not given.lipschitz:  # δ = 0, so ρ′ can go to ρ
        return np.asarray(np.expm1(2 * log_norm) * np.exp(-given.rate * elapsed))
    rho = np.float64(given.rho)
    slack, log_norm = rho * (1 - RATE_SHARES), max(log_norm, 0.0)
    delta = given.lipschitz**2 * given.sandwich * log_norm / slack
    log_c = delta / (4 * rho) + np.log(np.expm1(2 * log_norm) + delta / (4 * slack))
    return np.asarray(np.exp(log_c - given.rate * np.outer(elapsed, RATE_SHARES)).min(axis=1))


def _squares(flow: Flow, first: int) -> Estimate:
    """Return ‖h_t − 1‖₂² after the moment `first`."""
    later = np.arange(first + 1, len(flow.times))
    return through(lambda n: np.expm1(2 * n), log_norms(flow, later, np.full(len(later), 2.0)))


def observed_rates(flow: Flow, p: tuple[float, ...], gap: Estimate) -> Estimate:
    """Return the rates of `Flow.decay_rate`, given the spectral gap."""
    return decay_rates(trajectory_of(flow), np.array(p), gap, LOOSER)


def lp_decay(flow: Flow, given: Given) -> list[Claim]:
    """|log‖h_t‖_p| decays at a rate of at least 4ρD, for every p."""
    given.once(require_finite, flow, ABOVE_ONE)
    p = np.array(given.p)
    observed = given.once(observed_rates, flow, given.p, given.gap)
    label = Math("decay rate >= 4 rho D", r"observed, against $4\rho D$")
    return [Claim(label, p, observed, ">=", Estimate(np.full(len(p), given.rate), 0.0), along="p")]


def dissipation(flow: Flow, given: Given) -> list[Claim]:
    """d𝓕/dt = −∫|∇U + D∇log m|² dm."""
    formula = -flow.dissipation()
    return [Claim(BY_DIFFERENCES, flow.times, flow.rate_of("free_energy"), "==", formula)]


def entropy_sandwich(flow: Flow, given: Given) -> list[Claim]:
    """H(m|m∞) ≤ (𝓕(m) − 𝓕(m∞))/D ≤ H(m|m̂) ≤ (1 + M/ρ + M²/2ρ²) H(m|m∞)."""
    known = with_entropy(flow, 1)
    t, entropy, gibbs = flow.times[known], flow.entropy()[known], flow.gibbs_entropy()[known]
    gap, factor = flow.free_energy_gap()[known] / given.diffusion, f"{given.sandwich:.3g}"
    return [
        Claim(Math("H <= gap/D", rf"${ENTROPY} \leq {GAP}$"), t, entropy, "<=", gap),
        Claim(Math("gap/D <= H(m|Gibbs)", rf"${GAP} \leq {GIBBS}$"), t, gap, "<=", gibbs),
        Claim(
            Math(f"H(m|Gibbs) <= {factor} H", rf"${GIBBS} \leq {typeset(factor)}\,{ENTROPY}$"),
            t,
            gibbs,
            "<=",
            given.sandwich * entropy,
        ),
    ]


def lp_growth(flow: Flow, given: Given) -> list[Claim]:
    """d/dt ∫hᵖ dm∞ = p(p − 1)D(−∫hᵖ⁻²|∇h|² dm∞ + ∫hᵖ⁻¹∇h·(b_t − b∞) dm∞), as the rate of log‖h‖_p."""
    exponents = [*[q for q in ABOVE_ONE if clearly_finite(flow, q).all()][:1], *BELOW_ONE]
    rates, formulas = flow.rate_of("log_norm", exponents), flow.lp_growth(exponents)
    labels = [Math(f"d/dt log ||h||_{p:g}", f"$p = {p:g}$") for p in exponents]
    return [Claim(label, flow.times, rates[:, k], "==", formulas[:, k]) for k, label in enumerate(labels)]
