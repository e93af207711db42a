"""Whether F is convex along straight lines in m: by a proof, by a witness, or not known."""

import numpy as np

from fpsolve.proofs.extremes import ROUND_OFF
from fpsolve.proofs.terms import MomentTerm, Terms
from fpsolve.proofs.transforms import has_convex_energy
from fpsolve.proofs.witnesses import witness


def convexity(terms: Terms) -> tuple[bool | None, str]:
    """Return the verdict and a sentence on its origin."""
    if reasons := _proof(terms):
        return True, f"F is convex: {'; '.join(dict.fromkeys(reasons))}."
    if found := witness(terms):
        return False, (
            f"F is not convex: midway between two measures on {found[0]} points, F/D lies {found[1]:.3g} "
            "above the mean of its values at the two."
        )
    return None, "F was not shown to be convex, and no pair of measures was found on which convexity fails."


def _proof(terms: Terms) -> list[str] | None:
    """Return why every part is convex. The parts that are quadratic in the mean are judged together."""
    reasons, forms = [], terms.forms
    if terms.kernels and terms.kernel.hessian is None:
        if not has_convex_energy(terms.kernel):
            return None
        reasons.append("the kernel's Fourier transform is non-negative off the origin (Theorem 3.1)")
    if forms:
        if np.linalg.eigvalsh(np.sum(forms, axis=0))[0] < -ROUND_OFF * abs(np.array(forms)).max():
            return None
        reasons.append("it depends on the mean through a convex quadratic (Proposition 3.2)")
    for term in terms.moments:
        if term.form is None:
            if not _convex_outer(term):
                return None
            reasons.append("the outer function of the moments is convex (Proposition 3.2)")
    for energy, bounds in terms.own:
        if not bounds.convex:
            return None
        reasons.append(f"{type(energy).__name__} states that it is")
    return reasons or ["it is linear in m"]


def _convex_outer(term: MomentTerm) -> bool:
    hessian = term.outer.hessian
    if hessian is not None:
        return bool(np.linalg.eigvalsh(hessian)[0] >= -ROUND_OFF * abs(hessian).max())
    return term.outer.curvature[0] >= 0
