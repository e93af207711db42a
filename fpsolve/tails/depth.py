"""Where the mass lies under a diagonal diffusion a that is not one number, and how a grows.

On a line −log m∞ is s log a + ∫(dU − b dx)/a, for the convention's share s. Elsewhere that, along rays, places a box.
"""

import math
from copy import copy
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.growth import Bracket
from fpsolve.model.diffusion import share_of, trial_law
from fpsolve.model.matrices import matrix_of
from fpsolve.model.problem import Problem
from fpsolve.space.grid import Domain, Measure
from fpsolve.tails.rays import Rays
from fpsolve.tails.waves import with_faded_waves
from fpsolve.terms.energy import Energy, form_of
from fpsolve.terms.potential import Potential

STEPS = {True: 8, False: 2}  # to an octave of a ray, on a line and elsewhere
OCTAVES = 12  # below one, down to which a ray is followed; and at its end, over which a power is read
INSIDE = 0.999  # of a ray: where log a is read, which at a wall would make a well of any depth
BOUNDED = 4.0  # the range of log a over those octaves, within which waves count as bounded
POINTS_AT_ONCE = 2_000_000


class RayDepth(Energy):
    """D times −log m∞ as the work along rays from the centre gives it, under the mean field of a frozen law."""

    def __init__(self, problem: Problem, domain: Domain) -> None:
        self.problem, self.domain = problem, domain

    @np.errstate(all="ignore")
    def potential(self, m: Measure, *x: Array) -> Array:
        shape, domain = np.broadcast(*x).shape, self.domain
        points = np.array(np.broadcast_arrays(*x), dtype=float).reshape(len(x), -1)
        steps = (points - domain.centre[:, None]) * domain.is_unbounded[:, None]
        farthest = abs(steps).max(initial=1.0, where=np.isfinite(steps))
        each = STEPS[len(x) == 1]
        shares = 2 ** (np.arange(-each * (OCTAVES + math.ceil(math.log2(farthest))), 1) / each)
        parts = np.array_split(np.arange(len(steps[0])), 1 + steps.size * len(shares) // POINTS_AT_ONCE)
        depths = [self._depths(m, points[:, part] - steps[:, part], steps[:, part], shares) for part in parts]
        return np.asarray(self.problem.diffusion * np.concatenate(depths).reshape(shape))

    def _depths(self, m: Measure, feet: Array, steps: Array, shares: Array) -> Array:
        """Sums of ΔU/a follow jumps of both. Those on all the shares and on every other are extrapolated."""
        problem, domain = self.problem.given(m), self.domain
        tensor, squares = problem.diffusion_tensor, steps**2 + 1e-300 * domain.is_unbounded[:, None]
        assert tensor
        entries = {k: f for k in domain.free if (f := tensor.entry(k, k))}
        drift = [with_faded_waves(b, domain, domain.centre) for b in problem.drift]

        def along(s: Array) -> Array:
            return np.asarray(feet[:, None] + steps[:, None] * s[:, None])

        def resistance(x: Array) -> Array:
            return np.asarray(sum(squares[k] / f(*x) for k, f in entries.items()) / squares.sum(axis=0))

        def work(shares: Array, heights: Array) -> Array:
            x = along((shares[1:] + shares[:-1]) / 2)
            pushes = sum((drift[k](*x) * steps[k] for k in domain.free if drift), np.zeros(()))
            return np.asarray(
                ((np.diff(heights, axis=0) - pushes * np.diff(shares)[:, None]) * resistance(x)).sum(axis=0)
            )

        ends = along(shares)
        heights = sum((c * term.potential_far_out(m, *ends) for c, term in problem.energy.terms()), 0 * ends[0])
        fine, coarse = work(shares, heights), work(shares[::2], heights[::2])
        total = np.where(np.isfinite(fine + coarse), (4 * fine - np.minimum(coarse, 2 * abs(fine))) / 3, fine)
        share = share_of(problem.convention)
        return total - share * np.log(resistance(along(np.array([INSIDE])))[0]) if share else total


def is_diagonal(problem: Problem) -> bool:
    """Return whether the diffusion is not one number, and yet has one entry for each axis, none of which is zero."""
    return problem.diffusion_tensor is not None and not matrix_of(problem)


def has_field(problem: Problem) -> bool:
    return problem.feels_law or not form_of(problem.energy.terms()).is_linear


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


def _frozen(depth: RayDepth, m: Measure, *x: Array) -> Array:
    return depth.potential(m, *x)
