"""A deep residual network as a relaxed control, with one population for each layer (Hu, Kazeykina and Ren, 2019).

The state S ∈ ℝᵈ starts as the input, padded with zeros, and its last coordinate ends as the output. Layer i moves it by

    Sᵢ₊₁ = Sᵢ + δy E[φ(Sᵢ, Xᵢ)],    φ(S, x) = c tanh(a·S + b),    x = (c, a, b),    δy = depth/layers.

That is Euler's scheme for dS/dy = ∫φ(S, x) π(dx|y). Training lowers J = mean (output − label)²/2, plus weight decay.
For each unit of depth, layer i feels Uᵢ(x) = mean Pᵢ₊₁·φ(Sᵢ, x) + decay |x|²/2. The adjoint P = ∂J/∂S runs back by

    Pᵢ = Pᵢ₊₁ + δy E[∇ₛφ(Sᵢ, Xᵢ)]ᵀ Pᵢ₊₁.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, finite_array, positive_number, whole_number
from fpsolve.errors import ConvergenceError, InputError
from fpsolve.learning.units import standard_unit
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.model.laws import Gaussian
from fpsolve.model.populations import Populations
from fpsolve.output.figures import TIME, add_legend, curve_style, drawn_moments, labelled_axes, plot_curves, time_label
from fpsolve.particles.sample import Sample, replica_mean, sample
from fpsolve.space.grid import Measure, Points
from fpsolve.terms.energy import Energy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LAYERS, MOST_ACTIVATIONS = 1000, 100_000_000  # the second is data × layers × neurons, at 8 bytes each
HIDDEN = 1  # coordinates of the state between the inputs and the output
TIMES = (0, 3, 10, 30, 100, 300)
STEP, HALVINGS = (
    0.2,
    5,
)  # the first step tried, over the depth; the loss grows stiffer as it falls
FIRST_C, FIRST_A, FIRST_B = 0.1, 36.0, 36.0  # variances at the start; that of a is shared among the inputs

Cloud = tuple[Array, Array]  # the neurons of a layer as columns (c, a, b), and their weights


class Pass(NamedTuple):
    """What a layer sees of the data: the states that enter it, and the adjoints over their number that leave it."""

    states: Array
    adjoints: Array
    heights: Array  # tanh(a·S + b), for each datum and each of its neurons


class DeepNetwork:
    """A network that is to fit `labels` at `inputs`, which have shape (data,) or (data, features).

    It works in the standard units of both. `state` is the dimension of S, by default two more than the features.
    """

    def __init__(
        self,
        inputs: ArrayLike,
        labels: ArrayLike,
        layers: int = 4,
        state: int | None = None,
        depth: float = 1.0,
        decay: float = 1e-5,
        diffusion: float = 1e-6,
    ) -> None:
        z, self.labels = finite_array(inputs, "the inputs"), finite_array(labels, "the labels").squeeze().copy()
        if z.ndim not in (1, 2) or not z.size or self.labels.shape != z.shape[:1]:
            raise InputError(
                f"give one label for each of two or more rows of inputs, not {self.labels.shape} for {z.shape}"
            )
        self.inputs, self.layers = z.reshape(len(z), -1).copy(), whole_number(layers, "layers", 1)
        if self.layers > MOST_LAYERS:
            raise InputError(f"a network has at most {MOST_LAYERS} layers")
        features = self.inputs.shape[1]
        self.state = features + HIDDEN + 1 if state is None else whole_number(state, "the state", features + 1)
        self.depth, self.decay = positive_number(depth, "the depth"), positive_number(decay, "decay")
        self.diffusion = positive_number(diffusion, "the diffusion")
        self._scales = standard_unit(self.inputs, "the inputs")
        self._label_scale = standard_unit(self.labels, "the labels").item()
        self._first, self._aims = self._entering(self.inputs), (self.labels - self.labels.mean()) / self._label_scale
        self._last: tuple[object, list[Pass]] = None, []

    def problem(self) -> Populations:
        """Return the dynamics of the layers. A neuron has the coordinates (c, a, b), 2·state + 1 in all."""
        layers = [Layer(self, k) for k in range(self.layers)]
        return Populations(layers, diffusion=self.diffusion, dimension=2 * self.state + 1)

    def train(
        self,
        times: ArrayLike = TIMES,
        neurons: int = 32,
        dt: float | None = None,
        replicas: int = 2,
        seed: int = 0,
        executor: Executor | None = None,
    ) -> tuple[Sample, ...]:
        """Return the `neurons` of each layer at the times, from noisy gradient descent.

        Without `dt`, the step is halved until the whole run is stable.
        """
        neurons, features = whole_number(neurons, "neurons", 1), self.inputs.shape[1]
        if len(self.labels) * self.layers * neurons > MOST_ACTIVATIONS:
            raise InputError(f"data × layers × neurons must be at most {MOST_ACTIVATIONS:,}; use fewer")
        variances = [FIRST_C] * self.state + [FIRST_A / features] * self.state + [FIRST_B]
        start = Gaussian(np.zeros(len(variances)), np.diag(variances))
        *longer, shortest = [STEP / self.depth / 2**k for k in range(HALVINGS + 1)] if dt is None else [dt]
        for step in longer:
            with suppress(ConvergenceError):
                return sample(self.problem(), start, times, neurons, step, replicas, seed, executor)
        return sample(self.problem(), start, times, neurons, shortest, replicas, seed, executor)

    def predict(self, run: Sequence[Sample], inputs: ArrayLike | None = None) -> Array:
        """Return the outputs at some inputs, by default its own, in shape (times, replicas, data)."""
        shapes = {one.positions.shape for one in run if isinstance(one, Sample)} if isinstance(run, Sequence) else ()
        if len(shapes) != 1 or len(run) != self.layers or run[0].positions.shape[3] != 2 * self.state + 1:
            raise InputError(f"give the {self.layers} samples that train returned, not {run!r:.60}")
        first = self._first if inputs is None else self._entering(finite_array(inputs, "the inputs"))
        weights = np.full(run[0].particles, 1 / run[0].particles)
        outputs = np.empty((len(run[0].times), run[0].replicas, len(first)))
        for index in np.ndindex(outputs.shape[:2]):
            outputs[index] = self._forward([(one.positions[index].T, weights) for one in run], first)[0][-1][:, -1]
        return np.asarray(self.labels.mean() + self._label_scale * outputs)

    def error(self, run: Sequence[Sample]) -> Estimate:
        """Return the root mean square error of the fit at each time, with its standard error over replicas."""
        return replica_mean(np.sqrt(np.square(self.predict(run) - self.labels).mean(axis=2)))

    def plot(self, run: Sequence[Sample], ax: Axes | None = None) -> Axes:
        """Draw the labels and the outputs at a few times, or for several features the error against time."""
        if self.inputs.shape[1] > 1:
            curves = {"root mean square error": self.error(run)}
            return plot_curves(run[0].times, curves, xlabel=TIME, ylabel="error", log=True, ax=ax)
        z = np.linspace(self.inputs.min(), self.inputs.max(), 200)
        outputs, ax = self.predict(run, z)[:, 0], labelled_axes(ax, Math("input", "input $z$"), "output")
        chosen = drawn_moments(len(outputs), 3)
        handles: list[Any] = ax.plot(self.inputs[:, 0], self.labels, "k.", zorder=3)
        handles += [ax.plot(z, outputs[k], **curve_style(j))[0] for j, k in enumerate(chosen)]
        add_legend(ax, handles, ["labels", *(time_label(run[0].times[k]) for k in chosen)])
        return ax

    def passes(self, laws: tuple[Measure, ...]) -> list[Pass]:
        """Return the pass through each layer. All layers of one step get the same `laws`, and share the work."""
        if (last := self._last)[0] is laws:
            return last[1]
        clouds, d = [(np.array(m.flat_points()), m.weights.ravel()) for m in laws], self.state
        (*states, final), heights = self._forward(clouds, self._first)
        adjoints, passes = np.zeros(final.shape), []
        adjoints[:, -1] = (final[:, -1] - self._aims) / len(final)
        for (x, weights), entering, own in zip(clouds[::-1], states[::-1], heights[::-1], strict=True):
            passes.append(Pass(entering, adjoints, own))
            adjoints = adjoints + (adjoints @ x[:d] * (1 - own**2)) @ (x[d:-1] * (self.depth / self.layers * weights)).T
        self._last = laws, passes[::-1]
        return passes[::-1]

    def _entering(self, inputs: Array) -> Array:
        features = len(self._scales)
        if inputs.shape[1:] != (features,) and not (features == 1 and inputs.ndim < 2):
            raise InputError(f"the inputs must have shape (data, {features}), not {inputs.shape}")
        standard = (inputs.reshape(-1, features) - self.inputs.mean(axis=0)) / self._scales
        return np.pad(standard, ((0, 0), (0, self.state - features)))

    def _forward(self, clouds: Sequence[Cloud], first: Array) -> tuple[list[Array], list[Array]]:
        """Return S₀, S₁, … and the heights of each layer."""
        states, heights, d = [first], [], self.state
        for x, weights in clouds:
            heights.append(np.tanh(states[-1] @ x[d:-1] + x[-1]))
            states.append(states[-1] + heights[-1] @ (x[:d] * (self.depth / self.layers * weights)).T)
        return states, heights

    def __repr__(self) -> str:
        return f"DeepNetwork({len(self.labels)} data, layers={self.layers}, state={self.state}, depth={self.depth:g})"


class Layer(Energy):
    """The potential Uᵢ of one layer."""

    def __init__(self, network: DeepNetwork, index: int) -> None:
        self.network, self.index, self.dimension = network, index, 2 * network.state + 1

    def potential(self, m: Measure, *x: Array) -> Array:
        points, (_, adjoints, heights) = self._at(m, x)
        fit = (adjoints @ points[: self.network.state] * heights).sum(axis=0)
        return np.reshape(fit + self.network.decay * np.square(points).sum(axis=0) / 2, np.broadcast(*x).shape)

    def gradient(self, m: Measure, *x: Array) -> Points:
        points, (states, adjoints, heights) = self._at(m, x)
        pulls = adjoints @ points[: self.network.state] * (1 - heights**2)
        slopes = np.vstack([adjoints.T @ heights, states.T @ pulls, pulls.sum(axis=0)]) + self.network.decay * points
        return tuple(slopes.reshape(len(x), *np.broadcast(*x).shape))

    def _at(self, m: Measure, x: Points) -> tuple[Array, Pass]:
        """Return the points as columns, and the pass with the heights of neurons that lie there."""
        seen, points = self.network.passes(m.populations)[self.index], np.reshape(np.broadcast_arrays(*x), (len(x), -1))
        if all(one is other for one, other in zip(x, m.points, strict=True)):
            return points, seen
        return points, seen._replace(heights=np.tanh(seen.states @ points[self.network.state : -1] + points[-1]))

    def __repr__(self) -> str:
        return f"layer {self.index} of {self.network!r}"
