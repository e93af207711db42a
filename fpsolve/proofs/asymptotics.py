"""Trees in a distance s > 0, rewritten so that interval arithmetic can bound them all the way to s = ∞.

As written, s⁴/4 − s²/2 gives ∞ − ∞ and s/√(1 + s²) gives ∞/∞. With the leading term of each sum taken out they are
s⁴(1/4 − s⁻²/2) and (s⁻² + 1)^(−1/2). Each step is an identity, so a wrong guess at a leading term costs only sharpness.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from fpsolve.formula.algebra import ONE, ZERO, Node, call, product, symbol, total
from fpsolve.formula.enclosure import Enclosure
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.structure import is_smooth
from fpsolve.proofs.rewriting import expanded, fraction, substituted, subtrees, together

DISTANCE = symbol("s")
FAR = 1e30  # where leading terms are taken to have won
SLOWEST = Fraction(1, 1000)  # the least power of s that is recognised as growth


class Leading(NamedTuple):
    """The function s^order · exp(exponent) · rest."""

    order: Fraction
    exponent: Node
    rest: Node

    def relative_to(self, other: "Leading") -> "Leading":
        return Leading(self.order - other.order, self.exponent - other.exponent, self.rest)


@lru_cache(1024)
def far_form(node: Node) -> Node:
    """Return the same function of s > 0, with the leading terms taken out."""
    node = substituted(node, {call("abs", DISTANCE): DISTANCE, call("sign", DISTANCE): ONE})
    return _written(_leading(together(node)))


def is_unbounded(node: Node) -> bool:
    """Return whether a function of s alone is proved to be unbounded as s → ∞."""
    return any(map(_tends_to_infinity, [node, *_at_fixed_phases(node)]))


def _tends_to_infinity(node: Node) -> bool:
    slowed = far_form(node * DISTANCE ** fraction(-SLOWEST))
    lo, hi = Enclosure(slowed, [DISTANCE]).over(np.array([[[FAR, np.inf]]]))[0][0]
    return bool(lo > 0 or hi < 0)


def _at_fixed_phases(node: Node) -> Iterator[Node]:
    """Yield the function along sequences s → ∞ on which a phase, which grows without end, is a multiple of π/2."""
    phases = {part.args[0] for part in subtrees(node) if part.kind in ("sin", "cos")}
    for phase in phases if is_smooth(node, outermost=False) else ():
        if _tends_to_infinity(phase):
            for sine, cosine in ((ONE, ZERO), (ZERO, ONE), (-ONE, ZERO), (ZERO, -ONE)):
                yield substituted(node, {call("sin", phase): sine, call("cos", phase): cosine})


def _plain(node: Node) -> Leading:
    return Leading(Fraction(0), ZERO, node)


@lru_cache(4096)
def _leading(node: Node) -> Leading:
    if DISTANCE not in node.symbols:
        return _plain(node)
    if node == DISTANCE:
        return Leading(Fraction(1), ZERO, ONE)
    parts = [_leading(part) for part in node.args]
    u = parts[0]
    if node.kind in ("sum", "min", "max"):
        return _joined(node.kind, parts)
    if node.kind == "product":
        orders, exponents, rests = zip(*parts, strict=True)
        return Leading(sum(orders, Fraction(0)), total(*exponents), product(*rests))
    if node.kind == "power" and node.args[1].exact is not None:
        return Leading(u.order * node.args[1].value, node.args[1] * u.exponent, u.rest ** node.args[1])
    if node.kind == "abs":
        return u._replace(rest=call("abs", u.rest))
    if node.kind in ("step", "sign"):
        return _plain(call(node.kind, u.rest, *node.args[1:]))
    if node.kind == "exp" and _grows(u):
        return Leading(Fraction(0), expanded(node.args[0]), ONE)
    if node.kind == "bell":
        return _leading(call("bell", ZERO) * call("exp", -(node.args[0] ** 2)))
    if node.kind == "log":
        slow = fraction(u.order) * call("log", DISTANCE) + call("log", u.rest)
        return _joined("sum", [_leading(u.exponent), _plain(slow)])
    return _plain(call(node.kind, *map(_written, parts)))


def _joined(kind: str, parts: Sequence[Leading]) -> Leading:
    """Return a sum, a minimum or a maximum, with the factor of its fastest part taken out."""
    top = reduce(lambda top, part: part if _grows(part.relative_to(top)) else top, parts)
    shares = [_written(part.relative_to(top)) for part in parts]
    return top._replace(rest=total(*shares) if kind == "sum" else call(kind, *shares))


@np.errstate(all="ignore")
def _grows(f: Leading) -> bool:
    """Guess whether s^order · exp(exponent) grows, in a direction with no special place among the axes."""
    if f.exponent == ZERO or not _grows(exponent := _leading(f.exponent)):
        return f.order > 0
    others = sorted(exponent.rest.symbols - {DISTANCE})
    point = [np.float64(FAR), *(np.sqrt(0.1 + 0.03 * k) for k in range(len(others)))]
    return bool(evaluator(exponent.rest, [DISTANCE, *others])(point) > 0)


def _written(f: Leading) -> Node:
    """Return the function as a tree, in which a power of s does not meet an exponential as ∞ · 0."""
    power = DISTANCE ** fraction(f.order)
    if f.exponent == ZERO:
        return power * f.rest
    exponent = _leading(f.exponent)
    k = exponent.order
    if not f.order or k <= 0 or exponent.exponent != ZERO:
        return product(power, call("exp", _written(exponent)), f.rest)
    # sᵃ exp(sᵏ g) = exp(sᵏ (g + a s⁻ᵏ log s)). The minimum changes nothing, since log s ≤ (2/k) s^(k/2).
    ratio = call(
        "min", call("log", DISTANCE) * DISTANCE ** fraction(-k), fraction(2 / k) * DISTANCE ** fraction(-k / 2)
    )
    return call("exp", DISTANCE ** fraction(k) * (exponent.rest + fraction(f.order) * ratio)) * f.rest
