"""Statements that the paper draws from those of `statements`: (2.7), (2.8), (4.9) and the constants of Theorem 2.4."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.errors import ConvergenceError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.quantities import distances, information
from fpsolve.theory.norms import ABOVE_ONE, clearly_finite, first_finite, log_norms, with_entropy
from fpsolve.theory.report import Claim
from fpsolve.theory.statements import Given, l2_bound

EPSILONS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9)  # a small ε gives an early τ_p, and a large one a small defect
ROOM = 1e-3  # the share of p₀ − 1 that is kept from the largest p₀, where τ_p can be the very time of entry


def poincare(flow: Flow, given: Given) -> list[Claim]:
    """2ρ Var f ≤ E|∇f|² under m∞: for every f, through the least quotient λ, or in 3D for f = each coordinate."""
    quotients = {"lambda": flow.equilibrium.poincare()} if flow.grid.dimension < 3 else given.once(_quotients, flow)
    rho = np.array([given.rho])
    words = {"lambda": r"the least quotient $\lambda$"}
    return [
        Claim(
            Math(f"{name} >= 2 rho", rf"{words.get(name, name)}, against $2\rho$"),
            rho,
            quotient[None],
            ">=",
            Estimate(2 * rho, 0.0),
            "rho",
        )
        for name, quotient in quotients.items()
    ]


def _quotients(flow: Flow) -> dict[str, Estimate]:
    """Return E|∇f|²/Var f under m∞ for each coordinate, or on a circle for its sine."""
    found = {}
    for axis, period in zip("xyz", flow.grid.periods, strict=True):
        wave = 2 * np.pi / period if period else 0.0
        f, slope = (f"sin({wave!r}*{axis})", f"{wave!r}*cos({wave!r}*{axis})") if period else (axis, "1")
        mean, square, energy = flow.equilibrium.expect([f, f"({f})^2", f"({slope})^2"])
        found[f"quotient of {'the sine of ' if period else ''}{axis}"] = energy / (square - mean**2)
    return found


def talagrand(flow: Flow, given: Given) -> list[Claim]:
    """ρW₂²(m_t, m∞) ≤ H(m_t|m∞)."""
    known, (label, distance) = given.once(with_entropy, flow, 1), given.once(_distance, flow)
    bound = flow.entropy()[known] / given.rho
    label = Math(f"{label} <= H/rho", label.replace("W2^2", "$W_2^2$") + r", against $H(m_t|m_\infty)/\rho$")
    return [Claim(label, flow.times[known], distance[known] ** 2, "<=", bound)]


def _distance(flow: Flow) -> tuple[str, Estimate]:
    """Return W₂, or beyond one dimension, where that is only bracketed, the root of Σ W₂² over the marginals.

    That is no larger, and is the same for products. If the marginals are those of m∞, the bracket has to serve.
    """
    if flow.grid.dimension > 1:
        path = trajectory_of(flow)
        marginals = distances.of_marginals(path, path.solution.estimate, 2)[:, 0]
        if (marginals.value > marginals.error).any():
            return "W2^2 of the marginals", marginals
    return "W2^2", flow.wasserstein(2)


def entropy_growth(flow: Flow, given: Given) -> list[Claim]:
    """d/dt H(m_t|m∞) = −D∫|∇h|²/h dm∞ + ∫∇h·(b_t − b∞) dm∞."""
    path = trajectory_of(flow)
    formula = information.entropy_growth(path, path.solution.estimate)
    return [Claim(Math("d/dt H", "by differences in time"), flow.times, flow.rate_of("entropy"), "==", formula[:, 0])]


def lp_envelope(flow: Flow, given: Given) -> list[Claim]:
    """From τ_p on, ‖h_t‖_p is finite and |log‖h_t‖_p| ≤ C_p exp(−4ρ′Dt), with the constants of the theorem's proof."""
    first, p0, start = given.once(first_finite, flow, ABOVE_ONE)
    t0, claims = flow.times[first], []
    for p in given.p:
        moments, norms = given.once(_later_norms, flow, first, p)
        if len(moments):
            bound = envelope(given, p, p0, flow.times[moments] - t0, start)
            tau = t0 + sum(_folds(p, p0)) / given.rate
            label = Math(f"|log ||h||_{p:g}| after tau_p = {tau:.3g}", rf"$p = {p:g}$, $\tau_p = {tau:.3g}$")
            claims.append(Claim(label, flow.times[moments], norms, "<=", bound))
        # A norm that is finite from the start says nothing of τ_p.
        if (entry := given.once(flow.entry_time, p)).value > t0:
            tau = t0 + sum(_folds(p, given.once(_largest_exponent, flow, first, p0))) / given.rate
            label = Math(f"entry into L^{p:g} <= tau_p", rf"time of entry into $L^{{{p:g}}}$, against $\tau_p$")
            claims.append(Claim(label, np.array([tau]), entry[None], "<=", Estimate([tau], 0.0), "tau_p"))
    if not claims:
        raise ConvergenceError("none of the norms is clearly finite yet; give later times")
    return claims


