"""The local terms of a problem, taken together: a diffusion that depends on the density.

With y = log m, they add ℓ(y) = g′(m)/D to U/D. The slope s = ℓ′ = m g″(m)/D is their *stiffness*: the density
diffuses at D(1 + s), so the flow is well posed where 1 + s > 0. There y + ℓ(y) rises, and can be inverted.
"""

from collections.abc import Callable
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.formula.algebra import ONE, Node
from fpsolve.formula.elementary import derivative
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.parsed import variables
from fpsolve.kernels.vectors import log_normalise
from fpsolve.model.problem import Problem
from fpsolve.space.grid import Domain, lengths
from fpsolve.terms.energy import Sum
from fpsolve.terms.interaction import Interaction
from fpsolve.terms.local import local_terms

# The y at which g is looked at. Below them, where its formula might overflow, ℓ goes on as a straight line.
LOGS = np.concatenate([np.arange(-300, -20, 0.5), np.arange(-20, 30, 1 / 256)])
GAPS = np.geomspace(1e-2, 1e-10, 161)  # in y, from an end of the range: 20 to a decade
BISECTIONS = 50
SETTLED, EARLIER = 1e-6, -200.0  # the most that s may change from this y down to the last, if it has a limit
DIVERGING = 0.9  # ℓ has no bound at an end if it gains this share of one decade's rise in the next
SMALL, GAUSS = 2e-3, 0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3)  # a smaller change of y is integrated by this rule
NEWTON_STEPS, CONVERGED = 12, 1e-9  # the step in y after which the next would be round-off
# For each function with a kink or a jump, what tells its smooth pieces apart.
PIECES: dict[str, Callable[..., Any]] = {
    "abs": np.sign,
    "sign": np.sign,
    "step": lambda u, *_: np.sign(u),
    "floor": np.floor,
    "min": np.less,
    "max": np.less,
}


class OutOfRange(InputError, NoEquilibriumError):
    """A density at which the local energy fails. If only the limit has it, the flow is solved without that."""


