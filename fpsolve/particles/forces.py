"""The force b − ∇U[μ] on each particle, by the cheapest of compiled loops, a mesh and the energy's own gradient."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.functions import Function
from fpsolve.kernels.particles import Program, set_forces, workspace
from fpsolve.particles.fusion import fusable, fuse
from fpsolve.particles.mesh import LEAST_PARTICLES, Mesh
from fpsolve.space.grid import Measure
from fpsolve.terms.energy import Energy, Sum
from fpsolve.terms.force import fixed_formulas

Terms = Sequence[tuple[float, Energy]]

FUSED_PAIR, NUMPY_PAIR = 1.0, 30.0  # rough nanoseconds a pair


class Forces:
    """Maps positions of shape (d, N) to forces. With `fused`, the terms that are formulas are compiled."""

    def __init__(self, energy: Energy, periods: tuple[float, ...], fused: bool, drift: Sequence[Function] = ()) -> None:
        self.terms, self.periods, self.drift = energy.terms(), periods, drift
        chosen = fusable(self.terms, periods) if fused else [False] * len(self.terms)
        self.compiled = list(compress(self.terms, chosen))
        self.others = list(compress(self.terms, np.logical_not(chosen)))
        compiled_drift = list(drift) if fused and fixed_formulas(drift) else []
        self.other_drift: Sequence[Function] = () if compiled_drift else drift
        self.program = fuse(self.compiled, periods, compiled_drift) if self.compiled or compiled_drift else None
        pairs = [(c, term) for c, term in self.terms if term.has_mesh_force]
        self.mesh = Mesh(Sum(pairs), periods) if pairs else None
        self.pair_cost = NUMPY_PAIR if any(term.has_mesh_force for _, term in self.others) else FUSED_PAIR

    def whole_program(self, x: Array) -> Program | None:
        """Return a private copy of the program, if it is all there is to the force on clouds like x."""
        if self.program is None or self.others or self.other_drift or (self.mesh and x.shape[1] >= LEAST_PARTICLES):
            return None
        spacing, table = self.mesh.table(x) if self.mesh else (0.0, self.program.table)
        return self.program._replace(values=self.program.values.copy(), spacing=spacing, table=table)

    def __call__(self, x: Array, t: float = 0.0) -> Array:
        meshed = self.mesh.gradient(x, self.pair_cost) if self.mesh else None
        force, left, drift = np.zeros(x.shape), self.others, self.other_drift
        if self.program:
            pairs = self.program.pairs if meshed is None else 0
            program = self.program._replace(pairs=pairs, values=self.program.values.copy())
            set_forces(program, x, force, *workspace(program.moments, x))
            if not np.isfinite(force).all():  # perhaps a removable singularity, which only NumPy's path fills in
                force[:], left, drift = 0, list(self.terms), self.drift
        if meshed is not None:
            force -= meshed
            left = [(c, term) for c, term in left if not term.has_mesh_force]
        if left:
            empirical = Measure(tuple(x), np.full(x.shape[1], 1 / x.shape[1]), self.periods)
            subtract_gradients([(c, term.at(t)) for c, term in left], empirical, force)
        for axis, b in enumerate(drift):
            force[axis] += b.at(t)(*x)
        return force


def subtract_gradients(terms: Terms, m: Measure, force: Array) -> None:
    """Subtract Σ cᵢ ∇Uᵢ[m], at the particles of m, from the force."""
    for weight, term in terms:
        gradient = term.gradient(m, *m.points)
        try:
            for row, part in zip(force, gradient, strict=True):
                row -= weight * part
        except (TypeError, ValueError):
            raise InputError("an energy's gradient must return one array for each axis") from None
