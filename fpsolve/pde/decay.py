"""The decay rate: the limit of −d/dt log|log‖h_t‖_p|."""

from dataclasses import replace

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.norms import norm_ratios
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.schemes.march import Stepping, TooCostly

# By dimension: the e-folds by which the entropy is followed down, if need be in turn, and the tolerance over rtol.
DEPTHS = {1: (70.0, 400.0), 2: (40.0,), 3: (30.0,)}
LOOSER = {1: 10.0, 2: 1e3, 3: 1e4}
SHARES = 2.0 ** np.arange(-5, 1)  # of the last time
MORE_CELLS = 6  # than the flow itself needed
UNSETTLED = "the rate has not settled; a slower mode may be hidden in the error of the start"
NO_DECAY = "the flow shows no exponential decay that can be followed"


def decay_rates(path: Trajectory, p: Array, gap: Estimate, looser: float | None = None) -> Estimate:
    """Return the rate for each exponent, from the mean rates between times that double.

    Once h is in L², no rate is below twice the spectral `gap`. A bar that is in doubt reaches down to that, or else
    to zero. The norms are solved for to `looser` times the rtol of the flow.
    """
    value, error, reasons = np.full(len(p), np.nan), np.full(len(p), np.nan), np.full(len(p), NO_DECAY, dtype=object)
    least, tails = 2 * np.nan_to_num(max(np.real(gap.value) - gap.error, 0.0)), path.solution.tails
    fastest = 2 * (np.real(gap.value) + gap.error)
    d = path.solution.domain.dimension
    rtol, pending = min((looser or LOOSER[d]) * path.solution.rtol, 0.01), np.arange(len(p))
    for depth in DEPTHS[d]:
        if not len(pending) or (end := _time_to_fall(path, depth)) is None:
            break
        times, again = end * SHARES, []
        in_l2 = tails is None or tails.finite_norms(times[-1:], np.zeros(1, np.int64), np.full(1, 2.0))[0][0]
        slowest = least if in_l2 else 0.0
        # A mode that only the grid excites never converges, and would use up all the work that is allowed.
        moments, most = np.arange(len(times)).repeat(len(pending)), MORE_CELLS * path.solution.finest.grid.size
        norms, doubts, causes = path.at(times, rtol).norms_at(moments, np.tile(p[pending], len(times)), most)
        for column, k in enumerate(pending):
            own = slice(column, None, len(pending))
            found = limit_of_slopes(times, norms[own], doubts[own])
            if found is None:
                if np.isnan(value[k]):
                    reasons[k] = "the norm stays infinite or zero" if np.isinf(norms[own][-1]) else causes[own][-1]
                continue
            rate, bar, followed, settled = found
            # Only a symmetry keeps the slowest mode out for certain.
            trusted = settled and followed and (bool(path.solver.mirrors) or rate - bar <= fastest)
            bar += 0.0 if trusted else abs(rate - slowest)
            if not error[k] <= bar:
                value[k], error[k], reasons[k] = rate, bar, "" if trusted else UNSETTLED
            if followed and bar > rtol * rate:
                again.append(k)
        pending = np.array(again, dtype=int)
    return Estimate(value, error, np.where(np.isnan(value) & (reasons == ""), NO_DECAY, reasons))


def limit_of_slopes(times: Array, norms: Array, doubts: Array) -> tuple[float, float, bool, bool] | None:
    """Return the last mean rate, its bar, whether the last time is resolved, and whether the rates converge."""
    known = np.flatnonzero(np.isfinite(norms) & (doubts < 0.05 * norms))
    if len(known) < 3:
        return None
    spans, slack = np.diff(times[known]), -np.log1p(-doubts[known] / norms[known])
    rates, bars = -np.diff(np.log(norms[known])) / spans, (slack[1:] + slack[:-1]) / spans
    changes = abs(np.diff(rates))
    # Changes that go on shrinking by s < 0.6 add up to s/(1 − s) < 2.5 s times the last.
    shrink = changes[-1] / (changes[-2] + 1e-300) if len(changes) > 1 else 1.0
    settled = changes[-1] <= 2 * (bars[-1] + bars[-2]) or shrink < 0.6
    bar = bars[-1] + np.clip(5 * shrink, 0.25, 2.0) * changes[-1]
    return rates[-1], bar, known[-1] == len(times) - 1, bool(settled)


def _time_to_fall(path: Trajectory, depth: float) -> float | None:
    """Return about when the entropy is e^(−depth) times its size at the start, by crude runs that grow longer."""
    run = path.solution.finest
    if run.departure < 1e-11:
        return None
    end, goal = 100 * min(run.grid.spacing) ** 2 / run.reference.energy.diffusion, depth - 2 * np.log(run.departure)
    for _ in range(25):
        times = end * np.arange(1, 17) / 16
        try:
            trial = replace(path.solver, times=times).run(run.grid, Stepping(0.02, 3, budget=2e8))
        except TooCostly:
            return None
        falls = -np.log(norm_ratios(trial.reference.log_mass, trial.phi, np.arange(16), np.ones(16)) + 1e-300)
        if falls[-1] > goal:
            if falls[0] < goal:
                return float(np.interp(goal, falls, times))
            end /= 8
        else:
            end *= 4
    return None
