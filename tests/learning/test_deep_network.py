"""The deep network as a relaxed control."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fpsolve as fp
from fpsolve.learning.deep_network import Layer
from fpsolve.space.grid import Measure

INPUTS = np.linspace(-2, 2, 32)
LABELS = np.sin(2 * INPUTS)
FIRST = np.column_stack([INPUTS / INPUTS.std(), np.zeros((32, 2))])


def velocity(states, neurons):
    return np.tanh(states @ neurons[:, 3:6].T + neurons[:, 6]) @ neurons[:, :3] / len(neurons)


def laws_of(positions):
    return tuple(Measure(tuple(x.T), np.full(len(x), 1 / len(x)), (0.0,) * 7) for x in positions)


def test_the_adjoint_gives_the_gradient_of_the_loss():
    network, count = fp.DeepNetwork(INPUTS, LABELS, layers=3, depth=2, decay=0.1), 5
    positions = np.random.default_rng(0).standard_normal((3, count, 7))
    laws = laws_of(positions)
    seen = [SimpleNamespace(populations=laws, points=law.points) for law in laws]
    gradient = np.array([np.transpose(Layer(network, i).gradient(m, *m.points)) for i, m in enumerate(seen)])

    def cost(x):
        states = FIRST
        for neurons in x:
            states = states + 2 / 3 * velocity(states, neurons)
        return np.mean((states[:, -1] - LABELS / LABELS.std()) ** 2) / 2 + 0.1 * (2 / 3) / count * np.sum(x**2) / 2

    steps = 1e-5 * np.eye(positions.size).reshape(-1, *positions.shape)
    differences = np.array([(cost(positions + step) - cost(positions - step)) / 2e-5 for step in steps])
    # One neuron carries 1/count of a layer, whose depth is 2/3.
    np.testing.assert_allclose(gradient.ravel() * (2 / 3) / count, differences, rtol=1e-6, atol=1e-9)


def test_more_layers_tend_to_the_control_problem_at_first_order():
    neurons = np.random.default_rng(1).standard_normal((6, 7))
    exact = solve_ivp(lambda _, s: velocity(s.reshape(-1, 3), neurons).ravel(), (0, 1), FIRST.ravel(), rtol=1e-10)
    truth = exact.y[:, -1].reshape(-1, 3)[:, -1] - LABELS / LABELS.std()

    def error(layers):
        last = fp.DeepNetwork(INPUTS, LABELS, layers=layers).passes(laws_of([neurons] * layers))[-1]
        return abs(len(INPUTS) * last.adjoints[:, -1] - truth).max()  # the last adjoint is the misfit

    assert np.log2(error(32) / error(64)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("layers", [4, 16, 32])
def test_it_fits_a_wave_with_any_number_of_layers(layers):
    network = fp.DeepNetwork(INPUTS, LABELS, layers=layers)
    run = network.train(replicas=1)
    before, *_, after = network.error(run).value
    assert after < 0.05 < 0.5 < before
    between = (INPUTS[1:] + INPUTS[:-1]) / 2
    assert np.sqrt(np.mean((network.predict(run, between)[-1, 0] - np.sin(2 * between)) ** 2)) < 0.05


def test_labels_that_do_not_fit_the_inputs_are_refused():
    with pytest.raises(fp.InputError, match="one label for each"):
        fp.DeepNetwork(INPUTS, LABELS[1:])


def test_a_constant_feature_changes_no_scale():
    network = fp.DeepNetwork(np.column_stack([INPUTS, np.full(32, 0.1)]), LABELS)
    run = network.train([1], replicas=1)
    near, nearer = (network.predict(run, [[1, 0.1 + gap]]) for gap in (1e-9, 0))
    np.testing.assert_allclose(near, nearer, atol=1e-7)