class Crowding:
    """ℓ and s on the range of y, from `low` to `high`, in which the flow is well posed and that holds `anchor`."""

    def __init__(self, terms: tuple[tuple[float, Node], ...], anchor: float) -> None:
        (m,) = variables(1)
        firsts = [derivative(g, m) for _, g in terms]
        self._weights = [c for c, _ in terms]
        self._formulas = [
            [evaluator(node, (m,)) for node in nodes]
            for nodes in ([g for _, g in terms], firsts, [m * derivative(first, m) for first in firsts])
        ]
        self.monomials = _monomials([(c, first) for (c, _), first in zip(terms, firsts, strict=True)], m)
        if not self._is_valid(np.array([anchor]))[0]:
            raise InputError(self._fault(anchor, "every law here"))
        bad = LOGS[~self._is_valid(LOGS)]
        self._beyond = bad[bad < anchor].max(initial=-np.inf), bad[bad > anchor].min(initial=np.inf)
        self._floor, self._ceiling = (self._end(y, anchor) for y in self._beyond)
        self.low, self.high = max(self._floor + GAPS[-1], LOGS[0]), min(self._ceiling - GAPS[-1], LOGS[-1])
        logs = np.unique(np.concatenate([LOGS, self._floor + GAPS, self._ceiling - GAPS]))
        self._logs = logs[(self.low <= logs) & (logs <= self.high)]
        self._levels = self._logs + self._at(1, self._logs)
        self.is_convex = bool((self._at(2, self._logs) >= 0).all())
        # Past an end at which diffusion stops, trial steps must still be well posed.
        below, above = self._at(2, np.array([self.low, self.high])).tolist()
        self._slopes = below if self._floor == -np.inf else max(below, 0.0), max(above, 0.0)
        rises = np.diff(self._at(1, self._ceiling - GAPS[-41::20])) if self._ceiling < np.inf else np.zeros(2)
        self._is_barrier = bool(above > 0 and rises[1] > DIVERGING * rises[0] > 0)
        if any(self._has_kink(g) for _, g in terms):
            raise InputError("the local energy must be smooth in m; round off its kink, as with softplus or a power")

    @property
    def dilute_stiffness(self) -> float:
        """The limit of s as m falls to zero: c/D for c m log m, and NaN if there is none."""
        last, earlier = self._at(2, np.array([LOGS[0], EARLIER])).tolist()
        return 0.0 if abs(last) < SETTLED else last if abs(last - earlier) < SETTLED else np.nan

    def energy(self, y: Array) -> Array:
        """Return g/D."""
        return self._at(0, y.clip(self.low, self.high))

    def potential(self, y: Array) -> Array:
        """Return ℓ."""
        if self.low <= y.min() and y.max() <= self.high:
            return self._at(1, y)
        inside = y.clip(self.low, self.high)
        return np.asarray(self._at(1, inside) + (y - inside) * np.where(y < inside, *self._slopes))

    def stiffness(self, y: Array) -> Array:
        """Return s."""
        if self.low <= y.min() and y.max() <= self.high:
            return self._at(2, y)
        s = self._at(2, y.clip(self.low, self.high))
        s[y < self.low], s[y > self.high] = self._slopes
        return s

    def change(self, y: Array, phi: Array) -> Array:
        """Return ℓ(y + φ) − ℓ(y)."""
        return self.about(y)(phi)

    def about(self, y: Array) -> Callable[[Array], Array]:
        """Return φ ↦ ℓ(y + φ) − ℓ(y), which keeps its relative accuracy once φ has decayed."""
        base, reach = self.potential(y), SMALL * np.minimum(self._ceiling - y, 1.0)

        def change(phi: Array) -> Array:
            result = self.potential(y + phi) - base
            if len(small := np.flatnonzero(abs(phi) < reach)):
                first, second = self.stiffness(y[small] + GAUSS * phi[small])
                result[small] = phi[small] * (first + second) / 2
            return result

        return change

    def overshoot(self, y: Array) -> Array | float:
        """Return how far y has passed a barrier, which only the error of a step can bring about."""
        return np.maximum(y - self.high, 0.0) if self._is_barrier else 0.0

    def balanced(self, potential: Array, volume: float) -> Array:
        """Return the log masses of the cells for which y + ℓ(y) + potential is constant, and which add up to one.

        A table of the inverse brackets the constant. Newton's method then takes it and y together.
        """
        from scipy.optimize import brentq

        heights, mass = potential - potential.min(), np.empty(len(potential))
        if not np.isfinite(heights).all():
            return np.full(len(heights), np.nan)

        def tabled(level: float) -> Array:
            below = np.minimum(level - heights - self._levels[0], 0.0) / (1 + self._slopes[0])
            return np.asarray(np.interp(level - heights, self._levels, self._logs) + below)

        def surplus(level: float) -> float:
            return float(np.exp(tabled(level)).sum() * volume - 1)

        # The peak is denser than the mean, and the least density is not.
        least = float(np.interp(-np.log(volume * len(heights)), self._logs, self._levels)) - 1
        most = min(least + 2 + heights.max(), float(np.interp(-np.log(volume), self._logs, self._levels)) + 1)
        most = most if surplus(most) > 0 else least + 2 + heights.max()
        level = brentq(surplus, least, most, xtol=CONVERGED, disp=False) if surplus(least) < 0 < surplus(most) else most
        y = tabled(level)
        for _ in range(NEWTON_STEPS * (y.max() < self.high)):
            mass, ease = np.exp(y) * volume, 1 / (1 + self.stiffness(y))
            step = (level - heights - y - self.potential(y)) * ease
            rise = (1 - mass.sum() - mass @ step) / (mass @ ease)
            step += rise * ease
            y, level = np.minimum(y + step, (y + self._ceiling) / 2), level + rise
            if abs(step).max() < CONVERGED * min(self._ceiling - y.max(), 1.0):
                break
        logs = y + np.log(volume)
        log_normalise(logs, mass, np.inf)
        return np.asarray(logs)

    def require_within(self, y: Array, subject: str, moving: bool = False) -> None:
        """Refuse densities beyond the range. A `moving` one passes a barrier only by the error of a step."""
        if y.max() >= self.high - GAPS[-1] and not (moving and self._is_barrier):
            raise OutOfRange(self._fault(self._beyond[1], subject, self.high))
        if self._floor > -np.inf and y.min() <= self.low + GAPS[-1]:
            raise OutOfRange(self._fault(self._beyond[0], subject, self.low))

    def _fault(self, y: float, subject: str, end: float | None = None) -> str:
        """Say what fails at y, which lies just past the `end` of the range."""
        place = f"m = {np.exp(y if end is None else end):.6g}, which {subject} reaches"
        if np.isfinite([self._at(order, np.array([y])) for order in range(3)]).all():
            return f"the local energy makes the flow ill-posed: D + m g″(m) ≤ 0 from {place}; raise D or weaken g"
        return f"the range of the local energy ends at {place} to within round-off; spread the mass, or raise D"

    @np.errstate(all="ignore")
    def _at(self, order: int, y: Array) -> Array:
        """Return g/D, ℓ or s by their formulas, for the order 0, 1 or 2."""
        m, total = np.exp(y), np.zeros(y.shape)
        for weight, formula in zip(self._weights, self._formulas[order], strict=True):
            total += weight * formula((m,))
        return total

    def _is_valid(self, y: Array) -> Mask:
        g, potential, s = (self._at(order, y) for order in range(3))
        return np.asarray(np.isfinite(g) & np.isfinite(potential) & np.isfinite(s) & (s > -1))

    def _end(self, bad: float, good: float) -> float:
        """Return where the range ends between two y."""
        for _ in range(BISECTIONS * bool(np.isfinite(bad))):
            middle = (bad + good) / 2
            bad, good = (bad, middle) if self._is_valid(np.array([middle]))[0] else (middle, good)
        return float(bad)

    @np.errstate(all="ignore")
    def _has_kink(self, node: Node) -> bool:
        if node.kind in PIECES:
            arguments = (evaluator(part, variables(1))((np.exp(self._logs),)) for part in node.args)
            if len(np.unique(PIECES[node.kind](*arguments))) > 1:
                return True
        return any(map(self._has_kink, node.args))


