"""Particles beside jumps: those in space are refused, and those in time are stepped on."""

import math

import numpy as np
import pytest

import fpsolve as fp

TRAP = fp.Potential("r^2/2")


@pytest.mark.parametrize(
    ("energy", "dimension"),
    [
        (fp.Potential("2*(x > 0)"), 1),
        (fp.Potential(lambda x: np.floor(x)), 1),
        (fp.Potential("(t > 1)*sign(x - 3)"), 1),
        (fp.Potential("-3*(r < 1)"), 2),
        (fp.Potential("(y > 2)"), 5),
        (fp.Potential("atan(1/x)"), 1),
        (fp.Potential("atan(y/x)"), 2),
        (fp.Potential("atan2(y, x)"), 2),
        (fp.Potential("x/sqrt(x^2)"), 1),
        (fp.Potential("tanh(1/x)"), 1),
        (fp.Potential("atan(tan(x))"), 1),
        (fp.Potential("-3*(r < 0.01)"), 2),
        (fp.Potential(lambda x: np.piecewise(x, [x > 0.3], [2.0, 0.0])), 1),
        (fp.Potential(lambda x, y: np.select([x + y > 1], [2.0], 0.0)), 2),
        (fp.Potential(lambda x: np.round(x, 2)), 1),
        (fp.Interaction(lambda x: np.piecewise(x, [abs(x) < 0.5], [1.0, 0.0])), 1),
        (fp.Interaction("(abs(x) < 1)"), 1),
        (fp.Moments("(x > 1)", "u1^2"), 1),
    ],
)
def test_a_jump_in_the_energy_is_refused(energy, dimension):
    with pytest.raises(fp.InputError, match="jumps at"):
        fp.sample(fp.Problem(TRAP + energy, dimension=dimension), fp.Gaussian([0] * dimension, 1), [2], 10, 0.1)


@pytest.mark.parametrize(
    "energy",
    [
        fp.Potential("abs(x)"),
        fp.Potential("cbrt(x)"),
        fp.Potential("tanh(20*x)"),
        fp.Potential(lambda x: np.piecewise(x, [x > 0], [lambda s: s, 0.0])),
        fp.Potential("(x > 1)*(x^2 - 1)"),
        fp.Potential("(x > 1)*x^2") + fp.Potential("(x <= 1)"),
        fp.Potential("x*(t > 1)"),
    ],
)
def test_a_kink_is_sampled(energy):
    assert fp.sample(fp.Problem(TRAP + energy), fp.Gaussian(0, 1), [2], 10, 0.1).positions.shape == (1, 16, 10, 1)


@pytest.mark.parametrize(
    ("force", "mean"), [("5*(t > 1)", 5 - 5 / math.e), ("1000*(t > 1)*(t < 1.001)", 1000 * math.expm1(1e-3) / math.e)]
)
def test_cross_validation_steps_on_switches_in_time(force, mean):
    check = fp.cross_validate(fp.Problem(fp.Potential(f"x^2/2 - x*{force}")), fp.Gaussian(0, 1), [2])
    assert check.agrees
    assert check.sample.expect("x").value == pytest.approx(mean, rel=0.03)


@pytest.mark.parametrize(
    ("potential", "diffusion", "centre"),
    [("1e-6*(x^2/2 + 2*(x > 0))", 1e-6, 0), ("(x-1500)^2/2 + 2*(x > 1500)", 1, 1500)],
)
def test_a_jump_is_refused_in_any_units_and_place(potential, diffusion, centre):
    with pytest.raises(fp.InputError, match=rf"jumps at \({centre}\)"):
        fp.sample(fp.Problem(fp.Potential(potential), diffusion=diffusion), fp.Gaussian(centre, 1), [1], 10, 0.1)


@pytest.mark.parametrize("potential", ["cos(2*atan2(y, x))", "x/r"])
def test_a_discontinuity_at_one_point_is_sampled(potential):
    run = fp.sample(fp.Problem(TRAP + fp.Potential(potential)), fp.Gaussian([0, 0], 1), [0.1], 10, 0.01)
    assert np.isfinite(run.positions).all()


@pytest.mark.parametrize(
    ("force", "mean"),
    [
        ("100*(1.001 < t < 1.009)", 100 * (math.exp(-0.991) - math.exp(-0.999))),
        ("100*(0 < t < 0.008)", 100 * (math.exp(-1.992) - math.exp(-2))),
        ("100*(1 < t < 1.008)", 100 * (math.exp(-0.992) - math.exp(-1))),
        ("1000*exp(-((t - 1.005)/0.0005)^2)", 0.5 * math.sqrt(math.pi) * math.exp(-0.995)),
    ],
)
def test_a_sample_steps_on_pulses(force, mean):
    problem = fp.Problem(fp.Potential(f"x^2/2 - x*{force}"), diffusion=1e-4)
    run = fp.sample(problem, fp.Gaussian(0, 1e-4), [0, 1, 2], 1000, 0.01, replicas=2)
    assert run.expect("x").value[-1] == pytest.approx(mean, rel=0.03)


def test_a_sample_with_a_pulse_agrees_with_the_grid():
    problem, start = fp.Problem(fp.Potential("x^2/2 - 100*x*(1.001 < t < 1.009)")), fp.Gaussian(0, 1)
    assert fp.cross_validate(problem, start, [2], sample=fp.sample(problem, start, [2], 1000, 0.01)).agrees


def test_cross_validation_refuses_a_far_jump():
    with pytest.raises(fp.InputError, match="jumps at"):
        fp.cross_validate(fp.Problem(fp.Potential("(x-1500)^2/2 + 2*(x > 1500)")), fp.Gaussian(1500, 1), [0.1])
