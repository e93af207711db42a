"""The decay rate of a flow, measured no further than a comparison needs."""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.measures.estimate import Estimate
from fpsolve.pde.flow import Flow, trajectory_of
from fpsolve.quantities.decay import decay_rates, limit_of_slopes

FOLDS = np.array([6.0, 12.0, 24.0])  # by which the slowest mode has decayed at the times of a first look
RTOL = 0.015  # of the norms at those times
LOOSER = 10.0  # norms that are this much less accurate than the flow still give a rate that is as accurate
WIDEST = 0.25  # the relative bar beyond which a first look says too little


def observed_rates(flow: Flow, p: Array, gap: Estimate, floor: float = 0.0) -> Estimate:
    """Return the rates of `Flow.decay_rate`, from a short run if that already shows them to be above `floor`.

    A short run may miss a slower mode, so its bars reach down to twice the spectral `gap`, below which no rate lies.
    """
    slowest = 2 * (gap.value - gap.error)
    if slowest > floor:
        times = FOLDS / slowest
        moments, columns = np.indices((len(times), len(p))).reshape(2, -1)
        norms, doubts, _ = trajectory_of(flow).at(times, RTOL).norm_ratios_at(moments, p[columns])
        found = [limit_of_slopes(times, norms[columns == k], doubts[columns == k]) for k in range(len(p))]
        rates, bars = np.array([(np.nan, np.nan) if one is None else one[:2] for one in found]).T
        highest = rates + bars
        if ((slowest < highest) & (highest - slowest < 2 * WIDEST * rates)).all():
            return Estimate((highest + slowest) / 2, (highest - slowest) / 2)
    return decay_rates(trajectory_of(flow), p, gap, LOOSER)
