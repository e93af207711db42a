"""Optimal transport between masses on equal cells: exact on a line or a circle, and Knothe's map beyond."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array
from fpsolve.space.grid import Grid
from fpsolve.terms.pairs import nearest_image

LINEAR = 1e-5  # in cells: a displacement below this is lost in the round-off of quantiles, and is linear in m
SMALL_TURN = 1e-6  # of the largest flux: a turn that still changes the cost by far more than round-off


def line_distance(base: Array, mass: Array, change: Array, order: int, periodic: bool) -> float:
    """Return W₁ or W₂, in cells, between two densities that are constant on each cell.

    `change` is mass − base, with all its digits. With G its integral, W₁ = ∫|G|, and W₂² = ∫(F⁻¹ − F_base⁻¹)² du,
    which tends to ∫G²/base. On a circle, mass may also go round: G is then shifted by the best constant.
    """
    if periodic:  # cut where there is least mass, since any that is sent through a gap in error goes far
        cut = int((base + mass).argmin())
        base, mass, change = (np.roll(part, -cut) for part in (base, mass, change))
    left, right = np.append(0.0, change.cumsum()), -np.append(change[::-1].cumsum()[::-1], 0.0)
    sizes = np.append(0.0, abs(change).cumsum())
    flux = np.where(sizes < sizes[-1] / 2, left, right)  # summed from the nearer end, to keep the tails
    size = float(abs(flux).max())
    if not size > 0:
        return size
    shape = flux / size
    if order == 1:
        return size * (_least(lambda c: _area(shape - c)) if periodic else _area(shape))
    resistance = 1 / np.maximum(base, 1e-100)
    middle = (shape[1:] + shape[:-1]) / 2
    middle -= periodic * (middle @ resistance) / resistance.sum()
    costs = (middle**2 + np.diff(shape) ** 2 / 12) * resistance
    if size * (costs @ (abs(middle) * resistance)) < LINEAR * costs.sum():
        return size * float(np.sqrt(costs.sum()))
    base, mass = base + 1e-100, mass + 1e-100  # or the slopes of the quantiles overflow
    squared = _quantile_cost(base, mass, 0.5) + _quantile_cost(base[::-1], mass[::-1], 0.5)
    if periodic:
        squared = min(squared, _least(lambda c: _quantile_cost(base, mass, 1.0, c * size)))
    return float(np.sqrt(squared)) if squared > (1e-4 * LINEAR) ** 2 else np.nan


def knothe_cost(grid: Grid, log_base: Array, log_mass: Array, free: tuple[int, ...], order: int) -> float:
    """Return (∫|T(x) − x|^order d base)^(1/order), which is at least the Wasserstein distance.

    T matches the quantiles of the first axis, then those of the second given the first, and so on.
    """
    source: Array = log_base[None]
    target: Array = log_mass[None]
    squares: Array = np.zeros(1)
    for axis, (n, h) in enumerate(zip(grid.shape, grid.spacing, strict=True)):
        source, target = source.reshape(len(source), n, -1), target.reshape(len(target), n, -1)
        own, other = _scores(source, axis in free), _scores(target, axis in free)
        faces, centres = np.arange(n + 1) - 0.5, (own[:, 1:] + own[:, :-1]) / 2
        places = np.array([np.interp(z, scores, faces) for z, scores in zip(centres, other, strict=True)])
        moves = nearest_image(h * (places - np.arange(n)), grid.periods[axis])
        squares = (squares[:, None] + moves**2).ravel()
        if axis + 1 < grid.dimension:
            source, target = source.reshape(len(squares), -1), _cubic(target, places).reshape(len(squares), -1)
    return float((np.exp(log_base) @ squares ** (order / 2)) ** (1 / order))


def _area(values: Array) -> float:
    """Return ∫|g| for the broken line g through the values, with its changes of sign."""
    a, b = values[:-1], values[1:]
    heights = abs(a) + abs(b)
    return float((heights / 2 + np.minimum(a * b, 0) / np.maximum(heights, 1e-300)).sum())


def _least(cost: Callable[[float], float]) -> float:
    """Return the minimum of a convex function on [−1, 1], whose place is found to a relative accuracy."""
    from scipy.optimize import minimize_scalar

    def stretched(s: float) -> float:
        return cost(SMALL_TURN * np.sinh(s))

    end = np.arcsinh(1 / SMALL_TURN)
    return float(minimize_scalar(stretched, bounds=(-end, end), method="bounded", options={"xatol": 1e-7}).fun)


def _quantile_cost(base: Array, mass: Array, end: float, turn: float | None = None) -> float:
    """Return ∫(F⁻¹(u + turn) − F_base⁻¹(u))² du from 0 to `end`. With a turn, F goes on round the circle."""
    own = np.append(0.0, base.cumsum())
    if turn is None:
        other, first = np.append(0.0, mass.cumsum()), 0
    else:
        once = mass.cumsum()
        other, first = np.concatenate([[-1.0], once - 1, once, once + 1]) - turn, -len(mass)
    knots = np.sort(np.concatenate([own[own < end], other[(other > 0) & (other < end)], [end]]), kind="stable")
    lengths, total = np.diff(knots), 0.0
    for node in (0.5 - 12**-0.5, 0.5 + 12**-0.5):  # Gauss's rule is exact between the knots
        u = knots[:-1] + node * lengths
        moves = np.interp(u, other, first + np.arange(len(other))) - np.interp(u, own, np.arange(len(own)))
        total += lengths @ moves**2 / 2
    return float(total)


def _scores(logs: Array, free: bool) -> Array:
    """Return the distribution function of the middle axis at its faces: on a free axis as nearly linear z-scores."""
    from scipy.special import ndtri

    masses = np.exp(logs - logs.max(axis=(1, 2), keepdims=True)).sum(axis=2)
    masses /= masses.sum(axis=1, keepdims=True)
    zero = np.zeros((len(masses), 1))
    below, above = np.hstack([zero, masses.cumsum(axis=1)]), np.hstack([masses[:, ::-1].cumsum(axis=1)[:, ::-1], zero])
    if not free:
        return below
    return np.asarray(np.copysign(ndtri(np.maximum(np.minimum(below, above), 1e-300)), below - above))


def _cubic(table: Array, places: Array) -> Array:
    """Interpolate each block of the table along its first axis, at that block's row of places."""
    first = np.clip(np.floor(places).astype(int) - 1, 0, max(table.shape[1] - 4, 0))
    s, blocks, nodes = places - first, np.arange(len(table))[:, None], range(min(4, table.shape[1]))
    weights = [np.prod([(s - j) / (k - j) for j in nodes if j != k], axis=0) for k in nodes]
    return np.asarray(sum(w[..., None] * table[blocks, first + k] for k, w in enumerate(weights)))
