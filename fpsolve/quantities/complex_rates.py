"""The complex decay rates about a steady state that carries a current, or that of coupled populations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fpsolve.accuracy.estimator import Estimator, Outcome
from fpsolve.accuracy.quantity import Quantity, Reading
from fpsolve.accuracy.solution import Pinned, Solution
from fpsolve.arrays import Array, Indices
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.run import Run
from fpsolve.model.matrices import matrix_of
from fpsolve.model.problem import Problem
from fpsolve.quantities.spectrum import ROUGH_CELLS, mode_region
from fpsolve.schemes.march import links_of
from fpsolve.solvers.coupled import PopulationRun
from fpsolve.space.grid import Grid, hull
from fpsolve.steady.arnoldi import Complex
from fpsolve.steady.logarithmic import LogLinearised, LogReference
from fpsolve.steady.resolvent import APART, Disc, Linearised, in_order, linearised, slowest_rates
from fpsolve.tails.depth import is_diagonal

WORK = {1: 1e6, 2: 8e5, 3: 2e5}  # cells times modes on one grid
SPARE = 3  # modes beyond those wanted, since grids order them differently
ROUND_OFF, FIELD_ROUND_OFF = 1e-14, 1e-12  # in units of the fastest jumps; a mean field enters by a difference
INNER_ERROR = 1e-9  # what the inner iteration for the mean field leaves of a rate
BESIDE = 1.05  # a disc for a growth rate has its centre at this multiple of it, since A − λ is singular
CLOSE = 0.15  # the relative gap below which two rates may be about to meet
DEGENERATE = 1e-7  # and that of two which a symmetry keeps equal on every grid


class ComplexRates(Quantity):
    """The real and imaginary parts of the rates that lie nearest to some `targets`.

    Those in the `first` disc, about zero, are looked for there. Groups of others get discs of their own.
    """

    shape = (2,)

    def __init__(self, targets: Complex, first: Disc, dimension: int, species: int) -> None:
        self.targets = targets
        self._homes, self.discs = _discs(targets, first)
        self.rows = np.zeros(len(targets), dtype=np.int64)
        self.most_cells = WORK[dimension] / (species * max(self.discs.values()))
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
        flow, found = _linearised(_whole(run)), []
        for centre, count in self.discs.items():
            rates, weights = flow.nearest(count, centre)
            # Discs can overlap, so a rate is kept only by the disc of the target nearest to it.
            own = self._homes[abs(rates[:, None] - self.targets).argmin(axis=1)] == centre
            own &= (rates.imag > 0) | (centre.imag == 0)
            found += [(rates[own], weights[own]), (rates[own].conj(), weights[own])][: 1 + (centre.imag > 0)]
        rates, weights = (np.concatenate(part) for part in zip(*found, strict=True))
        return (rates, weights) if len(rates) else flow.nearest(SPARE)

    def read(self, run: Run, entries: Indices) -> Reading:
        rates = self.modes(run)[0][entries]
        return Reading(np.column_stack([rates.real, rates.imag]), abs(rates)[:, None] * np.ones(2))

    def integrands(self, run: Run, entries: Indices) -> Array:
        return self.modes(run)[1][entries]

    def floor(self, run: Run, reading: Reading) -> Array:
        has_field = _whole(run).energy.has_field
        rates = links_of(run.reference).rate.max(axis=0)
        if is_diagonal(run.reference.energy.regularity.problem):  # fast jumps count only where a mode lives
            weights = self.modes(run)[1]
            rates = weights @ rates / weights.sum(axis=1)
        fastest = rates.max() * (FIELD_ROUND_OFF if has_field else ROUND_OFF)
        return np.asarray(fastest + (run.noise + INNER_ERROR * has_field) * reading.scale)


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


def complex_rates(solution: Solution, count: int, problems: Sequence[Problem], pinned: Pinned | None = None) -> Outcome:
    """Return the slowest rates, their errors and the causes of any shortfall, by real part and then by |Im|.

    With a free axis, give for each species the problem in whose wells a slow mode can live, however empty they are.
    """
    run, grid = solution.finest, solution.finest.grid
    found = slowest_rates(_whole(run), count, _linearised(_whole(run), count))
    last = found[0].real.max(keepdims=True)
    homes = [mode_region(one.reference, problem, last) for one, problem in zip(run.species, problems, strict=False)]
    reaches = [reach[0] for _, reach, _ in homes if reach is not None]
    box = hull(grid.box, *(box for _, _, box in homes))
    if (box != grid.box).any():
        solver = solution.estimators[0].solver.covering(box)
        cells = np.minimum(np.diff(box)[:, 0] / grid.spacing, ROUGH_CELLS[len(box)]).round().tolist()
        wider = solver.reference_on(Grid(box, cells, grid.periods))
        found = slowest_rates(wider, count, _linearised(wider, count))
        solution = replace(solution, estimators=(Estimator(solver, box),))
    rates = ComplexRates(*found, grid.dimension, len(run.species))
    rates.reach = np.tile(hull(*reaches), (len(rates.rows), 1, 1)) if reaches else None
    outcome = limits(replace(solution, rtol=solution.rtol / 2), rates)
    if pinned:
        outcome = pinned.compare(rates, rates.rows, outcome)
    value, error = outcome.value @ np.array([1, 1j]), np.hypot(*outcome.error.T)
    order = in_order(np.where(np.isnan(value), rates.targets, value), np.nan_to_num(error))[:count]
    return Outcome(value[order], error[order], [outcome.causes[k] for k in order])


def _linearised(reference: Reference, count: int = 1) -> Linearised:
    in_logs = isinstance(reference, LogReference) or matrix_of(reference.energy.regularity.problem)
    return LogLinearised(reference, count) if in_logs else linearised(reference)


def _whole(run: Run) -> Reference:
    """Return the steady state of all the species."""
    return run.whole if isinstance(run, PopulationRun) else run.reference


def _discs(targets: Complex, first: Disc) -> tuple[Complex, dict[complex, int]]:
    """Return for each target the centre of its disc, and the number of rates in each disc."""
    near, heights = abs(targets) <= first.radius, abs(targets.imag)
    homes, discs = np.zeros(len(targets), dtype=complex), dict[complex, int]()
    if near.any():
        discs[0.0] = int((abs(first.rates) <= (1 + APART) * abs(targets[near]).max()).sum()) + SPARE
    upper, growing = targets.real + 1j * heights, ~near & (targets.real < 0)
    far = np.flatnonzero(~near & ~growing)
    far = far[np.argsort(heights[far])]
    width = abs(targets[~growing].real).max(initial=0.0)
    groups = np.split(far, np.flatnonzero(np.diff(heights[far]) > width) + 1) if len(far) else []
    for group in groups:
        homes[group] = centre = 1j * float(heights[group].mean())
        discs[centre] = len(group) + SPARE
    while growing.any():
        centre = BESIDE * complex(upper[growing.argmax()])
        members = growing & (abs(upper - centre) <= APART * abs(centre))
        homes[members], growing = centre, growing & ~members
        discs[centre] = int((abs(targets - centre) <= APART * abs(centre)).sum()) + SPARE
    return homes, discs
