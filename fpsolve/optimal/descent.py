"""L-BFGS in a metric that is about half the Hessian. A vector has two rows: itself, and its image under the metric."""

import math
from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array

ITERATIONS, MEMORY, HALVINGS = 300, 12, 25  # of L-BFGS: the most steps, those it remembers, and cuts of each
SLOW = 50  # the last steps, whose fall stands for that of one if the descent does not end
SUFFICIENT = 1e-4  # the share of the predicted fall that a step must reach
LONGEST = 0.5  # step, relative to the function

Objective = Callable[[Array], tuple[float, Array]]  # a value and its gradient


def lbfgs(objective: Objective, point: Array, tolerance: float, steps: int = ITERATIONS) -> tuple[float, Array, float]:
    """Return a local minimum, its place, and the fall that the last step predicted."""
    (value, gradient), pairs, fall = objective(point), list[tuple[Array, Array, float]](), math.inf
    values = [value]
    for _ in range(steps):
        step = -_newton_step(gradient, pairs)
        fall = -inner(step, gradient)
        if not fall > tolerance:
            break
        step *= min(1.0, LONGEST / np.sqrt(inner(step, step)))
        for _ in range(HALVINGS):
            new_value, new_gradient = objective(point + step)
            if new_value <= value + SUFFICIENT * inner(step, gradient) + tolerance:
                break
            step /= 2
        else:
            break
        change = new_gradient - gradient
        if (curvature := inner(step, change)) > 0:
            pairs = [*pairs[1 - MEMORY :], (step, change, curvature)]
        point, value, gradient = point + step, new_value, new_gradient
        values.append(value)
    if len(values) > ITERATIONS:  # a descent this slow has far more left to gain than one step predicts
        fall = max(fall, values[-SLOW] - value)
    return value, point, fall


def _newton_step(gradient: Array, pairs: list[tuple[Array, Array, float]]) -> Array:
    """Apply the inverse Hessian that the pairs of a step and its change of gradient imply: the two-loop recursion."""
    result, shares = gradient.copy(), []
    for step, change, curvature in reversed(pairs):
        shares.append(inner(step, result) / curvature)
        result -= shares[-1] * change
    result /= 2  # on fast modes the Hessian is twice the metric
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        result += (share - inner(change, result) / curvature) * step
    return result


def inner(a: Array, b: Array) -> float:
    return float(a[0] @ b[1])
