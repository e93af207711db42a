"""The critical ρ of a statement: the largest at which its claims still hold on the same flow."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fpsolve.errors import FpsolveError, collected_warnings
from fpsolve.theory.norms import NotApplicableError
from fpsolve.theory.report import CLOSE, VIOLATED, Claim

STEPS = np.log([1.001, 1.5, 4.0, 100.0, 1e6, 1e30])  # from the first guess, which is often the answer
DIGITS = 1e-4  # the relative accuracy of the search


@np.errstate(all="ignore")
def critical_rho(claims: Callable[[float], Sequence[Claim]], guess: float, rtol: float = 0.0) -> float:
    """Return the ρ at which the least margin of `claims(ρ)` passes zero: inf if it never does.

    A larger ρ must claim more. The claims rest on a flow that was solved to `rtol`. Of each bar, the part that a finer
    solve would remove is left out, and the rest counts against the claim. So does a side that is NaN. Claims that
    hold at no ρ give 0 if they are violated, and else NaN.
    """
    from scipy.optimize import brentq

    def claims_at(log_rho: float) -> Sequence[Claim]:
        with collected_warnings():  # the bars that were reached are weighed
            return claims(float(np.exp(log_rho)))

    @cache
    def room(log_rho: float) -> float:
        try:
            return min(_room(claim, rtol) for claim in claims_at(log_rho))
        except NotApplicableError:  # nothing is claimed at this ρ
            return 1.0

    try:
        first = near = float(np.log(guess))
        holds = room(first) >= 0
        for far in first + (STEPS if holds else -STEPS):
            if (room(far) >= 0) != holds:
                return float(np.exp(brentq(room, near, far, xtol=DIGITS)))
            near = far
        if holds:
            return np.inf
        return 0.0 if any(VIOLATED in claim.verdicts for claim in claims_at(near)) else np.nan
    except (FpsolveError, ArithmeticError):
        return np.nan


def _room(claim: Claim, rtol: float) -> float:
    margin = claim.margin
    room = np.fmax(margin.value - np.maximum(margin.error - 2 * rtol, 0.0), -1.0)
    equal = (abs(margin.value) <= margin.error) & (margin.error <= CLOSE)
    # An equality holds. It gets a little room, since it may hold at every ρ, and so is no root.
    return float(np.select([claim.vacuous, equal], [1.0, CLOSE], room).min())
