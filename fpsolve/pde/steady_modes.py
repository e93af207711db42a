"""The complex decay rates about a steady state that carries a current."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array, Indices
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.flux import slope
from fpsolve.model.grid import Grid
from fpsolve.pde.ladder import Ladder, Outcome
from fpsolve.pde.march import links_of
from fpsolve.pde.quantity import Quantity, Reading
from fpsolve.pde.rest import Rest, responses
from fpsolve.pde.run import Run
from fpsolve.pde.solution import Pinned, Solution
from fpsolve.pde.spectrum import ROUGH_CELLS, habitat
from fpsolve.pde.steady import Chain

Complex = NDArray[np.complex128]
MOST_MODES = 320
WORK = {1: 1e6, 2: 8e5, 3: 2e5}  # cells times modes on one grid
APART = 0.2  # a relative gap that the error of a grid does not close


def nearest_modes(rest: Rest, count: int) -> tuple[Complex, Array]:
    """Return the rates of least modulus, and where each lives, by Arnoldi's method on the inverse for δm/√m."""
    from scipy.sparse.linalg import LinearOperator, eigs, gmres

    links, size, root = links_of(rest), rest.grid.size, np.exp(rest.log_mass / 2)
    shift = rest.landscape.diffusion / float(np.sum(np.diff(rest.grid.box) ** 2))
    factors = Chain(links).factors(rest.log_mass / 2, shift)

    def bare(u: Array) -> Array:
        u = factors.solve(u - root * (root @ u))
        return np.asarray(u - root * (root @ u))

    def coupled(u: Array) -> Array:
        field = responses(rest.landscape, rest.mass, (root * u)[None])[0]
        return u - bare(root * pushed(rest, np.zeros(size), field))

    def inverse(u: Array) -> Array:
        if not rest.landscape.has_field:
            return bare(u)
        operator = LinearOperator((size, size), coupled, dtype=float)
        return np.asarray(gmres(operator, bare(u), rtol=1e-10, restart=60, maxiter=2)[0])

    start, count = np.random.default_rng(0).standard_normal(size), min(count, size - 3)
    operator: Any = LinearOperator((size, size), inverse, dtype=float)
    values, vectors = eigs(operator, count, v0=start, tol=1e-12)
    return 1 / values - shift, abs(vectors.T) ** 2


def pushed(rest: Rest, phi: Array, field: Array) -> Array:
    """Return the change of φ′ that is linear in a change of U/D, by a central difference."""
    links, size = links_of(rest), len(phi)
    scale = 1e-3 / max(abs(field).max(), 1e-290)
    ends, couplings, scratch = np.empty((2, size)), np.empty((2, *links.rate.shape)), np.empty((3, size))
    for end, way in zip(ends, (scale, -scale), strict=True):
        slope(links, phi, way * field, end, couplings, scratch)
    return np.asarray((ends[0] - ends[1]) / (2 * scale))


def slowest_rates(rest: Rest, count: int) -> tuple[Complex, int]:
    """Return the `count` rates of least real part with those close behind, and how many lie in a disc about all.

    A mode that turns fast lies far from zero. In L²(m), |Im λ| ≤ v √(Re λ / D), where v is the speed of the
    current where the mode lives, so the search widens until it covers that parabola for 1.5 typical speeds.
    """
    links = links_of(rest)
    speed = np.sqrt((links.rate * links.imbalance**2).sum(axis=0) @ rest.mass)  # v / √D
    asked = count + 8 + 8 * rest.landscape.has_field
    while asked <= MOST_MODES:
        rates = nearest_modes(rest, asked)[0]
        last = np.sort(rates.real)[:count][-1]
        edge = last + APART * abs(last) + 1e-9 * abs(rates).max()
        if abs(rates).max() > np.hypot(edge, 1.5 * speed * np.sqrt(abs(edge))) or len(rates) < asked:
            kept = rates[rates.real <= edge]
            return kept[np.argsort(kept.real)], int((abs(rates) <= (1 + APART) * abs(kept).max()).sum())
        asked *= 2
    raise ConvergenceError("the current turns too fast to tell which rates are the slowest; ask for fewer")


class ComplexRates(Quantity):
    """The real and imaginary parts of the rates that lie nearest to some `targets`, among the `within` least."""

    shape = (2,)

    def __init__(self, targets: Complex, within: int, dimension: int) -> None:
        self.targets, self.within = targets, within + 3
        self.rows, self.most_cells = np.zeros(len(targets), dtype=np.int64), WORK[dimension] / self.within
        self._modes: dict[Rest, tuple[Complex, Array]] = {}

    def modes(self, run: Run) -> tuple[Complex, Array]:
        from scipy.optimize import linear_sum_assignment

        if run.rest not in self._modes:
            rates, weights = self._candidates(run)
            copies = -(-len(self.targets) // len(rates))  # a very coarse grid has too few modes
            order = linear_sum_assignment(abs(self.targets[:, None] - np.tile(rates, copies)) ** 2)[1] % len(rates)
            self._modes[run.rest] = rates[order], weights[order]
        return self._modes[run.rest]

    def _candidates(self, run: Run) -> tuple[Complex, Array]:
        return nearest_modes(run.rest, self.within)

    def read(self, run: Run, entries: Indices) -> Reading:
        rates = self.modes(run)[0][entries]
        return Reading(np.column_stack([rates.real, rates.imag]), abs(rates)[:, None] * np.ones(2))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return self.modes(run)[1][entries]

    def floor(self, run: Run, reading: Reading) -> Array:
        fastest = links_of(run.rest).rate.max() * (1e-12 if run.rest.landscape.has_field else 1e-14)
        return np.asarray(fastest + (run.noise + 1e-9 * run.rest.landscape.has_field) * reading.scale)


def complex_rates(solution: Solution, count: int, pinned: Pinned | None = None) -> Outcome:
    """Return the slowest rates, their errors and the causes of any shortfall, by real part and then by |Im|."""
    rest = solution.finest.rest
    found, reach = slowest_rates(rest, count), None
    if solution.tails is not None:  # a slow mode can live in a far well that holds next to no mass
        _, reach, box = habitat(rest, solution.tails.problem, found[0].real.max(keepdims=True))
        if (box != rest.grid.box).any():
            solver, cells = solution.ladders[0].solver.covering(box), np.diff(box)[:, 0] / rest.grid.spacing
            grid = Grid(box, np.minimum(cells, ROUGH_CELLS[len(box)]).round().tolist(), rest.grid.periods)
            found = slowest_rates(solver.rest_on(grid), count)
            solution = replace(solution, ladders=(Ladder(solver, box),))
    rates = ComplexRates(*found, rest.grid.dimension)
    rates.reach = None if reach is None else reach.repeat(len(rates.rows), axis=0)
    outcome = replace(solution, rtol=solution.rtol / 2).estimate(rates, rates.rows)
    if pinned:
        outcome = pinned.compare(rates, rates.rows, outcome)
    value, error = outcome.value @ np.array([1, 1j]), np.hypot(*outcome.error.T)
    known = np.where(np.isnan(value), rates.targets, value)
    order = np.argsort(known.real)
    slack = np.nan_to_num(error[order])
    ties = np.cumsum(np.diff(known.real[order], prepend=-np.inf) > slack + np.roll(slack, 1))
    order = order[np.lexsort((known.imag[order], abs(rates.targets.imag[order]).round(8), ties))][:count]
    return Outcome(value[order], error[order], [outcome.causes[k] for k in order])
