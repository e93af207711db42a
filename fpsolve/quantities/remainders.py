"""What a heavy tail holds beyond a box that follows no power of its size: waves, and features that no box reaches."""

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.run import Run
from fpsolve.formula.functions import Function, enclosed
from fpsolve.space.grid import SIDES, Grid, Side, lengths

RATIO = 1.06  # from one point on a ray to the next
RADII = RATIO ** np.arange(400)  # over the first of them
NEAR = 1e-2  # in lengths of the box: where the search for waves begins
ASIDE = 0.0137  # the same: rays pass beside the centre, where a factor of f may vanish
TURNS = 6  # a function with more maxima and minima along a ray oscillates
RIPPLE_SAFETY = 3.0  # the error, over the swing of the partial sums. Extrapolation magnifies the swing
SLOWEST, STEEPEST = 0.1, 30.0  # of q, where the mass beyond L falls like L⁻ᑫ. A steeper tail is light
SLACK, SLACK_POWER = 3.0, 0.5  # how far the changes of f may outgrow their power law, as a factor and in the power
FARTHEST = 1e30  # in lengths of the box


@np.errstate(all="ignore")
def wave_error(f: Function, first: Run, last: Run, row: int, table: Array) -> float:
    """Bound the part of a mean that oscillates with the size of the box, if f does. `table` is on the last grid.

    Where a tail is cut off at a density ρ, a wave of number k leaves about ρ/k, with a phase that no run shows.
    That is the swing of the partial sums of (g − ḡ) dμ, for the table g and the mass μ that the last box adds.
    If a wave is longer than the first box, all of μ counts.
    """
    box = lengths(first.grid.box)
    rays = {side: f(*_ray(first.grid, side, NEAR * box[side[0]])) for side in _sides(first)}
    waves = {side: values for side, values in rays.items() if _turns(values) > TURNS}
    if not waves:
        return 0.0
    added, table = _added_mass(first, last, row), table.reshape(last.grid.shape)
    parts, error = added * (table - (added * table).sum() / (added.sum() + 1e-300)), 0.0
    for (axis, end), values in waves.items():
        error += RIPPLE_SAFETY * np.ptp(np.cumsum(_outwards(parts, (axis, end), first, last)))
        if _turns(values[NEAR * RADII < 1]) < 2:
            error += _outwards(added, (axis, end), first, last).sum() * np.ptp(table)
    return float(error)


@np.errstate(all="ignore")
def feature_error(f: Function, first: Run, last: Run, row: int) -> float:
    """Bound what steps and bumps of f add to a mean, beyond the median R₀ of the mass μ that the last box adds.

    It is Σ sⱼ μ (Rⱼ/R₀)⁻ᑫ, where sⱼ is the change of f near Rⱼ in excess of the power law that it follows at R₀.
    """
    added, enclosure, error = _added_mass(first, last, row), enclosed([(1.0, f)], first.grid.dimension), 0.0
    for side, q in _powers(first, last).items():
        masses = np.cumsum(_outwards(added, side, first, last))
        points = _ray(first.grid, side, (1 + np.searchsorted(masses, masses[-1] / 2)) * last.grid.spacing[side[0]])
        excess = _excess(abs(np.diff(f(*points))))
        if enclosure:  # it sees a bump between the points
            segments = np.sort(np.stack([points.T[:-1], points.T[1:]], axis=2))
            excess = np.maximum(excess, _excess(np.diff(enclosure.over(segments)[0])[:, 0]))
        error += masses[-1] * (excess @ RADII[:-1] ** -q)
    return float(error)


@np.errstate(all="ignore")
def mass_beyond(f: Function, first: Run, last: Run, heights: Array) -> Array:
    """Bound for each height the mass that the first box has cut off on those sides where f may reach that height."""
    grid, domain = first.grid, first.reference.energy.regularity.domain
    enclosure, total = enclosed([(1.0, f)], grid.dimension), np.zeros(len(heights))
    space = domain.clip(grid.box + FARTHEST * np.diff(grid.box) * SIDES)
    for (axis, end), q in _powers(first, last).items():
        half = space.copy()
        half[axis, end + 1] = grid.box[axis].mean()
        highest = enclosure.over(half[None])[0][0, 1] if enclosure else np.inf
        total += ~(highest < heights) * _rim(first, (axis, end)) * grid.shape[axis] / q
    return total


def _sides(run: Run) -> tuple[Side, ...]:
    return run.reference.energy.regularity.domain.free_ends


def _rim(run: Run, side: Side) -> float:
    """Return the most mass that the cells on a side ever hold. A drift soon empties them."""
    logs = np.fmax(run.envelope, run.reference.log_mass if run.reference.is_steady else -np.inf)
    return float(np.exp(logs.reshape(run.grid.shape).take(side[1], side[0])).sum())


def _powers(first: Run, last: Run) -> dict[Side, float]:
    """Return q for each side with a heavy tail. The mass on the rim falls like L⁻ᑫ⁻¹."""
    growths = np.log(np.divide(last.grid.shape, first.grid.shape))
    falls = {side: (np.log(_rim(first, side)) - np.log(_rim(last, side))) / growths[side[0]] for side in _sides(first)}
    return {side: max(fall - 1, SLOWEST) for side, fall in falls.items() if fall - 1 < STEEPEST}


def _margins(first: Run, last: Run) -> Indices:
    """Return how many cells a larger box with the same cells adds at each end."""
    return np.asarray(np.rint(abs(last.grid.box - first.grid.box) / np.array(first.grid.spacing)[:, None]), np.int64)


def _added_mass(first: Run, last: Run, row: int) -> Array:
    """Return the mass that a larger box with the same cells adds to each. The two are matched at the peak."""
    inner = np.pad(first.masses[row].reshape(first.grid.shape), _margins(first, last))
    outer = last.masses[row].reshape(last.grid.shape)
    return np.asarray((outer - inner * outer.flat[inner.argmax()] / inner.max()).clip(0))


def _outwards(cells: Array, side: Side, first: Run, last: Run) -> Array:
    """Return the sums over the layers of cells of the last box, from the centre of the first to a side."""
    layers = np.moveaxis(cells, side[0], 0).reshape(cells.shape[side[0]], -1).sum(axis=1)
    count = _margins(first, last)[side] + (first.grid.shape[side[0]] + 1) // 2
    return np.asarray((layers if side[1] else layers[::-1])[-count:])


def _ray(grid: Grid, side: Side, nearest: float) -> Array:
    """Return as columns the points towards a side, from a distance on."""
    (axis, end), centre = side, grid.box.mean(axis=1)
    points = np.repeat((centre + ASIDE * lengths(grid.box))[:, None], len(RADII), axis=1)
    points[axis] = centre[axis] + (nearest if end else -nearest) * RADII
    return points


def _excess(changes: Array) -> Array:
    """Return by how much the changes along a ray exceed the power law of the first few. Overflows do not count."""
    changes = np.nan_to_num(changes, posinf=0.0)
    power = np.log(changes[1] / changes[0]) / np.log(RATIO) if changes[0] > 0 else 0.0
    law = SLACK * changes[:2].min() * RADII[:-1] ** (np.clip(power, 0, STEEPEST / 2) + SLACK_POWER)
    return np.asarray((changes - law).clip(0))


def _turns(values: Array) -> int:
    """Count the changes between rising and falling, apart from round-off."""
    changes = np.diff(values)
    return int(np.count_nonzero(np.diff(np.sign(changes[abs(changes) > 1e-9 * abs(values[1:])]))))
