"""Equilibria at or near a critical point or a fold, where a small residual does not show a small error.

Along a soft mode e, whose gain is near −1, the error is a root of the residual. The reduction of Lyapunov and Schmidt
leaves one equation g(a) = 0 for the amplitude a of e. It is solved through a polynomial that interpolates g.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from fpsolve.arrays import Array
from fpsolve.discrete.reference import NEUTRAL, SOFT, Reference
from fpsolve.errors import ConvergenceError

SPAN, DEGREE = 0.1, 12  # the amplitudes on which g is interpolated, and the degree that then reaches round-off
ROUND_OFF = 1e-15  # of g, relative to 1 + the size of U/D
FAMILY = 1e-9  # g stays below this along a family; at a tricritical point it reaches about SPAN⁵
UNRESOLVED = 1e-6  # an iteration that stops on its residual cannot tell the branches of a pitchfork of less slope
CENTRED = 1e-9  # an amplitude this near the middle of a pitchfork has its symmetry
SLOPE_SAFETY = 4.0  # the error of a slope, over its change from the grid before; 2.3 at second order
ROUNDS = 4  # over the soft modes, each of which is solved for with the others held
DISTANCES = 2.0 ** np.arange(-56, 0.1, 0.25)  # in spans: the candidates for the error of a root
NOISY = 1e3  # what is less than this many times its round-off may be nothing else
FAR_LESS = 1e3  # the ratio of two slopes at which the lesser is that along a family
STILL, SMALL_MOVE = 1e-12, SPAN / 10  # amplitudes that need no further round: of any mode, and of a lone one
ITERATIONS = 60  # for the part that is not soft
SPANS = SPAN * 0.25 ** np.arange(5)  # that are tried in turn
NEGLIGIBLE = 1e-17  # a leading coefficient with this share of the largest changes no value within the span
GOLDEN = 0.618  # an irrational ratio between the axes, which no symmetry undoes


class Branch(Enum):
    """Which root of g is meant."""

    NEAREST = auto()
    DOWNHILL = auto()  # the one that the flow goes to
    STABLE = auto()  # the same, even from an unstable root


class Displacement(NamedTuple):
    """Which soft mode to move an equilibrium along, and an error of the slope of g beyond round-off."""

    mode: int
    slope: float


def is_soft(reference: Reference) -> bool:
    """Return whether an equilibrium has a soft mode that does not merely move it along a family."""
    if reference.soft is None:
        reference.soft = (
            type(reference) is Reference
            and reference.is_steady
            and any(not _in_family(reference, k) for k in _soft_modes(reference))
        )
    return reference.soft


def is_isolated(reference: Reference) -> bool:
    """Return whether a sharpened equilibrium is a root along each of its soft modes, and so one of no family."""
    return bool(reference.doubts) and len(reference.doubts) == len(_soft_modes(reference))


def sharpened(reference: Reference, branch: Branch) -> Reference:
    """Return the root along each soft mode, with the changes of w that round-off leaves open as its `doubts`."""
    doubts: list[Array] = []
    for _ in range(ROUNDS):
        doubts, settled = [], True
        for place in range(len(_soft_modes(reference))):
            modes = _soft_modes(reference)
            if place >= len(modes) or _in_family(reference, modes[place]):
                continue
            reduced = Reduction(reference, modes[place])
            amplitude, doubt = reduced.root(branch)
            settled &= abs(amplitude) < max(doubt, STILL) or (len(modes) == 1 and abs(amplitude) < SMALL_MOVE)
            reference = Reference(reference.energy, reduced.solved(amplitude)[0])
            doubts.append(doubt * reduced.mode)
        if settled:
            reference.doubts, reference.soft = tuple(doubts), bool(doubts)
            return reference
    raise ConvergenceError("the equilibrium is too near a critical point of several modes to be told from others")


def fork(reference: Reference) -> list[Reference]:
    """Return the outer roots along the softest mode, and the one between, which a search takes for one state."""
    mode = reference.gains.modes[abs(1 + reference.gains.values).argmin()]
    one, other = (
        sharpened(Reference(reference.energy, reference.w + a * mode), Branch.NEAREST) for a in (SPAN / 4, -SPAN / 4)
    )
    return [one, other, sharpened(Reference(reference.energy, (one.w + other.w) / 2), Branch.NEAREST)]


def displaced(reference: Reference, displacement: Displacement | None) -> Reference:
    """Return a sharpened equilibrium moved along a soft mode, as far as its root is in doubt."""
    if displacement is None or displacement.mode >= len(reference.doubts):
        return reference
    change = reference.doubts[displacement.mode]
    if displacement.slope:
        reduced = Reduction(reference, int(abs(reference.gains.modes @ (reference.weights * change)).argmax()))
        change = reduced.root(Branch.NEAREST, displacement.slope)[1] * reduced.mode
    return Reference(reference.energy, reference.w + change)


def slope_doubt(coarse: Reference, fine: Reference) -> float:
    """Return the error of a grid or a box in the least slope 1 + λ if that leaves its sign open, or else zero.

    All grids can lie on one side of a critical point, and agree on a symmetric state, when the problem does not.
    """
    if not (fine.doubts or (type(fine) is Reference and fine.is_steady and fine.energy.regularity.rough)):
        return 0.0
    least = 0.0 if fine.doubts else NEUTRAL  # the slope along a family is none of these
    slopes = ([s for s in (1 + reference.gains.values).tolist() if abs(s) >= least] for reference in (coarse, fine))
    before, now = (min([1.0, *found], key=abs) for found in slopes)
    error = SLOPE_SAFETY * abs(now - before)
    return error if error > max(abs(now), NOISY * ROUND_OFF) else 0.0


class Reduction:
    """g(a) = ∫e (w − field(m)) dm₀ at w = w₀ + ae + v, where v cancels the residual along all modes that are not soft.

    Its slope at a root is 1 + λ, so a stable root is one where it rises.
    """

    def __init__(self, reference: Reference, k: int) -> None:
        values, modes = reference.gains
        # A fixed orientation makes all grids choose alike between mirror images.
        self.reference, self.mode = (
            reference,
            modes[k] * np.copysign(1.0, modes[k] @ (reference.mass * _ramp(reference))),
        )
        soft = abs(1 + values) < SOFT
        self._factors = np.where(soft, 0.0, 1 / np.where(soft, 1.0, 1 + values)) - 1
        sizes = (
            np.sqrt(reference.mass @ part**2)
            for part in (reference.w, reference.potential - reference.mass @ reference.potential)
        )
        self.noise = ROUND_OFF * float(1 + sum(sizes))

    def solved(self, amplitude: float) -> tuple[Array, float]:
        """Return w and g at an amplitude. g is NaN if v was not found."""
        base, modes = self.reference, self.reference.gains.modes
        w, before = base.w + amplitude * self.mode, np.inf
        for _ in range(ITERATIONS):
            residual = base.energy.mean_field(Reference(base.energy, w).mass) - w
            residual -= residual @ base.weights
            step = residual + (self._factors * (modes @ (base.weights * residual))) @ modes
            size = float(np.sqrt(base.mass @ step**2))
            if size < self.noise / 4 or before <= size < NOISY * self.noise:
                return w + step, -float(self.mode @ (base.weights * residual))
            w, before = w + step, size
        return w, np.nan

    def root(self, branch: Branch, slope_error: float = 0.0) -> tuple[float, float]:
        """Return a root of g, and the distance from it at which g stands clear of its round-off on both sides."""
        g, span = self._interpolant()
        middle = min(_roots(g.deriv(2), span), key=abs, default=np.inf)
        pitchfork = middle < np.inf and abs(g(middle)) <= self.noise
        if not pitchfork:
            root = _chosen(g, span, 0.0, branch, bool(abs(g(0.0)) <= self.noise))
            return root, _doubt(g, root, span, lambda a: self.noise + abs(g(root)) + slope_error * abs(a - root))
        # An asymmetry below round-off is none. Then g is odd about the middle, and only its slope is in doubt.
        g = g(Polynomial([middle, 1.0]))
        g.coef[[0, 2]] = 0.0
        centred, slope_noise = abs(middle) < CENTRED, self.noise * DEGREE / span
        g.coef[1] *= abs(g.coef[1]) > slope_noise / 2  # or the grids would scatter over roots that round-off makes
        if branch is Branch.NEAREST and abs(g.coef[1]) < UNRESOLVED:
            branch = Branch.DOWNHILL
        root = _chosen(g, span, 0.0 if centred else -middle, branch, centred)
        doubt = _doubt(g, root, span, lambda a: (slope_noise + slope_error) * abs(a))
        return middle + root, doubt + self.noise / max(abs(g.coef[1]), abs(g(span)) / span / DEGREE**2)

    def _interpolant(self) -> tuple[Polynomial, float]:
        """Return a polynomial that equals g to round-off, and the span on which it does."""
        for span in SPANS:
            series = Chebyshev.interpolate(lambda at: np.array([self.solved(a)[1] for a in at]), DEGREE, (-span, span))
            if np.abs(series.coef[-2:]).max() <= self.noise:
                return series.convert(kind=Polynomial), float(span)
        raise ConvergenceError("F is flat along a mode, and no equilibrium shows on it: there is none, or F has a kink")


def _soft_modes(reference: Reference) -> list[int]:
    """Return the indices of the soft modes, the least soft first."""
    slopes = abs(1 + reference.gains.values).tolist()
    return sorted((k for k, slope in enumerate(slopes) if slope < SOFT), key=lambda k: -slopes[k])


def _in_family(reference: Reference, k: int) -> bool:
    """Return whether a soft mode is tangent to a family of equilibria.

    Just past a critical point the family is a small circle, whose radius is a soft mode too, but far less so.
    """
    slopes = abs(1 + reference.gains.values)
    # The walls of a box on a free axis push a family back a little, which is no property of the problem.
    if slopes[k] > (NEUTRAL if reference.energy.regularity.domain.free else UNRESOLVED):
        return False
    if slopes[k] <= UNRESOLVED and slopes[slopes < SOFT].max() > FAR_LESS * max(slopes[k], ROUND_OFF):
        return True
    return bool(abs(Reduction(reference, k).solved(SPAN)[1]) < FAMILY + 3 * SPAN * slopes[k])


def _chosen(g: Polynomial, span: float, place: float, branch: Branch, at_root: bool) -> float:
    """Return the root of a branch, seen from a place. If there is none, as just past a fold, take the least |g|."""
    roots = _roots(g, span) or [min([*_roots(g.deriv(), span), -span, span], key=lambda a: abs(g(a)))]
    nearest = min(roots, key=lambda a: abs(a - place))
    if branch is Branch.NEAREST or g.deriv()(nearest) >= 0 or (at_root and branch is Branch.DOWNHILL):
        return nearest
    side = 1.0 if at_root else np.sign(place - nearest)
    return min((a for a in roots if side * (a - nearest) > 0), key=lambda a: abs(a - nearest), default=nearest)


def _doubt(g: Polynomial, root: float, span: float, noise: Callable[[Array], Array]) -> float:
    """Return the least distance from a root at which |g| exceeds its noise on both sides."""
    left, right = root - span * DISTANCES, root + span * DISTANCES
    clear = (abs(g(left)) > noise(left)) & (abs(g(right)) > noise(right))
    return float(span * DISTANCES[clear].min(initial=1.0))


def _roots(g: Polynomial, span: float) -> list[float]:
    """Return the real roots within a span. Newton's steps restore the digits that small ones lose."""
    scaled = np.asarray(g.coef, dtype=float) * span ** np.arange(len(g.coef))
    roots = np.asarray(Polynomial(scaled).trim(NEGLIGIBLE * abs(scaled).max()).roots(), dtype=complex)
    real = span * roots.real[(roots.imag == 0) & (abs(roots) <= 1)]
    for _ in range(2):
        slopes = g.deriv()(real)
        steps = g(real) / np.where(slopes == 0, np.inf, slopes)
        real = np.where(abs(g(real - steps)) < abs(g(real)), real - steps, real)
    return list(real.tolist())


def _ramp(reference: Reference) -> Array:
    """Return a function of position in the box that is orthogonal to no mode that is likely to be soft."""
    places = ((x - lo) / (hi - lo) for x, (lo, hi) in zip(reference.grid.points, reference.grid.box, strict=True))
    return np.ravel(np.exp(sum((1 + GOLDEN * k) * s for k, s in enumerate(places))))
