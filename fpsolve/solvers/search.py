"""Finding equilibria on one grid, whether they are stable or not."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import (
    NEUTRAL,
    SAME,
    Reference,
    accelerate,
    descend,
    find_equilibrium,
    gains_at,
    imbalance,
)
from fpsolve.discrete.regularity import Regularity
from fpsolve.errors import ConvergenceError, warn_of_accuracy
from fpsolve.solvers.steady import UNSTABLE, SteadySolver
from fpsolve.space.grid import SIDES, Grid, lengths
from fpsolve.steady.attractor import deviation
from fpsolve.steady.clusters import BLOB, LOST, STRAYED, WORTHWHILE, affordable, bends, blob, is_same, resolving
from fpsolve.steady.collapse import is_collapsed
from fpsolve.steady.narrow import closer, hidden_widths, showing
from fpsolve.steady.near_critical import is_soft
from fpsolve.steady.places import box_around, inside, places

FLAT = 1e-7  # a second variation below this is that of a family, along which Newton's method must not move
MOST_STATES = 40
BLOB_PLACES = {1: (0, -0.1, 0.1, -0.2, 0.2, -0.3, 0.3, -0.4, 0.4), 2: (0, -0.25, 0.25), 3: (-0.2, 0.2)}
SEARCH_CELLS = {1: 64, 2: 32, 3: 18}  # on each axis of the first box
AT_KINKS = 4  # times as many on a line, where the blur of a rough energy would move a fold by several percent
HELD = 1e-9  # the most mass at a wall of the box, for an equilibrium that is not the wall's doing
WIDENINGS = 3  # of the box, each to twice its size
BISECTIONS = 16  # at low D the mass changes wells within a tiny part of the line between two states
ZOOM = 6  # cells on each side of a place that a small box takes in
TOO_FAR_APART = "the wells lie too far apart for one grid, so equilibria that share mass between them may be missing"
TOO_NARROW = (
    "the energy may hold clusters that are too narrow for a grid on the whole box, so equilibria may be missing"
)
SAME_SPREAD = 0.1  # the share by which two grids may differ on the deviation of one state
NESTING = 4.0  # the ratio of one box about a narrow state to the next
SUPPORT = 32.0  # how far below its peak log m is followed
NEWTON_STEPS, DAMPINGS = 40, 0.5 ** np.arange(7)  # the most steps, and the shares of each that are tried
CLOSE = 1e-2  # the size of a Newton step from which Anderson's method is tried
MATCHINGS, RIDGE, LEAST_RISE = 30, 1e-6, 1e-8  # steps to match moments, what keeps each regular, and what it must gain
FAMILY, SAME_LEVEL = NEUTRAL / 10, 1e-6  # the second variation along a family, and the spread of 𝓕/D over it
WEAK, MOST_WEAK = -0.8, 6  # the gains along whose modes a state is pushed, and how many of them
PUSHES = (0.4, -0.4, 2, -2)
PARTNERS = 8  # the first states, between which and each new one a saddle is looked for
FEW_STATES, SHORT_DESCENT = 12, 40  # while there are fewer, each saddle is also left by so many steps downhill
REGRIDDINGS = 12  # the most changes of the grid or the box in one search


@dataclass(frozen=True, eq=False)
class NearestSolver(SteadySolver):
    """Solves for the equilibrium nearest to the target or the start, even if it repels every iteration."""

    def reference_on(self, grid: Grid, stable: bool = False) -> Reference:
        if not self.regularity.has_field or (self.target is not None and self.target.grid is grid):
            return super().reference_on(grid, stable)
        energy = DiscreteEnergy(self.regularity, grid)
        if self.target is not None:
            carried = _nearest(energy, self.target.carried_to(energy))
            if self.start is None or not _has_crossed(self.target, carried):
                return carried
        return _nearest(energy, imitating(energy, self._start_masses(energy)))

    def _targeted(self, grid: Grid) -> Self:
        if (target := self.target) is None or not self.regularity.has_field:
            return super()._targeted(grid)
        # On a grid that pins it, or that blurs a kink of the field, Newton's method could end in another equilibrium.
        grid = resolving(grid, [target])
        solver = super()._targeted(grid)
        assert solver.target is not None
        if min(target.distance(solver.target), solver.target.distance(target)) < STRAYED:
            return solver
        cells = affordable(np.where(np.greater(grid.spacing, target.grid.spacing), 2, 1) * np.array(grid.shape))
        if cells.prod() < WORTHWHILE * grid.size:
            return solver
        finer = Grid(grid.box, cells.tolist(), grid.periods)
        return replace(self, widest=np.array(finer.spacing))._targeted(finer)


def _has_crossed(target: Reference, carried: Reference) -> bool:
    """Return whether the target is unstable on another grid. That has new branches, and the guess must choose again."""
    return carried.energy.regularity.rough and is_soft(target) and carried.gains.margin < UNSTABLE < target.gains.margin


def _nearest(energy: DiscreteEnergy, guess: Array) -> Reference:
    return newton(energy, guess) or find_equilibrium(energy, guess)


def newton(energy: DiscreteEnergy, guess: Array) -> Reference | None:
    """Return the equilibrium that damped Newton steps for w = field(m) reach, if they reach one."""
    reference = Reference(energy, guess)
    for _ in range(NEWTON_STEPS):
        residual, (values, modes) = imbalance(reference), reference.gains
        factors = np.where(abs(1 + values) > FLAT, 1 / np.where(values == -1, 1, 1 + values), 0.0)
        inverse = (factors - 1)[:, None] * modes * reference.weights
        step = residual + inverse @ residual @ modes
        size = deviation(step, reference.mass)
        done = accelerate(energy, reference.w + step) if size < CLOSE else None
        if done and deviation(done.w - reference.w, reference.mass) < 2 * size + SAME:
            return done
        for share in min(1.0, 1 / (size + 1e-300)) * DAMPINGS:
            trial = Reference(energy, reference.w + share * step)
            left = imbalance(trial)
            if deviation(left + inverse @ left @ modes, reference.mass) < size:
                break
        else:
            return None
        reference = trial
    return None


def imitating(energy: DiscreteEnergy, mass: Array) -> Array:
    """Return the field of `mass`, shifted along its strong modes until its Gibbs state has the same moments there.

    A gain λ magnifies the error of a guess λ times, so the field alone can point at quite another state.
    """
    w, (values, modes) = energy.mean_field(mass), gains_at(energy, mass)
    modes = modes[abs(values) > 1]
    reference = Reference(energy, w - modes @ (mass * w) @ modes)
    for _ in range(MATCHINGS if len(modes) else 0):
        means = modes @ reference.mass
        covariance = (modes - means[:, None]) * reference.weights @ (modes - means[:, None]).T
        if energy.crowding:  # whose modes have no mean under other weights than the masses
            means, covariance = means - modes @ mass, covariance * energy.susceptibility(reference.mass).sum()
        step = np.linalg.solve(covariance + RIDGE * np.eye(len(modes)), means) @ modes
        trials = (Reference(energy, reference.w + step / 2**k) for k in range(MATCHINGS))
        better = next((trial for trial in trials if mass @ (trial.log_mass - reference.log_mass) > LEAST_RISE), None)
        if better is None:
            break
        reference = better
    return reference.w


def free_energy(reference: Reference) -> float:
    """Return 𝓕/D."""
    return reference.energy.value(reference.mass) + float(
        reference.mass @ (reference.log_mass - np.log(reference.grid.cell_volume))
    )


def alike(one: Reference, other: Reference) -> bool:
    """Return whether two equilibria of one energy are the same, or belong to one continuous family."""
    if is_same(one, other):
        return True
    neutral = all((abs(1 + reference.gains.values) < FAMILY).any() for reference in (one, other))
    return neutral and abs(free_energy(one) - free_energy(other)) < SAME_LEVEL


def wall_mass(reference: Reference) -> float:
    """Return the most mass in a layer of cells at a wall that cuts a free axis."""
    mass, ends = reference.mass.reshape(reference.grid.shape), reference.energy.regularity.domain.free_ends
    return max((float(mass.take(end, axis).sum()) for axis, end in ends), default=0.0)


def support(reference: Reference) -> Array:
    """Return a box around the cells that have mass."""
    grid, cells = reference.grid, np.flatnonzero(reference.log_mass > reference.log_mass.max() - SUPPORT)
    indices = np.array(np.unravel_index(cells, grid.shape))
    ends = np.column_stack([indices.min(axis=1), indices.max(axis=1) + 1])
    return reference.energy.regularity.domain.clip(grid.box[:, :1] + ends * np.array(grid.spacing)[:, None])


def states_on(
    energy: DiscreteEnergy, known: Sequence[Reference] = (), spots: Sequence[Array] = ()
) -> Iterator[Reference]:
    """Yield the distinct equilibria that are reached from around and between those found.

    The search sets out from the `known` ones, or else from narrow blobs at the `spots` and from wide ones all over.
    """
    found = list(known)

    def guesses() -> Iterator[Array]:
        if not known:
            yield np.zeros(energy.grid.size)
            yield from map(energy.mean_field, _blobs(energy.grid, spots))
        for k, reference in enumerate(found):  # the list grows meanwhile
            for mode, push in itertools.product(
                reference.gains.modes[reference.gains.values < WEAK][:MOST_WEAK], PUSHES
            ):
                yield reference.w + push * mode
            for other in found[:k][:PARTNERS]:
                yield imitating(energy, (reference.mass + other.mass) / 2)
                if min(reference.gains.margin, other.gains.margin) > -NEUTRAL:
                    yield _highest_between(reference, other)

    for guess in guesses():
        ends = [newton(energy, guess)]
        if ends[0] is None or (ends[0].gains.margin < -NEUTRAL and len(found) < FEW_STATES):
            with suppress(ConvergenceError):
                ends.append(descend(Reference(energy, guess), SHORT_DESCENT))
        for reference in filter(None, ends):
            if not (
                is_collapsed(reference.energy.regularity, reference.grid, reference.mass)
                or any(alike(reference, other) for other in found)
            ):
                found.append(reference)
                yield reference
        if len(found) >= MOST_STATES:
            raise ConvergenceError(f"there are {MOST_STATES} equilibria or more; ask for one by equilibrium(guess=…)")


def search(regularity: Regularity) -> list[Reference]:
    """Return the equilibria in one box around all the places that can hold mass.

    Its cells show the narrowest state that the energy can hold, or else smaller boxes are searched as well.
    """
    spots, least = places(regularity), np.full(len(regularity.box), SEARCH_CELLS[len(regularity.box)])
    least *= AT_KINKS if regularity.rough and len(least) == 1 else 1
    whole = box_around(regularity, spots)
    grid = Grid(whole, affordable(least * lengths(whole) / lengths(regularity.box)).tolist(), regularity.domain.periods)
    centres = spots if len(spots) else whole.mean(axis=1)[None]
    widths = np.array([hidden_widths(regularity, y, np.array(grid.spacing)) for y in centres])
    hiding = np.isfinite(widths).any(axis=1)
    if not hiding.any():
        return _search_about(regularity, grid, spots)
    if finer := showing(grid, widths.min(axis=0)):
        return _search_about(regularity, finer, centres)
    states = _search_about(regularity, grid, spots)
    for centre, width in zip(centres[hiding], widths[hiding], strict=True):
        for reference in _search_outward(regularity, grid, centre, width):
            states += [] if any(_coincide(reference, other) for other in states) else [reference]
    warn_of_accuracy(TOO_NARROW, stacklevel=2)
    return states


def _search_outward(regularity: Regularity, grid: Grid, centre: Array, widths: Array) -> Iterator[Reference]:
    """Yield the equilibria in ever larger boxes about a narrow state, short of the grid's own."""
    box, cells = closer(regularity, grid, centre, widths).box, np.full(len(centre), SEARCH_CELLS[len(centre)])
    while (2 * lengths(box) < lengths(grid.box)).any():
        yield from (
            reference for reference in _search_in(regularity, box, cells, centre[None]) if not _is_lost(reference)
        )
        box = np.clip(centre[:, None] + NESTING * (box - centre[:, None]), grid.box[:, :1], grid.box[:, 1:])


