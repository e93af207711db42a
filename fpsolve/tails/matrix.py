"""The far behaviour under a matrix of diffusion or mobility. It is known exactly for a linear force."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.errors import InputError
from fpsolve.formula.growth import Bracket
from fpsolve.model.laws import Gaussian, Law
from fpsolve.model.matrices import MATRIX, diffusion_at, matrix_of
from fpsolve.model.problem import Problem
from fpsolve.space.extent import directions
from fpsolve.space.grid import Domain, Measure
from fpsolve.tails.driven import UNDAMPED, WIDTH_DOUBT, DrivenTails, force, linear_part, stand_in
from fpsolve.tails.kinetic import KineticTails
from fpsolve.tails.tails import Tails, is_constant
from fpsolve.tails.widths import covariance_flow, gaussian_widths, is_steep
from fpsolve.terms.energy import Sum
from fpsolve.terms.potential import Potential

FLAT = 1e-10  # the least eigenvalue of a matrix of correlations, below which the noise misses a direction
FAR = (1e3, 1e4)  # radii at which the growth of the diffusion is read
GROWING, LIGHT = 1.5, 5.0  # factors between those radii: of a diffusion that grows, and of −log m in a light tail
NO_LIMIT = f"{MATRIX} gives a driven flow its limit only under a linear force; try equilibrium(problem)"
HEAVY_TAILS = f"on grids {MATRIX} needs light tails: a start that has them, and a pull that outgrows the noise"


def _plain(problem: Problem) -> Problem:
    """Return the problem with the typical size of its diffusion in place of the matrix."""
    plain = copy(problem)
    plain.diffusion_tensor = plain.mobility = None
    return plain


def linear_force(problem: Problem, domain: Domain) -> tuple[Array, Array] | None:
    """Return B and c if the matrix is constant, and the force is c − Bx."""
    if (tensor := problem.diffusion_tensor or problem.mobility) and tensor.varies_in_space:
        return None
    if not (tensor and problem.mobility):
        return linear_part(_plain(problem), domain)
    pushed, pulled, mobility = _plain(problem), _plain(problem), tensor(*domain.centre[:, None])[0]
    pushed.energy, pulled.drift = Sum(()), ()
    push = linear_part(pushed, domain) if problem.drift else (0 * mobility, 0 * mobility[0])
    pull = linear_part(pulled, domain)
    return push and pull and (push[0] + mobility @ pull[0], push[1] + mobility @ pull[1])


def is_gaussian(problem: Problem) -> bool:
    """Return whether a constant diffusion that differs between the axes meets a linear force."""
    tensor = problem.diffusion_tensor
    if tensor is None or not tensor.dimension or problem.timed or tensor.depends_on_law or not problem.conserves_mass:
        return False
    return linear_force(problem, problem.domain_in(tensor.dimension)) is not None


def steady_gaussian(problem: Problem, domain: Domain) -> Gaussian | None:
    """Return the law with BΣ + ΣBᵀ = 2D, if the force is linear, every mode decays, and the noise reaches them all."""
    from scipy.linalg import solve_continuous_lyapunov

    if (linear := linear_force(problem, domain)) is None:
        return None
    if np.linalg.eigvals(B := linear[0]).real.min() <= UNDAMPED * abs(B).max():
        return None
    covariance = solve_continuous_lyapunov(B, 2 * diffusion_at(problem, *domain.centre[:, None])[0])
    covariance, variances = (covariance + covariance.T) / 2, covariance.diagonal()
    if variances.min() < FLAT**2 * variances.max():
        return None
    least = np.linalg.eigvalsh(covariance / np.sqrt(np.outer(variances, variances)))[0]
    return Gaussian(np.linalg.solve(*linear), covariance) if least > FLAT else None


def matrix_stand_in(problem: Problem, domain: Domain) -> Problem:
    """Return a gradient flow whose equilibrium lies about where the steady state does."""
    result = _plain(problem)
    if not problem.driven:
        return result
    if linear_force(problem, domain) is None:
        return stand_in(result, domain)
    law = steady_gaussian(problem, domain)
    result.drift = ()
    result.energy = Potential(lambda *x: -problem.diffusion * law.log_density(domain, *x) if law else 0.0)
    return result


@np.errstate(all="ignore")
def require_light(tails: Tails, problem: Problem) -> None:
    """Refuse tails like a power. A noise that grows far out makes them, unless the pull grows faster."""
    if matrix_of(problem) and tails.heavy:
        raise InputError(HEAVY_TAILS)
    domain, tensor = tails.domain, problem.diffusion_tensor
    if tensor is None or not tensor.varies_in_space:
        return
    units = directions(domain.dimension, 3).T * domain.is_unbounded[:, None]
    units, sizes, depths = units[:, units.any(axis=0)], [], []
    for x in (domain.centre[:, None] + radius * units for radius in FAR):
        sizes.append(np.trace(tensor(*x), axis1=1, axis2=2))
        depths.append(-(force(_plain(problem), tails.measures[-1], x) * x).sum(axis=0) / sizes[-1])
    grows = ~(sizes[1] <= GROWING * sizes[0].max())
    if (grows & ~((depths[0] > 0) & (depths[1] > LIGHT * depths[0]))).any():
        raise InputError(HEAVY_TAILS)


class MatrixTails(DrivenTails):
    """The tails of a driven flow. Under a linear force they follow from the covariance."""

    def __init__(
        self, problem: Problem, domain: Domain, box: Array, origin: Array, measures: Sequence[Measure], law: Law | None
    ) -> None:
        self.given, self.linear, self.limit = problem, linear_force(problem, domain), steady_gaussian(problem, domain)
        Tails.__init__(self, matrix_stand_in(problem, domain), domain, box, origin, measures, law)
        self.exact = self.linear is not None and not problem.timed
        require_light(self, problem)

    @property
    def may_settle(self) -> bool:
        """Only a Gaussian steady state is known far enough out to measure a flow against."""
        return self.exact and self.confined

    @property
    def refusal(self) -> str:
        return super().refusal if self.exact else NO_LIMIT

    @property
    def heavy(self) -> bool:
        """A stand-in that does not confine, as that of an oscillator, says nothing of the steady state."""
        return super().heavy and (self.law is not None or self.confined)

    def own_widths(self, times: Array) -> Bracket:
        if self.linear is None or self.limit is None or self.law is None:
            return Tails.own_widths(self, times)
        if not (is_steep(self.a) or isinstance(self.law, Gaussian)):
            return self.rough_widths(times, steady=True, linear=True)
        start = self.law.covariance if isinstance(self.law, Gaussian) else 0 * self.limit.covariance
        w = np.maximum(covariance_flow(self.linear[0], start, self.limit.covariance, times), 0.0)
        return Bracket(w * (1 - WIDTH_DOUBT), w * (1 + WIDTH_DOUBT))

    def finite_norms(self, times: Array, rows: Indices, p: Array) -> tuple[Mask, Mask]:
        if self.exact:
            return super().finite_norms(times, rows, p)
        return (p > 0) & (p <= 1), np.zeros(len(p), dtype=bool)

    def origins(self, times: Array, p: Array, depth: float, turning: bool = False) -> Array | None:
        """Return boxes around the bulk of ∫h₀ᵖ dm∞, since the stand-in does not say how fast a start is forgotten."""
        return super().origins(0 * times, p, depth / 2, turning)


class MobilityTails(KineticTails):
    """The tails of a gradient flow with a full mobility. Only a constant one tells how fast they relax."""

    def __init__(
        self, problem: Problem, domain: Domain, box: Array, origin: Array, measures: Sequence[Measure], law: Law | None
    ) -> None:
        super().__init__(_plain(problem), domain, box, origin, measures, law)
        self.given = problem

    @property
    def doubt(self) -> str:
        return "the start's tails differ from the equilibrium's, so the norm may be infinite; try 0 < p < 1"

    @np.errstate(all="ignore")
    def own_widths(self, times: Array) -> Bracket:
        assert self.given.mobility is not None
        steady, constant = is_constant(self._pulls), not self.given.mobility.varies_in_space
        if steady and constant and len(self.domain.free) == self.domain.dimension:
            spread = diffusion_at(self.given, *self.domain.centre[:, None])[0]
            if (exact := gaussian_widths(self.rays, self.a, self.b, times, lambda B: spread @ B)) is not None:
                return exact
        linear = constant and bool((abs(self.b.power - 2) <= self.b.doubt).all())
        return self.rough_widths(times, steady and self.confined, linear)
