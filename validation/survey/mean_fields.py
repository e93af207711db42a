"""Families of mean fields that are no gradient: E[...] in drifts and diffusions, and pair forces."""

import math

import numpy as np
from scipy.integrate import odeint
from scipy.special import log_ndtr

from validation.cases import Array
from validation.collocation import periodic_axis
from validation.survey.circle import BOX, NODES, TOLERANCES
from validation.survey.dice import Dice, function, typed
from validation.survey.measures import ripple
from validation.survey.mixtures import LinearFlow, density_of, means_of, random_start
from validation.survey.questions import Exercise, Value, refined

SHARES = {"ito": 1.0, "stratonovich": 0.5, "fick": 0.0}


def felt_circle(dice: Dice, rtol: float) -> Exercise:
    """A kernel that is neither even nor odd, and nonlinear means in the drift and the diffusion, by collocation."""
    d, times, convention = dice.diffusion(), dice.times(0.2, 1.0), dice.pick(list(SHARES))
    kernel, start, own = f"{ripple(dice, 3 * d)} + {dice.signed(0, 1)}", ripple(dice, 1.5), ripple(dice, d)
    a, b, turn = dice.signed(0.2, 2), dice.pick([0, dice.signed(0.2, 0.7)]), dice.pick([0, 0, dice.uniform(0.5, 3)])
    inside = dice.chance(0.3)  # whether a mean stands inside a function of the position
    pull = "sin(x - 2*E[sin(x)])" if inside else "sin(x)*E[cos(x)]/(1 + E[sin(x)]^2)"
    drift = f"{own} + {a}*{pull}" + f"*cos({turn}*t)" * bool(turn)
    diffusion = f"'{d}*(1 + {b}*cos(x)*E[sin(x + 1)])', convention='{convention}'" if b else d
    setup = [
        f"drift = fp.PairForce({dice.spell(kernel)}) + {drift!r}",
        f"problem = fp.Problem(None, drift=drift, diffusion={diffusion}, {BOX})",
        f"flow = fp.solve(problem, fp.Gibbs({dice.spell(start)}), {times}, rtol={rtol})",
    ]

    def means(level: int) -> Array:
        axis = periodic_axis(0, 2 * math.pi, NODES[level] + 20)
        x, w, slope = axis.nodes, axis.weights, axis.first
        pairs, fixed, m = function(kernel)(x[:, None] - x) * w, function(own)(x), np.exp(-function(start)(x))

        def rate(m: Array, t: float) -> Array:
            c, s = (w * m) @ np.cos(x), (w * m) @ np.sin(x)
            v = (
                pairs @ m
                + fixed
                + a * math.cos(turn * t) * (np.sin(x - 2 * s) if inside else np.sin(x) * c / (1 + s**2))
            )
            D = d * (1 + b * np.cos(x) * ((w * m) @ np.sin(x + 1)))
            return slope @ (D * (slope @ m) + (SHARES[convention] * (slope @ D) - v) * m)

        path = odeint(rate, m / (w @ m), [0, *times], rtol=TOLERANCES[level], atol=1e-14, mxstep=100_000)[1:]
        return path @ (w * [np.cos(x), np.sin(2 * x)]).T

    found = [means(level) for level in (0, 1)]
    asked = enumerate(("cos(x)", "sin(2*x)"))
    return Exercise(setup, [refined(f"flow.expect({f!r})", lambda k, j=j: found[k][:, j], 1) for j, f in asked])


def felt_line(dice: Dice, rtol: float) -> Exercise:
    """A linear drift and a quadratic diffusion about places that the law sets, so that two moments obey an ODE."""
    d, times, k = dice.diffusion(), dice.times(), dice.log_uniform(0.5, 2)
    a, c, stiff = dice.signed(0.2, 2), dice.signed(0, 1), dice.pick([0, dice.uniform(0.1, 0.5)])
    warm, noise = dice.pick([(0, 0), (dice.uniform(0.2, 1), 0), (0, dice.uniform(0.02, 0.1))])
    floor = dice.pick([0, d]) if noise else d  # without it the diffusion vanishes at the mean
    mean, variance, curved = dice.signed(0.2, 2), dice.log_uniform(0.2, 2), dice.chance(0.5)
    drift = (
        f"{c} + {a}*{'tanh(E[x])' if curved else 'E[x]'} - x*({k}" + f" + {stiff}*E[(x - E[x])^2]" * bool(stiff) + ")"
    )
    diffusion = f"{floor}" + f" + {warm}*E[x^2]/(1 + E[x^2])" * bool(warm) + f" + {noise}*(x - E[x])^2" * bool(noise)
    setup = [
        f"problem = fp.Problem(None, drift={drift!r}, diffusion={diffusion!r}, convention='ito')",
        f"flow = fp.solve(problem, fp.Gaussian({mean}, {variance}), {times}, rtol={rtol})",
    ]

    def rate(moments: Array, _: float) -> list[float]:
        u, v = moments
        D, pull = floor + warm * (v + u**2) / (1 + v + u**2) + noise * v, k + stiff * v
        return [c + a * (math.tanh(u) if curved else u) - pull * u, 2 * D - 2 * pull * v]

    u, v = odeint(rate, [mean, variance], [0, *times], rtol=1e-13, atol=1e-13)[1:].T
    questions = [Value("flow.expect('x')", u, 1e-11, np.sqrt(v)), Value("flow.expect('x^2')", v + u**2, 1e-11)]
    if not noise:  # the law stays Gaussian
        questions.append(Value("flow.expect('cos(x)')", np.cos(u) * np.exp(-v / 2), 1e-11, 1))
    return Exercise(setup, questions)


