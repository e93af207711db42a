"""Users' functions, given as formulas or callables, behind one interface."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np

from fpsolve.arrays import Array, all_finite, finite_array
from fpsolve.errors import InputError
from fpsolve.formula.algebra import Node
from fpsolve.formula.callables import agree, arity, at_times, evaluated, parameters, trial_points
from fpsolve.formula.compiled import Compiled
from fpsolve.formula.differences import numerical_gradient
from fpsolve.formula.enclosure import Enclosure, enclosure_of
from fpsolve.formula.evaluation import evaluator, tree_of
from fpsolve.formula.parsed import Parsed, is_linear, parsed, variable_names, variables
from fpsolve.formula.parser import MAX_DEPTH, MAX_LENGTH
from fpsolve.formula.tokens import NAME, means_in, names_in
from fpsolve.formula.tracing import formula_of

if TYPE_CHECKING:
    from fpsolve.kernels.formulas import Tree

FunctionLike: TypeAlias = Union[str, float, Callable[..., Any], "Function"]

MIXED_POINTS, MIXED = 8, 1e-4  # a quadrature inside a callable may adapt to its points, and differ by less than this
TRIAL_TIMES = (0.0, 0.37, 1.9, 23.0)  # at which a traced formula is set against its callable all over space
TRIAL_COURSE = np.geomspace(0.01, 300, 512)  # and at a few points


class Function:
    """A real function of a point: a formula, a vectorised callable or a number.

    `role` names it in errors. With `moments=k` its variables are u1..uk rather than x, y, z and r.
    `least_dimension` is the number of coordinates that it needs, `dimension` the number that a
    callable's signature fixes, and `radial` whether a formula uses r. If it may be `timed`, and names t, its
    values are those at t = 0, and `at` gives the others. If it may be `of_law`, `means` holds the f of each E[f]
    that it names. It then has values only once `given` has frozen those, as constants of the names "E[f]".
    """

    source: str | float | Callable[..., Any]
    constants: dict[str, float]
    least_dimension: int
    dimension: int | None
    radial: bool
    _moments: int | None

    def __init__(
        self,
        source: FunctionLike,
        constants: Mapping[str, float] | None = None,
        *,
        role: str = "the function",
        moments: int | None = None,
        timed: bool = False,
        of_law: bool = False,
    ) -> None:
        if isinstance(source, Function):
            constants = {**source.declared, **(constants or {})}
            moments = source._moments if moments is None else moments
            source = source.source
        self.source, self.role, self._moments = source, role, moments
        self.constants = {name: as_constant(name, value) for name, value in (constants or {}).items()}
        self.timed = timed and "t" not in self.constants and _names_time(source)
        named = _means_named(source[: MAX_LENGTH + 1]) if of_law and isinstance(source, str) else []
        self.means = {
            name: Function(name[2:-1], self.constants, role=f"{name:.60} in {role}", timed=timed, of_law=True)
            for name in named
            if name not in self.constants and "E" not in self.constants
        }
        self.constants |= dict.fromkeys(self.means, math.nan)
        if self.timed:
            self.constants["t"] = 0.0
        self._values = tuple(self.constants.values())
        self._arrays = tuple(map(np.array, self._values))
        self._formula: Parsed | None = None
        if callable(source):
            self.least_dimension, self.dimension = arity(source, self.constants, role)
            self.radial = False
            if moments is not None:
                self._check_count(moments)
            return
        if isinstance(source, str):
            self._formula = parsed(source, tuple(self.constants), moments, role)
        elif isinstance(source, int | float | np.integer | np.floating):
            self._formula = parsed(repr(float(finite_array(source, role))), (), moments, role)
            self._values = self._arrays = ()
        else:
            raise InputError(f"{role} must be a formula, a callable or a number, not {type(source).__name__}")
        self.least_dimension, self.radial = self._formula.least_dimension, self._formula.radial
        self.dimension = None

    def at(self, t: float) -> Function:
        """Return the function frozen at a time."""
        if not self.timed:
            return self
        frozen = object.__new__(Function)
        vars(frozen).update(vars(self), timed=False, constants=self.constants | {"t": float(t)})
        frozen._values, frozen._arrays = (*self._values[:-1], float(t)), (*self._arrays[:-1], np.array(float(t)))
        if self.means:
            frozen.means = {name: f.at(t) for name, f in self.means.items()}
        return frozen

    def given(self, mean: Callable[[Function], float]) -> Function:
        """Return the function with each E[f] frozen at mean(f). Those inside f are frozen first."""
        return self.with_means({name: float(mean(f.given(mean))) for name, f in self.means.items()})

    def with_means(self, values: dict[str, float]) -> Function:
        """Return the function with a value for each of its `means`."""
        if not self.means:
            return self
        frozen = object.__new__(Function)
        vars(frozen).update(vars(self), means={}, constants=self.constants | values)
        frozen._values = tuple(frozen.constants.values())
        frozen._arrays = tuple(map(np.array, frozen._values))
        return frozen

    @property
    def mean_symbols(self) -> dict[Node, Function]:
        """The f of each E[f], by the symbol that stands for it in `node`."""
        symbols = (
            dict(zip(self.constants, self._formula.constants, strict=True)) if self._formula and self.means else {}
        )
        return {symbols[name]: f for name, f in self.means.items()}

    @property
    def features(self) -> tuple[Function, ...]:
        """The f of every E[f], each after those inside it."""
        return tuple(g for f in self.means.values() for g in (*f.features, f))

    def traced(self, dimension: int) -> Function:
        """Return a callable as the formula that it computes now, if it can be traced and the values agree."""
        source, count = self.source, self._moments or dimension
        if not callable(source) or (self._moments is None and count > 3) or self.dimension not in (None, count):
            return self

        def called(*arguments: Any) -> Any:
            return source(*arguments[:count], **self.constants | dict.fromkeys(["t"] * self.timed, arguments[-1]))

        with np.errstate(all="ignore"), suppress(InputError):
            if text := formula_of(called, variable_names(count, self._moments is not None) + ["t"] * self.timed):
                formula = Function(text, role=self.role, moments=self._moments, timed=True)
                if self._agrees_with(formula, trial_points(count)):
                    return formula
        self._require_pointwise(trial_points(count)[:, :MIXED_POINTS])
        return self

    def _require_pointwise(self, x: Array) -> None:
        """Refuse a callable whose value at a point depends on the other points, as that of np.sum([...]) does."""
        try:
            together, apart = self(*x), np.concatenate([self(*x[:, :1]), self(*x[:, 1:])])
        except InputError:  # it need not be defined at these points
            return
        size = abs(together[np.isfinite(together)]).max(initial=0.0)
        if not np.allclose(together, apart, rtol=0, atol=MIXED * size, equal_nan=True):
            raise InputError(
                f"{self.role} has values that depend on which points it is given together; "
                "give np.sum, np.linalg.norm and the like axis=0, and do not shift or scale by the whole array"
            )

    def _agrees_with(self, other: Function, x: Array) -> bool:
        if not self.timed:
            values, exact = self(*x), other(*x)
            return agree(values, exact) or agree(np.where(other._overflows_to(values, x), exact, values), exact)
        trials = (x, TRIAL_TIMES), (x[:, :16], TRIAL_COURSE)
        return all(agree(self.course(*points)(t), other.course(*points)(t)) for points, t in trials)

    def _overflows_to(self, values: Array, x: Array) -> Any:
        """Mark where a formula gives `values` in plain doubles, as its callable does if it overflows on the way."""
        assert self._formula
        compiled = self._formula.value(len(x))
        return np.isclose(values, evaluator(compiled.node, compiled.symbols)((*x, *self._arrays)), atol=0, rtol=1e-8)

    def course(self, *coordinates: Array) -> Callable[[Any], Array]:
        """Return the map from one time or many to the values at fixed points, with time first.

        The parts of a formula that do not name t are evaluated only once.
        """
        points, shape = self._points(coordinates)
        parts, outer = self._formula.staged(len(points)) if self._formula and self.timed else ([], None)
        tables = [part(points, self._arrays) for part in parts]

        @np.errstate(all="ignore")
        def values(times: Any) -> Array:
            t = np.asarray(times, np.float64)
            if outer and all_finite(found := outer([*tables, t.reshape(t.shape + (1,) * len(shape))])):
                return _filled(found, tables, t.shape + shape)
            if not self.timed:
                return _filled(self(*points), [], t.shape + shape)
            if callable(self.source):
                return at_times(self.source, points, self.constants, self.role, t)
            return np.reshape([self.at(one)(*points) for one in t.flat], t.shape + shape)

        return values

    def in_time(self, dimension: int, first: int) -> tuple[Tree, list[Callable[..., Array]], bool]:
        """Return a timed formula as a tree, its largest parts that lack t, and whether it is linear in those.

        In the tree they are tables, numbered from `first`.
        """
        assert self._formula
        (node, parts), t = self._formula.in_time(self._values[:-1], dimension), self._formula.constants[-1]
        leaves: dict[Node, Tree] = {t: ("time",)} | {name: ("table", first + k) for k, name in enumerate(parts)}

        def values(part: Compiled, *x: Array) -> Array:
            points, shape = self._points(x)
            return _filled(part(points, ()), points, shape)

        return tree_of(node, leaves), [partial(values, part) for part in parts.values()], is_linear(node, t)

    @property
    def kinetic(self) -> bool:
        """Whether a formula names the velocity v."""
        return self._formula is not None and self._formula.kinetic

    @property
    def smooth(self) -> bool | None:
        """True if it is certainly infinitely differentiable wherever it is finite, else None."""
        return self._formula.smooth(self._values) if self._formula else None

    @property
    def degree(self) -> int | None:
        """The total degree of a polynomial formula (an upper bound if leading terms cancel), else None."""
        return self._formula.degree(self._values) if self._formula else None

    @property
    def frequency(self) -> float:
        """A bound on the angular frequencies of a trigonometric polynomial; infinity for any other function."""
        return self._formula.frequency(self._values) if self._formula else math.inf

    def node(self, dimension: int) -> Node | None:
        """Return the tree of a formula in `variables(dimension)`, with its constants filled in; None if callable."""
        self._check_count(dimension)
        return self._formula.tree(self._values, dimension) if self._formula else None

    def history(self, dimension: int) -> Enclosure | None:
        """Return the enclosure of a timed formula in t and the coordinates; None if callable."""
        if self._formula is None:
            return None
        node = self._formula.tree(self._values[:-1], dimension)
        return enclosure_of(((1.0, node),), (self._formula.constants[-1], *variables(dimension)))

    def __call__(self, *coordinates: Array) -> Array:
        """Return a new array of the values, which may be infinite or NaN, at the broadcast coordinates."""
        points, shape = self._points(coordinates)
        if self._formula is None:
            assert callable(self.source)
            return evaluated(self.source, points, self.constants, self.role)
        return _filled(self._formula.value(len(points))(points, self._arrays), points, shape)

    def finite(self, *coordinates: Array) -> Array:
        """Return the values, or raise if one is not finite."""
        values = self(*coordinates)
        if not all_finite(values):
            bad = ~np.isfinite(values)
            raise InputError(
                f"{self.role} is {values[bad][0]} at {self._place(coordinates, bad)}; "
                "make it finite there, or choose a box that leaves the point out"
            )
        return values

    @np.errstate(all="ignore")
    def log(self, *coordinates: Array) -> Array:
        """Return log f. A formula's is taken term by term, so it survives where f would underflow."""
        points, shape = self._points(coordinates)
        sign, size = 1.0, np.array(np.nan)
        if self._formula:
            sign, size = self._formula.log(len(points))((*points, *self._arrays))
        result = _filled(size, points, shape)
        if (unknown := np.isnan(result)).any():
            values = self(*points)
            result = np.where(unknown, np.log(np.abs(values)), result)
            sign = np.where(unknown, values, sign)  # type: ignore[assignment]
        if (negative := (sign < 0) & (result > -np.inf)).any():
            place = self._place(points, negative)
            raise InputError(f"{self.role} is negative at {place}; it must be zero or more everywhere")
        return result

    def gradient(self, *coordinates: Array) -> tuple[Array, ...]:
        """Return the partial derivatives. At a kink, such as that of r at 0, the two sides are averaged."""
        points, shape = self._points(coordinates)
        if self._formula is None:
            slope = getattr(self.source, "exact_slope", None)
            return (slope(*points),) if slope else numerical_gradient(self, *points)
        parts = self._formula.gradient(len(points))
        return tuple(_filled(part(points, self._arrays), points, shape) for part in parts)

    def trees(self, point: Sequence[Tree], variable: Callable[[float], Tree]) -> list[Tree]:
        """Return a formula and its partial derivatives at `point`. `variable` makes the leaf for a constant."""
        assert self._formula
        leaves = [*point, *map(variable, self._values)]
        parts = [self._formula.value(len(point)), *self._formula.gradient(len(point))]
        return [tree_of(part.node, dict(zip(part.symbols, leaves, strict=True))) for part in parts]

    def even(self, dimension: int) -> bool:
        """Return True if the form of a formula shows that f(−x) = f(x)."""
        self._check_count(dimension)
        return self._formula is not None and self._formula.even(self._values)

    def __repr__(self) -> str:
        source = getattr(self.source, "__name__", None) or f"{self.source!r:.80}"
        return f"Function({source}{''.join(f', {k}={c:g}' for k, c in self.declared.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.source, self.declared, self.role, self._moments, self.timed, bool(self.means))

    @property
    def declared(self) -> dict[str, float]:
        unknown = {*self.means, *["t"] * self.timed}
        return {name: c for name, c in self.constants.items() if name not in unknown}

    def _check_count(self, count: int) -> None:
        if count < (self.least_dimension or 1) or self.dimension not in (None, count):
            noun = "coordinate(s)" if self._moments is None else "moment(s)"
            raise InputError(
                f"{self.role} needs {max(self.least_dimension, 1)} {noun} but is given {count}; "
                "make the dimensions agree"
            )

    def _points(self, coordinates: Sequence[Array]) -> tuple[list[Array], tuple[int, ...]]:
        self._check_count(len(coordinates))
        if self.means:
            raise InputError(f"{self.role} depends on the law through E[...], so it has no values of its own here")
        try:
            if len(coordinates) == 1:
                x = np.asarray(coordinates[0], np.float64)
                return [x], x.shape
            points = [np.asarray(x, np.float64) for x in coordinates]
            return points, np.broadcast(*points).shape
        except (TypeError, ValueError):
            raise InputError(f"{self.role} needs real coordinates whose shapes broadcast") from None

    def _place(self, points: Sequence[Array], chosen: Any) -> str:
        """Name the first of the chosen points."""
        names = variable_names(len(points), self._moments is not None)
        values = [x[chosen][0] for x in np.broadcast_arrays(*points)]
        return ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, values, strict=True))


