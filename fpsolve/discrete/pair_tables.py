"""The kernel of a pair force, at the offsets from the cells to the middles of the links.

A pole, jump or kink at the origin is cut out by a smooth window χ. The rest K(1 − χ) is smooth, so its point values
serve. ∫Kχ m is taken in polar coordinates, with m interpolated from the cells. The grid then sees a smooth problem.
"""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.algebra import Node, number, rebuilt, total
from fpsolve.formula.compiled import Compiled
from fpsolve.formula.enclosure import enclosure_of
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables
from fpsolve.space.blur import tabulate
from fpsolve.space.convolution import offsets
from fpsolve.space.grid import SIDES, Domain, Grid, lengths, scattered
from fpsolve.space.survey import survey
from fpsolve.terms.pairs import nearest_image
from fpsolve.terms.surveys import TIE

EDGE = 1.3  # in cells, the width of the window's edge; the grid shows through by exp(−π² EDGE²) = 6e-8 of a small part
MIDDLE = 4.5 * EDGE  # the radius at which χ = ½, and half that at which it has vanished
STENCIL = 8  # cells of the interpolation on each axis
REACH = int(2 * MIDDLE) + STENCIL // 2 + 2
PANELS, NODES = 20, 8  # each a quarter of the last towards the origin, and Gauss's nodes on each
ANGLES = {2: 48, 3: 24}  # on a great circle
ROUNDING = 1e-2  # of the box: the radius within which a kernel is smoothed to see what else it has
MISMATCH = 1e-9  # relative, between a kernel and its next period


class PairKernel:
    """One component K of a pair force, with the survey `seen` of all that the tables do not take care of."""

    @np.errstate(all="ignore")
    def __init__(self, K: Function, domain: Domain, box: Array) -> None:
        self.K, self.periods, d = K, domain.periods, domain.dimension
        reach = (lengths(box) / np.where(domain.periods, 2, 1))[:, None] * SIDES
        node = K.node(d)
        rounded = node and _rounded(node, d, ROUNDING * lengths(box).min())
        self.is_cut = rounded != node
        if rounded and self.is_cut:
            smooth = Compiled(rounded, variables(d), ())
            enclosure = enclosure_of(((1.0, rounded),), variables(d))
            self.seen = survey(lambda *x: smooth(x, ()) + 0 * sum(x), reach, np.zeros(d), None, enclosure)
            self.seen = self.seen._replace(spacing=np.full(d, np.inf))  # it would be that of the rounding
            is_elsewhere = any(
                abs(f.centre) > 4 * ROUNDING * lengths(box).min() for on in self.seen.features for f in on
            )
            self.is_cut = not (self.seen.rough and (d == 1 and is_elsewhere))
            self.seen = self.seen._replace(rough=self.seen.rough and (is_elsewhere or _has_edges(rounded)))
        if not self.is_cut or self.seen.rough:
            self.seen = survey(K, reach, np.zeros(d), None)
            self._refuse_poles(reach)
        self.has_seam = self._has_seam(reach)

    def table(self, grid: Grid, axis: int) -> Array:
        """Return the weight of cell j in K∗m on the link i of an axis, by the lag i − j."""
        between, spacing = offsets(grid), np.array(grid.spacing)
        half = np.eye(grid.dimension)[axis] / 2
        between = Grid(between.box + (half * spacing)[:, None], between.shape, between.periods)

        def far(*x: Array) -> Array:
            values = self._at_images(*x)
            if not self.is_cut:
                return values
            squares = sum((nearest_image(s, L) / h) ** 2 for s, L, h in zip(x, self.periods, spacing, strict=True))
            return np.asarray(values * (1 - _window(np.sqrt(squares))))

        table = tabulate(far, between, self.seen).reshape(between.shape)
        return table + self._near(grid, axis) if self.is_cut else table

    def _at_images(self, *x: Array) -> Array:
        """Return K at the nearest image. At half a period the two images share the weight."""

        def at(tie: float) -> Array:
            return self.K.finite(
                *(s - L * np.rint(s / L + tie) if L else s for s, L in zip(x, self.periods, strict=True))
            )

        return (at(TIE) + at(-TIE)) / 2 if any(self.periods) else at(0.0)

    def _near(self, grid: Grid, axis: int) -> Array:
        """Return the weights of the cells in ∫Kχ m."""
        d = grid.dimension
        points, weights = _polar_rule(d)
        x = points * np.array(grid.spacing)[:, None]
        values = self._at_images(*x.reshape(d, -1)).reshape(-1, weights.shape[1])
        # Inside the last panel K is taken to follow a power, so that the panels' shares form a geometric series.
        last, before = (abs(values[k : k + NODES] * weights[k : k + NODES]).sum() for k in (0, NODES))
        weighted = values * weights
        weighted[:NODES] /= 1 - (last / before if last < before else 0.0)
        local = np.zeros((2 * REACH + 1,) * d)
        cells, shares = zip(*(_interpolation(d, k, k == axis) for k in range(d)), strict=True)
        for index in np.ndindex(*[STENCIL] * (d - 1)):
            outer = reduce(np.multiply, [shares[k][j] for k, j in enumerate(index)], weighted.ravel())
            place = np.ravel_multi_index((*(cells[k][j] for k, j in enumerate(index)), cells[-1]), local.shape)
            local += np.bincount(place.ravel(), (outer * shares[-1]).ravel(), local.size).reshape(local.shape)
        for n, period in zip(grid.shape, self.periods, strict=True):
            gaps = np.arange(-REACH, REACH + 1)[:, None] - np.arange(1 - n, n)
            local = np.tensordot(local, (gaps % n if period else gaps) == 0, (0, 0))
        return local

    def _has_seam(self, reach: Array) -> bool:
        """Return whether K is no periodic function, so that its nearest image breaks at half a period."""
        x = reach[:, :1] + lengths(reach)[:, None] * scattered(len(reach), 17)[:, 1:]
        here = self.K(*x)
        shifted = (self.K(*x + period * way[:, None]) for period, way in zip(self.periods, np.eye(len(x)), strict=True))
        return not all(abs(there - here).max() <= MISMATCH * abs(here).max() for there in shifted)

    def _refuse_poles(self, reach: Array) -> None:
        """Refuse a pole along a line or away from the origin, unless it is weak enough to be integrated."""
        through = reach[:, :1] + lengths(reach)[:, None] * scattered(len(reach), 2)[:, 1:]
        for axis, found in enumerate(self.seen.features):
            for feature in (f for f in found if not f.radius):
                x = through.repeat(4, axis=1)
                x[axis] = feature.centre + lengths(reach)[axis] * np.array([-1e-5, 1e-5, -1e-7, 1e-7])
                far, near = abs(self.K(*x)).reshape(2, 2).max(axis=1)
                if near > 80 * far + abs(self.K(*through)):
                    raise InputError(
                        f"{self.K.role} is not integrable at {'xyz'[axis]} = {feature.centre:.6g}; smooth its pole"
                    )


