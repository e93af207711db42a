"""The tails of a flow, ray by ray. Far out m∞ ≈ exp(−b), m₀ ≈ exp(−a) and m_t ≈ exp(−b/w); κ is the curvature of U."""

import math

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.kernels.compiler import inlined, kernel
from fpsolve.kernels.powers import STEEPEST

Bounds = tuple[Array, Array]  # lower and upper


@inlined
def _relaxed(width: float, kappa: float, pull: float, span: float) -> float:
    """Solve w′ = 2κ(1 − pull × w) over a span of time."""
    memory = math.exp(-2 * kappa * pull * span)
    return (0.0 if kappa == math.inf else width if width == math.inf else memory * width) + (1 - memory) / pull


@kernel
def relax(width: Bounds, kappa: Bounds, pull: Bounds, spans: Array, low: Array, high: Array) -> None:
    """Bound w for each span and ray, by trying all the ends of the brackets. What is not a number bounds nothing."""
    for k in range(len(spans)):
        for ray in range(low.shape[1]):
            least, most = math.inf, -math.inf
            for rates in kappa:
                for pulls in pull:
                    w = _relaxed(width[0][ray], rates[ray], pulls[ray], spans[k])
                    least = min(least, 0.0 if math.isnan(w) else w)
                    w = _relaxed(width[1][ray], rates[ray], pulls[ray], spans[k])
                    most = max(most, math.inf if math.isnan(w) else w)
            low[k, ray], high[k, ray] = least, most


@kernel
def judge_norms(width: Bounds, rows: Indices, p: Array, finite: Mask, infinite: Mask) -> None:
    """Mark the pairs of a row of widths and p where p + (1 − p)w is positive on all rays, or negative on some."""
    for k in range(len(p)):
        finite[k], infinite[k] = True, False
        for ray in range(width[0].shape[1]):
            narrow, wide = (1 - p[k]) * width[0][rows[k], ray], (1 - p[k]) * width[1][rows[k], ray]
            finite[k] &= narrow > -p[k] and wide > -p[k]
            infinite[k] |= narrow < -p[k] and wide < -p[k]


@kernel
def curvatures(b: Array, radii: Array, lengths: Array, far: Array, powers: Array, diffusion: float) -> Array:
    """Return κ at the radii, which are in units of each ray's length. That is its `far` value if this is finite.

    In a steep well the curvature that counts is the local one, which for b = cRᵏ is D b′² / (kb).
    """
    kappa = np.empty(b.shape)
    for ray in range(len(b)):
        for i in range(len(radii)):
            slope = (b[ray, i] - b[ray, max(i - 1, 0)]) / (lengths[ray] * (radii[max(i, 1)] - radii[max(i, 1) - 1]))
            local = diffusion * slope * slope / (min(powers[ray], STEEPEST) * b[ray, i] + 1e-300)
            kappa[ray, i] = local if far[ray] == math.inf else far[ray]
    return kappa


@inlined
def _steep_stretch(x: Array, b: Array, centre: Array, i: int, stretch: float) -> float:
    """Return how many times as far from a centre as point i of a ray the mean force b/|x − centre| is `stretch` times
    as strong, if that is less. The likeliest path up a well keeps ẋ² − |∇U|², so it is the force that grows so much.
    """
    own = 0.0
    for j in range(i, len(b)):
        distance = 0.0
        for axis in range(len(x)):
            distance += (x[axis, j] - centre[axis]) ** 2
        distance = math.sqrt(distance)
        if j == i:
            own = distance
        elif distance > own > 0 and b[j] * own > stretch * b[i] * distance:
            return min(distance / own, stretch)
    return stretch


@kernel
def box_feeders(
    x: Array,
    a: Array,
    b: Array,
    kappa: Array,
    floor: float,
    t: Array,
    p: Array,
    depth: float,
    beyond: Mask,
    boxes: Array,
) -> tuple[Mask, Mask]:
    """Stretch a box for each (t, p > 1) over the points x whose mass adds to ∫h_tᵖ dm∞; mark those that reach an end.

    Mass from x adds exp(−p(a − γb)) to it, with γ = c/(1 + c) and c = (p − 1)e^(−2κt). It counts down to `depth`
    below the largest share, or below exp(−p × floor) if `floor` is a number. Boxes start as NaN.

    Where that share peaks, the box also takes in where it is added: p e^(−κt)/(1 + c) times as far from the floor of
    the well, or if that is nearer, where the force is so many times as strong. A faint bump of the start can put a
    second peak of the integrand there, behind a valley.
    The second mask says whether such a bump is at one of the points that are `beyond`.
    """
    rays, count = a.shape
    heights, open_ended = np.empty(a.shape), np.empty(len(p), np.bool_)
    detached = np.zeros(len(p), np.bool_)
    stretches, low_ray, low = np.empty(a.shape), 0, 0
    for ray in range(rays):
        for i in range(count):
            if b[ray, i] == 0:
                low_ray, low = ray, i
    for k in range(len(p)):
        open_ended[k] = False
        if not p[k] > 1:
            continue
        least = math.inf
        for ray in range(rays):
            for i in range(count):
                elapsed = t[k] * kappa[ray, i] if t[k] > 0 else 0.0
                c = (p[k] - 1) * math.exp(-2 * elapsed) if elapsed < 350 else 0.0
                heights[ray, i] = a[ray, i] - c / (1 + c) * b[ray, i]
                stretches[ray, i] = p[k] * math.sqrt(c / (p[k] - 1)) / (1 + c)
                if heights[ray, i] < least:
                    least = heights[ray, i]
        ceiling = (least if math.isnan(floor) else floor) + 1 + depth / p[k]
        for ray in range(rays):
            nearest, ridge = math.inf, -math.inf  # the least height so far, and the greatest since a rise from that
            for i in range(count):
                nearest = min(nearest, heights[ray, i])
                if heights[ray, i] > nearest:
                    ridge = max(ridge, heights[ray, i])
                if heights[ray, i] <= ceiling and heights[ray, i] < math.inf:
                    open_ended[k] |= i == count - 1
                    peaks = 0 < i < count - 1 and heights[ray, i - 1] > heights[ray, i] <= heights[ray, i + 1]
                    counts = peaks and heights[ray, i] <= least + depth / p[k] and stretches[ray, i] > 1
                    detached[k] |= peaks and beyond[ray, i] and ridge > heights[ray, i] + 1 / p[k]
                    stretch = stretches[ray, i]
                    if counts and not math.isnan(floor):
                        stretch = _steep_stretch(x[:, ray], b[ray], x[:, low_ray, low], i, stretch)
                    for axis in range(len(x)):
                        place, centre = x[axis, ray, i], x[axis, low_ray, low]
                        for end in (place, centre + stretch * (place - centre) if counts else place):
                            if not boxes[k, axis, 0] <= end:
                                boxes[k, axis, 0] = end
                            if not boxes[k, axis, 1] >= end:
                                boxes[k, axis, 1] = end
    return open_ended, detached
