"""Check the kinetic grid solver against references, draw the manual's figure, and time it against its peers.

python -m validation.pde.kinetic [--figure docs/figures/kinetic.png] [--benchmark] [--calibrate]
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import fpsolve as fp
from fpsolve.arrays import Array

CASE = json.loads((Path(__file__).parents[1] / "cases" / "kinetic.json").read_text())
WELL = fp.Potential("x^2/2")
PEER_BOX = ((-3.2, 3.2), (-7.0, 7.0))
FIRST = {2: [1 / 2], 6: [3 / 4, -3 / 20, 1 / 60]}
SECOND: dict[int, list[float]] = {2: [-2, 1], 6: [-49 / 18, 3 / 2, -3 / 20, 1 / 90]}


def double_well(rtol: float, times: Any = CASE["times"]) -> fp.Flow:
    """Solve the reference case: a double well whose mean is pulled to zero."""
    energy = fp.Potential(CASE["potential"]) + fp.Moments(*CASE["moments"])
    problem = fp.KineticProblem(energy, friction=CASE["friction"], diffusion=CASE["diffusion"])
    return fp.solve(problem, fp.Gibbs(CASE["gibbs"]), times, rtol=rtol)


def harmonic_moments(friction: float, T: float, mean: Array, variance: Array, t: float) -> tuple[Array, Array]:
    """Return the mean and the covariance of (X, V) in the well x²/2, at the temperature T."""
    decay = expm(t * np.array([[0, 1], [-1, -friction]]))
    return decay @ mean, T * np.eye(2) + decay @ (variance - T * np.eye(2)) @ decay.T


def gaussian_log_norm(T: float, mean: Array, variance: Array, p: float) -> float:
    """Return log‖h‖_p of N(mean, variance) against N(0, T)."""
    mixed = p * np.eye(2) + (1 - p) * variance / T
    if np.linalg.eigvalsh(mixed)[0] <= 0:
        return np.inf
    volumes = (1 - p) * np.log(np.linalg.det(variance / T)) - np.log(np.linalg.det(mixed))
    return float(volumes / (2 * p) + (p - 1) / (2 * T) * mean @ np.linalg.solve(mixed, mean))


class Lines:
    """The reference case for g = (m − m∞)/√m∞ on n × n cells. The peers are given m∞ and a tight box.

    g′ = −v gₓ + V′ gᵥ + gᵥᵥ + (1/2 − v²/4) g + E[X] (gᵥ − v g/2 − v √m∞).
    """

    def __init__(self, n: int) -> None:
        self.steps = [(hi - lo) / n for lo, hi in PEER_BOX]
        axes = (lo + (hi - lo) * (np.arange(n) + 0.5) / n for lo, hi in PEER_BOX)
        self.x, self.v = x, v = np.meshgrid(*axes, indexing="ij")
        limit = np.exp(x**2 / 2 - x**4 / 4 - v**2 / 2)
        start = limit * np.exp(0.7 * x - 0.3 * v)
        self.root = np.sqrt(limit / limit.sum())
        self.start = start / start.sum() / self.root - self.root


def with_scipy(order: int, n: int, tol: float) -> Array:
    """Sparse centred differences under RK45."""
    lines, reach = Lines(n), np.arange(1, order // 2 + 1)
    (dx, dv), x, v, root = lines.steps, lines.x.ravel(), lines.v.ravel(), lines.root.ravel()
    ahead = sparse.diags_array(FIRST[order], offsets=reach, shape=(n, n))
    near = sparse.diags_array([SECOND[order][0] / 2, *SECOND[order][1:]], offsets=[0, *reach], shape=(n, n))
    one, diagonal = sparse.eye_array(n), sparse.diags_array
    along_x, along_v = sparse.kron(ahead - ahead.T, one) / dx, sparse.kron(one, ahead - ahead.T) / dv
    fixed = diagonal(x**3 - x) @ along_v - diagonal(v) @ along_x + diagonal(0.5 - v**2 / 4)
    fixed, pushed = (fixed + sparse.kron(one, near + near.T) / dv**2).tocsr(), (along_v - diagonal(v / 2)).tocsr()
    probe, source = x * root, v * root

    def rate(_: float, g: Array) -> Array:
        return np.asarray(fixed @ g + (probe @ g) * (pushed @ g - source))

    g = solve_ivp(
        rate, (0, CASE["times"][-1]), lines.start.ravel(), t_eval=CASE["times"], rtol=tol, atol=tol / n / 30
    ).y
    return np.asarray(np.log1p((g**2).sum(axis=0)) / 2)


@cache
def _py_pde_operators(n: int) -> tuple[Any, ...]:
    """py-pde compiles its stencils anew for each grid. The cache keeps that untimed."""
    pde = import_module("pde")

    mesh = pde.CartesianGrid(PEER_BOX, n)
    return mesh, *(mesh.make_operator(name, {"value": 0}, backend="numba") for name in ("gradient", "d2_dy2"))


def with_py_pde(n: int, tol: float) -> Array:
    """py-pde's second-order stencils under its SciPy solver."""
    pde = import_module("pde")

    lines, (mesh, gradient, bend) = Lines(n), _py_pde_operators(n)
    x, v, root = lines.x, lines.v, lines.root
    force, gain, probe, source = x**3 - x, 0.5 - v**2 / 4, x * root, v * root

    def rate(g: Array, t: float = 0) -> Array:
        (gx, gv), mean = gradient(g), np.vdot(probe, g)
        return np.asarray((force + mean) * gv - v * gx + bend(g) + (gain - mean / 2 * v) * g - mean * source)

    class Equation(pde.PDEBase):  # type: ignore[name-defined,misc]
        def evolution_rate(self, state: Any, t: float = 0) -> Any:
            return pde.ScalarField(mesh, rate(state.data))

        def make_pde_rhs(self, state: Any, backend: Any = "numpy") -> Callable[..., Array]:
            return rate

    state, norms = pde.ScalarField(mesh, lines.start), []
    for span in zip([0, *CASE["times"]], CASE["times"], strict=False):
        state = Equation().solve(
            state, span, tracker=None, backend="numpy", solver="scipy", rtol=tol, atol=tol / n / 30
        )
        norms.append(np.log1p((state.data**2).sum()) / 2)
    return np.array(norms)


