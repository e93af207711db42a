"""What the shape of a SymPy expression proves about it."""

import sympy

_ANALYTIC = (
    *(sympy.Add, sympy.Mul, sympy.exp, sympy.sin, sympy.cos, sympy.atan),
    *(sympy.sinh, sympy.cosh, sympy.tanh, sympy.asinh, sympy.erf, sympy.erfc),
)


def is_smooth(node: sympy.Expr, radius: sympy.Expr, outermost: bool = True) -> bool:
    """Return whether `node` is certainly infinitely differentiable wherever it is finite.

    A pole is harmless only in an `outermost` term. Further in it can be made finite, as in atan(1/x).
    """
    if not node.args:
        return bool(node != radius)
    if node.is_Pow and node.base == radius:
        return bool(node.exp.is_even and (outermost or node.exp > 0))
    if node.is_Pow:
        whole = node.exp.is_Integer and (outermost or node.exp > 0)
        regular = whole or node.base.is_positive
    elif isinstance(node, sympy.log):
        regular = outermost or node.args[0].is_positive
    else:
        regular = isinstance(node, _ANALYTIC) or (outermost and isinstance(node, sympy.tan | sympy.atanh))
    linear = node.is_Add or (node.is_Mul and sum(not part.is_Number for part in node.args) == 1)
    return bool(regular) and all(is_smooth(part, radius, outermost and linear) for part in node.args)


def total_degree(node: sympy.Expr, radius: sympy.Expr) -> int | None:
    """Return the degree of a polynomial as it is written, without expanding it, or else None."""
    if not node.args:
        return None if node == radius else int(node.is_Symbol)
    if node.is_Pow and node.exp.is_Integer and node.exp > 0:
        base = 1 if node.base == radius and node.exp.is_even else total_degree(node.base, radius)
        return None if base is None else base * int(node.exp)
    if not (node.is_Add or node.is_Mul):
        return None
    degrees = [degree for part in node.args if (degree := total_degree(part, radius)) is not None]
    if len(degrees) < len(node.args):
        return None
    return max(degrees) if node.is_Add else sum(degrees)
