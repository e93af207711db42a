"""Applying the mean field, which is either a set of small matrices or a Python function.

Loops that need the field are written once, as drivers. With matrices they run compiled from end to end.
With a function the same source runs in the interpreter, between compiled kernels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba.extending import overload

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import F, kernel
from fpsolve.kernels.vectors import add_multiple, dot


class Matrices(NamedTuple):
    """The linear map m ↦ Σᵣ (Aᵣ₁ ⊗ Aᵣ₂ ⊗ …) m + Σₖ shapeₖ (probeₖ · m)."""

    cells: Indices
    products: Array  # row r holds the transposes of Aᵣ₁, Aᵣ₂, …, flattened one after the other; in 1D, the offsets
    shapes: Array
    probes: Array


Field = Matrices | Callable[[Array], Array]


@kernel
def apply_matrices(field: Matrices, mass: Array, out: Array) -> None:
    """Set `out` to the image of `mass`."""
    for i in range(len(out)):
        out[i] = 0.0
    for k in range(len(field.shapes)):
        add_multiple(out, dot(field.probes[k], mass), field.shapes[k])
    for r in range(len(field.products)):
        product = field.products[r]
        if len(field.cells) == 1:
            _add_convolution(product, mass, out)
            continue
        values, used = mass, 0
        for n in field.cells:
            # Each product moves the axis just treated to the end, so the last one restores the order.
            matrix = product[used : used + n * n].reshape(n, n)
            values, used = np.dot(values.reshape(n, -1).T, matrix).ravel(), used + n * n
        add_multiple(out, 1.0, values)


@kernel
def _add_convolution(line: Array, mass: Array, out: Array) -> None:
    """Add Σⱼ W(i − j) massⱼ. The line of offsets stays in the fastest cache, where a matrix would not."""
    n = len(out)
    for j in range(0, n - 3, 4):
        a, b, c, d, window = mass[j], mass[j + 1], mass[j + 2], mass[j + 3], line[n - 4 - j :]
        for i in range(n):
            out[i] += a * window[i + 3] + b * window[i + 2] + c * window[i + 1] + d * window[i]
    for j in range(n - n % 4, n):
        add_multiple(out, mass[j], line[n - 1 - j :])


def apply_field(field: Field, mass: Array, out: Array) -> None:
    """Set `out` to the field that `mass` makes."""
    if isinstance(field, Matrices):
        apply_matrices(field, mass, out)
    else:
        out[:] = field(mass)


@overload(apply_field)  # type: ignore[untyped-decorator]
def _apply_compiled(field: Field, mass: Array, out: Array) -> Any:
    def apply(field: Field, mass: Array, out: Array) -> None:
        apply_matrices(field, mass, out)  # type: ignore[arg-type]

    return apply


def for_any_field(function: F) -> F:
    """Run a driver, whose first argument is the field, compiled if that field allows it."""
    compiled = kernel(function)

    def run(field: Field, *arguments: Any) -> Any:
        if isinstance(field, Matrices):
            return compiled(field, *arguments)
        # Trial steps may overflow; they are rejected afterwards, as in compiled code.
        with np.errstate(all="ignore"):
            return function(field, *arguments)

    run.__doc__ = function.__doc__
    return cast(F, run)
