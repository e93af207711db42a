"""The scheme for coefficients that change with time. They are evaluated in Python, between compiled kernels."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.conduction import Conductor
from fpsolve.discrete.felt import felt_of
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.reference import Reference
from fpsolve.kernels.flux import Links, jumps, slope
from fpsolve.kernels.motion import Motion, Room, System
from fpsolve.kernels.stepper import Record
from fpsolve.model.stops import SHARP
from fpsolve.schemes.march import Mirror, Stepping, links_on, step_through, system_of
from fpsolve.solvers.driven import Driven
from fpsolve.solvers.scheme import Course
from fpsolve.steady.driven import DrivenReference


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
        motion = self.motion(reference, end)
        record = through_stops(reference, motion.links, phi, flow.times, stepping, motion, self.stops)
        motion.note(motion.links_at(end - 2 * motion.gap, phi), phi)
        # The spacing is chosen from the links of a run. Let them show the coldest or the fastest moment.
        strained = motion.links._replace(drift=2 * motion.strain[:, None] * np.ones(len(phi)))
        reference = DrivenReference(reference.energy, reference.log_mass, strained, 0.0, False)
        return reference, record


def through_stops(
    reference: Reference, links: Links, phi: Array, times: Array, stepping: Stepping, motion: Motion, stops: Array
) -> Record:
    """March about the uniform density with steps that end on the stops, and never interpolate across one."""
    apart = abs(stops[:, None] - times).min(axis=1) > SHARP * times[-1] / 2
    ends = np.union1d(times, stops[apart & (stops < times[-1])])
    if stepping.schedule is not None:
        stepping = stepping._replace(schedule=np.union1d(stepping.schedule, ends))
    system = system_of(reference, links, None, ())._replace(smallest=1.0)
    record = step_through(reference, system, phi, ends, stepping, motion)
    return record._replace(snapshots=record.snapshots[ends.searchsorted(times)])


def after_switch(t: float, stops: Array, gap: float) -> float:
    """Return the time at which coefficients are read. A step that starts on a switch belongs to what comes after it."""
    return float(max(t, stops[stops.searchsorted(t + gap) - 1] + gap)) if gap else t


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
        return after_switch(t, self.stops, self.gap)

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
        self.strain = np.maximum(self.strain, np.expm1(np.log1p(abs(links.drift)) @ mass / mass.sum()))
