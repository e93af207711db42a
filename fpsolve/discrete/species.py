"""Coupled populations on one grid: their densities lie one after the other in a flat array."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import DiscreteEnergy, applied, own_field
from fpsolve.discrete.regularity import Regularity
from fpsolve.formula.functions import Function
from fpsolve.kernels.field import Field
from fpsolve.model.populations import Alike, Cross, CrossInteraction, CrossMoment, Populations
from fpsolve.space.blur import tabulate
from fpsolve.space.convolution import offsets
from fpsolve.space.grid import Domain, Grid, Measure
from fpsolve.terms.energy import Energy, Sum


class SpeciesRegularity(Regularity):
    """The `regularities` of the populations' solitary energies, and a close look at the terms that join them."""

    def __init__(self, populations: Populations, domain: Domain, box: Array) -> None:
        parts = [populations.split(k) for k in range(len(populations))]
        self.populations = populations
        self.regularities = [Regularity(populations.problem(solitary, domain), domain, box) for solitary, _ in parts]
        self.shared = [(k, c, term) for k, (_, shared) in enumerate(parts) for c, term in shared.terms()]
        own = [(c, Alike(term, populations, k)) for k, c, term in self.shared if not is_built_in(term)]
        super().__init__(populations.problem(Sum(own), domain), domain, box)
        for regularity in self.regularities:
            self.spacing, self.rough = np.minimum(self.spacing, regularity.spacing), self.rough or regularity.rough
        for regularity in self.regularities:  # a jump in time in one population reaches all
            regularity.jumps_in_time = self.jumps_in_time = self.jumps_in_time or any(
                other.jumps_in_time for other in self.regularities
            )
        centre, offset_box = box.mean(axis=1), np.outer(box[:, 1] - box[:, 0], (-1, 1))
        for _, c, term in self.shared:
            if isinstance(term, CrossInteraction):
                seen = self.look(term.function, offset_box, 0 * centre, populations.diffusion / abs(c))
                self._note(seen, seen.spacing)
            for f in term.functions if isinstance(term, CrossMoment) else ():
                seen = self.look(f, box, centre, None)
                self._note(seen, seen.finest)

    def covering(self, box: Array) -> "SpeciesRegularity":
        return self if self.surveyed(box) else SpeciesRegularity(self.populations, self.domain, box)

    def convolution(self, W: Function, grid: Grid) -> Callable[[Array], Array]:
        """Return m ↦ W * m, odd part and all. At half a period the two nearest images share the weight."""

        def wrapped(*x: Array) -> Array:
            def images(lean: float) -> list[Array]:
                return [s - L * np.rint(s / L + lean) if L else s for s, L in zip(x, grid.periods, strict=True)]

            return (W.finite(*images(1e-9)) + W.finite(*images(-1e-9))) / 2

        between = offsets(grid)
        table = tabulate(wrapped, between, self._surveys[W]).reshape(between.shape)
        if grid.dimension == 1:
            return partial(np.convolve, table, mode="valid")
        from scipy.signal import fftconvolve

        return lambda mass: np.ravel(fftconvolve(table, mass.reshape(grid.shape), "valid"))


class SpeciesEnergy(DiscreteEnergy):
    """Uₖ/D = fixedₖ + fieldₖ(m₀, m₁, …) for all k at once. Each population has mass one."""

    def __init__(self, arena: SpeciesRegularity, grid: Grid) -> None:
        self.regularity = self.arena = arena
        self.grid, self.diffusion, self.count = grid, arena.problem.diffusion, len(arena.regularities)
        self.energies = [DiscreteEnergy(regularity, grid) for regularity in arena.regularities]
        self.fixed = np.concatenate([one.fixed for one in self.energies])
        self.moved = np.concatenate([one.moved for one in self.energies])
        shapes, probes = [], []  # cross moments make a field of low rank
        felt: dict[tuple[Function, int | None], Array] = {}  # by how much each population feels a kernel from a source
        self._own: list[tuple[int, float, Energy]] = []
        units = np.eye(self.count)
        sources: dict[int | None, Array] = dict(enumerate(units))
        sources[None] = np.array(arena.populations.weights)
        for k, c, term in arena.shared:
            if not (isinstance(term, Cross) and is_built_in(term)):
                self._own.append((k, c / self.diffusion, term))
            elif isinstance(term, CrossInteraction):
                felt.setdefault((term.function, term.of), np.zeros((self.count, 1)))[k] += c / self.diffusion
            else:
                shapes.append(np.kron(c / self.diffusion * units[k], arena.table(term.functions[0], grid)))
                probes.append(np.kron(sources[term.of], arena.table(term.functions[1], grid)))
        self._convolutions = [(c, sources[of], arena.convolution(W, grid)) for (W, of), c in felt.items()]
        self._shapes, self._probes = (np.reshape(rows, (-1, len(self.fixed))) for rows in (shapes, probes))
        nonlinear = self._own or any(one._nonlinear for one in self.energies)
        self._linear, self._nonlinear = self._linear_part, [self._nonlinear_part] if nonlinear else []
        self.has_field = True
        self.field: Field = self._whole_field if nonlinear else self._linear

    def rows(self, values: Array) -> Array:
        """Return a view with one row for each population."""
        return values.reshape(self.count, -1)

    def measures(self, mass: Array) -> list[Measure]:
        """Return the populations' measures, each knowing the others."""
        return self.arena.populations.together([self.grid.measure(row) for row in self.rows(mass)])

    def _linear_part(self, mass: Array) -> Array:
        rows, field = self.rows(mass), self.rows(self._probes @ mass @ self._shapes)
        for k, one in enumerate(self.energies):
            if one.has_field:
                field[k] += applied(one._linear, rows[k])
        for factors, shares, convolve in self._convolutions:
            field += factors * convolve(shares @ rows)
        return field.ravel()

    def _nonlinear_part(self, mass: Array) -> Array:
        if mass.ndim > 1:
            return np.array([self._nonlinear_part(row) for row in mass])
        field, measures = self.rows(np.zeros(len(mass))), self.measures(mass)
        for k, one in enumerate(self.energies):
            if one._nonlinear:
                field[k] = one._nonlinear_field(self.rows(mass)[k])
        for k, weight, term in self._own:
            field[k] += weight * own_field(term, measures[k], self.grid)
        return field.ravel()


def is_built_in(term: Energy) -> bool:
    """Return whether a term is a cross term as it comes, which is linear in the other laws."""
    return type(term) in (CrossMoment, CrossInteraction)
