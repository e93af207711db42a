"""The deep network as a relaxed control."""

from types import SimpleNamespace

import numpy as np

import fpsolve as fp
from fpsolve.space.grid import Measure
from validation.deep_network import Layer, Network, shift, train, wave_network


def test_the_adjoint_gives_the_gradient_of_the_loss():
    network, count = wave_network(3), 5
    positions = np.random.default_rng(0).standard_normal((3, count, 3))
    laws = tuple(Measure(tuple(x.T), np.full(count, 1 / count), (0.0,) * 3) for x in positions)
    m = SimpleNamespace(populations=laws)
    gradient = np.array([np.transpose(Layer(network, i).gradient(m, *laws[i].points)) for i in range(3)])

    def loss(x):
        return np.mean((network.outputs(x) - network.labels) ** 2) / 2

    steps = 1e-5 * np.eye(positions.size).reshape(-1, *positions.shape)
    differences = np.array([(loss(positions + step) - loss(positions - step)) / 2e-5 for step in steps])
    # One neuron carries 1/count of a layer, whose depth is 4/3.
    np.testing.assert_allclose(gradient.ravel() * (4 / 3) / count, differences, rtol=1e-6, atol=1e-10)


def test_it_fits_a_wave():
    network = wave_network()
    before, after = (np.sqrt(np.mean((s - network.labels) ** 2)) for s in train(network, [0, 400]))
    assert after < 0.05
    assert after < before / 10


def test_a_linear_control_settles_at_its_closed_form():
    start, aim, depth, decay, diffusion = 0.5, 2.0, 2.0, 1.5, 0.3
    problem = Network(shift, 1, [start], [aim], 3, depth, decay).problem(diffusion)
    run = fp.sample(problem, fp.Gaussian(0, 1), [4], particles=400, dt=0.01, replicas=8)
    centre = (aim - start) / (decay + depth)
    for layer in range(3):
        found = run[layer].expect(["x", f"(x - {centre})^2"])[0]
        assert (abs(found.value - [centre, diffusion / decay]) < 4 * found.error).all()
        assert found.error.max() < 0.015
