"""The time of each way to convolve, beside the way that the solver picks.

Run `python -m validation.space.convolution_speed`. Times are CPU microseconds for one convolution, the least of
three. A dash marks a way that does not apply: sliding needs a line, and Hartley transforms a kernel even on each axis.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from fpsolve.arrays import Array
from fpsolve.discrete.energy import applied, linear_field
from fpsolve.formula.functions import Function
from fpsolve.kernels.field import SCALE, SLIDE
from fpsolve.space import convolution as ways
from fpsolve.space.grid import Grid

SIZES = {1: (50, 200, 600, 800, 3000), 2: (24, 48, 96, 192, 384), 3: (16, 32, 64)}
KERNELS = {  # the formula, and the period of each axis
    "Gaussian": ("exp(-r^2)", 0.0),
    "multiquadric": ("1/sqrt(0.2 + r^2)", 0.0),
    "periodic": ("1/(1.2 + cos(pi*r/4)^2) * exp(-r^2)", 8.0),
}
HIGHEST_RANK = 40  # of a sum of Kronecker products that is still timed
SECONDS = 0.01  # for each of the three timings


def microseconds(way: ways.Convolution, size: int) -> float:
    """Return the CPU time of one convolution."""
    mass = np.random.default_rng(0).dirichlet(np.ones(size))
    run: Callable[[], Array] = partial(applied, linear_field(size, [way], [], []), mass)
    run()
    timings = []
    for _ in range(3):
        start, count = time.process_time(), 0
        while (spent := time.process_time() - start) < SECONDS:
            run()
            count += 1
        timings.append(spent / count)
    return 1e6 * min(timings)


def candidates(table: Array, periods: tuple[float, ...]) -> dict[str, ways.Convolution | None]:
    """Return every way, whatever it costs."""
    line = table.ndim == 1
    return {
        "sliding": [(SLIDE, table[None]), ways.END] if line else None,
        "Kronecker": ways.by_kronecker(table, HIGHEST_RANK),
        "Hartley": ways.by_hartley(table, periods),
        "FFT": ways.by_fft(table, periods),
    }


def name_of(way: ways.Convolution) -> str:
    """Return which of the four a convolution is."""
    if callable(way):
        return "FFT"
    kinds = {kind for kind, _ in way}
    return "sliding" if SLIDE in kinds else "Hartley" if SCALE in kinds else "Kronecker"


def main() -> None:
    print("| Kernel | Cells | sliding | Kronecker | Hartley | FFT | Fastest | Picked |", "|---" * 8 + "|", sep="\n")
    for d, sizes in SIZES.items():
        for name, (formula, period) in KERNELS.items():
            for n in sizes:
                grid = Grid(np.tile([-4.0, 4.0], (d, 1)), (n,) * d, (period,) * d)
                x = [s - period * np.rint(s / period) if period else s for s in ways.offsets(grid).points]
                table = Function(formula)(*x)
                found = candidates(table, grid.periods)
                times = {key: microseconds(way, grid.size) for key, way in found.items() if way}
                cells = [f"{times[key]:.3g}" if key in times else "–" for key in found]
                fastest, picked = min(times, key=times.__getitem__), name_of(ways.convolution(table, grid.periods))
                print("|", " | ".join([name, "×".join([str(n)] * d), *cells, fastest, picked]), "|", flush=True)


if __name__ == "__main__":
    main()
