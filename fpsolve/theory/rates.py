"""The rates that `verify` sets side by side, and the least log-Sobolev constant along a flow."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import FpsolveError, collected_warnings
from fpsolve.measures.estimate import Estimate
from fpsolve.model.problem import Problem
from fpsolve.pde.flow import Flow
from fpsolve.pde.result import solution_of
from fpsolve.pde.solve import solve
from fpsolve.runtime.caching import cached_property
from fpsolve.theory.statements import is_linear

FIRST, LAST = 0.25, 4.0  # the first and the last time of a search for the least ρ, times the quick and the slow rate
RATIO, COUNTS = 3.0, (5, 12)  # of one time to the one before; the fewest and the most of them
BENDING = 2.0  # how much more sharply ρ may bend between two times than it is seen to at either
DIP, ROUNDS = 3e-3, 4  # an interval is halved while ρ may dip by this share below the least seen, and so many times


@dataclass
class MeasuredRho:
    """The log-Sobolev constants of a `flow`, each found when first asked for. `slowest` are its two slowest rates."""

    flow: Callable[[], Flow]
    slowest: Estimate
    diffusion: float

    @cached_property
    def limit(self) -> Estimate:
        """That of m∞."""
        return self.flow().equilibrium.log_sobolev()

    @cached_property
    def least(self) -> Estimate:
        """The least of all the Gibbs maps on the way, and of m∞."""
        flow = self.flow()
        if is_linear(flow.problem):  # then m̂ is m∞
            return self.limit
        solution_of(flow).require_unchanged()
        problem: Problem = flow.problem
        rtol = solution_of(flow).rtol
        return _least_along(lambda times: solve(problem, flow.initial, times, rtol, flow.p), self.limit, self.slowest)


class Rates(Mapping[str, Estimate]):
    """Rates by name, from the one that is `promised` to the one observed. Those of a measured ρ wait to be read.

    Without convexity no ρ bounds the rate. Then `measured` is None, and `promised` is NaN with that reason.
    """

    def __init__(self, promised: Estimate, measured: MeasuredRho | None, gap: Estimate, observed: Estimate) -> None:
        self._rates: dict[str, Estimate | Callable[[], Estimate]] = {
            "theorem, 4 rho D": promised,
            "least rho along the flow, 4 rho D": lambda: (
                4 * measured.diffusion * measured.least if measured else promised
            ),
            "rho at equilibrium, 4 rho D": lambda: 4 * measured.diffusion * measured.limit if measured else promised,
            "twice the gap": 2 * gap,
            "observed": observed,
        }

    def __getitem__(self, name: str) -> Estimate:
        rate = self._rates[name]
        if not isinstance(rate, Estimate):
            rate = self._rates[name] = attempted(rate)
        return rate

    def __iter__(self) -> Iterator[str]:
        return iter(self._rates)

    def __len__(self) -> int:
        return len(self._rates)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return repr(dict(self))


def attempted(measure: Callable[[], Estimate]) -> Estimate:
    """Return a number, or NaN with what stood in its way. Its bar shows what a warning would say."""
    try:
        with collected_warnings():
            return measure()
    except FpsolveError as error:
        return Estimate(np.nan, np.nan, str(error))


def _least_along(flow: Callable[[Array], Flow], limit: Estimate, rates: Estimate) -> Estimate:
    """Return the least log-Sobolev constant of the Gibbs map of m_t, over all t ≥ 0 and the `limit` at m∞.

    `flow` solves for given times, and `rates` are the two slowest. ρ is followed in s = log(1 + t/t₁), with the limit
    one step after the last time. The bar holds the dips between the times that the bending of ρ allows.
    """
    if np.isnan(limit.value):
        return limit
    if not (rates.value > 0).all():
        return Estimate(np.nan, np.nan, rates.reason or "the equilibrium is not stable, so nothing sets the times")
    first, last = FIRST / rates.value.max(), LAST / rates.value.min()
    count = int(np.clip(1 + np.log(last / first) / np.log(RATIO), *COUNTS))
    new = np.log1p(np.append(0.0, np.geomspace(1, last / first, count)))
    s, rho, error = np.array([2 * new[-1] - new[-2]]), np.array([limit.value]), np.array([limit.error])
    for _ in range(ROUNDS + 1):
        found = flow(first * np.expm1(new)).log_sobolev()
        if np.isnan(found.value).any():
            return Estimate(np.nan, np.nan, found.reason)
        s, order = np.unique(np.append(s, new), return_index=True)
        rho, error = np.append(rho, found.value)[order], np.append(error, found.error)[order]
        floors = _floors(s, rho)
        new = ((s[1:] + s[:-1]) / 2)[floors < (1 - DIP) * rho.min()]
        if not len(new):
            break
    lowest = max((floors - np.maximum(error[1:], error[:-1])).min(), 0.0)
    return Estimate(rho.min(), max(rho.min() - lowest, error[rho.argmin()]))


def _floors(s: Array, y: Array) -> Array:
    """Return for each interval the least of the parabola through its ends that bends `BENDING` times as much as y."""
    steps, rises = np.diff(s), np.diff(y)
    bends = np.pad(abs(np.diff(rises / steps)) / (s[2:] - s[:-2]), 1)
    sag = BENDING * np.maximum(bends[1:], bends[:-1]) * steps**2  # four times the depth below the chord
    dips = np.maximum(sag - abs(rises), 0.0) ** 2 / (4 * sag + 1e-300)
    return np.asarray(np.minimum(y[1:], y[:-1]) - dips)
