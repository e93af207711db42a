"""The two-layer network: its derivatives, its single precision, its constants, and particles against the grid."""

import pickle

import numpy as np
import pytest
from scipy.special import expit

import fpsolve as fp
from fpsolve.kernels.normals import stream_from
from fpsolve.particles.dynamics import Dynamics
from fpsolve.space.grid import Measure
from validation.particles import network_benchmark
from validation.particles.network_training import DECAY, WIDTHS, fit, training_data, training_problem

PHI = {"sigmoid": expit, "tanh": np.tanh}


def cloud(theta, weights=None):
    weights = np.full(len(theta), 1 / len(theta)) if weights is None else weights
    return Measure(tuple(theta.T), weights, (0.0,) * theta.shape[1])


def random_case(d, activation, count=7, size=37, spread=1.0, clip=1.2, centre=0.0):
    rng = np.random.default_rng(d)
    network = fp.TwoLayerNetwork(centre + rng.normal(size=(size, d)), rng.normal(size=size), activation, clip)
    theta = spread * rng.normal(size=(count, d + 2))
    theta[:, -1] -= centre * theta[:, 1:-1].sum(axis=1)
    return network, theta, rng.dirichlet(np.ones(count))


def double_gradient(network, m):
    """Points of another shape than the measure's own take the double-precision path."""
    return np.array(network.gradient(m, *(x[None] for x in m.points)))[:, 0]


