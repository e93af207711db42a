"""A quantity's limit over the rungs of a tower, and the parts of its error."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.convergence import settled_bounds
from fpsolve.pde.heavy import beyond_the_box
from fpsolve.pde.quantity import Quantity, Reading
from fpsolve.pde.richardson import ROUGH_RULES, WINDOW, extrapolate
from fpsolve.pde.run import Run
from fpsolve.pde.soft import Lean, slope_doubt
from fpsolve.pde.tower import Tower, multiple

USELESS = 0.3  # beyond this relative error the grids are too coarse for their differences to bound anything
HELD = 0.02  # of that: the largest error of a box that a wider one is trusted to measure
FADED = 1e-6  # round-off over size, beyond which a value counts as zero, so that rtol does not apply to it
TIME_SAFETY = 2.0  # the error of the steps, over the change that halving them makes
# A twin two rungs down is cheap, but may see less than the finest grid would: of the box, much less.
COARSE_TIME, COARSE_BOX = 1.5, 8.0
HALVING_GAIN = 3.5  # the change that halving makes, over the error left; the order of the steps promises 31 or 63
REST_SAFETY = 2.0  # the error from a critical equilibrium, over the change that moving it by its doubt makes

Runs = Callable[[int], Run]  # a method of a tower: `run`, or one of its twins
Readings = dict[tuple[Runs, int], Reading]


class Extrapolation:
    """The limit `value` of some entries, from the plain rungs up to `rung`. Errors have the shape of `value`.

    `known` keeps the readings from one rung to the next.
    """

    lower_rungs = WINDOW + 2

    def __init__(
        self, tower: Tower, rung: int, quantity: Quantity, entries: Indices, rtol: float, known: Readings
    ) -> None:
        self.tower, self.rung, self.quantity, self.entries, self._known = tower, rung, quantity, entries, known
        finest, rungs = tower.run(rung), range(max(0, rung - self.lower_rungs), rung + 1)
        values = np.array([self._read(tower.run, k).values.ravel() for k in rungs])
        last = self._read(tower.run, rung)
        shape, noise = last.values.shape, quantity.floor(finest, last)
        scale = last.scale if last.scale.shape == shape else np.broadcast_to(last.scale, shape).copy()
        value, error = self._limit(rungs, values, noise.ravel(), scale.ravel())
        if any(finest.grid.spacing > np.minimum(tower.solver.spacing, quantity.spacing)):
            error[:] = np.inf  # every grid may have missed the same feature
        self.value, self.grid_error = value.reshape(shape), self._tidied(error.reshape(shape))
        scale = np.fmin(abs(self.value), 1e300) if quantity.logarithmic else np.fmin(scale, 1e300)
        self._scale, self._noise = scale, noise
        self.worthwhile = USELESS * scale + 1e4 * noise + quantity.negligible(finest)
        attainable, size = 30 * noise + 1e-320, np.fmax(scale, abs(self.value))
        self._allowed = np.fmax(rtol * scale, attainable)
        self.asked = np.where(attainable < FADED * size, rtol * size, np.inf)

    def loads(self, error: Array) -> Array:
        """Return for each entry its largest error, in units of the error allowed."""
        loads: Array = error / self._allowed
        return loads if loads.ndim == 1 else np.asarray(loads.reshape(len(loads), -1).max(axis=1))

    def time_error(self) -> Array:
        """Bound the error of the time steps, and what round-off has grown into."""
        tower, finest, tame = self.tower, self.tower.run(self.rung), self.tower.solver.tame
        own = (3.0 if tower.solver.terrain.jolts else 0.75 if tame else 1.5) * self._own_error(finest)
        if not len(finest.step_ends):
            return own
        # A blurred start sharpens with the grid. So does its first time error, which extrapolation then magnifies.
        # A jolt falls elsewhere in its step on each grid.
        if tower.solver.blurred or tower.solver.terrain.jolts:
            return own + 2 * TIME_SAFETY * self._change(tower.halved, self.rung)
        return own + TIME_SAFETY * self._raised(tower.halved, 4 if tame else 2, COARSE_TIME)

    def box_error(self) -> Array:
        """Bound the error from cutting the free axes to a box. What a power tail holds beyond it joins the value."""
        if not self.tower.solver.terrain.domain.free:
            return np.zeros(self.value.shape)
        if self.quantity.heavy:
            tail = beyond_the_box(self.tower, self.rung, self.quantity, self.entries, self._noise, self._allowed)
            self.value, self.grid_error = self.value + tail.value, self.grid_error + self._tidied(tail.grid_error)
            return self._tidied(tail.error)
        error = self.quantity.box_safety * self._coarse_widening()
        if self.loads(error).max() > 0.45:
            error = self.quantity.box_safety * self._change(self.tower.widened, self.rung)
        rest = self.tower.run(self.rung).rest
        if rest.doubts and (slope := slope_doubt(rest, self.tower.widened(self.rung).rest)):
            error = error + self._leaning_error(slope)
        # The next widening would change less only if the box already holds nearly all of the integrand.
        return np.where(error > HELD * self.worthwhile, np.inf, error)

    def rest_error(self) -> Array:
        """Bound the error from what is left open of a critical equilibrium. All grids share it."""
        rest = self.tower.run(self.rung).rest
        if slope := slope_doubt(self.tower.run(self.rung - 1).rest, rest):  # then a finer grid mends it
            self.grid_error = self.grid_error + (self._leaning_error(slope) if rest.doubts else np.inf)
            return np.zeros(self.value.shape)
        return self._leaning_error(0.0)

    def _leaning_error(self, slope: float) -> Array:
        """Bound what moving a critical equilibrium changes, as far as round-off and an error of its slope allow."""
        error = np.zeros(self.value.shape)
        for mode in range(len(self.tower.run(self.rung).rest.doubts)):
            moved = self.quantity.read(self.tower.leaning(self.rung, Lean(mode, slope)), self.entries)
            error += REST_SAFETY * self._tidied(abs(moved.values - self._read(self.tower.run, self.rung).values))
        return error

    def _limit(self, rungs: range, values: Array, noise: Array, scale: Array) -> tuple[Array, Array]:
        solver, quantity = self.tower.solver, self.quantity
        rules = ROUGH_RULES if solver.rough or quantity.rough else solver.rules
        return extrapolate(tuple(map(multiple, rungs)), values, noise, scale, rules, quantity.logarithmic)

    def _own_error(self, run: Run) -> Array:
        """Return what the steps estimated for themselves. Errors can cancel in a twin and not in the limit."""
        return self._tidied(run.step_error * self._scale)

    def _coarse_widening(self) -> Array:
        return self._raised(self.tower.widened, 2, COARSE_BOX)

    def _raised(self, twin: Runs, drop: int, coarse_factor: float) -> Array:
        """Return the change that a twin makes, up to `drop` rungs down, raised for what it may miss there."""
        rung, near = self._twin_rung(twin, max(self.rung - drop, 0)), self.worthwhile / 2
        # On a rung that is far from the limit, a twin can err either way.
        while rung < self.rung and (abs(self._read(self.tower.run, rung).values - self.value) > near).any():
            rung += 1
        return np.asarray(coarse_factor ** min((self.rung - rung) / 2, 1) * self._change(twin, rung))

    def _twin_rung(self, twin: Runs, least: int) -> int:
        """Return where to take a twin. One that was run on a higher rung before is free, and nearer the truth."""
        return max([least, *(k for runs, k in self._known if runs == twin and k <= self.rung)])

    def _change(self, twin: Runs, rung: int) -> Array:
        base = self._read(self.tower.run, rung).values
        change = abs(self._read(twin, rung).values - base)
        if self.quantity.logarithmic:
            change = np.where(abs(base) > self._noise, change * abs(self.value / base), change)
        return self._tidied(change)

    def _read(self, runs: Runs, rung: int) -> Reading:
        if (runs, rung) not in self._known:
            self._known[runs, rung] = self.quantity.read(runs(rung), self.entries)
        return self._known[runs, rung]

    def _tidied(self, error: Array) -> Array:
        return self.quantity.smoothed(np.fmin(error, np.inf))


class Agreement(Extrapolation):
    """The same for corrected grids, whose order is so high that the finest value is taken as it is."""

    lower_rungs = 2

    def time_error(self) -> Array:
        """Bound the error of the time steps. If that is too large, the finest grid's own twin becomes the value.

        The implicit rates, and so the time errors, still differ from grid to grid. So the twin is only one rung
        down, and is set against the finest value as well as its own.
        """
        if self.tower.solver.terrain.jolts:
            return super().time_error()
        tower, rung = self.tower, self._twin_rung(self.tower.halved, self.rung - 1)
        apart = self._tidied(abs(self._read(tower.halved, rung).values - self.value))
        change = np.maximum(self._change(tower.halved, rung), apart)
        error = self._own_error(tower.run(self.rung)) / 5 + TIME_SAFETY * change
        if self.loads(error + self.grid_error).max() < 0.95:
            return error
        self.value = self._read(tower.halved, self.rung).values
        return self._own_error(tower.halved(self.rung)) / 2 + self._change(tower.halved, self.rung) / HALVING_GAIN

    def _limit(self, rungs: range, values: Array, noise: Array, scale: Array) -> tuple[Array, Array]:
        return values[-1], settled_bounds(values, noise)

    def _coarse_widening(self) -> Array:
        return self._change(self.tower.widened, self._twin_rung(self.tower.widened, self.rung - 1))
