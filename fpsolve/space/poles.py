"""Poles and zeros, near which a function is A sᵞ at the distance s: where exactly they lie, and their power γ."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.errors import InputError
from fpsolve.space.grid import lengths
from fpsolve.space.lines import ROUND_OFF, Feature
from fpsolve.space.survey import Survey

DISTANCES = 0.5 ** np.arange(10, 200)  # in widths of the box: where the power is measured
VAGUE = 1e-7  # the same: how far from a pole a survey may have put it
NARROW = 1e-4  # the same: the widest feature that may be the round-off around a pole, as of 1 + cos x
NEGLIGIBLE = 1e-14  # a share of the integral, or a distance, within which nothing needs to be measured
ROUNDED = 1e-9  # of the centre: nearer than this, the rounding of nodes would spoil a quadrature rule
GENERAL = 0.5382  # a place across the box that is unlikely to be special
MOST_CROSSINGS = 5  # an axis with more features has met a curved edge, and not poles
FLAT = 2e-3  # a smaller power there is the slope of a function that has a finite limit other than zero
STEADY = 1e-6  # a power that changes by more from one distance to the next shows round-off, or a second term
LAWLESS = 0.01  # if it always changes by more, the function follows no power
FIRST_LOOK = np.array([10, 1])  # in radii of a feature: between these its power is first guessed
LEAST_EXPONENT = 0.2  # on each axis, of the integral near a pole: a nearly divergent one is followed no deeper
AS_STEADY = 1.5  # times the least change of the power: the nearest distance that does as well is taken
ZOOMS, SHRINKING, SAMPLES = 14, 14, 33  # for a peak: each zoom keeps a sample on both sides, and gains over a digit
AT_ZERO = 100  # times the last radius: a peak so near the origin lies on it

Line = Callable[[Array], Array]


class Pole(Feature):
    """A sharp feature, within `inner` of which a function follows `powers`: one on the left and one on the right.

    A pole at one point of a plane or of space has powers of zero: the strip around it holds next to nothing.
    """

    inner: float
    outer: float  # how far out the powers are nearly the same
    powers: tuple[float, float]
    doubt: float  # of the powers

    def explains(self, feature: Feature) -> bool:
        """Return whether a feature lies where there is nothing but this pole."""
        return abs(feature.centre - self.centre) + feature.radius < self.outer


@np.errstate(all="ignore")
def with_poles(
    log_f: Callable[..., Array], seen: Survey, box: Array, is_free: Mask | bool, zeros: bool = False
) -> Survey:
    """Return a survey in which the poles of f, and perhaps its zeros, are each one `Pole`.

    They are looked for at its narrowest features, and at the ends that are not free.
    """
    widths, walls = lengths(box).tolist(), ~np.broadcast_to(is_free, box.shape)
    suspects = [
        [f for f in found if f.radius < NARROW * widths[k]] + [Feature(end, 0.0) for end in box[k, walls[k]]]
        for k, found in enumerate(seen.features)
    ]
    features = []
    for axis, found in enumerate(seen.features):
        poles = [f for f in found if isinstance(f, Pole)]
        for suspect in suspects[axis]:
            if not any(pole.explains(suspect) for pole in poles):
                near = (_pole_near(log_f, box, axis, at | {axis: suspect}, zeros) for at in _crossings(axis, suspects))
                poles += itertools.islice(filter(None, near), 1)
        features.append((*poles, *(f for f in found if not any(pole.explains(f) for pole in poles))))
    marked = any(isinstance(f, Pole) for found in features for f in found)
    return seen._replace(features=tuple(features), rough=seen.rough or marked)


def log_size(f: Callable[..., Array], *x: Array) -> Array:
    """Return log |f| at a row of points, and infinity at those where f refuses to give a number."""
    try:
        return np.log(abs(f(*x)))
    except InputError:
        if len(x[0]) == 1:
            return np.full(1, np.inf)
        halves = zip(*(np.array_split(s, 2) for s in x), strict=True)
        return np.concatenate([log_size(f, *half) for half in halves])


def _crossings(axis: int, suspects: list[list[Feature]]) -> Iterator[dict[int, Feature]]:
    """Yield the lines along an axis on which to look, as the features of other axes that they pass through."""
    choices = [
        [(k, f) for f in found] if k != axis and len(found) <= MOST_CROSSINGS else []
        for k, found in enumerate(suspects)
    ]
    for chosen in itertools.product(*([None, *choice] for choice in choices)):
        yield dict(filter(None, chosen))


def _pole_near(
    log_f: Callable[..., Array], box: Array, axis: int, through: dict[int, Feature], zeros: bool
) -> Pole | None:
    """Return the pole where some features meet, with the distances along an axis between which its power is steady."""
    widths = lengths(box)
    point, width = box[:, 0] + GENERAL * widths, float(widths[axis])
    radii = {k: max(3 * feature.radius, VAGUE * widths[k]) for k, feature in through.items()}
    point[list(through)] = [feature.centre for feature in through.values()]

    def along(k: int, sign: float = 1.0) -> Line:
        def line(x: Array) -> Array:
            inside = x.clip(*box[k])  # beyond a wall, f may be negative or undefined
            values = log_f(*(inside if j == k else np.full_like(x, s) for j, s in enumerate(point)))
            return np.where(x == inside, sign * values, np.nan)

        return line

    first = _powers(along(axis), point[axis], radii[axis] * FIRST_LOOK)
    first = first[np.isfinite(first)]
    if not ((first < -FLAT) | (zeros & (first > FLAT))).any():
        return None
    for k in through:
        point[k] = _peak(along(k, 1.0 if first.min() < -FLAT else -1.0), point[k], radii[k])
        point[k] = next((end for end in box[k] if abs(end - point[k]) < VAGUE * widths[k]), point[k])
    pole, line, on_all_lines = Pole(float(point[axis]), 0.0), along(axis), len(through) == 1
    # The share of the integral within s of the pole is s^(γ + 1), or s^(γ + 2) for a point in a plane.
    least = NEGLIGIBLE ** (1 / np.clip(first.min() + len(through), LEAST_EXPONENT * len(box), 1.0))
    distances = width * DISTANCES[np.clip(ROUNDED * abs(pole.centre) / width, least, VAGUE) < DISTANCES]
    powers = _powers(line, pole.centre, distances)
    powers[~np.isfinite(powers).any(axis=1)] = 0.0  # a side on which f vanishes, or is not defined
    changes = np.nan_to_num(abs(np.diff(powers)), nan=np.inf).max(axis=0)
    # Rounded values can agree by luck, so three changes in a row have to be small.
    changes = np.lib.stride_tricks.sliding_window_view(changes, 3).max(axis=1)
    k = np.flatnonzero(changes <= max(STEADY, AS_STEADY * changes.min()))[-1]
    left, right = powers[:, k + 2].tolist()
    if changes[k] > LAWLESS or max(abs(left), abs(right)) < FLAT or (on_all_lines and min(left, right) <= -1):
        return None
    pole.inner, pole.outer = distances[k + 2], distances[np.flatnonzero(changes[:k] > LAWLESS).max(initial=-1) + 1]
    pole.powers = (left, right) if on_all_lines else (0.0, 0.0)
    pole.doubt = changes[k] + ROUND_OFF
    return pole


def _powers(line: Line, centre: float, distances: Array) -> Array:
    """Return d log f / d log s between successive distances, in one row for each side."""
    x = centre + np.outer((-1, 1), distances)
    return np.asarray(np.diff(line(x.ravel()).reshape(x.shape)) / np.diff(np.log(abs(x - centre))))


def _peak(height: Line, centre: float, radius: float) -> float:
    """Return where a height is greatest, to the last digit: the middle of a flat top, or the edge of an endless one."""
    for _ in range(ZOOMS):
        x = centre + radius * np.linspace(-1, 1, SAMPLES)
        heights = np.nan_to_num(height(x), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        first, last = np.flatnonzero(heights == heights.max())[[0, -1]]
        if 0 < first < last - 1 and last < len(x) - 1:
            return float(x[first] + x[last]) / 2
        centre, radius = float(x[last if first == 0 else first]), radius / SHRINKING
    return 0.0 if abs(centre) < AT_ZERO * radius else centre
