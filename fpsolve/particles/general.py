"""Steps of dX = a dt + σ dW with any diffusion, mobility and mean field, where mass may be gained or lost.

A cloud stands for the law m/∫m. Particles that are lost give their places to copies of others, and the cloud keeps
the logarithm of its mass.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from fpsolve.arrays import Array, Mask
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.kernels.particles import move, stable
from fpsolve.model.problem import Problem
from fpsolve.particles.coefficients import Coefficients, times, variances
from fpsolve.particles.dynamics import BEND_COUNTS, BLOW_UP, Cloud, Dynamics
from fpsolve.particles.forces import Forces
from fpsolve.particles.heun import Heun
from fpsolve.particles.pair_drift import PairDrift
from fpsolve.particles.walls import Wall, reflect_obliquely, walls_of
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Domain, Measure

LAYER = 3.0  # standard deviations of a step: nearer to a singular wall, a and σ say nothing of its length
FIRST_ORDER = 2.0  # by this factor steps of order one count as longer, so that their bias is in proportion to dt
FAINT = 1e-3  # of the typical diffusion: the changes of a smaller one count for less
NEARLY_ONE = 0.75  # the order that a wall's a·dt − b·dt^1.5 seems to have, at the steps of a cross-validation
TINY = 1e-300


@dataclass(frozen=True)
class General(Dynamics):
    """Euler–Maruyama steps. `problem` gives −∇U, and each of the `members` the rest, on its own block of the axes."""

    _marches: ClassVar[bool] = False

    @property
    def orders(self) -> tuple[float, ...]:
        """The least and the most. Kinks lower order two, and the term in dt can be so small that the next one shows."""
        tensors = [one.tensor for one in map(Coefficients, self.species) if not one.is_additive]
        is_smooth = all(f.smooth for tensor in tensors if tensor for f in tensor.functions)
        if not is_smooth:
            return 0.5, 2
        return NEARLY_ONE if self.order == 1 and self.domain.has_walls else 1, 2

    @np.errstate(all="ignore")
    def start(self, x: Array) -> Cloud:
        x = np.array(x, np.float64, order="C")
        for block, walls in zip(self._blocks, self._member_walls, strict=True):
            for wall in walls:
                if wall.absorbs and (wall.distance(x[block]) <= 0).any():
                    raise InputError(f"the start lies on the absorbing wall at {wall.place:g}; move it inside")
            _keep_clear(x[block], walls)
        force, noise = self._coefficients(x, 0.0)
        if not np.isfinite(force).all():
            point = x[:, np.isfinite(force).all(axis=0).argmin()].tolist()
            raise InputError(f"the force is not finite at the starting point {point}; move the start or box")
        return Cloud(x, force, np.zeros(x.shape[1], bool), 0.0, noise, np.zeros(len(noise)))

    @np.errstate(all="ignore")
    def step(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return the cloud after X + a dt + σ√dt ξ, with the coefficients at X in the middle of the step.

        Each particle then has the weight exp((r(X) + r(X′)) dt/2), times the chance that its path touched no
        absorbing wall. The mass grows by the mean weight, and the cloud is resampled.
        """
        if np.shape(normal) != cloud.x.shape:
            raise InputError(f"the noise has shape {np.shape(normal)}; give it the positions' shape {cloud.x.shape}")
        # What else is random in a step is seeded by the last bits of its noise, so the caller's stream fixes it too.
        rng = np.random.default_rng(np.ascontiguousarray(normal[0, :4]).view(np.uint64))
        cloud, t = self._at_middle(cloud, dt), cloud.t + dt
        cloud = self._averaged(cloud, dt, normal)
        x, chances = self._stepped(cloud, dt, normal, rng)
        log_mass, copied = cloud.log_mass + np.zeros(len(self.species)), np.zeros(x.shape[1], bool)
        for k, (one, block) in enumerate(zip(self.species, self._blocks, strict=True)):
            if not one.conserves_mass:
                weights, scale = _weights(one.at(t - dt / 2), cloud.x[block], x[block], chances[k], dt)
                log_mass[k] += scale + np.log(weights.mean())
                copied |= _resample(x[block], weights, rng)
        force, noise = self._coefficients(x, t)
        new = Cloud(x, force, cloud.overshot.copy(), t, noise, log_mass, copied)
        if not (np.isfinite(force).all() and self._is_stable(cloud, new, dt)):
            raise ConvergenceError(BLOW_UP)
        return new

    def _is_stable(self, old: Cloud, new: Cloud, dt: float) -> bool:
        """Return whether a step was stable, and mark in the new cloud the particles that it overshot with."""
        plain = self._plain(old, new, dt)
        size = float(np.sqrt(self._variances(old, new, plain).max() * dt))
        return bool(stable(old.force * plain, new.force * plain, float(dt), size, new.overshot))

    def _averaged(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return the cloud with the coefficients that the step takes."""
        return cloud

    def _at_middle(self, cloud: Cloud, dt: float, t: float | None = None) -> Cloud:
        if not self.timed:
            return cloud
        force, noise = self._coefficients(cloud.x, (cloud.t if t is None else t) + dt / 2)
        return cloud._replace(force=force, noise=noise)

    def _stepped(self, cloud: Cloud, dt: float, normal: Array, rng: Generator) -> tuple[Array, Array]:
        """Return the positions after a step, and for each member the chances that the paths were not absorbed."""
        kicks = self._kicks(cloud, normal)
        ends, chances = cloud.x + dt * cloud.force + np.sqrt(dt) * kicks, np.ones((len(self.species), kicks.shape[1]))
        for k, (block, walls) in enumerate(zip(self._blocks, self._member_walls, strict=True)):
            x, end, variance = (
                cloud.x[block],
                ends[block],
                np.broadcast_to(variances(cloud.noise[k]), ends[block].shape),
            )
            for wall in (wall for wall in walls if wall.is_singular):
                near = np.flatnonzero((s := wall.distance(x)) <= wall.reach)
                drift, kick, own = (rows[wall.axis, near] for rows in (cloud.force[block], kicks[block], variance))
                s, touched = wall.bessel_step(s[near], drift, own, dt, kick / np.sqrt(own + TINY), rng)
                end[wall.axis, near] = wall.place + wall.inward * s
                chances[k, near] *= ~(touched & wall.absorbs)
            if cloud.noise[k].ndim == 3:
                now = self._frozen(k, x, cloud.t + dt / 2)
                reflect_obliquely(end, walls, self._space.walls, Coefficients(now))
            for wall in (wall for wall in walls if wall.absorbs):
                chances[k] *= (
                    wall.distance(end) >= 0 if wall.is_singular else wall.bridge(x, end, variance[wall.axis], dt)
                )
        if not move(ends, ends, 0.0, 0.0, ends, self._walls, ends):
            raise ConvergenceError(BLOW_UP)
        for block, walls in zip(self._blocks, self._member_walls, strict=True):
            _keep_clear(ends[block], walls)
        return ends, chances

    def _kicks(self, cloud: Cloud, normal: Array) -> Array:
        return np.vstack([times(noise, normal[block]) for noise, block in zip(cloud.noise, self._blocks, strict=True)])

    def _coefficients(self, x: Array, t: float) -> tuple[Array, tuple[Array, ...]]:
        """Return a on all axes, and σ of each member."""
        force, noises = self._force(x, t), []
        for k, block in enumerate(self._blocks):
            force[block], noise = Coefficients(self._frozen(k, x[block], t)).at(x[block], force[block])
            noises.append(noise)
            for pairs in self.pair_drifts[k]:
                force[block] += pairs.velocity(self._law(x[block]))
        return force, tuple(noises)

    def _frozen(self, k: int, x: Array, t: float) -> Problem:
        """Return a member at a time, and given the law of its particles."""
        problem = self.species[k].at(t)
        return problem.given(self._law(x)) if problem.features else problem

    def _law(self, x: Array) -> Measure:
        return Measure(tuple(x), np.full(x.shape[1], 1 / x.shape[1]), self._space.periods)

    @np.errstate(all="ignore")
    def stiffness(self, old: Cloud, new: Cloud, dt: float) -> float:
        """Return how long a step was, without units.

        Beside what counts for a constant diffusion, that is the change of σ in mean square, the share of particles
        that were replaced, and at a singular wall the changes of β and γ.
        """
        old, new = self._at_middle(old, dt), self._at_middle(new, dt, old.t)
        assert new.copied is not None
        plain = self._plain(old, new, dt)
        shares = [float(new.copied.mean()), *self._bessel_changes(old, new, dt)]
        if plain.any():
            spreads = self._variances(old, new, plain) * dt
            variance = max(float(spreads.max()), TINY)
            before, after = (Cloud(one.x[:, plain], one.force[:, plain], one.overshot) for one in (old, new))
            drift = np.square(before.force).mean(axis=1) / np.maximum(old.x.var(axis=1), variance)
            bend = BEND_COUNTS * self._bend(old, new, variance, plain)
            shares += [dt * rate for rate in (self._slope(before, after, variance), bend, np.sqrt(drift.max()))]
            shares += [
                8 * (spreads / np.diff(self.domain.walls)[:, 0] ** 2).max(),
                self._pressing(before, dt, variance),
            ]
            for one, first, last in zip(self.species, old.noise, new.noise, strict=True):
                if not Coefficients(one).is_additive:
                    least = FAINT * 2 * one.diffusion * plain.sum()
                    shares.append(_change(first[..., plain], last[..., plain], least))
        return float(np.nan_to_num(shares, nan=np.inf).max()) * (FIRST_ORDER if self.order == 1 else 1.0)

    def _drift(self, x: Array, t: float) -> Array:
        return self._coefficients(x, t)[0]

    def _bessel_changes(self, old: Cloud, new: Cloud, dt: float) -> list[float]:
        """Return dt·|Δβ|/|Δz| and |Δγ|²/γ², in mean square, for each singular wall."""
        changes = []
        for k, block, wall in self.singular_walls:
            near = np.maximum(wall.distance(old.x[block]), wall.distance(new.x[block])) <= wall.reach
            if near.any():
                (z, beta, gamma), (new_z, new_beta, new_gamma) = (
                    wall.as_bessel(
                        wall.distance(one.x[block])[near],
                        one.force[block][wall.axis, near],
                        np.broadcast_to(variances(one.noise[k])[wall.axis], near.shape)[near],
                    )
                    for one in (old, new)
                )
                slope = np.linalg.norm(new_beta - beta) / (np.linalg.norm(new_z - z) + TINY)
                # From a wall at which γ vanishes, any step changes it wholly, though the noise hardly moves z.
                change = min(_change(gamma, new_gamma), 2 * dt * new_gamma.sum() / new_z.sum())
                changes += [dt * float(slope), float(near.mean() * change)]
        return changes

    def _plain(self, old: Cloud, new: Cloud, dt: float) -> Mask:
        """Mark the particles that were not replaced, and that kept out of the layers at singular walls."""
        assert new.copied is not None
        plain = ~new.copied
        for k, block, wall in self.singular_walls:
            for one in (old, new):
                plain &= np.square(wall.distance(one.x[block])) > LAYER**2 * dt * variances(one.noise[k])[wall.axis]
        return plain

    def _variances(self, old: Cloud, new: Cloud, plain: Mask) -> Array:
        """Return σ² on each axis, in the mean over the plain particles at both ends of a step."""
        rows = [variances(first) + variances(last) for first, last in zip(old.noise, new.noise, strict=True)]
        return (
            np.concatenate([one[:, 0] if one.shape[1] == 1 else one @ plain / max(plain.sum(), 1) for one in rows]) / 2
        )

    @cached_property
    def _force(self) -> Forces:
        return Forces(self.problem.energy, self.domain.periods, self.fused)

    @cached_property
    def pair_drifts(self) -> list[list[PairDrift]]:
        """Those of each member."""
        return [[PairDrift(force, self._space.periods) for force in one.pair_forces] for one in self.species]

    @cached_property
    def _blocks(self) -> list[slice]:
        d = self._space.dimension
        return [slice(k * d, (k + 1) * d) for k in range(len(self.species))]

    @cached_property
    def _space(self) -> Domain:
        """The domain of one member."""
        d = self.axes // len(self.species)
        return Domain(self.domain.boundaries[:d], self.domain.box[:d])

    @cached_property
    def _member_walls(self) -> list[list[Wall]]:
        return [walls_of(one, self._space) for one in self.species]

    @cached_property
    def singular_walls(self) -> list[tuple[int, slice, Wall]]:
        """The singular walls, each after the index and the block of its member."""
        return [
            (k, self._blocks[k], wall) for k, own in enumerate(self._member_walls) for wall in own if wall.is_singular
        ]


@dataclass(frozen=True)
class GeneralHeun(General):
    """Heun's steps, where `dynamics_of` finds that they keep their order."""

    order: ClassVar[int] = 2

    def _averaged(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return the cloud with the means of a and σ over the two ends of Euler's step."""
        end = cloud.x + dt * cloud.force + np.sqrt(dt) * self._kicks(cloud, normal)
        predicted = np.empty(end.shape)
        if not move(end, end, 0.0, 0.0, end, self._walls, predicted):
            raise ConvergenceError(BLOW_UP)
        force, noise = self._coefficients(predicted, cloud.t + dt / 2)
        euler = Cloud(predicted, force, cloud.overshot.copy(), noise=noise, copied=np.zeros_like(cloud.overshot))
        if not super()._is_stable(cloud, euler, dt):
            raise ConvergenceError(BLOW_UP)
        means = tuple((first + last) / 2 for first, last in zip(cloud.noise, noise, strict=True))
        return cloud._replace(
            force=(cloud.force + self._unfolded(force, end)) / 2, noise=means, overshot=euler.overshot
        )

    def _is_stable(self, old: Cloud, new: Cloud, dt: float) -> bool:
        """Euler's step is unstable where this one is, and has shown it already."""
        return True


def dynamics_of(problem: Problem, domain: Domain, members: tuple[Problem, ...], order: int) -> Dynamics:
    """Return steps of that weak order if there are any for these members, and else of order one.

    Order two needs noise that is the same at all places, walls that are not singular and reflect along their normals,
    and a mean field only where no mass is lost.
    """
    euler = General(problem, domain, members=members)
    species = euler.species
    is_alike = not any(one.drift or one.timed or one.diffusion != problem.diffusion for one in members)
    if is_alike and euler.conserves_mass and not any(one.coefficients or one.feels_law for one in species):
        return (Heun if order == 2 else Dynamics)(problem, domain, members=members)
    reflects = any(end.is_wall and not end.absorbs for ends in domain.boundaries for end in ends)
    is_plain = all(one.is_additive and (one.is_diagonal or not reflects) for one in map(Coefficients, species))
    if order == 2 and is_plain and not euler.singular_walls and (euler.conserves_mass or not euler.has_mean_field):
        return GeneralHeun(problem, domain, members=members)
    return euler


def _keep_clear(x: Array, walls: list[Wall]) -> None:
    """Move points off the singular walls, in place, so that the coefficients have values at them."""
    for wall in (wall for wall in walls if wall.is_singular):
        x[wall.axis, wall.distance(x) < wall.closest] = wall.place + wall.inward * wall.closest


def _change(first: Array, last: Array, least: float = TINY) -> float:
    return float(2 * np.square(last - first).sum() / (np.square(first).sum() + np.square(last).sum() + least))


def _weights(problem: Problem, x: Array, end: Array, chances: Array, dt: float) -> tuple[Array, float]:
    """Return the weights of the particles after a step, over a common factor, and the logarithm of that."""
    weights, scale = chances, 0.0
    if problem.growth:
        gains = np.where(chances > 0, (problem.growth(*x) + problem.growth(*end)) * dt / 2, -np.inf)
        if not (scale := float(gains.max())) < np.inf:
            raise InputError(f"the growth is not finite near {end[:, gains.argmax()].tolist()}; make it finite there")
        weights = chances * np.exp(gains - scale)
    if not weights.sum() > 0:
        raise ConvergenceError("all the particles of a replica were lost in one step; use more, or shorten dt")
    return weights, scale


def _resample(x: Array, weights: Array, rng: Generator) -> Mask:
    """Give each column of x, in place, N wᵢ/Σw copies in the mean, and mark the columns that were overwritten.

    The resampling is systematic, and survivors keep their places, so that runs with one noise stay close.
    """
    total = np.cumsum(weights)
    marks = np.minimum((total / total[-1] * len(total) + rng.random()).astype(np.int64), len(total))
    copies = np.diff(marks, prepend=0)
    lost, parents = copies == 0, np.flatnonzero(copies > 1)
    x[:, lost] = x[:, parents.repeat(copies[parents] - 1)]
    return np.asarray(lost)
