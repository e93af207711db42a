"""Upper bounds on a function, its slope and its curvature, from differences of its values.

A difference quotient is an average of the derivative, so it sees kinks, and never overshoots. Each search closes in on
the largest one, and then adds a margin. What keeps growing, at a point or far away, is infinite.
"""

import math
from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array

ROUND_OFF = 8 * float(np.finfo(float).eps)
MARGIN = 1e-3  # relative; also the change at which a search has settled
HUGE = 1e150
FAR = 1e9  # in units of the problem's length, where sampling ends
PEAKS = 3  # local maxima that are followed
Line = Callable[[Array], Array]
Score = Callable[[Array, Array], Array]  # of places and steps, with the coordinates on the last axis


def quotients(x: Array, values: Array, order: int) -> tuple[Array, Array]:
    """Return order! times the divided differences along the last axis, and bounds on their round-off."""
    noise = ROUND_OFF * abs(values)
    for k in range(1, order + 1):
        width = (x[..., k:] - x[..., :-k]) / k
        values, noise = np.diff(values) / width, (noise[..., 1:] + noise[..., :-1]) / width
        if k == 1:
            noise += ROUND_OFF * abs(values * x[..., 1:]) / width  # the places are rounded too
    return values, noise


def far_growth(scores: Array, distance: Array, size: float) -> float:
    """Return what the maximum may still gain beyond the samples. It is infinite unless the gains shrink."""
    inner, middle, outer = (scores[distance <= FAR * share].max(initial=-np.inf) for share in (1e-4, 1e-2, np.inf))
    gain = float(outer - middle)
    if 0 < gain <= (middle - inner) / 4:
        return 2 * gain * gain / float(middle - inner)  # above the rest of the geometric series
    return gain if gain <= max((middle - inner) / 2, 1e-2 * size) else math.inf


def line_maximum(f: Line, x: Array, values: Array, distance: Array, order: int) -> float:
    """Return a bound on the derivative of f of order 0, 1 or 2, given its values at the ascending places x."""
    if not (values > -HUGE).all() or (order == 0 and not (values < HUGE).all()):
        return math.inf
    rates, noise = quotients(x, values, order)
    scores = np.nan_to_num(rates - noise, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    size = abs(scores.max()) if order else np.ptp(values)
    beyond = far_growth(scores, distance[: len(scores)], float(size))
    if not beyond + size < HUGE:
        return math.inf
    padded = np.concatenate([[-np.inf], scores, [-np.inf]])
    peaks = np.flatnonzero((scores >= padded[:-2]) & (scores >= padded[2:]))
    peaks = peaks[np.argsort(-scores[peaks], kind="stable")[:PEAKS]]
    found = [_close_in(f, x, int(k), order, float(scores[k]), float(noise[k]), float(size)) for k in peaks]
    return max(found) + beyond


def _close_in(f: Line, x: Array, k: int, order: int, best: float, doubt: float, size: float) -> float:
    """Magnify around the k-th quotient until it settles. If round-off stops it while it still grows, it is infinite."""
    gain = 0.0
    for _ in range(24 if order else 8):
        x = np.linspace(x[max(k - 1, 0)], x[min(k + order + 1, len(x) - 1)], 33)
        rates, noise = quotients(x, f(x), order)
        k = int(np.argmax(rates - noise))
        size = max(size, abs(best)) if order else size
        if not noise[k] <= max(MARGIN * size, doubt):
            break
        gain = max(float(rates[k] - noise[k]) - best, 0.0)
        if gain:
            best, doubt = best + gain, float(noise[k])
        if order and gain <= MARGIN * size / 100:
            break
    if not gain <= 30 * MARGIN * size:
        return math.inf
    return best + 2 * (gain + doubt) + (MARGIN * abs(best) if order else 0.0)


def quotient(f: Callable[[Array], Array], order: int) -> Score:
    """Return the difference quotient of f along a step, less its round-off. It is NaN where f is."""

    def score(x: Array, step: Array) -> Array:
        if order == 0:
            return f(x)
        length = np.linalg.norm(step, axis=-1)
        left, middle, right = f(np.stack([x - step, x, x + step]))
        rounding = abs(left) + abs(right) + abs(right - left) * np.linalg.norm(x, axis=-1) / length
        change = (right - left) / 2 if order == 1 else right - 2 * middle + left
        return np.asarray((change - 4 * ROUND_OFF * rounding) / length**order)

    return score


def cloud_maximum(score: Score, x: Array, steps: Array, distance: Array, box: Array, order: int) -> float:
    """Return a bound on a score in the box, by a seeded random climb from the best of the given places and steps."""

    def inside(x: Array, step: Array) -> Array:
        fits = ((x - abs(step) >= box[:, 0]) & (x + abs(step) <= box[:, 1])).all(axis=-1) | (order == 0)
        values = score(np.clip(x, box[:, 0], box[:, 1]), step * np.expand_dims(fits, -1))
        return np.where(fits & ~np.isnan(values), values, -np.inf)

    scores = inside(x, steps)
    size = float(abs(scores.max()) if order else np.ptp(scores))
    beyond = far_growth(scores, distance, size)
    if not beyond + size < HUGE:
        return math.inf
    chosen, random = np.argsort(-scores)[:8], np.random.default_rng(0)
    x, steps, best, rows = x[chosen], steps[chosen], scores[chosen], np.arange(len(chosen))
    reach, history = 8 * np.linalg.norm(steps, axis=-1)[:, None, None], []
    for shrink in 0.8 ** np.arange(32):
        moves, turns = random.normal(size=(2, len(x), 48, x.shape[1])) * random.random((2, len(x), 48, 1)) ** 2
        length = np.linalg.norm(steps, axis=-1)[:, None, None]
        places = x[:, None] + shrink * reach * moves
        tried = (steps[:, None] + shrink * length * turns) * random.uniform(0.4, 1.1, (len(x), 48, 1))
        values = inside(places, tried)
        top = values.argmax(axis=1)
        better = values[rows, top] > best
        x[better], steps[better] = places[rows, top][better], tried[rows, top][better]
        best = np.maximum(best, values[rows, top])
        history.append(float(best.max()))
    gain = history[-1] - history[len(history) // 2]
    if not (gain <= 0.1 * size and history[-1] - scores.max() <= 10 * size):
        return math.inf
    # A direction that is slightly off mixes in the other curvatures, so the margin counts their usual size too.
    usual = float(np.median(abs(scores[np.isfinite(scores) & (distance < 2)])))
    return history[-1] + 2 * gain + beyond + 10 * MARGIN * (max(abs(history[-1]), usual) if order else size)
