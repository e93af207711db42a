"""Sharp constants of random wells against an independent optimiser, and what one constant costs.

Run `python -m validation.sharp_constants [count] [seed]`. The optimiser shares nothing with fpsolve: it expands √m f in
sinc functions, which converge spectrally, and runs SciPy's L-BFGS from bumps all over the line.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, toeplitz
from scipy.optimize import minimize
from scipy.special import logsumexp

import fpsolve as fp

POINTS, DEPTH = 260, 110.0  # of the optimiser's grid, which reaches this far below the peak of log m
STARTS = 14
OWN_ERROR = 1e-8  # relative: what the optimiser's own grid and round-off leave


def random_well(rng: np.random.Generator) -> tuple[str, Callable[[np.ndarray], np.ndarray], float]:
    """Return a potential as a formula and as a function, and D. Its tails are quartic, or Gaussian."""
    a, b = (rng.uniform(0.05, 0.5), rng.uniform(-1.2, 0.8)) if rng.random() < 0.7 else (0.0, rng.uniform(0.3, 1.0))
    c, wave, k, shift, bump, place = rng.uniform([-1, 0, 0.5, 0, -1.5, -2], [1, 0.7, 3, 6, 1.5, 2]).round(3).tolist()
    a, b = round(a, 3), round(b, 3)
    text = f"{a}*x^4 + {b}*x^2 + {c}*x + {wave}*cos({k}*x + {shift}) + {bump}*exp(-(x - {place})^2)"

    def potential(x: np.ndarray) -> np.ndarray:
        return a * x**4 + b * x**2 + c * x + wave * np.cos(k * x + shift) + bump * np.exp(-((x - place) ** 2))

    return text, potential, round(float(np.exp(rng.uniform(-1.0, 0.7))), 3)


def independent(b: Callable[[np.ndarray], np.ndarray], points: int = POINTS) -> tuple[float, float]:
    """Return λ, and the least E|∇f|²/Ent f² that is found, under exp(−b). The function b must take complex numbers."""
    wide = np.linspace(-60, 60, 24001)
    held = wide[b(wide) < b(wide).min() + DEPTH]
    x, h = np.linspace(held[0], held[-1], points, retstep=True)
    offsets = np.arange(1, points)
    column = np.append(0.0, (-1.0) ** offsets / offsets) / h
    slope = b(x + 1e-30j).imag * 1e30
    gradient = toeplitz(column, -column) + np.diag(slope / 2)  # takes √m f to √m f′
    rates, modes = eigh(gradient.T @ gradient)
    rates = ((gradient @ modes) ** 2).sum(axis=0)
    log_mass = -b(x) - logsumexp(-b(x))
    basis = modes / np.sqrt(np.append(rates[1], rates[1:]))

    def quotient(z: np.ndarray) -> tuple[float, np.ndarray]:
        psi = basis @ z
        logs = np.log(psi**2 / (psi @ psi) + 1e-300) - log_mass
        energy, entropy = z[1:] @ z[1:], psi**2 @ logs
        if entropy < 1e-5 * (psi @ psi):  # round-off takes over near the constants, where λ/2 stands for the quotient
            return np.log(rates[1]), 0 * z
        return np.log(energy / entropy), 2 * np.append(0.0, z[1:]) / energy - 2 * (psi * logs) @ basis / entropy

    least, width = rates[1] / 2, (x[-1] - x[0]) / 25
    for centre in np.linspace(x[0], x[-1], STARTS + 4)[2:-2]:
        z = np.linalg.solve(basis, np.exp(-(((x - centre) / width) ** 2)))
        options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 150}
        least = min(
            least, np.exp(minimize(quotient, z / np.linalg.norm(z), jac=True, method="L-BFGS-B", options=options).fun)
        )
    return float(rates[1]), float(least)


def survey(count: int, seed: int) -> int:
    """Print how the constants of random wells compare, and return the number of faults."""
    rng, faults, derived, attained, bars, gaps = np.random.default_rng(seed), 0, 0, 0, [], []
    for _ in range(count):
        text, potential, diffusion = random_well(rng)
        problem = fp.Problem(fp.Potential(text), diffusion=diffusion)
        state = fp.equilibrium(problem)
        gap, rho = state.poincare(), state.log_sobolev()
        other_gap, other_rho = independent(lambda x, V=potential, D=diffusion: V(x) / D)
        proved = fp.constants(problem).rho
        checks = {
            "λ is outside its bar": abs(gap.value - other_gap) <= gap.error + OWN_ERROR * other_gap,
            "a test function lies below the bar": other_rho >= rho.value - rho.error - OWN_ERROR * other_rho,
            "the derived ρ exceeds the measured one": not (proved or 0.0) > rho.value + rho.error,
        }
        for fault in (name for name, passed in checks.items() if not passed):
            print(f"{fault}: {text}, D = {diffusion}: {gap} and {rho}, against {other_gap} and {other_rho}")
            faults += 1
        derived += bool(proved and proved > 0)
        attained += rho.value < 0.4999 * gap.value
        bars.append(rho.error / rho.value)
        gaps.append(abs(other_rho / rho.value - 1))
    print(f"{count} wells: {faults} faults; ρ < λ/2 on {attained}; a ρ was derived for {derived}")
    print(f"relative bar of ρ: median {np.median(bars):.1e}, largest {max(bars):.1e}")
    print(f"relative distance from the optimiser: median {np.median(gaps):.1e}, largest {max(gaps):.1e}")
    return faults


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def costs() -> None:
    """Print the time of each constant, over that of a solve of the same problem."""
    well = "x^4/4 - x^2/2"
    for text, d in [("x^2/2", 1), (well, 1), (f"{well} + x/2", 1), ("x^2/2 + y^2", 2), (f"{well} + x/2 + y^2/2", 2)]:
        problem, start = fp.Problem(fp.Potential(text)), fp.Gaussian([0.5] * d, 0.2)
        solve = min(seconds(lambda p=problem, s=start: fp.solve(p, s, [0.5, 1, 2])) for _ in range(3))
        times = [
            min(seconds(getattr(fp.equilibrium(problem), name)) for _ in range(3))
            for name in ("poincare", "log_sobolev")
        ]
        print(f"{text}: a solve takes {1e3 * solve:.1f} ms; λ {times[0] / solve:.0f} solves, ρ {times[1] / solve:.0f}")


if __name__ == "__main__":
    costs()
    sys.exit(survey(*[int(word) for word in sys.argv[1:]], *(100, 0)[len(sys.argv) - 1 :]) > 0)
