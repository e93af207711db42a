"""An independent solver, against which fpsolve's error bars are tested.

It shares no code and no scheme with fpsolve. With u = log(m / m_inf) and mu = u + (U - U_inf) / D,

    du/dt = D (Laplace mu + grad mu . grad(u + log m_inf))

is collocated on a tensor grid in one or two dimensions. The data must be smooth and the norms finite.
"""

import math
import warnings
from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.integrate import ODEintWarning, odeint, solve_ivp
from scipy.special import log_softmax, logsumexp, softmax

from validation.cases import Array, Box, Case, Truth, formula, moment_field, tabulate
from validation.collocation import Axis, free_axis, periodic_axis, reflecting_axis

Field = Callable[[Array], Array]

AXES = {"free": free_axis, "periodic": periodic_axis, "reflect": reflecting_axis}
# Nodes per axis at each level of refinement, by dimension and boundary.
NODES = {
    1: {
        "free": (64, 90, 128, 180, 256),
        "periodic": (33, 49, 71, 101, 141),
        "reflect": (32, 48, 72, 108, 162),
    },
    2: {"free": (36, 48, 64, 84), "periodic": (19, 25, 33, 45), "reflect": (13, 18, 24, 32)},
}


class ReferenceFailure(Exception):
    """The fixed point or the time integration failed on one grid."""


def reference_log_norm(case: Case, rtol: float = 1e-10) -> Truth:
    """Return the log norms from a Gibbs start, refined until they settle to `rtol` or the grids run out.

    Each level has more nodes, a wider box on the free axes and a tighter time tolerance. The uncertainty
    is the change from the level before, plus the time tolerance, plus the share of the integrand that lies
    at the edge of the box. It is infinite if no two levels in a row could be solved.
    """
    nodes = NODES[len(case.boundary)]
    previous = np.full((len(case.times), len(case.p)), np.inf)
    truth = Truth(np.full_like(previous, np.nan), previous)
    for level in range(len(nodes["free"])):
        box = _box(case, depth=4 - math.log(rtol) + 3 * level)
        axes = [AXES[kind](*ends, nodes[kind][level]) for kind, ends in zip(case.boundary, box, strict=True)]
        tolerance = max(rtol / 30 / 4**level, 3e-14)
        try:
            value, at_edge = _solve(case, axes, tolerance)
        except ReferenceFailure:
            previous = np.full_like(previous, np.inf)
            continue
        # Two levels can agree on one entry by luck, so the worst exponent speaks for all at its time.
        size = np.maximum(np.abs(value), 1e-30)
        change = size * (np.abs(value - previous) / size).max(axis=1, keepdims=True)
        # A log norm is quadratic in u, so an error in u counts in proportion to its square root.
        truth, previous = Truth(value, change + tolerance * np.sqrt(size) + at_edge), value
        if np.all(truth.uncertainty <= rtol * np.abs(value) + 1e-18):
            break
    return truth


def log_norms(log_h: Array, log_weight: Array, exponents: tuple[float, ...]) -> Array:
    """Return log ||h||_p by quadrature, after scaling both the weights and h to have mass one."""
    log_weight = log_softmax(log_weight)
    weight = np.exp(log_weight)

    def log_mean_exp(values: Array) -> float:
        rough = float(logsumexp(values + log_weight))
        if abs(rough) > 0.1:
            return rough
        # Near equilibrium the mean is close to one, and only expm1 keeps the digits of its logarithm.
        terms = np.where(values < 1, weight * np.expm1(np.minimum(values, 1)), np.exp(values + log_weight) - weight)
        return math.log1p(terms.sum())

    log_h = log_h - log_mean_exp(log_h)
    norms = [log_mean_exp(p * log_h) / p if p else np.sum(weight * log_h) for p in exponents]
    return np.where(np.equal(exponents, 1), 0.0, norms)


def _box(case: Case, depth: float) -> Box:
    """Cover, on each free axis, where exp(-V / D), the start or an initial integrand exceeds exp(-depth)."""
    if "free" not in case.boundary:
        return case.box
    points = 2001 if len(case.boundary) == 1 else 401
    window = [(-40.0, 40.0) if kind == "free" else case.box[a] for a, kind in enumerate(case.boundary)]
    lines = [np.linspace(low, high, points) for low, high in window]
    limit, start = tabulate(case.potential, lines) / case.diffusion, tabulate(case.gibbs, lines)
    energies = [p * start + (1 - p) * limit for p in (0, 1, *case.p)]
    regions = [np.nonzero(energy <= energy.min() + depth) for energy in energies]
    for a in (a for a, kind in enumerate(case.boundary) if kind == "free"):
        # An integrand that reaches the end of the window is not integrable yet, and says nothing.
        inside = [index[a] for index in regions if index[a].min() > 0 and index[a].max() < points - 1]
        if inside:
            window[a] = lines[a][min(map(np.min, inside)) - 1], lines[a][max(map(np.max, inside)) + 1]
    return tuple(window)


def _solve(case: Case, axes: list[Axis], tolerance: float) -> tuple[Array, Array]:
    """Return the log norms on one grid, and the share of each integrand on the edges of the free axes."""
    nodes = [axis.nodes for axis in axes]
    log_volume = np.log(reduce(np.multiply.outer, [axis.weights for axis in axes]))
    field = _mean_field(case, nodes)
    log_limit = _equilibrium(-tabulate(case.potential, nodes) / case.diffusion, log_volume, field)
    log_weight = log_softmax(log_limit + log_volume)
    start = log_softmax(log_volume - tabulate(case.gibbs, nodes)) - log_weight
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then rejected
        path = _evolve(case, axes, field, log_limit, log_weight, start, tolerance)
    edge = np.zeros(start.shape, dtype=bool)
    for a, kind in enumerate(case.boundary):
        edge.swapaxes(0, a)[[0, -1]] |= kind == "free"
    at_edge = [[softmax(p * u + log_weight)[edge].sum() for p in case.p] for u in path]
    return np.array([log_norms(u, log_weight, case.p) for u in path]), np.array(at_edge)


