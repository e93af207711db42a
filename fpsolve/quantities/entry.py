"""The entry time: the time from which log‖h_t‖_p is finite. The tails decide it, since on a grid every norm is."""

from collections.abc import Callable
from functools import cache

import numpy as np

from fpsolve.arrays import Array
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.table import Estimating
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.tails.tails import Tails

SCAN = 10.0 ** np.arange(-30, 31)  # the first stands for every earlier positive time, and the last for every later one
BISECTIONS = 40  # of a decade, which leave a relative 1e-11


def entry_time(path: Trajectory, _: Estimating, p: Array) -> Estimate:
    """Return for each exponent the least T such that log‖h_t‖_p is finite at all t > T."""
    tails = path.solution.tails
    if path.no_limit:
        return Estimate(np.nan * p, np.nan, path.no_limit)
    if any(wall.is_natural for wall in path.solver.regularity.walls):
        return Estimate(np.nan * p, np.nan, path.doubt)
    if tails is None:  # without tails, h is bounded above and below at every positive time
        return Estimate(np.zeros(len(p)), 0.0)
    value, error, reasons = np.full(len(p), np.nan), np.full(len(p), np.nan), np.full(len(p), "", dtype=object)
    for k, exponent in enumerate(p.tolist()):
        earliest, latest = _bounds(tails, path.solution.times, exponent)
        if latest < np.inf:
            value[k], error[k] = (earliest + latest) / 2, (latest - earliest) / 2
        elif earliest == np.inf:
            value[k], error[k], reasons[k] = np.inf, 0.0, f"the norm stays {'infinite' if exponent > 1 else 'zero'}"
        else:
            reasons[k] = tails.doubt
    return Estimate(value, error, reasons)


def _bounds(tails: Tails, times: Array, p: float) -> tuple[float, float]:
    """Return the last time at which log‖h‖_p is certainly infinite, and that from which it is certainly finite."""

    @cache
    def judged(t: float) -> tuple[bool, bool]:
        # Tails that move with the mean field are followed through the flow's own times.
        stops = np.append(times[times < t] if len(tails.measures) > 1 else [], t)
        finite, infinite = tails.finite_norms(stops, np.array([len(stops) - 1]), np.array([p]))
        return bool(finite[0]), bool(infinite[0] and not finite[0])

    scan = np.union1d(SCAN, times[times > 0]).tolist()
    return _last_time(lambda t: judged(t)[1], scan)[0], _last_time(lambda t: not judged(t)[0], scan)[1]


def _last_time(holds: Callable[[float], bool], scan: list[float]) -> tuple[float, float]:
    """Bracket the last time at which something holds. That is 0 if it never does, and infinite if it never ends."""
    after = np.inf
    for before in reversed(scan):
        if holds(before):
            break
        after = before
    else:
        return 0.0, 0.0
    if after == np.inf:
        return np.inf, np.inf
    for _ in range(BISECTIONS):
        middle = (before + after) / 2
        before, after = (middle, after) if holds(middle) else (before, middle)
    return before, after
