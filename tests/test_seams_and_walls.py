"""Starts across the seam of a circle, particles pressed against a wall, and an equilibrium on a kink."""

import math

import numpy as np
import pytest
from bars import assert_holds
from scipy import stats

import fpsolve as fp

CIRCLE = fp.Problem(fp.Potential("0*x"), (0, 2 * np.pi), boundary="periodic")


@pytest.mark.parametrize("arc", [(-1, 1), (-3, -1), (5, 8), (-1.5, 0)])
def test_a_uniform_start_is_an_arc(arc):
    truth = (math.sin(arc[1]) - math.sin(arc[0])) / (arc[1] - arc[0])
    assert_holds(fp.solve(CIRCLE, fp.Uniform(arc), [0, 1], 1e-4).expect("cos(x)"), [truth, truth / math.e], 1e-3)
    drawn = fp.sample(CIRCLE, fp.Uniform(arc), [0], 500, 0.1).expect(["cos(x)", "sin(x)"])
    sine = (math.cos(arc[0]) - math.cos(arc[1])) / (arc[1] - arc[0])
    assert drawn.value[0] == pytest.approx([truth, sine], abs=0.03)


def test_a_scipy_law_across_the_seam_is_refused():
    for ask in (fp.solve, lambda *given: fp.sample(*given, 10, 0.1)):
        with pytest.raises(fp.InputError, match="beyond the period"):
            ask(CIRCLE, stats.norm(0, 0.5), [1])


def test_sedimentation_raises_no_false_alarm():
    problem = fp.Problem(fp.Potential("x"), (0, 3), boundary="reflect")
    assert all(fp.cross_validate(problem, fp.Gibbs("x"), [1], seed).agrees for seed in range(3))


def test_a_flow_is_solved_though_its_limit_lies_on_a_kink():
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "abs(u1)")), fp.Gaussian(1, 1), [0.1], 1e-4)
    assert_holds(flow.expect("x"), 2 * math.exp(-0.1) - 1, 1e-3)
