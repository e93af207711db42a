"""A log-Sobolev constant of exp(−U[m]/D) for every m, by Proposition 3.3.

A split (κ, b) writes a function as one with ∇² ≥ κ plus one of oscillation b, and gives ρ = (κ/2)e⁻ᵇ.
Splits of a sum add. Linear terms cost nothing, since they leave the Hessian alone.

A further part with slope at most L costs a factor exp(−L²/κ − 4L/√κ). Brigati and Pedrotti (arXiv:2404.15205) carry the
standard Gaussian onto such a law by a map with the Lipschitz constant K = κ^(−1/2) exp(L²/2κ + 2L/√κ), so ρ = 1/2K².
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from fpsolve.arrays import Array
from fpsolve.formula.algebra import ZERO, total
from fpsolve.proofs.bounds import groups
from fpsolve.proofs.fields import Field, add_splits
from fpsolve.proofs.rewriting import has_degree
from fpsolve.proofs.terms import Terms
from fpsolve.terms.energy import Bounds

Candidate = tuple[float, str]
UNDERFLOW = " So some ρ exists, but this one is below the range of floats."


def log_sobolev(terms: Terms) -> Candidate:
    """Return the best ρ found, or 0, and a sentence on its origin."""
    nothing = (
        "No split of U/D into a strongly convex and a bounded or Lipschitz part was found that serves for every m."
    )
    return max([(0.0, nothing), *_candidates(terms)], key=lambda found: (found[0], UNDERFLOW in found[1]))


def _candidates(terms: Terms) -> Iterator[Candidate]:
    d, periods = terms.domain.dimension, terms.domain.periods
    whole = terms.potential
    varying: list[tuple[Field | None, Bounds]] = [(None, bounds) for _, bounds in terms.own]
    varying += [part for term in terms.moments for part in term.parts]
    if terms.kernels and terms.kernel.hessian is not None and terms.domain.free:
        # A quadratic W gives W * m = W plus a linear tilt, whose size is that of the mean.
        whole = whole.of(whole.node and terms.kernel.node and whole.node + terms.kernel.node)
        varying.append((None, Bounds(curvature=(0.0, 0.0))))
    elif terms.kernels:
        varying.append((None, terms.kernel_bounds))
    mean_field = [_splits(bounds) for _, bounds in varying]
    if terms.kernels and terms.kernel.hessian is None and not any(periods):
        mean_field[-1] = terms.kernel.splits  # averaging the shifts of W keeps each split of W
    if not any(periods):
        yield _convex([whole.splits, *mean_field])
        kernels = [terms.kernel] if terms.kernels and terms.kernel.hessian is None else []
        yield _perturbed([whole, *kernels], [bounds for _, bounds in varying[: len(varying) - len(kernels)]])
    if not terms.domain.free:
        yield _flat(whole, periods, whole.oscillation + sum(bounds.oscillation for _, bounds in varying))
    if d == 1:
        return
    axes, coupled = whole.separated
    if not any(periods):
        yield _convex([_side_by_side([axis.splits for axis in axes]), coupled.splits, *mean_field])
    yield _product(axes, periods, varying, coupled.oscillation)


def _splits(bounds: Bounds) -> Array:
    """Return the two splits of a term: all of it in the Hessian, or all of it in the bounded part."""
    table = np.array([(bounds.curvature[0], 0.0), (0.0, bounds.oscillation)])
    return np.asarray(table[np.isfinite(table).all(axis=1)])


def _side_by_side(tables: Sequence[Array]) -> Array:
    """Return the splits of Σ vₖ(xₖ): the least curvature counts, and the oscillations add."""
    kappa = np.concatenate(tables)[:, 0]
    cost = sum(np.where(t[:, 0] >= kappa[:, None], t[:, 1], np.inf).min(axis=1, initial=np.inf) for t in tables)
    return np.asarray(np.column_stack([kappa, cost])[np.isfinite(cost)])


def _convex(tables: Sequence[Array], slope: float = 0.0) -> Candidate:
    """Return the best ρ for a sum of parts with these splits, and of one whose gradient is at most `slope`."""
    table = reduce(add_splits, tables, np.zeros((1, 2)))
    kappas, swings = table[table[:, 0] > 0].T
    if not len(kappas):
        return 0.0, ""
    log_rhos = np.log(kappas) - swings - np.square(slope) / kappas - 4 * slope / np.sqrt(kappas)
    kappa, swing = kappas[log_rhos.argmax()], swings[log_rhos.argmax()]
    if not (swing or slope):
        return float(kappa / 2), f"∇²U/D ≥ {kappa:.4g} for every m, and ρ is half of that (Bakry–Émery)."
    parts = [f"a part with Hessian at least {kappa:.4g} (Bakry–Émery)"]
    if slope:
        parts.append(f"a part of slope at most {slope:.4g} (Aida–Shigekawa, with the constant of Brigati and Pedrotti)")
    if swing:
        parts.append(f"a part of oscillation at most {swing:.4g} (Holley–Stroock)")
    rho = float(np.exp(log_rhos.max()) / 2)
    return rho, f"For every m, U/D is {' plus '.join(parts)}.{'' if rho else UNDERFLOW}"


def _perturbed(fields: Sequence[Field], others: Sequence[Bounds]) -> Candidate:
    """Set aside as one Lipschitz part the terms that are so, and are neither convex nor bounded."""

    def is_aside(term: Field | Bounds) -> bool:
        return term.oscillation == math.inf and term.slope < math.inf and term.curvature[0] < 0

    slope, rests = sum(bounds.slope for bounds in others if is_aside(bounds)), []
    for field in fields:
        if field.node is None:
            return 0.0, ""
        terms = [term for term in groups(field.node) if not has_degree(term, math.inf)]
        aside = total(*(term for term in terms if is_aside(field.of(term))))
        slope += field.of(aside).slope
        rests.append(field if aside == ZERO else field.of(field.node - aside))
    if not 0 < slope < math.inf:
        return 0.0, ""
    return _convex([rest.splits for rest in rests] + [_splits(b) for b in others if not is_aside(b)], slope)


def _flat(field: Field, periods: Sequence[float], swing: float) -> Candidate:
    """Perturb the uniform law, which has ρ = π²/2L² on an interval and 2π²/L² on a circle."""
    uniform = float((np.where(periods, 2.0, 0.5) * (np.pi / np.ptp(field.box, axis=1)) ** 2).min())
    return uniform * math.exp(-swing), (
        f"The uniform law on the box has ρ = {uniform:.4g}, and U/D has oscillation at most {swing:.4g} "
        "for every m (Holley–Stroock)."
    )


def _product(
    axes: Sequence[Field], periods: Sequence[float], varying: Sequence[tuple[Field | None, Bounds]], swing: float
) -> Candidate:
    """A product has the least ρ of its factors. Whatever couples the axes must be bounded."""
    shares: list[list[Bounds]] = [[] for _ in axes]
    for feature, bounds in varying:
        if feature and feature.separated[1].node == ZERO:
            for line, share in zip(feature.separated[0], shares, strict=True):
                share.extend([bounds] if line.node and line.node.symbols else [])
        elif bounds.curvature == (0.0, 0.0):
            for share in shares:
                share.append(bounds)
        else:
            swing += bounds.oscillation
    factors = []
    for axis, period, share in zip(axes, periods, shares, strict=True):
        flat = _flat(axis, [period], axis.oscillation + sum(bounds.oscillation for bounds in share))[0]
        factors.append(flat if period else max(flat, _convex([axis.splits, *map(_splits, share)])[0]))
    coupling = f", times a factor whose logarithm has oscillation at most {swing:.4g}" if swing else ""
    return min(factors) * math.exp(-swing), (
        f"For every m, the Gibbs map is a product of laws on the axes, each with ρ ≥ {min(factors):.4g}{coupling} "
        "(Proposition 3.3 and tensorisation)."
    )
