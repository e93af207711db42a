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
from fpsolve.proofs.sobolev import log_sobolev
from fpsolve.proofs.terms import Terms

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Constants(Presentable):
    """The constants of F/D. None means not known, and `sources` has a sentence on each of the four.

    `convex` is hypothesis (2.1), `lipschitz` the M of (2.2), `rho` the ρ of (2.3) and `bounded_hessian` (2.4).
    """

    convex: bool | None
    rho: float | None
    lipschitz: float | None
    bounded_hessian: bool | None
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
        sources = dict.fromkeys(("convex", "rho", "lipschitz", "bounded_hessian"), reason)
        return Constants(None, None, None, None, sources)


@np.errstate(all="ignore")
def _derived(terms: Terms) -> Constants:
    convex, (rho, split) = convexity(terms), log_sobolev(terms)
    lipschitz, bounded = _lipschitz(terms), _bounded_hessian(terms)
    silent = [type(energy).__name__ for energy, bounds in terms.own if math.isinf(bounds.oscillation)]
    if silent and not rho:
        split += f" {silent[0]} can state its oscillation or curvature by defining bounds(self, domain)."
    sources = {"convex": convex[1], "rho": split, "lipschitz": lipschitz[1], "bounded_hessian": bounded[1]}
    found = Constants(convex[0], rho * (1 - ROUND_OFF) or None, lipschitz[0], bounded[0], sources)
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
    fields = [("the potential", terms.potential), ("the kernel", terms.kernel)]
    parts = [(name, field.curvature) for name, field in fields if field.node != ZERO]
    parts += [("the moments", bounds.curvature) for term in terms.moments for _, bounds in term.parts]
    parts += [(type(energy).__name__, bounds.curvature) for energy, bounds in terms.own]
    unbounded = [name for name, ends in parts if not largest(ends) < math.inf]
    if not unbounded:
        return True, f"‖∇²U‖/D ≤ {largest(np.sum([(0, 0), *(ends for _, ends in parts)], axis=0)):.4g} for every m."
    for name, field in fields:
        # One part that is certainly unbounded settles it, as nothing is left to cancel it.
        if unbounded == [name] and field.is_unbounded(2):
            return False, f"The Hessian of {name} is unbounded."
    return None, f"No bound was found for the Hessian of {' or '.join(dict.fromkeys(unbounded))}."
