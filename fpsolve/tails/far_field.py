"""How the potential and the start grow far out, and whether that confines the mass."""

import math
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError, NoEquilibriumError
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import LAST_OCTAVE, Bracket, Growth
from fpsolve.formula.parsed import variables
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.model.vanishing import is_cut_off
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Domain, Measure
from fpsolve.tails.rays import Rays
from fpsolve.tails.shells import SLOWEST, decay, sinks_at_foot
from fpsolve.tails.spheres import hidden_parts, with_extremes
from fpsolve.tails.widths import is_quadratic
from fpsolve.terms.energy import Energy, form_of

UNCONFINED = "there is no equilibrium: nothing confines the mass; add walls, or a potential that grows on all sides"
UNRESOLVED = (
    "an equilibrium may exist, but the grids cannot find it: exp(−U/D) reaches far out along a valley that is too "
    "narrow or too long for them; change the variables so that the valley has an even width, or give a box with walls"
)
HEAVY = 0.75  # log densities that fall with a lower power need too large a box
LOGARITHMIC = 0.1  # a lower power may be that of a logarithm, as under tails that fall like a power
FIRM = 1.5  # a b that grows with a higher power is not outgrown by features that grow with at most this one
OCTAVES = 10  # over which the growth of a feature is read
SPARE = 1e-3  # of the dimension: a tail that falls only so much faster than r⁻ᵈ does not count as integrable


def scaled_potential(
    problem: Problem, m: Measure, *x: Array, terms: Sequence[tuple[float, Energy]] | None = None
) -> Array:
    """Return U[m]/D at far points, of the whole energy or of some of its `terms`."""
    total = np.zeros(np.broadcast(*x).shape)
    for weight, term in problem.energy.terms() if terms is None else terms:
        part = np.asarray(term.potential_far_out(m, *x))
        total += part if weight == 1 else weight * part
    total /= problem.diffusion
    return total


def formulas_of(problem: Problem) -> tuple[Function, ...] | None:
    """Return the functions of a problem, if it consists of formulas alone."""
    built_in = not form_of(problem.energy.terms()).others
    return problem.functions if built_in and not any(callable(f.source) for f in problem.functions) else None


