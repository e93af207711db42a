"""Time fpsolve beside its peers at the same true error, in one process on one core.

    python -m validation.benchmark --cases well1d circle1d --targets 1e-4 1e-6

The error is the largest relative one over the log norms of a case. fpsolve is given only `rtol`, equal to
the target, and `p`; its time covers the problem, the box, the solution and the error bars. Imports, formula
parsing and compilation are not timed for anyone. Each time is the best of interleaved repeats.

`--verify` instead sets the CPU time of `verify` against that of one default `solve`.
"""

import argparse
import math
import os
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import metadata
from typing import Any

if __name__ == "__main__":  # the libraries read these once, when they are imported
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"

import numpy as np

from validation.cases import Array, Case, Truth, load_flows, problem_and_start
from validation.peers import ORDINARY, SPECIALIST
from validation.peers.settings import load_peer, tuned_setting

SLOW_SECONDS = 10
ROUND_SECONDS = 0.05  # a quick solver is repeated for this long in each round, so that its caches are warm
BUDGET_SECONDS = 3  # a solver that has used this much sits out the later rounds
# (case, target) -> (rivals, how many times faster than the fastest of them fpsolve has to be)
GOALS = {
    ("well1d", 1e-6): (ORDINARY, 2),
    ("circle1d", 1e-6): (ORDINARY, 2),
    ("ring2d", 1e-6): (("scipy_richardson",), 20),
}
VERIFY_GOAL = 30  # default solves that one `verify` may cost


@dataclass
class Entrant:
    """One solver on one case. Without `run` it is skipped, and `note` says why."""

    name: str
    run: Callable[[], Array] | None
    note: str
    error: float = math.nan
    timings: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return min(self.timings, default=math.nan)


def run_fpsolve(case: Case, rtol: float) -> Array:
    import fpsolve as fp

    p = list(case.p)
    return fp.solve(*problem_and_start(case), list(case.times), rtol=rtol, p=p).log_norm(p).value


def enter(solver: str, name: str, case: Case, target: float, slow: bool) -> Entrant:
    """Set a solver up, and run it once so that it has imported, parsed and compiled all that it needs."""
    if solver == "fpsolve":
        run_fpsolve(case, target)
        return Entrant(solver, partial(run_fpsolve, case, target), f"rtol={target:g}")
    setting = tuned_setting(name, solver, target)
    if setting.seconds > SLOW_SECONDS and not slow:
        return Entrant(solver, None, f"skipped: takes about {setting.seconds:g} s (use --all)")
    try:
        peer = partial(load_peer(solver), **setting.options)
    except ModuleNotFoundError as error:
        return Entrant(solver, None, f"skipped: {error.name} is not installed")
    # The same grid compiles the same stencils, and one step on it is enough.
    peer(replace(case, times=(1 / setting.options.get("steps", 1000),)))
    return Entrant(solver, partial(peer, case), ", ".join(f"{k}={v}" for k, v in setting.options.items()))


def race(entrants: list[Entrant], truth: Truth, rounds: int) -> None:
    """Time the entrants in turn, round after round, so that a drift in the machine's speed hits all alike."""
    for _ in range(rounds):
        for entrant in entrants:
            if entrant.run is None or sum(entrant.timings) > BUDGET_SECONDS:
                continue
            deadline = time.perf_counter() + ROUND_SECONDS
            while (began := time.perf_counter()) < deadline:
                value = entrant.run()
                entrant.timings.append(time.perf_counter() - began)
                entrant.error = float(np.abs(value / truth.value - 1).max())


def table_row(name: str, target: float, entrant: Entrant, ours: float) -> str:
    figures = ["", "", ""]
    if entrant.timings:
        figures = [
            f"{entrant.error:.2e}" + ("" if entrant.error <= target else " (missed)"),
            f"{1e3 * entrant.seconds:.2f}",
            "" if math.isnan(ours) else f"{entrant.seconds / ours:.2f}",
        ]
    return f"| {' | '.join([name, f'{target:.0e}', entrant.name, *figures, entrant.note])} |"


