"""The monotonicity condition of a game, under which it has at most one Nash equilibrium."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.discrete.energy import applied
from fpsolve.discrete.species import SpeciesEnergy, SpeciesRegularity
from fpsolve.errors import InputError
from fpsolve.model.equation import equation_of
from fpsolve.model.populations import Populations
from fpsolve.output.figures import plot_values
from fpsolve.output.result import Presentable, recorded
from fpsolve.pde.dynamics import species_regularity
from fpsolve.space.grid import Grid
from fpsolve.steady.nash import SpeciesReference

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNKNOWNS = 1200  # cells of all populations together; the test takes the eigenvalues of a full matrix
PLACES = 6  # profiles at which a nonlinear field is tested
ROUND_OFF = 1e-8


@dataclass(frozen=True)
class Monotonicity(Presentable):
    """Whether the condition `holds` on the `grid`: None if no violation was found, but one is not ruled out.

    `least` is the lowest eigenvalue of the form, over the size of the field. It is not negative if the condition holds.
    """

    holds: bool | None
    least: float
    reason: str
    grid: Grid

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the lowest eigenvalue, under the verdict."""
        title = {True: "monotone", False: "not monotone", None: "no violation found"}[self.holds]
        return plot_values({"lowest eigenvalue": self.least}, title=title, ax=ax)

    _sketch = None


@recorded
def monotonicity(populations: Populations, around: Any = None) -> Monotonicity:
    """Test Σₖ wₖ ∫(Uₖ[m] − Uₖ[m′]) d(mₖ − m′ₖ) ≥ 0 for laws on a grid over the wells, and over the laws `around`.

    It holds just when the symmetric part of w·δU/δm has no negative eigenvalue on changes of mass zero. For a
    field that is linear in the laws one matrix settles that. A nonlinear field is tried at a few profiles.
    """
    if not isinstance(populations, Populations):
        raise InputError(f"monotonicity needs Populations([...]), not {populations!r:.60}")
    if any(one.driven for one in populations.members):
        raise InputError("monotonicity needs populations that each descend their own energy, with no drift")
    laws = [] if around is None else populations.laws(around)
    domain, count = populations.domain(laws), len(populations)
    if np.isfinite(domain.box).all() and domain.dimension <= 3:
        shared = SpeciesRegularity(populations, domain, domain.box)
    else:
        shared = species_regularity(replace(equation_of(populations, laws), populations=populations), laws, 1e-3)[0]
    most = max(int((UNKNOWNS / count) ** (1 / domain.dimension)), 3)
    wanted = np.diff(shared.box)[:, 0] / shared.spacing
    grid = Grid(shared.box, np.clip(np.ceil(wanted), min(64, most), most).tolist(), domain.periods)
    energy, rng = SpeciesEnergy(shared, grid), np.random.default_rng(0)
    linear = energy.is_quadratic
    fields = [energy.moved * 0]
    fields += [3 * rng.standard_normal(len(energy.fixed)) for _ in range(0 if linear else PLACES - 1)]
    least = min(_least(SpeciesReference(energy, w - (j % 2) * energy.fixed)) for j, w in enumerate(fields))
    if least < -ROUND_OFF:
        return Monotonicity(False, least, "some change of the laws makes the sum negative", grid)
    if not linear:
        return Monotonicity(None, least, f"the field is nonlinear, and no violation shows at {PLACES} profiles", grid)
    if (wanted > most).any():
        return Monotonicity(None, least, "no violation shows, but the grid does not resolve the energies", grid)
    return Monotonicity(True, least, "the field is linear, and no change on the grid makes the sum negative", grid)


def _least(reference: SpeciesReference) -> float:
    energy = reference.energy
    count, cells, change = energy.count, energy.grid.size, energy.about(reference.mass)
    zero_mass = np.kron(np.eye(count), np.eye(cells) - 1 / cells)
    # The tiny amplitude linearises a nonlinear field.
    responses = np.array([applied(change, 1e-12 * row) for row in zero_mass]) * 1e12
    diffusions = [one.diffusion for one in energy.energies]  # the fields are Uₖ/Dₖ
    weighted = responses * np.repeat(np.multiply(energy.regularity.populations.weights, diffusions), cells)
    form, size = weighted @ zero_mass, np.linalg.norm(weighted)
    return float(np.linalg.eigvalsh(form + form.T)[0] / (2 * size)) if size else 0.0
