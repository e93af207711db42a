"""What is solved on grid after grid when there is a drift, or a dependence on time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.field import Field
from fpsolve.kernels.flux import Links, excess_mass, jumps, slope
from fpsolve.kernels.step import Scheme, System
from fpsolve.kernels.stepper import Record
from fpsolve.model.grid import Grid
from fpsolve.model.stops import SHARP
from fpsolve.pde.flowing import TRANSPORT_TRIAL_CELLS, Flowing
from fpsolve.pde.forcing import DrivenTerrain
from fpsolve.pde.landscape import Landscape, applied
from fpsolve.pde.march import Mirror, Stepping, links_of, march, step_through, symmetries, system_of, tilt
from fpsolve.pde.resolvent import pushed, slowest_rates
from fpsolve.pde.rest import Rest, gains_at
from fpsolve.pde.resting import NO_STEPS, Resting
from fpsolve.pde.run import Run
from fpsolve.pde.steady import Reference, driven_links, reversed_links, steady_state

FAINT = 1e-4  # a change of U/D below which round-off in the plain fluxes would show
UNSETTLED = "the flow does not settle in a stable steady state: it may cycle, travel, or rest on an unstable one"


class Changing(Scheme):
    """φ′ with the coefficients of each time. `strain` is the largest typical |z| that the mass has met on each axis."""

    def __init__(self, rest: Rest, stops: Array, end: float) -> None:
        assert isinstance(rest.landscape.terrain, DrivenTerrain)
        self.rest, self.terrain, self.links = rest, rest.landscape.terrain, links_of(rest)
        self.stops, self.gap = np.append(0.0, stops), SHARP * end
        self.strain = np.zeros(rest.grid.dimension)
        steady = not any(b.timed for b in self.terrain.problem.drift)
        self._moving = [(c, self.terrain.course(V, rest.grid)) for c, V in self.terrain.moving]
        self._work_at = self.terrain.work(rest.grid)
        self._work = self._work_at(0.0) if steady else None
        self._z, self._unshifted = self.links.drift, np.zeros(rest.grid.size)

    def links_at(self, t: float, phi: Array) -> Links:
        """Return the links with z = (the jump of U_t[m] − ∫b_t) / D(t)."""
        landscape, terrain = self.rest.landscape, self.terrain
        # A step that starts on a switch belongs to what comes after it.
        t = max(t, self.stops[self.stops.searchsorted(t + self.gap) - 1] + self.gap) if self.gap else t
        potential, diffusion = landscape.fixed, terrain.problem.diffusion_at(t)
        if landscape.has_field:
            mass = np.exp(np.fmin(phi - phi.max(), 0.0))
            potential = potential + landscape(mass / mass.sum())
        potential = sum((c * V(t) for c, V in self._moving), landscape.diffusion * potential)
        z = jumps(self.links.layout, potential)
        if terrain.problem.drift:
            z -= self._work_at(t) if self._work is None else self._work
        z *= 1 / diffusion
        rate = self.links.rate
        if diffusion != landscape.diffusion:
            rate = rate * (diffusion / landscape.diffusion)
        return Links(self.links.layout, rate, z, z)

    def slope(self, t: float, phi: Array, out: Array, couplings: Array, scratch: Array) -> None:
        links = self.links_at(t, phi)
        self._z = links.drift
        slope(links, phi, self._unshifted, out, couplings, scratch)

    def tidy(self, phi: Array) -> None:
        mass = np.exp(phi - phi.max())
        self.strain = np.maximum(self.strain, np.expm1(np.log1p(abs(self._z)) @ mass / mass.sum()))


class Relaxing(Scheme):
    """φ′ about a steady state with a mean field, to a relative accuracy however small φ is."""

    stateless = True

    def __init__(self, rest: Rest) -> None:
        self.rest, self.change = rest, rest.landscape.about(rest.mass)
        self.links, self.reversed = links_of(rest), reversed_links(links_of(rest))

    def slope(self, t: float, phi: Array, out: Array, couplings: Array, scratch: Array) -> None:
        excess_mass(self.rest.mass, self.rest.log_mass, phi, out)
        shift = applied(self.change, out)
        if not abs(shift).max() < FAINT:
            return slope(self.links, phi, shift, out, couplings, scratch)
        slope(self.reversed, phi, 0 * shift, out, couplings, scratch)
        out += pushed(self.rest, phi, shift)


@dataclass(frozen=True, eq=False)
class Steadying(Resting):
    """Solves for the steady state near `anchor`, or else near the field of `start`, or else any."""

    def rest_on(self, grid: Grid, stable: bool = False) -> Rest:
        if self.anchor is not None and self.anchor.grid is grid:
            return self.anchor
        landscape, w = Landscape(self.terrain, grid), np.zeros(grid.size)
        if self.anchor is not None:
            w = self.anchor.carried_to(landscape)
        elif landscape.has_field and self.start is not None:
            blurred = self.start.needs_blur(grid)
            w = landscape(np.exp(self.start.log_masses(grid, driven_links(landscape, w), blurred)))
        rest = steady_state(landscape, w)
        if stable and landscape.has_field and not _attracts(rest):
            with suppress(NoEquilibriumError):  # a flow that cycles leaves only the unstable state
                return limit_from(landscape, rest.log_mass + 0.3 * tilt(grid))
        return rest

    def reanchored(self, runs: Sequence[Run]) -> Self | None:
        return None


@dataclass(frozen=True, eq=False)
class Driven(Flowing):
    """Solves for a driven flow. Steps end on the `stops`. If `balanced`, the reference is the steady limit."""

    stops: Array = field(kw_only=True)
    trial_cells = TRANSPORT_TRIAL_CELLS

    @property
    def tame(self) -> bool:
        return super().tame and not self.terrain.problem.timed

    def rest_on(self, grid: Grid, stable: bool = False) -> Rest:
        if self.balanced:
            return self.for_limit().rest_on(grid)
        return _uniform(Landscape(self.terrain, grid))

    def for_limit(self) -> Resting:
        return Steadying(self.terrain, self.anchor)

    def reanchored(self, runs: Sequence[Run]) -> Self | None:
        rest = runs[-1].rest
        if not (self.balanced and rest.landscape.has_field):
            return None
        limit = limit_from(rest.landscape, runs[-1].phi[-1] + rest.log_mass, self.mirrors)
        return None if abs(limit.mass - rest.mass).sum() < 1e-6 else replace(self, anchor=limit)

    def begin(self, rest: Rest) -> tuple[Links, Array]:
        links = links_of(rest)
        if self.terrain.problem.timed:
            links = Changing(rest, NO_STEPS, 0.0).links_at(0.0, rest.log_mass)
        return links, self.origin.log_masses(rest.grid, links, self.blurred) - rest.log_mass

    def _anchored(self, grid: Grid) -> Self:
        solver = self.prepared(grid)
        if not self.balanced:
            return replace(solver, mirrors=())
        rest = _uniform(Landscape(self.terrain, grid))
        links, phi = solver.begin(rest)
        mirrors = tuple(mirror for mirror in symmetries(rest, phi, links) if _keeps_drift(rest.landscape, mirror))
        anchor = limit_from(rest.landscape, phi + rest.log_mass, mirrors) if self.terrain.has_field else None
        return replace(solver, anchor=anchor, mirrors=mirrors)

    def _run_about(self, rest: Rest, stepping: Stepping, nudge: float) -> Run:
        phi, end = self.begin(rest)[1], float(self.times[-1])
        departure = float(np.sqrt(rest.mass @ np.minimum(phi * phi, 1)))
        if not end:
            return self._at_start(Run(rest, phi[None], phi + rest.log_mass, NO_STEPS, departure))
        compiled = not (self.balanced or self.terrain.problem.timed)
        system = _plain_system(rest, phi, ()) if compiled else system_of(rest, links_of(rest), None, self.mirrors)
        motion: Field | Scheme = rest.motion()
        apart = abs(self.stops[:, None] - self.times).min(axis=1) > SHARP * end / 2
        stops = np.union1d(self.times, self.stops[apart & (self.stops < end)])
        if self.terrain.problem.timed:
            system, motion = system._replace(smallest=1.0), Changing(rest, self.stops, end)
        elif self.balanced and self.terrain.has_field:
            motion = Relaxing(rest)
        elif self.balanced:
            system = system._replace(links=reversed_links(system.links))
        if stepping.schedule is not None and isinstance(motion, Changing):
            stepping = stepping._replace(schedule=np.union1d(stepping.schedule, stops))
        step = step_through if isinstance(motion, Changing) else march  # which may interpolate across a switch
        phi = phi + nudge * tilt(rest.grid)
        record = _unless_faint(rest, system, phi, stops, stepping) if isinstance(motion, Relaxing) else None
        record = record or step(rest, system, phi, stops, stepping, motion)
        if isinstance(motion, Changing):
            # The spacing is chosen from the links of a run. Let them show the coldest or the fastest moment.
            links = system.links._replace(drift=2 * motion.strain[:, None] * np.ones(len(phi)))
            rest = Reference(rest.landscape, rest.log_mass, links, 0.0, False)
        snapshots = record.snapshots[stops.searchsorted(self.times)]
        return Run.marched(rest, snapshots, record, departure)


def limit_from(landscape: Landscape, log_mass: Array, mirrors: tuple[Mirror, ...] = ()) -> Rest:
    """Step on, for ever longer times, until the flow is next to a steady state that attracts it."""
    rest = _uniform(landscape)
    phi = log_mass - rest.log_mass
    span = float(np.sum(np.diff(rest.grid.box) ** 2)) / (400 * landscape.diffusion)
    for doubling in range(12):
        system = _plain_system(rest, phi, mirrors)
        steps = march(rest, system, phi, np.array([span * 2**doubling]), Stepping(1e-4, 4)).step_ends
        mass = np.exp(phi + rest.log_mass)
        with suppress(NoEquilibriumError):
            near = steady_state(landscape, landscape(mass))
            change = landscape(mass) - near.w
            if np.sqrt(mass @ (change - change @ mass) ** 2) + abs(near.mass - mass).sum() < 0.02 and _attracts(near):
                return near
        if len(steps) > 400:
            break
    raise NoEquilibriumError(UNSETTLED)


def _unless_faint(rest: Rest, system: System, phi: Array, times: Array, stepping: Stepping) -> Record | None:
    """March with the plain fluxes, which run compiled. Return None if φ gets so small that it needs `Relaxing`."""
    least = 10 * FAINT
    record = march(rest, system._replace(smallest=least), phi.copy(), times, stepping)
    return record if (np.minimum(record.snapshots**2, 1) @ rest.mass).min() > least**2 else None


def _plain_system(rest: Rest, phi: Array, mirrors: tuple[Mirror, ...]) -> System:
    """Return the scheme about the uniform density, for coefficients that are constant in time."""
    gains = gains_at(rest.landscape, np.exp(phi + rest.log_mass))
    return system_of(rest, links_of(rest), gains, mirrors)._replace(smallest=1.0)


def _keeps_drift(landscape: Landscape, mirror: Mirror) -> bool:
    """Return whether a reflection leaves the drift unchanged: components along reversed axes change sign."""
    values = [b(*landscape.grid.points) for b in landscape.terrain.problem.drift]
    images = (np.flip(b, mirror) * (-1 if axis in mirror else 1) for axis, b in enumerate(values))
    return all(abs(b - image).max() <= 4e-15 * abs(b).max() for b, image in zip(values, images, strict=True))


def _attracts(rest: Rest) -> bool:
    rates = slowest_rates(rest, 2)[0]
    return bool(rates.real.min() > 1e-6 * abs(rates).max())


def _uniform(landscape: Landscape) -> Rest:
    size = landscape.grid.size
    return Reference(landscape, np.zeros(size), driven_links(landscape, landscape(np.full(size, 1 / size))), 0.0, False)
