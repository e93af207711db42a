"""Random non-Gaussian flows with a unique equilibrium and finite norms, and ways to combine them.

Every mean field here keeps the free energy strictly convex: it is convex itself, or bounded by less than
D (Pinsker's inequality), or a quadratic attraction inside a convex potential. Every norm is finite at
t > 0: the axis is bounded, or h_0 is at most exponential in a quadratic well, or h_0 is bounded above and
below, or the well is steeper than quadratic.
"""

import math
from dataclasses import replace

from validation.cases import Case
from validation.survey.dice import Dice, substitute, typed

BOUNDARIES = ("free", "reflect", "periodic")


def line_flow(dice: Dice, blank: Case, boundary: str) -> Case:
    """Fill in a one-dimensional flow. `blank` gives the times, the exponents and the diffusion."""
    draw = {"free": _free, "reflect": _reflecting, "periodic": _periodic}[boundary]
    return draw(dice, replace(blank, boundary=(boundary,)))


def product(first: Case, second: Case, angle: float = 0.0) -> Case:
    """Return two independent flows side by side, turned by `angle`. Their log norms add."""
    cosine, sine = f"cos({angle})", f"sin({angle})"
    coordinates = (f"({cosine}*x + {sine}*y)", f"({cosine}*y - {sine}*x)") if angle else ("x", "y")
    factors = list(zip((first, second), coordinates, strict=True))
    features: list[str] = []
    outers = []
    for case, x in factors:
        if case.moments:
            renumbered = {f"u{i + 1}": f"u{len(features) + i + 1}" for i in range(len(case.moments[0]))}
            outers.append(substitute(case.moments[1], **renumbered))
            features += [substitute(feature, x=x) for feature in case.moments[0]]
    return replace(
        first,
        potential=" + ".join(substitute(case.potential, x=x) for case, x in factors),
        start=("Gibbs", " + ".join(substitute(case.gibbs, x=x) for case, x in factors)),
        interaction=" + ".join(substitute(case.interaction, x=x) for case, x in factors if case.interaction) or None,
        moments=(tuple(features), " + ".join(outers)) if features else None,
        boundary=first.boundary + second.boundary,
        box=first.box + second.box,
    )


def coupled_flow(dice: Dice, blank: Case) -> Case:
    """Return a two-dimensional flow that is a product in no coordinates."""
    u, d, kind = dice.uniform, blank.diffusion, dice.pick(["free", "free", "periodic", "reflect"])
    tilt = f"{typed(dice.signed(0.2, 1.2))}*x + {dice.signed(0.2, 0.8)}*y"
    kernel = f"{typed(d * u(0.5, 2))}*exp(-(x^2 + y^2)/{u(1.5, 3)})"
    feature = "x*y"
    if kind == "free":
        wells = [f"(x^2 + y^2 - {u(0, 2)})^2/8", f"x^4/4 + y^4/4 - {u(0, 0.7)}*x^2"]
        potential = f"{dice.pick(wells)} + {dice.signed(0.1, 0.5)}*x*y"
        start, box = f"({potential})/{d} + {tilt}", ((-4.0, 4.0),) * 2
    elif kind == "periodic":
        potential = f"{u(0.2, 1)}*cos(x) + {dice.signed(0.2, 1)}*cos(x - y) + {u(0, 0.5)}*sin(2*y)"
        start, box = f"{u(0.5, 1.5)}*cos(x - {u(0, 6)}) + {u(0.2, 1)}*sin(x + y)", ((0.0, 2 * math.pi),) * 2
        kernel, feature = f"{typed(d * dice.pick([u(-0.9, -0.3), u(0.3, 2)]))}*cos(x)*cos(y)", "sin(x + y)"
    else:
        potential = f"{u(0, 1)}*x^2 + {dice.signed(0.2, 1)}*x*y + {dice.signed(0.2, 1)}*sin(x + 2*y)"
        start, box = tilt, ((-1.0, u(0.5, 1.5)), (0.0, u(1.5, 2.5)))
    case = replace(blank, potential=potential, start=("Gibbs", start), boundary=(kind,) * 2, box=box)
    moments = (feature,), f"{u(0.2, 1)}*(u1 - {dice.signed(0, 0.3)})^2"
    return dice.pick([case, replace(case, moments=moments), *[replace(case, interaction=kernel)] * 2])


