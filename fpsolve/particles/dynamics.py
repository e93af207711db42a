"""One Euler–Maruyama step of the particle system dXᵢ = (b − ∇U[μ])(Xᵢ) dt + √(2D) dWᵢ, with μ = Σ δ_Xⱼ / N."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.kernels.normals import Stream, fill_normal
from fpsolve.kernels.particles import KINDS, Program, march, move, stable
from fpsolve.model.problem import Problem
from fpsolve.model.stops import SHARP
from fpsolve.output.progress import pulse
from fpsolve.particles.forces import Forces
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Domain
from fpsolve.terms.energy import form_of
from fpsolve.terms.pairs import nearest_image

WORTH_FUSING = 2e7  # evaluations of a force in NumPy that take about as long as a compilation
OVERHEAD = 3000  # the fixed cost of a step in NumPy, in such evaluations
BATCH = 1 << 17  # about the particle steps in one compiled call, which cannot be interrupted
LONGEST = 1 << 27  # the most evaluations of a force in such a call: they take under a second
FEW = 0.1  # of the particles: fewer at a wall matter less in proportion
FEWEST_STEPS = 8  # between two stops, which may be all that a pulse has
SHORTEST_BATCH = 256  # steps, which repay the set-up of a compiled call
WORST_COUNTS = 0.1  # the weight of the worst particle's slope, since its step need only be stable
BEND_COUNTS = 1 / 3  # the weight of the bend; with less, the bias at a steep slope such as tanh(30x) is not yet O(dt²)
BENT_MOST = 0.999  # the quantile of the bends that counts: the very worst is unbounded at a cusp
ROUND_OFF = 1e-12  # of a count of steps, which must not add one
BLOW_UP = "the particles blew up; shorten dt, and check that the energy is finite and confines them"


class Cloud(NamedTuple):
    """Positions and the forces on them, of shape (d, N), and which particles the last step overshot with.

    The last three fields belong to `General` steps.
    """

    x: Array
    force: Array
    overshot: Mask
    t: float = 0.0
    noise: tuple[Array, ...] = ()  # σ of each population
    log_mass: Array | float = 0.0  # of each population
    copied: Mask | None = None  # the places that the last step filled with copies


class Steps(NamedTuple):
    """So many steps of one length, from the time `start`."""

    start: float
    repeats: int
    dt: float


@dataclass(frozen=True)
class Dynamics:
    """A problem on its domain. Steps take a cloud and return a new one; the caller supplies the noise."""

    problem: Problem
    domain: Domain
    fused: bool = False  # whether formulas are compiled
    members: tuple[Problem, ...] = ()  # of populations, whose joint energy is that of `problem`
    order: ClassVar[int] = 1  # the bias of a mean falls like dt to this power

    def __post_init__(self) -> None:
        for boundary in chain(*self.domain.boundaries):
            if (boundary.folding is None and not boundary.absorbs) or boundary.is_permeable:
                raise InputError(f'particles have no rule for the boundary "{boundary}"; use solve')

    @property
    def axes(self) -> int:
        """The number of coordinates that feel a force and get noise."""
        return self.domain.dimension

    @property
    def species(self) -> tuple[Problem, ...]:
        """The problem of each population."""
        return self.members or (self.problem,)

    @cached_property
    def timed(self) -> bool:
        return any(one.timed for one in self.species)

    @property
    def conserves_mass(self) -> bool:
        return all(one.conserves_mass for one in self.species)

    @property
    def has_mean_field(self) -> bool:
        return any(one.feels_law or not form_of(one.energy.terms()).is_linear for one in self.species)

    @property
    def orders(self) -> tuple[float, ...]:
        """The powers of dt that the bias may follow, with smooth forces and no walls."""
        return (self.order,)

    def sized(self, particles: int, steps: int) -> "Dynamics":
        """Return these dynamics, fused if that pays over so many steps. No clock or cache has a say."""
        pairs = bool(form_of(self.problem.energy.terms()).kernels)
        return replace(self, fused=steps * (OVERHEAD + particles ** (1 + pairs)) >= WORTH_FUSING)

    @np.errstate(all="ignore")
    def start(self, x: Array) -> Cloud:
        x = np.ascontiguousarray(x, np.float64)
        force = self._force(x[: self.axes])
        if not np.isfinite(force).all():
            point = x[:, np.isfinite(force).all(axis=0).argmin()].tolist()
            raise InputError(f"the force is not finite at the starting point {point}; move the start or box")
        return Cloud(x, force, np.zeros(x.shape[1], bool))

    @np.errstate(all="ignore")
    def step(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return X + force·dt + √(2D dt) ξ, brought back into the domain, for standard normal ξ.

        The force is that at the start of the step, and D that in its middle.
        """
        return self._euler(cloud, dt, normal, cloud.t + dt)

    def _euler(self, cloud: Cloud, dt: float, normal: Array, t: float) -> Cloud:
        """Return the moved cloud with its forces at the time t, unless the step was unstable."""
        x, overshot = self._moved(cloud, dt, normal), cloud.overshot.copy()
        force = self._force(x, t)
        if not stable(cloud.force, force, float(dt), self._noise(dt, cloud.t), overshot):
            raise ConvergenceError(BLOW_UP)
        return Cloud(x, force, overshot, cloud.t + dt)

    def _moved(self, cloud: Cloud, dt: float, normal: Array) -> Array:
        x, noise = np.empty(cloud.x.shape), self._noise(dt, cloud.t)
        if np.shape(normal) != x.shape:
            raise InputError(f"the noise has shape {np.shape(normal)}; give it the positions' shape {x.shape}")
        if not move(cloud.x, cloud.force, float(dt), noise, np.ascontiguousarray(normal), self._walls, x):
            raise ConvergenceError(BLOW_UP)
        return x

    @np.errstate(all="ignore")
    def advance(self, cloud: Cloud, steps: int, dt: float, stream: Stream) -> Cloud:
        """Return the cloud after equal steps with noise from the stream, in one compiled loop if possible."""
        normal, count = np.empty(cloud.force.shape), cloud.x.shape[1]
        while steps:
            pulse()
            if self._marches and (program := self._force.whole_program(cloud.x)):
                x, force, overshot = cloud.x.copy(), cloud.force.copy(), cloud.overshot.copy()
                batch, noise = min(steps, _batch(program, count)), self._noise(dt, cloud.t)
                done, x, force = march(program, x, force, overshot, batch, dt, noise, self._walls, stream, normal)
                cloud, steps = Cloud(x, force, overshot, cloud.t + done * dt), steps - done
                if done == batch:
                    continue
            else:
                fill_normal(stream, normal)
            cloud, steps = self.step(cloud, dt, normal), steps - 1
        return cloud

    @np.errstate(all="ignore")
    def stiffness(self, old: Cloud, new: Cloud, dt: float) -> float:
        """Return how long a step was, without units. It is λ·dt for a linear force b = −λx in equilibrium.

        It is the largest of dt·|Δb|/|ΔX|, dt·|b|/spread in root mean square, |Δ log D|, and 16D·dt/length² of a
        bounded axis, since the noise of one step must stay well inside the box. A force against a wall counts too,
        and so does one that bends within the step.
        """
        variance = self._noise(dt, old.t) ** 2
        drift = np.square(old.force).mean(axis=1) / np.maximum(old.x.var(axis=1), variance)
        # A switch of D, which no shorter step would smooth, shows in only one half of the step.
        logs = np.log([self.problem.diffusion_at(old.t + share * dt) for share in (0.0, 0.5, 1.0)])
        cooling = 2 * float(abs(np.diff(logs)).min())
        rates = [self._slope(old, new, variance), BEND_COUNTS * self._bend(old, new, variance), np.sqrt(drift.max())]
        rate = np.nan_to_num(rates, nan=np.inf).max()
        return max(dt * float(rate), cooling, 8 * variance / self._shortest**2, self._pressing(old, dt, variance))

    def _pressing(self, cloud: Cloud, dt: float, variance: float) -> float:
        """Return |b|√(dt/D) at the reflecting walls, in root mean square. Mirroring leaves a bias of its cube."""
        x, walls = cloud.x[: self.axes], self.domain.walls[: self.axes]
        reflects = np.array([[low.is_wall or high.is_wall] for low, high in self.domain.boundaries[: self.axes]])
        near = reflects & (np.minimum(x - walls[:, :1], walls[:, 1:] - x) ** 2 < variance)
        return dt * math.sqrt(2 * np.square(cloud.force[near]).sum() / max(near.sum(), FEW * x.shape[1]) / variance)

    def _slope(self, old: Cloud, new: Cloud, least: float) -> float:
        """Return |Δb|/|ΔX| in root mean square, or a tenth of it for the worst particle, which need only be stable."""
        distance = np.maximum(np.square(self._moves(old, new)[: self.axes]).sum(axis=0), least)
        change = np.square(new.force - old.force).sum(axis=0)
        return float(np.sqrt(np.maximum(change.sum() / distance.sum(), (change / distance).max() * WORST_COUNTS**2)))

    def _bend(self, old: Cloud, new: Cloud, least: float, chosen: Mask | slice = slice(None)) -> float:
        """Return |b(X) − 2b(X + ΔX/2) + b(X + ΔX)|/|ΔX| for nearly the worst particle.

        It shows a barrier that steps leap over. Halving such steps changes little, so their bias cannot be measured.
        """
        moves = self._moves(old, new)
        middle = self._drift(self.domain.wrapped(old.x + moves / 2), (old.t + new.t) / 2)
        bends = np.square(old.force - 2 * middle + new.force).sum(axis=0)
        bends /= np.maximum(np.square(moves).sum(axis=0), least)
        return float(np.sqrt(np.quantile(bends[chosen], BENT_MOST)))

    def _drift(self, x: Array, t: float) -> Array:
        return self._force(x, t)

    def _unfolded(self, force: Array, end: Array) -> Array:
        """Reverse, in place, the force on each particle that was mirrored from `end` at a reflecting wall.

        That is the force in the mirror image of the box, where the step ended. Without it walls leave a bias O(dt).
        """
        for axis, (lo, hi) in enumerate(self.domain.walls.tolist()):
            low, high = (one.is_wall and not one.absorbs for one in self.domain.boundaries[axis])
            if low or high:
                out = np.flatnonzero((low & (end[axis] < lo)) | (high & (end[axis] > hi)))
                if low and high:  # it may be mirrored twice
                    out = out[(end[axis, out] - lo) // (hi - lo) % 2 == 1]
                force[axis, out] *= -1
        return force

    def _moves(self, old: Cloud, new: Cloud) -> Array:
        axes = zip(new.x - old.x, self.domain.periods, strict=True)
        return np.array([nearest_image(offset, period) for offset, period in axes])

    def _noise(self, dt: float, t: float) -> float:
        return math.sqrt(2 * self.problem.diffusion_at(t + dt / 2) * dt)

    @cached_property
    def _marches(self) -> bool:
        """Whether the compiled loop, which knows no time, takes the steps of `step`."""
        return not self.problem.timed

    @cached_property
    def _shortest(self) -> float:
        """The length of the shortest bounded axis."""
        return float(np.diff(self.domain.walls).min())

    @cached_property
    def _force(self) -> Forces:
        return Forces(self.problem.energy, self.domain.periods[: self.axes], self.fused, self.problem.drift)

    @cached_property
    def _walls(self) -> Array:
        # "free" comes first. An absorbed particle is mirrored until it is replaced.
        kinds = [max(KINDS.index(one.folding or "reflect") for one in ends) for ends in self.domain.boundaries]
        return np.column_stack([kinds, self.domain.walls])

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the compiled code, which another process makes for itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_force", "pair_drifts")}


def equal_steps(times: Array, dt: float) -> list[tuple[int, float]]:
    """Return, for the way to each time, the fewest equal steps of at most dt, and their length."""
    gaps = np.diff(times, prepend=0.0).tolist()
    counts = [math.ceil(gap / dt * (1 - ROUND_OFF)) for gap in gaps]
    return [(count, gap / max(count, 1)) for gap, count in zip(gaps, counts, strict=True)]


def steps_between(times: Array, dt: float, stops: Sequence[float]) -> list[list[Steps]]:
    """Return, for the way to each time, runs of equal steps of at most dt that span no stop.

    One very short step crosses each stop, so that the others see the coefficients of their own side of a switch.
    """
    if not stops:
        starts = [0.0, *times[:-1].tolist()]
        return [[Steps(start, *run)] for start, run in zip(starts, equal_steps(times, dt), strict=True)]
    margin, cuts = 2 * SHARP * times[-1], np.array([0.0, *stops])
    ends = np.union1d(times, np.clip([cuts - margin, cuts + margin], 0.0, times[-1]))
    # Between the last stop and the end, the coefficients are as slow as they are with no stop.
    rooms = np.diff([*cuts, np.inf])
    runs, start = [list[Steps]() for _ in times], 0.0
    for end in ends.tolist():
        longest = dt
        if end - start > 3 * margin:
            longest = min(dt, rooms[cuts.searchsorted(start, "right") - 1] / FEWEST_STEPS)
        runs[times.searchsorted(end)].append(Steps(start, *equal_steps(np.array([end - start]), longest)[0]))
        start = end
    return runs


def _batch(program: Program, count: int) -> int:
    """Return the steps of one compiled call: enough to repay its set-up, yet few enough for Ctrl-C to be prompt."""
    partners = count // 2 if program.pairs and not program.spacing else 0
    data = len(program.network.labels) if program.network else 0
    return min(SHORTEST_BATCH + BATCH // count, 1 + LONGEST // (count * (1 + partners + data)))
