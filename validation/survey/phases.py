"""Families that ask for every equilibrium, or for every critical value of a parameter."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from validation.cases import Array
from validation.survey.dice import Dice, function, typed
from validation.survey.quadrature import panels, roots
from validation.survey.questions import Exercise, Listing, Value, refined


@dataclass(frozen=True)
class Tilted:
    """The laws proportional to exp(s f) times a base law, given by its log masses at the nodes."""

    feature: Array
    log_masses: Array

    def moments(self, s: float) -> tuple[float, float]:
        """Return the mean and the variance of f."""
        logs = self.log_masses + s * self.feature
        masses = np.exp(logs - logs.max())
        mean = masses @ self.feature / masses.sum()
        return mean, masses @ (self.feature - mean) ** 2 / masses.sum()


@dataclass(frozen=True)
class DoubleWell:
    """V = x^4/4 - a x^2/2 + h x with W = c x^2/2. At rest the tilt s of the even part has D s = c E[x] - h."""

    a: float
    coupling: float

    def code(self, dice: Dice, tilt: str, diffusion: str) -> str:
        well, kernel = dice.spell(f"x^4/4 - {self.a}*x^2/2"), dice.spell(f"{self.coupling}*x^2/2")
        energy = f"fp.Potential({well}) + {tilt} * fp.Potential({dice.spell('x')}) + fp.Interaction({kernel})"
        return f"fp.Problem({energy}, diffusion={diffusion})"

    def laws(self, d: float, level: int) -> Tilted:
        x, weights = panels([-5, 5], 0.15, level)
        return Tilted(x, np.log(weights) - (x**4 / 4 + (self.coupling - self.a) * x**2 / 2) / d)

    def means(self, tilt: float, d: float, level: int) -> list[float]:
        laws, samples = self.laws(d, level), np.linspace(-2.5, 2.5, (250, 1000)[level])
        return roots(lambda mean: laws.moments((self.coupling * mean - tilt) / d)[0] - mean, samples)

    def critical_diffusion(self, level: int) -> float:
        """The even state loses its stability where c Var(x) = D."""
        return brentq(lambda d: self.coupling * self.laws(d, level).moments(0)[1] - d, 0.01, 3, xtol=1e-15)

    def fold(self, d: float, level: int) -> float:
        """Return the greatest h with three states. There c Var(x) = D, and Var(x) falls as |s| grows."""
        laws = self.laws(d, level)
        if self.coupling * laws.moments(0)[1] <= d:
            return 0.0
        s = brentq(lambda s: self.coupling * laws.moments(s)[1] - d, 0, 5 / d, xtol=1e-14)
        return self.coupling * laws.moments(s)[0] - d * s


def metastable(dice: Dice, rtol: float) -> Exercise:
    """All states of a tilted double well. When it is cold, two lie far above the least free energy."""
    well, d = DoubleWell(dice.uniform(0.7, 1.5), dice.uniform(0.7, 2)), dice.log_uniform(0.015, 0.4)
    tilt = typed(max(well.fold(d, 0), 0.02) * dice.pick([-1, 1]) * dice.pick([*[dice.uniform(0, 0.9)] * 3, 1.2]))
    setup = [f"states = fp.equilibria({well.code(dice, str(tilt), str(d))}, rtol={rtol})"]
    code = "sorted((state.expect('x') for state in states), key=float)"
    return Exercise(setup, [refined(code, lambda level: well.means(tilt, d, level), 1, Listing)])


def folds(dice: Dice, rtol: float) -> Exercise:
    """The pitchfork or the fold of a double well in D, over a wide interval, or its two folds in the tilt."""
    well, kind = DoubleWell(dice.uniform(0.7, 1.3), dice.uniform(0.8, 1.5)), dice.pick(["pitchfork", "fold", "tilt"])
    hottest = well.critical_diffusion(0)
    d = typed(hottest * dice.uniform(0.15, 0.8))
    tilt = typed(well.fold(d, 0)) if kind == "fold" else 0.0
    if kind == "tilt":
        problem, interval = well.code(dice, "value", str(d)), (-dice.uniform(0.7, 1.5), dice.uniform(0.7, 1.5))
    else:
        problem = well.code(dice, str(tilt), "value")
        interval = typed(d * dice.log_uniform(0.2, 0.7)), typed(hottest * dice.log_uniform(1.2, 20))

    def critical(level: int) -> list[float]:
        if kind == "tilt":
            return [h for h in (-well.fold(d, level), well.fold(d, level)) if interval[0] < h < interval[1]]
        if kind == "fold":
            return roots(lambda value: well.fold(value, level) - tilt, np.linspace(interval[0], hottest, 6))
        return [well.critical_diffusion(level)]

    return _continued(problem, interval, critical)


def transcritical(dice: Dice, rtol: float) -> Exercise:
    """F = -a E[f]^2/2 for a skewed f of mean zero between walls. The branch a = D s / E_s[f] has one fold.

    It crosses the uniform state at a = D / Var f.
    """
    n, c, d = dice.pick([2, 3, 4]), dice.uniform(0.4, 0.9), dice.diffusion()
    feature = dice.pick(["(3*x^2 - 1)/2", f"x^{n} - 1/{n + 1}", f"cos(pi*x) + {c}*cos(2*pi*x)"])

    def both(level: int) -> list[float]:
        x, weights = panels([0, 1], 0.1, level)
        laws = Tilted(function(feature)(x), np.log(weights))
        turns = roots(lambda s: laws.moments(s)[0] - s * laws.moments(s)[1], np.geomspace(0.02, 40, 30))
        return [*(d * s / laws.moments(s)[0] for s in turns), d / laws.moments(0)[1]]

    fold, crossing = both(0)
    low = dice.pick([fold * dice.uniform(0.6, 0.95), fold + (crossing - fold) * dice.uniform(0.3, 0.7)])
    interval = typed(low), typed(crossing * dice.uniform(1.05, 1.5))
    energy = f"value * fp.Moments([{dice.spell(feature)}], '-u1^2/2')"
    problem = f"fp.Problem({energy}, box=(0, 1), boundary='reflect', diffusion={d})"
    return _continued(problem, interval, lambda level: [a for a in both(level) if a > interval[0]])


def kinked_kernels(dice: Dice, rtol: float) -> Exercise:
    """K W on a circle, where W has kinks. Mode k of the uniform state decays at the rate k^2 (D + K w_k).

    w_k is the mean of W cos kx. The next harmonic has under half the weight of the leading one, so the state that
    branches off does so without a fold.
    """
    d, reach = dice.diffusion(), dice.uniform(2, 3)
    kernel = dice.pick(["abs(sin(x))", "abs(sin(x/2))", f"min(abs(x), {reach})", f"min(abs(x), {reach})^2/2"])
    x, weights = panels([0, reach, math.pi], 0.2, 1)
    k = np.arange(1, 12)
    modes = np.cos(np.outer(k, x)) @ (weights * function(kernel)(x)) / math.pi
    critical = -d / modes.min()
    problem = f"fp.Problem(value * fp.Interaction({dice.spell(kernel)}), (-np.pi, np.pi), {d}, 'periodic')"
    if dice.chance(0.5):
        interval = typed(critical * dice.uniform(0.5, 0.9)), typed(critical * dice.uniform(1.1, 1.5))
        return _continued(problem, interval, lambda _: [critical])
    strength = typed(critical * dice.uniform(0.2, 0.9))
    rates = np.repeat(np.sort(k**2 * (d + strength * modes)), 2)[:3]
    setup = [f"value = {strength}", f"state = fp.equilibrium({problem}, rtol={rtol})"]
    return Exercise(setup, [Value("state.spectrum(3)", rates, 1e-13)])


def _continued(problem: str, interval: tuple[float, float], critical) -> Exercise:
    setup = [f"diagram = fp.continuation(lambda value: {problem}, {interval})"]
    return Exercise(setup, [refined("diagram.critical", critical, kind=Listing)])
