"""Run `verify` on random convex problems, on which every theorem is true.

    python -m validation.theory.convex_problems --count 50 --seed 0 [--measured]

No check may be "violated", and at least 95% of the applicable ones must be "holds" or "vacuous".
"""

import argparse
import sys
import time
from collections import Counter, defaultdict

import numpy as np

import fpsolve as fp
from fpsolve.model.laws import Law


def draw(seed: int, index: int) -> tuple[fp.Problem, Law]:
    """Return a well, a convex mean field or none, and a start. Every third problem is in 2D."""
    rng = np.random.default_rng([seed, index])
    axes = "xy" if index % 3 == 2 else "x"

    def number(low: float, high: float) -> float:
        return round(float(rng.uniform(low, high)), 2)

    def pick(*choices: str) -> str:
        return choices[rng.integers(len(choices))]

    diffusion = round(float(np.exp(rng.uniform(np.log(0.4), np.log(2.5)))), 2)
    stiffness = [number(0.6, 2) for _ in axes]
    parabola = " + ".join(f"{k}*{x}^2/2" for k, x in zip(stiffness, axes, strict=True))
    well = pick(
        parabola,
        f"{parabola} + {number(0.1, 0.6)}*cos({number(1, 2)}*x + {number(0, 3)})",
        f"{parabola} + {number(0.05, 0.3)}*r^4",
        f"{number(0.15, 0.4)}*r^4 - {number(0.1, 0.6)}*x^2",
    )
    energy: fp.Energy = fp.Potential(well)
    field = pick("none", "kernel", "kernel", "mean", "feature")
    if field == "kernel":
        energy += fp.Interaction(f"{number(0.3, 2)}*exp(-r^2/{number(1, 4)})")
    elif field != "none":
        energy += fp.Moments(["x" if field == "mean" else "tanh(x)"], f"{number(0.1, 1.5)}*(u1 - {number(0, 0.5)})^2/2")
    problem = fp.Problem(energy, diffusion=diffusion, dimension=len(axes))
    if rng.random() < 0.5:
        tilt = " + ".join(f"{number(0.3, 1.2)}*{x}" for x in axes)
        return problem, fp.Gibbs(f"({well})/{diffusion} - ({tilt})")
    return problem, fp.Gaussian([number(-1, 1) for _ in axes], round(number(0.4, 1.4) * diffusion / max(stiffness), 2))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--measured", action="store_true", help="use the measured rho, not the derived one")
    options, tally, ratios = parser.parse_args(), Counter[str](), defaultdict[str, list[float]](list)
    for index in range(options.count):
        (problem, start), began = draw(options.seed, index), time.process_time()
        report = fp.verify(problem, start, "measured" if options.measured else None)
        tally.update(check.verdict for check in report.values())
        print(f"{index}: {time.process_time() - began:.1f} s, {problem!r} from {start!r}", flush=True)
        for check in report.values():
            ratio = check.critical_rho / (report.constants["rho"] or np.nan)
            if not np.isnan(ratio):
                ratios[check.name].append(ratio)
            if check.verdict != "holds" or ratio < 0.999:
                print(f"    {check.name}: {check.verdict}; critical/rho = {ratio:.3g}; {check.where}; {check.reason}")
    for name, found in (ratios | {"all": np.concatenate(list(ratios.values()))}).items():
        print(f"{name}: critical/rho in {len(found)} checks: median {np.median(found):.3g}, least {min(found):.3g}")
    share = (tally["holds"] + tally["vacuous"]) / (tally.total() - tally["not applicable"])
    print(f"{dict(tally)}: {share:.1%} of the applicable checks hold or are vacuous")
    return int(tally["violated"] > 0 or share < 0.95)


if __name__ == "__main__":
    sys.exit(main())
