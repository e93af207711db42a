"""The velocity v and the diffusion a that E[...] and pair forces give to the links of a grid.

The flux is vm − a∂m, with v = b + K∗m − s∂a for the convention's share s. Both are taken at the middles of the links,
so that a may vanish anywhere. They come as one flat array: v on each axis, and then a/D if that depends on the law.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.discrete.conduction import Conduction, middles
from fpsolve.discrete.energy import DiscreteEnergy, applied, linear_field
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.increments import Increments
from fpsolve.discrete.reference import Reference
from fpsolve.errors import InputError
from fpsolve.formula.algebra import ZERO, Node
from fpsolve.formula.compiled import Compiled
from fpsolve.formula.evaluation import tree_of
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables
from fpsolve.formula.separation import InseparableError, Separation
from fpsolve.kernels.field import ADD, Field, Matrices
from fpsolve.kernels.flux import Links
from fpsolve.kernels.motions.relaxing import NEGATIVE, Levers, link_changes, moved
from fpsolve.kernels.outer import assemble
from fpsolve.model.diffusion import share_of
from fpsolve.runtime.caching import cached_property
from fpsolve.space.blur import tabulate, tabulator
from fpsolve.space.convolution import Convolution, convolution
from fpsolve.space.grid import Grid

CANCELLED = 1e-11  # the relative error at which a formula that was multiplied out is given up
FADED, FEW_CELLS = 0.1, 2.0  # of its typical size, a diffusion that may be vanishing with so narrow a law
ASYMMETRY = 1e-13  # relative: the round-off of sums over all cells

Tabulator = Callable[[Grid], Array]


class Felt:
    """The map from the masses on a grid to v and a. It is empty for a problem that does not feel its law."""

    def __init__(self, regularity: DrivenRegularity, grid: Grid) -> None:
        self.regularity, self.grid, self.problem = regularity, grid, regularity.problem
        d, tensor = grid.dimension, self.problem.diffusion_tensor
        self.diffuses = bool(tensor and tensor.depends_on_law)
        self.size = self.problem.feels_law * (1 + self.diffuses) * d * grid.size
        # Each function, with its row of the result.
        self._parts = [(k, b) for k, b in enumerate(self.problem.drift) if b.means]
        self._parts += [(d + k, f) for k in range(d) if tensor and self.diffuses and (f := tensor.entry(k, k))]
        self._middles = [middles(grid, axis) for axis in range(d if self.size else 0)]
        self._tabulators: dict[tuple[Function, Grid], Callable[[Function], Array]] = {}
        self._tables: dict[Function, Array] = {}  # of the features that depend on neither time nor law
        ways = [self._convolution(k) for k in range(d) if self.problem.pair_forces]
        self._pairs = linear_field(grid.size, ways, [], [])
        if any(map(callable, ways)):
            fields = [linear_field(grid.size, [way], [], []) for way in ways]
            self._pairs = lambda mass: np.sum([applied(one, mass, self.size) for one in fields], axis=0)
        if isinstance(self._pairs, Matrices) and len(self._pairs.stages) == 2:  # which stands for one row of result
            stages = np.vstack([self._pairs.stages, (ADD, 1, 1)])
            self._pairs = self._pairs._replace(stages=stages, blocks=np.append(self._pairs.blocks, 0.0))

    def __call__(self, mass: Array, t: float = 0.0) -> Array:
        """Return v and a/D. They may be NaN, or a negative, under masses that no flow reaches."""
        return self._of_means(mass, t) + applied(self._pairs, mass, self.size)

    def checked(self, mass: Array, t: float = 0.0) -> Array:
        """Return v and a/D under a law that the flow has."""
        felt = self(mass, t)
        if not all_finite(felt):
            raise InputError(
                f"the drift or the diffusion is no finite number under the law at t = {t:.3g}; "
                "see that no E[...] overflows, or underflows in a denominator"
            )
        if self.diffuses and felt[self.size // 2 :].min() < NEGATIVE / 2:  # steps halt at twice this
            raise InputError(f"the diffusion turns negative under the law at t = {t:.3g}; make it zero or more")
        return felt

    def keeps_density(self, mass: Array) -> bool:
        """Return False for a state whose diffusion is negative, or has faded as it shrank to the size of the cells."""
        grid = self.grid
        for axis, a in enumerate(self(mass)[self.size // 2 :].reshape(-1, grid.size) if self.diffuses else ()):
            cells = np.indices(grid.shape)[axis].ravel()
            if a.min() < NEGATIVE or (a @ mass < FADED and (cells - cells @ mass) ** 2 @ mass < FEW_CELLS**2):
                return False
        return True

    @cached_property
    def field(self) -> Field:
        """The map at t = 0, as matrices if the means can be separated from the position."""
        try:
            return self._separated() if self._parts else self._pairs
        except InseparableError:
            return self

    def about(self, mass: Array) -> Field:
        """Return δ ↦ field(m + δ) − field(m), which keeps its relative accuracy however small δ is."""
        if not self._parts:
            return self._pairs
        if isinstance(self.field, Matrices):
            return self.field._replace(base=self.field.probes @ mass)
        increments = Increments(lambda rows: np.apply_along_axis(self._of_means, -1, rows, 0.0), mass)
        return lambda delta: increments(delta) + applied(self._pairs, delta, self.size)

    def keeps(self, mirror: tuple[int, ...]) -> bool:
        """Return whether a reflection of a law with no symmetry reflects v and a."""
        grid, mass = self.grid, self.regularity.typical_masses(self.grid)
        here, there = (
            self(m.ravel()).reshape(-1, *grid.shape) for m in (mass, np.flip(mass.reshape(grid.shape), mirror))
        )
        for row, (own, image) in enumerate(zip(here, there, strict=True)):
            axis, image = row % grid.dimension, np.flip(image, mirror)
            if axis in mirror:
                image = np.roll(image, -1, axis) * (-1 if row == axis else 1)
            on = tuple(map(slice, self._middles[axis].shape))
            if not abs(own - image)[on].max() <= ASYMMETRY * abs(here).max():
                return False
        return True

    def levers(self, bare: Links, conduction: Conduction) -> Levers:
        """Return the levers of the links that have no share of this field."""
        is_open, spacing = (bare.rate > 0).astype(float), np.array(self.grid.spacing)[:, None]
        return Levers(is_open * conduction.gain, is_open * spacing * conduction.inverse, 0 * is_open, is_open)

    def applied(self, bare: Links, conduction: Conduction, felt: Array, strict: bool = False) -> tuple[Links, Levers]:
        """Return the links under some v and a/D, and their levers. A negative a is zero, or if `strict` NaN."""
        levers = self.levers(bare, conduction)
        if not self.size:
            return bare, levers
        velocity, diffusion = np.split(felt, [bare.rate.size])
        felt = felt if strict else np.append(velocity, np.maximum(diffusion, 0.0))
        links = moved(bare, levers.share, link_changes(bare, levers, np.zeros(self.grid.size), felt), 1.0)
        if not self.diffuses:
            return links, levers
        inverse = np.divide(bare.rate, links.rate, out=np.zeros(bare.rate.shape), where=bare.rate > 0)
        share = inverse * felt[bare.rate.size :].reshape(inverse.shape)
        return links, Levers(levers.gain * inverse, levers.lever * inverse, share, inverse)

    @np.errstate(all="ignore")
    def _of_means(self, mass: Array, t: float) -> Array:
        means: dict[tuple[object, ...], float] = {}

        def frozen(f: Function) -> Function:
            return f.at(t).with_means({name: mean(g) for name, g in f.means.items()})

        def mean(f: Function) -> float:
            if f.timed or f.means:
                if (key := (f.source, *f.declared.items())) not in means:
                    means[key] = float(mass @ self._table(f, frozen(f), t, self.grid))
                return means[key]
            if f not in self._tables:
                self._tables[f] = tabulate(f.finite, self.grid, self.regularity.seen_at(f, t))
            return float(mass @ self._tables[f])

        result = np.zeros(self.size)
        for row, f in self._parts:
            result += self._rows(row, partial(self._table, f, frozen(f), t))
        return result

    def _table(self, f: Function, frozen: Function, t: float, on: Grid) -> Array:
        """Return a function, frozen at a time and a law, on the cells or on the middles of links."""
        seen = self.regularity.seen_at(f, t)
        if not seen.rough or f.timed or _has_pole(f, on.dimension):
            return tabulate(frozen, on, seen)
        if (f, on) not in self._tabulators:
            self._tabulators[f, on] = tabulator(on, seen)
        return self._tabulators[f, on](frozen)

    def _rows(self, row: int, table: Tabulator) -> Array:
        """Return what one function adds to the result. It is linear in the function."""
        grid, axis = self.grid, row % self.grid.dimension
        rows, on = np.zeros((self.size // grid.size, *grid.shape)), self._middles[axis]
        links = tuple(map(slice, on.shape))
        rows[row][links] = table(on).reshape(on.shape) / (1.0 if row == axis else self.problem.diffusion)
        if row != axis and (share := share_of(self.problem.convention)):
            a = table(grid).reshape(grid.shape)
            rows[axis][links] = (a - np.roll(a, -1, axis))[links] * (share / grid.spacing[axis])
        return rows.ravel()

    def _convolution(self, axis: int) -> Convolution:
        """Return the map from the masses to the result, for one component of the pair forces."""
        table = np.sum([kernels[axis].table(self.grid, axis) for kernels in self.regularity.kernels], axis=0)
        way, row = convolution(table, self.grid.periods), np.eye(self.size // self.grid.size)[[axis]]
        if callable(way):
            return lambda mass: np.outer(row, way(mass)).ravel()
        return [(kind, row if kind == ADD else block) for kind, block in way]

    @np.errstate(all="ignore")
    def _separated(self) -> Matrices:
        """Return the map as Σ shapeⱼ gⱼ(u), with uₖ = probeₖ · m, beside the convolutions."""
        grid, separation = self.grid, Separation(self.grid.dimension)

        def table(shape: Node, whole: Function, on: Grid) -> Array:
            f = Compiled(shape, variables(grid.dimension), ())
            return tabulate(lambda *x: f(x, ()) + 0 * sum(x), on, self.regularity.seen_at(whole, 0.0))

        terms: dict[Node, Array] = {}
        for row, f in self._parts:
            for shape, factor in separation.terms(f).items():
                terms[factor] = terms.get(factor, 0.0) + self._rows(row, partial(table, shape, f))
        count = max(len(terms), len(separation.moments))  # a program has as many results as arguments
        shapes, probes = np.zeros((count, self.size)), np.zeros((count, grid.size))
        shapes[: len(terms)] = list(terms.values())
        leaves = {}
        for k, (shape, (u, f)) in enumerate(separation.moments.items()):
            probes[k], leaves[u] = table(shape, f, grid), ("axis", k)
        program = assemble([tree_of(g, leaves) for g in [*terms, *[ZERO] * (count - len(terms))]])
        if program is None or not isinstance(self._pairs, Matrices):
            raise InseparableError
        field = self._pairs._replace(shapes=shapes, probes=probes, bent=count, program=program)
        mass = self.regularity.typical_masses(grid)
        direct = self(mass)
        if not abs(applied(field, mass, self.size) - direct).max() <= CANCELLED * abs(direct).max():
            raise InseparableError
        return field


@lru_cache(4)
def felt_of(energy: DiscreteEnergy) -> Felt:
    """Return the map on the grid of an energy. An iteration for the steady state asks for it many times."""
    return Felt(energy.regularity, energy.grid)  # type: ignore[arg-type]


def refuse_if_meaningless(reference: Reference, phi: Array, t: float) -> None:
    """Refuse a flow whose drift or diffusion has no meaning under m = m_ref e^φ."""
    if reference.energy.regularity.problem.features:
        mass = np.exp((logs := phi + reference.log_mass) - logs.max())
        felt_of(reference.energy).checked(mass / mass.sum(), t)


@lru_cache(16)
def _has_pole(f: Function, dimension: int) -> bool:
    """Return whether a formula divides by the position, or takes its logarithm."""

    def within(node: Node) -> bool:
        divides = node.kind in ("log", "tan", "atanh") or (node.kind == "power" and (node.args[1].exact or -1) < 0)
        return (divides and bool(node.symbols & set(variables(dimension)))) or any(map(within, node.args))

    return within(f.node(dimension) or ZERO)
