"""Time the first passage of a drifting Brownian motion beside PyDDM, at the same true error, on one core.

    python -m validation.first_passage

The drift is 1, D = ½, the walls at ±1 absorb, and the start is 0. The error is the largest absolute one of the outflow
through both walls, at 400 even times up to 2, against the series solution. fpsolve is given only `rtol`, equal to the
target, and its time covers the error bars. PyDDM runs with the quickest of its numerical solvers, spacings and steps
that meets the target; `--tune` searches for them anew. The exit status is 1 if a goal is not met.
"""

import argparse
import itertools
import logging
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

if __name__ == "__main__":  # the libraries read these once, when they are imported
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"

import numpy as np

from validation.cases import Array

TIMES = np.linspace(0, 2, 401)[1:]
GOALS = {1e-3: 2, 1e-6: 200}  # PyDDM's time over ours
IMAGES = 12  # on each side; the next is below 1e-200
PATIENCE = 3.0  # seconds for the repeats of one timing, and for the longest run of a search
CELLS = [round(10 * 2 ** (k / 4)) for k in range(40)]
SUBSTEPS = sorted({round(2 ** (k / 3)) for k in range(40)})


class Setting(NamedTuple):
    """A solver of PyDDM, its cells from the start to a wall, and its steps from one time to the next."""

    solver: str
    cells: int
    substeps: int


# The second follows from the error of coarser runs, about 15/cells² + 1.4e-3/substeps²: a search would take an hour.
TUNED = {1e-3: Setting("cn", 135, 2), 1e-6: Setting("cn", 4800, 60)}


def series() -> Array:
    """Return the outflow at the walls −1 and 1, by images: e^(±1 − t/2) Σₖ a e^(−a²/2t)/√(2πt³), with a = 1 + 4k."""
    a, t = 1 + 4 * np.arange(-IMAGES, IMAGES + 1), TIMES[:, None]
    driftless = (a * np.exp(-(a**2) / (2 * t))).sum(axis=1, keepdims=True) / np.sqrt(2 * np.pi * t**3)
    return np.asarray(driftless * np.exp(np.array([-1.0, 1.0]) - t / 2))


def with_fpsolve(rtol: float) -> Array:
    import fpsolve as fp

    problem = fp.Problem(fp.Potential("-x"), diffusion=0.5, box=(-1, 1), boundary="absorb")
    return np.asarray(fp.solve(problem, fp.Dirac(0.0), TIMES, rtol=rtol).outflow().value[:, 0])


def with_pyddm(setting: Setting) -> Array:
    import pyddm

    logging.getLogger("pyddm").setLevel(logging.ERROR)
    dt = TIMES[0] / setting.substeps
    model = pyddm.Model(drift=pyddm.DriftConstant(drift=1), dx=1 / setting.cells, dt=dt, T_dur=TIMES[-1])
    solution = getattr(model, f"solve_numerical_{setting.solver}")()
    return np.column_stack([np.interp(TIMES, model.t_domain(), solution.pdf(end)) for end in ("error", "correct")])


def measured(run: Callable[[], Array], repeats: int) -> tuple[float, float]:
    """Return the best CPU time and the error."""
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < PATIENCE:
        began, values = time.process_time(), run()
        seconds.append(time.process_time() - began)
    return min(seconds), float(abs(values - series()).max())


def tuned(target: float, longest: float) -> Setting | None:
    """Return the quickest setting. For each solver and step, the spacing falls until it is enough or cannot win."""
    best, found = longest, None
    for solver in ("cn", "c"):  # Crank–Nicolson, and backward Euler in C
        for substeps in SUBSTEPS:
            before = np.inf
            for tried, cells in zip(itertools.count(), CELLS):
                seconds, error = measured(partial(with_pyddm, setting := Setting(solver, cells, substeps)), 2)
                if error <= target and seconds < best:
                    best, found = seconds, setting
                if error <= target or seconds > best or (error > 0.9 * before and tried):  # then the steps are to blame
                    break
                before = error
            if seconds > best and not tried:
                break
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--targets", type=float, nargs="+", choices=list(GOALS), default=list(GOALS))
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="search among runs of at most this length")
    parser.add_argument("--rounds", type=int, default=15, help="repeats of a quick run (default: 15)")
    options, missed = parser.parse_args(), False
    with_fpsolve(max(GOALS))  # which compiles
    print(
        "| target | fpsolve, ms | its error | PyDDM, ms | its error | its setting | ratio | goal |\n" + "|---" * 8 + "|"
    )
    for target in options.targets:
        setting = (options.tune and tuned(target, options.tune)) or TUNED[target]
        ours, our_error = measured(partial(with_fpsolve, target), options.rounds)
        theirs, their_error = measured(partial(with_pyddm, setting), options.rounds)
        met = our_error <= target and theirs / ours >= GOALS[target]
        missed |= not met
        print(
            f"| {target:g} | {1e3 * ours:.1f} | {our_error:.1e} | {1e3 * theirs:.0f} | {their_error:.1e} | "
            f"{setting.solver}, dx = 1/{setting.cells}, dt = {TIMES[0]:g}/{setting.substeps} | {theirs / ours:.1f} | "
            f"{GOALS[target]}: {'met' if met else 'NOT MET'} |",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
