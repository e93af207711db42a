"""Where driven and kinetic flows end."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import NEUTRAL, Reference, accelerate, gains_at
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.motion import System
from fpsolve.kernels.stepper import Record
from fpsolve.model.phase import PhaseProblem
from fpsolve.schemes.march import Mirror, Stepping, links_of, march, system_of
from fpsolve.steady.arnoldi import Complex
from fpsolve.steady.attractor import BASIN, LOOSE, UNSETTLED, attractor, departure, deviation, diffusion_time
from fpsolve.steady.driven import (
    Balance,
    DrivenReference,
    balanced,
    driven_links,
    near_steady_state,
    relaxing,
    whole_field,
)
from fpsolve.steady.resolvent import slowest_rates

DOUBLINGS, FIRST_SPAN = 12, 1 / 400  # of the time for which a driven flow is followed, and its start in L²/D
CYCLING = 400  # a flow that takes more steps while its time doubles is not coming to rest
CAPTURED = 0.02  # a driven flow this near a stable steady state, in its field and its mass, ends in it
AT_REST = 1e-3  # the same distance, for a state that need not be stable
GRID_RATE = 0.02  # of the next rate: what a coarse grid can make of a zero one
DECAYING = 1e-6  # a rate below this share of the next ones may be the zero of a family
FIRM, RESOLVED = 0.15, 0.8  # a share that a grid cannot make of zero, if its mean |z| is below the second number
SAME = 1e-6  # the difference of the masses of one steady state, found twice
GRACE = 3  # doublings of the time
STRETCHES, LONGER = 40, 1.25  # of time, each so much longer than the last, in which a kinetic flow must settle
ODD = -0.99  # the correlation of a mode with its mirror image below which a symmetric flow cannot excite it
DRIVEN_STEPS, KINETIC_STEPS = Stepping(1e-4, 4), LOOSE._replace(tolerance=1e-3, budget=2e8)
RESTLESS = "the flow does not settle in a stable steady state: it may cycle, travel, or rest on a saddle or a family"
FAMILY = "these grids cannot pick the limit: to them the slowest rate is zero, as in a family of equilibria"

_RATES: WeakKeyDictionary[Reference, Complex] = WeakKeyDictionary()

March = Callable[[Reference, Array, Array, Stepping], Array]  # gives φ at the last of some times
Advance = Callable[[Reference, Array, Array, Stepping, tuple[Mirror, ...]], Record]  # steps φ in place


def plainly(uniform: Reference, phi: Array, times: Array, stepping: Stepping, mirrors: tuple[Mirror, ...]) -> Record:
    """Step φ about the uniform density."""
    problem, system = uniform.energy.regularity.problem, plain_system(uniform, phi, mirrors)
    is_plain = not (problem.feels_law or (problem.diffusion_tensor and uniform.energy.has_field))
    return march(uniform, system, phi, times, stepping, None if is_plain else relaxing(uniform))


def limit_from(
    energy: DiscreteEnergy,
    log_mass: Array,
    mirrors: tuple[Mirror, ...] = (),
    advance: Advance = plainly,
    balance: Balance = balanced,
    stable: Reference | None = None,
) -> Reference:
    """Return the stable steady state that a driven flow ends in. One that is known to be `stable` is tried first."""
    uniform = uniform_reference(energy)
    if stable is not None:
        return attractor(_Driven(uniform, mirrors, advance, balance, stable), stable, log_mass - stable.log_mass)
    return attractor(_Driven(uniform, mirrors, advance, balance), uniform, log_mass - uniform.log_mass)


class _Driven:
    """A flow with a drift. It steps about the uniform density, since only the plain fluxes serve far from rest."""

    def __init__(
        self,
        uniform: Reference,
        mirrors: tuple[Mirror, ...],
        advance: Advance,
        balance: Balance,
        stable: Reference | None = None,
    ) -> None:
        self.stable = stable
        self.uniform, self.mirrors, self.advance, self.balance = uniform, mirrors, advance, balance
        self.doublings = self.steps = 0
        self.repelling: Reference | None = None  # the last state that was found not to attract

    def step(self, reference: Reference, phi: Array) -> Array:
        if self.doublings == DOUBLINGS or self.steps > CYCLING:
            raise NoEquilibriumError(RESTLESS)
        uniform, offset = self.uniform, reference.log_mass - self.uniform.log_mass
        phi, times = phi + offset, np.array([FIRST_SPAN * diffusion_time(uniform) * 2**self.doublings])
        self.steps = len(self.advance(uniform, phi, times, DRIVEN_STEPS, self.mirrors).step_ends)
        self.doublings += 1
        return phi - offset

    def nearby(self, reference: Reference, phi: Array) -> Reference | None:
        # The start itself may be too sharp for the grid, and a stable state is given a while to draw the flow in.
        if self.doublings <= (GRACE if self.stable is not None else 0):
            return None
        energy, mass = reference.energy, _masses(reference, phi)
        return near_steady_state(energy, whole_field(energy, energy(mass), mass), balance=self.balance)

    def limit(self, reference: Reference, phi: Array) -> Reference | None:
        mass = np.exp(phi + reference.log_mass)
        distance = deviation(reference.energy(mass) - reference.w, mass) + abs(reference.mass - mass).sum()
        if self.stable is not None and distance < CAPTURED and abs(reference.mass - self.stable.mass).sum() < SAME:
            return self.stable
        if reference.is_steady and distance < AT_REST and self._is_held_by_symmetry(reference):
            return reference
        if not (reference.is_steady and distance < CAPTURED) or reference is self.repelling:
            return None
        if attracts(reference):
            return reference
        self.repelling = reference
        return None

    def _is_held_by_symmetry(self, reference: Reference) -> bool:
        """Return whether the state at which a symmetric flow rests is one of a family, as a conserved mean makes.

        A varying diffusion conserves it only up to the error of the grid, so its rate is small, and of either sign.
        """
        if not (self.mirrors and reference.energy.regularity.problem.diffusion_tensor):
            return False
        slowest, second = np.sort(two_slowest(reference).real)[:2]
        return bool(abs(slowest) < GRID_RATE * second)


def plain_system(reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> System:
    """Return the scheme about the uniform density, for coefficients that are constant in time."""
    tensor = reference.energy.regularity.problem.diffusion_tensor
    # Gains are those of a diffusion that is the same everywhere. Taken implicitly under another, they upset the steps.
    gains = None if tensor and tensor.varies_in_space else gains_at(reference.energy, np.exp(phi + reference.log_mass))
    return system_of(reference, links_of(reference), gains, mirrors)._replace(smallest=1.0)


def two_slowest(reference: Reference) -> Complex:
    """Return the two rates of least real part about a steady state, with those close behind."""
    if reference not in _RATES:
        _RATES[reference] = slowest_rates(reference, 2)[0]
    return _RATES[reference]


def attracts_firmly(reference: Reference) -> bool:
    """Return whether a grid resolves a steady state, and finds it so stable that a finer one will too."""
    if not (abs(links_of(reference).drift) @ reference.mass).max() < RESOLVED:
        return False
    rates = two_slowest(reference)
    return bool(rates.real.min() > FIRM * abs(rates).max())


def attracts(reference: Reference) -> bool:
    """Return whether every small change of a steady state decays."""
    rates = two_slowest(reference)
    return bool(rates.real.min() > DECAYING * abs(rates).max())


def is_neutral(reference: Reference) -> bool:
    """Return whether the slowest change of a steady state neither grows nor decays, as in a family."""
    rates = two_slowest(reference)
    return bool(abs(rates[rates.real.argmin()]) <= DECAYING * abs(rates).max())


def uniform_reference(energy: DiscreteEnergy) -> Reference:
    size = energy.grid.size
    return DrivenReference(energy, np.zeros(size), driven_links(energy, energy(np.full(size, 1 / size))), 0.0, False)


def margin_within(reference: Reference, mirrors: tuple[Mirror, ...]) -> float:
    """Return the least second variation of 𝓕/T among the changes that the symmetry of the flow allows."""
    values, modes = reference.gains
    allowed = (modes * modes[:, ::-1]) @ reference.mass > ODD if mirrors else slice(None)
    return 1 + float(values[allowed].min(initial=0.0))


def kinetic_limit(reference: Reference, phi: Array, mirrors: tuple[Mirror, ...], marched: March) -> Reference:
    """Return the equilibrium that a kinetic flow ends in."""
    return attractor(_Kinetic(mirrors, marched), reference, phi.copy())


class _Kinetic:
    """A kinetic flow, or one with a full mobility. Its 𝓕 only falls, so it ends in a minimum that it comes near."""

    def __init__(self, mirrors: tuple[Mirror, ...], marched: March) -> None:
        self.mirrors, self.marched, self.stretches = mirrors, marched, 0

    def step(self, reference: Reference, phi: Array) -> Array:
        problem = reference.energy.regularity.problem
        span = 1 / problem.friction if isinstance(problem, PhaseProblem) else FIRST_SPAN * diffusion_time(reference)
        if self.stretches == STRETCHES:
            raise NoEquilibriumError(UNSETTLED)
        times = np.array([LONGER**self.stretches * span])
        self.stretches += 1
        return self.marched(reference, phi, times, KINETIC_STEPS)

    def nearby(self, reference: Reference, phi: Array) -> Reference | None:
        near = accelerate(reference.energy, reference.energy(_masses(reference, phi)))
        if near is not None:
            self._margin(near)  # a family is refused as soon as it shows
        return near

    def limit(self, reference: Reference, phi: Array) -> Reference | None:
        size = departure(reference, phi, _masses(reference, phi))
        return reference if size < BASIN * self._margin(reference) else None

    def _margin(self, reference: Reference) -> float:
        if abs(margin := margin_within(reference, self.mirrors)) <= NEUTRAL:
            raise NoEquilibriumError(FAMILY)
        return margin


def _masses(reference: Reference, phi: Array) -> Array:
    mass = np.exp(phi + reference.log_mass)
    return np.asarray(mass / mass.sum())
