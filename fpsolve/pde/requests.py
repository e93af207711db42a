"""Checking the arguments of a call of the grid solver."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.arrays import Array, finite_array, positive_number
from fpsolve.errors import InputError
from fpsolve.model.equation import Equation, equation_of
from fpsolve.model.laws import Law, as_law
from fpsolve.model.populations import Populations
from fpsolve.space.grid import Domain, within_memory

if TYPE_CHECKING:
    pass

LOOSEST = 0.03  # a tolerance beyond which the grids would be too coarse for their differences to bound anything


def grid_domain(problem: Any, law: Law | None) -> Domain:
    """Return the domain of a problem that grids can solve."""
    return equation_of(problem, [] if law is None else [law]).domain


def laws_of(problem: Any, given: Any) -> list[Law]:
    """Return a start or a guess for each species of a problem."""
    return problem.laws(given) if isinstance(problem, Populations) else [as_law(given)]


def refuse_fixed_grids(equation: Equation) -> None:
    """Refuse cells or steps that the caller has fixed, where several species share a solve."""
    if equation.populations is not None:
        raise InputError("populations choose their own cells and steps; leave out cells, dt and method='euler'")


def tolerance(rtol: Any) -> float:
    """Return a relative tolerance, held to where error bounds still mean something."""
    return min(positive_number(rtol, "rtol"), LOOSEST)


def cell_counts(cells: Any, domain: Domain) -> list[int]:
    """Return one number of cells for each axis."""
    counts = np.atleast_1d(finite_array(cells, "cells"))
    if counts.shape not in ((1,), (domain.dimension,)) or (counts < 2).any() or (counts % 1).any():
        raise InputError(
            f"cells must be a whole number of at least 2, or one for each of the {domain.dimension} axes, "
            f"not {cells!r:.60}"
        )
    return list(within_memory(np.broadcast_to(counts, domain.dimension)))


def transport_order(order: int) -> int:
    """Return the order of a Wasserstein distance."""
    if np.ndim(order) or order not in (1, 2):
        raise InputError(f"the order must be 1 or 2, not {order!r:.60}")
    return int(order)


def first_exponent(q0: Any) -> float:
    """Return the exponent q₀ from which hypercontractivity is measured."""
    first = finite_array(q0, "q0")
    if first.ndim or first == 1:
        raise InputError(f"q0 must be one number other than 1, where every norm is 1, not {q0!r:.60}")
    return float(first)


def one_time(t: Any, name: str) -> float:
    time = finite_array(t, name)
    if time.ndim or time < 0:
        raise InputError(f"{name} must be one time that is not negative, not {t!r:.60}")
    return float(time)


def forward_exponent(q0: Any) -> float:
    """Return a q₀ above one."""
    if (first := first_exponent(q0)) < 1:
        raise InputError(f"the exponent over all starts needs q0 > 1, not {first:g}; for a reverse one use a flow")
    return first


def durations(times: Any) -> Array:
    """Return one time, or a list of them in any order."""
    given = finite_array(times, "times")
    if given.ndim > 1 or not given.size or (given < 0).any():
        raise InputError(f"times must be one number or a flat list, and not negative, not {times!r:.60}")
    return given


def flat_numbers(given: Any, name: str, infinite: bool = False) -> Array:
    """Return one number, or a list of them, as a flat array. They may be `infinite`."""
    ends = None
    if infinite and (plain := _as_floats(given)) is not None and np.isinf(plain).any():
        given, ends = np.where(np.isinf(plain), 0.0, plain), np.atleast_1d(plain)
    numbers = np.atleast_1d(finite_array(given, name))
    if numbers.ndim != 1 or not numbers.size:
        raise InputError(f"{name} must be one number or a flat list of numbers")
    return numbers if ends is None else ends


def _as_floats(given: Any) -> Array | None:
    try:
        numbers = np.asarray(given)
    except (TypeError, ValueError):
        return None
    return numbers if numbers.dtype.kind == "f" else None


def point_rows(points: Any, dimension: int) -> tuple[Array, tuple[int, ...]]:
    """Return points in shape (n, d), and the shape of their values: (n,), or none for a single point."""
    x = finite_array(points, "the points")
    shape = x.shape if dimension == 1 and x.ndim < 2 else x.shape[:-1]
    if len(shape) > 1 or x.size != dimension * np.prod(shape) or not x.size:
        wanted = "(n,)" if dimension == 1 else f"(n, {dimension})"
        raise InputError(f"the points must have the shape {wanted}, with one point or more, not {x.shape}")
    return x.reshape(-1, dimension), shape


def as_exponents(p: Any) -> Array:
    """Return one exponent, or a list of them, as a flat array."""
    return flat_numbers(p, "p")
