"""What every kind of problem is to the grid solver: one equation for each species, on one domain."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from fpsolve.errors import InputError
from fpsolve.model.exits import require_plain_exits
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Law
from fpsolve.model.matrices import matrix_of, require_solvable
from fpsolve.model.mobility import require_mobile
from fpsolve.model.phase import PhaseProblem
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.space.grid import Domain
from fpsolve.terms.local import local_terms

AnyProblem = Problem | KineticProblem | Populations
MOST_AXES = 3


class Need(Enum):
    """What a measure or a method may need of an equation."""

    FREE_ENERGY = "a free energy"
    REVERSIBILITY = "the overdamped gradient flow of one energy"
    LINKS = "a mobility that acts along the axes"
    SEALED_WALLS = "walls that no mass crosses"
    CONSERVATION = "a flow that keeps its mass"


@dataclass(frozen=True, eq=False)
class Equation:
    """∂ₜmₖ = ∇·(D∇mₖ − bₖ[m] mₖ) for each species k, as the user's `problem` states it.

    A kinetic species lives on the plane (x, v), and has the `friction` γ. Where `populations` feel each other, each
    of the `species` stands for one of them as it would be if all had its own law.
    """

    problem: AnyProblem
    species: tuple[Problem, ...]
    domain: Domain
    friction: float | None = None
    populations: Populations | None = None

    @property
    def is_autonomous(self) -> bool:
        return not any(one.timed for one in self.species)

    @property
    def conserves_mass(self) -> bool:
        return all(one.conserves_mass for one in self.species)

    @property
    def is_driven(self) -> bool:
        """Whether some species is no gradient flow of a free energy, whatever the others do."""
        return any(one.driven for one in self.species)

    @property
    def has_free_energy(self) -> bool:
        """Whether the flow descends one, so that its equilibria are Gibbs states."""
        return self.populations is None and not self.is_driven

    @property
    def is_reversible(self) -> bool:
        """Whether it is a gradient flow, whose linearisation on the grid is symmetric."""
        return self.has_free_energy and self.friction is None and not matrix_of(self.species[0])

    @property
    def kind(self) -> str:
        """What a saved file calls the dynamics."""
        if isinstance(self.problem, Problem):
            return "driven" if self.problem.drift or self.problem.driven else "gradient"
        return "populations" if self.friction is None else "kinetic"

    def require(self, needs: Collection[Need], purpose: str) -> None:
        """Refuse a purpose that has no meaning for this equation. Every such refusal is written here."""
        has = {
            Need.FREE_ENERGY: self.has_free_energy,
            Need.REVERSIBILITY: self.is_reversible,
            Need.LINKS: not matrix_of(self.species[0]),
            Need.SEALED_WALLS: not self.species[0].is_permeable,
            Need.CONSERVATION: self.conserves_mass,
        }
        for need in needs:
            if not has[need]:
                raise InputError(f"{purpose} needs {need.value}, but {self._obstacle()}")

    def _obstacle(self) -> str:
        if self.species[0].is_permeable:
            return "the boundary has a flux of its own, which gradients leave out; use rate_of"
        if not self.conserves_mass:
            return "the problem does not conserve mass; leave out its growth and absorbing walls"
        if departure := next(filter(None, (one.departure for one in self.species)), None):
            return departure
        if self.populations is not None:
            return "the populations feel each other, and each has its own energy; ask all that solve returned at once"
        if self.friction is None:
            return "the mobility is a full matrix, for which it is not built"
        return "the problem is kinetic; its overdamped counterpart is problem.spatial"


def equation_of(problem: Any, laws: Sequence[Law] = ()) -> Equation:
    """Return the equation of a problem, in the dimension that it settles with its starts or guesses, if any."""
    law = laws[0] if laws else None
    if isinstance(problem, Populations):
        domain = problem.domain(laws)
        lone = problem.as_gradient_flow(domain)
        species = (lone,) if lone else tuple(problem.alone(k, domain) for k in range(len(problem)))
        equation = Equation(problem, species, domain, populations=None if lone else problem)
    elif isinstance(problem, KineticProblem):
        phase = PhaseProblem(problem, law)
        equation = Equation(problem, (phase,), phase.domain(law), friction=problem.friction)
    elif isinstance(problem, Problem):
        equation = Equation(problem, (problem,), problem.domain(law))
    else:
        raise InputError(f"for the grid the problem must be a Problem(energy), not {problem!r:.60}")
    for one in equation.species:
        require_mobile(one, equation.domain)
        require_solvable(one, equation.domain, isinstance(problem, Populations))
    if any(one.feels_law and (matrix_of(one) or isinstance(problem, Populations)) for one in equation.species):
        raise InputError("on grids E[...] and PairForce need one population, and a diagonal diffusion on all axes")
    if not equation.conserves_mass:
        if isinstance(problem, Populations):
            raise InputError("populations on the grid must keep their mass; leave out growth and absorbing walls")
        require_plain_exits(equation.species[0], equation.domain, laws)
    if equation.populations is not None and not equation.is_autonomous:
        raise InputError("on grids populations cannot depend on time; use sample")
    if equation.populations is not None or equation.friction is not None:
        energies = problem.energies if equation.populations is not None else [problem.energy]
        if any(local_terms(energy.terms()) for energy in energies):
            raise InputError("a Local energy is solved for one overdamped species, not in populations or with inertia")
    if equation.domain.dimension > MOST_AXES:
        raise InputError(f"grids go up to three dimensions, not {equation.domain.dimension}; use sample")
    return equation
