"""The hypotheses of Chen, Ren and Wang, decided from the energy alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsolve.formula.algebra import ZERO
from fpsolve.measures.table import Math
from fpsolve.model.laws import as_law
from fpsolve.model.problem import Problem, gradient_flow
from fpsolve.output.figures import plot_values
from fpsolve.output.result import Presentable, recorded
from fpsolve.proofs.bounds import largest
from fpsolve.proofs.convexity import convexity
from fpsolve.proofs.extremes import ROUND_OFF
from fpsolve.proofs.fields import Field
from fpsolve.proofs.sobolev import log_sobolev
from fpsolve.proofs.terms import Terms

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CONSTANTS = ("convex", "rho", "lipschitz", "bounded_hessian", "bounded_derivatives")


@dataclass(frozen=True)
class Constants(Presentable):
    """The constants of F/D. None means not known, and `sources` has a sentence on each of the five.

    `convex` is hypothesis (2.1), `lipschitz` the M of (2.2), `rho` the ρ of (2.3), `bounded_hessian` (2.4)
    and `bounded_derivatives` (2.5).
    """

    convex: bool | None
    rho: float | None
    lipschitz: float | None
    bounded_hessian: bool | None
    bounded_derivatives: bool | None
    sources: dict[str, str]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw ρ and M, under the verdict on convexity."""
        title = {True: "convex", False: "not convex", None: "convexity not known"}[self.convex]
        return plot_values({Math("ρ", r"$\rho$"): self.rho, Math("M"): self.lipschitz}, title=title, ax=ax)

    _sketch = None

    def __str__(self) -> str:
        return "\n".join(f"{name} = {getattr(self, name)}. {source}" for name, source in self.sources.items())


@recorded
def constants(problem: Problem, law: Any = None) -> Constants:
    """Derive convexity, ρ and M from the energy, on the safe side. The law only helps to settle the dimension."""
    domain = gradient_flow(problem, "constants").domain(None if law is None else as_law(law))
    try:
        return _derived(Terms(problem.energy, problem.diffusion, domain))
    except OverflowError:
        reason = "A number in a derivative of the energy is too large for a double; rescale the coordinates."
        return Constants(**dict.fromkeys(CONSTANTS), sources=dict.fromkeys(CONSTANTS, reason))


@np.errstate(all="ignore")
def _derived(terms: Terms) -> Constants:
    convex, (rho, split) = convexity(terms), log_sobolev(terms)
    lipschitz, hessian, higher = _lipschitz(terms), _bounded_hessian(terms), _bounded_derivatives(terms)
    silent = [type(energy).__name__ for energy, bounds in terms.own if math.isinf(bounds.oscillation)]
    if silent and not rho:
        split += f" {silent[0]} can state its oscillation or curvature by defining bounds(self, domain)."
    sources = dict(zip(CONSTANTS, (convex[1], split, lipschitz[1], hessian[1], higher[1]), strict=True))
    found = Constants(convex[0], rho * (1 - ROUND_OFF) or None, lipschitz[0], hessian[0], higher[0], sources)
    for name in sources if terms.untraced else ():
        if getattr(found, name) is None:
            sources[name] += (
                f" Nothing is proved of {' or '.join(terms.untraced)}, which could not be read as a formula."
            )
    return found


def _lipschitz(terms: Terms) -> tuple[float | None, str]:
    """Add up the terms' constants. By Kantorovich duality each is a bound on the mixed derivative ∇ₓ∇ᵧ δ²F/δm²."""
    parts = [("‖∇φ‖²‖∇²g‖/D of the moments", term.lipschitz) for term in terms.moments if term.form is None]
    if terms.kernels and terms.kernel.hessian is None:
        parts.append(("sup‖∇²W‖/D of the kernel", terms.kernel_bounds.lipschitz))
    if terms.forms:
        norm = np.linalg.norm(np.sum(terms.forms, axis=0), 2) + ROUND_OFF * abs(np.array(terms.forms)).max()
        parts.append(("the norm of the Hessian of F/D in the mean", float(norm)))
    parts += [(f"the constant that {type(F).__name__}.bounds states", bounds.lipschitz) for F, bounds in terms.own]
    if not parts:
        return 0.0, "There is no mean field, so M = 0."
    for name, value in parts:
        if not value < math.inf:
            return None, f"No finite bound was found for {name}."
    listed = " plus ".join(f"{name} ({value:.4g})" for name, value in parts)
    return float(sum(value for _, value in parts)), f"M is {listed}."


