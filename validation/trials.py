"""Numbered random trials: a problem, a tolerance and a true answer, all fixed by a seed and an index."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from validation.cases import Case, Truth
from validation.families import FAMILIES, blank_case
from validation.smooth_flows import Dice

MARGIN = 100  # a truth is used only if its relative uncertainty is this many times below rtol


@dataclass(frozen=True)
class Trial:
    index: int
    family: str
    case: Case
    rtol: float
    truth: Truth
    redraws: int


def family_of(seed: int, index: int) -> str:
    """Return the family of a trial. Each hundred trials hold every family in its exact share."""
    deck = [name for name, family in FAMILIES.items() for _ in range(family.share)]
    round_, place = divmod(index, len(deck))
    return deck[np.random.default_rng([seed, round_]).permutation(len(deck))[place]]


def draw_trial(seed: int, index: int, cache: Path | None = None) -> Trial:
    """Draw a trial, and redraw its problem while the truth is too uncertain. fpsolve has no say in this."""
    family, dice = family_of(seed, index), Dice(seed, index, 1)
    rtol = dice.log_uniform(1e-8, 1e-3)
    # Aim well below the margin, so that the true error of a solver that beats rtol can still be measured.
    goal = min(rtol / (10 * MARGIN), 1e-7)
    for redraws in range(100):
        case, compute = FAMILIES[family].draw(dice, blank_case(dice))
        truth = _cached(compute, case, max(goal, 5e-11), cache)
        if np.all(truth.uncertainty <= rtol / MARGIN * np.abs(truth.value)):
            return Trial(index, family, case, rtol, truth, redraws)
    raise RuntimeError(f"trial {index} found no problem with a good enough reference")


def _cached(compute: Callable[[float], Truth], case: Case, goal: float, cache: Path | None) -> Truth:
    """Files are named after the problem, so a changed generator cannot meet a stale answer."""
    if cache is None:
        return compute(goal)
    path = cache / f"{hashlib.sha256(repr((case, goal)).encode()).hexdigest()[:24]}.npy"
    if not path.exists():
        truth = compute(goal)
        cache.mkdir(parents=True, exist_ok=True)
        np.save(path, [truth.value, truth.uncertainty])
    return Truth(*np.load(path))
