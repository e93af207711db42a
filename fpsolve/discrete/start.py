"""An initial law on a grid."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import enclosed
from fpsolve.kernels.flux import Links, jumps
from fpsolve.kernels.vectors import largest, log_normalise
from fpsolve.model.data import Samples
from fpsolve.model.distributions import is_histogram, jumps_of, lumps_of
from fpsolve.model.gridded import Gridded, total
from fpsolve.model.laws import Dirac, Frozen, Gaussian, Gibbs, Law, Pixels
from fpsolve.space.blur import Quadrature, quadrature, spread
from fpsolve.space.extent import BULK, FAINTEST, Extent, is_one_well, locate, lumps, search_space
from fpsolve.space.grid import Domain, Grid, Points, encloses, hull, lengths, open_mesh
from fpsolve.space.lines import Feature
from fpsolve.space.survey import Survey, survey

STEEPEST = 8.0  # the fall of log m from one cell to the next, beyond that of the equilibrium
SLIM = 2e-3  # of the box: a lump this narrow gets only some dozens of the samples of a survey
HEAVY_TAIL = 100.0  # how many times wider a box for the faintest lumps may be than one for the mass
MANY_KERNELS = 150  # bandwidths across samples, beyond which a grid's quadrature must be told where the kernels are

FEWEST_CELLS = 9  # across a start, below which its point values do not add up to its mass
RIPPLED = 40  # times the spacing that shows it: a start this wide has structure within, and is no single lump
TO_A_WIDTH = 0.7  # the spacing that shows a Gaussian, over its width
DEEPEST = 1e12  # of log m below its peak: where a start is zero, a number that sums and differences survive
UNDERFLOWING, BELOW_THAT = 1e-280, -600.0  # a blurred mass that is losing its digits, and a log mass in its place
ACROSS_A_WALL = 30.0  # the fall there. A point mass may lie beside it, so what is added must be below every rtol
SLIGHT = 1e-3  # a rise of log m that is not worth a kink


class Start(NamedTuple):
    """A law, where it lies, and what a close look within `box` has shown."""

    law: Law
    domain: Domain
    extent: Extent
    box: Array
    seen: Survey
    lumps: Array | None  # a box around them, if there are several

    def covering(self, box: Array) -> "Start":
        """Return the start with a survey that takes in the box."""
        if encloses(self.box, box):
            return self
        return self._replace(box=box, seen=_surveyed(self.law, self.domain, self.extent, box))

    def needs_blur(self, grid: Grid) -> bool:
        """Return whether the law is rough, or covers too few cells for point values."""
        axes = zip(self.extent.box.tolist(), self.seen.spacing.tolist(), grid.spacing, strict=True)
        return self.seen.rough or any(hi - lo < FEWEST_CELLS * h or 2 * needed < h for (lo, hi), needed, h in axes)

    @property
    def own_spacing(self) -> Array:
        """The spacing that shows the law itself."""
        return np.asarray(np.minimum(self.seen.spacing, lengths(self.extent.box) / FEWEST_CELLS))

    def ripple_spacing(self, diffused: float) -> Array | float:
        """Return the spacing that shows the ripples that outlast diffusion over a length. Blur would hide them."""
        rippled = lengths(self.extent.box) > RIPPLED * self.seen.spacing
        spacing = np.maximum(self.seen.spacing, TO_A_WIDTH * diffused)
        return np.where(rippled, spacing, np.inf)

    def log_density(self, x: Points) -> Array:
        """Return log m₀ up to a constant, or raise where it is not a number."""
        values = self.law.log_density(self.domain, *x)
        if not (values < np.inf).all():
            bad = ~(values < np.inf)
            place = ", ".join(f"{s[bad][0]:.6g}" for s in np.broadcast_arrays(*x))
            raise InputError(f"the start {self.law!r} is not finite at {place}; make it finite there")
        return values

    def rule(self, grid: Grid) -> Quadrature:
        """Return a quadrature rule that resolves the law, however rough or narrow it is."""
        whole = [
            (Feature((lo + hi) / 2, (hi - lo) / 2),) * (hi - lo < n * h / 2)
            for (lo, hi), n, h in zip(self.extent.box.tolist(), grid.shape, grid.spacing, strict=True)
        ]
        return quadrature(grid, [a + b for a, b in zip(self.seen.features, whole, strict=True)])

    def log_masses(self, grid: Grid, links: Links | None, blurred: bool) -> Array:
        """Return the logarithms of the cells' masses, which are all positive and add up to one.

        With `links`, falls that are too steep for their rates are softened.
        """
        values = self._blurred(grid) if blurred else self.law.log_density(self.domain, *grid.points).flatten()
        masses = np.empty(grid.size)
        if not abs(log_normalise(values, masses, DEEPEST)) < np.inf:
            self.log_density(grid.points)  # which names a place where it is not a number
            raise InputError(f"the start {self.law!r} has no mass on {grid}; make them overlap")
        if links is not None and largest(jumps(links.layout, values).ravel()) > STEEPEST:
            values = _softened(values, grid, links)
            log_normalise(values, masses, np.inf)
        return values

    @np.errstate(divide="ignore")
    def _blurred(self, grid: Grid) -> Array:
        if isinstance(self.law, Dirac):
            point = Quadrature(list(self.extent.mode[:, None]), [np.ones(1)] * grid.dimension)
            return np.log(spread(grid, point, np.ones(1)))
        rule = self.rule(grid)
        values = self.log_density(open_mesh(rule.nodes))
        peak = max(values.max(), -1e300)
        masses = spread(grid, rule, np.exp(values - peak)) / grid.cell_volume
        deep = self.law.log_density(self.domain, *grid.points).ravel() - peak
        return np.where(masses > UNDERFLOWING, np.log(masses), np.fmin(deep, BELOW_THAT))


def examine(law: Law, domain: Domain, extent: Extent, box: Array) -> Start:
    """Survey the law within a box."""
    return Start(law, domain, extent, box, _surveyed(law, domain, extent, box), _lumps(law, domain, extent))


def _surveyed(law: Law, domain: Domain, extent: Extent, box: Array) -> Survey:
    if isinstance(law, Dirac):
        return Survey.plain(domain.dimension)._replace(rough=True)
    if isinstance(law, Gaussian):  # a thin ridge is narrower than either of its marginals
        return Survey.plain(domain.dimension, TO_A_WIDTH / np.sqrt(np.linalg.inv(law.covariance).diagonal()))
    if isinstance(law, Samples) and (lengths(extent.box) < MANY_KERNELS * law.widths).all():
        return Survey.plain(domain.dimension, TO_A_WIDTH * law.widths)
    if isinstance(law, Pixels):
        return _of_pixels(law, domain, box)
    if isinstance(law, Gridded):
        return _of_gridded(law, domain, extent, box)
    if isinstance(law, Gibbs):
        return survey(law.function, box, extent.mode)
    if isinstance(law, Frozen) and is_histogram(law.law):
        return _with_parts(Survey.plain(1), law, box)
    seen = survey(partial(law.log_density, domain), box, extent.mode, 1.0, law.enclosure(domain.dimension))
    return _with_parts(seen, law, box) if isinstance(law, Frozen) else seen


def _of_pixels(law: Pixels, domain: Domain, box: Array) -> Survey:
    """Return the edges between the pixels as jumps, and half a pixel as the spacing."""
    features = []
    for edges, (lo, hi), (wall, _), period in zip(law.edges, box, domain.box, domain.periods, strict=True):
        places = np.unique(wall + (edges - wall) % period if period else edges)
        features.append(tuple(Feature(x, 0.0) for x in places.tolist() if lo < x < hi))
    spacing = lengths(law.box) / law.values.shape / 2
    return Survey(spacing, tuple(features), True, spacing)


def _of_gridded(law: Gridded, domain: Domain, extent: Extent, box: Array) -> Survey:
    """Survey the potential and the ends of the law. The rest is smooth, though samples would see its interpolant."""
    seen = Survey.plain(domain.dimension)
    if any(f.degree is None for _, f in law.potential):
        within = np.clip(box, *law.support.T[..., None])
        enclosure = enclosed(list(law.potential), domain.dimension)
        seen = survey(lambda *x: total(law.potential, x), within, extent.mode, 1.0, enclosure)
    features, spacing = [], []
    logs = law.values.reshape(law.grid.shape) - (0.0 if seen.rough else total(law.potential, law.grid.points))
    for k, (lo, hi) in enumerate(box.tolist()):
        ends = [] if law.wraps(domain, k) else [Feature(x, 0.0) for x in law.support[k].tolist() if lo < x < hi]
        features.append(tuple(sorted({*seen.features[k], *ends})))
        seen = seen._replace(rough=seen.rough or bool(ends))
        bends, masses = abs(np.diff(logs, 2, axis=k)), np.delete(law.masses, [0, -1], axis=k)
        bend = (masses * np.nan_to_num(bends, posinf=0.0)).sum() / law.grid.spacing[k] ** 2
        spacing.append(TO_A_WIDTH / np.sqrt(bend) if bend else np.inf)
    return Survey(np.minimum(seen.spacing, spacing), tuple(features), seen.rough, np.minimum(seen.finest, spacing))


def _with_parts(seen: Survey, law: Frozen, box: Array) -> Survey:
    """Add the jumps that a law declares, and those of its lumps that are narrow. Samples can miss both."""
    lo, hi = box[0].tolist()
    parts = [Feature(x, 0.0) for x in jumps_of(law.law).tolist()]
    parts += [Feature((a + b) / 2, (b - a) / 2) for a, b in lumps_of(law.law).tolist() if b - a < SLIM * (hi - lo)]
    if not (parts := [part for part in parts if lo < part.centre < hi]):
        return seen
    return seen._replace(features=(tuple(sorted({*seen.features[0], *parts})),), rough=True)


def _lumps(law: Law, domain: Domain, extent: Extent) -> Array | None:
    if domain.free and isinstance(law, Frozen):
        return law.parts(domain, extent.mode, FAINTEST)
    if domain.free and isinstance(law, Pixels):
        return extent.box
    if not (domain.free and law.functions):
        return None

    def height(*x: Array) -> Array:
        return -law.log_density(domain, *x)

    enclosure = law.enclosure(domain.dimension)
    wells = enclosure.wells(search_space(domain, extent.box), domain.walls, extent.box, FAINTEST) if enclosure else None
    if is_one_well(wells, extent.box):
        return None
    outside = wells is None or not encloses(extent.box, hull(extent.box, *wells.cells))
    deep = locate(height, domain, FAINTEST + BULK, law.hint(), enclosure) if outside else extent
    if deep is None:
        return None
    # No box holds a heavy tail, however it ripples.
    if (lengths(deep.box) > HEAVY_TAIL * lengths(extent.box)).any():
        return lumps(height, domain, extent.box, wells)
    return lumps(height, domain, deep.box, wells)


def _softened(values: Array, grid: Grid, links: Links) -> Array:
    """Raise log m until it falls by at most STEEPEST + max(z, 0) along any link, in either direction.

    Steeper falls are beyond the grid anyway, and the rates e^(jump) would make the first steps tiny.
    """
    table = values.reshape(grid.shape)
    for axis, n in enumerate(grid.shape):
        lines, z = np.moveaxis(table, axis, -1), np.moveaxis(links.drift[axis].reshape(grid.shape), axis, -1)
        laps, steepest = 2 if links.layout[axis, 2] else 1, np.full(n, STEEPEST)
        if links.layout[axis, 2] and not grid.periods[axis]:
            steepest[0] = ACROSS_A_WALL
        for climb in (np.roll(z, 1, -1), -z[..., ::-1]):
            fall = np.tile(steepest + np.maximum(climb, 0), laps).cumsum(axis=-1)
            cone = (np.maximum.accumulate(np.tile(lines, laps) + fall, axis=-1) - fall)[..., -n:]
            lines = np.where(cone > lines + SLIGHT, cone, lines)[..., ::-1]
        table = np.moveaxis(lines, -1, axis)
    return table.ravel()