def _restore(
    source: FunctionLike, constants: dict[str, float], role: str, moments: int | None, timed: bool, of_law: bool
) -> Function:
    return Function(source, constants, role=role, moments=moments, timed=timed, of_law=of_law)


@lru_cache(512)
def _means_named(text: str) -> list[str]:
    names = means_in(text)
    if text.count("[") > MAX_DEPTH * 5:
        raise InputError(f"a formula has more than {MAX_DEPTH * 5} square brackets; shorten it")
    return names


def _names_time(source: Any) -> bool:
    if isinstance(source, str):
        return _text_names_time(source[: MAX_LENGTH + 1])
    return "t" in parameters(source)[1:]


@lru_cache(512)
def _text_names_time(text: str) -> bool:
    return "t" in names_in(text)


def _filled(values: Any, points: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Return `values` with the full shape, in memory that the caller may overwrite."""
    if shape and values.shape == shape and id(values) not in map(id, points):
        return values  # type: ignore[no-any-return]
    result = np.empty(shape)
    result[...] = values
    return result


def as_constant(name: str, value: Any) -> float:
    """Return the value of a named constant as one finite number."""
    if not (isinstance(name, str) and (NAME.fullmatch(name) or means_in(name) == [name])):
        raise InputError(f"{name!r:.40} cannot name a constant; use letters, digits and '_'")
    if (isinstance(value, float) and math.isfinite(value)) or (type(value) is int and abs(value) < 1e308):
        return float(value)
    array = finite_array(value, f"the constant {name}")
    if array.ndim:
        raise InputError(f"the constant {name} must be one number, not an array of shape {array.shape}")
    return float(array)


def as_functions(f: Any, dimension: int | None = None) -> tuple[list[Function], bool]:
    """Return one function or a list of them as a list, and whether it was one. With a dimension they are traced."""
    listed = isinstance(f, Sequence) and not isinstance(f, str)
    if listed and not f:
        raise InputError("the list of functions is empty; give at least one")
    functions = [Function(g) for g in (f if listed else [f])]
    return [g.traced(dimension) if dimension else g for g in functions], listed


def enclosed(terms: Iterable[tuple[float, Function]], dimension: int, log: bool = False) -> Enclosure | None:
    """Return the enclosure of Σ cᵢfᵢ, or of Σ cᵢ log fᵢ, over those fᵢ that are formulas; None if none is."""
    trees = tuple((c, node) for c, f in terms if (node := f.node(dimension)) is not None)
    return enclosure_of(trees, variables(dimension), log) if trees else None
