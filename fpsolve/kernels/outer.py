"""The gradient of a moment energy's outer function, inside compiled steps.

It is needed at one point at a time, so a list of instructions is quick enough, and needs no compiling.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import in_place, kernel

SMALL = 2e-3  # changes of mass below this are taken by interpolation, since a difference would cancel
NODES, BARYCENTRIC = np.array([-1, -0.5, 0.5, 1]) * SMALL, np.array([-1.0, 2.0, -2.0, 1.0])
# In the order of `_operate`, after the two that load a moment and a number.
BINARY = ("add", "multiply", "divide", "power")
OPERATIONS = (
    "axis",
    "number",
    *BINARY,
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
    "sinh",
    "cosh",
    "tanh",
    "atan",
    "abs",
    "sign",
)


def assemble(trees: Sequence[tuple[Any, ...]]) -> Array | None:
    """Return rows (operation, operand, operand) whose last results are the trees, or None if an operation is rare.

    An operand is the index of an earlier row.
    """
    rows: dict[tuple[float, float, float], int] = {}

    def row(name: str, first: float, second: float = 0) -> int:
        return rows.setdefault((OPERATIONS.index(name), first, second), len(rows))

    def result(name: str, *parts: Any) -> int:
        if name in ("axis", "number"):
            return row(name, parts[0])
        operands = [result(*part) for part in parts]
        return reduce(lambda a, b: row(name, a, b), operands) if name in BINARY else row(name, operands[0])

    try:
        zero, results = row("number", 0.0), [result(*tree) for tree in trees]
    except ValueError:
        return None
    return np.array([*rows, *((OPERATIONS.index("add"), k, zero) for k in results)], dtype=float)


@kernel
def evaluate(program: Array, moments: Array, results: Array) -> Array:
    """Run a program, with a place in `results` for each row. Return its last results, one for each moment."""
    for k in range(len(program)):
        operation, first, second = int(program[k, 0]), program[k, 1], program[k, 2]
        if operation < 2:
            results[k] = first if operation else moments[int(first)]
        else:
            results[k] = _operate(operation, results[int(first)], results[int(second)])
    return results[-len(moments) :]


@in_place
def _operate(operation: int, u: float, w: float) -> Any:
    if operation < 6:
        return u + w if operation == 2 else u * w if operation == 3 else u / w if operation == 4 else u**w
    if operation < 9:
        return np.sqrt(u) if operation == 6 else np.exp(u) if operation == 7 else np.log(u)
    if operation < 12:
        return np.sin(u) if operation == 9 else np.cos(u) if operation == 10 else np.sinh(u)
    if operation < 15:
        return np.cosh(u) if operation == 12 else np.tanh(u) if operation == 13 else np.arctan(u)
    return abs(u) if operation == 15 else np.sign(u)


@kernel
def increments(size: float) -> Array:
    """Return rows (s, w) with f(m + δ) − f(m) = Σ w (f(m + sδ) − f(m)), to a relative accuracy at any size of δ.

    The quotient (f(m + sδ) − f(m)) / s is smooth in s. For small δ it is interpolated at s = 1.
    """
    if not 0 < size <= SMALL / 4:
        return np.ones((1, 2))
    rule, total = np.empty((len(NODES), 2)), 0.0
    for j in range(len(NODES)):
        total += BARYCENTRIC[j] / (size - NODES[j])
    for j in range(len(NODES)):
        rule[j, 0], rule[j, 1] = NODES[j] / size, BARYCENTRIC[j] / (size - NODES[j]) * size / (total * NODES[j])
    return rule


@kernel
def gradient_change(program: Array, base: Array, change: Array, size: float) -> Array:
    """Return ∇g(base + change) − ∇g(base), where the masses that moved the moments changed by `size` in all."""
    work, count = np.zeros((4, len(program))), len(base)
    before, point, out = evaluate(program, base, work[0]), work[1, :count], work[2, :count]
    rule = increments(size)
    for j in range(len(rule)):
        for k in range(count):
            point[k] = base[k] + rule[j, 0] * change[k]
        after = evaluate(program, point, work[3])
        for k in range(count):
            out[k] += rule[j, 1] * (after[k] - before[k])
    return out
