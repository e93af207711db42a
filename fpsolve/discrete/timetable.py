"""Coefficients that are formulas in t, as instructions and tables on a grid, for `kernels.motions.changing`."""

from collections.abc import Callable
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.conduction import middles
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.formula.functions import Function
from fpsolve.kernels.formulas import Tree
from fpsolve.kernels.motions.changing import OPERATIONS, SWITCH, Formulas
from fpsolve.space.blur import tabulate
from fpsolve.space.grid import Grid
from fpsolve.space.survey import Survey

ZERO, ONE = ("number", 0.0), ("number", 1.0)


class Part(NamedTuple):
    """A part of a formula that does not name t. That of a drift lies on the links along an `axis`."""

    values: Callable[..., Array]
    seen: Survey
    axis: int | None

    def table(self, grid: Grid) -> Array:
        on = grid if self.axis is None else middles(grid, self.axis)
        table = tabulate(self.values, on, self.seen) if self.seen.rough else self.values(*on.points)
        lacking = [(0, n - own) for n, own in zip(grid.shape, on.shape, strict=True)]  # the links at a wall
        return np.ravel(table if on is grid else np.pad(table.reshape(on.shape), lacking, "edge"))


class Timetable:
    """The `Formulas` of some trees, before they are put on a grid. Row k + 1 holds part k."""

    def __init__(self, trees: list[Tree], parts: list[Part]) -> None:
        self.parts, self.numbers, self.program = parts, dict[int, float](), list[tuple[int, int, int, int]]()
        self._rows: dict[Tree, int] = {("time",): 0} | {("table", k): k + 1 for k in range(len(parts))}
        self._varying = set(range(1, len(parts) + 1))  # in space
        self.outputs = [self._row(tree) for tree in trees]

    def on(self, grid: Grid) -> Formulas:
        rows, read = np.zeros((len(self._rows), grid.size)), set(self.outputs)
        for k, part in enumerate(self.parts, 1):
            rows[k] = part.table(grid)
        for k, number in self.numbers.items():
            rows[k] = number
        read.update(k for _, *operands, result in self.program if result in self._varying for k in operands)
        program = [
            (*one, *(grid.size if one[-1] in wide else 1 for wide in (self._varying, read))) for one in self.program
        ]
        return Formulas(np.array(program, dtype=np.int64).reshape(-1, 6), rows, np.array(self.outputs))

    def _row(self, tree: Tree) -> int:
        name, *parts = tree
        if name == "number":
            self.numbers[self._rows.setdefault(tree, len(self._rows))] = parts[0]
        if tree in self._rows:
            return self._rows[tree]
        if name not in OPERATIONS:
            raise _Unsuited
        if name == "multiply":
            parts = [part for part in parts if part != ONE] or [ONE]
        operation, operands = OPERATIONS.index(name), list(map(self._row, parts))
        return reduce(partial(self._result, operation), operands * (1 if operation <= SWITCH else 2))

    def _result(self, operation: int, first: int, second: int) -> int:
        if (key := (operation, first, second)) not in self._rows:
            self._rows[key] = len(self._rows)
            self.program.append((*key, self._rows[key]))
            if self._varying & {first, second}:
                self._varying.add(self._rows[key])
        return self._rows[key]


class _Unsuited(Exception):
    """A coefficient has to be evaluated in Python."""


@lru_cache(4)
def timetable_of(regularity: DrivenRegularity) -> Timetable | None:
    """Return the timetable, or None if something changes with time that compiled code cannot follow."""
    problem, parts = regularity.problem, list[Part]()
    drifts = problem.drift if any(b.timed for b in problem.drift) else ()
    if problem.feels_law or regularity.crowding or regularity.walls or (drifts and regularity.has_seam):
        return None
    if not problem.conserves_mass or any(f.timed for f in problem.coefficients):
        return None

    def tree(f: Function, seen: Survey | None, axis: int | None = None) -> Tree:
        if seen is None or callable(f.source):
            raise _Unsuited
        found, own, is_linear = f.in_time(regularity.domain.dimension, len(parts))
        if seen.rough and not is_linear:  # only then is it the same to blur its parts
            raise _Unsuited
        parts.extend(Part(values, seen, axis) for values in own)
        return found

    try:
        D, plain = problem.schedule, Survey.plain(regularity.domain.dimension)
        speed = ("divide", tree(D, plain), ("number", problem.diffusion)) if isinstance(D, Function) else ONE
        moving = [
            ("multiply", ("number", c / problem.diffusion), tree(V, regularity.settled.get(V)))
            for c, V in regularity.moving
        ]
        pushes = [tree(b, regularity.settled.get(b), k) if b.timed else ZERO for k, b in enumerate(drifts)]
        return Timetable([speed, ("add", *moving) if moving else ZERO, *pushes], parts)
    except _Unsuited:
        return None
