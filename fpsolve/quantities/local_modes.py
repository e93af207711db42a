"""The wells, barriers and near-flat stretches of an energy on a line, each of which has modes of its own."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference
from fpsolve.quantities.spectrum import SHELLS
from fpsolve.tails.far_field import scaled_potential

SAMPLES = 4001  # in each doubling of the box
ZOOMS = 8  # each places a minimum four times better


class LocalModes(NamedTuple):
    """Local minima of Q, with the overdamped rate and the width of the slowest mode that each holds."""

    places: Array
    rates: Array
    widths: Array


@np.errstate(all="ignore")
def local_modes(reference: Reference) -> LocalModes:
    """Return the minima of Q = D(b′²/4 − b″/2), for b = U/D, however little mass is there.

    The overdamped generator is −D∂² + Q. As an oscillator about a minimum, it has the least rate Q + √(DQ″/2), which
    is 0 in a well and |U″| on a barrier, and that mode has the width (2D/Q″)^¼.
    """
    regularity, h = reference.energy.regularity, reference.grid.spacing[0]
    b, diffusion = (
        partial(scaled_potential, regularity.problem, reference.grid.measure(reference.mass)),
        regularity.problem.diffusion,
    )

    def height(x: Array) -> Array:
        left, middle, right = b(x - h), b(x), b(x + h)
        q = diffusion * ((right - left) ** 2 / 16 - (left - 2 * middle + right) / 2) / h**2
        return np.where(np.isfinite(q), q, np.inf)

    found = np.empty(0)
    for shell in range(SHELLS + 1 if regularity.domain.free else 1):
        ((lo, hi),) = reference.grid.box + (2**shell - 1) / 2 * np.diff(reference.grid.box) * (-1, 1)
        x, step = np.linspace(lo, hi, SAMPLES, retstep=True)
        q, before, after = height(x), height(x - step), height(x + step)
        x = x[(q < before) & (q <= after)]
        for zoom in range(ZOOMS if len(x) else 0):
            near = x[:, None] + step / 4**zoom * np.linspace(-1, 1, 9)
            x = near[np.arange(len(x)), height(near.ravel()).reshape(near.shape).argmin(axis=1)]
        found = np.append(found, x[abs(x[:, None] - found).min(axis=1, initial=np.inf) > h])
    if not len(x := found):
        return LocalModes(x, x, x)
    bends = np.fmax((height(x - h) - 2 * height(x) + height(x + h)) / h**2, 1e-300)
    x = regularity.domain.wrapped(x[None])[0]
    return LocalModes(x, height(x) + np.sqrt(diffusion * bends / 2), (2 * diffusion / bends) ** 0.25)
