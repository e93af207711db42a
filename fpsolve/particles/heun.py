"""One step of Heun's method, which has weak order two for a noise that does not depend on position."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import ConvergenceError
from fpsolve.particles.dynamics import BLOW_UP, Cloud, Dynamics


@dataclass(frozen=True)
class Heun(Dynamics):
    """Euler's step predicts the whole cloud, and is taken again with the mean of the forces at its two ends."""

    order: ClassVar[int] = 2
    _marches: ClassVar[bool] = False

    @np.errstate(all="ignore")
    def step(self, cloud: Cloud, dt: float, normal: Array) -> Cloud:
        """Return X + (b[X] + b[Y]) dt/2 + √(2D dt) ξ, where Y = X + b[X] dt + √(2D dt) ξ has the same ξ.

        b[Y] is the force under the empirical measure of Y, so a mean field keeps the order. All coefficients are
        those in the middle of the step, which keeps it too, and never meets a switch in time at either end.
        """
        middle = cloud.t + dt / 2
        if self.problem.timed:
            cloud = cloud._replace(force=self._force(cloud.x, middle))
        predicted = self._euler(cloud, dt, normal, middle)  # it is unstable where this step is, and shows it sooner
        mean = (cloud.force + self._unfolded(predicted.force, cloud, dt, normal)) / 2
        x = self._moved(cloud._replace(force=mean), dt, normal)
        force = self._force(x, cloud.t + dt)
        if not np.isfinite(force).all():
            raise ConvergenceError(BLOW_UP)
        return Cloud(x, force, predicted.overshot, cloud.t + dt)

    def _unfolded(self, force: Array, cloud: Cloud, dt: float, normal: Array) -> Array:
        """Reverse, in place, the force on each particle that Euler's step from the cloud mirrored at a wall.

        That is the force in the mirror image of the box, where the step ended. Without it walls leave a bias O(dt).
        """
        for axis, (lo, hi) in enumerate(self.domain.walls.tolist()):
            if any(boundary.is_wall for boundary in self.domain.boundaries[axis]):
                end = cloud.x[axis] + dt * cloud.force[axis] + self._noise(dt, cloud.t) * normal[axis]
                out = np.flatnonzero((end < lo) | (end > hi))
                if axis not in self.domain.half_lines:  # between two walls it may be mirrored twice
                    out = out[(end[out] - lo) // (hi - lo) % 2 == 1]
                force[axis, out] *= -1
        return force
