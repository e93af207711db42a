"""Poincaré's and Talagrand's inequalities, the entropy formula and the envelope of Theorem 2.4, on Gaussians."""

from functools import cache

import numpy as np
import pytest
from scipy.integrate import quad

import fpsolve as fp
from fpsolve.theory import consequences
from fpsolve.theory.statements import Given

TRAP = fp.Potential("x^2/2")


def given(rho, lipschitz=0.0, diffusion=1.0, p=(2.0,)):
    return Given(rho, lipschitz, diffusion, fp.Estimate(1, 0), (), np.inf, p)


def inside(estimate, truth):
    return (abs(estimate.value - truth) <= estimate.error).all() and (estimate.error <= 1e-2 * abs(truth)).all()


@cache
def shifted(rho=None):
    """D = 2, so m∞ = N(0, 2) and ρ = ¼."""
    return fp.verify(fp.Problem(TRAP, diffusion=2), fp.Gaussian(0.3, 2), rho=rho)


@pytest.mark.parametrize(("name", "room"), [("poincare", 1e-3), ("talagrand_t2", 1e-3), ("lp_envelope", 1e-2)])
def test_a_shifted_gaussian_leaves_no_room(name, room):
    assert shifted()[name].verdict == "holds"
    assert shifted()[name].critical_rho == pytest.approx(0.25, rel=room)
    assert shifted(0.26)[name].verdict == "violated"


def test_the_entropy_formula_with_a_mean_field():
    """With α = 1 the mean is e⁻²ᵗ, so H = e⁻⁴ᵗ/2D. The Fisher information alone gives half of its rate."""
    problem, t = fp.Problem(TRAP + fp.Moments("x", "u1^2/2"), diffusion=0.5), np.array([0.2, 1.0])
    (claim,) = consequences.entropy_growth(fp.solve(problem, fp.Gaussian(1, 0.5), t), given(1.0))
    assert inside(claim.measured, -4 * np.exp(-4 * t))
    assert inside(claim.bound, -4 * np.exp(-4 * t))


def test_talagrand_in_the_plane_is_sharp_for_products():
    """From N(μ, I) in the well x²/2 + y², W₂² is the sum of μₖ² + (σₖ − σₖ∞)²."""
    t = np.array([0.0, 0.5])
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2 + y^2")), fp.Gaussian([0.3, 0.2], 1), t, rtol=1e-4, p=0.5)
    spread = np.sqrt(0.5 + 0.5 * np.exp(-4 * t)) - np.sqrt(0.5)
    (claim,) = consequences.talagrand(flow, given(0.5))
    assert inside(claim.measured, 0.09 * np.exp(-2 * t) + 0.04 * np.exp(-4 * t) + spread**2)


def test_talagrand_sees_a_start_that_has_the_marginals_of_the_equilibrium():
    start = fp.Gaussian([0, 0], [[1, 0.3], [0.3, 1]])
    flow = fp.solve(fp.Problem(fp.Potential("(x^2 + y^2)/2")), start, [0, 0.5], rtol=1e-2)
    (claim,) = consequences.talagrand(flow, given(0.5))
    assert abs(claim.measured.value[0] - (1.3**0.5 - 1) ** 2 - (0.7**0.5 - 1) ** 2) <= claim.measured.error[0]


def test_poincare_in_three_dimensions_takes_the_coordinates():
    problem = fp.Problem(fp.Potential("x^2/2 + y^2 + 2*z^2"))
    flow = fp.solve(problem, fp.Gaussian([0.1, 0, 0], [1, 0.5, 0.25]), [0.1], rtol=1e-2)
    for claim, curvature in zip(consequences.poincare(flow, given(0.5)), (1, 2, 4), strict=True):
        assert abs(claim.measured.value - curvature) <= claim.measured.error < 0.1 * curvature


@pytest.mark.parametrize(("rho", "verdict"), [(0.5, "holds"), (0.505, "violated")])
def test_a_wide_gaussian_enters_at_tau(rho, verdict):
    """From N(0, 3), h₀ is in Lᵖ for p < 3/2, and h_t enters L⁴ at ½ log 6, which is τ₄ for p₀ = 3/2."""
    flow = fp.solve(fp.Problem(TRAP), fp.Gaussian(0, 3), [0, 1], rtol=1e-3)
    entry = consequences.lp_envelope(flow, given(rho, p=(4.0,)))[-1]
    assert entry.bound.value == pytest.approx(np.log(6) / (4 * rho), rel=1e-3)
    assert entry.verdicts == [verdict]


@pytest.mark.parametrize("p", [-1.0, 0.25, 1.5, 4.0])
def test_the_envelope_is_that_of_the_proof(p, monkeypatch):
    """Each ∫δ is found by quadrature here, for one ε."""
    rho, m, diffusion, p0, log_norm, eps, t = 0.5, 0.1, 2.0, 1.5, 0.01, 0.3, 4.0
    monkeypatch.setattr(consequences, "EPSILONS", (eps,))
    sandwich, growth = 1 + m / rho + m**2 / (2 * rho**2), 4 * (1 - eps) * rho

    def defect(q, since, until):
        def delta(s):
            square = sandwich * p0 / (p0 - 1) * log_norm * np.exp(-4 * rho * s) / rho
            return abs(q - 1) * np.exp(growth * (s - since)) * m**2 * square / (4 * eps)

        return quad(delta, since, until)[0]

    t1 = np.log(1 / (p0 - 1)) / growth
    lag = np.log({-1.0: 4, 4.0: 3}.get(p, 1)) / growth
    start, slower = log_norm + defect(p0, 0, t1), rho * np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
    d = m**2 * sandwich * start / (rho - slower)
    c = np.exp(d / (4 * rho)) * (np.expm1(2 * start) + d / (4 * (rho - slower)))
    in_l2 = np.log1p((c * np.exp(-4 * slower * (t - lag - t1))).min()) / 2
    truth = {-1.0: 2 * in_l2 + defect(0.5, t - lag, t), 0.25: 6 * in_l2}.get(p, in_l2 + defect(2, t - lag, t))
    times = np.array([0.99 * (t1 + lag), t]) / diffusion
    found = consequences.envelope(given(rho, m, diffusion), p, p0, times, fp.Estimate(log_norm, 0))
    assert found.value == pytest.approx([np.inf, truth], rel=1e-9)
