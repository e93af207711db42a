"""What a drift and a diffusion a(x, t) make of the links of a grid. All driven schemes take their links from here.

Along each axis the flux is (v − s ∂a) m − a ∂m, where s is the convention's share. Scharfetter and Gummel's link then
has the rate a/Δx² and z = s Δlog a − ∫v/a. With a mobility A, a = AD and v = b − A∇U; without one, v = b − ∇U.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.formula.functions import Function
from fpsolve.kernels.flux import Links, jumps
from fpsolve.model.diffusion import share_of
from fpsolve.space.grid import Grid

T = TypeVar("T")


class Conduction(NamedTuple):
    """The coefficients of one time, relative to plain links with the number D = `problem.diffusion`."""

    speed: Array | float  # a/D, the factor on the rate
    gain: Array | float  # D/a, the factor on a jump of U/D
    push: Array | float  # the rest of z
    inverse: Array | float = 0.0  # 1/a, the factor on the work of a drift

    def applied(self, plain: Links) -> Links:
        """Return the links, given the plain ones in the potential U/D. Their imbalance is left as it is."""
        return plain._replace(rate=plain.rate * self.speed, drift=plain.drift * self.gain + self.push)


class Conductor:
    """The map from a time to the `Conduction` on one grid. Whatever does not depend on time is found once."""

    def __init__(self, regularity: DrivenRegularity, grid: Grid) -> None:
        self.regularity, self.problem, self.grid = regularity, regularity.bare, grid
        self._middles = [middles(grid, axis) for axis in range(grid.dimension)]
        self._drifts = list(map(regularity.course, self.problem.drift, self._middles))
        self._work = _once_unless(any(b.timed for b in self.problem.drift), self._work_at)
        self._walls = _once_unless(self.problem.timed, regularity.wall_links(grid))
        tensor = self.problem.diffusion_tensor
        self._medium = _once_unless(tensor.timed if tensor else self.problem.timed, self._medium_at)

    def __call__(self, t: float) -> Conduction:
        (speed, gain, push, _), inverse = self._medium(t)
        if self.regularity.walls:
            factor, more = self._walls(t)
            speed, push = speed * factor, push + more
        return Conduction(speed, gain, push - self._work(t) * inverse, inverse)

    def _work_at(self, t: float) -> Array | float:
        """Return ∫b along each link, by the midpoint rule, whose error has only even powers of the spacing."""
        works = [h * b(t) for h, b in zip(self.grid.spacing, self._drifts, strict=False)]
        return self._on_links(works, 0.0) if works else 0.0

    def _medium_at(self, t: float) -> tuple[Conduction, Array | float]:
        """Return the conduction without the drift, and 1/a on the links."""
        problem, grid, axes = self.problem, self.grid, range(self.grid.dimension)
        if (tensor := problem.diffusion_tensor or problem.mobility) is None:
            speed = problem.diffusion_at(t) / problem.diffusion
            return Conduction(speed, 1 / speed, 0.0), 1 / problem.diffusion_at(t)
        entries = [f for k in axes if (f := tensor.entry(k, k))]

        def on_links(power: float) -> Array:
            return self._on_links(
                [self._power(f, power, t, on) for f, on in zip(entries, self._middles, strict=True)], 1
            )

        inverse = on_links(-1)
        if problem.mobility:  # the plain links have it in their rates
            speed = problem.diffusion_at(t) / problem.diffusion
            return Conduction(speed, 1 / speed, 0.0), inverse / problem.diffusion_at(t)
        gain = problem.diffusion * inverse
        if not (share := share_of(problem.convention)):
            return Conduction(1 / gain, gain, 0.0), inverse
        # Without a force the steady masses are a⁻ˢ, and a link resists by ∫aˢ⁻¹. Both hold across a jump of a.
        weights = np.array([self._power(f, -share, t, grid) for f in entries])
        layout = np.array([(n, np.prod(grid.shape[k + 1 :], dtype=int), True) for k, n in enumerate(grid.shape)])
        z = -np.array([jumps(layout, np.log(row))[k] for k, row in enumerate(weights)])
        z *= self._on_links([np.ones(on.size) for on in self._middles], 0.0)
        from scipy.special import exprel

        return Conduction(exprel(z) / (weights * on_links(share - 1) * problem.diffusion), gain, z), inverse

    def _power(self, f: Function, power: float, t: float, grid: Grid) -> Array:
        return self.regularity.power_table(f, power, t, grid)

    def _on_links(self, tables: list[Array], closed: float) -> Array:
        """Return tables on the middles as one row for each axis, with the value `closed` at the walls."""
        result = np.full((self.grid.dimension, *self.grid.shape), float(closed))
        for row, table, on in zip(result, tables, self._middles, strict=False):
            row[tuple(map(slice, on.shape))] = table.reshape(on.shape)
        return result.reshape(self.grid.dimension, -1)


def middles(grid: Grid, axis: int) -> Grid:
    """Return the grid whose cell centres are the middles of the open links along an axis."""
    box, shape, h, walled = grid.box.copy(), list(grid.shape), grid.spacing[axis], not grid.periods[axis]
    box[axis] += (h / 2, -h / 2 if walled else h / 2)
    shape[axis] -= walled
    return Grid(box, shape, grid.periods)


@lru_cache(4)
def conduction_on(regularity: DrivenRegularity, grid: Grid) -> Conduction:
    """Return the conduction at t = 0. An iteration for a mean field asks for it many times."""
    return Conductor(regularity, grid)(0.0)


def _once_unless(timed: bool, at: Callable[[float], T]) -> Callable[[float], T]:
    if timed:
        return at
    value = at(0.0)
    return lambda _: value
