"""A cluster that nothing holds along a half-line. The wall pushes it off for ever, too slowly for a grid to show."""

import numpy as np

from fpsolve.discrete.reference import Reference
from fpsolve.errors import InputError
from fpsolve.space.grid import Grid
from fpsolve.terms.energy import form_of

ADRIFT = (
    "no equilibrium was found: the mass gathers where no force balances the push of the wall, so it creeps off along "
    "the half-line; add a potential that holds it, or give a guess near one"
)
SHIFT = 8  # the state is moved by one cell in so many, which is about its width
LEVEL = 1e-8  # of D: a change of the energy by a force too weak to place the state


def is_adrift(reference: Reference) -> bool:
    """Return whether moving a state of one species away from a wall leaves its energy unchanged."""
    regularity, grid = reference.energy.regularity, reference.grid
    if not (regularity.domain.half_lines and regularity.has_field):
        return False
    terms = [pair for pair in regularity.terms if not form_of([pair]).kernels]  # pair energies never change

    def energy(shift: float, axis: int) -> float:
        moved = Grid(grid.box + shift * np.eye(grid.dimension)[:, [axis]], grid.shape, grid.periods)
        return sum(weight * term.value(moved.measure(reference.mass)) for weight, term in terms)

    for axis in regularity.domain.half_lines:
        outwards = 1 if regularity.domain.is_free[axis, 1] else -1
        shift = outwards * (1 + grid.shape[axis] // SHIFT) * grid.spacing[axis]
        try:
            if abs(energy(shift, axis) - energy(0.0, axis)) < LEVEL * regularity.problem.diffusion:
                return True
        except InputError:  # a term need not have a value
            return False
    return False
