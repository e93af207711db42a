"""A generative adversarial network as the mean-field flow of its discriminator (Conforti, Kazeykina and Ren, 2020)."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, finite_array, output_times, positive_number, whole_number
from fpsolve.errors import InputError
from fpsolve.learning.units import standard_unit
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Math
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Gaussian
from fpsolve.model.problem import Problem
from fpsolve.output.figures import add_legend, curve_style, drawn_moments, labelled_axes, time_label
from fpsolve.particles.sample import Sample, replica_mean, sample
from fpsolve.space.grid import Measure, Points
from fpsolve.terms.energy import Energy
from fpsolve.terms.potential import Potential

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DATA, MOST_DRAWS = 10_000_000, 100_000_000
CELLS = 150  # of the quadrature: a third each follow the data, follow the prior, and are spread evenly
PRIOR_REACH = 5.0  # standard deviations of the prior that the cells cover
VARIANCES = (1e-8, 25.0, 25.0)  # of (c, a, b) at the start. With c = 0 the generator is the prior
TIMES = tuple(np.linspace(0, 30, 7))
STEP, KINETIC_STEP = 1.0, 0.7  # over T and over √T: the generator answers the discriminator with the stiffness 1/T
MOST_BINS = 80


class GAN(Energy):
    """G(m) = ∫f dμ̂ + T log ∫e^(−f/T) dμ₀, where f(z) = ∫c tanh(as + b) m(dc, da, db) is the discriminator.

    μ̂ is the law of the `data`, and s is z in their standard units. The generator is the best response e^(−f/T) μ₀/Z
    to f, at the `temperature` T. The `prior` μ₀ is a `Gaussian`, by default with the mean and variance of the data.
    """

    dimension = 3

    def __init__(
        self, data: ArrayLike, prior: Gaussian | None = None, temperature: float = 0.02, decay: float = 0.005
    ) -> None:
        from scipy.special import ndtr

        points = finite_array(data, "the data")
        if points.shape[1:] not in ((), (1,)) or not 2 <= points.size <= MOST_DATA or not np.ptp(points):
            raise InputError(f"the data must be one column of 2 to {MOST_DATA:,} numbers, which are not all the same")
        if prior is not None and not (isinstance(prior, Gaussian) and prior.mean.size == 1):
            raise InputError(f"the prior must be a Gaussian in one dimension, not {prior!r:.60}")
        self.data = np.sort(points.ravel())
        self.temperature, self.decay = positive_number(temperature, "the temperature"), positive_number(decay, "decay")
        mean, spread = self.data.mean(), standard_unit(self.data, "the data").item()
        centre, width = (mean, spread) if prior is None else (prior.mean.item(), prior.factor.item())

        # Every datum lies in a cell, and no cell holds much of the data or of the prior.
        reach = centre + width * np.linspace(-PRIOR_REACH, PRIOR_REACH, CELLS)
        z = np.union1d(np.quantile(self.data, np.linspace(0, 1, CELLS)), reach)
        ranks = self.data.searchsorted(z, "right") / len(self.data) + ndtr((z - centre) / width) + z / np.ptp(z)
        self.faces = np.unique(np.interp(np.linspace(ranks[0], ranks[-1], CELLS + 1), ranks, z))
        nodes = (self.faces[1:] + self.faces[:-1]) / 2
        self._nodes, self._target = (nodes - mean) / spread, np.histogram(self.data, self.faces)[0] / len(self.data)
        logs = np.log(np.diff(self.faces)) - ((nodes - centre) / width) ** 2 / 2
        self._log_prior = logs - np.logaddexp.reduce(logs)

    def value(self, m: Measure) -> float:
        f = self._critic(m)
        return float(f @ self._target + self.temperature * np.logaddexp.reduce(self._log_prior - f / self.temperature))

    def potential(self, m: Measure, *x: Array) -> Array:
        """Return U[m](c, a, b) = ∫c tanh(as + b) (μ̂ − μ[m])(dz), where μ[m] is the generator."""
        c, a, b = x
        return np.asarray(c * (self._activations(a, b) @ (self._target - self._response(self._critic(m)))))

    def gradient(self, m: Measure, *x: Array) -> Points:
        c, a, b = x
        heights = self._activations(a, b, np.float32)  # four times as fast, and the noise of a step is far larger
        at_neurons = all(one is other for one, other in zip(x, m.points, strict=True)) and c.ndim == 1
        gap = self._target - self._response(
            (m.weights * c).astype(np.float32) @ heights if at_neurons else self._critic(m)
        )
        tests = np.column_stack([self._nodes * gap, gap]).astype(np.float32)
        level = (heights @ tests[:, 1]).astype(np.float64)
        slopes = tests.sum(axis=0) - np.square(heights, out=heights) @ tests
        return level, c * slopes[..., 0], c * slopes[..., 1]

    def problem(self, friction: float | None = None) -> Problem | KineticProblem:
        """Return the dynamics of the neurons at the temperature, with weight decay. A `friction` gives them inertia."""
        energy = self + self.decay * Potential("r^2/2")
        if friction is None:
            return Problem(energy, diffusion=self.temperature)
        friction = positive_number(friction, "the friction")
        return KineticProblem(energy, friction=friction, diffusion=friction * self.temperature)

    def train(
        self,
        times: ArrayLike = TIMES,
        neurons: int = 6000,
        friction: float | None = None,
        replicas: int = 2,
        seed: int = 0,
        executor: Executor | None = None,
    ) -> Sample:
        """Return the neurons at the times, by overdamped steps, or with a `friction` by underdamped ones."""
        variances = [*VARIANCES, *[self.temperature] * 3 * (friction is not None)]
        dt = STEP * self.temperature if friction is None else KINETIC_STEP * self.temperature**0.5
        start, neurons = Gaussian(np.zeros(len(variances)), np.diag(variances)), whole_number(neurons, "neurons", 1)
        return sample(self.problem(friction), start, output_times(times), neurons, dt, replicas, seed, executor)

    def masses(self, run: Sample) -> Array:
        """Return the generator's mass between each two `faces`, in shape (times, replicas, cells)."""
        if not isinstance(run, Sample) or run.positions.shape[3] != 3 * (1 + run.kinetic):
            raise InputError(f"give the Sample that train returned, not {run!r:.60}")
        clouds = run.positions[..., :3].reshape(-1, run.particles, 3)
        critics = [c @ self._activations(a, b) / len(c) for c, a, b in clouds.transpose(0, 2, 1)]
        return np.array(list(map(self._response, critics))).reshape(len(run.times), run.replicas, -1)

    def distance(self, run: Sample) -> Estimate:
        """Return W₁ = ∫|F − F̂| from the generator to the data at each time, with its standard error over replicas."""
        z = np.union1d(self.faces, self.data)
        empirical, masses = self.data.searchsorted(z[:-1], "right") / len(self.data), self.masses(run)

        def between(mass: Array) -> float:
            levels = np.interp(z, self.faces, np.append(0.0, mass.cumsum()))
            first, last = levels[:-1] - empirical, levels[1:] - empirical  # F − F̂ is linear between two z
            size = abs(first) + abs(last)
            return float(np.diff(z) @ (size / 2 + np.minimum(first * last, 0.0) / (size + 1e-300)))

        return replica_mean(np.array([list(map(between, replicas)) for replicas in masses]))

    def generate(self, run: Sample, count: int, seed: int = 0) -> Array:
        """Return draws from the generator at the last time, with the replicas pooled."""
        if (count := whole_number(count, "the count", 1)) > MOST_DRAWS:
            raise InputError(f"ask for at most {MOST_DRAWS:,} draws at a time")
        shares = np.random.default_rng(whole_number(seed, "the seed", 0)).random(count)
        return np.asarray(np.interp(shares, np.append(0.0, self.masses(run)[-1].mean(axis=0).cumsum()), self.faces))

    def plot(self, run: Sample, ax: Axes | None = None) -> Axes:
        """Draw a histogram of the data, and the generator's density at a few of the times."""
        densities = self.masses(run).mean(axis=1) / np.diff(self.faces)
        ax, chosen = labelled_axes(ax, Math("z"), "density"), drawn_moments(len(run.times), 3)
        counts, edges = np.histogram(self.data, min(MOST_BINS, round(2 * len(self.data) ** (1 / 3))), density=True)
        handles: list[Any] = [ax.stairs(counts, edges, fill=True, color="0.85")]
        for j, k in enumerate(chosen):
            handles += ax.plot((self.faces[1:] + self.faces[:-1]) / 2, densities[k], **curve_style(j))
        add_legend(ax, handles, ["data", *(time_label(run.times[k]) for k in chosen)])
        return ax

    def _activations(self, a: Array, b: Array, dtype: type = np.float64) -> Array:
        """Return tanh(as + b) at the nodes."""
        arguments: Array = np.stack(np.broadcast_arrays(a, b), axis=-1, dtype=dtype) @ np.array(
            [self._nodes, np.ones(len(self._nodes))], dtype
        )
        return np.asarray(np.tanh(arguments, out=arguments))

    def _critic(self, m: Measure) -> Array:
        c, a, b = m.flat_points()
        return np.asarray((m.weights.ravel() * c) @ self._activations(a, b))

    def _response(self, critic: Array) -> Array:
        logs = self._log_prior - critic / self.temperature
        masses = np.exp(logs - logs.max())
        return np.asarray(masses / masses.sum())

    def __repr__(self) -> str:
        return f"GAN({len(self.data)} data, temperature={self.temperature:g}, decay={self.decay:g})"
