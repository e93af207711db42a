"""The mean field of a moment energy g(E phi_1, E phi_2, ...), with as little overhead as Python allows."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from validation.cases import Array, tabulate


class MomentField:
    """The map from the masses of the nodes to sum_i (dg/du_i) phi_i. It is affine if g is `quadratic`."""

    def __init__(self, moments: tuple[tuple[str, ...], str], axes: list[Array]) -> None:
        features, outer = moments
        self.table = np.array([tabulate(feature, axes).ravel() for feature in features])
        self.with_ones = np.vstack([self.table, np.ones(self.table.shape[1])])
        self.gradient, self.hessian, self.quadratic = _derivatives(outer, len(features))

    def __call__(self, mass: Array) -> Array:
        return np.dot(self.gradient(*self.with_ones.dot(mass.ravel()).tolist()), self.table).reshape(mass.shape)

    def derivative(self, mass: Array) -> Array:
        """Return the matrix of the map, linearised at `mass`."""
        return self.table.T.dot(self.hessian(*self.table.dot(mass.ravel()))).dot(self.table)


@cache
def _derivatives(outer: str, count: int) -> tuple[Callable[..., Any], Callable[..., Any], bool]:
    """The gradient takes the total mass last and divides by it, or a small leak would swamp a late norm."""
    import sympy

    g, means, total = sympy.sympify(outer), sympy.symbols(f"u1:{count + 1}"), sympy.Symbol("total")
    gradient = [g.diff(u).subs({v: v / total for v in means}) for u in means]
    hessian = sympy.hessian(g, means)
    return (
        sympy.lambdify([*means, total], gradient, "math", cse=True),
        sympy.lambdify(means, hessian.tolist(), "math"),
        not hessian.free_symbols,
    )
