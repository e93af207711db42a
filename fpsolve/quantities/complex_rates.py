"""The complex decay rates about a steady state that carries a current."""

from dataclasses import replace

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Pinned, Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.quantities.spectrum import ROUGH_CELLS, habitat
from fpsolve.schemes.march import links_of
from fpsolve.space.grid import Grid
from fpsolve.steady.resolvent import APART, Complex, Disc, Linearised, slowest_rates

WORK = {1: 1e6, 2: 8e5, 3: 2e5}  # cells times modes on one grid
SPARE = 3  # modes beyond those wanted, since grids order them differently
CLOSE = 0.15  # the relative gap below which two rates may be about to meet
DEGENERATE = 1e-7  # and that of two which a symmetry keeps equal on every grid


class ComplexRates(Quantity):
    """The real and imaginary parts of the rates that lie nearest to some `targets`.

    Those in the `first` disc, about zero, are looked for there. Groups of others get discs about their heights.
    """

    shape = (2,)

    def __init__(self, targets: Complex, first: Disc, dimension: int) -> None:
        self.targets = targets
        self._homes, self.discs = _discs(targets, first)
        self.rows = np.zeros(len(targets), dtype=np.int64)
        self.most_cells = WORK[dimension] / max(self.discs.values())
        self._modes: dict[Reference, tuple[Complex, Array]] = {}

    def modes(self, run: Run) -> tuple[Complex, Array]:
        from scipy.optimize import linear_sum_assignment

        if run.reference not in self._modes:
            rates, weights = self._candidates(run)
            copies = -(-len(self.targets) // len(rates))  # a very coarse grid has too few modes
            order = linear_sum_assignment(abs(self.targets[:, None] - np.tile(rates, copies)) ** 2)[1] % len(rates)
            self._modes[run.reference] = rates[order], weights[order]
        return self._modes[run.reference]

    def _candidates(self, run: Run) -> tuple[Complex, Array]:
        flow, found = Linearised(run.reference), []
        for height, count in self.discs.items():
            rates, weights = flow.nearest(count, height)
            # Discs can overlap, so a rate is kept only by the disc of the target nearest to it.
            own = self._homes[abs(rates[:, None] - self.targets).argmin(axis=1)] == height
            own &= (rates.imag > 0) | (height == 0)
            found += [(rates[own], weights[own]), (rates[own].conj(), weights[own])][: 1 + (height > 0)]
        rates, weights = (np.concatenate(part) for part in zip(*found, strict=True))
        return (rates, weights) if len(rates) else flow.nearest(SPARE)

    def read(self, run: Run, entries: Indices) -> Reading:
        rates = self.modes(run)[0][entries]
        return Reading(np.column_stack([rates.real, rates.imag]), abs(rates)[:, None] * np.ones(2))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return self.modes(run)[1][entries]

    def floor(self, run: Run, reading: Reading) -> Array:
        fastest = links_of(run.reference).rate.max() * (1e-12 if run.reference.energy.has_field else 1e-14)
        return np.asarray(fastest + (run.noise + 1e-9 * run.reference.energy.has_field) * reading.scale)


class Pairs(Quantity):
    """The mean (λ + μ)/2 and the square ((λ − μ)/2)² of some `pairs` of rates, as real and imaginary parts.

    Where two rates meet, as two real ones do to become complex, each has a branch point in the spacing, and
    cannot be extrapolated. The mean and the square are smooth there.
    """

    shape = (4,)

    def __init__(self, rates: ComplexRates, pairs: Indices, rtol: float) -> None:
        self.rates, self.pairs, self.rtol = rates, pairs, rtol
        self.rows, self.most_cells = rates.rows[: len(pairs)], rates.most_cells
        self.rough, self.reach = rates.rough, None if rates.reach is None else rates.reach[: len(pairs)]

    def read(self, run: Run, entries: Indices) -> Reading:
        one, other = self.rates.modes(run)[0][self.pairs[entries].T]
        mean, half = (one + other) / 2, (one - other) / 2
        size = abs(mean)
        product = size * np.maximum(abs(half), self.rtol * size)  # an error of rtol times this moves λ by rtol
        values = np.column_stack([mean.real, mean.imag, (half**2).real, (half**2).imag])
        return Reading(values, np.column_stack([size, size, product, product]))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return np.asarray(self.rates.modes(run)[1][self.pairs[entries]].sum(axis=1))

    def floor(self, run: Run, reading: Reading) -> Array:
        size = reading.scale[:, :1]
        return np.asarray(self.rates.floor(run, Reading(size, size)) * size ** np.array([0, 0, 1, 1]))


def limits(solution: Solution, rates: ComplexRates) -> Outcome:
    """Return the limits of some rates. Two that lie close together are found as mean ± √square."""
    alone = solution.estimate(rates, rates.rows)
    gaps = abs(rates.targets[:, None] - rates.targets) + np.diag(np.full(len(rates.targets), np.inf))
    pairs = np.array([
        (j, k)
        for j, k in enumerate(gaps.argmin(axis=1))
        if j < k and gaps[k].argmin() == j and DEGENERATE < gaps[j, k] / (abs(rates.targets[j]) + 1e-300) < CLOSE
    ])  # fmt: skip
    if not len(pairs):
        return alone
    quantity = Pairs(rates, pairs, solution.rtol)
    value, error, causes = alone.value.copy(), alone.error.copy(), list(alone.causes)
    for pair, parts, errors, cause in zip(pairs, *solution.estimate(quantity, quantity.rows), strict=True):
        if np.isnan(parts).any():
            continue
        mean, half, doubt = complex(*parts[:2]), np.sqrt(complex(*parts[2:])), np.hypot(*errors[2:])
        bound = np.hypot(*errors[:2]) + doubt / max(abs(half), np.sqrt(doubt), 1e-300)
        before = value[pair] @ np.array([1, 1j])
        roots = mean + half * np.array([1, -1]) * (-1 if ((before[0] - before[1]) * half.conjugate()).real < 0 else 1)
        # Where the pair falls short of rtol, rates that met it alone stand unless the pair contradicts them.
        if cause and not any(causes[j] for j in pair) and (abs(roots - before) <= bound).all():
            continue
        for j, root in zip(pair, roots, strict=True):
            value[j], error[j], causes[j] = (root.real, root.imag), (bound, 0.0), cause
    return Outcome(value, error, causes)


def complex_rates(solution: Solution, count: int, pinned: Pinned | None = None) -> Outcome:
    """Return the slowest rates, their errors and the causes of any shortfall, by real part and then by |Im|."""
    reference = solution.finest.reference
    found, reach = slowest_rates(reference, count), None
    if solution.tails is not None:  # a slow mode can live in a far well that holds next to no mass
        _, reach, box = habitat(reference, solution.tails.problem, found[0].real.max(keepdims=True))
        if (box != reference.grid.box).any():
            solver, cells = solution.estimators[0].solver.covering(box), np.diff(box)[:, 0] / reference.grid.spacing
            grid = Grid(box, np.minimum(cells, ROUGH_CELLS[len(box)]).round().tolist(), reference.grid.periods)
            found = slowest_rates(solver.reference_on(grid), count)
            solution = replace(solution, estimators=(Estimator(solver, box),))
    rates = ComplexRates(*found, reference.grid.dimension)
    rates.reach = None if reach is None else reach.repeat(len(rates.rows), axis=0)
    outcome = limits(replace(solution, rtol=solution.rtol / 2), rates)
    if pinned:
        outcome = pinned.compare(rates, rates.rows, outcome)
    value, error = outcome.value @ np.array([1, 1j]), np.hypot(*outcome.error.T)
    known = np.where(np.isnan(value), rates.targets, value)
    order = np.argsort(known.real)
    slack = np.nan_to_num(error[order])
    ties = np.cumsum(np.diff(known.real[order], prepend=-np.inf) > slack + np.roll(slack, 1))
    order = order[np.lexsort((known.imag[order], abs(rates.targets.imag[order]).round(8), ties))][:count]
    return Outcome(value[order], error[order], [outcome.causes[k] for k in order])


def _discs(targets: Complex, first: Disc) -> tuple[Array, dict[float, int]]:
    """Return for each target the height of its disc on the imaginary axis, and the number of rates in each disc."""
    near, heights = abs(targets) <= first.radius, abs(targets.imag)
    homes, discs = np.zeros(len(targets)), {}
    if near.any():
        discs[0.0] = int((abs(first.rates) <= (1 + APART) * abs(targets[near]).max()).sum()) + SPARE
    far = np.flatnonzero(~near)[np.argsort(heights[~near])]
    for group in np.split(far, np.flatnonzero(np.diff(heights[far]) > abs(targets.real).max()) + 1):
        if len(group):
            homes[group] = height = float(heights[group].mean())
            discs[height] = len(group) + SPARE
    return homes, discs
