"""Mixtures of Gaussians. They are far from Gaussian, yet linear dynamics move them in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.special import log_ndtr, logsumexp, softmax

from validation.cases import Array
from validation.survey.dice import Dice, typed
from validation.survey.questions import Density, Question, Value


@dataclass(frozen=True)
class Mixture:
    """The shapes are (n,), (n, d) and (n, d, d), for n components in d dimensions."""

    weights: Array
    means: Array
    covariances: Array

    @staticmethod
    def of(heights: Sequence[float], means: Sequence[Sequence[float]], variances: Sequence[Sequence[float]]):
        """Return the law proportional to the sum of height * exp(-sum (x - mean)^2 / 2 variance)."""
        weights = np.array(heights) * np.sqrt(np.prod(variances, axis=1))
        return Mixture(weights / weights.sum(), np.array(means, float), np.array([np.diag(v) for v in variances]))

    @property
    def mean(self) -> Array:
        return self.weights @ self.means

    @property
    def second_moments(self) -> Array:
        return np.tensordot(self.weights, self.covariances + self.means[:, None] * self.means[..., None], 1)

    def moved(self, matrix: Array, shift: Array, noise: Array) -> "Mixture":
        """Return the law of matrix X + shift + N(0, noise)."""
        return Mixture(self.weights, self.means @ matrix.T + shift, matrix @ self.covariances @ matrix.T + noise)

    def log_density(self, *coordinates: Array) -> Array:
        return logsumexp(self._components(coordinates)[0], axis=0)

    def density(self, *coordinates: Array) -> Array:
        return np.exp(self.log_density(*coordinates))

    def score(self, *coordinates: Array) -> Array:
        """Return the gradient of the log density, along the last axis."""
        logs, slopes = self._components(coordinates)
        return (softmax(logs, axis=0)[..., None] * slopes).sum(axis=0)

    def log_tail(self, x: Array, side: int = 1) -> Array:
        """Return the log of the mass whose first coordinate lies above x, or below it if `side` is -1."""
        scores = (self.means[:, 0] - np.asarray(x)[..., None]) / np.sqrt(self.covariances[:, 0, 0])
        return np.logaddexp.reduce(np.log(self.weights) + log_ndtr(side * scores), axis=-1)

    def _components(self, coordinates: Sequence[Array]) -> tuple[Array, Array]:
        points, logs, slopes = np.stack(coordinates, axis=-1), [], []
        for weight, mean, covariance in zip(self.weights, self.means, self.covariances, strict=True):
            slopes.append((mean - points) @ np.linalg.inv(covariance))
            height = np.log(weight) - np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
            logs.append(height + ((points - mean) * slopes[-1]).sum(axis=-1) / 2)
        return np.array(logs), np.array(slopes)


@dataclass(frozen=True)
class LinearFlow:
    """dX = (A X + B E[X]) dt + sqrt(2 D) dW, for the matrices A = `force`, B = `mean_force` and D = `diffusion`."""

    force: Array
    mean_force: Array
    diffusion: Array

    @property
    def limit(self) -> Mixture:
        """N(0, S), where A S + S A' + 2 D = 0."""
        covariance = solve_continuous_lyapunov(self.force, -2 * self.diffusion)
        return Mixture(np.ones(1), np.zeros((1, len(covariance))), covariance[None])

    def at(self, start: Mixture, t: float) -> Mixture:
        """With E = exp(A t), X_t = E (X_0 - E[X_0]) + exp((A + B) t) E[X_0] + N(0, S - E S E')."""
        decay, limit = expm(self.force * t), self.limit.covariances[0]
        shift = (expm((self.force + self.mean_force) * t) - decay) @ start.mean
        return start.moved(decay, shift, limit - decay @ limit @ decay.T)


def mixture_start(
    dice: Dice, heights: Sequence[float], means: Sequence, variances: Sequence, names: str = "x"
) -> tuple[str, Mixture]:
    """Return the code and the law of `Mixture.of`."""
    terms = []
    for height, mean, variance in zip(heights, means, variances, strict=True):
        squares = (f"({name} - {m})^2/{2 * v}" for name, m, v in zip(names, mean, variance, strict=True))
        terms.append(f"{height}*exp(-{' - '.join(squares)})")
    return f"fp.Density({dice.spell(' + '.join(terms), names)})", Mixture.of(heights, means, variances)


def random_start(dice: Dice, limits: Sequence[float], names: str = "x") -> tuple[str, Mixture]:
    """Draw two or three lumps on the scale of the variances `limits`.

    None is wider than 1.3 times the limit, and one is wider than 0.65 times, so norms with -1 <= p <= 3 are finite.
    """
    lows = [0.65, 0.2, 0.2][: dice.pick([2, 2, 3])]
    means = [[typed(dice.uniform(-1.5, 1.5) * limit**0.5) for limit in limits] for _ in lows]
    variances = [[typed(dice.uniform(low, 1.3) * limit) for limit in limits] for low in lows]
    return mixture_start(dice, [dice.uniform(0.2, 1) for _ in lows], means, variances, names)


def means_of(dice: Dice, laws: Sequence[Mixture], names: str = "x", flow: str = "flow") -> list[Question]:
    """Ask for the mean of one coordinate, and of its product with another."""
    i, j = dice.pick(range(len(names))), dice.pick(range(len(names)))
    second = np.array([law.second_moments for law in laws])
    first, product = dice.spell(names[i], names), dice.spell(f"{names[i]}*{names[j]}", names)
    return [
        Value(f"{flow}.expect({first})", [law.mean[i] for law in laws], scale=np.sqrt(second[:, i, i])),
        Value(f"{flow}.expect({product})", second[:, i, j], scale=np.sqrt(second[:, i, i] * second[:, j, j])),
    ]


def density_of(laws: Sequence[Mixture], flow: str = "flow") -> Question:
    return Density(flow, [law.density for law in laws])
