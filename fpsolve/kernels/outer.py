"""The gradient of a moment energy's outer function, inside compiled steps.

It is needed at one point at a time, so a list of instructions is quick enough, and needs no compiling.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.compiler import in_place, kernel

BINARY = ("add", "multiply", "divide", "power")
UNARY = ("sqrt", "exp", "log", "sin", "cos", "sinh", "cosh", "tanh", "atan", "abs", "sign")
OPERATIONS = ("axis", "number", *BINARY, *UNARY)
MOMENT, NUMBER, ADD, TIMES, DIVIDE, POWER, SQRT, EXP, LOG, SIN, COS, SINH, COSH, TANH, ATAN, ABS, SIGN = range(17)


def assemble(trees: Sequence[tuple[Any, ...]]) -> Array | None:
    """Return rows (operation, operand, operand) whose last results are the trees, or None if an operation is rare.

    An operand is the index of an earlier row. Row 0 is zero, and stands in for a missing one.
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
    except ValueError:  # from `index`
        return None
    return np.array([*rows, *((ADD, k, zero) for k in results)], dtype=float)


@kernel
def evaluate(program: Array, moments: Array, results: Array) -> Array:
    """Run a program, with a place in `results` for each row. Return its last results, one for each moment."""
    for k in range(len(program)):
        operation, first, second = int(program[k, 0]), program[k, 1], program[k, 2]
        if operation < ADD:
            results[k] = first if operation == NUMBER else moments[int(first)]
        else:
            results[k] = _operate(operation, results[int(first)], results[int(second)])
    return results[-len(moments) :]


@in_place
def _operate(operation: int, u: float, w: float) -> Any:
    if operation <= POWER:
        return u + w if operation == ADD else u * w if operation == TIMES else u / w if operation == DIVIDE else u**w
    if operation <= LOG:
        return np.sqrt(u) if operation == SQRT else np.exp(u) if operation == EXP else np.log(u)
    if operation <= SINH:
        return np.sin(u) if operation == SIN else np.cos(u) if operation == COS else np.sinh(u)
    if operation <= ATAN:
        return np.cosh(u) if operation == COSH else np.tanh(u) if operation == TANH else np.arctan(u)
    return abs(u) if operation == ABS else np.sign(u)


@in_place
def _difference(operation: int, u: float, w: float, du: float, dw: float, value: float) -> Any:
    """Return f(u + du, w + dw) − f(u, w), where `value` is f(u, w), in a form that does not cancel."""
    if operation <= DIVIDE:
        return (
            du + dw
            if operation == ADD
            else du * w + (u + du) * dw
            if operation == TIMES
            else (du - value * dw) / (w + dw)
        )
    near, small = abs(du) < abs(u) / 2, abs(du) < 0.5
    if operation <= SQRT and near:
        power = w if operation == POWER else 0.5
        return value * np.expm1((power + dw) * np.log1p(du / u) + (dw * np.log(u) if dw else 0.0))
    if operation == LOG and near:
        return np.log1p(du / u)
    if operation == ABS and near:
        return np.sign(u) * du
    if operation == EXP and small:
        return value * np.expm1(du)
    if operation in (SIN, COS):
        return 2 * np.sin(du / 2) * (np.cos(u + du / 2) if operation == SIN else -np.sin(u + du / 2))
    if operation in (SINH, COSH):
        return 2 * np.sinh(du / 2) * (np.cosh(u + du / 2) if operation == SINH else np.sinh(u + du / 2))
    if operation == TANH and small:
        return np.sinh(du) / (np.cosh(u) * np.cosh(u + du))
    if operation == ATAN and small:
        return np.arctan(du / (1 + u * (u + du)))
    return _operate(operation, u + du, w + dw) - value


@kernel
def gradient_change(program: Array, base: Array, change: Array) -> Array:
    """Return ∇g(base + change) − ∇g(base), to a relative accuracy however small the change is."""
    values, changes = np.empty(len(program)), np.empty(len(program))
    evaluate(program, base, values)
    for k in range(len(program)):
        operation, first, second = int(program[k, 0]), int(program[k, 1]), int(program[k, 2])
        if operation < ADD:
            changes[k] = change[first] if operation == MOMENT else 0.0
        else:
            changes[k] = _difference(
                operation, values[first], values[second], changes[first], changes[second], values[k]
            )
    return changes[-len(base) :]
