"""W₁ between two mean-field Ornstein–Uhlenbeck flows that start δ apart, against δ e^(−(1+α)t)."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fpsolve as fp

ALPHA, SHIFT = 0.5, 1.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figures", type=Path, default=Path("docs/figures"))
    folder, times = parser.parse_args().figures, np.linspace(0, 20, 11)
    figure = Figure((9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)

    problem = fp.Problem(fp.Potential("x^2/2") + fp.Moments("x", "a*u1^2/2", a=ALPHA))
    found = fp.distance(*(fp.solve(problem, fp.Gaussian(1 + s, 0.5), times) for s in (0, SHIFT)))
    exact = SHIFT * np.exp(-(1 + ALPHA) * times)
    misses, bars = abs(found.wasserstein.value / exact - 1), found.wasserstein.error / exact
    print(f"largest relative error {misses.max():.1e} and bar {bars.max():.1e}; bars hold: {(misses <= bars).all()}")
    print(f"rate {found.rate}, against {1 + ALPHA}")
    found.plot(left).set_title("mean-field Ornstein–Uhlenbeck", fontsize="medium")

    wells = fp.Problem(fp.Potential("x^4/4 - x^2/2") + fp.Moments("x", "u1^2/20"))
    found = fp.distance(*(fp.solve(wells, fp.Gaussian(mean, 0.2), times) for mean in (-1, 1.5)))
    print(f"double well: rate {found.rate}, against the gap {fp.equilibrium(wells).spectrum(1)[0]}")
    found.plot(right).set_title("double well with a weak mean field", fontsize="medium")
    figure.savefig(folder / "contraction.png", dpi=100)


if __name__ == "__main__":
    main()
