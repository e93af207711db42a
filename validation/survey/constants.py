"""Families that ask for the constants of the theorems, which must be on the safe side.

A constant is due if one of the routes of docs/constants.md plainly gives it and the function can be read.
"""

import math

import numpy as np
from scipy.linalg import eigh_tridiagonal

from validation.cases import formula
from validation.survey.dice import Dice, function, typed
from validation.survey.questions import Constant, Exercise

SLACK, FLOOR = 1e-3, 1e-9  # the relative error of `spectral_gap`, and its round-off
LINE = np.linspace(-20, 20, 40_000)  # a maximum over these points is at most the supremum


def potentials(dice: Dice, rtol: float) -> Exercise:
    """rho is at most half the spectral gap, and half the curvature at infinity. Below quadratic growth it is zero."""
    u, d = dice.uniform, dice.diffusion()
    k, size, place, width = u(0.5, 2), u(0.1, 1), u(0.5, 3), dice.log_uniform(0.02, 0.5)
    spring = f"{k}*x^2/2"
    # The potential, its curvature at infinity, whether rho is due, and whether its Hessian is bounded.
    potential, curvature, due, bounded = dice.pick(
        [
            (f"{k}*(abs(x) - {place})^2/2", k, False, False),
            (f"{spring} + {size}*abs(x - {place})", k, True, False),
            (f"{k}*abs(x)^{u(1.1, 1.97)}", 0, False, False),
            (f"{k}*(1 + x^2)^{u(0.55, 0.98)}", 0, False, True),
            (f"{k}*x^2/log(3 + x^2)", 0, False, True),
            (f"{spring} + {size}*sin({place}*x)", k, True, True),
            (f"{spring} + {typed(size / 5)}*x*sin(x)", k, False, False),
            (f"{spring} + {size}*sin(x^2)", k, True, False),
            (f"{spring} + {typed(4 * size)}*exp(-((x - {place}/3)/{width})^2)", k, True, True),
            (f"x^4/4 - {size}*x^2 + {dice.signed(0, 0.5)}*x", math.inf, True, False),
            (f"{k}*cosh(x)", math.inf, True, False),
        ]
    )
    highest = min(_gap_at_most(f"({potential})/{d}"), curvature / d * (1 + 1e-12)) / 2
    questions = [
        Constant("found.rho", 0, highest, due and dice.traceable),
        Constant("found.bounded_hessian", bounded, bounded, bounded and curvature > 0 and dice.traceable),
    ]
    return Exercise(
        [f"found = fp.constants(fp.Problem(fp.Potential({dice.spell(potential)}), diffusion={d}))"], questions
    )


def mean_fields(dice: Dice, rtol: float) -> Exercise:
    """A kernel or a moment in a spring. M is sup |W''| / D, or sup |f'|^2 |g''| / D for g(E f).

    rho is at most half the spectral gap of any one Gibbs map; that of a point mass serves.
    """
    d, size = dice.diffusion(), dice.uniform(0.2, 1.5)
    if dice.chance(0.6):
        kernel, smooth, convex, plain = _kernel(dice)
        field = f"{size}*({kernel})"
        energy, least = f"fp.Interaction({dice.spell(field)})", _largest(field, 2) if smooth else math.inf
    else:
        rate, convex = dice.log_uniform(0.5, 5), dice.chance(0.7)
        lipschitz = [f"sin({rate}*x)", f"tanh({rate}*(x - 3))", "sqrt(1 + x^2)", f"exp(-({rate}*x)^2)"]
        feature = dice.pick([*lipschitz, "sin(x^2)", "x*cos(x)"])
        smooth, plain, weight = feature in lipschitz, convex, size if convex else -size
        energy = f"fp.Moments([{dice.spell(feature)}], '{weight}*u1^2/2')"
        field = f"{weight}*{float(function(feature)(1.0))}*{feature}"
        least = size * _largest(feature, 1) ** 2 if smooth else math.inf
    highest = _gap_at_most(f"(x^2/2 + {field})/{d}") / 2
    questions = [
        Constant("found.lipschitz", least / d * (1 - 1e-12), math.inf, smooth and dice.traceable),
        Constant("found.convex", convex, convex, plain and dice.traceable),
        Constant("found.rho", 0, highest, smooth and "sqrt" not in field and dice.traceable),
    ]
    return Exercise([f"found = fp.constants(fp.Problem(fp.Potential('x^2/2') + {energy}, diffusion={d}))"], questions)


def _kernel(dice: Dice) -> tuple[str, bool, bool, bool]:
    """Return a kernel, and whether W'' is bounded, whether W is positive definite, and whether that is plain.

    The transform of exp(-x^2) - c exp(-x^2/w^2), for w > 1, is least at zero, where it has the sign of 1 - c w.
    """
    wide, narrow, rate = dice.uniform(1.5, 4), dice.log_uniform(0.01, 1), dice.log_uniform(0.5, 5)
    weight = typed((1 + dice.pick([-1, 1]) * dice.log_uniform(0.01, 0.5)) / wide)
    difference = (f"exp(-x^2) - {weight}*exp(-(x/{wide})^2)", True, weight * wide < 1, False)
    return dice.pick(
        [
            difference,
            difference,
            (f"exp(-(x/{narrow})^2)", True, True, True),
            (f"1/(1 + ({rate}*x)^2)", True, True, True),
            (f"cos({rate}*x) - {typed(narrow / 5)}*cos(2*{rate}*x)", True, False, False),
            (f"exp(-({rate}*x)^4)", True, False, False),
            ("-abs(x)", False, True, False),
            (f"exp(-{rate}*abs(x))", False, True, False),
            (f"max(1 - ({rate}*x)^2, 0)", False, False, False),
        ]
    )


def _largest(text: str, order: int) -> float:
    """Return a lower bound on the supremum of a derivative, taken by SymPy."""
    import sympy

    derivative = formula(str(sympy.diff(text, "x", order - 1)), ("x",), "x")
    return float(abs(derivative(np.append(LINE, 0.0))).max())


def _gap_at_most(energy: str) -> float:
    return spectral_gap(energy) * (1 + SLACK) + FLOOR


def spectral_gap(energy: str) -> float:
    """Return the gap of exp(-energy), from the nearest-neighbour chain on the part of a fine line that holds mass."""
    x, step = np.linspace(-30, 30, 24_001, retstep=True)
    values = function(energy)(x)
    held = np.flatnonzero(values < values.min() + 60)
    rise = np.diff(values[held[0] : held[-1] + 1])
    diagonal = np.append(np.exp(-rise / 2), 0) + np.append(0, np.exp(rise / 2))
    return eigh_tridiagonal(diagonal, -np.ones(len(rise)), True, "i", (1, 1))[0] / step**2
