"""Telling when an attraction with a pole makes the mass collapse, so that there is no equilibrium.

Stretching k of the axes shows that a lump in equilibrium obeys the virial identity

    kD = E[x·∇V] + ½E[z·∇W(z)] + the pressure on its rim,

where z is the offset of a pair, and the products are over those axes. No lump can rest, then, whose pairs alone pull
with z·∇W > 2kD. For W = χ log|z| that is χ > 2kD. A grid hides this: its lump stops at the width of a few cells.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference
from fpsolve.discrete.regularity import Regularity
from fpsolve.errors import NoEquilibriumError
from fpsolve.space.extent import directions
from fpsolve.space.grid import Grid, lengths, open_mesh, scattered

COLLAPSE = (
    "there is no equilibrium: the mass collapses, since the attraction at short range overcomes the diffusion; "
    "weaken the interaction, smooth its pole, or raise the diffusion"
)
DISTANCES = np.logspace(-14, 6, 81)  # in sizes of the box, at which the pull of a pair is read
STRETCH = 1.01  # of the differences that stand for x·∇; they are exact for a logarithm
ROUND_OFF = 1e-9
LUMP = 4  # cells on each side of the peak that hold a collapsed lump
RIM = 0.1  # of the peak: a density that has fallen below this sets the lump apart
PAIRS = 256  # of points on which the potentials must be convex
SHORTEST_CHORD = 0.01  # between such a pair, as a share of their distance
ACROSS = np.array([0.0, 0.038, 0.38])  # offsets along the other axes, in sizes of the box: none, small and large


@np.errstate(all="ignore")
def refuse_certain_collapse(regularity: Regularity) -> None:
    """Raise if no law at all can obey the identity: pairs pull too hard at every distance, and V is convex."""
    domain, box = regularity.domain, regularity.box
    for axes in _collapsing_axes(regularity):
        if not regularity.form.is_pairwise or any(domain.periods[k] for k in axes):
            continue
        first, second = np.split(box[:, :1] + lengths(box)[:, None] * scattered(len(box), 2 * PAIRS), 2, axis=1)
        # Midpoints of long and of short chords, which run along the stretched axes.
        chords = (second - first) * np.isin(range(len(box)), axes)[:, None] * np.geomspace(SHORTEST_CHORD, 1, PAIRS)
        low, middle, high = (regularity.potential(tuple(first + share * chords)) for share in (0.0, 0.5, 1.0))
        bends, noise = low + high - 2 * middle, ROUND_OFF * abs(middle)
        excess = _pull(regularity, axes, _offsets(regularity, axes, DISTANCES)).min() - 1
        if (bends >= -noise).all() and excess > (-ROUND_OFF if (bends > noise).any() else ROUND_OFF):
            raise NoEquilibriumError(COLLAPSE)


def may_collapse(regularity: Regularity) -> bool:
    """Return whether a pair that is close enough pulls with at least the critical strength."""
    return bool(_collapsing_axes(regularity))


def refuse_collapsed(reference: Reference) -> Reference:
    """Return the equilibrium of a grid, unless only the size of the cells keeps it from collapsing."""
    if reference.is_steady and is_collapsed(reference.energy.regularity, reference.grid, reference.mass):
        raise NoEquilibriumError(COLLAPSE)
    return reference


@np.errstate(all="ignore")
def is_collapsed(regularity: Regularity, grid: Grid, mass: Array) -> bool:
    """Return whether the peak of a density is a lump of a few cells whose pairs pull too hard for it to rest."""
    for axes in _collapsing_axes(regularity):
        lump, places = _lump(grid, mass, axes)
        inside = lump[(slice(1, -1),) * len(axes)]
        if lump.sum() - inside.sum() > RIM * lump.max() * (lump.size - inside.size):
            continue
        size = [2 * n - 1 for n in lump.shape]
        pairs = np.fft.fftshift(np.fft.ifftn(abs(np.fft.fftn(lump, size, range(len(axes)))) ** 2).real)
        # The pairs within one cell are taken to be half a cell apart.
        cells = np.arange(-2.0 * LUMP, 2 * LUMP + 1)
        steps = np.array(np.broadcast_arrays(*open_mesh([cells] * len(axes))))
        steps[0][(steps == 0).all(axis=0)] = 0.5
        z = [steps[axes.index(k)] * h if k in axes else np.zeros(size) for k, h in enumerate(grid.spacing)]
        excess = (pairs * _pull(regularity, axes, z)).sum() - lump.sum()
        # A potential that pulls the lump apart, as a barrier between two wells does, can balance the excess.
        centre = [(lump * x).sum() / lump.sum() for x in places]
        outward = -(lump * _stretching(lambda *x: regularity.potential(x), axes, places, centre)).sum() / len(axes)
        if excess > max(2 * outward, 0.0):
            return True
    return False


def _collapsing_axes(regularity: Regularity) -> list[tuple[int, ...]]:
    """Return the sets of axes along which a pair that is close enough pulls with at least the critical strength."""
    if not (regularity.rough and regularity.form.kernels):
        return []
    d = len(regularity.box)
    sets = (axes for count in range(d, 0, -1) for axes in combinations(range(d), count))
    return [
        axes
        for axes in sets
        if _pull(regularity, axes, _offsets(regularity, axes, DISTANCES[:1])).min() > 1 - ROUND_OFF
    ]


def _offsets(regularity: Regularity, axes: tuple[int, ...], distances: Array) -> list[Array]:
    """Return offsets at these distances in all directions among the axes, and of various sizes along the others."""
    units, sizes = directions(len(axes)).T[:, :, None, None], lengths(regularity.box)
    return [size * (units[axes.index(k)] * distances[:, None] if k in axes else ACROSS) for k, size in enumerate(sizes)]


def _pull(regularity: Regularity, axes: tuple[int, ...], z: Sequence[Array]) -> Array:
    """Return z·∇W / 2kD at offsets z. It is one at the critical strength."""
    kernels = regularity.form.kernels
    virial = partial(_stretching, axes=axes, x=z, centre=[0.0] * len(z))
    return np.asarray(sum(weight * virial(W) for weight, W in kernels) / (2 * len(axes)))


def _stretching(f: Callable[..., Array], axes: tuple[int, ...], x: Sequence[Array], centre: Sequence[float]) -> Array:
    """Return (x − centre)·∇f over some axes."""
    wider, narrower = (
        f(*(c + (s - c) * factor if k in axes else s for k, (s, c) in enumerate(zip(x, centre, strict=True))))
        for factor in (STRETCH, 1 / STRETCH)
    )
    return np.asarray((wider - narrower) / (2 * np.log(STRETCH)))


def _lump(grid: Grid, mass: Array, axes: tuple[int, ...]) -> tuple[Array, list[Array]]:
    """Return the masses, summed over the other axes, of the cells around the peak, and where they lie."""
    mass = mass.reshape(grid.shape)
    peak, around = np.unravel_index(mass.argmax(), grid.shape), np.arange(-LUMP, LUMP + 1)
    places = [np.array(x[i]) for x, i in zip(grid.axes, peak, strict=True)]
    for k, steps in zip(axes, open_mesh([around.astype(float)] * len(axes)), strict=True):
        cells, n = peak[k] + around, grid.shape[k]
        kept = ((cells >= 0) & (cells < n)) | bool(grid.periods[k])
        mass = np.moveaxis(np.moveaxis(mass.take(cells % n, k), k, -1) * kept, -1, k)
        places[k] = places[k] + steps * grid.spacing[k]
    return mass.sum(axis=tuple(k for k in range(grid.dimension) if k not in axes)), places