def _monomials(terms: list[tuple[float, Node]], m: Node) -> Array | None:
    """Return positive rows c and p with which some weighted formulas add up to Σ c mᵖ and a constant, if any do."""
    found = []
    for weight, part in ((weight, part) for weight, node in terms for part in node.parts("sum") if part.symbols):
        factor, *others = (one for one in part.parts("product") if one.symbols)
        base, power = factor.args if factor.kind == "power" else (factor, ONE)
        if others or base != m or power.symbols:
            return None
        c, p = (float(evaluator(node, (m,))((np.ones(()),))) for node in (part, power))
        found.append((weight * c, p))
    return np.array(found).T.copy() if found and np.min(found) > 0 else None


_crowding = lru_cache(64)(Crowding)


def crowding_of(problem: Problem, domain: Domain) -> Crowding | None:
    """Return the local terms of a problem, if it has any, or refuse those that have no meaning on its domain."""
    terms = tuple((c / problem.diffusion, term.node) for c, term in local_terms(problem.energy.terms()))
    if not terms:
        return None
    # A density is continuous, and somewhere it equals its mean over the domain.
    crowding = _crowding(terms, LOGS[0] if domain.free else -float(np.log(lengths(domain.box)).sum()))
    if domain.free and np.isnan(crowding.dilute_stiffness):
        raise InputError("m g″(m) has no limit as m falls to zero, so the tails are unknown; give a box with walls")
    if domain.free and abs(crowding.energy(LOGS[:1])[0]) > SETTLED**2:
        raise InputError("the local energy is infinite on an unbounded domain unless g(0) = 0; subtract that value")
    if problem.feels_law and (domain.free or problem.diffusion_tensor and problem.diffusion_tensor.depends_on_law):
        raise InputError("a Local energy goes with E[...] or PairForce only in the drift, and on a bounded box")
    if not problem.conserves_mass and crowding.dilute_stiffness:
        raise InputError("where mass is lost, a local energy must have no part like m log m; add that to the diffusion")
    varies = problem.diffusion_tensor or not isinstance(problem.schedule, float)
    if varies and (not crowding.is_convex or (domain.free and crowding.dilute_stiffness)):
        raise InputError("beside a diffusion that varies, a local energy must be convex, with no part like m log m")
    return crowding


def dilute(problem: Problem, domain: Domain) -> Problem:
    """Return the problem as its tails feel it. There the local terms are a diffusion, and a pair force of no range."""
    if (crowding := crowding_of(problem, domain)) is None or not domain.free:
        return problem
    far = copy(problem)
    others = [pair for pair in problem.energy.terms() if not local_terms([pair])]
    far.energy = Sum(others) + Interaction(0.0)
    if crowding.dilute_stiffness:
        far.set_diffusion(problem.diffusion * (1 + crowding.dilute_stiffness))
    return far
