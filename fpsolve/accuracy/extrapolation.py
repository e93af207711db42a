"""A quantity's limit over the levels of a grid sequence, and the parts of its error."""

from collections.abc import Callable, Sequence

import numpy as np

from fpsolve.accuracy.agreeing import hidden_layers, lagging
from fpsolve.accuracy.grid_sequence import NUDGE, GridSequence
from fpsolve.accuracy.heavy import beyond_the_box
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.kernels.convergence import settled_bounds
from fpsolve.kernels.vectors import saturated_size
from fpsolve.schemes.richardson import rough_rules
from fpsolve.solvers.flow import FlowSolver
from fpsolve.steady.near_critical import Displacement, slope_doubt

USELESS = 0.3  # beyond this relative error the grids are too coarse for their differences to bound anything
HELD = 0.02  # of that: the largest error of a box that a wider one is trusted to measure
FADED = 1e-6  # round-off over size, beyond which a value counts as zero, so that rtol does not apply to it
# Rules for powers that lie close together have weights in the thousands. They magnify the bound on round-off until a
# true change passes for it, and up to so many times that change is then still to come.
CROWDED_SAFETY = 3.0
TIME_SAFETY = 2.0  # the error of the steps, over the change that halving them makes
# A control run two levels down is cheap, but may see less than the finest grid would: of the box, much less.
COARSE_TIME, COARSE_BOX = 1.5, 8.0
HALVING_GAIN = 3.5  # the change that halving makes, over the error left; the order of the steps promises 31 or 63
CRITICAL_SAFETY = 2.0  # the error from a critical equilibrium, over the change that moving it by its doubt makes
# Safety factors on the steps' own estimate of their error: if φ′ jumps, from a smooth start, and otherwise.
OWN_JUMPING, OWN_SMOOTH, OWN_ROUGH = 3.0, 0.75, 1.5
OWN_AGREEING, OWN_HALVED = 1 / 5, 1 / 2  # the same at a high order, where a control run next to the value backs it
SMOOTH_DROP, USUAL_DROP = 4, 2  # levels down at which a control run is taken; from a smooth start all err alike
LARGEST_WEIGHT = 15.0  # of one grid in a limit, and so of an error that the others do not share
BOX_FADING = 0.5  # the most that a change by a wider box is taken to fall from one level to the next, as Δx³ does
BOX_SHARE, ALL_BUT = 0.45, 0.95  # loads of the box, and of grid and steps, that are worth a dearer control run
ATTAINABLE, NEAR_NOISE = 30.0, 1e4  # of round-off: the least error that is asked for, and one that is always reported
ALIASED = 1e-9  # how far the cells show through a blurred start, which no power of the spacing describes
UNSEEN_NUDGE = 0.03  # of the tolerance of a step: a bound on round-off that is not worth a control run
LARGE = 1e300  # in place of an infinite scale

Runs = Callable[[int], Run]  # a method of a grid sequence: `run`, or one of its control runs
Readings = dict[tuple[Runs, int], Reading]


