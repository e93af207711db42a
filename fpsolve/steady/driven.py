"""The steady state of a drift on one grid. It has no formula, since it is out of detailed balance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.forcing import DrivenRegularity
from fpsolve.discrete.reference import Gains, Reference, Unconverged
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.flux import Links, jumps
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.euler import neighbours, positive_factors
from fpsolve.schemes.march import links_of, links_on

MEMORY, ITERATIONS = 12, 60  # of Anderson's method
RANGE = 1e-280  # masses below this are solved for again, relative to those found so far


class TooDeep(Unconverged):
    """Wells that exchange less mass than round-off adds to them."""


class DrivenReference(Reference):
    """A density given by its logarithm, with the `links` of the dynamics about it. `w` is its mean field."""

    def __init__(self, energy: DiscreteEnergy, logs: Array, links: Links, residual: float, is_steady: bool) -> None:
        super().__init__(energy, -energy.fixed - logs, residual, is_steady)
        self.w = energy(self.mass)
        self.links = links._replace(imbalance=links.drift + jumps(links.layout, self.log_mass))

    @cached_property
    def gains(self) -> Gains:
        """None: they belong to a free energy."""
        return Gains(np.empty(0), np.empty((0, self.grid.size)))


@links_of.register
def _(reference: DrivenReference) -> Links:
    return reference.links


def driven_links(energy: DiscreteEnergy, w: Array) -> Links:
    """Return the links at t = 0 under the mean field w: z = (the jump of U − ∫b) / D."""
    regularity, grid = energy.regularity, energy.grid
    assert isinstance(regularity, DrivenRegularity)
    links = links_on(energy, energy.fixed + w)
    return links._replace(drift=links.drift - regularity.work(grid)(0.0) / energy.diffusion)


def log_bernoulli(z: Array) -> Array:
    """Return log B(z), where B(z) = z / (eᶻ − 1)."""
    from scipy.special import exprel

    return np.asarray(-np.maximum(z, 0) - np.log(exprel(-abs(z))))


@dataclass(frozen=True)
class Chain:
    """The jumps of mass between cells, at the rates (D/Δx²) B(±z)."""

    links: Links

    @cached_property
    def targets(self) -> Indices:
        return np.asarray(neighbours(tuple(self.links.layout[:, 0])), dtype=np.int64)

    @cached_property
    @np.errstate(divide="ignore")
    def log_rates(self) -> Array:
        """To the next and to the previous cell, in shape (2, axes, cells)."""
        forward, back = (np.log(self.links.rate) + log_bernoulli(way * self.links.drift) for way in (1, -1))
        return np.array([forward, np.take_along_axis(back, self.targets[1], axis=1)])

    @cached_property
    def leaving(self) -> Array:
        return np.asarray(np.exp(self.log_rates).sum(axis=(0, 1)))

    def matrix(self, log_scale: Array, diagonal: Array | float = 0.0) -> Any:
        """Return A + diagonal, where u′ = −Au for u = m / scale. It is an M-matrix."""
        from scipy.sparse import csc_array, diags_array

        size = len(log_scale)
        moves = np.exp(np.minimum(self.log_rates + log_scale - log_scale[self.targets], 700))
        sources = np.broadcast_to(np.arange(size), moves.shape)
        arrivals = csc_array((moves.ravel(), (self.targets.ravel(), sources.ravel())), (size, size))
        return csc_array(diags_array(self.leaving + diagonal) - arrivals)

    def factors(self, log_scale: Array, diagonal: Array | float) -> Any:
        return positive_factors(self.matrix(log_scale, diagonal))

    def steady(self) -> tuple[Array, float]:
        """Return log m up to a constant, and its round-off, which is the same in the tails as in the bulk.

        Mass is fed in at the peak and drained there, which leaves the steady state as it is and A regular.
        """
        size = len(self.leaving)
        if len(self.links.layout) == 1:
            return self._steady_on_a_line(), 2e-16 * (size + abs(self.links.drift).sum())
        logs, drain = np.zeros(size), np.zeros(size)
        peak = int(self.factors(logs, 1e-11 * self.leaving.max()).solve(np.ones(size)).argmax())
        drain[peak] = self.leaving[peak]
        for _ in range(40):
            factors = self.factors(logs, drain)
            u = factors.solve(drain)
            if not (u >= 0).all() or not np.isfinite(u).all():
                break
            logs = logs + np.log(np.maximum(u, RANGE))
            if u.min() > RANGE:  # rounding the diagonal moves u by at most εA⁻¹(diagonal × u)
                if (noise := 2e-16 * float((factors.solve(self.leaving * u) / u).max())) > 0.01:
                    break
                return logs, noise
        raise TooDeep("the wells of the steady state are too deep for the digits of floats; raise D")

    def _steady_on_a_line(self) -> Array:
        """With ψ = Σz, return log of e^(−ψᵢ), times Σⱼ e^(ψⱼ)/B(zⱼ) over one lap from i if the line is closed."""
        (z,) = self.links.drift
        psi = np.cumsum(z) - z
        if not self.links.layout[0, 2]:
            return np.asarray(-psi)
        terms = psi - log_bernoulli(z)
        ahead, behind = np.logaddexp.accumulate(terms[::-1])[::-1], np.logaddexp.accumulate(terms)
        return np.asarray(np.logaddexp(ahead, np.append(-np.inf, behind[:-1]) + z.sum()) - psi)


def steady_state(energy: DiscreteEnergy, w: Array) -> DrivenReference:
    """Return the steady state whose mean field is near w, by Anderson's method for w = field(steady(w))."""
    images: list[Array] = []
    misses: list[Array] = []
    before = np.inf
    for _ in range(ITERATIONS):
        links = driven_links(energy, w)
        logs, noise = Chain(links).steady()
        reference = DrivenReference(energy, logs, links, noise, True)
        miss = reference.w - w
        miss -= miss @ reference.mass
        size = float(np.sqrt(reference.mass @ miss**2))
        if size < 1e-14 or before / 3 < size < 1e-11:
            reference.residual += 30 * size
            return reference
        images, misses, before = [*images[-MEMORY:], reference.w], [*misses[-MEMORY:], miss], size
        root = np.sqrt(reference.mass)
        shares = np.linalg.lstsq((np.diff(misses, axis=0) * root).T, miss * root, rcond=1e-13)[0]
        w = reference.w - shares @ np.diff(images, axis=0)
    raise NoEquilibriumError("no steady state was found: the iteration for its mean field fails; give a closer guess")


def reversed_links(links: Links) -> Links:
    """Return the links of the time-reversed chain, in which φ′ᵢ = Σⱼ (flux from j to i) expm1(φⱼ − φᵢ) / mᵢ.

    About a steady state this is the same φ′, but it vanishes with φ, and so keeps its relative accuracy.
    """
    z = links.drift - 2 * links.imbalance
    rate = links.rate * np.exp(log_bernoulli(links.drift) + links.imbalance - log_bernoulli(z))
    return Links(links.layout, rate, z, 0 * z)
