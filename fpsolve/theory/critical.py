"""The critical ρ of a statement: the largest at which its claims still hold on the same flow."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fpsolve.errors import FpsolveError
from fpsolve.theory.report import CLOSE, Claim

STEPS = np.log([1.001, 1.5, 4.0, 100.0, 1e6, 1e30, 1e200])  # from the first guess, which is often the answer
DIGITS = 1e-4  # the relative accuracy of the search


def critical_rho(claims: Callable[[float], Sequence[Claim]], guess: float, rtol: float = 0.0) -> float:
    """Return the ρ at which the least margin of `claims(ρ)` passes zero: inf if it never does, 0 if it is never above.

    A larger ρ must claim more. The claims rest on a flow that was solved to `rtol`. Of each bar, the part that a finer
    solve would remove is left out, and the rest counts against the claim.
    """
    from scipy.optimize import brentq

    @cache
    def room(log_rho: float) -> float:
        try:
            return float(np.min([_room(claim, rtol) for claim in claims(float(np.exp(log_rho)))]))
        except FpsolveError:  # the statement cannot be tested at this ρ
            return np.nan

    def signed(log_rho: float) -> float:
        return -1.0 if np.isnan(room(log_rho)) else room(log_rho)

    first = near = float(np.log(guess))
    side = 1 if signed(first) >= 0 else -1
    for far in first + side * STEPS:
        if (signed(far) >= 0) != (side > 0):
            return float(np.exp(brentq(signed, near, far, xtol=DIGITS)))
        near = far
    return np.inf if side > 0 else np.nan if np.isnan(room(near)) else 0.0


def _room(claim: Claim, rtol: float) -> float:
    margin = claim.margin
    equal = (abs(margin.value) <= margin.error) & (margin.error <= CLOSE)
    room = np.where(equal, 0.0, margin.value - np.maximum(margin.error - 2 * rtol, 0.0))
    return float(np.where(claim.vacuous, 1.0, np.maximum(room, -1.0)).min())
