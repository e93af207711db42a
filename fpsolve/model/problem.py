"""The statement of a problem: an energy, a diffusion and a domain."""

from collections.abc import Sequence
from copy import copy
from functools import cache, reduce
from typing import Any

import numpy as np

from fpsolve.arrays import Array, positive_number
from fpsolve.errors import InputError
from fpsolve.formula.algebra import ZERO
from fpsolve.formula.functions import Function
from fpsolve.model.diffusion import as_convention, as_diffusion, as_mobility, trial_law, typical_size
from fpsolve.model.laws import Law, as_box
from fpsolve.model.tensor import Tensor, is_listed
from fpsolve.runtime.portable import Portable
from fpsolve.space.boundaries import ends_of, entry_named
from fpsolve.space.grid import SIDES, Domain, Measure, scattered
from fpsolve.terms.energy import Energy, Sum, form_of, with_overrides
from fpsolve.terms.local import local_terms
from fpsolve.terms.pair_force import PairForce, of_position, split_drift

SEAM_POINTS = 32  # at which the two ends of a periodic axis are compared
MISMATCH = 1e-9  # relative: a larger difference between those ends is no round-off


class Problem(Portable):
    """The equation ∂ₜm = ∇·(A (D∇m + m∇U[m])) − ∇·(bm) + rm, with U = δF/δm.

    The `drift` b is one function per axis, and the `growth` r is one function. The `diffusion` D and the `mobility` A
    are each one entry, one per axis, or a symmetric matrix. A D that depends on position needs a `convention`: "ito",
    "stratonovich" or "fick". A D that is not one number for all axes and places is kept as `diffusion_tensor`, and the
    attribute `diffusion` is then only its typical size. Formulas for b and D may hold means E[f] of the law, and
    b may hold a `PairForce`; the attribute `drift` is then the rest of b.

    `box` is (lo, hi) or one pair per axis. `boundary` is "free" (the whole line, where a box is only a
    first guess), "reflect", "absorb" or "periodic", or a list with one of these, or a pair for its two ends, per axis.
    An infinite end is free, so box=(0, inf) with "reflect" is a half-line. Potentials, the drift, the diffusion and the
    growth may depend on t. The attributes then hold their values at t = 0, and `at` gives the others.
    """

    diffusion: float
    schedule: float | Function = 1.0
    pair_forces: tuple[PairForce, ...] = ()
    typical: Measure | None = None  # a law like those of the flow, at which a solver looks at E[...]

    def __init__(
        self,
        energy: Energy | None,
        box: Any = None,
        diffusion: Any = 1.0,
        boundary: str | Sequence[str | Sequence[str]] = "free",
        drift: Any = None,
        dimension: int | None = None,
        *,
        convention: str | None = None,
        mobility: Any = None,
        growth: Any = None,
    ) -> None:
        energy = Sum(()) if energy is None else energy
        if not isinstance(energy, Energy):
            raise InputError(f'the energy must be an Energy such as Potential("x^2/2"), not {energy!r:.60}')
        self.energy = energy = with_overrides(energy)
        self.set_diffusion(as_diffusion(diffusion))
        self.convention = as_convention(convention, self.diffusion_tensor)
        self.mobility = as_mobility(mobility, self.diffusion_tensor)
        self.growth = _as_growth(growth)
        self.drift, self.pair_forces = split_drift(drift)
        if any(f.kinetic for f in self.functions):
            raise InputError("the velocity v has no place in an energy or a drift; a KineticProblem adds v²/2 itself")
        self.box = None if box is None else as_box(box, "the box", endless=True)
        per_axis = isinstance(boundary, Sequence) and not isinstance(boundary, str)
        self.boundary = tuple(map(entry_named, boundary if per_axis and boundary else [boundary]))
        if dimension is not None and not (isinstance(dimension, int | np.integer) and dimension > 0):
            raise InputError(f"the dimension must be a positive whole number, not {dimension!r:.60}")
        stated = {
            "dimension": dimension,
            "the drift": len(self.drift),
            "the diffusion": is_listed(diffusion) and len(diffusion),
            "the mobility": self.mobility and self.mobility.dimension,
            "the box": len(box) if box is not None and np.ndim(box) == 2 else None,
            "the boundary": len(self.boundary) if per_axis else None,
            **{f"the energy {type(term).__name__}": term.dimension for _, term in energy.terms()},
        }
        self.dimension = _agreed(stated, self.functions)
        sides = [[np.nan, np.nan]] if self.box is None else self.box.tolist()
        axes = range(max(len(sides), len(self.boundary)))
        self._boundaries = tuple(ends_of(self.boundary[k % len(self.boundary)], *sides[k % len(sides)]) for k in axes)
        if self.box is None and not all(one.is_free for ends in self._boundaries for one in ends):
            raise InputError("a wall or a periodic boundary needs a box; give box=(lo, hi)")
        if self.is_permeable and (self.driven or self.mobility):
            raise InputError("a wall that mass crosses is defined only for a gradient flow with no mobility")
        if d := self.dimension or _least(self.functions):
            self._check_terms(self.domain_in(d))
        if self.diffusion_tensor:
            self.diffusion = self.schedule = typical_size(self.diffusion_tensor, self.domain_in(d or 1))

    def set_diffusion(self, D: float | Function | Tensor) -> None:
        """Keep a tensor as such, and any other diffusion as the `schedule` D(t)."""
        self.diffusion_tensor = D if isinstance(D, Tensor) else None
        self.schedule = self.schedule if isinstance(D, Tensor) else D
        self.diffusion = self.diffusion_at(0.0)

    @property
    def coefficients(self) -> tuple[Function, ...]:
        """The functions of a diffusion tensor, the mobility and the growth."""
        tensors = filter(None, (self.diffusion_tensor, self.mobility))
        return (*(f for tensor in tensors for f in tensor.functions), *filter(None, [self.growth]))

    @property
    def functions(self) -> tuple[Function, ...]:
        """All its functions of position."""
        kernels = tuple(K for force in self.pair_forces for K in force.functions)
        return self.energy.functions + self.drift + self.coefficients + self.features + kernels

    @property
    def features(self) -> tuple[Function, ...]:
        """The f of every E[f] in the drift and the diffusion."""
        return tuple(g for f in self.drift + self.coefficients for g in f.features)

    @property
    def feels_law(self) -> bool:
        """Whether it has a mean field beside that of its energy."""
        return bool(self.features or self.pair_forces)

    @property
    def conserves_mass(self) -> bool:
        return self.growth is None and not any(end.absorbs for ends in self._boundaries for end in ends)

    @property
    def timed(self) -> bool:
        """Whether anything depends on time."""
        return not isinstance(self.schedule, float) or any(f.timed for f in self.functions)

    @property
    def driven(self) -> bool:
        """Whether anything keeps it from being the gradient flow of its free energy."""
        return self.departure is not None

    @property
    def departure(self) -> str | None:
        """What keeps it from being the gradient flow of its free energy, if anything does, and what to do then."""
        if self.timed:
            return "the problem depends on time; freeze it with problem.at(t)"
        if not self.conserves_mass:
            return "the problem does not conserve mass; leave out its growth and absorbing walls"
        if self.feels_law:
            return "E[...] and PairForce have no energy; if they are a gradient, give them as Moments or Interaction"
        if self.diffusion_tensor:
            return "the diffusion is not one number; a mobility would keep the free energy"
        if any(b.node(len(self.drift)) != ZERO for b in self.drift):
            return "the problem has a drift; if that is a gradient, give it as a Potential"
        return None

    @property
    def is_permeable(self) -> bool:
        """Whether mass passes through some wall."""
        return any(ends.low.is_permeable for ends in self._boundaries)

    def diffusion_at(self, t: float) -> float:
        """Return D(t)."""
        D = self.schedule
        if isinstance(D, float):
            return D
        return positive_number(D.at(t)(np.zeros(())), f"the diffusion at t = {t:g}")

    def at(self, t: float) -> "Problem":
        """Return the problem frozen at a time."""
        if not self.timed:
            return self
        frozen = copy(self)
        frozen.energy, frozen.drift = self.energy.at(t), tuple(b.at(t) for b in self.drift)
        frozen.diffusion_tensor = self.diffusion_tensor and self.diffusion_tensor.at(t)
        frozen.growth = self.growth and self.growth.at(t)
        frozen.diffusion = frozen.schedule = self.diffusion_at(t)
        return frozen

    def given(self, m: Measure) -> "Problem":
        """Return the problem with every E[f] frozen at a law. If f names t, freeze the time first."""
        if not self.features:
            return self
        frozen = copy(self)
        frozen.drift = tuple(b.given(m.expect) for b in self.drift)
        frozen.diffusion_tensor = self.diffusion_tensor and self.diffusion_tensor.given(m.expect)
        return frozen

    def without_means(self) -> "Problem":
        """Return the problem with zero for each drift, and one number for a diffusion, that names E[...]."""
        if not self.features:
            return self
        bare = copy(self)
        bare.drift = tuple(Function(0, role=b.role) if b.means else b for b in self.drift)
        if self.diffusion_tensor and self.diffusion_tensor.depends_on_law:
            bare.diffusion_tensor = None
        return bare

    def domain(self, law: Law | None = None) -> Domain:
        """Return the domain, in the dimension that the problem and the law settle between them."""
        own, functions = self.functions, self.functions + (law.functions if law else ())
        d = _agreed({"the problem": self.dimension, "the start": law and law.dimension}, functions)
        d = d or _least(functions) or int(self.box is not None or bool(law and not law.functions))
        if not d:
            raise InputError("nothing settles the dimension; give Problem(..., dimension=d)")
        if not self.dimension and 0 < _least(own) < d and not any(f.radial for f in own):
            raise InputError(
                f"dimensions disagree: the energy has {_least(own)} but the start has {d}; "
                f"change one, or give Problem(..., dimension={d}) if that is meant"
            )
        domain = self.domain_in(d)
        if not self.dimension and d != _least(own):
            self._check_terms(domain)
        return domain

    def domain_in(self, d: int) -> Domain:
        """Return the domain in d dimensions."""
        box = np.empty((d, 2))
        box[:] = np.nan if self.box is None else np.where(np.isinf(self.box), np.nan, self.box)
        return Domain(self._boundaries * (d // len(self._boundaries)), box)

    def _check_terms(self, domain: Domain) -> None:
        self.check_periodic(domain)
        for force in self.pair_forces:
            force.require_integrable()
        for _, term in self.energy.terms():
            term.require_defined_on(domain)
        for tensor in filter(None, (self.diffusion_tensor, self.mobility)):
            typical_size(tensor, domain)

    def check_periodic(self, domain: Domain) -> None:
        """Refuse a potential, a feature or a coefficient that differs between the two ends of a periodic axis."""
        if not any(domain.periods):
            return
        if self.features:
            self.given(trial_law(domain)).check_periodic(domain)
            return
        terms = self.energy.terms()
        sums = [[(1.0, f)] for _, term in terms for f in term.periodic_features()]
        for parts in filter(None, [form_of(terms).potentials, *sums, *([(1.0, f)] for f in self.coefficients)]):
            for axis in _seams(parts, domain):
                raise InputError(
                    f"{parts[0][1].role} is not periodic on axis {axis + 1} of the box; give the period "
                    "to full precision, or note that a force with no periodic potential is a drift"
                )

    def jumps_at_seam(self, domain: Domain) -> bool:
        """Return whether the drift differs between the two ends of a periodic axis."""
        if not any(domain.periods):
            return False
        problem = self.given(trial_law(domain)) if self.features else self
        return any(_seams([(1.0, b)], domain) for b in problem.drift)

    def __repr__(self) -> str:
        box = None if self.box is None else self.box.squeeze().tolist()
        first, *others = self.boundary
        boundary = first if isinstance(first, str) and not others else self.boundary
        D = self.diffusion_tensor or f"{self.diffusion:g}"
        extras = {"convention": self.convention, "mobility": self.mobility, "growth": self.growth}
        stated = "".join(f", {name}={value!r}" for name, value in extras.items() if value)
        return f"Problem({self.energy!r}, box={box}, diffusion={D}, boundary={boundary!r}{stated})"


def gradient_flow(problem: Any, purpose: str) -> Problem:
    """Return the problem if it is the plain gradient flow of an energy, which is what `purpose` needs."""
    if not isinstance(problem, Problem):
        raise InputError(f"for {purpose} the problem must be a Problem(energy), not {problem!r:.60}")
    if obstacle := beyond_gradient_flow(problem):
        raise InputError(f"{purpose} needs {obstacle}")
    return problem


def beyond_gradient_flow(problem: Problem) -> str | None:
    """Return what the problem lacks to be ∂ₜm = DΔm + ∇·(m∇U[m]) with a mean field U, if anything."""
    if problem.driven:
        return f"the gradient flow of one energy, but {problem.departure}"
    if problem.mobility:
        return "a gradient flow with no mobility"
    if local_terms(problem.energy.terms()):
        return "an energy that is defined for particles, which a Local term is not"
    return "walls that no mass crosses" if problem.is_permeable else None


def _seams(parts: Sequence[tuple[float, Function]], domain: Domain) -> list[int]:
    """Return the periodic axes between whose two ends Σ cᵢfᵢ differs."""
    box, found = domain.completed(domain.centre[:, None] + SIDES), []
    for axis in (k for k, period in enumerate(domain.periods) if period):
        x = [lo + (hi - lo) * s for (lo, hi), s in zip(box.tolist(), _layers(domain.dimension, axis), strict=True)]
        values = reduce(np.add, [c * f.finite(*x) for c, f in parts])
        found += [axis] * bool(abs(values[0] - values[1]).max() > MISMATCH * abs(values).max())
    return found


@cache
def _layers(dimension: int, axis: int) -> Array:
    """Return points of the unit cube, in shape (axes, 3, points): on both ends of an axis, and between them."""
    layers = scattered(dimension, SEAM_POINTS + 1)[:, None, 1:].repeat(3, axis=1)
    layers[axis, 0], layers[axis, 1] = 0, 1
    return layers


def _as_growth(source: Any) -> Function | None:
    growth = None if source is None else of_position(source, "the growth")
    if growth is None or growth.timed:
        return growth
    return None if growth.node(max(growth.least_dimension, growth.dimension or 1)) == ZERO else growth


def _least(functions: Sequence[Function]) -> int:
    return max((f.least_dimension for f in functions), default=0)


def _agreed(stated: dict[str, Any], functions: Sequence[Function]) -> int | None:
    """Return the dimension that all who state one agree on, if any does."""
    everyone = [*stated.items(), *((f.role, f.dimension) for f in functions)]
    claims = [(who, int(d)) for who, d in everyone if d]
    if not claims:
        return None
    first, d = claims[0]
    needs = [(f.role, f.least_dimension) for f in functions if f.least_dimension > d]
    for who, other in claims + needs:
        if other != d:
            raise InputError(f"dimensions disagree: {first} has {d} but {who} has {other}; make them the same")
    return d
