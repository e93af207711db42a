"""Energies F(m). Each is written once, on weighted points, and serves the grid and the particles."""

import math
import numbers
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, finite_array, flattened
from fpsolve.errors import InputError
from fpsolve.formula.differences import numerical_gradient
from fpsolve.formula.functions import Function, FunctionLike, enclosed
from fpsolve.runtime.portable import Portable
from fpsolve.space.grid import SIDES, Domain, Measure, Points, lengths, scattered

PAIRS_AT_ONCE = 1 << 18  # bounds the memory of a direct sum over pairs
FARTHEST_OFFSET = 1e3  # at which a kernel is tested for an odd part


class Bounds(NamedTuple):
    """What is proved about one energy F, for every m and before any division by D. The defaults claim nothing."""

    convex: bool | None = None  # along straight lines in m
    lipschitz: float = math.inf  # |∇U[m](x) − ∇U[m′](x)| ≤ lipschitz · W₁(m, m′)
    oscillation: float = math.inf  # max U[m] − min U[m] is at most this
    curvature: tuple[float, float] = (-math.inf, math.inf)  # the eigenvalues of ∇²U[m] lie between these


class Energy(Portable):
    """Base class for an energy F(m). Energies add with `+` and scale with `*`.

    A subclass defines `potential`, and `value` if free energies are wanted. Both get the measure m as
    weighted points, with `m.points`, `m.weights` and `m.expect(f)`. It may set `dimension`.
    """

    dimension: int | None = None
    functions: tuple[Function, ...] = ()  # the functions of space that it is built from

    def value(self, m: Measure) -> float:
        """Return F(m)."""
        raise InputError(f"{type(self).__name__} has no value; define value(self, m)")

    def potential(self, m: Measure, *x: Array) -> Array:
        """Return U[m](x) = δF/δm(m, x), up to a constant, at coordinates that broadcast together."""
        raise InputError(f"{type(self).__name__} has no potential; define potential(self, m, *x)")

    def gradient(self, m: Measure, *x: Array) -> Points:
        """Return ∇U[m](x), one array per axis. The default differentiates `potential` numerically."""
        return numerical_gradient(partial(self.potential, m), *x)

    def bounds(self, domain: Domain) -> Bounds:
        """Return what is known of this energy on the domain. A subclass defines it so that `constants` can use it."""
        return Bounds()

    def at(self, t: float) -> "Energy":
        """Return the energy frozen at a time. Unless frozen, it is the energy at t = 0."""
        terms = self.terms()
        if not any(f.timed for f in self.functions):
            return self
        return Sum([(c, Potential(term.function.at(t)) if isinstance(term, Potential) else term) for c, term in terms])

    def terms(self) -> tuple[tuple[float, "Energy"], ...]:
        """Return the pairs (cᵢ, Fᵢ) of F = Σ cᵢ Fᵢ."""
        return ((1.0, Overridden(self) if _overrides(type(self), "potential", "slopes", "value") else self),)

    def __add__(self, other: "Energy") -> "Energy":
        if not isinstance(other, Energy):
            return NotImplemented
        return Sum(self.terms() + other.terms())

    def __radd__(self, other: int) -> "Energy":
        return self if other == 0 else NotImplemented  # where sum() starts

    def __mul__(self, factor: float) -> "Energy":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        scale = float(finite_array(factor, "the factor of an energy"))
        return Sum(tuple((scale * weight, term) for weight, term in self.terms()))

    __rmul__ = __mul__

    def __neg__(self) -> "Energy":
        return self * -1

    def __sub__(self, other: "Energy") -> "Energy":
        return self + other * -1


class Sum(Energy):
    """F = Σ cᵢ Fᵢ."""

    def __init__(self, terms: Sequence[tuple[float, Energy]]) -> None:
        self._terms = tuple((weight, term) for weight, term in terms if weight)
        self.functions = tuple(f for _, term in terms for f in term.functions)

    def terms(self) -> tuple[tuple[float, Energy], ...]:
        return self._terms

    def value(self, m: Measure) -> float:
        return sum(weight * term.value(m) for weight, term in self._terms)

    def potential(self, m: Measure, *x: Array) -> Array:
        zero = np.zeros(np.broadcast(*x).shape)
        return sum((weight * term.potential(m, *x) for weight, term in self._terms), zero)

    def gradient(self, m: Measure, *x: Array) -> Points:
        total = np.zeros((len(x), *np.broadcast(*x).shape))
        for weight, term in self._terms:
            for axis, part in enumerate(term.gradient(m, *x)):
                total[axis] += weight * part
        return tuple(total)

    def __repr__(self) -> str:
        return " + ".join(f"{c:g} * {term!r}".removeprefix("1 * ") for c, term in self._terms) or "0"


