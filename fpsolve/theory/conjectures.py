"""A user's own inequality: `check` weighs it once, and `falsify` searches for a counterexample."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fpsolve.arrays import Array, finite_array
from fpsolve.errors import ConvergenceError, InputError, NoEquilibriumError, collected_warnings
from fpsolve.measures.estimate import STANDARD_ERRORS, Estimate, as_estimate
from fpsolve.measures.table import Math
from fpsolve.output.progress import progress
from fpsolve.output.result import Presentable, recorded
from fpsolve.output.search import plot_search
from fpsolve.runtime.executors import as_executor, sendable
from fpsolve.theory.report import VIOLATED, Check, Claim

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOT_REFUTED = "not refuted"
SIGNS = {"<=": r"\leq", ">=": r"\geq", "==": "="}
SPREAD = 128  # Sobol points: on one axis they meet every interval that is 2% of the range
MOST_RANGES, MOST_CORNERED = 12, 5  # parameters at all, and those up to which every corner is tried too
POPULATION, GENERATIONS = 12, 10  # of the differential evolution that follows, from the best of those points
WIDE = 100.0  # the ratio of the ends beyond which half of the points are spaced by their logarithm
UNRANKED, TIE = 2.0, 1e-9  # a score above every margin, and the weight of the absolute room in a score


def check(left: Any, relation: Literal["<=", ">=", "=="], right: Any) -> Check:
    """Return the verdict on `left relation right` at every entry, with the bars of both sides weighed.

    A side is an `Estimate`, exact numbers, or a list of these. A standard error counts five times.
    """
    if not isinstance(relation, str) or relation not in ("<=", ">=", "=="):
        raise InputError(f'the relation must be "<=", ">=" or "==", not {relation!r:.60}')
    sides = as_estimate(left), as_estimate(right)
    if any(np.iscomplexobj(side.value) for side in sides):
        raise InputError("a side of a check is complex; compare its abs, or Estimate(z.value.real, z.error)")
    try:
        shape = np.broadcast_shapes(*(side.shape for side in sides))
    except ValueError:
        raise InputError(f"the sides have the shapes {sides[0].shape} and {sides[1].shape}, which do not fit") from None
    if 0 in shape:
        raise InputError("the sides of a check are empty")
    measured, bound = (_flat_bounds(side, shape) for side in sides)
    claim = Claim(
        Math(f"left {relation} right", f"left ${SIGNS[relation]}$ right"),
        np.arange(float(len(measured))),
        measured,
        relation,
        bound,
        "entry",
    )
    return Check("conjecture", "your own", [claim])


def _flat_bounds(side: Estimate, shape: tuple[int, ...]) -> Estimate:
    error = side.error * (STANDARD_ERRORS if side.statistical else 1)
    values, errors, reasons = (np.broadcast_to(part, shape).ravel() for part in (side.value, error, side.reasons))
    return Estimate(values, errors, reasons)


@dataclass(frozen=True, eq=False, repr=False)
class Falsification(Presentable):
    """The `point` that is hardest on a claim, and the `check` there.

    `tried` has the values of each parameter at all points of the search, with their `margins` and `verdicts`.
    """

    point: dict[str, float]
    check: Check
    tried: dict[str, Array]
    margins: Array
    verdicts: list[str]

    @property
    def verdict(self) -> str:
        return VIOLATED if self.check.verdict == VIOLATED else NOT_REFUTED

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the margin against the one parameter, or else the verdicts in the plane of the first two."""
        return plot_search(self.tried, self.margins, self.verdicts, self.point, title=self.verdict, ax=ax)

    _caption = "The points that the search tried, by their verdicts. The hardest is ringed."

    def __repr__(self) -> str:
        counts = ", ".join(f"{self.verdicts.count(name)} {name}" for name in sorted(set(self.verdicts)))
        where = ", ".join(f"{name} = {value:.6g}" for name, value in self.point.items())
        return f"{self.verdict}, after {len(self.verdicts)} points ({counts})\nhardest at {where}:\n{self.check}"


