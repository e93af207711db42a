"""The spectral peer: collocation for u = log(m / m_inf), with dense matrices along each axis.

With mu = u + (U - U_inf) / D and the drift b = -grad U_inf,

    du/dt = D Laplace mu + (b + D grad u) . grad mu.
"""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
from scipy.linalg import eigh_tridiagonal

from validation.cases import Array, Case, formula, tabulate
from validation.collocation import fourier_matrices, mirror_matrices, polynomial_derivative, reflecting_axis
from validation.peers.discrete import Cells, Discrete, shape_of, trimmed_box
from validation.peers.moments import MomentField
from validation.peers.stepping import adaptive_steps

Rate = Callable[[float, Array], Array]
Line = tuple[Array, Array, Array, Array]  # nodes, log weights, first and second derivative

lobatto_axis = cache(reflecting_axis)  # as if the nodes were read from a table


def spectral(
    case: Case,
    n: Cells,
    tol: float,
    method: str = "odeint",
    order: int | None = None,
    heat: float | None = None,
    trim: float = 1.0,
    cap: float | None = None,
    floor: float = 0.0,
) -> Array:
    """Fourier modes on a circle, and elsewhere polynomials at the Lobatto nodes of the box shrunk by `trim`.

    On a free axis, `order` asks for differences of that order instead, and `heat` for polynomials at the Gauss
    nodes of the marginal of exp(-V / (heat D)), with no wall condition. `cap` limits the drift in the far tails,
    which eases the stiffness. With a `floor`, `tol` is relative to u until that has decayed to the floor.
    """
    sides = enumerate(zip(trimmed_box(case, trim), shape_of(case, n), strict=True))
    lines = [_line(case, a, *ends, nodes, order, heat) for a, (ends, nodes) in sides]
    axes, log_weights, first, second = map(list, zip(*lines, strict=True))
    grid = Discrete(case, n, trim, tol, axes, reduce(np.add.outer, log_weights))
    diffusive, settled = [case.diffusion * matrix for matrix in second], grid.field(grid.limit)
    drift = [
        -tabulate(case.potential, grid.axes, case.coordinates[a]) - d.dot(settled.swapaxes(0, a)).swapaxes(0, a)
        for a, d in enumerate(first)
    ]
    if cap:
        drift = [np.clip(component, -cap, cap) for component in drift]
    if grid.dimension == 1:
        rate, jacobian = _line_equation(grid, settled, first[0], diffusive[0], drift[0])
    else:
        rate, jacobian = _plane_equation(grid, settled, first, diffusive, drift)
    # A node with less mass may have a larger error.
    atol = tol * (floor or 1) * np.exp(np.minimum((grid.log_limit.max() - grid.log_limit.ravel()) / 4, 4.6))
    start, rtol = (grid.log_start - grid.log_limit).ravel(), tol if floor else 1e-12
    return grid.norms_of_logs(adaptive_steps(rate, start, case.times, method, rtol, atol, jacobian))


def _line(case: Case, axis: int, low: float, high: float, n: int, order: int | None, heat: float | None) -> Line:
    kind, spacing = case.boundary[axis], (high - low) / n
    if kind == "free" and heat:
        nodes, log_weight = _gauss_line(case, axis, n, heat)
        first = polynomial_derivative(nodes)
        return nodes, log_weight, first, first.dot(first)
    if kind == "periodic" or (kind == "free" and order):
        first, second = mirror_matrices(n, spacing, order // 2) if kind == "free" else fourier_matrices(n, spacing)
        return low + spacing * (np.arange(n) + 0.5), np.zeros(n), first, second
    lobatto = lobatto_axis(low, high, n)
    return lobatto.nodes, np.log(lobatto.weights), lobatto.first, lobatto.second


def _line_equation(grid: Discrete, settled: Array, first: Array, diffusive: Array, drift: Array) -> tuple[Rate, Rate]:
    """Return du/dt and its Jacobian. A linear mean field is one small matrix, and any other is near one."""
    field, limit, diffusion = grid.field, grid.limit, grid.diffusion
    linear, gradient = diffusive + drift[:, None] * first, np.sqrt(diffusion) * first
    if isinstance(field, MomentField):
        response, exact = field.derivative(limit) * (limit / diffusion), field.quadratic
    else:
        response, exact = field(np.diag(limit / diffusion)), True

    def chemical_potential(u: Array) -> Array:
        if exact:
            return u + response.dot(np.expm1(u))
        return u + (field(limit * np.exp(u)) - settled) / diffusion

    def rate(_: float, u: Array) -> Array:
        mu = chemical_potential(u)
        return linear.dot(mu) + gradient.dot(u) * gradient.dot(mu)

    def jacobian(_: float, u: Array) -> Array:
        through_mu = linear + gradient.dot(u)[:, None] * gradient
        through_mu += through_mu.dot(response * np.exp(u))
        return through_mu + gradient.dot(chemical_potential(u))[:, None] * gradient

    return rate, jacobian


def _plane_equation(
    grid: Discrete, settled: Array, first: list[Array], diffusive: list[Array], drift: list[Array]
) -> tuple[Rate, Rate]:
    """Return du/dt, and its Jacobian with the mean field frozen. Matrices act along y from the right."""
    dx, dy, dxx, dyy = first[0], first[1].T.copy(), diffusive[0], diffusive[1].T.copy()
    flux_x, flux_y, (drift_x, drift_y) = grid.diffusion * dx, grid.diffusion * dy, drift
    field, shape, scaled_limit = grid.field, grid.shape, grid.limit / grid.diffusion
    rows, columns = map(np.arange, shape)

    def chemical_potential(u: Array) -> Array:
        if grid.case.moments:
            return u + (field(grid.limit * np.exp(u)) - settled) / grid.diffusion
        return u + field(scaled_limit * np.expm1(u))

    def rate(_: float, flat: Array) -> Array:
        u = flat.reshape(shape)
        mu = chemical_potential(u)
        transport = (flux_x.dot(u) + drift_x) * dx.dot(mu) + (u.dot(flux_y) + drift_y) * mu.dot(dy)
        return (dxx.dot(mu) + mu.dot(dyy) + transport).ravel()

    def jacobian(_: float, flat: Array) -> Array:
        u, matrix = flat.reshape(shape), np.zeros(shape * 2)
        both = u + chemical_potential(u)
        matrix[:, columns, :, columns] = dxx + (flux_x.dot(both) + drift_x).T[:, :, None] * dx
        matrix[rows, :, rows, :] += dyy.T + (both.dot(flux_y) + drift_y)[:, :, None] * dy.T
        return matrix.reshape(u.size, u.size)

    return rate, jacobian


def _gauss_line(case: Case, axis: int, n: int, heat: float) -> tuple[Array, Array]:
    """Return the Gauss nodes of one marginal of exp(-V / (heat D)), and their log weights for dx."""
    potential, temperature = formula(case.potential, case.coordinates), heat * case.diffusion
    fine = [np.linspace(low, high, 4 * n + 16 if a == axis else 32) for a, (low, high) in enumerate(case.box)]

    def marginal(points: Array) -> Array:
        density = np.exp(-potential(*np.ix_(*fine[:axis], points, *fine[axis + 1 :])) / temperature)
        return density.sum(1 - axis) if density.ndim == 2 else density

    nodes, log_weight = _gauss_rule(fine[axis], marginal(fine[axis]), n)
    return nodes, log_weight - np.log(marginal(nodes))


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
