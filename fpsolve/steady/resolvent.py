"""The rates of least real part about a steady state on one grid, however fast their modes turn.

Arnoldi's method on (A − iy)⁻¹ finds all rates in a disc about iy. Discs are laid along the imaginary axis until
they cover the whole strip in which a slow rate can lie.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpsolve.arrays import Array
from fpsolve.discrete.reference import Reference, responses
from fpsolve.errors import ConvergenceError
from fpsolve.kernels.relaxing import add_response
from fpsolve.output.progress import pulse
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.euler import positive_factors
from fpsolve.schemes.march import links_of
from fpsolve.steady.driven import Chain, log_bernoulli

Complex = NDArray[np.complex128]
MOST_MODES, MOST_DISCS = 320, 200
APART = 0.2  # a relative gap that the error of a grid does not close
SHARP, GLANCE = 1e-12, 3e-3  # Arnoldi's tolerance: for rates, and for seeing that a disc holds no slow one
BLUR = 0.05  # how far a rate may be from where a glance puts it, as a share of its distance
ROOM = 1.3  # the least radius of a disc, in widths of the strip
TOO_FAST = "the current turns too fast to tell which rates are the slowest; ask for fewer"


class Linearised:
    """The matrix A of u′ = −Au, for u = δm/√m about a steady state.

    The scheme carries the masses F₊ and F₋ over a link, and so diffuses by (F₊ + F₋)/2, which in a fast current is
    far more than D does. Here their logarithmic mean S takes that place, and the current J = F₊ − F₋ is kept.
    """

    def __init__(self, reference: Reference) -> None:
        self.reference, self.root = reference, np.exp(reference.log_mass / 2)
        chain = Chain(links_of(reference))
        self.ahead, self.imbalance = chain.targets[0], chain.links.imbalance  # log(F₋/F₊), so J = −S × imbalance
        self.log_mean = chain.log_rates[0] + reference.log_mass - log_bernoulli(self.imbalance)

    @cached_property
    def matrix(self) -> Any:
        """A without the mean field."""
        from scipy.sparse import csc_array

        logs, here = self.reference.log_mass, np.broadcast_to(np.arange(len(self.root)), self.ahead.shape)
        entries = []
        for source, target, way in ((here, self.ahead, -1), (self.ahead, here, 1)):
            share = 1 + way * self.imbalance / 2  # of S, that goes this way
            entries.append((share * np.exp(self.log_mean - logs[source]), source, source))
            entries.append((-share * np.exp(self.log_mean - (logs[source] + logs[target]) / 2), target, source))
        values, rows, columns = (np.ravel(part) for part in zip(*entries, strict=True))
        return csc_array((values, (rows, columns)), (len(logs), len(logs)))

    def fastest_turn(self, edge: float) -> float:
        """Return a bound on |Im λ| for the rates with Re λ ≤ edge.

        For a mode f = δm/m of norm one, Re λ = Σ S|Δf|² and |Im λ| ≤ Σ |J| |f| |Δf|. By Cauchy and Schwarz,
        (Im λ)² ≤ Re λ · max Σ J²/(S(mᵢ + mⱼ)) over the links of a cell, which is Re λ · max v²/D for the speed v.
        A mean field can undo the damping, which leaves only the norm of the skew part of A.
        """
        skew = float(abs(self.matrix - self.matrix.T).sum(axis=0).max()) / 2
        if self.reference.energy.has_field:
            return skew
        logs = self.reference.log_mass
        squares = self.imbalance**2 * np.exp(self.log_mean - np.logaddexp(logs, logs[self.ahead]))
        at_cells = squares.sum(axis=0) + np.bincount(self.ahead.ravel(), squares.ravel(), len(logs))
        return min(skew, float(np.sqrt(abs(edge) * at_cells.max())))

    def nearest(self, count: int, height: float = 0.0, tolerance: float = SHARP) -> tuple[Complex, Array]:
        """Return the rates nearest to i × height, and where each lives."""
        from scipy.sparse.linalg import eigs

        size = len(self.root)
        shift: Any = self.reference.energy.diffusion / float(np.sum(np.diff(self.reference.grid.box) ** 2))
        shift = shift - 1j * height if height else shift
        start = np.random.default_rng(0).standard_normal(size).astype(type(shift))
        values, vectors = eigs(self._inverse(shift), min(count, size - 3), v0=start, tol=tolerance)
        return 1 / values - shift, abs(vectors.T) ** 2

    def _inverse(self, shift: Any) -> Any:
        """Return (A + shift)⁻¹ on changes of mass zero. The mean field enters by an inner iteration."""
        from scipy.sparse import csc_array, eye_array
        from scipy.sparse.linalg import LinearOperator, gmres

        reference, root, size = self.reference, self.root, len(self.root)
        factors = positive_factors(csc_array(self.matrix + shift * eye_array(size)))

        def operator(action: Callable[[Array], Array]) -> Any:
            return LinearOperator((size, size), action, dtype=type(shift))

        def bare(u: Array) -> Array:
            u = factors.solve(u - root * (root @ u))
            return np.asarray(u - root * (root @ u))

        def push(u: Array) -> Array:
            if np.iscomplexobj(u):
                return np.asarray(push(u.real) + 1j * push(u.imag))
            return root * pushed(
                reference, np.zeros(size), responses(reference.energy, reference.mass, (root * u)[None])[0]
            )

        def whole(u: Array) -> Array:
            coupled = operator(lambda v: v - bare(push(v)))
            return np.asarray(gmres(coupled, bare(u), rtol=1e-10, restart=60, maxiter=2)[0])

        return operator(whole if reference.energy.has_field else bare)


def pushed(reference: Reference, phi: Array, field: Array) -> Array:
    """Return the change of φ′ that is linear in a change of U/D, by a central difference."""
    links, size = links_of(reference), len(phi)
    change = np.zeros(size)
    add_response(
        links, phi, field.copy(), change, np.empty(size), np.empty((0, *links.rate.shape)), np.empty((2, size))
    )
    return change


class Disc(NamedTuple):
    """The `rates` nearest to i × `height`."""

    height: float
    rates: Complex

    @property
    def radius(self) -> float:
        return float(abs(self.rates - 1j * self.height).max())

    def half_chord(self, edge: float) -> float:
        """Return how far up and down the disc surely covers the strip |Re λ| ≤ |edge|."""
        return float(np.sqrt(max(((1 - BLUR) * self.radius) ** 2 - edge**2, 0.0)))


def slowest_rates(reference: Reference, count: int) -> tuple[Complex, Disc]:
    """Return the `count` rates of least real part with those close behind, ascending, and the disc about zero."""
    flow = Linearised(reference)

    def edge_of(rates: Complex) -> float:
        last = np.sort(rates.real)[:count][-1]
        return float(last + APART * abs(last) + 1e-9 * abs(rates).max())

    first = Disc(0.0, flow.nearest(count + 8 + 8 * reference.energy.has_field)[0])
    if first.radius <= ROOM * abs(edge_of(first.rates)):
        first = _disc(flow, 0.0, 2 * len(first.rates), edge_of(first.rates), SHARP)
    covered = stride = first.half_chord(edge := edge_of(first.rates))
    found = first.rates[abs(first.rates.imag) <= covered]
    for _ in range(MOST_DISCS):
        pulse()
        edge = min(edge, edge_of(found)) if len(found) >= count else edge
        if covered >= flow.fastest_turn(edge):
            kept = found[found.real <= edge]
            return kept[np.argsort(kept.real)], first
        disc = _disc(flow, height := covered + stride / 2, 4, edge, GLANCE)
        if (disc.rates.real - BLUR * abs(disc.rates - 1j * height) <= edge).any():
            disc = _disc(flow, height, len(disc.rates), edge, SHARP)
        stride = disc.half_chord(edge)
        if height - stride <= covered:  # or else there is a gap, and the next disc is laid nearer
            new = disc.rates[(covered < disc.rates.imag) & (disc.rates.imag <= height + stride)]
            found, covered = np.concatenate([found, new, new.conj()]), height + stride
    raise ConvergenceError(TOO_FAST)


def _disc(flow: Linearised, height: float, asked: int, edge: float, tolerance: float) -> Disc:
    """Return a disc that is wider than the strip, or else holds all the rates that the grid has."""
    while asked <= MOST_MODES:
        disc = Disc(height, flow.nearest(asked, height, tolerance)[0])
        if disc.radius > ROOM * abs(edge) or len(disc.rates) < asked:
            return disc
        asked *= 2
    raise ConvergenceError(TOO_FAST)
