"""Families with a feature that sampling can step over: pulses in time, far or narrow wells and lumps, and kinks.

A callable that cannot be traced can only be sampled, so its features are drawn wide enough for that.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import gammaln, softmax

from validation.cases import Array
from validation.survey.dice import Dice, function, typed
from validation.survey.mixtures import Mixture, density_of, means_of, mixture_start, random_start
from validation.survey.quadrature import gibbs_masses, roots
from validation.survey.questions import Exercise, Question, Value, refined


def pulses(dice: Dice, rtol: float) -> Exercise:
    """A short pulse, or a train of them, in the force, the stiffness or the diffusion. Its area is about one."""
    when, shape = dice.uniform(0.5, 6), dice.pick(["box", "box", "bell", "tent", "train"])
    times = [typed(when + dice.uniform(0.3, 1.5)), dice.log_uniform(10, 30 if shape == "train" else 1000)]
    width = dice.log_uniform(1e-4 if dice.traceable else min(times[1] / 5000, 0.1), 0.15)
    if shape == "train":
        width = max(width, 0.01)  # or the round-off of the cosine would blur its ends
    pulse, breaks = {
        "box": (f"(t > {when})*(t < {when} + {width})", [when, when + width]),
        "bell": (f"exp(-((t - {when})/{width})^2)", [when + n * width for n in (-7, -2, 0, 2, 7)]),
        "tent": (f"max(1 - abs(t - {when})/{width}, 0)", [when - width, when, when + width]),
        "train": (
            f"(cos(t - {when}) > cos({width}/2))",
            [when + 2 * math.pi * n + side * width / 2 for n in range(-1, 6) for side in (-1, 1)],
        ),
    }[shape]
    return _forced(dice, rtol, f"{typed(dice.uniform(0.3, 1.5) / width)}*{pulse}", breaks, times)


def schedules(dice: Dice, rtol: float) -> Exercise:
    """A switch, a ramp, an oscillation or a decay in the force, the stiffness or the diffusion."""
    when, rate, times = dice.uniform(0.2, 3), dice.log_uniform(0.3, 6), dice.times(0.4, 4)
    steep = dice.log_uniform(3, 1000)
    shapes = [
        (f"(t > {when})", [when]),
        (f"(exp(-t) < {typed(math.exp(-when))})", [-math.log(typed(math.exp(-when)))]),
        (f"(sin({rate}*t) > 0)", [n * math.pi / rate for n in range(1, 25)]),
        (f"min(t/{when}, 1)", [when]),
        (f"(1 + tanh({steep}*(t - {when})))/2", [when + n / steep for n in (-20, 0, 20)]),
        (f"(1 + sin({rate}*t))/2", []),
        (f"exp(-{rate}*t)", []),
    ]
    shape, breaks = dice.pick(shapes)
    return _forced(dice, rtol, f"{dice.uniform(0.3, 2)}*{shape}", breaks, times)


def _forced(dice: Dice, rtol: float, signal: str, breaks: Sequence[float], times: Sequence[float]) -> Exercise:
    """Add a positive signal to one coefficient of dX = (f - k X) dt + sqrt(2 D) dW.

    Then X_t = a X_0 + b + sqrt(c) Z, with a' = -k a, b' = f - k b and c' = 2 D - 2 k c.
    """
    k, d = dice.log_uniform(0.5, 2), dice.diffusion()
    role, (code, start) = dice.pick(["force", "force", "drift", "stiffness", "diffusion"]), random_start(dice, [d / k])
    potential = f"{k}*x^2/2" + {"force": f" - x*{signal}", "stiffness": f" + x^2/2*{signal}"}.get(role, "")
    diffusion = dice.spell(f"{d} + {signal}", "") if role == "diffusion" else d
    drift = f", drift={dice.spell(f'{signal} + 0*x')}" * (role == "drift")
    setup = [
        f"problem = fp.Problem(fp.Potential({dice.spell(potential)}), diffusion={diffusion}{drift})",
        f"flow = fp.solve(problem, {code}, {list(times)}, rtol={rtol})",
    ]
    height = function(signal, "")

    def rate(t: float, state: Array, low: float, high: float) -> list[float]:
        inset = min(1e-12, (high - low) / 2)  # a jump at an end of the piece belongs to its neighbour
        extra = height(min(max(t, low + inset), high - inset))
        pull, push = k + extra * (role == "stiffness"), extra * (role in ("force", "drift"))
        return [-pull * state[0], push - pull * state[1], 2 * (d + extra * (role == "diffusion") - pull * state[2])]

    states = {0.0: np.array([1.0, 0, 0])}
    for ends in pairwise(sorted({0.0, *times, *(t for t in breaks if 0 < t < times[-1])})):
        states[ends[1]] = solve_ivp(rate, ends, states[ends[0]], "DOP853", args=ends, rtol=1e-12, atol=1e-13).y[:, -1]
    laws = [start.moved(np.array([[a]]), b, c) for a, b, c in (states[t] for t in times)]
    # The ends of a pulse are rounded to 1e-15, which is up to 1e-11 of its area.
    questions = [Value(q.code, q.truth, 1e-10 * np.asarray(q.scale), q.scale) for q in means_of(dice, laws)]
    return Exercise(setup, questions)


def wells(dice: Dice, rtol: float) -> Exercise:
    """The equilibrium of a spring with a second well, far away or narrow, or with a thin barrier."""
    d, far = dice.diffusion(), dice.pick([-1, 1]) * dice.log_uniform(8, 300 if dice.traceable else 30)
    if dice.chance(0.5):
        curvature, lift = dice.log_uniform(0.3, 30), dice.signed(0, 2)
        potential = f"min(x^2/2, {curvature}*(x - {far})^2/2 + {lift})"
        kinks = np.roots([1 - curvature, 2 * curvature * far, -curvature * far**2 - 2 * lift]).real
        ends = min(0, far) - 30, max(0, far) + 30
        breaks, panel = [*ends, *np.clip(kinks, *ends)], 0.25
    else:
        place, width = dice.signed(0.2, 3), dice.log_uniform(1e-3 if dice.traceable else 1e-2, 0.1)
        offset = dice.pick([f"(x - {place})/{width}", f"(x/{place} - 1)*{place}/{width}"])
        potential = f"x^2/2 - {typed(d * dice.pick([dice.uniform(2, 9), -dice.uniform(1, 5)]))}*exp(-({offset})^2)"
        breaks, panel = [-15, 15, *(place + width * np.linspace(-7, 7, 57))], 0.5
    return _equilibrium_means(dice, rtol, potential, d, breaks, panel)


def kinks(dice: Dice, rtol: float) -> Exercise:
    """Kinks and jumps, most at places that the formula does not name: in the potential, or in the start."""
    a, size, d = dice.uniform(0.3, 2), dice.uniform(0.3, 2), dice.diffusion()
    inner = dice.pick([f"x^2 - {a}", f"sin({a}*x + 1)", f"x^3/4 + x - {a}", f"exp(x/2) - {a}", f"x - {a}"])
    rough = f"{size}*" + dice.pick([f"abs({inner})", f"max({inner}, 0)", f"({inner} > 0)", f"min(abs({inner}), 1)"])
    bends = [x for c in (-1, 0, 1) for x in roots(function(f"{inner} - {c}"), np.linspace(-15, 15, 151))]
    energy, breaks = f"x^2/2 + {rough}", [-15, 15, *bends]
    if dice.chance(0.5):
        return _equilibrium_means(dice, rtol, energy, d, breaks, 0.25)

    def moments(level: int) -> tuple[float, float]:
        x, masses = gibbs_masses(function(energy), breaks, 0.25, level)
        return masses @ x, masses @ x**2

    return spring_from(dice, rtol, f"fp.Gibbs({dice.spell(energy)})", moments)


def spring_from(dice: Dice, rtol: float, start: str, moments: Callable[[int], tuple[float, float]]) -> Exercise:
    """Ask for E x and E x^2 in a spring. From any start they relax at the rates k and 2k."""
    k, d, times = dice.log_uniform(0.5, 2), dice.diffusion(), dice.times()
    decay = np.exp(-k * np.array(times))
    setup = [
        f"problem = fp.Problem(fp.Potential({dice.spell(f'{k}*x^2/2')}), diffusion={d})",
        f"flow = fp.solve(problem, {start}, {times}, rtol={rtol})",
    ]
    second = refined("flow.expect('x^2')", lambda level: d / k + (moments(level)[1] - d / k) * decay**2)
    first = refined("flow.expect('x')", lambda level: moments(level)[0] * decay, np.sqrt(second.truth))
    return Exercise(setup, [first, second])


def _equilibrium_means(
    dice: Dice, rtol: float, potential: str, diffusion: float, breaks: Sequence[float], panel: float
) -> Exercise:
    energy = function(f"({potential})/{diffusion}")
    rules = [gibbs_masses(energy, breaks, panel, level) for level in (0, 1)]
    second = refined("state.expect('x^2')", lambda level: rules[level][1] @ rules[level][0] ** 2)
    first = refined("state.expect('x')", lambda level: rules[level][1] @ rules[level][0], np.sqrt(second.truth))
    return Exercise(resting(dice, rtol, potential, diffusion), [first, second])


def resting(dice: Dice, rtol: float, potential: str, diffusion: float, names: str = "x") -> list[str]:
    """Return the lines that make `state`, the equilibrium of a potential."""
    problem = f"problem = fp.Problem(fp.Potential({dice.spell(potential, names)}), diffusion={diffusion})"
    return [problem, f"state = fp.equilibrium(problem, rtol={rtol})"]


def wells_in_the_plane(dice: Dice, rtol: float) -> Exercise:
    """A second well off the axes. With D = 1, m∞ is a mixture of Gaussians in both cases."""
    angle, far = dice.uniform(0, 2 * math.pi), dice.chance(0.5)
    radius = dice.uniform(13, 30 if dice.traceable else 16) if far else dice.uniform(0.5, 2.5)
    centre = np.array([typed(radius * math.cos(angle)), typed(radius * math.sin(angle))])
    square = f"((x - {centre[0]})^2 + (y - {centre[1]})^2)"
    if far:  # the wells meet where the density is below exp(-36)
        curvature, lift = dice.uniform(1, 5), dice.signed(0, 1.5)
        potential = f"min(x^2 + y^2, {curvature}*{square} + {lift})"
        law = Mixture.of([1, math.exp(-lift)], [[0, 0], centre], [[0.5] * 2, [0.5 / curvature] * 2])
    else:  # exp(A g) is the sum of A^n g^n / n!, and each g^n is a Gaussian
        depth, width, n = dice.uniform(3, 9), dice.log_uniform(1e-3 if dice.traceable else 0.02, 0.1), np.arange(80)
        potential = f"(x^2 + y^2)/2 - {depth}*exp(-{square}/{width})"
        variances = 1 / (1 + 2 * n / width)
        logs = n * math.log(depth) - gammaln(n + 1) + np.log(variances) - centre @ centre * (1 - variances) / 2
        law = Mixture(softmax(logs), np.outer(1 - variances, centre), variances[:, None, None] * np.eye(2))
    return Exercise(resting(dice, rtol, potential, 1.0, "xy"), means_of(dice, [law], "xy", "state"))


def lumps(dice: Dice, rtol: float) -> Exercise:
    """A start with a second lump, far away or narrow, in a spring."""
    names, times, far = dice.pick(["x", "x", "x", "xy"]), dice.times(0.2, 1), dice.chance(0.5)
    easy = len(names) == 2 or not dice.traceable
    place = [dice.signed(5, 12 if easy else 60) if far else dice.signed(0.3, 3) for _ in names]
    variance = dice.uniform(0.1, 1) if far else dice.log_uniform(3e-3 if easy else 1e-6, 0.02)
    height = typed(dice.log_uniform(0.01, 1) / variance ** (len(names) / 2))
    means, variances = [[0.0] * len(names), place], [[dice.uniform(0.5, 1.3)] * len(names), [variance] * len(names)]
    code, start = mixture_start(dice, [1, height], means, variances, names)
    potential = dice.spell(" + ".join(f"{name}^2/2" for name in names), names)
    setup = [f"flow = fp.solve(fp.Problem(fp.Potential({potential})), {code}, {times}, rtol={rtol})"]
    identity = np.eye(len(names))
    laws = [start.moved(math.exp(-t) * identity, 0, -math.expm1(-2 * t) * identity) for t in times]
    questions: list[Question] = means_of(dice, laws, names)
    return Exercise(setup, questions + [density_of(laws)] * (len(names) == 1))
