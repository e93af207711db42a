"""The FiPy peer."""

import fipy as library
import numpy as np

from validation.cases import Array, Case
from validation.peers.discrete import Cells, Discrete
from validation.peers.stepping import fixed_steps

# By which axes are periodic.
MESHES = {
    (False,): "Grid1D",
    (True,): "PeriodicGrid1D",
    (False, False): "Grid2D",
    (True, False): "PeriodicGrid2DLeftRight",
}


def fipy(case: Case, n: Cells, steps: int, scheme: str = "cn", trim: float = 1.0) -> Array:
    """Exponential convection and diffusion, with one LU solve per step of a second-order scheme."""
    grid = Discrete(case, n, trim)
    mesh_type = getattr(library, MESHES[tuple(grid.periodic)])
    spacings = {f"d{name}": dx for name, dx in zip(case.coordinates, grid.spacings, strict=True)}
    mesh = mesh_type(**spacings, **{f"n{name}": k for name, k in zip(case.coordinates, grid.shape, strict=True)})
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
