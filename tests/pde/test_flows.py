"""Flows against stored references and closed forms."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import ndtr

import fpsolve as fp
from tests.bars import assert_density_holds, assert_holds
from validation.cases import load_flows, problem_and_start
from validation.closed_forms import OrnsteinUhlenbeck, gaussian_pair

SPRING = fp.Potential("r^2/2")
EXPONENTS = [-3, -1, 0, 0.5, 2, 5]
FLOWS = load_flows()


@pytest.mark.parametrize(("case", "truth"), FLOWS.values(), ids=FLOWS)
def test_stored_flows_match_with_default_settings(case, truth):
    norms = fp.solve(*problem_and_start(case), case.times).log_norm(case.p)
    assert_holds(norms, truth.value, 1e-6, truth.uncertainty)


@pytest.mark.parametrize(
    ("mean", "variance", "rtol"),
    [([1], 0.9, 1e-6), ([0.5, -0.3], [[1.1, 0.08], [0.08, 0.95]], 1e-6), ([0.5, 0, 0.2], 1.1, 1e-4)],
    ids=["1D", "2D", "3D"],
)
def test_gaussian_closed_forms(mean, variance, rtol):
    d, times = len(mean), [0, 0.5, 1]
    pull = fp.Moments(list("xyz"[:d]), " + ".join(f"u{k + 1}^2/4" for k in range(d)))
    flow = fp.solve(fp.Problem(SPRING + pull), fp.Gaussian(mean, variance), times, rtol, EXPONENTS)
    truth = OrnsteinUhlenbeck(mean, variance, alpha=0.5).log_norm(times, EXPONENTS)
    assert_holds(flow.log_norm(EXPONENTS), truth, rtol)
    assert_holds(flow.norm(2), np.exp(truth[:, EXPONENTS.index(2)]))


@pytest.mark.parametrize("q0", [-0.5, 0.5, 3])
def test_a_shifted_gaussian_has_the_classical_exponent(q0):
    times = np.array([0, 0.5, 1.5])
    flow = fp.solve(fp.Problem(SPRING + fp.Moments("x", "u1^2/4")), fp.Gaussian(1, 1), times, 1e-4)
    assert_holds(flow.hypercontractivity(q0), 1 + (q0 - 1) * np.exp(3 * times), 1e-3)


@pytest.mark.parametrize("q0", [0.5, 2])
def test_the_exponent_of_a_narrow_gaussian_which_ends_up_infinite(q0):
    times, exact = [0.1, 1, 3], OrnsteinUhlenbeck(0.3, 0.5)
    flow = fp.solve(fp.Problem(SPRING), fp.Gaussian(0.3, 0.5), times, 1e-4)
    assert_holds(flow.hypercontractivity(q0), [exact.sharp_exponent(t, q0) for t in times], 1e-3)


@pytest.mark.parametrize(("mean", "variance", "rtol"), [([1], 0.3, 1e-6), ([1, 0], [[0.6, 0.2], [0.2, 1]], 1e-4)])
def test_a_smooth_density_lies_within_its_error(mean, variance, rtol):
    flow = fp.solve(fp.Problem(SPRING), fp.Gaussian(mean, variance), [0, 0.3, 1], rtol)
    points = np.stack(np.broadcast_arrays(*flow.grid.points), axis=-1)
    laws = map(OrnsteinUhlenbeck(mean, variance).at, flow.times)
    assert_density_holds(flow, [stats.multivariate_normal(m.mean, m.covariance).pdf(points) for m in laws], rtol)


def test_a_rough_density_lies_within_its_error():
    flow = fp.solve(fp.Problem(SPRING), fp.Uniform((-1, 2)), [0, 0.2], 1e-4)
    x, shrink = flow.grid.axes[0], np.exp(-0.2)
    blur = np.sqrt(1 - shrink**2)
    later = (ndtr((x + shrink) / blur) - ndtr((x - 2 * shrink) / blur)) / (3 * shrink)
    assert_density_holds(flow, [((x >= -1) & (x <= 2)) / 3, later], 1e-4)


@pytest.mark.parametrize("boundary", ["reflect", "periodic"])
def test_a_density_on_a_bounded_axis_lies_within_its_error(boundary):
    problem = fp.Problem(fp.Potential("0"), (0, 2 * np.pi), boundary=boundary)
    flow = fp.solve(problem, fp.Density("1 + 0.8*cos(x)"), [0, 0.1, 1])
    truth = (1 + 0.8 * np.outer(np.exp(-flow.times), np.cos(flow.grid.axes[0]))) / (2 * np.pi)
    assert_density_holds(flow, truth, 1e-6)


@pytest.mark.parametrize(("shift", "mean"), [(0, 0), (1e-3, 0.6373244106), (-0.5, -0.6373244106)])
def test_the_reference_is_the_flows_own_limit(shift, mean):
    problem = fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Interaction("x^2/2"), diffusion=1 / 3)
    flow = fp.solve(problem, fp.Gibbs("x^4 + (x - a)^2", a=shift), [1], 1e-4)
    limit = flow.equilibrium.expect("x")
    assert_holds(limit, mean, uncertainty=1e-10)
    assert limit.error < 1e-4


class Saturating(fp.Energy):
    """F = √(1 + (∫x dm)²) / 2."""

    def potential(self, m, x):
        mean = np.vdot(m.weights, m.points[0])
        return x * mean / np.sqrt(1 + mean**2) / 2


@pytest.mark.parametrize("energy", [Saturating(), fp.Moments("x", "sqrt(1 + u1^2)/2")], ids=["own", "moments"])
def test_a_nonlinear_mean_field_keeps_its_accuracy_late(energy):
    """The law stays N(u, 1), where (log u)′ = −1 − 1 / 2√(1 + u²), and log‖h‖₂ = u²/2."""
    times = [1, 25]
    path = integrate.solve_ivp(
        lambda _, s: -1 - 0.5 / np.sqrt(1 + np.exp(2 * s)), (0, 25), [0.0], "DOP853", times, rtol=1e-13, atol=1e-13
    )
    flow = fp.solve(fp.Problem(SPRING + energy), fp.Gaussian(1, 1), times, 1e-2)
    assert_holds(flow.log_norm(2), np.exp(2 * path.y[0]) / 2, 1e-2)


def test_a_mean_field_that_changes_the_curvature():
    """With U = (1 + v)x²/2, the variance has v′ = 2 − 2(1 + v)v."""
    times, limit = [0, 0.5, 2], (np.sqrt(5) - 1) / 2
    path = integrate.solve_ivp(lambda _, v: 2 - 2 * (1 + v) * v, (0, 2), [0.3], "DOP853", times, rtol=1e-13, atol=1e-14)
    flow = fp.solve(fp.Problem(SPRING + fp.Moments("x^2", "u1^2/4")), fp.Gaussian(0, 0.3), times, 1e-4)
    assert_holds(flow.log_norm(2), [gaussian_pair(0, v, limit).log_norm(2) for v in path.y[0]], 1e-4)


@pytest.mark.parametrize("settings", [{"cells": 31}, {"dt": 0.5}, {"method": "euler", "cells": 40}])
def test_bars_hold_on_the_users_own_grid_and_steps(settings):
    flow = fp.solve(fp.Problem(SPRING), fp.Gaussian(1, 0.5), [0, 0.3, 1], 1e-4, **settings)
    assert_holds(flow.log_norm(2), OrnsteinUhlenbeck(1, 0.5).log_norm(flow.times, [2])[:, 0], 0.2)


def test_no_answer_depends_on_what_was_asked_before():
    def flow():
        return fp.solve(fp.Problem(fp.Potential("x^4/4 - x^2/2")), fp.Gaussian(-1, 0.05), [0, 0.5], rtol=1e-4)

    asked = flow()
    assert asked.density.any()
    assert (asked.log_norm(0.5).value == flow().log_norm(0.5).value).all()
