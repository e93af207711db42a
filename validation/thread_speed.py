"""Time a batch of 2D solves on one thread and on two: `python -m validation.thread_speed [REPEATS]`.

It fails if two threads finish less than 1.5 times sooner, or give other bits. Each time is the least of the repeats.
Run it with `NUMBA_NUM_THREADS=1`, or the one thread shares its larger grids with the second core already.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import fpsolve as fp

STRENGTHS = np.linspace(0.5, 2, 16)
WANTED = 1.5


def solved(strength: float) -> bytes:
    """Solve a double well with a repulsion at the default tolerance, and return the bits of the norms."""
    energy = fp.Potential("x^4/4 - x^2/2 + y^2/2") + fp.Interaction("a*exp(-r^2/2)", a=strength)
    flow = fp.solve(fp.Problem(energy), fp.Gibbs("x^4/4 - x^2/2 + y^2/2 - x - y/2"), [0.5, 1, 2])
    return flow.log_norm(2).value.tobytes()


def timed(threads: int) -> tuple[float, list[bytes]]:
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        results = list(pool.map(solved, STRENGTHS))
        return time.perf_counter() - start, results


def main(repeats: int = 5) -> int:
    expected = timed(1)[1]  # which also loads the kernels
    rounds = [(timed(1), timed(2)) for _ in range(repeats)]
    one, two = (min(seconds for seconds, _ in column) for column in zip(*rounds, strict=True))
    same = all(results == expected for pair in rounds for _, results in pair)
    print(f"{len(STRENGTHS)} solves: {one:.2f} s on one thread, {two:.2f} s on two, {one / two:.2f} times as fast")
    print(f"the same bits: {same}")
    return 0 if same and one >= WANTED * two else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
