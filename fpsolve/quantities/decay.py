"""The decay rate: the limit of −(1/t) log|log‖h_t‖_p|."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np

from fpsolve.arrays import Array
from fpsolve.kernels.norms import norm_ratios
from fpsolve.measures.estimate import Estimate
from fpsolve.quantities.table import Estimating
from fpsolve.quantities.trajectory import Trajectory
from fpsolve.schemes.march import Stepping, TooCostly

# By dimension: the e-folds by which the entropy is followed down, if need be in turn, and the tolerance over rtol.
DEPTHS = {1: (70.0, 400.0), 2: (40.0,), 3: (30.0,)}
LOOSER = {1: 10.0, 2: 1e3, 3: 1e4}
SHARES = 2.0 ** np.arange(-5, 1)  # of the last time
LOOSEST = 0.01  # the tolerance of the norms, however large rtol is
RESOLVED = 0.05  # the relative error up to which a norm gives a slope
SHRINKING = 0.6  # changes of the slope that fall by this factor, or faster, converge
LAST_CHANGES = (0.25, 2.0)  # the least and the most that the bar takes of the last change
CRUDE = Stepping(0.02, 3, budget=2e8)  # for the runs that only find how long to solve
FIRST_TRIAL = 100  # the length of the first of those, in times to diffuse across a cell
TRIAL_TIMES, MOST_TRIALS = 16, 25  # in each of those runs, and of the runs, which span 4²⁵ in time
MORE_CELLS = 6  # than the flow itself needed
UNSETTLED = "the rate has not settled; a slower mode may be hidden in the error of the start"
NO_DECAY = "the flow shows no exponential decay that can be followed"
HEAVY = "heavy tails may decay more slowly than any mode of the spectrum"

# For flows that may oscillate.
WINDOW = np.linspace(0.25, 1, 13)  # the shares of the last time at which the norms are taken
WINDOW_DEPTH = {1: 70.0, 2: 28.0, 3: 28.0}  # in e-folds of the entropy; in 2D, 40 took four to ten times as long
WINDOW_RTOL = 0.01  # of those norms; at 0.05 those of an overdamped kinetic well showed no convergence
SWING = 12.0  # e-folds across the window: a factor (t − t₀)⁴, or a slow cos⁴ωt, tilts the envelope by up to 10.2
HIGHEST_POWER = 4  # of t in a norm: t² at critical damping, and its square if a symmetry hides that mode
CHORD = 0.5  # the share of the window over which errors of the norms are taken to tilt the envelope
RATE_COUNTS = (3, 6, 12)  # of the spectrum, asked for in turn until they pass the rate that is seen
ASYMMETRY = 1e-9  # relative to φ: more than this is not round-off

Spectrum = Callable[[int], Estimate]  # the slowest rates of the linearised flow


def decay_rate(path: Trajectory, _: Estimating, p: Array, spectrum: Spectrum) -> Estimate:
    """Return the rate for each exponent."""
    if path.no_limit:
        return Estimate(np.nan * p, np.nan, path.no_limit)
    if path.solution.equation.is_reversible:
        rates, excluded = decay_rates(path, p, spectrum(1)[0]), min(_excluded_modes(path), RATE_COUNTS[-1])
        return _down_to(rates, spectrum(excluded + 1)[excluded]) if path.solver.mirrors else rates
    if path.solution.tails is not None and path.solution.tails.heavy:
        return Estimate(np.nan * p, np.nan, HEAVY)
    value, error, reasons = np.full(len(p), np.nan), np.full(len(p), np.nan), np.full(len(p), NO_DECAY, dtype=object)
    if (end := _time_to_fall(path, WINDOW_DEPTH[path.solution.domain.dimension])) is None:
        return Estimate(value, error, reasons)
    times, moments = end * WINDOW, np.arange(len(WINDOW)).repeat(len(p))
    most = MORE_CELLS * path.solution.finest.grid.size
    late = path.at(times, WINDOW_RTOL)
    norms, doubts, causes = late.norm_ratios_at(moments, np.tile(p, len(times)), most)
    for k in range(len(p)):
        own = slice(k, None, len(p))
        if seen := envelope_rate(times, norms[own], doubts[own]):
            low, high, reasons[k] = _among_rates(late, spectrum, *seen)
            value[k], error[k] = (low + high) / 2, (high - low) / 2
        else:
            reasons[k] = "the norm stays infinite or zero" if np.isinf(norms[own][-1]) else causes[own][-1] or NO_DECAY
    return Estimate(value, error, reasons)


def _down_to(rates: Estimate, allowed: Estimate) -> Estimate:
    """Return rates whose bars reach down to twice the slowest mode that a symmetry allows, if they lie above it."""
    low, high = 2 * max(float(allowed.value - allowed.error), 0.0), 2 * float(allowed.value + allowed.error)
    hidden = rates.value - rates.error > high
    error = np.where(hidden, rates.value - low, rates.error)
    return Estimate(rates.value, error, np.where(hidden, UNSETTLED, rates.reasons))


def envelope_rate(times: Array, norms: Array, doubts: Array) -> tuple[float, float, bool] | None:
    """Return bounds on r for norms like e^(−rt) times powers of t and waves, and whether the last times are resolved.

    The rate seen is the slope, at the middle, of the least concave function above the logarithms. A factor tᵏ tilts
    it by at most √(8k × their spread about a straight line), in e-folds across the window.
    """
    known = np.isfinite(norms) & (doubts < norms / 2)
    if known.sum() < len(times) / 3:
        return None
    t, logs, slack = times[known], np.log(norms[known]), -np.log1p(-(doubts[known] / norms[known]).max())
    span, middle = t[-1] - t[0], (t[0] + t[-1]) / 2
    slopes = (logs[t > middle] - logs[t <= middle, None]) / (t[t > middle] - t[t <= middle, None])
    rate = -float(slopes.max(axis=1).min())
    spread = np.ptp(logs - np.polyval(np.polyfit(t - middle, logs, 1), t - middle))
    bar = (min(np.sqrt(8 * HIGHEST_POWER * spread), SWING) + 2 * slack / CHORD) / span
    return rate - bar, rate + bar, bool(known[-2:].any())


def _among_rates(
    path: Trajectory, spectrum: Spectrum, low: float, high: float, followed: bool
) -> tuple[float, float, str]:
    """Narrow the bounds on a rate to those values of 2 Re λ that lie between them, and say why if it is in doubt."""
    for count in RATE_COUNTS:
        rates = spectrum(count)
        lows, highs = 2 * (rates.value.real - rates.error), 2 * (rates.value.real + rates.error)
        if not lows[-1] <= high:
            break
    if np.isnan(lows[0]):  # then nothing bounds the rate from below
        return 0.0, high, UNSETTLED
    within = (lows <= high) & (highs >= low)
    if not within.any():
        return max(min(low, lows[0]), 0.0), max(high, highs[0]), UNSETTLED
    high = highs[within].max() if lows[-1] > high else max(high, highs[within].max())
    first = min(_excluded_modes(path) if followed else 0, int(within.argmax()))
    return (lows[first], high, "") if within[first] else (max(lows[first], 0.0), high, UNSETTLED)


def _excluded_modes(path: Trajectory) -> int:
    """Return how many of the slowest modes a symmetry of the flow keeps out. Any other may be present, if faintly.

    A reflection excludes one mode for each axis and species, that of the mean. A k-th of a turn: 2(k − 1) waves.
    """
    run, equation = path.solution.finest, path.solution.equation
    phi, d = np.array([one.phi for one in run.species]).reshape(-1, *run.grid.shape), run.grid.dimension
    noise, mirrored, waves_left_out = ASYMMETRY * abs(phi).max(), bool(path.solver.mirrors), 0
    if equation.populations is not None:  # whose steps are not projected onto their symmetries
        mirrors = (axes for count in range(1, d + 1) for axes in combinations(range(1, d + 1), count))
        mirrored = any(abs(phi - np.flip(phi, axes)).max() <= noise for axes in mirrors)
    for axis in 1 + np.flatnonzero(run.grid.periods):
        waves = abs(np.fft.rfft(np.moveaxis(phi, axis, 0), axis=0, norm="forward"))
        fold = int(np.gcd.reduce(np.flatnonzero(waves.reshape(len(waves), -1).max(axis=1) > noise)))
        waves_left_out += 2 * (fold - 1) if fold else len(waves)
    means = d if equation.friction is None else len(equation.domain.free)
    return len(run.species) * max(means * mirrored, waves_left_out + mirrored * bool(waves_left_out))


def decay_rates(path: Trajectory, p: Array, gap: Estimate, looser: float | None = None) -> Estimate:
    """Return the rates of a gradient flow, whose slopes settle, from their means between times that double.

    Once h is in L², no rate is below twice the spectral `gap`. A bar that is in doubt reaches down to that, or else
    to zero. The norms are solved for to `looser` times the rtol of the flow.
    """
    value, error, reasons = np.full(len(p), np.nan), np.full(len(p), np.nan), np.full(len(p), NO_DECAY, dtype=object)
    least, tails = 2 * np.nan_to_num(max(np.real(gap.value) - gap.error, 0.0)), path.solution.tails
    fastest = 2 * (np.real(gap.value) + gap.error)
    d = path.solution.domain.dimension
    rtol, pending = min((looser or LOOSER[d]) * path.solution.rtol, LOOSEST), np.arange(len(p))
    for depth in DEPTHS[d]:
        if not len(pending) or (end := _time_to_fall(path, depth)) is None:
            break
        times, again = end * SHARES, []
        in_l2 = tails is None or tails.finite_norms(times[-1:], np.zeros(1, np.int64), np.full(1, 2.0))[0][0]
        slowest = least if in_l2 else 0.0
        # A mode that only the grid excites never converges, and would use up all the work that is allowed.
        moments, most = np.arange(len(times)).repeat(len(pending)), MORE_CELLS * path.solution.finest.grid.size
        norms, doubts, causes = path.at(times, rtol).norm_ratios_at(moments, np.tile(p[pending], len(times)), most)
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
    known = np.flatnonzero(np.isfinite(norms) & (doubts < RESOLVED * norms))
    if len(known) < 3:
        return None
    spans, slack = np.diff(times[known]), -np.log1p(-doubts[known] / norms[known])
    rates, bars = -np.diff(np.log(norms[known])) / spans, (slack[1:] + slack[:-1]) / spans
    changes = abs(np.diff(rates))
    # Changes that go on shrinking by s add up to s/(1 − s) times the last. The bar is twice that.
    shrink = changes[-1] / (changes[-2] + 1e-300) if len(changes) > 1 else 1.0
    settled = changes[-1] <= 2 * (bars[-1] + bars[-2]) or shrink < SHRINKING
    bar = bars[-1] + np.clip(2 * shrink / (1 - SHRINKING), *LAST_CHANGES) * changes[-1]
    return rates[-1], bar, known[-1] == len(times) - 1, bool(settled)


def _time_to_fall(path: Trajectory, depth: float) -> float | None:
    """Return about when the entropy is e^(−depth) times its size at the start, by crude runs that grow longer."""
    run = path.solution.finest
    if run.starts_at_limit:
        return None
    end = FIRST_TRIAL * min(run.grid.spacing) ** 2 / run.reference.energy.diffusion
    goal, rows = depth - 2 * np.log(run.departure), np.arange(TRIAL_TIMES)
    for _ in range(MOST_TRIALS):
        times = end * (rows + 1) / TRIAL_TIMES
        try:
            trial = replace(path.solver, times=times).run(run.grid, CRUDE)
        except TooCostly:
            return None
        falls = -np.log(norm_ratios(trial.reference.log_mass, trial.phi, rows, np.ones(TRIAL_TIMES)) + 1e-300)
        if falls[-1] > goal:
            if falls[0] < goal:
                return float(np.interp(goal, falls, times))
            end /= TRIAL_TIMES / 2
        else:
            end *= 4
    return None
