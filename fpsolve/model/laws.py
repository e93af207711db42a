"""Initial laws. A law is cut to a bounded axis and renormalised; a Gaussian wraps around a periodic one."""

import itertools
import math
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, finite_array, real_array
from fpsolve.errors import InputError
from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.functions import Function, FunctionLike, enclosed
from fpsolve.model.distributions import adapted, bulk_of, centres_of, is_distribution, name_of
from fpsolve.runtime.portable import Portable, copied
from fpsolve.space.extent import Extent, locate
from fpsolve.space.grid import SIDES, Domain, hull, lengths
from fpsolve.terms.pairs import nearest_image

ROUNDED_PERIOD = 1e-4  # an arc this much longer than the period, as 6.2832 is, means the whole circle
BEYOND_THE_PARTS = 0.05  # of their range: more than the width of a part that a search would miss
BEYOND_THE_SEAM = 1e-7  # a share of a law that is cut off without a word, since it is below the default rtol


class Law(Portable):
    """Base of the initial laws."""

    dimension: int | None = None
    functions: tuple[Function, ...] = ()  # the functions of space that it is built from
    smooth: bool | None = None  # None when only a numerical test can tell

    @property
    def rivals(self) -> tuple["Law", ...]:
        """Laws that differ from this one by its error, if it was solved for."""
        return ()

    @property
    def bounds(self) -> tuple["Law", ...]:
        """Laws with the heaviest and the lightest tails that it can have, if its own are not known."""
        return ()

    def log_density(self, domain: Domain, *x: Array) -> Array:
        """Return log m₀(x) up to a constant: −inf where the density is zero."""
        raise NotImplementedError

    def hint(self) -> Array | None:
        """Return a box that holds the bulk of the law, if one is known without a search."""
        return None

    def enclosure(self, dimension: int) -> Enclosure | None:
        """Return interval bounds on −log m₀, if it is a formula."""
        return None

    def extent(self, domain: Domain, depth: float) -> Extent:
        """Return the part of the domain where the density is within exp(−depth) of its peak."""
        enclosure = self.enclosure(domain.dimension)
        extent = locate(lambda *x: -self.log_density(domain, *x), domain, depth, self.hint(), enclosure)
        if extent is None:
            raise InputError(
                f"the start {self!r} has no finite, positive mass that could be found; "
                "check that it decays, and give a box around it"
            )
        return extent


class Solved:
    """Base of the results that can serve as a start or a guess."""

    def as_law(self) -> Law:
        raise NotImplementedError


class Gaussian(Law):
    """N(mean, variance). The variance is one number for all axes, one number each, or a matrix."""

    smooth = True

    def __init__(self, mean: Any, variance: Any) -> None:
        self.mean = np.atleast_1d(finite_array(mean, "the mean"))
        spread = finite_array(variance, "the variance")
        if self.mean.ndim != 1 or not self.mean.size:
            raise InputError("the mean must be one number for each axis")
        d = self.dimension = len(self.mean)
        if spread.shape not in ((), (d,), (d, d)):
            raise InputError(
                f"a mean of dimension {d} and a variance of shape {spread.shape} disagree; "
                f"give one number or a {d} x {d} matrix"
            )
        self.covariance = spread if spread.ndim == 2 else spread * np.eye(d)
        if abs(self.covariance - self.covariance.T).max() > 1e-12 * abs(self.covariance).max():
            raise InputError("the variance must be a symmetric matrix")
        try:
            self.factor = np.linalg.cholesky(self.covariance)
        except np.linalg.LinAlgError:
            raise InputError("the variance must be positive (definite); for a point, use Dirac") from None
        self._whitening = np.linalg.inv(self.factor)

    def log_density(self, domain: Domain, *x: Array) -> Array:
        offsets = [nearest_image(s - c, L) for s, c, L in zip(x, self.mean, domain.periods, strict=True)]
        deviations = np.sqrt(self.covariance.diagonal())
        reach = [math.ceil(9 * s / L) if L else 0 for s, L in zip(deviations, domain.periods, strict=True)]
        if math.prod(2 * k + 1 for k in reach) > 100_000:
            raise InputError("the Gaussian is far wider than the period; use Uniform")
        total = None
        for image in itertools.product(*(range(-k, k + 1) for k in reach)):
            moved = [s + k * L for s, k, L in zip(offsets, image, domain.periods, strict=True)]
            white = (sum(c * s for c, s in zip(row, moved, strict=True)) for row in self._whitening)
            term = -0.5 * sum(np.square(z) for z in white)
            total = term if total is None else np.logaddexp(total, term)
        return np.asarray(total)

    def hint(self) -> Array:
        return self.mean[:, None] + np.outer(np.sqrt(self.covariance.diagonal()), (-9.0, 9.0))

    def __repr__(self) -> str:
        return f"Gaussian({self.mean.squeeze().tolist()}, {self.covariance.squeeze().tolist()})"


