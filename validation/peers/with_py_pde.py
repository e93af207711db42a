"""The py-pde peer."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pde

from validation.cases import Array, Box, Case
from validation.peers.discrete import Discrete
from validation.peers.gummel import Gummel


class RootForm(pde.PDEBase):
    """The equation for h = m / m_inf, in a form that keeps the Gibbs state exact on py-pde's stencil:

        dm/dt = D (s Laplace(m / s) - (m / s) Laplace s),    s = exp(-U / 2D).

    The equation as usually written gives negative cells, and the one for log m needs finer grids.
    """

    def __init__(self, grid: Discrete) -> None:
        super().__init__()
        self.discrete, self.laplace = grid, _laplacian(grid.box, grid.shape, grid.periodic)

    def rate(self, h: Array, t: float = 0) -> Array:
        grid = self.discrete
        mass = h * grid.limit
        root = np.exp((grid.potential + grid.field(mass)) * (-0.5 / grid.diffusion))
        ratio = mass / root
        return grid.diffusion * (root * self.laplace(ratio) - ratio * self.laplace(root)) / grid.limit

    def evolution_rate(self, state: Any, t: float = 0) -> Any:
        return pde.ScalarField(state.grid, self.rate(state.data))

    def make_pde_rhs(self, state: Any, backend: Any = "numpy") -> Callable[..., Array]:
        return self.rate


def py_pde(case: Case, n: int, tol: float, method: str = "BDF", trim: float = 1.0) -> Array:
    """`RootForm` under py-pde's SciPy solver, which is faster here than its own adaptive steppers."""
    grid = Discrete(case, n, trim, tol / 100)
    options: dict[str, Any] = {"solver": "scipy", "method": method, "rtol": tol, "atol": tol}
    if method == "LSODA" and grid.dimension == 1 and not grid.periodic:
        options |= {"lband": 1, "uband": 1}
    if method == "BDF":
        options["jac_sparsity"] = Gummel(grid).matrix(grid.limit) != 0
    mesh = pde.CartesianGrid(grid.box, grid.shape, grid.periodic)
    state, equation = pde.ScalarField(mesh, np.exp(grid.log_start - grid.log_limit)), RootForm(grid)
    masses = []
    for span in pairwise([0, *case.times]):
        state = equation.solve(state, span, tracker=None, backend="numpy", **options)
        masses.append(grid.limit * state.data)
    return grid.norms(masses)


@cache
def _laplacian(box: Box, shape: tuple[int, ...], periodic: bool) -> Callable[[Array], Array]:
    """py-pde compiles its stencil anew for each grid, which takes seconds. The cache keeps that untimed."""
    mesh = pde.CartesianGrid(box, shape, periodic)
    return mesh.make_operator("laplace", "auto_periodic_neumann", backend="numba")
