"""Families in which the question is whether something is finite, or exists at all."""

import math

import numpy as np
import scipy.stats
from scipy.special import digamma, gammaln

from validation.closed_forms import OrnsteinUhlenbeck
from validation.reference import log_norms
from validation.survey.circle import BOX
from validation.survey.dice import CALLABLE, FORMULA, Dice, typed
from validation.survey.hidden import resting, spring_from
from validation.survey.questions import Exercise, Refusal, Value, refined


def valleys(dice: Dice, rtol: float) -> Exercise:
    """The law of (X, c X^2 + Y), for independent Gaussians, as m∞ or as the start in a spring.

    Its second marginal has an exponential tail, so no norm with p > 1 is ever finite in the spring.
    """
    a, b, bend = dice.uniform(0.4, 1.2), dice.uniform(0.3, 1.2), dice.pick([-1, 1]) * dice.log_uniform(0.03, 0.4)
    angle = dice.pick([0, dice.uniform(0.2, 1.4)])
    cosine, sine = f"cos({angle})", f"sin({angle})"
    x, y = (f"({cosine}*x + {sine}*y)", f"({cosine}*y - {sine}*x)") if angle else ("x", "y")
    energy = f"{x}^2/(2*{a}) + ({y} - {bend}*{x}^2)^2/(2*{b})"
    height, mean, square = dice.spell(y, "xy"), bend * a, b + 3 * (bend * a) ** 2
    if dice.chance(0.3):
        questions = [Value(f"state.expect({height})", mean, scale=1), Value(f"state.expect('{y}^2')", square)]
        return Exercise(resting(dice, rtol, energy, 1.0, "xy"), questions)
    times, p = dice.times(), dice.pick([1.5, 2, 2, 4])
    setup = [
        f"problem = fp.Problem(fp.Potential({dice.spell('(x^2 + y^2)/2', 'xy')}))",
        f"flow = fp.solve(problem, fp.Gibbs({dice.spell(energy, 'xy')}), {times}, rtol={rtol}, p={p})",
    ]
    questions = [
        Value(f"flow.log_norm({p})", [math.inf] * len(times)),
        Value(f"flow.expect({height})", mean * np.exp(-np.array(times)), scale=1),
    ]
    return Exercise(setup, questions)


def zeros(dice: Dice, rtol: float) -> Exercise:
    """A start with h = |g|^n / E|g|^n, where g has a simple zero: its norm at t = 0 is zero just for n p <= -1.

    g is cos((x - c)/2) under the uniform law of a circle, or x - c under N(c, 1). Both have closed forms for E|g|^s.
    """
    centre, on_circle = dice.pick([0.0, dice.uniform(0, 3)]), dice.chance(0.5)
    n = dice.pick([2, 2, 4] if on_circle else [1, 2, 2, 4])
    p = sorted({typed(-dice.uniform(0.1, 0.8) / n), typed(-dice.uniform(1, 3) / n), dice.pick([0, 0.5, 2])})

    def log_moment(s: float) -> float:
        return (
            gammaln((s + 1) / 2) - math.log(math.pi) / 2 + (-gammaln(s / 2 + 1) if on_circle else s * math.log(2) / 2)
        )

    def log_norm(q: float) -> float:
        if n * q <= -1:
            return -math.inf
        mean_log = -math.log(2) if on_circle else (digamma(0.5) + math.log(2)) / 2
        return (log_moment(n * q) / q if q else n * mean_log) - log_moment(n)

    if on_circle:
        problem, density = f"fp.Potential('0'), {BOX}", f"(1 + cos(x - {centre}))^{n // 2}"
    else:
        problem = f"fp.Potential({dice.spell(f'(x - {centre})^2/2')})"
        density = f"abs(x - {centre})^{n}*exp(-(x - {centre})^2/2)"
    t = dice.uniform(0.2, 1)
    setup = [f"flow = fp.solve(fp.Problem({problem}), fp.Density({dice.spell(density)}), [0, {t}], rtol={rtol})"]
    questions = [Value(f"flow.log_norm({p})[0]", [log_norm(q) for q in p], 1e-14)]

    def later(level: int) -> list[float]:
        """(1 + cos x)^2 is proportional to 1 + 4/3 cos x + 1/3 cos 2x, and mode k decays at the rate k^2."""
        x = np.linspace(0, 2 * math.pi, 200 + 100 * level, endpoint=False)
        first, second = (1, 0) if n == 2 else (4 / 3, 1 / 3)
        h = 1 + first * math.exp(-t) * np.cos(x) + second * math.exp(-4 * t) * np.cos(2 * x)
        return log_norms(np.log(h), 0 * x, tuple(p))

    return Exercise(setup, questions + [refined(f"flow.log_norm({p})[1]", later)] * on_circle)


