"""The decay rate of a flow, as `verify` measures it."""

import numpy as np

from fpsolve.measures.estimate import Estimate
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.quantities.decay import decay_rates

LOOSER = 10.0  # norms that are this much less accurate than the flow still give a rate that is as accurate


def observed_rates(flow: Flow, p: tuple[float, ...], gap: Estimate) -> Estimate:
    """Return the rates of `Flow.decay_rate`, given the spectral gap."""
    return decay_rates(trajectory_of(flow), np.array(p), gap, LOOSER)
