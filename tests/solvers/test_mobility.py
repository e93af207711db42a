"""A scalar or diagonal mobility, against closed forms."""

import numpy as np
import pytest

import fpsolve as fp

TIMES = np.array([0.3, 1.0])
# The entropic mirror map: Beta(2, 3), with the rates n(n + 4) of Jacobi's polynomials.
WRIGHT_FISHER = fp.Problem(fp.Potential("-log(x) - 2*log(1-x)"), (0, 1), boundary="reflect", mobility="x*(1-x)")


def assert_holds(estimate, truth, rtol=2e-6):
    assert np.all(abs(estimate.value - truth) <= estimate.error + 1e-13), (estimate, truth)
    assert np.all(estimate.error <= rtol * np.abs(truth)), estimate


def test_constant_mobility_sets_the_speed_of_each_axis():
    A = np.array([0.5, 2.0])
    flow = fp.solve(fp.Problem(fp.Potential("(x^2 + y^2)/2"), mobility=A), fp.Gaussian([1, 1], 1), TIMES)
    squares = np.exp(-2 * np.outer(TIMES, A))
    assert_holds(flow.entropy(), squares.sum(axis=1) / 2)
    assert_holds(flow.fisher(), squares @ A)
    assert_holds(flow.equilibrium.spectrum(2), [0.5, 1.0])


def test_norms_become_finite_at_the_time_that_the_mobility_sets():
    # The variance 1 + 3e^(−2At) passes 2 at t = 2.197.
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2"), mobility=0.25), fp.Gaussian(0, 4), [1.5, 4.0], p=2)
    early, late = flow.log_norm(2)
    assert early.value == np.inf
    assert_holds(late, -np.log(1 - (3 * np.exp(-2)) ** 2) / 4)


def test_wright_fisher():
    flow = fp.solve(WRIGHT_FISHER, fp.Density("x^3*(1-x)^2"), TIMES)
    assert_holds(flow.expect("x"), 0.4 + (4 / 7 - 0.4) * np.exp(-5 * TIMES))
    assert_holds(flow.equilibrium.spectrum(2), [5, 12])
    assert_holds(flow.equilibrium.poincare(), 5)


def test_laguerre_has_its_log_sobolev_constant_at_infinity():
    state = fp.equilibrium(fp.Problem(fp.Potential("x"), (0, np.inf), boundary="reflect", mobility="x"))
    assert_holds(state.spectrum(2), [1, 2])
    assert_holds(state.log_sobolev(), 0.25, 1e-5)


def test_identities_hold_with_the_weight():
    energy = fp.Potential("x^4/4 - x^2/2") + fp.Interaction("0.3*x^2")
    flow = fp.solve(fp.Problem(energy, diffusion=0.7, mobility="1.5 + sin(x)"), fp.Gaussian(0, 0.3), TIMES)
    for one, other in [
        (-flow.dissipation(), flow.rate_of("free_energy")),
        (flow.lp_growth(2), flow.rate_of("log_norm", 2)),
    ]:
        assert (abs(one.value - other.value) <= one.error + other.error).all()
        assert (one.error < 1e-5 * abs(one.value)).all()
    assert (flow.residual().value < 1e-3).all()
    assert (abs(flow.expect("x").value) > 1e-3).all()  # only the mobility breaks the symmetry


def test_drift_and_time():
    problem = fp.Problem(fp.Potential("x^2/2"), diffusion="1 + t", mobility=2, drift="1")
    flow = fp.solve(problem, fp.Gaussian(0, 1), TIMES)
    mean, variance = (1 - np.exp(-2 * TIMES)) / 2, 0.75 + TIMES + np.exp(-4 * TIMES) / 4
    assert_holds(flow.expect("x^2"), mean**2 + variance)


def test_current_round_a_circle():
    # The density 3 + cos x has the current bm − A∂m = 3.
    problem = fp.Problem(
        None, (0, 2 * np.pi), boundary="periodic", mobility="2 + cos(x)", drift="(3 - sin(x)*(2 + cos(x)))/(3 + cos(x))"
    )
    assert_holds(fp.equilibrium(problem).expect("cos(x)"), 1 / 6)


@pytest.mark.parametrize("mobility", ["x^2", "(x - 0.3)^2"])
def test_a_zero_inside_is_refused(mobility):
    with pytest.raises(fp.InputError, match="inside the domain"):
        fp.solve(fp.Problem(fp.Potential("x^2/2"), mobility=mobility), fp.Gaussian(1, 0.1), TIMES)


def test_no_rate_is_claimed_at_a_wall_that_mass_never_reaches():
    state = fp.equilibrium(fp.Problem(fp.Potential("x"), (0, np.inf), boundary="reflect", mobility="x^2"))
    assert "never reaches" in state.spectrum(1)[0].reason
    assert "never reaches" in state.poincare().reason