class FarField:
    """The far behaviour of b = U[m∞]/D and of a = −log m₀, along rays from `origin` in the free axes.

    Beyond one dimension the rays include the curves on which a, b, a/b and b/a are least over whole spheres.
    `measures` are m₀, m at each of `times`, and m∞, or just one if the far field is the same for all.
    """

    follows_law = False  # whether the problem stands for one whose drift or diffusion far out depends on the law
    no_limit = ""  # why that one has no steady state, though this one may

    def __init__(
        self,
        problem: Problem,
        domain: Domain,
        box: Array,
        origin: Array,
        measures: Sequence[Measure],
        law: Law | None,
    ) -> None:
        self.problem, self.domain, self.measures, self.law = problem, domain, measures, law
        self.box, self.origin = box, origin
        self.rays = Rays.around(origin, domain, box, self._depth if law else None)
        if (last := self._horizon()) > self.rays.last:
            self.rays = self.rays.ending_at(last)
        self.a, self.b = self._growths()
        if not self.rays.on_a_line:
            self._follow_curves()

    @property
    def formulas(self) -> tuple[Function, ...] | None:
        """The formulas that make up b, or None if something else has a part in it."""
        return formulas_of(self.problem)

    @property
    def confined(self) -> bool:
        """Whether exp(−b) certainly has a finite integral, and no wall pushes the mass off for ever."""
        return bool(self._decay.low > 0) and not (self._leaves_the_wall or self.no_limit)

    @property
    def refusal(self) -> str:
        """Why no equilibrium is given, if it is not `confined` or no box holds it."""
        if self._leaves_the_wall:
            return UNCONFINED
        if self.rays.on_a_line or not self._decay.high > 0 or sinks_at_foot(self._potential, self.rays):
            return UNCONFINED
        return UNRESOLVED

    @property
    def heavy(self) -> bool:
        """Whether the start or the equilibrium falls off like a power, or nearly. A curved valley holds little."""
        straight = len(self.rays.units)

        def slow(powers: list[float]) -> bool:
            return min(powers[:straight]) < HEAVY or min(powers) < LOGARITHMIC

        return slow(self.a.power.tolist()) or (slow(self.b.power.tolist()) and self.confined)

    @property
    @np.errstate(all="ignore")
    def may_vary(self) -> bool:
        """Whether the growth of U[m] may depend on m."""
        if self.follows_law:
            return True
        form = form_of(self.problem.energy.terms())
        if form.is_linear or not (self.confined and min(self.b.power.tolist()) > FIRM):
            return not form.is_linear
        if form.is_pairwise:
            return False
        far, middle = (self.rays.points(self.rays.steps[:, [k]]) for k in (-1, -1 - OCTAVES))
        steep = (not abs(f(*far)).max() <= 2 ** (FIRM * OCTAVES) * abs(f(*middle)).max() for f in form.features)
        return any(steep) or bool(form.others)

    @property
    def may_settle(self) -> bool:
        """Whether a flow is solved about a steady state, which its mean field may yet provide."""
        return self.confined or (self.may_vary and not self._leaves_the_wall)

    def require_confined(self) -> None:
        if not self.confined:
            self.refuse()

    def refuse(self) -> NoReturn:
        raise NoEquilibriumError(UNCONFINED) if self.refusal == UNCONFINED else ConvergenceError(self.refusal)

    @cached_property
    def _leaves_the_wall(self) -> bool:
        """Whether only pair forces act along a half-line. They cancel, so nothing balances the wall's pressure D m."""
        if not self.domain.half_lines or not (form := form_of(self.problem.energy.terms())).is_pairwise:
            return False
        d = self.domain.dimension
        trees = [V.node(d) for c, V in form.potentials if c]
        return any(all(V and variables(d)[k] not in V.symbols for V in trees) for k in self.domain.half_lines)

    @cached_property
    def _decay(self) -> Bracket:
        """Bounds on the rate at which the mass of exp(−b) falls off, less the rate that counts as zero."""
        least = self.b.gain.min() / math.log(2) - (1 + SPARE) * len(self.domain.free)  # were all rays as low
        if self.rays.on_a_line or least > 0:
            return Bracket(least, least if self.rays.on_a_line else np.array(np.inf))
        low, high = decay(self._potential, self.rays, self.box)
        return Bracket(low - SLOWEST, high - SLOWEST)

    def _horizon(self) -> int:
        """Return the octave up to which the rays must go. A callable may fail far out, and is not taken there."""
        parts = [(self._potential, self.formulas), (self._depth, self._start_formulas)]
        changing = (f for f, made in parts if made and any(g.degree is None or g.degree > 2 for g in made))
        return max(map(self.rays.horizon, changing), default=LAST_OCTAVE)

    @property
    def _start_formulas(self) -> tuple[Function, ...]:
        return tuple(f for f in self.law.functions if not callable(f.source)) if self.law else ()

    def _follow_curves(self) -> None:
        """Add the curves on which a, b and their ratio are extreme. For quadratic forms the principal axes serve."""
        parts = [(self._potential, self.b), (self._depth, self.a)][: 2 if self.law else 1]
        parts = [(f, rise) for f, rise in parts if (rise.power < np.inf).any()]
        hidden = hidden_parts([*(self.formulas or ()), *self._start_formulas], self.domain.dimension)
        irregular = [f for f, rise in parts if hidden or not is_quadratic(self.rays, rise)]
        if irregular or len(self.measures) > 1:
            self.rays = with_extremes(self.rays, self.box, [f for f, _ in parts], irregular, hidden)
            self.a, self.b = self._growths()

    def _potential(self, *x: Array) -> Array:
        return scaled_potential(self.problem, self.measures[-1], *x)

    def _depth(self, *x: Array) -> Array:
        assert self.law is not None
        return -self.law.log_density(self.domain, *x)

    def _growths(self) -> tuple[Growth, Growth]:
        b = self.rays.growth(self._potential)
        if self.law is None:
            return b, b
        a = self.rays.growth(self._depth)
        if (early := a.octave < self.rays.last).any():
            # A start that ends far down has no tail, though its values look like an underflow. A heavy one keeps its
            # power, by which its box is chosen.
            ends = is_cut_off(self.law, self.rays.points(self.rays.steps[:, -1:]))[:, 0] & early & (a.power >= HEAVY)
            a.power[ends], a.doubt[ends], a.gain[ends] = math.inf, 1.0, math.inf
        return a, b