def benchmark() -> None:
    """Print the CPU time and the largest relative error of log‖h‖₂, after a first run that compiles."""
    runs: dict[str, Callable[[], Array]] = {
        f"fpsolve, rtol {rtol:g}": partial(lambda rtol: double_well(rtol).log_norm(2).value, rtol)
        for rtol in (1e-2, 1e-3, 1e-4)
    }
    runs |= {f"SciPy, order 6, {n} cells": partial(with_scipy, 6, n, 1e-5) for n in (32, 48, 64, 80)}
    runs |= {f"SciPy, order 2, {n} cells": partial(with_scipy, 2, n, 1e-4) for n in (64, 128)}
    runs |= {"py-pde, 128 cells": partial(with_py_pde, 128, 1e-4)}
    for name, run in runs.items():
        error, began = abs(run() / CASE["log_norm_2"] - 1).max(), time.process_time()
        run()
        print(f"{name:28} {time.process_time() - began:6.2f} s   error {error:.1e}", flush=True)


def check() -> None:
    """Print the largest relative error of log‖h‖₂, and the largest bar, against each reference."""
    results = {"double well": (double_well(1e-4).log_norm(2), CASE["log_norm_2"])}
    mean, variance, times = np.array([1.0, -0.5]), np.diag([0.6, 1.2]), [0.5, 2, 4]
    for friction in (0.2, 2, 10):
        problem = fp.KineticProblem(WELL, friction=friction, diffusion=friction)
        exact = [gaussian_log_norm(1, *harmonic_moments(friction, 1, mean, variance, t), 2) for t in times]
        flow = fp.solve(problem, fp.Gaussian(mean, variance), times, rtol=1e-4)
        results[f"harmonic, friction {friction}"] = flow.log_norm(2), exact
    for name, (found, exact) in results.items():
        print(f"{name:24} error {abs(found.value / exact - 1).max():.1e}   bar {(found.error / exact).max():.1e}")


def calibrate(count: int = 30) -> None:
    """Print how the true errors of random harmonic flows compare with their bars."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(count):
        friction, T, rtol = 10 ** rng.uniform([-1, -1, -5], [1, 0.5, -2])
        mean, variance = rng.normal(size=2) * T**0.5, T * np.diag(rng.uniform(0.2, 1.6, 2))
        times, problem = np.sort(rng.uniform(0.1, 6, 3)), fp.KineticProblem(WELL, None, friction, friction * T)
        flow = fp.solve(problem, fp.Gaussian(mean, variance), times, rtol=rtol)
        laws = [harmonic_moments(friction, T, mean, variance, t) for t in times]
        pairs = [(flow.log_norm(p), [gaussian_log_norm(T, *law, p) for law in laws]) for p in (0.5, 2)]
        pairs.append((flow.expect("x*v"), [S[0, 1] + m[0] * m[1] for m, S in laws]))
        shares += [abs(found.value - exact) / found.error for found, exact in pairs]
    table = np.ravel(shares)
    print(f"{table.size} values: {(table > 1).sum()} outside their bars, {np.isnan(table).sum()} NaN")
    print(f"largest error over bar {np.nanmax(table):.2f}")


def draw(path: Path) -> None:
    """Draw the density early on, and the two sides of the dissipation identity."""
    import matplotlib.pyplot as plt

    _, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    double_well(1e-3, [0, 1]).plot_density(left).set(ylabel="v", xlim=(-3, 3), ylim=(-3.5, 3.5))
    flow = double_well(1e-3, np.linspace(0.2, 5, 25))
    right.semilogy(flow.times, flow.dissipation().value, label="γ E|v + T ∂ᵥ log m|²")
    right.semilogy(flow.times, -flow.rate_of("free_energy").value, ".", label="−d/dt free energy")
    right.set(xlabel="t", ylabel="dissipation")
    right.legend()
    plt.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path)
    parser.add_argument("--benchmark", action="store_true")
    parser.add_argument("--calibrate", action="store_true")
    options = parser.parse_args()
    check()
    if options.figure:
        draw(options.figure)
    if options.benchmark:
        benchmark()
    if options.calibrate:
        calibrate()
