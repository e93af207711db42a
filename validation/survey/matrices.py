"""Diffusions that are full or singular matrices, and full mobilities."""

import numpy as np

from validation.cases import Array
from validation.survey.dice import Dice, typed
from validation.survey.mixtures import LinearFlow, Mixture, density_of, means_of, random_start
from validation.survey.questions import Exercise, Value, refined


def _definite(dice: Dice) -> Array:
    a, b = dice.log_uniform(0.4, 1.5), dice.log_uniform(0.4, 1.5)
    c = typed(dice.signed(0.1, 0.7) * (a * b) ** 0.5)
    return np.array([[a, c], [c, b]])


def linear_matrix(dice: Dice, rtol: float) -> Exercise:
    """A linear drift under correlated noise, under one noise for both axes, or under noise on one axis."""
    k, turn, times = dice.log_uniform(0.5, 2), dice.signed(0.7, 2), dice.times(0.3)
    force = np.array([[-k * dice.pick([0, 1]), -turn], [typed(turn * dice.uniform(0.7, 1.4)), -dice.uniform(0.7, 2)]])
    along = np.array([dice.pick([0, 0.5, -0.25]), 1.0])
    diffusion = _definite(dice) if dice.chance(0.4) else np.outer(along, along)
    flow = LinearFlow(force, np.zeros((2, 2)), diffusion)
    if dice.chance(0.5):
        code, start = random_start(dice, np.diag(flow.limit.covariances[0]), "xy")
    else:
        mean, variance = [dice.uniform(-2, 2), dice.uniform(-2, 2)], dice.log_uniform(0.05, 1)
        code, start = (
            f"fp.Gaussian({mean}, {variance})",
            Mixture(np.ones(1), np.array([mean]), variance * np.eye(2)[None]),
        )
    drift = ", ".join(dice.spell(f"{a}*x + {b}*y", "xy") for a, b in force)
    setup = [
        f"problem = fp.Problem(None, diffusion={diffusion.tolist()}, drift=[{drift}])",
        f"flow = fp.solve(problem, {code}, {times}, rtol={rtol}, p=[0.5])",
    ]
    laws = [flow.at(start, t) for t in times]
    return Exercise(setup, [*means_of(dice, laws, "xy"), density_of(laws)])


def torus_matrix(dice: Dice, rtol: float) -> Exercise:
    """A matrix that varies over a torus, in any convention or as a mobility, against Fourier collocation."""
    (a, c), (_, b) = _definite(dice).tolist()
    wave, depth, push, time = dice.uniform(0.1, 0.4), dice.uniform(0.3, 1.2), dice.signed(0.2, 1), dice.uniform(0.2, 1)
    kind = dice.pick(["ito", "stratonovich", "fick", "mobility"])
    entries = [f"{a}*(1 + {wave}*sin(y))", f"{c}*cos(x)", f"{b}*(1 + {wave}*cos(x + y))"]
    first, cross, last = (dice.spell(text, "xy") for text in entries)
    matrix = f"[[{first}, {cross}], [{cross}, {last}]]"
    stated = f"mobility={matrix}" if kind == "mobility" else f"diffusion={matrix}, convention={kind!r}"
    setup = [
        f"energy = fp.Potential({dice.spell(f'{depth}*cos(x - y)', 'xy')})",
        f"problem = fp.Problem(energy, box=(0, 2*np.pi), boundary='periodic', drift=[{push}, 0], {stated})",
        f"flow = fp.solve(problem, fp.Gibbs('sin(x) + cos(y)'), [{time}], rtol={rtol})",
    ]

    def means(level: int) -> list[float]:
        from scipy.integrate import solve_ivp

        n = 21 + 6 * level
        x, y = np.meshgrid(*[np.arange(n) * 2 * np.pi / n] * 2, indexing="ij")
        D = np.array([[a * (1 + wave * np.sin(y)), c * np.cos(x)], [c * np.cos(x), b * (1 + wave * np.cos(x + y))]])
        det = np.sqrt(D[0, 0] * D[1, 1] - D[0, 1] ** 2)
        root = (D + det * np.eye(2)[..., None, None]) / np.sqrt(D[0, 0] + D[1, 1] + 2 * det)
        unit = np.eye(2)[..., None, None] + 0 * D
        outer, inner = {"ito": (unit, D), "stratonovich": (root, root)}.get(kind, (D, unit))
        pull = depth * np.sin(x - y) * np.array([1, -1])[:, None, None]
        drift = np.einsum("ijxy,jxy->ixy", D if kind == "mobility" else unit, pull) + np.array([push, 0])[:, None, None]

        def divergence(f: Array) -> Array:
            k, modes = 1j * np.fft.fftfreq(n, 1 / n), np.fft.fft2(f)
            return np.fft.ifft2(k[:, None] * modes[..., 0, :, :] + k * modes[..., 1, :, :]).real

        def rate(_: float, flat: Array) -> Array:
            m = flat.reshape(n, n)
            return divergence(np.einsum("ijxy,jxy->ixy", outer, divergence(inner * m)) - drift * m).ravel()

        start = np.exp(-np.sin(x) - np.cos(y)).ravel()
        m = solve_ivp(rate, (0, time), start, "DOP853", rtol=1e-11, atol=1e-12).y[:, -1].reshape(n, n)
        return [(m * f).sum() / m.sum() for f in (np.sin(x), np.cos(x - y))]

    return Exercise(setup, [refined("flow.expect(['sin(x)', 'cos(x - y)'])", means, scale=1.0)])


def oscillator(dice: Dice, rtol: float) -> Exercise:
    """Duffing's oscillator as a drift with noise on its velocity. Its steady state is Gibbs's."""
    from scipy.integrate import quad

    a, friction, heat = dice.uniform(-1, 1), dice.log_uniform(0.5, 2), dice.log_uniform(0.3, 1.5)
    D = typed(friction * heat)
    setup = [
        f"problem = fp.Problem(None, diffusion=[0, {D}], drift=['y', '{a}*x - x^3 - {friction}*y'])",
        f"state = fp.equilibrium(problem, rtol={rtol})",
    ]
    mass, square = (
        quad(lambda x, k=k: x**k * np.exp((a * x**2 / 2 - x**4 / 4) * friction / D), -8, 8, epsrel=1e-12)[0]
        for k in (0, 2)
    )
    return Exercise(setup, [Value("state.expect(['x^2', 'y^2'])", [square / mass, D / friction], 1e-11)])
