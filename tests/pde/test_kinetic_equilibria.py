"""The equilibria and the branches of kinetic problems, whose temperature is T = D/γ."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import gamma, i0, i1

import fpsolve as fp
from tests.bars import assert_holds

FRICTION = 2.0


def kuramoto(temperature):
    box = [(0, 2 * np.pi), (-5, 5)]
    return fp.KineticProblem(fp.Interaction("-cos(x)"), box, FRICTION, FRICTION * temperature, "periodic")


def double_well(temperature):
    energy = fp.Potential("x^4/4") + fp.Moments("x", "-u1^2/2")
    return fp.KineticProblem(energy, friction=FRICTION, diffusion=FRICTION * temperature)


def ordered_mean(temperature):
    """Solve u = E x under exp(−(x⁴/4 − ux)/T)."""
    x = np.linspace(-6, 6, 2001)
    return brentq(lambda u: np.average(x, weights=np.exp((u * x - x**4 / 4) / temperature)) - u, 0.1, 2, xtol=1e-14)


def test_the_three_equilibria_of_a_double_well(tmp_path):
    states = fp.equilibria(double_well(0.3), rtol=1e-5)
    assert [state.stable for state in states] == [True, True, False]
    u = ordered_mean(0.3)
    for state, mean in zip(sorted(states, key=lambda state: state.expect("x").value), (-u, 0, u), strict=True):
        assert_holds(state.expect(["x", "v^2", "x*v"]), [mean, 0.3, 0], atol=1e-5, uncertainty=1e-13)
    assert states[2].spectrum(1).value[0].real < 0 < states[0].spectrum(1).value[0].real
    assert states[0].plot().get_ylabel().strip("$") == "v"
    states[0].save(tmp_path / "state.nc")
    assert_holds(fp.load(tmp_path / "state.nc").expect("v^4"), 3 * 0.3**2, 1e-4)
    assert_holds(fp.load(tmp_path / "state.nc").expect("x"), np.sign(states[0].expect("x").value) * u, 1e-4)


def test_the_ordered_and_the_uniform_state_of_kuramoto():
    ordered, uniform = fp.equilibria(kuramoto(0.4), rtol=1e-5)
    assert ordered.stable
    assert not uniform.stable
    r = brentq(lambda r: i1(r / 0.4) / i0(r / 0.4) - r, 0.1, 1)
    assert np.hypot(*ordered.expect(["cos(x)", "sin(x)"]).value) == pytest.approx(r, abs=1e-5)
    assert_holds(uniform.free_energy(), -0.4 * np.log(2 * np.pi * np.sqrt(2 * np.pi * 0.4)), 1e-5)


def test_kuramoto_orders_below_the_temperature_one_half(tmp_path):
    found = fp.continuation(kuramoto, (0.35, 0.7))
    (critical,) = found.critical
    assert_holds(critical, 0.5, 1e-6)
    found.save(tmp_path / "branches.nc")
    for diagram in (found, fp.load(tmp_path / "branches.nc")):
        assert len(diagram.branches) == 2
        for branch in diagram.branches:
            T = branch.parameter
            assert branch.expect("v^2") == pytest.approx(T, rel=1e-12)
            assert branch.expect(lambda x, v: abs(v)) == pytest.approx(np.sqrt(2 * T / np.pi), rel=1e-4)
            ordered = np.hypot(branch.expect("cos(x)"), branch.expect("sin(x)")) > 1e-6
            assert (branch.stable == (ordered | (T > 0.5)))[abs(T - 0.5) > 1e-3].all()
        assert diagram.plot("v^2").get_ylabel() == "mean of v^2"


def test_the_threshold_of_a_double_well():
    """There T is the variance of exp(−x⁴/4T), which is 2√T Γ(¾)/Γ(¼)."""
    (critical,) = fp.continuation(double_well, (0.3, 0.8)).critical
    assert_holds(critical, (2 * gamma(0.75) / gamma(0.25)) ** 2, 1e-6)


def test_only_kinetic_branches_have_velocities():
    with pytest.raises(fp.InputError, match="one kind"):
        fp.continuation(lambda T: kuramoto(T) if T < 0.7 else kuramoto(T).spatial, (0.6, 0.8))
    (branch,) = fp.continuation(lambda T: kuramoto(T).spatial, (0.6, 0.8)).branches
    with pytest.raises(fp.InputError, match="velocity"):
        branch.expect("v^2")
