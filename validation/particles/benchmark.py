"""CPU time of one particle step on one core: fpsolve, jitted float32 JAX and vectorised float64 NumPy.

Each takes the same Euler–Maruyama step in 1D, noise included. Compilation is left out. Needs the `benchmark` extra.
"""

import os
import time
from functools import partial

import numpy as np

import fpsolve as fp
from fpsolve.kernels.normals import stream_from
from fpsolve.particles.sample import prepare

DT, SIZES = 0.01, (32, 64, 128, 256, 512, 1024, 4096)
WELL = fp.Potential("x^4/4 - x^2/2")


def pair_force(xp, x):
    d = x[:, None] - x
    return x - x * x * x + 2 * (d * xp.exp(-d * d / 2)).mean(axis=1)


CASES = {
    "potential": (WELL, lambda xp, x: x - x * x * x),
    "moments": (WELL + fp.Moments("x", "u1^2/2"), lambda xp, x: x - x * x * x - x.mean()),
    "pairs": (WELL + fp.Interaction("2*exp(-x^2/2)"), pair_force),
}


def seconds(run):
    """Return the least CPU time a step of three runs, each of at least 30 ms."""

    def timed(steps):
        start = time.process_time()
        run(steps)
        return time.process_time() - start

    run(1)
    steps = 1
    while (first := timed(steps)) < 0.03:
        steps *= 3
    return min(first, timed(steps), timed(steps)) / steps


def ours(energy, count, dimension=1):
    dynamics, draw = prepare(fp.Problem(energy), fp.Gaussian([0] * dimension, 1))
    dynamics, rng = dynamics.sized(count, 10**6), np.random.default_rng(0)
    return partial(dynamics.advance, dynamics.start(draw(rng, count)), dt=DT, stream=stream_from(rng))


def with_numpy(force, count):
    rng = np.random.default_rng(0)

    def run(steps, x=rng.standard_normal(count)):  # noqa: B008
        for _ in range(steps):
            x = x + DT * force(np, x) + (2 * DT) ** 0.5 * rng.standard_normal(count)

    return run


def with_jax(force, count):
    import jax

    key = jax.random.key(0)
    start = jax.random.normal(key, (count,))

    def step(k, x):
        return x + DT * force(jax.numpy, x) + (2 * DT) ** 0.5 * jax.random.normal(jax.random.fold_in(key, k), x.shape)

    loop = jax.jit(lambda steps, x: jax.lax.fori_loop(0, steps, step, x))
    return lambda steps: loop(steps, start).block_until_ready()


def main():
    import jax

    # XLA's compiler hangs if it starts on one core, so its threads are started first and then confined.
    jax.numpy.ones(1).block_until_ready()
    if hasattr(os, "sched_setaffinity"):
        core = {max(os.sched_getaffinity(0))}
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), core)
    print("| energy | N | fpsolve, µs | JAX, µs | NumPy, µs | speed-up |\n|---|---|---|---|---|---|")
    for name, (energy, force) in CASES.items():
        for n in SIZES:
            own, *peers = (1e6 * seconds(run) for run in (ours(energy, n), with_jax(force, n), with_numpy(force, n)))
            print(
                f"| {name} | {n} | {own:.2f} | {peers[0]:.1f} | {peers[1]:.1f} | {min(peers) / own:.1f} |", flush=True
            )
    print("\n| energy | d | ms at N = 10⁴ | ms at N = 10⁵ | ratio |\n|---|---|---|---|---|")
    smooth = fp.Potential("r^2/2") + fp.Interaction("2*exp(-r^2/2)")
    for name, energy, d in [
        *((name, case[0], 1) for name, case in CASES.items()),
        *(("pairs", smooth, d) for d in (2, 3)),
    ]:
        small, large = (1e3 * seconds(ours(energy, n, d)) for n in (10**4, 10**5))
        print(f"| {name} | {d} | {small:.3g} | {large:.3g} | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
