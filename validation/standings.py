"""The table and the verdicts of the benchmark. A ratio is a peer's time over fpsolve's, so above 1 we win."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from validation.peers import ORDINARY
from validation.peers.settings import CAP_SECONDS
from validation.race import Entrant

Verdict = tuple[bool | None, str]  # None where the run leaves out what the goal needs

LOOSE, TIGHT = 1e-4, 1e-6
UNSEEN = ("ripple1d", "rotor1d", "saddle2d")  # fpsolve was not tuned with these in view, so they are judged apart
RIVALS = (ORDINARY, ("scipy_richardson",), ("spectral",))
HEADER = (
    "| Case | Target | fpsolve, ms | Its error | Fastest ordinary, ms | Ratio | Richardson, ms | Ratio "
    "| Spectral, ms | Ratio |\n|---|---|--:|--:|--:|--:|--:|--:|--:|--:|"
)


@dataclass(frozen=True)
class Row:
    """The race on one case at one target."""

    case: str
    dimension: int
    target: float
    ours: Entrant
    peers: list[Entrant]

    def fastest(self, names: tuple[str, ...]) -> tuple[str, float]:
        """Return the name and the counted time of the fastest of these peers, or NaN if none counts."""
        scores = [(peer.name, peer.score(self.target)) for peer in self.peers if peer.name in names]
        known = [(name, score) for name, score in scores if not math.isnan(score)]
        return min(known, key=lambda pair: pair[1], default=("", math.nan))

    def ratio(self, names: tuple[str, ...]) -> float:
        return self.fastest(names)[1] / self.ours.seconds

    def markdown(self) -> str:
        missed = "" if self.ours.error <= self.target else " (missed)"
        cells = [f"`{self.case}`", power(self.target), figure(1e3 * self.ours.seconds)]
        cells.append(power(self.ours.error) + missed)
        for names in RIVALS:
            name, seconds = self.fastest(names)
            if math.isnan(seconds):
                cells += ["not run", ""]
            elif seconds >= CAP_SECONDS:
                cells += [f"> {figure(1e3 * seconds)}", f"> {figure(self.ratio(names), 2)}"]
            else:
                cells += [figure(1e3 * seconds) + f" ({name})" * (len(names) > 1), figure(self.ratio(names), 2)]
        return f"| {' | '.join(cells)} |"


def verdicts(rows: list[Row]) -> Iterator[Verdict]:
    """Judge the speed goals. Means are geometric, and taken over each dimension separately."""
    ordinary, richardson, spectral = RIVALS
    missed = [f"{row.case} at {power(row.target)}" for row in rows if not row.ours.error <= row.target]
    yield not missed, "fpsolve's true error is within the target" + f", but not on {', '.join(missed)}" * bool(missed)
    unseen = [row for row in rows if row.case in UNSEEN and row.target == TIGHT]
    rows = [row for row in rows if row.case not in UNSEEN]
    tight, loose = ([row for row in rows if row.target == target] for target in (TIGHT, LOOSE))
    by_dimension = {d: [row for row in tight if row.dimension == d] for d in sorted({row.dimension for row in rows})}
    for dimension, group in by_dimension.items():
        yield _in_the_mean(f"Fastest ordinary peer at 1e-6, {dimension}D", group, ordinary, 10)
    yield _on_each("Fastest ordinary peer at 1e-6", tight, ordinary, 4)
    yield _on_each("Fastest ordinary peer at 1e-4", loose, ordinary, 2)
    instead = {row.case: row for row in loose}
    reached = [instead.get(row.case, row) if row.fastest(richardson)[1] >= CAP_SECONDS else row for row in tight]
    yield _on_each("Richardson script at 1e-6, or at 1e-4 where it cannot get there", reached, richardson, 2)
    for dimension, group in by_dimension.items():
        yield _in_the_mean(f"Spectral script at 1e-6, {dimension}D", group, spectral, 1)
    if unseen:
        yield _in_the_mean("Spectral script at 1e-6, on the unseen cases", unseen, spectral, 1)


def _in_the_mean(heading: str, rows: list[Row], names: tuple[str, ...], goal: float) -> Verdict:
    ratios = [row.ratio(names) for row in rows]
    if not ratios or any(map(math.isnan, ratios)):
        return None, heading
    mean = geometric_mean(ratios)
    return mean >= goal, f"{heading}: mean ratio {mean:.3g} over {len(rows)} cases, against a goal of {goal:.3g}"


def _on_each(heading: str, rows: list[Row], names: tuple[str, ...], goal: float) -> Verdict:
    ratios = sorted((row.ratio(names), f"{row.case} at {power(row.target)}") for row in rows)
    if not ratios or any(math.isnan(ratio) for ratio, _ in ratios):
        return None, heading
    worst = [f"{ratio:.3g} ({where})" for ratio, where in [pair for pair in ratios if pair[0] < goal] or ratios[:1]]
    return ratios[0][0] >= goal, f"{heading}: lowest ratio {', '.join(worst)}, against a goal of {goal:g}"


def verdict_line(verdict: Verdict) -> str:
    met, sentence = verdict
    return f"- {'Not run' if met is None else 'Met' if met else 'NOT MET'}. {sentence}."


def remarks(rows: list[Row]) -> Iterator[str]:
    """Say which runs were skipped and why, and which peers missed their target."""
    skipped: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        for peer in row.peers:
            if not peer.timings:
                skipped[peer.name, peer.note].append(row)
            elif not peer.error <= row.target:
                counted = f"counted as {peer.score(row.target):.3g} s"
                yield f"- {peer.name} missed {power(row.target)} on {row.case} with {peer.error:.1e}; {counted}."
    for (name, reason), where in sorted(skipped.items()):
        cases = {target: [row.case for row in where if row.target == target] for target in {r.target for r in where}}
        lists = (f"at {power(target)} on {', '.join(cases[target])}" for target in sorted(cases, reverse=True))
        yield f"- {name} was not run ({reason}) {'; '.join(lists)}."


def power(value: float) -> str:
    return f"{value:.0e}".replace("e-0", "e-")


def figure(value: float, digits: int = 3) -> str:
    """Round to significant digits, and write without an exponent."""
    return f"{float(f'{value:.{digits}g}'):,g}"
