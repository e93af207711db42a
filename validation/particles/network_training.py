"""Redo Figures 2 and 3 of Chen, Ren and Wang at full size: a network learns sin 2πz₁ + cos 2πz₂.

python -m validation.particles.network_training --cache network-runs
"""

import argparse
import time
from pathlib import Path

import numpy as np

import fpsolve as fp
from fpsolve.arrays import Array
from fpsolve.space.grid import Measure, Points

DT, STEPS, DATA, VARIANCE, SIGMA, DECAY = 0.2, 20_000, 1000, 25.0, 1.0, 1e-5  # Table 1, where T = 4000
WIDTHS, RUNS, LAST = (64, 128, 256, 512, 1024), 10, 500


class Recording(fp.TwoLayerNetwork):
    """A network that keeps the loss of every step, which the forward pass gives for nothing."""

    def __init__(self, inputs: Array, labels: Array) -> None:
        super().__init__(inputs, labels)
        self.losses: list[float] = []

    def gradient(self, m: Measure, *x: Array) -> Points:
        loss, gradient = self.backpropagate(m)
        self.losses.append(loss)
        return tuple(gradient)


def training_data(size: int = DATA) -> tuple[Array, Array]:
    z = np.random.default_rng(0).random((size, 2))
    return z, np.sin(2 * np.pi * z[:, 0]) + np.cos(2 * np.pi * z[:, 1])


def training_problem(network: fp.TwoLayerNetwork) -> fp.Problem:
    """Return (3.13), whose noise σ dW is the diffusion σ²/2."""
    return fp.Problem(network + fp.Potential("lam*r^2/2", lam=DECAY), diffusion=SIGMA**2 / 2)


def train(width: int, run: int, cache: Path | None) -> dict[str, Array]:
    """Return the loss at every step of one run, its last neurons and its CPU seconds."""
    file = cache / f"{width}-{run}.npz" if cache else None
    if file and file.exists():
        return dict(np.load(file))
    network, start, began = Recording(*training_data()), fp.Gaussian([0] * 4, VARIANCE), time.process_time()
    result = fp.sample(training_problem(network), start, [STEPS * DT], width, DT, replicas=1, seed=RUNS * width + run)
    seconds, neurons = np.array(time.process_time() - began), result.positions[-1, 0]
    assert len(network.losses) == STEPS + 1
    assert np.isclose(network.losses[-1], network.loss(neurons), rtol=1e-4)
    record = {"losses": np.array(network.losses), "neurons": neurons, "seconds": seconds}
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savez(file, allow_pickle=False, **record)
    return record


def fit(residuals: Array) -> tuple[Array, Array, float]:
    """Return (α, β) of α/N + β, their standard errors, and χ², from residual losses of shape (widths, runs).

    The runs scatter far more at small N, so each mean is weighted by its standard error.
    """
    means, errors = residuals.mean(axis=1), residuals.std(axis=1, ddof=1) / np.sqrt(RUNS)
    line, covariance = np.polyfit(1 / np.array(WIDTHS), means, 1, w=1 / errors, cov="unscaled")
    misfit = (np.polyval(line, 1 / np.array(WIDTHS)) - means) / errors
    return line, np.sqrt(covariance.diagonal()), float(misfit @ misfit)


def draw(losses: Array, folder: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    early, whole = figure.subplots(1, 2, sharey=True, width_ratios=(1, 2))
    for ax, steps in (early, np.arange(1001)), (whole, np.arange(0, STEPS + 1, 10)):
        for k, (width, runs) in enumerate(zip(WIDTHS, losses[..., steps], strict=True)):
            ax.semilogy(steps, runs.T, color=f"C{k}", alpha=0.1, linewidth=0.5)
            ax.semilogy(steps, runs.mean(axis=0), color=f"C{k}", label=f"N = {width}", zorder=3)
        ax.set(xlabel="step", xlim=(0, steps[-1]))
    early.set(ylabel="loss", title="The first 1000 steps")
    whole.set(title="Single runs (faint) and the mean of ten")
    whole.legend(ncols=3)
    figure.savefig(folder / "network-losses.png", dpi=100)

    residuals, n = losses[..., -LAST:].mean(axis=2), np.geomspace(56, 1200)
    (alpha, beta), _, _ = fit(residuals)
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    ax = figure.subplots()
    ax.plot(np.repeat(WIDTHS, RUNS), residuals.ravel(), ".", color="C0", alpha=0.3, label="single runs")
    ax.plot(WIDTHS, residuals.mean(axis=1), "o", color="C0", label="mean of ten")
    ax.plot(n, alpha / n + beta, color="C1", label=f"{alpha:.3g}/N + {beta:.3g}", zorder=1)
    ax.set(xscale="log", xlabel="neurons N", ylabel=f"mean loss of the last {LAST} steps", ylim=0)
    ax.set_xticks(WIDTHS, map(str, WIDTHS))
    ax.minorticks_off()
    ax.legend()
    figure.savefig(folder / "network-residuals.png", dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder that keeps finished runs")
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"))
    options = parser.parse_args()
    records = [[train(width, run, options.cache) for run in range(RUNS)] for width in WIDTHS]
    losses, seconds = (np.array([[run[key] for run in row] for row in records]) for key in ("losses", "seconds"))
    residuals = losses[..., -LAST:].mean(axis=2)
    print("| N | residual loss | CPU seconds a run |\n|---|---|---|")
    for width, row, cost in zip(WIDTHS, residuals, seconds, strict=True):
        print(f"| {width} | {row.mean():.5f} ± {row.std(ddof=1) / np.sqrt(RUNS):.5f} | {cost.mean():.1f} |")
    (alpha, beta), errors, chi2 = fit(residuals)
    print(f"α = {alpha:.3f} ± {errors[0]:.3f}, β = {beta:.5f} ± {errors[1]:.5f}, χ² = {chi2:.1f} on 3 degrees")
    print(f"{seconds.sum():.0f} CPU seconds in all")
    draw(losses, options.figures)


if __name__ == "__main__":
    main()
