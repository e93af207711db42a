"""The complex rates of the linearised kinetic flow, by Galerkin's method in polynomials orthogonal under m∞."""

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.grid import Grid
from fpsolve.model.phase import PhaseProblem, position_domain
from fpsolve.pde.hollows import Hollows, hollows
from fpsolve.pde.landscape import Landscape
from fpsolve.pde.rest import Rest, responses, settle
from fpsolve.pde.solution import Solution, warn_if_short
from fpsolve.pde.spectrum import CONTINUOUS
from fpsolve.pde.states import newton
from fpsolve.pde.terrain import Terrain

DEGREES = (10, 14, 19, 25, 33, 43, 55)
UNSETTLED = "the polynomials within the work limit do not settle these rates"
UNREACHED = (
    "a well or a barrier that holds next to no mass may have a slower rate, "
    "and the polynomials within the work limit do not reach it; raise D"
)
HELD = 0.2  # polynomials within the width of a mode that count as reaching it; one that is the mode gives 0.56
ANHARMONIC = 0.9  # the share of its harmonic estimate that the rate of a hollow is taken to have at least

Complex = NDArray[np.complex128]


def kinetic_rates(problem: PhaseProblem, solution: Solution, count: int) -> Estimate:
    """Return the rates of least real part. The bound on each is twice its last change, as the degree grows."""
    if solution.finest.rest.landscape.terrain.rough or "reflect" in solution.domain.boundary:
        raise InputError("the kinetic spectrum needs a smooth energy, and x free or periodic; smooth it, or drop walls")
    if solution.tails is not None and (solution.tails.b.power < 1.1).any():
        return Estimate(np.full(count, np.nan + 0j), np.nan, CONTINUOUS)
    levels: list[Complex] = []
    missed: list[float] = []
    places = None
    for degree in (n for n in DEGREES if n * n > 4 * count):
        rest = _on_the_line(problem, solution.finest.rest, degree)
        places = places or hollows(rest)
        rates, noise = _rates(rest, problem.friction, degree, count)
        missed.append(_slowest_missed(rest, places, problem.friction, degree))
        levels.append(rates)
        if len(levels) < 3:
            continue
        value = rates[:count]
        before, last = (abs(value[:, None] - earlier).min(axis=1) for earlier in levels[-3:-1])
        # One small change can be luck, and a slow fall leaves more to come than the last change shows.
        error = np.maximum(2 * last, 0.05 * before) + noise
        known = (last < np.maximum(before / 3, noise)) & (error < 0.1 * abs(value) + 10 * noise)
        # A mode that the last two degrees both hold shows in the change. One that neither holds changes nothing.
        reached = value.real < min(missed[-2:])
        known &= reached
        if (met := known & (error <= np.maximum(solution.rtol * abs(value), 4 * noise))).all():
            break
    warn_if_short([UNSETTLED] * bool((known & ~met).any()), solution.rtol)
    known = np.logical_and.accumulate(known)  # a rate that is not settled may take the place of any later one
    reasons = np.where(known, "", np.where(reached, UNSETTLED, UNREACHED))
    return Estimate(np.where(known, value, np.nan), np.where(known, error, np.nan), reasons)


def _slowest_missed(rest: Rest, places: Hollows, friction: float, degree: int) -> float:
    """Return the least rate that a hollow beyond the reach of the polynomials may have.

    Their number per length is Σ pₖ² m. An overdamped rate μ becomes at least the root of λ(λ + γ) = μ, as on a barrier.
    """
    x = rest.grid[0]
    density = (_polynomials(rest, _count_in_x(rest, degree))[0] ** 2).sum(axis=0) * rest.mass / rest.grid.spacing[0]
    held = np.interp(places.places, x, density, 0.0, 0.0, rest.grid.periods[0] or None) * places.widths
    least = ANHARMONIC * max(places.rates[held < HELD].min(initial=np.inf), 0.0)
    return float(np.sqrt(friction**2 / 4 + least) - friction / 2)


def _count_in_x(rest: Rest, degree: int) -> int:
    """Return the number of polynomials in x. On a circle each sine needs its cosine."""
    return degree // 3 * 2 + 1 if rest.grid.periods[0] else degree


