"""The semigroup P_t = exp(tDL) of a frozen potential on one grid, acting on the logarithms of densities."""

import math

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array
from fpsolve.optimal.form import DirichletForm
from fpsolve.optimal.resolvents import Resolvents

# Talbot's contour z = N(aθ cot bθ − c + idθ), as tuned by Trefethen, Weideman and Schmelzer (2006).
CONTOUR, GAIN = (0.5017, 0.6407, 0.6122, 0.2645), 3.89  # N nodes leave an error of GAIN⁻ᴺ
NODES = {1: 24, 2: 16}  # by dimension; each pair of them costs a factorisation
STRIDE = 4.0  # e-folds of the slowest mode in one step, so that what is left of it keeps its digits
MAGNIFIED, MOST_STEPS = 1e3, 40  # steps are added until the tails magnify errors by less, up to so many
HIDDEN = 30.0  # times the error of the contour: a smaller share of the values nearby is taken for that error
STEEPEST = 600.0  # exponents are held below this, so that they do not overflow
FLOOR = 1e-15  # a smaller density, relative to its mean, is round-off
TRUSTED, SWEEPS = 1e-16, 12  # the mass of a cell above which a mode keeps half its digits; sweeps for the others
EPSILON = np.finfo(float).eps


class Semigroup:
    """P_t, where L has the spectral `gap`. Its `span` is Dt.

    P = (1/2πi)∫eᶻ(z − span L)⁻¹dz is applied to h − 1, which so keeps its relative accuracy as it decays.
    """

    def __init__(self, form: DirichletForm, t: float, gap: float, least_steps: int = 1) -> None:
        self.log_mass, self.mass, self._count = form.log_mass, form.root**2, NODES[form.grid.dimension]
        self.span = span = t * form.reference.energy.diffusion
        nodes, self._weights = _contour(self._count)
        self._rate = 2 * gap * span
        self._smoothing = Resolvents(form, 2 * span, np.array([self._rate]))
        self.steps = max(math.ceil(min(gap * span, STEEPEST) / STRIDE), least_steps)
        while True:
            self._resolvents = Resolvents(form, span / self.steps, nodes)
            if self.steps >= MOST_STEPS or self._holds_in_the_tails():
                break
            self.steps += math.ceil(self.steps / 2)
        self.noise = self.steps * GAIN**-self._count * float(np.exp(gap * span / self.steps))
        self.noise += self.steps * self._resolvents.noise

    def _holds_in_the_tails(self) -> bool:
        """Return whether errors stay small everywhere. In L²(m) they do, but a strong drift magnifies them far out.

        The last term of the sum shows what is cut off, which each further step damps. The others show the round-off.
        """
        terms = abs(self._terms(np.random.default_rng(0).uniform(-1, 1, len(self.mass)))).max(axis=1)
        return bool(EPSILON * terms.sum() + terms[-1] ** self.steps < MAGNIFIED * GAIN**-self._count)

    def _terms(self, f: Array) -> NDArray[np.complex128]:
        return np.asarray(self._weights[:, None] * self._resolvents(f))

    def __call__(self, phi: Array) -> Array:
        """Return log P h for a density h = exp(φ) of mean one."""
        excess = np.expm1(np.minimum(phi, STEEPEST))
        for _ in range(self.steps):
            # Where a huge h drains away, the error of the sum is left in its place.
            nearby = np.maximum(abs(excess), self._smoothing(self._rate * abs(excess))[0])
            excess = self._terms(excess).real.sum(axis=0)
            excess[abs(excess) < HIDDEN * GAIN**-self._count * nearby] = 0.0
            excess -= self.mass @ excess
        return np.log1p(np.maximum(excess, FLOOR - 1))

    def normalised(self, phi: Array) -> Array:
        """Return φ − log E exp(φ), with its relative accuracy if φ is tiny."""
        if abs(phi).max() < STEEPEST and (excess := self.mass @ np.expm1(phi)) > -0.5:
            return np.asarray(phi - np.log1p(excess))
        top = (phi + self.log_mass).max()
        return np.asarray(phi - top - np.log(np.exp(phi + self.log_mass - top).sum()))

    def mode(self, shape: Array) -> Array:
        """Return a slow mode g of variance one from √m g, whose tails are round-off. Inverse iteration mends them."""
        g = np.where(self.mass > TRUSTED, shape / np.sqrt(self.mass + TRUSTED), 0.0)
        for _ in range(SWEEPS):
            g = self._smoothing(g)[0]
            g -= self.mass @ g
            g /= np.sqrt(self.mass @ g**2)
        return g

    def unsmoothed(self, f: Array) -> Array:
        """Return about (1 − P²)⁻¹f. On a mode of rate λ the factor is 1 + 1/(2 span (λ + gap))."""
        return np.asarray(f + self._smoothing(f)[0])


def _contour(count: int) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """Return the nodes z above the real axis, and weights w with e⁻ˣ = Re Σ w/(z + x) for x ≥ 0."""
    (a, b, c, d), theta = CONTOUR, np.pi * np.arange(1, count, 2) / count
    nodes = count * (a * theta / np.tan(b * theta) - c + 1j * d * theta)
    slopes = a / np.tan(b * theta) - a * b * theta / np.sin(b * theta) ** 2 + 1j * d
    return nodes, -2j * np.exp(nodes) * slopes
