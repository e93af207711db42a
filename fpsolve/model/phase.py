"""A kinetic problem as an energy on the plane (x, v), whose Gibbs states are the kinetic equilibria."""

from fpsolve.errors import InputError
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Law
from fpsolve.model.problem import Problem
from fpsolve.space.grid import Domain
from fpsolve.terms.energy import Sum
from fpsolve.terms.potential import Potential


class PhaseProblem(Problem):
    """The energy F(law of X) + E[V²]/2 at the temperature D/γ. Its statics are those of `kinetic`; its flow is not."""

    def __init__(self, kinetic: KineticProblem, law: Law | None) -> None:
        domain = kinetic.domain(law)
        if domain.dimension != 2:
            raise InputError(f"kinetic grids have one space dimension, not {domain.dimension // 2}; use sample")
        if kinetic.spatial.timed:
            raise InputError("kinetic grids need an energy that does not depend on time; use sample")
        lifted = [(weight, term.lifted_to_phase_space()) for weight, term in kinetic.energy.terms()]
        energy = Sum(lifted) + Potential("y^2/2")
        super().__init__(energy, kinetic.box, kinetic.temperature, domain.names, dimension=2)
        self.kinetic, self.friction = kinetic, kinetic.friction


def position_domain(domain: Domain) -> Domain:
    """Return the x axis of a domain of (x, v)."""
    return Domain(domain.boundaries[:1], domain.box[:1])
