"""Bounds over boxes on a function (order 0), the eigenvalues of its Hessian (2), or the norm of other derivatives."""

import itertools
from collections.abc import Mapping

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import Node, call, total
from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.parsed import variables
from fpsolve.proofs.extremes import ROUND_OFF, UNKNOWN, Bounder, Chart, Range, enclosed, intersection
from fpsolve.proofs.singularities import differentiated, mean_value_form, singularities

MOST_CORNERS = 4  # the dimension up to which the 2ᵈ⁻¹ corners of an interval matrix are tried


def entries(node: Node, order: int, dimension: int) -> list[Node]:
    """Return all partial derivatives of one order, row by row."""
    return [differentiated(node, *sorted(axes)) for axes in itertools.product(variables(dimension), repeat=order)]


def _combined(bounds: Array, order: int) -> Array:
    """Return bounds (n, 2) on the derivatives along all unit vectors, from those on the `entries`, (n, count, 2)."""
    if bounds.shape[1] == 1:
        return bounds[:, 0]
    if order != 2:
        return np.outer(np.linalg.norm(abs(bounds).max(axis=2), axis=1), (-1, 1)) * (1 + ROUND_OFF)
    d = round(bounds.shape[1] ** 0.5)
    lo, hi = np.moveaxis(bounds.reshape(-1, d, d, 2), -1, 0)
    return np.column_stack([-_highest_eigenvalue(-hi, -lo), _highest_eigenvalue(lo, hi)])


def _highest_eigenvalue(lo: Array, hi: Array) -> Array:
    """Bound the eigenvalues of the symmetric matrices between lo and hi.

    vᵀAv is largest where Aᵢⱼ is hi if vᵢvⱼ > 0 and else lo, so one matrix for each pattern of signs is enough (Hertz).
    """
    d = lo.shape[1]
    if d <= MOST_CORNERS:
        signs = np.array([(1, *rest) for rest in itertools.product((1, -1), repeat=d - 1)])
        corners = np.where((signs[:, :, None] == signs[:, None])[:, None], hi, lo)
    else:
        corners = np.where(np.eye(d), hi, np.maximum(-lo, hi))[None]
    finite = np.asarray(np.isfinite(corners).all(axis=(2, 3)))
    values = np.linalg.eigvalsh(np.where(finite[..., None, None], corners, 0.0))
    return np.asarray(np.where(finite, values[..., -1] + ROUND_OFF * abs(values).max(axis=-1), np.inf).max(axis=0))


def bounder(node: Node, order: int, chart: Chart, known: Mapping[Node, Range] | None = None) -> Bounder:
    """Return bounds on the derivatives of one order along all unit vectors, with what singularities add to them.

    `known` has bounds on the `entries` that hold in the whole chart.
    """
    axes = variables(len(chart.sides))
    regular = _regular(node, order, chart, known or {})
    singular = [
        (enclosed(place, chart), weight and enclosed(weight, chart))
        for place, weight in (singularities(node, order, axes) if order else ())
    ]
    taylor = mean_value_form(node, order, axes[0]) if len(axes) == 1 else None
    removable = taylor and Enclosure(taylor, axes)

    def bounds(boxes: Array) -> Array:
        found = regular(boxes)
        for place, weight in singular:
            lo, hi = place(boxes).T
            signed = weight(boxes) * (-1, 1) > 0 if weight else True
            found = np.where(((lo <= 0) & (hi >= 0))[:, None] & signed, UNKNOWN, found)
        if removable:
            x = chart.sign * boxes
            from_zero = np.stack([x.min(axis=2, initial=0.0), x.max(axis=2, initial=0.0)], axis=2)
            found[~x.any(axis=(1, 2))] = UNKNOWN  # the tree itself is 0/0 there
            found = intersection([found, removable.over(from_zero)[0]])
        return found

    return bounds


def _regular(node: Node, order: int, chart: Chart, known: Mapping[Node, Range]) -> Bounder:
    """Return the bounds that hold off the singularities."""
    d = len(chart.sides)
    trees = entries(node, order, d)
    parts = {tree: enclosed(tree, chart) for tree in trees}
    discs = []
    if order == 2 and d > 1 and not np.isfinite([known.get(tree, UNKNOWN) for tree in trees]).all():
        # Far out the entries can all be infinite, while the ends of Gershgorin's discs still have a sign.
        radii = [total(*(call("abs", trees[k * d + j]) for j in range(d) if j != k)) for k in range(d)]
        discs = [enclosed(trees[k * d + k] + side, chart) for k, r in enumerate(radii) for side in (-r, r)]

    def bounds(boxes: Array) -> Array:
        values = {tree: part(boxes).clip(*known.get(tree, UNKNOWN)) for tree, part in parts.items()}
        found = _combined(np.stack([values[tree] for tree in trees], axis=1), order)
        if discs:
            ends = np.hstack([disc(boxes) for disc in discs])
            found = intersection([found, np.column_stack([ends.min(axis=1), ends.max(axis=1)])])
        return found

    return bounds
