"""Measure how fpsolve's cost grows with the grid, the output times and the cores, and how fast it starts.

    python -m validation.scaling

Every measurement runs in a process of its own, on one core unless it says otherwise, and uses only the public
interface. `--small` checks the script on tiny grids, where the verdicts mean nothing. It needs Linux.
The exit status is 1 if a goal is not met.
"""

import argparse
import hashlib
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fpsolve as fp
from validation.benchmark import versions
from validation.cases import as_code, load_flows, problem_and_start
from validation.standings import Verdict, verdict_line

# dimension -> cells per axis of two grids, the second with ten times the cells of the first
GRIDS = {1: (10_000, 100_000), 2: (128, 405), 3: (32, 69)}
SMALL_GRIDS = {1: (100, 1000), 2: (16, 51), 3: (8, 17)}
HORIZON = 0.01
STEPPING_SECONDS = 1.5  # the extra steps of the longer run take about this long
ROUNDS = 3


def on_fixed_grid(dimension: int, cells: int, steps: int) -> fp.Flow:
    """Every run ends at the same time, so that the default solution behind its error bars costs the same."""
    problem = fp.Problem(fp.Potential("r^2/2") + fp.Interaction("exp(-r^2/2)"), box=(-6, 6), dimension=dimension)
    return fp.solve(problem, fp.Gaussian([0.5] * dimension, 0.9), [HORIZON], cells=cells, dt=HORIZON / steps)


def seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def best_seconds(*calls: Callable[[], Any], rounds: int = ROUNDS) -> list[float]:
    """Return the best time of each call, over interleaved repeats."""
    return np.min([[seconds(call) for call in calls] for _ in range(rounds)], axis=0).tolist()


def step_seconds(dimension: int, cells: int, budget: float) -> float:
    """Return the time of one step, as the difference between runs with few and with many."""
    run, extra = partial(on_fixed_grid, dimension, cells), 2
    run(2)
    base = seconds(partial(run, 2))
    while (spent := seconds(partial(run, 2 + extra)) - base) < budget / 2:
        extra = math.ceil(extra * budget / max(spent, budget / 8))
    few, many = best_seconds(partial(run, 2), partial(run, 2 + extra))
    return (many - few) / extra


def allocated_bytes(dimension: int, cells: int) -> int:
    """Return the peak of what a solve allocates. Unlike the resident size, this leaves the libraries out."""
    on_fixed_grid(dimension, cells, 2)
    tracemalloc.start()
    on_fixed_grid(dimension, cells, 2)
    return tracemalloc.get_traced_memory()[1]


def resident_bytes(cells: int) -> int:
    on_fixed_grid(2, cells, 2).log_norm(2)
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def output_seconds(name: str) -> list[float]:
    """Return the times to solve a stored case and read a norm, at its three times and at a thousand."""
    case = load_flows()[name][0]

    def run(times: Any) -> None:
        fp.solve(*problem_and_start(case), times).log_norm(2)

    dense = np.linspace(case.times[0], case.times[-1], 1000)
    return best_seconds(partial(run, case.times), partial(run, dense), rounds=ROUNDS + 1)


def solve_seconds(cells: int, steps: int) -> tuple[float, str]:
    """Return the time of a whole solve, and a checksum of its density and of a norm."""
    flow = on_fixed_grid(2, cells, steps)
    digest = hashlib.sha256(flow.density.tobytes() + np.asarray(flow.log_norm(2)).tobytes()).hexdigest()
    return best_seconds(partial(on_fixed_grid, 2, cells, steps), rounds=2)[0], digest


def run_python(code: str, cores: int = 1, **environment: str) -> str:
    """Return what a new process prints. Its libraries size their thread pools by the cores that it is given."""
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    allowed = sorted(os.sched_getaffinity(0))[-cores:]
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[1],
        env=inherited | environment,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def in_child(function: Callable[..., Any], *arguments: Any, cores: int = 1) -> Any:
    call = f"scaling.{function.__name__}(*{arguments!r})"
    return json.loads(run_python(f"import json; from validation import scaling; print(json.dumps({call}))", cores))


def grid_size(small: bool) -> Iterator[Verdict]:
    budget = 0.05 if small else STEPPING_SECONDS
    for dimension, sizes in (SMALL_GRIDS if small else GRIDS).items():
        heading = f"{dimension}D, {sizes[0]} and {sizes[1]} cells per axis"
        few, many = (1e3 * in_child(step_seconds, dimension, cells, budget) for cells in sizes)
        yield 0 < many <= 13 * few, f"{heading}: {few:.3g} and {many:.3g} ms a step, ratio {many / few:.1f} (goal 13)"
        few, many = (in_child(allocated_bytes, dimension, cells) / 1e6 for cells in sizes)
        yield many <= 11 * few, f"{heading}: {few:.3g} and {many:.3g} MB at the peak, ratio {many / few:.1f} (goal 11)"


def large_grid(small: bool) -> Iterator[Verdict]:
    cells = 64 if small else 1024
    peak = in_child(resident_bytes, cells) / 1e9
    yield peak < 2, f"{cells}² cells with a pair interaction: {peak:.2f} GB resident at the peak (goal 2)"


def output_times(small: bool) -> Iterator[Verdict]:
    for name in ("well1d",) if small else ("well1d", "ring2d"):
        few, many = (1e3 * taken for taken in in_child(output_seconds, name))
        yield (
            many <= 5 * few,
            f"{name} at 3 and 1000 times: {few:.1f} and {many:.1f} ms, ratio {many / few:.1f} (goal 5)",
        )


def two_cores(small: bool) -> Iterator[Verdict]:
    if len(os.sched_getaffinity(0)) < 2:
        yield None, "Two cores against one: only one is available"
        return
    cells, steps = (48, 2) if small else (512, 20)
    runs = [in_child(solve_seconds, cells, steps, cores=cores) for cores in (1, 2) * (1 if small else 2)]
    one, two = (min(taken for taken, _ in runs[first::2]) for first in (0, 1))
    heading = f"{cells}² cells, {steps} steps, on one core and on two"
    yield one >= 1.5 * two, f"{heading}: {one:.2f} and {two:.2f} s, ratio {one / two:.2f} (goal 1.5)"
    yield len({digest for _, digest in runs}) == 1, f"{heading}: the results are equal bit for bit"


def start_up(small: bool) -> Iterator[Verdict]:
    ours = as_code(load_flows()["well1d"][0], 1e-6)
    theirs = "from validation.peers.fresh_well import solve_well; print(solve_well())"
    with tempfile.TemporaryDirectory() as empty:
        cache = {} if small else {"NUMBA_CACHE_DIR": empty}
        scripts = partial(run_python, ours, **cache), partial(run_python, theirs)
        first = seconds(scripts[0])
        later, peer = best_seconds(*scripts, rounds=1 if small else 7)
    sentence = f"A fresh process on well1d: {later:.2f} s, and {peer:.2f} s with scipy_ivp, ratio {later / peer:.2f}"
    yield later <= 2 * peer, f"{sentence} (goal 2)" + f". With an empty kernel cache: {first:.1f} s" * (not small)


def main() -> int:
    parts = {part.__name__: part for part in (grid_size, large_grid, output_times, two_cores, start_up)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--small", action="store_true", help="use tiny grids and the present kernel cache")
    options, failed = parser.parse_args(), False
    for name in options.only:
        for verdict in parts[name](options.small):
            print(verdict_line(verdict), flush=True)
            failed |= verdict[0] is False
    print("", versions(), sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
