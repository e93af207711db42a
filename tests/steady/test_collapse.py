"""Attraction with a pole. Under V = r²/2 and W = χ log r, d/dt E r² = 2d − χ − 2 E r²."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_holds


def trapped(W, dimension, V="r^2/2"):
    return fp.Problem(fp.Potential(V) + fp.Interaction(W), dimension=dimension)


COLLAPSING = {
    "Keller and Segel": trapped("5*log(r)", 2),
    "critical": trapped("4*log(r)", 2),
    "on a line": trapped("2.1*log(r)", 1),
    "onto a line": trapped("3*log(abs(x))", 2),
    "without a well": fp.Problem(fp.Interaction("5*log(r)"), dimension=2),
    "two wells": trapped("5*log(r)", 1, "3*(x^2 - 1)^2"),
    "a power": trapped("-2/sqrt(r)", 1),
    "Newton": trapped("-3/r", 2),
    "on a circle": fp.Problem(fp.Interaction("3*log(abs(sin(x/2)))"), (0, 2 * np.pi), boundary="periodic"),
}


@pytest.mark.parametrize("rtol", [1e-2, 1e-6])
@pytest.mark.parametrize("problem", COLLAPSING.values(), ids=COLLAPSING)
def test_a_collapse_is_named(problem, rtol):
    with pytest.raises(fp.NoEquilibriumError, match="collapses"):
        fp.equilibrium(problem, rtol=rtol)


@pytest.mark.parametrize("name", ["Keller and Segel", "a power"])
def test_the_search_names_a_collapse(name):
    with pytest.raises(fp.NoEquilibriumError, match="collapses"):
        fp.equilibria(COLLAPSING[name], rtol=1e-3)


def test_a_flow_has_means_before_it_collapses_but_no_limit():
    flow = fp.solve(trapped("3*log(r)", 1), fp.Gaussian(0, 1), [0.05], 1e-3)
    assert_holds(flow.expect("x^2"), 1.5 * np.exp(-0.1) - 0.5, 1e-3)
    with pytest.raises(fp.NoEquilibriumError, match="collapses"):
        _ = flow.equilibrium


@pytest.mark.parametrize(("strength", "dimension"), [(1.5, 1), (1.8, 1), (3, 2)])
def test_below_the_critical_strength_the_virial_identity_holds(strength, dimension):
    state = fp.equilibrium(trapped(f"{strength}*log(r)", dimension), rtol=1e-3)
    assert_holds(state.expect("r^2"), dimension - strength / 2, 2e-3)


def test_mass_that_two_wells_share_does_not_collapse():
    """Each half is below the critical strength. The identity is E x V′ = 1 − χ/2."""
    state = fp.equilibrium(trapped("2.4*log(r)", 1, "3*(x^2 - 1)^2"), fp.Gibbs("3*(x^2 - 1)^2"), 1e-4)
    assert_holds(state.expect("12*x^2*(x^2 - 1)"), -0.2, atol=1e-3)
