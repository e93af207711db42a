"""Shapes that suit no box or grid: curved valleys, flows under power tails, and regions with curved edges."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import beta, roots_legendre
from scipy.stats import ncx2, norm, rice

from validation.cases import Array
from validation.survey.dice import Dice, typed
from validation.survey.questions import Exercise, Value

HERMITES, LEGENDRES = (70, 90), (420, 520)  # two sizes of each reference
CONTOUR = 24  # points on Talbot's contour, which leave 1e-13
FARTHEST = 150.0  # in widths of a power tail; no flow here gets so far


def curved_valleys(dice: Dice, rtol: float) -> Exercise:
    """V/D = x²/2 + (y − bx² − cx)²/(2s²), from a Gaussian."""
    d, b, c, s = dice.diffusion(), dice.signed(0.2, 0.7), dice.pick([0, dice.signed(0.1, 0.6)]), dice.uniform(0.35, 0.8)
    mean, variance = [dice.pick([0, dice.signed(0.1, 0.6)]) for _ in "xy"], typed(s**2 * dice.uniform(0.4, 1))
    times = [typed(t / d) for t in dice.times(0.3, 1.2)]
    rough, fine = (valley_flow(b, c, s, mean, variance, d * np.array(times), size) for size in HERMITES)
    potential = dice.spell(f"{d}*(x^2 + (y - {b}*x^2 - {c}*x)^2/{s}^2)/2", "xy")
    problem = f"fp.Problem(fp.Potential({potential}), diffusion={d})"
    asked = {"log_norm(2)": 0.0, "expect('x')": 1.0, "expect('y')": 1.0}
    return Exercise(
        [f"flow = fp.solve({problem}, fp.Gaussian({mean}, {variance}), {times}, rtol={rtol})"],
        [
            Value(f"flow.{q}", fine[k], abs(fine - rough)[k] + 1e-12, scale)
            for k, (q, scale) in enumerate(asked.items())
        ],
    )


def valley_flow(b: float, c: float, s: float, mean: list[float], variance: float, times: Array, size: int) -> Array:
    """Return log‖h‖₂, E x and E y at D = 1, by Galerkin's method.

    Under m∞, x and z = (y − bx² − cx)/s are independent normals. The basis is their Hermite polynomials, and the
    Dirichlet form is E[(∂ₓf − (2bx + c)∂_z f/s)² + (∂_z f/s)²].
    """
    down, one = sparse.diags(np.sqrt(np.arange(1, size + 1)), 1).tocsr()[:, :size], sparse.eye(size + 1, size)
    slope = 2 * b * (down + sparse.diags(np.sqrt(np.arange(1, size + 1)), -1, (size + 1, size))) + c * one
    along, across = sparse.kron(down, one) - sparse.kron(slope, down) / s, sparse.kron(one, down) / s
    form = (along.T @ along + across.T @ across).tocsc()
    nodes = np.linspace(-1, 1, 2 * size) * (4.5 + size / 40)  # h₀ is not in L², so its far tails are cut off
    weights = np.exp(-(nodes**2) / 2)
    x, y = (centre + math.sqrt(variance) * nodes for centre in mean)
    z, weights = (y - (b * x**2 + c * x)[:, None]) / s, weights / weights.sum()
    start = ((_hermites(x, size) * weights) @ (_hermites(z, size) @ weights).T).ravel()
    flow = np.array([_decayed(form, start, t).reshape(size, size) for t in times])
    x_mean, squares = flow[:, 1, 0], 1 + math.sqrt(2) * flow[:, 2, 0]
    return np.array([np.log((flow**2).sum(axis=(1, 2))) / 2, x_mean, s * flow[:, 0, 1] + b * squares + c * x_mean])


def _hermites(x: Array, size: int) -> Array:
    rows = [np.ones_like(x), x]
    for n in range(1, size - 1):
        rows.append((x * rows[n] - math.sqrt(n) * rows[n - 1]) / math.sqrt(n + 1))
    return np.array(rows)


def _decayed(form: sparse.csc_matrix, start: Array, t: float) -> Array:
    """Return exp(−tA) start, on the contour of Trefethen, Weideman and Schmelzer (2006)."""
    angles = math.pi * np.arange(1, CONTOUR, 2) / CONTOUR
    places = CONTOUR * (0.5017 * angles / np.tan(0.6407 * angles) - 0.6122 + 0.2645j * angles)
    slopes = 0.5017 * (1 / np.tan(0.6407 * angles) - 0.6407 * angles / np.sin(0.6407 * angles) ** 2) + 0.2645j
    shifted = (t * form + z * sparse.identity(len(start), format="csc") for z in places)
    solved = [splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01).solve(start + 0j) for matrix in shifted]
    return 2 * ((np.exp(places) * slopes) @ np.array(solved)).imag


def power_flows(dice: Dice, rtol: float) -> Exercise:
    """V/D = a log(1 + ((x − c)/w)²), from a Gaussian."""
    d, a, w, c = dice.diffusion(), dice.uniform(0.8, 5), dice.log_uniform(0.5, 2), dice.pick([0, dice.signed(0.2, 3)])
    mean, variance = typed(c + w * dice.signed(0, 3)), typed(w**2 * dice.log_uniform(0.1, 1))
    times, p = [typed(t * w**2 / d) for t in dice.times(0.2, 6)], dice.pick([1.5, 3, 4])
    scaled = (mean - c) / w, variance / w**2, np.array(times) * d / w**2
    rough, fine = (power_flow(a, *scaled, p, size) for size in LEGENDRES)
    problem = f"fp.Problem(fp.Potential({dice.spell(f'{d}*{a}*log(1 + ((x - {c})/{w})^2)')}), diffusion={d})"
    asked = {"log_norm(2)": 0.0, f"log_norm({p})": 0.0, "entropy()": 0.0, f"expect('(x - {c})/{w}')": 1.0}
    return Exercise(
        [f"flow = fp.solve({problem}, fp.Gaussian({mean}, {variance}), {times}, rtol={rtol})"],
        [
            Value(f"flow.{q}", fine[k], abs(fine - rough)[k] + 1e-10, scale)
            for k, (q, scale) in enumerate(asked.items())
        ],
    )


def power_flow(a: float, mean: float, variance: float, times: Array, p: float, size: int) -> Array:
    """Return log‖h‖₂, log‖h‖_p, the entropy and E x for m∞ ∝ (1 + x²)⁻ᵃ and D = 1, on Gauss points in asinh(x/2)."""
    s, weights = roots_legendre(size)
    barycentric = (-1.0) ** np.arange(size) * np.sqrt((1 - s**2) * weights)
    derivative = barycentric / barycentric[:, None] / (s[:, None] - s + np.eye(size)) - np.eye(size)
    derivative -= np.diag(derivative.sum(axis=1))
    stretch = math.asinh(FARTHEST / 2)
    x, slopes = 2 * np.sinh(stretch * s), 2 * stretch * np.cosh(stretch * s)
    limit = (1 + x**2) ** -a / beta(0.5, a - 0.5)
    roots = np.sqrt(masses := limit * slopes * weights)
    gradient = derivative / slopes[:, None] + np.diag(a * x / (1 + x**2))  # of h√m∞, times 1/√m∞
    sizes = np.sqrt(slopes * weights)
    _, rates, modes = np.linalg.svd(sizes[:, None] * gradient / sizes)
    start = modes @ (roots * norm.pdf(x, mean, math.sqrt(variance)) / limit)
    h = (np.exp(-np.outer(times, rates**2)) * start) @ modes / roots
    h = np.where(h * roots > 1e-13, h, 1e-300)  # the rest is round-off
    return np.array([np.log(h**2 @ masses) / 2, np.log(h**p @ masses) / p, h * np.log(h) @ masses, h * x @ masses])


def regions(dice: Dice, rtol: float) -> Exercise:
    """Means of functions that jump or kink along curves, under the normal laws of a flow in a round well."""
    d, k, start = dice.diffusion(), dice.log_uniform(0.5, 2), dice.log_uniform(0.1, 0.8)
    mean, times = [dice.signed(0, 1.5) for _ in "xy"], [0, *dice.times()][dice.pick([0, 1, 1]) :]
    decay = np.exp(-k * np.array([*times, np.inf]))
    (x, y), spread = np.outer(mean, decay), np.sqrt(d / k + (start - d / k) * decay**2)
    a, b, radius = *(dice.pick([0, dice.signed(0.1, 1)]) for _ in "xy"), dice.log_uniform(0.1, 2)
    square, offset, u = f"(x - {a})^2 + (y - {b})^2", np.hypot(x - a, y - b) / spread, dice.signed(0.2, 3)

    def disc(r: float) -> Array:
        return ncx2.cdf((r / spread) ** 2, 2, offset**2)

    width = spread * math.hypot(1, u)
    along, across = (x + u * y - a) / width, (y - u * x - b) / width
    truths = {
        f"{square} < {radius}^2": disc(radius),
        f"({square} > {radius}^2)*({square} < ({radius} + 0.3)^2)": disc(radius + 0.3) - disc(radius),
        f"x + {u}*y > {a}": norm.cdf(along),
        f"(x + {u}*y > {a})*(y - {u}*x > {b})": norm.cdf(along) * norm.cdf(across),
        f"max(x + {u}*y - {a}, 0)": width * (along * norm.cdf(along) + norm.pdf(along)),
        f"(sqrt({square}) > {radius})*sqrt({square})": np.array(
            [rice.expect(args=(o,), scale=s, lb=radius, epsabs=1e-13) for o, s in zip(offset, spread, strict=True)]
        ),
    }
    problem = f"fp.Problem(fp.Potential({dice.spell(f'{k}*(x^2 + y^2)/2', 'xy')}), diffusion={d})"
    questions = []
    for f in dice.some(list(truths), 2):
        questions.append(Value(f"flow.expect({f!r})", truths[f][:-1], 1e-12, 0.1))
        questions.append(Value(f"flow.equilibrium.expect({f!r})", truths[f][-1], 1e-12, 0.1))
    return Exercise([f"flow = fp.solve({problem}, fp.Gaussian({mean}, {start}), {times}, rtol={rtol})"], questions)