@np.errstate(all="ignore")
def envelope(given: Given, p: float, p0: float, t: Array, log_norm: Estimate) -> Estimate:
    """Return the bound on |log‖h_t‖_p| for log‖h₀‖_p₀ = `log_norm`, at the best ε. Before τ_p it is infinite."""
    epsilons = EPSILONS if given.lipschitz else (0.0,)
    ends = max(log_norm.value - log_norm.error, 0.0), log_norm.value + log_norm.error
    low, high = (np.min([_envelope(given, p, p0, t, end, epsilon) for epsilon in epsilons], axis=0) for end in ends)
    return Estimate(low / 2 + high / 2, np.where(np.isinf(high), 0.0, high / 2 - low / 2))


def _envelope(given: Given, p: float, p0: float, t: Array, log_norm: float, epsilon: float) -> Array:
    """Follow the proof: hypercontractivity from p₀ to 2, Proposition 2.2, and hypercontractivity from 2 or ½ to p.

    Between 0 and 2, Hölder's inequality takes the place of the last step.
    """
    before, after = np.array(_folds(p, p0)) / ((1 - epsilon) * given.rate)

    def defect(q: float, since: Array | float, span: float) -> Array | float:
        """Bound |∫δ| for an exponent that starts from q, by ρW₁² ≤ (1 + M/ρ + M²/2ρ²) H(m₀|m∞) exp(−4ρDt)."""
        if not (given.lipschitz and span):
            return 0.0
        entropy = p0 / (p0 - 1) * log_norm  # by (4.10)
        ratio = np.float64(given.lipschitz) / (4 * epsilon * given.rho)
        size = abs(q - 1) * ratio**2 * given.sandwich * entropy
        return np.asarray(size * np.exp(-given.rate * since) * -np.expm1(-epsilon * given.rate * span))

    elapsed = t - before - after
    square = l2_bound(given, np.maximum(elapsed, 0.0), float(log_norm + defect(p0, 0.0, before)))
    in_l2 = np.log1p(square) / 2
    if p > 1:
        bound = in_l2 + defect(2.0, t - after, after)
    elif p > 0:
        bound = 2 * (1 - p) / p * in_l2
    else:
        bound = 2 * in_l2 + defect(0.5, t - after, after)
    return np.where((elapsed >= 0) & ~np.isnan(bound), bound, np.inf)


def _folds(p: float, p0: float) -> tuple[float, float]:
    """Return how far log|q − 1| must grow from p₀ to 2, and on to p. Their sum over 4(1 − ε)ρD is τ_p."""
    onward = np.log(max(p - 1, 1.0)) if p > 0 else np.log(2 * (1 - p))
    return max(-np.log(p0 - 1), 0.0), onward


def _later_norms(flow: Flow, first: int, p: float) -> tuple[Indices, Estimate]:
    """Return the moments after `first` at which log‖h‖_p is clearly finite, and its size there."""
    moments = first + 1 + np.flatnonzero(clearly_finite(flow, p)[first + 1 :])
    return moments, abs(log_norms(flow, moments, np.full(len(moments), p)))


def _largest_exponent(flow: Flow, moment: int, p0: float) -> float:
    """Return nearly the largest exponent from p₀ to 2 whose norm is finite at that moment. It gives the least τ_p."""
    from scipy.optimize import bisect

    def side(p: float) -> int:
        return 1 if trajectory_of(flow).finite_at(np.array([moment]), np.array([p]))[0][0] else -1

    if side(2.0) > 0:
        return 2.0
    largest = bisect(side, p0, 2.0, xtol=ROOM * (p0 - 1) / 2)
    return max(p0, 1 + (1 - ROOM) * (float(largest) - 1))
