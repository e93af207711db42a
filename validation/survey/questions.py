"""Questions with true answers, and how a reply to each is graded.

A question is a Python expression. It is evaluated after the `setup` of its `Exercise`, so what the survey prints
is exactly what it runs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from validation.cases import Array

GOOD, WIDE, UNSETTLED, OUTSIDE, UNSAFE, CRASH = "good", "misses rtol", "unsettled", "outside", "unsafe", "crash"
FAULTS = (OUTSIDE, UNSAFE, CRASH)
MARGIN = 100  # a truth is used only if its uncertainty is this many times below the tolerance
ROUND_OFF = 1e-14  # of a closed form, relative to its scale
NO_ANSWER = 0.5  # a bar beyond this share of the scale leaves no digit
IMPORTS = "import numpy as np\nimport scipy.stats\n\nimport fpsolve as fp\n\n"


@dataclass(frozen=True)
class Entry:
    """One graded number. `ratio` is its bar over its true error."""

    grade: str
    text: str
    ratio: float = math.nan


@dataclass(frozen=True)
class Question:
    code: str

    @property
    def size(self) -> int:
        """The number of entries."""
        return 1

    def sharp(self, rtol: float) -> bool:
        """Say whether the truth is known well enough to judge a reply at this tolerance."""
        return True

    def graded(self, reply: Any, rtol: float) -> list[Entry]:
        raise NotImplementedError

    def refused(self, error: Exception) -> list[Entry]:
        """Grade an error that fpsolve raised on purpose."""
        return self.unanswered(UNSETTLED, f"{type(error).__name__}: {error}")

    def unanswered(self, grade: str, why: str) -> list[Entry]:
        return [Entry(grade, f"{self.code}: {why}")] * self.size


@dataclass(frozen=True)
class Exercise:
    """Lines of Python that state a problem, and what is asked of it."""

    setup: Sequence[str]
    questions: Sequence[Question]

    @property
    def preamble(self) -> str:
        return IMPORTS + "\n".join(self.setup)

    @property
    def script(self) -> str:
        return "\n".join([self.preamble, *(f"print({question.code})" for question in self.questions)])


@dataclass(frozen=True)
class Value(Question):
    """An `Estimate`, whose bars must hold `truth`. The tolerance is relative to |truth|, or to `scale` if larger."""

    truth: ArrayLike
    uncertainty: ArrayLike = 0.0
    scale: ArrayLike = 0.0

    @property
    def size(self) -> int:
        return np.size(self.truth)

    def sharp(self, rtol: float) -> bool:
        return all(doubt <= rtol / MARGIN * max(abs(true), scale) for true, doubt, scale in self._rows())

    def graded(self, reply: Any, rtol: float) -> list[Entry]:
        return self._compared(np.ravel(reply.value), np.ravel(reply.error), np.ravel(reply.reasons), rtol)

    def _rows(self) -> list[tuple[Any, float, float]]:
        columns = np.broadcast_arrays(self.truth, self.uncertainty, self.scale)
        return list(zip(*(column.ravel().tolist() for column in columns), strict=True))

    def _compared(self, values: Array, errors: Array, reasons: Sequence[str], rtol: float) -> list[Entry]:
        entries = []
        for i, (true, doubt, scale) in enumerate(self._rows()):
            value, error = values[i].item(), errors[i].item()
            grade, ratio = grade_of(value, error, true, doubt, max(abs(true), scale), rtol)
            text = f"{self.code}, entry {i}: {value:.12g} ± {error:.2g}, true {true:.12g} ± {doubt:.1g} {reasons[i]}"
            entries.append(Entry(grade, text, ratio))
        return entries


@dataclass(frozen=True)
class Listing(Value):
    """A list of scalar estimates, which must be those of `truth`, in order, with none missing and none to spare."""

    @property
    def size(self) -> int:
        return max(super().size, 1)

    def graded(self, reply: Any, rtol: float) -> list[Entry]:
        if len(reply) != np.size(self.truth):
            admitted = any(math.isnan(item.value) for item in reply)
            return self.unanswered(UNSETTLED if admitted else OUTSIDE, f"{reply}, true {self.truth}")
        values, errors = np.array([item.value for item in reply]), np.array([item.error for item in reply])
        entries = self._compared(values, errors, [item.reason for item in reply], rtol)
        return entries or [Entry(GOOD, f"{self.code}: none")]


@dataclass(frozen=True)
class Density(Question):
    """A result with a density at each time. `truths` are functions of the grid, and the worst cell is graded."""

    truths: Sequence[Callable[..., Array]]

    @property
    def size(self) -> int:
        return len(self.truths)

    def graded(self, reply: Any, rtol: float) -> list[Entry]:
        entries = []
        errors = np.broadcast_to(reply.density_error, reply.density.shape)
        for i, (values, error, truth) in enumerate(zip(reply.density, errors, self.truths, strict=True)):
            true = truth(*np.meshgrid(*reply.grid.axes, indexing="ij"))
            cell = np.argmax(abs(values - true) / (error + ROUND_OFF * true.max()))
            value, bar, there = (array.flat[cell].item() for array in (values, error, true))
            grade, ratio = grade_of(value, bar, there, 0.0, true.max(), rtol)
            text = f"{self.code}.density[{i}], cell {cell}: {value:.12g} ± {bar:.2g}, true {there:.12g}"
            entries.append(Entry(grade, text, ratio))
        return entries


@dataclass(frozen=True)
class Refusal(Question):
    """Something that does not exist. The right reply is the exception of this name."""

    exception: str

    def graded(self, reply: Any, rtol: float) -> list[Entry]:
        return self.unanswered(UNSETTLED if np.isnan(reply.value).all() else OUTSIDE, f"{reply}, true {self.exception}")

    def refused(self, error: Exception) -> list[Entry]:
        right = self.exception in (kind.__name__ for kind in type(error).__mro__)
        return self.unanswered(GOOD, f"{self.exception}: {error}") if right else super().refused(error)


@dataclass(frozen=True)
class Constant(Question):
    """A constant or a verdict, which is safe from `low` to `high`. None is safe too, but unsettled if it is `due`."""

    low: float
    high: float
    due: bool

    def graded(self, reply: Any, rtol: float) -> list[Entry]:
        if reply is None:
            grade = UNSETTLED if self.due else GOOD
        else:
            grade = GOOD if self.low <= reply <= self.high else UNSAFE
        return [Entry(grade, f"{self.code}: {reply}, safe from {self.low} to {self.high}")]


def grade_of(value: Any, error: float, true: Any, doubt: float, scale: float, rtol: float) -> tuple[str, float]:
    """Return the grade of value ± error beside true ± doubt, and the bar over the true error."""
    if np.isnan(value):
        return UNSETTLED, math.nan
    if np.isinf(value) or np.isinf(true):
        return GOOD if value == true else OUTSIDE, math.nan
    off = abs(value - true)
    ratio = error / max(off, np.finfo(float).eps * scale, 1e-300)
    if not off <= error + doubt + ROUND_OFF * scale:
        return OUTSIDE, ratio
    if error > NO_ANSWER * scale:
        return UNSETTLED, math.nan
    return WIDE if error > rtol * scale else GOOD, ratio


def refined(code: str, compute: Callable[[int], ArrayLike], scale: ArrayLike = 0.0, kind: type = Value) -> Value:
    """Ask for what `compute` gives at its finer level, 1. The change from level 0 is its uncertainty."""
    coarse, fine = np.asarray(compute(0)), np.asarray(compute(1))
    if coarse.shape != fine.shape:
        return kind(code, [math.nan], math.inf)
    return kind(code, fine, np.where(coarse == fine, 0.0, abs(fine - coarse)) + ROUND_OFF, scale)
