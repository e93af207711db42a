"""A start that has the same zero, pole or cusp as m∞, so that their ratio is smoother than either."""

import numpy as np
import pytest
import scipy.stats

import fpsolve as fp


def agrees(estimate, exact, rtol=1e-5):
    value, error = np.ravel(estimate.value), np.ravel(estimate.error)
    return (abs(value - exact) <= error + 1e-14).all() and (error <= rtol * np.abs(exact)).all()


def walled(potential, end=12):
    return fp.Problem(fp.Potential(potential), box=(0, end), boundary="reflect")


def radial_log_norm(dimension, variance, p):
    """Return log‖h‖_p for a centred Gaussian against the standard one."""
    return -dimension / 2 * (np.log(variance) + np.log1p(p * (1 / variance - 1)) / p)


@pytest.mark.parametrize("power", [-0.5, 1, 2])
def test_the_radius_of_an_ornstein_uhlenbeck_process(power):
    times = np.array([0, 0.1])
    flow = fp.solve(walled(f"x^2/2 - ({power})*log(x)"), fp.Density(f"x^({power})*exp(-x^2/1.6)"), times)
    dimension, variance = power + 1, 1 - 0.2 * np.exp(-2 * times)
    excess = 1 / variance - 1
    assert agrees(flow.fisher(), dimension * variance * excess**2)
    assert agrees(flow.dissipation(), dimension * variance * excess**2)
    assert agrees(flow.lp_growth(2), -dimension * excess**2 / (1 + 2 * excess))
    for p in (-1, 3):
        assert agrees(flow.log_norm(p), radial_log_norm(dimension, variance, p))


def test_a_law_from_scipy():
    flow = fp.solve(walled("x^2/2 - 2*log(x)"), scipy.stats.maxwell(scale=0.8**0.5), [0])
    assert agrees(flow.log_norm(-1), radial_log_norm(3, 0.8, -1))


def test_zeros_of_different_orders():
    # m₀ is the law of the radius in four dimensions, and m∞ in two: ∫m₀ᵖm∞^(1 − p) is a gamma function.
    flow = fp.solve(walled("x^2/2 - log(x)"), fp.Density("x^3*exp(-x^2/2)"), [0])
    assert agrees(flow.log_norm(-0.5), -np.log(np.pi))
    assert agrees(flow.log_norm(3), np.log(6) / 3)


@pytest.mark.parametrize("singular", ["sqrt(abs(x))", "-log(abs(x - 1))"])
def test_a_singularity_inside(singular):
    flow = fp.solve(fp.Problem(fp.Potential(f"x^2/2 + {singular}")), fp.Gibbs(f"x^2/2 + {singular} - x"), [0])
    assert agrees(flow.fisher(), 1.0)


def test_a_ratio_with_a_kink_elsewhere():
    flow = fp.solve(walled("x^2/2 - log(x)"), fp.Density("x*exp(-x^2/2 - abs(x - 1))"), [0], rtol=1e-4)
    assert agrees(flow.fisher(), 1.0, 1e-4)


def test_a_zero_at_one_point_of_a_plane():
    problem = fp.Problem(fp.Potential("(x^2 + y^2)/2 - log(x^2 + y^2)"))
    flow = fp.solve(problem, fp.Density("(x^2 + y^2)*exp(-(x^2 + y^2)/1.6)"), [0], rtol=1e-4)
    assert agrees(flow.fisher(), 0.2, 1e-4)


def test_an_information_that_diverges_at_the_zero():
    # |∇h|² m∞ is like x⁻⁴ x³.
    flow = fp.solve(walled("x^2/2 - 3*log(x)"), fp.Density("x^2*exp(-x^2/1.6)"), [0])
    assert flow.lp_growth(2).value == -np.inf


def test_the_equilibrium_itself():
    fisher = fp.solve(walled("x^2/2 - log(x)"), fp.Density("x*exp(-x^2/2)"), [0]).fisher()
    assert abs(fisher.value) <= fisher.error < 1e-15


@pytest.mark.parametrize("power", [0.9, 0.999])
def test_a_pole_that_can_barely_be_integrated(power):
    potential = f"x^2/2 + {power}*log(x)"
    assert agrees(fp.solve(walled(potential), fp.Gibbs(f"{potential} - x"), [0]).fisher(), 1.0)
