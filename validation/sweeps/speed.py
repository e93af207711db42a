"""Time one sweep on one core and on two: `python -m validation.sweeps.speed [SECONDS]`.

The sweep is sized to take that long (a minute by default) on one core. Both times include starting the workers and
writing the folder. The script fails if two cores are less than 1.6 times as fast, or give another dataset.
"""

import sys
import time
from tempfile import TemporaryDirectory

import numpy as np

import fpsolve as fp


def timed(count: int, workers: int) -> tuple[float, fp.Sweep]:
    def point(strength: float) -> fp.Estimate:
        energy = fp.Potential("x^4/4 - x^2/2") + fp.Interaction("a*exp(-x^2/2)", a=strength)
        return fp.solve(fp.Problem(energy), fp.Gibbs("x^4/4 - x^2/2 - 1.5*x"), [0.5, 1, 2]).hypercontractivity(2)

    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        result = fp.sweep(point, {"strength": np.linspace(0.5, 3, count)}, folder, workers)
        return time.perf_counter() - start, result


def main(seconds: float = 60.0) -> int:
    timed(2, 1)  # compiles the kernels, if need be
    few, more = timed(2, 1)[0], timed(32, 1)[0]
    count = max(4, round(30 * (seconds - few) / max(more - few, 0.1)))
    (one, first), (two, second) = timed(count, 1), timed(count, 2)
    same = first.dataset.identical(second.dataset)
    print(f"{count} points: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f} times as fast")
    print(f"identical datasets: {same}; failed points: {len(first.failures)}")
    return 0 if same and not first.failures and one >= 1.6 * two else 1


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:2])))
