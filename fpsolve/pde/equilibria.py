"""All the equilibria of a problem that a search finds."""

from contextlib import suppress

from fpsolve.errors import ConvergenceError
from fpsolve.model.problem import Problem
from fpsolve.output.result import recorded
from fpsolve.pde.equilibrium import Equilibrium, equilibrium, first_terrain
from fpsolve.pde.rest import Rest
from fpsolve.pde.setting import tolerance
from fpsolve.pde.soft import fork, is_soft
from fpsolve.pde.solution import warn_if_short
from fpsolve.pde.states import Keeping, free_energy, is_same, search, support


@recorded
def equilibria(problem: Problem, rtol: float = 1e-6) -> list[Equilibrium]:
    """Return every equilibrium found, stable or not, lowest free energy first. One stands for a continuous family."""
    rtol = tolerance(rtol)
    terrain = first_terrain(problem, None, rtol)[0]
    states: list[Rest] = []
    for found in search(terrain) if terrain.has_field else []:
        for rest in _with_its_fork(found):
            if not any(rest.grid is other.grid and is_same(rest, other) for other in states):
                states.append(rest)
    if not states:
        return [equilibrium(problem, rtol=rtol)]
    results = []
    # Rounding keeps mirror images in the order in which they were found.
    for rest in sorted(states, key=lambda rest: round(free_energy(rest), 9)):
        results.append(Equilibrium(Keeping(rest.landscape.terrain, rest), support(rest), rtol))
    warn_if_short([cause for result in results for cause in result._bulk.causes], rtol, 4)
    return results


def _with_its_fork(rest: Rest) -> list[Rest]:
    """Return a state, or just past a critical point the states that have hardly parted."""
    with suppress(ConvergenceError):
        if rest.gains.neutral and is_soft(rest):
            return fork(rest)
    return [rest]
