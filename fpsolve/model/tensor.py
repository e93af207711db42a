"""A diffusion or a mobility that differs between axes or places: a symmetric matrix of functions."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.algebra import ZERO
from fpsolve.formula.functions import Function
from fpsolve.runtime.portable import Portable

ROUND_OFF = 1e-12  # of the largest entry: a larger asymmetry or negative eigenvalue is meant


class Tensor(Portable):
    """One function for all axes (`rank` 0), one for each axis (1), or a matrix (2), whose rows follow each other."""

    def __init__(self, source: Any, role: str, of_law: bool = False) -> None:
        self.role, self.rank = role, int(is_listed(source))
        self.dimension = len(source) if self.rank else None
        entries = list(source) if self.rank else [source]
        if not entries:
            raise InputError(f"{role} is an empty list; give one entry for each axis")
        if any(map(is_listed, entries)):
            if not all(is_listed(row) and len(row) == len(entries) for row in entries):
                raise InputError(f"{role} must be one entry, one for each axis, or a square matrix")
            self.rank, entries = 2, [entry for row in entries for entry in row]
        self.functions = tuple(Function(entry, role=role, timed=True, of_law=of_law) for entry in entries)

    @property
    def timed(self) -> bool:
        return any(f.timed for f in self.functions)

    @property
    def varies_in_space(self) -> bool:
        return any(map(varies_in_space, self.functions))

    @property
    def is_diagonal(self) -> bool:
        d = self.dimension or 1
        return all(self.entry(i, j) is None for i in range(d) for j in range(d) if i != j)

    def entry(self, i: int, j: int) -> Function | None:
        """Return the function in row i and column j, or None if it is zero and off the diagonal."""
        if self.rank < 2:
            return self.functions[i * self.rank] if i == j else None
        assert self.dimension
        f = self.functions[i * self.dimension + j]
        return None if i != j and not f.timed and f.node(self.dimension) == ZERO else f

    def at(self, t: float) -> "Tensor":
        """Return the tensor frozen at a time."""
        frozen = copy(self)
        frozen.functions = tuple(f.at(t) for f in self.functions)
        return frozen

    def given(self, mean: Callable[[Function], float]) -> "Tensor":
        """Return the tensor with each E[f] frozen at mean(f)."""
        frozen = copy(self)
        frozen.functions = tuple(f.given(mean) for f in self.functions)
        return frozen

    @property
    def depends_on_law(self) -> bool:
        return any(f.means for f in self.functions)

    def __call__(self, *x: Array) -> Array:
        """Return the matrices at some points, in shape (*points, axes, axes)."""
        values = np.zeros((*np.broadcast(*x).shape, len(x), len(x)))
        for i, j in np.ndindex(len(x), len(x)):
            if f := self.entry(i, j):
                values[..., i, j] = f(*x)
        return values

    @np.errstate(all="ignore")
    def checked(self, x: Array) -> Array:
        """Return the largest eigenvalue at each of the points x[:, k], where it must be symmetric and semidefinite."""
        if self.is_diagonal:
            axes = range(len(x) if self.rank else 1)
            eigenvalues = np.column_stack([f(*x) for k in axes if (f := self.entry(k, k))])
            slack = np.zeros(len(eigenvalues))
        else:
            values = np.nan_to_num(self(*x), nan=np.nan)
            slack = ROUND_OFF * abs(values).max(axis=(1, 2))
            self._refuse(x, abs(values - values.mT).max(axis=(1, 2)) > slack, "not symmetric", "mirror its entries")
            eigenvalues = np.linalg.eigvalsh(np.nan_to_num(values)) + 0 * slack[:, None]
        self._refuse(x, np.isnan(eigenvalues).any(axis=1), "no number", "choose a box in which it is defined")
        fault = "negative" if self.is_diagonal else "negative in some direction"
        self._refuse(x, eigenvalues.min(axis=1) < -slack, fault, "make it zero or more everywhere in the box")
        return np.asarray(eigenvalues.max(axis=1))

    def _refuse(self, x: Array, is_bad: Any, fault: str, remedy: str) -> None:
        if is_bad.any():
            point = ", ".join(f"{one:.6g}" for one in x[:, is_bad.argmax()])
            raise InputError(f"{self.role} is {fault}{f' at ({point})' * self.varies_in_space}; {remedy}")

    def nested(self, entries: Sequence[Any]) -> Any:
        """Return one item for each of the functions, in the shape in which those were given."""
        d = self.dimension or 1
        return [entries[0], list(entries), [list(entries[k : k + d]) for k in range(0, d * d, d)]][self.rank]

    def __repr__(self) -> str:
        return repr(self.nested([f.source for f in self.functions]))


def is_listed(source: Any) -> bool:
    """Return whether something is a list of entries, and not one."""
    return bool(source.ndim) if isinstance(source, np.ndarray) else isinstance(source, list | tuple)


def varies_in_space(f: Function) -> bool:
    """Return whether a function takes a coordinate."""
    return bool(callable(f.source) or f.least_dimension or f.radial)
