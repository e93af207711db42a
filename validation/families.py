"""Families of random problems, each with a true answer that owes nothing to fpsolve."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from validation.cases import Case, Truth
from validation.closed_forms import OrnsteinUhlenbeck
from validation.reference import reference_log_norm
from validation.rough_flows import dry_friction, uniform_start
from validation.smooth_flows import BOUNDARIES, Dice, coupled_flow, line_flow, product, substitute, typed

# A case, and its truth as a function of the relative accuracy wanted. Drawing is cheap; the truth may not be.
Draw = tuple[Case, Callable[[float], Truth]]


@dataclass(frozen=True)
class Family:
    """`draw` completes a blank case, which holds only times, exponents and a diffusion."""

    draw: Callable[[Dice, Case], Draw]
    share: int  # problems in every hundred


def blank_case(dice: Dice) -> Case:
    """Draw two or three times, three or four exponents and a diffusion.

    The exponents avoid p = 1, where the log norm is zero whatever the flow.
    """
    times = np.cumsum([dice.log_uniform(0.1, 1) for _ in range(dice.pick([2, 3]))])
    count, exponents = dice.pick([3, 4]), {0.0} if dice.chance(0.4) else set()
    while len(exponents) < count:
        exponents |= {round(dice.uniform(-3, 5), dice.pick([0, 1])) + 0.0} - {1.0}
    diffusion = 1.0 if dice.chance(0.3) else dice.log_uniform(0.3, 2)
    return Case("", (), tuple(map(typed, times)), tuple(sorted(exponents)), diffusion)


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


FAMILIES = {
    "gaussian1d": Family(partial(_gaussian, dimension=1), 14),
    "gaussian2d": Family(partial(_gaussian, dimension=2), 12),
    "free1d": Family(partial(_line, boundary="free"), 16),
    "reflect1d": Family(partial(_line, boundary="reflect"), 11),
    "periodic1d": Family(partial(_line, boundary="periodic"), 11),
    "product2d": Family(partial(_product, rotated=False), 14),
    "rotated2d": Family(partial(_product, rotated=True), 6),
    "coupled2d": Family(_coupled, 5),
    "dirac": Family(_dirac, 4),
    "uniform1d": Family(_uniform, 3),
    "kinked1d": Family(_kinked, 4),
}
