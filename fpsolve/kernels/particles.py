"""The parts of an Euler–Maruyama step, on contiguous positions and forces of shape (d, N)."""

from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.kernels.compiler import kernel
from fpsolve.kernels.formulas import run_loop
from fpsolve.kernels.mesh import add_line_forces
from fpsolve.kernels.network import loss_and_gradient
from fpsolve.kernels.normals import Stream, fill_normal
from fpsolve.kernels.vectors import add_multiple, assign_multiple, largest, total

KINDS = ("free", "periodic", "reflect")  # a row of `walls` is the index of its kind, and the two ends


class Network(NamedTuple):
    """A network's energy: its weight, and the arguments of `loss_and_gradient`."""

    weight: float
    inputs: Array
    labels: Array
    gain: float
    clip: float


class Program(NamedTuple):
    """The addresses of compiled loops, or 0 for none. `values` has room for the moments, then the constants."""

    features: int
    local: int
    pairs: int
    moments: int
    values: Array
    network: Network | None
    spacing: float = 0.0  # of a table of the pair force in 1D, if there is one
    table: Array = np.empty(0)


@kernel
def workspace(moments: int, x: Array) -> tuple[Array, Array]:
    """Return room for the features, and for three copies of the positions that run half way round again."""
    d, count = x.shape
    return np.empty((moments, count)), np.empty((3, d, count + count // 2 + 8))


@kernel
def set_forces(program: Program, x: Array, force: Array, features: Array, rings: Array) -> None:
    """Set the forces of the compiled terms. The moments are written into `program.values`."""
    (d, count), values = x.shape, program.values.ctypes.data
    if program.features:
        run_loop(program.features, x.ctypes.data, features.ctypes.data, 0, 0, values, count, count)
        for k in range(program.moments):
            program.values[k] = total(features[k]) / count
    run_loop(program.local, x.ctypes.data, force.ctypes.data, 0, 0, values, count, count)
    _add_network(program.network, x, force)
    if not program.pairs or (program.spacing and add_line_forces(x, program.spacing, program.table, force)):
        return
    # Particle i meets i + shift around a ring. Each pair then comes once, in loops of full length.
    ring, action, reaction, half = rings[0], rings[1], rings[2], count // 2
    rings[1:] = 0.0
    for k in range(d):
        assign_multiple(ring[k, :count], 1.0, x[k])
        assign_multiple(ring[k, count : count + half], 1.0, x[k])
    y, f, g = ring.ctypes.data, action.ctypes.data, reaction.ctypes.data
    for shift in range(1, half + 1):
        length = half if 2 * shift == count else count
        run_loop(program.pairs, y, f, y + 8 * shift, g + 8 * shift, values, ring.shape[1], length)
    for k in range(d):
        add_multiple(force[k], 1 / count, action[k])
        add_multiple(force[k], 1 / count, reaction[k])
        add_multiple(force[k, :half], 1 / count, reaction[k, count:])


@kernel
def _add_network(network: Network | None, x: Array, force: Array) -> None:
    if network is not None:  # decided at compilation, so other energies never compile a network
        weight, inputs, labels, gain, clip = network
        gradient = loss_and_gradient(inputs, labels, gain, clip, x, np.full(x.shape[1], 1 / x.shape[1]))[1]
        add_multiple(force.reshape(-1), -weight, gradient.reshape(-1))


@kernel
def move(x: Array, force: Array, dt: float, noise: float, normal: Array, walls: Array, out: Array) -> bool:
    """Set `out` to x + force·dt + noise·normal, wrapped or folded into the walls. Return whether it is finite."""
    for k in range(len(x)):
        for i in range(x.shape[1]):
            out[k, i] = x[k, i] + dt * force[k, i] + noise * normal[k, i]
    if not np.isfinite(largest(out.reshape(-1))):
        return False
    for k in range(len(x)):
        kind, lo, hi = walls[k, 0], walls[k, 1], walls[k, 2]
        for i in range(x.shape[1] if kind else 0):
            # Points inside are left alone, so that a distant wall costs them no digits.
            if not lo <= out[k, i] <= hi:
                offset, length = out[k, i] - lo, hi - lo
                if length == np.inf:  # a half-line
                    out[k, i] = 2 * (lo if out[k, i] < lo else hi) - out[k, i]
                    continue
                folded = abs(offset - 2 * length * np.rint(offset / (2 * length)))
                out[k, i] = min(lo + (offset % length if kind == 1 else folded), hi)
    return True


@kernel
def stable(before: Array, after: Array, dt: float, noise: float, overshot: Mask) -> bool:
    """Return whether a step left the forces sound. If so, mark the particles that it overshot with.

    An unstable step reverses the force and enlarges it. Twice running, and far above the noise, that is a
    blow-up, long before anything overflows.
    """
    top = largest(after.reshape(-1))
    if not np.isfinite(top):
        return False
    if top * dt <= 6 * noise:
        overshot[:] = False
        return True
    now = np.empty_like(overshot)
    for i in range(len(now)):
        square = product = 0.0
        for k in range(len(before)):
            square += before[k, i] ** 2
            product += before[k, i] * after[k, i]
        now[i] = product < -1.001 * square and square * dt**2 > 36 * noise**2
        if now[i] and overshot[i]:
            return False
    for i in range(len(now)):
        overshot[i] = now[i]
    return True


@kernel
def march(
    program: Program,
    x: Array,
    force: Array,
    overshot: Mask,
    steps: int,
    dt: float,
    noise: float,
    walls: Array,
    stream: Stream,
    normal: Array,
) -> tuple[int, Array, Array]:
    """Return the number of steps taken, and the positions and forces. The arguments are overwritten.

    It stops before a step that fails, whose variates are left in `normal`.
    """
    features, rings = workspace(program.moments, x)
    new_x, new_force = np.empty_like(x), np.empty_like(x)
    for step in range(steps):
        fill_normal(stream, normal)
        if not move(x, force, dt, noise, normal, walls, new_x):
            return step, x, force
        set_forces(program, new_x, new_force, features, rings)
        if not stable(force, new_force, dt, noise, overshot):
            return step, x, force
        x, new_x, force, new_force = new_x, x, new_force, force
    return steps, x, force
