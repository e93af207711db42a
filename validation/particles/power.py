"""False alarms, power and cost of `cross_validate`: `python validation/particles/power.py [seeds] [problems...]`.

An error in D is made by solving the grid with 2% too much diffusion, or on odd seeds too little.
"""

import sys
import time
from unittest import mock

import numpy as np

import fpsolve as fp
from fpsolve.theory import cross_validation

ERROR = 0.02
WELL = "x^4/4 - x^2/2"
CIRCLE = {"box": (-np.pi, np.pi), "boundary": "periodic"}
CASES = {  # the problem with its diffusion times s, the start, and the times
    "readme": (
        lambda s: fp.Problem(fp.Potential(WELL) + fp.Interaction("2*exp(-x^2/2)"), diffusion=s),
        fp.Gibbs(f"{WELL} - 1.5*x"),
        [0.5, 1],
    ),
    "kuramoto": (
        lambda s: fp.Problem(fp.Interaction("-3*cos(x)"), diffusion=s, **CIRCLE),
        fp.Gibbs("-cos(x)"),
        [0.5, 1, 2],
    ),
    "critical": (
        lambda s: fp.Problem(fp.Interaction("-2*cos(x)"), diffusion=s, **CIRCLE),
        fp.Gibbs("-cos(x)/2"),
        [1, 10],
    ),
    "cold": (lambda s: fp.Problem(fp.Potential("(x^2-1)^2"), diffusion=0.1 * s), fp.Gaussian(0.3, 0.1), [1]),
    "walls": (lambda s: fp.Problem(fp.Potential("2*x"), (0, 2), s, "reflect"), fp.Uniform((0, 2)), [0.5]),
    "kink": (lambda s: fp.Problem(fp.Potential("2*abs(x)"), diffusion=s), fp.Gaussian(1, 0.25), [0.5, 1]),
    "timed": (
        lambda s: fp.Problem(fp.Potential("x^2/2 - x*sin(3*t)"), diffusion=f"{s}/(1 + t)"),
        fp.Gaussian(1, 0.5),
        [1],
    ),
    "kinetic": (lambda s: fp.KineticProblem(fp.Potential(WELL), diffusion=s), fp.Gaussian([1, 0], 0.4), [1]),
    "plane": (
        lambda s: fp.Problem(fp.Potential("r^2/2"), drift=["sin(y) - y", "x"], diffusion=s),
        fp.Gaussian([1, 0], 0.5),
        [1],
    ),
}


def checked(name, seed, factor=1.0):
    """Return the cross-validation of a case whose grid has the diffusion times `factor`."""
    make, start, times = CASES[name]
    with mock.patch.object(cross_validation, "solve", lambda _, *rest, **kw: fp.solve(make(factor), *rest, **kw)):
        return fp.cross_validate(make(1.0), start, times, seed)


def survey(name, seeds):
    """Print a row of the manual's table."""
    checked(name, 0)  # compiles
    alarms, caught, seconds, raw, corrections = 0, 0, [], [], []
    for seed in range(seeds):
        right = checked(name, seed)
        alarms += not right.agrees
        raw.append(max(abs(row.raw_difference) for row in right.comparisons))
        corrections.append(max(abs(row.step_bias + row.size_bias) for row in right.comparisons))
        began = time.process_time()
        caught += not checked(name, seed, 1 + ERROR * (-1) ** seed).agrees
        seconds.append(time.process_time() - began)
    medians = f"{np.median(raw):.4f} | {np.median(corrections):.4f} | {np.median(seconds):.1f}, {max(seconds):.1f}"
    print(f"| {name} | {seeds} | {alarms} | {caught} | {medians} |", flush=True)


if __name__ == "__main__":
    print("| problem | seeds | false alarms | caught | largest difference | largest correction | CPU s: median, most |")
    for name in sys.argv[2:] or CASES:
        survey(name, int(sys.argv[1]) if len(sys.argv) > 1 else 100)
