"""Families with a mobility, against Galerkin's method in Legendre polynomials, and populations of linear Problems."""

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import eigh, expm

from validation.cases import Array
from validation.survey.dice import Dice, function, substitute
from validation.survey.questions import Exercise, Value, refined

DEGREES = (36, 48)


class Galerkin:
    """h = m/m∞ on (−1, 1) under the form D∫Ah′²dm∞, which needs no condition at a wall."""

    def __init__(self, V: str, A: str, D: float, start: str, degree: int) -> None:
        self.x, weights = legendre.leggauss(4 * degree)
        self.mass, first = weights * np.exp(-function(V)(self.x) / D), weights * function(start)(self.x)
        self.mass /= self.mass.sum()
        self.A = function(A)(self.x)
        basis, slopes = (legendre.legval(self.x, legendre.legder(np.eye(degree), k)) for k in (0, 1))
        self.rates, modes = eigh(D * slopes * self.A * self.mass @ slopes.T, basis * self.mass @ basis.T)
        self.modes, self.slopes = modes.T @ basis, modes.T @ slopes
        self.first = self.modes @ first / first.sum()

    def measures(self, times: list[float]) -> Array:
        """Return the mean, the entropy and the weighted Fisher information at each time."""
        weights = self.first * np.exp(-np.outer(times, self.rates))
        h, slope = weights @ self.modes, weights @ self.slopes
        return np.array([h * self.x, h * np.log(h), self.A * slope**2 / h]) @ self.mass


def _axis(dice: Dice) -> tuple[str, str, str]:
    """Return a potential, a mobility and a start."""
    c, a = dice.log_uniform(0.2, 2), dice.uniform(0.5, 3)
    A = dice.pick([f"{c}*(1 - x^2)", f"{c}*(1 + x)", f"{c}*exp(sin({a}*x))", f"{c}/(1 + {a}*x^2)"])
    V = f"{dice.signed(0.2, 2)}*x^2 + {dice.signed(0.1, 1)}*x + {dice.uniform(0, 1)}*x^4"
    return V, A, f"exp({dice.signed(0.5, 2)}*x - x^2)"


def mobility(dice: Dice, rtol: float, d: int = 1) -> Exercise:
    """Ask about a product of d axes, whose entropies and informations add up."""
    axes, D, times = [_axis(dice) for _ in range(d)], dice.diffusion(), dice.times(0.1, 0.5)
    V, A, start = (
        [f"({substitute(f, x=x)})" for f, x in zip(part, "xy", strict=False)] for part in zip(*axes, strict=True)
    )
    V, start, *A = (dice.spell(f, "xy"[:d]) for f in (" + ".join(V), "*".join(start), *A))
    setup = [
        f"problem = fp.Problem(fp.Potential({V}), (-1, 1), {D}, 'reflect', mobility=[{', '.join(A)}])",
        f"flow = fp.solve(problem, fp.Density({start}), {times}, rtol={rtol})",
    ]
    levels = [[Galerkin(V, A, D, start, degree) for V, A, start in axes] for degree in DEGREES]
    tables = [np.array([one.measures(times) for one in level]) for level in levels]
    gaps = [min(one.rates[1] for one in level) for level in levels]
    questions = [
        refined("flow.expect('x')", lambda k: tables[k][0, 0], 0.3),
        refined("flow.entropy()", lambda k: tables[k][:, 1].sum(axis=0)),
        refined("flow.dissipation()", lambda k: D**2 * tables[k][:, 2].sum(axis=0)),
        refined("flow.equilibrium.spectrum(1)", lambda k: [gaps[k]]),
    ]
    return Exercise(setup, questions + [refined("flow.equilibrium.poincare()", lambda k: gaps[k] / D)] * (d == 1))


def mobility_in_the_plane(dice: Dice, rtol: float) -> Exercise:
    return mobility(dice, rtol, 2)


def members(dice: Dice, rtol: float) -> Exercise:
    """Ask about two Gaussian populations, each with its own diffusion, drift and mobility."""
    D, A, c, mean, variance = (np.array([dice.log_uniform(0.4, 2) for _ in range(2)]) for _ in range(5))
    b, k = np.array([dice.signed(0.2, 1), 0.0]), np.array([dice.signed(0.1, 0.35) for _ in range(2)])
    times, M = dice.times(), A[:, None] * np.array([[c[0], k[0]], [k[1], c[1]]])
    problems = (
        f"fp.Problem(fp.Potential('{c[j]}*x^2/2') + {k[j]}*fp.CrossMoment('x', 'x', of={1 - j}), "
        f"diffusion={D[j]}, drift='{b[j]}', mobility={A[j]})"
        for j in range(2)
    )
    starts = ", ".join(f"fp.Gaussian({mean[j]}, {variance[j]})" for j in range(2))
    setup = [f"flows = fp.solve(fp.Populations([{', '.join(problems)}]), [{starts}], {times}, rtol={rtol})"]
    rest = np.linalg.solve(M, b)
    means = np.array([rest + expm(-M * t) @ (mean - rest) for t in times])
    squares = means**2 + D / c + (variance - D / c) * np.exp(-2 * np.outer(times, A * c))
    return Exercise(setup, [Value(f"flows[{j}].expect('x^2')", squares[:, j]) for j in range(2)])
