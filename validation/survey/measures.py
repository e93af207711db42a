"""Families that ask for every measure of a gradient flow that is not Gaussian."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtri_exp

from validation.cases import Array
from validation.reference import log_norms
from validation.survey.circle import BOX, CircleFlow
from validation.survey.dice import Dice, typed
from validation.survey.mixtures import LinearFlow, Mixture, density_of, means_of, mixture_start, random_start
from validation.survey.quadrature import panels, roots
from validation.survey.questions import Exercise, Question, Value, refined

REACH = 45  # standard deviations of m∞ that hold every integrand of a `random_start`


@dataclass(frozen=True)
class State:
    """A law on a line at the nodes of a quadrature rule: log m, its slope, U[m], its slope, and F(m)."""

    weights: Array
    log_density: Array
    score: Array
    field: Array
    force: Array
    energy: float

    def mean(self, values: Array) -> float:
        return float(np.sum(self.weights * np.exp(self.log_density) * values))


def functionals(m: State, rest: State, diffusion: float, p: float) -> dict[str, float]:
    """Return each measure by its definition, under the call that asks for it."""
    log_h, slope = m.log_density - rest.log_density, m.score - rest.score
    log_rest = rest.log_density + np.log(m.weights)
    free, least = (state.energy + diffusion * state.mean(state.log_density) for state in (m, rest))
    log_gibbs = -m.field / diffusion - logsumexp(-m.field / diffusion, b=m.weights)
    dissipation = m.mean((m.force + diffusion * m.score) ** 2)
    tilted = np.exp(p * log_h + log_rest - logsumexp(p * log_h + log_rest))
    growth = (1 - p) * np.sum(tilted * slope * (diffusion * slope + m.force - rest.force))
    return {
        f"log_norm({p})": log_norms(log_h, log_rest, (p,))[0],
        "entropy()": m.mean(log_h),
        "free_energy()": free,
        "free_energy_gap()": free - least,
        "gibbs_entropy()": m.mean(m.log_density - log_gibbs),
        "fisher()": m.mean(slope**2),
        "dissipation()": dissipation,
        f"lp_growth({p})": growth,
        "rate_of('free_energy')": -dissipation,
        f"rate_of('log_norm', {p})": growth,
    }


def _some_functionals(dice: Dice, states: Callable[[int], Sequence[State]], diffusion: float) -> list[Question]:
    """Ask for four measures. `states` gives, at a level of refinement, the law at each time and then m∞."""
    p = dice.pick([-1, 0, 0.5, 2, 2, 3])
    tables = [[functionals(m, rest, diffusion, p) for m in path] for *path, rest in map(states, (0, 1))]
    return [
        refined(
            f"flow.{call}",
            lambda level, call=call: [row[call] for row in tables[level]],
            diffusion * (call == "free_energy()"),
        )
        for call in dice.some(list(tables[0][0]), 4)
    ]


@dataclass(frozen=True)
class Spring:
    """F = stiffness E[x^2]/2 + alpha E[x]^2/2 + pair Var(x)/2."""

    stiffness: float
    alpha: float
    pair: float
    diffusion: float

    @staticmethod
    def draw(dice: Dice) -> "Spring":
        k = dice.log_uniform(0.5, 2)
        alpha, pair = dice.pick([0, typed(k * dice.uniform(-0.4, 1.5))]), dice.pick([0, 0, dice.uniform(0.1, 1)])
        return Spring(k, alpha, pair, dice.diffusion())

    @property
    def variance(self) -> float:
        return self.diffusion / (self.stiffness + self.pair)

    @property
    def flow(self) -> LinearFlow:
        return LinearFlow(*np.reshape([-self.stiffness - self.pair, self.pair - self.alpha, self.diffusion], (3, 1, 1)))

    def code(self, dice: Dice) -> str:
        energy = f"fp.Potential({dice.spell(f'{self.stiffness}*x^2/2')})"
        energy += f" + fp.Moments([{dice.spell('x')}], '{self.alpha}*u1^2/2')" * bool(self.alpha)
        energy += f" + fp.Interaction({dice.spell(f'{self.pair}*x^2/2')})" * bool(self.pair)
        return f"problem = fp.Problem({energy}, diffusion={self.diffusion})"

    def rule(self, level: int, reach: float = REACH, breaks: Sequence[float] = ()) -> tuple[Array, Array]:
        deviation = math.sqrt(self.variance)
        return panels([-reach * deviation, *breaks, reach * deviation], deviation / 3, level)

    def state(self, law: Mixture, level: int) -> State:
        (x, weights), mean = self.rule(level), law.mean[0]
        curvature, tilt = self.stiffness + self.pair, (self.alpha - self.pair) * mean
        energy = (curvature * law.second_moments[0, 0] + tilt * mean) / 2
        field = curvature * x**2 / 2 + tilt * x
        return State(weights, law.log_density(x), law.score(x)[:, 0], field, curvature * x + tilt, energy)

    def first_distance(self, one: Mixture, other: Mixture, level: int) -> float:
        """W1 is the integral of |F - G|, which has a kink wherever the distribution functions cross."""

        def gap(x: Array) -> Array:
            return np.exp(one.log_tail(x)) - np.exp(other.log_tail(x))

        x, weights = self.rule(level, 14, roots(gap, math.sqrt(self.variance) * np.linspace(-7, 7, 100 + 41 * level)))
        return weights @ abs(gap(x))

    def second_distance(self, law: Mixture, level: int) -> float:
        """W2 to m∞ is the cost of the monotone map."""
        x, weights = self.rule(level, 14)
        below, above = law.log_tail(x, -1), law.log_tail(x)
        image = math.sqrt(self.variance) * np.sign(above - below) * ndtri_exp(np.minimum(below, above))
        return math.sqrt(weights @ (law.density(x) * (x - image) ** 2))


def mixture_flow(dice: Dice, rtol: float) -> tuple[Spring, list[float], list[Mixture], list[str]]:
    spring, times = Spring.draw(dice), [0.0] * dice.chance(0.2) + dice.times()
    code, start = random_start(dice, [spring.variance])
    setup = [spring.code(dice), f"flow = fp.solve(problem, {code}, {times}, rtol={rtol})"]
    return spring, times, [spring.flow.at(start, t) for t in times], setup


def mixture_measures(dice: Dice, rtol: float) -> Exercise:
    spring, _, laws, setup = mixture_flow(dice, rtol)

    def states(level: int) -> list[State]:
        return [spring.state(law, level) for law in [*laws, spring.flow.limit]]

    questions = _some_functionals(dice, states, spring.diffusion)
    return Exercise(setup, [*questions, dice.pick([density_of(laws), *means_of(dice, laws)])])


def transport(dice: Dice, rtol: float) -> Exercise:
    """Tails, distances to m∞, and the distance between two flows."""
    spring, times, laws, setup = mixture_flow(dice, rtol)
    code, start = random_start(dice, [spring.variance])
    pairs = [(law, spring.flow.at(start, t)) for law, t in zip(laws, times, strict=True)]
    apart = f"fp.distance(flow, fp.solve(problem, {code}, {times}, rtol={rtol})).wasserstein"
    limit, r = spring.flow.limit, typed(dice.uniform(0.2, 3) * math.sqrt(spring.variance))
    distances = {
        "flow.wasserstein(1)": lambda level: [spring.first_distance(law, limit, level) for law in laws],
        "flow.wasserstein(2)": lambda level: [spring.second_distance(law, level) for law in laws],
        apart: lambda level: [spring.first_distance(*pair, level) for pair in pairs],
    }
    tail = Value(f"flow.tail({dice.spell('x')}, {r})", [np.exp(law.log_tail(law.mean[0] + r)) for law in laws])
    return Exercise(setup, [tail, refined(*dice.pick(list(distances.items())))])


def rates(dice: Dice, rtol: float) -> Exercise:
    """The sharp exponent, the decay rate and the spectrum, from lumps that are as wide as m∞ or wider.

    The mean decays at the rate stiffness + alpha, and the n-th cumulant at n (stiffness + pair).
    """
    spring, times, q0 = Spring.draw(dice), dice.times(0.05, 0.3), dice.pick([1.5, 2, 2, 3])
    deviation, limit = math.sqrt(spring.variance), spring.flow.limit
    means = [[typed(deviation * dice.uniform(*ends))] for ends in ((0.5, 1.5), (-0.4, 0.4))]
    variances = [[spring.variance], [typed(spring.variance * dice.uniform(0.4, 0.95))]]
    code, start = mixture_start(dice, [1, dice.uniform(0.2, 1)], means, variances)

    def log_norm(law: Mixture, q: float, level: int) -> float:
        x, weights = spring.rule(level, 14 + q * abs(law.means).max() / deviation)
        return log_norms(law.log_density(x) - limit.log_density(x), limit.log_density(x) + np.log(weights), (q,))[0]

    def sharp_exponent(t: float, level: int) -> float:
        law, bound, high = spring.flow.at(start, t), log_norm(start, q0, level), 2 * q0
        while log_norm(law, high, level) < bound:
            high *= 2
            if high > 200:
                return math.nan  # the problem is drawn again
        return brentq(lambda q: log_norm(law, q, level) - bound, 1.001, high, xtol=1e-13)

    spectrum = sorted([spring.stiffness + spring.alpha, *(n * (spring.stiffness + spring.pair) for n in (2, 3, 4))])
    questions = [
        refined(f"flow.hypercontractivity({q0})", lambda level: [sharp_exponent(t, level) for t in times]),
        Value("flow.decay_rate(2)", 2 * spectrum[0]),
        Value("flow.equilibrium.spectrum(3)", spectrum[:3]),
    ]
    return Exercise([spring.code(dice), f"flow = fp.solve(problem, {code}, {times}, rtol={rtol})"], questions)


def ripple(dice: Dice, size: float) -> str:
    """Draw a trigonometric polynomial whose first harmonic is at most `size`."""
    first, second = typed(size * dice.uniform(0.3, 1)), typed(size * dice.uniform(0, 0.4))
    return f"{first}*cos(x - {dice.uniform(0, 6)}) + {second}*sin(2*x)"


def circle_measures(dice: Dice, rtol: float) -> Exercise:
    """A nonlinear flow on a circle. Its kernel is positive definite or weaker than D, so m∞ is unique."""
    d, times, u = dice.diffusion(), dice.times(), dice.uniform
    potential, start = ripple(dice, 1.5 * d), ripple(dice, 1.5)
    kernel = dice.pick([f"{typed(d * u(-0.95, 2))}*cos(x)", f"{typed(d * u(0.2, 1))}*exp(cos(x))"])

    @cache
    def solved(level: int) -> tuple[CircleFlow, Array]:
        flow = CircleFlow([potential], [[kernel]], d, "0", level)
        path = flow.path(flow.gibbs([start]), times)
        return flow, np.array([*path, flow.steady(path[-1])])

    def states(level: int) -> list[State]:
        flow, path = solved(level)
        weights, slope, result = flow.axis.weights, flow.axis.first, []
        for m, field in ((m[0], flow.field(m)[0]) for m in path):
            energy = weights @ (m * (field + flow.potentials[0])) / 2
            result.append(State(weights, np.log(m), slope @ m / m, field, slope @ field, energy))
        return result

    energy = f"fp.Potential({dice.spell(potential)}) + fp.Interaction({dice.spell(kernel)})"
    setup = [
        f"problem = fp.Problem({energy}, diffusion={d}, {BOX})",
        f"flow = fp.solve(problem, fp.Gibbs({dice.spell(start)}), {times}, rtol={rtol})",
    ]
    gap = refined("flow.equilibrium.spectrum(2)", lambda k: solved(k)[0].spectrum(solved(k)[1][-1], 2).real)
    return Exercise(setup, [*_some_functionals(dice, states, d), gap])
