"""Kernels whose form proves that their Fourier transform is non-negative off the origin.

Positive definite functions are closed under sums and products. If ψ ≥ 0 is of negative type, as |x|² is, then so are
ψᵃ for 0 < a ≤ 1 and log(1 + ψ), while exp(−ψ) and (c + ψ)⁻ᵃ are positive definite (Schoenberg).
"""

from functools import lru_cache

import numpy as np
import sympy

from fpsolve.formula.symbolic import degree_of


@lru_cache(256)
def gives_convex_energy(w: sympy.Expr) -> bool:
    """Return whether ∬W(x − y) dν dν ≥ 0 is certain for every ν of zero mass."""
    if w.is_number or _positive_definite(w) or _negative_type(-w):
        return True
    factor, rest = w.as_independent(*w.free_symbols, as_Add=False)
    return bool(rest.is_Add) and all(gives_convex_energy(factor * part) for part in rest.args)


def _is_linear(node: sympy.Expr) -> bool:
    return degree_of(node) == 1 and node.subs(dict.fromkeys(node.free_symbols, 0)) == 0


def _positive_definite(w: sympy.Expr) -> bool:
    if w.is_number:
        return bool(w >= 0)
    if w.is_Add:
        return all(map(_positive_definite, w.args))
    if w.is_Mul:
        return all(map(_positive_definite, w.args)) or _is_mixture(w)
    if isinstance(w, sympy.exp):
        return gives_convex_energy(w.args[0])
    if isinstance(w, sympy.cos):
        return _is_linear(w.args[0])
    if not (w.is_Pow and w.exp.is_number):
        return False
    if w.exp > 0:
        return bool(w.exp.is_Integer) and _positive_definite(w.base)
    if isinstance(w.base, sympy.cosh):
        return _negative_type(w.base.args[0] ** 2) and _at_origin(w.base.args[0]) == 0
    return _negative_type(w.base) and bool(_at_origin(w.base) > 0)


def _is_mixture(w: sympy.Expr) -> bool:
    """Recognise atan(s)/s = ∫₀¹ dt/(1 + t²s²), erf(s)/s ∝ ∫₀¹ exp(−t²s²) dt, and sin(s)/s for a linear s."""
    for call in w.args:
        if isinstance(call, sympy.atan | sympy.erf | sympy.sin):
            s = call.args[0]
            fits = _is_linear(s) if isinstance(call, sympy.sin) else _negative_type(s**2) and _at_origin(s) == 0
            if fits and _positive_definite(w / call * s):
                return True
    return False


def _at_origin(node: sympy.Expr) -> sympy.Expr:
    return node.subs(dict.fromkeys(node.free_symbols, 0))


def _negative_type(psi: sympy.Expr) -> bool:
    """Return whether ψ is certainly even and of negative type. It is then least at the origin."""
    if psi.is_number:
        return True
    if degree_of(psi) == 2:
        axes = list(psi.free_symbols)
        even = all(_at_origin(psi.diff(x)) == 0 for x in axes)
        return even and bool(np.linalg.eigvalsh(np.array(sympy.hessian(psi, axes), dtype=float))[0] >= 0)
    if psi.is_Add:
        return all(map(_negative_type, psi.args))
    factor, rest = psi.as_independent(*psi.free_symbols, as_Add=False)
    if factor != 1:
        return _negative_type(rest) if factor > 0 else _positive_definite(rest)
    base, power = psi.as_base_exp()
    if isinstance(base, sympy.Abs):
        return _is_linear(base.args[0]) and bool(power.is_number and 0 < power <= 2)
    if isinstance(psi, sympy.log):
        return _negative_type(psi.args[0]) and bool(_at_origin(psi.args[0]) > 0)
    concave = psi.is_Pow and power.is_number and 0 < power < 1
    return bool(concave and _negative_type(base) and _at_origin(base) >= 0)
