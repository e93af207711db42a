"""A kinetic problem as an energy on the plane (x, v), whose Gibbs states are the kinetic equilibria."""

from copy import copy

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.formula.tokens import substituted
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.space.grid import Domain, Measure
from fpsolve.terms.energy import Energy, Interaction, Moments, Potential, Sum


class PhaseProblem(Problem):
    """The energy F(law of X) + E[V²]/2 at the temperature D/γ. Its statics are those of `kinetic`; its flow is not."""

    def __init__(self, kinetic: KineticProblem, law: Law | None) -> None:
        domain = kinetic.domain(law)
        if domain.dimension != 2:
            raise InputError(f"kinetic grids have one space dimension, not {domain.dimension // 2}; use sample")
        if kinetic.spatial.timed:
            raise InputError("kinetic grids need an energy that does not depend on time; use sample")
        energy = Sum([(weight, _lifted(term)) for weight, term in kinetic.energy.terms()]) + Potential("y^2/2")
        super().__init__(energy, kinetic.box, kinetic.temperature, domain.names, dimension=2)
        self.kinetic, self.friction = kinetic, kinetic.friction


class _OfPosition(Energy):
    """An energy of the law of X, for measures on (x, v)."""

    def __init__(self, energy: Energy) -> None:
        self.energy = energy

    def value(self, m: Measure) -> float:
        return self.energy.value(_marginal(m))

    def potential(self, m: Measure, *x: Array) -> Array:
        values = self.energy.potential(_marginal(m), x[0].ravel())
        return np.broadcast_to(values, x[0].size).reshape(x[0].shape) + np.zeros(np.shape(x[1]))


def position_domain(domain: Domain) -> Domain:
    """Return the x axis of a domain of (x, v)."""
    return Domain(domain.boundaries[:1], domain.box[:1])


def _marginal(m: Measure) -> Measure:
    x = m.points[0]
    if x.ndim == 2 and x.shape[1] == 1:  # the cells of a grid
        return Measure((x.ravel(),), m.weights.sum(axis=1), m.periods[:1])
    return Measure(m.flat_points()[:1], m.weights.ravel(), m.periods[:1])


def _lifted(term: Energy) -> Energy:
    if not isinstance(term, Potential | Interaction | Moments):
        return _OfPosition(term)
    lifted = copy(term)
    lifted.functions = tuple(map(_of_position, term.functions))
    if not isinstance(lifted, Moments):
        lifted.function = lifted.functions[0]
    return lifted


def _of_position(f: Function) -> Function:
    """Return f(x) as a function of (x, v), where r would otherwise take in v."""
    if callable(f.source):
        return Function(lambda x, _: f(x), role=f.role)
    if not f.radial:
        return f
    text = substituted(str(f.source), {"r": "abs(x)"})
    return Function(text, f.constants, role=f.role)
