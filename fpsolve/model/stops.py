"""The times on which steps must end, so that none spans a switch or passes over a pulse.

A step sees the coefficients at a few times only. So they are surveyed in time as potentials are in space.
"""

import math
from itertools import pairwise

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.functions import Function
from fpsolve.model.problem import Problem
from fpsolve.space.features import NEGLIGIBLE, roundest
from fpsolve.space.grid import Measure, lengths, scattered
from fpsolve.space.lines import ROUND_OFF, SHIFT, Lines, spread_of, stretches_in

SHARP = 1e-11  # of the whole time: how well a switch is located
PROBES = 24  # places at which a function's history is sampled
EDGE_PIECES = 8  # of the time in which an edge moves through the box, or a spot comes and goes
SAMPLES = 32_768  # times at which a callable is sampled, which takes a few tenths of a second
MOST_WINDOWS, SHORTER = 3, 4.0  # earlier times up to which it is sampled again, each this many times below the last
DEGREE, MISFIT = 10, 1e-7  # between two stops, its samples are a polynomial in t to within this
PULSE_PIECES = 16  # of a narrow pulse among its samples
VIEWS = 8  # times at which space is surveyed, besides those between the stops
PULSE_MARGIN = 10  # times SHARP: a shorter pulse could lose a stop, and is refused


@np.errstate(all="ignore")
def stops_for(problem: Problem, box: Array, times: Array) -> Array:
    """Return the stops before the last of the output times, for coefficients within a box."""
    end, found = float(times[-1]), list[float]()
    probes = Measure(tuple(_probes(box)), np.full(PROBES, 1 / PROBES), (0.0,) * len(box))
    mean = lambda f: (problem.typical or probes).expect(f.at(SHIFT * end))  # noqa: E731
    histories = [(f.given(mean), box) for f in problem.functions if f.timed]
    if isinstance(problem.schedule, Function):
        histories.append((problem.schedule, box[:1]))
    for f, own in histories if end else ():
        enclosure = f.history(len(own))
        found += _enclosed_stops(f, enclosure, own, end) if enclosure else _sampled_stops(f, own, times)
    stops = np.unique(found)
    stops = stops[np.diff(stops, prepend=0.0) > SHARP * end]
    return np.asarray(stops[(stops > 0) & (stops < end * (1 - SHARP))])


def views_for(stops: Array, end: float) -> Array:
    """Return a few times that show the coefficients: spread over the whole time, and between the stops."""
    ends = np.concatenate([[0.0], stops, [end]])
    middles = (ends[:-1] + (1 - SHIFT) * np.diff(ends))[:: 1 + len(stops) // (4 * VIEWS)]
    return np.unique(np.concatenate([[0.0, end], end * np.arange(SHIFT, VIEWS) / VIEWS, middles]))


def _enclosed_stops(f: Function, enclosure: Enclosure, box: Array, end: float) -> list[float]:
    """Return each switch of a formula, and cuts that resolve each of its pulses and waves."""
    size = spread_of(f.course(*_probes(box))(views_for(np.empty(0), end)))
    cuts, switches = list[float](), list[tuple[float, float]]()
    for place in enclosure.sharp_places(np.vstack([[0.0, end], box]), NEGLIGIBLE * size):
        (lo, hi), cell = place.box[0].tolist(), float(lengths(place.cells[0])[0])
        if cell == end:
            continue
        if not place.singular:
            cuts += np.linspace(lo, hi, 1 + math.ceil((hi - lo) / cell)).tolist()
        elif place.finished:
            switches.append((lo, hi))
        elif (lengths(place.cells[0])[1:] < lengths(box)).any():
            cuts += np.linspace(lo, hi, 1 + EDGE_PIECES).tolist()
        else:
            raise InputError(f"{f.role} switches too often up to t = {end:g}; solve up to an earlier time")
    for (a, b), (c, d) in pairwise(sorted(switches)):
        if 4 * max(b - a, d - c) < c - b < PULSE_MARGIN * SHARP * end:
            raise InputError(f"{f.role} has a pulse at t = {b:g} that is too short beside t = {end:g}; lengthen it")
    return cuts + [roundest(lo, hi) for lo, hi in switches]


def _sampled_stops(f: Function, box: Array, times: Array) -> list[float]:
    """Return cuts at whatever the samples of a callable show, and between which they are polynomials."""
    end, course, weights = float(times[-1]), f.course(*_probes(box)), 1.5 + np.sin(np.arange(PROBES))
    windows, cuts = [end], list[float]()
    for t in times[::-1].tolist():
        windows += [t] * (0 < SHORTER * t <= windows[-1])
    for last in {end, *windows[-MOST_WINDOWS:]}:
        lines = Lines(lambda t: course(np.clip(t, 0.0, end)) @ weights, np.empty((1, 1)), 0, None)
        t, table, noise = lines.sample(0.0, last, SAMPLES)
        own = []
        for centre, radius in lines.close_in(stretches_in(t, table, noise), end):
            own += (centre + radius * np.linspace(-1, 1, 1 + PULSE_PIECES if radius else 1)).tolist()
        cuts += own + _polynomial_pieces(t, table[0], own)
    return cuts


def _polynomial_pieces(t: Array, values: Array, cuts: list[float]) -> list[float]:
    """Return the further cuts, between which the samples lie on polynomials."""
    allowed, more = MISFIT * np.ptp(values) + ROUND_OFF * abs(values).max(), []
    pieces = np.split(np.arange(len(t)), t.searchsorted(np.sort(cuts)))
    while pieces:
        if len(piece := pieces.pop()) > 2 * DEGREE:
            fit = np.polynomial.Chebyshev.fit(t[piece], values[piece], DEGREE)
            if abs(fit(t[piece]) - values[piece]).max() > allowed:
                pieces += np.array_split(piece, 2)
                more.append(float(t[pieces[-1][0]]))
    return more


def _probes(box: Array) -> Array:
    """Return points all over a box, as columns. They crowd towards its middle, where the mass is."""
    offsets = (2 * scattered(len(box), PROBES + 1)[:, 1:] - 1) ** 3
    return np.asarray(box.mean(axis=1, keepdims=True) + lengths(box)[:, None] / 2 * offsets)
