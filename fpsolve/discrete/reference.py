"""The fixed point m ∝ exp(−U[m]/D) on one grid."""

from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from scipy.linalg.lapack import dsyev

from fpsolve.arrays import Array
from fpsolve.discrete.energy import LEAST_MASS, DiscreteEnergy
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.anderson import anderson
from fpsolve.kernels.field import apply_to_rows
from fpsolve.kernels.motion import Motion
from fpsolve.kernels.vectors import log_normalise
from fpsolve.runtime.caching import cached_property
from fpsolve.space.grid import Grid
from fpsolve.space.interpolation import interpolate

TOLERANCE, ITERATIONS = 4e-15, 60  # of Anderson's method
ACCEPTABLE = 1e-9  # round-off can stall a strong interaction, or a family of equilibria, above the tolerance
NEUTRAL = 1e-4  # a gain this close to −1 belongs to a family of equilibria, or to a critical point
SOFT = 0.05  # and one this close magnifies the residual too much for that to bound the error
SAME = 1e-6  # steady states on one grid with a smaller total variation distance are one
MILD = (-0.75, 1.5)  # the gains that explicit steps can bear
LINEAR = 1e-12  # so small an amplitude linearises a nonlinear field
TIE = 1e-9  # a margin, or a difference of 𝓕/D between two equilibria, that is round-off
PUSHES = (0.05, 0.2, 0.5, 1.0, 2.0, 4.0)  # along an unstable mode, until the descent leads elsewhere

# The subspace iteration for the gains.
BLOCKS, SMALL_GAIN = (6, 18, 54), 0.25  # its sizes, which are tried until it holds a gain this small
FEWEST_SWEEPS, MOST_SWEEPS = 4, 20  # where a gain may be near −1
DEPENDENT, VANISHING = 1e-13, 1e-24  # squared norms that are round-off: against the largest, and outright
HARMLESS = -0.6  # gains above this decide nothing
NEAR, SHARP = 0.01, 1e-10  # a gain this near −1 is iterated until it changes by this little

# The descent of 𝓕/D.
SHARES, CLEAR_FALL = 0.25 ** np.arange(1, 12), 1e-3  # of a guess, and the fall for which one is preferred
DESCENTS, HALVINGS = 300, 60  # the most steps, and halvings of each
LEAST_CURVATURE = 1e-6  # keeps a step along a family finite
CLOSE, PROGRESS = 1e-4, 10  # the step from which Anderson's method is tried, and again when it has shrunk so much
STUCK = 1e-10  # a step so small that the descent will not leave an unstable equilibrium
NO_RISE = 1e-14  # a rise that is round-off


class Unconverged(ConvergenceError):
    """No equilibrium was reached. A flow can still be solved, without its limit."""


