"""The complex rates of the linearised kinetic flow, by Galerkin's method."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.accuracy.extrapolation import FADED
from fpsolve.accuracy.solution import Solution, warn_if_short
from fpsolve.arrays import Array
from fpsolve.discrete.reference import responses
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.model.phase import PhaseProblem
from fpsolve.quantities.kinetic_bases import Basis, on_the_line, overdamped_basis, polynomial_basis
from fpsolve.quantities.local_modes import LocalModes, local_modes
from fpsolve.quantities.spectrum import CONTINUOUS, DISCRETE_POWER
from fpsolve.steady.arnoldi import Complex
from fpsolve.steady.resolvent import in_order

DEGREES = (10, 14, 19, 25, 33, 43, 55)
UNSETTLED = "the bases within the work limit do not settle these rates"
UNREACHED = (
    "a well or a barrier that holds next to no mass may have a slower rate, "
    "and the bases within the work limit do not reach it; raise D"
)
LINE_CELLS = 400  # the least on which local modes are measured
HELD = 0.2  # functions within the width of a mode that count as reaching it; one that is the mode gives 0.56
ANHARMONIC = 0.9  # the share of its harmonic estimate that the rate of a local mode is taken to have at least
TIED = 5e-8  # in units of the friction: round-off of this size must not decide the order of two rates
EARLIER = 0.05  # the share of the change before the last that a bound keeps
FALL = 3  # by how much the change of a rate must fall from one degree to the next
VAGUE, NOISY = 0.1, 10  # a bound beyond this share of a rate, and so many times its round-off, says nothing
EPSILON, FIELD_ERROR = 1e-15, 1e-10  # of the matrix: its relative round-off, and that of the linearised mean field
LEAST_OVERLAP = 1e-10  # of left and right eigenvectors, which is zero where two rates meet


def kinetic_rates(problem: PhaseProblem, solution: Solution, count: int) -> Estimate:
    """Return the rates of least real part. Where polynomials leave some open, overdamped modes are tried."""
    if solution.finest.reference.energy.regularity.rough or solution.domain.has_walls:
        raise InputError("the kinetic spectrum needs a smooth energy, and x free or periodic; smooth it, or drop walls")
    if solution.tails is not None and (solution.tails.b.power < DISCRETE_POWER).any():
        return Estimate(np.full(count, np.nan + 0j), np.nan, CONTINUOUS)
    plane = solution.finest.reference
    places = local_modes(on_the_line(problem, plane, plane.grid.box[:1], max(LINE_CELLS, 4 * plane.grid.shape[0])))
    settle = partial(_settled, places, problem.friction, count, solution.rtol)
    rates, short = settle(partial(polynomial_basis, problem, plane))
    if np.isnan(rates.value).any() and len(places.places):
        other = settle(partial(overdamped_basis, problem, plane, places))
        if np.isnan(other[0].value).sum() < np.isnan(rates.value).sum():
            rates, short = other
    warn_if_short([UNSETTLED] * short, solution.rtol)
    return rates


def _settled(
    places: LocalModes, friction: float, count: int, rtol: float, basis_of: Callable[[int], Basis]
) -> tuple[Estimate, bool]:
    """Return the rates, and whether one misses rtol. The bound on each is twice its last change as the degree grows."""
    levels: list[Complex] = []
    missed: list[float] = []
    value, error = np.full(count, np.nan + 0j), np.full(count, np.nan)
    known, met, reached = np.zeros((3, count), dtype=bool)
    for degree in (n for n in DEGREES if n * n > 4 * count):
        basis = basis_of(degree)
        if 2 * basis.closed < len(basis.rows):  # then it need not grow with the degree
            continue
        rates, noise = _rates(basis, friction, degree, count)
        levels.append(rates)
        missed.append(_slowest_missed(basis, places, friction))
        if len(levels) < 3:
            continue
        value = rates[:count]
        before, last = (abs(value[:, None] - earlier).min(axis=1) for earlier in levels[-3:-1])
        # One small change can be luck, and a slow fall leaves more to come than the last change shows.
        error = np.maximum(2 * last, EARLIER * before) + noise
        known = (last < np.maximum(before / FALL, noise)) & (error < VAGUE * abs(value) + NOISY * noise)
        # A mode that the last two degrees both hold shows in the change. One that neither holds changes nothing.
        reached = value.real < min(missed[-2:])
        known &= reached
        if (met := known & (error <= np.maximum(rtol * abs(value), 4 * noise))).all():
            break
    known = np.logical_and.accumulate(known)  # a rate that is not settled may take the place of any later one
    reasons = np.where(known, "", np.where(reached, UNSETTLED, UNREACHED))
    estimate = Estimate(np.where(known, value, np.nan), np.where(known, error, np.nan), reasons)
    rounded = (rtol * abs(value) < error) & (error < FADED * abs(value))
    return estimate, bool((known & (rounded | ~met)).any())


def _slowest_missed(basis: Basis, places: LocalModes, friction: float) -> float:
    """Return the least rate that a local mode beyond the reach of a basis may have.

    It has Σ pₖ² m functions per length. An overdamped rate μ becomes at least the root of λ(λ + γ) = μ.
    """
    grid = basis.reference.grid
    density = (basis.rows**2).sum(axis=0) / grid.spacing[0]
    held = np.interp(places.places, grid[0], density, 0.0, 0.0, grid.periods[0] or None) * places.widths
    least = ANHARMONIC * max(places.rates[held < HELD].min(initial=np.inf), 0.0)
    return float(np.sqrt(friction**2 / 4 + least) - friction / 2)


def _rates(basis: Basis, friction: float, degree: int, count: int) -> tuple[Complex, Array]:
    """Return the rates, ascending, and the round-off of the first `count`.

    For φ = Σ cₙ(x) Heₙ(v/√T)/√n! and A = √T ∂ₓ, the flow is cₙ′ = −γn cₙ − √n A cₙ₋₁ + √(n + 1) A* cₙ₊₁, where A
    acts on c₀ + δU/T in place of c₀. On the line, the degrees in x and v add up to less than `degree`.
    """
    from scipy.linalg import eig

    reference, along_x = basis.reference, basis.along_x
    weighted = basis.rows * np.sqrt(reference.mass)
    # On a circle ∂ₓ lowers no degree, so each harmonic needs all the degrees in v.
    counts = [len(along_x)] * (3 * degree // 4) if reference.grid.periods[0] else range(degree, 0, -1)
    # A function of x whose slope the basis lacks would stand still, and so pass for a slow mode.
    counts = [basis.closed, *counts[1:]]
    n, k = np.array([(n, k) for n, most in enumerate(counts) for k in range(most)][1:]).T  # the first is the mass
    raising = (n[:, None] == n + 1) * np.sqrt(n[:, None]) * along_x[np.ix_(k, k)]
    matrix = np.diag(friction * n) + raising - raising.T
    if reference.energy.has_field:
        field = weighted @ responses(reference.energy, reference.mass, weighted[1:]).T
        matrix[np.ix_(n == 1, n == 0)] += (along_x @ field)[np.ix_(k[n == 1], k[n == 0] - 1)]
    rates, left, right = eig(matrix, left=True)
    order = in_order(rates, TIED * friction)
    rates, left, right = rates[order], left[:, order], right[:, order]
    overlap = abs((left[:, :count].conj() * right[:, :count]).sum(axis=0))
    perturbation = (EPSILON + reference.residual) * abs(matrix).sum(axis=0).max()
    perturbation += FIELD_ERROR * reference.energy.has_field
    return rates, perturbation / np.maximum(overlap, LEAST_OVERLAP)
