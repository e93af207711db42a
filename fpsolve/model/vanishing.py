"""Where the form of a law shows that it is zero."""

import numpy as np

from fpsolve.arrays import Mask
from fpsolve.formula.algebra import Node
from fpsolve.formula.evaluation import evaluator, may_underflow
from fpsolve.formula.parsed import variables
from fpsolve.model.laws import Density, Frozen, Law
from fpsolve.space.grid import Points


@np.errstate(all="ignore")
def is_cut_off(law: Law, x: Points) -> Mask:
    """Mark the points at which the form of a law shows that it is zero, however faint it was before it ended."""
    shape, symbols = np.broadcast(*x).shape, variables(len(x))

    def vanishes(node: Node) -> Mask:
        if not may_underflow(node):
            return np.broadcast_to(evaluator(node, symbols)(x) == 0, shape)
        if node.kind in ("product", "sum"):
            return np.asarray((np.any if node.kind == "product" else np.all)(list(map(vanishes, node.args)), axis=0))
        return np.zeros(shape, dtype=bool)

    if isinstance(law, Frozen) and has_an_end(law):
        lo, hi = law.law.support()
        return np.asarray((x[0] < lo) | (x[0] > hi))
    node = law.function.node(len(x)) if type(law) is Density and not is_analytic(law) else None
    return np.zeros(shape, dtype=bool) if node is None else vanishes(node)


def is_analytic(law: Law) -> bool:
    return bool(law.functions) and all(f.smooth for f in law.functions)


def has_an_end(law: Law) -> bool:
    """Return whether a law from SciPy declares an end."""
    support = getattr(law.law, "support", None) if isinstance(law, Frozen) else None
    return support is not None and bool(np.isfinite(support()).any())
