"""The steady state of a drift or a matrix on one grid, by Newton's method for log m, and the flow near it."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.medium import EMPTY, Medium
from fpsolve.discrete.reference import Reference, Unconverged, responses
from fpsolve.discrete.run import log_sum
from fpsolve.kernels.anderson import anderson
from fpsolve.kernels.motions.logarithmic import GHOSTS, REACH, Logarithmic, log_slope
from fpsolve.output.progress import pulse
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.banded import band_factors
from fpsolve.schemes.discretisation import UPWIND
from fpsolve.schemes.march import Stepping, TooCostly, links_on, march, system_of
from fpsolve.space.grid import Grid, open_mesh
from fpsolve.space.interpolation import interpolate
from fpsolve.steady.attractor import deviation, diffusion_time
from fpsolve.steady.driven import MAGNIFIED, DrivenReference
from fpsolve.steady.resolvent import Linearised

DEEP_WEIGHT = 1e-4
ITERATIONS = 30
CONVERGED, ACCEPTABLE = 1e-11, 1e-8  # the size of the last Newton step; and one at which round-off may stall them
WEIGHT = 0.5  # the power of m by which the size of a step is weighted
WILD, DEEPER = 1.5, 0.1  # the longest step; far below the peak it may be longer by this share of the depth
FROZEN = 60.0  # the depth below the peak beyond which Newton's steps go astray, and no mean can tell
TRIAL_SIZE = 1200  # the most cells of a grid that only looks for a box
SHRINKING = 0.8  # steps that shrink less have set out too far from the steady state
NEAR, GAIN = 0.03, 4.0  # the factors are kept while steps are this short, and shrink by so much
FIRST_SPAN, LONGER, STRETCHES = 3e-4, 3.0, 8  # the flow is followed for such a share of L²/D, and then ever longer
APPROACH = Stepping(1e-2, UPWIND.least_order, patience=1000)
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
    if guess is not None and (found := near_state(energy, logs, guess.copy())):
        return found
    phi, span = np.maximum(logs - log_sum(logs), EMPTY) - uniform.log_mass, FIRST_SPAN * diffusion_time(uniform)
    system = system_of(uniform, uniform.links, None, ())._replace(smallest=1.0)
    with suppress(TooCostly):
        for stretch in range(STRETCHES):
            march(uniform, system, phi, np.array([span * LONGER**stretch]), APPROACH, medium.plain(uniform.w))
            if found := near_state(energy, phi, energy(np.exp(phi + uniform.log_mass))):
                return found
    if len(phi) <= TRIAL_SIZE:
        return LogReference(energy, phi, 1.0, True)  # with no digit, but it shows where the box should be
    raise Unconverged(NOT_FOUND)


def near_state(energy: DiscreteEnergy, logs: Array, w: Array, depth: float = FROZEN) -> LogReference | None:
    """Return the steady state that Newton's method reaches, while Anderson's iterates the mean field w in place."""
    first = w.copy()
    newton = _Newton(Medium(energy, 0.0, logs.min() - logs.max()).plain(first), energy.grid, logs, depth)

    def field(_: Array) -> Array:
        psi = newton.solved(w - first)
        return energy(np.exp(psi - np.log(len(psi))))

    with suppress(Unconverged):
        if not energy.has_field or anderson(field, 0 * w, w, CONVERGED, ITERATIONS) < ACCEPTABLE:
            reference = LogReference(energy, newton.solved(w - first), 0.0, True)
            reference.residual = newton.doubt() + MAGNIFIED * deviation(reference.w - w, reference.mass)
            return reference
    return None


def slope_of(motion: Logarithmic, phi: Array, w: Array | None = None) -> Array:
    """Return φ′ under a given change of the mean field, or none."""
    out = np.empty(len(phi))
    w = np.zeros(len(phi)) if w is None else w
    log_slope(motion.margins, motion.terms, motion.base, motion.fall, phi, w, out, np.empty((0, 1, 1)))
    return out


def jacobian(rate: Callable[[Array], Array], grid: Grid, at: Array, step: float, is_mixed: bool) -> Any:
    """Return the sparse derivative of a rate. Cells that share no stencil are moved together.

    Without mixed derivatives a cell feels only its own lines, so whole slices across an axis are moved at once. A cell
    in such a slice then also feels what a constant does along the other axes, which is taken off again.
    """
    from scipy.sparse import coo_array

    colourings = [_colours(n, period > 0) for n, period in zip(grid.shape, grid.periods, strict=True)]
    whole, here, cells = [np.arange(n) for n in grid.shape], rate(at), np.arange(grid.size)
    slices = [(*whole[:k], colour, *whole[k + 1 :]) for k, colours in enumerate(colourings) for colour in colours]
    table = cells.reshape(grid.shape)
    sources = np.array(
        [table[np.ix_(*one)].ravel() for one in (itertools.product(*colourings) if is_mixed else slices)]
    )
    changes = np.array([rate(moved) for moved in at + step * (sources == cells)]) - here
    if not is_mixed:
        sources, changes = (
            np.vstack([sources, cells]),
            np.vstack([changes, (1 - len(whole)) * (rate(at + step) - here)]),
        )
    felt = np.nonzero(changes)
    return coo_array((changes[felt] / step, (felt[1], sources[felt])), (grid.size,) * 2)


@lru_cache(64)
def _colours(n: int, periodic: bool) -> list[Indices]:
    """Return for each colour on an axis the nearest cell of that colour to each cell."""
    width, cells = 2 * REACH + 1, np.arange(n)
    laps = max(n // width, 1)
    starts = np.arange(laps) * n // laps if periodic else np.arange(0, n, width)
    colours = cells - starts[starts.searchsorted(cells, "right") - 1]
    gaps = abs(cells[:, None] - cells)
    gaps = np.minimum(gaps, n - gaps) if periodic else gaps
    return [np.where(colours == k, gaps, n).argmin(axis=1) for k in range(colours.max() + 1)]


class _Newton:
    """Finds ψ = log m, up to a constant, with ψ′ = λ, where λ is the scheme's own gain of mass.

    ψ is held at its peak, and λ is the unknown in its place. Cells that lie more than a `depth` below keep their guess.
    The factors of the Jacobian serve one mean field after another.
    """

    def __init__(self, motion: Logarithmic, grid: Grid, psi: Array, depth: float) -> None:
        self.motion, self.grid, self.psi, self.depth = motion, grid, psi, depth
        self.size, self.is_stale = np.inf, True

    @np.errstate(all="ignore")
    def solved(self, w: Array) -> Array:
        """Return ψ under a change w of the mean field, with a mean of one for e^ψ."""
        rate, psi, size = partial(slope_of, self.motion, w=w), self.psi, np.inf
        for _ in range(ITERATIONS):
            pulse()
            psi, is_fresh = psi - log_sum(psi) + np.log(len(psi)), self.is_stale
            if self.is_stale:
                self._factorise(rate, psi)
            depth, step = psi.max() - psi, self.factors.solve(self.free * rate(psi))
            step = (step - step[self.peak] * self.gain).clip(-WILD - DEEPER * depth, WILD + DEEPER * depth)
            weights = np.maximum(np.exp(-WEIGHT * depth), (self.depth == np.inf) * DEEP_WEIGHT / (1 + depth))
            before, size, psi = size, float(abs(step * weights).max()), psi + step
            if (
                not size < max(min(SHRINKING * before, 1.0), ACCEPTABLE)
                and (is_fresh or not size < 1)
                and not size < 0.01
            ):
                break
            if size < CONVERGED or ACCEPTABLE > size > before / 2:
                self.psi, self.size = psi - log_sum(psi) + np.log(len(psi)), size
                return np.asarray(self.psi)
            self.is_stale = size > min(NEAR, before / GAIN)
        raise Unconverged(NOT_FOUND)

    def doubt(self) -> float:
        """Return the error of the last ψ."""
        return self.size + _misplaced(self.psi, self.factors.solve(self.pin, "T"), self.grid)

    def _factorise(self, rate: Callable[[Array], Array], psi: Array) -> None:
        """Factorise −J with a drain at the peak, which makes it regular and leaves alone a step that is 0 there."""
        matrix = jacobian(rate, self.grid, psi, PROBE, self.motion.terms.is_mixed)
        self.peak, self.free = int(psi.argmax()), 1.0 * (psi > psi.max() - self.depth)
        self.pin = 1.0 * (np.arange(len(psi)) == self.peak)
        drain = abs(matrix.data[matrix.row == self.peak]).sum()
        matrix.data *= -self.free[matrix.row]
        try:
            self.factors = band_factors(matrix, 1 - self.free + drain * self.pin, self.grid)
        except RuntimeError:  # it is singular
            raise Unconverged(NOT_FOUND) from None
        gain = self.factors.solve(self.free)
        self.gain, self.is_stale = gain / gain[self.peak], False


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
        self.motion = motion._replace(
            margins=motion.margins._replace(fading=0.0, inlets=1 + motion.margins.inlets)
        )  # so the edge has no modes of its own

    @cached_property
    def matrix(self) -> Any:
        grid, logs = self.reference.grid, self.reference.log_mass
        entries = jacobian(
            partial(slope_of, self.motion), grid, np.zeros(grid.size), LINEAR, self.motion.terms.is_mixed
        )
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
