"""Gradients of callables, whose length scale is unknown, by extrapolated central differences."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fpsolve.arrays import Array

_ORDER = 5  # columns of the Richardson table
_STEPS = 90
_RATIO = 1.8793  # no simple fraction, so that successive steps are not all multiples of a period
_TOLERANCE = 1e-12
_EPS = float(np.finfo(np.float64).eps)

Shifted = Callable[[float, Any], Array]  # f with some of the points moved along one axis


@np.errstate(all="ignore")
def numerical_gradient(f: Callable[..., Any], *coordinates: Array) -> tuple[Array, ...]:
    """Return the partial derivatives of the vectorised `f`, to about 1e-11 of their size if it is smooth."""
    points = np.broadcast_arrays(*(np.asarray(x, dtype=np.float64) for x in coordinates))
    flat = [x.ravel() for x in points]

    def along(axis: int) -> Shifted:
        def shifted(step: float, chosen: Any) -> Array:
            moved = [x[chosen] + (step if k == axis else 0.0) for k, x in enumerate(flat)]
            return np.asarray(f(*moved), dtype=np.float64) + np.zeros(len(moved[0]))

        return shifted

    centre = along(0)(0.0, slice(None))
    return tuple(
        _derivative(along(axis), centre, _first_step(along(axis), centre, x)).reshape(points[0].shape)
        for axis, x in enumerate(flat)
    )


def _largest(values: Array) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0.0))


def _first_step(shifted: Shifted, centre: Array, x: Array) -> float:
    """Return a step on the scale of the points, or a longer one if f hardly changes over that."""
    first = (_largest(x) or 1.0) / _RATIO
    for growth in range(20):
        step = first * 16.0**growth
        if _largest(shifted(step, slice(None)) - centre) > 1e-2 * _largest(centre):
            return step
    return first


def _derivative(shifted: Shifted, centre: Array, step: float) -> Array:
    """Shrink h, and extrapolate (f(x+h) - f(x-h)) / 2h in h^2, until each point has settled.

    The mean (f(x+h) + f(x-h)) / 2 is extrapolated too and must reproduce f(x); otherwise a step that
    jumps over a narrow feature would look converged. A point that never settles keeps its best value.
    """
    result, best = np.full(centre.size, np.nan), np.full(centre.size, np.inf)
    active = np.flatnonzero(np.isfinite(centre))
    row: list[Array] = []
    steps: list[float] = []
    for _ in range(_STEPS):
        if not active.size:
            break
        mantissa, exponent = math.frexp(step)
        step = math.ldexp(round(mantissa * 2**16), exponent - 16)  # few digits, so that x + h is not rounded
        steps.append(step)
        middle = centre[active]
        right, left = shifted(step, active) - middle, shifted(-step, active) - middle
        previous, row = row, [np.array([(right - left) / (2 * step), (right + left) / 2])]
        for column, coarse in enumerate(previous[:_ORDER], start=1):
            row.append(row[-1] + (row[-1] - coarse) / ((steps[-1 - column] / step) ** 2 - 1))
        if len(previous) >= _ORDER:
            slope, change = row[-1][0], np.abs(right) + np.abs(left)
            defect = np.abs(slope - previous[-1][0]) * step + np.abs(row[-1][1]) + _EPS * change
            relative = np.minimum(defect / np.abs(slope * step), 1.0)
            # Where f no longer changes it is either flat or rounded; only a good earlier slope tells.
            flat = change == 0
            settled = ~flat & (defect <= _TOLERANCE * np.abs(slope * step) + 8 * _EPS * np.abs(middle))
            better = np.where(flat, best[active] > 1e-3, settled | (relative <= best[active]))
            result[active[better]] = np.where(flat, 0.0, slope)[better]
            best[active[better]] = relative[better]
            going = ~(settled | flat)
            active, row = active[going], [entry[:, going] for entry in row]
        step /= _RATIO
    return result
