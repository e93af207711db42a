"""Faults that are common in Fokker-Planck solvers, each as a small problem with a known answer."""

import numpy as np
import pytest

import fpsolve as fp
from tests.bars import assert_density_holds, assert_holds
from validation.closed_forms import OrnsteinUhlenbeck

SPRING = fp.Potential("x^2/2")


def test_no_mass_leaks_at_a_wall():
    problem, times = fp.Problem(fp.Potential("x"), (0, 1), boundary="reflect"), [0, 0.1, 5]
    flow = fp.solve(problem, fp.Uniform((0, 1)), times)
    assert flow.mass_defect < 1e-6
    assert_density_holds(flow.equilibrium, np.exp(-flow.equilibrium.grid.axes[0]) / (1 - 1 / np.e), 1e-6)
    assert_holds(flow.expect("x")[-1], (np.e - 2) / (np.e - 1), 1e-6)
    never_renormalised = fp.solve(problem, fp.Uniform((0, 1)), times, cells=50, method="euler")
    assert never_renormalised.mass == pytest.approx(1, abs=1e-12)


def test_a_strong_drift_leaves_the_density_positive():
    times, diffusion = np.array([0.5, 1]), 1e-3
    flow = fp.solve(fp.Problem(SPRING, diffusion=diffusion), fp.Gaussian(3, 0.01), times, 1e-3, p=1)
    assert flow.density.min() >= 0
    assert_holds(flow.expect("x"), 3 * np.exp(-times), 1e-4)
    variance = diffusion + (0.01 - diffusion) * np.exp(-2)
    assert_holds(flow.expect("(x - 3*exp(-1))^2")[1], variance, 1e-3)


def test_tails_do_not_underflow():
    times, p = np.array([0.5, 1, 2]), np.array([-20, 2, 20])
    flow = fp.solve(fp.Problem(SPRING, (-40, 40)), fp.Gaussian(1, 1), times, p=p)
    assert_holds(flow.log_norm(p), np.outer(np.exp(-2 * times), p - 1) / 2, 1e-6)


@pytest.mark.parametrize(("length", "time", "centre"), [(1e-9, 1e-12, 0), (1e6, 1e3, 0), (1, 1, 1e4)])
def test_units_do_not_change_the_answer(length, time, centre):
    energy = fp.Potential("(x - c)^2/2", c=centre) + fp.Interaction("x^2/2")
    problem = fp.Problem(energy * (1 / time), diffusion=length**2 / time)
    flow = fp.solve(problem, fp.Gaussian(centre + length, 0.4 * length**2), [0, time])
    assert_holds(flow.log_norm([-1, 2]), OrnsteinUhlenbeck(1, 0.4, pair=1).log_norm([0, 1], [-1, 2]), 1e-6)


def test_a_point_start():
    times, p = [0, 0.2, 1], [-7, -1, 0, 0.5, 2]
    flow = fp.solve(fp.Problem(SPRING), fp.Dirac(1), times)
    truth = OrnsteinUhlenbeck(1, 0).log_norm(times, p)
    assert_holds(flow.log_norm(p)[1:], truth[1:], 1e-6)
    assert_holds(flow.log_norm(p)[0], [-np.inf] * 4 + [np.inf])
    assert_holds(flow.expect("x"), np.exp(-flow.times), 1e-6)


def test_the_nonlocal_term_does_not_wrap_around():
    times = np.array([0, 0.5, 2])
    flow = fp.solve(fp.Problem(SPRING + fp.Interaction("x^2/2")), fp.Gaussian(2, 0.25), times)
    mean, variance = 2 * np.exp(-times), 0.5 - np.exp(-4 * times) / 4
    assert_holds(flow.expect(["x", "x^2"]), np.column_stack([mean, mean**2 + variance]), 1e-6)


@pytest.mark.parametrize(("potential", "mean"), [("-x^2/2", np.exp(2)), ("0", 1), ("x", -1)])
def test_no_equilibrium_gives_no_number(potential, mean):
    problem = fp.Problem(fp.Potential(potential), dimension=1)
    with pytest.raises(fp.FpsolveError, match="nothing confines the mass"):
        fp.equilibrium(problem)
    flow = fp.solve(problem, fp.Gaussian(1, 1), [2], 1e-4)
    assert_holds(flow.expect("x"), mean, 1e-3)
    assert np.isnan(flow.log_norm(2).value).all()
    assert "nothing confines the mass" in flow.log_norm(2).reason
