"""Checking Theorems 2.6 and 2.7 and Corollary 2.8 of Chen, Ren and Wang, on N particles drawn independently.

The paper has D = 1. Here ρ and M are those of F/D, free energies are divided by D, and its time is D·t.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from fpsolve.arrays import Array, whole_number
from fpsolve.errors import ConvergenceError, InputError, collected_warnings
from fpsolve.measures.estimate import Estimate, as_estimate
from fpsolve.measures.table import Math
from fpsolve.model.laws import as_law
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.output.result import recorded
from fpsolve.pde.flow import Flow
from fpsolve.pde.joint import JointFlow, solve_joint
from fpsolve.pde.requests import grid_domain
from fpsolve.pde.solve import solve
from fpsolve.theory.coupling import Coupling, couple, jackknife
from fpsolve.theory.critical import critical_rho
from fpsolve.theory.hypotheses import RHO, RHO_AND_M, ROUGH, checked, hypotheses, slowest_rates
from fpsolve.theory.norms import NotApplicableError
from fpsolve.theory.report import Check, Claim, Report, through
from fpsolve.theory.statements import is_linear

SHARES = np.linspace(0.002, 0.998, 499)[:, None]  # ρ′/ρ
SIGMAS = 3.0  # standard errors that count as a bound
# The times on the grid and of the coupling, in units of that of the slowest mode.
GRID_SPANS, COUPLED_SPANS = np.array([0.0, 0.5, 1.5, 6.0]), np.array([0.5, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0])
GROWTH = 2.0  # an error that has levelled off stays within this factor of its earlier peak


@dataclass(frozen=True)
class Study:
    """ρ, M and D, and the solutions, each of which is found when first asked for."""

    rho: float
    lipschitz: float
    diffusion: float
    dimension: int
    particles: Sequence[int]
    flow: Callable[[], Flow]
    joint: Callable[[int], JointFlow]
    coupling: Callable[[], Coupling]

    @property
    def c1(self) -> Array:
        return self.lipschitz * (16 + 6 * self._excess)

    @property
    def c2(self) -> Array:
        return self.dimension * self.lipschitz * (10 + 3 * self._excess)

    @property
    def _excess(self) -> Array:
        """Mρ′/ρ(ρ − ρ′)."""
        return self.lipschitz * SHARES / (self.rho * (1 - SHARES))

    def bound(self, n: int, t: Array, gap: float) -> Array:
        """Return gap·exp(−κDt) + C₂/κ, with κ = 4ρ′ − C₁/N > 0, for the best ρ′ at each time."""
        rate = 4 * self.rho * SHARES - self.c1 / n
        rate, c2 = rate[rate > 0][:, None], self.c2[rate > 0][:, None]
        return np.asarray((gap * np.exp(-rate * self.diffusion * t) + c2 / rate).min(axis=0))

    def admitted(self, counts: Sequence[int]) -> list[int]:
        """Return those N that exceed C₁/4ρ′ for some ρ′."""
        least = (self.c1 / (4 * self.rho * SHARES)).min()
        if max(counts) <= least:
            raise NotApplicableError(f"it needs N > C1/4rho' = {least:.4g}, and N is at most {max(counts)} here")
        return [n for n in counts if n > least]

    def on_grid(self) -> tuple[int, int]:
        if self.dimension != 1:
            raise NotApplicableError("the joint law fits on a grid only for particles in 1D")
        return 2, 3

    def gaps(self, n: int) -> Estimate:
        """Return (𝓕ᴺ(mᴺ_t) − N𝓕(m∞))/D."""
        joint = self.joint(n)
        limit = joint.mean_field.equilibrium.free_energy()
        return as_estimate((joint.free_energy() - n * limit) / self.diffusion)

    def first_gap(self) -> Estimate:
        """Return (𝓕(m₀) − 𝓕(m∞))/D."""
        gap = self.flow().free_energy_gap()[0]
        if not np.isfinite(gap.value):
            raise NotApplicableError(f"the start must have finite entropy: {gap.reason}")
        return as_estimate(gap / self.diffusion)


def particle_energy_decay(study: Study) -> list[Claim]:
    """H(mᴺ_t|m∞^⊗N) ≤ gapᴺ(t) ≤ gapᴺ(t₀)·exp(−κD(t − t₀)) + C₂/κ, from the first time of finite entropy."""
    claims = []
    for n in study.admitted(study.on_grid()):
        joint, gaps = study.joint(n), study.gaps(n)
        first = int(np.isfinite(gaps.value).argmax())
        t, gaps, entropy = joint.times[first:], gaps[first:], joint.entropy()[first:]
        bound = through(partial(study.bound, n, t[1:] - t[0]), gaps[0])
        claims.append(
            Claim(Math(f"gap <= decay + bias, N = {n}", f"free energy, $N = {n}$"), t[1:], gaps[1:], "<=", bound)
        )
        claims.append(Claim(Math(f"H <= gap, N = {n}", f"entropy against it, $N = {n}$"), t, entropy, "<=", gaps))
    return claims


def wasserstein_bound(study: Study) -> list[Claim]:
    """ρW₂²(mᴺ_t, m_t^⊗N) ≤ 2N·gap(0)·exp(−4ρDt) + 2(gapᴺ(0)·exp(−κDt) + C₂/κ).

    For a product start gapᴺ(0) − N·gap(0) = N(E F(μ) − F(m₀))/D. Convexity puts that above 0, and the bound M on the
    second derivative of F/D puts it below M·Var(m₀). The bar on W₂² runs from its lower to its upper bound.
    """
    admitted, gap, coupling = study.admitted(study.particles), study.first_gap(), study.coupling()
    moments = study.flow().expect([f"{x}^{k}" for k in (1, 2) for x in "xyz"[: study.dimension]])[0]
    means, squares = np.split(moments.value + moments.error * np.repeat([0, 1], study.dimension), 2)
    half = study.lipschitz * (squares - means**2).sum() / 2
    upper, lower, t, claims = coupling.error(), coupling.separation(), coupling.times, []
    high = upper.value + SIGMAS * upper.error + coupling.step_error()
    low = np.clip(np.maximum(lower.value - SIGMAS * lower.error, 0.0) ** 2 - coupling.step_error(), 0.0, high)

    def bound(n: int, g: float, excess: float) -> Array:
        return 2 * n * g * np.exp(-4 * study.rho * study.diffusion * t) + 2 * study.bound(n, t, n * g + excess)

    for n in admitted:
        k, scale = study.particles.index(n), study.rho * n / 2
        measured = Estimate(scale * (high + low)[:, k], scale * (high - low)[:, k])
        claims.append(Claim(Math(f"N = {n}"), t, measured, "<=", through(partial(bound, n), gap, Estimate(half, half))))
    return claims


def entropy_bound(study: Study) -> list[Claim]:
    """H(mᴺ_t|m_t^⊗N) ≤ NC₃·exp(−4ρ′Dt) + 2(gapᴺ(0)·exp(−κDt) + C₂/κ), at a time when the unnamed C₃ has faded."""
    admitted, claims = study.admitted(study.on_grid()), []
    study.first_gap()
    if not np.isfinite(study.flow().log_norm(1.01).value[0]):
        raise NotApplicableError("h at the start could not be shown to lie in some L^p with p > 1")
    for n in admitted:
        joint = study.joint(n)
        half = through(partial(study.bound, n, joint.times[-1:]), study.gaps(n)[0])
        claims.append(Claim(Math(f"N = {n}"), joint.times[-1:], joint.chaos_entropy()[-1:], "<=", 2 * half))
    return claims


def wasserstein_rate(study: Study) -> list[Claim]:
    """At each time W₂²/N falls at least like δ_d(N) = N^(−1/2)."""
    return _falls_like_root(study.coupling(), study.coupling().squares)


def entropy_rate(study: Study) -> list[Claim]:
    """At each time H(mᴺ_t|m_t^⊗N)/N falls at least like δ_d(N) = N^(−1/2)."""
    return _falls_like_root(study.coupling(), study.coupling().actions)


def uniform_wasserstein(study: Study) -> list[Claim]:
    """sup_t W₂²/N ≤ C/N^κ for some κ > 0: the supremum falls with N, and W₂² levels off in time."""
    study.first_gap()
    coupling = study.coupling()
    counts, early = coupling.particles.astype(float), coupling.times <= coupling.times[-1] / 2

    def growth(squares: Array) -> Array:
        pooled = squares.mean(axis=1) @ counts  # each N then has much the same weight
        return np.asarray(np.log(pooled[~early].mean(keepdims=True) / pooled[early].max()))

    factor = through(np.exp, _widened(jackknife(growth, coupling.squares)))
    return [
        Claim("slope of the supremum in log N", counts[-1:], _widened(coupling.slope()), "<=", _exact(0.0), "N"),
        Claim("late error over its early peak", counts[-1:], factor, "<=", _exact(GROWTH), "N"),
    ]


def uniform_entropy(study: Study) -> list[Claim]:
    """sup_t H(mᴺ_t|m_t^⊗N)/N ≤ C/N^κ for some κ > 0: the supremum falls from two particles to three."""
    peaks = []
    study.first_gap()
    for n in study.on_grid():
        entropy = study.joint(n).chaos_entropy()
        low, high = (np.max(entropy.value + side * entropy.error) / n for side in (-1, 1))
        peaks.append(Estimate([(high + low) / 2], (high - low) / 2, entropy.reason))
    return [Claim("sup H/N against that of N = 2", np.array([3.0]), peaks[1], "<=", peaks[0], "N")]


def _falls_like_root(coupling: Coupling, values: Array) -> list[Claim]:
    slopes, t = coupling.fitted_slope(values, lambda means: means), coupling.times
    return [Claim("slope in log N", t, _widened(slopes, len(t)), "<=", _exact(-0.5, len(t)))]


def _widened(estimate: Estimate, count: int = 1) -> Estimate:
    return Estimate(np.broadcast_to(estimate.value, count), SIGMAS * estimate.error, estimate.reason)


def _exact(value: float, count: int = 1) -> Estimate:
    return Estimate(np.full(count, value), 0.0)


STATEMENTS: dict[str, tuple[str, Callable[[Study], list[Claim]], tuple[str, ...]]] = {
    "particle_energy_decay": ("Theorem 2.6", particle_energy_decay, RHO_AND_M),
    "wasserstein_bound": ("Theorem 2.7, (2.24)", wasserstein_bound, RHO_AND_M),
    "wasserstein_rate": ("Theorem 2.7, (2.25)", wasserstein_rate, RHO),
    "entropy_bound": ("Theorem 2.7, (2.26)", entropy_bound, RHO_AND_M),
    "entropy_rate": ("Theorem 2.7, (2.27)", entropy_rate, RHO),
    "uniform_wasserstein": ("Corollary 2.8, (2.28)", uniform_wasserstein, RHO),
    "uniform_entropy": ("Corollary 2.8, (2.29)", uniform_entropy, RHO),
}


@recorded
def verify_chaos(
    problem: Problem,
    initial: Any,
    rho: float | None = None,
    lipschitz: float | None = None,
    particles: Sequence[int] = (16, 128, 1024),
    dt: float | None = None,
    replicas: int = 32,
    seed: int = 0,
    executor: Executor | None = None,
) -> Report:
    """Test the statements on N particles: on the grid for N = 2 and 3, and by `couple` for the given `particles`.

    `rho` and `lipschitz` are as in `verify`. The step `dt` is by default a tenth of the time of the quickest low mode.
    """
    law = as_law(initial)
    dimension = grid_domain(gradient_flow(problem, "verify_chaos"), law).dimension
    counts = sorted({whole_number(n, "particles", 2) for n in np.ravel(np.array(particles, dtype=object))})
    if len(counts) < 2:
        raise InputError("the scaling in N needs two different numbers of particles; give a list such as [16, 256]")
    used, failures, notes = hypotheses(problem, law, rho, lipschitz)
    if is_linear(problem):
        failures["convex"] = "there is no mean field, so the particles are independent; use verify"
    rho, lipschitz = (np.nan if value is None else value for value in used.values())

    @cache
    def scales() -> tuple[float, float]:
        rates = slowest_rates(problem, law)
        if not (rates.value > 0).all():
            raise ConvergenceError(rates.reason or "the equilibrium is not stable, so nothing sets the times")
        return 1 / rates.value.min(), 1 / max(rates.value.max(), np.nan_to_num(lipschitz) * problem.diffusion)

    @cache
    def coupling() -> Coupling:
        slow, quick = scales()
        return couple(
            problem, law, slow * COUPLED_SPANS, counts, quick / 10 if dt is None else dt, replicas, seed, executor
        )

    flow = cache(lambda: solve(problem, law, [0.0], ROUGH / 30, p=1))
    joint = cache(lambda n: solve_joint(problem, law, scales()[0] * GRID_SPANS, n, ROUGH / 10))
    study = Study(rho, lipschitz, problem.diffusion, dimension, counts, flow, joint, coupling)
    with collected_warnings():  # every verdict weighs the bars that were reached
        return Report([_check(name, study, failures) for name in STATEMENTS], used, notes=notes)


def _check(name: str, study: Study, failures: dict[str, str]) -> Check:
    source, claims, needs = STATEMENTS[name]
    check = checked(name, source, needs, failures, partial(claims, study))
    if not check.claims or needs != RHO_AND_M:  # the others name no constant
        return check
    return replace(check, critical=critical_rho(lambda rho: claims(replace(study, rho=rho)), study.rho))
