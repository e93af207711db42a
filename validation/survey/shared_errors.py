"""Families with an error that all grids share: critical points, poles, power tails and cold narrow starts."""

import math

import numpy as np
from scipy.linalg import expm
from scipy.special import gamma, hyp1f1, softmax

from validation.cases import Array
from validation.collocation import reflecting_axis
from validation.survey.circle import BOX
from validation.survey.dice import FORMULA, Dice, function, typed
from validation.survey.hidden import resting, spring_from
from validation.survey.quadrature import panels, roots
from validation.survey.questions import Exercise, Value, refined


def critical_points(dice: Dice, rtol: float) -> Exercise:
    """F = -K E[f]^2/2 - h E[f] for an odd feature f, at or near the critical K = D / Var f.

    At rest m is proportional to exp(s f), with D s = K E[f] + h. Without h only s = 0 solves this up to the critical
    K. Above it the stable states are s and -s, which agree on E[f^2].
    """
    d, on_circle = dice.pick([1.0, 0.5, 0.25, 2.0]), dice.chance(0.5)
    feature, ends, critical = ("cos(x)", (0, math.pi), 2 * d) if on_circle else ("x", (-1, 1), 3 * d)
    excess = dice.pick([0, 0, -dice.log_uniform(1e-6, 0.1), dice.log_uniform(1e-3, 0.1)])
    coupling, tilt = critical * (1 + excess), dice.pick([0, dice.log_uniform(1e-6, 1e-2)]) * (excess <= 0)
    if on_circle and excess <= 0 and dice.chance(0.6):
        energy = f"fp.Interaction({dice.spell(f'-{coupling}*cos(x)')})"
    else:
        energy = f"fp.Moments([{dice.spell(feature)}], '-{coupling}*u1^2/2')"
    energy += f" + fp.Potential({dice.spell(f'-{tilt}*{feature}')})" * bool(tilt)
    box = BOX if on_circle else "box=(-1, 1), boundary='reflect'"
    guess = f"fp.Gibbs('-{dice.uniform(0.3, 2)}*{feature}')" if excess <= 0 else None
    setup = [
        f"problem = fp.Problem({energy}, diffusion={d}, {box})",
        f"state = fp.equilibrium(problem, {guess}, {rtol})",
    ]
    power = 1 if excess <= 0 else 2

    def moment(level: int) -> float:
        x, weights = panels(ends, 1, level)
        f = function(feature)(x)

        def residual(s: float) -> float:
            return coupling * (weights @ (f * np.sinh(s * f))) / (weights @ np.cosh(s * f)) + tilt - d * s

        s = roots(residual, np.geomspace(1e-6, 5, 12))[0] if tilt or excess > 0 else 0.0
        return softmax(s * f + np.log(weights)) @ f**power

    return Exercise(setup, [refined(f"state.expect('{feature}^{power}')", moment, 1)])


def poles(dice: Dice, rtol: float) -> Exercise:
    """An integrable pole, in the function whose mean is asked for or in the start."""
    order, place = dice.uniform(0.1, 0.9), dice.pick([0.0, dice.signed(0.1, 1.5)])
    if dice.chance(0.5):  # E|X - c|^(-a) for X ~ N(0, D) is Kummer's function
        d = dice.diffusion()
        centred = (2 * d) ** (-order / 2) * gamma((1 - order) / 2) / math.sqrt(math.pi)
        truth = centred * hyp1f1(order / 2, 0.5, -(place**2) / (2 * d))
        question = Value(f"state.expect({dice.spell(f'abs(x - {place})^(-{order})')})", truth, 1e-13 * truth)
        return Exercise(resting(dice, rtol, "x^2/2", d), [question])
    shape = typed(1 - order)
    if dice.spelling == FORMULA and dice.chance(0.5):
        start, mean, variance = dice.pick(
            [
                (f"scipy.stats.gamma({shape}, {place})", place + shape, shape),
                (f"scipy.stats.beta({shape}, {shape}, {place})", place + 0.5, 1 / (8 * shape + 4)),
            ]
        )
    else:
        density = f"abs(x - {place})^({shape} - 1)*exp(-(x - {place})^2/2)"
        start, mean, variance = f"fp.Density({dice.spell(density)})", place, shape
    return spring_from(dice, rtol, start, lambda _: (mean, variance + mean**2))


def power_tails(dice: Dice, rtol: float) -> Exercise:
    """m∞ proportional to (1 + (x/s)^2)^(-a), whose variance s^2 / (2a - 3) is infinite for a <= 3/2."""
    a, width, d = dice.pick([dice.uniform(1.1, 1.45), *[dice.log_uniform(1.6, 8)] * 4]), dice.log_uniform(0.3, 3), 1.0
    base = f"(1 + (x/{width})^2)"
    questions = [
        Value("state.expect('x^2')", width**2 / (2 * a - 3) if a > 1.5 else math.inf),
        Value(f"state.expect({dice.spell(f'1/{base}')})", 1 - 1 / (2 * a)),
        Value("state.expect('abs(x)')", width * gamma(a - 1) / gamma(a - 0.5) / math.sqrt(math.pi)),
    ]
    return Exercise(resting(dice, rtol, f"{a}*log{base}", d), questions)


def cold_starts(dice: Dice, rtol: float) -> Exercise:
    """A narrow start on the hill between two cold wells, on a line or beside a spring in y.

    u = E[X_t^2 | X_0 = x] is even and solves du/dt = D u'' - V' u', which is collocated on the half line.
    """
    a, d, names = dice.uniform(1, 4.5), dice.log_uniform(0.02, 0.2), dice.pick(["x", "x", "x", "x", "xy"])
    mean, variance = dice.pick([0.0, dice.signed(0, 0.2)]), dice.log_uniform(1e-3, 0.02)
    times = [typed(t / a) for t in dice.times(0.4, 2)]
    potential = dice.spell(f"x^4/4 - {a}*x^2" + " + y^2/2" * (names == "xy"), names)
    start = f"fp.Gaussian({[mean, 0.0][: len(names)]}, {variance})"
    setup = [f"flow = fp.solve(fp.Problem(fp.Potential({potential}), diffusion={d}), {start}, {times}, rtol={rtol})"]

    def squares(level: int) -> list[Array]:
        axis = reflecting_axis(0, math.sqrt(2 * a + 2 * math.sqrt((30 + 5 * level) * d)), (130, 170)[level])
        x = axis.nodes
        generator = d * axis.second - (x**3 - 2 * a * x)[:, None] * axis.first
        masses = axis.weights * sum(np.exp(-((x - centre) ** 2) / (2 * variance)) for centre in (mean, -mean))
        return [masses @ expm(t * generator) @ x**2 / masses.sum() for t in times]

    question = refined("flow.expect('x^2')", squares)
    return Exercise(setup, [Value(question.code, question.truth, question.uncertainty + 1e-10 * question.truth)])
