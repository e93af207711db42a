"""Energies F(m). Each is written once, on weighted points, and serves the grid and the particles."""

import math
import numbers
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fpsolve.arrays import Array, all_finite, finite_array
from fpsolve.errors import InputError
from fpsolve.formula.differences import numerical_gradient
from fpsolve.formula.functions import Function
from fpsolve.runtime.portable import Portable
from fpsolve.space.grid import Domain, Grid, Measure, Points
from fpsolve.terms.field import Coupling, FieldParts
from fpsolve.terms.force import ForceTrees
from fpsolve.terms.integrands import IntegratingMeasure, integrands_of, with_integral
from fpsolve.terms.smoothness import is_smooth
from fpsolve.terms.surveys import Surveys
from fpsolve.terms.tables import TermTable, register
from fpsolve.terms.texts import NoFormulaError, of_position

# A subclass may change anything that these rest on, so they hold only for a class that states them itself.
NOT_INHERITED = ("problem_file_key", "sees_other_populations", "is_linear_coupling", "has_mesh_force", "add_to_force")
# A class that has one of these no longer goes through `potential`, so a subclass that replaces that is `Overridden`.
SHORTCUTS = (
    *("add_to_form", "add_to_surveys", "add_to_grid", "potential_far_out", "force_on_point_mass"),
    *("lifted_to_phase_space", "n_particle_formula", "n_particle_values"),
)


class Bounds(NamedTuple):
    """What is proved about one energy F, for every m and before any division by D. The defaults claim nothing."""

    convex: bool | None = None  # along straight lines in m
    lipschitz: float = math.inf  # |∇U[m](x) − ∇U[m′](x)| ≤ lipschitz · W₁(m, m′)
    oscillation: float = math.inf  # max U[m] − min U[m] is at most this
    curvature: tuple[float, float] = (-math.inf, math.inf)  # the eigenvalues of ∇²U[m] lie between these
    slope: float = math.inf  # |∇U[m]| is at most this


class MomentPart(NamedTuple):
    """weight · g(∫φ₁ dm, ∫φ₂ dm, …), for the `functions` φₖ and the `outer` function g."""

    weight: float
    functions: tuple[Function, ...]
    outer: Function

    @property
    def is_quadratic(self) -> bool:
        """Whether g has degree two at most, which makes the field linear."""
        return self.outer.degree is not None and self.outer.degree <= 2


class Form(NamedTuple):
    """F = Σ c∫V dm + Σ ½c∬W dm dm + Σ c g(∫φ dm) + the others, which only their methods describe.

    Whatever reasons about growth, jumps or convexity reads the functions here.
    """

    potentials: list[tuple[float, Function]]
    kernels: list[tuple[float, Function]]
    moments: list[MomentPart]
    others: list[tuple[float, "Energy"]]

    @property
    def features(self) -> list[Function]:
        return [f for part in self.moments for f in part.functions]

    @property
    def is_linear(self) -> bool:
        """Whether there is no mean field."""
        return self.is_pairwise and not self.kernels

    @property
    def is_pairwise(self) -> bool:
        """Whether the mean field, if there is one, is a convolution."""
        return not (self.moments or self.others)


def form_of(terms: Iterable[tuple[float, "Energy"]]) -> Form:
    """Return the form of Σ cᵢ Fᵢ."""
    form = Form([], [], [], [])
    for weight, term in terms:
        term.add_to_form(weight, form)
    return form


