"""Putting rough functions on a grid.

Point values of a kink or a jump have errors that depend on where in a cell it falls, which no extrapolation
removes. Convolved with a Gaussian about one cell wide, it leaves errors that are plain powers of the spacing.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.sharing import share
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.space.lines import Feature
from fpsolve.space.poles import Pole, log_size, with_poles
from fpsolve.space.survey import Survey

WIDTH = 1.1  # in cells; the grid then shows through by exp(−2π² WIDTH²) = 4e-11
REACH = 10  # cells on each side
NODES = {1: 8, 2: 4}  # of Gauss's rule on a panel; 3 in more dimensions
# On panels that double, n nodes integrate a power to 34⁻ⁿ, which no finer grid improves.
POLE_NODES = {1: 11, 2: 7}
SHALLOW = 1e-6  # in cells: how near a pole the panels go in three dimensions, where their number counts cubed
NONE = np.empty(0)
SCATTER = 64.0  # the range of the lengths of the innermost panel
DEPTHS = np.append(0.0, 2.0 ** np.arange(-3, 19))  # panels in u on which e⁻ᵃᵘ is integrated for 1e-4 < a < 30
HALVINGS = 0.5 ** np.arange(
    -1, 200
)  # in cells: the panels about a feature, of which those above a least length are kept
FEWEST_CUTS = 16  # across a narrow bump
ROUNDED = 1e-11  # of a feature's place: shorter panels would feel the rounding of their nodes
NEAREST = 2e-10  # in cells: how near a kink or a jump the panels go on a line


class Quadrature(NamedTuple):
    """A product rule on the box of a grid: nodes and weights for each axis.

    The node next to a pole stands for all that lies between them. `powers` has the pole's there, and zero elsewhere.
    """

    nodes: Sequence[Array]
    weights: Sequence[Array]
    powers: Sequence[Array] = ()

    @property
    def log_weights(self) -> Array:
        """The logarithms of the product weights, flattened."""
        return _outer_sum([np.log(w) for w in self.weights])

    def for_any_power(self) -> tuple[tuple[Array, ...], Array, Array]:
        """Return nodes, log weights and additions to log f, which together integrate fᵖ for every p.

        The node at the distance δ from a pole is repeated. Its copies stand for the distances δe⁻ᵘ, which no float
        could tell apart, and where log f is less by γu.
        """
        u, du = _panels(DEPTHS, POLE_NODES[1])
        nodes, log_weights = [], []
        for x, w, powers in zip(self.nodes, self.weights, self.powers, strict=True):
            counts = np.where(powers != 0, len(u), 1)
            copies = np.repeat(powers != 0, counts)
            logs = np.repeat(np.log(w * (1 + powers)), counts)
            logs[copies] += np.resize(np.log(du) - u, copies.sum())
            nodes.append(np.repeat(x, counts))
            log_weights.append(logs)
        return tuple(nodes), _outer_sum(log_weights), self.additions(self.powers)

    def additions(self, powers: Sequence[Array]) -> Array:
        """Return the additions −γu of `for_any_power`, for a function with these powers γ at the same poles."""
        u, terms = _panels(DEPTHS, POLE_NODES[1])[0], []
        for own, given in zip(self.powers, powers, strict=True):
            counts = np.where(own != 0, len(u), 1)
            copies, depths = np.repeat(own != 0, counts), np.zeros(counts.sum())
            depths[copies] = np.resize(u, copies.sum())
            terms.append(-np.repeat(given, counts) * depths)
        return _outer_sum(terms)


def quadrature(grid: Grid, features: Sequence[Sequence[Feature]]) -> Quadrature:
    """Return Gauss's rule on the cells, cut at kinks and jumps, and refined on narrow features and towards poles."""
    rules = [_on_axis(grid, axis, found) for axis, found in enumerate(features)]
    return Quadrature(*zip(*rules, strict=True))


