"""The tails of one of several populations, under the laws of all."""

from typing import Any

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.species import SpeciesEnergy, SpeciesRegularity
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import Bracket
from fpsolve.model.equation import Equation
from fpsolve.model.laws import Law
from fpsolve.model.mobility import varies
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import Measure
from fpsolve.tails.first_box import tails_kind
from fpsolve.tails.tails import Tails

MOVING_TAILS = "the mean field may change the tails, so the norm may be infinite; give a box with walls"
HEAVY = "populations with heavy tails are beyond the grid; give a box with walls, or use sample"

OCTAVES = 10  # between the two radii at which a growth is read
HIGHEST_POWER = 20.0  # that counts, so that a growth over those octaves does not overflow


class _MovingTails(Tails):
    """Tails of unknown width: no norm is finite for their sake, and no mean of what grows faster than a power."""

    exact = False

    @property
    def doubt(self) -> str:
        return MOVING_TAILS

    def own_widths(self, times: Array) -> Bracket:
        low, high = super().own_widths(times)
        later = (times > 0)[:, None]
        return Bracket(np.where(later, 0.0, low), np.where(later, np.inf, high))

    @np.errstate(all="ignore")
    def finite_mean(self, f: Function, times: Array) -> Mask:
        power = self.rays.magnitude(f).power
        return np.asarray(super().finite_mean(f, times) & ((times == 0) | (not (power > 0.5).any())))


def measures_of(reference: Reference) -> list[Measure]:
    """Return the law of each population in a reference of all."""
    assert isinstance(reference.energy, SpeciesEnergy)
    return reference.energy.measures(reference.mass)


def species_tails(equation: Equation, solver: SteadySolver, law: Law | None) -> Tails:
    """Return the tails of a population, taken at the target. Those of a flow move if its far field may."""
    assert solver.target is not None
    k, shared = solver.index, solver.target.energy.regularity
    assert isinstance(shared, SpeciesRegularity)
    m = measures_of(solver.target)[k]
    peak = np.array([x[m.weights.argmax()] for x in m.flat_points()])
    origin = solver.start.extent.mode if law and solver.start else peak
    setting = equation.domain, solver.target.grid.box, origin, [m], law
    problem = equation.species[k]
    tails = tails_kind(problem)(problem, *setting)
    if tails.heavy:
        raise InputError(HEAVY)
    steady = law is None or (not Tails(solver.regularity.problem, *setting).may_vary and _leave_alone(shared, k, tails))
    steady &= law is None or not (varies(problem) or problem.diffusion_tensor)  # which may magnify the cross terms
    return tails if steady else _MovingTails(tails.problem, *setting)


@np.errstate(all="ignore")
def _leave_alone(regularity: SpeciesRegularity, k: int, tails: Tails) -> bool:
    """Return whether all that the laws can change in the cross terms grows with a lower power than U does."""
    far, middle = (tails.rays.points(tails.rays.steps[:, [j]]) for j in (-1, -1 - OCTAVES))
    highest = min(float(tails.b.power.min()), HIGHEST_POWER) - 0.5

    def is_lower(term: Any) -> bool:
        f, lower = term.coupling_growth()
        if f.degree is not None:
            return bool(f.degree - lower < highest)
        return bool(abs(f(*far)).max() <= 2 ** (OCTAVES * highest) * abs(f(*middle)).max() < np.inf)

    return all(term.is_linear_coupling and is_lower(term) for owner, _, term in regularity.shared if owner == k)
