"""Families of driven, time-dependent, kinetic and coupled flows, none of them Gaussian."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import expm
from scipy.optimize import brentq

from validation.cases import Array
from validation.reference import log_norms
from validation.survey.circle import BOX, CircleFlow
from validation.survey.dice import Dice, typed
from validation.survey.measures import ripple
from validation.survey.mixtures import LinearFlow, Mixture, density_of, means_of, random_start
from validation.survey.questions import Exercise, Question, Value, refined


def driven_circle(dice: Dice, rtol: float) -> Exercise:
    """A tilted periodic potential, with a mean field or with a drift that depends on time."""
    d, times, timed = dice.diffusion(), dice.times(0.2, 1.5), dice.chance(0.4)
    potential, start, drift = ripple(dice, 1.5 * d), ripple(dice, 1.5), f"{dice.signed(0.3, 3)} + {ripple(dice, d / 2)}"
    drift += f" + {dice.uniform(0.3, 1.5)}*sin(x - {dice.signed(0.5, 5)}*t)" * timed
    kernel = dice.pick([None, f"{typed(d * dice.uniform(-0.8, 0.8))}*cos(x)"])
    energy = f"fp.Potential({dice.spell(potential)})" + (f" + fp.Interaction({dice.spell(kernel)})" if kernel else "")
    setup = [
        f"problem = fp.Problem({energy}, diffusion={d}, drift={dice.spell(drift)}, {BOX})",
        f"flow = fp.solve(problem, fp.Gibbs({dice.spell(start)}), {times}, rtol={rtol})",
    ]
    flows = [CircleFlow([potential], [[kernel or "0"]], d, drift, level) for level in (0, 1)]
    paths = [flow.path(flow.gibbs([start]), times) for flow in flows]
    questions = [
        refined(f"flow.expect({dice.spell(f)})", lambda k, f=f: flows[k].expect(f, paths[k][:, 0]), 1)
        for f in ("cos(x)", "sin(2*x)")
    ]
    if not timed:
        rests = [flow.steady(path[-1]) for flow, path in zip(flows, paths, strict=True)]
        questions += [
            refined("flow.log_norm(2)", lambda k: _circle_norms(paths[k][:, 0], rests[k][0])),
            refined("flow.equilibrium.current()", lambda k: flows[k].current(rests[k]).mean()),
            refined("flow.equilibrium.spectrum(2)", lambda k: flows[k].spectrum(rests[k], 2)),
            dice.pick(_circle_measures("flow", 0, flows, paths, rests)),
        ]
    else:
        questions.append(_no_residual("flow", times))
    return Exercise(setup, questions)


def rotation(dice: Dice, rtol: float) -> Exercise:
    """A linear drift in the plane that is no gradient."""
    d, times, k = dice.diffusion(), dice.times(), dice.log_uniform(0.5, 2)
    turn = dice.signed(0.3, 3)
    force = np.array([[-k, -turn], [typed(turn * dice.uniform(0.7, 1.4)), -typed(k * dice.uniform(0.7, 1.4))]])
    flow = LinearFlow(force, np.zeros((2, 2)), d * np.eye(2))
    code, start = random_start(dice, np.diag(flow.limit.covariances[0]), "xy")
    drift = ", ".join(dice.spell(f"{a}*x + {b}*y", "xy") for a, b in force)
    setup = [
        f"problem = fp.Problem(None, diffusion={d}, drift=[{drift}])",
        f"flow = fp.solve(problem, {code}, {times}, rtol={rtol})",
    ]
    laws = [flow.at(start, t) for t in times]
    others = [density_of(laws), _plane_entropy(laws, flow.limit), Value("flow.equilibrium.spectrum(2)", _rates(force))]
    return Exercise(setup, [*means_of(dice, laws, "xy"), dice.pick(others), _plane_measure(dice, flow, start, times)])


def kinetic(dice: Dice, rtol: float) -> Exercise:
    """The underdamped oscillator, with a force on its mean."""
    d, times, k, friction = dice.diffusion(), dice.times(), dice.log_uniform(0.5, 2), dice.log_uniform(0.4, 3)
    alpha = dice.pick([0, typed(k * dice.uniform(-0.3, 1))])
    flow = LinearFlow(np.array([[0, 1], [-k, -friction]]), np.array([[0, 0], [-alpha, 0]]), np.diag([0, d]))
    code, start = random_start(dice, np.diag(flow.limit.covariances[0]), "xv")
    energy = f"fp.Potential({dice.spell(f'{k}*x^2/2')})" + f" + fp.Moments('x', '{alpha}*u1^2/2')" * bool(alpha)
    setup = [
        f"problem = fp.KineticProblem({energy}, friction={friction}, diffusion={d})",
        f"flow = fp.solve(problem, {code}, {times}, rtol={rtol})",
    ]
    laws = [flow.at(start, t) for t in times]

    def dissipation(level: int) -> list[float]:
        x, v, area = _nodes(flow.limit, level)
        speeds = [v + d / friction * law.score(x, v)[..., 1] for law in laws]
        return [friction * area * np.sum(law.density(x, v) * s**2) for law, s in zip(laws, speeds, strict=True)]

    others = [density_of(laws), _plane_entropy(laws, flow.limit), refined("flow.dissipation()", dissipation)]
    return Exercise(setup, [*means_of(dice, laws, "xv"), dice.pick(others), _plane_measure(dice, flow, start, times)])


def game(dice: Dice, rtol: float) -> Exercise:
    """Two populations in springs, each pushed by the mean of the other. The means solve a linear system."""
    d, times, stiffness = dice.diffusion(), dice.times(), [dice.log_uniform(0.5, 2) for _ in range(2)]
    pushes = dice.uniform(0.3, 2.5), dice.pick([-dice.uniform(0.3, 2.5), dice.uniform(0, 0.08)])
    codes, starts = zip(*(random_start(dice, [d / k]) for k in stiffness), strict=True)
    x = dice.spell("x")
    energies = [
        f"fp.Potential({dice.spell(f'{k}*x^2/2')}) + {push} * fp.CrossMoment({x}, {x}, of={1 - i})"
        for i, (k, push) in enumerate(zip(stiffness, pushes, strict=True))
    ]
    setup = [
        f"problem = fp.Populations([{', '.join(energies)}], diffusion={d})",
        f"flows = fp.solve(problem, [{', '.join(codes)}], {times}, rtol={rtol})",
    ]
    i = dice.pick([0, 1])
    force = -np.array([[stiffness[0], pushes[0]], [pushes[1], stiffness[1]]])
    limit = Mixture.of([1], [[0]], [[d / stiffness[i]]])

    def law(t: float) -> Mixture:
        mean, decay = expm(force * t) @ [start.mean[0] for start in starts], math.exp(-stiffness[i] * t)
        noise = d / stiffness[i] * (1 - decay**2)
        return starts[i].moved(np.array([[decay]]), mean[i] - decay * starts[i].mean, noise)

    laws, flow = list(map(law, times)), f"flows[{i}]"
    questions = [*means_of(dice, laws, flow=flow), density_of(laws, flow)]
    slowest = min(-np.linalg.eigvals(force).real.max(), 2 * stiffness[i])  # of the means, or of its own variance
    measures = _mixture_measures(flow, law, limit, times)
    measures += [Value(f"{flow}.decay_rate(0.5)", 2 * slowest)] * bool(pushes[1])
    return Exercise(setup, [*questions, dice.pick(measures)])


def coupled_circle(dice: Dice, rtol: float) -> Exercise:
    """Two populations on a circle, whose kernels are not even. They are weak enough for one limit."""
    d, times = dice.diffusion(), dice.times()
    potentials, starts = ([ripple(dice, size) for _ in range(2)] for size in (1.5 * d, 1.5))
    cross = [f"{typed(d * dice.signed(0.2, 0.9))}*cos(x - {dice.signed(0, 1)})" for _ in range(2)]
    energies = [
        f"fp.Potential({dice.spell(potentials[i])}) + fp.CrossInteraction({dice.spell(cross[i])}, of={1 - i})"
        for i in range(2)
    ]
    laws = ", ".join(f"fp.Gibbs({dice.spell(start)})" for start in starts)
    setup = [
        f"problem = fp.Populations([{', '.join(energies)}], diffusion={d}, {BOX})",
        f"flows = fp.solve(problem, [{laws}], {times}, rtol={rtol})",
    ]
    flows = [CircleFlow(potentials, [["0", cross[0]], [cross[1], "0"]], d, "0", level) for level in (0, 1)]
    paths = [flow.path(flow.gibbs(starts), times) for flow in flows]
    rests = [flow.steady(path[-1]) for flow, path in zip(flows, paths, strict=True)]
    questions = [
        refined(f"flows[0].expect({dice.spell('sin(x)')})", lambda k: flows[k].expect("sin(x)", paths[k][:, 0]), 1),
        refined("flows[1].log_norm(2)", lambda k: _circle_norms(paths[k][:, 1], rests[k][1])),
        dice.pick(_circle_measures("flows[1]", 1, flows, paths, rests)),
    ]
    return Exercise(setup, questions)


def _no_residual(flow: str, times: Sequence[float]) -> Question:
    return Value(f"{flow}.residual()", np.zeros(len(times)), scale=1.0)


def _circle_measures(
    flow: str, i: int, flows: Sequence[CircleFlow], paths: Sequence[Array], rests: Sequence[Array]
) -> list[Question]:
    """Return questions on the law i, given the solver, the path and the limit at each level."""

    def growth(k: int) -> Array:
        return flows[k].growth(paths[k], rests[k], 2)[:, i]

    return [
        refined(f"{flow}.fisher()", lambda k: flows[k].fisher(paths[k], rests[k])[:, i]),
        refined(f"{flow}.lp_growth(2)", growth),
        refined(f"{flow}.rate_of('log_norm', 2)", growth),
        refined(f"{flow}.decay_rate(2)", lambda k: 2 * flows[k].spectrum(rests[k], 1)[0].real),
        _no_residual(flow, paths[0]),
    ]


def _plane_measure(dice: Dice, flow: LinearFlow, start: Mixture, times: Sequence[float]) -> Question:
    measures = _mixture_measures("flow", lambda t: flow.at(start, t), flow.limit, times)
    # The rates of the mean, and of the covariance. The decay rate takes seconds in the plane, so it is seldom asked.
    mean, spread = (-np.linalg.eigvals(force).real.max() for force in (flow.force + flow.mean_force, 2 * flow.force))
    return Value("flow.decay_rate(0.5)", 2 * min(mean, spread)) if dice.chance(0.1) else dice.pick(measures)


def _mixture_measures(
    flow: str, law: Callable[[float], Mixture], limit: Mixture, times: Sequence[float]
) -> list[Question]:
    """Return questions on a flow of mixtures, whose answers are sums over the nodes of `_nodes`."""

    def fisher(level: int) -> list[float]:
        *x, volume = _nodes(limit, level)
        squares = [((law(t).score(*x) - limit.score(*x)) ** 2).sum(axis=-1) for t in times]
        return [volume * np.sum(law(t).density(*x) * s) for t, s in zip(times, squares, strict=True)]

    def log_norm(t: float, p: float, level: int) -> float:
        *x, volume = _nodes(limit, level)
        log_limit = limit.log_density(*x).ravel()
        return log_norms(law(t).log_density(*x).ravel() - log_limit, log_limit + math.log(volume), (p,))[0]

    def growth(level: int) -> list[float]:
        step, offsets, weights = (1e-3, 5e-4)[level], (-2, -1, 1, 2), np.array([1, -8, 8, -1]) / 12
        return [weights @ [log_norm(t + k * step, 0.5, level) for k in offsets] / step for t in times]

    def exponent(level: int) -> float:
        """At the first time. It is NaN, and so not asked, beyond the exponents that `random_start` keeps finite."""
        excess = partial(lambda bound, q: log_norm(times[0], q, level) - bound, log_norm(0, 1.1, level))
        return brentq(excess, 1.01, 3, xtol=1e-13) if excess(3) > 0 > excess(1.01) else math.nan

    return [
        refined(f"{flow}.fisher()", fisher),
        refined(f"{flow}.lp_growth(0.5)", growth),
        refined(f"{flow}.rate_of('log_norm', 0.5)", growth),
        refined(f"{flow}.hypercontractivity(1.1)[0]", exponent),
        _no_residual(flow, times),
    ]


def _circle_norms(path: Array, rest: Array) -> list[float]:
    return [log_norms(np.log(m / rest), np.log(rest), (2,))[0] for m in path]


def _rates(force: Array) -> Array:
    """The two slowest of the sums of eigenvalues of -A, which are the rates of a linear drift."""
    slow, fast = sorted(-np.linalg.eigvals(force), key=lambda z: (z.real, z.imag))
    return np.array([slow, fast if fast.real < 2 * slow.real else 2 * slow])


def _nodes(limit: Mixture, level: int) -> tuple[Any, ...]:
    """Return the nodes and the weight of a trapezoidal rule, which converges geometrically for these laws."""
    line, step = np.linspace(-11, 11, (120, 150)[level], retstep=True)
    widths = np.sqrt(np.diag(limit.covariances[0]))
    return *np.meshgrid(*np.outer(widths, line), indexing="ij"), np.prod(step * widths)


def _plane_entropy(laws: Sequence[Mixture], limit: Mixture) -> Question:
    def entropies(level: int) -> list[float]:
        x, y, area = _nodes(limit, level)
        log_limit = limit.log_density(x, y)
        return [area * np.sum(np.exp(log) * (log - log_limit)) for log in (law.log_density(x, y) for law in laws)]

    return refined("flow.entropy()", entropies)
