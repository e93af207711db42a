"""Laws across the seam of a circle, particles against a wall or over a short time, and an equilibrium on a kink."""

import math

import numpy as np
import pytest
from scipy import stats

import fpsolve as fp
from tests.bars import assert_holds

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
    assert all(fp.cross_validate(problem, fp.Gibbs("x"), [0.5], seed).agrees for seed in range(2))


def test_a_flow_is_solved_though_its_limit_lies_on_a_kink():
    flow = fp.solve(fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "abs(u1)")), fp.Gaussian(1, 1), [0.1], 1e-4)
    assert_holds(flow.expect("x"), 2 * math.exp(-0.1) - 1, 1e-3)


def test_an_arc_that_overlaps_itself_is_refused():
    with pytest.raises(fp.InputError, match="longer than a period"):
        fp.solve(CIRCLE, fp.Uniform((-4, 4)), [1])


@pytest.mark.parametrize("shift", [1e-3, 1e-5])
@pytest.mark.parametrize("order", [1, 2])
def test_a_narrow_law_on_a_circle_is_as_far_from_its_rotation_as_on_a_line(shift, order):
    cold = fp.Problem(fp.Potential("-cos(x)"), (0, 2 * np.pi), diffusion=0.01, boundary="periodic")
    assert_holds(fp.solve(cold, fp.Gibbs("-cos(x - a)/0.01", a=shift), [0]).wasserstein(order), shift, 1e-3)


@pytest.mark.parametrize(
    ("problem", "start", "time"),
    [
        (fp.Problem(fp.Potential("x^4/4 - x^2/2")), fp.Dirac(0), 0.2),
        (fp.Problem(fp.Potential("x^2/2"), diffusion="1 + (t > 0.25)"), fp.Gaussian(0, 1), 0.5),
    ],
)
def test_short_flows_and_quenches_raise_no_false_alarm(problem, start, time):
    assert fp.cross_validate(problem, start, [time]).agrees


def test_the_mean_of_an_undefined_function_says_so():
    assert "not defined" in fp.equilibrium(fp.Problem(fp.Potential("x^2/2"))).expect("log(x)").reason
