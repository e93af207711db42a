"""A deep network as a relaxed control, one population per layer: `python -m validation.deep_network [figure.png]`.

Layer i moves the state by S_{i+1} = S_i + dy E[unit(S_i, X_i)], and training lowers

    J = mean (S_L - label)^2 / 2 + dy sum_i decay E|X_i|^2 / 2.

Per unit of depth, layer i feels U_i(x) = mean P_{i+1} unit(S_i, x) + decay |x|^2 / 2, with the adjoint
P_L = S_L - label and P_i = P_{i+1} (1 + dy E[d unit / dS]).
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import fpsolve as fp

# From the states (data, 1) and the weights: the unit, its derivative in the state, and those in the weights.
Unit = Callable[..., tuple[Any, Any, Sequence[Any]]]


def neuron(s: Any, c: Any, a: Any, b: Any) -> tuple[Any, Any, Sequence[Any]]:
    """c tanh(as + b)."""
    height = np.tanh(a * s + b)
    slope = c * (1 - height**2)
    return c * height, a * slope, (height, s * slope, slope)


def shift(s: Any, x: Any) -> tuple[Any, Any, Sequence[Any]]:
    """x itself, so that dS = E[X] dy."""
    zero = 0 * s * x
    return x + zero, zero, (1 + zero,)


@dataclass
class Network:
    unit: Unit
    dimension: int
    inputs: Any
    labels: Any
    layers: int
    depth: float
    decay: float
    _last: list[Any] = field(default_factory=lambda: [None, None])

    def problem(self, diffusion: float) -> Any:
        weight_decay = fp.Potential("decay*r^2/2", decay=self.decay)
        energies = [Layer(self, i) + weight_decay for i in range(self.layers)]
        return fp.Populations(energies, diffusion=diffusion, dimension=self.dimension)

    def forward(self, clouds: Sequence[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
        """Return the states S_0 ... S_L and the factors dS_{i+1}/dS_i, from each layer's points and weights."""
        states, factors, dy = [np.asarray(self.inputs, float)], [], self.depth / self.layers
        for points, weights in clouds:
            value, along_state, _ = self.unit(states[-1][:, None], *points)
            states.append(states[-1] + dy * value @ weights)
            factors.append(1 + dy * along_state @ weights)
        return states, factors

    def outputs(self, positions: Sequence[Any]) -> Any:
        """Return S_L for each layer's particles, given in shape (particles, dimension)."""
        return self.forward([(x.T, np.full(len(x), 1 / len(x))) for x in positions])[0][-1]

    def passes(self, laws: tuple[Any, ...]) -> tuple[list[Any], list[Any]]:
        """Return the states and the adjoints. All layers of one step share them."""
        if self._last[0] is not laws:
            states, factors = self.forward([(m.flat_points(), m.weights.ravel()) for m in laws])
            adjoints = [states[-1] - self.labels]
            for factor in reversed(factors):
                adjoints.insert(0, adjoints[0] * factor)
            self._last = [laws, (states, adjoints)]
        return self._last[1]


class Layer(fp.Energy):
    """The fit's share of the energy of one layer."""

    def __init__(self, network: Network, index: int) -> None:
        self.network, self.index, self.dimension = network, index, network.dimension

    def potential(self, m: Any, *x: Any) -> Any:
        return self._averaged(m, x, lambda parts: parts[:1])[0]

    def gradient(self, m: Any, *x: Any) -> Any:
        return self._averaged(m, x, lambda parts: parts[2])

    def _averaged(self, m: Any, x: Any, choose: Callable[[Any], Any]) -> Any:
        states, adjoints = self.network.passes(m.populations)
        points = np.broadcast_arrays(*x)
        parts = choose(self.network.unit(states[self.index][:, None], *(s.ravel() for s in points)))
        return tuple((adjoints[self.index + 1] @ part).reshape(points[0].shape) / len(states[0]) for part in parts)


def wave_network(layers: int = 4) -> Network:
    """A network that is to fit sin(2z), which no monotone map of the input can."""
    z = np.linspace(-1.5, 1.5, 31)
    return Network(neuron, 3, z, np.sin(2 * z), layers, depth=4.0, decay=1e-4)


def train(network: Network, times: Sequence[float], particles: int = 24) -> list[Any]:
    """Return the outputs at each time."""
    run = fp.sample(network.problem(1e-5), fp.Gaussian([0, 0, 0], 1), times, particles, dt=0.1, replicas=1)
    return [network.outputs([run[i].positions[k, 0] for i in range(network.layers)]) for k in range(len(times))]


def main(path: str = "deep-network.png") -> None:
    import matplotlib.pyplot as plt

    network, times = wave_network(), [0, 1, 3, 10, 30, 100, 300, 600]
    outputs = train(network, times)
    errors = [np.sqrt(np.mean((output - network.labels) ** 2)) for output in outputs]
    print(f"root mean square error: {errors[0]:.3f} at first, {errors[-1]:.4f} at t = {times[-1]}")
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    left.plot(network.inputs, network.labels, "k.", label="sin 2z")
    for k in (0, 3, -1):
        left.plot(network.inputs, outputs[k], label=f"t = {times[k]}")
    left.set(xlabel="input z", ylabel="output")
    left.legend()
    right.loglog(times[1:], errors[1:], "o-")
    right.set(xlabel="t", ylabel="root mean square error")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
