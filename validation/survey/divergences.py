"""Families that ask for the divergences, for the density at points, and for flows from a law that was solved for."""

import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from validation.cases import Array
from validation.survey.dice import Dice, typed
from validation.survey.measures import Spring, mixture_flow
from validation.survey.mixtures import Mixture, mixture_start
from validation.survey.quadrature import roots
from validation.survey.questions import Exercise, Question, Value, refined

# Functions of h, with the h at which they have a kink. The starts of `mixture_flow` keep all their integrals finite.
ENTROPIES: dict[str, tuple[Callable[[Array], Array], float]] = {
    "h*log(h)": (lambda h: h * np.log(h) - (h - 1), 1.0),
    "(h - 1)^2": (lambda h: (h - 1) ** 2, 1.0),
    "-log(h)": (lambda h: h - 1 - np.log(h), 1.0),
    "(h - 1)^2/(h + 1)": (lambda h: (h - 1) ** 2 / (h + 1), 1.0),
    "max(h - 1.02, 0)": (lambda h: np.maximum(h - 1.02, 0), 1.02),
    "abs(h - 1)^3": (lambda h: abs(h - 1) ** 3, 1.0),
}


def _mean(spring: Spring, law: Mixture, f: Callable[[Array], Array], kink: float, level: int) -> float:
    """Return the mean of f(h) under m∞, on panels that end where h crosses the kink."""
    limit, deviation = spring.flow.limit, math.sqrt(spring.variance)

    def log_h(x: Array) -> Array:
        return law.log_density(np.asarray(x)) - limit.log_density(np.asarray(x))

    breaks = roots(lambda x: log_h(x) - math.log(kink), deviation * np.linspace(-9, 9, 100 + 41 * level))
    x, weights = spring.rule(level, 26, breaks)
    return float(weights @ (limit.density(x) * f(np.exp(log_h(x)))))


def _questions(dice: Dice, spring: Spring, laws: list[Mixture]) -> list[Question]:
    def means(f: Callable[[Array], Array], level: int, kink: float = 1.0) -> Array:
        return np.array([_mean(spring, law, f, kink, level) for law in laws])

    order, (text, (f, kink)) = dice.pick([0.3, 0.5, 1.5, 2, 3]), dice.pick(list(ENTROPIES.items()))
    points = np.array([typed(dice.uniform(-3, 3) * math.sqrt(spring.variance)) for _ in range(2)])
    surplus = lambda h: h**order - 1 - order * (h - 1)  # noqa: E731
    return [
        refined(f"flow.renyi({order})", lambda level: np.log1p(means(surplus, level)) / (order - 1)),
        refined("flow.total_variation()", lambda level: means(lambda h: abs(h - 1) / 2, level)),
        refined("flow.hellinger()", lambda level: np.sqrt(means(lambda h: (np.sqrt(h) - 1) ** 2 / 2, level))),
        refined(f"flow.phi_entropy({text!r})", lambda level: means(f, level, kink), 1e-3 * (kink != 1)),
        Value(
            f"flow.density_at({points.tolist()})",
            [law.density(points) for law in laws],
            0.0,
            0.1 / spring.variance**0.5,
        ),
    ]


def divergences(dice: Dice, rtol: float) -> Exercise:
    spring, _, laws, setup = mixture_flow(dice, rtol)
    return Exercise(setup, _questions(dice, spring, laws))


def restarts(dice: Dice, rtol: float) -> Exercise:
    """A flow in another well, from the law at the last time of the first."""
    first, times, laws, setup = mixture_flow(dice, rtol)
    stiffer = dice.uniform(0.85, 1.05)  # so that the tails of the new m∞ keep the integrals finite
    spring = Spring(typed(stiffer * (first.stiffness + first.pair)), dice.pick([0, 0.3]), 0, first.diffusion)
    later = [0.0] * dice.chance(0.3) + dice.times()
    setup += [spring.code(dice), f"flow = fp.solve(problem, flow.at({times[-1]}), {later}, rtol={rtol})"]
    return Exercise(setup, dice.some(_questions(dice, spring, [spring.flow.at(laws[-1], t) for t in later]), 3))


def suprema(dice: Dice, rtol: float) -> Exercise:
    """sup log h from two lumps that are narrower than m∞, and inf log h, which is −∞."""
    spring, times = Spring.draw(dice), [0.0] * dice.chance(0.3) + dice.times(0.05, 0.3)
    deviation, limit = math.sqrt(spring.variance), spring.flow.limit
    means = [[typed(deviation * dice.uniform(-1, 1))] for _ in range(2)]
    variances = [[typed(spring.variance * dice.uniform(0.1, 0.7))] for _ in range(2)]
    code, start = mixture_start(dice, [1, dice.uniform(0.2, 1)], means, variances)

    def highest(law: Mixture, level: int) -> float:
        def depth(x: Array) -> Array:
            return limit.log_density(np.asarray(x)) - law.log_density(np.asarray(x))

        x = deviation * np.linspace(-60, 60, 20_000 + 7_001 * level)
        k = depth(x).argmin()
        return -float(minimize_scalar(depth, bounds=(x[k - 1], x[k + 1]), options={"xatol": 1e-10}).fun)

    questions = [
        refined("flow.log_norm(np.inf)", lambda level: [highest(spring.flow.at(start, t), level) for t in times]),
        Value("flow.log_norm(-np.inf)", [-np.inf] * len(times)),
    ]
    return Exercise([spring.code(dice), f"flow = fp.solve(problem, {code}, {times}, rtol={rtol})"], questions)