class Density(Law):
    """The law with density proportional to f: a function, or with `box` an array of values on its equal cells."""

    def __new__(cls, f: Any = None, /, **constants: Any) -> Any:
        if cls is not Density or isinstance(f, str) or callable(f) or not (isinstance(f, list | tuple) or np.ndim(f)):
            return super().__new__(cls)
        if set(constants) != {"box"}:
            raise InputError("an array as a density needs the box that it fills, and no constants: Density(a, box=...)")
        return Pixels(f, constants["box"])

    def __init__(self, f: FunctionLike | ArrayLike, /, **constants: Any) -> None:
        self.function = Function(cast(FunctionLike, f), constants, role="the start")
        self.functions = (self.function,)

    def log_density(self, domain: Domain, *x: Array) -> Array:
        return self.function.log(*x)

    def enclosure(self, dimension: int) -> Enclosure | None:
        return enclosed([(-1.0, self.function)], dimension, log=True)

    def __repr__(self) -> str:
        return repr(self.function).replace("Function", type(self).__name__, 1)


class Gibbs(Density):
    """The law with density proportional to exp(−f)."""

    def __init__(self, f: FunctionLike, /, **constants: float) -> None:
        super().__init__(f, **constants)
        self.smooth = self.function.smooth

    def log_density(self, domain: Domain, *x: Array) -> Array:
        return -self.function(*x)

    def enclosure(self, dimension: int) -> Enclosure | None:
        return enclosed([(1.0, self.function)], dimension)


