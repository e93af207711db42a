"""The spectral peer: collocation for u = log(m / m_inf), with dense matrices along each axis.

With mu = u + (U - U_inf) / D and the drift b = -grad U_inf,

    du/dt = D Laplace mu + (b + D grad u) . grad mu.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.linalg import eigh_tridiagonal

from validation.cases import Array, Case, formula, tabulate
from validation.collocation import fourier_matrices, mirror_matrices, polynomial_derivative
from validation.peers.convolution import DENSE_NODES
from validation.peers.discrete import Discrete
from validation.peers.stepping import adaptive_steps

Rate = Callable[[float, Array], Array]


def spectral(
    case: Case,
    n: int,
    tol: float,
    method: str = "odeint",
    order: int = 8,
    heat: float | None = None,
    trim: float = 1.0,
    cap: float | None = None,
) -> Array:
    """Fourier modes on a circle, and elsewhere differences of this `order` on the box shrunk by `trim`.

    With `heat`, polynomials instead, at the Gauss nodes of the marginals of exp(-V / (heat D)) and with no
    wall condition. `cap` limits the drift in the far tails, which eases the stiffness.
    """
    if heat:
        axes, log_weight = _gauss_grid(case, n, heat)
        grid = Discrete(case, n, tol=tol, axes=axes, log_weight=log_weight)
        first = [polynomial_derivative(axis) for axis in axes]
        diffusive = [case.diffusion * d.dot(d) for d in first]
    else:
        grid = Discrete(case, n, trim, tol)
        pairs = [
            fourier_matrices(n, dx) if grid.periodic else mirror_matrices(n, dx, order // 2) for dx in grid.spacings
        ]
        first, diffusive = [pair[0] for pair in pairs], [case.diffusion * pair[1] for pair in pairs]
    settled = grid.field(grid.limit)
    drift = [
        -tabulate(case.potential, grid.axes, case.coordinates[a]) - d.dot(settled.swapaxes(0, a)).swapaxes(0, a)
        for a, d in enumerate(first)
    ]
    if cap:
        drift = [np.clip(component, -cap, cap) for component in drift]
    if grid.dimension == 1:
        rate, jacobian = _line_equation(grid, settled, first[0], diffusive[0], drift[0])
    else:
        rate, jacobian = _plane_equation(grid, first, diffusive, drift), None
    # A node with less mass may have a larger error.
    atol = tol * np.minimum((grid.limit.max() / grid.limit.ravel()) ** 0.25, 100)
    start = (grid.log_start - grid.log_limit).ravel()
    path = adaptive_steps(rate, start, case.times, method, 1e-12, atol, jacobian)
    return grid.norms_of_logs(path + grid.log_limit.ravel())


def _line_equation(grid: Discrete, settled: Array, first: Array, diffusive: Array, drift: Array) -> tuple[Rate, Rate]:
    """Return du/dt and its Jacobian, which includes the mean field where that is a small matrix."""
    limit, diffusion = grid.limit, grid.diffusion
    linear, gradient = diffusive + drift[:, None] * first, np.sqrt(diffusion) * first
    response = grid.field(np.diag(limit / diffusion)) if grid.case.interaction and len(limit) <= DENSE_NODES else None

    def chemical_potential(u: Array) -> Array:
        if response is None:
            return u + (grid.field(limit * np.exp(u)) - settled) / diffusion
        return u + response.dot(np.expm1(u))

    def rate(_: float, u: Array) -> Array:
        mu = chemical_potential(u)
        return linear.dot(mu) + gradient.dot(u) * gradient.dot(mu)

    def jacobian(_: float, u: Array) -> Array:
        through_mu = linear + gradient.dot(u)[:, None] * gradient
        if response is not None:
            through_mu += through_mu.dot(response * np.exp(u))
        return through_mu + gradient.dot(chemical_potential(u))[:, None] * gradient

    return rate, jacobian


def _plane_equation(grid: Discrete, first: list[Array], diffusive: list[Array], drift: list[Array]) -> Rate:
    """Return du/dt for a pair interaction. Matrices act along x from the left and along y from the right."""
    dx, dy, dxx, dyy = first[0], first[1].T.copy(), diffusive[0], diffusive[1].T.copy()
    flux_x, flux_y, (drift_x, drift_y) = grid.diffusion * dx, grid.diffusion * dy, drift
    field, shape, scaled_limit = grid.field, grid.shape, grid.limit / grid.diffusion

    def rate(_: float, flat: Array) -> Array:
        u = flat.reshape(shape)
        mu = u + field(scaled_limit * np.expm1(u))
        transport = (flux_x.dot(u) + drift_x) * dx.dot(mu) + (u.dot(flux_y) + drift_y) * mu.dot(dy)
        return (dxx.dot(mu) + mu.dot(dyy) + transport).ravel()

    return rate


def _gauss_grid(case: Case, n: int, heat: float) -> tuple[list[Array], Array]:
    """Return the Gauss nodes of each marginal of exp(-V / (heat D)), and the log weights for dx."""
    potential, temperature = formula(case.potential, case.coordinates), heat * case.diffusion
    fine = [np.linspace(low, high, 4 * n + 16) for low, high in case.box]
    density, axes, log_weights = np.exp(-potential(*np.ix_(*fine)) / temperature), [], []

    def marginal(values: Array, axis: int) -> Array:
        return values.sum(1 - axis) if values.ndim == 2 else values

    for a, line in enumerate(fine):
        nodes, log_weight = _gauss_rule(line, marginal(density, a), n)
        at_nodes = np.exp(-potential(*np.ix_(*fine[:a], nodes, *fine[a + 1 :])) / temperature)
        axes.append(nodes)
        log_weights.append(log_weight - np.log(marginal(at_nodes, a)))
    return axes, reduce(np.add.outer, log_weights)


def _gauss_rule(x: Array, weight: Array, n: int) -> tuple[Array, Array]:
    """Return the nodes and log weights of the Gauss rule of a sampled weight, by Stieltjes' recurrence."""
    diagonal, beside = np.empty(n), np.zeros(n + 1)
    current, previous = np.sqrt(weight / weight.sum()), np.zeros_like(x)
    for k in range(n):
        following = x * current - beside[k] * previous
        diagonal[k] = following.dot(current)
        following -= diagonal[k] * current
        beside[k + 1] = np.sqrt(following.dot(following))
        previous, current = current, following / beside[k + 1]
    nodes, vectors = eigh_tridiagonal(diagonal, beside[1:n], check_finite=False)
    return nodes, 2 * np.log(np.abs(vectors[0]))