class Gains(NamedTuple):
    """The largest eigenvalues λ, and functions e, of δ(U/D) = λe under the change δm = m(e − ∫e dm).

    Each e has variance one under m. The free energy has the second variation D(1 + λ) in that direction.
    With local terms, e is a change of the mean field alone, and the `weights` of the reference stand for m.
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
        return [k for k, value in enumerate(self.values.tolist()) if not MILD[0] <= value <= MILD[1]]

    @property
    def neutral(self) -> bool:
        """Whether the equilibrium is one of a family, or critical, and otherwise stable."""
        return abs(self.margin) <= NEUTRAL


class Reference:
    """The density m ∝ exp(−fixed − w). If `is_steady`, it is an equilibrium: w = field(m), up to `residual`.

    Local terms are stiff, so no iteration could find them as a part of w. A Gibbs state therefore solves for them:
    m ∝ exp(−fixed − w − ℓ(m)), where w is the mean field alone. With `frozen`, and in subclasses, w is the whole field.
    """

    soft: bool | None = None  # whether it is near a critical point, once `is_soft` has looked
    doubts: tuple[Array, ...] = ()  # changes of w that round-off leaves open there

    def __init__(
        self, energy: DiscreteEnergy, w: Array, residual: float = 0.0, is_steady: bool = True, frozen: bool = False
    ) -> None:
        self.is_steady = is_steady
        self.energy, self.grid, self.w, self.residual = energy, energy.grid, w, residual
        self.potential, self.mass = energy.fixed + w, np.empty(len(w))
        if energy.crowding and is_steady and not frozen and type(self) is Reference:
            self.potential = -energy.crowding.balanced(self.potential, self.grid.cell_volume)
        self.log_mass = -self.potential
        log_normalise(self.log_mass, self.mass, np.inf)

    @cached_property
    def gains(self) -> Gains:
        return gains_at(self.energy, self.mass)

    @cached_property
    def weights(self) -> Array:
        """How the mass answers a change of w, scaled to add up to one. Without local terms they are the masses."""
        return _weights(self.energy, self.mass)[0]

    @cached_property
    def relatives(self) -> "WeakValueDictionary[Grid, Reference]":
        """The same equilibrium on other grids, for as long as a run holds it."""
        return WeakValueDictionary()

    def motion(self) -> Motion:
        """Return what moves φ = log(m / this density): here the change of the mean field."""
        return self.energy.about(self.mass)

    def carried_to(self, energy: DiscreteEnergy) -> Array:
        """Return w on the grid of another energy, as a first guess there."""
        if not energy.has_field:
            return np.zeros(energy.grid.size)
        # How U is split into its two parts can depend on the grid, so carry all but the potentials.
        old, new = self.energy, energy
        return interpolate(old.grid, self.w + old.moved, new.grid.axes) - new.moved

    def distance(self, other: "Reference") -> float:
        """Return the total variation distance from a density on any grid."""
        return float(abs(self.mass - Reference(self.energy, other.carried_to(self.energy)).mass).sum() / 2)


def find_equilibrium(energy: DiscreteEnergy, guess: Array, stable: bool = False) -> Reference:
    """Return an equilibrium near the guess for w. If it must be `stable`, leave unstable ones downhill."""
    if not energy.has_field:
        return Reference(energy, np.zeros(len(guess)))
    reference = accelerate(energy, guess) or descend(_scaled_down(energy, guess))
    for push in PUSHES:
        if not stable or reference.gains.margin > -TIE:
            break
        mode = reference.gains.modes[reference.gains.values.argmin()]
        pushed = (Reference(energy, reference.w + side * push * mode) for side in (1, -1))
        ends = [descend(start) for start in pushed]
        reference = ends[int(_free_energy_change(*ends) < -TIE)]
    return reference


def accelerate(energy: DiscreteEnergy, guess: Array) -> Reference | None:
    """Return the equilibrium that Anderson's method reaches from the guess, if it reaches one."""
    w = guess.copy()
    field = (lambda _: energy.mean_field(Reference(energy, w).mass)) if energy.crowding else energy.field
    residual = anderson(field, energy.fixed.min() - energy.fixed, w, TOLERANCE, ITERATIONS)
    return Reference(energy, w, residual) if residual <= ACCEPTABLE else None


def gains_at(energy: DiscreteEnergy, mass: Array) -> Gains:
    """Find the gains by subspace iteration, with enough vectors to hold all that are not small."""
    size = len(mass)
    if not energy.has_field:
        return Gains(np.empty(0), np.empty((0, size)))

    state, (mass, total) = mass, _weights(energy, mass)

    def images(functions: Array) -> Array:
        return mean_responses(energy, state, total * functions * mass, mass)

    for count in BLOCKS:
        noise = _random_rows(min(count, size), size)
        basis, image = noise, images(noise - (noise @ mass)[:, None])
        nearest = np.inf
        for sweep in range(MOST_SWEEPS):
            squares, turn = _eigen(image * mass @ image.T)
            kept = squares > max(DEPENDENT * squares[-1], VANISHING)
            if not kept.any():
                return Gains(np.empty(0), np.empty((0, size)))
            basis = (turn[:, kept] / np.sqrt(squares[kept])).T @ image
            image = images(basis)
            values, turn = _eigen(basis * mass @ image.T)
            # Only gains near −1 decide anything, and a field of low rank is caught whole at once.
            if values[0] > HARMLESS or (len(basis) < count and sweep):
                break
            # One that is very near must be sharp, to tell a family from a weakly stable state.
            before, nearest = nearest, abs(1 + values).min()
            if sweep >= FEWEST_SWEEPS and (nearest > NEAR or abs(nearest - before) < SHARP):
                break
        if len(basis) < count or abs(values).min() < SMALL_GAIN:
            break
    return Gains(values, turn.T @ basis)


