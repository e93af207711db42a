"""Families with a diffusion that depends on position: polynomial ones, whose moments close, and layered media."""

import math
from itertools import pairwise, product

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import eigh, expm

from validation.cases import Array
from validation.survey.dice import Dice, function, typed
from validation.survey.questions import Exercise, Value, refined

SHARES = {"ito": 1.0, "stratonovich": 0.5, "fick": 0.0}

Polynomial = dict[tuple[int, ...], float]  # a coefficient for each tuple of exponents


def text_of(polynomial: Polynomial) -> str:
    terms = ([repr(c), *(f"{x}^{n}" for x, n in zip("xy", powers) if n)] for powers, c in polynomial.items())  # noqa: B905
    return " + ".join("*".join(term) for term in terms)


class Moments:
    """The closed equations for the moments up to degree two, under a quadratic diffusion and a linear drift."""

    def __init__(self, diffusion: list[Polynomial], drift: list[Polynomial], convention: str) -> None:
        d = len(drift)
        self.powers = [n for n in product(range(3), repeat=d) if sum(n) <= 2]
        self.matrix = np.zeros((len(self.powers),) * 2)
        for (row, n), (k, unit) in product(enumerate(self.powers), enumerate(np.eye(d, dtype=int))):
            # The generator is a ∂² + (b + (1 − s) ∂a) ∂.
            terms = [(c * n[k], np.add(n, e) - unit) for e, c in drift[k].items()]
            for e, c in diffusion[k].items():
                terms.append((c * n[k] * (n[k] - 1 + (1 - SHARES[convention]) * e[k]), np.add(n, e) - 2 * unit))
            for c, powers in terms:
                if c:
                    self.matrix[row, self.powers.index(tuple(powers))] += c

    def questions(self, dice: Dice, start: Array, times: list[float]) -> list[Value]:
        values = np.array([expm(t * self.matrix) @ start for t in times])
        spread = math.sqrt(abs(values[-1]).max())
        return [
            Value(f"flow.expect({dice.spell(text_of({n: 1}), 'xy'[: len(n)])})", column, 0.0, spread / 3)
            for n, column in zip(self.powers[1:], values.T[1:], strict=True)
        ]

    def limit(self) -> Array:
        return np.linalg.solve(self.matrix[1:, 1:], -self.matrix[1:, 0])


def _wall_axis(dice: Dice, convention: str, bounded: bool, least: float) -> tuple[dict, dict, tuple[float, float]]:
    """Return a = cx or cx(1 − x), and a drift for which m∞ is like a power above `least` − 1 at each wall."""
    c, share = dice.log_uniform(0.1, 1), SHARES[convention]
    low, high = (typed(c * (dice.log_uniform(least, 5) - 1 + share)) for _ in range(2))
    if bounded:
        return {1: c, 2: -c}, {0: low, 1: -(low + high)}, (0, 1)
    return {1: c}, {0: low, 1: -dice.log_uniform(0.5, 2)}, (0, math.inf)


def _start(dice: Dice, side: tuple[float, float]) -> tuple[str, Array]:
    """Return a start on a line, and its first three moments."""
    if dice.chance(0.4):
        x = dice.uniform(0.2, 0.8)
        return f"fp.Dirac({x})", x ** np.arange(3)
    if side[0]:
        mean, variance = dice.signed(0.2, 1), dice.uniform(0.05, 0.3)
        return f"fp.Gaussian({mean}, {variance})", np.array([1, mean, mean**2 + variance])
    a, b = dice.pick([1, 2, 3, 5]), dice.pick([2, 3, 6])
    if side[1] == 1:
        code = f"fp.Density({dice.spell(f'x^{a - 1}*(1 - x)^{b - 1}')})"
        return code, np.cumprod([1, a / (a + b), (a + 1) / (a + b + 1)])
    return f"fp.Density({dice.spell(f'x^{a - 1}*exp(-{b}*x)')})", np.cumprod([1, a / b, (a + 1) / b])


