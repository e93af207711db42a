"""Calling a user's Python function on arrays, and checking what it takes and what it returns."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import FpsolveError, InputError

Source = Callable[..., Any]

TRIAL_POINTS = 4096  # for each axis; in 1D they lie 0.3% apart, and cost less than tracing does
ORDERS = ("xy", "xv", "xyz")


def parameters(source: Any) -> list[str]:
    """Return the names of the parameters that a callable leaves open, if it shows them."""
    try:
        names = list(_signature(source).parameters)
    except (TypeError, ValueError):
        return []
    return [name for name in names if not (isinstance(source, partial) and name in source.keywords)]


def _signature(source: Source) -> inspect.Signature:
    return inspect.signature(source.pyfunc if isinstance(source, np.vectorize) else source)


def arity(source: Source, constants: Mapping[str, float], role: str) -> tuple[int, int | None]:
    """Return the least number of coordinates that a callable takes, and the exact number if it is fixed."""
    if isinstance(source, np.ufunc):
        return source.nin, source.nin
    try:
        signature = _signature(source)
    except (TypeError, ValueError):
        return 0, None
    try:
        signature.bind_partial(**constants)
    except TypeError as error:
        raise InputError(f"{role} {error}; give only the constants that it takes") from None
    free = [p for p in signature.parameters.values() if p.name not in constants]
    required = [p for p in free if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    names = [p.name for p in required]
    for order in map(list, ORDERS):
        if sorted(names) == sorted(order) and names != order:
            raise InputError(f"{role} takes ({', '.join(names)}), but is given ({', '.join(order)}); reorder them")
    if names[:1] == ["t"] and len(names) > 1:
        raise InputError(f"{role} takes 't' first; the time comes last, and only in a potential or a drift")
    for parameter in required:
        if parameter.name == "t" and len(required) > 1:
            raise InputError(f"{role} takes 't', but only a potential, a drift and the diffusion may depend on time")
        if parameter.kind == parameter.KEYWORD_ONLY:
            raise InputError(f"{role} needs the keyword {parameter.name!r}; give it as a constant")
    if any(p.kind == p.VAR_POSITIONAL for p in free):
        return len(required), None
    if not any(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in free):
        raise InputError(f"{role} takes no coordinates; give it one argument for each")
    return len(required), len(required) or None


def evaluated(source: Source, points: Sequence[Array], constants: Mapping[str, float], role: str) -> Array:
    """Return the values of a callable at coordinates that broadcast together."""
    whole = np.broadcast_arrays(*points)
    arguments = [np.array(x, ndmin=1) for x in whole]  # copies, since it may write into them
    shape = arguments[0].shape
    remedy = "it must take one NumPy array per coordinate and return real values of the same shape"
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(source(*arguments, **constants))
            # One number is right for a constant, but not for a sum or a norm over all the points.
            collapsed = (
                not values.ndim
                and arguments[0].size > 1
                and any(
                    np.any(source(*(x.ravel()[part] for x in arguments), **constants) != values)
                    for part in (slice(1), slice(-1, None))
                )
            )
    except (FpsolveError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{role} failed on arrays ({cause:.120}); {remedy}") from error
    if values.dtype.kind not in "biuf":
        raise InputError(f"{role} returned values of type {values.dtype}; {remedy}")
    if collapsed or values.shape not in (shape, ()):
        raise InputError(f"{role} returned shape {values.shape} for shape {shape}; {remedy}")
    return np.full(shape, values, dtype=np.float64).reshape(whole[0].shape)


def at_times(source: Source, points: Sequence[Array], constants: Mapping[str, float], role: str, times: Array) -> Array:
    """Return the values at many times, time first. They are checked once, since that costs more than most callables."""
    listed, whole = times.ravel().tolist(), np.broadcast_arrays(*points)
    table = np.empty((len(listed), *whole[0].shape))
    table[0] = evaluated(source, points, {**constants, "t": listed[0]}, role)
    for k, t in enumerate(listed[1:], start=1):
        try:
            np.copyto(table[k, ...], source(*(x.copy() for x in whole), **{**constants, "t": t}))
        except Exception:
            table[k] = evaluated(source, points, {**constants, "t": t}, role)  # which names the cause
    return table.reshape(times.shape + whole[0].shape)


def agree(values: Array, others: Array) -> bool:
    """Return whether a formula has the `values` of a callable, wherever those are finite."""
    finite = np.isfinite(values)
    size, gap = abs(values[finite]), abs(values[finite] - others[finite])
    apart = ~(gap <= 1e-8 * size + 1e-11)  # the two round differently
    if finite.all():
        return not apart.any()
    # The callable alone loses digits just before it underflows into an infinite logarithm.
    return bool(apart.sum() <= len(size) // 32 and (gap[apart] <= 1e-2 * size[apart]).all())


@cache
def trial_points(dimension: int) -> Array:
    """Return points of both signs and of sizes from 0.01 to 100, as columns."""
    rng, count = np.random.default_rng(0), TRIAL_POINTS * dimension
    return rng.standard_normal((dimension, count)) * 10 ** rng.triangular(-2, 0.5, 2, count)