@pytest.mark.parametrize("activation", PHI)
@pytest.mark.parametrize("d", [1, 2, 5])
def test_value_and_derivatives_against_the_definition_and_finite_differences(d, activation):
    network, theta, weights = random_case(d, activation)
    theta[:3, 0] = 1.5, -2, 0.7  # beyond both ends of the clip, and within

    def loss(theta, weights):
        hidden = PHI[activation](network.inputs @ theta[:, 1:-1].T + theta[:, -1])
        return np.mean((hidden @ (weights * theta[:, 0].clip(-1.2, 1.2)) - network.labels) ** 2) / 2

    m, h = cloud(theta, weights), 1e-5
    assert network.value(m) == pytest.approx(loss(theta, weights), rel=1e-13)
    by_mass = [(loss(theta, weights + e) - loss(theta, weights - e)) / 2 for e in np.eye(len(theta))]
    assert network.potential(m, *m.points) == pytest.approx(by_mass, abs=1e-13)
    moves = h * np.eye(theta.size).reshape(-1, *theta.shape)
    by_place = np.array([(loss(theta + e, weights) - loss(theta - e, weights)) / (2 * h) for e in moves])
    expected = by_place.reshape(theta.shape).T / weights
    assert double_gradient(network, m) == pytest.approx(expected, abs=1e-7)
    assert np.array(network.gradient(m, *m.points)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("activation", PHI)
@pytest.mark.parametrize(
    ("d", "count", "size", "spread", "centre"),
    [(2, 1024, 1000, 5, 0), (2, 64, 2500, 60, 0), (1, 1, 1, 1, 0), (3, 20000, 150, 1, 0), (2, 50, 200, 1, 1e5)],
)
def test_single_precision_moves_a_gradient_by_little(activation, d, count, size, spread, centre):
    network, theta, _ = random_case(d, activation, count, size, spread, 100, centre)
    m = cloud(theta)
    (loss, gradient), exact = network.backpropagate(m), double_gradient(network, m)
    assert loss == pytest.approx(network.value(m), rel=1e-5)
    assert (abs(gradient - exact).max(axis=1) <= 2e-5 * abs(exact).max(axis=1)).all()


def test_single_precision_moves_a_training_run_by_little():
    class Double(fp.TwoLayerNetwork):
        def gradient(self, m, *x):
            return super().gradient(m, *x) if x[0].ndim > 1 else tuple(double_gradient(self, m))

    networks = [kind(*training_data(200)) for kind in (fp.TwoLayerNetwork, Double)]
    start = fp.Gaussian([0] * 4, 25)
    single, double = (fp.sample(training_problem(n), start, [0, 60], 64, 0.2, 1).positions[:, 0] for n in networks)
    assert 0 < abs(single - double).max() < 1e-3  # one step's noise is 0.45
    assert networks[0].loss(single[1]) == pytest.approx(networks[0].loss(double[1]), rel=1e-4)


@pytest.mark.parametrize("clip", [100, 1])
def test_a_small_network_agrees_with_the_grid(clip):
    z = np.linspace(-2, 2, 8)
    energy = 4 * fp.TwoLayerNetwork(z, 2 * np.tanh(z) + 0.5, clip=clip) + fp.Potential("r^2/2")
    problem, start = fp.Problem(energy, diffusion=0.5), fp.Gaussian([0.5, 0.5, 0], 0.4)
    moments = ["x", "y", "z", "x*y", "x^2"]
    grid = fp.solve(problem, start, [0.5], rtol=1e-2).expect(moments)
    particles = fp.sample(problem, start, [0.5], 2000, 0.005, 16).expect(moments)
    assert (particles.error + grid.error < 0.015).all()
    assert (abs(grid.value - particles.value) < 4 * particles.error + grid.error).all()


def test_on_the_grid_it_is_the_same_energy_written_as_moments():
    network = fp.TwoLayerNetwork([-1, 2], [1, -0.5], "tanh")
    moments = fp.Moments(["x*tanh(z - y)", "x*tanh(z + 2*y)"], "((u1 - 1)^2 + (u2 + 0.5)^2)/4")
    ours, theirs = (
        fp.equilibrium(fp.Problem(2 * F + fp.Potential("r^2"), box=(-4, 4), dimension=3), cells=24)
        for F in (network, moments)
    )
    assert ours.expect(["x*y", "x^2"]).value == pytest.approx(theirs.expect(["x*y", "x^2"]).value, rel=1e-7)
    assert ours.free_energy().value == pytest.approx(theirs.free_energy().value, rel=1e-7)


def test_the_constants_of_example_4():
    network = fp.TwoLayerNetwork([[1, 2], [3, 0]], [0.5, -1.5], clip=2)
    found = fp.constants(fp.Problem(network + fp.Potential("3*r^2/2")))
    assert found.convex
    assert found.rho == pytest.approx(3 / 2 * np.exp(-2 * (1 + 2) * 2), rel=1e-6)
    assert found.lipschitz == pytest.approx(1 + 2**2 / 16 * (1 + 7))


@pytest.mark.parametrize("activation", PHI)
def test_m_is_nearly_reached_so_it_can_have_no_square_root(activation):
    network = fp.TwoLayerNetwork([3.0], [0.0], activation, clip=10)
    theta, move = np.array([[9.99, 0, 0]]), 1e-3 * np.array([0, 3, 1]) / np.sqrt(10)
    before, after = (np.ravel(network.gradient(cloud(t), *theta.T[:, None])) for t in (theta, theta + move))
    stated = fp.constants(fp.Problem(network + fp.Potential("r^2"))).lipschitz
    assert 0.97 * stated < np.linalg.norm(after - before) / 1e-3 <= stated


def test_the_benchmark_times_the_same_drift():
    (z, y), theta = training_data(50), np.random.default_rng(0).normal(size=(30, 4)) * (80, 3, 3, 3)
    expected = double_gradient(fp.TwoLayerNetwork(z, y), cloud(theta)).T + DECAY * theta
    assert network_benchmark.gradient(np, theta, np.vstack([z.T, np.ones(50)]), y) == pytest.approx(expected)


def test_the_fit_recovers_a_known_line():
    line, _, chi2 = fit(3 / np.array(WIDTHS)[:, None] + 0.25 + np.linspace(-0.01, 0.01, 10))
    assert (*line, chi2) == pytest.approx((3, 0.25, 0), abs=1e-10)


def test_a_pickled_network_predicts_at_new_inputs():
    network = pickle.loads(pickle.dumps(fp.TwoLayerNetwork([0.0], [0.0])))
    assert network.predict([[2, 1, -1]], [1, 3]) == pytest.approx(2 * expit([0, 2]))


NETWORK = fp.TwoLayerNetwork([0, 1], [0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.TwoLayerNetwork([], []), "at least one"),
        (lambda: fp.TwoLayerNetwork([[0, 1]], [0, 1]), "disagree"),
        (lambda: fp.TwoLayerNetwork([0, np.nan], [0, 1]), "finite"),
        (lambda: fp.TwoLayerNetwork([0], [0], "relu"), "sigmoid"),
        (lambda: fp.TwoLayerNetwork([0], [0], clip=0), "positive"),
        (lambda: NETWORK.loss(np.zeros((5, 4))), "3 coordinates"),
        (lambda: NETWORK.predict(np.zeros((5, 3)), [[1, 2]]), "columns"),
        (lambda: fp.sample(fp.Problem(NETWORK), fp.Gaussian([0, 0], 1), [1], 4, 0.1), "dimensions disagree"),
        (lambda: fp.equilibrium(fp.Problem(NETWORK, (0, 1), boundary="periodic")), "not periodic"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(fp.InputError, match=message):
        call()


@pytest.mark.parametrize("networks", [1, 2])
def test_compiled_steps_take_the_same_drift(networks):
    network, theta = random_case(2, "tanh")[:2]
    problem = fp.Problem(sum([3 * network] * networks) + fp.Potential("r^2/2"))
    plain, fused = (Dynamics(problem, problem.domain(), fused) for fused in (False, True))
    ends = [
        one.advance(one.start(theta.T), 20, 0.01, stream_from(np.random.default_rng(0))).x for one in (plain, fused)
    ]
    np.testing.assert_allclose(*ends, atol=1e-5)
    assert (fused._force.whole_program(theta.T) is None) == (networks == 2)


def test_the_bound_on_noisy_labels_holds_and_is_attained():
    network, theta, _ = random_case(2, "tanh")

    def change(errors):
        noisy = fp.TwoLayerNetwork(network.inputs, network.labels + errors, "tanh", network.clip)
        return noisy.loss(theta) - network.loss(theta)

    for errors in np.random.default_rng(0).normal(0, 0.3, (20, len(network.labels))):
        assert abs(change(errors)) < network.noise_bound(theta, errors)
    worst = 0.1 * (network.labels - network.predict(theta))
    sigma = np.sqrt(np.mean(worst**2))
    assert network.noise_bound(theta, sigma) == pytest.approx(change(worst), rel=1e-10)
    assert change(worst) > 1.3 * (sigma * np.sqrt(network.loss(theta)) + sigma**2 / 2)  # as Remark 3.7 prints it
    with pytest.raises(fp.InputError, match="one for each of the labels"):
        network.noise_bound(theta, [0.1, 0.2])
