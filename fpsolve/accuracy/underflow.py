"""Which values depend on what a start has lost to underflow."""

from dataclasses import replace

import numpy as np

from fpsolve.accuracy.quantity import Quantity
from fpsolve.arrays import Array, Indices, Mask
from fpsolve.discrete.run import Run
from fpsolve.discrete.start import Start
from fpsolve.discrete.support import FAINT, MARGIN, edges, is_sampled

SHIFT, SHARE = 3.0, 1e-3  # a change of the log masses below that, and the share of rtol by which it may move a value


def underflowed(start: Start | None, run: Run, quantity: Quantity, entries: Indices, rtol: float) -> Mask:
    """Mark the entries whose values depend on what the start has lost to underflow.

    A start that is cut at a depth lacks a mass of e^−depth, which shows only where the flow has about as little.
    """
    lost = np.zeros(len(entries), dtype=bool)
    if start is None or not is_sampled(start.law) or (run.exact is None and not len(run.step_ends)):
        return lost
    frame = run.window(quantity.rows[entries])[0].frame
    if (frame.phi + frame.log_mass).min() > MARGIN - FAINT or (depth := edges(start).depth) == np.inf:
        return lost

    def lowered(phi: Array, log_mass: Array) -> Array:
        return np.asarray(phi - SHIFT * (phi + log_mass < MARGIN - depth))

    nodes = run.nodes and run.nodes._replace(phi=lowered(run.nodes.phi, run.nodes.log_mass))
    other = replace(run, phi=lowered(run.phi, run.reference.log_mass), nodes=nodes)
    (values, scale), changed = quantity.read(run, entries), quantity.read(other, entries).values
    return np.asarray((abs(changed - values) > SHARE * rtol * scale).reshape(len(entries), -1).any(axis=1))
