"""The space that a problem lives in, uniform grids on it, and measures made of weighted points."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from fpsolve.arrays import Array, Mask, flattened
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.runtime.caching import cached_property
from fpsolve.space.boundaries import Ends, Entry

MAX_CELLS = 20_000_000  # a solve takes about 500 bytes a cell
MOST_TABLES = 8  # of functions, that a grid remembers
SIDES = np.array([-1.0, 1.0])  # the way outwards at the two ends of an axis

Side = tuple[int, int]  # an axis, and the index of its first or last cell
Points = tuple[Array, ...]  # one array per coordinate; they broadcast against each other


def lengths(boxes: Array) -> Array:
    """Return the length of each side of a box, or of several."""
    return np.asarray(boxes[..., 1] - boxes[..., 0])


def encloses(outer: Array, inner: Array) -> bool:
    """Return whether one box holds another."""
    return all(lo <= a and b <= hi for (lo, hi), (a, b) in zip(outer.tolist(), inner.tolist(), strict=True))


def hull(*boxes: Array) -> Array:
    """Return the smallest box around the given ones. Ends that are NaN do not count."""
    stacked = np.array(boxes, dtype=float)
    box: Array = np.fmin.reduce(stacked)
    box[..., 1] = np.fmax.reduce(stacked[..., 1])
    return box


def open_mesh(axes: Sequence[Array]) -> Points:
    """Return the axes shaped so that they broadcast to their tensor product."""
    if len(axes) == 1:
        return (axes[0].ravel(),)
    return tuple([x.reshape((-1,) + (1,) * (len(axes) - 1 - k)) for k, x in enumerate(axes)])


@cache
def scattered(dimension: int, count: int) -> Array:
    """Return, as columns, points that irrational strides spread through the unit cube. The first is the origin."""
    return np.outer(np.sqrt(np.arange(dimension) + 1.5) * np.e, np.arange(count)) % 1


@dataclass(frozen=True, eq=False)
class Domain:
    """A boundary for each end of each axis, and a box of shape (d, 2). At a free end the box is a guess, or NaN."""

    boundaries: tuple[Ends, ...]
    box: Array

    @property
    def dimension(self) -> int:
        return len(self.boundaries)

    @property
    def names(self) -> tuple[Entry, ...]:
        """The boundaries as users write them."""
        return tuple(ends.name for ends in self.boundaries)

    @cached_property
    def has_walls(self) -> bool:
        return any(boundary.is_wall for ends in self.boundaries for boundary in ends)

    @cached_property
    def free(self) -> tuple[int, ...]:
        """The axes that have a free end: lines and half-lines."""
        return tuple(k for k, (low, high) in enumerate(self.boundaries) if low.is_free or high.is_free)

    @cached_property
    def lines(self) -> tuple[int, ...]:
        """The axes that run over the whole line."""
        return tuple(k for k, (low, high) in enumerate(self.boundaries) if low.is_free and high.is_free)

    @cached_property
    def half_lines(self) -> dict[int, float]:
        """The axes that have just one free end, each with the place of its wall."""
        return {k: float(self.box[k, int(self.boundaries[k].low.is_free)]) for k in self.free if k not in self.lines}

    @cached_property
    def free_ends(self) -> tuple[Side, ...]:
        return tuple((k, end) for k in self.free for end in (0, -1) if self.boundaries[k][end].is_free)

    @cached_property
    def absorbing(self) -> tuple[Side, ...]:
        return tuple((k, end) for k, ends in enumerate(self.boundaries) for end in (0, -1) if ends[end].absorbs)

    @cached_property
    def is_unbounded(self) -> Mask:
        """Which axes have a free end."""
        return np.array([low.is_free or high.is_free for low, high in self.boundaries])

    @cached_property
    def is_free(self) -> Mask:
        """Which ends are free, in shape (d, 2)."""
        return np.array([[low.is_free, high.is_free] for low, high in self.boundaries])

    @cached_property
    def periods(self) -> tuple[float, ...]:
        """The period of each axis, or 0 if it has none."""
        sides = zip(self.boundaries, self.box.tolist(), strict=True)
        return tuple(hi - lo if ends.low.wraps else 0.0 for ends, (lo, hi) in sides)

    @cached_property
    def walls(self) -> Array:
        """The box with its free ends at infinity."""
        return self.clip(np.array([-np.inf, np.inf]))

    def wrapped(self, x: Array) -> Array:
        """Return the columns of x, moved by whole periods into the box."""
        x = x.copy()
        for axis in np.flatnonzero(self.periods):
            x[axis] = self.box[axis, 0] + (x[axis] - self.box[axis, 0]) % self.periods[axis]
        return x

    def folded(self, x: Sequence[Array]) -> Points:
        """Return the points mirrored into each half-line. A function of them is the even extension of its own."""
        points = list(x)
        for axis, wall in self.half_lines.items():
            lo, hi = self.walls[axis].tolist()
            points[axis] = np.where((x[axis] < lo) | (x[axis] > hi), 2 * wall - x[axis], x[axis])
        return tuple(points)

    @property
    def centre(self) -> Array:
        """The middle of the box. Where there is none it is the origin, or the nearest point a unit from the wall."""
        centre = np.array([0.0 if math.isnan(lo + hi) else (lo + hi) / 2 for lo, hi in self.box.tolist()])
        for axis in self.half_lines:
            if np.isnan(self.box[axis]).any():
                centre[axis] = np.clip(0.0, *(self.walls[axis] - SIDES))
        return centre

    def completed(self, box: Array) -> Array:
        """Return the domain's own box, with the ends of another where it has none."""
        return np.where(np.isnan(self.box), box, self.box)

    def clip(self, box: Array) -> Array:
        """Return `box` with the domain's own ends where they are not free. One beyond a half-line is moved into it."""
        clipped = np.where(self.is_free, box, self.box)
        if self.half_lines and (outside := lengths(clipped) <= 0).any():
            moved = clipped[..., ::-1] + lengths(box)[..., None] * SIDES
            return np.where(outside[..., None] & self.is_free, moved, clipped)
        return clipped