def responses(energy: DiscreteEnergy, mass: Array, changes: Array) -> Array:
    """Return the derivative of the field at `mass` along each row of changes, less its mean."""
    result = mean_responses(energy, mass, changes, mass)
    if energy.crowding:
        local = energy.crowding.stiffness(energy.local_logs(mass)) * (changes / np.maximum(mass, LEAST_MASS))
        result += local - local.dot(mass)[:, None]
    return result


def mean_responses(energy: DiscreteEnergy, mass: Array, changes: Array, weights: Array) -> Array:
    """Return the same without the local terms, less its mean under some weights."""
    result = np.empty(changes.shape)
    apply_to_rows(energy.mean_field_about(mass), np.ascontiguousarray(LINEAR * changes), result)
    return np.asarray((result - result.dot(weights)[:, None]) * (1 / LINEAR))


def _weights(energy: DiscreteEnergy, mass: Array) -> tuple[Array, float]:
    """Return the susceptibilities over their sum, and that sum."""
    if not energy.crowding:
        return mass, 1.0
    total = float((weights := energy.susceptibility(mass)).sum())
    return weights / total, total


def _scaled_down(energy: DiscreteEnergy, guess: Array) -> Reference:
    """Scale a guess down while that lowers the free energy: a strong field can press all the mass to a wall."""
    best = Reference(energy, guess)
    for share in SHARES:
        trial = Reference(energy, share * (guess + energy.moved) - energy.moved)
        best = trial if _free_energy_change(best, trial) < -CLEAR_FALL else best
    return best


def descend(reference: Reference, steps: int = DESCENTS) -> Reference:
    """Lower the free energy by Newton steps for w = field(m), with 1 + λ replaced by |1 + λ|."""
    energy, polished_at = reference.energy, np.inf
    for _ in range(steps):
        residual, (values, modes) = imbalance(reference), reference.gains
        factors = 1 / np.maximum(abs(1 + values), LEAST_CURVATURE)
        step = residual + ((factors - 1) * (modes @ (reference.weights * residual))) @ modes
        size = float(np.sqrt(reference.mass @ step**2))
        if size < min(CLOSE, polished_at / PROGRESS) and (reference.gains.margin > -NEUTRAL or size < STUCK):
            if polished := accelerate(energy, reference.w + step):
                return polished
            polished_at = size
        for _ in range(HALVINGS):
            trial = Reference(energy, reference.w + step)
            if _free_energy_change(reference, trial) < NO_RISE:
                break
            step /= 2
        reference = trial
    raise Unconverged(
        "the iteration for the equilibrium did not converge; smooth any kink of F there, or give equilibrium a guess"
    )


def _free_energy_change(old: Reference, new: Reference) -> float:
    """Return the change of 𝓕/D, by Simpson's rule on the line between the masses. It needs no value of F."""
    energy, field = old.energy, old.energy.mean_field
    mean_field = (field(old.mass) + 4 * field((old.mass + new.mass) / 2) + field(new.mass)) / 6
    entropy = new.mass @ (new.log_mass - old.log_mass)
    if energy.crowding:  # which counts with the entropy, less its tangent
        tangent = (new.mass - old.mass) @ energy.crowding.potential(energy.log_density(old.log_mass))
        entropy += energy.local_value(new.mass) - energy.local_value(old.mass) - tangent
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


def imbalance(reference: Reference) -> Array:
    """Return field(m) − w, less its mean."""
    residual = reference.energy.mean_field(reference.mass) - reference.w
    return np.asarray(residual - residual @ reference.weights)
