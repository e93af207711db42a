"""Features that every grid could miss alike, so that no comparison of grids would show the error."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fpsolve as fp

WELL = fp.Potential("x^2/2")
X = np.linspace(-25, 25, 500_001)


def assert_holds(estimate, truth, rtol):
    assert abs(np.ravel(estimate.value)[0] - truth) <= np.ravel(estimate.error)[0] <= rtol * abs(truth)


@pytest.mark.parametrize(
    ("outer", "slope", "time", "rtol"),
    [
        ("abs(u1)^2.5", lambda u: 2.5 * abs(u) ** 1.5, 10, 1e-6),
        ("0.001*sqrt(u1^2 + 1e-6)", lambda u: 0.001 * u / np.sqrt(u * u + 1e-6), 10, 1e-6),
        (lambda u: 0.01 * np.sqrt(u * u + 1e-4), lambda u: 0.01 * u / np.sqrt(u * u + 1e-4), 8, 1e-3),
        ("0.1*abs(u1 - 0.5)", lambda u: 0.1 * np.sign(u - 0.5), 2, 1e-2),
        ("abs(u1 - 0.3)^3", lambda u: 3 * (u - 0.3) * abs(u - 0.3), 1, 1e-6),
    ],
)
@pytest.mark.filterwarnings("ignore::fpsolve.AccuracyWarning")
def test_an_outer_function_with_a_kink_or_a_fine_scale(outer, slope, time, rtol):
    # The law stays Gaussian, and its mean obeys m′ = −m − g′(m).
    path = solve_ivp(lambda _, m: -m - slope(m), (0, 60), [1.0], "DOP853", [time, 60], rtol=1e-13, atol=1e-30)
    gap, narrowing = path.y[0, 0] - path.y[0, 1], 0.5 * np.exp(-2 * time)
    truth = (gap**2 / (1 + narrowing) - np.log1p(-(narrowing**2)) / 2) / 2
    assert_holds(
        fp.solve(fp.Problem(WELL + fp.Moments("x", outer)), fp.Gaussian(1, 0.5), [time], rtol).log_norm(2), truth, rtol
    )


@pytest.mark.parametrize(("weight", "place"), [(3e-8, 16.8), (1e-11, -15.4)])
def test_a_faint_far_lump_of_the_start(weight, place):
    start = fp.Density("exp(-x^2) + w*exp(-(x - c)^2)", w=weight, c=place)
    memory = np.exp(-0.1)
    truth = 1 + memory * (weight * place**2 / (1 + weight) - 0.5)
    assert_holds(fp.solve(fp.Problem(WELL), start, [0.05], 1e-4, [0]).expect("x^2"), truth, 1e-4)


@pytest.mark.parametrize(("depth", "place", "width"), [(44, 9, 0.05), (60, -11, 0.2)])
def test_a_narrow_far_well(depth, place, width):
    mass = np.exp(-(X**2) / 2 + depth * np.exp(-((X - place) ** 2) / width))
    problem = fp.Problem(fp.Potential("x^2/2 - a*exp(-(x - c)^2/w)", a=depth, c=place, w=width))
    assert_holds(fp.equilibrium(problem).expect("x"), mass @ X / mass.sum(), 1e-5)


def test_ripples_in_the_start_that_have_not_yet_decayed():
    # Under Ornstein–Uhlenbeck, h = 1 + a cos kx becomes 1 + a exp(−k²(1 − s²)/2) cos ksx, with s = exp(−t).
    s = np.exp(-0.001)
    height, wave = 0.01 * np.exp(-(40**2) * (1 - s * s) / 2), 40 * s
    mass = np.exp(-(X**2) / 2)
    truth = mass @ ((height * wave * np.sin(wave * X)) ** 2 / (1 + height * np.cos(wave * X))) / mass.sum()
    flow = fp.solve(fp.Problem(WELL), fp.Density("exp(-x^2/2)*(1 + 0.01*cos(40*x))"), [0.001], 1e-4)
    assert_holds(flow.fisher(), truth, 1e-3)
