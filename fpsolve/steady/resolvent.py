"""The rates of least real part about a steady state on one grid, however fast their modes turn.

Arnoldi's method on (A − iy)⁻¹ finds all rates in a disc about iy. Discs are laid along the imaginary axis until
they cover the whole strip in which a slow rate can lie. A mean field gets more discs, for fast growth.
"""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import applied
from fpsolve.discrete.felt import felt_of
from fpsolve.discrete.reference import LINEAR, Reference, mean_responses
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.field import Field
from fpsolve.kernels.motions.relaxing import Levers, add_response, link_changes
from fpsolve.output.progress import pulse
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.chain import both_ways, generator, positive_factors
from fpsolve.schemes.march import links_of
from fpsolve.steady.arnoldi import GLANCE, Complex, largest_eigenpairs
from fpsolve.steady.attractor import diffusion_time
from fpsolve.steady.driven import Chain, levers_of, log_bernoulli

MOST_MODES, MOST_DISCS = 320, 200
APART = 0.2  # a relative gap that the error of a grid does not close
SHARP = 1e-12  # Arnoldi's tolerance for rates
BLUR = 0.05  # how far a rate may be from where a glance puts it, as a share of its distance
ROOM = 1.3  # the least radius of a disc, in widths of the strip
SPARE = 8  # rates beyond those wanted in the first disc, and as many again under a mean field
FEW = 4  # rates that a further disc starts with
TIED = 1e-9  # a relative gap that is round-off
PROBES, SAFETY = 32, 2.0  # so many random vectors underestimate a norm by this factor with a chance below 1e-5
FASTER = 4.0  # than the root mean square of such modes: the most that one strong enough to grow is taken to turn
INNER = 0.9  # the share of the first disc whose growth rates are taken from it
OFF_AXIS = 1e-6  # in radii of the first disc: a line near the imaginary axis, on which no symmetry puts a rate
SOLVED, USABLE = 1e-10, 1e-6  # the relative residuals that the inner iteration aims for, and must reach
RESTART, CYCLES = 60, 2  # of that iteration, for each species
FULL_UP_TO = 900  # cells, on which one response for each costs less than that iteration
TOO_FAST = "the modes turn too fast or crowd too closely to tell which rates are the slowest; ask for fewer"
TOO_STRONG = "the mean field is too strong for the iteration that finds the rates"


