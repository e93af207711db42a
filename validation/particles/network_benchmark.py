"""Time one training step of a network against jitted float32 JAX and vectorised float64 NumPy, on one core.

OMP_NUM_THREADS=1 python -m validation.particles.network_benchmark
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fpsolve as fp
from fpsolve.arrays import Array
from fpsolve.kernels.normals import stream_from
from fpsolve.particles.dynamics import Dynamics
from validation.particles.network_training import (
    DATA,
    DECAY,
    DT,
    SIGMA,
    STEPS,
    VARIANCE,
    WIDTHS,
    training_data,
    training_problem,
)

SIZES = [(width, DATA) for width in WIDTHS] + [(4096, 250), (200, 5000)]  # neurons and data points
TARGETS = {"JAX": 3, "NumPy": 8}
CLIP, ROUNDS = 100, 3

Steps = Callable[[int], object]


def gradient(xp: Any, theta: Any, z: Any, y: Any) -> Any:
    """Return the drift of (3.13), negated, by matrix products. `z` has a last row of ones, and theta is (N, 4)."""
    c = theta[:, 0]
    height, s = xp.clip(c, -CLIP, CLIP), 1 / (1 + xp.exp(-theta[:, 1:] @ z))
    residual = (height @ s / len(c) - y) / len(y)
    inner = height[:, None] * ((s * (1 - s)) @ (residual * z).T)
    return xp.column_stack([(abs(c) < CLIP) * (s @ residual), inner]) + DECAY * theta


def numpy_steps(theta: Array, z: Array, y: Array, count: int) -> Array:
    rng = np.random.default_rng(0)
    for _ in range(count):
        theta = theta - DT * gradient(np, theta, z, y) + SIGMA * DT**0.5 * rng.standard_normal(theta.shape)
    return theta


def jax_steps(*arrays: Array) -> Steps:
    """Compile the whole loop, so that JAX pays nothing to Python between steps."""
    import jax

    theta, z, y = (jax.numpy.asarray(array, "float32") for array in arrays)

    def step(k: Any, theta: Any) -> Any:
        noise = jax.random.normal(jax.random.fold_in(jax.random.key(0), k), theta.shape)
        return theta - DT * gradient(jax.numpy, theta, z, y) + SIGMA * DT**0.5 * noise

    loop = jax.jit(lambda theta, count: jax.lax.fori_loop(0, count, step, theta))
    return lambda count: loop(theta, count).block_until_ready()


def fpsolve_steps(theta: Array, inputs: Array, y: Array) -> Steps:
    """Return the steps as `sample` takes them in a run of the paper's length, with every check."""
    problem = training_problem(fp.TwoLayerNetwork(inputs, y))
    dynamics = Dynamics(problem, problem.domain()).sized(len(theta), STEPS)
    cloud, stream = dynamics.start(theta.T), stream_from(np.random.default_rng(0))
    return lambda count: dynamics.advance(cloud, count, DT, stream)


def contenders(width: int, size: int) -> dict[str, Steps]:
    inputs, y = training_data(size)
    theta, z = np.random.default_rng(1).normal(0, VARIANCE**0.5, (width, 4)), np.vstack([inputs.T, np.ones(size)])
    return {
        "fpsolve": fpsolve_steps(theta, inputs, y),
        "JAX": jax_steps(theta, z, y),
        "NumPy": partial(numpy_steps, theta, z, y),
    }


def seconds(steps: Steps, count: int) -> float:
    """Return the CPU time of one step, out of `count`."""
    began = time.process_time()
    steps(count)
    return (time.process_time() - began) / count


def main() -> int:
    if hasattr(os, "sched_setaffinity"):  # JAX sizes its pool of threads by this
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| N | K | fpsolve, µs | JAX, µs | NumPy, µs | JAX / fpsolve | NumPy / fpsolve |\n" + "|---" * 7 + "|")
    met = True
    for width, size in SIZES:
        runs = contenders(width, size)
        for steps in runs.values():
            steps(1)
        counts = {name: max(3, int(0.06 / seconds(steps, 5))) for name, steps in runs.items()}
        rounds = [[seconds(runs[name], count) for name, count in counts.items()] for _ in range(ROUNDS)]
        best = dict(zip(runs, np.min(rounds, axis=0), strict=True))
        gains = {name: best[name] / best["fpsolve"] for name in TARGETS}
        cells = [width, size, *(f"{1e6 * t:.0f}" for t in best.values()), *(f"{gain:.1f}" for gain in gains.values())]
        print("|", " | ".join(map(str, cells)), "|")
        met &= all(gains[name] >= target for name, target in TARGETS.items())
    print("The targets", TARGETS, "are met." if met else "are not all met.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
