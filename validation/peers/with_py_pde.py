"""The py-pde peer."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pde

from validation.cases import Array, Box, Case
from validation.peers.discrete import Cells, Discrete
from validation.peers.gummel import Gummel


class RootForm(pde.PDEBase):
    """The equation for m / m_inf - origin, in a form that keeps the Gibbs state exact on py-pde's stencil:

        dm/dt = D (s Laplace(m / s) - (m / s) Laplace s),    s = exp(-U / 2D).

    The equation as usually written gives negative cells, and the one for log m needs finer grids.
    """

    def __init__(self, grid: Discrete, origin: float) -> None:
        super().__init__()
        self.discrete, self.origin = grid, origin
        self.laplace = _laplacian(grid.box, grid.shape, tuple(grid.periodic))

    def rate(self, state: Array, t: float = 0) -> Array:
        grid = self.discrete
        mass = (state + self.origin) * grid.limit
        root = np.exp((grid.potential + grid.field(mass)) * (-0.5 / grid.diffusion))
        ratio = mass / root
        return grid.diffusion * (root * self.laplace(ratio) - ratio * self.laplace(root)) / grid.limit

    def evolution_rate(self, state: Any, t: float = 0) -> Any:
        return pde.ScalarField(state.grid, self.rate(state.data))

    def make_pde_rhs(self, state: Any, backend: Any = "numpy") -> Callable[..., Array]:
        return self.rate


def py_pde(case: Case, n: Cells, tol: float, method: str = "BDF", trim: float = 1.0, floor: float = 0.0) -> Array:
    """`RootForm` under py-pde's SciPy solver, which is faster here than its own adaptive steppers.

    With a `floor` the unknown is h - 1, so that `tol` follows its decay down to that floor.
    """
    origin, atol = (1.0, tol * floor) if floor else (0.0, tol)
    grid = Discrete(case, n, trim, atol / 100)
    options: dict[str, Any] = {"solver": "scipy", "method": method, "rtol": tol, "atol": atol}
    if method == "LSODA" and grid.tridiagonal:
        options |= {"lband": 1, "uband": 1}
    if method == "BDF":
        options["jac_sparsity"] = Gummel(grid).matrix(grid.limit) != 0
    mesh = pde.CartesianGrid(grid.box, grid.shape, grid.periodic)
    state, equation = pde.ScalarField(mesh, np.exp(grid.log_start - grid.log_limit) - origin), RootForm(grid, origin)
    masses = []
    for span in pairwise([0, *case.times]):
        state = equation.solve(state, span, tracker=None, backend="numpy", **options)
        masses.append(grid.limit * (state.data + origin))
    return grid.norms(masses)


@cache
def _laplacian(box: Box, shape: tuple[int, ...], periodic: tuple[bool, ...]) -> Callable[[Array], Array]:
    """py-pde compiles its stencil anew for each grid, which takes seconds. The cache keeps that untimed."""
    mesh = pde.CartesianGrid(box, shape, list(periodic))
    return mesh.make_operator("laplace", "auto_periodic_neumann", backend="numba")
