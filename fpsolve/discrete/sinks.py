"""Where mass is lost and born on a grid: the faces in absorbing walls, and the growth on the cells."""

import math
from functools import lru_cache

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.kernels.flux import Links
from fpsolve.kernels.motions.leaking import Faces, exit_rates
from fpsolve.space.grid import Grid

REACH = 5  # links from which that across a wall is extrapolated, so that odd powers of the spacing begin at the seventh


class Sinks:
    """The link across a wall continues those inside, and mass leaves over its first half.

    So the walls take any drift, mean field or diffusion from the links, and their error has even powers of the spacing.
    """

    def __init__(self, regularity: DrivenRegularity, grid: Grid) -> None:
        growth, self.size, self.dimension = regularity.problem.growth, grid.size, grid.dimension
        self._growth = regularity.course(growth, grid) if growth else None
        reach = 1 if regularity.rough else min(REACH, min(grid.shape) - 1)
        self.weights = np.array([(-1.0) ** j * math.comb(reach, j + 1) for j in range(reach)])
        index, rows, walls = np.arange(grid.size).reshape(grid.shape), [np.empty((0, reach + 1), dtype=np.int64)], []
        for axis, end in regularity.domain.absorbing:
            lines = np.moveaxis(index, axis, -1).reshape(-1, grid.shape[axis])
            rows.append((lines[:, ::-1] if end else lines)[:, : reach + 1])
            walls += [2 * axis - end] * len(lines)
        self.cells, self.walls = np.ascontiguousarray(np.concatenate(rows)), np.array(walls, dtype=np.int64)
        self._links = np.minimum(self.cells[:, 1:], self.cells[:, :-1]) + grid.size * (self.walls[:, None] // 2)
        self._outwards = 2.0 * (self.walls % 2) - 1
        self._rates, self._slopes = np.full(len(walls), np.nan), np.zeros(len(walls))
        self._known: tuple[Links, Array] | None = None
        for wall in regularity.walls:
            if (own := self.walls == 2 * wall.axis + wall.end).any():
                self._vanishing(regularity, grid, wall.axis, own)

    def _vanishing(self, regularity: DrivenRegularity, grid: Grid, axis: int, own: Mask) -> None:
        """Where an Itô diffusion a vanishes, it is am that falls to zero, so Δlog a is kept out of the last link."""
        tensor = regularity.problem.diffusion_tensor
        assert tensor and (entry := tensor.entry(axis, axis))
        a = 1 / regularity.power_table(entry, -1, 0.0, grid)[self.cells[own]]
        self._rates[own], self._slopes[own] = a[:, 0] / grid.spacing[axis] ** 2, -np.diff(np.log(a)) @ self.weights

    def growth(self, t: float = 0.0) -> Array:
        """Return r on the cells."""
        return np.zeros(self.size) if self._growth is None else self._growth(t)

    def faces(self, links: Links) -> Faces:
        rate = np.exp(np.log(links.rate.take(self._links)) @ self.weights)
        drift = self._outwards * (links.drift.take(self._links) @ self.weights)
        rate = np.where(np.isnan(self._rates), rate, self._rates)
        return Faces(self.cells, self.weights, rate, drift - self._slopes, self._links, self._outwards)

    def losses(self, links: Links, t: float = 0.0) -> Array:
        """Return κ − r: the rate at which each cell loses mass."""
        return np.bincount(self.cells[:, 0], self._exits(links), self.size) - self.growth(t)

    def through_walls(self, links: Links, masses: Array) -> Array:
        """Return Σκm over each wall, in shape (rows, axes, 2), for rows of masses."""
        shares = self._exits(links)[:, None] * (self.walls[:, None] == np.arange(2 * self.dimension))
        return np.asarray(masses[:, self.cells[:, 0]] @ shares).reshape(len(masses), -1, 2)

    def _exits(self, links: Links) -> Array:
        """Return κ for each face. The same links are mostly asked about many times."""
        if (known := self._known) is None or known[0] is not links:
            known = self._known = links, exit_rates(self.faces(links))
        return known[1]


@lru_cache(16)
def sinks_on(regularity: object, grid: Grid) -> Sinks:
    assert isinstance(regularity, DrivenRegularity)
    return Sinks(regularity, grid)