class Linearised:
    """The matrix A of u′ = −Au, for u = δm/√m about a steady state of one or several species.

    The scheme carries the masses F₊ and F₋ over a link, and so diffuses by (F₊ + F₋)/2, which in a fast current is
    far more than D does. Here their logarithmic mean S takes that place, and the current J = F₊ − F₋ is kept.
    """

    def __init__(self, reference: Reference) -> None:
        self.reference, self.root = reference, np.exp(reference.log_mass / 2)
        self.state = reference  # about which the mean field is linearised
        self.species = len(self.root) // reference.grid.size
        chain = Chain(links_of(reference))
        self.links, self.targets, self.ahead = chain.links, chain.targets, chain.targets[0]
        self.imbalance = chain.links.imbalance  # log(F₋/F₊), so J = −S × imbalance
        self.log_mean = chain.log_rates[0] + reference.log_mass - log_bernoulli(self.imbalance)

    @cached_property
    def matrix(self) -> Any:
        """A without the mean field. A link carries S ± J/2 each way."""
        logs, targets = self.reference.log_mass, self.targets
        shares = both_ways(targets, 1 - self.imbalance / 2, 1 + self.imbalance / 2)
        log_mean = both_ways(targets, self.log_mean, self.log_mean)
        rates, scaled = (shares * np.exp(log_mean - scale) for scale in (logs, (logs + logs[targets]) / 2))
        matrix = generator(targets, rates, scaled)
        return (matrix + self.local_part).tocsc() if self.state.energy.crowding else matrix

    @cached_property
    def stiffness(self) -> Array:
        """The s of the local terms."""
        energy = self.state.energy
        assert energy.crowding is not None
        return energy.crowding.stiffness(energy.log_density(self.state.log_mass))

    @cached_property
    def local_part(self) -> Any:
        """The local terms' share of A. They shift U/D by s δm/m, whose jump over a link drives S D/a times as much."""
        logs, targets = self.reference.log_mass, self.targets
        log_mean, gain = (both_ways(targets, one, one) for one in (self.log_mean, self.levers.gain))
        rates = (gain * np.exp(log_mean - scale) for scale in (logs, (logs + logs[targets]) / 2))
        return generator(targets, *rates) * self.stiffness

    @cached_property
    def coupling(self) -> float:
        """A bound on how far the mean field K moves a rate.

        Without a current A = GᵀG(1 + K), where G takes √S times the jump over each link. Its rates are those of
        GGᵀ + GKGᵀ, and so within ‖GKGᵀ‖ of the positive axis; a current is taken to move them only along the imaginary
        one. Random vectors z give the Frobenius norm, whose square is the mean of |GKGᵀz|².
        """
        if not self.reference.energy.has_field:
            return 0.0
        rng, root_mean, squares = np.random.default_rng(0), np.exp(self.log_mean / 2), 0.0
        for _ in range(PROBES):
            flux = root_mean * rng.standard_normal(root_mean.shape)
            change = (np.take_along_axis(flux, self.targets[1], axis=1) - flux).sum(axis=0)
            squares += ((root_mean * self._pushes(change)) ** 2).sum()
        return SAFETY * float(np.sqrt(squares / PROBES))

    @cached_property
    def skew(self) -> float:
        """The norm of the skew part of A, which is the current's."""
        return float(abs(self.matrix - self.matrix.T).sum(axis=0).max()) / 2

    @cached_property
    def field_turn(self) -> float:
        """About the fastest that the current turns a mode that the mean field drives. Only those can grow."""
        rng, turning = np.random.default_rng(0), (self.matrix - self.matrix.T) / 2
        driven = np.array([self._response(rng.standard_normal(len(self.root))) for _ in range(FEW)])
        typical = np.linalg.norm(turning @ driven.T) / (np.linalg.norm(driven) + 1e-300)
        return min(self.skew, FASTER * float(typical))

    def fastest_turn(self, edge: float) -> float:
        """Return a bound on |Im λ| for the rates with Re λ ≤ edge.

        For a mode f = δm/m of norm one, Re λ = Σ S|Δf|² and |Im λ| ≤ Σ |J| |f| |Δf|. By Cauchy and Schwarz,
        (Im λ)² ≤ Re λ · max Σ J²/(S(mᵢ + mⱼ)) over the links of a cell, which is Re λ · max v²/D for the speed v.
        A mean field can undo the damping, which leaves only the norm of the skew part of A, and the coupling.
        """
        if self.reference.energy.has_field:
            return self.skew + self.coupling
        logs = self.reference.log_mass
        squares = self.imbalance**2 * np.exp(self.log_mean - np.logaddexp(logs, logs[self.ahead]))
        at_cells = squares.sum(axis=0) + np.bincount(self.ahead.ravel(), squares.ravel(), len(logs))
        return min(self.skew, float(np.sqrt(abs(edge) * at_cells.max())))

    def nearest(self, count: int, centre: complex = 0.0, tolerance: float = SHARP) -> tuple[Complex, Array]:
        """Return the rates nearest to a centre, and in which cells each lives."""
        size = len(self.root)
        shift: Any = 1 / diffusion_time(self.reference) - (complex(centre) if centre.imag else float(centre.real))
        count = min(count, size - self.species - 2)
        repeats = self.species > 1 or self.reference.grid.dimension > 1  # by a symmetry
        values, vectors = largest_eigenpairs(self._inverse(shift), size, type(shift), count, tolerance, repeats)
        return 1 / values - shift, (abs(vectors.T) ** 2).reshape(len(values), self.species, -1).sum(axis=1)

    def _inverse(self, shift: Any) -> Callable[[Array], Array]:
        """Return (A + shift)⁻¹ on changes that keep the mass of each species.

        The mean field enters by GMRES, or on few cells as a full matrix.
        """
        from scipy.linalg import lu_factor, lu_solve
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import LinearOperator, gmres

        size, roots = len(self.root), self.root.reshape(self.species, -1)

        def massless(u: Array) -> Array:
            rows = u.reshape(roots.shape)
            return np.ravel(rows - roots * (roots * rows).sum(axis=1, keepdims=True))

        if self.reference.energy.has_field and size <= FULL_UP_TO:
            full = lu_factor(self._full + shift * np.eye(size), overwrite_a=True, check_finite=False)
            return lambda u: massless(lu_solve(full, massless(u), check_finite=False))
        factors = positive_factors(self.matrix + shift * eye_array(size))

        def bare(u: Array) -> Array:
            return massless(factors.solve(massless(u)))

        coupled = LinearOperator((size, size), lambda v: v - bare(self._response(v)), dtype=type(shift))

        def whole(u: Array) -> Array:
            target = bare(u)
            v, failed = gmres(coupled, target, rtol=SOLVED, restart=RESTART * self.species, maxiter=CYCLES)
            if failed and np.linalg.norm(coupled @ v - target) > USABLE * np.linalg.norm(target):
                raise ConvergenceError(TOO_STRONG)
            return np.asarray(v)

        return whole if self.reference.energy.has_field else bare

    @cached_property
    def _full(self) -> Array:
        """A with the mean field, which answers to changes that keep the mass of each species."""
        roots = (np.eye(self.species)[..., None] * self.root.reshape(self.species, -1)).reshape(self.species, -1)
        responses = np.array([self._response(u) for u in np.eye(len(self.root)) - roots.T @ roots]).T
        return np.asarray(self.matrix.toarray() - responses + roots.T @ (roots @ responses))

    @cached_property
    def levers(self) -> Levers:
        return levers_of(self.state)

    @cached_property
    def _felt(self) -> tuple[Field, int]:
        felt = felt_of(self.state.energy)
        return felt.about(self.state.mass), felt.size

    def _changes(self, change: Array) -> Array:
        """Return the changes of the links that are linear in a change of mass."""
        mass, (field, size) = self.state.mass, self._felt
        shift = mean_responses(self.state.energy, mass, change[None], mass)[0]
        felt = applied(field, LINEAR * change, size) if size else np.empty(0)
        return link_changes(self.links, self.levers, LINEAR * shift, felt) / LINEAR

    def _pushes(self, change: Array) -> Array:
        """Return the changes of z alone that would move as much mass."""
        push, *ratio = self._changes(change)
        return np.asarray(push + (self.imbalance - self.links.drift) * ratio[0] if ratio else push)

    def _response(self, u: Array) -> Array:
        """Return the part of u′ that is due to the mean field."""
        if np.iscomplexobj(u):
            return np.asarray(self._response(u.real) + 1j * self._response(u.imag))
        phi, change = np.zeros((2, len(u)))
        add_response(self.links, self.levers.share, self._changes(self.root * u), phi, change)
        return np.asarray(self.root * change)


