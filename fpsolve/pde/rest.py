"""The fixed point m ∝ exp(−U[m]/D) on one grid."""

from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from scipy.linalg.lapack import dsyev

from fpsolve.arrays import Array
from fpsolve.caching import cached_property
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.anderson import anderson
from fpsolve.kernels.field import Field, apply_to_rows
from fpsolve.kernels.step import Scheme
from fpsolve.kernels.vectors import log_normalise
from fpsolve.model.grid import Grid
from fpsolve.pde.interpolation import interpolate
from fpsolve.pde.landscape import Landscape

TOLERANCE = 4e-15
ACCEPTABLE = 1e-9  # round-off can stall a strong interaction, or a family of equilibria, above the tolerance
NEUTRAL = 1e-4  # a gain this close to −1 belongs to a family of equilibria, or to a critical point
SOFT = 0.05  # and one this close magnifies the residual too much for that to bound the error


class Unconverged(ConvergenceError):
    """No equilibrium was reached. A flow can still be solved, without its limit."""


class Gains(NamedTuple):
    """The largest eigenvalues λ, and functions e, of δ(U/D) = λe under the change δm = m(e − ∫e dm).

    Each e has variance one under m. The free energy has the second variation D(1 + λ) in that direction.
    """

    values: Array
    modes: Array

    @property
    def margin(self) -> float:
        """The least 1 + λ, at most one. An equilibrium is stable if this is positive."""
        return 1 + min([0.0, *self.values.tolist()])

    @property
    def stiff(self) -> list[int]:
        """The gains that would hold back explicit steps: strong ones, and those that cancel the diffusion."""
        return [k for k, value in enumerate(self.values.tolist()) if not -0.75 <= value <= 1.5]

    @property
    def neutral(self) -> bool:
        """Whether the equilibrium is one of a family, or critical, and otherwise stable."""
        return abs(self.margin) <= NEUTRAL


class Rest:
    """The density m ∝ exp(−fixed − w). If `balanced`, it is an equilibrium: w = field(m), up to `residual`."""

    soft: bool | None = None  # whether it is near a critical point, once `pde.soft` has looked
    doubts: tuple[Array, ...] = ()  # changes of w that round-off leaves open there

    def __init__(self, landscape: Landscape, w: Array, residual: float = 0.0, balanced: bool = True) -> None:
        self.balanced = balanced
        self.landscape, self.grid, self.w, self.residual = landscape, landscape.grid, w, residual
        self.potential, self.mass = landscape.fixed + w, np.empty(len(w))
        self.log_mass = -self.potential
        log_normalise(self.log_mass, self.mass, np.inf)

    @cached_property
    def gains(self) -> Gains:
        return gains_at(self.landscape, self.mass)

    @cached_property
    def relatives(self) -> "WeakValueDictionary[Grid, Rest]":
        """The same equilibrium on other grids, for as long as a run holds it."""
        return WeakValueDictionary()

    def motion(self) -> Field | Scheme:
        """Return what moves φ = log(m / this density): here the change of the mean field."""
        return self.landscape.about(self.mass)

    def carried_to(self, landscape: Landscape) -> Array:
        """Return w on the grid of another landscape, as a first guess there."""
        if not landscape.has_field:
            return np.zeros(landscape.grid.size)
        # How U is split into its two parts can depend on the grid, so carry all but the potentials.
        old, new = self.landscape, landscape
        return interpolate(old.grid, self.w + old.moved, new.grid.axes) - new.moved

    def distance(self, other: "Rest") -> float:
        """Return the total variation distance from a density on any grid."""
        return float(abs(self.mass - Rest(self.landscape, other.carried_to(self.landscape)).mass).sum() / 2)


def settle(landscape: Landscape, guess: Array, stable: bool = False) -> Rest:
    """Return an equilibrium near the guess for w. If it must be `stable`, leave unstable ones downhill."""
    if not landscape.has_field:
        return Rest(landscape, np.zeros(len(guess)))
    rest = accelerate(landscape, guess) or descend(_tamed(landscape, guess))
    for push in (0.05, 0.2, 0.5, 1.0, 2.0, 4.0):
        if not stable or rest.gains.margin > -1e-9:
            break
        mode = rest.gains.modes[rest.gains.values.argmin()]
        pushed = (Rest(landscape, rest.w + side * push * mode) for side in (1, -1))
        ends = [descend(start) for start in pushed]
        rest = ends[int(_free_energy_change(*ends) < -1e-9)]
    return rest