def _rounded(node: Node, dimension: int, radius: float) -> Node:
    """Return a formula with r² + radius² in place of r², and on a line likewise for |x| and sign x."""
    axes = variables(dimension)
    squares = {x**2 for x in axes}

    def rounded(part: Node) -> Node:
        if dimension == 1 and part.kind in ("abs", "sign") and _unscaled(part.args[0]) == axes[0]:
            size = (part.args[0] ** 2 + number(radius**2)) ** 0.5
            return size if part.kind == "abs" else part.args[0] * size**-1
        is_square = part.kind == "sum" and {_unscaled(term) for term in part.args} == squares
        if is_square and len({term.parts("product")[0].exact or 1 for term in part.args}) == 1:
            return total(part, rebuilt(part, lambda leaf: number(radius) if leaf in axes else leaf))
        return part

    def at_singular(part: Node) -> Node:
        """Round only where r² stands under a root, a quotient or a logarithm."""
        is_whole = part.kind == "power" and (n := part.args[1].exact) is not None and n > 0 and n.denominator == 1
        if part.kind in ("power", "log") and not is_whole and part.args[0].kind == "sum":
            return Node(part.kind, (rounded(part.args[0]), *part.args[1:]))
        return rounded(part) if part.kind in ("abs", "sign") else part

    return rebuilt(node, at_singular)


def _unscaled(node: Node) -> Node:
    factors = [part for part in node.parts("product") if part.symbols]
    return factors[0] if len(factors) == 1 else node


def _has_edges(node: Node) -> bool:
    return node.kind in ("abs", "sign", "step", "min", "max") or any(map(_has_edges, node.args))


def _window(r: Array) -> Array:
    from scipy.special import erfc

    return np.asarray(erfc((r - MIDDLE) / EDGE) / 2)


@cache
def _polar_rule(d: int) -> tuple[Array, Array]:
    """Return points as columns, and the weights of ∫χ f in shape (radii, directions). Lengths are in cells."""
    gauss: Callable[[int], tuple[Array, Array]] = np.polynomial.legendre.leggauss
    edges, (x, w) = np.append(0.25 ** np.arange(PANELS, 0, -1), np.linspace(1, 2 * MIDDLE, 5)), gauss(NODES)
    halves = np.diff(edges)[:, None] / 2
    r, dr = np.ravel(edges[:-1, None] + halves * (x + 1)), np.ravel(halves * w)
    if d == 1:
        ways, shares = SIDES[None], np.ones(2)
    else:
        angles = 2 * np.pi * (np.arange(ANGLES[d]) + 0.5) / ANGLES[d]
        ways, shares = np.array([np.cos(angles), np.sin(angles)]), np.full(ANGLES[d], 2 * np.pi / ANGLES[d])
    if d == 3:
        z, dz = gauss(ANGLES[d] // 2)
        ways = np.vstack([np.kron(ways, np.sqrt(1 - z**2)), np.tile(z, ANGLES[d])])
        shares = np.outer(shares, dz).ravel()
    return (r[:, None] * ways[:, None]).reshape(d, -1), np.outer(dr * r ** (d - 1) * _window(r), shares)


@cache
def _interpolation(d: int, axis: int, is_staggered: bool) -> tuple[Array, Array]:
    """Return the lags, counted from −REACH, and their Lagrange weights, for each point of the polar rule."""
    x = _polar_rule(d)[0][axis] - is_staggered / 2
    lags = np.floor(x).astype(int) + np.arange(1 - STENCIL // 2, 1 + STENCIL // 2)[:, None]
    others = [[j for j in range(STENCIL) if j != i] for i in range(STENCIL)]
    return lags + REACH, np.array(
        [np.prod([(x - lags[j]) / (i - j) for j in js], axis=0) for i, js in enumerate(others)]
    )