class Energy(Portable):
    """Base class for an energy F(m). Energies add with `+` and scale with `*`.

    A subclass defines `potential`, and `value` if free energies are wanted. Both get the measure m as
    weighted points, with `m.points`, `m.weights` and `m.expect(f)`. It may set `dimension`.
    Every other method has a default that calls those two. A kind of term replaces it to be faster, or to say more.
    """

    dimension: int | None = None
    functions: tuple[Function, ...] = ()  # the functions of space that it is built from

    runs_own_code: ClassVar[bool] = True  # or is stated in full by its functions, which can then be traced
    places_clusters: ClassVar[bool] = True  # whether its force on a point mass can add equilibria
    has_cheap_force: ClassVar[bool] = False  # whether the force on N particles costs O(N)
    # These are not inherited: see NOT_INHERITED.
    problem_file_key: ClassVar[str | None] = None
    sees_other_populations: ClassVar[bool] = True
    is_linear_coupling: ClassVar[bool] = False  # whether `add_to_coupling` states it
    has_mesh_force: ClassVar[bool] = False  # whether ∇U is a convolution, which a mesh can sum

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in NOT_INHERITED:
            if name not in vars(cls):
                setattr(cls, name, vars(Energy)[name])
        if cls.problem_file_key is not None:
            register(cls.problem_file_key, cls)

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
        return Sum([(c, term.frozen_in_time(t)) for c, term in terms])

    def terms(self) -> tuple[tuple[float, "Energy"], ...]:
        """Return the pairs (cᵢ, Fᵢ) of F = Σ cᵢ Fᵢ."""
        return ((1.0, Overridden(self) if _overrides(type(self), "potential", "slopes", "value") else self),)

    def frozen_in_time(self, t: float) -> "Energy":
        """Return this one term at a time."""
        return self

    def require_defined_on(self, domain: Domain) -> None:
        """Refuse a domain on which the term has no meaning."""

    def periodic_features(self) -> tuple[Function, ...]:
        """Return the functions that must each be periodic on a periodic axis."""
        return ()

    def add_to_form(self, weight: float, form: Form) -> None:
        """Say what the term is made of. The grid takes the potentials of the form from there."""
        form.others.append((weight, self))

    def potential_far_out(self, m: Measure, *x: Array) -> Array:
        """Return U[m] at points far from the mass, where only its growth matters."""
        return self.potential(m, *x)

    def force_on_point_mass(self, points: Array, periods: tuple[float, ...]) -> list[Array]:
        """Return parts that add up to ∇U[δ_y](y) for the rows y, each in shape (axes, points), or NaN."""
        forces = np.full(points.shape, np.nan)
        for force, y in zip(forces, points[:, :, None], strict=True):
            try:
                force[:] = np.ravel(self.gradient(Measure(tuple(y), np.ones(1), periods), *y))
            except (ValueError, ArithmeticError, AttributeError):  # it need not be defined off a grid
                break
        return [forces.T]

    def is_smooth_in_law(self) -> bool:
        """Return whether the term declares U[m] smooth in m. If it is not, the rates of a flow may jump in time."""
        return False

    def is_seen_smooth(self, surveys: Surveys) -> bool:
        """Return whether U[m] is smooth in m: as declared, or else by what `potential` does with the masses."""
        return self.is_smooth_in_law() or (self.runs_own_code and is_smooth(self.potential, _spread_out(surveys)))

    def add_to_surveys(self, weight: float, surveys: Surveys) -> None:
        """State how fine a grid weight · U needs. The default looks at `potential` for one spread-out law."""
        m = _spread_out(surveys)
        surveys.add_callable(weight, partial(own_potential, self, m))
        for f in integrands_of(self.potential, m):
            surveys.add_integrand(f)

    def add_to_grid(self, weight: float, field: FieldParts) -> None:
        """Put weight · U on a grid. The default calls `potential` at every step."""
        grid, measure = field.grid, field.surveys.measuring(field.grid)

        def potential(mass: Array) -> Array:
            if mass.ndim > 1:
                return np.array([potential(row) for row in mass])
            return weight * own_field(self, measure(mass), grid)

        field.add_nonlinear(potential, lambda mass: weight * self.value(measure(mass)))

    def add_to_force(self, weight: float, force: ForceTrees) -> bool:
        """Add −weight · ∇U to the compiled force on particles, or return False to have `gradient` called."""
        return False

    def energies_side_by_side(self) -> tuple["Energy", ...]:
        """Return the energy of each block of coordinates, where a cloud of particles holds several populations."""
        return (self,)

    def populations_felt(self) -> tuple[int, ...]:
        """Return the populations that the term names."""
        return ()

    def add_to_coupling(self, weight: float, coupling: Coupling) -> None:
        """Put weight · U on a grid of several populations, if the term `is_linear_coupling`."""
        raise NotImplementedError

    def coupling_growth(self) -> tuple[Function, int]:
        """Return (f, k) if the term `is_linear_coupling`: what the laws can change in U grows like f/|x|ᵏ."""
        raise NotImplementedError

    def for_lone_population(self, dimension: int) -> "Energy":
        """Return an energy F whose δF/δm is this U where there is one population, or else the term itself."""
        return self

    def lifted_to_phase_space(self) -> "Energy":
        """Return this energy of the law of X on a line, for laws of (X, V)."""
        return OfPosition(self)

    def n_particle_formula(self, axes: str, period: float) -> str:
        """Return N·F(μₓ), with μₓ = Σ δ_xᵢ / N on a line, as a formula in the N letters of `axes`."""
        raise NoFormulaError

    def n_particle_values(self, period: float, *x: Array) -> Array:
        """Return N·F(μₓ) at each point. The default asks `value` one point at a time."""
        n = len(x)
        points, weights = np.stack(x, axis=-1), np.full(n, 1 / n)
        values = [self.value(Measure((point,), weights, (period,))) for point in points.reshape(-1, n)]
        return np.array([n * value for value in values]).reshape(points.shape[:-1])

    def to_problem_file(self) -> Function | dict[str, Any]:
        """Return what stands under `problem_file_key`: a function, or a table of functions, numbers and lists."""
        raise InputError(f"{type(self).__name__} has a problem_file_key; define to_problem_file(self) too")

    @classmethod
    def from_problem_file(cls, table: TermTable) -> "Energy":
        """Return the term that a table states."""
        raise InputError(f"{cls.__name__} has a problem_file_key; define from_problem_file(cls, table) too")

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

    runs_own_code = False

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
    """A subclass of a term with shortcuts, which defines the energy anew. Only its own methods say what it is."""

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
    """Return whether a class derives from a term with shortcuts, and replaces one of these methods."""
    if kind.__module__.startswith("fpsolve."):
        return False
    parents = [base for base in kind.__mro__[1:] if issubclass(base, Energy)]
    fast = [base for base in parents if any(getattr(base, name) is not vars(Energy)[name] for name in SHORTCUTS)]
    return any(getattr(kind, name, 0) is not getattr(base, name, 0) for base in fast for name in methods)


