"""The kinetic flow on an (x, v) grid, and the equilibrium that it ends in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError, NoEquilibriumError
from fpsolve.kernels.flux import excess_mass
from fpsolve.kernels.step import Scheme
from fpsolve.kernels.transport import Plane, kinetic_slope
from fpsolve.measures.derivatives import derivative
from fpsolve.model.grid import Grid
from fpsolve.model.phase import PhaseProblem
from fpsolve.pde.flowing import TRANSPORT_TRIAL_CELLS, Flowing
from fpsolve.pde.kinetic_tails import KineticTails
from fpsolve.pde.landscape import applied
from fpsolve.pde.limit import BASIN, LOOSE, ON_THE_EDGE, UNSETTLED
from fpsolve.pde.march import Stepping, links_of, march, symmetries, system_of, tilt
from fpsolve.pde.rest import NEUTRAL, Rest, accelerate
from fpsolve.pde.richardson import SMOOTH_RULES, TRANSPORT_RULES, Rules
from fpsolve.pde.run import Run
from fpsolve.pde.tails import Tails

HALF_TURN = (0, 1)  # (x, v) → (−x, −v): the only reflection that the transport respects
FADING = 4.0  # how fast what flows into the box forgets the start, in crossings of the box
STRICTER = 0.05  # time errors of transport differ from grid to grid, so extrapolation needs them smaller
SLACK = 2.0  # a step that a coarser grid chose can be unstable on a finer one
STRETCHES = 40  # of time, each a quarter longer than the last, in which a flow must settle
NUDGE = 0.01  # a change of log m that stands for the error of a coarse grid


class KineticScheme(Scheme):
    """φ′ = −v ∂ₓμ + U′[m] ∂ᵥμ + D ∂ᵥ(m ∂ᵥμ)/m, where μ = log m + (U[m] + v²/2)/T and T = D/γ.

    Only differences of μ appear, so the Gibbs state, where μ is constant, is exact.
    """

    stateless = True

    def __init__(self, rest: Rest) -> None:
        landscape, grid, problem = rest.landscape, rest.grid, rest.landscape.terrain.problem
        assert isinstance(problem, PhaseProblem)
        (nx, nv), (dx, dv), v = grid.shape, grid.spacing, grid.axes[1]
        self.rest, self.change = rest, landscape.about(rest.mass) if landscape.has_field else None
        drags, diffusion = problem.friction * v / dv, problem.kinetic.diffusion / dv**2
        self.plane = Plane(v / dx, drags, diffusion, bool(grid.periods[0]), FADING * rest.balanced)
        energy = rest.potential if rest.balanced else landscape.fixed + landscape(rest.mass)
        self.offset = None if rest.balanced else energy + rest.log_mass
        square = Grid(grid.box, (nx, nx), grid.periods)
        self.pull_of = -problem.diffusion / dv * derivative(square, np.eye(nx).ravel(), 0).reshape(nx, nx)
        self.line = slice(nv // 2, None, nv)
        self.pulls = self.pull_of @ energy[self.line]

    def slope(self, t: float, phi: Array, out: Array, couplings: Array, scratch: Array) -> None:
        mu, pulls = phi if self.offset is None else phi + self.offset, self.pulls
        if self.change is not None:
            excess_mass(self.rest.mass, self.rest.log_mass, phi, scratch[0])
            shift = applied(self.change, scratch[0])
            mu, pulls = mu + shift, pulls + self.pull_of @ shift[self.line]
        kinetic_slope(self.plane, mu, pulls, out, couplings)


class KineticRest(Rest):
    """A reference density about which φ moves by the kinetic equation."""

    def motion(self) -> Scheme:
        return KineticScheme(self)


class KineticFlowing(Flowing):
    """Solves for the kinetic flow. The start is smooth, and the grids must resolve it, since nothing blurs x."""

    trial_cells = TRANSPORT_TRIAL_CELLS

    @property
    def spacing(self) -> Array:
        return np.asarray(np.minimum(self.terrain.spacing, 2 * self.origin.seen.spacing))

    @property
    def rules(self) -> Rules:
        return TRANSPORT_RULES if self.times[-1] else SMOOTH_RULES

    def prepared(self, coarsest: Grid) -> Self:
        if self.terrain.rough or self.origin.seen.rough:
            raise InputError("kinetic grids need a smooth energy and a smooth, positive start; use sample")
        return self

    def reanchored(self, runs: Sequence[Run]) -> Self | None:
        rest = runs[0].rest
        if not self.balanced or _convex(rest):
            return None
        ends = [self._limit(rest, runs[0].phi[-1] + nudge * tilt(rest.grid)) for nudge in (NUDGE, -NUDGE)]
        if ends[0].distance(ends[1]) > 0.02:
            raise NoEquilibriumError(ON_THE_EDGE)
        return None if ends[0].distance(rest) < 1e-6 else replace(self, anchor=ends[0])

    def _anchored(self, grid: Grid) -> Self:
        rest = self.prepared(grid).rest_on(grid)
        links, phi = self.begin(rest)
        solver = replace(self, mirrors=(HALF_TURN,) * (HALF_TURN in symmetries(rest, phi, links)))
        if self.balanced and solver._margin(rest) < NEUTRAL:
            rest = solver._limit(rest, phi)
        return replace(solver, anchor=rest)

    def _run_about(self, rest: Rest, stepping: Stepping, nudge: float) -> Run:
        if self.times[-1] == 0:
            return super()._run_about(rest, stepping, nudge)
        phi = self.begin(rest)[1]
        departure = float(np.sqrt(rest.mass @ np.minimum(phi * phi, 1)))
        if stepping.tolerance < LOOSE.tolerance:  # trial runs stay cheap
            stepping = stepping._replace(tolerance=max(STRICTER * stepping.tolerance, 3e-13), slack=SLACK)
        return replace(self._marched(rest, phi + nudge * tilt(rest.grid), self.times, stepping), departure=departure)

    def _marched(self, rest: Rest, phi: Array, times: Array, stepping: Stepping) -> Run:
        moving = KineticRest(rest.landscape, rest.w, rest.residual, rest.balanced)
        record = march(moving, system_of(rest, links_of(rest), None, self.mirrors), phi, times, stepping)
        return Run.marched(rest, record.snapshots, record, 1.0)

    def _margin(self, rest: Rest) -> float:
        """Return the least second variation of 𝓕/T among the changes that the symmetry of the flow allows."""
        values, modes = rest.gains
        allowed = (modes * modes[:, ::-1]) @ rest.mass > -0.99 if self.mirrors else slice(None)
        return 1 + float(values[allowed].min(initial=0.0))

    def _limit(self, rest: Rest, phi: Array) -> Rest:
        """Step on until m is so near a local minimum of 𝓕, which only falls, that it has to end there."""
        problem = rest.landscape.terrain.problem
        assert isinstance(problem, PhaseProblem)
        phi, span = phi.copy(), 1 / problem.friction
        for stretch in range(STRETCHES):
            mass = np.exp(phi + rest.log_mass)
            for near in filter(None, [rest, accelerate(rest.landscape, rest.landscape(mass / mass.sum()))]):
                moved, margin = phi + rest.log_mass - near.log_mass, self._margin(near)
                if abs(margin) <= NEUTRAL:
                    raise NoEquilibriumError("the equilibria form a family, and kinetic grids cannot pick the limit")
                if max(np.cov(moved, aweights=m, ddof=0) for m in (mass, near.mass)) ** 0.5 < BASIN * margin:
                    return near
            times = np.array([span * 1.25**stretch])
            phi = self._marched(rest, phi, times, LOOSE._replace(tolerance=1e-3, budget=2e8)).phi[-1]
        raise NoEquilibriumError(UNSETTLED)


def as_kinetic(solver: Flowing, tails: Tails | None) -> tuple[Flowing, Tails]:
    """Return the kinetic counterparts of the solver and the tails of a `PhaseProblem`."""
    assert tails is not None  # the velocity is free
    if "reflect" in tails.domain.boundary:
        raise InputError("a kinetic flow is singular at a wall, so grids need x to be free or periodic; use sample")
    kinetic = KineticFlowing(**vars(solver))
    kinetic.prepared(Grid(solver.terrain.box, (2, 2), tails.domain.periods))
    if tails.heavy:
        raise InputError("kinetic grids need a start and an equilibrium with light tails; use sample")
    return kinetic, KineticTails(
        tails.problem, tails.domain, solver.terrain.box, tails.origin, tails.measures, tails.law
    )


def _convex(rest: Rest) -> bool:
    """Return whether F is a convex quadratic form, so that there is only one equilibrium."""
    return rest.landscape.about(rest.mass) is rest.landscape.field and rest.gains.margin > 1 - 1e-9