class Extrapolation:
    """The limit `value` of some entries, from the levels up to `level`. Errors have the shape of `value`.

    `known` keeps the readings from one level to the next.
    """

    def __init__(
        self, sequence: GridSequence, level: int, quantity: Quantity, entries: Indices, rtol: float, known: Readings
    ) -> None:
        self.sequence, self.level, self.quantity, self.entries, self._known = sequence, level, quantity, entries, known
        finest, levels = sequence.run(level), range(max(0, level - sequence.space.lower_levels), level + 1)
        solved = self._solved(levels)
        values = np.array([self._read(sequence.run, k).values.ravel() for k in solved])
        last = self._read(sequence.run, level)
        shape, noise = last.values.shape, quantity.floor(finest, last)
        scale = last.scale if last.scale.shape == shape else np.broadcast_to(last.scale, shape).copy()
        solver = sequence.solver
        rules = rough_rules(solver.regularity.error_powers) if solver.rough or quantity.rough else solver.rules
        value, error = sequence.space.limit(levels, values, noise.ravel(), scale.ravel(), rules, quantity.logarithmic)
        error *= CROWDED_SAFETY if solver.regularity.error_powers else 1.0
        if any(finest.grid.spacing > np.minimum(sequence.solver.spacing, quantity.spacing)):
            error[:] = np.inf  # every grid may have missed the same feature
        error = self._with_shared_faults(error.reshape(shape), values) + quantity.unresolved(finest, entries)
        error[quantity.is_washed_out(sequence.run(max(set(solved) - {level})), finest, entries)] = np.inf
        self.value, self.grid_error = value.reshape(shape), self._tidied(error)
        scale = np.fmin(abs(self.value) if quantity.logarithmic else scale, LARGE)
        self._scale, self._noise = scale, noise
        self.worthwhile = USELESS * scale + NEAR_NOISE * noise + quantity.negligible(finest)
        attainable, size = ATTAINABLE * noise + 1e-320, np.fmax(scale, abs(self.value))
        self._allowed = np.fmax(rtol * scale, attainable)
        self.asked = np.where(attainable < FADED * size, rtol * size, np.inf)

    def loads(self, error: Array) -> Array:
        """Return for each entry its largest error, in units of the error allowed."""
        loads: Array = error / self._allowed
        return loads if loads.ndim == 1 else np.asarray(loads.reshape(len(loads), -1).max(axis=1))

    def time_error(self) -> Array:
        """Bound the error of the time steps, and what round-off has grown into."""
        sequence, finest, smooth_start = self.sequence, self.sequence.run(self.level), self.sequence.solver.smooth_start
        factor = OWN_JUMPING if sequence.jumps_in_time else OWN_SMOOTH if smooth_start else OWN_ROUGH
        own = factor * self._own_error(finest)
        if not len(finest.step_ends):
            return own
        if not sequence.run(sequence.leader).is_stepped:
            return own + self._unstepped_error()
        # A blurred start sharpens with the grid. So does its first time error, which extrapolation then magnifies.
        # A jump in time falls elsewhere in its step on each grid.
        if sequence.solver.blurred or sequence.jumps_in_time:
            return own + 2 * TIME_SAFETY * self._change(sequence.halved, self.level)
        drop = SMOOTH_DROP if smooth_start else USUAL_DROP
        return own + TIME_SAFETY * self._raised(sequence.halved, drop, COARSE_TIME)

    def box_error(self) -> Array:
        """Bound the error from cutting the free axes to a box. What a power tail holds beyond it joins the value."""
        if not self.sequence.domain.free:
            return np.zeros(self.value.shape)
        if self.quantity.heavy:
            tail = beyond_the_box(self.sequence, self.level, self.quantity, self.entries, self._noise, self._allowed)
            self.value, self.grid_error = self.value + tail.value, self.grid_error + self._tidied(tail.grid_error)
            return self._tidied(tail.error)
        error = self.quantity.box_safety * self._coarse_widening()
        if self.loads(error).max() > BOX_SHARE:
            error = self.quantity.box_safety * self._fine_widening()
        reference = self.sequence.run(self.level).reference
        if reference.doubts and (slope := slope_doubt(reference, self.sequence.widened(self.level).reference)):
            error = error + self._leaning_error(slope)
        # The next widening would change less only if the box already holds nearly all of the integrand.
        return np.where(error > HELD * self.worthwhile, np.inf, error)

    def critical_error(self) -> Array:
        """Bound the error from what is left open of a critical equilibrium. All grids share it."""
        reference = self.sequence.run(self.level).reference
        if slope := slope_doubt(self.sequence.run(self.level - 1).reference, reference):  # then a finer grid mends it
            self.grid_error = self.grid_error + (self._leaning_error(slope) if reference.doubts else np.inf)
            return np.zeros(self.value.shape)
        return self._leaning_error(0.0)

    def _with_shared_faults(self, error: Array, values: Array) -> Array:
        """Return the error of plain grids, raised where they all hide a layer, or all hurry past a saddle."""
        sequence, solver, finest = self.sequence, self.sequence.solver, self.sequence.run(self.level)
        if sequence.space.high_order or not (len(finest.step_ends) and isinstance(solver, FlowSolver)):
            return error
        times = solver.times[self.quantity.rows[self.entries]]
        if solver.rough or sequence.domain.has_walls:
            cells = [sequence.space.cells(self.level - k) for k in (3, 2, 1, 0)]
            error = error * hidden_layers(values[-4:].reshape(4, *error.shape), cells, finest, times)
        if np.any(finest.moves):
            error[lagging([sequence.run(max(self.level - k, 0)) for k in (4, 2, 0)], times)] = np.inf
        return error

    def _solved(self, levels: range) -> Sequence[int]:
        """Return the level whose run stands for each of these."""
        return levels

    def _leaning_error(self, slope: float) -> Array:
        """Bound what moving a critical equilibrium changes, as far as round-off and an error of its slope allow."""
        error = np.zeros(self.value.shape)
        for mode in range(len(self.sequence.run(self.level).reference.doubts)):
            moved = self.quantity.read(self.sequence.displaced(self.level, Displacement(mode, slope)), self.entries)
            change = abs(moved.values - self._read(self.sequence.run, self.level).values)
            error += CRITICAL_SAFETY * self._tidied(change)
        return error

    def _unstepped_error(self) -> Array:
        """Bound what round-off grows into in exact marches, and the error of any level that had to take steps."""
        sequence, finest = self.sequence, self.sequence.run(self.level)
        levels = range(max(0, self.level - sequence.space.lower_levels), self.level + 1)
        checked = {k for k in levels if sequence.run(k).is_stepped}
        # A linear flow does not magnify a nudge, which matters only once φ has decayed to about as little.
        share = NUDGE / (saturated_size(finest.reference.mass, finest.last_phi) + 1e-300)
        if share > UNSEEN_NUDGE * sequence.stepping.tolerance:
            checked, share = checked | {self.level}, 0.0
        share += min(ALIASED, sequence.stepping.tolerance) * sequence.solver.blurred
        changes = (LARGEST_WEIGHT * self._change(sequence.halved, k) for k in checked)
        return sum(changes, self._tidied(share * self._scale))

    def _own_error(self, run: Run) -> Array:
        """Return what the steps estimated for themselves. Errors can cancel in a control run and not in the limit."""
        return self._tidied(run.step_error * self._scale)

    def _coarse_widening(self) -> Array:
        return self._raised(self.sequence.widened, USUAL_DROP, COARSE_BOX)

    def _fine_widening(self) -> Array:
        """Return the change on the finest grid, unless the grid error of mass that slides in may have cancelled it."""
        widened, level = self.sequence.widened, self.level
        taken = [k for runs, k in self._known if runs == widened and level - USUAL_DROP <= k < level]
        earlier = [BOX_FADING ** (level - k) * self._change(widened, k) for k in taken]
        return np.asarray(np.max([self._change(widened, level), *earlier], axis=0))

    def _raised(self, control: Runs, drop: int, coarse_factor: float) -> Array:
        """Return the change that a control run makes, up to `drop` levels down, raised for what it may miss there."""
        level, near = self._control_level(control, max(self.level - drop, 0)), self.worthwhile / 2
        # On a level that is far from the limit, a control run can err either way.
        while level < self.level and (abs(self._read(self.sequence.run, level).values - self.value) > near).any():
            level += 1
        return np.asarray(coarse_factor ** min((self.level - level) / 2, 1) * self._change(control, level))

    def _control_level(self, control: Runs, least: int) -> int:
        """Return where to take a control run. One that exists on a higher level is free, and nearer the truth."""
        return max([least, *(k for runs, k in self._known if runs == control and k <= self.level)])

    def _change(self, control: Runs, level: int) -> Array:
        base = self._read(self.sequence.run, level).values
        change = abs(self._read(control, level).values - base)
        if self.quantity.logarithmic:
            change = np.where(abs(base) > self._noise, change * abs(self.value / base), change)
        return self._tidied(change)

    def _read(self, runs: Runs, level: int) -> Reading:
        if (runs, level) not in self._known:
            self._known[runs, level] = self.quantity.read(runs(level), self.entries)
        return self._known[runs, level]

    def _tidied(self, error: Array) -> Array:
        return self.quantity.smoothed(np.fmin(error, np.inf))