def _on_axis(grid: Grid, axis: int, found: Sequence[Feature]) -> tuple[Array, Array, Array]:
    """Return nodes, weights and powers. Within δ of a pole of power γ, the rule is ∫₀ᵟ f = δ f(δ)/(1 + γ)."""
    (lo, hi), n, h = grid.box[axis].tolist(), grid.shape[axis], grid.spacing[axis]
    # All panels shrink with the cells, so that comparing grids shows the error of this rule too. That of the
    # innermost shrinks too slowly for it, so its length, and the power within its doubt, differ from grid to grid.
    phase = math.log2(h) % 1
    graded, scatter = h * HALVINGS, SCATTER**phase
    cuts, gaps = [np.linspace(lo, hi, n + 1)], []
    for feature in found:
        centre, radius = feature.centre, feature.radius
        cuts.append(centre + radius * np.linspace(-1, 1, FEWEST_CUTS + n // 2 if radius else 1))
        if isinstance(feature, Pole):
            inner = min(max(feature.inner, SHALLOW * h * (grid.dimension > 2)) * scatter, h / 4)
            gaps.append((feature, inner))
            steps = np.append(graded[graded > inner], inner)
        elif radius:
            steps = graded[graded > max(radius, ROUNDED * abs(centre))]
        elif grid.dimension == 1:
            steps = graded[graded > scatter * max(NEAREST * h, ROUNDED * abs(centre))]
        else:
            steps = NONE
        cuts += [centre - steps, centre + steps]
    count = (POLE_NODES if gaps else NODES).get(grid.dimension, 3)
    edges = np.unique(np.clip(np.concatenate(cuts), lo, hi))
    x, w = _panels(edges, count)
    for pole, inner in gaps:  # the weights make up for the rounding of nodes next to a pole off the origin
        meant = _panels(edges - pole.centre, count)[0]
        near = abs(meant) > inner
        w[near] *= abs(meant[near] / (x[near] - pole.centre)) ** np.where(meant[near] < 0, *pole.powers)
    powers = np.zeros(len(x))
    for pole, inner in gaps:
        ends, own = pole.centre + inner * np.array([-1.0, 1.0]), np.array(pole.powers)
        own += (own != 0) * min(pole.doubt, (1 + own.min()) / 2) * (2 * phase - 1)
        outside, inside = abs(x - pole.centre) > inner, (lo < ends) & (ends < hi)
        x, powers = np.append(x[outside], ends[inside]), np.append(powers[outside], own[inside])
        w = np.append(w[outside], (abs(ends - pole.centre) / (1 + own))[inside])
    order = x.argsort()
    return x[order], w[order], powers[order]


def spread(grid: Grid, rule: Quadrature, values: Array) -> Array:
    """Share the weighted values at the nodes among nearby cells, by a Gaussian folded back at the walls."""
    for axis, (x, w) in enumerate(zip(rule.nodes, rule.weights, strict=True)):
        n, rows = grid.shape[axis], np.ascontiguousarray(values.reshape(len(x), -1), dtype=float)
        places = (x - grid.axes[axis][0]) / grid.spacing[axis]
        cells = np.arange(math.floor(places.min()) - REACH, math.ceil(places.max()) + REACH + 1)
        folded = cells % n if grid.periods[axis] else np.minimum(cells % (2 * n), (-1 - cells) % (2 * n))
        share(places - cells[0], w, rows, WIDTH, REACH, folded, shared := np.zeros((n, rows.shape[1])))
        values = shared.T  # the next axis comes to the front
    return np.ravel(values)


def tabulate(f: Callable[..., Array], grid: Grid, seen: Survey) -> Array:
    """Return f on the cells, flattened: its point values if it is smooth, and blurred if not."""
    if not seen.rough:
        return f(*grid.points).ravel()
    seen = with_poles(partial(log_size, f), seen, grid.box, is_free=True)
    rule = quadrature(grid, seen.features)
    return spread(grid, rule, f(*open_mesh(rule.nodes))) / grid.cell_volume


def tabulator(grid: Grid, seen: Survey) -> Callable[[Callable[..., Array]], Array]:
    """Return `tabulate` for many functions that have no pole. The rule is found once."""
    if not seen.rough:
        return lambda f: f(*grid.points).ravel()
    rule = quadrature(grid, seen.features)
    return lambda f: spread(grid, rule, f(*open_mesh(rule.nodes))) / grid.cell_volume


def _panels(edges: Array, count: int) -> tuple[Array, Array]:
    """Return the nodes and weights of Gauss's rule between successive edges."""
    points, shares = _gauss(count)
    lengths = np.diff(edges)[:, None]
    return (edges[:-1, None] + lengths * points).ravel(), (lengths * shares).ravel()


def _outer_sum(terms: Sequence[Array]) -> Array:
    return np.ravel(reduce(np.add, open_mesh(terms)))


@cache
def _gauss(count: int) -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
