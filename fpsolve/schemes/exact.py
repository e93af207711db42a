"""Marching a flow without a mean field exactly in time, where that is cheaper than steps."""

import math

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.flux import slope
from fpsolve.kernels.motion import FADED, System
from fpsolve.kernels.motions.linear import FLOOR, ExactRecord, Walk, propagate
from fpsolve.kernels.stepper import new_record
from fpsolve.output.progress import pulse

SPARE = 1.05  # Λ over the fastest rate of leaving a cell, so that no entry of P is a small difference
# The sum at time t averages over about √(Λt) sweeps. So h is smooth in √(Λt), on a scale of ½ at least.
STRIDE = 2.0  # in √(Λt), between the times at which h is looked at
LONGEST, HIGHEST = 400.0, 280.0  # Λt of one series, and φ at the start: e to their sum is still a float
SPREADS, MORE_TERMS = 7.0, 10.0  # the terms that a series takes beyond Λt: in its roots, and at least
CUTOFF = 1e-6  # of the tolerance: what all series together leave out
MAGNIFIED = 30.0  # what extrapolation may make of an error that differs from grid to grid
EPSILON = 1e-16
CLEAR = 1e17  # of the floor: an h that owes nothing to it
MOST_CHANGE = 1e3  # of the mass in one series. Beyond it, 1 + surplus would lose its digits


class NeedsSteps(Exception):
    """A flow cannot be marched exactly on this grid."""


@np.errstate(all="ignore")
def march_exactly(
    system: System, phi: Array, times: Array, tolerance: float, most_sweeps: float, growth: Array | float = 0.0
) -> ExactRecord:
    """Take φ to the last of the `times`, in place, under the fluxes and a rate of `growth` in each cell.

    Raise `NeedsSteps` if that takes too many sweeps, or more range or digits than floats have. Infinitely many sweeps
    are for a second look at a flow that has been solved, which is not refused.
    """
    if not phi.max() < HIGHEST:
        raise NeedsSteps
    walk, fastest = _walk(system, growth)
    if not 0 < fastest * times[-1] < most_sweeps:
        raise NeedsSteps
    ends = np.union1d(_looks(fastest * times[-1]) / fastest, times)
    spans = fastest * np.diff(ends, prepend=0.0)
    sweeps = np.cumsum(spans + SPREADS * np.sqrt(spans) + MORE_TERMS)
    if sweeps[-1] > most_sweeps:
        raise NeedsSteps
    rows, cutoff = np.full(len(ends), -1), max(CUTOFF * tolerance / len(ends), EPSILON)
    rows[ends.searchsorted(times)] = np.arange(len(times))
    kept = np.empty((len(times), len(phi)))
    gains, highest, offsets, least = propagate(walk, system.mass, system.mirrors, phi, spans, rows, cutoff, kept)
    pulse()
    first_near = int((offsets[rows >= 0] == 0).sum())
    far, near = kept[:first_near], kept[first_near:]
    error = MAGNIFIED * cutoff * len(ends) + EPSILON * math.sqrt(sweeps[-1]) * (1 + MAGNIFIED / least)
    in_range = far.min(initial=1.0) > CLEAR * FLOOR and abs(np.log(gains)).max() < math.log(MOST_CHANGE)
    if most_sweeps < np.inf and not (in_range and error < tolerance):
        raise NeedsSteps
    np.log(far, out=far)
    np.log1p(near, out=near)
    near[abs(near).max(axis=1, initial=0.0) < FADED] = 0.0
    phi[:] = kept[-1]
    clock = new_record(times[-1], np.inf, phi, 0, 0).clock
    clock["largest_error"] = error
    return ExactRecord(clock, kept, np.log(highest) + system.log_mass, ends, gains[:, None] - 1, np.empty(0))


def _looks(last: float) -> Array:
    """Return the values of Λt, short of the last, at which one series ends and the next begins."""
    turn = min(last, (LONGEST / (2 * STRIDE)) ** 2)
    return np.append(np.arange(0.0, math.sqrt(turn), STRIDE)[1:] ** 2, np.arange(turn, last, LONGEST))


def _walk(system: System, growth: Array | float) -> tuple[Walk, float]:
    """Return P and Λ. The couplings and φ′ at φ = 0 are c and s."""
    links, (d, size) = system.links, system.links.rate.shape
    zeros, sources, shares = np.zeros(size), np.empty(size), np.empty((2, d, size))
    slope(links, zeros, zeros, sources, shares, np.empty((2, size)))
    sources += growth
    fastest = SPARE * float((shares.sum(axis=(0, 1)) + abs(sources)).max())
    shares /= fastest
    seams: list[Indices] = [np.empty((0, 2), dtype=np.int64)]
    seam_shares = [np.empty(0)]
    for axis, (cells, stride, wraps) in enumerate(links.layout.tolist()):
        if wraps:
            first, last = np.arange(size).reshape(-1, cells, stride)[:, [0, -1]].swapaxes(0, 1).reshape(2, -1)
            seams += [np.column_stack([last, first]), np.column_stack([first, last])]
            seam_shares += [shares[0, axis, last], shares[1, axis, first]]
            shares[0, axis, last] = shares[1, axis, first] = 0.0
    own, strides = 1 + sources / fastest, links.layout[:, 1].copy()
    return Walk(strides, shares, own, np.concatenate(seams), np.concatenate(seam_shares), bool(sources.any())), fastest
