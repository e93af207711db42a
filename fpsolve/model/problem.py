"""The statement of a problem: an energy, a diffusion and a domain."""

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from fpsolve.arrays import Array, positive_number
from fpsolve.errors import InputError
from fpsolve.formula.algebra import ZERO
from fpsolve.formula.callables import parameters
from fpsolve.formula.functions import Function
from fpsolve.model.laws import Law, as_box
from fpsolve.runtime.portable import Portable
from fpsolve.space.boundaries import ends_of, entry_named
from fpsolve.space.grid import SIDES, Domain, scattered
from fpsolve.terms.energy import Energy, Sum, form_of, with_overrides

POSITION = "the diffusion may depend on t, but not on the position"
SEAM_POINTS = 32  # at which the two ends of a periodic axis are compared
MISMATCH = 1e-9  # relative: a larger difference between those ends is no round-off


class Problem(Portable):
    """The equation ∂ₜm = D Δm + ∇·(m (∇U[m] − b)) with U = δF/δm, and a `drift` b of one function per axis.

    `box` is (lo, hi) or one pair per axis. `boundary` is "free" (the whole line, where a box is only a
    first guess), "reflect" or "periodic", or a list with one of these, or a pair for its two ends, per axis. An
    infinite end is free, so box=(0, inf) with "reflect" is a half-line. Potentials, the drift and the diffusion may
    depend on t. The attributes then hold their values at t = 0, and `at` gives the others.
    """

    def __init__(
        self,
        energy: Energy | None,
        box: Any = None,
        diffusion: Any = 1.0,
        boundary: str | Sequence[str | Sequence[str]] = "free",
        drift: Any = None,
        dimension: int | None = None,
    ) -> None:
        energy = Sum(()) if energy is None and drift is not None else energy
        if not isinstance(energy, Energy):
            raise InputError(f'the energy must be an Energy such as Potential("x^2/2"), not {energy!r:.60}')
        energy = with_overrides(energy)
        self.energy, self.schedule = energy, _as_schedule(diffusion)
        self.diffusion = self.diffusion_at(0.0)
        parts = drift if isinstance(drift, Sequence) and not isinstance(drift, str) else [drift] * (drift is not None)
        self.drift = tuple(_as_drift(b, f"the drift on axis {k + 1}") for k, b in enumerate(parts))
        self.functions = energy.functions + self.drift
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
            "the box": len(box) if box is not None and np.ndim(box) == 2 else None,
            "the boundary": len(self.boundary) if per_axis else None,
            **{f"the energy {type(term).__name__}": term.dimension for _, term in energy.terms()},
        }
        self.dimension = _agreed(stated, self.functions)
        sides = [[np.nan, np.nan]] if self.box is None else self.box.tolist()
        axes = range(max(len(sides), len(self.boundary)))
        self._boundaries = tuple(ends_of(self.boundary[k % len(self.boundary)], *sides[k % len(sides)]) for k in axes)
        if self.box is None and not all(one.is_free for ends in self._boundaries for one in ends):
            raise InputError("a reflecting or periodic boundary needs a box; give box=(lo, hi)")
        if self.is_permeable and self.driven:
            raise InputError("a wall that mass crosses is defined only with no drift and no dependence on time")
        if self.dimension or any(f.least_dimension for f in energy.functions):
            self._check_terms(self.domain_in(self.dimension or _least(energy.functions)))

    @property
    def timed(self) -> bool:
        """Whether anything depends on time."""
        return not isinstance(self.schedule, float) or any(f.timed for f in self.functions)

    @property
    def driven(self) -> bool:
        """Whether it depends on time, or has a drift other than zero."""
        return self.timed or any(b.node(len(self.drift)) != ZERO for b in self.drift)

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
        frozen.functions = frozen.energy.functions + frozen.drift
        frozen.diffusion = frozen.schedule = self.diffusion_at(t)
        return frozen

    def domain(self, law: Law | None = None) -> Domain:
        """Return the domain, in the dimension that the problem and the law settle between them."""
        own, functions = self.energy.functions, self.energy.functions + (law.functions if law else ())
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
        for _, term in self.energy.terms():
            term.require_defined_on(domain)

    def check_periodic(self, domain: Domain) -> None:
        """Refuse a potential, a feature or a drift that differs between the two ends of a periodic axis."""
        if not any(domain.periods):
            return
        terms, box = self.energy.terms(), domain.completed(domain.centre[:, None] + SIDES)
        potentials = form_of(terms).potentials
        sums = [[(1.0, f)] for _, term in terms for f in term.periodic_features()]
        sums += [[(1.0, b)] for b in self.drift]
        for axis in (k for k, period in enumerate(domain.periods) if period):
            layers = _layers(domain.dimension, axis)
            x = [lo + (hi - lo) * s for (lo, hi), s in zip(box.tolist(), layers, strict=True)]
            for parts in filter(None, [potentials, *sums]):
                values = reduce(np.add, [c * f.finite(*x) for c, f in parts])
                if abs(values[0] - values[1]).max() > MISMATCH * abs(values).max():
                    raise InputError(
                        f"{parts[0][1].role} is not periodic on axis {axis + 1} of the box; give the period "
                        "to full precision, or note that a periodic force with no periodic potential is a drift"
                    )

    def __repr__(self) -> str:
        box = None if self.box is None else self.box.squeeze().tolist()
        first, *others = self.boundary
        boundary = first if isinstance(first, str) and not others else self.boundary
        return f"Problem({self.energy!r}, box={box}, diffusion={self.diffusion:g}, boundary={boundary!r})"


