"""The mobilities under which slow modes, and the minimisers of quotients, may lie where no grid looks."""

from fpsolve.accuracy.solution import Solution
from fpsolve.errors import InputError
from fpsolve.model.mobility import REMOTE, has_remote_wall, varies
from fpsolve.model.positivity import require_positive
from fpsolve.space.grid import SIDES, lengths

HEAVY = "under heavy tails and a mobility that depends on position, the slowest modes may reach beyond every box"
FAR_ZERO = "the mobility vanishes far out, and cuts off the mass beyond"
WIDER = 100.0  # boxes on each side, within which such a zero is sought


def unseen_modes(solution: Solution) -> str:
    """Return why the grids cannot find rates or sharp constants, if they cannot."""
    domain, box = solution.domain, solution.finest.grid.box
    for problem in filter(varies, solution.equation.species):
        if has_remote_wall(problem, domain, box):
            return REMOTE
        if solution.tails is not None and solution.tails.heavy:
            return HEAVY
        for f in problem.coefficients if domain.free and problem.mobility and problem.mobility.is_diagonal else ():
            try:
                require_positive(f, domain.clip(box + WIDER * lengths(box)[:, None] * SIDES), 0.0)
            except InputError:
                return FAR_ZERO
    return ""
