"""The solver for a start or a flow on grid after grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.caching import cached_property
from fpsolve.errors import NoEquilibriumError
from fpsolve.kernels.flux import Links
from fpsolve.kernels.norms import VANISHED
from fpsolve.kernels.vectors import gibbs_weights, saturated_size
from fpsolve.model.grid import Grid, hull, open_mesh
from fpsolve.model.laws import Dirac
from fpsolve.pde.clusters import gathered, resolving
from fpsolve.pde.landscape import Landscape
from fpsolve.pde.limit import LOOSE, ON_THE_EDGE, follow
from fpsolve.pde.march import Mirror, Stepping, links_of, march, symmetries, system_of, tilt
from fpsolve.pde.narrow import closer, showing
from fpsolve.pde.ratio import Ratio
from fpsolve.pde.rest import NEUTRAL, Rest, gains_at
from fpsolve.pde.resting import NO_STEPS, Resting
from fpsolve.pde.run import Frame, Run, log_density_at
from fpsolve.pde.slices import sliced
from fpsolve.pde.soft import is_isolated, leaning
from fpsolve.pde.start import Start

HALTED = 1e-11  # how far φ may be from its limit when a flow halts in a family: a hundred times the force left
TRANSPORT_TRIAL_CELLS = {1: 48, 2: 28, 3: 18}  # a coarse trial smears mass that is carried round, and misplaces the box


@dataclass(frozen=True, eq=False)
class Flowing(Resting):
    """Solves for the flow at `times`: all positive, or zero alone.

    If `balanced`, the reference is the flow's limit. If not, there is none, and it is uniform.
    """

    times: Array = field(kw_only=True)
    balanced: bool = True
    mirrors: tuple[Mirror, ...] = ()
    plain: bool = False  # whether the caller wants the Scharfetter–Gummel scheme with no correction

    @property
    def origin(self) -> Start:
        assert self.start is not None
        return self.start

    @property
    def rough(self) -> bool:
        # The blur leaves even powers, unless it is folded at a wall or meets a kink of the integrand.
        walls = "reflect" in self.terrain.domain.boundary
        return self.terrain.rough or (self.blurred and (walls or self.times[-1] == 0))

    @property
    def spacing(self) -> Array:
        diffused = math.sqrt(self.terrain.problem.diffusion * self.times[0])
        return np.asarray(np.minimum(self.terrain.spacing, self.origin.ripple_spacing(diffused)))

    @property
    def correctable(self) -> bool:
        if self.plain or type(self) is not Flowing:
            return False
        return self.tame and self.balanced and self.times[-1] > 0 and not self._in_family

    @property
    def diffused(self) -> float:
        return math.sqrt(self.terrain.problem.diffusion * self.times[-1])

    def prepared(self, coarsest: Grid) -> Self:
        blurred = self.origin.needs_blur(coarsest)
        return self if blurred == self.blurred else replace(self, blurred=blurred)

    def reanchored(self, runs: Sequence[Run]) -> Self | None:
        rest = runs[-1].rest
        if not (self.balanced and rest.landscape.has_field) or self._in_family:
            return None
        if rest.grid.size > 200 and rest.landscape.convex:  # on fewer cells it is quicker to follow the flow
            return None
        gains = None if self.anchor is None or self.anchor.gains.stiff else self.anchor.gains
        limit = follow(rest, runs[-1].phi[-1], self.times[-1], self.mirrors, LOOSE, gains)
        if limit.met_saddle:
            for run, nudge in zip(runs, (1e-9, -1e-9), strict=False):
                phi = self.begin(run.rest)[1] + nudge * tilt(run.grid)
                other = follow(run.rest, phi, 0.0, self.mirrors, Stepping(1e-5, 5)).rest
                if other.distance(limit.rest) > 0.02:
                    raise NoEquilibriumError(ON_THE_EDGE)
        return None if limit.rest is rest or limit.rest.distance(rest) < 1e-6 else replace(self, anchor=limit.rest)

    def rest_on(self, grid: Grid, stable: bool = False) -> Rest:
        if self.balanced:
            return super().rest_on(grid)
        landscape = Landscape(self.terrain, grid)
        return Rest(landscape, -landscape.fixed, balanced=False)

    def for_limit(self) -> Resting:
        """Return a solver for m∞. In a family only the flow itself can tell which member that is."""
        return (
            _Ending(**{f.name: getattr(self, f.name) for f in fields(self)})
            if self._in_family
            else Resting(self.terrain, self.anchor)
        )

    def begin(self, rest: Rest) -> tuple[Links, Array]:
        """Return the links, and φ at time zero."""
        links = links_of(rest)
        return links, self.origin.log_masses(rest.grid, links, self.blurred) - rest.log_mass

    @cached_property
    def ratio(self) -> Ratio:
        """The start against the potentials, for the singularities that they share."""
        return Ratio(self.origin, self.terrain)

    @property
    def _in_family(self) -> bool:
        return self.balanced and self.anchor is not None and self.anchor.gains.neutral and not is_isolated(self.anchor)

    def _anchored(self, grid: Grid) -> Self:
        # A grid that pins a cluster to its cells would hide that its rotations are a family.
        can_turn = self.balanced and self.terrain.has_field and any(grid.periods)
        if can_turn and self.anchor is not None:
            grid = resolving(grid, [self.anchor])
        solver, rest = self.prepared(grid), self.rest_on(grid)
        if can_turn and self.anchor is None:
            narrowest = gathered(rest.landscape) if rest.gains.margin < NEUTRAL else rest
            if (finer := resolving(grid, [narrowest])) is not grid:
                return self._anchored(finer)
        links, phi = solver.begin(rest)
        mirrors = symmetries(rest, phi, links)
        if self.balanced and rest.gains.margin < NEUTRAL:
            rest = follow(rest, phi, 0.0, mirrors, LOOSE).rest
        return replace(solver, anchor=rest, mirrors=mirrors)

    def _narrow_place(self, grid: Grid) -> Array | None:
        return super()._narrow_place(grid) if self.balanced else None

    def _part_of(self, grid: Grid, centre: Array, widths: Array) -> Grid:
        if self.anchor is None:  # until the limit is known to be narrow, the flow may need the whole box
            return grid
        box = hull(closer(self.terrain, grid, centre, widths).box, self.origin.extent.box)
        return showing(Grid(self.terrain.domain.clip(box), grid.shape, grid.periods), widths) or grid

    def _run_about(self, rest: Rest, stepping: Stepping, nudge: float) -> Run:
        if stepping.deferred:  # its differences need no softening, and would see a kink in it
            links, phi = links_of(rest), self.origin.log_masses(rest.grid, None, False) - rest.log_mass
        else:
            links, phi = self.begin(rest)
        departure = saturated_size(rest.mass, phi)
        if self.times[-1] == 0:
            start = phi + rest.log_mass
            rest = self._limit_from(rest, phi, stepping) if self._in_family else rest
            run = Run(rest, (start - rest.log_mass)[None], start, NO_STEPS, departure)
            return self._at_start(replace(run, step_error=4 * stepping.tolerance * self._in_family))
        if nudge:
            phi += nudge * tilt(rest.grid)
        gains = None
        if not self.balanced:
            gains = gains_at(rest.landscape, np.exp(phi + rest.log_mass))
        elif self.anchor is None or self.anchor.gains.stiff:
            gains = rest.gains
        system = system_of(rest, links, gains, self.mirrors, stepping.deferred)
        record = march(rest, system, phi, self.times, stepping)
        snapshots = record.snapshots
        if self._in_family:  # each grid's flow stops at its own member
            limit = self._limit_from(rest, phi, stepping)
            rest, snapshots = limit, snapshots + (rest.log_mass - limit.log_mass)
        run = Run.marched(rest, snapshots, record, departure)
        return replace(run, limit_error=HALTED) if self._in_family else run

    def _limit_from(self, rest: Rest, phi: Array, stepping: Stepping) -> Rest:
        """Return the member of a family that the flow ends in, from φ at the last time."""
        return leaning(follow(rest, phi, self.times[-1], self.mirrors, stepping).rest, self.lean)

    def _at_start(self, run: Run) -> Run:
        """Add the start itself, not blurred and not softened, on points that resolve it."""
        rest, law = run.rest, self.origin.law
        if isinstance(law, Dirac):
            return run
        axes, log_mass, weights = rest.grid.axes, rest.log_mass, np.log([rest.grid.cell_volume])
        additions, ratio = np.zeros(1), self.ratio if self.blurred else None
        if ratio:
            rule = ratio.start.rule(rest.grid)
            axes, weights, additions = rule.for_any_power()
            log_mass = log_density_at(rest, 0 * rest.w, axes) + weights + rule.additions(ratio.gibbs_powers(rule))
            log_mass -= _log_sum(log_mass)
        raw = np.maximum(self.origin.log_density(open_mesh(axes)).ravel() + additions + weights, VANISHED)
        total = _log_sum(raw)

        def exact(points: Sequence[Array]) -> Array:
            logs = law.log_density(self.terrain.domain, *open_mesh(points)).reshape(1, -1) - total
            return logs + additions if points is axes else logs

        slices = cache(partial(sliced, self.origin, rest)) if self.origin.seen.rough and len(axes) == 2 else None
        nodes = Frame(axes, log_mass, (raw - total - log_mass)[None])
        if ratio and ratio.smooth:  # on the cells, the blur alone sets the start apart from m∞
            run = replace(run, departure=saturated_size(np.exp(log_mass), nodes.phi[0]))
        return replace(run, nodes=nodes, exact=exact, slices=slices, ratio=ratio)


class _Ending(Flowing):
    """Solves for the flow, and keeps only its limit."""

    def _run_about(self, rest: Rest, stepping: Stepping, nudge: float) -> Run:
        run = super()._run_about(rest, stepping, nudge)
        return replace(run, phi=np.zeros((1, rest.grid.size)), nodes=None, exact=None, slices=None, ratio=None)


def _log_sum(log_masses: Array) -> float:
    return gibbs_weights(log_masses, 0.0, log_masses, np.empty(len(log_masses)))
