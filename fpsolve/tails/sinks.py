"""The points at which a drift comes to rest. A far one can hold much of a steady state."""

from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import ZERO, number, total
from fpsolve.formula.elementary import derivative
from fpsolve.formula.enclosure import enclosure_of
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.parsed import variables
from fpsolve.model.problem import Problem
from fpsolve.space.extent import FAINTEST, search_space
from fpsolve.space.grid import Domain, lengths
from fpsolve.terms.energy import form_of

MOST_SINKS = 32  # those with the least force
UNRESOLVED = 1e-3  # a change of the work on a third of the samples, relative to that of the size of the force
# Shares of a segment. They crowd towards its ends, since the well about a sink can be narrow.
_ENDS = np.geomspace(1e-9, 0.5, 1000)
SHARES = np.unique([*_ENDS, *(1 - _ENDS), *np.linspace(0, 1, 2001)])


@np.errstate(all="ignore")
def sinks(problem: Problem, domain: Domain, box: Array, depth: Callable[..., Array] | None = None) -> Array | None:
    """Return a box around the zeros of b − ∇V that the mass can reach, if the drift is a formula that may have several.

    They are the minima of |b − ∇V|². The work against the force along a segment stands for the height of each,
    unless the `depth` −log m∞ is given. Then the wells of V count as well.
    """
    d, axes, drift = domain.dimension, variables(domain.dimension), [b.node(domain.dimension) for b in problem.drift]
    potentials, drift = form_of(problem.energy.terms()).potentials, drift or [ZERO] * d
    degrees = [(b, 1) for b in problem.drift] + [(V, 2) for _, V in potentials if depth]
    if not domain.free or None in drift or all(f.degree is not None and f.degree <= most for f, most in degrees):
        return None
    V = total(*(number(c) * (f.node(d) or ZERO) for c, f in potentials))
    forces = [b - derivative(V, x) for b, x in zip(filter(None, drift), axes, strict=True)]
    squares = total(*(force**2 for force in forces))
    enclosure = enclosure_of((((lengths(box).min() / problem.diffusion) ** 2, squares),), axes)
    cells, sizes = enclosure.wells(search_space(domain, box), domain.walls, box, np.inf)
    points, centre = cells[np.argsort(sizes)[:MOST_SINKS]].mean(axis=2), box.mean(axis=1)
    if d > 1 and not depth:
        points = _zeros([evaluator(force, axes) for force in forces], points, problem.diffusion / lengths(box).min())
    if not len(points):
        return None
    if depth:
        return _around_lowest(points, depth(*points.T), domain)
    path = centre[:, None, None] + (points - centre).T[..., None] * SHARES
    pulls = sum(b(*path) * step[:, None] for b, step in zip(problem.drift, (points - centre).T, strict=True))
    pulls = np.nan_to_num(pulls)
    work, rougher = (np.trapezoid(pulls[:, ::k], SHARES[::k]) for k in (1, 3))
    # The sinks of a wave go on without end, beyond where the samples follow it. None of them stands out.
    if np.mean(abs(work - rougher) > UNRESOLVED * np.trapezoid(abs(pulls), SHARES) + problem.diffusion) > 0.5:
        return None
    return _around_lowest(points, (sum(c * f(*points.T) for c, f in potentials) - work) / problem.diffusion, domain)


def _zeros(forces: list[Callable[..., Array]], points: Array, slight: float) -> Array:
    """Return the zeros near the points. Along a slow manifold the force is small, but carries the mass on."""
    from scipy.optimize import root

    found = [root(lambda x: [force(tuple(x)) for force in forces], point) for point in points]
    return np.array([one.x for one in found if abs(one.fun).max() < slight])


def _around_lowest(points: Array, heights: Array, domain: Domain) -> Array | None:
    low = points[heights <= np.fmin.reduce(heights) + FAINTEST]
    return np.where(domain.is_free, np.column_stack([low.min(axis=0), low.max(axis=0)]), np.nan) if len(low) else None
