"""A cluster that attraction holds together is an equilibrium only where a force, or a symmetry, leaves it."""

import pytest

import fpsolve as fp


def attracted(V):
    return fp.Problem(fp.Potential(V) + fp.Interaction("r^2/2"))


@pytest.mark.parametrize("V", ["exp(-x^2)", "tanh(x)", "exp(-x^2 - y^2)"])
def test_a_cluster_that_is_pushed_off_for_ever_has_no_stable_equilibrium(V):
    with pytest.raises(fp.NoEquilibriumError, match="creeps off"):
        fp.equilibrium(attracted(V))


@pytest.mark.parametrize(("V", "is_stable"), [("exp(-x^2)", False), ("-exp(-x^2)", True)])
def test_the_search_lists_only_the_state_on_a_bump(V, is_stable):
    (state,) = fp.equilibria(attracted(V))
    assert abs(state.expect("x").value) < 1e-6
    assert state.stable == is_stable


def test_a_family_of_translates_is_kept():
    state = fp.equilibrium(attracted("y^2"), guess=fp.Gaussian([7, 0], 1))
    assert state.expect("y^2").value == pytest.approx(1 / 3)
