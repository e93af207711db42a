"""Families that ask for the log norms of gradient flows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from validation.cases import Case, Truth, energy_terms, problem_options
from validation.closed_forms import OrnsteinUhlenbeck
from validation.reference import reference_log_norm
from validation.rough_flows import dry_friction, uniform_start
from validation.survey.dice import Dice, substitute, typed
from validation.survey.questions import MARGIN, Exercise, Value
from validation.survey.smooth_flows import BOUNDARIES, coupled_flow, line_flow, product

# A case, and its truth as a function of the relative accuracy wanted. Drawing is cheap; the truth may not be.
Draw = tuple[Case, Callable[[float], Truth]]


def asking(draw: Callable[[Dice, Case], Draw]) -> Callable[[Dice, float], Exercise]:
    """Ask for the norms of what `draw` makes of a blank case, which holds only times, exponents and a diffusion."""

    def exercise(dice: Dice, rtol: float) -> Exercise:
        case, compute = draw(dice, blank_case(dice))
        # Aim well below the margin, so that the true error of a solver that beats rtol can still be measured.
        truth = compute(max(min(rtol / (10 * MARGIN), 1e-7), 5e-11))
        options = ", ".join(f"{name}={value!r}" for name, value in problem_options(case).items())
        energy = " + ".join(_call(dice, case, *term) for term in energy_terms(case))
        setup = [
            f"problem = fp.Problem({energy}, {options})",
            f"flow = fp.solve(problem, {_call(dice, case, *case.start)}, {list(case.times)}, {rtol}, p={list(case.p)})",
        ]
        return Exercise(setup, [Value(f"flow.log_norm({list(case.p)})", truth.value, truth.uncertainty)])

    return exercise


def _call(dice: Dice, case: Case, name: str, first: Any, *others: Any) -> str:
    """Write a term of the energy or a law. Only its first argument holds functions of position."""
    if name == "Moments":
        code = f"[{', '.join(dice.spell(feature, case.coordinates) for feature in first)}]"
    else:
        code = dice.spell(first, case.coordinates) if isinstance(first, str) else repr(first)
    return f"fp.{name}({', '.join([code, *map(repr, others)])})"


def blank_case(dice: Dice) -> Case:
    """Draw two or three times, three or four exponents and a diffusion.

    The exponents avoid p = 1, where the log norm is zero whatever the flow.
    """
    times = dice.times()
    count, exponents = dice.pick([3, 4]), {0.0} if dice.chance(0.4) else set()
    while len(exponents) < count:
        exponents |= {round(dice.uniform(-3, 5), dice.pick([0, 1])) + 0.0} - {1.0}
    return Case("", (), tuple(times), tuple(sorted(exponents)), dice.diffusion())


def _gaussian(dice: Dice, blank: Case, dimension: int, dirac: bool = False) -> Draw:
    """Ornstein-Uhlenbeck about any centre, with its own units of length and time."""
    length = dice.log_uniform(0.01, 100) if dice.chance(0.3) else 1.0
    rate = dice.log_uniform(0.1, 10) if dice.chance(0.3) else 1.0
    diffusion = typed(blank.diffusion * length**2 * rate)
    alpha = typed(rate * dice.pick([0, dice.uniform(-0.3, 1), dice.uniform(0, 3)]))
    pair = typed(rate * dice.uniform(0.1, 1)) if dice.chance(0.25) else 0.0
    rounded = np.vectorize(typed)
    stiffness = rounded(rate * _positive_matrix(dice, dimension, 0.5, 2))
    root = np.linalg.cholesky(diffusion * np.linalg.inv(stiffness + pair * np.eye(dimension)))
    centre = rounded([length * dice.uniform(-5, 5) * dice.chance(0.4) for _ in range(dimension)])
    shift = rounded(root @ [dice.signed(0.1, 1.5) for _ in range(dimension)]) / math.sqrt(dimension)
    mean = np.vectorize(lambda number: float(f"{number:.4g}"))(centre + shift)
    spread = dice.pick([(0.7, 1.4), (0.1, 0.7), (1.4, 5), (0.3, 3)])
    covariance = rounded(root @ _positive_matrix(dice, dimension, *spread) @ root.T)
    covariance = (not dirac) * (covariance + covariance.T) / 2

    names = ("x", "y")[:dimension]
    offsets = [f"({name} - {c})" if c else name for name, c in zip(names, centre, strict=True)]
    terms = [f"{stiffness[i, i]}*{offsets[i]}^2/2" for i in range(dimension)]
    if dimension == 2 and stiffness[0, 1]:
        terms.append(f"{stiffness[0, 1]}*{offsets[0]}*{offsets[1]}")
    squared_mean = " + ".join(f"u{i + 1}^2" for i in range(dimension))
    start = (
        ("Dirac", mean.squeeze().tolist())
        if dirac
        else ("Gaussian", mean.squeeze().tolist(), covariance.squeeze().tolist())
    )
    case = replace(
        blank,
        potential=" + ".join(terms),
        start=start,
        times=tuple(typed(t / rate) for t in blank.times),
        diffusion=diffusion,
        boundary=("free",) * dimension,
        interaction=f"{pair}*({' + '.join(f'{name}^2' for name in names)})/2" if pair else None,
        moments=(tuple(offsets), f"{alpha}*({squared_mean})/2") if alpha else None,
    )
    flow = OrnsteinUhlenbeck(mean - centre, covariance, stiffness, alpha, diffusion, pair)
    return case, lambda _: _exact(flow, case)


def _exact(flow: OrnsteinUhlenbeck, case: Case) -> Truth:
    value = flow.log_norm(case.times, case.p)
    return Truth(value, np.where(np.isfinite(value), 1e-13 * np.abs(value), 0.0))


def _positive_matrix(dice: Dice, dimension: int, low: float, high: float) -> np.ndarray:
    diagonal = np.diag([dice.log_uniform(low, high) for _ in range(dimension)])
    if dimension == 1 or dice.chance(0.3):
        return diagonal
    angle = dice.uniform(0, math.pi)
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    return np.asarray(turn @ diagonal @ turn.T)


def _line(dice: Dice, blank: Case, boundary: str) -> Draw:
    case = line_flow(dice, blank, boundary)
    return case, partial(reference_log_norm, case)


def _product(dice: Dice, blank: Case, rotated: bool) -> Draw:
    first, second = (line_flow(dice, blank, "free" if rotated else dice.pick(BOUNDARIES)) for _ in range(2))

    def truth(rtol: float) -> Truth:
        one, other = reference_log_norm(first, rtol), reference_log_norm(second, rtol)
        return Truth(one.value + other.value, one.uncertainty + other.uncertainty)

    return product(first, second, dice.uniform(0.15, 1.4) if rotated else 0.0), truth


def _coupled(dice: Dice, blank: Case) -> Draw:
    case = coupled_flow(dice, blank)
    return case, partial(reference_log_norm, case)


def _dirac(dice: Dice, blank: Case) -> Draw:
    return _gaussian(dice, blank, dice.pick([1, 1, 2]), dirac=True)


def _uniform(dice: Dice, blank: Case) -> Draw:
    stiffness, alpha = dice.log_uniform(0.5, 2), dice.pick([0, dice.uniform(0.1, 2)])
    deviation, centre, half = math.sqrt(blank.diffusion / stiffness), dice.signed(0, 1), dice.uniform(0.3, 2)
    interval = typed(deviation * (centre - half)), typed(deviation * (centre + half))
    moments = (("x",), f"{alpha}*u1^2/2") if alpha else None
    case = replace(blank, potential=f"{stiffness}*x^2/2", start=("Uniform", interval), moments=moments)
    return case, lambda _: uniform_start(interval, stiffness, alpha, case.diffusion, case.times, case.p)


def _kinked(dice: Dice, blank: Case) -> Draw:
    """Dry friction from a point, or a flow that is even about its kink and so reflects there."""
    u, kink = dice.uniform, dice.pick([0.0, dice.signed(0.1, 1)])
    distance = f"abs(x - {kink})" if kink else "abs(x)"
    if dice.chance(0.4):
        slope, point = typed(blank.diffusion * u(1, 2.5)), dice.signed(0.1, 1)
        case = replace(blank, potential=f"{slope}*{distance}", start=("Dirac", round(kink + point, 12)))
        return case, lambda _: dry_friction(point, slope, case.diffusion, case.times, case.p)
    reach = u(1.5, 3)
    potential, start = f"{dice.signed(0.3, 1.5)}*x + {u(0.2, 0.8)}*x^2", f"{u(0.2, 1.5)}*cos({u(0.7, 2)}*x)"
    half = replace(blank, potential=potential, start=("Gibbs", start), boundary=("reflect",), box=((0.0, reach),))
    case = replace(
        half,
        potential=substitute(potential, x=distance),
        start=("Gibbs", substitute(start, x=f"(x - {kink})")),
        box=((round(kink - reach, 12), round(kink + reach, 12)),),
    )
    return case, partial(reference_log_norm, half)


# Each with its number of problems in a round of all families.
FLOWS = {
    "gaussian1d": (partial(_gaussian, dimension=1), 6),
    "gaussian2d": (partial(_gaussian, dimension=2), 2),
    "free1d": (partial(_line, boundary="free"), 6),
    "reflect1d": (partial(_line, boundary="reflect"), 4),
    "periodic1d": (partial(_line, boundary="periodic"), 4),
    "product2d": (partial(_product, rotated=False), 2),
    "rotated2d": (partial(_product, rotated=True), 1),
    "coupled2d": (_coupled, 1),
    "dirac": (_dirac, 2),
    "uniform1d": (_uniform, 2),
    "kinked1d": (_kinked, 3),
}
