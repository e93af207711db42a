"""Families of driven, time-dependent, kinetic and coupled flows, none of them Gaussian."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import expm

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
        ]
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
    return Exercise(setup, [*means_of(dice, laws, "xy"), dice.pick(others)])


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
        x, v, area = _plane(flow.limit, level)
        speeds = [v + d / friction * law.score(x, v)[..., 1] for law in laws]
        return [friction * area * np.sum(law.density(x, v) * s**2) for law, s in zip(laws, speeds, strict=True)]

    others = [density_of(laws), _plane_entropy(laws, flow.limit), refined("flow.dissipation()", dissipation)]
    return Exercise(setup, [*means_of(dice, laws, "xv"), dice.pick(others)])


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
    i, laws = dice.pick([0, 1]), []
    force = -np.array([[stiffness[0], pushes[0]], [pushes[1], stiffness[1]]])
    for t in times:
        mean, decay = expm(force * t) @ [start.mean[0] for start in starts], math.exp(-stiffness[i] * t)
        noise = d / stiffness[i] * (1 - decay**2)
        laws.append(starts[i].moved(np.array([[decay]]), mean[i] - decay * starts[i].mean, noise))
    return Exercise(setup, [*means_of(dice, laws, flow=f"flows[{i}]"), density_of(laws, f"flows[{i}]")])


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
    questions = [
        refined(f"flows[0].expect({dice.spell('sin(x)')})", lambda k: flows[k].expect("sin(x)", paths[k][:, 0]), 1),
        refined("flows[1].log_norm(2)", lambda k: _circle_norms(paths[k][:, 1], flows[k].steady(paths[k][-1])[1])),
    ]
    return Exercise(setup, questions)


def _circle_norms(path: Array, rest: Array) -> list[float]:
    return [log_norms(np.log(m / rest), np.log(rest), (2,))[0] for m in path]


def _rates(force: Array) -> Array:
    """The two slowest of the sums of eigenvalues of -A, which are the rates of a linear drift."""
    slow, fast = sorted(-np.linalg.eigvals(force), key=lambda z: (z.real, z.imag))
    return np.array([slow, fast if fast.real < 2 * slow.real else 2 * slow])


def _plane(limit: Mixture, level: int) -> tuple[Array, Array, float]:
    """Return the nodes and the weight of a trapezoidal rule, which converges geometrically for these laws."""
    line, step = np.linspace(-11, 11, (120, 150)[level], retstep=True)
    across, along = np.sqrt(np.diag(limit.covariances[0]))
    return *np.meshgrid(across * line, along * line, indexing="ij"), across * along * step**2


def _plane_entropy(laws: Sequence[Mixture], limit: Mixture) -> Question:
    def entropies(level: int) -> list[float]:
        x, y, area = _plane(limit, level)
        log_limit = limit.log_density(x, y)
        return [area * np.sum(np.exp(log) * (log - log_limit)) for log in (law.log_density(x, y) for law in laws)]

    return refined("flow.entropy()", entropies)
