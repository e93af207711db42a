"""Random parameters, and the ways in which a user may write a function."""

import math
import re
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")
FORMULA, CALLABLE, UNTRACEABLE = "formula", "callable", "untraceable"
NUMPY = {name: f"np.{name}" for name in ("abs", "cos", "cosh", "exp", "log", "pi", "sin", "sqrt", "tanh")}
NUMPY |= {"min": "np.minimum", "max": "np.maximum"}


class Dice:
    """Random parameters, rounded to the few digits that a person would type. `spell` writes in the `spelling`."""

    def __init__(self, *seed: int, spelling: str = FORMULA) -> None:
        self.generator, self.spelling = np.random.default_rng(seed), spelling

    def uniform(self, low: float, high: float) -> float:
        return typed(self.generator.uniform(low, high))

    def log_uniform(self, low: float, high: float) -> float:
        return typed(math.exp(self.generator.uniform(math.log(low), math.log(high))))

    def signed(self, low: float, high: float) -> float:
        return self.pick([-1, 1]) * self.uniform(low, high)

    def chance(self, probability: float) -> bool:
        return self.generator.random() < probability

    def pick(self, options: Sequence[T]) -> T:
        return options[self.generator.integers(len(options))]

    def some(self, options: Sequence[T], count: int) -> list[T]:
        """Pick `count` different options, and keep their order."""
        return [options[i] for i in sorted(self.generator.permutation(len(options))[:count])]

    def times(self, low: float = 0.1, high: float = 1.0) -> list[float]:
        """Draw two or three times, whose gaps lie between `low` and `high`."""
        return [typed(t) for t in np.cumsum([self.log_uniform(low, high) for _ in range(self.pick([2, 3]))])]

    def diffusion(self) -> float:
        return 1.0 if self.chance(0.3) else self.log_uniform(0.3, 2)

    @property
    def traceable(self) -> bool:
        return self.spelling != UNTRACEABLE

    def spell(self, text: str, coordinates: Sequence[str] = "x") -> str:
        """Return Python code for a formula. An untraceable callable turns its arguments into floats."""
        if self.spelling == FORMULA:
            return repr(text)
        names = [*coordinates, *(["t"] if re.search(r"\bt\b", text) else [])]
        floats = {} if self.traceable else {name: f"np.asarray({name}, float)" for name in names}
        return f"lambda {', '.join(names)}: {substitute(text, **NUMPY, **floats).replace('^', '**')}"


def typed(number: float) -> float:
    return float(f"{number:.3g}")


def substitute(text: str, **replacements: str) -> str:
    """Replace whole names in a formula, all at once."""
    return re.sub(r"[A-Za-z]\w*", lambda name: replacements.get(name[0], name[0]), text)


def function(text: str, coordinates: Sequence[str] = "x"):
    """Return a formula of this package as a NumPy function, without fpsolve's parser."""
    return eval(Dice(0, spelling=CALLABLE).spell(text, coordinates), {"np": np})
