"""Time batches of 2D solves on one thread and on two: `python -m validation.pde.thread_speed [REPEATS]`.

It fails if two threads finish the batch of all kinds less than 1.5 times sooner, or ever give other bits. Each time is
the least of the repeats. Set `NUMBA_NUM_THREADS=1`, or one thread shares its larger grids with the second core already.
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import fpsolve as fp

STRENGTHS = np.linspace(0.5, 2, 8)  # of the interaction, one for each solve of a kind
TIMES = [0.5, 1, 2]
WANTED = 1.5

Batch = list[Callable[[], fp.Flow]]


def one_well(strength: float) -> fp.Flow:
    energy = fp.Potential("r^2/2") + fp.Interaction("a*exp(-r^2/2)", a=strength)
    return fp.solve(fp.Problem(energy), fp.Gaussian([1, 0], 0.5), TIMES)


def torus(strength: float) -> fp.Flow:
    energy = fp.Potential("cos(x) + cos(y)") + fp.Interaction("-a*cos(x + y)/2", a=strength)
    problem = fp.Problem(energy, [(0, 2 * np.pi)] * 2, boundary="periodic")
    return fp.solve(problem, fp.Gibbs("sin(x) + cos(x - y)"), TIMES)


def two_wells(strength: float, **options: float) -> fp.Flow:
    energy = fp.Potential("x^4/4 - x^2/2 + y^2/2") + fp.Interaction("a*exp(-r^2/2)", a=strength)
    return fp.solve(fp.Problem(energy), fp.Gibbs("x^4/4 - x^2/2 + y^2/2 - x - y/2"), TIMES, **options)


KINDS = {
    "one well": one_well,
    "torus": torus,
    "two wells": two_wells,
    "the same to 1e-9": partial(two_wells, rtol=1e-9),
}


def timed(batch: Batch, threads: int) -> tuple[float, list[bytes]]:
    """Return the seconds that a batch takes, and the bits of its norms."""
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        results = list(pool.map(lambda solve: solve().log_norm(2).value.tobytes(), batch))
        return time.perf_counter() - start, results


def gain(name: str, batch: Batch, repeats: int) -> float:
    """Print and return how many times sooner two threads finish."""
    rounds = [(timed(batch, 1), timed(batch, 2)) for _ in range(repeats)]
    if len({tuple(results) for pair in rounds for _, results in pair}) > 1:
        sys.exit(f"{name}: the bits differ")
    one, two = (min(seconds for seconds, _ in column) for column in zip(*rounds, strict=True))
    print(f"{name}, {len(batch)} solves: {one:.2f} s on one thread, {two:.2f} s on two, {one / two:.2f} times sooner")
    return one / two


def main(repeats: int = 3) -> int:
    whole: Batch = []
    for name, kind in KINDS.items():
        kind(1.0)  # loads the kernels
        batch: Batch = [partial(kind, strength) for strength in STRENGTHS]
        gain(name, batch, repeats)
        whole += batch
    return 0 if gain("all kinds", whole, repeats) >= WANTED else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
