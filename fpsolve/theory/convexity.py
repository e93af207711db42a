"""Whether F is convex along straight lines in m: by a proof, by a witness, or not known."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import sympy

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.model.energies import Potential
from fpsolve.model.grid import Measure, open_mesh
from fpsolve.theory.definite import gives_convex_energy
from fpsolve.theory.extremes import ROUND_OFF
from fpsolve.theory.fields import RADII
from fpsolve.theory.terms import MomentTerm, Terms

WAVES = {1: 4096, 2: 192, 3: 64}  # on each axis, for the Fourier transform
SITES = {1: 40, 2: 8, 3: 4}  # on each axis, for a witness
RESOLVED = 1e-13  # Fourier coefficients below this share of the kernel's size are round-off


def convexity(terms: Terms) -> tuple[bool | None, str]:
    """Return the verdict and a sentence on its origin."""
    if reasons := _proof(terms):
        return True, f"F is convex: {'; '.join(dict.fromkeys(reasons))}."
    for points, first, second in _trials(terms):
        if excess := _excess(terms, points, first, second):
            return False, (
                f"F is not convex: midway between two measures on {len(points)} points, F/D lies {excess:.3g} "
                "above the mean of its values at the two."
            )
    return None, "F was not shown to be convex, and no pair of measures was found on which convexity fails."


def _proof(terms: Terms) -> list[str] | None:
    """Return why every part is convex. The parts that are quadratic in the mean are judged together."""
    reasons, forms = [], terms.forms
    if terms.kernels and terms.kernel.hessian is None:
        if not (_kernel_by_form(terms) or _kernel_by_transform(terms)):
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


def _kernel_by_form(terms: Terms) -> bool:
    """The nearest image changes a kernel, so its form proves nothing on a periodic axis."""
    formulas = [(c, f.expression(terms.domain.dimension)) for c, f in terms.kernels]
    return not any(terms.domain.periods) and all(w is not None and gives_convex_energy(c * w) for c, w in formulas)


def _kernel_by_transform(terms: Terms) -> bool:
    """Return whether a grid resolves the kernel and its transform to round-off, and no coefficient is negative."""
    kernel, periods = terms.kernel, np.array(terms.domain.periods)
    d = len(periods)
    if d not in WAVES:
        return False
    # Offsets between walls are bounded, but the transform is that of the kernel on the whole line.
    offsets = np.vstack([kernel.points, np.outer(RADII, np.diag(kernel.length)).reshape(-1, d)])
    values = kernel.at(offsets)
    level, size = values[-1], np.ptp(values)
    reach = abs(offsets[abs(values - level) > RESOLVED * size]).max(axis=0, initial=0.0)
    if not (size < np.inf and (periods + reach).all()):
        return bool(size == 0)
    shares = np.fft.fftfreq(WAVES[d])
    table = kernel.f(*open_mesh([shares * (L or 2.4 * R) for L, R in zip(periods, reach, strict=True)])) - level
    transform = np.fft.fftn(table).real
    noise, transform.flat[0] = RESOLVED * abs(table).sum(), 0.0
    edges = [np.take(transform, WAVES[d] // 2 - k, axis) for axis in range(d) for k in range(4)]
    return bool(transform.min() >= -noise and abs(np.array(edges)).max() <= noise)


def _convex_outer(term: MomentTerm) -> bool:
    hessian = term.outer.hessian
    if hessian is not None:
        return bool(np.linalg.eigvalsh(hessian)[0] >= -ROUND_OFF * abs(hessian).max())
    formula = term.energy.outer.expression(len(term.features))
    if formula is not None and term.energy.outer.smooth and _convex_formula(term.weight * formula):
        return bool(np.isfinite(term.outer.values[abs(term.outer.points - term.outer.centre).max(axis=1) < 1]).all())
    return term.outer.curvature[0] >= 0


@lru_cache(256)
def _convex_formula(g: sympy.Expr) -> bool:
    """Return whether g is a sum of convex functions of one variable each, with no pole."""
    axes = list(g.free_symbols)
    poles = g.has(sympy.log, sympy.tan) or any(p.exp.is_negative and not p.base.is_positive for p in g.atoms(sympy.Pow))
    return not poles and all(g.diff(u, w).is_nonnegative if u == w else g.diff(u, w) == 0 for u in axes for w in axes)


def _trials(terms: Terms) -> Iterator[tuple[Array, Array, Array]]:
    """Yield points and two sets of weights on them, at many scales.

    One pair is the two signs of the lowest eigenvector of the quadratic part of F. The others are point masses.
    """
    space = terms.space
    d, count = len(space.box), SITES.get(len(space.box), 2)
    lattice = np.stack(np.meshgrid(*[np.linspace(-1, 1, count)] * d), axis=-1).reshape(-1, d)
    centring = np.eye(len(lattice)) - 1 / len(lattice)
    for scale in (4, 1, 16, 0.25, 64, 1 / 16, 1e3):
        points = np.clip(space.centre + scale * space.length * lattice, *space.box.T)
        form = terms.kernel.at(points[:, None] - points)
        for term in terms.moments:
            if term.outer.hessian is not None:
                features = np.array([feature.at(points) for feature in term.features])
                form += features.T @ term.outer.hessian @ features
        if np.isfinite(form).all() and form.any():
            lowest = centring @ np.linalg.eigh(centring @ form @ centring)[1][:, 0]
            if lowest.min() < 0 < lowest.max():
                yield points, np.maximum(lowest, 0), np.maximum(-lowest, 0)
        if terms.own or any(term.outer.hessian is None for term in terms.moments):
            for pair in np.linspace(0, len(points) - 1, 5).astype(int)[
                [[0, 4], [1, 3], [0, 2], [2, 4], [0, 1], [3, 4]]
            ]:
                yield points[pair], np.array([1.0, 0.0]), np.array([0.0, 1.0])


def _excess(terms: Terms, points: Array, first: Array, second: Array) -> float:
    """Return F((m + m′)/2) − (F(m) + F(m′))/2 if it is positive beyond round-off, or else 0."""
    ends = first / first.sum(), second / second.sum()
    measures = [Measure(tuple(points.T), w, terms.domain.periods) for w in (*ends, (ends[0] + ends[1]) / 2)]
    try:
        values = np.array([[c * F.value(m) for m in measures] for c, F in terms.all if not isinstance(F, Potential)])
    except InputError:  # F has no value, or none at these measures
        return 0.0
    excess = float(values.sum(axis=0) @ [-0.5, -0.5, 1.0])
    size = abs(values).sum() + abs(terms.kernel.at(points - points[0])).max()
    return excess if excess > 1e-11 * size else 0.0
