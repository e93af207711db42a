"""What sets one dynamics apart from another on a grid. The scheme here is that of gradient flows."""

import math
from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import NEUTRAL, Gains, Reference, find_equilibrium, gains_at
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.run import Run
from fpsolve.discrete.start import Start
from fpsolve.kernels.flux import Links
from fpsolve.kernels.stepper import Record
from fpsolve.schemes.discretisation import Corrected
from fpsolve.schemes.march import Mirror, Stepping, links_of, links_on, march, symmetries, system_of, tilt
from fpsolve.schemes.richardson import Rules
from fpsolve.space.grid import Grid
from fpsolve.steady.attractor import LOOSE, same_limit
from fpsolve.steady.descent import follow

# On each axis of a first trial, by dimension. A coarse one smears mass that is carried round, and misplaces the box.
TRIAL_CELLS, TRANSPORT_TRIAL_CELLS = {1: 48, 2: 24, 3: 18}, {1: 48, 2: 28, 3: 18}
SAME_STATE = 1e-6  # the total variation within which two steady states on one grid are the same
FEW_CELLS = 200  # on these it is quicker to follow a flow than to ask whether its free energy is convex
ROUND_OFF_PUSH = 1e-9  # of log m at the start, to see whether round-off decides the way past a saddle
PAST_A_SADDLE = Stepping(1e-5, 5)


class Course(Protocol):
    """What a scheme is told of the flow that is being solved."""

    @property
    def times(self) -> Array: ...
    @property
    def mirrors(self) -> tuple[Mirror, ...]: ...
    @property
    def target(self) -> Reference | None: ...
    @property
    def origin(self) -> Start: ...
    def begin(self, reference: Reference) -> tuple[Links, Array]: ...


class Scheme:
    """Scharfetter–Gummel fluxes about a Gibbs state. Each other dynamics replaces what differs for it."""

    is_gradient: ClassVar = True  # only then is a flow followed within a family
    is_autonomous: ClassVar = True
    has_gibbs_states: ClassVar = True  # if not, the search for the limit begins about the uniform density
    trial_cells: ClassVar = TRIAL_CELLS
    stops: Array = np.empty(0)  # times at which the coefficients may jump
    space: Corrected | None = None  # the grids of a high order, if it has that order of its own
    fallback: "Scheme | None" = None  # the scheme for what this one does not settle
    rules: Rules | None = None  # of extrapolation, if its errors have other powers than even ones

    def spacing(self, start: Start, diffusion: float, time: float) -> Array | float:
        """Return the spacing that resolves what is left of the start at a time."""
        return start.ripple_spacing(math.sqrt(diffusion * time))

    def corrects(self, regularity: Regularity, is_steady: bool) -> bool:
        """Return whether `march` can take the deferred correction."""
        return self.is_gradient and is_steady

    def havens(self, regularity: Regularity) -> Array | None:
        """Return a box that every grid must cover for this dynamics, beyond the wells and the lumps of the start."""
        return None

    def blurs(self, regularity: Regularity, start: Start, coarsest: Grid) -> bool:
        """Return whether the start is blurred on a sequence of grids."""
        return start.needs_blur(coarsest)

    def log_start(self, start: Start, grid: Grid, links: Links | None, blurred: bool) -> Array:
        """Return the logarithms of the masses of the start."""
        return start.log_masses(grid, links, blurred)

    def links(self, energy: DiscreteEnergy, w: Array) -> Links:
        """Return the links under a mean field w."""
        return links_on(energy, energy.fixed + w)

    def first_links(self, reference: Reference) -> Links:
        """Return the links about a reference at time zero."""
        return links_of(reference)

    def steady(self, energy: DiscreteEnergy, guess: Array, stable: bool) -> Reference:
        """Return a steady state whose mean field is near the guess, or if it must be `stable`, one beyond that."""
        return find_equilibrium(energy, guess, stable)

    def guess(self, energy: DiscreteEnergy, mass: Array) -> Array:
        """Return the guess that some masses give for `steady`."""
        return energy.mean_field(mass)

    def carried(self, target: Reference, energy: DiscreteEnergy, stable: bool) -> Reference:
        """Return the steady state of another grid on that of an energy."""
        return self.steady(energy, target.carried_to(energy), stable)

    def uniform(self, energy: DiscreteEnergy) -> Reference:
        """Return the reference of a flow that has no limit."""
        return Reference(energy, -energy.fixed, is_steady=False)

    def symmetries(self, reference: Reference, phi: Array, links: Links) -> tuple[Mirror, ...]:
        """Return the reflections that the flow from m = m_ref e^φ keeps."""
        return symmetries(reference, phi, links)

    def first_limit(self, reference: Reference, phi: Array, mirrors: tuple[Mirror, ...]) -> Reference:
        """Return a likely limit of the flow from m = m_ref e^φ: the reference itself, if that is stable."""
        return follow(reference, phi, 0.0, mirrors, LOOSE).reference if reference.gains.margin < NEUTRAL else reference

    def other_limit(self, flow: Course, runs: Sequence[Run]) -> Reference | None:
        """Return the limit of a flow under a mean field, if that is not the reference of its finest runs."""
        reference = runs[-1].reference
        if reference.grid.size > FEW_CELLS and reference.energy.convex:
            return None
        limit = follow(reference, runs[-1].last_phi, flow.times[-1], flow.mirrors, LOOSE, _mild_gains(flow))
        if limit.met_saddle:
            for run, push in zip(runs, (ROUND_OFF_PUSH, -ROUND_OFF_PUSH), strict=False):
                phi = flow.begin(run.reference)[1] + push * tilt(run.grid)
                same_limit(follow(run.reference, phi, 0.0, flow.mirrors, PAST_A_SADDLE).reference, limit.reference)
        return unless_same(limit.reference, reference)

    def march(
        self, flow: Course, reference: Reference, links: Links, phi: Array, stepping: Stepping
    ) -> tuple[Reference, Record]:
        """Step φ in place. Return the reference of the run, and a record with φ at each of the flow's times."""
        if reference.is_steady:
            gains = None if _mild_gains(flow) else reference.gains
        else:
            gains = gains_at(reference.energy, np.exp(phi + reference.log_mass))
        system = system_of(reference, links, gains, flow.mirrors, stepping.space)
        return reference, march(reference, system, phi, flow.times, stepping)


GRADIENT = Scheme()


def unless_same(limit: Reference, reference: Reference) -> Reference | None:
    """Return the limit, or None if it is the reference. They are on one grid."""
    return None if abs(limit.mass - reference.mass).sum() / 2 < SAME_STATE else limit


def _mild_gains(flow: Course) -> Gains | None:
    """Return the gains of the target if none is stiff. Those of other grids are then not needed."""
    return None if flow.target is None or flow.target.gains.stiff else flow.target.gains