def within_memory(shape: Iterable[float]) -> tuple[int, ...]:
    """Return the cells on each axis as whole numbers, unless they are too many."""
    counts = tuple(map(int, shape))
    if math.prod(counts) > MAX_CELLS:
        raise InputError(
            f"a grid of {' x '.join(map(str, counts))} cells is too large for memory; "
            f"use at most {MAX_CELLS:,} cells in all"
        )
    return counts


class Grid:
    """Equal cells on a box. `grid[k]` and `grid.axes[k]` are the cell centres along axis k."""

    def __init__(self, box: Array, shape: Sequence[int], periods: Sequence[float]) -> None:
        self.box, self.shape, self.periods = box, within_memory(shape), tuple(periods)
        self.size, self.dimension = math.prod(self.shape), len(self.shape)
        spacing, axes = [], []
        for (lo, hi), n in zip(box.tolist(), self.shape, strict=True):
            spacing.append((hi - lo) / n)
            # Counting from the middle keeps a symmetric grid symmetric to the last bit.
            x = np.arange((1 - n) / 2, n / 2)
            x *= spacing[-1]
            x += (lo + hi) / 2
            axes.append(x)
        self.spacing: tuple[float, ...] = tuple(spacing)
        self.axes: tuple[Array, ...] = tuple(axes)
        self.cell_volume = math.prod(spacing)
        self.points = open_mesh(self.axes)

    def __len__(self) -> int:
        return self.dimension

    def __getitem__(self, axis: int) -> Array:
        return self.axes[axis]

    def __iter__(self) -> Iterator[Array]:
        return iter(self.axes)

    def __repr__(self) -> str:
        sides = " x ".join(f"[{lo:.4g}, {hi:.4g}]" for lo, hi in self.box)
        return f"Grid({' x '.join(map(str, self.shape))} cells on {sides})"

    def measure(self, mass: Array) -> "Measure":
        """Return the measure that puts the given mass at each cell centre."""
        return Measure(self.points, mass.reshape(self.shape), self.periods, grid=self)

    def table(self, f: str | np.ufunc) -> Array:
        """Return a formula or a ufunc at the cell centres. A user's own energy asks for the same few at every step."""
        if (values := self._tables.get(f)) is None:
            values = Function(f).finite(*self.points)
            if len(self._tables) < MOST_TABLES:
                self._tables[f] = values
        return values

    @cached_property
    def _tables(self) -> dict[str | np.ufunc, Array]:
        return {}


@dataclass(frozen=True, eq=False)
class Measure:
    """Weighted points: the cells of a grid, or particles. The coordinates broadcast to the weights."""

    points: Points
    weights: Array
    periods: tuple[float, ...]
    # Within `Populations`: the laws of all, their weights, and the place of this one.
    populations: tuple["Measure", ...] = ()
    shares: tuple[float, ...] = ()
    index: int = 0
    grid: Grid | None = field(default=None, repr=False)  # whose cell centres the points are

    def expect(self, f: FunctionLike) -> float:
        """Return the integral of `f`."""
        if isinstance(f, str | np.ufunc) and self.grid is not None and self.grid.points is self.points:
            return float(np.vdot(self.weights, self.grid.table(f)))
        function = f if isinstance(f, Function) else Function(f)
        return float(np.vdot(self.weights, function.finite(*self.points)))

    def flat_points(self) -> Points:
        """Return the coordinates as flat arrays, in the order of `weights.ravel()`."""
        return tuple(flattened(x, self.weights.shape) for x in self.points)

    @cached_property
    def lumped(self) -> "Measure":
        """A tensor product of points merged into at most three a side, each at its centre of mass."""
        firsts = [np.arange(0, n, -(-n // 3)) for n in self.weights.shape]

        def merge(values: Array) -> Array:
            for axis, first in enumerate(firsts):
                values = np.add.reduceat(values, first, axis)
            return values.ravel()

        mass = merge(self.weights)
        kept = mass > 0
        points = tuple(merge(self.weights * x)[kept] / mass[kept] for x in self.points)
        return Measure(points, mass[kept], self.periods)


def axis_names(dimension: int, kinetic: bool = False) -> list[str]:
    """Return the letters by which formulas and files name the axes of a grid."""
    return list("xv" if kinetic else "xyz")[:dimension]