def _bounded_hessian(terms: Terms) -> tuple[bool | None, str]:
    """Decide (2.4)."""
    parts = [(name, field.curvature) for name, field in _named_parts(terms).items()]
    parts += [("the moments", bounds.curvature) for term in terms.moments for _, bounds in term.parts]
    parts += [(type(energy).__name__, bounds.curvature) for energy, bounds in terms.own]
    doubtful = [name for name, ends in parts if not largest(ends) < math.inf]
    if not doubtful:
        return True, f"‖∇²U‖/D ≤ {largest(np.sum([(0, 0), *(ends for _, ends in parts)], axis=0)):.4g} for every m."
    if fault := _fault(terms, doubtful, {2: "Hessian of {} is"}, range(2)):
        return False, fault
    return None, f"No bound was found for the Hessian of {' or '.join(dict.fromkeys(doubtful))}."


def _bounded_derivatives(terms: Terms) -> tuple[bool | None, str]:
    """Decide (2.5): U has continuous third and fourth derivatives, which are bounded uniformly in m."""
    doubtful = [
        name for name, field in _named_parts(terms).items() if not (field.is_bounded(3) and field.is_bounded(4))
    ]
    for term in terms.moments:
        for feature, slopes in zip(term.features, term.slopes, strict=True):
            tame = feature.hessian is not None or (
                largest(slopes) < math.inf and feature.is_bounded(3) and feature.is_bounded(4)
            )
            doubtful += [] if tame else ["the moments"]
    doubtful += [type(energy).__name__ for energy, _ in terms.own]
    if not doubtful:
        return True, "The third and fourth derivatives of U are continuous, and bounded uniformly in m."
    bounded = {3: "third derivatives of {} are", 4: "fourth derivatives of {} are"}
    if fault := _fault(terms, doubtful, bounded, range(5)):
        return False, fault
    return None, f"No bound was found for the third and fourth derivatives of {' or '.join(dict.fromkeys(doubtful))}."


def _named_parts(terms: Terms) -> dict[str, Field]:
    fields = {"the potential": terms.potential, "the kernel": terms.kernel}
    return {name: field for name, field in fields.items() if field.node != ZERO}


def _fault(terms: Terms, doubtful: list[str], bounded: dict[int, str], continuous: range) -> str:
    """Return a sentence if U is proved to lack a derivative that should be `bounded` or `continuous`, and else "".

    Only the `doubtful` parts can have a fault, or cancel one. V and W cannot cancel each other: U[δ_y](x) holds
    V(x) + W(x − y), and a fault of W moves with y.
    """
    fields = _named_parts(terms)
    with_moments = "the moments" in doubtful and set(doubtful) <= {"the moments", "the potential"}
    if with_moments:
        suspects = {"U for a point mass": terms.at_a_point_mass(0)[0]}
    else:
        suspects = {name: fields[name] for name in doubtful} if fields.keys() >= set(doubtful) else {}
    for name, field in suspects.items():
        for order, subject in bounded.items():
            if field.is_unbounded(order):
                return f"The {subject.format(name)} unbounded."
            if with_moments and any(entry.is_unbounded(0) for entry in terms.at_a_point_mass(order)[1]):
                return f"The {subject.format('U')} unbounded in m, through the slopes of the moments."
        for order in continuous:
            if field.has_jump(order):
                kind = {0: "a jump in", 1: "a kink in"}.get(order, f"a jump in derivative {order} of")
                return f"There is {kind} {name}."
    return ""