def burgers(dice: Dice, rtol: float) -> Exercise:
    """Under K = g sign x, u = g(2F − 1) obeys Burgers' equation, where F′ = m. Cole and Hopf solve it."""
    d, times, g, width = dice.diffusion(), dice.times(), dice.signed(0.3, 2), dice.log_uniform(0.4, 1.5)
    centre = dice.signed(0, 2)
    setup = [
        f"problem = fp.Problem(None, drift=fp.PairForce('{g}*sign(x)'), diffusion={d})",
        f"flow = fp.solve(problem, fp.Gaussian({centre}, {width}**2), {times}, rtol={rtol})",
    ]

    def squares(level: int) -> list[float]:
        y = np.linspace(-30, 30, 1200 + 600 * level + 1)
        s = y / width
        primitive = g * (y * (2 * np.exp(log_ndtr(s)) - 1) + 2 * width * np.exp(-(s**2) / 2) / math.sqrt(2 * math.pi))
        x, found = y[abs(y) < 22][:, None], []
        for t in times:
            logs = -primitive / (2 * d) - (x - y) ** 2 / (4 * d * t)
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
            weights /= weights.sum(axis=1, keepdims=True)
            speed = g * (2 * np.exp(log_ndtr(s)) - 1)
            spread = (weights * (speed - (weights @ speed)[:, None]) * y).sum(axis=1)
            found.append(float(x[:, 0] ** 2 @ spread / spread.sum()))  # the density is proportional to ∂u/∂x
        return found

    return Exercise(
        setup,
        [refined(f"flow.expect('(x - {centre})^2')", squares), Value("flow.expect('x')", [centre] * len(times), 0, 1)],
    )


def felt_plane(dice: Dice, rtol: float) -> Exercise:
    """A linear drift in the plane, in which the mean turns and pulls."""
    d, times, k = dice.diffusion(), dice.times(), dice.log_uniform(0.5, 2)
    coupling = np.array(
        [[typed(k * dice.uniform(-1, 0.4)), dice.signed(0.2, 1)], [0, typed(k * dice.uniform(-1, 0.4))]]
    )
    coupling[1, 0] = -typed(coupling[0, 1] * dice.uniform(0, 1))
    flow = LinearFlow(-k * np.eye(2), coupling, d * np.eye(2))
    code, start = random_start(dice, np.diag(flow.limit.covariances[0]), "xy")
    drift = [f"{a}*E[x] + {b}*E[y] - {k}*{x}" for (a, b), x in zip(coupling, "xy", strict=True)]
    setup = [
        f"problem = fp.Problem(None, diffusion={d}, drift={drift})",
        f"flow = fp.solve(problem, {code}, {times}, rtol={rtol})",
    ]
    laws = [flow.at(start, t) for t in times]
    return Exercise(setup, [*means_of(dice, laws, "xy"), density_of(laws)])


def vortices(dice: Dice, rtol: float) -> Exercise:
    """Vortices that also attract by −χx/(2πr²) in a trap −kx. The virial obeys I′ = 4D − χ/2π − 2kI about the mean."""
    d, times, turn = dice.diffusion(), dice.times(0.1, 0.4), dice.signed(1, 10)
    chi, k = dice.pick([0, typed(d * dice.signed(1, 8))]), dice.pick([0, dice.uniform(0.3, 1)])
    variances, t = [dice.log_uniform(0.4, 1.5), dice.log_uniform(0.4, 1.5)], np.array(times)
    kernel = [f"({-turn}*y - {chi}*x)/(2*pi*r^2)", f"({turn}*x - {chi}*y)/(2*pi*(x^2 + y^2))"]
    setup = [
        f"problem = fp.Problem(None, diffusion={d}, drift=fp.PairForce({kernel}) + ['-{k}*x', '-{k}*y'])",
        f"flow = fp.solve(problem, fp.Gaussian([0, 0], np.diag({variances})), {times}, p=1, rtol={rtol})",
    ]
    source = (4 * d - chi / (2 * math.pi)) * (-np.expm1(-2 * k * t) / (2 * k) if k else t)
    return Exercise(setup, [Value("flow.expect('r^2')", sum(variances) * np.exp(-2 * k * t) + source, 1e-14)])
