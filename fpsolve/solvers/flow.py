"""The solver for a start or a flow on grid after grid."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import Self

import numpy as np

from fpsolve.arrays import Array, Mask
from fpsolve.discrete.dense import MANY_TIMES, schedule_for, stencil_for
from fpsolve.discrete.ratio import Ratio
from fpsolve.discrete.reference import NEUTRAL, Reference
from fpsolve.discrete.run import Frame, Run, log_sum, start_nodes
from fpsolve.discrete.slices import sliced
from fpsolve.discrete.start import Start
from fpsolve.discrete.taper import front_widths, is_high, steep_sides, tapered, with_margins
from fpsolve.errors import InputError
from fpsolve.kernels.flux import Links
from fpsolve.kernels.norms import VANISHED
from fpsolve.kernels.vectors import saturated_size
from fpsolve.model.laws import Dirac
from fpsolve.model.matrices import matrix_of
from fpsolve.model.mobility import varies
from fpsolve.runtime.caching import cached_property
from fpsolve.schemes.discretisation import OUTFLOWING, Corrected
from fpsolve.schemes.exact import NeedsSteps
from fpsolve.schemes.march import TIGHTEST, Mirror, Stepping, links_of, tilt
from fpsolve.schemes.opening import has_opening, opened, variances_of
from fpsolve.schemes.richardson import Rules
from fpsolve.solvers.scheme import GRADIENT, PAST_A_SADDLE
from fpsolve.solvers.steady import NO_STEPS, SteadySolver
from fpsolve.space.grid import SIDES, Grid, encloses, hull, open_mesh
from fpsolve.steady.clusters import gathered, resolving
from fpsolve.steady.descent import follow
from fpsolve.steady.narrow import closer, showing
from fpsolve.steady.near_critical import displaced, is_isolated

UNBOUNDED = "a Local energy needs a start with a bounded density, not a point mass or a pole; give it a width"
HALTED = 1e-11  # how far φ may be from its limit when a flow halts in a family: a hundred times the force left
SOLVED_TAILS = 1e-7  # in L²: what the tails of a start that was solved for add to φ. Less departure is none
MOST_KEPT = 1_000_000  # times and cells of an exact march, which keeps φ at each time
UNSHARED = 0.1  # of the tolerance: for steps on one grid among exact ones, whose error extrapolation magnifies
BLUR_REACH = 8  # cells, beyond which a blur leaves 1e-12 of the mass
LIMIT_STEPS = 4  # tolerances of a step that the member of a family is wrong by, when it is found by stepping


@dataclass(frozen=True, eq=False)
class FlowSolver(SteadySolver):
    """Solves for the flow at `times`: all positive, or zero alone.

    If `is_steady`, the reference is the flow's limit. If not, there is none, and it is uniform.
    """

    times: Array = field(kw_only=True)
    is_steady: bool = True
    mirrors: tuple[Mirror, ...] = ()
    plain: bool = False  # whether the caller wants the Scharfetter–Gummel scheme with no correction
    steep: Mask | None = None  # the sides, if any, on which corrected grids taper the start
    front: Array | float = np.inf  # the widths of the front that slides down them
    clear_of_walls: bool = False  # whether the start is so far from all walls that no blur of it reaches them

    @property
    def origin(self) -> Start:
        assert self.start is not None
        return self.start

    @property
    def rough(self) -> bool:
        # The blur leaves even powers, unless it is folded at a wall or meets a kink of the integrand.
        folded = self.regularity.domain.has_walls and not self.clear_of_walls
        if self.regularity.crowding and self.origin.seen.rough:  # a nonlinear diffusion does not commute with the blur
            return True
        return self.regularity.rough or (self.blurred and (folded or self.times[-1] == 0))

    @property
    def seeks_rest(self) -> bool:
        return self.is_steady

    @property
    def smooth_start(self) -> bool:
        return self.scheme.is_autonomous and super().smooth_start

    @property
    def trial_cells(self) -> dict[int, int]:
        return self.scheme.trial_cells

    @property
    def rules(self) -> Rules:
        return self.scheme.rules if self.scheme.rules and self.times[-1] > 0 else super().rules

    @property
    def spacing(self) -> Array:
        own = self.scheme.spacing(self.origin, self.regularity.slowest_diffusion(self.origin.extent.box), self.times[0])
        if self.regularity.crowding:  # which makes even the spread of a narrow start depend on its shape
            own = np.minimum(own, self.origin.own_spacing)
        return np.asarray(np.minimum(super().spacing, own))

    @property
    def correctable(self) -> bool:
        if varies(self.regularity.problem):  # the correction has one rate for each axis
            return False
        if self.plain or not self.scheme.corrects(self.regularity, self.is_steady):
            return False
        return super().smooth_start and self.times[-1] > 0 and not self.in_family

    @property
    def needs_high_order(self) -> bool:
        return self.steep is not None and replace(self, blurred=self.origin.seen.rough).correctable

    @property
    def high_order(self) -> Corrected | None:
        opens = self.blurred and self.can_open and replace(self, blurred=False).correctable
        return OUTFLOWING if opens or self.needs_high_order else super().high_order

    @property
    def can_open(self) -> bool:
        domain, problem = self.regularity.domain, self.regularity.problem
        is_simple = self.scheme is GRADIENT and not (self.regularity.crowding or varies(problem))
        is_built_in = self.target is not None and self.target.energy.built_in  # weights are not a law
        return is_simple and is_built_in and len(domain.lines) == domain.dimension and has_opening(self.origin.law)

    @property
    def early_widths(self) -> Array | float:
        if not (self.blurred and self.can_open):
            return self.front
        spreads = variances_of(self.origin.law) + 2 * self.regularity.problem.diffusion * self.times[0]
        return np.asarray(np.minimum(self.front, np.sqrt(spreads / 2)))  # that of m²; a trial has blurred it

    def with_margins(self, box: Array) -> Array:
        return box if self.steep is None else with_margins(box, self.steep)

    @property
    def diffused(self) -> float:
        return math.sqrt(self.regularity.diffusivities(self.regularity.box).max() * self.times[-1])

    @property
    def rivals(self) -> list[Self]:
        return [replace(self, start=self.origin._replace(law=law)) for law in self.origin.law.rivals]

    def run(self, grid: Grid, stepping: Stepping, nudge: float = 0.0) -> Run:
        """Solve on one grid. Steps end on the times, unless these far outnumber them. Then φ is interpolated.

        A linear flow takes no steps, if it is allowed the sweeps of an exact march.
        """
        times, stops = self.times, self.scheme.stops
        if stepping.sweeps:
            if self._is_linear and not stepping.space.high_order and len(times) * grid.size <= MOST_KEPT:
                with suppress(NeedsSteps):
                    return self._stepped(grid, stepping, nudge)
            # The looks of an exact march do not suit steps. Nor do exact grids share the error of these.
            tolerance = stepping.tolerance * (1.0 if stepping.schedule is None else UNSHARED)
            stepping = stepping._replace(sweeps=0.0, schedule=None, tolerance=max(tolerance, TIGHTEST))
        if len(times) <= MANY_TIMES or self.regularity.jumps_in_time:
            return self._stepped(grid, stepping, nudge)
        schedule = stepping.schedule
        if schedule is None:
            free = replace(self, times=times[[0, -1]])._stepped(grid, stepping, nudge).step_ends
            schedule = schedule_for(free, times, stops)
        if schedule is None or (stencil := stencil_for(schedule, times, stops)) is None:
            return self._stepped(grid, stepping, nudge)
        at_knots = replace(self, times=stencil.knots)._stepped(grid, stepping._replace(schedule=schedule), nudge)
        return at_knots.between(stencil)

    @property
    def _is_linear(self) -> bool:
        """Whether the masses follow constant rates between neighbouring cells."""
        plain = self.scheme.rules is None and not matrix_of(self.regularity.problem)
        return plain and self.scheme.is_autonomous and not self.regularity.has_field

    def _stepped(self, grid: Grid, stepping: Stepping, nudge: float) -> Run:
        """Solve with a step that ends on each time."""
        return super().run(grid, stepping, nudge)

    def prepared(self, coarsest: Grid) -> Self:
        blurred = self.scheme.blurs(self.regularity, self.origin, coarsest)
        domain, reach = self.regularity.domain, BLUR_REACH * np.array(coarsest.spacing)[:, None] * SIDES
        clear = blurred and domain.has_walls and encloses(domain.walls, self.origin.extent.box + reach)
        if (blurred, clear) == (self.blurred, self.clear_of_walls):
            return self
        return replace(self, blurred=blurred, clear_of_walls=clear)

    def retargeted(self, runs: Sequence[Run]) -> Self | None:
        if not (self.is_steady and runs[-1].reference.energy.has_field) or self.in_family:
            return None
        limit = self.scheme.other_limit(self, runs)
        return None if limit is None else replace(self, target=limit)

    def limit_on(self, grid: Grid) -> Reference:
        run = self.run(grid, PAST_A_SADDLE)
        better = self.retargeted([run, run])
        return better.target if better and better.target else self.limit_of(run)

    def reference_on(self, grid: Grid, stable: bool = False) -> Reference:
        return super().reference_on(grid) if self.is_steady else self.scheme.uniform(self._energy_on(grid))

    def for_limit(self) -> SteadySolver:
        """Return a solver for m∞. In a family only the flow itself can tell which member that is."""
        if self.in_family:
            return _LimitSolver(**{f.name: getattr(self, f.name) for f in fields(self)})
        return SteadySolver(self.regularity, self.target, scheme=self.scheme, widest=self.widest)

    def begin(self, reference: Reference) -> tuple[Links, Array]:
        """Return the links, and φ at time zero."""
        links = self.scheme.first_links(reference)
        return links, self._log_start(reference.grid, links, self.blurred) - reference.log_mass

    @cached_property
    def ratio(self) -> Ratio:
        """The start against the potentials, for the singularities that they share."""
        return Ratio(self.origin, self.regularity)

    @property
    def in_family(self) -> bool:
        """Whether the limit is one of a family, in which the flow on each grid stops at its own member."""
        if not (self.scheme.is_gradient and self.is_steady) or self.target is None:
            return False
        return self.target.gains.neutral and not is_isolated(self.target)

    def _targeted(self, grid: Grid) -> Self:
        scheme = self.scheme
        if self.regularity.crowding:
            self._require_bounded_start(grid)
        # A grid that pins a cluster to its cells would hide that its rotations are a family.
        can_turn = scheme.is_gradient and self.is_steady and self.regularity.has_field and any(grid.periods)
        if can_turn and self.target is not None:
            grid = resolving(grid, [self.target])
        solver = self.prepared(grid)
        reference = self.reference_on(grid) if scheme.has_gibbs_states else scheme.uniform(self._energy_on(grid))
        if can_turn and self.target is None:
            narrowest = gathered(reference.energy) if reference.gains.margin < NEUTRAL else reference
            if (finer := resolving(grid, [narrowest])) is not grid:
                return self._targeted(finer)
        links, phi = solver.begin(reference)
        mirrors = scheme.symmetries(reference, phi, links)
        target = scheme.first_limit(reference, phi, mirrors) if self.is_steady else reference
        steep, front = self._slide(target)
        return replace(solver, target=target, mirrors=mirrors, steep=steep, front=front)

    def _slide(self, target: Reference) -> tuple[Mask | None, Array | float]:
        """Return the steep sides, and the widths of the front."""
        grid, potential, domain = target.grid, -target.log_mass, self.regularity.domain
        if self.origin.seen.rough or not (self.is_steady and domain.free and is_high(potential)):
            return None, np.inf
        phi = self._log_start(grid, None, False) + potential
        steep = steep_sides(domain, grid, potential, phi)
        return (steep, front_widths(grid, potential, phi, steep)) if steep.any() else (None, np.inf)

    def _require_bounded_start(self, grid: Grid) -> None:
        """Refuse a start with a point mass or a pole, and one that leaves the range of the local energy."""
        start, crowding = self.origin, self.regularity.crowding
        assert crowding is not None
        rule = None if isinstance(start.law, Dirac) else start.rule(Grid(start.extent.box, grid.shape, grid.periods))
        if rule is None or any((powers < 0).any() for powers in rule.powers):
            raise InputError(UNBOUNDED)
        logs = np.maximum(start.log_density(open_mesh(rule.nodes)).ravel(), VANISHED)
        crowding.require_within(logs - log_sum(logs + rule.log_weights), "the start")

    def _narrow_place(self, grid: Grid) -> Array | None:
        return super()._narrow_place(grid) if self.is_steady else None

    def _part_of(self, grid: Grid, centre: Array, widths: Array) -> Grid:
        if self.target is None:  # until the limit is known to be narrow, the flow may need the whole box
            return grid
        box = hull(closer(self.regularity, grid, centre, widths).box, self.origin.extent.box)
        return showing(Grid(self.regularity.domain.clip(box), grid.shape, grid.periods), widths) or grid

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        if stepping.space.high_order:
            links, (begin, phi) = links_of(reference), self._corrected_start(reference, stepping)
            stepping = stepping._replace(begin=begin)
        else:
            links, phi = self.begin(reference)
        self._require_in_range(reference, phi, moving=False)
        departure = saturated_size(reference.mass, phi)
        unsure = SOLVED_TAILS * (departure < SOLVED_TAILS and bool(self.origin.law.rivals))
        if self.times[-1] == 0:
            start = phi + reference.log_mass
            reference = self._limit_from(reference, phi, stepping) if self.in_family else reference
            run = Run(reference, (start - reference.log_mass)[None], start, NO_STEPS, departure, limit_error=unsure)
            return self._at_start(replace(run, step_error=LIMIT_STEPS * stepping.tolerance * self.in_family))
        if nudge:
            phi += nudge * tilt(reference.grid)
        reference, record = self.scheme.march(self, reference, links, phi, stepping)
        snapshots = record.snapshots
        self._require_in_range(reference, snapshots, moving=True)
        if self.in_family:
            limit = self._limit_from(reference, phi, stepping)
            reference, snapshots = limit, snapshots + (reference.log_mass - limit.log_mass)
        run = Run.marched(reference, snapshots, record, departure)
        return replace(run, limit_error=max(HALTED * self.in_family, unsure)) if self.in_family or unsure else run

    def _corrected_start(self, reference: Reference, stepping: Stepping) -> tuple[float, Array]:
        """Return the time from which the cells resolve the flow, and φ then. Softening would be a kink to them."""
        law, phi = self.origin.law, None
        if not isinstance(law, Dirac):
            phi = self._log_start(reference.grid, None, False) - reference.log_mass
            phi = phi if self.steep is None else tapered(reference.grid, -reference.log_mass, phi, self.steep)
            if not (self.blurred and self.can_open):
                return 0.0, phi
        return opened(reference, law, phi, self.times[0], stepping)

    def _require_in_range(self, reference: Reference, phi: Array, moving: bool) -> None:
        if crowding := self.regularity.crowding:
            logs = reference.energy.log_density(phi + reference.log_mass)
            crowding.require_within(logs, "the flow" if moving else "the start", moving)

    def _limit_from(self, reference: Reference, phi: Array, stepping: Stepping) -> Reference:
        """Return the member of a family that the flow ends in, from φ at the last time."""
        return displaced(follow(reference, phi, self.times[-1], self.mirrors, stepping).reference, self.displacement)

    def _at_start(self, run: Run) -> Run:
        """Add the start itself, not blurred and not softened, on points that resolve it."""
        reference, law = run.reference, self.origin.law
        if isinstance(law, Dirac):
            return run
        axes: Sequence[Array]
        axes, log_mass, weights = reference.grid.axes, reference.log_mass, np.log([reference.grid.cell_volume])
        additions, ratio = np.zeros(1), self.ratio if self.blurred else None
        if ratio:
            axes, log_mass, weights, additions = start_nodes(reference, ratio, reference.grid)
        raw = np.maximum(self.origin.log_density(open_mesh(axes)).ravel() + additions + weights, VANISHED)
        total = log_sum(raw)

        def exact(points: Sequence[Array]) -> Array:
            logs = law.log_density(self.regularity.domain, *open_mesh(points)).reshape(1, -1) - total
            return logs + additions if points is axes else logs

        slices = cache(partial(sliced, self.origin, reference)) if self.origin.seen.rough and len(axes) == 2 else None
        nodes = Frame(axes, log_mass, (raw - total - log_mass)[None])
        if ratio and ratio.smooth:  # on the cells, the blur alone sets the start apart from m∞
            run = replace(run, departure=saturated_size(np.exp(log_mass), nodes.phi[0]))
        return replace(run, nodes=nodes, exact=exact, slices=slices, ratio=ratio)


class _LimitSolver(FlowSolver):
    """Solves for the flow, and keeps only its limit."""

    def _run_about(self, reference: Reference, stepping: Stepping, nudge: float) -> Run:
        run = super()._run_about(reference, stepping, nudge)
        return replace(run, phi=np.zeros((1, reference.grid.size)), nodes=None, exact=None, slices=None, ratio=None)