@singledispatch
def linearised(reference: Reference) -> Linearised:
    """Return the flow linearised about a steady state of any kind."""
    return Linearised(reference)


class Disc(NamedTuple):
    """The `rates` nearest to a `centre`."""

    centre: complex
    rates: Complex

    @property
    def radius(self) -> float:
        return float(abs(self.rates - self.centre).max())

    def half_chord(self, edge: float) -> float:
        """Return how far up and down a disc about the imaginary axis surely covers the strip |Re λ| ≤ |edge|."""
        return float(np.sqrt(max(((1 - BLUR) * self.radius) ** 2 - edge**2, 0.0)))


def slowest_rates(reference: Reference, count: int, flow: Linearised | None = None) -> tuple[Complex, Disc]:
    """Return the `count` rates of least real part with those close behind, ascending, and the disc about zero."""
    flow = flow or linearised(reference)
    first = Disc(0.0, flow.nearest(count + SPARE * (1 + reference.energy.has_field))[0])
    growing, least = np.empty(0, dtype=complex), -np.inf
    # Growth near zero shows in the first disc, and growth within the strip in the discs along the axis.
    outside_strip = flow.coupling > abs(_edge(first.rates, count))
    if flow.coupling > first.radius or (outside_strip and flow.field_turn > first.radius):
        least = -OFF_AXIS * first.radius
        growing = _growing(flow, first, least)
    if len(growing) >= count:
        return _up_to(growing, _edge(growing, count)), first

    def with_growing(rates: Complex) -> Complex:
        return np.concatenate([growing, rates[rates.real >= least]])

    if first.radius <= ROOM * abs(edge := _edge(with_growing(first.rates), count)):
        first = _disc(flow, 0.0, 2 * len(first.rates), ROOM * abs(edge), SHARP)
    covered = stride = first.half_chord(edge := _edge(with_growing(first.rates), count))
    found = with_growing(first.rates[abs(first.rates.imag) <= covered])
    for _ in range(MOST_DISCS):
        pulse()
        edge = min(edge, _edge(found, count)) if len(found) >= count else edge
        if covered >= flow.fastest_turn(edge):
            return _up_to(found, edge), first
        height = covered + stride / 2
        disc = _disc(flow, 1j * height, FEW, ROOM * abs(edge), GLANCE)
        if (disc.rates.real - BLUR * abs(disc.rates - disc.centre) <= edge).any():
            disc = _disc(flow, disc.centre, len(disc.rates), ROOM * abs(edge), SHARP)
        stride = disc.half_chord(edge)
        if height - stride <= covered:  # or else there is a gap, and the next disc is laid nearer
            new = disc.rates[(covered < disc.rates.imag) & (disc.rates.imag <= height + stride)]
            new = new[new.real >= least]
            found, covered = np.concatenate([found, new, new.conj()]), height + stride
    raise ConvergenceError(TOO_FAST)


