"""Local energies, and drifts that jump at a periodic seam, against collocation and closed forms."""

import math
from functools import cache

import numpy as np
from scipy.integrate import odeint, solve_ivp

from validation.cases import Array
from validation.collocation import periodic_axis, reflecting_axis
from validation.survey.circle import BOX
from validation.survey.dice import Dice, function, typed
from validation.survey.questions import Exercise, refined

# g, and its pressure P, for which P′ = m g″. Each is well posed up to m = 1 with a weight below D.
PRESSURES = {
    "m^2": "m^2",
    "m^3": "2*m^3",
    "m^1.5": "abs(m)^1.5/2",
    "(1 - m)*log(1 - m)": "-log(1 - m) - m",
    "-(1 + m)*log(1 + m)": "log(1 + m) - m",
    "m*log(m)": "m",
}
TOLERANCES, STEP = (1e-11, 1e-12), 1e-6  # of the steps at the two levels, and of the differences for a Jacobian


class CrowdedLine:
    """∂ₜm = (D m + P(m))″ − (m v)′ in weak form, with v = b − (V + W * m)′. On an interval no flux leaves the ends."""

    def __init__(self, axis, diffusion: float, pressure: str, potential: str, kernel: str, drift: str = "0") -> None:
        self.axis, self.diffusion, self.pressure, x = axis, diffusion, function(pressure, "m"), axis.nodes
        self.velocity = function(drift)(x) - _slope(potential, x)
        self.pull = _slope(kernel, x[:, None] - x) * axis.weights
        self.inflow = axis.slope.T * axis.weights / axis.weights[:, None]

    def rate(self, m: Array, t: float = 0.0) -> Array:
        spreading = self.axis.slope @ (self.diffusion * m + self.pressure(m))
        return self.inflow @ (m * (self.velocity - self.pull @ m) - spreading)

    def jacobian(self, m: Array, t: float = 0.0) -> Array:
        stiffness = (self.pressure(m + STEP) - self.pressure(m - STEP)) / (2 * STEP)
        carried = np.diag(self.velocity - self.pull @ m) - m[:, None] * self.pull
        return self.inflow @ (carried - self.axis.slope * (self.diffusion + stiffness))

    def path(self, start: str, times: list[float], tolerance: float) -> Array:
        m = np.exp(-function(start)(self.axis.nodes))
        m, options = m / (m @ self.axis.weights), {"rtol": tolerance, "atol": tolerance, "mxstep": 100_000}
        return odeint(self.rate, m, [0, *times], Dfun=self.jacobian, **options)[1:]

    def steady(self, m: Array) -> Array:
        for step in np.geomspace(0.1, 1e3, 30):
            m = m + np.linalg.solve(np.eye(len(m)) / step - self.jacobian(m), self.rate(m))
        return m / (m @ self.axis.weights)

    def spectrum(self, m: Array, count: int) -> Array:
        return np.array(sorted(-np.linalg.eigvals(self.jacobian(m)), key=lambda z: (z.real, z.imag))[1 : count + 1])

    def expect(self, f: str, m: Array) -> Array:
        return m @ (function(f)(self.axis.nodes) * self.axis.weights)


def _slope(text: str, x: Array) -> Array:
    return np.imag(function(text)(x + 1e-30j) + 0 * x) * 1e30


def _local(dice: Dice, d: float) -> tuple[str, str]:
    """Return the code of a term, and its pressure."""
    g = dice.pick(list(PRESSURES))
    c = typed(d * (dice.uniform(0.3, 1) if g.startswith("-") else dice.log_uniform(0.3, 5)))
    spelled = dice.spell(g, "m") if dice.traceable else repr(g)
    return f"{c}*fp.Local({spelled})", f"{c}*({PRESSURES[g]})"


def line(dice: Dice, rtol: float) -> Exercise:
    """A local energy on the line, between walls or on the circle, perhaps with an interaction and a drift."""
    d, times, place = dice.diffusion(), dice.times(), dice.pick(["line", "walls", "circle"])
    (term, pressure), drift = _local(dice, d), dice.pick(["0", "0", str(dice.signed(0.2, 1) * d)])
    if place == "circle":
        potential, start = (f"{typed(c * dice.signed(0.3, 1.2))}*cos(x - {dice.uniform(0, 3)})" for c in (d, 1))
        kernel, box, means = f"{typed(d * dice.uniform(-0.8, 0.8))}*cos(x)", f", {BOX}", ("cos(x)", "sin(2*x)")
        axes = [periodic_axis(0, 2 * math.pi, n) for n in (55, 71)]
    else:
        potential = f"{typed(d * dice.uniform(0.4, 0.8))}*x^2 + {typed(d * dice.uniform(-0.3, 0.3))}*sin(2*x)"
        start = f"(x - {dice.uniform(-1, 1)})^2*{dice.uniform(0.4, 1)}"
        kernel, means = f"{typed(d * dice.uniform(-0.8, 0.8))}*exp(-x^2)", ("x", "x^2")
        lo, hi = (-dice.uniform(1, 3), dice.uniform(1, 3)) if place == "walls" else (-12, 12)
        if place == "line" and "log(m)" in term.replace("np.", ""):  # whose tails are those of a larger D
            lo, hi = -20, 20
        box = f", box=({lo}, {hi}), boundary='reflect'" * (place == "walls")
        axes = [reflecting_axis(lo, hi, n) for n in ((48, 64) if box else (220, 270))]
    kernel = dice.pick(["0", kernel])
    energy = f"fp.Potential({dice.spell(potential)}) + {term}" + f" + fp.Interaction({dice.spell(kernel)})" * (
        kernel != "0"
    )
    problem = f"fp.Problem({energy}, diffusion={d}{box}" + f", drift={drift!r}" * (drift != "0") + ")"
    flows = [CrowdedLine(axis, d, pressure, potential, kernel, drift) for axis in axes]
    return _exercise(dice, rtol, problem, flows, start, times, means)


