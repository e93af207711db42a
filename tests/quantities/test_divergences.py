"""Divergences, extremes of log h and point values, against closed forms."""

from functools import cache

import mpmath
import numpy as np
import pytest
from scipy.stats import norm

import fpsolve as fp

OU = fp.Problem(fp.Potential("x^2/2"))
TIMES = [0, 0.4, 3, 120]  # by the last, even the total variation is below 1e-50
mp = mpmath.MPContext()
mp.dps = 250


def renyi(mean, variance, order):
    mixed = order + (1 - order) * mp.mpf(variance)
    return order * mean**2 / (2 * mixed) - (mp.log(mixed) - (1 - mp.mpf(order)) * mp.log(variance)) / (2 * (order - 1))


def entropy(mean, variance):
    return (mean**2 + variance - 1 - mp.log(variance)) / 2


def total_variation(mean, variance):
    """The densities cross at two points."""
    root = mp.sqrt(variance * (mean**2 + (variance - 1) * mp.log(variance)))
    ends = [min(max((mean + side * root) / (1 - variance), -100), 100) for side in (-1, 1)]
    first, second = (mp.ncdf(x) - mp.ncdf(x, mean, mp.sqrt(variance)) for x in ends)
    return abs(second - first)


CLOSED_FORMS = {
    "renyi(3)": (lambda flow: flow.renyi(3), lambda m, v: renyi(m, v, 3)),
    "renyi(1)": (lambda flow: flow.renyi(1), entropy),
    "renyi(0.25)": (lambda flow: flow.renyi(0.25), lambda m, v: renyi(m, v, 0.25)),
    "renyi(-0.5)": (lambda flow: flow.renyi(-0.5), lambda m, v: renyi(m, v, -0.5)),
    "hellinger": (fp.Flow.hellinger, lambda m, v: mp.sqrt(1 - mp.exp(-renyi(m, v, 0.5) / 2))),
    "total_variation": (fp.Flow.total_variation, total_variation),
    "h log h": (lambda flow: flow.phi_entropy("h*log(h)"), entropy),
    "chi squared": (lambda flow: flow.phi_entropy(lambda h: h**2 - 1), lambda m, v: mp.expm1(renyi(m, v, 2))),
    "reverse entropy": (lambda flow: flow.phi_entropy("-log(h)"), lambda m, v: entropy(m / mp.sqrt(v), 1 / v)),
    "positive part": (lambda flow: flow.phi_entropy("max(h - 1, 0)"), total_variation),
}


@cache
def gaussian_flow(dimension):
    problem = OU if dimension == 1 else fp.Problem(fp.Potential("(x^2 + y^2)/2"))
    mean, along = (1.0, np.eye(1)) if dimension == 1 else (np.array([0.6, 0.8]), np.outer([0.6, 0.8], [0.6, 0.8]))
    return fp.solve(problem, fp.Gaussian(mean, np.eye(dimension) - 0.4 * along), TIMES)


def assert_holds(found, truth, rtol):
    truth = np.array(truth, dtype=float)
    assert (abs(found.value - truth) <= found.error).all(), (found, truth)
    assert (found.error <= rtol * abs(truth)).all(), found


@pytest.mark.parametrize("dimension", [1, 2])
@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_each_divergence_matches_its_gaussian_form_as_it_decays(name, dimension):
    measure, exact = CLOSED_FORMS[name]
    truth = [exact(mp.exp(-t), 1 - mp.mpf(2) / 5 * mp.exp(-2 * t)) for t in TIMES]
    assert abs(truth[-1]) < 1e-50
    kinked = exact is total_variation
    assert_holds(measure(gaussian_flow(dimension)), truth, 1e-3 if kinked and dimension == 2 else 3e-6)


def test_orders_zero_and_infinity_from_a_uniform_start():
    flow = fp.solve(OU, fp.Uniform((-1, 1)), [0, 0.5])
    orders = flow.renyi([0, np.inf])
    assert_holds(orders[0], [-np.log(1 - 2 * norm.sf(1)), -np.log(2 * norm.pdf(1))], 1e-6)
    assert orders.value[1, 0] == 0
    assert_holds(flow.total_variation()[0], 2 * norm.sf(1), 1e-6)
    assert flow.phi_entropy("-log(h)").value[0] == np.inf