def with_overrides(energy: Energy) -> Energy:
    """Return an energy whose own methods agree with its terms, which those of an `Overridden` subclass need not."""
    terms = energy.terms()
    return Sum(terms) if any(isinstance(term, Overridden) for _, term in terms) else energy


class OfPosition(Energy):
    """An energy of the law of X, for measures on (x, v)."""

    def __init__(self, energy: Energy) -> None:
        self.energy = energy

    def value(self, m: Measure) -> float:
        return self.energy.value(_marginal(m))

    def potential(self, m: Measure, *x: Array) -> Array:
        values = self.energy.potential(_marginal(m), x[0].ravel())
        return np.broadcast_to(values, x[0].size).reshape(x[0].shape) + np.zeros(np.shape(x[1]))


def _spread_out(surveys: Surveys) -> Measure:
    sample = Grid(surveys.box, (3,) * surveys.domain.dimension, surveys.domain.periods)
    return sample.measure(np.full(sample.size, 1 / sample.size))


def _marginal(m: Measure) -> Measure:
    x = m.points[0]
    if x.ndim == 2 and x.shape[1] == 1:  # the cells of a grid
        marginal = Measure((x.ravel(),), m.weights.sum(axis=1), m.periods[:1])
    else:
        marginal = Measure(m.flat_points()[:1], m.weights.ravel(), m.periods[:1])
    if isinstance(m, IntegratingMeasure):
        return with_integral(marginal, lambda f, _: m.expect(of_position(f)))
    return marginal


def own_field(term: Energy, m: Measure, grid: Grid) -> Array:
    """Return the potential of a user's own energy on the cells."""
    values = own_potential(term, m, *grid.points).ravel()
    if not all_finite(values):
        raise InputError(f"{type(term).__name__}.potential is not finite on {grid}; make it so")
    return values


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
