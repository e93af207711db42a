"""The several kinds of law in `scipy.stats`, all brought to the interface of its frozen ones."""

from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError

DRAWS = 256  # that show where a law lies
OUTER = 1e-3  # the share of a lump that lies beyond each end of its interval
KERNEL_REACH = 9.0  # bandwidths, beyond which a Gaussian kernel holds less than 1e-18


class Variable:
    """One of SciPy's newer classes, such as `Normal` or `Mixture`."""

    def __init__(self, variable: Any) -> None:
        self.variable = variable

    def logpdf(self, x: Array) -> Any:
        return self.variable.logpdf(x)

    def rvs(self, size: int, random_state: Any) -> Any:
        return self.variable.sample(size, rng=np.random.default_rng(random_state))

    def ppf(self, shares: Any) -> Any:
        return self.variable.icdf(np.asarray(shares))

    def support(self) -> Any:
        return self.variable.support()


class Kernels:
    """A `gaussian_kde`, which takes and gives points as columns."""

    def __init__(self, estimate: Any) -> None:
        self.estimate, self.dim = estimate, estimate.d

    def logpdf(self, x: Array) -> Any:
        points = np.reshape(x, (-1, self.dim))
        finite, values = np.isfinite(points).all(axis=1), np.full(len(points), -np.inf)
        values[finite] = self.estimate.logpdf(points[finite].T)
        return values

    def rvs(self, size: int, random_state: Any) -> Any:
        return self.estimate.resample(size, random_state).T


def is_distribution(given: Any) -> bool:
    """Return whether something is meant as a law of `scipy.stats`, be it one that can start a flow or not."""
    return any(hasattr(given, method) for method in ("logpdf", "logpmf", "rvs"))


def name_of(given: Any) -> str:
    """Return the name that a law has in `scipy.stats`."""
    family = getattr(given, "dist", given)
    kind = family if isinstance(family, type) else type(family)
    return f"scipy.stats {kind.__name__.removesuffix('_frozen').removesuffix('_gen')}"


def adapted(given: Any) -> Any:
    """Return a law with `logpdf` and `rvs`, which take and give points as rows."""
    from scipy.stats import gaussian_kde

    name = name_of(given)
    if isinstance(given, gaussian_kde):
        return Kernels(given)
    if not hasattr(given, "logpdf"):
        raise _no_density(name)
    if isinstance(given, type) or (callable(given) and getattr(given, "numargs", None) != 0):
        raise InputError(f"the start {name} is a family of laws; call it with its parameters, to get a frozen one")
    return given if hasattr(given, "rvs") else Variable(given)


@np.errstate(all="ignore")
def bulk_of(law: Any, name: str) -> Array:
    """Return a box around the bulk of an adapted law and of each part of it. Refuse one that has no density."""
    if hasattr(law, "support") and np.size(law.support()[0]) != 1:
        raise InputError(f"the start {name} has arrays for parameters; give one law, such as a multivariate_normal")
    try:
        draws = np.asarray(law.rvs(size=DRAWS, random_state=0), dtype=float)
    except ValueError:  # SciPy checks a law's parameters only when it is used
        draws = np.array(np.nan)
    if not np.isfinite(draws).all():
        raise InputError(f"the start {name} has invalid parameters; check its shape, place and scale")
    if not _has_density(law, draws):
        raise _no_density(name)
    points = draws.reshape(DRAWS, -1)
    if isinstance(law, Kernels):
        data, reach = law.estimate.dataset.T, KERNEL_REACH * np.sqrt(law.estimate.covariance.diagonal())
        points = np.vstack([data - reach, data + reach])
    elif len(places := np.append(jumps_of(law), lumps_of(law))):
        points = np.append(points, places)[:, None]
    return np.column_stack([points.min(axis=0), points.max(axis=0)])


def centres_of(law: Any) -> Array:
    """Return as columns a point in each kernel, bin or lump, if the law is a sum of such. They may lie far apart."""
    if isinstance(law, Kernels):
        return np.asarray(law.estimate.dataset, dtype=float)
    if is_histogram(law):
        edges = jumps_of(law)
        return np.atleast_2d((edges[1:] + edges[:-1]) / 2)
    return np.reshape([part.median() for part in _parts(law)], (1, -1))


def is_histogram(law: Any) -> bool:
    return hasattr(getattr(law, "dist", law), "_hbins")  # the edges, for which SciPy has no public name


def jumps_of(law: Any) -> Array:
    """Return the edges at which a histogram changes its height, or the ends of the parts of a mixture."""
    if is_histogram(law):
        (lo, hi), edges = law.support(), np.asarray(getattr(law, "dist", law)._hbins, dtype=float)
        edges = lo + (edges - edges[0]) * ((hi - lo) / (edges[-1] - edges[0]))
        heights = law.pdf((edges[1:] + edges[:-1]) / 2)
        return np.asarray(edges[np.diff(heights, prepend=0, append=0) != 0])
    ends = np.ravel([part.support() for part in _parts(law)])
    return np.unique(ends[np.isfinite(ends)])


def lumps_of(law: Any) -> Array:
    """Return an interval for each part of a mixture. Draws miss a light part, and samples a narrow one."""
    return np.reshape([part.icdf(np.array([OUTER, 1 - OUTER])) for part in _parts(law)], (-1, 2))


def _parts(law: Any) -> Any:
    return getattr(law.variable, "components", ()) if isinstance(law, Variable) else ()


def _has_density(law: Any, draws: Array) -> bool:
    """Return whether the draws are points of a whole space, on which `logpdf` is a density."""
    if draws.size != DRAWS * getattr(law, "dim", 1) or len(draws) != DRAWS:
        return False
    try:  # a law on a sphere, a simplex or a cone of matrices refuses other points
        logs, mirrored = law.logpdf(draws), law.logpdf(-2 * draws)
    except (TypeError, ValueError):
        return False
    if np.size(mirrored) != DRAWS or np.isposinf(logs).all():
        return False
    if not hasattr(law, "dim"):
        return True
    matrix = getattr(law, "cov_object", None) or getattr(law, "shape_info", None)  # of a normal law, or Student's
    return not np.isnan(mirrored).any() and (matrix is None or matrix.rank == law.dim)


def _no_density(name: str) -> InputError:
    return InputError(
        f"the start {name} has no density on the line, the plane or space; "
        "give a continuous law there, Dirac for a point, or Samples for many"
    )
