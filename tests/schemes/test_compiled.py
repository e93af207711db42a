"""Each dynamics steps in the compiled loop, and in the interpreter only under a mean field written in Python."""

import sys

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.kernels.step import step
from fpsolve.schemes import march
from validation.collocation import reflecting_axis
from validation.survey.crowds import CrowdedLine

V = fp.Potential("x^2/2")


class Pull(fp.Energy):
    """F = (∫x dm)²/2."""

    def value(self, m):
        return m.expect(lambda x: x) ** 2 / 2

    def potential(self, m, x):
        return x * m.expect(lambda x: x)


PULLS = pytest.mark.parametrize("pull", [fp.Moments("x", "u1^2/2"), Pull()], ids=["arrays", "python"])


def solved(*arguments, **options):
    """Return a flow, and whether any of its steps was interpreted."""
    seen, before = set(), sys.getprofile()
    sys.setprofile(lambda frame, *_: seen.add(frame.f_code is step.__code__))
    try:
        return fp.solve(*arguments, **options), True in seen
    finally:
        sys.setprofile(before)


def assert_within(estimate, exact, rtol):
    assert (abs(estimate.value - exact) <= estimate.error).all()
    assert (estimate.error <= rtol * abs(exact)).all()


@PULLS
def test_a_kinetic_mean_field(pull):
    """The mean obeys x″ + 2x′ + 2x = 0. With the covariance of m∞, log‖h‖₂ = (x² + v²)/2."""
    t, problem = np.array([0.5]), fp.KineticProblem(V + pull, friction=2, diffusion=2)
    flow, interpreted = solved(problem, fp.Gaussian([0.5, 0], 1), t, rtol=1e-3)
    x, v = 0.5 * np.exp(-t) * (np.cos(t) + np.sin(t)), -np.exp(-t) * np.sin(t)
    assert_within(flow.log_norm(2), (x**2 + v**2) / 2, 1e-3)
    assert interpreted == isinstance(pull, Pull)


@PULLS
def test_a_driven_mean_field_until_it_is_faint(pull):
    """The mean is (1 + e^(−2t))/2, and the variance stays one. The entropy is half the squared shift."""
    t = np.array([0.5, 6])
    flow, interpreted = solved(fp.Problem(pull, (-9, 10), drift="1 - x"), fp.Gaussian(1, 1), t, rtol=1e-2)
    assert_within(flow.entropy(), np.exp(-4 * t) / 8, 1e-2)
    assert interpreted == isinstance(pull, Pull)


@pytest.mark.parametrize("g", ["m^3 + m^1.5/2 - m", "m*(m^2 + sqrt(m)/2)"])
def test_a_porous_medium(g):
    energy = V + 2 * fp.Local(g) + fp.Interaction("-exp(-x^2)")
    problem, t = fp.Problem(energy, (-2, 2), 0.5, "reflect"), [0.2, 0.6]
    flow, interpreted = solved(problem, fp.Gibbs("(x - 0.5)^2/2"), t, rtol=1e-5)
    line = CrowdedLine(reflecting_axis(-2, 2, 56), 0.5, "4*m^3 + m^1.5/2", "x^2/2", "-exp(-x^2)", "0")
    assert_within(flow.expect("x^2"), line.expect("x^2", line.path("(x - 0.5)^2/2", t, 1e-10)), 1e-4)
    assert interpreted == g.startswith("m*(")


@pytest.mark.parametrize("threads", [1, 2])
def test_two_populations(threads, monkeypatch):
    """The means turn about zero: x + iy = e^(−t + it). Only the interpreter can share a step among threads."""
    monkeypatch.setattr(march, "SHARED_FROM", 0)
    monkeypatch.setattr(march, "allowed_threads", lambda: threads)
    game = fp.Populations([V + fp.CrossMoment("x", "x", of=1), V - fp.CrossMoment("x", "x", of=0)])
    t = np.array([1.0])
    flows, interpreted = solved(game, [fp.Gaussian(1, 1), fp.Gaussian(0, 1)], t, rtol=1e-3)
    for flow, mean in zip(flows, (np.exp(-t) * np.cos(t), np.exp(-t) * np.sin(t)), strict=True):
        assert_within(flow.log_norm(2), mean**2 / 2, 1e-3)
    assert interpreted == (threads > 1)
