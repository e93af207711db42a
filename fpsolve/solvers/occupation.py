"""The solver for the time that the mass of a start spends in each cell before it is lost."""

from dataclasses import dataclass, field

import numpy as np

from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.discrete.sinks import sinks_on
from fpsolve.schemes.march import Stepping
from fpsolve.solvers.leaking import LeakySolver
from fpsolve.solvers.steady import NO_STEPS
from fpsolve.steady.quasi import occupation

FAINTEST = 1e-300  # of the whole time, in a cell


@dataclass(frozen=True, eq=False)
class Occupation(Run):
    """Its one row is ∫m_t dt over its `total`, which is the mean exit time."""

    total: float = field(kw_only=True)
    round_off: float = field(kw_only=True)


class OccupationSolver(LeakySolver):
    """Solves Au = m₀ for a linear flow m′ = −Am. Its `times` only set the scale on which the start is resolved."""

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        links, phi = self.begin(reference)
        start = phi + reference.log_mass
        times, noise = occupation(links, sinks_on(self.regularity, reference.grid).losses(links), np.exp(start))
        logs = np.log(np.maximum(times / times.sum(), FAINTEST))
        row, envelope = (logs - reference.log_mass)[None], np.maximum(logs, start)
        return Occupation(reference, row, envelope, NO_STEPS, total=float(times.sum()), round_off=noise)
