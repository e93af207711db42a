"""Claims, the verdicts on them, and reports. Nothing here knows a particular theorem."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fpsolve.arrays import Array, Mask
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.latex import escaped
from fpsolve.measures.table import Math, Table, aligned, typeset
from fpsolve.output.claims import Sides, panels, plot_remark, plot_sides
from fpsolve.output.figures import write_title
from fpsolve.output.result import Presentable
from fpsolve.runtime.caching import cached_property
from fpsolve.theory.titles import AXES, RATES, TITLES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VACUOUS, HOLDS, UNDECIDED, VIOLATED, NOT_APPLICABLE = "vacuous", "holds", "undecided", "violated", "not applicable"
BY_GRAVITY = (VACUOUS, HOLDS, UNDECIDED, VIOLATED)
FAR = 1e12  # a bound says nothing if it is off the measured side by more than this factor
CLOSE = 1e-4  # bars that overlap count as equality if together they are this narrow, relatively
UNKNOWN = Estimate(np.nan, np.nan, "nothing was measured")


@np.errstate(all="ignore")
def through(f: Callable[..., ArrayLike], *arguments: Estimate) -> Estimate:
    """Return the range of f over the bars of its arguments. f must be monotone in each.

    Arithmetic centres its bar on f of the values. This keeps both ends, which a bound needs if f is very steep.
    """
    ends = [(a.value - a.error, a.value + a.error) for a in arguments]
    corners = np.array([f(*corner) for corner in itertools.product(*ends)])
    low, high = corners.min(axis=0), corners.max(axis=0)
    error = np.where(low == high, 0.0, high / 2 - low / 2) + 1e-15 * abs(np.where(np.isinf(high), 0.0, high))
    reason = "; ".join(dict.fromkeys(a.reason for a in arguments if np.isnan(a.value).any()))
    return Estimate(low / 2 + high / 2, error, np.where(np.isnan(low), reason, ""))


@dataclass(frozen=True, eq=False)
class Claim:
    """That `measured` stands in `relation` to `bound`, at each of the points `at` on the axis `along`.

    No law takes the measured side above `ceiling`, which is 1 for a probability.
    """

    label: str
    at: Array
    measured: Estimate
    relation: Literal["<=", ">=", "=="]
    bound: Estimate
    along: str = "t"
    ceiling: float = np.inf

    @cached_property
    @np.errstate(all="ignore")
    def margin(self) -> Estimate:
        """The room between the sides, relative to the larger: from 1 (far inside) through 0 to negative (beyond)."""
        measured, bound = self.measured.value, self.bound.value
        gap = {"<=": bound - measured, ">=": measured - bound, "==": -abs(bound - measured)}[self.relation]
        size = np.maximum(np.maximum(abs(measured), abs(bound)), np.finfo(float).tiny)
        error = self.measured.error + self.bound.error
        endless = np.isinf(gap) & np.isfinite(error)
        reasons = np.where(np.isnan(measured), self.measured.reasons, self.bound.reasons)
        return Estimate(np.where(endless, np.sign(gap), gap / size), error / size, np.where(np.isnan(gap), reasons, ""))

    @property
    @np.errstate(all="ignore")
    def vacuous(self) -> Mask:
        """For each point, whether the bound says nothing: every law meets it, or it is off by the factor `FAR`."""
        lower, upper = (self.bound, self.measured) if self.relation == ">=" else (self.measured, self.bound)
        low, high = abs(lower.value), abs(upper.value)
        # Against an exact zero a claim is about a sign, which has no scale.
        smaller = np.where(low < high, low + lower.error, high + upper.error)
        larger = np.where(low < high, high - upper.error, low - lower.error)
        far = (lower.value < upper.value) & (np.isposinf(larger) | ((larger > FAR * smaller) & (smaller > 0)))
        met = (self.relation == "<=") & (self.bound.value >= self.ceiling) & np.isfinite(self.ceiling)
        return np.asarray((far & (self.relation != "==")) | met)

    def at_points(self, chosen: Mask) -> Claim:
        return replace(self, at=self.at[chosen], measured=self.measured[chosen], bound=self.bound[chosen])

    def settled(self) -> Claim:
        """Return the claim at the points where both sides are known."""
        return self.at_points(~np.isnan(self.margin.value))

    @property
    def verdicts(self) -> list[str]:
        """One for each point. A side that is NaN leaves its point undecided."""
        room, error = self.margin.value, self.margin.error
        holds = (room > error) | ((abs(room) <= error) & (error <= CLOSE))
        found = np.select([self.vacuous, room < -error, holds], [VACUOUS, VIOLATED, HOLDS], UNDECIDED)
        return [str(verdict) for verdict in found]


def tightest(claims: Sequence[Claim]) -> Claim:
    """Return the claim that comes closest to failing within its bars, or else fails by most."""

    def rank(claim: Claim) -> tuple[bool, float]:
        room, error = claim.margin.value, claim.margin.error
        return not (room < -error).any(), np.fmin(room - error, np.inf).min()

    return min(claims, key=rank)


@dataclass(frozen=True, eq=False, repr=False)
class Check(Presentable):
    """The result for one statement. Its verdict is the gravest over all the points of its `claims`.

    `measured`, `bound` and `margin` are those of the point that decides: the tightest with that verdict.
    `reason` names the hypothesis that fails, or says why the check is undecided or vacuous.
    `critical_rho` is the largest ρ at which it still holds: inf if no ρ breaks it, and NaN if it has no ρ.
    """

    name: str
    source: str
    claims: Sequence[Claim] = ()
    obstacle: str = ""  # why there are no claims
    applicable: bool = True
    critical: float | Callable[[], float] = np.nan  # or the search for it, which waits until it is read

    @cached_property
    def critical_rho(self) -> float:
        return self.critical() if callable(self.critical) else self.critical

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"critical": self.critical_rho}

    @property
    def verdict(self) -> str:
        if not self.claims:
            return UNDECIDED if self.applicable else NOT_APPLICABLE
        claim, k = self._deciding
        return claim.verdicts[k]

    @property
    def measured(self) -> Estimate:
        return self._there(lambda claim: claim.measured)

    @property
    def bound(self) -> Estimate:
        return self._there(lambda claim: claim.bound)

    @property
    def margin(self) -> Estimate:
        return self._there(lambda claim: claim.margin)

    @property
    def where(self) -> str:
        """The claim and the point that decide."""
        if not self.claims:
            return ""
        claim, k = self._deciding
        return f"{claim.label}, at {claim.along} = {claim.at[k]:.3g}"

    @property
    def reason(self) -> str:
        if self.claims and self.verdict == UNDECIDED:
            return self.margin.reason or f"the bars overlap the bound, and are wider than a relative {CLOSE:g}"
        if self.verdict == VACUOUS:
            return f"at every point the bound is one that every law meets, or is off by a factor of over {FAR:g}"
        return self.obstacle

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw both sides of the claims, under the verdict and the ratio of the sides where it is decided."""
        cited = self.source.split()[-1] if self.source.endswith(")") else f"({self.source})"  # a formula by its number
        heading = self.title + f" {cited}" * (self.name in TITLES and self.name != "conjecture")
        if not self.claims:
            return write_title(plot_remark(self.obstacle, ax), f"{heading}\n{self.verdict}")
        deciding, ylabel = self._deciding[0], TITLES.get(self.name, ("", "size of each side"))[1]
        sides = [
            Sides(claim.label, claim.at, *(side + np.zeros(len(claim.at)) for side in (claim.measured, claim.bound)))
            for claim in self.claims
            if claim.along == deciding.along
        ]
        xlabel, is_identity = AXES.get(deciding.along, deciding.along), deciding.relation == "=="
        ax = plot_sides(sides, xlabel=xlabel, ylabel=ylabel, is_identity=is_identity, ax=ax)
        return write_title(ax, f"{heading}\n{self.verdict}{self._sharpness}")

    _caption = "The measured side against its bound, which is dashed. The shade is the room between them."

    @property
    def title(self) -> str:
        """The statement's name in words."""
        return TITLES[self.name][0] if self.name in TITLES else self.name.replace("_", " ")

    @property
    def margin_text(self) -> str:
        """The margin, and if that is negative though the check holds, the tolerance within which it is."""
        margin = self.margin
        return f"{margin:+.1e}" + f" (tolerance {margin.error:.1e})" * bool(self.verdict == HOLDS and margin.value < 0)

    @property
    @np.errstate(all="ignore")
    def _sharpness(self) -> str:
        if self._deciding[0].relation == "==":
            size = abs(self.margin.value) + self.margin.error
            return f": equal to a relative {size:.0e}" if self.verdict == HOLDS else ""
        ratio = np.divide(self.measured.value, self.bound.value)
        return f": measured/bound = {ratio:.3g} at the tightest" if 0 < ratio < np.inf else ""

    def as_dict(self) -> dict[str, Any]:
        names = ("source", "verdict", "reason", "where", "measured", "bound", "margin", "critical_rho")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        rows = [(name, str(getattr(self, name))) for name in ("where", "measured", "bound", "margin")]
        if not np.isnan(self.critical_rho):
            rows.append(("critical rho", f"{self.critical_rho:.3g}"))
        heading = f"{self.name} ({self.source}): {self.verdict}" + (f": {self.reason}" if self.reason else "")
        return f"{heading}\n{aligned(rows)}" if self.claims else heading

    @cached_property
    def _deciding(self) -> tuple[Claim, int]:
        points = [
            ((-BY_GRAVITY.index(verdict), np.fmin(room, np.inf)), claim, k)
            for claim in self.claims
            for k, (verdict, room) in enumerate(zip(claim.verdicts, claim.margin.value, strict=True))
        ]
        return min(points, key=lambda point: point[0])[1:]

    def _there(self, side: Callable[[Claim], Estimate]) -> Estimate:
        if not self.claims:
            return UNKNOWN
        claim, k = self._deciding
        return side(claim)[k]


