"""Array types, and the conversion of users' numbers into arrays."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpsolve.errors import InputError

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.int64]

UNSHARED_DOT = 10_000  # the longest dot product for which OpenBLAS does not wake its threads


def all_finite(values: Array) -> bool:
    """Return whether every value is finite. The sum of squares is the quickest test, unless it overflows."""
    quick = np.size(values) <= UNSHARED_DOT and math.isfinite(np.vdot(values, values))
    return quick or bool(np.isfinite(values).all())


def any_nan(values: Array) -> bool:
    """Return whether some value is NaN. The sum of squares is the quickest test."""
    return math.isnan(np.vdot(values, values) if np.size(values) <= UNSHARED_DOT else values.max())


def row_products(first: Array, second: Array) -> Array:
    """Return first × secondᵀ without BLAS, whose sums over long rows depend on the number of its threads."""
    return np.asarray(np.einsum("ik,jk->ij", first, second))


def flattened(values: Any, shape: tuple[int, ...]) -> Array:
    """Return values that broadcast to a shape as a flat array, which may share their memory."""
    array = np.asarray(values)
    return (array if array.shape == shape else np.broadcast_to(array, shape)).ravel()


def any_masked(value: Any) -> bool:
    """Return whether an array, or a list of them, has masked entries. `np.array` would uncover them."""
    if isinstance(value, list | tuple):
        return any(map(any_masked, value))
    return hasattr(value, "mask") and bool(np.ma.is_masked(value))


def real_array(value: Any, name: str) -> Array:
    """Return `value` as an array of real numbers, or say what is wrong with `name`."""
    try:
        array = np.array(value).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be real numbers, not {value!r:.60}") from None
    if any_masked(value):
        raise InputError(f"{name} must have no masked entries; leave them out, or fill them")
    return array


def finite_array(value: Any, name: str) -> Array:
    """Return `value` as an array of finite real numbers, or say what is wrong with `name`."""
    array = real_array(value, name)
    if not all_finite(array):
        raise InputError(f"{name} must be finite, not {array[~np.isfinite(array)][0]}")
    return array


def positive_number(value: Any, name: str) -> float:
    """Return `value` as one finite number above zero."""
    if type(value) is float and 0 < value < math.inf:
        return value
    array = finite_array(value, name)
    if array.ndim or array <= 0:
        raise InputError(f"{name} must be one positive number, not {value!r:.60}")
    return float(array)


def output_times(times: Any) -> Array:
    """Return `times` as a strictly increasing list that starts at zero or later."""
    array = np.atleast_1d(finite_array(times, "times"))
    if array.ndim != 1 or not array.size:
        raise InputError("times must be a flat list with at least one entry")
    if min(listed := array.tolist()) < 0:
        raise InputError(f"times must not be negative, but one is {array.min():g}; flows start at 0")
    if any(b <= a for a, b in pairwise(listed)):
        raise InputError("times must increase; sort them and drop repeats")
    return array


def whole_number(value: Any, name: str, least: int) -> int:
    """Return `value` as an integer of at least `least`. A float such as 1e5 will do."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r:.60}")
    return int(value)
