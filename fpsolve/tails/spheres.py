"""The extremes of functions over far spheres, which lie on curves to infinity.

A valley such as y = x² meets a far sphere in a patch that no straight ray hits, and yet it can decide an integral.
With a bounded axis, the sphere is that of the free axes times the whole of the bounded one.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.formula.algebra import Node
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Points
from fpsolve.space.simplex import descend
from fpsolve.tails.rays import FEET, Rays

SPHERES = 5  # the last octaves of a ray, from which its growth is read
FIRST_STEP = 0.2  # in radians, and in shares of a bounded axis: about half the gap between straight rays
ALIKE = 1e-4  # values of asinh f that are closer count as the same
SAMPLES = 256  # on a circle
SMOOTH = 0.02  # second differences of asinh f between them, below which they show its extremes to a few thousandths
NOISY = 0.1  # a doubt in the power along a valley that shows round-off
CLOSER = 10  # octaves by which the spheres are then brought in
MIRRORED = 100 * ALIKE  # and minima that are closer may be mirror images

Height = Callable[..., Array]


class Spheres:
    """Searches the last spheres that some rays cross.

    A place on them has a unit vector on the free axes, and a share of each bounded axis.
    """

    def __init__(self, rays: Rays, box: Array, hidden: Sequence[Height] = ()) -> None:
        self.rays, self.low, self.lengths = rays, box[:, 0], box[:, 1] - box[:, 0]
        self.lengths[rays.free] = rays.sizes
        self.is_free = rays.domain.is_unbounded
        self.radii = np.asarray(2.0 ** np.arange(rays.last + 1 - SPHERES, rays.last + 1), float)
        self._samples = _circle(tuple(self.is_free.tolist())) if len(box) == 2 else None
        self._sampled: dict[Height, Array] = {}
        self._hidden = [part for part in hidden if not self._is_resolved(part)]

    @np.errstate(all="ignore")
    def is_round(self, f: Height) -> bool:
        """Return whether samples resolve f on a circle, so that it has no narrow valley and needs no search."""
        return not self._hidden and self._is_resolved(f)

    @np.errstate(all="ignore")
    def curves(self, functions: Sequence[Height], signs: Array) -> Rays:
        """Return the rays, and one more for each row s of signs on which Σ sₖ asinh fₖ is less than on any of them.

        So (1, 0) gives the valley of f₁, and (1, −1) the curve on which f₁/f₂ is least. Later searches start there too.
        """
        if self._samples is not None and all(map(self.is_round, functions)):
            for heights in signs @ [self._sampled[f].ravel() for f in functions]:
                if np.ptp(heights) > ALIKE:
                    self._add(np.tile(self._samples.reshape(-1, 2)[heights.argmin()], (SPHERES, 1)))
            return self.rays
        starts = [self._ends(self.rays), *self._hidden_valleys]
        places, values = self._minima(functions, signs, np.concatenate(starts, axis=1))
        for found, heights, row in zip(places, values, signs, strict=True):
            curve, floor = _connected(found, heights), heights.min(axis=1)
            on_rays = _mixed(functions, row, self.rays.points(self.rays.steps[:, -1:]))
            if np.isfinite(floor).all() and floor[-1] < np.fmin.reduce(on_rays, axis=None) - ALIKE:
                # Where the extreme is broad, the search stops at a slightly different place on each sphere.
                line = np.tile(curve[-1], (SPHERES, 1))
                broad = (_mixed(functions, row, self._points(line, self.radii)) < floor + ALIKE).all()
                self._add(line if broad else curve)
        return self.rays

    @cached_property
    def _hidden_valleys(self) -> list[Array]:
        return [self._minima([part], np.eye(1), self._ends(self.rays))[0][0] for part in self._hidden]

    @np.errstate(all="ignore")
    def _is_resolved(self, f: Height) -> bool:
        if self._samples is None:
            return False
        if f not in self._sampled:
            self._sampled[f] = np.arcsinh(f(*self._points(self._samples, self.radii[-1:])))
        return bool(abs(np.diff(self._sampled[f], 2)).max() < SMOOTH)

    def _ends(self, rays: Rays) -> Array:
        """Return the places at which rays cross each sphere."""
        places = np.tile((rays.feet - self.low) / self.lengths, (SPHERES, 1, 1))
        places[..., rays.free] = rays.steps[:, -SPHERES:].transpose(1, 0, 2) / self.radii[:, None, None]
        return places

    def _add(self, curve: Array) -> None:
        foot = np.where(self.is_free, self.rays.feet[0], self.low + self.lengths * curve[-1])
        self.rays = self.rays.with_curve(foot, curve[:, self.is_free])

    def _minima(self, functions: Sequence[Height], signs: Array, starts: Array) -> tuple[Array, Array]:
        """Return the places and values of local minima, for each row of signs, sphere and start."""
        shape = (len(signs), *starts.shape[:2])
        rows, spheres, _ = np.indices(shape).reshape(3, -1)
        weights, radii = signs[rows].T[:, :, None], self.radii[spheres, None]

        def height(places: Array, chosen: Indices) -> Array:
            return _mixed(functions, weights[:, chosen], self._points(places, radii[chosen]))

        first = np.tile(starts.reshape(-1, starts.shape[2]), (len(signs), 1))
        places, values = descend(height, self._simplices(first), self._retracted)
        return places.reshape(*shape, -1), values.reshape(shape)

    def _simplices(self, places: Array) -> Array:
        """Return a simplex at each place, with a step along every axis but the free one that it points along most."""
        d = places.shape[1]
        along = (abs(places) * self.is_free).argmax(axis=1)
        steps = np.eye(d)[(along[:, None] + np.arange(d)) % d]
        steps[:, 0] = 0.0
        inwards = np.where(self.is_free | (places < 0.5), FIRST_STEP, -FIRST_STEP)
        return np.asarray(places[:, None] + steps * inwards[:, None])

    def _retracted(self, places: Array) -> Array:
        lengths = np.sqrt((places * places) @ self.is_free)[..., None]
        return places / lengths if self.is_free.all() else np.where(self.is_free, places / lengths, places.clip(0, 1))

    def _points(self, places: Array, radii: Array) -> Points:
        feet = self.rays.feet[0]
        points = [
            feet[k] + places[..., k] * radii * length if free else self.low[k] + places[..., k] * length
            for k, (free, length) in enumerate(zip(self.is_free.tolist(), self.lengths.tolist(), strict=True))
        ]
        return self.rays.domain.folded(points)


def with_extremes(
    rays: Rays, box: Array, functions: Sequence[Height], irregular: Sequence[Height], hidden: Sequence[Height]
) -> Rays:
    """Return the rays with the valleys of the `irregular` ones among the functions, and the extremes of their ratio.

    A formula that cancels, as y² − 2x²y + x⁴ does, drowns the floor of its valley in round-off. It is read nearer in.
    """

    def valleys(straight: Rays) -> tuple[Spheres, bool]:
        spheres, noisy = Spheres(straight, box, hidden), False
        for f in irregular:
            count = len(spheres.rays.steps)
            if len((found := spheres.curves([f], np.ones((1, 1)))).steps) > count and not spheres.is_round(f):
                noisy |= found.growth(f).doubt[-1] > NOISY
        return spheres, noisy

    spheres, noisy = valleys(rays)
    if noisy:
        nearer, noisy = valleys(rays.ending_at(rays.last - CLOSER))
        spheres = spheres if noisy else nearer
    return spheres.curves(functions, np.array([[1.0, -1.0], [-1.0, 1.0]])) if len(functions) == 2 else spheres.rays


def hidden_parts(functions: Sequence[Function], dimension: int) -> list[Height]:
    """Return the sizes of those parts of formulas whose valleys others may cover, as in a mixture or a minimum."""

    def parts(node: Node, covered: bool) -> Iterator[Node]:
        if len(node.symbols) < 2:
            return
        falls = node.kind == "power" and not (node.args[1].exact or 0) > 0
        if covered and (node.kind in ("exp", "min", "max") or falls):
            yield from (part for part in node.args if len(part.symbols) > 1)
        for part in node.args:
            yield from parts(part, covered or node.kind == "sum")

    def size(formula: Callable[..., Array], *x: Array) -> Array:
        return abs(formula(x))

    trees = filter(None, (f.node(dimension) for f in functions))
    found = dict.fromkeys(part for tree in trees for part in parts(tree, tree.kind in ("min", "max")))
    return [partial(size, evaluator(part, variables(dimension))) for part in found]


@cache
def _circle(is_free: tuple[bool, ...]) -> Array:
    """Return rows of neighbouring places in two dimensions: round a circle, or across both ends of a strip."""
    if all(is_free):
        angles = 2 * np.pi / SAMPLES * np.arange(-1, SAMPLES + 1)
        return np.stack([np.cos(angles), np.sin(angles)], axis=-1)[None]
    return np.where(
        is_free, np.array([-1.0, 1.0])[:, None, None], np.linspace(FEET[0], FEET[-1], SAMPLES // 2)[:, None]
    )


def _mixed(functions: Sequence[Height], signs: Array, x: Sequence[Array]) -> Array:
    """Return Σ sₖ asinh fₖ, or NaN where that is not finite. Straight rays show where a density ends."""
    total = sum(np.where(s, s * np.arcsinh(f(*x)), 0.0) for f, s in zip(functions, signs, strict=True))
    return np.asarray(total + 0 * total)


def _connected(places: Array, values: Array) -> Array:
    """Return one of the lowest places on each sphere: of mirror images, that nearest to the one on the next sphere."""
    curve = [places[-1, values[-1].argmin()]]
    for found, heights in zip(places[-2::-1], values[-2::-1], strict=True):
        lowest = found[heights <= heights.min() + MIRRORED]
        curve.append(lowest[np.linalg.norm(lowest - curve[-1], axis=1).argmin()])
    return np.array(curve[::-1])
