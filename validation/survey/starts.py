"""Families whose difficulty is the start: far wider than a steep or cold well."""

import math

import numpy as np
from numpy.polynomial import Polynomial
from scipy.integrate import solve_ivp
from scipy.linalg import eigh
from scipy.special import logsumexp

from validation.cases import Array
from validation.survey.dice import Dice
from validation.survey.questions import Exercise, refined

MOST_CALLS = 200_000  # of the Riccati equation, on which LSODA can stall


def _gauss(count: int) -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def eigenfunction_log_norm(V: Polynomial, d: float, mean: float, variance: float, times: list[float], level: int):
    """Return log ||h||_2 from N(mean, variance), by ||h||^2 = 1 + sum exp(-2 lambda t) (integral of psi dm_0)^2.

    The sum has no cancellation. Between its outer turning points, an eigenfunction psi comes from sinc collocation of
    the Schroedinger form. Beyond them r = psi'/psi is integrated inwards by D (r' + r^2) = V' r - lambda, which keeps
    the relative accuracy that the far mass needs.
    """
    slope, wide = V.deriv(), np.linspace(-30, 30, 12001)
    V, Q = V - V(wide).min(), slope**2 / (4 * d) - V.deriv(2) / 2
    highest = (30 + 8 * level + 4 / d) / min(times)
    lo, hi = wide[Q(wide) < highest][[0, -1]]
    lo, hi = wide[V(wide) < max(V(lo), V(hi)) * 1.5 + 80 * d][[0, -1]]
    x, h = np.linspace(lo, hi, int((hi - lo) * math.sqrt(highest / d) * (0.6 + 0.15 * level)) + 60, retstep=True)
    k = np.subtract.outer(*[np.arange(len(x))] * 2)
    second = np.where(k, 2 * (-1.0) ** k / np.maximum(k * k, 1), math.pi**2 / 3) / h**2
    rates, modes = eigh(d * second + np.diag(Q(x)), subset_by_value=(-np.inf, highest))
    rates, modes = rates[1:], modes[:, 1:].T / math.sqrt(h)
    log_z = logsumexp(-V(x) / d) + math.log(h)

    def log_start(y: Array) -> Array:
        return -((y - mean) ** 2) / (2 * variance) - math.log(2 * math.pi * variance) / 2

    ends = np.array([x[Q(x) <= rate + 1][[0, -1]] for rate in rates]).T
    s, w = _gauss(len(x) + 40)
    top = V(ends).max(axis=0) / (2 * d)  # each integral is kept over exp(top), which may overflow
    sums = np.zeros(len(rates))
    for n, (a, b) in enumerate(ends.T):
        y = a + (b - a) * s
        u = np.sinc((y[:, None] - x) / h) @ modes[n]
        sums[n] = (b - a) * w @ (u * np.exp(V(y) / (2 * d) - top[n] + log_start(y)))
    (s, w), calls = _gauss(200 + 50 * level), iter(range(MOST_CALLS))
    for side, end in zip((-1, 1), ends, strict=True):
        span = mean + side * (14 * math.sqrt(variance) + abs(end - mean)) - end

        def riccati(at: float, state: Array, end: Array = end, span: Array = span) -> Array:
            next(calls)
            r = state[::2]
            return np.column_stack([span * ((slope(end + span * at) * r - rates) / d - r * r), span * r]).ravel()

        first = np.column_stack([rates / slope(end + span), 0 * rates]).ravel()
        options = {"rtol": 10.0 ** (-11 - level), "atol": 1e-12, "lband": 1, "uband": 0}
        try:
            logs = solve_ivp(riccati, (1, 0), first, "LSODA", [*s[::-1], 0], **options).y[1::2, ::-1]
        except StopIteration:  # the calls have run out, so the problem is drawn again
            return np.full(level + 1, np.nan)
        logs = logs[:, 1:] - logs[:, :1] + log_start(end[:, None] + span[:, None] * s)
        at_end = modes[np.arange(len(rates)), x.searchsorted(end)]
        sums += at_end * abs(span) * (np.exp(logs + (V(end) / (2 * d) - top)[:, None]) @ w)
    terms = 2 * (np.log(abs(sums) + 1e-300) + top - np.outer(times, rates)) + log_z
    return np.logaddexp(0, logsumexp(terms, axis=1)) / 2


def wide_starts(dice: Dice, rtol: float) -> Exercise:
    """A Gaussian far wider than a quartic or sextic well, on a line or beside a spring in y that is at rest."""
    power, a, b = dice.pick([4, 4, 6]), dice.log_uniform(0.25, 1.5), dice.pick([0, dice.uniform(0.2, 1.5)])
    tilt, names = dice.pick([0, dice.signed(0.02, 0.3)]), dice.pick(["x", "x", "x", "x", "x", "xy"])
    d = dice.log_uniform(0.05 if names == "x" else 0.3, 1)
    mean, variance = dice.pick([0.0, dice.signed(0.1, 1)]), dice.log_uniform(0.3, 2)
    times = dice.times(0.15, 0.6)
    potential = dice.spell(f"{a}*x^{power} - {b}*x^2 + {tilt}*x" + " + y^2/2" * (names == "xy"), names)
    start = f"fp.Gaussian({[mean, 0.0][: len(names)]}, {[variance, d][: len(names)]})"
    setup = [f"flow = fp.solve(fp.Problem(fp.Potential({potential}), diffusion={d}), {start}, {times}, rtol={rtol})"]
    V = a * Polynomial.basis(power) + Polynomial([0, tilt, -b])
    norms = refined("flow.log_norm(2)", lambda level: eigenfunction_log_norm(V, d, mean, variance, times, level))
    return Exercise(setup, [norms])
