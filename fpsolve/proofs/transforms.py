"""Proofs that a kernel's Fourier transform is non-negative off the origin: by its form, or from a closed form."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sympy.simplify.fu import TR8

from fpsolve.formula.algebra import HALF, ONE, ZERO, Node, call, product, total
from fpsolve.formula.parsed import variables
from fpsolve.formula.structure import highest_frequency
from fpsolve.formula.symbolic import expression_of
from fpsolve.proofs.bounds import bound, largest
from fpsolve.proofs.definite import gives_convex_energy
from fpsolve.proofs.fields import SEAM, Field
from fpsolve.proofs.rewriting import HIGHEST_POWER, as_power, coefficient, exact, expanded, fraction, substituted
from fpsolve.proofs.shapes import LINE, has_period, profile, unfolded
from fpsolve.proofs.singularities import differentiated


def has_convex_energy(kernel: Field) -> bool:
    """Return whether ∬W(x − y) dν dν ≥ 0 is proved for every ν of zero mass on the kernel's domain."""
    node, d = kernel.node, len(kernel.box)
    if node is None or not all(_fits_period(kernel, term) for term in node.parts("sum")):
        return False
    return _by_form(node, d) or _by_transform(node, d)


def _fits_period(kernel: Field, term: Node) -> bool:
    """Return whether taking the nearest image leaves a term as it is, or as the sum of all its images to round-off."""
    d = len(kernel.box)
    for axis, period in enumerate(kernel.periods):
        if period and not has_period(term, variables(d)[axis], period):
            # In more dimensions, the profile of a radial term says how small it is beyond half a period.
            line = profile(term, d) if d > 1 else None
            if d > 1 and (line is None or line.slope is not None or line.centre.any()):
                return False
            node, near = (line.node, period / 2 * math.sqrt(line.stretch[0])) if line else (term, period / 2)
            beyond = largest(bound(node, 0, np.array([[near, np.inf]])))
            if not beyond <= SEAM * largest(replace(kernel, node=term).range) < math.inf:
                return False
    return True


def _by_form(node: Node, d: int) -> bool:
    """Products of sines and cosines are also tried as sums of cosines."""
    w = expression_of(node, d)
    if gives_convex_energy(w):
        return True
    return highest_frequency(node) < math.inf and gives_convex_energy(TR8(w.expand()).expand())


def _by_transform(node: Node, d: int) -> bool:
    """Add up the transforms of the terms that have one in closed form, and bound the sum. The rest go by form.

    A linear map keeps the sign of a transform, so a profile serves for the kernel.
    """
    if d > 1:
        line = profile(node, d)
        if line is None or line.centre.any():
            return False
        node, d = line.node, int(np.linalg.matrix_rank(line.metric)) if line.slope is None else 1
    pairs = [(term, _transform(term, d)) for term in expanded(unfolded(node)).parts("sum")]
    radius = total(*(x**2 for x in variables(d))) ** 0.5
    rest = substituted(total(*(term for term, known in pairs if known is None)), {LINE: radius})
    transform = expanded(exact(total(*(known for _, known in pairs if known is not None))))
    # Divided by any one of its exponentials the sum has the same sign, and by the slowest it does not underflow.
    decays = {part for term in transform.parts("sum") for part in term.parts("product") if part.kind == "exp"}
    quotients = (expanded(transform * decay**-1) for decay in [ONE, *sorted(decays)])
    return _by_form(rest, d) and any(bound(q, 0, np.array([[0.0, np.inf]]))[0] >= 0 for q in quotients)


def _transform(term: Node, d: int) -> Node | None:
    """Return the transform of c r²ⁿ w(r) in d dimensions, as a function of p = |k|², if w is one of `_KNOWN`.

    A factor r² becomes −Δ = −4p ∂² − 2d ∂ on the transform.
    """
    scale, rest = coefficient(term)
    n = sum(n for base, n in map(as_power, rest.parts("product")) if base == LINE)
    if n not in range(0, HIGHEST_POWER + 1, 2):
        return None
    found = next(filter(None, (known(rest * LINE ** fraction(-n), d) for known in _KNOWN)), None)
    if found is None:
        return None
    for _ in range(int(n) // 2):
        slope = differentiated(found, LINE)
        found = fraction(-4) * LINE * differentiated(slope, LINE) - fraction(2 * d) * slope
    return fraction(scale) * found


def _rate(w: Node, shape: Node) -> Node | None:
    """Return a > 0 if w is exp(−a · shape)."""
    a = -w.args[0] * shape**-1 if w.kind == "exp" else ZERO
    return a if (a.exact or 0) > 0 else None


def _gaussian(w: Node, d: int) -> Node | None:
    """exp(−ar²) has the transform (π/a)^(d/2) exp(−p/4a)."""
    a = _rate(w, LINE**2)
    return a and (fraction(math.pi) * a**-1) ** (d / 2) * call("exp", fraction(-0.25) * LINE * a**-1)


def _laplace(w: Node, d: int) -> Node | None:
    """exp(−ar) has the transform 2ᵈ π^((d − 1)/2) Γ((d + 1)/2) a (a² + p)^(−(d + 1)/2)."""
    a, size = _rate(w, call("abs", LINE)), 2**d * math.pi ** ((d - 1) / 2) * math.gamma((d + 1) / 2)
    return a and product(fraction(size), a, (a**2 + LINE) ** (-(d + 1) / 2))


def _cauchy(w: Node, d: int) -> Node | None:
    """On a line, 1/(a + bx²) has the transform π (ab)^(−1/2) exp(−√(ap/b))."""
    base, n = as_power(w)
    a = substituted(base, {LINE: ZERO})
    b = (base - a) * LINE**-2
    if not (d == 1 and n == -1 and (a.exact or 0) > 0 and (b.exact or 0) > 0):
        return None
    return product(fraction(math.pi), (a * b) ** -0.5, call("exp", -((a * b**-1) ** 0.5) * LINE**0.5))


def _secant(w: Node, d: int) -> Node | None:
    """On a line, 1/cosh(ax) has the transform (π/a)/cosh u, and its square (2/a) u/sinh u, where u = π√p/2a."""
    base, n = as_power(w)
    a = (base.args[0] * LINE**-1).exact if (d, base.kind) == (1, "cosh") and n in (-1, -2) else None
    if not a:
        return None
    u = fraction(math.pi / 2 / abs(a)) * LINE**0.5
    if n == -1:
        return fraction(math.pi / abs(a)) * call("cosh", u) ** -1
    # u/tanh u lies between 1 and 1 + u. Saying so bounds it at u = 0.
    ratio = call("min", ONE + u, call("max", ONE, u * call("tanh", u) ** -1))
    return fraction(2 / abs(a)) * ratio * call("cosh", u) ** -1


def _modulated(w: Node, d: int) -> Node | None:
    """On a line, v(x) cos(bx) has the mean of the transforms of v at k − b and k + b."""
    for wave in w.parts("product") if d == 1 else ():
        b = wave.args[0] * LINE**-1 if wave.kind == "cos" else ZERO
        if b.exact and (found := _transform(w * wave**-1, d)):
            return HALF * total(*(substituted(found, {LINE: (LINE**0.5 + shift) ** 2}) for shift in (b, -b)))
    return None


_KNOWN: tuple[Callable[[Node, int], Node | None], ...] = (_gaussian, _laplace, _cauchy, _secant, _modulated)
