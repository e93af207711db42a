"""A new boundary in one file: two walls joined by a membrane."""

from dataclasses import dataclass

from fpsolve.arrays import positive_number
from fpsolve.space.boundaries import Boundary


@dataclass(frozen=True)
class Membrane(Boundary):
    """Mass leaves at the upper end and enters at the lower one, with the flux κ (m(hi) − m(lo)) where U(hi) = U(lo)."""

    name = "membrane"
    permeability: float

    def __post_init__(self) -> None:
        positive_number(self.permeability, "the permeability")

    def link(self, spacing: float, diffusion: float) -> float:
        """The membrane's resistance 1/κ is in series with the Δx/D of the two half cells beside it."""
        return 1 / (1 + diffusion / (self.permeability * spacing))
