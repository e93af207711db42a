"""Finding a first box."""

import math
from functools import partial

import numpy as np

from fpsolve.arrays import Array, all_finite
from fpsolve.formula.functions import enclosed
from fpsolve.model.crowding import Crowding
from fpsolve.model.laws import Dirac, Gaussian, Law
from fpsolve.model.problem import Problem
from fpsolve.space.extent import Extent, locate
from fpsolve.space.grid import Domain, Grid, Measure
from fpsolve.tails.far_field import scaled_potential
from fpsolve.terms.energy import form_of

HEAVY_REACH = {1: 4.0, 2: 1.0, 3: 0.3}  # how many widths of the bulk a box follows a heavy tail
SPARE_DEPTH = 14  # e-folds beyond rtol, since the integrands of norms and means reach farther than the density
LEAST_RTOL = 1e-14  # below this, round-off decides and a wider box gains nothing
OUTLINE_POINTS = 12  # on each axis
OFF_CENTRE = 0.618  # a step that leaves a pole at the centre, or at a round number
BLOB_VARIANCES = [1.0, 1e6, 1e-6]  # a mean field may confine only a wide law, or only a narrow one
FILLINGS, FILLED_CELLS = 24, 32  # doublings of the depth of a well, and the cells on each axis that show its level
NEARLY_CENTRED = 0.02  # of its length: the most by which a box is widened for a symmetry


def depth_for(rtol: float) -> float:
    """Return how far log densities are followed down for a first box. It is generous, and trimmed later."""
    return SPARE_DEPTH - math.log(max(rtol, LEAST_RTOL))


def outline(law: Law, domain: Domain, extent: Extent) -> Measure:
    """Return a few weighted points that stand for a law."""
    grid = Grid(extent.box, (1 if isinstance(law, Dirac) else OUTLINE_POINTS,) * domain.dimension, domain.periods)
    logs = law.log_density(domain, *grid.points)
    if not all_finite(logs):
        logs = np.nan_to_num(logs, nan=-1e300, posinf=0.0, neginf=-1e300)
    mass = np.exp(logs - logs.max())
    return grid.measure(mass / mass.sum())


def well(problem: Problem, domain: Domain, depth: float, m: Measure | None) -> tuple[Extent, Measure] | None:
    """Return where exp(−U/D) lives, and the measure that U was taken at, or None if nothing confines it.

    The potentials alone are tried first. Then the mean field joins in, of `m` or of blobs of various sizes.
    """
    terms, centre = problem.energy.terms(), domain.centre
    potentials = [(c / problem.diffusion, V) for c, V in form_of(terms).potentials]
    if potentials:
        point = m or Measure(tuple(centre[:, None]), np.ones(1), domain.periods)
        height = partial(scaled_potential, problem, point, terms=[pair for pair in terms if form_of([pair]).is_linear])
        if (extent := locate(height, domain, depth, None, enclosed(potentials, domain.dimension))) is not None:
            return extent, m or Measure(tuple(extent.mode[:, None]), np.ones(1), domain.periods)
    for _, V in potentials:
        V.finite(*(centre + OFF_CENTRE)[:, None])  # a potential that is no number is the likelier cause
    if len(potentials) == len(terms):
        return None
    for variance in ([0.0] if m else []) + BLOB_VARIANCES:
        if variance:
            blob = Gaussian(centre, variance)
            m = outline(blob, domain, Extent(domain.clip(blob.hint()), centre))
        assert m is not None
        if (extent := locate(partial(scaled_potential, problem, m), domain, depth)) is not None:
            return extent, m
    return None


def filled(
    problem: Problem, domain: Domain, depth: float, found: tuple[Extent, Measure], crowding: Crowding
) -> tuple[Extent, Measure]:
    """Return a well of the `dilute` problem, followed as much deeper as the local terms fill it."""
    scale, extra = 1 + crowding.dilute_stiffness, 0.0
    for _ in range(FILLINGS):
        grid = Grid(found[0].box, (FILLED_CELLS,) * domain.dimension, domain.periods)
        heights = np.nan_to_num(scale * scaled_potential(problem, found[1], *grid.points).ravel(), nan=0.0)
        peak = crowding.balanced(heights, grid.cell_volume).max() - np.log(grid.cell_volume)
        needed = (depth + np.diff(crowding.potential(np.array([peak - depth, peak])))[0]) / scale - depth
        if not needed > extra + 1:
            break
        extra = min(needed, 2 * extra + depth)
        found = well(problem, domain, depth + extra, found[1]) or found
    return found


def centred(box: Array, domain: Domain, law: Law | None) -> Array:
    """Widen a box that is nearly centred on the origin, or on the law, so that a symmetry can show."""
    box, own = box.copy(), getattr(law, "mean", getattr(law, "point", None))
    for k in domain.lines:
        lo, hi = box[k].tolist()
        for centre in [0.0] if own is None else [float(own[k]), 0.0]:
            near, far = sorted((abs(lo - centre), abs(hi - centre)))
            if far - near < NEARLY_CENTRED * (hi - lo):
                box[k] = centre - far, centre + far
                break
    return domain.clip(box)


def within_reach(box: Array, bulk: Array, generosity: float = 1.0) -> Array:
    """Cut a box that follows heavy tails down to one that a grid can afford."""
    limit = bulk + generosity ** (1 / len(box) ** 2) * HEAVY_REACH[len(box)] * np.diff(bulk) * (-1, 1)
    return np.clip(box, limit[:, :1], limit[:, 1:])
