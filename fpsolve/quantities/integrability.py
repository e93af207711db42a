"""Whether the Fisher information of a start is finite. On a grid it always is."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.support import MARGIN, edges, is_sampled
from fpsolve.model.laws import Dirac
from fpsolve.quantities.finiteness import may_have_poles
from fpsolve.solvers.flow import FlowSolver
from fpsolve.space.grid import Points, open_mesh
from fpsolve.space.survey import survey

FAR, NEAR = 1e-6, 1e-8  # in widths of the box: the neighbourhoods of a feature whose shares are compared
LINES = 12  # through the box, along which a feature is crossed
OFFSET = 0.382  # of their spacing, so that none lies on a round coordinate
ACROSS = np.array([-1, -0.1, 0.1, 1])  # the points on a line through a feature, in units of its neighbourhood
NEAR_ZERO = 1e-3  # the exponent that stands in for p = 0, where hᵖ is constant
ROUND_OFF = 1e-12  # a smaller relative step of √hᵖ counts as none
SLACK = 0.01  # of a growth that marks a share as not falling, or a feature as a jump


@np.errstate(all="ignore")
def start_information(solver: FlowSolver, p: float) -> float:
    """Return 0 if ∫|∇h₀^(p/2)|² dm∞ is finite near every sharp feature and wall, inf if it is not, and NaN in doubt.

    The share of a neighbourhood has to fall as that shrinks a hundredfold. Across a jump it grows a hundredfold.
    """
    start, regularity = solver.origin, solver.regularity
    if isinstance(start.law, Dirac):
        return np.inf
    box, domain, growths = start.box, start.domain, [0.0]
    if regularity.problem.diffusion_tensor and (regularity.rough or regularity.walls):
        return np.nan  # m∞ has jumps or powers of its own
    drift = regularity.problem.drift
    if drift and (regularity.rough or domain.has_walls) and may_have_poles(drift, len(box)):
        return np.nan  # such a drift can give m∞ a zero or a pole that the potentials do not show
    seen = [
        start.seen,
        *([survey(lambda *x: regularity.potential(x), box, start.extent.mode)] if regularity.rough else []),
    ]
    depth = edges(start).depth if is_sampled(start.law) else np.inf
    others = [
        np.append(lo + (hi - lo) * np.arange(OFFSET, LINES) / LINES, s)
        for (lo, hi), s in zip(start.extent.box, start.extent.mode, strict=True)
    ]

    def around(axis: int, centre: float, radius: float) -> tuple[Array, Points]:
        lo, hi = box[axis]
        x = centre + (hi - lo) * radius * ACROSS
        x = x if domain.periods[axis] else x[(lo < x) & (x < hi)]
        return x, open_mesh([lo + (x - lo) % (hi - lo) if k == axis else s for k, s in enumerate(others)])

    def share(axis: int, centre: float, radius: float) -> float:
        (x, points), (outer, outer_points) = around(axis, centre, radius), around(axis, centre, FAR)
        if min(len(x), len(outer)) < 2:
            return 0.0
        V, log_m = regularity.potential(points), start.law.log_density(domain, *points)
        floor = V.min(axis=axis, keepdims=True)
        # The weight m∞ has the first power whatever p is, which matters where it has a zero or a pole.
        weight = (p - 1) * (floor - regularity.potential(outer_points).min(axis=axis, keepdims=True))
        logs = np.moveaxis(log_m + (V - floor), axis, -1)
        peak = start.law.log_density(domain, *open_mesh(others))
        if log_m.max() < peak.max() - depth + MARGIN:  # the last values before a density underflows come in steps
            return 0.0
        roots = np.exp((p or NEAR_ZERO) / 2 * (logs - np.max(peak, initial=-1e300, where=np.isfinite(peak))))
        roots *= np.exp(np.moveaxis(weight, axis, -1) / 2)
        steps = abs(np.diff(roots))
        return float((np.where(steps < ROUND_OFF * roots[..., 1:], 0.0, steps) ** 2 / np.diff(x)).sum())

    for axis, ends in enumerate(box):
        sharp = [f.centre for one in seen for f in one.features[axis] if not f.radius]
        for centre in sharp + ends[~domain.is_free[axis]].tolist():
            far, near = (share(axis, centre, radius) for radius in (FAR, NEAR))
            growths.append(near / (far + 1e-300))
    worst = np.max(growths)
    if worst < 0.5 or solver.ratio.smooth:  # under a strong pole of m∞ even a finite share falls slowly
        return 0.0
    # In several dimensions a line through a point exaggerates it, so only a jump is certain.
    certain = worst > 1 - SLACK if len(box) == 1 else abs(worst * NEAR / FAR - 1) < SLACK
    return np.inf if certain else np.nan