@dataclass(frozen=True, eq=False, repr=False)
class Report(Presentable, Mapping[str, Check]):
    """Checks by name, with the `constants` that they used, `rates` to compare, and `notes` on the hypotheses."""

    checks: Sequence[Check]
    constants: Mapping[str, float | None] = field(default_factory=dict)
    rates: Mapping[str, Estimate] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def __iter__(self) -> Iterator[str]:
        return (check.name for check in self.checks)

    def __len__(self) -> int:
        return len(self.checks)

    def plot(self, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
        """Draw each check that has something to show. Given an axes for every check, it draws them all."""
        checks = self.checks if axes is not None and np.size(np.array(axes, dtype=object)) == len(self) else self._drawn
        return [check.plot(ax) for check, ax in zip(checks, panels(len(checks), axes), strict=True)]

    @property
    def _drawn(self) -> Sequence[Check]:
        return [check for check in self.checks if check.claims] or self.checks[:1]

    @property
    def panel_count(self) -> int:
        """The number of panels that `plot` draws."""
        return len(self._drawn)

    _caption = (
        "Each statement's measured side (solid, or dots for an identity) against its bound (dashed), where h = m_t/m∞. "
        "The narrower the shade between them, the sharper the bound."
    )

    def overview(self) -> list[Table]:
        """Return the ladder of rates, if there are any, and the verdicts, with what each rests on."""
        rates = [[RATES.get(name, name), rate] for name, rate in self.rates.items()]
        ladder = Table(
            ["rate of decay", "value"], rates, "The ladder of rates, from the promised to the observed", True
        )
        header = ["statement", "source", "verdict", "measured", "bound", "margin", "critical ρ"]
        rows = [[check.title, *_cells(check)] for check in self.checks]
        verdicts = Table(header, rows, "The verdicts, each at its tightest point", True)
        notes = [[note] for note in (*self._reasons(lambda check: check.title), *self.notes)]
        return [*[ladder] * bool(rates), verdicts, *[Table(["reasons and hypotheses"], notes, "", True)] * bool(notes)]

    def _reasons(self, name: Callable[[Check], str]) -> list[str]:
        return [
            f"{', '.join(name(check) for check in self.checks if check.reason == reason)}: {reason}."
            for reason in dict.fromkeys(check.reason for check in self.checks if check.reason)
        ]

    _sketch = None  # so many panels take seconds to draw

    def to_latex(self) -> str:
        """Return a tabular of the checks, each at its tightest point."""
        rows: list[list[Any]] = []
        for check in self.checks:  # side by side, two values with all their digits would be wider than a page
            heading = f"{check.title}: {check.verdict}"
            if not check.claims:
                rows.append([heading])
                continue
            margin = f"{check.margin:+.1e}"
            rows.append([Math(f"{heading}, margin {margin}", f"{escaped(heading)}, margin ${typeset(margin)}$")])
            sides: dict[str, Any] = {"measured": check.measured, "bound": check.bound}
            sides |= {"tolerance": float(f"{check.margin.error:.1e}")} if check.margin_text != margin else {}
            rows += [[Math(side, rf"\quad {side}"), value] for side, value in sides.items()]
        return Table(["statement", "value"], rows).to_latex()

    def as_dict(self) -> dict[str, Any]:
        checks = {check.name: check.as_dict() for check in self.checks}
        return {"checks": checks, "constants": self.constants, "rates": dict(self.rates), "notes": self.notes}

    def __repr__(self) -> str:
        table = [["check", "source", "verdict", "measured", "bound", "margin", "critical rho"]]
        table += [[check.name, *_cells(check)] for check in self.checks]
        sections = {
            "Checks, each at its tightest point": aligned(table),
            "Why": _listed(self._reasons(lambda check: check.name)),
            "Decay rates": aligned([(name, str(rate)) for name, rate in self.rates.items()]),
            "Hypotheses": _listed(self.notes),
        }
        return "\n\n".join(f"{title}\n{body}" for title, body in sections.items() if body)


def _cells(check: Check) -> list[str]:
    figures = (f"{check.measured:.5g}", f"{check.bound:.5g}", check.margin_text) if check.claims else ("", "", "")
    return [check.source, check.verdict, *figures, "" if np.isnan(check.critical_rho) else f"{check.critical_rho:.3g}"]


def _listed(sentences: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(text, 110, initial_indent="  - ", subsequent_indent="    ") for text in sentences)
