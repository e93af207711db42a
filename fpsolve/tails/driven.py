"""The far behaviour of a driven problem, read from a gradient flow that pulls inwards as strongly."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from fpsolve.arrays import Array, Indices, Mask
from fpsolve.formula.functions import Function
from fpsolve.formula.growth import LAST_OCTAVE, Bracket
from fpsolve.model.diffusion import trial_law
from fpsolve.model.laws import Gaussian, Law
from fpsolve.model.mobility import on_axes, varies
from fpsolve.model.problem import Problem
from fpsolve.space.extent import directions
from fpsolve.space.grid import Domain, Measure
from fpsolve.tails.depth import along_rays, diffusion_powers, has_field, is_diagonal, largest_diffusion
from fpsolve.tails.far_field import UNCONFINED, formulas_of
from fpsolve.tails.tails import NO_GAIN, Tails
from fpsolve.tails.waves import with_faded_waves
from fpsolve.tails.widths import covariance_flow, is_steep
from fpsolve.terms.energy import Sum
from fpsolve.terms.local import local_terms
from fpsolve.terms.potential import Potential

UNSHOWN = "no steady state is certain, since the force does not pull inwards on all sides; try equilibrium(problem)"
UNKNOWN_TAILS = "the tails under this drift are not known well enough to tell whether the norm is finite"
PANELS = LAST_OCTAVE // 2 + 2
NODES = 6  # of Gauss's rule on a panel, which is exact below twice that degree
FIT_SIZES, FIT_POINTS = (
    (1.0, 30.0),
    8,
)  # a force is fitted on a small and a large cloud, of so many points for each axis
MISFIT = 1e-11  # relative: the round-off of such a fit. Two fits may differ by ten times as much
UNDAMPED = 1e-9  # of |A|: a rate that the fit cannot tell from zero
WIDTH_DOUBT = 1e-8  # relative, in a width that follows from the fitted A
FAR, LIGHT = np.geomspace(1e4, 1e13, 10), 1e3  # distances, and the power by which light tails fall at all of them
SUPERLINEAR = 2.1  # the power of the work beyond which a pull clearly grows faster than linearly
# Under inexact tails a mean is certain only if log|f| grows below these powers: at a finite time, and in the limit.
SAFE_POWER, SAFE_POWER_AT_LIMIT = 1.5, 0.3


def force(problem: Problem, m: Measure, x: Array) -> Array:
    """Return b − A∇U[m] at the columns of x, for a diagonal mobility A. Local terms count as diffusion."""
    terms = problem.energy.terms()
    energy = Sum([pair for pair in terms if not local_terms([pair])]) if local_terms(terms) else problem.energy
    gradient = np.array(energy.gradient(m, *x))
    pull = on_axes(problem, *x) * gradient if problem.mobility else gradient
    return np.asarray(np.subtract([b(*x) for b in problem.drift] or 0.0, pull))


@np.errstate(all="ignore")
def linear_part(problem: Problem, domain: Domain) -> tuple[Array, Array] | None:
    """Return A and c if the force is c − Ax on the whole space, with the same A under every measure."""
    d = domain.dimension
    if len(domain.lines) < d or problem.mobility or any(f.degree is None for f in problem.functions):
        return None
    rng, fits = np.random.default_rng(0), []
    for size in FIT_SIZES:
        x = size * rng.standard_normal((d, FIT_POINTS * d))
        m = Measure(tuple(x[:, :2] * (size > 1)), np.full(2, 0.5), domain.periods)
        basis, forces = np.vstack([-x, np.ones(FIT_POINTS * d)]).T, force(problem, m, x).T
        fits.append(np.linalg.lstsq(basis, forces)[0])
        if not abs(basis @ fits[-1] - forces).max() <= MISFIT * abs(forces).max():
            return None
    A, other = (fit[:d].T for fit in fits)
    return (A, fits[0][d]) if abs(A - other).max() <= 10 * MISFIT * abs(A).max() else None


def steady_covariance(A: Array, diffusion: float) -> Array | None:
    """Solve AΣ + ΣAᵀ = 2D, if every mode of A decays."""
    from scipy.linalg import solve_continuous_lyapunov

    if np.linalg.eigvals(A).real.min() <= UNDAMPED * abs(A).max():
        return None
    return np.asarray(solve_continuous_lyapunov(A, 2 * diffusion * np.eye(len(A))))


def stand_in(problem: Problem, domain: Domain, closely: bool = False) -> Problem:
    """Return a gradient flow whose equilibrium lies about where the steady state does.

    Its potential is the work against the drift along rays in the free axes, which on a line is exact but for
    far waves. For a linear force it is that of the Gaussian steady state. Unless it must follow `closely`, a
    diffusion that varies little counts with its largest value.
    """
    if is_diagonal(problem):
        return (not closely and _at_largest_diffusion(problem, domain)) or along_rays(problem, domain)
    if not (problem.driven and problem.drift):
        return problem
    centre, free = domain.centre, domain.free
    # Panels that shrink towards the centre resolve the drift at every distance, however far out the ray ends.
    polynomial = not problem.mobility and all(b.degree is not None and b.degree < 2 * NODES for b in problem.drift)
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    drift = [with_faded_waves(b, domain, centre) for b in problem.drift]

    def work(*x: Array) -> Array:
        reach = max((np.nan_to_num(abs(x[k] - centre[k])).max(initial=1.0) for k in free), default=1.0)
        edges = np.append(0.0, 4.0 ** np.arange(0 if polynomial else -PANELS - int(np.log2(reach) / 2), 1))
        total = np.zeros(np.broadcast(*x).shape)
        for low, half in zip(edges, np.diff(edges) / 2, strict=False):
            s = (low + half * (nodes + 1)).reshape(-1, *[1] * total.ndim)
            point = np.broadcast_arrays(
                s, *(centre[k] + s * (q - centre[k]) if k in free else q for k, q in enumerate(x))
            )
            A = on_axes(problem, *point[1:]) if problem.mobility else np.ones(len(x))
            pulls = sum((drift[k](*point[1:]) / A[k] * (x[k] - centre[k]) for k in free), 0 * point[0])
            total -= half * np.tensordot(weights, pulls, 1)
        return total

    result = copy(problem)
    result.drift, result.energy = (), problem.energy + Potential(work)
    if domain.dimension > 1 and (linear := linear_part(problem, domain)):
        covariance = steady_covariance(linear[0], problem.diffusion)
        law = None if covariance is None else Gaussian(np.linalg.solve(*linear), (covariance + covariance.T) / 2)
        result.energy = Potential(lambda *x: -problem.diffusion * law.log_density(domain, *x) if law else 0.0)
    return result


@np.errstate(all="ignore")
def _at_largest_diffusion(problem: Problem, domain: Domain) -> Problem | None:
    """Return a stand-in with wider tails than the problem's, if these are so light that a factor decides nothing."""
    largest = largest_diffusion(problem, domain)
    if largest is None or problem.timed or problem.feels_law or formulas_of(problem) is None:
        return None
    steps = np.zeros((domain.dimension, len(units := directions(len(domain.free))), len(FAR)))
    steps[list(domain.free)] = units.T[..., None] * FAR
    x = np.array(domain.folded(list(domain.centre[:, None] + steps.reshape(len(steps), -1))))
    pulls = -(force(problem, trial_law(domain), x) * (x - domain.centre[:, None])).sum(axis=0)
    if not (pulls > LIGHT * largest).all():
        return None
    plain, result = copy(problem), copy(problem)
    plain.diffusion_tensor, plain.diffusion = None, largest
    result.drift, result.energy = (), stand_in(plain, domain).energy * (problem.diffusion / largest)
    return result


