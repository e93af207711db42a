"""Draw the trial of a seed and an index, and put its questions to fpsolve."""

import time
import warnings
import zlib
from dataclasses import dataclass

import numpy as np

from validation.survey.dice import CALLABLE, FORMULA, UNTRACEABLE, Dice
from validation.survey.families import FAMILIES
from validation.survey.questions import CRASH, UNSETTLED, Entry, Exercise, Question

SPELLINGS = (FORMULA, CALLABLE, UNTRACEABLE, FORMULA, CALLABLE)  # the problems of a family take these in turn
DECK = [(name, k) for name, family in FAMILIES.items() for k in range(family.share)]
MOST_REDRAWS = 100


@dataclass(frozen=True)
class Trial:
    index: int
    family: str
    spelling: str
    rtol: float
    exercise: Exercise
    redraws: int = 0

    def __str__(self) -> str:
        return f"trial {self.index} ({self.family}, {self.spelling}, rtol {self.rtol:g})"


@dataclass(frozen=True)
class Outcome:
    """What fpsolve made of a trial. `seconds` is processor time."""

    trial: Trial
    entries: list[Entry]
    seconds: float

    def describe(self, *grades: str) -> list[str]:
        """Return a line for each distinct entry that has one of these grades, or for all."""
        chosen = (entry for entry in self.entries if not grades or entry.grade in grades)
        return list(dict.fromkeys(f"{self.trial}: {entry.grade}: {entry.text}" for entry in chosen))


def family_of(index: int) -> tuple[str, int]:
    """Return the family of a trial, and its number there. Each round of trials holds every family in its share."""
    round_, place = divmod(index, len(DECK))
    name, k = DECK[place]
    return name, round_ * FAMILIES[name].share + k


def index_of(name: str, number: int) -> int:
    """Invert `family_of`."""
    round_, k = divmod(number, FAMILIES[name].share)
    return round_ * len(DECK) + DECK.index((name, k))


def draw_trial(seed: int, index: int) -> Trial:
    """Draw a trial, and redraw its problem while the truth is too uncertain. fpsolve has no say in this."""
    name, number = family_of(index)
    dice = Dice(seed, zlib.crc32(name.encode()), number, spelling=SPELLINGS[number % len(SPELLINGS)])
    rtol = dice.log_uniform(FAMILIES[name].finest, 1e-3)
    for redraws in range(MOST_REDRAWS):
        with np.errstate(all="ignore"):
            exercise = FAMILIES[name].draw(dice, rtol)
        if all(question.sharp(rtol) for question in exercise.questions):
            return Trial(index, name, dice.spelling, rtol, exercise, redraws)
    raise RuntimeError(f"trial {index} found no problem with a good enough reference")


def run_trial(trial: Trial) -> Outcome:
    from fpsolve.errors import AccuracyWarning

    began, names, entries = time.process_time(), {}, []
    with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
        try:
            exec(trial.exercise.preamble, names)
        except Exception as error:
            entries = [entry for question in trial.exercise.questions for entry in _raised(question, error)]
        else:
            for question in trial.exercise.questions:
                try:
                    entries += question.graded(eval(question.code, names), trial.rtol)
                except Exception as error:
                    entries += _raised(question, error)
    return Outcome(trial, entries, time.process_time() - began)


def abandoned(trial: Trial, seconds: float, died: bool) -> Outcome:
    """Return the outcome of a trial whose process died, or was stopped after `seconds`."""
    grade, why = (CRASH, "the process died") if died else (UNSETTLED, f"no answer in {seconds:g} s")
    entries = [entry for question in trial.exercise.questions for entry in question.unanswered(grade, why)]
    return Outcome(trial, entries, seconds)


def undrawn(index: int, error: Exception) -> Outcome:
    """Return the outcome of a trial whose reference raised an error."""
    trial = Trial(index, family_of(index)[0], "not drawn", np.nan, Exercise([], []))
    return Outcome(trial, [Entry(CRASH, f"the reference raised {error!r}")], 0.0)


def _raised(question: Question, error: Exception) -> list[Entry]:
    """One failure must not hide the other trials. An error that is not fpsolve's own fails the survey."""
    from fpsolve.errors import FpsolveError

    if isinstance(error, FpsolveError):
        return question.refused(error)
    return question.unanswered(CRASH, f"{type(error).__name__}: {error}")