def test_a_point_mass_is_as_far_as_can_be():
    flow = fp.solve(OU, fp.Dirac(1), [0, 1])
    assert flow.total_variation().value[0] == flow.hellinger().value[0] == 1
    assert (flow.renyi([0, 0.5, 1, np.inf]).value[0] == np.inf).all()
    assert_holds(flow.phi_entropy("(sqrt(h) - 1)^2")[0], 2, 1e-9)
    assert flow.density_at([0, 1]).value[0].tolist() == [0, np.inf]


def test_the_growth_of_f_decides_what_is_finite():
    flow = fp.solve(OU, fp.Gaussian(0, 3), [0, 1])
    found = flow.phi_entropy("1 - h^2")
    assert found.value[0] == -np.inf
    assert_holds(found[1], -mp.expm1(renyi(0, 1 + 2 * mp.exp(-2), 2)), 1e-6)
    for f, cause in [("exp(h)", "faster than any power"), ("1/(h - 100)^2", "pole")]:
        assert np.isnan(flow.phi_entropy(f).value).all() and cause in flow.phi_entropy(f).reason


@pytest.mark.parametrize(("f", "cause"), [("h*x", "in h alone"), ("sqrt(h - 1)", "not a number")])
def test_a_faulty_f_is_refused(f, cause):
    with pytest.raises(fp.InputError, match=cause):
        gaussian_flow(1).phi_entropy(f)


def test_the_extremes_of_a_gaussian_ratio():
    times = np.array([0, 0.4, 1.5])
    gaps = 0.4 * np.exp(-2 * times)
    found = fp.solve(OU, fp.Gaussian(1, 0.6), times).log_norm([np.inf, -np.inf])
    assert_holds(found[:, 0], 1 / 0.8 - np.log(1 - gaps) / 2, 1e-6)
    assert (found.value[:, 1] == -np.inf).all()
    assert (fp.solve(OU, fp.Gaussian(0.3, 1), times).norm([np.inf, -np.inf]).value == [np.inf, 0]).all()


def test_two_peaks_that_the_grids_rank_wrongly():
    """h = 2 + cos πx falls to a peak at the wall and one inside that differ by 8e-7. Collocation gave the value."""
    problem = fp.Problem(fp.Potential("x^2"), (0, 3), 0.7, "reflect")
    flow = fp.solve(problem, fp.Density("exp(-x^2/0.7)*(2 + cos(pi*x))"), [0.05])
    assert_holds(flow.log_norm(np.inf), [0.226429014012], 1e-6)


def test_a_mean_field_tilts_a_steep_well():
    problem = fp.Problem(fp.Potential("x^4/4") + fp.Interaction("x^2/4"))
    assert fp.solve(problem, fp.Gaussian(1, 0.2), [0.5]).log_norm([np.inf, -np.inf]).value.tolist() == [
        [np.inf, -np.inf]
    ]


def test_the_density_at_points_near_and_far():
    flow, times = gaussian_flow(1), np.array(TIMES)[:, None]
    points = np.array([-2, 0.3, 3, 7, 15])
    truth = norm.pdf(points, np.exp(-times), np.sqrt(1 - 0.4 * np.exp(-2 * times)))
    found = flow.density_at(points)
    assert_holds(found[:, :3], truth[:, :3], 1e-5)
    assert (abs(found.value - truth) <= found.error).all() and (found.error[:, 3:] < 1e-8).all()
    plane = gaussian_flow(2).equilibrium.density_at([[0, 1], [2, -1]])
    assert_holds(plane, norm.pdf([0, 2]) * norm.pdf(1), 1e-5)
    with pytest.raises(fp.InputError, match=r"shape \(n, 2\)"):
        gaussian_flow(2).density_at([1, 2, 3])


def test_the_density_at_walls_and_round_a_circle():
    walled = fp.equilibrium(fp.Problem(fp.Potential("x"), (0, 1), boundary="reflect")).density_at([0, 1, 1.1])
    assert_holds(walled, np.array([1, np.exp(-1), 0]) / (1 - np.exp(-1)), 1e-5)
    circle = fp.equilibrium(fp.Problem(fp.Potential("-cos(x)"), (0, 2 * np.pi), boundary="periodic"))
    points = np.array([0, -1, 40])
    assert_holds(circle.density_at(points), np.exp(np.cos(points)) / (2 * np.pi * np.i0(1)), 1e-5)
