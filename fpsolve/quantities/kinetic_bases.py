"""Functions of x, orthonormal under m∞, in which the linearised kinetic flow is expanded."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import Reference, find_equilibrium
from fpsolve.discrete.regularity import Regularity
from fpsolve.model.phase import PhaseProblem, position_domain
from fpsolve.quantities.local_modes import LocalModes
from fpsolve.solvers.search import newton
from fpsolve.space.grid import Grid

MOST_CELLS = 1200  # for overdamped modes, which come from a full matrix
AT_THE_EDGE = 1e-9  # the largest value of a mode of norm one at the ends of a box that holds it
LEAK = 0.01  # the share of ‖Aψ‖² that may lie outside a basis that holds the slope of ψ
# Central differences of eighth order: the weights of the first and of the second derivative.
FIRST = np.array([3, -32, 168, -672, 0, 672, -168, 32, -3]) / 840
SECOND = np.array([-9, 128, -1008, 8064, -14350, 8064, -1008, 128, -9]) / 5040
WIDENINGS, WIDER = 30, 0.12  # of a box that does not hold a basis, each by this share at either end
CELLS_PER_DEGREE = 16  # for polynomials
DEPTH, DEPTH_PER_DEGREE = 40, 3  # how far log m∞ must have fallen at the ends of their box
NO_SLOPE = 1e-18  # the share of the largest ‖Aψ‖² that is round-off


class Basis(NamedTuple):
    """Functions pₖ, as `rows` pₖ√m on the grid of `reference`, and the matrix of A = √T ∂ₓ between them.

    The slopes of the first `closed` of them lie in the span of all but the last.
    """

    reference: Reference
    rows: Array
    along_x: Array
    closed: int


def polynomial_basis(problem: PhaseProblem, plane: Reference, degree: int) -> Basis:
    """Return polynomials, on a grid that holds and resolves them. They go only where m∞ exceeds about e^(−2 degree)."""
    box = plane.grid.box[:1]
    for _ in range(WIDENINGS):
        reference = on_the_line(problem, plane, box, max(CELLS_PER_DEGREE * degree, 4 * plane.grid.shape[0]))
        shallow = reference.log_mass[[0, -1]] > -DEPTH - DEPTH_PER_DEGREE * degree
        if reference.grid.periods[0] or not shallow.any():
            break
        box = box + WIDER * np.diff(box) * (-1, 1) * shallow
    values, slopes = _polynomials(reference, _count_in_x(reference, degree))
    along_x = np.sqrt(reference.energy.diffusion) * (values * reference.mass) @ slopes.T
    return Basis(reference, values * np.sqrt(reference.mass), along_x, len(values))


def overdamped_basis(problem: PhaseProblem, plane: Reference, places: LocalModes, degree: int) -> Basis:
    """Return the slowest modes of the overdamped flow, which fill every minimum of Q, however little mass it holds."""
    box, slowest = plane.grid.box[:1], np.argsort(places.rates)[:degree]
    if free := not plane.grid.periods[0]:
        held = np.append(box, places.places[slowest])
        box = np.array([[held.min(), held.max()]])
    spacing = places.widths[slowest].min() / (1 + np.sqrt(degree))  # the wave number of a mode grows like √degree
    for _ in range(WIDENINGS):
        cells = int(np.clip(np.ptp(box) / spacing, 4 * degree, MOST_CELLS))
        basis = _overdamped_modes(on_the_line(problem, plane, box, cells), degree)
        spilt = abs(basis.rows[:, [0, -1]]).max(axis=0) > AT_THE_EDGE
        if not (free and spilt.any()):
            # Coarser cells would not change with the degree, and so their error would not show.
            return basis if cells < MOST_CELLS else basis._replace(closed=0)
        box = box + WIDER * np.diff(box) * (-1, 1) * spilt
    return basis._replace(closed=0)


def on_the_line(problem: PhaseProblem, plane: Reference, box: Array, cells: int) -> Reference:
    """Return the equilibrium of X on a grid."""
    domain = position_domain(plane.energy.regularity.domain)
    grid = Grid(box, (cells,), domain.periods)
    energy = DiscreteEnergy(Regularity(problem.kinetic.spatial, domain, box), grid)
    mass = np.interp(grid[0], plane.grid[0], plane.mass.reshape(plane.grid.shape).sum(axis=1), 0.0, 0.0)
    guess = energy(mass / mass.sum())
    return (newton(energy, guess) if energy.has_field else None) or find_equilibrium(energy, guess)


def _overdamped_modes(reference: Reference, degree: int) -> Basis:
    """Return the least eigenfunctions ψ of A*A = T(−∂² + b′²/4 − b″/2), for A = √T(∂ + b′/2) and b = −log m∞."""
    from scipy.linalg import circulant, eigh

    h, size, temperature = reference.grid.spacing[0], reference.grid.size, reference.energy.diffusion
    if reference.grid.periods[0]:
        b = np.pad(-reference.log_mass, 4, "wrap")
    else:  # b is wrong beyond the ends, where the modes vanish
        b = np.pad(-reference.log_mass, 4, "reflect", reflect_type="odd")
    slope, bend = np.correlate(b, FIRST) / h, np.correlate(b, SECOND) / h**2
    waves, root = 2 * np.pi * np.fft.fftfreq(size, h), np.exp(reference.log_mass / 2)
    matrix = circulant(np.fft.ifft(waves**2).real) + np.diag(slope**2 / 4 - bend / 2)
    # Lowering √m makes it the first mode even where another rate is zero to round-off.
    rows = eigh(matrix - np.outer(root, root) / h**2, subset_by_index=(0, _count_in_x(reference, degree) - 1))[1].T
    images = np.sqrt(temperature) * (np.fft.ifft(1j * waves * np.fft.fft(rows)).real + slope / 2 * rows)
    along_x, squares = rows @ images.T, (images**2).sum(axis=1)
    kept = squares - (along_x[:-1] ** 2).sum(axis=0) <= LEAK * squares + NO_SLOPE * squares.max()
    return Basis(reference, rows, along_x, int(np.logical_and.accumulate(kept).sum()))


def _count_in_x(reference: Reference, degree: int) -> int:
    """Return the number of polynomials in x. On a circle each sine needs its cosine."""
    return degree // 3 * 2 + 1 if reference.grid.periods[0] else degree


def _polynomials(reference: Reference, count: int) -> tuple[Array, Array]:
    """Return orthonormal polynomials, trigonometric on a circle, and their derivatives, by Arnoldi's recurrence."""
    x, period = reference.grid[0], reference.grid.periods[0]
    values, slopes = np.zeros((2, count, len(x)))
    values[0] = 1.0
    for k in range(1, count):
        factor, rise, parent = x - x @ reference.mass, np.ones(len(x)), k - 1
        if period:
            angle = 2 * np.pi / period * (x - x[reference.mass.argmax()]) - (k == 1) * np.pi / 2
            factor, rise, parent = np.cos(angle), -2 * np.pi / period * np.sin(angle), max(k - 2, 0)
        value, slope = factor * values[parent], factor * slopes[parent] + rise * values[parent]
        for _ in range(2):  # once more, for what round-off has left
            shares = values @ (reference.mass * value)
            value, slope = value - shares @ values, slope - shares @ slopes
        values[k], slopes[k] = np.array([value, slope]) / np.sqrt(reference.mass @ value**2)
    return values, slopes
