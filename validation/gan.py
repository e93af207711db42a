"""A GAN whose generator goes from N(0, 1) to Exp(1), as particles train its discriminator."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import logsumexp, softmax

import fpsolve as fp
from fpsolve.arrays import Array
from fpsolve.space.grid import Measure, Points

TEMPERATURE, RIDGE = 0.02, 0.005  # σ²/2, and the weight decay λ
NODES = np.linspace(-5, 9, 141)  # where the generator has its mass
SPACING = NODES[1] - NODES[0]
SPREADS = [1e-8, 4.0, 4.0]  # the variances of (c, a, b) at the start: with c = 0 the generator is N(0, 1)


class Discriminator(fp.Energy):
    """G(m) = ∫f dμ̂ + T log ∫e^(−f/T) dN(0, 1), where f(z) = ∫c tanh(az + b) m(dc, da, db) and μ̂ is the data's law."""

    dimension = 3

    def __init__(self, data: Array) -> None:
        faces = np.append(NODES - SPACING / 2, np.inf)
        self.target = np.histogram(data, faces)[0] / len(data)
        self.log_prior = -(NODES**2) / 2 - logsumexp(-(NODES**2) / 2)

    def critic(self, neurons: Points, weights: Array) -> Array:
        """Return f at the nodes."""
        c, a, b = neurons
        return np.asarray((weights * c) @ _activations(a, b))

    def generator(self, neurons: Points, weights: Array) -> Array:
        """Return the masses of the best response μ*[m] ∝ e^(−f/T) N(0, 1) at the nodes."""
        return np.asarray(softmax(self.log_prior - self.critic(neurons, weights) / TEMPERATURE))

    def value(self, m: Measure) -> float:
        f = self.critic(m.points, m.weights)
        return float(f @ self.target + TEMPERATURE * logsumexp(self.log_prior - f / TEMPERATURE))

    def potential(self, m: Measure, *x: Array) -> Array:
        """Return U[m](c, a, b) = ∫c tanh(az + b) (μ̂ − μ*[m])(dz)."""
        c, a, b = x
        return np.asarray(c * (_activations(a, b) @ (self.target - self.generator(m.points, m.weights))))

    def gradient(self, m: Measure, *x: Array) -> Points:
        c, a, b = x
        gap, activations = self.target - self.generator(m.points, m.weights), _activations(a, b)
        slopes = 1 - activations**2
        return activations @ gap, c * (slopes @ (NODES * gap)), c * (slopes @ gap)


def _activations(a: Array, b: Array) -> Array:
    return np.asarray(np.tanh(a[..., None] * NODES + b[..., None]))


def train(kinetic: bool, times: Array, particles: int, replicas: int) -> Array:
    """Return the generator's masses, in shape (times, replicas, nodes), from 4000 draws of Exp(1)."""
    discriminator = Discriminator(np.random.default_rng(0).exponential(size=4000))
    energy = discriminator + RIDGE * fp.Potential("r^2/2")
    problem = fp.KineticProblem(energy, diffusion=TEMPERATURE) if kinetic else fp.Problem(energy, diffusion=TEMPERATURE)
    variances = SPREADS + [TEMPERATURE] * 3 * kinetic
    start = fp.Gaussian(np.zeros(len(variances)), np.diag(variances))
    run = fp.sample(problem, start, times, particles, dt=0.1 if kinetic else 0.025, replicas=replicas)
    weights = np.full(particles, 1 / particles)
    return np.array([[discriminator.generator(tuple(x.T[:3]), weights) for x in clouds] for clouds in run.positions])


def distance_to(law: stats.rv_continuous, masses: Array) -> Array:
    """Return W₁ = ∫|F − F_law| for masses that are spread evenly over the cells around the nodes."""
    z = np.linspace(-10, 25, 7001)
    rises = np.clip((z - NODES[:, None]) / SPACING + 0.5, 0, 1)
    return np.asarray(np.trapezoid(abs(masses @ rises - law.cdf(z)), z))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"))
    folder, times = parser.parse_args().figures, np.linspace(0, 25, 51)
    figure = Figure((9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.fill_between(np.linspace(0, 6), stats.expon.pdf(np.linspace(0, 6)), color="0.85", label="Exp(1)")
    left.plot(NODES, stats.norm.pdf(NODES), "k:", label="start")
    for name, kinetic in (("overdamped", False), ("underdamped", True)):
        masses = train(kinetic, times, particles=2000, replicas=2)
        distances = distance_to(stats.expon, masses)
        print(f"{name}: W₁ from {distances[0].mean():.3f} to {np.sort(distances[-1]).round(3)}")
        left.plot(NODES, masses[-1, 0] / SPACING, label=name)
        right.semilogy(times, distances.mean(axis=1), label=name)
    right.axhline(0.1, color="k", linestyle=":")
    left.set(xlim=(-3, 6), xlabel="z", ylabel=f"generator's density at t = {times[-1]:g}")
    right.set(xlabel="t", ylabel="W₁ to Exp(1), mean of two runs")
    left.legend()
    figure.savefig(folder / "gan.png", dpi=100)


if __name__ == "__main__":
    main()
