"""A game and a random environment against their closed forms. Run as `python -m validation.pde.populations`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fpsolve as fp

FIGURE = Path(__file__).parents[2] / "docs" / "figures" / "populations.png"
K, ALPHA = 3.0, 0.5
LABELS, WEIGHTS = np.array([-1.0, 0.5, 2.0]), np.array([0.2, 0.3, 0.5])


def report(name, estimates, exact):
    wrong = abs(np.array([one.value for one in estimates]) - exact)
    bars = np.array([one.error for one in estimates])
    print(f"{name}: largest error {wrong.max():.1e}, largest bar {bars.max():.1e}, {(wrong / bars).max():.2f} bars off")


def game(ax):
    well, starts = fp.Potential("x^2/2"), [fp.Gaussian(1, 1), fp.Gaussian(0, 1)]
    players = fp.Populations([well + K * fp.CrossMoment("x", "x", of=1), well - K * fp.CrossMoment("x", "x", of=0)])
    times = np.linspace(0.25, 3, 12)
    z, curve = (np.exp(-(1 - 1j * K) * t) for t in (times, np.linspace(0, 3, 300)))
    grid = [flow.expect("x") for flow in fp.solve(players, starts, times)]
    particles = [run.expect("x") for run in fp.sample(players, starts, times, 1000, 0.002)]
    print("monotone:", fp.monotonicity(players).holds)
    report("game, grid", grid, [z.real, z.imag])
    report("game, particles", particles, [z.real, z.imag])
    ax.plot(curve.real, curve.imag, color="0.6", label="exp(−(1 − 3i)t)")
    ax.plot(grid[0].value, grid[1].value, "o", mfc="none", ms=9, label="grid")
    ax.plot(particles[0].value, particles[1].value, ".", label="particles")
    ax.set(xlabel="E[X]", ylabel="E[Y]", title="A monotone game", aspect="equal")
    ax.legend(loc="lower right")


def environment(ax):
    energies = [fp.Potential("(x - a)^2/2", a=a) + ALPHA * fp.CrossMoment("x", "x") for a in LABELS]
    family, exact = fp.Populations(energies, WEIGHTS), LABELS - ALPHA * (WEIGHTS @ LABELS) / (1 + ALPHA)
    states, runs = fp.equilibrium(family), fp.sample(family, fp.Gaussian(0, 1), [10], 1000, 0.02)
    report("environment, grid", [state.expect("x") for state in states], exact)
    report("environment, particles", [run.expect("x")[0] for run in runs], exact)
    for label, state, run in zip(LABELS, states, runs, strict=True):
        (line,) = ax.plot(state.grid[0], state.density, label=f"label {label:g}")
        ax.hist(run.positions.ravel(), 40, density=True, color=line.get_color(), alpha=0.2)
    ax.set(xlabel="x", ylabel="density", xlim=(-5, 7), title="A random environment at equilibrium")
    ax.legend()


if __name__ == "__main__":
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    game(left)
    environment(right)
    figure.savefig(FIGURE, dpi=110)
