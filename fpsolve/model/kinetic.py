"""The statement of an underdamped problem."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fpsolve.arrays import positive_number
from fpsolve.errors import InputError
from fpsolve.model.laws import Law, as_box
from fpsolve.model.problem import Problem
from fpsolve.runtime.portable import Portable
from fpsolve.space.boundaries import FREE
from fpsolve.space.grid import Domain
from fpsolve.terms.energy import Energy


class KineticProblem(Portable):
    """dX = V dt, dV = −(∇U[law of X](X) + γV) dt + √(2D) dW, with the friction γ.

    A point lists x, then v; so do `box` and a start. `boundary` is that of x. `spatial` is the overdamped problem
    with the same energy at the temperature D/γ, whose equilibria are those of X here.
    """

    def __init__(
        self,
        energy: Energy,
        box: Any = None,
        friction: float = 1.0,
        diffusion: float = 1.0,
        boundary: str | Sequence[str | Sequence[str]] = "free",
        dimension: int | None = None,
    ) -> None:
        self.energy, self.box = energy, None if box is None else as_box(box, "the box", endless=True)
        self.friction = positive_number(friction, "the friction")
        self.diffusion = positive_number(diffusion, "the diffusion of a kinetic problem")
        if self.box is not None and len(self.box) % 2:
            raise InputError("the box of a kinetic problem lists x, then v; give one pair (lo, hi) for each")
        if self.box is not None and (np.isinf(self.box[len(self.box) // 2 :]).sum(axis=1) == 1).any():
            raise InputError("the velocity runs over the whole line, so its box cannot be a half-line")
        positions = None if self.box is None else self.box[: len(self.box) // 2]
        self.spatial = Problem(energy, positions, self.temperature, boundary, dimension=dimension)

    @property
    def temperature(self) -> float:
        return self.diffusion / self.friction

    def domain(self, law: Law | None = None) -> Domain:
        """Return the domain of (x, v). The velocity is always free."""
        least = max((f.least_dimension for f in self.energy.functions), default=0)
        stated = law and (law.dimension or max((f.dimension or 0 for f in law.functions), default=0))
        d = self.spatial.dimension or (stated or 0) // 2 or least or 1
        if (
            least > d
            or stated not in (None, 0, 2 * d)
            or (law and any(f.least_dimension > 2 * d for f in law.functions))
        ):
            raise InputError(f"dimensions disagree: a kinetic start lists x, then v, so it needs {2 * max(d, least)}")
        if d > 1 and law and any(f.kinetic for f in law.functions):
            raise InputError("a formula's v is the velocity in one dimension only; beyond, use a callable")
        positions = self.spatial.domain_in(d)
        box = np.full((2 * d, 2), np.nan) if self.box is None else np.where(np.isinf(self.box), np.nan, self.box)
        return Domain(positions.boundaries + (FREE,) * d, box)

    def __repr__(self) -> str:
        return f"KineticProblem({self.energy!r}, friction={self.friction:g}, diffusion={self.diffusion:g})"
