"""What each dynamics costs, over the gradient flow of its size.

    python -m validation.dynamics_cost [--only TEXT ...] [--dimension 1|2] [--repeats N]

Every row changes one thing in the same flow: a double well with a Gaussian repulsion, from a tilted Gibbs law. The cost
is the least CPU time of `solve` and of E x with its error bar, and the yardstick is timed in turn with each row.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fpsolve as fp
from validation.features import REPULSION, TIMES, Own

WELL = "r^4/4 - r^2/2"
RTOL = {1: 1e-6, 2: 1e-4}
MOST, MOST_FOR_OWN = 3, 15  # the ratios aimed at


def energy(extra: str = "0") -> fp.Energy:
    return fp.Potential(f"{WELL} + {extra}") + fp.Interaction(REPULSION)


def populations(d: int) -> fp.Populations:
    chase = fp.CrossInteraction("exp(-r^2)")
    return fp.Populations([energy() + chase, energy("x/4") - chase], dimension=d)


DYNAMICS: dict[str, Callable[[int], Any]] = {
    "gradient flow": lambda d: fp.Problem(energy(), dimension=d),
    "drift": lambda d: fp.Problem(energy(), drift="cos(x)" if d == 1 else ["-2*y", "2*x"]),
    "walls": lambda d: fp.Problem(energy(), box=(-2, 2), boundary="reflect", dimension=d),
    "time": lambda d: fp.Problem(energy("-sin(3*t)*x"), dimension=d),
    "variable diffusion": lambda d: fp.Problem(energy(), diffusion="1 + sin(x)/2", convention="ito", dimension=d),
    "one of two populations": populations,
    "own Energy": lambda d: fp.Problem(fp.Potential(WELL) + Own(), dimension=d),
}


def answer(name: str, d: int) -> Any:
    """Return E x at the times, of the first population if there are two."""
    problem = DYNAMICS[name](d)
    flow = fp.solve(problem, fp.Gibbs(f"{WELL} - x" + " - y/2" * (d - 1)), TIMES, RTOL[d])
    return (flow[0] if isinstance(problem, fp.Populations) else flow).expect("x")


def seconds(work: Callable[[], Any]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def row(name: str, d: int, repeats: int) -> str:
    works = partial(answer, name, d), partial(answer, "gradient flow", d)
    mean, _ = (work() for work in works)  # which also compiles
    own, yardstick = np.min([[seconds(work) for work in works] for _ in range(repeats)], axis=0)
    share = 2 if name == "one of two populations" else 1  # the flow has the cells of both
    ratio, most = own / share / yardstick, MOST_FOR_OWN if name == "own Energy" else MOST
    cells = name, f"{d}D", f"{1e3 * own:.1f}", f"{1e3 * yardstick:.1f}", f"{ratio:.1f}", most, f"{mean.error.max():.0e}"
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the dynamics whose names hold one of these texts")
    parser.add_argument("--dimension", type=int, choices=RTOL)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("| Dynamics | Space | ms | Gradient flow, ms | Ratio, per population | Aim | Bar of E x |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for d in [options.dimension] if options.dimension else RTOL:
        for name in list(DYNAMICS)[1:]:
            if any(text in name for text in options.only):
                print(row(name, d, options.repeats), flush=True)


if __name__ == "__main__":
    main()
