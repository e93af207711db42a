"""Time every feature on a small and a large input: in the library, in a notebook and by the command.

    python -m validation.features [--only TEXT ...] [--size small|large] [--cpu]

"Library" is the call in a warm process, on results that have measured nothing yet. "Notebook" adds what IPython does
to show the result. "Command" is a fresh process. Each time is the least of the repeats that fit in a second.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import nbformat
import numpy as np
from IPython.core.formatters import DisplayFormatter
from nbclient import NotebookClient

import fpsolve as fp

Clock = Callable[[], float]
TIMES = [0.5, 1, 2]
DOUBLE_WELL, REPULSION = "x^4/4 - x^2/2", "2*exp(-r^2/2)"


class Case(NamedTuple):
    """An input. `file` is the built-in example, or the text of a problem file, that states it."""

    name: str
    problem: Any
    start: Any
    rtol: float = 1e-6
    file: str = ""

    def solve(self, times: Any = TIMES) -> Any:
        return fp.solve(self.problem, self.start, times, self.rtol)


class Own(fp.Energy):
    """F = ½(∫x dm)² + ½(∫sin x dm)², as a user would write it."""

    def potential(self, m: Any, *x: Any) -> Any:
        return m.expect("x") * x[0] + m.expect("sin(x)") * np.sin(x[0])


def stated(name: str, problem: str, initial: str, rtol: float = 1e-6) -> Case:
    text = f"times = {TIMES}\nrtol = {rtol}\n[problem]\n{problem}\n[initial]\n{initial}\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.toml").write_text(text)
        return example(str(Path(folder, "case.toml")), name)._replace(file=text)


def example(source: str, name: str) -> Case:
    job = fp.read_job(source)
    return Case(name, job.problem, job.initial, job.rtol, source)


def gaussian(*mean: float) -> str:
    return f"gaussian = {{ mean = {list(mean)}, variance = 0.5 }}"


def game() -> Case:
    well, push = fp.Potential(DOUBLE_WELL), fp.CrossInteraction("exp(-(x - 0.5)^2)")
    energies = [well + fp.Potential("k*x/4", k=k) + push for k in range(4)]
    return Case("4, with kernels", fp.Populations(energies), fp.Gaussian(0.5, 0.3))


def network(particles: int, data: int) -> Case:
    z = np.linspace(-2, 2, data)
    problem = fp.Problem(fp.TwoLayerNetwork(z, np.sin(z)) + fp.Potential("r^2/2"))
    return Case(f"{particles} neurons, {data} data", problem, fp.Gaussian([0, 0, 0], 1))


def phases(case: Case) -> Any:
    d = case.problem.domain(case.start).dimension
    energy = fp.Potential(DOUBLE_WELL + " + y^2/2" * (d - 1)) + fp.Interaction("r^2/2")
    return fp.continuation(lambda D: fp.Problem(energy, diffusion=D, dimension=d), (0.2, 0.8))


def drawn(axes: Any) -> None:
    axes.figure.savefig("figure.png")
    plt.close("all")


def saved(case: Case) -> str:
    case.solve().save("flow.nc")
    return "flow.nc"


def refined(case: Case) -> Any:
    flow = case.solve()
    flow.density  # noqa: B018
    return flow


LINE = example("well1d", "1D")
PLANE = stated(
    "2D, 1e-4", f'potential = "r^4/4 - r^2/2"\ninteraction = "{REPULSION}"', 'gibbs = "r^4/4 - r^2/2 - x - y/2"', 1e-4
)
BOTH = LINE, PLANE
SPACE = [
    stated(
        f"{rtol:.0e}".replace("-0", "-"), f'potential = "r^2/2"\ninteraction = "{REPULSION}"', gaussian(1, 0, 0), rtol
    )
    for rtol in (1e-2, 1e-4)
]
KINETIC = (
    example("kinetic", "harmonic, 1e-4"),
    stated(
        "double well",
        f'kind = "kinetic"\npotential = "{DOUBLE_WELL}"\ninteraction = "x^2/2"',
        f'gibbs = "{DOUBLE_WELL} + v^2/2 - 0.7*x + 0.3*v"',
    ),
)
TIMED = example("driven", "1D"), stated("2D, 1e-4", 'potential = "r^4/4 - sin(3*t)*x"', gaussian(1, 0), 1e-4)
DRIFTS = (
    stated("1D", f'potential = "{DOUBLE_WELL}"\ninteraction = "x^2/2"\ndrift = "cos(x)"', gaussian(1)),
    stated("2D, 1e-4", 'potential = "r^4/4"\ndrift = ["-2*y", "2*x"]', gaussian(1, 0), 1e-4),
)
OWN = [case._replace(problem=fp.Problem(fp.Potential("r^4/4 - r^2/2") + Own()), file="") for case in BOTH]
MEASURES: dict[str, tuple[Any, ...]] = {
    "log_norm": (3,),
    "expect": ("x^2",),
    "hypercontractivity": (2,),
    "decay_rate": (2,),
    "entropy": (),
    "free_energy": (),
    "fisher": (),
    "dissipation": (),
    "lp_growth": (2,),
    "rate_of": ("free_energy",),
    "residual": (),
    "tail": ("x", 1),
    "wasserstein": (2,),
}


class Feature(NamedTuple):
    """`call` is timed on what `prepare` makes of an input. In a `command`, FILE stands for the input."""

    name: str
    cases: Any
    call: Callable[[Any], Any] | None = Case.solve
    prepare: Callable[[Case], Any] = lambda case: case
    command: str = ""


def measure(name: str, flow: Any) -> Any:
    return getattr(flow, name)(*MEASURES[name])


def rest(case: Case) -> Any:
    return fp.equilibrium(case.problem, None if case.name == "1D" else case.start, case.rtol)


def sampled(case: Case) -> Any:
    return fp.sample(case.problem, case.start, [1], int(case.name.split()[0]), 0.01)


UNCHECKED = "run FILE --no-checks"
FEATURES = [
    Feature("`solve`", BOTH, command=UNCHECKED),
    Feature("`solve`, 3D", SPACE),
    Feature("`solve`, own `Energy`", OWN),
    Feature("`solve`, kinetic", KINETIC, command=UNCHECKED),
    Feature("`solve`, with time", TIMED, command=UNCHECKED),
    Feature("`solve`, with a drift", DRIFTS, command=UNCHECKED),
    Feature("`solve`, populations", [example("populations", "2, with moments"), game()], command=UNCHECKED),
    Feature("`equilibrium`", BOTH, rest),
    Feature("`spectrum`", BOTH, lambda state: state.spectrum(3), rest),
    Feature("`continuation`", [LINE, PLANE._replace(name="2D")], phases),
    Feature("`density`", BOTH, lambda flow: flow.density, Case.solve),
    *(Feature(f"`{name}`", BOTH, partial(measure, name), Case.solve) for name in MEASURES),
    Feature("`verify`", BOTH, lambda case: fp.verify(case.problem, case.start)),
    Feature("`sample`", [LINE._replace(name=f"{n} particles") for n in (100, 4000)], sampled),
    Feature("`sample`, network", [network(100, 8), network(1000, 200)], sampled),
    Feature("`cross_validate`", BOTH, lambda case: fp.cross_validate(case.problem, case.start, TIMES)),
    Feature("all checks", [LINE], None, command="run FILE"),
    Feature(
        "`sweep`",
        [LINE._replace(name=f"{n} points") for n in (4, 64)],
        lambda case: fp.sweep("well1d", {"strength": np.linspace(0, 3, int(case.name.split()[0]))}),
        command="sweep FILE strength=0:3:COUNT",
    ),
    Feature("`save`", BOTH, lambda flow: flow.save("flow.nc"), refined),
    Feature("`load`", BOTH, fp.load, saved),
    Feature("`plot`, to a file", BOTH, lambda flow: drawn(flow.plot()), Case.solve),
    Feature("`plot_density`, to a file", BOTH, lambda flow: drawn(flow.plot_density()), refined),
]


def least(once: Callable[[], tuple[float, ...]]) -> list[float]:
    """Return the least of each time over up to five repeats. The first may compile, so there are always two."""
    begun, found = time.perf_counter(), [once()]
    while len(found) < 2 or (len(found) < 5 and time.perf_counter() - begun < 1):
        found.append(once())
    return list(np.min(found, axis=0))


def in_process(feature: Feature, case: Case, clock: Clock) -> tuple[float, float]:
    """Return the time of the call, and that of the call and its display."""
    assert feature.call
    given, formatter = feature.prepare(case), DisplayFormatter()
    begun = clock()
    result = feature.call(given)
    called = clock()
    formatter.format(result)
    return called - begun, clock() - begun


def by_command(feature: Feature, case: Case, clock: Clock) -> tuple[float]:
    Path("case.toml").write_text(case.file)
    words = feature.command.replace("FILE", "case.toml" if "\n" in case.file else case.file)
    words = words.replace("COUNT", case.name.split()[0])
    with tempfile.TemporaryDirectory() as out:
        begun = clock()
        subprocess.run([sys.executable, "-m", "fpsolve", *words.split(), "--out", out], check=True, capture_output=True)
        return (clock() - begun,)


def first_use(clock: Clock) -> tuple[float, float]:
    """Return the times of a fresh script, and of a fresh kernel, that import fpsolve and show the flow of `well1d`."""
    code = f"import fpsolve as fp\njob = fp.read_job('well1d')\nfp.solve(job.problem, job.initial, {TIMES})"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])  # type: ignore[no-untyped-call]
    begun = clock()
    subprocess.run([sys.executable, "-c", code], check=True)
    between = clock()
    NotebookClient(notebook).execute()
    return between - begun, clock() - between


def row(name: str, size: str, *seconds: float | None) -> str:
    cells = ["" if s is None else f"{1000 * s:,.{s < 0.01:d}f}" for s in seconds]
    return "| " + " | ".join([name, size, *cells]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="features whose names hold a text")
    parser.add_argument("--size", choices=["small", "large"], help="leave out the other input")
    parser.add_argument("--no-command", action="store_true", help="start no fresh processes")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is not quiet")
    options = parser.parse_args()
    clock: Clock = (lambda: time.process_time() + sum(os.times()[2:4])) if options.cpu else time.perf_counter
    sizes = {"small": slice(1), "large": slice(1, 2), None: slice(2)}[options.size]
    plt.switch_backend("agg")
    warnings.simplefilter("ignore", fp.AccuracyWarning)
    print("| Feature | Input | Library, ms | Notebook, ms | Command, ms |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for feature in (f for f in FEATURES if any(text in f.name for text in options.only)):
            for case in feature.cases[sizes]:
                inside = least(partial(in_process, feature, case, clock)) if feature.call else [None, None]
                offered = feature.command and case.file and not options.no_command
                outside = least(partial(by_command, feature, case, clock))[0] if offered else None
                print(row(feature.name, case.name, *inside, outside), flush=True)
        if any(text in "first use" for text in options.only) and not options.no_command:
            print(row("first use, with start-up", LINE.name, *least(partial(first_use, clock)), None))


if __name__ == "__main__":
    main()
