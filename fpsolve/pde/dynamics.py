"""The solvers and the tails that suit an equation. Those of the rarer dynamics are imported when they are needed."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.averaged import at_rest
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.species import SpeciesRegularity
from fpsolve.discrete.start import Start, examine
from fpsolve.discrete.varying import VaryingRegularity
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.model.crowding import dilute
from fpsolve.model.diffusion import trial_law
from fpsolve.model.equation import Equation
from fpsolve.model.laws import Law
from fpsolve.model.matrices import matrix_of
from fpsolve.model.problem import Problem
from fpsolve.model.stops import views_for
from fpsolve.pde.species_tails import HEAVY, species_tails
from fpsolve.solvers.coupled import FOREVER, SpeciesSolver
from fpsolve.solvers.flow import FlowSolver
from fpsolve.solvers.scheme import GRADIENT, Scheme
from fpsolve.solvers.search import NearestSolver
from fpsolve.solvers.steady import SteadySolver
from fpsolve.space.grid import Domain, Grid, hull
from fpsolve.steady.collapse import refuse_certain_collapse
from fpsolve.tails.depth import is_diagonal
from fpsolve.tails.first_box import first_box, tails_of, with_typical_law
from fpsolve.tails.tails import Tails
from fpsolve.tails.walls import GATHERS, gathers, singular_walls

TIMED = "there is no equilibrium: the problem depends on time; freeze it with problem.at(t)"
GLANCE_CELLS = 16  # on each axis, for a look that needs no accuracy


def flow_solver(
    equation: Equation, laws: Sequence[Law], times: Array, rtol: float
) -> tuple[FlowSolver, Array, Tails | None]:
    """Return a solver for the positive times, a generous box, and the tails as far as they are known yet."""
    domain, problem = equation.domain, with_typical_law(equation.species[0], equation.domain, laws[0])
    firsts = [first_box(one, domain, law, times, rtol) for one, law in zip(equation.species, laws, strict=True)]
    box, tails, stops = hull(*(first.box for first in firsts)), firsts[0].tails, firsts[0].stops
    starts = [examine(law, domain, first.extent, box) for law, first in zip(laws, firsts, strict=True) if first.extent]
    later, is_steady = times[times > 0] if times[-1] else times.copy(), all(first.settles for first in firsts)
    if equation.populations is not None:
        if any(first.tails is not None and first.tails.heavy for first in firsts):
            raise InputError(HEAVY)
        shared = SpeciesRegularity(equation.populations, domain, box)
        return (
            SpeciesSolver(shared, times=later, is_steady=is_steady, shared=shared, starts=(*starts,)).of(0),
            box,
            None,
        )
    if equation.is_driven:
        views = np.zeros(1) if equation.is_autonomous else views_for(stops, times[-1])
        regularity: Regularity = driven_regularity(problem, domain, box, views)
    else:
        regularity = Regularity(problem, domain, box)
    if equation.friction is not None:
        from fpsolve.solvers.kinetic import kinetic_tails

        tails = kinetic_tails(regularity, starts[0], tails)
    scheme = scheme_of(equation, stops, regularity, starts[0])
    kind, is_steady = FlowSolver, is_steady and not gathers(regularity.walls)
    if not equation.conserves_mass:
        from fpsolve.solvers.leaking import LeakySolver

        kind = LeakySolver
    return kind(regularity, start=starts[0], times=later, is_steady=is_steady, scheme=scheme), box, tails


def driven_regularity(problem: Problem, domain: Domain, box: Array, views: Array) -> DrivenRegularity:
    """Return the regularity of a problem that is no gradient flow, as seen at some times."""
    if problem.diffusion_tensor and problem.diffusion_tensor.depends_on_law:
        if singular_walls(problem.given(problem.typical or trial_law(domain)), domain, box, views):
            raise InputError("on grids a diffusion that names E[...] must be positive and finite at the walls")
        return DrivenRegularity(problem, domain, box, views)
    return (VaryingRegularity if is_diagonal(problem) else DrivenRegularity)(problem, domain, box, views)


def scheme_of(equation: Equation, stops: Array, regularity: Regularity, start: Start | None = None) -> Scheme:
    """Return the scheme for one species, whose coefficients may jump at the `stops`."""
    if not equation.conserves_mass:
        from fpsolve.solvers.leaking import Leaky, TimedLeaky

        return Leaky() if equation.is_autonomous else TimedLeaky(stops)
    if matrix_of(equation.species[0]):
        from fpsolve.solvers.matrix import DrivenMatrix, Matrix, TimedMatrix

        if not equation.is_autonomous:
            return TimedMatrix(regularity, start, stops)
        return (DrivenMatrix if equation.is_driven else Matrix)(regularity, start)
    if not equation.is_autonomous:
        from fpsolve.solvers.timed import Timed

        return Timed(stops)
    if equation.is_driven:
        from fpsolve.solvers.carried import Carried, suits

        return Carried(regularity, start) if suits(regularity, start) else Carried.fallback
    if equation.friction is not None:
        from fpsolve.solvers.kinetic import Kinetic

        return Kinetic()
    return GRADIENT


def steady_solver(
    equation: Equation, guesses: Sequence[Law], rtol: float, may_average: bool
) -> tuple[SteadySolver, Array]:
    """Return a solver for the steady state near the guesses, or without any for a stable one, and a generous box."""
    domain, problem, guess = equation.domain, equation.species[0], guesses[0] if guesses else None
    if not equation.is_autonomous:
        raise NoEquilibriumError(TIMED)
    if equation.populations is not None:
        shared, starts = species_regularity(equation, guesses, rtol)
        solver = SpeciesSolver(shared, stable=not guesses, times=FOREVER, shared=shared, starts=starts).of(0)
        cells = [solver.trial_cells[domain.dimension]] * domain.dimension
        return solver.targeted(Grid(shared.box, cells, domain.periods)), shared.box
    regularity, start = first_regularity(problem, domain, guess, rtol)
    if equation.is_driven:
        scheme = scheme_of(equation, np.empty(0), regularity)
        return SteadySolver(regularity, start=start, stable=guess is None, scheme=scheme), regularity.box
    regularity = at_rest(regularity) if may_average else regularity
    if start is None:
        return SteadySolver(regularity, stable=True), regularity.box
    return NearestSolver(regularity, start=start), regularity.box


def first_regularity(
    problem: Problem, domain: Domain, guess: Law | None, rtol: float
) -> tuple[Regularity, Start | None]:
    """Return one species on a generous box around its equilibrium and a guess, and the guess as a start."""
    problem = with_typical_law(problem, domain, guess)
    box, extent, tails, settles, _ = first_box(problem, domain, guess, None, rtol)
    if problem.driven:
        regularity: Regularity = driven_regularity(problem, domain, box, np.zeros(1))
    else:
        regularity = Regularity(problem, domain, box)
        refuse_certain_collapse(regularity)
    if gathers(regularity.walls):
        raise NoEquilibriumError(GATHERS)
    if tails is not None and not settles:
        # A drift can confine without pointing inwards everywhere, as that of a damped oscillator does.
        tails.require_confined() if problem.driven else tails.refuse()
    if guess is None or extent is None:
        return regularity, None
    start = examine(guess, domain, extent, box)
    start.log_density(glance_grid(box, domain).points)  # refuses one that is no number
    return regularity, start


def species_regularity(
    equation: Equation, guesses: Sequence[Law], rtol: float
) -> tuple[SpeciesRegularity, tuple[Start, ...]]:
    """Return populations on a generous first box, and the guesses as starts."""
    assert equation.populations is not None
    found = [
        first_regularity(problem, equation.domain, guesses[k] if guesses else None, rtol)
        for k, problem in enumerate(equation.species)
    ]
    shared = SpeciesRegularity(equation.populations, equation.domain, hull(*(own.box for own, _ in found)))
    return shared, tuple(start.covering(shared.box) for _, start in found if start)


def steady_tails(equation: Equation, solver: SteadySolver, grid: Grid, mass: Array) -> Tails:
    """Return the tails of a steady state, from its masses on a grid."""
    if equation.populations is not None:
        return species_tails(equation, solver, None)
    problem, m = dilute(equation.species[0], equation.domain), grid.measure(mass)
    peak = np.array([x[mass.argmax()] for x in m.flat_points()])
    return tails_of(problem, equation.domain, grid.box, peak, m, None)


def glance_grid(box: Array, domain: Domain) -> Grid:
    """Return a coarse grid on a box."""
    return Grid(box, (GLANCE_CELLS,) * domain.dimension, domain.periods)