class Uniform(Law):
    """The uniform law on a box: (lo, hi) for every axis, or one pair per axis. On a circle it is an arc."""

    def __init__(self, box: Any) -> None:
        self.box = as_box(box, "the box of Uniform")
        self.dimension = len(self.box) if np.ndim(box) == 2 else None

    def log_density(self, domain: Domain, *x: Array) -> Array:
        inside = np.True_
        for s, (lo, hi), L in zip(x, np.broadcast_to(self.box, (len(x), 2)), domain.periods, strict=True):
            inside = inside & ((s - lo) % L <= hi - lo if L else (lo <= s) & (s <= hi))
        return np.where(inside, 0.0, -np.inf)

    def support(self, domain: Domain) -> Array:
        """Return the box cut at the walls. An arc starts within the period, and may end beyond it."""
        box = np.array(np.broadcast_to(self.box, domain.box.shape))
        for side, (lo, hi), L in zip(box, domain.walls, domain.periods, strict=True):
            if not L:
                side[:] = side.clip(lo, hi)
            elif side[1] - side[0] > (1 + ROUNDED_PERIOD) * L:
                raise InputError(f"the start {self!r} is longer than a period, and so overlaps itself; give one period")
            else:
                side[:] = (lo, hi) if side[1] - side[0] >= L else side - L * ((side[0] - lo) // L)
        if (box[:, 0] >= box[:, 1]).any():
            raise InputError(f"the start {self!r} lies outside the problem's box; make them overlap")
        return box

    def extent(self, domain: Domain, depth: float) -> Extent:
        box = self.support(domain)
        across_seam = box[:, 1:] > domain.walls[:, 1:]
        return Extent(np.where(across_seam, domain.walls, box), domain.wrapped(box.mean(axis=1, keepdims=True))[:, 0])

    def __repr__(self) -> str:
        return f"Uniform({self.box.squeeze().tolist()})"


class Pixels(Law):
    """The law with density proportional to values[i, j] on the cell (i, j) of a box, and zero outside it."""

    smooth = False

    def __init__(self, values: Any, box: Any) -> None:
        self.values = finite_array(values, "the values of Density").copy()
        d = self.dimension = self.values.ndim
        if not (d and self.values.any()) or self.values.min() < 0:
            raise InputError("the values of Density must be an array with none negative, and some positive")
        if len(ends := as_box(box, "the box of Density")) not in (1, d):
            raise InputError(f"values of shape {self.values.shape} need a box with one (lo, hi) for each of their axes")
        self.box = np.array(np.broadcast_to(ends, (d, 2)))
        self.edges = [np.linspace(lo, hi, n + 1) for (lo, hi), n in zip(self.box, self.values.shape, strict=True)]

    @np.errstate(all="ignore")
    def log_density(self, domain: Domain, *x: Array) -> Array:
        cells = []
        for s, (lo, hi), n, L in zip(x, self.box, self.values.shape, domain.periods, strict=True):
            place = ((s - lo) % L if L else s - lo) * (n / (hi - lo))
            cells.append(np.fmin(np.fmax(place, 0), n - 1).astype(int))
        return np.asarray(np.log(self.values[tuple(cells)]) + Uniform(self.box).log_density(domain, *x))

    def extent(self, domain: Domain, depth: float) -> Extent:
        """Return the box of the cells that are not empty, whatever the depth."""
        if (lengths(self.box) > (1 + ROUNDED_PERIOD) * np.array(domain.periods))[np.flatnonzero(domain.periods)].any():
            raise InputError(f"the start {self!r} is longer than a period, and so overlaps itself; give one period")
        filled = np.nonzero(self.values)
        cells = np.array([np.column_stack([x[k], x[k + 1]]) for x, k in zip(self.edges, filled, strict=True)])
        for side, walls, L in zip(cells, domain.walls, domain.periods, strict=True):
            side[:] = side if L else side.clip(*walls)
        if not (inside := (cells[..., 0] < cells[..., 1]).all(axis=0)).any():
            raise InputError(f"the start {self!r} lies outside the problem's box; make them overlap")
        cells = cells[:, inside]
        box = Uniform(np.column_stack([cells.min(axis=(1, 2)), cells.max(axis=(1, 2))])).extent(domain, depth).box
        return Extent(box, domain.wrapped(cells[:, [self.values[filled][inside].argmax()]].mean(axis=2))[:, 0])

    def __repr__(self) -> str:
        return f"Density({' x '.join(map(str, self.values.shape))} values, box={self.box.squeeze().tolist()})"


class Dirac(Law):
    """All the mass at one point."""

    smooth = False

    def __init__(self, point: Any) -> None:
        self.point = np.atleast_1d(finite_array(point, "the point"))
        if self.point.ndim != 1 or not self.point.size:
            raise InputError("the point must be one number for each axis")
        self.dimension = len(self.point)

    def log_density(self, domain: Domain, *x: Array) -> Array:
        """Return the logarithm of the part that has a density, which is nothing."""
        return np.full(np.broadcast(*x).shape, -np.inf)

    def extent(self, domain: Domain, depth: float) -> Extent:
        point = domain.wrapped(self.point[:, None])[:, 0]
        if ((point < domain.walls[:, 0]) | (domain.walls[:, 1] < point)).any():
            raise InputError(f"the start {self!r} lies outside the problem's box; move it inside")
        return Extent(np.column_stack([point, point]), point)

    def __repr__(self) -> str:
        return f"Dirac({self.point.squeeze().tolist()})"


class Frozen(Law):
    """A continuous law from `scipy.stats`."""

    def __init__(self, law: Any) -> None:
        self.law, self._name = copied(adapted(law)), name_of(law)  # the user may change theirs after a solve
        self._bulk = bulk_of(self.law, self._name)
        self.dimension = len(self._bulk)

    @np.errstate(all="ignore")
    def log_density(self, domain: Domain, *x: Array) -> Array:
        points = np.stack(np.broadcast_arrays(*x), axis=-1)
        flat = points.reshape(-1, len(x)) if len(x) > 1 else points.ravel()
        return np.asarray(self.law.logpdf(flat), dtype=float).reshape(points.shape[:-1])

    def hint(self) -> Array:
        return self._bulk.copy()

    def extent(self, domain: Domain, depth: float) -> Extent:
        self.require_within_period(domain)
        extent = super().extent(domain, depth)
        parts = self.parts(domain, extent.mode, depth)
        return extent if parts is None else extent._replace(box=hull(extent.box, parts))

    def parts(self, domain: Domain, mode: Array, depth: float) -> Array | None:
        """Return a box around the parts of a sum that are within exp(−depth) of its peak. A search can miss them."""
        x = centres_of(self.law)
        if x.shape[1] < 2:
            return None
        x = x[:, ((domain.walls[:, :1] <= x) & (x <= domain.walls[:, 1:])).all(axis=0)]
        x = np.column_stack([mode, x])
        logs = self.log_density(domain, *x)
        x = x[:, ~(logs < logs[0] - depth)]
        box = np.column_stack([x.min(axis=1), x.max(axis=1)])
        return domain.clip(box + BEYOND_THE_PARTS * np.diff(box) * SIDES)

    def require_within_period(self, domain: Domain) -> None:
        """Refuse a law that crosses the seam of a circle, unless its density repeats: it could be cut or wrapped."""
        for axis in np.flatnonzero(domain.periods):
            (lo, hi), ends = domain.box[axis], self.hint()
            if hasattr(self.law, "ppf"):  # a circular law draws where its density need not be
                ends = self.law.ppf([[BEYOND_THE_SEAM, 1 - BEYOND_THE_SEAM]])
            x = ends[:, :1] + np.diff(ends) * np.array([0.3, 0.6])
            turned = x + (hi - lo) * np.eye(len(x))[:, [axis]]
            repeats = np.allclose(self.log_density(domain, *x), self.log_density(domain, *turned))
            if not (repeats or lo <= ends[axis, 0] <= ends[axis, 1] <= hi):
                raise InputError(
                    f"the start {self!r} reaches beyond the period of axis {axis + 1}; "
                    "give a Gaussian or a Uniform, which wrap round, or Density(law.pdf) to cut it at the seam"
                )

    def __repr__(self) -> str:
        return self._name


def as_law(initial: Any) -> Law:
    """Return one of our laws unchanged, take that of a result, and wrap a `scipy.stats` law."""
    if isinstance(initial, Law):
        return initial
    if isinstance(initial, Solved):
        return initial.as_law()
    if is_distribution(initial):
        return Frozen(initial)
    raise InputError(
        "the start must be a Gaussian, Gibbs, Density, Uniform, Dirac or a frozen continuous "
        f"scipy.stats law, or an Equilibrium or flow.at(t), not {initial!r:.60}"
    )


def as_box(box: Any, name: str, endless: bool = False) -> Array:
    """Return (lo, hi), or one such pair per axis, as an array of shape (d, 2). If `endless`, ±∞ may be an end."""
    ends = np.atleast_2d(real_array(box, name) if endless else finite_array(box, name))
    if ends.ndim != 2 or ends.shape[1] != 2 or not len(ends):
        raise InputError(f"{name} must be (lo, hi) or one such pair per axis")
    if not all(lo < hi for lo, hi in ends.tolist()):
        raise InputError(f"{name} must have lo < hi on each axis, not {ends.tolist()}")
    return ends
