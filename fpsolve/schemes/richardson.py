"""Richardson extrapolation over grids, with a bound on what is left."""

from functools import cache

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.convergence import best_limits

WINDOW = 7  # grids in one extrapolation
UNSHOWN = 4.0  # the coefficient assumed of a power that the grids are too few to show
UNSETTLED = 0.5  # a change of the logarithm over the last three grids, beyond which a linear bound is not believed
CLEAR = 1e-3  # the relative noise of a value below which its logarithm means something
DISTINCT = 1e-3  # powers that are closer count as one
ROUNDING = 2e-16

Rules = tuple[tuple[tuple[float, ...], tuple[float, float, float]], ...]

# The powers of the spacing that a rule removes, and the multiples of its last three changes that its error
# bound is at least. A rule with few powers can pause at a turning point, so it has to have been still for longer.
_EVEN, _BOLD, _WARY = tuple(range(2, 2 * WINDOW, 2)), (2.0, 0.15, 0.0), (4.0, 3.0, 0.5)
SMOOTH_RULES = (((), _WARY), (_EVEN, _BOLD), (_EVEN[:2], _WARY))
# Layers at a wall, where the start need not meet the boundary condition, slow the last digits down.
WALL_RULES = (((), _WARY), (_EVEN, (2.0, 0.8, 0.0)), (_EVEN[:2], _WARY))
# The kinetic scheme is of fifth order, and has every power from there on. Sums over cells can add even ones.
TRANSPORT_RULES = (((), _WARY), ((5, 6, 7), (2.0, 0.5, 0.0)), ((5,), (3.0, 0.8, 0.0)), ((2, 4, 5, 6), _WARY))
BLURRED_TRANSPORT_RULES = (((), _WARY), ((2, 4), _WARY), ((2, 4, 5, 6), _WARY), ((2, 4, 5, 6, 7, 8), (3.0, 0.8, 0.0)))
ROUGH_RULES = tuple((powers, _WARY) for powers in ((), _EVEN, _EVEN[:1], (2, 3, 4), (2, 3, 4, 5, 6), (1, 2, 3, 4)))


@cache
def rough_rules(leading: tuple[float, ...]) -> Rules:
    """Return the rules for rough problems, with more for errors whose series begin at other `leading` powers."""
    if not leading:
        return ROUGH_RULES
    series = {2.0, 3.0, 4.0, 5.0, 6.0} | {q + k for q in leading for k in range(WINDOW)}
    powers: list[float] = []
    for q in sorted(series | {q + r for q in leading for r in leading}):
        powers += [q] * (not powers or q - powers[-1] > DISTINCT)
    chosen = {tuple(powers[:3]), tuple(powers[:5]), (1.0, *(q for q in powers[:4] if abs(q - 1) > DISTINCT))}
    return ROUGH_RULES + tuple((one, _WARY) for one in sorted(chosen))


def extrapolate(
    cells: tuple[int, ...], values: Array, noise: Array, scale: Array, chosen: Rules, logarithmic: bool
) -> tuple[Array, Array]:
    """Return the limits of values on grids of growing `cells`, and bounds on their errors.

    `noise` is the round-off of one value. If `logarithmic`, the logarithm is tried as well: of a decaying
    value it is the rate, not the value, that has a small error.
    """
    rules = _rules(cells, chosen)
    limit, bound = best_limits(values, *rules, noise, scale)
    # The series in the spacing is in effect one in ε, the share of the scale that is extrapolated. Where that is not
    # small, its sums can agree by chance, so the first power that the grids cannot show bounds the error from below.
    with np.errstate(all="ignore"):
        share = np.minimum(abs(limit - values[-1]) / scale, 1.0)
        bound = np.fmax(bound, UNSHOWN * abs(limit - values[-1]) * share ** (min(len(cells), WINDOW) - 2))
    if logarithmic:
        with np.errstate(all="ignore"):
            logs = np.log(values / values[-1])
            relative = noise / abs(values[-1]) + ROUNDING * abs(logs).max(axis=0)
            log_limit, log_bound = best_limits(logs, *rules, relative, np.ones(len(scale)))
            other = values[-1] * np.exp(log_limit)
            other_bound = abs(other) * np.expm1(log_bound)
            better = (other_bound < bound) | ((abs(logs[-3]) > UNSETTLED) & (relative < CLEAR))
            limit, bound = np.where(better, other, limit), np.where(better, other_bound, bound)
    return limit, bound


@cache
def _rules(cells: tuple[int, ...], chosen: Rules) -> tuple[Array, Array, Array]:
    """Return the weights of each rule on the last four windows of grids, its floor, and the steps in log h."""
    count = len(cells)
    spacings, weights = cells[-1] / np.array(cells), np.zeros((len(chosen), 4, count))
    for k, (powers, _) in enumerate(chosen):
        for row, end in enumerate(range(count - 3, count + 1)):
            used = min(len(powers) + 1, end)
            moments = spacings[end - used : end] ** np.array([0, *powers[: used - 1]])[:, None]
            weights[k, row, end - used : end] = np.linalg.solve(moments, np.eye(used)[0])
    return weights, np.array([floor for _, floor in chosen]), np.diff(np.log(cells[-4:]))
