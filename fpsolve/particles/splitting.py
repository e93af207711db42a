"""One BAOAB step of the kinetic particle system dX = V dt, dV = −(∇U[μ](X) + γV) dt + √(2D) dW."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.particles import stable
from fpsolve.particles.dynamics import BLOW_UP, Cloud, Dynamics


@dataclass(frozen=True)
class Splitting(Dynamics):
    """`problem` is the spatial one, whose diffusion is the temperature T = D/γ. A point lists x, then v."""

    friction: float = 1.0
    order: ClassVar[int] = 2
    _marches: ClassVar[bool] = False

    @property
    def axes(self) -> int:
        return self.domain.dimension // 2

    @np.errstate(all="ignore")
    def step(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return the cloud after half a kick, half a flight, the noise, half a flight and half a kick.

        The noise is the exact Ornstein–Uhlenbeck step V ← e^(−γ dt) V + √(T (1 − e^(−2γ dt))) ξ.
        """
        point, overshot, t = cloud.x.copy(), cloud.overshot.copy(), cloud.t + dt
        x, v = point[: self.axes], point[self.axes :]
        v += dt / 2 * cloud.force
        self._fly(x, v, dt / 2)
        v *= math.exp(-self.friction * dt)
        v += self._speed * math.sqrt(-math.expm1(-2 * self.friction * dt)) * normal
        self._fly(x, v, dt / 2)
        if np.isfinite(x).all():
            force = self._force(x, t)
            if stable(cloud.force, force, float(dt), self._speed, overshot):
                v += dt / 2 * force
                return Cloud(point, force, overshot, t)
        raise ConvergenceError(BLOW_UP)

    @np.errstate(all="ignore")
    def stiffness(self, old: Cloud, new: Cloud, dt: float) -> float:
        """Return dt times the largest of the friction, the frequency √(|Δb|/|ΔX|) and the rate of crossing the box."""
        frequency = np.sqrt(self._slope(old, new, (self._speed * dt) ** 2))
        crossing = 4 * np.sqrt(np.square(new.x[self.axes :]).mean()) / self._shortest
        return dt * float(np.nan_to_num([self.friction, frequency, crossing], nan=np.inf).max())

    @property
    def _speed(self) -> float:
        return math.sqrt(self.problem.diffusion)

    def _fly(self, x: Array, v: Array, dt: float) -> None:
        """Move in straight lines, in place: around periodic axes, and off walls like a billiard ball."""
        x += dt * v
        for axis, (lo, hi) in enumerate(self.domain.walls[: self.axes].tolist()):
            if axis in self.domain.lines:
                continue
            out = np.flatnonzero((x[axis] < lo) | (x[axis] > hi))
            if axis in self.domain.half_lines:
                x[axis, out] = 2 * self.domain.half_lines[axis] - x[axis, out]
                v[axis, out] *= -1
                continue
            laps, offset = np.divmod(x[axis, out] - lo, hi - lo)
            mirrored = (laps % 2 == 1) & self.domain.boundaries[axis].low.is_wall
            x[axis, out] = np.clip(np.where(mirrored, hi - offset, lo + offset), lo, hi)
            v[axis, out[mirrored]] *= -1
