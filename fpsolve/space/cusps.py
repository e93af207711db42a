"""Logarithmic poles of a potential, V/D = −γ log s + …, at which the density has a pole or a zero sᵞ."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.space.blur import quadrature, spread
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.space.poles import Pole, with_poles
from fpsolve.space.survey import Survey


def pole_correction(log_gibbs: Callable[..., Array], grid: Grid, seen: Survey) -> Array:
    """Return what to add to the blurred table of V/D, so that the cells at its poles hold their share of the mass.

    `log_gibbs` is −V/D. With G for the blur, it is G(log sᵞ) − log G(sᵞ).
    Otherwise the error is like h^(1 + γ), and 1 + γ can be tiny.
    """
    features = with_poles(log_gibbs, seen, grid.box, is_free=True, zeros=True).features
    corrections = []
    for axis, found in enumerate(features):
        line = Grid(grid.box[axis : axis + 1], grid.shape[axis : axis + 1], grid.periods[axis : axis + 1])
        poles = [f for f in found if isinstance(f, Pole) and any(f.powers)]
        rule = quadrature(line, [poles])
        logs = sum(map(partial(_log_power, rule.nodes[0], line), poles), np.zeros(len(rule.nodes[0])))
        plain = rule._replace(weights=[rule.weights[0] * (1 + rule.powers[0])])  # ∫₀ᵟ log s = δ (log δ − 1)
        blurred_log, blurred = spread(line, plain, logs - rule.powers[0]), spread(line, rule, np.exp(logs))
        corrections.append(blurred_log / line.cell_volume - np.log(blurred / line.cell_volume))
    return np.ravel(sum(open_mesh(corrections)))


def _log_power(x: Array, line: Grid, pole: Pole) -> Array:
    """Return log sᵞ. On a circle s is the chord, and a pole on the seam is met twice."""
    period, (left, right) = line.periods[0], pole.powers
    if not period:
        return np.asarray(np.where(x < pole.centre, left, right) * np.log(abs(x - pole.centre)))
    seam = abs(line.box[0] - pole.centre).min() < pole.outer
    return np.asarray((left + right) / (4 if seam else 2) * np.log(abs(np.sin(np.pi * (x - pole.centre) / period))))