def gradient_flow(problem: Any, purpose: str) -> Problem:
    """Return the problem if it is the plain gradient flow of an energy, which is what `purpose` needs."""
    if not isinstance(problem, Problem):
        raise InputError(f"for {purpose} the problem must be a Problem(energy), not {problem!r:.60}")
    if problem.driven:
        raise InputError(f"{purpose} needs the gradient flow of one energy, with no drift and no dependence on time")
    if problem.is_permeable:
        raise InputError(f"{purpose} needs walls that no mass crosses")
    return problem


@cache
def _layers(dimension: int, axis: int) -> Array:
    """Return points of the unit cube, in shape (axes, 3, points): on both ends of an axis, and between them."""
    layers = scattered(dimension, SEAM_POINTS + 1)[:, None, 1:].repeat(3, axis=1)
    layers[axis, 0], layers[axis, 1] = 0, 1
    return layers


def _as_drift(b: Any, role: str) -> Function:
    if parameters(b) == ["t"]:
        raise InputError(f"{role} takes 't' alone; give it the coordinates first, as in lambda x, t: ...")
    return Function(b, role=role, timed=True)


def _as_schedule(diffusion: Any) -> float | Function:
    if callable(diffusion) and not isinstance(diffusion, Function):
        if not _takes_time_alone(diffusion):
            raise InputError(f"{POSITION}; a callable must take the time alone, as a parameter called t")
        return Function(partial(_at_time, diffusion), role="the diffusion", timed=True)
    if not isinstance(diffusion, str | Function):
        return positive_number(diffusion, "the diffusion")
    schedule = Function(diffusion, role="the diffusion", timed=True)
    if schedule.least_dimension or schedule.radial:
        raise InputError(POSITION)
    return settled_schedule(schedule)


def settled_schedule(schedule: Function) -> float | Function:
    """Return a diffusion as a number, unless it names t."""
    return schedule if schedule.timed else positive_number(schedule(np.zeros(())), "the diffusion")


def _takes_time_alone(function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(function)
        signature.bind(t=0.0)
    except (TypeError, ValueError):
        return False
    return "t" in signature.parameters


def _at_time(diffusion: Callable[..., Any], *x: Array, t: float) -> Any:
    return diffusion(t=t)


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
