"""φ′ under a potential, a drift and a diffusion that are formulas in t.

A formula runs as a list of instructions, each on all cells at once, so that no problem needs compiling of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from fpsolve.arrays import Array, Indices
from fpsolve.kernels.compiler import in_place
from fpsolve.kernels.field import Field, apply_field
from fpsolve.kernels.flux import Links, from_next, slope
from fpsolve.kernels.motion import Room, System, flux_slope
from fpsolve.kernels.vectors import assign_multiple, gibbs_weights, largest

OPERATIONS = (
    *("add", "multiply", "divide", "power", "min", "max", "step", "switch"),
    *("sin", "cos", "exp", "log", "sqrt", "abs", "sign", "floor", "tanh", "cosh", "sinh", "atan", "erf"),
)
ADD, TIMES, DIVIDE, POWER, MIN, MAX, STEP, SWITCH = range(8)
SIN, COS, EXP, LOG, SQRT, ABS, SIGN, FLOOR, TANH, COSH, SINH, ATAN = range(8, 20)


class Formulas(NamedTuple):
    """Instructions that give D(t)/D, the moving part of U/D, and any moving drift on each axis."""

    program: Indices  # an operation, the rows of its operands and of its result, and the cells to find and to fill
    rows: Array  # the time, numbers, tables of the parts that do not name t, and the results of the instructions
    outputs: Indices  # the rows of those coefficients

    def at(self, t: float) -> Array:
        """Return the coefficients of a time."""
        evaluate(self, float(t))
        return np.asarray(self.rows[self.outputs])


class Coefficients(NamedTuple):
    """What makes the links of a time. With a push, z = (gain Δ(U/D) + push − lever b(t)) D/D(t)."""

    formulas: Formulas
    stops: Array  # from zero on. Coefficients are read a `gap` after the last
    gap: float
    fixed: Array  # the part of U/D that is constant in time
    gain: Array
    push: Array  # empty if the potential is all
    lever: Array
    drift: Array  # room for z
    strain: Array  # the largest typical |z| that the mass has met on each axis, unless this is empty


class Evolving(NamedTuple):
    """The fluxes of each moment, about any density."""

    change: Field  # the mean field of the masses themselves
    coefficients: Coefficients

    @property
    def keeps_state(self) -> bool:
        """It does, in the rows of its formulas, so threads cannot share it."""
        return True

    def rate(self, system: System, t: float, phi: Array, out: Array, couplings: Array, room: Room) -> None:
        given = self.coefficients
        gibbs_weights(system.log_mass, 1.0, phi, room.excess)
        apply_field(self.change, room.excess, room.shift)
        formulas, shift, links, z = given.formulas, room.shift, system.links, given.drift
        evaluate(formulas, after_switch(t, given.stops, given.gap))
        speed, moving = formulas.rows[formulas.outputs[0], 0], formulas.rows[formulas.outputs[1]]
        for i in range(len(shift)):
            shift[i] = (shift[i] + given.fixed[i] + moving[i]) * (1 / speed)
        noted = len(couplings) > 0 and len(given.strain) > 0  # a step begins, so φ is no trial value
        for axis in range(len(z) if noted or len(given.push) else 0):
            _set_drift(given, links, axis, shift, speed)
            if noted:
                given.strain[axis] = max(given.strain[axis], typical_size(z[axis], room.excess))
        for i in range(len(shift)):
            shift[i] = 0.0 if len(given.push) else shift[i] + system.log_mass[i]
        if len(given.push):  # the reference is uniform
            slope(Links(links.layout, links.rate, z, z), phi, shift, out, couplings, room.scratch)
        else:
            flux_slope(system, phi, shift, out, couplings, room.scratch)
        if speed != 1:
            assign_multiple(out, speed, out)
            for side in range(min(len(couplings), 2)):
                for axis in range(len(links.layout)):
                    assign_multiple(couplings[side, axis], speed, couplings[side, axis])


@in_place
def _set_drift(given: Coefficients, links: Links, axis: int, potential: Array, speed: float) -> None:
    z, outputs = given.drift[axis], given.formulas.outputs
    from_next(potential, links.layout[axis, 0], links.layout[axis, 1], z)
    for i in range(len(z)):
        z[i] = z[i] - potential[i] if links.rate[axis, i] else 0.0
    for i in range(len(z) if len(given.push) else 0):
        work = given.lever[axis, i] * given.formulas.rows[outputs[2 + axis], i] if len(outputs) > 2 else 0.0
        z[i] = given.gain[axis, i] * z[i] + (given.push[axis, i] - work) / speed


@in_place
def typical_size(z: Array, mass: Array) -> float:
    """Return the geometric mean of 1 + |z|, less one."""
    mean = 0.0
    for i in range(len(z)):
        mean += mass[i] * math.log1p(abs(z[i]))
    return math.expm1(mean)


@in_place
def after_switch(t: float, stops: Array, gap: float) -> float:
    """Return the time at which coefficients are read. A step that starts on a switch belongs to what comes after it."""
    last, beyond = 0, len(stops)
    while beyond - last > 1:
        middle = (last + beyond) // 2
        last, beyond = (middle, beyond) if stops[middle] < t + gap else (last, middle)
    return max(t, stops[last] + gap)


@in_place
def evaluate(formulas: Formulas, t: float) -> None:
    """Set the rows for a time. Raise if a coefficient is not finite, or the diffusion not positive."""
    program, rows, outputs = formulas
    for i in range(rows.shape[1]):
        rows[0, i] = t
    for k in range(len(program)):
        out = rows[program[k, 3]]
        _operate(program[k, 0], rows[program[k, 1]], rows[program[k, 2]], out[: program[k, 4]])
        value, rest = out[0], out[program[k, 4] : program[k, 5]]
        for i in range(len(rest)):
            rest[i] = value
    for k in outputs:
        if not (largest(rows[k]) < np.inf and rows[outputs[0], 0] > 0):
            raise FloatingPointError


@in_place
def _operate(operation: int, u: Array, w: Array, out: Array) -> None:
    if operation == ADD:  # the commonest have loops of their own, which vectorise
        for i in range(len(out)):
            out[i] = u[i] + w[i]
    elif operation == TIMES:
        for i in range(len(out)):
            out[i] = u[i] * w[i]
    else:
        for i in range(len(out)):
            out[i] = _binary(operation, u[i], w[i]) if operation <= SWITCH else _unary(operation, u[i])


@in_place
def _binary(operation: int, u: float, w: float) -> float:
    if operation <= POWER:
        return u / w if operation == DIVIDE else math.pow(u, w)
    if operation == SWITCH:
        return w if u else 0.0
    if math.isnan(u) or math.isnan(w):
        return math.nan
    if operation == STEP:
        return 1.0 if u > 0 else w if u == 0 else 0.0
    return min(u, w) if operation == MIN else max(u, w)


@in_place
def _unary(operation: int, u: float) -> float:
    if operation <= EXP:
        return math.sin(u) if operation == SIN else math.cos(u) if operation == COS else math.exp(u)
    if operation <= ABS:
        return math.log(u) if operation == LOG else math.sqrt(u) if operation == SQRT else abs(u)
    if operation <= TANH:
        return float(np.sign(u) if operation == SIGN else np.floor(u) if operation == FLOOR else math.tanh(u))
    if operation <= SINH:
        return math.cosh(u) if operation == COSH else math.sinh(u)
    return math.atan(u) if operation == ATAN else math.erf(u)