def pearson(dice: Dice, rtol: float) -> Exercise:
    """Wright–Fisher, Cox–Ingersoll–Ross, geometric Brownian motion, and a Student law with its power tails."""
    convention, times = dice.pick(list(SHARES)), dice.times()
    kind = dice.pick(["jacobi", "laguerre", "student", "geometric"])
    if kind == "student":
        c = dice.log_uniform(0.02, 0.15)
        a, b, side = {0: dice.log_uniform(0.3, 1), 2: c}, {0: dice.signed(0.1, 0.5), 1: -1.0}, (-math.inf, math.inf)
    elif kind == "geometric":
        a, b, side = {2: dice.log_uniform(0.01, 0.08)}, {1: dice.signed(0.02, 0.3)}, (0, math.inf)
    else:
        a, b, side = _wall_axis(dice, convention, kind == "jacobi", 0.15)
    a, b = ({(n,): c for n, c in one.items()} for one in (a, b))
    walls = "" if side[0] else f", box=(0, {'1' if side[1] == 1 else 'np.inf'}), boundary='reflect'"
    coefficients = f"diffusion={dice.spell(text_of(a))}, drift={dice.spell(text_of(b))}, convention={convention!r}"
    (code, start), moments = _start(dice, side), Moments([a], [b], convention)
    setup = [
        f"problem = fp.Problem(None, {coefficients}{walls})",
        f"flow = fp.solve(problem, {code}, {times}, rtol={rtol})",
    ]
    questions = moments.questions(dice, start, times)
    if kind != "geometric":
        questions.append(Value("flow.equilibrium.expect(['x', 'x^2'])", moments.limit(), 0.0, 0.3))
    if kind in ("jacobi", "laguerre"):
        questions.append(Value("flow.equilibrium.spectrum(2)", -moments.matrix.diagonal()[1:]))
    return Exercise(setup, questions)


def pearson_plane(dice: Dice, rtol: float) -> Exercise:
    """A variance x that drives the noise of y, or constant diffusions that differ between the axes."""
    convention, times, rate = dice.pick(list(SHARES)), dice.times(0.2, 0.6), dice.log_uniform(0.7, 2)
    pull = {(0, 1): -rate, (1, 0): dice.signed(0.2, 1)}
    mean, variance = dice.signed(0.1, 0.5), dice.uniform(0.1, 0.3)
    bell = f"exp(-(y - {mean})^2/{2 * variance})"
    if dice.chance(0.3):
        diffusion = [{(0, 0): dice.log_uniform(0.2, 1.5)} for _ in range(2)]
        drift, walls = [{(1, 0): -1.0, (0, 1): dice.signed(0.1, 0.6)}, pull], ""
        shape, first = "exp(-2*x^2)", [1, 0, 0.25]
    else:
        a, b, _ = _wall_axis(dice, convention, True, 0.5)
        diffusion = [
            {(n, 0): c for n, c in a.items()},
            {(0, 0): dice.uniform(0.2, 0.6), (1, 0): dice.uniform(0.1, 0.6)},
        ]
        drift = [{(n, 0): c for n, c in b.items()}, pull]
        walls, shape, first = (
            ", box=[(0, 1), (-np.inf, np.inf)], boundary=['reflect', 'free']",
            "(1 + x)",
            [1, 5 / 9, 7 / 18],
        )
    D, b = (", ".join(dice.spell(text_of(one), "xy") for one in both) for both in (diffusion, drift))
    setup = [
        f"problem = fp.Problem(None, diffusion=[{D}], drift=[{b}], convention={convention!r}{walls})",
        f"flow = fp.solve(problem, fp.Density({dice.spell(f'{shape}*{bell}', 'xy')}), {times}, rtol={rtol})",
    ]
    moments, second = Moments(diffusion, drift, convention), [1, mean, mean**2 + variance]
    start = np.array([first[i] * second[j] for i, j in moments.powers])
    return Exercise(setup, dice.some(moments.questions(dice, start, times), 3))


