"""The FiPy peer."""

import fipy as library
import numpy as np

from validation.cases import Array, Case
from validation.peers.discrete import Discrete
from validation.peers.stepping import fixed_steps


def fipy(case: Case, n: int, steps: int, scheme: str = "cn", trim: float = 1.0) -> Array:
    """Exponential convection and diffusion, with one LU solve per step of a second-order scheme."""
    grid = Discrete(case, n, trim)
    mesh_type = getattr(library, f"{'Periodic' if grid.periodic else ''}Grid{grid.dimension}D")
    spacings = {f"d{name}": dx for name, dx in zip(case.coordinates, grid.spacings, strict=True)}
    mesh = mesh_type(**spacings, **{f"n{name}": n for name in case.coordinates})
    mass, energy = library.CellVariable(mesh, hasOld=True), library.CellVariable(mesh)
    transport = library.DiffusionTerm(grid.diffusion) + library.ExponentialConvectionTerm(energy.faceGrad)
    equation = library.TransientTerm() == transport
    solver = library.LinearLUSolver(tolerance=1e-13, iterations=1)

    def backward_euler(old: Array, guess: Array, dt: float) -> Array:
        # FiPy numbers its cells with x running fastest.
        energy.value = (grid.potential + grid.field(guess.reshape(grid.shape))).ravel("F")
        mass.value = old.reshape(grid.shape).ravel("F")
        mass.updateOld()
        equation.solve(mass, dt=dt, solver=solver)
        return np.array(mass.value).reshape(grid.shape, order="F").ravel()

    return fixed_steps(grid, steps, backward_euler, scheme)
