"""Problems and laws with their callables read as formulas, as those stand when a solver is called."""

from copy import copy
from typing import Any, TypeVar

from fpsolve.formula.functions import Function
from fpsolve.model.diffusion import simplest
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.laws import Density, Frozen, Gibbs, Solved, as_law
from fpsolve.model.populations import Populations
from fpsolve.model.problem import Problem
from fpsolve.model.tensor import Tensor
from fpsolve.space.grid import Domain
from fpsolve.terms.energy import Energy
from fpsolve.terms.pair_force import PairForce

Part = TypeVar("Part")


def traced(problem: Part, initial: Any = None) -> tuple[Part, Any]:
    """Return a problem and its start, or starts, with every callable that can be traced replaced by its formula.

    A result is replaced by its law. What holds no callable, or is no problem, comes back as it is.
    """
    if not isinstance(problem, Problem | KineticProblem | Populations):
        return problem, initial
    several = isinstance(problem, Populations) and isinstance(initial, list | tuple)
    laws = [as_law(law) if isinstance(law, Solved) else law for law in (initial if several else [initial])]
    initial = laws if several else laws[0]
    if not any(map(_holds_callables, [problem, *laws])):
        return problem, initial
    if isinstance(problem, Populations):
        domain = problem.domain([] if initial is None else problem.laws(initial))
    else:
        domain = problem.domain(None if initial is None else as_law(initial))
    laws = [_traced_law(law, domain) for law in laws]
    positions = domain.dimension // 2 if isinstance(problem, KineticProblem) else domain.dimension
    return _rebuilt(problem, positions, {}), laws if several else laws[0]


def _traced_law(law: Any, domain: Domain) -> Any:
    if isinstance(law, Density) and not isinstance(law, Gibbs):
        # The logarithm of a SciPy law does not underflow where its pdf does.
        pdf = law.function.source
        owner = getattr(pdf, "__self__", None)
        is_law = hasattr(owner, "logpdf") and hasattr(owner, "rvs")
        if is_law and getattr(pdf, "__name__", "") == "pdf" and domain.periods == (0,):
            return Frozen(owner(**law.function.constants) if callable(owner) else owner)
    return _rebuilt(law, domain.dimension, {})


def _parts(item: Any) -> list[Any]:
    """Return what a problem, a built-in term or a law is made of. A user's own energy is not looked into."""
    if isinstance(item, tuple):
        return list(item)
    if isinstance(item, Energy) and item.runs_own_code:
        return []
    if not isinstance(item, Problem | KineticProblem | Populations | Energy | Density | Tensor | PairForce):
        return []
    return [part for part in vars(item).values() if isinstance(part, tuple | Function | Energy | Problem | Tensor)]


def _holds_callables(item: Any) -> bool:
    return callable(item.source) if isinstance(item, Function) else any(map(_holds_callables, _parts(item)))


def _rebuilt(item: Any, dimension: int, done: dict[int, Any]) -> Any:
    """Return a copy with formulas for callables. What was shared stays shared."""
    if not _holds_callables(item):
        return item
    if id(item) not in done:
        if isinstance(item, Function):
            new: Any = item.traced(dimension)
        elif isinstance(item, tuple):
            new = tuple(_rebuilt(part, dimension, done) for part in item)
        else:
            new = copy(item)
            vars(new).update({name: _rebuilt(part, dimension, done) for name, part in vars(item).items()})
            if isinstance(item, Problem | Density):  # a formula need not name all the coordinates of its callable
                new.dimension = dimension
            if isinstance(item, Problem) and not isinstance(D := new.diffusion_tensor or new.schedule, float):
                new.set_diffusion(simplest(D))  # nor the time
        done[id(item)] = new
    return done[id(item)]
