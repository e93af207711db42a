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
        if self.domain.has_walls:
            self._unfolded(predicted.force, cloud.x + dt * cloud.force + self._noise(dt, cloud.t) * normal)
        mean = (cloud.force + predicted.force) / 2
        x = self._moved(cloud._replace(force=mean), dt, normal)
        force = self._force(x, cloud.t + dt)
        if not np.isfinite(force).all():
            raise ConvergenceError(BLOW_UP)
        return Cloud(x, force, predicted.overshot, cloud.t + dt)
