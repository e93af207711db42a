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
