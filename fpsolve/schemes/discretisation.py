"""The two discretisations in space: their grids level by level, and the bound on their own error."""

import math

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.convergence import settled_bounds
from fpsolve.kernels.deferred import PLAIN, Correction, correction_for
from fpsolve.schemes.richardson import WINDOW, Rules, extrapolate


class Discretisation:
    """The plain Scharfetter–Gummel scheme. Its error has powers of the spacing, which extrapolation removes."""

    high_order = False  # whether the finest value is taken as it is, on so few grids that all can share their steps
    lower_levels = WINDOW + 2  # that have a part in a limit, below the finest
    last_level = math.inf
    is_last = False  # whether plain grids are not worth a try where it has fallen short
    least_order = 0  # of the steps
    widening = 0.1  # of the box, on each free side, by which a control run shows the error of the box

    def cells(self, level: int) -> float:
        """Return the cells of a level, in units: 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, …"""
        return round(4 * 2 ** (level / 3))

    def correction(self, layout: Indices, potential: Array) -> Correction:
        """Return what the compiled step adds to the plain fluxes, about the Gibbs state of a potential U/D."""
        return PLAIN

    def limit(
        self, levels: range, values: Array, noise: Array, scale: Array, rules: Rules, logarithmic: bool
    ) -> tuple[Array, Array]:
        """Return the limits of values on some levels, and bounds on their errors."""
        return extrapolate(tuple(int(self.cells(k)) for k in levels), values, noise, scale, rules, logarithmic)

    def can_converge(self, level: int, load: float) -> bool:
        """Return whether an error that is `load` times too large may be mended by the last level."""
        return True


class Corrected(Discretisation):
    """The same with the deferred correction of `kernels.deferred`, for smooth flows. Tuned on random ones."""

    high_order = True
    lower_levels = 2
    last_level = 7  # by which it has converged, if it does
    widening = 0.07  # it sees a change of the box better

    GROWTH = 1.2  # from one grid to the next; a quarter more cells gain about a digit
    # Cells to a width on the coarsest grid, at the tolerance USUAL. On a line, more cells cost less than another grid.
    DENSITY, USUAL = {1: 1.9, 2: 1.36, 3: 1.15}, 1e-6
    DENSITY_POWER = 0.09  # a digit costs 10^0.09, or a quarter more cells
    TO_A_FEATURE = 0.72  # cells to the spacing that the finest grid must reach, which is two levels up
    FEWEST_WIDTHS = 13  # in a box, so that the long differences have room
    STEP_SHARE, JUMPING_SHARE = 1.25, 0.2  # of rtol for a step: its estimate is too high, unless φ′ jumps in time
    LOOSEST = 2e-3  # tolerance of a step, beyond which its estimate is not to be trusted
    FEW_STEPS = 7  # of a trial run, beyond which the errors of the steps add up, like this power of their number:
    ADDING_UP = 1.5
    # A run that takes more steps than these, for the trial's and for a tolerance below CRUDE, is not smooth after all.
    SPARE_STEPS, CRUDE, STEPS_POWER = 10, 1e-2, 1 / 9

    parabolic = False  # how φ goes on beyond a free edge

    def cells(self, level: int) -> float:
        return self.GROWTH**level

    def correction(self, layout: Indices, potential: Array) -> Correction:
        return Correction(*correction_for(layout, potential), self.parabolic)

    def limit(
        self, levels: range, values: Array, noise: Array, scale: Array, rules: Rules, logarithmic: bool
    ) -> tuple[Array, Array]:
        return values[-1], settled_bounds(values, noise)

    def can_converge(self, level: int, load: float) -> bool:
        return not load > 10.0 ** (self.last_level - level)  # even at a digit for each level

    def first_cells(self, sides: Array, widths: Array, spacing: Array, rtol: float) -> Array:
        """Return the cells on each axis of the coarsest grid, for integrands of some widths and a least spacing."""
        density = self.DENSITY[len(sides)] * (self.USUAL / rtol) ** self.DENSITY_POWER
        cells = sides * np.maximum(density / widths, self.TO_A_FEATURE / spacing)
        return np.asarray(np.maximum(cells, self.FEWEST_WIDTHS * density))

    def step_tolerance(self, rtol: float, trial_steps: int, jumps_in_time: bool) -> float:
        share = self.JUMPING_SHARE if jumps_in_time else self.STEP_SHARE
        return float(min(share * rtol, self.LOOSEST) * min(1.0, self.FEW_STEPS / trial_steps) ** self.ADDING_UP)

    def most_steps(self, rtol: float, trial_steps: int) -> int:
        return round(float((self.SPARE_STEPS + 2 * trial_steps) * max(self.CRUDE / rtol, 1.0) ** self.STEPS_POWER))


class Outflowing(Corrected):
    """The same where changes of φ leave the box fast: under a tapered start, or about a point."""

    parabolic = True
    STEP_SHARE = 1.0  # the first steps move the mass fast, and lose some
    FEW_STEPS = 100  # most steps follow a front where nothing has weight, and their errors do not add up


class Upwind(Corrected):
    """The differences of log m of `kernels.motions.logarithmic`. No plain scheme does better, so they go on longer."""

    last_level = 16
    is_last = True
    least_order = 6  # steps of a lower order must be far shorter where log m is steep
    DENSITY = {1: 2.4, 2: 2.0, 3: 1.1}
    STEP_SHARE = 0.04  # transport does not damp the errors of the steps, which add up

    def correction(self, layout: Indices, potential: Array) -> Correction:
        return PLAIN

    def step_tolerance(self, rtol: float, trial_steps: int, jumps_in_time: bool) -> float:
        return min((self.JUMPING_SHARE if jumps_in_time else self.STEP_SHARE) * rtol, self.LOOSEST)

    def most_steps(self, rtol: float, trial_steps: int) -> int:
        return 400_000  # only the work limit ends a run


GUMMEL, CORRECTED, OUTFLOWING, UPWIND = Discretisation(), Corrected(), Outflowing(), Upwind()
