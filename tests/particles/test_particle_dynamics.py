"""Particles with a drift, with dependence on time, and with velocities."""

import numpy as np
import pytest
from scipy.linalg import expm

import fpsolve as fp
from fpsolve.particles.dynamics import Dynamics
from fpsolve.particles.sample import prepare
from tests.bars import assert_sampled


def test_a_drift_turns_the_mean():
    problem = fp.Problem(fp.Potential("r^2/2"), drift=["-2*y", "2*x"])
    run = fp.sample(problem, fp.Dirac([1, 0]), [1], particles=1000, dt=0.005)
    assert_sampled(run.expect(["x", "y"]), np.exp(-1) * np.array([np.cos(2), np.sin(2)]), bias=0.005)


@pytest.mark.parametrize("energy", [None, fp.Potential("t*x*y") + fp.Potential("r^4")])
@pytest.mark.parametrize("drift", [["-y", "sin(x)"], ["t", lambda x, y: x]])
def test_compiled_forces_are_those_of_numpy(energy, drift):
    problem, rng = fp.Problem(energy, drift=drift), np.random.default_rng(0)
    x, normal = rng.standard_normal((2, 2, 20))
    plain, fused = (Dynamics(problem, problem.domain(), fused) for fused in (False, True))
    expected, found = (dynamics.step(dynamics.start(x), 0.01, normal).force for dynamics in (plain, fused))
    np.testing.assert_allclose(found, expected, rtol=1e-11)


@pytest.mark.parametrize(
    "problem", [fp.Problem(fp.Potential("(x - sin(t))^2/2")), fp.Problem(fp.Potential("x^2/2"), drift="sin(t)")]
)
def test_the_mean_follows_a_moving_trap(problem):
    t = np.array([1, 2.5])
    run = fp.sample(problem, fp.Dirac(0), t, particles=1000, dt=0.01)
    assert_sampled(run.expect("x"), (np.sin(t) - np.cos(t) + np.exp(-t)) / 2, bias=0.004)


def test_the_variance_is_twice_the_integral_of_the_diffusion(monkeypatch):
    monkeypatch.setattr("fpsolve.particles.dynamics.WORTH_FUSING", 0)  # the compiled loop knows no time
    run = fp.sample(fp.Problem(None, drift="0", diffusion="1 + 3*t"), fp.Dirac(0), [1, 2], particles=2000, dt=0.25)
    assert_sampled(run.expect("x^2"), [5, 16])


def test_the_splitting_is_of_second_order_in_mean_and_covariance():
    """A step is linear in the point and the noise, so its matrices give the moments without sampling."""
    friction, diffusion = 0.7, 0.4
    problem = fp.KineticProblem(fp.Potential("x^2"), friction=friction, diffusion=diffusion)
    dynamics = prepare(problem, fp.Dirac([0, 0]))[0]
    flow, rest = expm(np.array([[0, 1], [-2, -friction]])), np.diag([0.5, 1]) * diffusion / friction
    errors = []
    for steps in (10, 20):
        image = dynamics.step(dynamics.start(np.eye(2, 3)), 1 / steps, np.array([[0.0, 0, 1]])).x
        powers = [np.linalg.matrix_power(image[:, :2], k) for k in range(steps + 1)]
        covariance = sum(np.outer(power @ image[:, 2], power @ image[:, 2]) for power in powers[:-1])
        errors.append([abs(powers[-1] - flow).max(), abs(covariance - rest + flow @ rest @ flow.T).max()])
    np.testing.assert_allclose(np.divide(*errors), 4, rtol=0.02)


def test_kinetic_particles_in_three_dimensions_feel_the_mean_field():
    problem = fp.KineticProblem(fp.Potential("r^2/2") + fp.Moments("z", "3*u1^2/2"), friction=0.5, dimension=3)
    run = fp.sample(problem, fp.Gaussian([1, 0, 1, 0, 1, 0], 0.1), [1], particles=500, dt=0.02)
    free, coupled = (expm(np.array([[0, 1], [-k, -0.5]])) for k in (1, 4))
    exact = np.transpose([free[:, 0], free[:, 1], coupled[:, 0]]).ravel()
    assert_sampled(run.expect([lambda *q, k=k: q[k] for k in range(6)]), exact)
    with pytest.raises(fp.InputError, match="velocity"):
        run.expect("v^2")


@pytest.mark.parametrize("boundary", ["reflect", "periodic"])
def test_kinetic_particles_fill_a_box_at_the_temperature(boundary):
    problem = fp.KineticProblem(fp.Potential("0"), [(0, 1), (-5, 5)], friction=2, boundary=boundary)
    run = fp.sample(problem, fp.Dirac([0.1, 3]), [6], particles=500, dt=0.1)
    assert_sampled(run.expect(["x", "x^2", "v", "v^2", "x*v"]), [1 / 2, 1 / 3, 0, 1 / 2, 0])


def test_an_unstable_splitting_raises():
    with pytest.raises(fp.ConvergenceError, match="shorten dt"):
        fp.sample(fp.KineticProblem(fp.Potential("50*x^2")), fp.Gaussian([1, 0], 1), [3], particles=10, dt=0.25)


@pytest.mark.parametrize(
    ("problem", "start"),
    [
        (fp.KineticProblem(fp.Potential("x^4/4 - x^2/2") + fp.Moments("x", "u1^2/4")), fp.Gaussian([1, 0], 0.4)),
        (fp.Problem(fp.Potential("r^2/2"), drift=["sin(y) - y", "x"]), fp.Gaussian([1, 0], 0.5)),
        (fp.Problem(fp.Potential("x^4/4 - x*sin(3*t)"), diffusion="1/(1 + t)"), fp.Gaussian(1, 0.5)),
    ],
    ids=["kinetic", "drift", "timed"],
)
def test_particles_agree_with_the_grid(problem, start):
    assert fp.cross_validate(problem, start, [1]).agrees


def test_a_kinetic_sample_has_its_bias_measured_and_a_wrong_friction_caught():
    right, wrong = (fp.KineticProblem(fp.Potential("x^2/2"), friction=g, diffusion=g) for g in (1, 1.3))
    start = fp.Gaussian([2, 0], 0.5)
    own, other = (fp.sample(problem, start, [1], particles=4000, dt=0.25) for problem in (right, wrong))
    assert fp.cross_validate(right, start, [1], sample=own).agrees
    assert not fp.cross_validate(right, start, [1], sample=other).agrees
