"""One Euler–Maruyama step of the particle system dXᵢ = −∇U[μ](Xᵢ) dt + √(2D) dWᵢ, with μ = Σ δ_Xⱼ / N."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.kernels.normals import Stream, fill_normal
from fpsolve.kernels.particles import KINDS, march, move, stable
from fpsolve.model.energies import Interaction
from fpsolve.model.grid import Domain
from fpsolve.model.problem import Problem
from fpsolve.particles.forces import Forces

WORTH_FUSING = 2e7  # evaluations of a force in NumPy that take about as long as a compilation
OVERHEAD = 3000  # the fixed cost of a step in NumPy, in such evaluations
BATCH = 1 << 17  # about the particle steps in one compiled call, which cannot be interrupted
BLOW_UP = "the particles blew up; shorten dt, and check that the energy is finite and confines them"


class Cloud(NamedTuple):
    """Positions and the forces on them, of shape (d, N), and which particles the last step overshot with."""

    x: Array
    force: Array
    overshot: Mask


@dataclass(frozen=True)
class Dynamics:
    """A problem on its domain. Steps take a cloud and return a new one; the caller supplies the noise."""

    problem: Problem
    domain: Domain
    fused: bool = False  # whether formulas are compiled

    def sized(self, particles: int, steps: int) -> "Dynamics":
        """Return these dynamics, fused if that pays over so many steps. No clock or cache has a say."""
        pairs = any(isinstance(term, Interaction) for _, term in self.problem.energy.terms())
        return replace(self, fused=steps * (OVERHEAD + particles ** (1 + pairs)) >= WORTH_FUSING)

    @np.errstate(all="ignore")
    def start(self, x: Array) -> Cloud:
        x = np.ascontiguousarray(x, np.float64)
        force = self._force(x)
        if not np.isfinite(force).all():
            point = x[:, np.isfinite(force).all(axis=0).argmin()].tolist()
            raise InputError(f"the force is not finite at the starting point {point}; move the start or box")
        return Cloud(x, force, np.zeros(x.shape[1], bool))

    @np.errstate(all="ignore")
    def step(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return X + b dt + √(2D dt) ξ, brought back into the domain, for standard normal ξ."""
        x, noise, overshot = np.empty(cloud.x.shape), self._noise(dt), cloud.overshot.copy()
        if np.shape(normal) != x.shape:
            raise InputError(f"the noise has shape {np.shape(normal)}; give it the positions' shape {x.shape}")
        if move(cloud.x, cloud.force, float(dt), noise, np.ascontiguousarray(normal), self._walls, x):
            force = self._force(x)
            if stable(cloud.force, force, float(dt), noise, overshot):
                return Cloud(x, force, overshot)
        raise ConvergenceError(BLOW_UP)

    @np.errstate(all="ignore")
    def advance(self, cloud: Cloud, steps: int, dt: float, stream: Stream) -> Cloud:
        """Return the cloud after equal steps with noise from the stream, in one compiled loop if possible."""
        normal, count = np.empty(cloud.x.shape), cloud.x.shape[1]
        while steps:
            if program := self._force.whole_program(cloud.x):
                x, force, overshot = cloud.x.copy(), cloud.force.copy(), cloud.overshot.copy()
                batch, noise = min(steps, 256 + BATCH // count), self._noise(dt)
                done, x, force = march(program, x, force, overshot, batch, dt, noise, self._walls, stream, normal)
                cloud, steps = Cloud(x, force, overshot), steps - done
                if done == batch:
                    continue
            else:
                fill_normal(stream, normal)
            cloud, steps = self.step(cloud, dt, normal), steps - 1
        return cloud

    def _noise(self, dt: float) -> float:
        return math.sqrt(2 * self.problem.diffusion * dt)

    @cached_property
    def _force(self) -> Forces:
        return Forces(self.problem.energy, self.domain.periods, self.fused)

    @cached_property
    def _walls(self) -> Array:
        return np.column_stack([[KINDS.index(kind) for kind in self.domain.boundary], self.domain.box])

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the compiled code, which another process makes for itself."""
        return {name: value for name, value in vars(self).items() if name != "_force"}


def equal_steps(times: Array, dt: float) -> list[tuple[int, float]]:
    """Return, for the way to each time, the fewest equal steps of at most dt, and their length."""
    gaps = np.diff(times, prepend=0.0).tolist()
    counts = [math.ceil(gap / dt * (1 - 1e-12)) for gap in gaps]  # round-off must not add a step
    return [(count, gap / max(count, 1)) for gap, count in zip(gaps, counts, strict=True)]
