"""Time fpsolve beside its peers at the same true error, in one process on one core.

    python -m validation.benchmark --plot speed.png

The error is the largest relative one over the log norms of a case. fpsolve is given only `rtol`, equal to
the target, and `p`; its time covers the problem, the box, the solution and the error bars. Imports, formula
parsing and compilation are not timed for anyone. Each time is the best of interleaved repeats. A peer that
does not get there in 40 s counts as 40 s. The exit status is 1 if a goal is not met.

`--verify` instead sets the CPU time of `verify` against that of one default `solve`.
"""

import argparse
import os
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

if __name__ == "__main__":  # the libraries read these once, when they are imported
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):  # fpsolve would use every core that the process may run on
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import numpy as np

from validation.cases import Case, Truth, load_flows, problem_and_start
from validation.peers import ORDINARY, SPECIALIST
from validation.race import enter_fpsolve, enter_peers, race
from validation.standings import HEADER, LOOSE, TIGHT, Row, remarks, verdict_line, verdicts
from validation.work_precision import draw_curves, measure_curves

VERIFY_CASES = ("well1d", "ring2d", "circle1d")
VERIFY_GOAL = 30  # default solves that one `verify` may cost


def compare(flows: dict[str, tuple[Case, Truth]], options: argparse.Namespace) -> int:
    """Print the table, the verdicts and the versions, and return whether any goal is missed."""
    print(HEADER)
    rows = []
    for target in options.targets:
        for name, (case, truth) in flows.items():
            ours, peers = enter_fpsolve(case, target), enter_peers(options.peers, name, case, target, options.all)
            race([ours, *peers], truth, options.rounds)
            rows.append(Row(name, len(case.box), target, ours, peers))
            print(rows[-1].markdown(), flush=True)
    judged = list(verdicts(rows))
    print("", "A ratio is the peer's time over fpsolve's.", "", *map(verdict_line, judged), sep="\n")
    print("", *remarks(rows), "", f"One core, {versions()}", sep="\n", flush=True)
    if options.plot:
        curves = {
            name: (measure_curves(name, case, truth, options.peers, rows, min(options.rounds, 3)), truth)
            for name, (case, truth) in flows.items()
        }
        draw_curves(curves, options.plot)
    return int(any(met is False for met, _ in judged))


def verify_costs(cases: dict[str, Case], rounds: int) -> int:
    """Print the best CPU times of a default `solve` and of `verify`, and return whether any misses the goal."""
    import fpsolve as fp

    def seconds(call: Callable[..., Any], case: Case, *more: Any) -> float:
        arguments, began = problem_and_start(case), time.process_time()
        call(*arguments, *more)
        return time.process_time() - began

    print("| case | solve, ms | verify, ms | ratio | goal | checks that apply |\n" + "|---" * 6 + "|")
    missed = False
    for name, case in cases.items():
        timings = [(seconds(fp.solve, case, case.times), seconds(fp.verify, case)) for _ in range(rounds + 1)]
        solving, verifying = 1e3 * np.min(timings[1:], axis=0)  # the first round compiles
        ratio = verifying / solving
        missed |= ratio > VERIFY_GOAL
        goal = f"{VERIFY_GOAL}: {'NOT MET' if ratio > VERIFY_GOAL else 'met'}"
        applying = sum(check.applicable for check in fp.verify(*problem_and_start(case)).values())
        print(f"| {name} | {solving:.1f} | {verifying:.0f} | {ratio:.1f} | {goal} | {applying} |", flush=True)
    print("", f"One core, {versions()}", sep="\n")
    return int(missed)


def versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in ("fpsolve", "numpy", "scipy", "numba", "FiPy", "py-pde"):
        found += [f"{package} {installed.version}" for installed in metadata.distributions(name=package)][:1]
    return f"{platform.system()} {platform.machine()}; {', '.join(found)}."


def parse_options(cases: list[str]) -> argparse.Namespace:
    def any_of(choices: list[Any]) -> dict[str, Any]:
        return {"nargs": "+", "choices": choices, "default": choices}

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", **any_of(cases) | {"default": None})
    parser.add_argument("--peers", **any_of([*ORDINARY, *SPECIALIST]))
    parser.add_argument("--targets", type=float, **any_of([1e-2, 1e-3, LOOSE, TIGHT]) | {"default": [TIGHT, LOOSE]})
    parser.add_argument("--all", action="store_true", help="also run the ordinary peers that are far slower")
    parser.add_argument("--rounds", type=int, default=7, help="rounds of repeats (default: 7)")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw error against time, which takes a few minutes")
    parser.add_argument("--verify", action="store_true", help="time verify against solve, without the peers")
    return parser.parse_args()


def main() -> int:
    flows = load_flows()
    options = parse_options(list(flows))
    if options.verify:
        cases = {name: flows[name][0] for name in options.cases or VERIFY_CASES}
        if "ring2d" in cases:  # the same ring without its tilt, where all checks apply
            well = "(x^2+y^2-2)^2/8"
            cases["round2d"] = replace(cases["ring2d"], potential=well, start=("Gibbs", f"{well}-x-0.5*y"))
        return verify_costs(cases, options.rounds)
    names = options.cases or sorted(flows, key=lambda name: len(flows[name][0].box))
    return compare({name: flows[name] for name in names}, options)


if __name__ == "__main__":
    sys.exit(main())
