"""Driven and time-dependent problems against closed forms and particles. It draws docs/figures/driven.png."""

from pathlib import Path
from typing import Any

import numpy as np

import fpsolve as fp

TILTED, START = fp.Potential("(x^2 - 1)^2 + 0.3*x"), fp.Gaussian(1, 0.05)
SCHEDULES = {"slow cooling": "0.05 + 0.95*exp(-t/20)", "quench": "0.05 + 0.95*exp(-t/0.1)"}


def report(name: str, estimate: fp.Estimate, truth: Any) -> None:
    miss = np.abs(estimate.value - np.asarray(truth))
    print(f"{name:30} error {miss.max():.1e}  bar {np.max(estimate.error):.1e}  holds {np.all(miss <= estimate.error)}")


def main() -> None:
    import matplotlib.pyplot as plt
    from scipy.special import iv

    t = np.array([1.0, 3.0, 6.0])
    moving = fp.solve(fp.Problem(fp.Potential("(x - sin(t))^2/2")), fp.Gaussian(0, 1), t)
    report("moving well: mean", moving.expect("x"), (np.sin(t) - np.cos(t) + np.exp(-t)) / 2)
    circle = fp.equilibrium(fp.Problem(None, (0, 2 * np.pi), boundary="periodic", drift="1 - sin(x)"))
    k = np.arange(-20, 21)  # Stratonovich's current, as a series of Bessel functions
    report("circle: current", circle.current(), 1 / (2 * np.pi * np.sum((-1.0) ** k * iv(k, 1) ** 2 / (1 + k**2))))
    rotation = fp.equilibrium(fp.Problem(None, drift=["-x - 2*y", "2*x - y"]))
    report("rotation: rates", rotation.spectrum(2), [1 - 2j, 1 + 2j])

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    times = np.linspace(0, 60, 21)
    for name, diffusion in SCHEDULES.items():
        problem = fp.Problem(TILTED, diffusion=diffusion)
        grid = fp.solve(problem, START, times, rtol=1e-4).expect("x < 0")
        cloud = fp.sample(problem, START, times, particles=500, dt=0.005).expect("x < 0")
        print(f"{name:30} grid {grid[-1]}  particles {cloud[-1]}")
        (line,) = left.plot(times, grid.value, label=f"{name}: grid")
        left.errorbar(times, cloud.value, 2 * cloud.error, fmt=".", color=line.get_color(), label="particles")
    left.set(xlabel="t", ylabel="mass in the deeper well", title="Annealing")
    left.legend()
    (x, y), current = rotation.grid.axes, rotation.current().value
    right.contourf(x, y, rotation.density.T, 12, cmap="Blues")
    right.quiver(x[::4], y[::4], *current[:, ::4, ::4].transpose(0, 2, 1), scale=2.5, pivot="middle")
    right.set(xlabel="x", ylabel="y", xlim=(-3, 3), ylim=(-3, 3), aspect="equal", title="Steady density and current")
    figure.savefig(Path(__file__).parents[2] / "docs" / "figures" / "driven.png", dpi=110)


if __name__ == "__main__":
    main()
