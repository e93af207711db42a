"""The steady state under a matrix of diffusion on one grid, by Newton's method for log m, and the flow near it."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.medium import EMPTY, Medium
from fpsolve.discrete.reference import Reference, Unconverged, responses
from fpsolve.discrete.run import log_sum
from fpsolve.kernels.anderson import anderson
from fpsolve.kernels.motions.logarithmic import GHOSTS, Logarithmic, log_slope
from fpsolve.output.progress import pulse
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.chain import positive_factors
from fpsolve.schemes.march import Stepping, TooCostly, links_on, march, system_of
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.space.interpolation import interpolate
from fpsolve.steady.attractor import deviation, diffusion_time
from fpsolve.steady.driven import MAGNIFIED, DrivenReference
from fpsolve.steady.resolvent import Linearised

ITERATIONS = 30
CONVERGED, ACCEPTABLE = 1e-11, 1e-8  # the size of the last Newton step; and one at which round-off may stall them
WEIGHT = 0.5  # the power of m by which the size of a step is weighted
WILD, DEEPER = 1.5, 0.1  # the longest step; far below the peak it may be longer by this share of the depth
FROZEN = 60.0  # the depth below the peak beyond which Newton's steps go astray, and no mean can tell
TRIAL_SIZE = 1200  # the most cells of a grid that only looks for a box
SHRINKING = 0.8  # steps that shrink less have set out too far from the steady state
NEAR, GAIN = 0.03, 4.0  # the factors are kept while steps are this short, and shrink by so much
STABLE_ORDER = 6  # steps of a lower order must be far shorter where log m is steep
FIRST_SPAN, LONGER, STRETCHES = 3e-4, 3.0, 8  # the flow is followed for such a share of L²/D, and then ever longer
APPROACH = Stepping(1e-2, STABLE_ORDER, patience=1000)
PROBE, LINEAR = 1e-6, 1e-30  # changes of log m for a difference quotient, and of φ
LEAKING = 0.03  # a share of the mass that may be in the wrong well, above which extrapolation is not trusted
HARMONICS = 2.0  # for each rate asked for: the multiples of the current's frequency among which it is looked for
NOT_FOUND = "no steady state was found: Newton's method for log m fails, as it does where the density vanishes"


class LogReference(DrivenReference):
    """A density given by its logarithm. Its links only tell how steep it is."""

    def __init__(self, energy: DiscreteEnergy, logs: Array, residual: float, is_steady: bool) -> None:
        super().__init__(energy, logs, links_on(energy, -logs), residual, is_steady)

    def logs_on(self, new: Grid) -> Array:
        """Return log m on another grid, as a guess. Beyond its own box it goes on falling."""
        old = self.grid
        near = [x if L else x.clip(own[0], own[-1]) for x, own, L in zip(new.axes, old.axes, old.periods, strict=True)]
        logs = interpolate(old, self.log_mass, near).clip(self.log_mass.min(), self.log_mass.max() + 1)
        falls = np.zeros(new.shape)
        for k, (x, h) in enumerate(zip(new.axes, old.spacing, strict=True)):
            inner = interpolate(old, self.log_mass, [*near[:k], near[k] - h * np.sign(x - near[k]), *near[k + 1 :]])
            falls += np.maximum(inner - logs, 1.0).reshape(new.shape) * abs(new.points[k] - open_mesh(near)[k]) / h
        return np.asarray(logs - falls.ravel())


def steady_state(energy: DiscreteEnergy, logs: Array, guess: Array | None) -> LogReference:
    """Return the steady state near guesses for log m and its mean field, or else one that the flow from there nears."""
    medium, uniform = Medium(energy), LogReference(energy, np.zeros(len(logs)), 0.0, False)
    if guess is not None and (found := _near(medium, logs, guess.copy())):
        return found
    phi, span = np.maximum(logs - log_sum(logs), EMPTY) - uniform.log_mass, FIRST_SPAN * diffusion_time(uniform)
    system = system_of(uniform, uniform.links, None, ())._replace(smallest=1.0)
    with suppress(TooCostly):
        for stretch in range(STRETCHES):
            march(uniform, system, phi, np.array([span * LONGER**stretch]), APPROACH, medium.plain(uniform.w))
            if found := _near(medium, phi, energy(np.exp(phi + uniform.log_mass))):
                return found
    if len(phi) <= TRIAL_SIZE:
        return LogReference(energy, phi, 1.0, True)  # with no digit, but it shows where the box should be
    raise Unconverged(NOT_FOUND)


def _near(medium: Medium, logs: Array, w: Array) -> LogReference | None:
    """Return the steady state that Newton's method reaches, while Anderson's iterates the mean field w in place."""
    energy = medium.energy

    def under_field() -> LogReference:
        nonlocal logs
        logs, doubt = steady_logs(medium.plain(w), energy.grid, logs)
        return LogReference(energy, logs, doubt, True)

    with suppress(Unconverged):
        if not energy.has_field or anderson(lambda _: under_field().w, 0 * w, w, CONVERGED, ITERATIONS) < ACCEPTABLE:
            reference = under_field()
            reference.residual += MAGNIFIED * deviation(reference.w - w, reference.mass)
            return reference
    return None


def slope_of(motion: Logarithmic, phi: Array, w: Array | None = None) -> Array:
    """Return φ′ under a given change of the mean field, or none."""
    out = np.empty(len(phi))
    w = np.zeros(len(phi)) if w is None else w
    log_slope(motion.margins, motion.terms, motion.base, motion.fall, phi, w, out, np.empty((0, 1, 1)))
    return out


def jacobian(rate: Callable[[Array], Array], grid: Grid, at: Array, step: float) -> Any:
    """Return the sparse derivative of a rate. Cells that share no stencil are moved together."""
    from scipy.sparse import csc_array

    colourings = [_colours(n, period > 0) for n, period in zip(grid.shape, grid.periods, strict=True)]
    here, rows, columns, values = rate(at), [], [], []
    for nearest in itertools.product(*colourings):
        sources = np.ravel_multi_index(np.ix_(*nearest), grid.shape).ravel()
        moved = at.copy()
        moved[sources] += step
        change = rate(moved) - here
        rows.append(felt := np.flatnonzero(change))
        columns.append(sources[felt])
        values.append(change[felt] / step)
    return csc_array((np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))), (grid.size,) * 2)


def _colours(n: int, periodic: bool) -> list[Indices]:
    """Return for each colour on an axis the nearest cell of that colour to each cell."""
    width, cells = 2 * GHOSTS + 1, np.arange(n)
    laps = max(n // width, 1)
    starts = np.arange(laps) * n // laps if periodic else np.arange(0, n, width)
    colours = cells - starts[starts.searchsorted(cells, "right") - 1]
    gaps = abs(cells[:, None] - cells)
    gaps = np.minimum(gaps, n - gaps) if periodic else gaps
    return [np.where(colours == k, gaps, n).argmin(axis=1) for k in range(colours.max() + 1)]


@np.errstate(all="ignore")
def steady_logs(motion: Logarithmic, grid: Grid, psi: Array) -> tuple[Array, float]:
    """Return log m up to a constant, and its doubt. It solves ψ′ = λ, where λ is the scheme's own gain of mass.

    ψ is held at its peak, whose column of the Jacobian is given to λ. Cells with next to no mass keep their guess.
    """
    from scipy.sparse import csc_array, diags_array

    rate, cells, size, factors = partial(slope_of, motion), np.arange(grid.size), np.inf, None
    for _ in range(ITERATIONS):
        pulse()
        psi = psi - log_sum(psi) + np.log(grid.size)
        if factors is None:
            peak, free = int(psi.argmax()), 1.0 * (psi > psi.max() - FROZEN)
            gain = csc_array((np.ones(grid.size), (cells, 0 * cells + peak)), (grid.size,) * 2)
            try:
                matrix = gain - jacobian(rate, grid, psi, PROBE) * (cells != peak)
                factors = positive_factors(diags_array(free) @ matrix + diags_array(1 - free))
            except RuntimeError:  # it is singular
                break
        depth, step = psi.max() - psi, factors.solve(free * rate(psi)) * (cells != peak)
        step = step.clip(-WILD - DEEPER * depth, WILD + DEEPER * depth)
        before, size, psi = size, float(abs(step * np.exp(-WEIGHT * depth)).max()), psi + step
        if not size < max(min(SHRINKING * before, 1.0), ACCEPTABLE):
            break
        if size < CONVERGED or ACCEPTABLE > size > before / 2:
            return psi, size + _misplaced(psi, factors.solve(1.0 * (cells == peak), "T"), grid)
        if size > min(NEAR, before / GAIN):
            factors = None
    raise Unconverged(NOT_FOUND)


def _misplaced(psi: Array, left: Array, grid: Grid) -> float:
    """Return the share of the mass that the scheme's own loss may have taken from a well, unless it is slight.

    If mass were conserved, m would be the `left` null vector of the Jacobian. A well that leaks by ε and trades mass
    at the rate k has both its mass and left/m too small by k/(k + ε), and all grids might agree that it is empty.
    """
    from scipy.ndimage import maximum_filter

    table, top = psi.reshape(grid.shape), psi.argmax()
    peaks = np.flatnonzero(table == maximum_filter(table, 2 * GHOSTS + 1, mode="nearest"))
    mass = np.exp(psi[peaks] - psi[top])
    share = float(np.nansum(mass * abs(mass * left[top] / left[peaks] - 1)))
    return min(share, 1.0) * (share > LEAKING)


class LogLinearised(Linearised):
    """The matrix A of u′ = −Au for u = √m φ, in which the `count` slowest rates are looked for."""

    def __init__(self, reference: Reference, count: int = 1) -> None:
        super().__init__(reference)
        self.medium, self.count = Medium(reference.energy), count
        motion = self.medium.about(reference.log_mass, reference.w)
        self.motion = motion._replace(margins=motion.margins._replace(flat=True))  # so the edge has no modes of its own

    @cached_property
    def matrix(self) -> Any:
        grid, logs = self.reference.grid, self.reference.log_mass
        entries = jacobian(lambda phi: slope_of(self.motion, phi), grid, np.zeros(grid.size), LINEAR).tocoo()
        entries.data *= -np.exp((logs[entries.row] - logs[entries.col]) / 2)
        return entries.tocsc()

    def fastest_turn(self, edge: float) -> float:
        """Return some multiples of the frequency of the current: its speed over the spread, or its gradient.

        A singular diffusion allows no bound. But a higher harmonic of one motion decays faster than the lower ones.
        """
        reference, mass = self.reference, self.reference.mass
        velocity = self.medium.velocity(reference.log_mass, reference.w)
        cells = np.indices(reference.grid.shape).reshape(len(velocity), -1)
        variances = (cells - (cells @ mass)[:, None]) ** 2 @ mass
        shears = np.array([self.medium.gradient(row) for row in velocity])
        squares = (velocity**2 @ mass / variances).sum(), abs(np.einsum("ijn,jin->n", shears, shears)) @ mass
        return HARMONICS * self.count * float(np.sqrt(max(squares)))

    def _response(self, u: Array) -> Array:
        if np.iscomplexobj(u):
            return np.asarray(self._response(u.real) + 1j * self._response(u.imag))
        (change,) = responses(self.reference.energy, self.reference.mass, (self.root * u)[None])
        return np.asarray(self.root * slope_of(self.motion, np.zeros(len(u)), LINEAR * change) / LINEAR)