def scipy_laws(dice: Dice, rtol: float) -> Exercise:
    """A law of SciPy, given as itself, by its `pdf`, or by a function that calls that and so underflows."""

    def given(law: str) -> str:
        choices = {FORMULA: law, CALLABLE: f"fp.Density({law}.pdf)"}
        return choices.get(dice.spelling, f"fp.Density(lambda x: {law}.pdf(np.asarray(x, float)))")

    if dice.traceable and dice.chance(0.5):
        mean, deviation = dice.signed(0, 3), dice.pick([dice.log_uniform(0.05, 1), dice.uniform(1, 1.6)])
        times, p = [0.0, *dice.times()], dice.some([-1, 0, 0.5, 2, 3], 2)
        start = given(f"scipy.stats.norm({mean}, {deviation})")
        setup = [f"flow = fp.solve(fp.Problem(fp.Potential('x^2/2')), {start}, {times}, rtol={rtol}, p={p})"]
        truth = OrnsteinUhlenbeck(mean, deviation**2).log_norm(times, p)
        return Exercise(
            setup, [Value(f"flow.log_norm({p})", truth, 1e-13 * abs(np.nan_to_num(truth, posinf=0, neginf=0)))]
        )
    u = dice.uniform
    heavy = [("logistic", ()), ("laplace", ()), ("gumbel_r", ()), ("expon", ()), ("gamma", (u(1, 5),))]
    light = [("skewnorm", (u(-5, 5),)), ("beta", (u(1, 4), u(1, 4))), ("triang", (u(0.1, 0.9),)), ("rayleigh", ())]
    name, shape = dice.pick(heavy + light)
    arguments = (*shape, dice.signed(0, 1), u(0.3, 1.2))
    law = getattr(scipy.stats, name)(*arguments)
    mean, variance = law.stats()
    exercise = spring_from(dice, rtol, given(f"scipy.stats.{name}{arguments}"), lambda _: (mean, variance + mean**2))
    infinite = [Value("flow.log_norm(2)[-1]", math.inf)] * ((name, shape) in heavy and dice.traceable)
    return Exercise(exercise.setup, [*exercise.questions, *infinite])


def collapse(dice: Dice, rtol: float) -> Exercise:
    """The kernel chi log r in a spring, in n dimensions: d/dt E r^2 = 2 n D - chi - 2 k E r^2.

    So the mass collapses if chi > 2 n D, and otherwise E r^2 = (2 n D - chi) / 2k at rest.
    """
    names, k, d = dice.pick(["x", "x", "xy"]), dice.log_uniform(0.5, 2), dice.diffusion()
    critical, square = 2 * len(names) * d, " + ".join(f"{name}^2" for name in names)
    chi = typed(critical * dice.pick([dice.uniform(1.05, 3), dice.uniform(-1, 0.5)]))
    potential, kernel = dice.spell(f"{k}*({square})/2", names), dice.spell(f"{chi}*log({square})/2", names)
    setup = [f"problem = fp.Problem(fp.Potential({potential}) + fp.Interaction({kernel}), diffusion={d})"]
    code = f"fp.equilibrium(problem, rtol={rtol}).expect('{square}')"
    question = Refusal(code, "NoEquilibriumError") if chi > critical else Value(code, (critical - chi) / (2 * k))
    return Exercise(setup, [question])
