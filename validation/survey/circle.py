"""Fourier collocation for one or several laws on the circle of length 2 pi, with any smooth force."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.integrate import odeint

from validation.cases import Array
from validation.collocation import periodic_axis
from validation.survey.dice import function

NODES, TOLERANCES = (41, 55), (2e-12, 1e-13)  # at the two levels; an odd count leaves no mode undamped
FOR_EVER = 1e4  # in units of 1/D: far longer than any barrier here takes to cross
BOX = "box=(0, 2*np.pi), boundary='periodic'"


class CircleFlow:
    """dm_k/dt = D m_k'' + (m_k (U_k' - b))', with U_k = V_k + sum_j W_kj * m_j. States have the shape (laws, nodes).

    All functions are formulas, and only the drift b may name t.
    """

    def __init__(
        self, potentials: Sequence[str], kernels: Sequence[Sequence[str]], diffusion: float, drift: str, level: int
    ) -> None:
        self.axis, self.tolerance = periodic_axis(0, 2 * math.pi, NODES[level]), TOLERANCES[level]
        self.diffusion, self.drift, x = diffusion, function(f"{drift} + 0*t"), self.axis.nodes
        self.potentials = np.array([function(text)(x) + 0 * x for text in potentials])
        gaps = x[:, None] - x
        blocks = [[function(text)(gaps) + 0 * gaps for text in row] for row in kernels]
        self.kernel = np.block(blocks) * self.axis.weights[0]

    def gibbs(self, energies: Sequence[str]) -> Array:
        return self._normalised(np.exp([-function(text)(self.axis.nodes) for text in energies]))

    def field(self, m: Array) -> Array:
        return self.potentials + (self.kernel @ m.ravel()).reshape(m.shape)

    def current(self, m: Array, t: float = 0.0) -> Array:
        slope = self.axis.first.T
        return (self.drift(self.axis.nodes, t) - self.field(m) @ slope) * m - self.diffusion * m @ slope

    def rate(self, flat: Array, t: float = 0.0) -> Array:
        return -(self.current(flat.reshape(self.potentials.shape), t) @ self.axis.first.T).ravel()

    def path(self, start: Array, times: Sequence[float]) -> Array:
        tolerances = {"rtol": self.tolerance, "atol": self.tolerance / 100}
        states = odeint(self.rate, start.ravel(), [0, *times], mxstep=100_000, **tolerances)[1:]
        return self._normalised(states.reshape(-1, *start.shape))

    def steady(self, start: Array) -> Array:
        """Return the limit of a flow that does not depend on time, by long implicit Euler steps, linearised."""
        m = start.ravel()
        for step in np.geomspace(1, FOR_EVER, 14) / self.diffusion:
            m = m + np.linalg.solve(np.eye(m.size) / step - self._jacobian(m), self.rate(m))
            m = self._normalised(m.reshape(start.shape)).ravel()
        return m.reshape(start.shape)

    def spectrum(self, steady: Array, count: int) -> Array:
        """Return the slowest rates by real part, without the zero that conserves each mass."""
        rates = sorted(-np.linalg.eigvals(self._jacobian(steady.ravel())), key=lambda z: (z.real, z.imag))
        return np.array(rates[len(steady) :][:count])

    def expect(self, text: str, m: Array) -> Array:
        return m @ (function(text)(self.axis.nodes) * self.axis.weights)

    def fisher(self, path: Array, steady: Array) -> Array:
        return (path * (np.log(path / steady) @ self.axis.first.T) ** 2) @ self.axis.weights

    def growth(self, path: Array, steady: Array, p: float) -> Array:
        """Return d/dt log ||h||_p, from the equation itself and with no integration by parts."""
        h, rates = path / steady, np.reshape([self.rate(m.ravel()) for m in path], path.shape)
        return np.sum(h ** (p - 1) * rates, axis=-1) / np.sum(h**p * steady, axis=-1)

    def _jacobian(self, flat: Array) -> Array:
        """Differentiate m (b - U') - D m' with respect to m, where U depends on m too."""
        m = flat.reshape(self.potentials.shape)
        slope = np.kron(np.eye(len(m)), self.axis.first)
        velocity = self.drift(self.axis.nodes, 0.0) - self.field(m) @ self.axis.first.T
        return -slope @ (np.diag(velocity.ravel()) - flat[:, None] * (slope @ self.kernel) - self.diffusion * slope)

    def _normalised(self, m: Array) -> Array:
        return m / (m @ self.axis.weights)[..., None]
