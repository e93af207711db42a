"""The box and the tails of a problem that feels its law, read from the problem frozen at a few laws."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula.compiled import Compiled
from fpsolve.formula.functions import Function
from fpsolve.formula.parsed import variable_names, variables
from fpsolve.formula.separation import InseparableError, Separation
from fpsolve.model.diffusion import trial_law
from fpsolve.model.laws import Law
from fpsolve.model.positivity import require_positive
from fpsolve.model.problem import Problem
from fpsolve.space.extent import Extent, directions
from fpsolve.space.grid import SIDES, Domain, Grid, Measure, hull
from fpsolve.tails.box import outline
from fpsolve.terms.pair_force import PairForce
from fpsolve.terms.texts import NoFormulaError, filled_text

STRAY = 1e-3  # the weight of scattered points in a typical law, so that no mean is zero by a symmetry
FAR = np.array([1e3, 1e6])  # in spreads of the law: two distances between which a share of the pull must fade
FADES = 0.1  # by this factor
RAYS = 2  # their reach on the lattice
ROUGHLY, MOST_STEPS = 1e-3, 200  # for the path of a cloud, which only has to place a box
SLIDES, UNHELD = (-30.0, -1.0, 1.0, 30.0), 1e-11  # shifts in spreads, and a relative change that is round-off
FASTEST = 1e100  # a speed whose differences over tiny steps do not overflow
SEARCHED, MARGIN = 40.0, 3.0  # in spreads: how far a bump of a feature is sought, and the room it gets
SAMPLES, WIDENINGS = {1: 4000, 2: 300, 3: 50}, (1.0, 2.0, 4.0)  # on each axis; of the law, as a flow may spread it
ESCAPED = 1e5  # in spreads: a shift that no grid could follow


def typical_law(domain: Domain, law: Law | None, extent: Extent | None) -> Measure:
    """Return a few points that stand for a start, or without one for any law."""
    if law is None or extent is None:
        return trial_law(domain)
    own = outline(law, domain, extent)
    others = trial_law(Domain(domain.boundaries, domain.clip(extent.box)))
    points = tuple(np.append(x, y) for x, y in zip(own.flat_points(), others.points, strict=True))
    return Measure(points, np.append((1 - STRAY) * own.weights, STRAY * others.weights), domain.periods)


def frozen_at(problem: Problem, m: Measure) -> Problem:
    """Return a problem that feels no law, and far out has the drift and the diffusion that this one has under m."""
    if not problem.feels_law:
        return problem
    frozen = copy(problem.given(m))
    frozen.typical = m
    if problem.pair_forces:
        pulls = [_from_afar(force, *_centre_and_spread(m)) for force in problem.pair_forces]
        frozen.drift = tuple(_added([b, *parts]) for b, *parts in zip(frozen.drift, *pulls, strict=True))
        frozen.pair_forces = ()
    return frozen


@np.errstate(all="ignore")
def is_tame(problem: Problem, domain: Domain, m: Measure, pull: Callable[[Array], Array]) -> bool:
    """Return whether all that the law can change is small far out, beside the `pull` at some columns of points."""
    if problem.timed or (problem.diffusion_tensor and problem.diffusion_tensor.depends_on_law):
        return False
    d, (centre, spread) = domain.dimension, _centre_and_spread(m)
    ways = directions(d, RAYS).T
    ways = ways[:, np.isinf(np.where(ways > 0, *domain.walls.T[::-1, :, None])).any(axis=0)]
    shares = []
    for radius in FAR:
        x = centre[:, None] + radius * (spread + abs(centre).max()) * ways * domain.is_unbounded[:, None]
        x = x.clip(*domain.walls.T[..., None])
        try:
            terms = [pair for b in problem.drift if b.means for pair in Separation(d, sizes=True).terms(b).items()]
        except InseparableError:
            return False
        parts = [Compiled(shape, variables(d), ())(x, ()) for shape, factor in terms if factor.symbols]
        for K in (K for force in problem.pair_forces for K in force.functions):
            parts += [K(*x + step[:, None]) - K(*x) for step in spread * np.eye(d)]
        shares.append((sum(map(abs, parts)) / np.linalg.norm(pull(x), axis=0)).max())
    return bool(shares[1] <= FADES * shares[0] < np.inf)


def loses_diffusion(frozen: Problem, box: Array) -> bool:
    """Return whether a diffusion that was frozen at a law has a zero in a box."""
    tensor = frozen.diffusion_tensor
    try:
        for f in filter(None, (tensor.entry(k, k) for k in range(len(box)))) if tensor else ():
            require_positive(f.at(0.0), box, 0.0)
    except InputError:
        return True
    return False


def with_mean_diffusion(frozen: Problem, m: Measure) -> Problem:
    """Return a frozen problem with one number for its diffusion: the largest mean of an entry."""
    assert frozen.diffusion_tensor
    plain = copy(frozen)
    plain.set_diffusion(max(abs(m.expect(f)) for f in frozen.diffusion_tensor.functions) or frozen.diffusion)
    return plain


@np.errstate(all="ignore")
def weighted_places(problem: Problem, domain: Domain, m: Measure) -> Array:
    """Return a box around the far bumps of any f that can decide E[f] from the tails of laws like m, or else NaN.

    Under the weights exp(−αg) of consensus-based optimisation they do, and a wider box need not show it.
    """
    d, (centre, spread) = domain.dimension, _centre_and_spread(m)
    spread, box = max(spread, np.sqrt(problem.diffusion)), np.full((d, 2), np.nan)
    for f in (f for f in problem.features if f.degree is None and domain.free):
        reach = domain.clip(centre[:, None] + SEARCHED * spread * SIDES)
        x = np.array(np.broadcast_arrays(*Grid(reach, [SAMPLES[d]] * d, domain.periods).points)).reshape(d, -1)
        frozen = f.at(0.0).given(m.expect)
        logs = np.nan_to_num(np.log(abs(frozen(*x))), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        steps = (x - centre[:, None]) * domain.is_unbounded[:, None] / spread
        for widening in WIDENINGS:
            k = (logs - (steps**2).sum(axis=0) / (2 * widening**2)).argmax()
            distance = np.linalg.norm(steps[:, k])
            farther = (x[:, k] + SEARCHED * spread * steps[:, k] / distance).clip(*domain.walls.T)
            if distance > MARGIN and not np.log(abs(frozen(*farther))) > logs[k] + 1:  # steady growth shows in any box
                box = hull(box, x[:, [k]] + MARGIN * spread * SIDES)
    return np.where(domain.is_free, box.clip(*domain.walls.T[..., None]), np.nan)


def shifted(m: Measure, shift: Array, domain: Domain) -> Measure:
    """Return a law moved by a shift, or less by a wall."""
    x = np.array(m.points) + shift[:, None]
    lo, hi = domain.walls.T[..., None]
    x = np.where((lo < x) & (x < hi), x, (x.clip(lo, hi) + np.array(m.points)) / 2)
    return Measure(tuple(x), m.weights, m.periods)


class Cloud:
    """A law that keeps its shape, and moves with its mean drift. It only has to place a box."""

    def __init__(self, problem: Problem, domain: Domain, m: Measure) -> None:
        self.problem, self.domain, d = problem, domain, domain.dimension
        self.centre, spread = _centre_and_spread(m)
        self.size = spread + abs(self.centre).max() + np.sqrt(problem.diffusion)
        few = m.weights.argsort()[::-1][: max(12**d // d**2, 2)]
        self.m = own = Measure(tuple(x[few] for x in m.points), m.weights[few] / m.weights[few].sum(), m.periods)
        self.carried = sum((K.velocity(own, *own.points) @ own.weights for K in problem.pair_forces), np.zeros(d))

    @np.errstate(all="ignore")
    def drifts(self, t: float, shift: Array) -> Array:
        """Return b − ∇U at the points of the shifted cloud, without the pair forces, which no shift changes."""
        x = (np.array(self.m.points) + shift[:, None]).clip(*self.domain.walls.T[..., None])
        cloud, now = Measure(tuple(x), self.m.weights, self.m.periods), self.problem.at(t)
        try:
            return np.asarray(
                np.subtract([b.given(cloud.expect)(*x) for b in now.drift] or 0.0, now.energy.gradient(cloud, *x))
            )
        except InputError:
            return np.full(x.shape, np.nan)

    def slides(self) -> bool:
        """Return whether nothing holds it along some line, so that any steady state is one of a family."""
        tensor, ways = self.problem.diffusion_tensor, np.eye(self.domain.dimension)
        if not self.problem.conserves_mass or (tensor and tensor.varies_in_space):
            return False
        here = self.drifts(0.0, 0 * self.centre)
        changes = ([self.drifts(0.0, s * self.size * ways[k]) - here for s in SLIDES] for k in self.domain.lines)
        return any(np.abs(change).max() <= UNHELD * abs(here).max() for change in changes)

    @np.errstate(all="ignore")
    def path(self, end: float) -> tuple[Array, bool]:
        """Return its shifts up to a time, as rows, and whether it escapes."""
        from scipy.integrate import BDF

        def velocity(t: float, shift: Array) -> Array:
            mean, (lo, hi) = self.drifts(t, shift) @ self.m.weights + self.carried, self.domain.walls.T
            moves = self.domain.is_unbounded & np.where(mean > 0, self.centre + shift < hi, self.centre + shift > lo)
            return np.asarray(np.nan_to_num(mean, posinf=0, neginf=0).clip(-FASTEST, FASTEST) * moves)

        path = [0 * self.centre]
        stepper = BDF(velocity, 0.0, path[0].copy(), end, rtol=ROUGHLY, atol=ROUGHLY * self.size) if end else None
        while stepper and stepper.status == "running" and len(path) < MOST_STEPS:
            stepper.step()
            if not abs(stepper.y).max() < ESCAPED * self.size:
                return np.array(path), True
            path.append(stepper.y.copy())
        return np.array(path), False


def _centre_and_spread(m: Measure) -> tuple[Array, float]:
    x, weights = np.array(m.flat_points()), m.weights.ravel()
    centre = x @ weights
    return centre, float(np.sqrt(((x - centre[:, None]) ** 2 @ weights).sum())) or 1.0


def _from_afar(force: PairForce, centre: Array, spread: float) -> list[Function]:
    """Return K(x − centre), with any pole smoothed over the spread."""
    d = len(centre)
    names = variable_names(d, False)
    offsets = {name: f"{name} - ({c!r})" for name, c in zip(names, centre.tolist(), strict=True)}
    squares = " + ".join(f"({offset})^2" for offset in offsets.values())
    damping = f"(({squares})/({squares} + {spread**2!r}))^2" if force.pole() > 0.01 else "1"

    def called(K: Function, *x: Array) -> Array:
        return np.nan_to_num(K(*(s - c for s, c in zip(x, centre, strict=True))) * Function(damping)(*x))

    try:
        return [Function(f"{filled_text(K, offsets | {'r': f'sqrt({squares})'})}*{damping}") for K in force.functions]
    except (NoFormulaError, InputError):
        return [Function(partial(called, K)) for K in force.functions]


def _added(parts: list[Function]) -> Function:
    try:
        if callable(parts[0].source):
            raise NoFormulaError
        text = " + ".join([f"({parts[0].source})", *(filled_text(f, {}) for f in parts[1:])])
        return Function(text, parts[0].declared, role=parts[0].role, timed=True)
    except (NoFormulaError, InputError):
        if parts[0].timed:
            return Function(lambda *x, t: sum(f.at(t)(*x) for f in parts), role=parts[0].role, timed=True)
        return Function(lambda *x: sum(f(*x) for f in parts), role=parts[0].role)