def _on_the_line(problem: PhaseProblem, plane: Rest, degree: int) -> Rest:
    """Return the equilibrium of X, on a grid that holds and resolves the polynomials up to a degree."""
    domain, box = position_domain(plane.landscape.terrain.domain), plane.grid.box[:1]
    for _ in range(30):
        grid = Grid(box, (max(16 * degree, 4 * plane.grid.shape[0]),), domain.periods)
        landscape = Landscape(Terrain(problem.kinetic.spatial, domain, box), grid)
        mass = np.interp(grid[0], plane.grid[0], plane.mass.reshape(plane.grid.shape).sum(axis=1), 0.0, 0.0)
        guess = landscape(mass / mass.sum())
        rest = (newton(landscape, guess) if landscape.has_field else None) or settle(landscape, guess)
        shallow = rest.log_mass[[0, -1]] > -40 - 3 * degree
        if not (domain.free and shallow.any()):
            break
        box = box + 0.12 * np.diff(box) * (-1, 1) * shallow
    return rest


def _rates(rest: Rest, friction: float, degree: int, count: int) -> tuple[Complex, Array]:
    """Return the rates, ascending, and the round-off of the first `count`.

    For φ = Σ cₙ(x) Heₙ(v/√T)/√n! and A = √T ∂ₓ, the flow is cₙ′ = −γn cₙ − √n A cₙ₋₁ + √(n + 1) A* cₙ₊₁, where A
    acts on c₀ + δU/T in place of c₀. On the line, the degrees in x and v add up to less than `degree`.
    """
    from scipy.linalg import eig

    values, slopes = _polynomials(rest, degree)
    weighted = values * rest.mass
    along_x = np.sqrt(rest.landscape.diffusion) * weighted @ slopes.T
    # On a circle ∂ₓ lowers no degree, so each harmonic needs all the degrees in v.
    counts = [_count_in_x(rest, degree)] * (3 * degree // 4) if rest.grid.periods[0] else range(degree, 0, -1)
    n, k = np.array([(n, k) for n, most in enumerate(counts) for k in range(most)][1:]).T  # the first is the mass
    raising = (n[:, None] == n + 1) * np.sqrt(n[:, None]) * along_x[np.ix_(k, k)]
    matrix = np.diag(friction * n) + raising - raising.T
    if rest.landscape.has_field:
        field = weighted @ responses(rest.landscape, rest.mass, weighted[1:]).T
        matrix[np.ix_(n == 1, n == 0)] += (along_x @ field)[np.ix_(k[n == 1], k[n == 0] - 1)]
    rates, left, right = eig(matrix, left=True)
    # Real parts that differ by round-off alone must not decide the order.
    rates, left, right = (
        part[..., np.lexsort((rates.imag, abs(rates.imag), np.round(rates.real / friction, 7)))]
        for part in (rates, left, right)
    )
    overlap = abs((left[:, :count].conj() * right[:, :count]).sum(axis=0))
    perturbation = (1e-15 + rest.residual) * abs(matrix).sum(axis=0).max() + 1e-10 * rest.landscape.has_field
    return rates, perturbation / np.maximum(overlap, 1e-10)


def _polynomials(rest: Rest, count: int) -> tuple[Array, Array]:
    """Return orthonormal polynomials, trigonometric on a circle, and their derivatives, by Arnoldi's recurrence."""
    x, period = rest.grid[0], rest.grid.periods[0]
    values, slopes = np.zeros((2, count, len(x)))
    values[0] = 1.0
    for k in range(1, count):
        factor, rise, parent = x - x @ rest.mass, np.ones(len(x)), k - 1
        if period:
            angle = 2 * np.pi / period * (x - x[rest.mass.argmax()]) - (k == 1) * np.pi / 2
            factor, rise, parent = np.cos(angle), -2 * np.pi / period * np.sin(angle), max(k - 2, 0)
        value, slope = factor * values[parent], factor * slopes[parent] + rise * values[parent]
        for _ in range(2):  # once more, for what round-off has left
            shares = values @ (rest.mass * value)
            value, slope = value - shares @ values, slope - shares @ slopes
        values[k], slopes[k] = np.array([value, slope]) / np.sqrt(rest.mass @ value**2)
    return values, slopes
