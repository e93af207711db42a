"""Everything that applies to a job: its results, as text, as plain data and as files."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from fpsolve.errors import FpsolveError, collected_warnings
from fpsolve.files.report import Equation, write_report
from fpsolve.inputs.description import describe
from fpsolve.inputs.job import Job
from fpsolve.measures.estimate import Estimate
from fpsolve.measures.table import Table, aligned
from fpsolve.model.kinetic import KineticProblem
from fpsolve.model.populations import Populations
from fpsolve.output.display import Picture, picture_of
from fpsolve.output.result import caption_of
from fpsolve.particles.sample import sample
from fpsolve.pde.flow import DENSITIES
from fpsolve.pde.result import solved_equation
from fpsolve.pde.solve import solve
from fpsolve.runtime.caching import cached_property
from fpsolve.runtime.deadline import limited
from fpsolve.space.grid import axis_names
from fpsolve.theory.cross_validation import CrossValidation, cross_validate

CHECKED_TIMES = 5  # at which particles are kept and compared; each takes megabytes
FEW_TIMES, CURVE_TIMES, CURVE_RTOL = 10, 41, 1e-3  # norms at so few times are drawn at more, as well as the eye needs


class Part(NamedTuple):
    """One finding: its name in the record, its heading, and itself as text, as data and for the report."""

    key: str
    heading: str
    text: str
    data: Any
    shown: Any


class Study:
    """Solves a job. Beside the flow itself, whatever does not apply is listed in `skipped` with the reason."""

    def __init__(self, job: Job, checks: bool = True) -> None:
        self.job, self.skipped = job, dict[str, str]()
        self.warnings: list[str] = []
        self.parts: list[Part] = []
        self.results: dict[str, Any] = {}  # to be saved, by name
        self.figures: dict[str, Picture] = {}
        problem: Any = job.problem
        several = isinstance(problem, Populations)
        d = problem.domain(problem.laws(job.initial) if several else job.initial).dimension
        if d > 3:
            self.skipped["grid"] = f"grids go up to three dimensions, not {d}, so particles stand in"
            made: Any = sample(problem, job.initial, job.times, job.particles, job.dt)
        else:
            made = solve(problem, job.initial, job.times, job.rtol, job.p, max_seconds=job.max_seconds)
        names = axis_names(d, isinstance(problem, KineticProblem) and d == 2)
        self.means = [f for axis in names for f in (axis, f"{axis}^2")]
        for k, result in enumerate(made if several else [made]):
            self._add_law(result, k, f"_{k}" * several, d)
        if checks and d <= 3:
            self._attempt("cross_validation", self._cross_validate)
            self._attempt("verify", self._verify)

    def _attempt(self, key: str, step: Callable[[], Any]) -> None:
        try:
            with limited(self.job.max_seconds):
                step()
        except FpsolveError as error:
            self.skipped[key] = " ".join(str(error).split())

    def _draw(self, name: str, plot: Callable[..., Any], caption: str, panels: int | None = None) -> None:
        self._attempt(
            f"{name}.png", lambda: self.figures.update({name: picture_of(plot, panels)._replace(caption=caption)})
        )

    @cached_property
    def _curves(self) -> Any:
        """The flows again, at enough times from the first to the last to draw their norms as curves."""
        job, problem = self.job, cast(Any, self.job.problem)
        made = solve(problem, job.initial, np.linspace(job.times[0], job.times[-1], CURVE_TIMES), CURVE_RTOL, job.p)
        return made if isinstance(made, tuple) else [made]

    def _add_law(self, flow: Any, index: int, tag: str, dimension: int) -> None:
        job, t, on_grid = self.job, [f"{t:g}" for t in self.job.times], dimension <= 3

        def add(key: str, heading: str, rows: list[Any], data: Any) -> None:
            text = aligned([[str(cell) for cell in row] for row in rows])
            table = Table(rows[0], rows[1:]) if rows[0][0] == "t" else Table(["", "value"], rows)
            self.parts.append(Part(key + tag, heading + tag.replace("_", ", population "), text, data, table))

        def means() -> None:
            found = {f: flow.expect(f) for f in self.means}
            note = "" if on_grid else f" of {job.particles} particles at dt = {job.dt:g}, with standard errors only"
            add("means", f"Means{note}", [("t", *found), *zip(t, *found.values(), strict=True)], found)

        def exits() -> None:
            found, absorbed = {"survival": flow.survival()}, flow.absorbed()
            for axis, end in solved_equation(flow).domain.absorbing:
                found[f"absorbed at {'xyz'[axis]} = {flow.grid.box[axis, end]:g}"] = absorbed[:, axis, end]
            add("exits", "Mass", [("t", *found), *zip(t, *found.values(), strict=True)], found)

        def equilibrium() -> None:
            limit = flow.equilibrium
            found = {f"mean of {f}": mean for f, mean in zip(self.means, limit.expect(self.means), strict=True)}
            self._attempt(f"free_energy{tag}", lambda: found.update({"free energy": limit.free_energy()}))
            if leaks:
                found["loss rate"] = limit.loss_rate()
            add("equilibrium", "Equilibrium m_inf", list(found.items()), found)
            self._draw(f"equilibrium{tag}", limit.plot, caption_of(limit))

        def norms() -> None:
            found = flow.log_norm(job.p)
            rows = [(t[i], f"{job.p[j]:g}", found[i, j]) for i, j in np.ndindex(len(t), len(job.p))]
            add("log_norm", "Norms of h = m_t / m_inf", [("t", "p", "log ||h||_p"), *rows], found)
            self._draw(
                f"norms{tag}", curves if 1 < len(t) < FEW_TIMES and dimension < 3 else flow.plot, caption_of(flow)
            )

        def curves(ax: Any) -> None:
            with collected_warnings():  # the figure shows its own bars and gaps
                self._curves[index].plot(ax)

        def exponent() -> None:
            found = flow.hypercontractivity(job.q0)
            heading = f"Hypercontractivity exponent, from q0 = {job.q0:g}"
            add("hypercontractivity", heading, [("t", "q*(t)"), *zip(t, found, strict=True)], found)

        if on_grid:
            self._attempt(f"flow{tag}.nc", lambda: flow.grid)  # without one there is nothing to save
        if f"flow{tag}.nc" not in self.skipped:
            self.results[("flow" if on_grid else "sample") + tag] = flow
        self._attempt(f"means{tag}", means)
        if leaks := on_grid and not solved_equation(flow).conserves_mass:
            self._attempt(f"exits{tag}", exits)
        if on_grid:
            self._draw(
                f"density{tag}", flow.plot_density, tag.replace("_", "Population ") + ". " * bool(tag) + DENSITIES
            )
            self._attempt(f"equilibrium{tag}", equilibrium)
            if f"equilibrium{tag}" in self.skipped:
                self.skipped[f"log_norm{tag}"] = "h = m_t / m_inf needs the equilibrium"
            else:
                self._attempt(f"log_norm{tag}", norms)
                self._attempt(f"hypercontractivity{tag}", exponent)

    def _cross_validate(self) -> None:
        times = self.job.times
        chosen = np.ceil(np.arange(1, CHECKED_TIMES + 1) * len(times) / CHECKED_TIMES).astype(int) - 1
        check: Any = cross_validate(self.job.problem, self.job.initial, [times[k] for k in np.unique(chosen)])
        several = isinstance(check, tuple)
        data = list(map(_comparison, check)) if several else _comparison(check)
        self.parts.append(Part("cross_validation", "Particles", repr(check), data, repr(check)))
        self._draw("particles", check.plot, caption_of(check), len(check) if several else None)

    def _verify(self) -> None:
        from fpsolve.theory.verify import verify  # it loads SymPy

        problem: Any = self.job.problem
        report = verify(problem, self.job.initial, q0=self.job.q0, checks=None, **self.job.stated)
        self.parts.append(Part("verify", "Theorems", repr(report), report.as_dict(), report.overview()))
        if any(check.claims for check in report.checks):
            self._draw("theorems", report.plot, caption_of(report), report.panel_count)

    def _notes(self) -> Iterator[tuple[str, str]]:
        if self.warnings:
            yield "Warnings", "\n".join(f"  {warning}" for warning in self.warnings)
        if self.skipped:
            yield "Skipped", "\n".join(f"  {key}: {reason}" for key, reason in self.skipped.items())

    def __str__(self) -> str:
        head = f"{self.job.title}: {self.job.problem!r}\nfrom {self.job.initial!r}"
        sections = [*((part.heading, part.text) for part in self.parts), *self._notes()]
        return "\n\n".join([head, *(f"{heading}\n{text}" for heading, text in sections)])

    def record(self) -> dict[str, Any]:
        """Return the results in JSON's types."""
        job = self.job
        head = {"title": job.title, "problem": repr(job.problem), "initial": repr(job.initial)}
        settings = {"constants": job.constants, "times": job.times, "p": job.p, "rtol": job.rtol, "q0": job.q0}
        notes = {"warnings": self.warnings, "skipped": self.skipped}
        return dict(plain(head | settings | {part.key: part.data for part in self.parts} | notes))

    def _page(self) -> dict[str, Any]:
        """Return the sections of the report: the equation and the theorems first, and the file last."""
        sections: dict[str, Any] = {"Equation": Equation(describe(self.job.problem), describe(self.job.initial))}
        sections |= {part.heading: part.shown for part in self.parts if part.key == "verify"}
        figures = sorted(self.figures.items(), key=lambda pair: pair[0] != "theorems")
        sections |= {"Figures": [picture for _, picture in figures]} if figures else {}
        sections |= {part.heading.replace("m_inf", "m∞"): part.shown for part in self.parts if part.key != "verify"}
        return sections | dict(self._notes()) | {"Problem file": self.job.text}

    def write(self, folder: Path) -> None:
        """Write the results, the figures and the report."""
        for name, result in self.results.items():
            result.save(folder / f"{name}.nc")
        for name, picture in self.figures.items():
            (folder / f"{name}.png").write_bytes(picture.png)
        write_report(folder / "report.html", self.job.title, self._page())
        (folder / "results.json").write_text(json.dumps(self.record(), indent=2, allow_nan=False), "utf-8")


def _comparison(check: CrossValidation) -> dict[str, Any]:
    run = {name: getattr(check.sample, name) for name in ("particles", "replicas", "dt", "order")}
    derived = ("raw_difference", "difference", "agrees")
    rows = [row._asdict() | {name: getattr(row, name) for name in derived} for row in check.comparisons]
    return {"agrees": check.agrees, **run, "comparisons": rows}


def plain(item: Any) -> Any:
    """Return `item` in JSON's types. Those lack "Infinity", "-Infinity" and "NaN", which become strings."""
    if isinstance(item, Estimate):
        item = {"value": item.value, "error": item.error, "reason": item.reason}
    if isinstance(item, dict):
        return {key: plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple | np.ndarray):
        return [plain(entry) for entry in item]
    return json.dumps(item) if isinstance(item, float) and not math.isfinite(item) else item
