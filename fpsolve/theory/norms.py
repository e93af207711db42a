"""Which norms of a flow are finite at which times, so that a statement can start from them."""

from collections.abc import Sequence

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.errors import ConvergenceError, FpsolveError
from fpsolve.measures.estimate import Estimate
from fpsolve.pde.flow import Flow, trajectory_of

ABOVE_ONE = (2.0, 1.5, 1.2, 1.05, 1.01)  # exponents in order of preference
BELOW_ONE = (0.5,)  # Jensen's inequality keeps this norm finite, and it is not zero if m has a density


class NotApplicableError(FpsolveError):
    """A hypothesis fails. The message names it."""


def with_entropy(flow: Flow, least: int) -> Indices:
    """Return the moments from t₀ on. A start with no finite entropy, such as a point, has one at once."""
    moments = np.arange(0 if np.isfinite(flow.free_energy_gap().value[0]) else 1, len(flow.times))
    if len(moments) < least:
        raise ConvergenceError("the start has no finite entropy; give two positive times")
    return moments


def log_norms(flow: Flow, moments: Indices, p: Array, more_cells: float = np.inf) -> Estimate:
    """Return log‖h‖_p for pairs of a moment and p, on grids of up to `more_cells` times the cells of the flow."""
    value, error, causes = trajectory_of(flow).norm_ratios_at(moments, p, more_cells * flow.grid.size)
    return Estimate(value * (p - 1), error * abs(p - 1), np.where(np.isnan(value), causes, ""))


def _finiteness(flow: Flow, p: float) -> tuple[Mask, Mask]:
    return trajectory_of(flow).finite_at(np.arange(len(flow.times)), np.full(len(flow.times), p))


def clearly_finite(flow: Flow, p: float) -> Mask:
    """Return for each time whether log‖h‖_p is finite with room to spare, in p and in time.

    Near the threshold, and just after it has become finite, a norm is fed from beyond any grid.
    """
    finite = _finiteness(flow, 1 + 1.5 * (p - 1))[0].copy()
    finite[1:-1] &= _finiteness(flow, p)[0][:-2]
    return finite


def require_finite(flow: Flow, exponents: Sequence[float]) -> None:
    """Refuse a flow whose log norm is infinite at all its times, even for the mildest of the exponents."""
    p = 1 + 1e-9 if exponents is ABOVE_ONE else exponents[-1]
    if _finiteness(flow, p)[1].all():
        failure = "h is in no L^p with p > 1" if exponents is ABOVE_ONE else f"log ||h||_{p:g} is infinite"
        raise NotApplicableError(f"{failure} at any time up to {flow.times[-1]:.3g}")


def first_finite(flow: Flow, exponents: Sequence[float]) -> tuple[int, float, Estimate]:
    """Return the first moment t₀, before the last, at which one of these log norms is finite; its p; and it."""
    require_finite(flow, exponents)
    for finite in ([clearly_finite(flow, p) for p in exponents], [_finiteness(flow, p)[0] for p in exponents]):
        for moment, k in np.argwhere(np.transpose(finite)[:-1]).tolist():
            norm = log_norms(flow, np.array([moment]), np.array([exponents[k]]))[0]
            if np.isfinite(norm.value):
                return moment, exponents[k], norm
    raise ConvergenceError("no norm to start from was settled before the last time; give later times")
