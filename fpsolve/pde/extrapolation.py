"""A quantity's limit over the rungs of a tower, and the three parts of its error."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.convergence import settled_bounds
from fpsolve.pde.quantity import Quantity, Reading
from fpsolve.pde.richardson import ROUGH_RULES, WINDOW, extrapolate
from fpsolve.pde.run import Run
from fpsolve.pde.tower import Tower, multiple

USELESS = 0.3  # beyond this relative error the grids are too coarse for their differences to bound anything
HELD = 0.02  # of that: the largest error of a box that a wider one is trusted to measure
TIME_SAFETY = 2.0  # the error of the steps, over the change that halving them makes
# A twin two rungs down is cheap, but may see less than the finest grid would: of the box, much less.
COARSE_TIME, COARSE_BOX = 1.5, 8.0
HALVING_GAIN = 6.0  # the least factor by which halved steps are better, in a smooth flow; their order promises 32 or 64

Readings = dict[tuple[Callable[[int], Run], int], Reading]  # by the method of a tower that runs them, and the rung


class Extrapolation:
    """The limit `value` of some entries, from the rungs up to `rung`. Errors have the shape of `value`."""

    def __init__(
        self, tower: Tower, rung: int, quantity: Quantity, entries: Indices, rtol: float, known: Readings
    ) -> None:
        self.tower, self.rung, self.quantity, self.entries, self._known = tower, rung, quantity, entries, known
        finest, solver = tower.run(rung), tower.solver
        self._deferred = tower.stepping.deferred
        rungs = range(max(0, rung - (3 if self._deferred else WINDOW + 2)), rung + 1)
        self._readings = {k: self._read(tower.run, k) for k in rungs}
        last = self._readings[rung]
        shape, noise = last.values.shape, quantity.floor(finest, last)
        scale = last.scale if last.scale.shape == shape else np.broadcast_to(last.scale, shape).copy()
        values = np.array([reading.values.ravel() for reading in self._readings.values()])
        if self._deferred:  # the order is so high that the last values are taken as they are
            value, error = values[-1], settled_bounds(values, noise.ravel())
        else:
            rules, cells = ROUGH_RULES if solver.rough or quantity.rough else solver.rules, tuple(map(multiple, rungs))
            value, error = extrapolate(cells, values, noise.ravel(), scale.ravel(), rules, quantity.logarithmic)
        if any(finest.grid.spacing > np.minimum(solver.spacing, quantity.spacing)):
            error[:] = np.inf  # every grid may have missed the same feature
        self.value, self.grid_error = value.reshape(shape), self._tidied(error.reshape(shape))
        scale = np.fmin(abs(self.value), 1e300) if quantity.logarithmic else np.fmin(scale, 1e300)
        self._scale, self._noise = scale, noise
        self.worthwhile = USELESS * scale + 1e4 * noise + quantity.negligible(finest)
        self._allowed = np.fmax(rtol * scale, 30 * noise + 1e-320)

    def loads(self, error: Array) -> Array:
        """Return for each entry its largest error, in units of the error allowed."""
        return np.asarray((error / self._allowed).reshape(len(self.entries), -1).max(axis=1))

    def time_error(self) -> Array:
        """Bound the error of the time steps, and what round-off has grown into."""
        tower, finest = self.tower, self.tower.run(self.rung)
        # Errors of several steps can cancel in a twin and not in the limit, so each step's own estimate counts too.
        own = self._tidied(finest.step_error * self._scale)
        if self._deferred:
            return self._corrected_time_error(own)
        own *= 0.75 if tower.solver.tame else 1.5
        if not len(finest.step_ends):
            return own
        # A blurred start sharpens with the grid. So does its first time error, which extrapolation then magnifies.
        if tower.solver.blurred:
            return own + 2 * TIME_SAFETY * self._change(tower.halved, self.rung)
        return own + TIME_SAFETY * self._twinned(tower.halved, 4 if tower.solver.tame else 2, COARSE_TIME)

    def _corrected_time_error(self, own: Array) -> Array:
        """Grids that agree so well have much the same time error. If it is too large, the finest twin is the value."""
        halved = self.tower.halved
        error = own / 5 + TIME_SAFETY * self._twinned(halved, self.rung - max(self.tower.leader, self.rung - 3), 1.0)
        if self.loads(error + self.grid_error).max() < 0.9:
            return error
        self.value = self._read(halved, self.rung).values
        own = self._tidied(halved(self.rung).step_error * self._scale)
        return own / 2 + self._change(halved, self.rung) / HALVING_GAIN

    def box_error(self) -> Array:
        """Bound the error from cutting the free axes to a box."""
        if not self.tower.solver.terrain.domain.free:
            return np.zeros(self.value.shape)
        safety = self.quantity.box_safety
        error = safety * self._twinned(self.tower.widened, *((1, 1.0) if self._deferred else (2, COARSE_BOX)))
        if self.loads(error).max() > 0.45:
            error = safety * self._change(self.tower.widened, self.rung)
        # The next widening would change less only if the box already holds nearly all of the integrand.
        return error if self.quantity.heavy else np.where(error > HELD * self.worthwhile, np.inf, error)

    def _twinned(self, twin: Callable[[int], Run], drop: int, coarse_factor: float) -> Array:
        """Return the change that a twin makes, up to `drop` rungs down, raised for what it may miss there."""
        # A twin that an earlier attempt ran on a higher rung is free, and nearer the truth.
        rung = max([0, self.rung - drop, *(k for run, k in self._known if run == twin and k <= self.rung)])
        # On a rung that is far from the limit, a twin can err either way.
        while (
            not self._deferred
            and rung < self.rung
            and (abs(self._readings[rung].values - self.value) > self.worthwhile / 2).any()
        ):
            rung += 1
        return np.asarray(coarse_factor ** min((self.rung - rung) / 2, 1) * self._change(twin, rung))

    def _change(self, twin: Callable[[int], Run], rung: int) -> Array:
        base = self._readings[rung].values
        change = abs(self._read(twin, rung).values - base)
        if self.quantity.logarithmic and not self._deferred:
            change = np.where(abs(base) > self._noise, change * abs(self.value / base), change)
        return self._tidied(change)

    def _read(self, run: Callable[[int], Run], rung: int) -> Reading:
        if (run, rung) not in self._known:
            self._known[run, rung] = self.quantity.read(run(rung), self.entries)
        return self._known[run, rung]

    def _tidied(self, error: Array) -> Array:
        return self.quantity.smoothed(np.fmin(error, np.inf))
