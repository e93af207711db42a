"""Applying the mean field, which is either a set of small matrices or a Python function.

Loops that need the field are written once. With matrices they run compiled from end to end.
With a function the same source runs in the interpreter, between compiled kernels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numba.extending import overload

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import OPTIONS, UNCOUNTED, F, in_place, kernel, spliced, unsigned
from fpsolve.kernels.lanes import LANES, load, store
from fpsolve.kernels.outer import evaluate, gradient_change
from fpsolve.kernels.vectors import add_multiple, dot

# What a stage does to the masses, with its block of numbers.
SLIDE = 0  # convolve along a line
TURN = 1  # multiply the first axis by a matrix, and move it to the end; doing so on each axis restores the order
SCALE = 2  # multiply each entry by its own number
ADD = 3  # add the result, times one number for each species, to their fields, and begin again from the masses


class Matrices(NamedTuple):
    """The map m ↦ W * m + Σₖ shapeₖ uₖ, with uₖ = probeₖ · m.

    The last `bent` of the uₖ are replaced by ∇g(u), which the `program` gives. With a `base` they are replaced by
    ∇g(base + u) − ∇g(base), and the map takes a change of mass to the change of the field.
    """

    stages: Indices  # of the convolution: a kind, and the rows and columns of its block
    blocks: Array  # flattened, one after the other
    shapes: Array
    probes: Array
    bent: int
    program: Array
    base: Array


Field = Matrices | Callable[[Array], Array]


@spliced
def apply_matrices(field: Matrices, mass: Array, out: Array) -> None:
    """Set `out` to the image of `mass`."""
    for i in range(len(out)):
        out[i] = 0.0
    for k in range(len(field.shapes) - field.bent):
        add_multiple(out, dot(field.probes[k], mass), field.shapes[k])
    if field.bent:
        _add_bent(field, mass, out)
    if len(field.stages) == 2 and field.stages[0, 0] == SLIDE:  # one species on a line needs no workspace
        _add_convolution(field.blocks, mass, out)
    elif len(field.stages):
        _add_stages(field.stages, field.blocks, mass, out)


@kernel
def _add_bent(field: Matrices, mass: Array, out: Array) -> None:
    first, u = len(field.shapes) - field.bent, np.empty(field.bent)
    for k in range(field.bent):
        u[k] = dot(field.probes[first + k], mass)
    if len(field.base):
        slopes = gradient_change(field.program, field.base, u)
    else:
        slopes = evaluate(field.program, u, np.empty(len(field.program)))
    for k in range(field.bent):
        add_multiple(out, slopes[k], field.shapes[first + k])


@kernel
def _add_stages(stages: Indices, blocks: Array, mass: Array, out: Array) -> None:
    values, used = mass, 0
    for k in range(len(stages)):
        kind, rows, columns = stages[k, 0], stages[k, 1], stages[k, 2]
        block, used = blocks[used : used + rows * columns], used + rows * columns
        if kind == TURN:
            values = turned(values.reshape(rows, -1), block.reshape(rows, columns)).ravel()
        elif kind == SCALE:
            for i in range(len(values)):
                values[i] *= block[i]
        elif kind == SLIDE:
            line, values = values, np.zeros(len(values))
            _add_convolution(block, line, values)
        else:
            for s in range(len(block)):
                add_multiple(out[s * len(values) : (s + 1) * len(values)], block[s], values)
            values = mass


@kernel
def turned(values: Array, matrix: Array) -> Array:
    """Return valuesᵀ × matrix, six rows at a time. BLAS takes longer to begin, and its threads change the last bits."""
    (depth, count), columns = values.shape, matrix.shape[1]
    product, flat = np.empty((count, columns)), values.reshape(-1)
    for i in range(0, count, 6):
        last = count - 1  # which stands in for the rows beyond it
        rows = (i, min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last), min(i + 5, last))
        for j in range(0, columns, LANES):
            n = columns - j
            a = b = c = d = e = f = load(matrix, 0, 0)
            for k in range(depth):
                part, at = load(matrix, k * columns + j, n), k * count
                a, b = a + flat[unsigned(at + rows[0])] * part, b + flat[unsigned(at + rows[1])] * part
                c, d = c + flat[unsigned(at + rows[2])] * part, d + flat[unsigned(at + rows[3])] * part
                e, f = e + flat[unsigned(at + rows[4])] * part, f + flat[unsigned(at + rows[5])] * part
            for r, sums in enumerate((a, b, c, d, e, f)):
                store(product, rows[r] * columns + j, n, sums)
    return product


@in_place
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


# It is inlined, since on a small grid passing the matrices takes a noticeable time.
overload(apply_field, strict=False, jit_options=OPTIONS | UNCOUNTED | {"forceinline": True})(
    lambda *_: lambda field, mass, out: apply_matrices(field, mass, out)
)


def for_any_field(function: F) -> F:
    """Run a function, whose first argument is the field, compiled if that field allows it."""
    # Trial steps may overflow; they are rejected afterwards, as in compiled code.
    compiled, interpreted = in_place(function), np.errstate(all="ignore")(function)

    def run(*arguments: Any) -> Any:
        return (compiled if isinstance(arguments[0], Matrices) else interpreted)(*arguments)

    run.__doc__ = function.__doc__
    return cast(F, run)


@for_any_field
def apply_to_rows(field: Field, masses: Array, out: Array) -> None:
    """Set each row of `out` to the field that the same row of `masses` makes."""
    for k in range(len(masses)):
        apply_field(field, masses[k], out[k])
