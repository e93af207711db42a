"""Narrow barriers and wells far from the bulk."""

import numpy as np
import pytest

import fpsolve as fp


@pytest.mark.parametrize(
    "potential",
    [
        "x^2/2 + 30*exp(-500*(x - 60)^2)",
        "x^2/2 - 30*exp(-5000*(x + 60)^2)",
        "x^2/2 + 100*exp(-1e10*(x - 1e5)^2)",
        "x^2/2 + 30*(abs(x - 60) < 0.001)",
        "x^4/4 + 90*exp(-1e9*(x - 20)^2)",
        "(x^2 + y^2)/2 - 60*exp(-500*((x - 30)^2 + (y - 17)^2))",
        "(x^2 + y^2)/2 + 40*exp(-500*(sqrt(x^2 + y^2) - 40)^2)",
    ],
)
def test_mass_that_is_cut_off_far_out_leaves_no_constant_of_order_one(potential):
    """A function that steps across the barrier, or out of the well, has a quotient below 1e-3."""
    state = fp.equilibrium(fp.Problem(fp.Potential(potential)))
    for found in (state.poincare(), state.log_sobolev()):
        assert found.value < 1e-3 or "beyond any grid" in found.reason, found


def test_the_exponent_rests_on_the_barrier_too():
    state = fp.equilibrium(fp.Problem(fp.Potential("x^2/2 + 30*exp(-500*(x - 60)^2)")))
    assert np.isnan(state.hypercontractivity(2, 1).value)


def test_a_gentle_far_bump_leaves_the_gap():
    gap = fp.equilibrium(fp.Problem(fp.Potential("x^2/2 + exp(-50*(x - 60)^2)"))).poincare()
    assert abs(gap.value - 1) <= gap.error < 1e-6