def in_order(rates: Complex, errors: Array | float) -> Indices:
    """Return the order by real part. Real parts that agree within their errors go by |Im λ|, and then by Im λ."""
    order = np.argsort(rates.real)
    rates, slack = rates[order], np.broadcast_to(errors, rates.shape)[order]
    ties = np.cumsum(np.diff(rates.real, prepend=-np.inf) > slack + np.roll(slack, 1))
    by_turn = np.lexsort((abs(rates.imag), ties))
    turns, slack = abs(rates.imag[by_turn]), slack[by_turn]
    steps = (np.diff(ties[by_turn], prepend=0) > 0) | (np.diff(turns, prepend=0.0) > slack + np.roll(slack, 1))
    return np.asarray(order[by_turn][np.lexsort((rates.imag[by_turn], np.cumsum(steps)))])


def _growing(flow: Linearised, first: Disc, least: float) -> Complex:
    """Return all rates with Re λ < least. They have Re λ ≥ −c and |Im λ| ≤ field_turn + c, for the coupling c.

    Squares are stacked on that strip, and each is searched by the disc through its corners.
    """
    side, found = max(flow.coupling, first.radius), [first.rates[:0]]
    squares = math.ceil((flow.field_turn + flow.coupling) / side - TIED)
    if squares > MOST_DISCS:
        raise ConvergenceError(TOO_FAST)
    for k in range(squares):
        pulse()
        centre, radius = side * complex(-0.5, k + 0.5), side / math.sqrt(2)
        seen = _disc(flow, centre, FEW, radius, GLANCE).rates
        inside = abs(seen - centre) < radius
        if (inside & (seen.real < BLUR * radius)).any():
            rates = flow.nearest(int(inside.sum()), centre)[0]
            found.append(rates[np.maximum(rates.imag // side, 0) == k])
    far = np.concatenate(found)
    far = far[abs(far) > INNER * first.radius]
    real, upper = far[abs(far.imag) <= -least], far[far.imag > -least]
    rates = np.concatenate([first.rates[abs(first.rates) <= INNER * first.radius], real.real, upper, upper.conj()])
    return np.asarray(rates[rates.real < least])


def _edge(rates: Complex, count: int) -> float:
    """Return the real part up to which a rate could overtake one of the slowest `count` on a finer grid."""
    last = np.sort(rates.real)[:count][-1]
    return float(last + APART * abs(last) + TIED * abs(rates).max())


def _up_to(rates: Complex, edge: float) -> Complex:
    kept = rates[rates.real <= edge]
    return np.asarray(kept[np.argsort(kept.real)])


def _disc(flow: Linearised, centre: complex, asked: int, radius: float, tolerance: float) -> Disc:
    """Return a disc with more than some radius, or else with all the rates that the grid has."""
    while asked <= MOST_MODES:
        disc = Disc(centre, flow.nearest(asked, centre, tolerance)[0])
        if disc.radius > radius or len(disc.rates) < asked:
            return disc
        asked *= 2
    raise ConvergenceError(TOO_FAST)