def accelerate(landscape: Landscape, guess: Array) -> Rest | None:
    """Return the equilibrium that Anderson's method reaches from the guess, if it reaches one."""
    w = guess.copy()
    residual = anderson(landscape.field, landscape.fixed.min() - landscape.fixed, w, TOLERANCE, 60)
    return Rest(landscape, w, residual) if residual <= ACCEPTABLE else None


def gains_at(landscape: Landscape, mass: Array) -> Gains:
    """Find the gains by subspace iteration, with enough vectors to hold all that are not small."""
    size = len(mass)
    if not landscape.has_field:
        return Gains(np.empty(0), np.empty((0, size)))

    def images(functions: Array) -> Array:
        return responses(landscape, mass, functions * mass)

    for count in (6, 18, 54):
        noise = _random_rows(min(count, size), size)
        basis, image = noise, images(noise - (noise @ mass)[:, None])
        nearest = np.inf
        for sweep in range(20):
            squares, turn = _eigen(image * mass @ image.T)
            kept = squares > max(1e-13 * squares[-1], 1e-24)
            if not kept.any():
                return Gains(np.empty(0), np.empty((0, size)))
            basis = (turn[:, kept] / np.sqrt(squares[kept])).T @ image
            image = images(basis)
            values, turn = _eigen(basis * mass @ image.T)
            # Only gains near −1 decide anything, and a field of low rank is caught whole at once.
            if values[0] > -0.6 or (len(basis) < count and sweep):
                break
            # One that is very near must be sharp, to tell a family from a weakly stable state.
            before, nearest = nearest, abs(1 + values).min()
            if sweep >= 4 and (nearest > 0.01 or abs(nearest - before) < 1e-10):
                break
        if len(basis) < count or abs(values).min() < 0.25:
            break
    return Gains(values, turn.T @ basis)


def responses(landscape: Landscape, mass: Array, changes: Array) -> Array:
    """Return the derivative of the field at `mass` along each row of changes, less its mean."""
    result = np.empty(changes.shape)
    # The tiny amplitude linearises a nonlinear field.
    apply_to_rows(landscape.about(mass), np.ascontiguousarray(1e-12 * changes), result)
    return np.asarray((result - result.dot(mass)[:, None]) * 1e12)


def _tamed(landscape: Landscape, guess: Array) -> Rest:
    """Scale a guess down while that lowers the free energy: a strong field can press all the mass to a wall."""
    best = Rest(landscape, guess)
    for share in 0.25 ** np.arange(1, 12):
        trial = Rest(landscape, share * (guess + landscape.moved) - landscape.moved)
        best = trial if _free_energy_change(best, trial) < -1e-3 else best
    return best


def descend(rest: Rest, steps: int = 300) -> Rest:
    """Lower the free energy by Newton steps for w = field(m), with 1 + λ replaced by |1 + λ|."""
    landscape, polished_at = rest.landscape, np.inf
    for _ in range(steps):
        residual = landscape(rest.mass) - rest.w
        residual -= residual @ rest.mass
        values, modes = rest.gains
        factors = 1 / np.maximum(abs(1 + values), 1e-6)
        step = residual + ((factors - 1) * (modes @ (rest.mass * residual))) @ modes
        size = float(np.sqrt(rest.mass @ step**2))
        if size < min(1e-4, polished_at / 10) and (rest.gains.margin > -NEUTRAL or size < 1e-10):
            if polished := accelerate(landscape, rest.w + step):
                return polished
            polished_at = size
        for _ in range(60):
            trial = Rest(landscape, rest.w + step)
            if _free_energy_change(rest, trial) < 1e-14:
                break
            step /= 2
        rest = trial
    raise Unconverged(
        "the iteration for the equilibrium did not converge; smooth any kink of F there, or give equilibrium a guess"
    )


def _free_energy_change(old: Rest, new: Rest) -> float:
    """Return the change of 𝓕/D, by Simpson's rule on the line between the masses. It needs no value of F."""
    field = old.landscape
    mean_field = (field(old.mass) + 4 * field((old.mass + new.mass) / 2) + field(new.mass)) / 6
    entropy = new.mass @ (new.log_mass - old.log_mass)
    return float(entropy + (new.mass - old.mass) @ (mean_field - old.w))


def _eigen(matrix: Array) -> tuple[Array, Array]:
    """Diagonalise a small symmetric matrix. NumPy's checks would take longer than the work."""
    values, vectors, failed = dsyev(matrix, lower=True)
    if failed:
        raise ConvergenceError("the mean field is not finite near the equilibrium; check the energy")
    return values, vectors


@lru_cache(8)
def _random_rows(count: int, size: int) -> Array:
    return np.random.default_rng(0).standard_normal((count, size))