def _free(dice: Dice, blank: Case) -> Case:
    u, d = dice.uniform, blank.diffusion
    shape = dice.pick(["double", "double", "convex", "wavy", "soft"])
    potential = {
        "double": f"{u(0.15, 0.5)}*x^4 - {u(0.1, 1)}*x^2 + {dice.signed(0, 0.4)}*x",
        "convex": dice.pick([f"{u(0.1, 0.5)}*x^4 + {u(0, 1)}*x^2", f"x^6/6 + {u(0, 1)}*x^2", f"{u(1, 2)}*cosh(x)"]),
        "wavy": f"{u(0.4, 1)}*x^2 + {u(0.2, 0.8)}*cos({u(1, 2.5)}*x + {u(0, 6)})",
        "soft": f"{typed(d * u(2, 4))}*sqrt({u(1, 2)} + x^2)",
    }[shape]
    starts = [f"({potential})/{d} + {dice.signed(0.3, 1.5)}*tanh(x - {dice.signed(0, 1)})"]
    if shape != "soft":
        starts += [f"({potential})/{d} + {dice.signed(0.2, 1.5)}*x"] * 2
    if shape in ("double", "convex"):
        starts.append(f"(x - {dice.signed(0, 1)})^2/{u(0.3, 1)}")
    case = replace(blank, potential=potential, start=("Gibbs", dice.pick(starts)), box=((-4.0, 4.0),))
    if shape == "convex" and dice.chance(0.3):
        return replace(case, interaction=f"{u(0.1, 1)}*x^2")
    # An unbounded feature would change the tails of a well with linear growth.
    return _with_mean_field(dice, case, "tanh(x)" if shape == "soft" else "x")


def _reflecting(dice: Dice, blank: Case) -> Case:
    u = dice.uniform
    potentials = [
        f"{dice.signed(0.3, 2)}*x",
        f"{u(0.2, 1)}*x^2 + {u(0.2, 1)}*sin({u(1, 4)}*x)",
        f"x^4/4 - {u(0.2, 1)}*x^2 + {dice.signed(0, 0.5)}*x",
    ]
    starts = [
        f"{dice.signed(0.3, 1.5)}*x",
        f"(x - {u(0, 1)})^2/{u(0.5, 2)}",
        f"{u(0.3, 1.5)}*cos({u(1, 3)}*x)",
    ]
    box = ((dice.pick([0.0, -1.0, u(-2, -0.5)]), u(1.5, 2.5)),)
    case = replace(blank, potential=dice.pick(potentials), start=("Gibbs", dice.pick(starts)), box=box)
    return _with_mean_field(dice, case, "x")


def _periodic(dice: Dice, blank: Case) -> Case:
    u, d = dice.uniform, blank.diffusion
    period = dice.pick([None, None, u(3, 8)])
    x = f"(2*pi*x/{period})" if period else "x"
    case = replace(
        blank,
        potential=f"{u(0.2, 1.2)}*cos({dice.pick([1, 2, 3])}*{x}) + {u(0, 0.6)}*sin({x})",
        start=("Gibbs", f"{u(0.3, 2)}*cos({x} - {u(0, 6)}) + {dice.pick([0, u(0, 0.7)])}*sin(2*{x})"),
        box=((0.0, period) if period else dice.pick([(0.0, 2 * math.pi), (-math.pi, math.pi)]),),
    )
    kernels = [f"{typed(d * u(-0.95, -0.3))}*cos({x})", f"{u(0.3, 1.5)}*exp(cos({x}))"]
    moments = (f"cos({x})", f"sin(2*{x})"), f"{u(0.2, 1.5)}*(u1 - {u(0, 0.5)})^2 + u2^2 + u2^4"
    return dice.pick([case, replace(case, moments=moments), *(replace(case, interaction=w) for w in kernels)])


def _with_mean_field(dice: Dice, case: Case, feature: str) -> Case:
    u = dice.uniform
    kernels = [
        f"{u(0.3, 2.5)}*exp(-x^2/{u(0.7, 3)})",
        f"{u(0.3, 2)}/(1 + x^2)",
        f"{typed(case.diffusion * u(-0.95, -0.3))}*exp(-x^2/2)",
    ]
    energies = [
        ((feature,), f"{u(0.2, 1.5)}*(u1 - {dice.signed(0, 0.5)})^2"),
        ((feature, "cos(x)"), f"{u(0.3, 1.5)}*cosh(u1) + {u(0.2, 1)}*(u2 - u1/2)^2"),
    ]
    interaction, moments = dice.pick(kernels), dice.pick(energies)
    return replace(
        case,
        interaction=interaction if dice.chance(0.5) else None,
        moments=moments if dice.chance(0.35) else None,
    )
