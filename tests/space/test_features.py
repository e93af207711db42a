"""Pulses, wells, lumps and spots that lie between any samples are found, in formulas and in callables."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import i0, i1

import fpsolve as fp
from fpsolve.formula.functions import Function
from fpsolve.space.survey import survey
from tests.bars import assert_holds

NORMAL = fp.Gaussian(0, 1)
OU, PLANE = fp.Problem(fp.Potential("x^2/2")), fp.Problem(fp.Potential("(x^2 + y^2)/2"))


def pushed(windows, time):
    """E x in the well x²/2, from mean zero, under a unit force in each window of time."""
    return sum(math.exp(min(b, time) - time) - math.exp(a - time) for a, b in windows if a < time)


def untraced(f):
    return lambda x, t: f(np.asarray(x, float), t)


ARC = math.acos(0.9999)
CRESTS = [(math.pi / 2 + 2 * math.pi * k - ARC, math.pi / 2 + 2 * math.pi * k + ARC) for k in range(16)]
PULSE = "x^2/2 - x/d*(t>t0)*(t<t0+d)"


def kick(x, t):
    return x * x / 2 - 100 * x * (1 < t < 1.01)


@pytest.mark.parametrize(
    ("potential", "times", "truth"),
    [
        (fp.Potential(PULSE, t0=3, d=0.01), [4, 50], 100 * pushed([(3, 3.01)], 4)),
        (fp.Potential(PULSE, t0=3, d=0.1), [4, 1000], 10 * pushed([(3, 3.1)], 4)),
        (fp.Potential("x^2/2 - 10*x*(sin(t)>0.9999)"), [9, 100], 10 * pushed(CRESTS, 9)),
        (fp.Potential(kick), [2, 1000], 100 * pushed([(1, 1.01)], 2)),
        (fp.Potential(untraced(kick)), [2, 1000], 100 * pushed([(1, 1.01)], 2)),
        (
            fp.Potential("x^2/2 - 1e3*x*exp(-(7*t - 9)^2/1e-4)"),
            [2, 500],
            10 / 7 * np.pi**0.5 * np.exp(9 / 7 - 2 + 1e-4 / 196),
        ),
        (
            fp.Potential(lambda x, t: x * x / 2 - 100 * x * (t % 3 > 2.995)),
            [7],
            100 * pushed([(2.995, 3), (5.995, 6)], 7),
        ),
    ],
)
def test_a_pulse_is_felt(potential, times, truth):
    assert_holds(fp.solve(fp.Problem(potential), NORMAL, times).expect("x")[0], truth, 1e-4)


def test_a_pulse_of_the_diffusion_and_of_a_drift():
    problem = fp.Problem(OU.energy, diffusion="1 + 50*(abs(3*t - 5) < 0.003)", drift="80*(abs(t*t - 2) < 0.002)")
    means = fp.solve(problem, NORMAL, [2, 300], 1e-5).expect(["x", "x^2"])[0]
    mean = 80 * pushed([(1.998**0.5, 2.002**0.5)], 2)
    assert_holds(means, [mean, mean**2 + 1 + 50 * pushed([(2 * 4.997 / 3, 2 * 5.003 / 3)], 4)], 1e-3)


@pytest.mark.parametrize(
    ("text", "cause"), [("x^2 - 1e9*x*(abs(t - 3) < 1e-9)", "too short"), ("x^2 - x*sign(sin(1e4*t))", "too often")]
)
def test_switches_that_no_steps_can_follow_are_refused(text, cause):
    with pytest.raises(fp.InputError, match=cause):
        fp.solve(fp.Problem(fp.Potential(text)), NORMAL, [1000])


@pytest.mark.parametrize(
    "V",
    [
        "min(x^2+y^2, 5*((x-12)^2+(y-5)^2))",
        lambda x, y: np.minimum(np.asarray(x, float) ** 2 + y**2, 5 * ((x - 12) ** 2 + (y - 5) ** 2)),
        lambda x, y: -np.logaddexp(-(x**2) - y**2, -5 * ((x - 12) ** 2 + (y - 5) ** 2)),
    ],
)
def test_a_far_well_off_every_axis(V):
    assert_holds(fp.equilibrium(fp.Problem(fp.Potential(V))).expect(["x", "y"]), [2, 5 / 6], 1e-4)


def test_the_far_well_of_a_polynomial():
    x = np.linspace(-1, 31, 3_200_001)
    mass = np.exp(-(x**2) * (x - 30) ** 2 - 0.1 * x)
    assert_holds(
        fp.equilibrium(fp.Problem(fp.Potential("x^2*(x-30)^2 + 0.1*x"))).expect("x"), mass @ x / mass.sum(), 1e-4
    )


def test_a_narrow_well_between_the_lines():
    # About (2, 1) the mean of e^(−r²/2) and of y e^(−r²/2) over a circle of radius s are Bessel functions.
    def excess(weight):
        return quad(
            lambda s: s * math.exp(-(5 + s * s) / 2) * math.expm1(10 * math.exp(-s * s / 0.001)) * weight(s),
            0,
            0.3,
            epsrel=1e-12,
        )[0]

    truth = excess(lambda s: i0(5**0.5 * s) - s * i1(5**0.5 * s) / 5**0.5) / (1 + excess(lambda s: i0(5**0.5 * s)))
    state = fp.equilibrium(fp.Problem(fp.Potential("(x^2+y^2)/2 - 10*exp(-((x-2)^2+(y-1)^2)/0.001)")))
    assert_holds(state.expect("y"), truth, 1e-4)


def test_a_far_narrow_lump_of_the_start():
    start = fp.Density("exp(-r^2) + 25*exp(-((x - 2*3.3)^2 + (y + 7/3)^2)/0.01)")
    assert_holds(fp.solve(PLANE, start, [1], 1e-3, p=0.5).expect("x"), 6.6 / 5 / math.e, 1e-2)


def test_the_mean_of_a_spike_and_of_a_spot():
    width, centre = 1e-5, 2**0.5
    spike = fp.equilibrium(OU).expect(lambda x: np.exp(-((x - centre) ** 2) / (2 * width**2)))
    assert_holds(spike, width / (1 + width**2) ** 0.5 * math.exp(-1 / (1 + width**2)), 1e-4)
    spot = fp.equilibrium(PLANE).expect("exp(-((x - 1/3)^2 + (y + 4/3)^2)/2e-6)")
    assert_holds(spot, 1e-6 / (1 + 1e-6) * math.exp(-17 / 18 / (1 + 1e-6)), 1e-3)


@pytest.mark.parametrize(
    ("text", "centres"),
    [
        ("abs(x - 1.01) + log(abs(x))", [0, 1.01]),
        ("(x > 2)*(x < 2.000001)", [2, 2.000001]),
        ("sin(x)/x + cos(abs(x)) + max(x, -9)", []),
    ],
)
def test_singular_points_are_exact_and_removable_ones_are_none(text, centres):
    seen = survey(Function(text), np.array([[-8.0, 7.3]]), np.zeros(1))
    assert seen.features == (tuple((centre, 0) for centre in centres),)
    assert seen.rough == bool(centres)


def test_a_narrow_square_well_and_the_mass_beside_it():
    a, b, normal = 3.997 / 3, 4.003 / 3, stats.norm()
    inside = math.exp(9) * (normal.cdf(b) - normal.cdf(a))
    state = fp.equilibrium(fp.Problem(fp.Potential("x^2/2 - 9*(abs(3*x - 4) < 0.003)")))
    total = inside + normal.cdf(a) + normal.sf(b)
    assert_holds(state.expect("x > 1.335"), normal.sf(1.335) / total, 1e-5)
    assert_holds(state.free_energy(), -math.log(total * math.sqrt(2 * math.pi)), 1e-5)


def test_a_far_narrow_sink_of_a_drift():
    x = np.linspace(-10, 14, 240_001)
    mass = np.exp(-x * x / 2 + 66 * np.exp(-((x - 11.3) ** 2) / 0.02))
    problem = fp.Problem(None, drift="-x - 6600*(x - 11.3)*exp(-(x - 11.3)^2/0.02)")
    assert_holds(fp.equilibrium(problem).expect("x"), mass @ x / mass.sum(), 1e-5)


def test_a_curved_valley_that_runs_along_a_ray():
    u, w = "(cos(0.78)*x + sin(0.78)*y)", "(cos(0.78)*y - sin(0.78)*x)"
    state = fp.equilibrium(fp.Problem(fp.Potential(f"{u}^2/1.766 + ({w} - 0.226*{u}^2)^2/2.2")), rtol=1e-4)
    assert_holds(state.expect(w), 0.226 * 0.883, 1e-3)
