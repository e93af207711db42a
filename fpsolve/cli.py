"""The command `fpsolve`."""

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fpsolve.errors import FpsolveError, InputError
from fpsolve.files.sweep_command import add_sweep
from fpsolve.measures.estimate import Estimate
from fpsolve.model.energies import Interaction, Potential
from fpsolve.model.laws import Gibbs, Law
from fpsolve.model.problem import Problem
from fpsolve.pde.flow import Flow
from fpsolve.pde.solve import solve
from fpsolve.theory.cross_validation import CrossValidation, aligned, cross_validate
from fpsolve.theory.report import Report
from fpsolve.theory.verify import verify


class Job(NamedTuple):
    """A flow to solve, the exponents p of its norms, and the exponent q₀ that q*(t) starts from."""

    name: str
    problem: Problem
    initial: Law
    times: tuple[float, ...]
    p: tuple[float, ...]
    q0: float


class Findings(NamedTuple):
    """The results of a job. `equilibrium` holds the summary of m∞ by name."""

    flow: Flow
    equilibrium: dict[str, Estimate]
    log_norm: Estimate
    exponent: Estimate
    check: CrossValidation
    report: Report


def example() -> Job:
    """Return a double well with a repulsive interaction, started from a tilted law."""
    energy = Potential("x^4/4 - x^2/2") + Interaction("2*exp(-x^2/2)")
    return Job("well1d", Problem(energy), Gibbs("x^4/4 - x^2/2 - 1.5*x"), (0.5, 1, 2), (-2, 0, 2, 4), 2)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        options.command(options)
    except FpsolveError as error:
        print("fpsolve:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("fpsolve", description="Solve the mean-field Fokker-Planck equation.")
    commands = parser.add_subparsers(required=True)
    summary = "solve the built-in example, check it against particles and the theorems, and draw it"
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("--out", type=Path, default="fpsolve-out", metavar="DIR", help="folder for figures (%(default)s)")
    run.add_argument("--json", action="store_true", help="print the results as JSON")
    run.set_defaults(command=_run)
    add_sweep(commands)
    return parser


def _run(options: argparse.Namespace) -> None:
    job = example()
    with _writing_to(options.out):  # before the work, so that a bad folder costs no wait
        options.out.mkdir(parents=True, exist_ok=True)
    found = _study(job)
    text = (_as_json if options.json else _as_text)(job, found, _draw(found, options.out))
    try:
        print(text)
    except UnicodeEncodeError:  # a console without "±" must not cost the user the results
        print(text.replace("±", "+/-").encode("ascii", "backslashreplace").decode())


def _study(job: Job) -> Findings:
    flow = solve(job.problem, job.initial, job.times, p=job.p)
    means = [name for axis in "xyz"[: flow.grid.dimension] for name in (axis, f"{axis}^2")]
    summary = {f"mean of {f}": mean for f, mean in zip(means, flow.equilibrium.expect(means), strict=True)}
    summary["free energy"] = flow.equilibrium.free_energy()
    check = cross_validate(job.problem, job.initial, job.times)
    report = verify(job.problem, job.initial, q0=job.q0)
    return Findings(flow, summary, flow.log_norm(job.p), flow.hypercontractivity(job.q0), check, report)


def _draw(found: Findings, folder: Path) -> list[Path]:
    from matplotlib.figure import Figure  # without pyplot, so no display is needed

    plots: dict[str, Callable[..., Any]] = {
        "equilibrium.png": found.flow.equilibrium.plot,
        "density.png": found.flow.plot_density,
        "norms.png": found.flow.plot,
        "particles.png": found.check.plot,
    }
    figures = {name: Figure(figsize=(6.4, 4.2), layout="constrained") for name in plots}
    for name, plot in plots.items():
        plot(figures[name].add_subplot())
    figures["theorems.png"] = sheet = Figure(figsize=(13.2, 10.2), layout="constrained")
    found.report.plot(sheet.subplots(3, 3).ravel().tolist())
    for name, figure in figures.items():
        with _writing_to(folder):
            figure.savefig(folder / name, dpi=150)
    return [folder / name for name in figures]


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to '{folder}' ({error.strerror}); give another --out") from None


def _as_text(job: Job, found: Findings, figures: list[Path]) -> str:
    norms = [
        (f"{t:g}", f"{p:g}", str(found.log_norm[i, j])) for i, t in enumerate(job.times) for j, p in enumerate(job.p)
    ]
    exponents = [(f"{t:g}", str(q)) for t, q in zip(job.times, found.exponent, strict=True)]
    sections = [
        f"{job.name}: {job.problem!r}\nfrom {job.initial!r}",
        "Equilibrium m_inf\n" + aligned([(name, str(value)) for name, value in found.equilibrium.items()]),
        "Norms of h = m_t / m_inf\n" + aligned([("t", "p", "log ||h||_p"), *norms]),
        f"Hypercontractivity exponent, from q0 = {job.q0:g}\n" + aligned([("t", "q*(t)"), *exponents]),
        repr(found.check),
        repr(found.report),
        "Figures\n" + aligned([(str(path),) for path in figures]),
    ]
    return "\n\n".join(sections)


def _as_json(job: Job, found: Findings, figures: list[Path]) -> str:
    check = found.check
    record = {
        "name": job.name,
        "problem": repr(job.problem),
        "initial": repr(job.initial),
        "times": job.times,
        "p": job.p,
        "equilibrium": found.equilibrium,
        "log_norm": found.log_norm,
        "q0": job.q0,
        "hypercontractivity": found.exponent,
        "cross_validation": {
            "agrees": check.agrees,
            "particles": check.sample.particles,
            "replicas": check.sample.replicas,
            "dt": check.sample.dt,
            "comparisons": [row._asdict() | {"agrees": row.agrees} for row in check.comparisons],
        },
        "verify": found.report.as_dict(),
        "figures": [str(path) for path in figures],
    }
    return json.dumps(_plain(record), indent=2, allow_nan=False)


def _plain(item: Any) -> Any:
    """Return `item` in JSON's types. Those lack "Infinity", "-Infinity" and "NaN", which become strings."""
    if isinstance(item, Estimate):
        item = {"value": item.value, "error": item.error, "reason": item.reason}
    if isinstance(item, dict):
        return {key: _plain(value) for key, value in item.items()}
    if isinstance(item, list | tuple | np.ndarray):
        return [_plain(entry) for entry in item]
    return json.dumps(item) if isinstance(item, float) and not math.isfinite(item) else item
