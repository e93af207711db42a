"""The functions whose means are compared between two laws: on the scale of the whole law, of its wells and of V."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.functions import Function
from fpsolve.terms.energy import Energy, form_of
from fpsolve.terms.pairs import nearest_image

LEVELS = (-1.6, -0.8, 0.0, 0.8, 1.6)  # where the distribution function is taken, in spreads from the middle
LIGHT_TAILS = 6  # moments are compared if no particle is more spreads out than this
WELL_LEVELS = (-1.5, 0.0, 1.5)  # where a well is probed, in its own widths from its middle
WELL_REACH = 3  # widths: the particles that count as in a well
NARROW = 1 / 3  # of the law's spread: the waves see a wider well already
LEAST_SHARE, LEAST_COUNT = 0.04, 8  # of the pilot, in a well; with less its mean is too skewed for Student's interval
MOST_WELLS = 8
ROUND_OFF = 1e-9  # a smaller relative spread of a function is not its own
WIDENED = 0.7  # octaves by which a law's width may change before it gets new probes
ONE_SIGMA = 0.68  # the share of a Gaussian within one standard deviation

Terms = tuple[tuple[float, Function], ...]

_SHAPES: dict[str, Callable[[Array], Array]] = {
    "sin": np.sin,
    "cos": np.cos,
    "": lambda z: z / 2,
    "square": lambda z: z * z / 4,
    "below": lambda z: (1 - np.tanh(z)) / 2,  # a smooth step, which the grid integrates to its full order
}
_NAMES = {"": "({})/2", "square": "({})^2/4"}


@dataclass(frozen=True)
class Probe:
    """A smooth function of k·(x − c). All have about the same spread, so that their errors compare."""

    kind: str
    k: tuple[float, ...]
    centre: tuple[float, ...]

    @property
    def bounded(self) -> bool:
        return self.kind not in _NAMES

    def __call__(self, *x: Array) -> Array:
        phase = sum(k * (s - c) for k, s, c in zip(self.k, x, self.centre, strict=True) if k)
        return np.asarray(_SHAPES[self.kind](np.asarray(phase)))

    def __str__(self) -> str:
        return self.named("xyz")

    def named(self, axes: str) -> str:
        """Return the formula, with one letter for each axis."""
        terms = (f"{k:.3g}({s}{-c:+.3g})" for k, s, c in zip(self.k, axes, self.centre, strict=False) if k)
        return _NAMES.get(self.kind, self.kind + "({})").format(" + ".join(terms))


@dataclass(frozen=True)
class Bump:
    """exp(−z²/2), where z is the distance from `centre` along one axis in widths. On a circle it is the chord."""

    axis: int
    centre: float
    width: float
    period: float
    bounded = True

    def __call__(self, *x: Array) -> Array:
        offset = x[self.axis] - self.centre
        if self.period:
            offset = np.sin(math.pi * offset / self.period) * self.period / math.pi
        return np.asarray(np.exp(-((offset / self.width) ** 2) / 2))

    def named(self, axes: str) -> str:
        return f"bump(({axes[self.axis]}{-self.centre:+.3g})/{self.width:.3g})"


@dataclass(frozen=True)
class Level:
    """tanh((f − centre)/scale)/2 for a function f = Σ cᵢfᵢ of the energy. Unlike f it has a mean under every law."""

    name: str
    terms: Terms
    axes: int  # of space, which come before those of a velocity
    centre: float
    scale: float
    bounded = True

    def __call__(self, *x: Array) -> Array:
        return np.asarray(np.tanh((_total(self.terms, x[: self.axes]) - self.centre) / self.scale) / 2)

    def named(self, axes: str) -> str:
        return f"tanh(({self.name}{-self.centre:+.3g})/{self.scale:.3g})/2"


AnyProbe = Probe | Bump | Level


def probes_for(
    pilot: Array, times: Array, periods: tuple[float, ...], energy: Energy, axes: int
) -> list[list[AnyProbe]]:
    """Return the probes for each time of a pilot run, under an energy on the first `axes` coordinates."""
    return [
        [*whole, *_bumps(cloud, periods), *_levels(cloud, energy.at(time), axes)]
        for whole, cloud, time in zip(_whole_law_probes(pilot, periods), pilot, times.tolist(), strict=True)
    ]


def _whole_law_probes(pilot: Array, periods: tuple[float, ...]) -> list[list[Probe]]:
    """Return for each time the probes on the scale of the law's spread.

    Waves of one and two radians a spread, on each axis and each pair of axes, sample the characteristic
    function. An axis that is not periodic also gets two moments and its distribution function.
    """
    axes = np.eye(len(periods))
    orders = [*axes, *(2 * axes), *(a + b for a, b in itertools.combinations(axes, 2))]
    probes: list[list[Probe]] = []
    centre, spread = np.full(len(periods), np.inf), np.ones(len(periods))
    for cloud in pilot[::-1]:  # backwards, so that a point start borrows the width of a later time
        middle, width = np.array([_place(x, period) for x, period in zip(cloud.T, periods, strict=True)]).T
        width = np.where(width > 0, width, spread)
        # A law that has hardly moved keeps its probes, which saves work on the grid.
        if (abs(middle - centre) > spread).any() or (abs(np.log2(width / spread)) > WIDENED).any():
            centre, spread = middle, width
        units = [
            2 * math.pi / period * max(1, round(period / (2 * math.pi * s))) if period else 1 / s
            for s, period in zip(spread.tolist(), periods, strict=True)
        ]
        listed = [(kind, order * units, centre) for order in orders for kind in ("sin", "cos")]
        for axis, period, x, s in zip(axes, periods, (cloud - middle).T, width, strict=True):
            if period:
                listed += [(kind, n * axis * units, centre) for n in (3, 4) for kind in ("sin", "cos")]
                continue
            listed += [("below", 2 * axis * units, centre + level * axis * spread) for level in LEVELS]
            if abs(x).max() < LIGHT_TAILS * s:
                listed += [(kind, axis * units, centre) for kind in _NAMES]
        probes.append([Probe(kind, tuple(k.tolist()), tuple(c.tolist())) for kind, k, c in listed])
    return probes[::-1]


def _bumps(cloud: Array, periods: tuple[float, ...]) -> Iterator[Bump]:
    """Yield bumps on the scale of each well that is much narrower than the law, along each axis."""
    for axis, (x, period) in enumerate(zip(cloud.T, periods, strict=True)):
        spread = _place(x, period)[1]
        for middle, width in _wells(x, period):
            if 0 < width < NARROW * spread:
                middle, width = _rounded(middle, width)
                yield from (Bump(axis, middle + level * width, width, period) for level in WELL_LEVELS)


def _wells(x: Array, period: float) -> Iterator[tuple[float, float]]:
    """Yield the middle and the width of each cluster of points.

    A cluster begins where the points are densest, and takes in all within WELL_REACH widths until it stops growing.
    """
    least = max(LEAST_COUNT, round(LEAST_SHARE * len(x)))
    for _ in range(MOST_WELLS):
        if len(x) < least:
            return
        x = np.sort(x)
        first = (x[least - 1 :] - x[: len(x) - least + 1]).argmin()
        inside, size = np.isin(np.arange(len(x)), range(first, first + least)), 0
        while inside.sum() > size:
            size, (middle, width) = inside.sum(), _place(x[inside], period)
            inside |= abs(nearest_image(x - middle, period)) <= WELL_REACH * width
        yield middle, width
        x = x[~inside]


@np.errstate(all="ignore")
def _levels(cloud: Array, energy: Energy, axes: int) -> Iterator[Level]:
    """Yield a probe of the potential V, and of each feature of the moments, scaled to its own spread."""
    form = form_of(energy.terms())
    named = {"V": tuple(form.potentials)} | {f"feature {k}": ((1.0, f),) for k, f in enumerate(form.features, 1)}
    for name, terms in named.items():
        middle, width = _place(_total(terms, tuple(cloud.T[:axes])), 0.0)
        if ROUND_OFF * abs(middle) < width < math.inf:  # it is not constant
            yield Level(name, terms, axes, *_rounded(middle, 2 * width))


def _total(terms: Terms, x: tuple[Array, ...]) -> Array:
    return sum((c * f(*x) for c, f in terms), np.zeros(np.broadcast(*x).shape))


def _rounded(middle: float, width: float) -> tuple[float, float]:
    """Round the width to a power of two and the middle to half of that, so that close times share their probes."""
    width = 2.0 ** round(math.log2(width))
    return round(2 * middle / width) * width / 2, width


def means(probes: list[AnyProbe], positions: Array) -> Array:
    """Return the mean of each probe in each replica, in shape (probes, replicas)."""
    x = np.ascontiguousarray(np.moveaxis(positions, -1, 0))
    return np.array([probe(*x).mean(axis=1) for probe in probes])


def _place(x: Array, period: float) -> tuple[float, float]:
    """Return the middle of the points, and the distance from it that holds 68% of them."""
    if period:
        anchor = np.angle(np.exp(2j * math.pi * x / period).mean()) * period / (2 * math.pi)
        x = anchor + nearest_image(x - anchor, period)
    middle = float(np.median(x))
    return middle, float(np.quantile(abs(x - middle), ONE_SIGMA))