class Overridden(Energy):
    """A subclass of a built-in term that defines the energy anew. Only its own methods say what it is."""

    def __init__(self, energy: Energy) -> None:
        if any(f.timed for f in energy.functions):
            raise InputError(f"{type(energy).__name__} overrides a Potential that depends on t; add a term instead")
        self.energy, self.dimension, self.functions = energy, energy.dimension, energy.functions

    def value(self, m: Measure) -> float:
        if not _overrides(type(self.energy), "value"):
            raise InputError(f"{type(self.energy).__name__} changes the potential; define value(self, m) to match")
        return self.energy.value(m)

    def potential(self, m: Measure, *x: Array) -> Array:
        return self.energy.potential(m, *x)

    def gradient(self, m: Measure, *x: Array) -> Points:
        stale = _overrides(type(self.energy), "potential") and not _overrides(type(self.energy), "gradient")
        return super().gradient(m, *x) if stale else self.energy.gradient(m, *x)

    def bounds(self, domain: Domain) -> Bounds:
        return self.energy.bounds(domain) if _overrides(type(self.energy), "bounds") else Bounds()

    def __repr__(self) -> str:
        return f"{type(self.energy).__name__}({self.energy!r})"


def _overrides(kind: type[Energy], *methods: str) -> bool:
    """Return whether a class derives from a built-in term, and replaces one of these methods."""
    if kind.__module__.startswith("fpsolve."):
        return False
    built_in = next(base for base in kind.__mro__ if base.__module__.startswith("fpsolve."))
    return built_in is not Energy and any(getattr(kind, name, 0) is not getattr(built_in, name, 0) for name in methods)


class Potential(Energy):
    """F = ∫V dm, so U = V."""

    def __init__(self, V: FunctionLike, /, **constants: float) -> None:
        self.function = Function(V, constants, role="the potential", timed=True)
        self.functions = (self.function,)

    def value(self, m: Measure) -> float:
        return m.expect(self.function)

    def potential(self, m: Measure, *x: Array) -> Array:
        return self.function(*x)

    def gradient(self, m: Measure, *x: Array) -> Points:
        return self.function.gradient(*x)

    def __repr__(self) -> str:
        return repr(self.function).replace("Function", "Potential", 1)


class Interaction(Energy):
    """F = ½∬W(x − y) dm dm, so U = W * m. W must be even."""

    def __init__(self, W: FunctionLike, /, **constants: float) -> None:
        self.function = Function(W, constants, role="the interaction")
        self.functions = (self.function,)

    def value(self, m: Measure) -> float:
        return float(np.vdot(m.weights, self.potential(m, *m.points))) / 2

    def potential(self, m: Measure, *x: Array) -> Array:
        def even_part(*d: Array) -> Array:
            if self.function.even(len(d)):
                return self.function(*d)[None]
            return (self.function(*d) + self.function(*(-s for s in d)))[None] / 2

        return sum_over_pairs(even_part, m, x)[0]  # type: ignore[no-any-return]

    def gradient(self, m: Measure, *x: Array) -> Points:
        def odd_part(*d: Array) -> Array:
            odd = np.subtract(self.function.gradient(*d), self.function.gradient(*(-s for s in d))) / 2
            if np.isnan(odd).any():  # a point exerts no force on itself, even at a pole of W
                odd[:, ~np.any(d, axis=0)] = 0
            return odd

        return tuple(sum_over_pairs(odd_part, m, x))

    @np.errstate(all="ignore")
    def require_even(self, domain: Domain) -> None:
        """Refuse a kernel with an odd part at the offsets that the domain has. That part would add nothing to F."""
        W, d = self.function, domain.dimension
        if W.even(d):
            return
        reach = np.minimum(lengths(domain.walls) / np.where(domain.periods, 2, 1), FARTHEST_OFFSET)[:, None]
        x = reach * (2 * scattered(d, 1025)[:, 1:] - 1) * np.geomspace(1e-5, 1, 1024)
        if d <= 3 and (enclosure := enclosed([(1.0, W.traced(d))], d)):  # a narrow bump lies between any samples
            places = enclosure.sharp_places(reach * SIDES, 0.0)
            x = np.hstack([x, *(place.points for place in places if not place.singular)])
        there, back = W(*x), W(*-x)
        size = abs(there) + abs(back)
        if (odd := abs(there - back) > 1e-9 * (size + np.median(np.nan_to_num(size))) + 1e-200).any():
            raise InputError(
                f"{W.role} is not even: it differs between ±({', '.join(f'{s:.3g}' for s in x[:, odd.argmax()])}). "
                "For an energy give its even part, (W(x) + W(-x))/2; "
                "for the force of all of W use Populations([... + CrossInteraction(W)])"
            )

    def __repr__(self) -> str:
        return repr(self.function).replace("Function", "Interaction", 1)


