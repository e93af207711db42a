"""The weak order of the particles' steps, as a fitted slope against closed forms."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm
from scipy.special import roots_hermitenorm

import fpsolve as fp
from fpsolve.particles.sample import prepare
from tests.bars import assert_sampled

STEPS = np.array([8, 16, 32])
TRAP = fp.Potential("x^2/2")


def slope(errors, steps=STEPS):
    return -np.polyfit(np.log(steps), np.log(np.abs(errors)), 1)[0]


def moments(problem, start, order, steps):
    """Return the means and variances at t = 1 from a point, without noise of their own, for a linear force.

    Each step kicks its own two particles, by +1 and −1 times √(N/2). So the noise has mean 0, variance 1 and no
    correlation between steps, and nothing else of it reaches the first two moments.
    """
    laws = [fp.Dirac(x) for x in start]
    dynamics = prepare(problem, laws if isinstance(problem, fp.Populations) else fp.Dirac(start), order)[0]
    kicks = np.eye(steps * dynamics.axes) * np.sqrt(steps * dynamics.axes)
    cloud = dynamics.start(np.repeat(np.array(start, float)[:, None], 2 * len(kicks), axis=1))
    for normal in np.split(np.hstack([kicks, -kicks]), steps):
        cloud = dynamics.step(cloud, 1 / steps, normal)
    return cloud.x.mean(axis=1), cloud.x.var(axis=1)


def variance(rate):
    return (1 - np.exp(-2 * rate)) / rate


LINEAR = {  # a problem, its starting point, and its means and variances at t = 1
    "moments": (fp.Problem(TRAP + fp.Moments("x", "u1^2/2")), [1], np.exp(-2), variance(1)),
    "pairs": (fp.Problem(TRAP + fp.Interaction("x^2/4")), [1], np.exp(-1), variance(1.5)),
    "time": (
        fp.Problem(fp.Potential("x^2/2 - x*sin(t)"), diffusion="exp(t)"),
        [0],
        (np.sin(1) - np.cos(1) + np.exp(-1)) / 2,
        2 * (np.e - np.exp(-2)) / 3,
    ),
    "drift": (
        fp.Problem(fp.Potential("r^2/2"), drift=["-y", "x"]),
        [1, 0],
        np.exp(-1) * np.array([np.cos(1), np.sin(1)]),
        variance(1),
    ),
    "populations": (
        fp.Populations([TRAP + fp.CrossMoment("x", "x", of=1), TRAP - fp.CrossMoment("x", "x", of=0)]),
        [1, 0],
        np.exp(-1) * np.array([np.cos(1), np.sin(1)]),
        variance(1),
    ),
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("problem", "start", "mean", "spread"), LINEAR.values(), ids=LINEAR)
def test_means_and_variances_converge_at_the_order(problem, start, mean, spread, order):
    found = np.array([moments(problem, start, order, steps) for steps in STEPS])
    for errors in (found[:, 0] - mean, found[:, 1] - spread):
        assert slope(abs(errors).max(axis=1)) == pytest.approx(order, abs=0.15)


def test_a_kinetic_mean_field_is_of_order_two():
    problem = fp.KineticProblem(TRAP + fp.Moments("x", "3*u1^2/2"), friction=0.5)
    exact = expm(np.array([[0, 1], [-4, -0.5]]))[:, 0]
    errors = [abs(moments(problem, [1, 0], 2, steps)[0] - exact).max() for steps in STEPS]
    assert slope(errors) == pytest.approx(2, abs=0.1)


def stationary_bias(problem, potential, ends, order, dt):
    """Return the error of E cos x under the invariant law of the steps, from their chain on 400 points."""
    x, (normal, weights) = np.linspace(*ends, 400), roots_hermitenorm(200)
    dynamics = prepare(problem, fp.Dirac(0.5), order)[0]
    moved = dynamics.step(dynamics.start(np.repeat(x, len(normal))[None]), dt, np.tile(normal, len(x))[None]).x[0]
    # A function is carried back by a step in a basis of cosines, which are even about both ends.
    waves = np.arange(40) * np.pi / (ends[1] - ends[0])
    images = np.average(np.cos(np.outer(moved - ends[0], waves)).reshape(len(x), len(normal), -1), 1, weights)
    basis = np.cos(np.outer(x - ends[0], waves))
    chain, f = (np.linalg.lstsq(basis, values)[0] for values in (images, np.cos(x)))
    mean, total = (quad(lambda s, g=g: g(s) * np.exp(-potential(s)), *ends)[0] for g in (np.cos, np.ones_like))
    return basis[0] @ np.linalg.matrix_power(chain, 4096) @ f - mean / total


@pytest.mark.parametrize("order", [1, 2])
def test_a_force_that_is_not_linear_keeps_the_order(order):
    problem = fp.Problem(fp.Potential("cos(x)"), (-np.pi, np.pi), boundary="periodic")
    errors = [stationary_bias(problem, np.cos, (0, np.pi), order, 1 / steps) for steps in STEPS]
    assert slope(errors) == pytest.approx(order, abs=0.15)


def test_a_force_against_a_wall_leaves_more_than_order_one():
    problem = fp.Problem(fp.Potential("x"), (0, np.pi), boundary="reflect")
    errors = [[stationary_bias(problem, lambda x: x, (0, np.pi), order, 1 / n) for n in STEPS] for order in (1, 2)]
    assert slope(errors[0]) == pytest.approx(1, abs=0.15)
    assert slope(errors[1]) == pytest.approx(1.5, abs=0.2)


@pytest.mark.parametrize("switch", ["t > 1", "t >= 1"])
def test_a_switch_at_the_end_of_a_step_is_not_felt_before(switch):
    run = fp.sample(fp.Problem(None, drift=f"10*({switch})"), fp.Dirac(0), [1], 1000, dt=0.5, order=2)
    assert_sampled(run.expect("x"), 0)


def test_euler_is_the_default_and_the_order_is_saved(tmp_path):
    default, first, second = (
        fp.sample(fp.Problem(TRAP), fp.Dirac(1), [1], 5, 0.1, **options) for options in ({}, {"order": 1}, {"order": 2})
    )
    assert (default.positions == first.positions).all()
    assert (default.positions != second.positions).all()
    second.save(tmp_path / "sample.nc")
    assert fp.load(tmp_path / "sample.nc").order == 2


@pytest.mark.parametrize("order", [0, 3, 1.5, "heun"])
def test_another_order_is_refused(order):
    with pytest.raises(fp.InputError, match="order"):
        fp.sample(fp.Problem(TRAP), fp.Dirac(1), [1], 5, 0.1, order=order)


def test_an_unstable_step_of_order_two_raises():
    with pytest.raises(fp.ConvergenceError, match="shorten dt"):
        fp.sample(fp.Problem(fp.Potential("11*x^2")), fp.Dirac(1), [3], 10, 0.1, order=2)
