"""Propagation of chaos on a non-Gaussian convex problem: `python -m validation.theory.chaos [figure.png]`."""

import sys
import time

import matplotlib.pyplot as plt
import numpy as np

import fpsolve as fp

PROBLEM = fp.Problem(fp.Potential("x^2/4 + sqrt(1 + x^2)") + fp.Moments("tanh(x)", "u1^2"))
START = fp.Gaussian(1.5, 0.25)
PARTICLES = [16, 64, 256, 1024, 4096]
TIMES = [0.2, 0.5, 1, 2, 3, 4, 5, 6, 7, 8]


def main(path: str = "chaos.png") -> None:
    clock = time.process_time()
    coupling = fp.couple(PROBLEM, START, TIMES, PARTICLES, dt=0.05, replicas=48)
    error, slope = coupling.error(), coupling.slope()
    peaks = error[error.value.argmax(axis=0), np.arange(len(PARTICLES))]
    print(f"slope {slope}, in {time.process_time() - clock:.0f} s of CPU")
    print(f"N x the largest error: {np.round(peaks.value * PARTICLES, 2)}")
    print(f"doubling the step moves an error by at most {(coupling.step_error() / error.value).max():.1%}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for k, n in enumerate(PARTICLES):
        left.errorbar(TIMES, error.value[:, k], error.error[:, k], marker="o", ms=3, label=f"N = {n}")
    left.set(xlabel="t", ylabel="coupling error per particle", yscale="log")
    left.legend(ncols=3, loc="lower right", fontsize="small")
    line = np.power(PARTICLES, slope.value)
    line *= np.exp(np.log(peaks.value / line).mean())
    right.errorbar(PARTICLES, peaks.value, peaks.error, fmt="o", ms=4, label="measured, with one standard error")
    right.plot(PARTICLES, line, "k--", lw=1, label=f"slope {slope.value:.2f} ± {slope.error:.2f}")
    right.set(xlabel="N", ylabel="largest error over time", xscale="log", yscale="log")
    right.legend()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