def _exercise(dice: Dice, rtol: float, problem: str, flows: list, start: str, times: list, means: tuple) -> Exercise:
    paths = [flow.path(start, times, tolerance) for flow, tolerance in zip(flows, TOLERANCES, strict=True)]
    rests = [flow.steady(path[-1]) for flow, path in zip(flows, paths, strict=True)]
    questions = [refined("flow.equilibrium.spectrum(2)", lambda k: flows[k].spectrum(rests[k], 2))]
    for subject, states in (("flow", paths), ("flow.equilibrium", rests)):
        questions += [
            refined(f"{subject}.expect({dice.spell(f)})", lambda k, f=f, m=states: flows[k].expect(f, m[k]), 1)
            for f in means
        ]
    return Exercise([f"flow = fp.solve({problem}, fp.Gibbs({dice.spell(start)}), {times}, rtol={rtol})"], questions)


def seam(dice: Dice, rtol: float) -> Exercise:
    """A drift that jumps where the ends of a periodic box meet, so that the density has a kink there."""
    d, times, lo, hi = dice.diffusion(), dice.times(), -dice.uniform(1, 3), dice.uniform(1, 3)
    drift = f"{d}*({dice.uniform(-1, 1)} + {dice.signed(0.3, 1)}*x + {dice.uniform(0, 1)}*sin(x))"
    start = f"{dice.signed(0.3, 1.5)}*cos(2*pi*x/({hi} - {lo}) + {dice.uniform(0, 3)})"
    problem = f"fp.Problem(None, ({lo}, {hi}), {d}, 'periodic', drift={dice.spell(drift)})"
    flows = [_Joined(reflecting_axis(lo, hi, n), d, drift) for n in (48, 64)]
    return _exercise(dice, rtol, problem, flows, start, times, ("x", "x^2"))


class _Joined(CrowdedLine):
    """The two end nodes hold one value, so what flows into either is shared between them."""

    def __init__(self, axis, diffusion: float, drift: str) -> None:
        super().__init__(axis, diffusion, "0*m", "0", "0", drift)
        self.inflow[[0, -1]] = self.inflow[[0, -1]].mean(axis=0)

    def spectrum(self, m: Array, count: int) -> Array:
        return super().spectrum(m, count + 1)[1:]  # the gap between the ends is conserved too


def torus(dice: Dice, rtol: float) -> Exercise:
    """A local energy in two dimensions, where nothing separates."""
    d, times = dice.diffusion(), dice.times(0.03, 0.2)
    term, pressure = _local(dice, d)
    potential = f"{typed(d * dice.signed(0.2, 0.5))}*cos(2*x) + {typed(d * dice.signed(0.2, 0.5))}*sin(2*x + 2*y)"
    start = f"{dice.signed(0.3, 0.7)}*sin(2*y) + {dice.signed(0.2, 0.5)}*cos(2*x - 2*y)"
    problem = f"fp.Problem(fp.Potential({dice.spell(potential, 'xy')}) + {term}, (0, np.pi), {d}, 'periodic')"

    @cache
    def solved(level: int) -> tuple[Array, Array, Array]:
        axis = periodic_axis(0, math.pi, (21, 27)[level])
        (x, y), slope, P = np.meshgrid(axis.nodes, axis.nodes, indexing="ij"), axis.first, function(pressure, "m")
        V, m = function(potential, "xy")(x, y), np.exp(-function(start, "xy")(x, y))

        def rate(t: float, flat: Array) -> Array:
            m = flat.reshape(V.shape)
            total = d * m + P(m)
            return np.ravel(slope @ (slope @ total + m * (slope @ V)) + (total @ slope.T + m * (V @ slope.T)) @ slope.T)

        first, tolerance = m.ravel() / (m.mean() * math.pi**2), TOLERANCES[level]
        path = solve_ivp(rate, (0, times[-1]), first, "DOP853", times, rtol=tolerance, atol=tolerance).y
        return x.ravel(), y.ravel(), path / path.sum(axis=0)

    questions = [
        refined(
            f"flow.expect({dice.spell(f, 'xy')})", lambda k, f=f: function(f, "xy")(*solved(k)[:2]) @ solved(k)[2], 1
        )
        for f in ("cos(2*x)", "sin(2*x + 2*y)", "sin(2*y)")
    ]
    return Exercise(
        [f"flow = fp.solve({problem}, fp.Gibbs({dice.spell(start, 'xy')}), {times}, rtol={rtol})"], questions
    )
