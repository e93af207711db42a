"""A drift with its waves replaced by their mean far out, where no quadrature along a ray could follow them.

That changes the work against it by a bounded amount, and so leaves its growth alone.
"""

import math
from collections.abc import Callable

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import Node, total
from fpsolve.formula.compiled import Compiled
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variables
from fpsolve.formula.structure import highest_frequency
from fpsolve.space.grid import Domain

KEPT = 3.0  # radians from the centre over which the waves fade; a panel of six nodes resolves three times as many
STEPS = 0.618 * np.arange(8192)  # radians along a slanted line, at which their mean is taken
NO_MEAN = 1e-3  # of their size: a mean that those samples cannot tell from zero
SLANT = 0.61  # of that line, from each axis to the next


@np.errstate(all="ignore")
def with_faded_waves(b: Function, domain: Domain, centre: Array) -> Callable[..., Array]:
    """Return b − g + ḡ + (g − ḡ) exp(−(ωr/KEPT)²), where g is the part of a formula that is periodic on free axes."""
    d, axes, node = domain.dimension, variables(domain.dimension), b.node(domain.dimension)
    terms, free = node.parts("sum") if node else (), {axes[k] for k in domain.free}
    waves = [term for term in terms if term.symbols <= free and 0 < _frequency(term) < math.inf]
    if not waves:
        return b
    others = [term for term in terms if term not in waves]
    g, remainder = (Compiled(total(*part), axes, ()) for part in (waves, others))
    frequency = max(map(_frequency, waves))
    values = g(list(np.outer(SLANT ** np.arange(d), STEPS / frequency)), ())
    mean = float(np.average(values, weights=np.hanning(len(STEPS)) ** 2))
    mean *= abs(mean) > NO_MEAN * abs(values).max()

    def faded(*x: Array) -> Array:
        points = [np.asarray(s, float) for s in np.broadcast_arrays(*x)]
        share = np.exp(-sum((frequency / KEPT * (points[k] - centre[k])) ** 2 for k in domain.free))
        return np.asarray(remainder(points, ()) + mean + (g(points, ()) - mean) * share)

    return faded


def _frequency(node: Node) -> float:
    """Return the highest frequency of the sines and cosines in a tree, or infinity if a coordinate occurs elsewhere."""
    if node.kind in ("sin", "cos") or not node.args:
        return highest_frequency(node)
    return max(map(_frequency, node.args))
