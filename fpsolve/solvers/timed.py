"""The scheme for coefficients that change with time. Formulas run compiled, and all else in Python."""

from contextlib import suppress

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.conduction import Conductor, conduction_on
from fpsolve.discrete.felt import felt_of
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.timetable import Timetable, timetable_of
from fpsolve.kernels.flux import Links, jumps, slope
from fpsolve.kernels.motion import Motion, Room, System
from fpsolve.kernels.motions.changing import Coefficients, Evolving, after_switch, typical_size
from fpsolve.kernels.stepper import Record
from fpsolve.model.stops import SHARP
from fpsolve.schemes.march import Mirror, Stepping, TooCostly, links_on, march, system_of
from fpsolve.solvers.driven import Driven
from fpsolve.solvers.scheme import Course
from fpsolve.steady.driven import DrivenReference

__all__ = ["Changing", "Timed", "after_switch", "through_stops"]

# The many steps of a long flow each have a tight tolerance, at which this order halves the work.
LONG_ORDER, LONG_TOLERANCES = 8, (1e-11, 1e-7)  # at a still tighter one its round-off would show


class Timed(Driven):
    """The fluxes of each moment, about the uniform density. Steps end on the `stops`, where coefficients may jump."""

    is_autonomous = False

    def __init__(self, stops: Array) -> None:
        self.stops = stops

    def motion(self, reference: Reference, end: float) -> "Changing":
        return Changing(reference, self.stops, end)

    def first_links(self, reference: Reference) -> Links:
        return Changing(reference, np.empty(0), 0.0).links_at(0.0, reference.log_mass)

    def symmetries(self, reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
        return ()

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        end = float(flow.times[-1])
        if timetable := timetable_of(reference.energy.regularity):
            with suppress(FloatingPointError):  # Python can take a limit, or else name the cause
                return self._compiled(timetable, reference, phi, flow.times, stepping)
        if stepping.space.high_order:
            raise TooCostly("a coefficient is not finite")
        motion = self.motion(reference, end)
        record = through_stops(reference, motion.links, phi, flow.times, stepping, motion, self.stops)
        motion.note(motion.links_at(end - 2 * motion.gap, phi), phi)
        return _strained(reference, motion.links, motion.strain), record

    def corrects(self, regularity: Regularity, is_steady: bool) -> bool:
        return not (regularity.problem.drift or regularity.problem.coefficients) and bool(timetable_of(regularity))

    def _compiled(
        self, timetable: Timetable, uniform: Reference, phi: Array, times: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        energy, about, high_order = uniform.energy, uniform, stepping.space.high_order
        given = _coefficients(timetable, uniform, np.append(0.0, self.stops), SHARP * times[-1])
        if high_order:  # the correction damps short waves by the drift of its reference, so that must be typical
            assert isinstance(energy.regularity, DrivenRegularity)
            moving = np.mean([given.formulas.at(t)[1] for t in energy.regularity.views], axis=0)
            about, given = Reference(energy, moving, is_steady=False), given._replace(strain=np.empty(0))
            if LONG_TOLERANCES[0] < stepping.tolerance < LONG_TOLERANCES[1]:
                stepping = stepping._replace(order=LONG_ORDER)
        links, offset = links_on(energy, about.potential), about.log_mass - uniform.log_mass
        if len(given.push):
            links = links._replace(rate=conduction_on(energy.regularity, energy.grid).applied(links).rate)
        moved, motion = phi - offset, Evolving(energy.field, given)
        record = through_stops(about, links, moved, times, stepping._replace(fading=0.0), motion, self.stops)
        phi[:] = moved + offset
        record = record._replace(snapshots=record.snapshots + offset)
        if high_order:
            return uniform, record
        last = Changing(uniform, self.stops, times[-1])  # no step begins at the last time
        last.note(last.links_at(times[-1] - 2 * last.gap, phi), phi)
        return _strained(uniform, links, np.maximum(given.strain, last.strain)), record


def _coefficients(timetable: Timetable, uniform: Reference, stops: Array, gap: float) -> Coefficients:
    """Return the coefficients on a grid. What is constant in time is taken from the conduction at t = 0."""
    energy, grid, formulas = uniform.energy, uniform.grid, timetable.on(uniform.grid)
    gain = push = lever = np.empty((0, grid.size))
    if energy.regularity.problem.drift or energy.regularity.problem.diffusion_tensor:
        first, ones = conduction_on(energy.regularity, grid), np.ones((grid.dimension, grid.size))
        gain, lever = first.gain * ones, first.inverse * ones * np.array(grid.spacing)[:, None]
        push = first.push + lever * (formulas.at(0.0)[2:] if len(formulas.outputs) > 2 else 0.0)
    drift, strain = np.empty((grid.dimension, grid.size)), np.zeros(grid.dimension)
    return Coefficients(formulas, stops, float(gap), energy.fixed, gain, push, lever, drift, strain)


def _strained(uniform: Reference, links: Links, strain: Array) -> Reference:
    """Return the reference with links that show the coldest or the fastest moment, by which the spacing is chosen."""
    strained = links._replace(drift=2 * strain[:, None] * np.ones(uniform.grid.size))
    return DrivenReference(uniform.energy, uniform.log_mass, strained, 0.0, False)


def through_stops(
    reference: Reference, links: Links, phi: Array, times: Array, stepping: Stepping, motion: Motion, stops: Array
) -> Record:
    """March with steps that end on the stops, and never interpolate across one."""
    apart = abs(stops[:, None] - times).min(axis=1) > SHARP * times[-1] / 2
    ends = np.union1d(times, stops[apart & (stops < times[-1])])
    if stepping.schedule is not None:
        stepping = stepping._replace(schedule=np.union1d(stepping.schedule, ends))
    system = system_of(reference, links, None, (), stepping.space)._replace(smallest=1.0)
    record = march(reference, system, phi, ends, stepping, motion)
    return record._replace(snapshots=record.snapshots[ends.searchsorted(times)])


class Changing:
    """φ′ with the coefficients of each time. `strain` is the largest typical |z| that the mass has met on each axis."""

    def __init__(self, reference: Reference, stops: Array, end: float) -> None:
        assert isinstance(reference.energy.regularity, DrivenRegularity)
        self.reference, self.regularity = reference, reference.energy.regularity
        self.links = links_on(reference.energy, reference.energy.fixed)
        self.stops, self.gap = np.append(0.0, stops), SHARP * end
        self.strain = np.zeros(reference.grid.dimension)
        self._moving = [(c, self.regularity.course(V, reference.grid)) for c, V in self.regularity.moving]
        self._conductor = Conductor(self.regularity, reference.grid)
        self._felt = felt_of(reference.energy)
        self._unshifted = np.zeros(reference.grid.size)

    def moment(self, t: float) -> float:
        """Return the time whose coefficients hold."""
        return after_switch(float(t), self.stops, float(self.gap))

    def add_sources(self, links: Links, t: float, phi: Array, out: Array) -> None:
        """Add to φ′ whatever is no flux between cells."""

    def links_at(self, t: float, phi: Array) -> Links:
        """Return the links of a time, in the potential U_t[m]."""
        energy, t = self.reference.energy, self.moment(t)
        potential = energy.fixed
        if energy.has_field:
            mass = np.exp(np.fmin(phi - phi.max(), 0.0))
            mass /= mass.sum()
            potential = potential + energy(mass)
        potential = sum((c / energy.diffusion * V(t) for c, V in self._moving), potential)
        conduction = self._conductor(t)
        links = conduction.applied(self.links._replace(drift=jumps(self.links.layout, potential)))
        if self._felt.size:
            links = self._felt.applied(links, conduction, self._felt(mass, t), strict=True)[0]
        return links._replace(imbalance=links.drift)

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        links = self.links_at(t, phi)
        slope(links, phi, self._unshifted, out, couplings, room.scratch)
        self.add_sources(links, t, phi, out)
        if len(couplings):  # a step begins, so φ is no trial value
            self.note(links, phi)

    def note(self, links: Links, phi: Array) -> None:
        """Raise the strain to that of some links, under the mass m ∝ e^φ."""
        mass = np.exp(phi - phi.max())
        self.strain = np.maximum(self.strain, [typical_size(z, mass / mass.sum()) for z in links.drift])
