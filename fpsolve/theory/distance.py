"""The Wasserstein distance between two flows, and the rate at which it contracts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.output.figures import TIME, add_legend, plot_curves
from fpsolve.output.result import Presentable, recorded
from fpsolve.particles.sample import Sample, replica_mean
from fpsolve.pde.flow import Flow
from fpsolve.pde.flows import weights_of
from fpsolve.pde.pair import separation
from fpsolve.pde.requests import transport_order
from fpsolve.pde.result import kind_of, solution_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Results = Flow | Sample | Sequence[Flow] | Sequence[Sample]
CLEAR = 0.7  # the largest relative error of a distance whose logarithm is worth fitting


@dataclass(frozen=True, eq=False, repr=False)
class Distance(Presentable):
    """The `wasserstein` distance of some `order` between two flows, at each of their `times`."""

    times: Array
    order: int
    wasserstein: Estimate

    @property
    def rate(self) -> Estimate:
        """The least-squares λ in log W = c − λt, over the times at which W is clear of zero.

        With λ = −Σ wₖ log Wₖ, its error is Σ|wₖ|(error of log Wₖ + |misfit at tₖ|), so a bent curve shows.
        """
        t, logs, errors = self._logarithms()
        if len(t) < 2:
            return Estimate(np.nan, np.nan, "a rate needs two times at which the distance is clear of zero")
        weights = (t - t.mean()) / np.square(t - t.mean()).sum()
        slope = weights @ logs
        misfits = logs - logs.mean() - slope * (t - t.mean())
        return Estimate(-slope, abs(weights) @ (errors + abs(misfits)), statistical=self.wasserstein.statistical)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the distance against time on a logarithmic axis, with the fitted exponential."""
        name, rate = Math(f"W_{self.order}"), self.rate
        first = len(ax.lines) if ax else 0
        ax = plot_curves(
            self.times, {name: self.wasserstein}, xlabel=TIME, ylabel="Wasserstein distance", log=True, ax=ax
        )
        if np.isfinite(rate.value):
            t, logs, _ = self._logarithms()
            fit = ax.plot(t, np.exp(logs.mean() - rate.value * (t - t.mean())), "k:")
            add_legend(ax, [ax.lines[first], *fit], [name, Math(f"rate {rate}", f"rate {rate.to_latex()}")])
        return ax

    _caption = "The Wasserstein distance between the two flows, with the fitted exponential decay."

    def _logarithms(self) -> tuple[Array, Array, Array]:
        """Return the times that count in the fit, log W at them, and its error."""
        value, error = self.wasserstein.value, self.wasserstein.error
        clear = error < CLEAR * value
        return self.times[clear], np.log(value[clear]), -np.log1p(-error[clear] / value[clear])

    def __repr__(self) -> str:
        return f"Distance(W{self.order} = {self.wasserstein}, rate = {self.rate})"


@recorded
def distance(flow_a: Results, flow_b: Results, order: int = 1) -> Distance:
    """Return W₁ or W₂ between two results of `solve`, or two of `sample`, that have the same times.

    Flows are solved again, together. Beyond one dimension the bar spans a lower and an upper bound.
    Between all the results for two `Populations` it is the average (Σ wₖ W(mₖ, m′ₖ)ᵖ)^(1/p), for the order p.
    """
    order = transport_order(order)
    if not (isinstance(flow_a, Sequence) and isinstance(flow_b, Sequence)):
        return _between(flow_a, flow_b, order)
    weights, others = weights_of(flow_a), weights_of(flow_b)
    if len(weights) != len(others) or not np.allclose(weights, others, rtol=1e-12, atol=0):
        raise InputError("the averaged distance needs the same environment on both sides; give them the same weights")
    each = [_between(a, b, order) for a, b in zip(flow_a, flow_b, strict=True)]
    return Distance(each[0].times, order, _averaged([one.wasserstein for one in each], np.array(weights), order))


def _averaged(distances: list[Estimate], weights: Array, order: int) -> Estimate:
    """Return the weighted Lᵖ norm of distances. By the triangle inequality its error is that of their errors."""
    parts = np.array([(one.value, one.error) for one in distances])
    value, error = np.tensordot(weights, abs(parts) ** order, 1) ** (1 / order)
    reasons = [next(filter(None, own), "") for own in zip(*(one.reasons for one in distances), strict=True)]
    return Estimate(value, error, np.array(reasons, dtype=object), distances[0].statistical)


def _between(flow_a: object, flow_b: object, order: int) -> Distance:
    if not any(isinstance(flow_a, kind) and isinstance(flow_b, kind) for kind in (Flow, Sample)):
        raise InputError(f"give two results of solve or two of sample, not {flow_a!r:.40} and {flow_b!r:.40}")
    assert isinstance(flow_a, Flow | Sample) and isinstance(flow_b, Flow | Sample)
    if not np.array_equal(flow_a.times, flow_b.times):
        raise InputError("the two flows have different times; give them the same")
    if isinstance(flow_a, Sample) and isinstance(flow_b, Sample):
        return Distance(flow_a.times, order, _between_samples(flow_a, flow_b, order))
    assert isinstance(flow_a, Flow) and isinstance(flow_b, Flow)
    if (kind_of(flow_a) == "kinetic") != (kind_of(flow_b) == "kinetic"):
        raise InputError("only one of the flows has velocities; give two kinetic flows, or none")
    a, b = solution_of(flow_a).domain, solution_of(flow_b).domain
    if a.boundaries != b.boundaries or not (a.is_free | (a.box == b.box)).all():
        raise InputError("the two flows live on different domains; give them the same dimension, boundary and box")
    return Distance(flow_a.times, order, separation(solution_of(flow_a), solution_of(flow_b), order))


def _between_samples(a: Sample, b: Sample, order: int) -> Estimate:
    """Return the Lᵖ norm of the mean gap between quantiles. Its error is the same norm of their standard errors.

    By the triangle inequality that also covers the noise which two samples of one law show as a distance.
    """
    if a.positions.shape != b.positions.shape:
        raise InputError("the two samples differ in size; give them the same particles, replicas and dimension")
    if a.positions.shape[3] > 1 or a.periodic or b.periodic:
        raise InputError("the distance between samples needs one axis that is not periodic; use solve")
    gaps = replica_mean(np.sort(a.positions[..., 0]) - np.sort(b.positions[..., 0]))
    value, error = (np.mean(abs(part) ** order, axis=1) ** (1 / order) for part in (gaps.value, gaps.error))
    return Estimate(value, error, gaps.reason, statistical=True)
