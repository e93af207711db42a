"""The law h m∞ that a minimiser stands for."""

from dataclasses import replace

import numpy as np

from fpsolve.arrays import Array
from fpsolve.model.gridded import Gridded, total
from fpsolve.model.laws import Law
from fpsolve.quantities.solved_laws import LEAST_ERROR
from fpsolve.space.grid import Domain, Grid


def reweighted(equilibrium: Law, domain: Domain, grid: Grid, log_ratio: Array) -> Gridded:
    """Return the law with log h = `log_ratio` on a grid, and the tails of the equilibrium. It has no error."""
    assert isinstance(equilibrium, Gridded)
    smooth = equilibrium.log_density(domain, *grid.points) + total(equilibrium.potential, grid.points)
    law = replace(equilibrium, grid=grid, values=smooth.ravel() + log_ratio, errors=np.full(grid.size, LEAST_ERROR))
    peak = law.log_density(domain, *grid.points).max()
    return replace(law, values=law.values - peak + np.log(law.masses.max() / grid.cell_volume))
