"""Check fpsolve's error bars, refusals and constants against the true answers of random problems.

python -m validation.error_bars --seed 1 --count 2000 --jobs 2
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from validation.survey.families import FAMILIES
from validation.survey.questions import CRASH, FAULTS, OUTSIDE, UNSAFE, UNSETTLED, WIDE
from validation.survey.trials import Outcome, draw_trial, family_of, run_trial
from validation.survey.workers import outcomes

MOST_UNSETTLED, MOST_UNSETTLED_IN_A_FAMILY = 0.03, 0.10  # shares of the entries
COLUMNS = (OUTSIDE, UNSAFE, CRASH, UNSETTLED, WIDE)


@dataclass(frozen=True)
class Survey:
    outcomes: Sequence[Outcome]

    def count(self, *grades: str) -> int:
        """Count the entries that have one of these grades, or all of them."""
        return sum(not grades or entry.grade in grades for outcome in self.outcomes for entry in outcome.entries)

    def share(self, *grades: str) -> float:
        return self.count(*grades) / self.count()

    def describe(self, *grades: str) -> list[str]:
        return [line for outcome in self.outcomes for line in outcome.describe(*grades)]

    @property
    def families(self) -> dict[str, "Survey"]:
        groups = {name: [o for o in self.outcomes if o.trial.family == name] for name in FAMILIES}
        return {name: Survey(group) for name, group in groups.items() if group}

    @property
    def median_ratio(self) -> float:
        """The median of bar / true error."""
        ratios = [entry.ratio for outcome in self.outcomes for entry in outcome.entries if np.isfinite(entry.ratio)]
        return float(np.median(ratios)) if ratios else np.nan

    @property
    def unsettled_families(self) -> list[str]:
        return [name for name, part in self.families.items() if part.share(UNSETTLED) > MOST_UNSETTLED_IN_A_FAMILY]

    @property
    def passed(self) -> bool:
        return not self.count(*FAULTS) and self.share(UNSETTLED) <= MOST_UNSETTLED and not self.unsettled_families

    def report(self, *listed: str) -> str:
        """Return a table of the families, each entry that is a fault or has a `listed` grade, and the verdict."""
        headings = ["family", "problems", "entries", *COLUMNS, "median bar / error", "seconds", "slowest trial"]
        unsettled = [outcome.trial.index for outcome in self.outcomes if outcome.describe(UNSETTLED)]
        return "\n".join(
            [
                f"| {' | '.join(headings)} |",
                "|---" * len(headings) + "|",
                *(part._row(name) for name, part in self.families.items()),
                self._row("all"),
                "",
                *self.describe(*FAULTS, *listed),
                f"Outside the bar, unsafe or crashed: {self.count(*FAULTS)} of {self.count()}",
                f"Unsettled: {self.share(UNSETTLED):.2%} (at most {MOST_UNSETTLED:.0%}), in the trials {unsettled}",
                f"Families with over {MOST_UNSETTLED_IN_A_FAMILY:.0%} unsettled: {self.unsettled_families}",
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
            *map(self.count, COLUMNS),
            f"{self.median_ratio:.3g}",
            f"{sum(outcome.seconds for outcome in self.outcomes):.1f}",
            f"{slowest.trial.index} ({slowest.seconds:.2f} s)",
        ]
        return f"| {' | '.join(map(str, cells))} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=500, help="number of trials (default: 500)")
    parser.add_argument("--only", type=int, metavar="INDEX", help="print one trial as Python code, and run it")
    parser.add_argument("--family", nargs="+", choices=FAMILIES, default=list(FAMILIES), help="skip the others")
    parser.add_argument("--jobs", type=int, default=1, help="number of processes")
    parser.add_argument("--patience", type=float, default=60, help="seconds until a trial counts as unsettled")
    parser.add_argument("--unsettled", action="store_true", help="list the unsettled entries too")
    options = parser.parse_args()
    if options.only is not None:
        trial = draw_trial(options.seed, options.only)
        print(trial.exercise.script, flush=True)
        outcome = run_trial(trial)
        print(*(f"# {line}" for line in "\n".join(outcome.describe()).splitlines()), sep="\n")
        return int(bool(outcome.describe(*FAULTS)))
    indices = [index for index in range(options.count) if family_of(index)[0] in options.family]
    if not indices:
        parser.error(f"none of the first {options.count} trials is in these families; raise the count")
    running = tqdm(outcomes(options.seed, indices, options.jobs, options.patience), total=len(indices), disable=None)
    result = Survey(sorted(running, key=lambda outcome: outcome.trial.index))
    print(result.report(*[UNSETTLED] * options.unsettled))
    return int(not result.passed)


if __name__ == "__main__":
    sys.exit(main())
