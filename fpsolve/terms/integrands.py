"""Steps and kinks in what a user's own energy integrates, which its potential need not show.

A sum over the centres of the cells puts a step at the nearest edge. Several grids may share that edge, and then agree
on a wrong number. So the functions that reach `m.expect` are surveyed, and integrated by quadrature if they are rough.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.space.blur import quadrature, spread
from fpsolve.space.grid import Grid, Measure, Points, open_mesh
from fpsolve.space.survey import Survey

MOST_TABLES = 64  # bounds the memory where an integrand changes with the law

Integral = Callable[[Function, Measure], float]


@dataclass(frozen=True, eq=False)
class IntegratingMeasure(Measure):
    """A measure that leaves `expect` to a rule of its own."""

    integral: Integral = field(kw_only=True)

    def expect(self, f: FunctionLike) -> float:
        return self.integral(f if isinstance(f, Function) else Function(f), self)


def with_integral(m: Measure, integral: Integral) -> Measure:
    """Return a lone measure with another rule for `expect`."""
    return IntegratingMeasure(m.points, m.weights, m.periods, grid=m.grid, integral=integral)


def integrands_of(potential: Callable[..., object], m: Measure) -> list[Function]:
    """Return the functions that potential(m, *x) passes to `m.expect`, unless there is one for each point x.

    Those would be the shifts of a kernel, whose kinks the potential of a few point masses has too.
    """

    def recorded(x: Points) -> list[Function]:
        found: list[Function] = []

        def record(f: Function, own: Measure) -> float:
            found.append(f)
            return Measure.expect(own, f)

        potential(with_integral(m, record), *x)
        return found

    points = m.flat_points()
    found = recorded(points)
    return found if found and len(recorded(tuple(np.tile(x, 2) for x in points))) == len(found) else []


class BlurredIntegral:
    """∫f dm with f blurred onto the cells, by a rule that is cut at the features of some surveys."""

    def __init__(self, grid: Grid, surveys: Sequence[Survey]) -> None:
        features = [[one for seen in surveys for one in seen.features[k]] for k in range(grid.dimension)]
        self._grid, self._rule = grid, quadrature(grid, features)
        self._nodes = open_mesh(self._rule.nodes)
        self._tables: dict[bytes, Array] = {}  # by the values, since a callable is made anew at every step

    def __call__(self, f: Function, m: Measure) -> float:
        try:
            values = f.finite(*self._nodes)
        except (InputError, ValueError):  # it may hold an array of values at the centres
            return Measure.expect(m, f)
        if (table := self._tables.get(key := values.tobytes())) is None:
            if len(self._tables) >= MOST_TABLES:
                self._tables = {}
            table = self._tables[key] = spread(self._grid, self._rule, values) / self._grid.cell_volume
        return float(np.vdot(m.weights, table))
