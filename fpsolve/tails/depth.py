"""Where the mass lies under a diagonal diffusion a that is not one number, and how a grows.

On a line −log m∞ is s log a + ∫(dU − b dx)/a, for the convention's share s. Elsewhere that, along rays, places a box.
"""

import math
from copy import copy
from functools import lru_cache, partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.functions import enclosed
from fpsolve.formula.growth import Bracket
from fpsolve.model.diffusion import share_of, trial_law
from fpsolve.model.matrices import matrix_of
from fpsolve.model.problem import Problem
from fpsolve.space.grid import SIDES, Domain, Measure
from fpsolve.tails.rays import Rays
from fpsolve.tails.waves import with_faded_waves
from fpsolve.terms.energy import Energy, form_of
from fpsolve.terms.potential import Potential

STEPS = 16  # to an octave of a line
GROUPED = 4  # octaves within which the ends of rays share their pieces
OCTAVES = 12  # below one, down to which a ray is followed; and at its end, over which a power is read
INSIDE = 0.999  # of a ray: where log a is read, which at a wall would make a well of any depth
WAVE_SAMPLES = 64  # in the last octave
MODEST = 30.0  # the range of a diffusion whose largest value still gives a box that a trial can resolve
FEW_SHARES = np.array([0.0, 0.125, 0.375, 0.6875, 1.0])  # of a ray, under such a one: its outer part holds the depth
MOST_FUNCTIONS = 8  # whose waves are kept faded
BOUNDED = 4.0  # the range of log a over those octaves, within which waves count as bounded