def _mean_field(case: Case, nodes: list[Array]) -> Field:
    """Return the map from the masses of the nodes to (U - V) / D."""
    parts = [moment_field(case.moments, nodes)] if case.moments else []
    if case.interaction:
        parts.append(_convolution(case, nodes))
    zero = np.zeros([len(line) for line in nodes])
    return lambda mass: sum((part(mass) for part in parts), zero) / case.diffusion


def _convolution(case: Case, nodes: list[Array]) -> Field:
    """Return mass -> W * m, for an even W that is periodic along the periodic axes."""
    kernel = formula(case.interaction, case.coordinates)
    gaps = [line[:, None] - line for line in nodes]
    if len(nodes) == 1:
        matrix = kernel(gaps[0])
        return lambda mass: matrix.dot(mass)
    # The SVD writes W(x, y) as a short sum of products, each of which acts on one axis at a time.
    (x, x_index), (y, y_index) = (np.unique(gap.round(14), return_inverse=True) for gap in gaps)
    left, sizes, right = np.linalg.svd(kernel(x[:, None], y) + np.zeros((len(x), len(y))), full_matrices=False)
    kept = sizes > 1e-14 * sizes[0]
    across = np.ascontiguousarray((left * sizes).T[kept][:, x_index.reshape(gaps[0].shape)])
    along = np.ascontiguousarray(right[kept][:, y_index.reshape(gaps[1].shape).T])
    return lambda mass: (across @ mass @ along).sum(axis=0)


def _equilibrium(log_base: Array, log_volume: Array, field: Field) -> Array:
    """Return log m_inf up to a constant, by a damped iteration of the Gibbs map."""
    current, damping, last_size = np.zeros_like(log_base), 0.5, math.inf
    for _ in range(5000):
        residual = field(softmax(log_base + log_volume - current)) - current
        size = np.abs(residual).max()
        if size <= 1e-14 * (1 + np.abs(current).max()):
            return log_base - current
        if size > last_size:
            damping = max(damping / 2, 0.02)
        current, last_size = current + damping * residual, size
    raise ReferenceFailure("the Gibbs map did not converge")


def _along(matrix: Array, values: Array, axis: int) -> Array:
    result: Array = values.dot(matrix.T) if axis else matrix.dot(values)
    return result


def _evolve(
    case: Case,
    axes: list[Axis],
    field: Field,
    log_limit: Array,
    log_weight: Array,
    start: Array,
    tolerance: float,
) -> Array:
    """Return u at the times of the case. The clock of the integrators is D t."""
    shape, settled = start.shape, field(np.exp(log_weight))
    drifts = [_along(axis.slope, log_limit, a) for a, axis in enumerate(axes)]

    def chemical_potential(u: Array) -> Array:
        mass = np.exp(u + log_weight)
        return u + (field(mass / mass.sum()) - settled)

    def rate(_: float, flat: Array) -> Array:
        u = flat.reshape(shape)
        mu, total = chemical_potential(u), np.zeros(shape)
        for a, axis in enumerate(axes):
            log_slope = _along(axis.first, u, a) + drifts[a]
            total += _along(axis.second, mu, a) + _along(axis.first, mu, a) * log_slope
        return total.ravel()

    # A node may be less accurate where it holds less of every integrand.
    share = np.max([log_softmax(p * start + log_weight) for p in (0, 1, *case.p)], axis=0)
    atol = tolerance * np.exp(np.minimum((share.max() - share) / 4, 9)).ravel()
    clock = case.diffusion * np.array(case.times, dtype=float)

    if len(axes) == 2 and "reflect" not in case.boundary:
        # Uniform grids are only mildly stiff, and explicit steps cost less than a dense factorisation.
        solution = solve_ivp(rate, (0, clock[-1]), start.ravel(), "DOP853", clock, rtol=3e-14, atol=atol)
        success, path = solution.success, solution.y.T if solution.success else None
    else:

        def on_grid(matrix: Array, axis: int) -> Array:
            return reduce(np.kron, [matrix if a == axis else np.eye(n) for a, n in enumerate(shape)])

        laplacian = sum(on_grid(axis.second, a) for a, axis in enumerate(axes))
        gradient = [on_grid(axis.first, a) for a, axis in enumerate(axes)]

        def jacobian(_: float, flat: Array) -> Array:
            """The derivative of the rate with the mean field frozen, which is all that Newton needs."""
            both = flat + chemical_potential(flat.reshape(shape)).ravel()
            terms = ((d.dot(both) + drift.ravel())[:, None] * d for d, drift in zip(gradient, drifts, strict=True))
            return np.asarray(sum(terms, laplacian))

        with warnings.catch_warnings(action="ignore", category=ODEintWarning):
            path, report = odeint(
                rate, start.ravel(), [0, *clock], Dfun=jacobian, tfirst=True,
                rtol=tolerance, atol=atol, mxstep=20000, full_output=True,
            )  # fmt: skip
        success, path = report["message"] == "Integration successful.", path[1:]
    if not success or not np.isfinite(path).all():
        raise ReferenceFailure("the time integration failed")
    return np.reshape(path, (len(clock), *shape))
