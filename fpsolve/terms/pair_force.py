"""The drift K∗m of pairs, whose kernel need be no gradient."""

import numbers
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from fpsolve.arrays import Array, finite_array
from fpsolve.errors import InputError
from fpsolve.formula.callables import parameters
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.runtime.portable import Portable
from fpsolve.space.grid import Measure, scattered
from fpsolve.terms.pairs import sum_over_pairs
from fpsolve.terms.texts import NoFormulaError, filled_text

NEAR, NEARER = 1e-9, 1e-12  # distances from the origin, between which the power of a pole is read
LEAST_MARGIN = 0.02  # by which that power must stay below the dimension
DIRECTIONS = 16


class PairForce(Portable):
    """The drift (K∗m)(x) = ∫K(x − y) m(dy), with one function K for each axis.

    It adds to other drifts, as in PairForce(K) + "-x". K may jump, or have an integrable pole, at the origin.
    On a periodic axis x − y is the nearest image.
    """

    def __init__(self, K: FunctionLike | Sequence[FunctionLike], /, **constants: float) -> None:
        parts = _per_axis(K)
        if not parts:
            raise InputError("PairForce needs one function for each axis")
        self.functions = tuple(
            Function(one, constants, role=f"the pair force on axis {k + 1}") for k, one in enumerate(parts)
        )
        self.added: tuple[Any, ...] = ()  # other drifts

    def velocity(self, m: Measure, *x: Array) -> Array:
        """Return K∗m at some points, with the axes first. A point exerts no force on itself at a pole of K."""

        def kernel(*offset: Array) -> Array:
            values = np.array([K(*offset) for K in self.functions])
            if not np.isfinite(values).all():
                values[~np.isfinite(values) & ~np.any(offset, axis=0)] = 0
            return values

        return sum_over_pairs(kernel, m, x)

    @np.errstate(all="ignore")
    def pole(self) -> float:
        """Return the p for which |K| grows like r⁻ᵖ at the origin, or 0 if it is bounded there."""
        d = len(self.functions)
        ways = 2 * scattered(d, DIRECTIONS + 1)[:, 1:] - 1
        near, nearer = (np.max([abs(K(*r * ways)) for K in self.functions]) for r in (NEAR, NEARER))
        if not np.isfinite(nearer):
            return np.inf
        return max(float(np.log(nearer / near) / np.log(NEAR / NEARER)), 0.0) if near else 0.0

    def require_integrable(self) -> None:
        """Refuse a kernel for which K∗m has no meaning."""
        if (power := self.pole()) > (d := len(self.functions)) - LEAST_MARGIN:
            growth = f"grows like 1/r^{power:.2g}" if np.isfinite(power) else "is no finite number"
            raise InputError(
                f"the pair force is not integrable: it {growth} near the origin, where it must stay well below "
                f"1/r^{d}; smooth it, as in x/(x^2 + 0.01)"
            )

    def __add__(self, other: Any) -> "PairForce":
        both = copy(self)
        both.added = (*self.added, other)
        return both

    def __radd__(self, other: Any) -> "PairForce":
        return self if isinstance(other, int) and other == 0 else self.__add__(other)  # where sum() starts

    def __mul__(self, factor: float) -> "PairForce":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        scaled = copy(self)
        scaled.functions = tuple(_combined([K], float(finite_array(factor, "the factor"))) for K in self.functions)
        scaled.added = tuple(_times(factor, other) for other in self.added)
        return scaled

    __rmul__ = __mul__

    def __neg__(self) -> "PairForce":
        return self * -1

    def __sub__(self, other: Any) -> "PairForce":
        return self.__add__(_times(-1, other))

    def __rsub__(self, other: Any) -> "PairForce":
        return (-self).__add__(other)

    def __repr__(self) -> str:
        sources = [K.source for K in self.functions]
        return " + ".join([f"PairForce({sources if sources[1:] else sources[0]!r})", *map(repr, self.added)])


def split_drift(drift: Any) -> tuple[tuple[Function, ...], tuple[PairForce, ...]]:
    """Return a drift as one function for each axis, and its pair forces."""
    if not isinstance(drift, PairForce):
        return _local(drift), ()
    own = copy(drift)
    own.added, d = (), len(own.functions)
    parts = [split_drift(other) for other in drift.added]
    if wrong := [len(local) for local, _ in parts if len(local) != d]:
        raise InputError(f"dimensions disagree: the pair force has {d} but a drift added to it has {wrong[0]}")
    local = [_combined([b[k] for b, _ in parts if b[k].source != 0]) for k in range(d)]
    return _local(local), (own, *(force for _, forces in parts for force in forces))


def _per_axis(source: Any) -> list[Any]:
    return list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]


def _local(drift: Any) -> tuple[Function, ...]:
    parts = [] if drift is None else _per_axis(drift)
    if any(isinstance(b, PairForce) for b in parts):
        raise InputError('a PairForce holds all the axes; write PairForce(["Kx", "Ky"]) + ["bx", "by"]')
    return tuple(of_position(b, f"the drift on axis {k + 1}", of_law=True) for k, b in enumerate(parts))


def of_position(b: Any, role: str, of_law: bool = False) -> Function:
    """Return a function of the position, which may also name the time."""
    if parameters(b) == ["t"]:
        raise InputError(f"{role} takes 't' alone; give it the coordinates first, as in lambda x, t: ...")
    return Function(b, role=role, timed=True, of_law=of_law)


def _times(factor: float, drift: Any) -> Any:
    return drift * factor if isinstance(drift, PairForce) else [_combined([b], factor) for b in _local(drift)]


def _combined(parts: Sequence[Function], factor: float = 1.0) -> Function:
    """Return factor · Σ parts."""
    if len(parts) < 2 and factor == 1:
        return parts[0] if parts else Function(0)
    try:
        texts = [filled_text(f, {}) for f in parts]
    except NoFormulaError:
        raise InputError("drifts that are callables cannot be scaled or added; write them as one callable") from None
    return Function(f"{float(factor)!r}*({' + '.join(texts)})", role=parts[0].role, timed=True, of_law=True)