class RayDepth(Energy):
    """D times −log m∞ as the work along rays from the centre gives it, under the mean field of a frozen law."""

    def __init__(self, problem: Problem, domain: Domain) -> None:
        self.problem, self.domain = problem, domain
        self._faded = lru_cache(MOST_FUNCTIONS)(partial(with_faded_waves, domain=domain, centre=domain.centre))
        self._is_bounded = largest_diffusion(problem, domain) is not None

    @np.errstate(all="ignore")
    def potential(self, m: Measure, *x: Array) -> Array:
        shape, domain, problem = np.broadcast(*x).shape, self.domain, self.problem.given(m)
        points = np.array(np.broadcast_arrays(*x), dtype=float).reshape(len(x), -1)
        steps = (points - domain.centre[:, None]) * domain.is_unbounded[:, None]
        octaves = np.ceil(np.log2(np.nan_to_num(abs(steps).max(axis=0), posinf=1.0).clip(1.0))).astype(int)
        if len(x) == 1:
            depths = self._on_a_line(problem, m, steps[0], octaves.max(initial=0))
        elif self._is_bounded:
            depths = self._work(problem, m, points - steps, steps, FEW_SHARES)
        else:
            depths = np.empty(len(octaves))
            for group in np.unique(groups := -(-octaves // GROUPED)).tolist():
                shares = 2.0 ** np.arange(-OCTAVES - GROUPED * group, 1)
                own = groups == group
                depths[own] = self._work(problem, m, (points - steps)[:, own], steps[:, own], shares)
        if share := share_of(problem.convention):
            depths -= share * np.log(self._resistance(problem, points - (1 - INSIDE) * steps, steps))
        return np.asarray(problem.diffusion * depths.reshape(shape))

    def _on_a_line(self, problem: Problem, m: Measure, steps: Array, octaves: int) -> Array:
        """The points share their rays, so the work is summed once up to each of some fixed distances."""
        marks = np.append(0.0, 2 ** (np.arange(-STEPS * OCTAVES, STEPS * octaves + 1) / STEPS))
        depths, centre = np.zeros(len(steps)), self.domain.centre[:, None]
        for side in SIDES:
            if not (own := side * steps > 0).any():
                continue
            passed = marks.searchsorted(abs(steps[own])) - 1
            begins = np.append(marks[:-1], marks[passed])
            spans = np.append(np.diff(marks), abs(steps[own]) - marks[passed])
            works = self._work(problem, m, centre + side * begins, side * spans[None], np.array([0.0, 1.0]))
            depths[own] = np.append(0.0, works[: len(marks) - 1].cumsum())[passed] + works[len(marks) - 1 :]
        return depths

    def _work(self, problem: Problem, m: Measure, feet: Array, steps: Array, shares: Array) -> Array:
        """Return Σ(ΔU − bΔx)/a between shares of the steps, which follows jumps, extrapolated from halved pieces."""
        drift = list(map(self._faded, problem.drift))
        halves = np.interp(np.arange(2 * len(shares) - 1) / 2, np.arange(len(shares)), shares)
        ends = feet[:, None] + steps[:, None] * halves[:, None]
        heights = sum((c * term.potential_far_out(m, *ends) for c, term in problem.energy.terms()), 0 * ends[0])

        def summed(stride: int) -> Array:
            x = (ends[:, stride::stride] + ends[:, :-stride:stride]) / 2
            pushes = sum((drift[k](*x) * steps[k] for k in self.domain.free if drift), np.zeros(()))
            rises = np.diff(heights[::stride], axis=0) - pushes * np.diff(halves[::stride])[:, None]
            return np.asarray((rises * self._resistance(problem, x, steps)).sum(axis=0))

        fine, coarse = summed(1), summed(2)
        return np.where(abs(fine - coarse) < abs(fine) / 2, (4 * fine - coarse) / 3, fine)

    def _resistance(self, problem: Problem, x: Array, steps: Array) -> Array:
        """Return 1/a in the directions of the steps."""
        assert problem.diffusion_tensor
        squares = steps**2 + 1e-100 * self.domain.is_unbounded[:, None]
        entries = {k: f for k in self.domain.free if (f := problem.diffusion_tensor.entry(k, k))}
        parts = (squares[k] / self._faded(f)(*x) for k, f in entries.items())
        return np.asarray(sum(parts) / squares.sum(axis=0))


def is_diagonal(problem: Problem) -> bool:
    """Return whether the diffusion is not one number, and yet has one entry for each axis, none of which is zero."""
    return problem.diffusion_tensor is not None and not matrix_of(problem)


def largest_diffusion(problem: Problem, domain: Domain) -> float | None:
    """Return a bound on a diffusion that is proved to stay within a modest factor of it, or else None."""
    tensor, d = problem.diffusion_tensor, domain.dimension
    if tensor is None or tensor.timed or tensor.depends_on_law:
        return None
    enclosures = [f and enclosed([(1.0, f)], d) for f in {tensor.entry(k, k) for k in range(d)}]
    bounds = np.array([one.over(domain.walls[None])[0][0] if one else [0.0, np.inf] for one in enclosures])
    return float(bounds.max()) if bounds.max() < MODEST * bounds.min() else None


def has_field(problem: Problem) -> bool:
    """Return whether a problem has a mean field, or stands for one that was frozen at a `typical` law."""
    return problem.feels_law or problem.typical is not None or not form_of(problem.energy.terms()).is_linear


def along_rays(problem: Problem, domain: Domain) -> Problem:
    """Return a problem whose Gibbs state lies about where the steady state does. It keeps the diffusion."""
    depth, result = RayDepth(problem, domain), copy(problem)
    result.drift, result.pair_forces = (), ()
    result.energy = depth if has_field(problem) else Potential(partial(_frozen, depth, trial_law(domain)))
    return result


@np.errstate(all="ignore")
def diffusion_powers(problem: Problem, rays: Rays) -> Bracket:
    """Bound the power of the distance with which the diffusion on the free axes grows, on each ray."""
    tensor = problem.diffusion_tensor
    assert tensor
    x = rays.points(rays.steps[:, -1 - OCTAVES :])
    logs = np.log([f(*x) for k in rays.free if (f := tensor.entry(k, k))])
    changes = np.diff(logs)
    powers = changes.mean(axis=-1) / math.log(2)
    powers[(np.ptp(logs, axis=-1) < BOUNDED) & (changes.min(axis=-1) < 0) & (changes.max(axis=-1) > 0)] = 0.0
    return Bracket(np.nan_to_num(powers.min(axis=0), nan=-np.inf), np.nan_to_num(powers.max(axis=0), nan=np.inf))


@np.errstate(all="ignore")
def waviness(problem: Problem, rays: Rays) -> float:
    """Return the factor by which the diffusion strays from a power far out. The depth is in doubt by as much."""
    assert problem.diffusion_tensor
    x = rays.points(rays.steps[:, -1:] * np.geomspace(0.5, 1, WAVE_SAMPLES)[:, None])
    logs = np.log([f(*x) for k in rays.free if (f := problem.diffusion_tensor.entry(k, k))])
    line = np.linspace(logs[..., 0], logs[..., -1], WAVE_SAMPLES, axis=-1)
    return float(np.exp(np.nan_to_num(np.ptp(logs - line, axis=-1)).max()))


def _frozen(depth: RayDepth, m: Measure, *x: Array) -> Array:
    return depth.potential(m, *x)
