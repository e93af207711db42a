"""The far behaviour of a flow that loses mass or gains it, and whether it has a quasi-stationary law.

Far out, m = e⁻ᵇ needs D b′² − U′b′ + r = 0. A wall, or a growth that is small beside U′², changes m only by a power.
"""

from collections.abc import Sequence
from copy import copy
from typing import NoReturn

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.formula.functions import Function
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.space.extent import locate
from fpsolve.space.grid import SIDES, Domain, Measure, lengths, scattered
from fpsolve.tails.driven import DrivenTails, force
from fpsolve.tails.far_field import HEAVY
from fpsolve.terms.potential import Potential

NO_LAW = (
    "no quasi-stationary law is certain: far out, neither the pull inwards nor the killing grows without bound; "
    "add walls, or ask the flow for its survival"
)
EXPLOSIVE = "the growth rises so fast far out that the mass may become infinite; bound it, or add walls"
HEAVY_START = "where mass is lost or born, the start must not have heavy tails; cut it off, or add walls"
SUPERLINEAR = 1.05  # a power of b above which the rates are discrete, so that one law attracts all light starts
BEARABLE = 1.5  # a power of the growth that diffusion alone keeps finite; it is two that does not
SPARE = 0.1  # between two powers, of which one is clearly the lower
MOMENTS = [0.0, *np.geomspace(1e-3, 1e3, 25).tolist()]  # at which a growth that depends on time is looked at
RADII, PROBES, UNBOUNDED = (1e4, 1e8), 64, 10.0  # a killing that gains this factor between those has no bound
OCTAVES = 8  # over which a power is read
FADED = 2.0**-20  # over those octaves: a killing that falls faster than 1/x² spares what wanders off
NARROWER = 0.5  # a width below which the start is narrower than the law itself, which the stand-in gives only roughly


def with_killing(problem: Problem, domain: Domain) -> Problem:
    """Return the problem with a potential that confines about as its killing does: ½|x − c| √(D (r(c) − r(x)))."""
    if problem.growth is None or not domain.free:
        return problem
    growth, result = problem.growth.at(0.0), copy(problem)
    with np.errstate(all="ignore"):
        near, far = (-growth(*_within(domain, radius)) for radius in RADII)
    if not np.nanmax(far) > UNBOUNDED * np.nanmax(abs(near)):  # a bounded killing confines nothing for certain
        return problem
    best = locate(lambda *x: -growth(*x), domain, 1.0)
    centre = domain.centre if best is None else best.mode

    def confining(*x: Array) -> Array:
        squares = sum((x[k] - centre[k]) ** 2 for k in domain.free)
        top = growth(*(centre[k] if k in domain.free else s for k, s in enumerate(x)))
        return np.asarray(np.sqrt(problem.diffusion * squares * np.maximum(top - growth(*x), 0.0)) / 2)

    result.energy = problem.energy + Potential(confining)
    return result


def _within(domain: Domain, radius: float) -> Array:
    """Return, as columns, points of the domain that reach so far from its centre along the free axes."""
    box = domain.clip(domain.centre[:, None] + radius * SIDES)
    return box[:, :1] + lengths(box)[:, None] * scattered(domain.dimension, PROBES + 1)[:, 1:]


class LeakyTails(DrivenTails):
    """The tails of the stand-in. They are `exact` only if the growth is slight beside the pull."""

    def __init__(
        self, problem: Problem, domain: Domain, box: Array, origin: Array, measures: Sequence[Measure], law: Law | None
    ) -> None:
        super().__init__(with_killing(problem, domain), domain, box, origin, measures, law)
        self.given = problem
        self.exact |= not (problem.timed or problem.drift or problem.coefficients or self.may_vary)
        if law is not None and self.a.power.min() < HEAVY:
            raise InputError(HEAVY_START)
        if problem.growth is not None:
            slight = 2 * (float(self.b.power.min()) - 1) - SPARE
            self.exact &= self._power(problem.growth, -1) < slight
            births = self._power(problem.growth, 1)
            if births > max(BEARABLE, slight) or (births > SPARE and births + 1 > self.a.power.min() + SPARE):
                raise InputError(EXPLOSIVE)
            self._outgrown = births > max(slight, SPARE)

    _outgrown = False  # whether births far out outweigh the pull

    @property
    def confined(self) -> bool:
        is_discrete = self.stiffness.min() > SUPERLINEAR and self.b.power.min() >= HEAVY
        return super().confined and bool(is_discrete) and not self._outgrown

    @np.errstate(all="ignore")
    def is_lost_soon(self) -> bool | None:
        """Return whether the mean exit time is finite, with light tails for the grids; or None if that is not known."""
        problem, domain = self.given, self.domain
        far = self.rays.points(self.rays.steps[:, [-1 - OCTAVES, -1]])
        killing = np.zeros((1, 2)) if problem.growth is None else -problem.growth(*far)
        if super().confined and self.b.power.min() >= HEAVY:
            return True
        if (killing[:, 1] > killing[:, 0] / 2).all() or any(k not in domain.free for k, _ in domain.absorbing):
            return True
        if problem.diffusion_tensor or problem.mobility or (killing[:, 1] > FADED * killing[:, 0]).any():
            return None
        if domain.dimension == 1:  # the mass returns in a finite mean time just if e⁻ᵇ has a finite integral
            # The force itself must show it: the stand-in integrates a slowly fading one only roughly.
            x = np.array(self.rays.points(self.rays.steps[:, -1 - OCTAVES :])).reshape(1, -1)
            powers = -force(problem, self.measures[-1], x) * (x - self.origin[:, None]) / problem.diffusion
            return False if powers.max() < 1 - SPARE**3 else None
        # Beyond a line, only a force that is the same everywhere decides it.
        x = np.array(self.rays.points(self.rays.steps)).reshape(domain.dimension, -1)
        pulls = force(problem, self.measures[-1], np.hstack([x, self.origin[:, None]]))
        towards = [SIDES[end] * pulls[k] for k, end in domain.absorbing]
        if any(pull.min() > 0 and np.ptp(pull) < SPARE * pull.min() for pull in towards):
            return True
        return False if len(towards) <= 1 and all(pull.max() <= 0 for pull in towards) else None

    @property
    def refusal(self) -> str:
        return NO_LAW

    def require_confined(self) -> None:
        """Refuse whatever is not certain: every box has a quasi-stationary law of its own."""
        if not self.confined:
            self.refuse()

    def refuse(self) -> NoReturn:
        raise NoEquilibriumError(NO_LAW)

    def finite_norms(self, times: Array, rows: Indices, p: Array) -> tuple[Mask, Mask]:
        finite, infinite = super().finite_norms(times, rows, p)
        if not self.exact and not self.may_vary and self.start_width.high.max() < NARROWER:
            finite = finite | (p > 0)  # h is bounded far out, and by the maximum principle stays so
        return finite, infinite

    @np.errstate(all="ignore")
    def _power(self, growth: Function, sign: int) -> float:
        """Return the power of the distance with which the positive part of ±r grows."""
        x = self.rays.points(self.rays.steps)
        values = np.fmax([sign * growth.at(t)(*x) for t in (MOMENTS if growth.timed else [0.0])], 1e-300)
        highest = np.maximum.accumulate(values.max(axis=(0, 1)))
        return float(np.nan_to_num(np.log2(highest[-1] / highest[-1 - OCTAVES]) / OCTAVES, nan=np.inf))
