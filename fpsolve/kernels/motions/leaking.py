"""φ′ where mass is lost or born, and elimination without a subtraction on a line that loses mass."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place, kernel
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import Links, excess_mass
from fpsolve.kernels.motion import Room, System
from fpsolve.kernels.motions.relaxing import PROBE, Answer, allocating, changes_at, moved, set_fluxes, strength
from fpsolve.kernels.vectors import add_multiple

MOST_CHANGE = 1e3  # of the mass within one step, by a factor. Beyond it, 1 + surplus would lose its digits
LEAST_PIVOT = 1e-290
SETTLED, MOST_ITERATIONS = 1e-10, 2000  # of Noda's iteration, whose next change is the square of the last
SHORT_SHIFT = 1 - 1e-15  # of the least leak is taken out, or round-off could leave a deep well with none at all


class Faces(NamedTuple):
    """The faces of cells that lie in absorbing walls, each with a link to a cell beyond the wall."""

    cells: Indices  # for each face, its own cell and the next few inwards
    weights: Array  # that extrapolate from the links between those to the link across the wall
    rate: Array
    drift: Array  # outwards
    links: Indices  # those links, in the flattened rows
    outwards: Array  # the sign that turns their z


class Leaking(NamedTuple):
    """φ′ = the fluxes + r − κ, where κ is the rate of exit. It keeps no mass, so each step's surplus is the change.

    About a quasi-stationary law, `growth` includes its loss rate, and a faint field is treated as in `Relaxing`.
    """

    change: Field
    growth: Array
    faces: Faces
    answer: Answer

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        kept = 1 + excess_mass(system.mass, system.log_mass, phi, room.excess)
        apply_field(self.change, room.excess, room.shift)
        _rate(self.answer, self.growth, self.faces, system.links, system.log_mass, phi, out, couplings, room)
        if not 1 / MOST_CHANGE < kept < MOST_CHANGE:
            out[:] = np.nan  # which shortens the step


@in_place
def _exit_rate(rate: float, z: float) -> float:
    """Return 2 (D/Δx²) B(z/2): Scharfetter and Gummel's flux over the half link to the wall, where m = 0."""
    return rate * (z / np.expm1(z / 2) if abs(z) > 1e-100 else 2.0)


@allocating
def _rate(
    answer: Answer,
    growth: Array,
    faces: Faces,
    links: Links,
    log_mass: Array,
    phi: Array,
    out: Array,
    couplings: Array,
    room: Room,
) -> None:
    changes = changes_at(answer, links, log_mass, phi, room)
    if set_fluxes(answer, links, changes, phi, out, couplings, room.scratch):
        add_exit_response(faces, links, answer.levers.share, changes, out)
    else:
        add_multiple(out, 1.0, growth)
        _add_exits(faces, links, moved(links, answer.levers.share, changes, 1.0), -1.0, out)


@kernel
def exit_rates(faces: Faces) -> Array:
    """Return the rate κ at which mass leaves its cell through each face."""
    rates = np.empty(len(faces.rate))
    for k in range(len(rates)):
        rates[k] = _exit_rate(faces.rate[k], faces.drift[k])
    return rates


@in_place
def _add_exits(faces: Faces, old: Links, new: Links, weight: float, out: Array) -> None:
    """Add a multiple of κ under new links. The faces are those of the old ones."""
    for k in range(len(faces.rate)):
        log_ratio, push = 0.0, 0.0
        for j in range(len(faces.weights)):
            axis, i = divmod(faces.links[k, j], len(out))
            log_ratio += faces.weights[j] * np.log(new.rate[axis, i] / old.rate[axis, i])
            push += faces.weights[j] * (new.drift[axis, i] - old.drift[axis, i])
        rate, z = faces.rate[k] * np.exp(log_ratio), faces.drift[k] + faces.outwards[k] * push
        out[faces.cells[k, 0]] += weight * _exit_rate(rate, z)


@kernel
def add_exit_response(faces: Faces, links: Links, share: Array, changes: Array, out: Array) -> None:
    """Add the change of −κ that is linear in some changes of the links."""
    scale, response = PROBE / strength(changes), np.zeros(len(out))
    for way in (1.0, -1.0):
        _add_exits(faces, links, moved(links, share, changes, way * scale), way, response)
    add_multiple(out, -0.5 / scale, response)


@kernel
def eliminate(up: Array, down: Array, leaks: Array, x: Array, transposed: bool) -> None:
    """Overwrite x with B⁻¹x or B⁻ᵀx, where (Bf)ᵢ = leakᵢ fᵢ + upᵢ (fᵢ − fᵢ₊₁) + downᵢ (fᵢ − fᵢ₋₁).

    Each pivot is a sum of positive terms (Grassmann, Taksar and Heyman), so the least leak keeps its digits.
    """
    size, pivots, share = len(x), np.empty(len(x)), 0.0
    for i in range(size):
        leak = leaks[i] + down[i] * share
        pivots[i] = max(leak + up[i], LEAST_PIVOT)
        share = leak / pivots[i]
        if i:
            x[i] += (up[i - 1] if transposed else down[i]) * x[i - 1] / pivots[i - 1]
    x[size - 1] /= pivots[size - 1]
    for i in range(size - 2, -1, -1):
        x[i] = (x[i] + (down[i + 1] if transposed else up[i]) * x[i + 1]) / pivots[i]


@kernel
def principal_mode(up: Array, down: Array, leaks: Array, logs: Array) -> bool:
    """Add to `logs` the logarithm of the positive eigenvector of B, and return whether it settled. All are overwritten.

    This is Noda's inverse iteration. Each iterate is scaled into B, and the least leak taken out, so B keeps its form.
    """
    size, f = len(logs), np.empty(len(logs))
    for _ in range(MOST_ITERATIONS):
        f[:] = 1.0
        eliminate(up, down, leaks, f, False)
        most, least = f[0], f[0]
        for i in range(size):
            most, least = max(most, f[i]), min(least, f[i])
        for i in range(size):
            logs[i] += np.log(f[i] / most)
            leaks[i] = (1 - SHORT_SHIFT * f[i] / most) / f[i]
            if i:
                up[i - 1], down[i] = up[i - 1] * (f[i] / f[i - 1]), down[i] * (f[i - 1] / f[i])
        if most - least < SETTLED * most:
            return True
    return False