def verdict(name: str, target: float, entrants: dict[str, Entrant]) -> tuple[bool, str]:
    """Return whether the run shows a failure, and a sentence on the speed goal of this case and target."""
    ours, heading = entrants["fpsolve"], f"{name} at {target:.0e}"
    if not ours.error <= target:
        return True, f"{heading}: NOT MET, fpsolve's true error is {ours.error:.2e}."
    rivals, factor = GOALS.get((name, target), (ORDINARY, None))
    timed = [entrants[rival] for rival in rivals if rival in entrants and entrants[rival].timings]
    # Settings were tuned to the edge, where round-off decides. A near miss counts in the peer's favour.
    finishers = [entrant for entrant in timed if entrant.error <= 2 * target]
    if not finishers:
        return False, f"{heading}: undecided, no run of {', '.join(rivals)} reached the target."
    best = min(finishers, key=lambda entrant: entrant.seconds)
    ratio = best.seconds / ours.seconds
    sentence = f"{heading}: {ratio:.2f} times as fast as {best.name}"
    if factor:
        sentence += f"; the goal of {factor} is {'met' if ratio >= factor else 'NOT MET'}"
    if absent := [rival for rival in rivals if rival not in [entrant.name for entrant in timed]]:
        sentence += f" (not run: {', '.join(absent)})"
    return bool(factor and ratio < factor), sentence + "."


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
    print("", versions(), sep="\n")
    return int(missed)


def versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in ("fpsolve", "numpy", "scipy", "numba", "FiPy", "py-pde"):
        found += [f"{package} {installed.version}" for installed in metadata.distributions(name=package)][:1]
    return f"One core, {platform.system()} {platform.machine()}; {', '.join(found)}."


def parse_options(cases: list[str]) -> argparse.Namespace:
    def any_of(choices: list[Any]) -> dict[str, Any]:
        return {"nargs": "+", "choices": choices, "default": choices}

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", **any_of(cases))
    parser.add_argument("--peers", **any_of([*ORDINARY, *SPECIALIST]))
    parser.add_argument("--targets", type=float, **any_of([1e-2, 1e-3, 1e-4, 1e-6]) | {"default": [1e-6]})
    parser.add_argument("--all", action="store_true", help=f"include the runs that take over {SLOW_SECONDS} s")
    parser.add_argument("--rounds", type=int, default=7, help="rounds of repeats (default: 7)")
    parser.add_argument("--peers-only", action="store_true", help="leave fpsolve out")
    parser.add_argument("--verify", action="store_true", help="time verify against solve, without the peers")
    return parser.parse_args()


def main() -> int:
    flows = load_flows()
    options = parse_options(list(flows))
    if options.verify:
        cases = {name: flows[name][0] for name in options.cases}
        if "ring2d" in cases:  # the same ring without its tilt, where all nine checks apply
            well = "(x^2+y^2-2)^2/8"
            cases["round2d"] = replace(cases["ring2d"], potential=well, start=("Gibbs", f"{well}-x-0.5*y"))
        return verify_costs(cases, options.rounds)
    solvers = options.peers if options.peers_only else ["fpsolve", *options.peers]
    print("| case | target | solver | true error | ms | time / fpsolve's | setting |\n" + "|---" * 7 + "|")
    verdicts = []
    for name in options.cases:
        case, truth = flows[name]
        for target in options.targets:
            entrants = {solver: enter(solver, name, case, target, options.all) for solver in solvers}
            race(list(entrants.values()), truth, options.rounds)
            ours = math.nan if options.peers_only else entrants["fpsolve"].seconds
            print(
                *(table_row(name, target, entrant, ours) for entrant in entrants.values()),
                sep="\n",
                flush=True,
            )
            if not options.peers_only:
                verdicts.append(verdict(name, target, entrants))
    print("", versions(), "", *(f"- {sentence}" for _, sentence in verdicts), sep="\n")
    return int(any(failed for failed, _ in verdicts))


if __name__ == "__main__":
    sys.exit(main())
