"""Late times, stiff fields, and starts and observables that a grid could overlook."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

import fpsolve as fp
from tests.bars import assert_holds
from validation.closed_forms import OrnsteinUhlenbeck
from validation.rough_flows import uniform_start

SPRING = fp.Problem(fp.Potential("x^2/2"))


def check_gaussian(mean, variance, alpha, times, rtol):
    problem = fp.Problem(SPRING.energy + alpha * fp.Moments("x", "u1^2/2"))
    truth = OrnsteinUhlenbeck(mean, variance, alpha=alpha).log_norm(times, [2])
    assert_holds(fp.solve(problem, fp.Gaussian(mean, variance), times, rtol).log_norm([2]), truth, rtol)
    return truth


@pytest.mark.parametrize(
    ("mean", "variance", "alpha", "end"), [(1, 1, 0, 230), (1, 0.5, 0.7, 136), (0, 1.5, 0.5, 114.5)]
)
def test_the_decay_keeps_its_relative_accuracy(mean, variance, alpha, end):
    assert check_gaussian(mean, variance, alpha, [1, 20, end], 1e-4).min() < 1e-200


@pytest.mark.parametrize("mean", [0.5 / 3000, 0.5])
def test_a_stiff_mean_field(mean):
    check_gaussian(mean, 0.8, 3000, [0.5, 1, 2], 1e-6)


def test_a_narrow_peak_far_from_the_bulk():
    check_gaussian(8, 1e-6, 0, [0, 0.5, 2], 1e-4)


@pytest.mark.parametrize("times", [[0], [1e-12], [1e-300, 1]])
def test_the_shortest_times(times):
    check_gaussian(1, 0.5, 0, times, 1e-6)


def test_a_uniform_start():
    times, p = [0.1, 1], [-1, 0, 2]
    truth = uniform_start((-1, 2), 1.0, 0.0, 1.0, times, p)
    flow = fp.solve(SPRING, fp.Uniform((-1, 2)), times, 1e-4, p)
    assert_holds(flow.log_norm(p), truth.value, 1e-4, truth.uncertainty)


@pytest.mark.parametrize("law", [stats.gamma(3), stats.triang(0.3), stats.truncnorm(-1, 2)], ids=lambda f: f.dist.name)
def test_the_mean_of_a_scipy_law_with_edges(law):
    flow = fp.solve(SPRING, law, [0, 0.5], 1e-4)
    assert_holds(flow.expect("x"), law.mean() * np.exp(-flow.times), 1e-3)


@pytest.mark.parametrize("edge", [0.3, 5])
def test_the_chance_of_an_event(edge):
    flow = fp.solve(SPRING, fp.Gaussian(1, 1), [0, 1], 1e-4)
    assert_holds(flow.expect(lambda x: x > edge), ndtr(np.exp(-flow.times) - edge), 1e-3)


def test_a_spike_between_all_samples_is_found_by_the_number_that_names_it():
    share = 1e-3 / (1 + 1e-3)
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2")), fp.Density("exp(-(x-.5)^2/2) + 10*exp(-(x-2)^2/2e-8)"), [0.5])
    mean = flow.expect("x")
    assert abs(mean.value[0] - (0.5 + 1.5 * share) * np.exp(-0.5)) <= mean.error[0] < 1e-5
