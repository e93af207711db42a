"""The ratio h₀ = m₀/m∞ where the start and the potential are singular at the same place.

There the singularities may cancel. They do so on a grid only if m₀ and G = e^(−V/D) are treated alike.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.discrete.start import Start
from fpsolve.runtime.caching import cached_property
from fpsolve.space.blur import SCATTER, Quadrature, spread
from fpsolve.space.derivatives import gradient
from fpsolve.space.grid import Grid, lengths, open_mesh
from fpsolve.space.interpolation import interpolate
from fpsolve.space.lines import Feature
from fpsolve.space.poles import VAGUE, Pole
from fpsolve.space.survey import survey

SHIFT = 0.191  # in cells: moves their centres off a singular point, at which the ratio is 0/0
APPROACH = np.array([1e-6, 1e-7, 1e-8])  # in widths of the box: the distances from a wall between which slopes are read
SETTLED = 1e-3  # a relative change of those slopes that a bend or round-off can explain
FAINT = 1e-280  # of the peak of G, below which its blur has underflowed


class Ratio:
    """A start, and the features of the potentials that it is set against."""

    def __init__(self, start: Start, regularity: Regularity) -> None:
        self.regularity, self.features = regularity, regularity.potential_features(zeros=True)
        features = tuple(map(self._joined, start.seen.features, self.features))
        self.start = start._replace(seen=start.seen._replace(features=features))

    @cached_property
    def smooth(self) -> bool:
        """Whether the potentials have singularities, and the start cancels them and has no others."""
        features = [f for found in (*self.features, *self.start.seen.features) for f in found]
        if not any(self.features) or any(f.radius for f in features):  # samples could miss a narrow bump
            return False
        box = self.start.box
        through = box[:, 0] + SHIFT * lengths(box)
        seen = survey(self._log, box, through)
        ends = (k for k in range(len(box)) if k not in self.start.domain.lines)
        return not (seen.rough or any(seen.features)) and all(self._smooth_at_ends(k, through) for k in ends)

    @cached_property
    def shared(self) -> bool:
        """Whether the start and the potentials have a feature at the same place."""
        axes = zip(self.start.seen.features, self.features, lengths(self.start.box), strict=True)
        return any(
            abs(f.centre - g.centre) <= f.radius + g.radius + VAGUE * width
            for own, others, width in axes
            for f, g in product(own, others)
        )

    def gibbs_powers(self, rule: Quadrature) -> list[Array]:
        """Return the powers of G at those nodes of the start's rule that stand for the surroundings of a pole."""
        result, axes = [], zip(rule.nodes, rule.powers, self.start.seen.features, self.features, strict=True)
        for x, powers, own, others in axes:
            result.append(np.zeros(len(x)))
            for pole, other in _shared_poles(own, others):
                near = abs(x - pole.centre) < max(pole.outer, 2 * SCATTER * pole.inner)
                for k in np.flatnonzero(near & (powers != 0)):
                    side = int(x[k] > pole.centre)
                    alike = abs(other.powers[side] - pole.powers[side]) <= 2 * pole.doubt
                    result[-1][k] = powers[k] if alike else other.powers[side]
        return result

    def slopes(self, reference: Reference, c: Array | float, axes: Sequence[Array]) -> Array:
        """Return ∇(log h₀ + c) on the tensor product of `axes`, from point values of a `smooth` ratio."""
        grid, energy = reference.grid, reference.energy
        moved = Grid(grid.box + SHIFT * np.array(grid.spacing)[:, None], grid.shape, grid.periods)
        field = c - (reference.log_mass + energy.fixed - energy.moved)
        own = interpolate(moved, gradient(moved, self._log(*moved.points).ravel()), axes)
        return own + interpolate(grid, gradient(grid, field), axes)

    @np.errstate(divide="ignore")
    def mismatch(self, reference: Reference) -> Array:
        """Return what to add to φ on the cells, so that the blurred m₀ is set against G, blurred alike."""
        grid, table = reference.grid, reference.energy.fixed - reference.energy.moved
        rule = self.start.rule(grid)
        heights = self.regularity.potential(open_mesh(rule.nodes))
        blurred = spread(grid, rule, np.exp(heights.min() - heights)) / grid.cell_volume
        return np.where(blurred > FAINT, heights.min() - np.log(blurred) - table, 0.0)

    def _smooth_at_ends(self, axis: int, through: Array) -> bool:
        """Return whether the slope of log h₀ settles towards both ends of an axis, which a survey leaves out."""
        lo, hi = self.start.box[axis]
        x = np.array([[lo], [hi]]) + (hi - lo) * np.outer((1, -1), APPROACH)
        logs = self._log(*(x if k == axis else np.full_like(x, s) for k, s in enumerate(through)))
        far, near = (np.diff(logs) / np.diff(APPROACH)).T
        return bool((abs(near - far) < SETTLED * (1 + abs(far))).all())

    @np.errstate(invalid="ignore")
    def _log(self, *x: Array) -> Array:
        return self.start.law.log_density(self.start.domain, *x) + self.regularity.potential(x)

    @staticmethod
    def _joined(own: tuple[Feature, ...], others: tuple[Feature, ...]) -> tuple[Feature, ...]:
        """Return the start's features, with each shared pole approached only as far as both powers are steady."""
        joined: dict[Feature, Feature] = {}
        for pole, other in _shared_poles(own, others):
            joined[pole] = both = Pole(pole.centre, 0.0)
            both.inner, both.outer, both.powers = max(pole.inner, other.inner), pole.outer, pole.powers
            both.doubt = max(pole.doubt, other.doubt)
        return tuple(joined.get(f, f) for f in own)


def _shared_poles(own: tuple[Feature, ...], others: tuple[Feature, ...]) -> list[tuple[Pole, Pole]]:
    poles = ([f for f in found if isinstance(f, Pole)] for found in (own, others))
    return [(f, g) for f, g in product(*poles) if abs(f.centre - g.centre) < max(f.inner, g.inner)]
