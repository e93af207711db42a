"""On one grid, where mass is not conserved: the quasi-stationary law, and the time that the mass spends in each cell.

With m′ = −Am, the first is the positive eigenvector of A, and the second is A⁻¹m₀.
"""

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy
from fpsolve.discrete.reference import LINEAR, Reference, Unconverged
from fpsolve.discrete.sinks import sinks_on
from fpsolve.kernels.flux import Links
from fpsolve.kernels.motions.leaking import add_exit_response, eliminate, principal_mode
from fpsolve.kernels.motions.relaxing import add_response, link_changes
from fpsolve.schemes.march import tilt
from fpsolve.steady.driven import (
    EPSILON,
    LARGEST_EXPONENT,
    LEAK,
    NOISIEST,
    RANGE,
    Chain,
    DrivenReference,
    TooDeep,
    reversed_links,
)
from fpsolve.steady.generator import LEAST_ROOT
from fpsolve.steady.resolvent import Linearised, linearised

SHIFTS, SOLVES = 60, 12  # factorisations of the inverse iteration, and solves with each
SETTLED = 1e-13  # the change of log m at which it ends
SLOW = 0.2  # a change that falls by less than this in one solve is worth a new shift
HIDDEN = 10.0  # by so much a probe may miss the slowest mode
UNSETTLED = "the iteration for the quasi-stationary law did not converge"
TOO_DEEP = "the wells are too deep for the digits of floats; raise D"


class QuasiStationary(DrivenReference):
    """The law that keeps its shape while its mass decays at the `loss_rate` λ = Σ(κ − r)m."""

    def __init__(self, energy: DiscreteEnergy, links: Links) -> None:
        self.sinks = sinks_on(energy.regularity, energy.grid)
        self.losses, chain = self.sinks.losses(links), Chain(links)
        leaks = self.losses - self.losses.min()
        logs, noise = _on_a_line(chain, leaks) if _is_line(links) else _by_factors(chain, leaks, tilt(energy.grid))
        super().__init__(energy, logs, links, noise, True)
        self.loss_rate = float(self.losses @ self.mass)


def _is_line(links: Links) -> bool:
    return len(links.layout) == 1 and not links.layout[0, 2]


def _on_a_line(chain: Chain, leaks: Array) -> tuple[Array, float]:
    """Return log m and its round-off. By detailed balance, m over the steady state is the mode of the transpose."""
    (logs, noise), (up, down) = chain.steady(), np.exp(chain.log_rates[:, 0])
    if not principal_mode(up, down, leaks, logs):
        raise Unconverged(UNSETTLED)
    return logs, noise


def _by_factors(chain: Chain, leaks: Array, probe: Array) -> tuple[Array, float]:
    """Return log m and its round-off, by inverse iteration with shifts min (Am)ᵢ/mᵢ, which stay below the rate."""
    logs, fastest = np.zeros(len(leaks)), (chain.leaving + leaks).max()
    shift = -LEAK * fastest
    for _ in range(SHIFTS):
        factors, u, change = chain.factors(logs, leaks - shift), np.ones(len(leaks)), np.inf
        for _ in range(SOLVES):
            image = factors.solve(u)
            gain = (image / u).max()
            new = np.maximum(image / image.max(), RANGE)
            before, change, u = change, float(np.ptp(np.log(new / u))), new
            if change < SETTLED or u.min() == RANGE or SLOW * before < change < 1:
                break
        logs += np.log(u)
        if not np.isfinite(logs).all():
            break
        if change < SETTLED * len(leaks) ** 0.5 and u.min() > RANGE:
            # What is left is the last change, and the rounding of the diagonal, both over the gap to the next rate.
            left = np.ptp(factors.solve(u * probe) / (u * gain)) / np.ptp(probe)
            if HIDDEN * left < 0.5:
                noise = change + EPSILON * (fastest * gain * HIDDEN * left + np.ptp(logs))
                if noise > NOISIEST:
                    break
                return logs, float(noise)
            if 1 / gain < 2 * LEAK * fastest:
                break
        shift += 1 / gain - LEAK * fastest
    raise TooDeep(TOO_DEEP if change < 1 else UNSETTLED)


def occupation(links: Links, losses: Array, start: Array) -> tuple[Array, float]:
    """Return A⁻¹m₀ and its relative round-off, however rare the exits are.

    Beyond a line the peak is drained, so that A is far from singular. What the drain takes is then fed in again, and
    the chance that it leaves for good before it returns is a sum of positive terms.
    """
    chain, size = Chain(links), len(start)
    if _is_line(links):
        times = start.copy()
        up, down = np.exp(chain.log_rates[:, 0])
        eliminate(up, down, losses, times, True)
        return times, EPSILON * (size + abs(links.drift).sum())
    flat, drain = np.zeros(size), np.zeros(size)
    peak = int(chain.factors(flat, losses + LEAK * chain.leaving.max()).solve(start).argmax())
    drain[peak] = chain.leaving[peak]
    factors = chain.factors(flat, losses + drain)
    first, again = factors.solve(start), factors.solve(drain)
    times = first + again * (first[peak] * drain[peak] / (losses @ again))
    noise = EPSILON * factors.solve((chain.leaving + losses) * times).sum() / times.sum()
    if not (0 <= noise < NOISIEST and (times >= 0).all()):
        raise TooDeep(TOO_DEEP)
    return times, float(noise)


class _Conditioned(Linearised):
    """About a quasi-stationary law, f = δm/m follows a chain that keeps its mass (Doob's transform).

    Its rates are those of A less the loss rate. A mean field acts through the true links and the walls.
    """

    state: QuasiStationary

    def __init__(self, state: QuasiStationary) -> None:
        links = reversed_links(state.links)
        super().__init__(DrivenReference(state.energy, Chain(links).steady()[0], links, 0.0, True))
        self.state, self._faces = state, state.sinks.faces(state.links)
        self._ratio = np.exp(np.minimum(state.log_mass - self.reference.log_mass, LARGEST_EXPONENT / 2))

    def _changes(self, change: Array) -> Array:
        change = self._ratio * change
        return super()._changes(change - change.sum() * self.state.mass)

    def _response(self, u: Array) -> Array:
        if np.iscomplexobj(u):
            return super()._response(u)
        links, share, changes = self.state.links, self.levers.share, self._changes(self.root * u)
        phi, change = np.zeros((2, len(u)))
        if crowded := self.state.energy.crowding is not None:  # their part in the matrix is then only a preconditioner
            shift = self.stiffness * (u / np.maximum(self.root, LEAST_ROOT) - self._ratio * self.root @ u)
            changes = changes + link_changes(links, self.levers, LINEAR * shift, np.empty(0)) / LINEAR
        add_exit_response(self._faces, links, share, changes, change)
        add_response(links, share, changes, phi, change)
        return np.asarray(self.root * change + (self.local_part @ u if crowded else 0.0))


@linearised.register
def _(reference: QuasiStationary) -> Linearised:
    return _Conditioned(reference)


def loss_rate_of(reference: Reference) -> float:
    """Return the rate of loss that φ about a reference leaves out."""
    return reference.loss_rate if isinstance(reference, QuasiStationary) else 0.0