class Layers:
    """Continuous piecewise polynomials for ∫a u′v′ dμ = λ∫uv dμ, where μ = a⁻ˢ exp ∫b/a is the steady state."""

    def __init__(self, edges: list[float], pieces: list[str], drift: str, convention: str, degree: int) -> None:
        nodes, weights = legendre.leggauss(3 * degree)
        # Two ramps, and the integrals of Legendre's polynomials, which vanish at both ends.
        shapes = [
            legendre.Legendre([0.5, -0.5]),
            *(legendre.Legendre.basis(k).integ(lbnd=-1) for k in range(1, degree)),
        ]
        shapes.append(legendre.Legendre([0.5, 0.5]))
        size, work, parts = degree * len(pieces) + 1, 0.0, []
        for k, ((lo, hi), piece) in enumerate(zip(pairwise(edges), pieces, strict=True)):
            half = (hi - lo) / 2
            x = lo + half * (1 + nodes)
            a, (values, slopes) = function(piece)(x) + 0 * x, np.zeros((2, size, len(x)))
            rise = legendre.Legendre.fit(nodes, half * function(drift)(x) / a, 2 * degree, [-1, 1]).integ(lbnd=-1)
            values[k * degree : (k + 1) * degree + 1] = [f(nodes) for f in shapes]
            slopes[k * degree : (k + 1) * degree + 1] = [f.deriv()(nodes) / half for f in shapes]
            parts.append((x, half * weights, a, a ** -SHARES[convention] * np.exp(work + rise(nodes)), values, slopes))
            work += rise(1.0)
        self.x, self.dx, a, density, values, slopes = (
            np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
        )
        self.mass = density * self.dx / (density @ self.dx)
        gram = (values * self.mass) @ values.T
        inverses, modes = eigh(gram, (slopes * a * self.mass) @ slopes.T + gram)
        self.rates, self.modes = (1 / inverses - 1)[::-1], ((modes / np.sqrt(inverses)).T @ values)[::-1]

    def ratios(self, start: str, times: list[float]) -> Array:
        """Return m/m∞ at the nodes, time first."""
        first = function(start)(self.x) * self.dx
        return (np.exp(-np.outer(times, self.rates)) * (self.modes @ first / first.sum())) @ self.modes

    def means(self, f: str, start: str, times: list[float]) -> Array:
        return self.ratios(start, times) @ (self.mass * function(f)(self.x))


def layers(dice: Dice, rtol: float) -> Exercise:
    """Media between walls whose diffusion is smooth, or has kinks, or jumps."""
    convention, times, kind = dice.pick(list(SHARES)), dice.times(), dice.pick(["smooth", "kink", "jumps"])
    base, factor, left, right = (
        dice.log_uniform(0.2, 1),
        dice.log_uniform(0.2, 8),
        dice.uniform(-0.7, -0.1),
        dice.uniform(0, 0.7),
    )
    if kind == "jumps":
        pieces = [f"{base}", f"{base}*{factor}", f"{base}*(1 + x^2)"]
        inner, outer = (f"(1 + (x - {edge})/abs(x - {edge}))/2" for edge in (left, right))
        D = f"{base}*(1 + ({factor} - 1)*{inner} + (1 + x^2 - {factor})*{outer})"
    else:
        D = f"{base}*(1 + {factor}*abs(x - {left}))" if kind == "kink" else f"{base}*exp(sin({factor}*x/2 + {left}))"
        pieces = [D] * 3
    slope, start = typed(base * dice.signed(0.2, 3)), f"exp({dice.signed(0.5, 2)}*x - x^2)"
    force = dice.pick(
        [f"None, drift={dice.spell(f'{slope} - x')}", f"fp.Potential({dice.spell(f'x^2/2 - {slope}*x')})"]
    )
    walls = "box=(-1, 1), boundary='reflect'"
    setup = [
        f"problem = fp.Problem({force}, diffusion={dice.spell(D)}, convention={convention!r}, {walls})",
        f"flow = fp.solve(problem, fp.Density({dice.spell(start)}), {times}, rtol={rtol})",
    ]
    media = [Layers([-1, left, right, 1], pieces, f"{slope} - x", convention, degree) for degree in (20, 28)]
    questions = [
        refined(f"flow.expect({f!r})", lambda k, f=f: media[k].means(f, start, times), 0.3) for f in ("x", "x^2")
    ]
    questions += [
        refined("flow.log_norm(2)", lambda k: np.log1p((media[k].ratios(start, times) - 1) ** 2 @ media[k].mass) / 2),
        refined("flow.equilibrium.spectrum(2)", lambda k: media[k].rates[1:3]),
    ]
    return Exercise(setup, questions)
