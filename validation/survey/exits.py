"""Families of flows with absorbing walls and growth, against Galerkin's method in Legendre polynomials."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import eig, expm

from validation.cases import Array
from validation.survey.dice import Dice, function, substitute, typed
from validation.survey.questions import Exercise, refined

DEGREES = (56, 72)
DEPTH = 8.5  # standard deviations of a well, at which its free ends are cut


class Line(NamedTuple):
    """∂ₜm = (a m′ − b m)′ + r m on a box whose `ends` are named, from a point or from a density. All are formulas."""

    box: tuple[float, float]
    ends: tuple[str, str]
    a: str
    b: str
    r: str
    start: float | str


class Galerkin:
    """The weak form M c′ = −K c, in polynomials that vanish at the absorbing ends."""

    def __init__(self, line: Line, degree: int) -> None:
        (lo, hi), (s, w) = line.box, legendre.leggauss(3 * degree)
        self.x, self.w = lo + (hi - lo) * (s + 1) / 2, w * (hi - lo) / 2
        a, b, r = (function(text)(self.x) + 0 * s for text in (line.a, line.b, line.r))
        unit = np.eye(degree + 1)
        hats = np.array([unit[0] - unit[1], unit[0] + unit[1]]) / 2  # each is one at its own end
        self.absorbs = np.array([end == "absorb" for end in line.ends])
        bubbles = (unit[:-2] - unit[2:]) / np.sqrt(4 * np.arange(degree - 1) + 6)[:, None]
        tests = np.vstack([hats, hats[~self.absorbs], bubbles]).T
        values, slopes = legendre.legval(s, tests), legendre.legval(s, legendre.legder(tests)) * 2 / (hi - lo)
        self.basis = values[2:]
        mass = values * self.w @ self.basis.T
        form = slopes * self.w @ (a * slopes[2:] - b * self.basis).T - values * self.w * r @ self.basis.T
        if isinstance(line.start, str):
            weights = self.w * function(line.start)(self.x)
            loads = values @ weights / weights.sum()
        else:
            loads = legendre.legval(2 * (line.start - lo) / (hi - lo) - 1, tests)
        self.mass, self.form, self.loads = mass, form, loads
        self.matrix, self.first = np.linalg.solve(mass[2:], form[2:]), np.linalg.solve(mass[2:], loads[2:])
        self.total = self.basis @ self.w

    def states(self, times: list[float]) -> Array:
        return np.array([expm(-t * self.matrix) @ self.first for t in times])

    def outflow(self, states: Array) -> Array:
        """Test the equation with the hats. What is left over is the flux through their ends."""
        return states @ (self.mass[:2] @ self.matrix - self.form[:2]).T * self.absorbs

    def absorbed(self, states: Array) -> Array:
        integrals = np.linalg.solve(self.form[2:], (self.loads[2:] - states @ self.mass[2:].T).T).T
        return (self.loads[:2] - states @ self.mass[:2].T - integrals @ self.form[:2].T) * self.absorbs

    def mean(self, states: Array) -> Array:
        return states @ self.basis @ (self.w * self.x) / (states @ self.total)

    def rates(self) -> Array:
        return np.sort(eig(self.form[2:], self.mass[2:], right=False).real)[:3]

    def exit_time(self) -> float:
        return float(self.total @ np.linalg.solve(self.form[2:], self.loads[2:]))


def random_line(dice: Dice, d: float, point: bool | None = None) -> tuple[Line, str, str]:
    """Return a line, and its box and its ends as code: an interval, a half-line or the whole line."""
    kind, k = dice.pick(["interval", "interval", "half-line", "line"]), dice.log_uniform(0.5, 2)
    width = (d / k) ** 0.5
    lo, hi = dice.uniform(-2 * width, -0.5 * width), dice.uniform(0.7 * width, 2.5 * width)
    b = f"{dice.signed(0.05 * d / width, d / width)} + {dice.uniform(0, d / width)}*sin({typed(1 / width)}*x)"
    b += f" - {k}*x" * (kind != "interval" or dice.chance(0.5))
    killings = [f"-{dice.uniform(0.1 * k, k / width**2)}*x^2", f"-{k}*(1 + cos({typed(1 / width)}*x))"]
    r = dice.pick(killings + ["0"] * 3 * (kind != "line"))
    place = dice.uniform(0.8 * lo, 0.8 * hi)
    start = place if (dice.chance(0.5) if point is None else point) else f"exp(-{typed(width**-2)}*(x - {place})^2)"
    if kind == "interval":
        ends = dice.pick([("absorb", "absorb"), ("absorb", "reflect"), ("reflect", "absorb")])
        return Line((lo, hi), ends, str(d), b, r, start), f"({lo}, {hi})", repr(ends)
    far = (DEPTH + 1.5) * width
    if kind == "half-line":
        return Line((lo, far), ("absorb", "free"), str(d), b, r, start), f"({lo}, np.inf)", "'absorb'"
    return Line((-far, far), ("free", "free"), str(d), b, r, start), "(-np.inf, np.inf)", "'free'"


def exits(dice: Dice, rtol: float) -> Exercise:
    """A drift with absorbing ends or killing, at times with a diffusion that varies."""
    d = dice.diffusion()
    (line, box, ends), times, diffusion = random_line(dice, d), dice.times(0.3, 1.0), str(d)
    if "free" not in line.ends and dice.chance(0.3):
        line = line._replace(a=f"{d}*(1 + {dice.uniform(0.1, 0.6)}*sin(2*x))")
        diffusion = f"{dice.spell(line.a)}, convention='fick'"
    start = f"fp.Density({dice.spell(line.start)})" if isinstance(line.start, str) else f"fp.Dirac({line.start})"
    growth = f", growth={dice.spell(line.r)}" * (line.r != "0")
    setup = [
        f"drift = {dice.spell(line.b)}",
        f"problem = fp.Problem(None, {box}, boundary=[{ends}], drift=drift, diffusion={diffusion}{growth})",
        f"flow = fp.solve(problem, {start}, {times}, rtol={rtol})",
    ]
    solved = [Galerkin(line, degree + 40 * line.ends.count("free")) for degree in DEGREES]
    states = [one.states(times) for one in solved]
    walls = [("outflow", Galerkin.outflow), ("absorbed", Galerkin.absorbed)]
    name, through = dice.pick(walls)
    questions = [
        refined("flow.survival()", lambda k: states[k] @ solved[k].total),
        refined(f"flow.{name}()[:, 0]", lambda k: through(solved[k], states[k]), 1),
        refined("flow.expect('x')", lambda k: solved[k].mean(states[k]), 1),
        refined("flow.equilibrium.loss_rate()", lambda k: solved[k].rates()[0]),
        refined("flow.equilibrium.spectrum(1)", lambda k: np.diff(solved[k].rates()[:2])),
        refined(f"fp.exit_time(problem, {start}, rtol={rtol})", lambda k: solved[k].exit_time()),
    ]
    return Exercise(setup, questions)


def exits_in_the_plane(dice: Dice, rtol: float) -> Exercise:
    """Two independent coordinates, whose survivals multiply and whose rates add."""
    d, times, point = dice.diffusion(), dice.times(0.3, 0.8), dice.chance(0.3)
    lines, boxes, ends = zip(*(random_line(dice, d, point=point) for _ in range(2)), strict=True)

    def both(part: Callable[[Line], str]) -> tuple[str, str]:
        return part(lines[0]), substitute(part(lines[1]), x="y")

    if point:
        start = f"fp.Dirac({[line.start for line in lines]})"
    else:
        start = f"fp.Density({dice.spell('*'.join(both(lambda line: str(line.start))), 'xy')})"
    drift = ", ".join(dice.spell(b, "xy") for b in both(lambda line: line.b))
    growth = f", growth={dice.spell(' + '.join(both(lambda line: line.r)), 'xy')}" * any(one.r != "0" for one in lines)
    setup = [
        f"problem = fp.Problem(None, [{', '.join(boxes)}], {d}, [{', '.join(ends)}], drift=[{drift}]{growth})",
        f"flow = fp.solve(problem, {start}, {times}, rtol={rtol})",
    ]
    solved = [[Galerkin(line, degree + 40 * line.ends.count("free")) for line in lines] for degree in DEGREES]
    states = [[one.states(times) for one in pair] for pair in solved]
    left = np.array([[c @ one.total for c, one in zip(states[k], solved[k], strict=True)] for k in (0, 1)])
    questions = [
        refined("flow.survival()", lambda k: left[k].prod(axis=0)),
        refined("flow.outflow()[:, 1]", lambda k: solved[k][1].outflow(states[k][1]) * left[k, 0, :, None], 1),
        refined("flow.expect('x')", lambda k: solved[k][0].mean(states[k][0]), 1),
        refined(f"fp.equilibrium(problem, rtol={rtol}).loss_rate()", lambda k: sum(g.rates()[0] for g in solved[k])),
    ]
    return Exercise(setup, questions)
