"""Hypotheses (2.4) and (2.5), on energies whose derivatives are known by hand."""

import numpy as np
import pytest

import fpsolve as fp
from fpsolve import Interaction, Moments, Potential

TRAP = Potential("x^2/2")
CIRCLE = {"box": (-np.pi, np.pi), "boundary": "periodic"}
WALLS = {"box": (0, 1), "boundary": "reflect"}


def decided(energy, **options):
    found = fp.constants(fp.Problem(energy, **options))
    return found.bounded_hessian, found.bounded_derivatives


@pytest.mark.parametrize(
    ("energy", "options"),
    [
        (Potential("x^2/2 + cos(3*x) + log(cosh(x)) + sqrt(1 + x^2)"), {}),
        (Potential("x^2 + y^2 + x*exp(-x^2 - 2*y^2)"), {}),
        (Potential("x^2 + y^2 + z^2") + Interaction("atan(r)/r"), {}),  # Example 3 of the paper
        (TRAP + Moments("tanh(x)", "u1^2") + Moments("x", "u1^2"), {}),
        (Potential("cos(x)") + Interaction("cos(2*x)"), CIRCLE),
        (Potential("x^7"), WALLS),
        (Potential("x^4.5"), WALLS),
        (Potential("max(x - 0.5, 0)^5"), WALLS),
    ],
)
def test_both_hold(energy, options):
    assert decided(energy, **options) == (True, True)


@pytest.mark.parametrize(
    ("energy", "options"),
    [
        (Potential("x^2 + sin(x^2)/(1 + x^2)"), {}),
        (Potential("abs(x - 0.3)^3"), WALLS),
        (Potential("max(x - 0.5, 0)^4"), WALLS),
        (Potential("x^3.5"), WALLS),
        (Potential("(x^2 - pi^2)^2"), CIRCLE),  # the third derivative is 24x
    ],
)
def test_only_the_higher_derivatives_fail(energy, options):
    assert decided(energy, **options) == (True, False)


@pytest.mark.parametrize(
    ("energy", "options"),
    [
        (Potential("x^4/4"), {}),
        (Potential("x^4") + Interaction("x^4"), {}),
        (Potential("x^2 + 1e-6*abs(x - 300)"), {}),
        (Potential("x^2 + (x > 1)"), {}),
        (Potential("abs(x^2 - 2)"), {}),
        (Potential("x^2 + abs(x)^1.5"), {}),
        (Potential("x^2 + y^2 + abs(x - y)"), {}),
        (TRAP + Interaction("exp(-abs(x))"), {}),
        (Interaction("exp(-x^2)"), CIRCLE),  # the nearest image has a kink at ±π
        (Potential("-log(1 - x)"), WALLS),
        (TRAP + Moments("abs(x)", "(u1 - 1)^2"), {}),
        (Potential("x^4") + Moments("x^4", "u1^2"), {}),
    ],
)
def test_both_fail(energy, options):
    assert decided(energy, **options) == (False, False)


@pytest.mark.parametrize(
    ("energy", "options"),
    [
        (Potential("x^2 + sign(x^3 + x) - sign(x)"), {}),
        (Potential("x^2 + max(x, 0.1) + min(x, 0.1)"), {}),
        (Potential("x^2 + (sin(x + 0.3) - sin(0.3))/x"), {}),
        (Potential("x^2 + (1 - cos(x))/x^2"), {}),
        (Potential("x^2 + abs(x)") + Moments("abs(x)", "-u1"), {}),
        (Potential("abs(x) + abs(x - 2) + log(x + 1)"), WALLS),
    ],
)
def test_a_fault_that_cancels_or_lies_outside_is_not_reported(energy, options):
    assert False not in decided(energy, **options)


def test_moments_need_bounded_slopes():
    """U holds 2⟨x + sin x⟩ sin x, and that mean is not bounded over all m."""
    assert decided(TRAP + Moments("x + sin(x)", "u1^2")) == (False, False)
    assert decided(TRAP + Moments("x^2", "(u1 - 1)^2")) == (False, True)
    assert False not in decided(TRAP + Moments(["x + sin(x)", "sin(x)"], "(u1 - u2)^2"))


def test_the_report_says_that_a_hypothesis_fails_and_runs_the_check():
    report = fp.verify(fp.Problem(Potential("x^4/4")), fp.Gibbs("x^4/4 - x/2"))
    assert "(2.4) fails" in " ".join(report.notes)
    assert "(2.5) fails" in " ".join(report.notes)
    assert report["energy_decay"].verdict == "holds"