def nearest_image(offset: Array, period: float) -> Array:
    """Return the shortest offset that is the same modulo the period; a period of 0 means none."""
    return offset - period * np.rint(offset / period) if period else offset


def sum_over_pairs(kernel: Callable[..., Array], m: Measure, x: Points) -> Array:
    """Return Σⱼ wⱼ K(x − yⱼ), for a kernel whose components lie along the first axis."""
    shape, sources, weights = np.broadcast(*x).shape, m.flat_points(), m.weights.ravel()
    flat, rows = [flattened(t, shape)[:, None] for t in x], max(1, PAIRS_AT_ONCE // weights.size)
    sums = []
    for first in range(0, math.prod(shape), rows):
        pairs = zip(flat, sources, m.periods, strict=True)
        sums.append(kernel(*(nearest_image(t[first : first + rows] - y, L) for t, y, L in pairs)) @ weights)
    return np.concatenate(sums, axis=1).reshape(-1, *shape)


class Moments(Energy):
    """F = g(u₁, u₂, …) with uₖ = ∫φₖ dm, so U = Σ ∂ₖg(u) φₖ."""

    def __init__(
        self, features: FunctionLike | Sequence[FunctionLike], outer: FunctionLike, **constants: float
    ) -> None:
        listed = features if isinstance(features, Sequence) and not isinstance(features, str) else [features]
        if not listed:
            raise InputError("Moments needs at least one feature")
        self.functions = tuple(Function(f, constants, role=f"feature {k + 1}") for k, f in enumerate(listed))
        self.outer = Function(outer, constants, role="the outer function", moments=len(listed))

    def slopes(self, means: Array) -> Array:
        """Return ∇g at the given moments, which run along the first axis."""
        slopes = np.array(self.outer.gradient(*means))
        if not np.isfinite(slopes).all():
            raise InputError(f"the outer function has no finite gradient at the moments {means.T.tolist()}")
        return slopes

    def value(self, m: Measure) -> float:
        return float(self.outer.finite(*self._means(m)))

    def potential(self, m: Measure, *x: Array) -> Array:
        return np.tensordot(self.slopes(self._means(m)), [f(*x) for f in self.functions], 1)

    def gradient(self, m: Measure, *x: Array) -> Points:
        return tuple(np.tensordot(self.slopes(self._means(m)), [f.gradient(*x) for f in self.functions], 1))

    def _means(self, m: Measure) -> Array:
        return np.array([m.expect(f) for f in self.functions])

    def __repr__(self) -> str:
        return f"Moments({[f.source for f in self.functions]}, {self.outer.source!r})"


def own_potential(term: Energy, m: Measure, *x: Array) -> Array:
    """Return the potential of a user's own energy, with one value for each point."""
    values, filled = np.asarray(term.potential(m, *x), dtype=float), np.empty(np.broadcast(*x).shape)
    try:
        filled[...] = values
    except ValueError:
        raise InputError(
            f"{type(term).__name__}.potential returned shape {values.shape}; return one value for each point"
        ) from None
    return filled