@recorded
def falsify(
    claim: Callable[..., Check], ranges: Mapping[str, Any], seed: int = 0, executor: Any = None
) -> Falsification:
    """Search `ranges`, a dict of intervals, for the least margin of `claim(**point)`, which returns a check.

    Points are spread evenly, and the best are improved by differential evolution. They depend on the seed alone.
    """
    from scipy.optimize import differential_evolution

    if not callable(claim):
        raise InputError("the claim must be a function that takes the parameters by name, and returns a check")
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed must be a whole number that is not negative, not {seed!r:.60}")
    ends, generator, task = _intervals(ranges), np.random.default_rng(seed), partial(_checked_at, claim)
    evaluate: Callable[..., Any] = partial(map, task)
    if executor is not None:
        executor = as_executor(executor, "map")
        evaluate = partial(executor.map, sendable(task, executor))
    checks: dict[tuple[float, ...], Check] = {}

    def scores(columns: Array) -> Array:
        points = [tuple(point) for point in np.clip(columns.T, *ends.T).tolist()]
        new = [point for point in dict.fromkeys(points) if point not in checks]
        named = [dict(zip(ranges, point, strict=True)) for point in new]
        for point, found in zip(new, evaluate(named), strict=True):
            checks[point] = found
            advance()
        return np.array([_score(checks[point]) for point in points])

    with progress("falsify") as advance:
        first = _spread(ends, generator)
        best = first[scores(first.T).argsort(kind="stable")[:POPULATION]]
        batched = {"vectorized": True, "updating": "deferred", "polish": False, "tol": 0.0}
        differential_evolution(scores, ends, init=best, maxiter=GENERATIONS, seed=generator, **batched)

    hardest = min(checks, key=lambda point: (checks[point].verdict != VIOLATED, _score(checks[point])))
    return Falsification(
        dict(zip(ranges, hardest, strict=True)),
        checks[hardest],
        dict(zip(ranges, np.array(list(checks)).T, strict=True)),
        np.array([found.margin.value for found in checks.values()]),
        [found.verdict for found in checks.values()],
    )


def _intervals(ranges: Mapping[str, Any]) -> Array:
    if not (isinstance(ranges, Mapping) and 0 < len(ranges) <= MOST_RANGES and all(isinstance(k, str) for k in ranges)):
        raise InputError(f"ranges must map from 1 to {MOST_RANGES} names to intervals (lo, hi), not {ranges!r:.60}")
    ends = {name: finite_array(given, f"the range of {name}") for name, given in ranges.items()}
    for name, pair in ends.items():
        if pair.shape != (2,) or not pair[0] < pair[1]:
            raise InputError(f"the range of {name} must be two numbers (lo, hi) with lo < hi, not {ranges[name]!r:.60}")
    return np.array(list(ends.values()))


def _spread(ends: Array, generator: np.random.Generator) -> Array:
    """Return scrambled Sobol points in the box, as rows, and its corners."""
    from scipy.stats.qmc import Sobol

    shares = Sobol(len(ends), seed=generator).random(SPREAD)
    points = ends[:, 0] + shares * (ends[:, 1] - ends[:, 0])
    for axis, (lo, hi) in enumerate(ends):
        if lo * hi > 0 and max(hi / lo, lo / hi) > WIDE:  # each half of the sequence is evenly spread itself
            points[SPREAD // 2 :, axis] = lo * (hi / lo) ** shares[SPREAD // 2 :, axis]
    return np.vstack([points, *(itertools.product(*ends) if len(ends) <= MOST_CORNERED else [])])


def _checked_at(claim: Callable[..., Check], point: dict[str, float]) -> Check:
    """Return the check at a point. One that cannot be solved there is undecided; any other error is the claim's."""
    try:
        with collected_warnings():  # the verdict weighs the bars that were reached
            found = claim(**point)
    except (ConvergenceError, NoEquilibriumError) as error:
        return Check("conjecture", "your own", obstacle=str(error))
    except Exception as error:
        error.add_note(f"raised by the claim at {point}")
        raise
    if not isinstance(found, Check):
        raise InputError(f"the claim must return check(left, relation, right), not {found!r:.60}")
    return found


@np.errstate(all="ignore")
def _score(found: Check) -> float:
    """Return the least margin, which the search brings down.

    Entries with equal sides, as at time zero, are left out: they would give every point the same score. So would a
    bound of zero, against which every margin is ±1, but for a small share of the logarithm of the absolute room.
    """
    least = UNRANKED
    for claim in found.claims:
        margin, error = claim.margin.value, claim.margin.error
        room = np.fmin(abs(claim.bound.value - claim.measured.value), np.finfo(float).max)
        size = np.log(room) - np.log(np.finfo(float).smallest_subnormal)
        score = np.clip(margin, -1, 1) + TIE * np.sign(margin) * size
        least = score.min(where=abs(margin) > error, initial=least)
    return float(least)
