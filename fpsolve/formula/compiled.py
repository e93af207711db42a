"""Values of a formula in doubles, and by slower means wherever those overflow or meet 0/0."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from fpsolve.arrays import Array, all_finite, any_nan
from fpsolve.formula.algebra import Node
from fpsolve.formula.elementary import high_precision
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.ranges import may_return, wide_evaluator

_DISTANCES = (1e-30, 1e-60)
_DIRECTIONS = ((1.0, 0.61, 0.37), (0.43, -1.0, 0.79))
_PATIENCE = 32  # points without a limit after which the rest are left as they are


class Compiled:
    """An expression in `variables` and `constants`, with its removable singularities filled in.

    With `balanced`, a value at the origin that has no limit is the mean of two opposite sides.
    """

    def __init__(
        self,
        node: Node,
        variables: Sequence[Node],
        constants: Sequence[Node],
        balanced: bool = False,
    ) -> None:
        self.node, self.symbols, self.balanced = node, (*variables, *constants), balanced
        self.used = [variable in node.symbols for variable in variables]
        self._may_return = may_return(node)
        watchful = np.errstate(all="ignore", over="raise", under="raise" if self._may_return else "ignore")
        self._double = watchful(evaluator(node, self.symbols))
        self._wide = lru_cache(1)(lambda: wide_evaluator(node, self.symbols))
        self._in_context = lru_cache(1)(lambda _: evaluator(node, self.symbols, precise=True))
        self._limit = lru_cache(1024)(self._find_limit)

    @np.errstate(all="ignore")
    def __call__(self, points: Sequence[Array], constants: Sequence[Array]) -> Any:
        """Return the values, broadcast over only those variables that the expression uses."""
        result = self._in_range((*points, *constants))
        if not any_nan(result):
            return result
        result = np.array(result)
        axes = [np.broadcast_to(x if used else 0.0, result.shape) for x, used in zip(points, self.used, strict=True)]
        failures = 0
        for index in np.flatnonzero(np.isnan(result)):
            limit = self._limit(tuple(float(x.flat[index]) for x in axes), tuple(map(float, constants)))
            result.flat[index] = limit
            failures += math.isnan(limit)
            if failures == _PATIENCE:
                break
        return result

    def _in_range(self, values: Sequence[Array]) -> Any:
        """Return the values in plain doubles, unless something left their range on the way."""
        with suppress(FloatingPointError):
            result = self._double(values)
            if not self._may_return or all_finite(result):  # erfc underflows without raising the flag
                return result
        return self._wide()(values)

    def _precise(self, values: Sequence[Any]) -> Any:
        """Return the value in high precision. The numbers of an evaluator belong to one thread's context."""
        return self._in_context(high_precision())(values)

    def _find_limit(self, point: tuple[float, ...], constants: tuple[float, ...]) -> float:
        """Return the value that is approached from every side on which there is one, or NaN."""
        if not all(map(math.isfinite, point)):
            return math.nan
        with suppress(ArithmeticError):  # the NaN may come from rounding alone
            return float(self._precise([*map(high_precision().mpf, (*point, *constants))]))
        far, near = (self._around(point, constants, distance) for distance in _DISTANCES)
        if not far or len(far) != len(near):
            return math.nan
        if all(abs(a - near[0]) <= 1e-13 * abs(near[0]) for a in far + near):
            return float(near[0])
        if all(abs(b) <= 1e-3 * abs(a) for a, b in zip(far, near, strict=True)):
            return 0.0
        if self.balanced and not any(point) and len(near) == 2 * len(_DIRECTIONS):
            mean, coarse = (near[0] + near[1]) / 2, (far[0] + far[1]) / 2
            return float(mean) if abs(mean - coarse) <= 1e-13 * abs(mean) else 0.0
        return math.nan

    def _around(self, point: tuple[float, ...], constants: tuple[float, ...], distance: float) -> list[Any]:
        """Return the real values at `distance` from `point`, in pairs of opposite directions."""
        found, mpf = [], high_precision().mpf
        for direction in _DIRECTIONS:
            for step in (distance, -distance):
                moved = [mpf(x) + step * direction[axis % 3] * (1 + axis // 3) for axis, x in enumerate(point)]
                try:
                    found.append(self._precise([*moved, *map(mpf, constants)]))
                except ArithmeticError:
                    continue
        return found
