"""A new check of `verify`: Talagrand's inequality, which follows from a log-Sobolev inequality."""

from fpsolve.theory.hypotheses import RHO
from fpsolve.theory.report import Claim
from fpsolve.theory.verify import Statement


def talagrand(flow, given):
    """ρ W₂²(m_t, m∞) ≤ H(m_t|m∞)."""
    cost = given.rho * flow.wasserstein(2) ** 2
    return [Claim("rho W2^2 <= H", flow.times, cost, "<=", flow.entropy())]


CHECKS = {"talagrand": Statement("Otto and Villani", talagrand, RHO)}