def _search_about(regularity: Regularity, grid: Grid, spots: Array) -> list[Reference]:
    """Return the equilibria in the box of a grid, and in a small box about each place if no grid resolves them."""
    found = _search_in(regularity, grid.box, np.array(grid.shape), spots)
    least = np.full(grid.dimension, SEARCH_CELLS[grid.dimension])
    states = [reference for reference in found if not _is_lost(reference)]
    if len(states) == len(found) or not regularity.domain.free:
        return found
    cell = np.array(found[0].grid.spacing)[:, None]
    for box in [*(support(reference) for reference in found if _is_lost(reference)), *spots[:, :, None]]:
        near = _search_in(regularity, regularity.domain.clip(box + ZOOM * cell * SIDES), least, spots)
        states += [
            reference
            for reference in near
            if not (_is_lost(reference) or any(_coincide(reference, other) for other in states))
        ]
    warn_of_accuracy(TOO_FAR_APART, stacklevel=2)
    return states


def _search_in(regularity: Regularity, box: Array, cells: Array, spots: Array) -> list[Reference]:
    """Return the equilibria on a grid that holds and resolves them, without those that only its walls make."""
    domain, widenings = regularity.domain, 0
    states: list[Reference] = []
    for _ in range(REGRIDDINGS):
        regularity = regularity.covering(box)
        cells = affordable(np.maximum(cells, lengths(box) / regularity.spacing))
        grid = finer = Grid(box, cells.tolist(), domain.periods)
        held, pressed = [], False
        for reference in states_on(DiscreteEnergy(regularity, grid), spots=list(spots[inside(spots, box)])):
            if wall_mass(reference) >= HELD:
                pressed = True
                continue
            held.append(reference)
            if (finer := resolving(grid, [reference])) is not grid or (domain.free and _is_lost(reference)):
                break  # this grid would pin a copy of the state to cell after cell
        if finer is not grid:
            cells = np.array(finer.shape)
            continue
        if pressed and len(held) < len(states):  # the wider box has lost a state to its walls
            break
        states = held
        if not pressed or widenings == WIDENINGS:
            break
        box, widenings = domain.clip(box + lengths(box)[:, None] / 2 * SIDES), widenings + 1
        cells = np.where(domain.is_unbounded, 2 * cells, cells)
    return states


