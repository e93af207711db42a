"""A cluster that holds itself together where no force places it. It creeps off, too slowly for a grid to show."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference
from fpsolve.errors import InputError
from fpsolve.space.grid import Grid
from fpsolve.terms.energy import form_of

ADRIFT = (
    "no equilibrium was found: the mass gathers where the forces are too faint to place it, so it creeps off; "
    "add a potential that holds it, or give a guess near one"
)
SHIFT = 8  # the state is moved by one part in so many of its box, which is about its width
LEVEL = 1e-8  # of D: a change of the energy by a force too weak to place the state
FAR = 2.0 ** np.arange(0, 10.5, 0.5)  # shifts, in widths, that tell a family of translates from a flat stretch


@np.errstate(all="ignore")
def is_adrift(reference: Reference) -> bool:
    """Return whether a state of one species can move a little at no cost, though the problem has no such symmetry."""
    regularity, grid = reference.energy.regularity, reference.grid
    domain = regularity.domain
    if not (regularity.has_field and domain.is_free.any()):
        return False
    terms = [pair for pair in regularity.terms if not form_of([pair]).kernels]  # pair energies never change

    def energy(shift: Array) -> float:
        moved = Grid(grid.box + shift[:, None], grid.shape, grid.periods).measure(reference.mass)
        return sum(weight * term.value(moved) for weight, term in terms)

    def is_free_of_cost(shift: Array) -> bool:
        try:
            return abs(energy(shift) - here) < LEVEL * regularity.problem.diffusion
        except InputError:  # it is not finite there
            return False

    try:
        here = energy(np.zeros(grid.dimension))
    except InputError:  # a term need not have a value
        return False
    widths = np.diag(np.diff(grid.box).ravel() / SHIFT)
    if any(is_free_of_cost(widths[axis] * (1 if domain.is_free[axis, 1] else -1)) for axis in domain.half_lines):
        return True  # the wall pushes it
    is_line = domain.is_free.all(axis=1)
    home = -np.array([reference.mass @ x for x in grid.measure(reference.mass).flat_points()]) * is_line
    steps = list(widths[is_line])
    if is_line.sum() > 1 and (distance := np.linalg.norm(home)) > widths.max():  # along a slanted valley
        steps.append(home * widths.max() / distance)
    for step in steps:
        if is_free_of_cost(step) or is_free_of_cost(-step):
            far = [step * (home @ step) / (step @ step), *np.outer([*FAR, *-FAR], step)]
            if not all(map(is_free_of_cost, far)):
                return True
    return False
