"""A drift that fades like 1/x leaves power tails, whose exponent only the work far out shows."""

import numpy as np
import pytest

import fpsolve as fp


@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
@pytest.mark.parametrize("a", [1.5, 2.5])
def test_a_pareto_law_is_found_and_has_no_variance(a):
    state = fp.equilibrium(fp.Problem(None, (1, np.inf), 1, "reflect", drift=f"-{a}/x"), rtol=1e-3)
    mean = state.expect("1/x")
    assert abs(mean.value - (a - 1) / a) <= mean.error < 0.1
    assert not np.isfinite(state.expect("x^2").value)