def _highest_between(one: Reference, other: Reference) -> Array:
    """Return a w between two stable states at which 𝓕 has a maximum along their line: a guess at the saddle.

    It is found by bisection on the slope, which is Cov(δw, w − field(m)).
    """
    line, low, high = other.w - one.w, 0.0, 1.0
    for _ in range(BISECTIONS):
        middle = Reference(one.energy, one.w + (share := (low + high) / 2) * line)
        rises = line @ (middle.weights * imbalance(middle)) < 0
        low, high = (share, high) if rises else (low, share)
    return middle.w


def _is_lost(reference: Reference) -> bool:
    return bool(bends(reference).max() > LOST)


def _coincide(one: Reference, other: Reference) -> bool:
    """Return whether equilibria on two grids have the same mean, to within a cell, and about the same spread."""
    (mean, spread), (other_mean, other_spread) = _bulk(one), _bulk(other)
    near = abs(mean - other_mean) < np.maximum(one.grid.spacing, other.grid.spacing)
    return bool(near.all() and np.allclose(spread, other_spread, rtol=SAME_SPREAD, atol=0))


def _bulk(reference: Reference) -> tuple[Array, Array]:
    points = np.array(reference.grid.measure(reference.mass).flat_points())
    mean = points @ reference.mass
    return mean, np.sqrt((points - mean[:, None]) ** 2 @ reference.mass)


def _blobs(grid: Grid, spots: Sequence[Array]) -> Iterator[Array]:
    """Yield the uniform masses, wide blobs spread through the box, and narrow ones at the spots."""
    yield np.full(grid.size, 1 / grid.size)
    sides = lengths(grid.box)
    for place in itertools.product(BLOB_PLACES[len(grid)], repeat=len(grid)):
        yield blob(grid, grid.box.mean(axis=1) + sides * place, BLOB * sides)
    for spot in spots:
        yield blob(grid, spot, 2 * np.array(grid.spacing))