class DrivenTails(Tails):
    """The tails of the stand-in. They are `exact` on a line and for a linear force; otherwise little is claimed."""

    def __init__(
        self, problem: Problem, domain: Domain, box: Array, origin: Array, measures: Sequence[Measure], law: Law | None
    ) -> None:
        self.given = problem
        closely = domain.dimension == 1 and not has_field(problem)  # then the limit itself is known
        super().__init__(stand_in(problem, domain, closely), domain, box, origin, measures, law)
        self.linear = linear_part(problem, domain) if domain.dimension > 1 and not is_diagonal(problem) else None
        self.exact = not problem.timed and (self.linear is not None or (domain.dimension == 1 and not self.may_vary))
        self.exact &= not is_diagonal(problem) and not (problem.drift and varies(problem))

    @property
    def formulas(self) -> tuple[Function, ...] | None:
        return formulas_of(self.given)

    @property
    def doubt(self) -> str:
        return super().doubt if self.exact else UNKNOWN_TAILS

    @property
    def refusal(self) -> str:
        return UNCONFINED if self.exact else UNSHOWN

    @property
    def may_settle(self) -> bool:
        return self.confined

    @property
    def stiffness(self) -> Array:
        """For a diffusion a it is the growth of a|∇b|² that makes the rates discrete."""
        return np.asarray(super().stiffness + self._diffusion_power / 2)

    @property
    def pulls_from_infinity(self) -> bool:
        """Whether the pull a|∇b| clearly grows faster than linearly."""
        return bool((super().stiffness + self._diffusion_power > SUPERLINEAR).all())

    @property
    def _diffusion_power(self) -> Array | float:
        if not is_diagonal(self.given):
            return 0.0
        return diffusion_powers(self.given.given(self.measures[-1]), self.rays).low

    def require_confined(self) -> None:
        """Refuse only what is certain. Elsewhere the search for a box decides."""
        if self.exact:
            super().require_confined()

    def own_widths(self, times: Array) -> Bracket:
        """For a linear force, w follows from the covariance."""
        limit = None if self.linear is None else steady_covariance(self.linear[0], self.problem.diffusion)
        if self.linear is None or limit is None or self.law is None:
            return super().own_widths(times)
        if not (is_steep(self.a) or isinstance(self.law, Gaussian)):
            return self.rough_widths(times, steady=True, linear=True)
        start = self.law.covariance if isinstance(self.law, Gaussian) else 0 * limit
        w = np.maximum(covariance_flow(self.linear[0], start, limit, times), 0.0)
        return Bracket(w * (1 - WIDTH_DOUBT), w * (1 + WIDTH_DOUBT))

    def finite_norms(self, times: Array, rows: Indices, p: Array) -> tuple[Mask, Mask]:
        if self.exact:
            return super().finite_norms(times, rows, p)
        # A pull that grows faster than linearly forgets the start's tails at once.
        steep = not self.may_vary and self.pulls_from_infinity
        return (p > 0) & ((p <= 1) | (steep & (times[rows] > 0))), np.zeros(len(p), dtype=bool)

    def infinite_limit_mean(self, f: Function) -> float:
        return np.nan  # the work along rays is known too roughly to say that a mean diverges

    @np.errstate(all="ignore")
    def finite_mean(self, f: Function, times: Array) -> Mask:
        finite = super().finite_mean(f, times)
        if self.exact or (f.degree is not None and not self.heavy):
            return finite
        size = self.rays.magnitude(f)
        power = np.where(size.gain > NO_GAIN, size.power, 0.0).max()
        at_start = self.law is None or super().finite_mean(f, np.zeros(1))[0]
        return np.asarray(finite & at_start & (power < np.where(times < np.inf, SAFE_POWER, SAFE_POWER_AT_LIMIT)))
