"""A user's function f of the density ratio h, as a function of φ = log h that keeps its digits as φ decays."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fpsolve.arrays import Array
from fpsolve.errors import InputError
from fpsolve.formula import beyond_floats
from fpsolve.formula.elementary import high_precision
from fpsolve.formula.evaluation import evaluator
from fpsolve.formula.functions import Function, FunctionLike
from fpsolve.formula.parsed import variables
from fpsolve.formula.parser import parse
from fpsolve.formula.structure import is_smooth
from fpsolve.formula.tokens import substituted

DIGITS, TINY = 300, 1e-30  # at φ = TINY a zero of up to eighth order keeps its digits
RADII = (0.1, 1e-2, 1e-3, 1e-4, 1e-5)  # of φ, within which a series is tried
DEGREE, FIT = 9, 1e-12  # of the series, and its relative error
SAMPLES = np.linspace(-20, 20, 1601)  # of φ, at which f has to be a number
FAR = 600.0 / 2 ** np.arange(7)  # the φ at which growth is read: the largest at which f does not overflow
WAVES = np.linspace(0.97, 1, 32)  # of such a φ, over which a function that oscillates shows its size
SAME_POWER, SOME_LOGS, MOST_LOGS = 1e-6, 1e-3, 8.0  # a doubt in the power; the least and the most factors log h
LEVEL = 0.05  # a gain of log|f| over all that stretch which the samples of a bounded wave can show
SLOPE_STEP = 1e-5  # in h, for a callable. Any slope is right, and a good one only keeps more digits


class Series(NamedTuple):
    """|φ|^power × polynomial(|φ|), on one side of zero within a radius."""

    radius: float
    power: float
    polynomial: Polynomial


class Power(NamedTuple):
    """|f| ≈ h^power |log h|^logs as h tends to 0 or ∞; f is a float up to φ = `far`. The power is NaN if there is none.

    `sign` is that of f there, or zero if it changes. `last` is f at `far`. `limit` is that of f at 0,
    or of f/h at ∞, and NaN if it is unknown.
    """

    power: float
    logs: float
    sign: float
    far: float
    last: float
    limit: float


class RatioFunction:
    """f(h) = `at_one` + `slope` (h − 1) + remainder(log h). The linear term has no mean under m∞."""

    def __init__(self, f: FunctionLike) -> None:
        if isinstance(f, str):
            try:
                parse(f, {"h": variables(1)[0]}, "f")  # so that a fault is named in the user's own letters
            except InputError as error:
                raise InputError(f"{str(error).rsplit('; ', 1)[0]}; write f as a formula in h alone") from None
            f = substituted(f, {"h": "x"})
        function = Function(f, role="f")
        if function.least_dimension > 1:
            raise InputError("f must be a function of h alone; give it one argument")
        self.function = function.traced(1)
        if (undefined := np.isnan(self(SAMPLES))).any():
            h = np.exp(SAMPLES[undefined][abs(SAMPLES[undefined]).argmin()])
            raise InputError(f"f is not a number at h = {h:.6g}; define it for every h > 0")
        below, self.at_one, above = self.function(1 + SLOPE_STEP * np.arange(-1, 2)).tolist()
        self.slope = float(np.nan_to_num((above - below) / (2 * SLOPE_STEP), posinf=0.0, neginf=0.0))
        self.series = [Series(0.0, 0.0, Polynomial([0.0]))] * 2
        with suppress(ArithmeticError):
            self._expand()
        source = self.function.source
        self.of_phi = Function(substituted(source, {"x": "exp(x)"}) if isinstance(source, str) else lambda x: self(x))
        self.smooth = (node := self.of_phi.node(1)) is not None and is_smooth(node, outermost=False)
        self.ends = self._power(-1.0), self._power(1.0)
        self.beyond: beyond_floats.Logarithms | None = None  # the remainder where h is no float, if it is known
        if (node := self.function.node(1)) is not None:
            self._precise = evaluator(node, variables(1), precise=True, huge=True)
            with suppress(ArithmeticError):
                self.ends = self._remote(self.ends[0]), self._remote(self.ends[1])
                self.beyond = beyond_floats.Logarithms(self._precise_remainder)

    @property
    def is_flat(self) -> bool:
        """Whether the remainder may vanish around h = 1."""
        return not any(series.polynomial.coef.any() for series in self.series)

    @np.errstate(all="ignore")
    def __call__(self, phi: Array) -> Array:
        return self.function(np.exp(phi))

    @np.errstate(all="ignore")
    def remainder(self, phi: Array) -> Array:
        """Return f(h) − f(1) − slope (h − 1)."""
        values = np.empty(phi.shape)
        plain = np.ones(phi.shape, dtype=bool)
        for side, (radius, power, polynomial) in zip((-1, 1), self.series, strict=True):
            near = (side * phi > 0) & (side * phi < radius)
            size = abs(phi[near])
            values[near], plain = size**power * polynomial(size), plain & ~near
        values[plain] = self(phi[plain]) - self.at_one - self.slope * np.expm1(phi[plain])
        return values

    def _expand(self) -> None:
        """Fit a series to each side of the remainder of a formula, from values with many digits."""
        if (node := self.function.node(1)) is None:
            return
        mp = high_precision()
        with mp.workdps(DIGITS):
            f, step = evaluator(node, variables(1), precise=True), mp.mpf(TINY) ** 4
            at_one = f([mp.one])
            slope, coarse = ((f([1 + s]) - f([1 - s])) / (2 * s) for s in (step, 2 * step))
            slope = slope if abs(slope - coarse) <= FIT * abs(slope) else mp.zero  # a cusp has none

            def remainder(phi: float) -> Any:
                return f([mp.exp(phi)]) - at_one - slope * mp.expm1(phi)

            self.series = [_series(lambda size: remainder(-size)), _series(remainder)]
            self.at_one, self.slope = float(at_one), float(slope)

    @np.errstate(all="ignore")
    def _power(self, side: float) -> Power:
        """Read the growth at one end, as far as floats reach."""
        for far in (side * FAR).tolist():
            values = self(np.outer([far / 4, far / 2, far], WAVES))
            if np.isfinite(values).all():
                break
        else:
            return Power(np.nan, np.nan, 0.0, far, np.nan, np.nan)
        sign = float(np.sign(values[-1, -1]) * (np.ptp(np.sign(values)) == 0))
        sizes = np.log(np.maximum(abs(values).max(axis=1), abs(self(np.array([side * SAMPLES[-1]]))) * FIT + 1e-300))
        power, logs = _growth(sizes.tolist(), far)
        ratios = values[1:] * np.exp(-max(side, 0.0) * np.outer([far / 2, far], WAVES))
        limit = float(ratios[-1, -1]) if np.ptp(ratios) <= FIT * abs(ratios[-1, -1]) else np.nan
        if abs(ratios).max() < beyond_floats.ZERO:
            limit = 0.0
        return Power(power, logs, sign, far, float(values[-1, -1]), limit)

    def _remote(self, end: Power) -> Power:
        """Read an end of a formula again, so far out that every bend of f lies behind."""
        mp, side = high_precision(), float(np.sign(end.far))
        far = side * beyond_floats.REMOTE[0]
        with mp.workdps(beyond_floats.DIGITS):
            values = [[self._at(far * wave / share) for wave in WAVES.tolist()] for share in (4, 2, 1)]
            signs = {float(mp.sign(value)) for row in values for value in row}
            power, logs = _growth([mp.log(max(map(abs, row)) + 1e-300) for row in values], far)
        limit = beyond_floats.limit(lambda phi: self._at(phi) / mp.exp(max(phi, 0.0)), side)
        if np.isnan(end.last):
            return end
        return Power(power, logs, signs.pop() if len(signs) == 1 else 0.0, end.far, end.last, limit)

    def _at(self, phi: float) -> Any:
        return self._precise([high_precision().exp(phi)])

    def _precise_remainder(self, phi: float) -> Any:
        return self._at(phi) - self.at_one - self.slope * (high_precision().exp(phi) - 1)


def _growth(sizes: list[Any], far: float) -> tuple[float, float]:
    """Return the powers of h and of log h, from log|f| at φ = far/4, far/2 and far: its slope is power + logs/φ."""
    if sizes[2] < sizes[0] + LEVEL:  # it is bounded
        return 0.0, 0.0
    inner, outer = 4 * (sizes[1] - sizes[0]) / far, 2 * (sizes[2] - sizes[1]) / far
    power, logs = float(2 * outer - inner), float((inner - outer) * far / (2 * np.log(2)))
    if not abs(logs) < MOST_LOGS:
        return np.nan, logs
    doubt = (SAME_POWER + SOME_LOGS * abs(logs)) * FAR[0] / max(abs(far), FAR[0])
    power = round(power) if abs(power - round(power)) < max(doubt, FIT) else power
    return float(power), 0.0 if abs(logs) < SOME_LOGS else round(logs, 2)


def _series(g: Any) -> Series:
    """Return the series of a function of |φ| that vanishes at zero, on the largest radius on which one fits."""
    mp = high_precision()
    first, second = g(TINY), g(2 * TINY)
    if abs(first) < mp.mpf(TINY) ** (DEGREE - 0.5):  # nothing but round-off, or a constant stretch
        power, noise = 1.0, mp.mpf(10) ** (20 - DIGITS * 4 // 5)
    else:
        power, noise = round(float(mp.log(abs(second / first), 2)), 12), mp.zero

    def scaled(sizes: Array) -> list[float]:
        return [float(mp.chop(g(s), noise) / mp.mpf(s) ** power) for s in sizes.tolist()]

    nodes = (1 + np.cos(np.pi * np.arange(0.5, DEGREE + 1) / (DEGREE + 1))) / 2
    for radius in RADII:
        trials = radius * np.append(np.linspace(0.03, 1, 12), TINY ** np.array([0.1, 0.3, 1]))
        known, wanted = scaled(radius * nodes), scaled(trials)
        polynomial = Polynomial.fit(radius * nodes, known, DEGREE, domain=[0, radius])
        if (abs(polynomial(trials) - wanted) <= FIT * np.abs(wanted)).all():
            return Series(radius, power, polynomial)
    return Series(0.0, 0.0, Polynomial([0.0]))
