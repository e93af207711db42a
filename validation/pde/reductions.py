"""Time a zero drift and a lone population against their gradient flow: `python -m validation.pde.reductions`.

It fails if a norm leaves the bars of the gradient flow's, or takes over 1.5 times as long. Times are the least of 15.
"""

import sys
import timeit
from collections.abc import Callable

import numpy as np

import fpsolve as fp

TIMES, REPEATS, ALLOWED = [0.5, 1, 2], 15, 1.5
CASES = {
    "1D": (fp.Potential("x^4/4 - x^2/2") + fp.Interaction("exp(-x^2/2)"), fp.Gibbs("x^4/4 - x^2/2 - x"), 1),
    "2D": (fp.Potential("r^2/2") + fp.Interaction("exp(-r^2/2)"), fp.Gaussian([1, 0], 0.5), 2),
}


def statements(energy: fp.Energy, start: object, d: int) -> dict[str, Callable[[], fp.Flow]]:
    """Return solves of one flow, stated in three ways."""
    gradient, driven = fp.Problem(energy, dimension=d), fp.Problem(energy, drift=["0"] * d)
    alone = fp.Populations([energy], dimension=d)
    return {
        "gradient": lambda: fp.solve(gradient, start, TIMES),
        "zero drift": lambda: fp.solve(driven, start, TIMES),
        "one population": lambda: fp.solve(alone, start, TIMES)[0],
    }


def main() -> int:
    passed = True
    for name, case in CASES.items():
        solves = statements(*case)
        norms = {way: solve().log_norm(2) for way, solve in solves.items()}
        rounds = [[timeit.timeit(solve, number=1) for solve in solves.values()] for _ in range(REPEATS)]
        seconds, plain = np.min(rounds, axis=0), norms["gradient"]
        for (way, norm), taken in zip(norms.items(), seconds, strict=True):
            agrees = bool((abs(norm.value - plain.value) <= norm.error + plain.error).all())
            print(f"{name}, {way}: {1e3 * taken:.1f} ms, {taken / seconds[0]:.2f} times; within the bars: {agrees}")
            passed &= agrees and taken <= ALLOWED * seconds[0]
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
