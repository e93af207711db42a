"""Check fpsolve's error bars against the true answers of random problems.

python -m validation.error_bars --seed 1 --count 500
"""

import argparse
import sys
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from validation.cases import Array, as_code, problem_and_start
from validation.families import FAMILIES
from validation.trials import Trial, draw_trial, family_of

MAX_SHORT_SHARE = 0.05
MAX_MEDIAN_RATIO = 30


@dataclass(frozen=True)
class Outcome:
    """What fpsolve made of a trial. After an exception, which `crash` names, every entry is NaN."""

    trial: Trial
    value: Array
    error: Array
    seconds: float
    crash: str = ""

    def grades(self) -> Array:
        """Name the worst thing that is true of each entry."""
        truth = self.trial.truth
        with np.errstate(invalid="ignore"):
            inside = np.abs(self.value - truth.value) <= self.error + truth.uncertainty
            conditions = {
                "unsettled": np.isnan(self.value),
                "good": np.isinf(truth.value) & (self.value == truth.value),
                "falsely finite": np.isinf(truth.value) & np.isfinite(self.value),
                "outside": np.isinf(self.value) | ~inside,
                "misses rtol": self.error > self.trial.rtol * np.abs(self.value),
            }
        return np.select(list(conditions.values()), list(conditions), "good")

    def ratios(self) -> Array:
        """Return bar / true error for the finite entries."""
        finite = np.isfinite(self.value) & np.isfinite(self.trial.truth.value)
        true_error = np.abs(self.value[finite] - self.trial.truth.value[finite])
        return np.asarray(self.error[finite] / np.maximum(true_error, 1e-300))

    def describe(self, *grades: str) -> list[str]:
        """Return a line for each entry that has one of these grades, or for every entry."""
        trial, graded = self.trial, self.grades()
        return [
            f"trial {trial.index} ({trial.family}, rtol {trial.rtol:g}), t = {trial.case.times[i]}, "
            f"p = {trial.case.p[j]:g}: {graded[i, j]}: {self.value[i, j]:.12g} ± {self.error[i, j]:.2g}, "
            f"true {trial.truth.value[i, j]:.12g} ± {trial.truth.uncertainty[i, j]:.1g}, "
            f"off by {abs(float(self.value[i, j]) - float(trial.truth.value[i, j])):.2g}"
            for i, j in np.ndindex(graded.shape)
            if not grades or graded[i, j] in grades
        ]


@dataclass(frozen=True)
class Survey:
    outcomes: Sequence[Outcome]

    def count(self, *grades: str) -> int:
        """Count the entries that have one of these grades, or all of them."""
        every = np.concatenate([outcome.grades().ravel() for outcome in self.outcomes])
        return int(np.isin(every, grades).sum()) if grades else every.size

    @property
    def misses(self) -> list[str]:
        """A line for each broken promise: a true value outside its bar, a false finite norm, an exception."""
        lines = [line for outcome in self.outcomes for line in outcome.describe("outside", "falsely finite")]
        return lines + [f"trial {o.trial.index} ({o.trial.family}) raised {o.crash}" for o in self.outcomes if o.crash]

    @property
    def short_share(self) -> float:
        """The share of entries that are unsettled or whose bar is wider than rtol."""
        return self.count("unsettled", "misses rtol") / self.count()

    @property
    def median_ratio(self) -> float:
        ratios = np.concatenate([outcome.ratios() for outcome in self.outcomes])
        return float(np.median(ratios)) if ratios.size else np.nan

    @property
    def passed(self) -> bool:
        return not self.misses and self.short_share <= MAX_SHORT_SHARE and self.median_ratio <= MAX_MEDIAN_RATIO

    def report(self) -> str:
        groups = {name: [o for o in self.outcomes if o.trial.family == name] for name in FAMILIES}
        short = [o.trial.index for o in self.outcomes if Survey([o]).short_share]
        infinite = sum(np.isinf(o.trial.truth.value).sum() for o in self.outcomes)
        return "\n".join(
            [
                "| family | problems | entries | outside | falsely finite | unsettled | misses rtol "
                "| median bar / error | seconds | slowest trial |",
                "|---" * 10 + "|",
                *(Survey(group)._row(name) for name, group in groups.items() if group),
                self._row("all"),
                "",
                *self.misses,
                f"True values outside their bar: {self.count('outside')} of {self.count()}",
                f"Infinite norms returned finite: {self.count('falsely finite')} of {infinite}",
                f"Trials with entries that are unsettled or miss rtol: {short}",
                f"Unsettled or missing rtol: {self.short_share:.2%} (at most {MAX_SHORT_SHARE:.0%})",
                f"Median bar / true error: {self.median_ratio:.3g} (at most {MAX_MEDIAN_RATIO})",
                f"Problems redrawn for an uncertain reference: {sum(o.trial.redraws for o in self.outcomes)}",
                "Passed" if self.passed else "FAILED",
            ]
        )

    def _row(self, name: str) -> str:
        slowest = max(self.outcomes, key=lambda outcome: outcome.seconds)
        cells = [
            name,
            len(self.outcomes),
            self.count(),
            *map(self.count, ("outside", "falsely finite", "unsettled", "misses rtol")),
            f"{self.median_ratio:.3g}",
            f"{sum(outcome.seconds for outcome in self.outcomes):.1f}",
            f"{slowest.trial.index} ({slowest.seconds:.2f} s)",
        ]
        return f"| {' | '.join(map(str, cells))} |"


def run_trial(seed: int, index: int, cache: Path | None = None) -> Outcome:
    import fpsolve as fp
    from fpsolve.errors import AccuracyWarning

    trial = draw_trial(seed, index, cache)
    times, p = list(trial.case.times), list(trial.case.p)
    began = time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
            estimate = fp.solve(*problem_and_start(trial.case), times, rtol=trial.rtol, p=p).log_norm(p)
    except Exception as error:  # one failure must not hide the other trials; it fails the survey
        unknown = np.full_like(trial.truth.value, np.nan)
        return Outcome(trial, unknown, unknown, time.perf_counter() - began, f"{type(error).__name__}: {error}")
    return Outcome(trial, estimate.value, estimate.error, time.perf_counter() - began)


def survey(
    seed: int, count: int, families: Sequence[str] = tuple(FAMILIES), jobs: int = 1, cache: Path | None = None
) -> Survey:
    """Run those of the first `count` trials of a seed that belong to `families`."""
    indices = [index for index in range(count) if family_of(seed, index) in families]
    if not indices:
        raise ValueError(f"none of the first {count} trials is in these families; raise the count")
    run = partial(run_trial, seed, cache=cache)
    if jobs == 1:
        return Survey(list(map(run, indices)))
    with ProcessPoolExecutor(jobs) as pool:
        return Survey(list(pool.map(run, indices)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=500, help="number of trials (default: 500)")
    parser.add_argument("--only", type=int, metavar="INDEX", help="print one trial as Python code, and run it")
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES), help="skip the others")
    parser.add_argument("--jobs", type=int, default=1, help="number of processes")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keep the reference values here")
    options = parser.parse_args()
    if options.only is not None:
        trial = draw_trial(options.seed, options.only, options.cache)
        print(as_code(trial.case, trial.rtol), flush=True)
        outcome = run_trial(options.seed, options.only, options.cache)
        print(*(f"# {line}" for line in [*outcome.describe(), outcome.crash] if line), sep="\n")
        return int(bool(Survey([outcome]).misses))
    result = survey(options.seed, options.count, options.family, options.jobs, options.cache)
    print(result.report())
    return int(not result.passed)


if __name__ == "__main__":
    sys.exit(main())
