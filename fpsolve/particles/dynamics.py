"""One Euler–Maruyama step of the particle system dXᵢ = −∇U[μ](Xᵢ) dt + √(2D) dWᵢ, with μ = Σ δ_Xⱼ / N."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.model.grid import Domain, Measure
from fpsolve.model.problem import Problem

BLOW_UP = "the particles blew up; shorten dt, and check that the energy is finite and confines them"


class Cloud(NamedTuple):
    """Positions and the forces on them, of shape (d, N), and which particles the last step overshot with."""

    x: Array
    force: Array
    overshot: Mask | None = None


@dataclass(frozen=True)
class Dynamics:
    """A problem on its domain. Steps take a cloud and return a new one; the caller supplies the noise."""

    problem: Problem
    domain: Domain

    @np.errstate(all="ignore")
    def start(self, x: Array) -> Cloud:
        force = self._force(x)
        if not np.isfinite(force).all():
            point = x[:, np.isfinite(force).all(axis=0).argmin()].tolist()
            raise InputError(f"the force is not finite at the starting point {point}; move the start or box")
        return Cloud(x, force)

    @np.errstate(all="ignore")
    def step(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return X + b dt + √(2D dt) ξ, brought back into the domain, for standard normal ξ."""
        noise = math.sqrt(2 * self.problem.diffusion * dt)
        x = self._confine(cloud.x + dt * cloud.force + noise * normal)
        if not np.isfinite(x).all():
            raise ConvergenceError(BLOW_UP)
        force, overshot = self._force(x), None
        largest = abs(force).max()
        if largest * dt > 6 * noise:
            # An unstable step reverses the force and enlarges it. Twice running, and far above the noise,
            # that is a blow-up, long before anything overflows.
            before = np.square(cloud.force).sum(axis=0)
            reversed_ = (force * cloud.force).sum(axis=0) < -1.001 * before
            overshot = reversed_ & (before * dt**2 > 36 * noise**2)
        again = overshot is not None and cloud.overshot is not None and (overshot & cloud.overshot).any()
        if again or not math.isfinite(largest):
            raise ConvergenceError(BLOW_UP)
        return Cloud(x, force, overshot)

    def _force(self, x: Array) -> Array:
        points, force = tuple(x), np.empty(x.shape)
        empirical = Measure(points, np.full(x.shape[1], 1 / x.shape[1]), self.domain.periods)
        gradient = self.problem.energy.gradient(empirical, *points)
        try:
            for row, part in zip(force, gradient, strict=True):
                row[:] = -part
        except (TypeError, ValueError):
            raise InputError("an energy's gradient must return one array for each axis") from None
        return force

    def _confine(self, x: Array) -> Array:
        """Wrap periodic axes, and fold reflecting ones as many times as it takes, in place."""
        for row, kind, (lo, hi) in zip(x, self.domain.boundary, self.domain.box.tolist(), strict=True):
            if kind == "free":
                continue
            # Points inside are left alone, so that a distant wall costs them no digits.
            outside = (row < lo) | (row > hi)
            offset, length = row[outside] - lo, hi - lo
            if kind == "periodic":
                row[outside] = np.minimum(lo + offset % length, hi)
            else:
                folded = abs(offset - 2 * length * np.rint(offset / (2 * length)))
                row[outside] = np.minimum(lo + folded, hi)
        return x


def equal_steps(times: Array, dt: float) -> list[tuple[int, float]]:
    """Return, for the way to each time, the fewest equal steps of at most dt, and their length."""
    gaps = np.diff(times, prepend=0.0).tolist()
    counts = [math.ceil(gap / dt * (1 - 1e-12)) for gap in gaps]  # round-off must not add a step
    return [(count, gap / max(count, 1)) for gap, count in zip(gaps, counts, strict=True)]