class Agreement(Extrapolation):
    """The same for a scheme whose order is so high that the finest value is taken as it is."""

    def time_error(self) -> Array:
        """Bound the error of the time steps. If that is too large, the finest grid's own control run becomes the value.

        The implicit rates, and so the time errors, still differ from grid to grid. So the control run is only one level
        down, and is set against the finest value as well as its own.
        """
        if self.sequence.jumps_in_time:
            return super().time_error()
        sequence, level = self.sequence, self._control_level(self.sequence.halved, self.level - 1)
        apart = self._tidied(abs(self._read(sequence.halved, level).values - self.value))
        change = np.maximum(self._change(sequence.halved, level), apart)
        error = OWN_AGREEING * self._own_error(sequence.run(self.level)) + TIME_SAFETY * change
        if self.loads(error + self.grid_error).max() < ALL_BUT:
            return error
        self.value = self._read(sequence.halved, self.level).values
        own = OWN_HALVED * self._own_error(sequence.halved(self.level))
        return own + self._change(sequence.halved, self.level) / HALVING_GAIN

    def _coarse_widening(self) -> Array:
        return self._change(self.sequence.widened, self._control_level(self.sequence.widened, self.level - 1))

    def _fine_widening(self) -> Array:
        return self._change(self.sequence.widened, self.level)


class Glance(Extrapolation):
    """The same from three runs: the finest grid, that two levels down, and between them one that is `bettered`.

    The change from that to the finest holds the errors of grid, steps and box together. The bound cannot tell them
    apart, so it serves only where it is small enough as it stands. `grid_error` is what the outer two runs show.
    """

    def error(self) -> Array | None:
        """Bound all errors together, or return None if that is not within the error allowed."""
        sequence, level, finest = self.sequence, self.level, self.sequence.run(self.level)
        own = OWN_AGREEING * self._own_error(finest)
        if finest.reference.doubts or not self.loads(own + self.grid_error).max() < ALL_BUT:
            return None
        lowest, middle = self._read(sequence.run, level - 2).values, self._read(sequence.bettered, level - 1).values
        settled = settled_bounds(np.array([lowest, middle, self.value]).reshape(3, -1), self._noise.ravel())
        change = self._tidied(abs(middle - self.value))
        error = np.maximum(self._tidied(settled.reshape(own.shape)), self.grid_error)
        error += own + (self.quantity.box_safety - 1) * change
        is_held = (self.quantity.box_safety * change <= HELD * self.worthwhile).all()
        return error if is_held and self.loads(error).max() <= 1 else None

    def _solved(self, levels: range) -> Sequence[int]:
        return levels[0], self.level, self.level
